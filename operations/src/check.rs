//! `check`: tests the connections, and shows what each rule would load. It writes nothing.

use std::collections::BTreeSet;

use blobsluice_config::delta_warning;
use blobsluice_model::file::{ObjectName, Shard};
use blobsluice_model::load::TableQuery;
use blobsluice_model::report::{FileFailure, Preview};
use blobsluice_model::{Class, Fault, Result};
use blobsluice_storage::listing::RoutedFile;
use blobsluice_storage::unless_silent;
use futures::{StreamExt, future};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::operator::Operator;

/// The listing stops once the rules have matched this many files.
const MAX_MATCHED: usize = 200_000;
/// The length of each list of file names, table names and warnings.
const MAX_NAMED: usize = 10;
const PREVIEWS_PER_RULE: usize = 3;

#[derive(Clone, Debug, Default, Serialize, Deserialize, ToSchema)]
#[schema(as = Check)]
pub struct CheckReport {
    pub rules: Vec<RuleCheck>,
    /// There are too many files to list them all, so the counts are lower bounds.
    pub is_partial: bool,
    /// Some source could not be listed, so the counts are lower bounds. `errors` has the cause.
    #[serde(default)]
    pub listing_failed: bool,
    /// Warnings that concern no single file.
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

impl RuleCheck {
    fn add(&mut self, shard: &Shard, file: &RoutedFile) {
        self.files += 1;
        self.bytes += file.version.size;
        if self.first_files.len() < MAX_NAMED {
            self.first_files.push(shard.path(&file.object.name));
        }
        if let Some(target) = &file.route.target
            && self.first_tables.len() < MAX_NAMED
            && !target.table.origin.contains("{sheet}")
        {
            self.first_tables.insert(format!("{}.{}", target.table.schema, target.table.name));
        }
    }
}

impl Operator {
    pub(crate) async fn check(&self) -> CheckReport {
        let (mut report, destination) = future::join(self.check_storage(), self.check_destination()).await;
        report.errors.extend(destination.err());
        report
    }

    pub(crate) async fn check_destination(&self) -> Result<()> {
        self.loader.tables(TableQuery::Ids(Vec::new())).await?;
        // That reaches only a lake's ledger. A database is not probed, since one that is read-only will do here.
        if self.pipeline.destination.is_written_as_delta() {
            self.loader.probe().await?;
        }
        Ok(())
    }

    pub(crate) async fn check_storage(&self) -> CheckReport {
        let rules = self.pipeline.rules().iter().map(|rule| RuleCheck {
            folder: rule.folder.clone(),
            format: rule.formats.iter().map(ToString::to_string).collect::<Vec<_>>().join(", "),
            ..RuleCheck::default()
        });
        let mut report = CheckReport { rules: rules.collect(), ..CheckReport::default() };
        let mut unreachable_sources = BTreeSet::new();
        for (shard, object) in self.count_files(&mut report).await {
            // Each further preview would wait just as long.
            if unreachable_sources.contains(&shard.source) {
                continue;
            }
            let previewing = self.inspector.preview(&shard, &object);
            match unless_silent(&*self.storage, &shard.source, previewing).await.flatten() {
                Ok(previews) => {
                    for preview in previews {
                        let rule = &mut report.rules[preview.rule];
                        // Only opening a workbook shows the tables of its sheets.
                        if self.pipeline.rules()[preview.rule].sheets.is_some()
                            && rule.first_tables.len() < MAX_NAMED
                        {
                            rule.first_tables.insert(preview.table.clone());
                        }
                        rule.previews.push(preview);
                    }
                }
                Err(fault) if fault.class == Class::BadFile => {
                    report
                        .failures
                        .push(FileFailure { file: shard.path(&object.name), error: fault.to_string() });
                }
                Err(fault) => {
                    if fault.class == Class::Passing {
                        unreachable_sources.insert(shard.source);
                    }
                    report.errors.push(fault);
                }
            }
        }
        report.errors.dedup();
        report
    }

    /// Counts each rule's files into `report`, and returns the files to preview.
    async fn count_files(&self, report: &mut CheckReport) -> Vec<(Shard, ObjectName)> {
        let mut to_preview = Vec::new();
        let mut matched = 0;
        let mut pages = self.storage_pages();
        while let Some(page) = pages.next().await {
            let page = match page {
                Ok(page) => page,
                Err(fault) => {
                    report.listing_failed = true;
                    report.errors.push(fault);
                    continue;
                }
            };
            for name in &page.unmatched {
                if report.warnings.len() < MAX_NAMED && self.pipeline.is_left_out_as_scratch(name) {
                    report.warnings.extend(delta_warning(&page.shard.path(name)));
                }
            }
            for file in &page.matched {
                let rules = self.rules_taking(file);
                if rules.iter().any(|&rule| report.rules[rule].first_files.len() < PREVIEWS_PER_RULE) {
                    to_preview.push((page.shard.clone(), file.object.clone()));
                }
                for rule in rules {
                    report.rules[rule].add(&page.shard, file);
                }
            }
            matched += page.matched.len();
            if matched >= MAX_MATCHED {
                report.is_partial = true;
                break;
            }
        }
        to_preview
    }

    /// The index of the file's rule or, for an archive, of each rule that may take its members.
    fn rules_taking(&self, file: &RoutedFile) -> Vec<usize> {
        match &file.route.target {
            Some(target) => vec![target.rule],
            None => self.pipeline.rules_reaching(&file.object.name),
        }
    }
}
