//! Tests the connections, and shows what each rule would load. It writes nothing.

use std::collections::BTreeSet;

use blobsluice_config::delta_warning;
use blobsluice_model::load::TableQuery;
use blobsluice_model::report::{FileFailure, Preview};
use blobsluice_model::{Class, Fault, Result};
use futures::StreamExt;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::{Operator, Taken};

const MOST_LISTED: usize = 200_000;
const MOST_NAMED: usize = 10;
const PREVIEWS: usize = 3;

#[derive(Clone, Debug, Default, Serialize, Deserialize, ToSchema)]
pub struct Check {
    pub rules: Vec<RuleCheck>,
    /// The listing was stopped early, so the counts are only of its start.
    pub is_partial: bool,
    /// Those that concern no single file.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub warnings: BTreeSet<String>,
    pub failures: Vec<FileFailure>,
    pub errors: Vec<Fault>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, ToSchema)]
pub struct RuleCheck {
    pub folder: String,
    pub format: String,
    /// An archive counts for each rule that may take members of it.
    pub files: u64,
    pub bytes: u64,
    pub first_files: Vec<String>,
    pub first_tables: BTreeSet<String>,
    pub previews: Vec<Preview>,
}

impl Operator {
    pub(super) async fn check(&self) -> Check {
        let (mut check, destination) = tokio::join!(self.check_storage(), self.reach_destination());
        check.errors.extend(destination.err());
        check
    }

    pub(super) async fn reach_destination(&self) -> Result<()> {
        self.loader.tables(TableQuery::Ids(Vec::new())).await.map(drop)
    }

    pub(super) async fn check_storage(&self) -> Check {
        let rules = self.pipeline.rules().iter().map(|rule| RuleCheck {
            folder: rule.folder.clone(),
            format: rule.format.to_string(),
            ..RuleCheck::default()
        });
        let mut check = Check { rules: rules.collect(), ..Check::default() };
        let (mut listing, mut listed, mut samples) = (self.whole_listing(), 0, Vec::new());
        while let Some(page) = listing.next().await {
            let (shard, page) = page.map_err(|fault| check.errors.push(fault)).unwrap_or_default();
            for name in page.iter().map(|listed| &listed.object.name) {
                if check.warnings.len() < MOST_NAMED && self.pipeline.is_left_out_as_scratch(name) {
                    check.warnings.extend(delta_warning(&shard.path(name)));
                }
            }
            for taken in self.taken(&shard, page) {
                listed += 1;
                if self.count(&taken, &mut check.rules) {
                    samples.push(taken);
                }
            }
            if listed >= MOST_LISTED {
                check.is_partial = true;
                break;
            }
        }
        for taken in samples {
            match self.inspector.preview(&taken.shard, &taken.listed.object).await {
                Ok(previews) => {
                    previews.into_iter().for_each(|preview| check.rules[preview.rule].previews.push(preview))
                }
                Err(fault) if fault.class == Class::BadFile => {
                    check.failures.push(FileFailure { file: taken.file().path, error: fault.to_string() })
                }
                Err(fault) => check.errors.push(fault),
            }
        }
        check.errors.dedup();
        check
    }

    /// Whether the file is among its rule's first.
    fn count(&self, taken: &Taken, rules: &mut [RuleCheck]) -> bool {
        let target = taken.route.target.as_ref();
        let mut is_sample = false;
        for place in target.map_or_else(
            || self.pipeline.rules_reaching(&taken.listed.object.name),
            |target| vec![target.rule],
        ) {
            let rule = &mut rules[place];
            is_sample |= rule.first_files.len() < PREVIEWS;
            (rule.files, rule.bytes) = (rule.files + 1, rule.bytes + taken.listed.version.size);
            if rule.first_files.len() < MOST_NAMED {
                rule.first_files.push(taken.file().path);
            }
            if let Some(table) = target.map(|it| &it.table).filter(|_| rule.first_tables.len() < MOST_NAMED) {
                rule.first_tables.insert(format!("{}.{}", table.schema, table.name));
            }
        }
        is_sample
    }
}
