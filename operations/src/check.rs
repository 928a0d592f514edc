//! `check`: shows what each rule would load, and finds what would stop that. It changes no table and no ledger.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use blobsluice_config::delta_warning;
use blobsluice_model::file::{ObjectName, Shard};
use blobsluice_model::load::TableQuery;
use blobsluice_model::report::{FileFailure, Preview};
use blobsluice_model::table::{Needs, Table};
use blobsluice_model::{Class, Fault, Result};
use blobsluice_storage::listing::RoutedFile;
use blobsluice_storage::unless_silent;
use futures::{FutureExt, StreamExt, future};
use serde::{Deserialize, Serialize};
use tokio::time::{Instant, timeout, timeout_at};
use utoipa::ToSchema;

use crate::operator::Operator;

/// The listing stops once the rules have matched this many files.
const MAX_MATCHED: usize = 200_000;
/// The length of each list of file names, table names and warnings.
const MAX_NAMED: usize = 10;
const PREVIEWS_PER_RULE: usize = 3;
/// From the start: until the listing and the reading of the tables end, and until the previews do.
const LISTING_TIME: Duration = Duration::from_secs(30);
const SAMPLING_TIME: Duration = Duration::from_secs(45);
/// For the rest, which makes a minute in all.
const VETTING_TIME: Duration = Duration::from_secs(15);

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
    /// How many files were read, each only at its start.
    #[serde(default)]
    pub files_sampled: u64,
    /// What a sync of those files would change in the Destination, in sentences.
    #[serde(default)]
    pub table_changes: Vec<String>,
    pub failures: Vec<FileFailure>,
    pub errors: Vec<Fault>,
}

/// What the storage has shown.
#[derive(Serialize, Deserialize)]
pub struct Sampled {
    pub report: CheckReport,
    /// What the sampled files need of their tables.
    pub needs: Vec<Needs>,
}

/// What the Destination makes of those needs.
#[derive(Serialize, Deserialize)]
pub struct Vetted {
    pub changes: Vec<String>,
    pub faults: Vec<Fault>,
}

impl CheckReport {
    pub fn add(&mut self, vetted: Vetted) {
        self.table_changes.extend(vetted.changes);
        self.add_errors(vetted.faults);
    }

    pub fn add_errors(&mut self, faults: impl IntoIterator<Item = Fault>) {
        for fault in faults {
            if !self.errors.contains(&fault) {
                self.errors.push(fault);
            }
        }
    }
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
    /// The tables that the rule names, even if it has no file now.
    #[serde(default)]
    pub named_tables: Vec<String>,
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
        let tables = self.existing_tables().shared();
        let (sampled, tables) =
            future::join(self.sample(tables.clone().map(Result::unwrap_or_default)), tables).await;
        let Sampled { mut report, needs } = sampled;
        match tables {
            Ok(_) => {
                let (vetted, moved) =
                    future::join(self.vet(needs), timeout(VETTING_TIME, self.moves().pending())).await;
                match moved {
                    Ok(Ok(Some(it))) => report
                        .table_changes
                        .push(format!("files would move from `{}*` to `{}*`", it.from, it.to)),
                    Ok(Err(fault)) => report.add_errors([fault]),
                    Err(_) if report.errors.is_empty() && vetted.faults.is_empty() => {
                        report.add_errors([silent("the storage", VETTING_TIME)])
                    }
                    Ok(Ok(None)) | Err(_) => {}
                }
                report.add(vetted);
            }
            Err(fault) => report.add_errors([fault]),
        }
        // In a cluster, only scanners need have these secrets.
        if !self.pipeline.resolver().is_in_cluster() {
            report.add_errors(self.check_hooks());
        }
        report
    }

    pub(crate) async fn existing_tables(&self) -> Result<Vec<Table>> {
        let reading = async {
            match self.loader.tables(TableQuery::All).await {
                // Vetting names the privileges that are missing.
                Err(fault) if fault.class == Class::NeedsPerson => {
                    Err(self.vet(Vec::new()).await.faults.pop().unwrap_or(fault))
                }
                result => result,
            }
        };
        timeout(LISTING_TIME, reading)
            .await
            .unwrap_or_else(|_| Err(silent("the Destination", LISTING_TIME)))
            .map_err(|fault| fault.at_key(self.pipeline.destination.ledger_key()))
    }

    pub(crate) async fn vet(&self, needs: Vec<Needs>) -> Vetted {
        match timeout(VETTING_TIME, self.loader.vet(needs))
            .await
            .unwrap_or_else(|_| Err(silent("the Destination", VETTING_TIME)))
        {
            Ok(vetting) => Vetted { changes: vetting.changes, faults: vetting.faults },
            Err(fault) => Vetted { changes: Vec::new(), faults: vec![fault] },
        }
    }

    pub(crate) fn check_hooks(&self) -> Vec<Fault> {
        let resolver = self.pipeline.resolver();
        let triggers = self.pipeline.triggers.iter().enumerate();
        let faults =
            triggers.filter_map(|(index, it)| it.resolve_all(resolver, &format!("triggers[{index}]")).err());
        faults.chain(blobsluice_alerts::unusable_receivers(&self.pipeline)).collect()
    }

    /// `tables` gives those that exist.
    pub(crate) async fn sample(&self, tables: impl Future<Output = Vec<Table>>) -> Sampled {
        let started = Instant::now();
        let rules = self.pipeline.rules().iter().enumerate().map(|(index, rule)| RuleCheck {
            folder: rule.folder.clone(),
            format: rule.formats.iter().map(ToString::to_string).collect::<Vec<_>>().join(", "),
            named_tables: self
                .pipeline
                .fixed_tables(index)
                .iter()
                .map(|it| format!("{}.{}", it.schema, it.name))
                .collect(),
            ..RuleCheck::default()
        });
        let mut report = CheckReport { rules: rules.collect(), ..CheckReport::default() };
        let mut unreachable_sources = BTreeSet::new();
        let (to_preview, tables) =
            future::join(self.count_files(&mut report, started + LISTING_TIME), tables).await;
        let (tables, mut needs) = (Arc::<[Table]>::from(tables), Vec::new());
        for (shard, object) in to_preview {
            // Each further preview would wait just as long.
            if unreachable_sources.contains(&shard.source) {
                continue;
            }
            let previewing = self.inspector.preview_into(&shard, &object, tables.clone());
            let previewing = unless_silent(&*self.storage, &shard.source, previewing);
            let Ok(previews) = timeout_at(started + SAMPLING_TIME, previewing).await else {
                let cause = format!(
                    "`check` ran out of time at {}, so later files were not sampled",
                    shard.path(&object.name)
                );
                report.errors.push(Fault::passing(cause).with_remedy("check the storage and the network"));
                break;
            };
            match previews.flatten() {
                Ok(previews) => {
                    report.files_sampled += 1;
                    for preview in previews {
                        if !preview.needs.headers.is_empty() {
                            preview.needs.clone().add_to(&mut needs);
                        }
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
                    report.files_sampled += 1;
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
        Sampled { report, needs }
    }

    /// Counts each rule's files into `report`, and returns the files to preview.
    async fn count_files(&self, report: &mut CheckReport, deadline: Instant) -> Vec<(Shard, ObjectName)> {
        let mut to_preview = Vec::new();
        let mut matched = 0;
        let mut pages = self.storage_pages();
        let mut has_listed = false;
        loop {
            let page = match timeout_at(deadline, pages.next()).await {
                Ok(Some(Ok(page))) => page,
                Ok(None) => break,
                Err(_) if has_listed => {
                    report.is_partial = true;
                    break;
                }
                Err(_) => {
                    report.listing_failed = true;
                    report.errors.push(silent("the storage", LISTING_TIME));
                    break;
                }
                Ok(Some(Err(fault))) => {
                    report.listing_failed = true;
                    report.errors.push(fault);
                    continue;
                }
            };
            has_listed = true;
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

fn silent(service: &str, time: Duration) -> Fault {
    Fault::passing(format!("{service} did not answer within {time:?}"))
        .with_remedy("check it, and the network")
}
