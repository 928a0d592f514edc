//! Which rules and partners are late by their `expect`. It does no I/O.

use std::collections::BTreeMap;
use std::time::Duration;

use blobsluice_model::alert::Late;
use blobsluice_model::file::FileId;
use blobsluice_model::ledger::LedgerEntry;
use blobsluice_model::names::normalise;
use chrono::{DateTime, Utc};

use crate::expect::Expect;
use crate::pipeline::Pipeline;
use crate::router::Target;

/// When the newest file of each rule that has `expect` changed.
pub struct Arrivals<'a> {
    pipeline: &'a Pipeline,
    /// By the rule's index, and the value of its `per` column.
    newest: BTreeMap<(usize, Option<String>), DateTime<Utc>>,
}

impl Pipeline {
    pub fn expects_files(&self) -> bool {
        self.rules.iter().any(|rule| rule.expect.is_some())
    }
}

impl<'a> Arrivals<'a> {
    pub fn new(pipeline: &'a Pipeline) -> Self {
        Self { pipeline, newest: BTreeMap::new() }
    }

    /// A file counts whatever has become of it since it arrived.
    pub fn add(&mut self, file: &FileId, entry: &LedgerEntry) {
        let pipeline = self.pipeline;
        let Some((shard, object, route)) = pipeline.expects_files().then(|| pipeline.locate(file)).flatten()
        else {
            return;
        };
        let members = entry.contents.fed.iter().filter(|_| route.target.is_none());
        let of_members =
            members.filter_map(|rows| pipeline.member_target(&shard, &object.name, &rows.member));
        for target in route.target.clone().into_iter().chain(of_members) {
            self.add_target(&target, entry.version.modified_at);
        }
    }

    fn add_target(&mut self, target: &Target, modified_at: DateTime<Utc>) {
        let Some(expect) = &self.pipeline.rules[target.rule].expect else { return };
        let per = expect.per.as_deref().map(normalise);
        let column = target.path_columns.iter().find(|column| Some(normalise(&column.name)) == per);
        let value = column.and_then(|column| column.value.clone());
        let newest = self.newest.entry((target.rule, value)).or_insert(modified_at);
        *newest = modified_at.max(*newest);
    }

    pub fn late(&self, now: DateTime<Utc>) -> Vec<Late> {
        let mut late = Vec::new();
        for (index, rule) in self.pipeline.rules.iter().enumerate() {
            let Some(Expect { every, per }) = &rule.expect else { continue };
            let of = |value: Option<String>, newest| Late {
                rule: index,
                column: per.clone(),
                value,
                newest,
                every: Late::spelled(*every),
            };
            let seen = self.newest.range((index, None)..(index + 1, None));
            if seen.clone().next().is_none() {
                late.push(of(None, None));
            }
            let overdue = seen.filter(|(_, newest)| age(**newest, now) > *every);
            late.extend(overdue.map(|((_, value), newest)| of(value.clone(), Some(*newest))));
        }
        late
    }
}

fn age(time: DateTime<Utc>, now: DateTime<Utc>) -> Duration {
    (now - time).to_std().unwrap_or_default()
}
