//! The pipeline that `sync --from --to` stands for: a default rule for each folder and format that has files.

use std::collections::BTreeSet;

use blobsluice_config::{
    FileName, Format, Mistake, Pipeline, Resolver, escape_references, implied_name, is_scratch,
};
use blobsluice_model::names::{normalise, tagged};
use blobsluice_storage::listing::list_pipeline;
use futures::TryStreamExt;
use secrecy::{ExposeSecret, SecretString};
use serde_json::{Value, json};
use strum::VariantArray;

use super::location::Location;
use super::outcome::Failure;
use crate::cli::FromArgs;
use crate::wiring::Components;

/// What `--from` and `--to` say: a pipeline, but for its rules.
pub struct Origin {
    pub name: String,
    pub location: Location,
    to: SecretString,
}

impl Origin {
    pub fn new(FromArgs { from, to }: &FromArgs) -> Result<Self, Failure> {
        // Wherever this is called, the parser has required both flags.
        let (from, to) = (from.clone().unwrap_or_default(), to.clone().unwrap_or_default());
        let location = Location::parse(from.expose_secret()).map_err(Failure::on_command_line)?;
        Ok(Self { name: implied_name(&location.identity), location, to })
    }

    pub fn with_rules(&self, rules: Vec<Value>) -> Result<Components, Failure> {
        self.components(rules).map_err(Failure::on_command_line)
    }

    pub fn components(&self, rules: Vec<Value>) -> Result<Components, Mistake> {
        let destination = json!({"url": escape_references(self.to.expose_secret())});
        let text = json!({"name": self.name, "source": self.location.source, "destination": destination, "rules": rules});
        let pipeline = Pipeline::parse(&text.to_string())?;
        Ok(Components::in_process(pipeline.implied(), &Resolver::trusting("")))
    }
}

pub async fn components(args: &FromArgs) -> Result<Components, Failure> {
    let origin = Origin::new(args)?;
    let folder = &origin.location.folder;
    let whole_tree = origin.with_rules(vec![json!({"folder": folder, "nested": true})])?;
    let found = folders_and_formats(&whole_tree, folder).await?;
    if found.is_empty() {
        tracing::warn!("`--from` has no file of a known format");
        return origin.with_rules(vec![json!({"folder": folder})]);
    }
    if let Some((folder, _)) = found.iter().find(|(path, _)| path[folder.len()..].contains('=')) {
        tracing::warn!(
            "each folder such as {folder} gets a table of its own; `init` writes a pipeline with `partitions`, which joins them"
        );
    }
    origin.with_rules(rules(found))
}

/// Each folder under `top` that has files, with each of their formats.
async fn folders_and_formats(
    components: &Components,
    top: &str,
) -> Result<BTreeSet<(String, Format)>, Failure> {
    let mut found = BTreeSet::new();
    let mut pages = list_pipeline(&components.pipeline, &*components.sources);
    while let Some(page) = pages.try_next().await? {
        // A rule that named a scratch folder, such as `_temporary/`, would make its files count as data.
        for name in page.names().filter(|name| !name.strip_prefix(top).is_some_and(is_scratch)) {
            let file = FileName::parse(name, true);
            for format in Format::VARIANTS.iter().filter(|format| may_hold(&file, **format)) {
                found.insert((file.folder.to_owned(), *format));
            }
        }
    }
    Ok(found)
}

fn may_hold(file: &FileName<'_>, format: Format) -> bool {
    let has_extension =
        file.extension.as_deref().is_some_and(|extension| format.extensions().contains(&extension));
    has_extension || (file.archive.is_some() && format != Format::Blob)
}

fn rules(found: BTreeSet<(String, Format)>) -> Vec<Value> {
    let mut rules = Vec::new();
    let mut used_schemas = BTreeSet::new();
    for (folder, format) in found {
        let path = folder.trim_matches('/');
        if folder.starts_with('/')
            || folder.ends_with("//")
            || path.split('/').any(|part| part == "." || part == "..")
        {
            tracing::warn!("the files in {folder} are not loaded, since no rule can name that folder");
            continue;
        }
        let default_schema = normalise(if path.is_empty() { "root" } else { path });
        // `a-b/` and `a_b/` have the same default schema, and would share a table.
        let is_first_use = used_schemas.insert((default_schema.clone(), format));
        let schema = if is_first_use { None } else { Some(tagged(&default_schema, path)) };
        rules.push(json!({"folder": folder, "format": format, "schema": schema}));
    }
    rules
}
