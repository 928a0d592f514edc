//! What several coordinators keep in one store, and this one's copy of it. Every write is a compare-and-set, so they
//! need no leader.

use std::collections::BTreeMap;

use blobsluice_model::{Fault, Result};
use blobsluice_proto::PipelineSpec;
use chrono::Utc;

use crate::folder::DataFolder;
use crate::sealing::{Key, Unsealable, newer_format};

/// An empty pipeline, which shows the store's format and whether a key is the right one.
const HEADER: &str = "header";
const PIPELINE: &str = "pipeline/";
/// These two hold the second at which they lapse.
const COORDINATOR: &str = "coordinator/";
const SIGNED_OUT: &str = "signed-out/";
const IMPORTED: &str = "imported/";
/// A coordinator renews its record once half of these seconds have passed.
const LEASE: i64 = 60;

/// Named texts, each with a revision that no other write to that name has had. Calls block, and have a deadline.
pub trait SharedStore: Send + Sync {
    /// Makes the store if it is missing. A repeat does nothing.
    fn create(&self) -> Result<()>;

    fn revisions(&self) -> Result<BTreeMap<String, u64>>;

    /// Those of the records that exist, as their names, revisions and texts.
    fn read(&self, names: &[&str]) -> Result<Vec<(String, u64, String)>>;

    /// Writes the record, or deletes it, only if its revision is `expected` or it is as absent. Says whether it did.
    /// After a fault, it may have.
    fn replace(&self, name: &str, expected: Option<u64>, text: Option<&str>) -> Result<bool>;
}

pub struct SharedState {
    store: Box<dyn SharedStore>,
    key: Key,
    /// This coordinator's. `None` once it is stopping.
    url: Option<String>,
    /// By name, with their revisions.
    records: BTreeMap<String, (u64, String)>,
    /// The sessions that were signed out here, and are yet to be stored.
    unstored: BTreeMap<String, i64>,
}

impl SharedState {
    /// Fails unless the store can be reached, and `key` is the one that it was written with.
    pub fn open(store: Box<dyn SharedStore>, key: Key, url: String) -> Result<Self> {
        store.create()?;
        store.replace(HEADER, None, Some(&key.seal(&PipelineSpec::default())?))?;
        let mut state =
            Self { store, key, url: Some(url), records: BTreeMap::new(), unstored: BTreeMap::new() };
        state.read()?;
        Ok(state)
    }

    /// Copies the folder's pipelines, unless it has been imported before. One that the store has already stays as it is.
    pub fn import(&mut self, folder: &DataFolder) -> Result<()> {
        let (mark, pipelines) = (format!("{IMPORTED}{}", folder.identity()), folder.read()?);
        if self.records.contains_key(&mark) {
            return Ok(());
        }
        if pipelines.is_empty() {
            tracing::info!("`--data-dir` has no pipelines to import");
        }
        folder.ended_sessions()?.into_iter().try_for_each(|(id, until)| self.end_session(id, until))?;
        for spec in pipelines {
            if self.store.replace(&format!("{PIPELINE}{}", spec.name), None, Some(&self.key.seal(&spec)?))? {
                tracing::info!(pipeline = spec.name, "imported from the data folder");
            } else {
                tracing::warn!(
                    pipeline = spec.name,
                    "not imported, since the store has a pipeline of this name"
                );
            }
        }
        self.store.replace(&mark, None, Some(""))?;
        self.read().map(drop)
    }

    /// Brings the copy up to date, and says whether a pipeline has changed. After a fault, it is as it was.
    pub(crate) fn read(&mut self) -> Result<bool> {
        let revisions = self.store.revisions()?;
        if !revisions.contains_key(HEADER) {
            let remedy = "restore its database, or restart the coordinators and apply the pipelines again";
            return Err(Fault::needs_person("the coordinators' store has been emptied", remedy));
        }
        let changed = revisions.iter().filter(|(name, revision)| self.revision(name) != Some(**revision));
        let changed: Vec<_> = changed.map(|(name, _)| name.as_str()).collect();
        let read = if changed.is_empty() { Vec::new() } else { self.store.read(&changed)? };
        let mut has_changed = false;
        for (name, _, text) in read.iter().filter(|(name, ..)| name == HEADER || name.starts_with(PIPELINE)) {
            self.unseal(name, text)?;
            has_changed = true;
        }
        // One that has changed may also have gone before it was read.
        for (name, _) in
            self.records.extract_if(.., |name, (revision, _)| revisions.get(name) != Some(revision))
        {
            has_changed |= name.starts_with(PIPELINE);
        }
        self.records.extend(read.into_iter().map(|(name, revision, text)| (name, (revision, text))));
        Ok(has_changed)
    }

    pub(crate) fn pipelines(&self) -> Result<Vec<PipelineSpec>> {
        self.under(PIPELINE).map(|(name, text)| self.unseal(name, text)).collect()
    }

    /// `false` if another coordinator has changed the pipeline since the last read.
    pub(crate) fn replace_pipeline(&mut self, name: &str, spec: Option<&PipelineSpec>) -> Result<bool> {
        let text = spec.map(|spec| self.key.seal(spec)).transpose()?;
        let name = format!("{PIPELINE}{name}");
        let is_replaced = self.store.replace(&name, self.revision(&name), text.as_deref())?;
        if is_replaced {
            // Whatever its revision is now, the next read finds it changed or gone.
            self.records.insert(name, (0, String::new()));
        }
        Ok(is_replaced)
    }

    pub(crate) fn coordinators(&self) -> Vec<String> {
        self.live(COORDINATOR).into_keys().collect()
    }

    /// By their ids, the second at which each would have ended.
    pub(crate) fn ended_sessions(&self) -> BTreeMap<String, i64> {
        self.live(SIGNED_OUT)
    }

    /// After a fault, [`Self::keep_up`] tries again.
    pub(crate) fn end_session(&mut self, id: String, until: i64) -> Result<()> {
        self.unstored.insert(id, until);
        self.store_sign_outs()
    }

    fn store_sign_outs(&mut self) -> Result<()> {
        while let Some(session) = self.unstored.first_entry() {
            self.store.replace(
                &format!("{SIGNED_OUT}{}", session.key()),
                None,
                Some(&session.get().to_string()),
            )?;
            session.remove();
        }
        Ok(())
    }

    /// Tells the others of this coordinator and its sign-outs, and deletes the records that have lapsed.
    pub(crate) fn keep_up(&mut self) -> Result<()> {
        self.store_sign_outs()?;
        let now = Utc::now().timestamp();
        for (name, (revision, text)) in &self.records {
            let lapses = name.starts_with(COORDINATOR) || name.starts_with(SIGNED_OUT);
            if lapses && text.parse().is_ok_and(|until: i64| until < now - LEASE) {
                self.store.replace(name, Some(*revision), None)?;
            }
        }
        let Some(url) = &self.url else { return Ok(()) };
        if self.live(COORDINATOR).get(url).is_none_or(|until| until - now < LEASE / 2) {
            let name = format!("{COORDINATOR}{url}");
            self.store.replace(&name, self.revision(&name), Some(&(now + LEASE).to_string()))?;
        }
        Ok(())
    }

    pub(crate) fn leave(&mut self) -> Result<()> {
        let Some(name) = self.url.take().map(|url| format!("{COORDINATOR}{url}")) else { return Ok(()) };
        self.read()?;
        self.store.replace(&name, self.revision(&name), None).map(drop)
    }

    fn revision(&self, name: &str) -> Option<u64> {
        self.records.get(name).map(|(revision, _)| *revision)
    }

    fn under<'a>(&'a self, kind: &'a str) -> impl Iterator<Item = (&'a str, &'a str)> {
        self.records
            .iter()
            .filter_map(move |(name, (_, text))| Some((name.strip_prefix(kind)?, text.as_str())))
    }

    fn live(&self, kind: &str) -> BTreeMap<String, i64> {
        let dated = self.under(kind).filter_map(|(name, text)| Some((name.to_owned(), text.parse().ok()?)));
        dated.filter(|(_, until)| *until >= Utc::now().timestamp()).collect()
    }

    fn unseal(&self, name: &str, text: &str) -> Result<PipelineSpec> {
        self.key.unseal(text.as_bytes()).map_err(|why| match why {
            Unsealable::Newer(format) => newer_format("the coordinators' store", format),
            Unsealable::WrongKey => Fault::needs_person(
                "`--store-key` does not decrypt the coordinators' store",
                "give every coordinator the key that the store was written with",
            ),
            Unsealable::Damaged => Fault::needs_person(
                format!("the record {name} of the coordinators' store is damaged"),
                "restore it from a backup, or delete its row and apply the pipeline again",
            ),
        })
    }
}
