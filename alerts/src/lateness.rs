//! Finds the rules and partners that are late, and raises an alert when one becomes so or stops being so.

use std::collections::BTreeMap;

use blobsluice_config::{Arrivals, Pipeline};
use blobsluice_model::alert::{Alert, AlertEvent, AlertItem, Late};
use blobsluice_model::digest::digest;
use blobsluice_model::load::{FileQuery, Group, Loader, PropertySwap, pages};
use blobsluice_model::{Fault, Result};
use futures::TryStreamExt;
use serde_json::json;

/// Holds the subjects that have been announced as late, by their identities.
const PROPERTY: &str = "late";

/// It reads the whole ledger, if any rule has `expect`.
pub async fn review(pipeline: &Pipeline, loader: &dyn Loader) -> Result<Vec<Late>> {
    if !pipeline.expects_files() {
        return Ok(Vec::new());
    }
    // It is read first, so that a process with an older view of the files cannot undo a newer one's.
    let stored = loader.property(PROPERTY).await?;
    let (mut arrivals, mut pages) =
        (Arrivals::new(pipeline), pages(loader, FileQuery::of(Group::Under(String::new()))));
    while let Some(page) = pages.try_next().await? {
        page.iter().for_each(|(file, entry)| arrivals.add(file, entry));
    }
    let late = arrivals.late(chrono::Utc::now());
    let before: BTreeMap<String, String> =
        stored.as_deref().map(serde_json::from_str).transpose().map_err(Fault::bug)?.unwrap_or_default();
    // A rule's index changes when another is put before it.
    let identity = |late: &Late| {
        let rule = &pipeline.rules()[late.rule];
        digest([json!([rule.folder, rule.path, rule.pattern, rule.format, late.value]).to_string()])
    };
    let now: BTreeMap<_, _> = late.iter().map(|late| (identity(late), late.subject())).collect();
    if now != before && !pipeline.notify.is_empty() {
        let new = late
            .iter()
            .filter(|it| !before.contains_key(&identity(it)))
            .map(|it| AlertItem::new(it.subject(), it.detail()));
        let over = before.iter().filter(|(identity, _)| !now.contains_key(*identity));
        let over = over.map(|(_, subject)| AlertItem::new(subject, "it is late no more"));
        let mut alerts = vec![Alert::new(AlertEvent::Late, new), Alert::new(AlertEvent::Recovered, over)];
        alerts.retain(|alert| alert.count() > 0);
        let value = Some(serde_json::to_string(&now).map_err(Fault::bug)?);
        loader
            .swap_property(PropertySwap { name: PROPERTY.to_owned(), expected: stored, value, alerts })
            .await?;
    }
    Ok(late)
}
