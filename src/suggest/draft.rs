//! Suggests rules for a source of a pipeline that is being edited.

use std::time::Duration;

use blobsluice_config::{Pipeline, Resolver, redacted};
use blobsluice_model::{Fault, Result};
use blobsluice_operations::{FolderLocation, SuggestedRule, Suggestions};
use serde_json::Value;

use super::rules::Rule;
use super::sampling::Sampler;
use super::suggestion::suggest;
use crate::wiring::Components;

const DEADLINE: Duration = Duration::from_secs(120);

/// `text` is the pipeline file, whose own rules play no part.
pub async fn for_draft(text: &str, place: &FolderLocation, resolver: &Resolver) -> Result<Suggestions> {
    tokio::time::timeout(DEADLINE, look(text, place, resolver)).await.unwrap_or_else(|_| {
        Err(Fault::passing("the files could not be listed and sampled within two minutes")
            .with_remedy("check the storage, or ask for the rules of one folder"))
    })
}

async fn look(text: &str, place: &FolderLocation, resolver: &Resolver) -> Result<Suggestions> {
    let keys: Value = serde_json::from_str(&redacted(text, &[])?).map_err(Fault::bug)?;
    let with_rules = |rules: Vec<Value>| {
        let mut keys = keys.clone();
        keys["rules"] = rules.into();
        Ok(Components::in_process(Pipeline::parse(&keys.to_string())?, resolver))
    };
    let storage = Components::in_process(Pipeline::parse(text)?, resolver).operator().storage;
    let Some(shard) = place.shard_among(&storage.shards(&place.source).await?).cloned() else {
        return Ok(Suggestions::default());
    };
    let sampler = Sampler { shard: &shard, folder: &place.folder, with_rules: &with_rules };
    let (rules, notes) = suggest(&sampler).await?;
    Ok(Suggestions {
        place: shard.path(&place.folder),
        rules: rules.into_iter().map(offered).collect(),
        notes,
    })
}

fn offered(rule: Rule) -> SuggestedRule {
    let mut keys = rule.to_json();
    if let Some(keys) = keys.as_object_mut().filter(|_| rule.columns.is_empty()) {
        keys.remove("columns");
    }
    let reasons = rule.keys.iter().filter(|(.., why)| !why.is_empty());
    let reasons = reasons.map(|(key, _, why)| format!("`{key}`: {why}"));
    let columns =
        rule.suggestions.iter().map(|(name, keys, why)| format!("For `{name}`, consider `{keys}`. {why}"));
    SuggestedRule { remarks: reasons.chain(columns).collect(), keys, about: rule.about, doubts: rule.doubts }
}
