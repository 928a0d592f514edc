//! Tells of a pipeline that has stopped, and of its recovery. The ledger itself may be what is down. The message is then
//! posted at once, and an empty file among the temporary ones keeps this machine from repeating it.

use std::path::PathBuf;
use std::time::Duration;

use blobsluice_config::Pipeline;
use blobsluice_model::alert::{Alert, AlertEvent, AlertItem};
use blobsluice_model::digest::digest;
use blobsluice_model::load::{Loader, PropertySwap};
use blobsluice_model::{Class, Fault, Result};

use crate::batch::Group;
use crate::message::body;
use crate::receiver::{Receiver, receivers};

/// While the pipeline is announced as stopped, it has a line for the [`identity`] of each fault that was told.
const PROPERTY: &str = "stopped";
const SUBJECT: &str = "the pipeline";
const LEDGER_TIMEOUT: Duration = Duration::from_secs(10);
const MAX_TOLD: usize = 20;

/// Tells a further fault from the same one again. The cause of one that may pass can differ from try to try.
pub fn identity(fault: &Fault) -> String {
    let text = if fault.class == Class::NeedsPerson { Some(&fault.cause) } else { fault.remedy.as_ref() };
    digest(text)
}

fn item(fault: &Fault) -> AlertItem {
    AlertItem::new(SUBJECT, fault.to_string())
}

/// Raises an alert for the faults that have not been told.
async fn raise(loader: &dyn Loader, faults: &[Fault]) -> Result<()> {
    let expected = loader.property(PROPERTY).await?;
    let mut told: Vec<_> = expected.iter().flat_map(|text| text.lines()).map(str::to_owned).collect();
    let new: Vec<_> = faults.iter().filter(|fault| !told.contains(&identity(fault))).collect();
    if new.is_empty() || told.len() >= MAX_TOLD {
        return Ok(());
    }
    told.extend(new.iter().copied().map(identity));
    let alerts = vec![Alert::new(AlertEvent::Stopped, new.into_iter().map(item))];
    loader
        .swap_property(PropertySwap {
            name: PROPERTY.to_owned(),
            expected,
            value: Some(told.join("\n")),
            alerts,
        })
        .await
        .map(drop)
}

/// The error is a receiver's.
pub async fn announce_stop(pipeline: &Pipeline, loader: &dyn Loader, faults: &[Fault]) -> Result<()> {
    let receivers: Vec<_> =
        receivers(pipeline).flatten().filter(|it| it.settings.wants(AlertEvent::Stopped)).collect();
    let items: Vec<_> = faults.iter().map(item).collect();
    let is_noted = |receiver: &Receiver<'_>| note(pipeline, receiver).exists();
    if receivers.is_empty() {
        return Ok(());
    }
    if !receivers.iter().any(is_noted)
        && matches!(tokio::time::timeout(LEDGER_TIMEOUT, raise(loader, faults)).await, Ok(Ok(())))
    {
        return Ok(());
    }
    let group = Group { event: AlertEvent::Stopped, count: items.len() as u64, items, first: 0 };
    let mut result = Ok(());
    for receiver in receivers.iter().filter(|receiver| !is_noted(receiver)) {
        let posted = receiver.post(&body(receiver.settings.format, &pipeline.name, &group)).await;
        if posted.is_ok()
            && let Err(error) = std::fs::File::create_new(note(pipeline, receiver))
        {
            tracing::warn!(
                pipeline = pipeline.name,
                "cannot note that `stopped` was sent, so it may be sent again: {error}"
            );
        }
        result = result.and(posted);
    }
    result
}

/// It does nothing unless a stop was announced.
pub async fn announce_recovery(pipeline: &Pipeline, loader: &dyn Loader) -> Result<()> {
    let item = AlertItem::new(SUBJECT, "it is running again");
    let stored = loader.property(PROPERTY).await?;
    let is_in_ledger = stored.is_some();
    if is_in_ledger {
        let alerts = vec![Alert::new(AlertEvent::Recovered, [item.clone()])];
        loader
            .swap_property(PropertySwap { name: PROPERTY.to_owned(), expected: stored, value: None, alerts })
            .await?;
    }
    let group = Group::of(AlertEvent::Recovered, item);
    for receiver in receivers(pipeline).flatten().filter(|receiver| note(pipeline, receiver).exists()) {
        if !is_in_ledger && receiver.settings.wants(AlertEvent::Recovered) {
            receiver.post(&body(receiver.settings.format, &pipeline.name, &group)).await?;
        }
        let note = note(pipeline, &receiver);
        std::fs::remove_file(&note).map_err(|error| {
            Fault::needs_person(format!("cannot remove {}: {error}", note.display()), "remove it")
        })?;
    }
    Ok(())
}

/// Nobody who lacks the receiver's URL can know its name.
fn note(pipeline: &Pipeline, receiver: &Receiver<'_>) -> PathBuf {
    std::env::temp_dir().join(format!("blobsluice-stopped-{}", digest([&pipeline.name, &receiver.id])))
}
