//! Counts a shard's deletions against `max_deleted`.
//!
//! Under that key a decoder removes the rows only of a file that the ledger already has as counted. A scan marks
//! files so if they are few enough. Otherwise it marks them as held, with the number of files that their rule had, so
//! that files which arrive later do not make the same deletions look small.

use std::collections::BTreeMap;

use blobsluice_config::{OnDeletion, Pipeline, Threshold};
use blobsluice_model::file::{FileId, Shard};
use blobsluice_model::ledger::{COUNTED, LedgerEntry, Outcome};
use blobsluice_model::load::Loader;
use blobsluice_model::prefixes::Prefixes;
use blobsluice_model::report::counted;
use blobsluice_model::status_change::{StatusChange, change_statuses_as_seen};
use blobsluice_model::storage::Storage;
use blobsluice_model::{Fault, Result};
use blobsluice_storage::Markers;
use futures::{StreamExt, TryStreamExt, stream};

use crate::ledger_pages::ledger_pages;
use crate::listed::ListedFiles;

const REMEDY: &str = "put the files back, or run `sync --allow-deletes`";
/// A file that was loaded after the listing had passed it only seems to be gone. So many are looked for again.
const MAX_CONFIRMED: usize = 256;

pub struct Deletions<'a> {
    pub pipeline: &'a Pipeline,
    pub storage: &'a dyn Storage,
    pub loader: &'a dyn Loader,
    pub shard: &'a Shard,
    pub prefixes: &'a Prefixes,
}

#[derive(Clone, Copy, Default)]
pub struct Count {
    gone: u64,
    /// How many files with rows the rule had.
    among: u64,
}

/// A file whose rows would go.
struct Gone {
    file: FileId,
    entry: LedgerEntry,
    rule: usize,
}

impl Deletions<'_> {
    /// By rule. Call it before the scan queues anything.
    pub async fn count_files(&self) -> Result<BTreeMap<usize, Count>> {
        let mut counts = BTreeMap::<_, Count>::new();
        if self.pipeline.rules().iter().all(|rule| rule.max_deleted.is_none()) {
            return Ok(counts);
        }
        let mut pages = self.ledger();
        while let Some(page) = pages.try_next().await? {
            for (rule, _) in page.iter().filter_map(|(file, entry)| self.limiting_rule(file, entry)) {
                counts.entry(rule).or_default().among += 1;
            }
        }
        Ok(counts)
    }

    /// Marks each file that is gone as deleted or as held. Gives a fault for each rule that has lost too many, unless
    /// they are `allowed`.
    pub async fn judge(
        &self,
        mut counts: BTreeMap<usize, Count>,
        listed: &ListedFiles,
        markers: &mut Markers<'_>,
        allowed: bool,
    ) -> Result<Vec<Fault>> {
        if counts.is_empty() {
            return Ok(Vec::new());
        }
        let (mut pages, mut unconfirmed) = (self.ledger(), MAX_CONFIRMED);
        while let Some(page) = pages.try_next().await? {
            for Gone { entry, rule, .. } in self.gone(page, listed, markers, &mut unconfirmed).await? {
                let count = counts.entry(rule).or_default();
                count.gone += 1;
                count.among = count.among.min(entry.contents.missed_among.unwrap_or(u64::MAX));
            }
        }
        counts.retain(|_, count| count.gone > 0);
        if counts.is_empty() {
            return Ok(Vec::new());
        }
        let refusal = |(rule, count): (&usize, &Count)| {
            Some((*rule, self.refusal(*rule, *count).filter(|_| !allowed)?))
        };
        let refusals: BTreeMap<_, _> = counts.iter().filter_map(refusal).collect();
        let (mut pages, mut unconfirmed) = (self.ledger(), MAX_CONFIRMED);
        while let Some(page) = pages.try_next().await? {
            let mut gone = self.gone(page, listed, markers, &mut unconfirmed).await?;
            gone.retain(|it| {
                counts.contains_key(&it.rule)
                    && !(refusals.contains_key(&it.rule) && it.entry.contents.missed_among.is_some())
            });
            let outcome = |rule| match refusals.contains_key(&rule) {
                true => Outcome::Missed { among: counts[&rule].among, fault: held() },
                false => Outcome::Absent,
            };
            self.mark(&gone, outcome).await?;
        }
        Ok(refusals.into_values().collect())
    }

    fn ledger(&self) -> impl futures::Stream<Item = Result<Vec<(FileId, LedgerEntry)>>> + Unpin {
        ledger_pages(self.loader, self.shard, self.prefixes)
    }

    /// The rule whose `max_deleted` would count the file's deletion, and the file's marker.
    fn limiting_rule(&self, file: &FileId, entry: &LedgerEntry) -> Option<(usize, Option<String>)> {
        let (shard, object, route) =
            self.pipeline.deletion_to_record(file, entry).filter(|_| entry.has_uncounted_rows())?;
        match self.pipeline.on_deletion(&shard, &object.name, &route, &entry.contents) {
            OnDeletion::RemoveOnceCounted { rule } => Some((rule, route.marker)),
            OnDeletion::KeepRows | OnDeletion::RemoveRows => None,
        }
    }

    /// Those of a folder that lacks its marker do not count yet.
    async fn gone(
        &self,
        page: Vec<(FileId, LedgerEntry)>,
        listed: &ListedFiles,
        markers: &mut Markers<'_>,
        unconfirmed: &mut usize,
    ) -> Result<Vec<Gone>> {
        let mut gone = Vec::new();
        for (file, entry) in page.into_iter().filter(|(file, _)| !listed.contains(file)) {
            let Some((rule, marker)) = self.limiting_rule(&file, &entry) else { continue };
            if markers.is_ready(marker.as_ref()).await? {
                let is_in_doubt = *unconfirmed > 0 && entry.contents.missed_among.is_none();
                *unconfirmed -= usize::from(is_in_doubt);
                gone.push(self.confirmed(Gone { file, entry, rule }, is_in_doubt));
            }
        }
        let confirmed: Vec<_> = stream::iter(gone).buffered(32).try_collect().await?;
        Ok(confirmed.into_iter().flatten().collect())
    }

    async fn confirmed(&self, gone: Gone, is_in_doubt: bool) -> Result<Option<Gone>> {
        let Some((shard, object, _)) = self.pipeline.locate(&gone.file).filter(|_| is_in_doubt) else {
            return Ok(Some(gone));
        };
        Ok(self.storage.find(&shard, &object, 0).await?.is_none().then_some(gone))
    }

    fn refusal(&self, rule: usize, Count { gone, among }: Count) -> Option<Fault> {
        let most: Threshold = self.pipeline.rules()[rule].max_deleted?;
        let place = Some(self.shard.path(""))
            .filter(|path| !path.is_empty())
            .map(|path| format!(" in {path}"))
            .unwrap_or_default();
        most.is_passed(gone, among).then(|| {
            let files = counted(among.max(gone), "file");
            let cause = format!("rules[{rule}] has lost {gone} of its {files}{place}, and `max_deleted` allows {most}, so no row was removed");
            Fault::needs_person(cause, REMEDY)
        })
    }

    /// Rule 1: a file that was loaded since the scan saw it is left as it is.
    async fn mark(&self, gone: &[Gone], outcome: impl Fn(usize) -> Outcome) -> Result<()> {
        let change = |Gone { file, entry, rule }: &Gone| {
            let outcome = outcome(*rule);
            let fingerprint =
                if outcome == Outcome::Absent { COUNTED } else { &entry.fingerprint }.to_owned();
            (
                StatusChange { file: file.clone(), fingerprint, dataset: String::new(), outcome },
                entry.revision,
            )
        };
        change_statuses_as_seen(self.loader, &self.pipeline.settings(), gone.iter().map(change).collect())
            .await
            .map(drop)
    }
}

fn held() -> Fault {
    Fault::needs_person("it is gone, with more files than `max_deleted` allows, so its rows stay", REMEDY)
}
