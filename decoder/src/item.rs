//! One file of a load, and the decision of what to do with it.

use std::sync::Arc;

use blobsluice_config::{OnDeletion, Pipeline, Route};
use blobsluice_model::file::{FileVersion, ObjectName, Shard};
use blobsluice_model::ledger::{Contents, FileStatus, LedgerEntry, Outcome};
use blobsluice_model::load::{NewRows, PlannedFile, RowAction, Write};
use blobsluice_model::storage::{Found, Opened, Storage, UnreadableKind};
use blobsluice_model::{Class, Fault, Result};
use tokio_util::sync::CancellationToken;

use crate::blocking::blocking;
use crate::file::File;
use crate::growth::Growth;
use crate::input::Input;
use crate::portion::Earlier;
use crate::read::Survey;

#[derive(Clone)]
pub struct Item {
    pub write: Write,
    /// The file's ledger entry as it was claimed, before the object was opened.
    pub entry: LedgerEntry,
    pub fingerprint: String,
    pub dataset: String,
    pub action: Action,
}

#[derive(Clone)]
pub enum Action {
    /// Nothing is written, not even to the ledger.
    Leave,
    /// Nothing is written yet, since the file has not settled.
    Defer,
    Record {
        outcome: Outcome,
        /// It is never a write.
        rows: RowAction,
    },
    Read(ReadPlan),
}

#[derive(Clone)]
pub struct ReadPlan {
    pub source: Arc<OpenedFile>,
    pub rows: NewRows,
    pub survey: Option<Arc<Survey>>,
    /// What the Destination holds of the file.
    pub before: Contents,
    /// The file may have had other versions, whose rows this load does not replace.
    pub has_history: bool,
    /// Set under `append_only`.
    pub growth: Option<Growth>,
}

impl ReadPlan {
    /// Gives `work` the file to read. Call it on a blocking thread.
    pub fn read<T>(
        &self,
        pipeline: &Pipeline,
        abandoned: &CancellationToken,
        work: impl FnOnce(File<'_>) -> T,
    ) -> T {
        self.source.read(pipeline, abandoned, |file| {
            self.growth.iter().for_each(|growth| file.input.limit_to(&growth.portion));
            work(file)
        })
    }

    /// New lines may fail only for want of the old ones. Has the next attempt read those too, or if it did, replace
    /// all the file's rows.
    fn widen(&mut self) {
        self.survey = None;
        if let Some(Growth { portion, .. }) = &mut self.growth
            && portion.jump.take().is_none()
        {
            (portion.earlier, self.rows.appends) = (Earlier::default(), false);
        }
    }
}

/// Where a file lies, and what the pipeline does with it.
#[derive(Clone)]
pub struct Location {
    pub shard: Shard,
    pub object: ObjectName,
    pub route: Route,
}

pub struct OpenedFile {
    pub location: Location,
    pub opened: Opened,
}

impl OpenedFile {
    /// Gives `work` the file to read. Call it on a blocking thread.
    pub fn read<T>(
        &self,
        pipeline: &Pipeline,
        abandoned: &CancellationToken,
        work: impl FnOnce(File<'_>) -> T,
    ) -> T {
        let (Location { shard, object, .. }, input) =
            (&self.location, &Input::pinned(&self.opened, abandoned.clone()));
        work(File { pipeline, shard, object, input, content_type: self.opened.content_type.as_deref() })
    }
}

impl Item {
    pub fn new(write: Write, entry: LedgerEntry, route: Option<&Route>) -> Self {
        let fingerprint = route.map_or(&entry.fingerprint, |route| &route.fingerprint).clone();
        Self {
            write,
            entry,
            fingerprint,
            dataset: route.map_or("", Route::dataset).to_owned(),
            action: Action::Leave,
        }
    }

    /// Opens the object, and chooses the action. With `always`, even a file that has not changed is read.
    pub async fn open(
        &mut self,
        pipeline: &Pipeline,
        storage: &dyn Storage,
        location: &Location,
        head: u64,
        always: bool,
    ) -> Result<()> {
        self.action = self.decide(pipeline, storage, location, head, always).await?;
        Ok(())
    }

    async fn decide(
        &self,
        pipeline: &Pipeline,
        storage: &dyn Storage,
        location: &Location,
        head: u64,
        always: bool,
    ) -> Result<Action> {
        let record = |outcome| Ok(Action::Record { outcome, rows: RowAction::Keep });
        let (entry, Location { shard, object, route }) = (&self.entry, location);
        let found = match storage.find(shard, object, head).await {
            Ok(Some(found)) => found,
            Ok(None) => {
                let on_deletion = pipeline.on_deletion(shard, &object.name, route, &entry.contents);
                if !always && on_deletion.waits_for_count(entry) {
                    return Ok(Action::Defer);
                }
                let rows = match on_deletion {
                    OnDeletion::KeepRows => RowAction::Keep,
                    _ if pipeline.marks_deletion(shard, &object.name, route, &entry.contents) => {
                        RowAction::Mark
                    }
                    _ => RowAction::Purge,
                };
                return Ok(Action::Record { outcome: Outcome::Absent, rows });
            }
            // With no version in the ledger, every scan tries again.
            Err(fault) if fault.class == Class::BadFile => {
                return record(Outcome::Failed { version: FileVersion::default(), fault });
            }
            Err(fault) => return Err(fault),
        };
        let (version, is_folder) = match &found {
            Found::Readable(opened) => (opened.version.clone(), opened.is_folder),
            Found::Unreadable(version, _) => (version.clone(), false),
        };
        let is_taken = pipeline
            .sources
            .get(&shard.source)
            .is_some_and(|it| it.filter().takes(&object.name, version.modified_at));
        let is_skipped = entry.status == FileStatus::Skipped && entry.version.same_as(&version);
        if !always && (is_skipped || !is_taken || is_folder) {
            return Ok(Action::Leave);
        } else if !always && entry.is_current(&version, &self.fingerprint) && !entry.contents.is_due(&version)
        {
            return record(Outcome::Unchanged { version });
        } else if !always && !route.has_settled(&version) {
            return Ok(Action::Defer);
        }
        let opened = match found {
            Found::Readable(opened) => opened,
            Found::Unreadable(_, why) => {
                let failed = |version| record(Outcome::Failed { version, fault: why.fault() });
                return match why.kind {
                    UnreadableKind::Copying => Ok(Action::Defer),
                    UnreadableKind::CopyFailed => failed(version),
                    // Its ETag will be the same once it is back, so only an entry with no version is tried again.
                    UnreadableKind::Archived => failed(FileVersion::default()),
                };
            }
        };
        self.plan_reading(pipeline, location, opened, always).await
    }

    /// Chooses how to read a file whose version the ledger does not have as loaded, or with `always`, any file.
    async fn plan_reading(
        &self,
        pipeline: &Pipeline,
        location: &Location,
        opened: Opened,
        always: bool,
    ) -> Result<Action> {
        let (entry, version, Location { object, route, .. }) =
            (&self.entry, opened.version.clone(), location);
        let unchanged =
            |version| Ok(Action::Record { outcome: Outcome::Unchanged { version }, rows: RowAction::Keep });
        let keeps = route.keeps_versions;
        let mut growth = self.growth(pipeline, location, &opened, always).await?;
        let continues = growth.as_ref().is_some_and(|growth| growth.continues);
        let is_loaded_alike = entry.status == FileStatus::Loaded
            && entry.fingerprint == self.fingerprint
            && entry.version.labels == version.labels;
        let appends = continues && is_loaded_alike && !always;
        if appends && version.size == entry.contents.size && !entry.contents.is_due(&version) {
            return unchanged(version);
        }
        growth.iter_mut().filter(|_| appends).for_each(|growth| growth.go_on_from(&entry.contents));
        // In a keyed table the latest file's row wins, so a new modification time alone can change the table.
        let may_win = || {
            let rules =
                route.target.as_ref().map_or(pipeline.rules(), |it| &pipeline.rules()[it.rule..=it.rule]);
            entry.version.modified_at != version.modified_at
                && self.dataset.is_empty()
                && rules.iter().any(|rule| !rule.key.is_empty())
        };
        let may_hold = !always
            && entry.contents.progress.is_none()
            && entry.may_hold(&version, &self.fingerprint)
            && !may_win();
        let is_alike = entry.contents.is_in_place() && entry.contents.size == version.size;
        // Rule 3: only the content tells a new version from a change of metadata.
        let is_same = continues
            || (may_hold || keeps && is_alike) && {
                let opened = opened.clone();
                blocking(move |abandoned| Input::pinned(&opened, abandoned.clone()).content_hash()).await??
                    == entry.contents.hash
            };
        if is_same && may_hold {
            return unchanged(version);
        }
        let row_version = if !self.dataset.is_empty() {
            ""
        } else if !keeps || !object.version_id.is_empty() {
            object.bare_version_id()
        } else if is_same && !entry.contents.row_version.is_empty() {
            &entry.contents.row_version
        } else {
            &version.etag
        };
        let replace = !keeps || is_same || entry.contents.row_version.is_empty();
        let rows = NewRows {
            row_version: row_version.to_owned(),
            labels: opened.labels.clone(),
            version,
            replace,
            appends,
        };
        let source = Arc::new(OpenedFile { location: location.clone(), opened });
        let (before, has_history) = (entry.contents.clone(), entry.revision > 1 && !always);
        Ok(Action::Read(ReadPlan { source, rows, survey: None, before, has_history, growth }))
    }

    /// `None` unless the file is read by its whole lines.
    async fn growth(
        &self,
        pipeline: &Pipeline,
        location: &Location,
        opened: &Opened,
        always: bool,
    ) -> Result<Option<Growth>> {
        if !pipeline.appends(&location.route) || !pipeline.file_name(&location.object.name).codecs.is_empty()
        {
            return Ok(None);
        }
        let contents = &self.entry.contents;
        // A version that is read once more gives the rows that it gave.
        let is_growing = match (always && self.entry.version.same_as(&opened.version), &contents.progress) {
            (true, Some(progress)) => progress.is_waiting,
            (true, None) => return Ok(None),
            (false, _) => !opened.version.is_still(),
        };
        Growth::find(opened, contents, is_growing).await
    }

    /// Fails the file, unless it is being appended to and has yet to be tried as a whole.
    pub fn fail_or_widen(&mut self, fault: Fault) {
        match &mut self.action {
            Action::Read(reading) if reading.rows.appends => reading.widen(),
            _ => self.fail(fault),
        }
    }

    pub fn record(&mut self, outcome: Outcome) {
        self.action = Action::Record { outcome, rows: RowAction::Keep };
    }

    pub fn fail(&mut self, fault: Fault) {
        self.record(Outcome::Failed { version: self.version(), fault });
    }

    /// The version that is being read, if any.
    pub fn version(&self) -> FileVersion {
        self.reading().map(|reading| reading.rows.version.clone()).unwrap_or_default()
    }

    pub fn reading(&self) -> Option<&ReadPlan> {
        if let Action::Read(reading) = &self.action { Some(reading) } else { None }
    }

    pub fn is_written(&self) -> bool {
        !matches!(self.action, Action::Leave | Action::Defer)
    }

    pub fn change(&self) -> RowAction {
        match &self.action {
            Action::Read(reading) => RowAction::Write(reading.rows.clone().into()),
            Action::Record { rows, .. } => rows.clone(),
            _ => RowAction::Keep,
        }
    }

    pub fn planned(&self) -> PlannedFile {
        let (write, fingerprint, dataset) =
            (self.write.clone(), self.fingerprint.clone(), self.dataset.clone());
        PlannedFile { write, revision: self.entry.revision, fingerprint, dataset, change: self.change() }
    }
}
