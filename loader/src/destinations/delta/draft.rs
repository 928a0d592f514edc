//! A table's next version, while changes are worked into it. It writes data files, and leaves the log alone.

use std::collections::HashSet;
use std::sync::Arc;

use blobsluice_model::table::Table;
use blobsluice_model::types::ColumnType;
use blobsluice_model::{Fault, Result};

use super::change::{Change, StagedFile, Start};
use super::data::decimal::Digits;
use super::data::{Field, Part, Shape, Stats, Stored, deletion_vector};
use super::folder::{Folder, Scrap};
use super::log::actions::{self, Action, Add, Metadata, Txn};
use super::log::protocol::{DELETION_VECTORS, TIMESTAMP_NTZ, with_features};
use super::log::{Snapshot, properties};
use super::rewrite::{measure, rewrite};
use super::rows::census;
use super::rows::merge::merge;
use crate::ledger::holdings::Gains;
use crate::transactional::TableRecord;

pub struct Draft {
    folder: Folder,
    /// `None` if there is no table yet.
    pub base: Option<Arc<Snapshot>>,
    pub shape: Shape,
    pub parts: Vec<Part>,
    /// The files that it has written itself.
    pub scrap: Scrap,
}

impl Draft {
    /// `shape` is that of `base`.
    pub fn new(folder: &Folder, base: Option<Arc<Snapshot>>, shape: Shape) -> Self {
        let parts = base.as_deref().map(parts_of).unwrap_or_default();
        Self { folder: folder.clone(), base, shape, parts, scrap: Scrap::new(folder) }
    }

    /// The rows that this leaves depend only on those that there were, and not on how they lay in files.
    pub async fn apply(&mut self, change: &Change) -> Result<Gains> {
        if change.start != Start::Rows {
            self.parts.clear();
        }
        if change.start == Start::Rebuilt {
            self.shape = Shape::default();
        }
        self.reshape(&change.table).await?;
        if !change.removed.is_empty() {
            census::remove(&self.folder, &mut self.parts, &change.removed).await?;
        }
        for mark in &change.marks {
            census::mark(&self.folder, &mut self.parts, &mark.rows, mark.deleted_at).await?;
        }
        let mut staged: Vec<_> =
            change.staged.iter().map(|it| Part::new(Arc::new(it.file.clone()))).collect();
        let mut gains = Gains::new();
        if change.table.is_keyed() && !staged.is_empty() {
            gains = merge(&self.folder, &change.table, &mut staged, &mut self.parts, &change.reread).await?;
        }
        for (part, staged) in staged.into_iter().zip(&change.staged) {
            self.admit(part, staged).await?;
        }
        Ok(gains)
    }

    async fn reshape(&mut self, table: &Table) -> Result<()> {
        let mut shape = self.shape.grown(table, self.folder.options.timestamp_ntz);
        if shape == self.shape {
            return Ok(());
        }
        let (mut rewrites_all, mut lose_blanks) = (false, Vec::new());
        for field in &mut shape.fields {
            match self.shape.field(&field.name) {
                None => rewrites_all |= field.name == "__version",
                Some(old) if old.kind == field.kind => {}
                Some(old) if old.kind == ColumnType::Untyped => {
                    lose_blanks.extend((field.kind != ColumnType::Text).then(|| field.name.clone()))
                }
                Some(old) => {
                    if field.kind == ColumnType::Decimal {
                        let mut digits = Digits::default();
                        measure(&self.folder, &self.parts, &old.name, old.kind, &mut digits).await?;
                        field.stored = digits.narrowest_type();
                    }
                    rewrites_all |= field.stored != old.stored;
                }
            }
        }
        for part in &mut self.parts {
            let stats = Stats::of(&part.file);
            part.needs_rewrite |= rewrites_all || lose_blanks.iter().any(|name| stats.may_have_untyped(name));
        }
        let from = std::mem::replace(&mut self.shape, shape);
        self.write_parts(&from).await
    }

    /// Adds a staged file, and gives each decimal column a type that holds its values too.
    async fn admit(&mut self, mut part: Part, staged: &StagedFile) -> Result<()> {
        part.needs_rewrite = staged.deletes;
        for field in &mut self.shape.fields {
            let Some(stored) = staged.types.get(&field.name).filter(|it| **it != field.stored) else {
                continue;
            };
            let Field { name, kind, .. } = &*field;
            if let Stored::Decimal(_) = field.stored {
                let mut digits = Digits::default();
                measure(&self.folder, std::slice::from_ref(&part), name, *kind, &mut digits).await?;
                if !digits.fit(field.stored) {
                    measure(&self.folder, &self.parts, name, *kind, &mut digits).await?;
                    field.stored = digits.narrowest_type();
                    self.parts.iter_mut().for_each(|part| part.needs_rewrite = true);
                }
            }
            part.needs_rewrite |= *stored != field.stored;
        }
        self.parts.push(part);
        Ok(())
    }

    /// Writes the files that the changes so far call for.
    pub async fn write(&mut self) -> Result<()> {
        self.write_parts(&self.shape.clone()).await
    }

    async fn write_parts(&mut self, from: &Shape) -> Result<()> {
        let mut to_rewrite = Vec::new();
        for part in std::mem::take(&mut self.parts) {
            if part.removed.is_empty() && !part.needs_rewrite {
                self.parts.push(part);
            } else if self.takes_deletion_vector(&part) {
                let file = self.with_deletion_vector(&part).await?;
                self.parts.push(Part::new(Arc::new(file)));
            } else if part.live_rows() != Some(0) {
                to_rewrite.push(part);
            }
        }
        let files = rewrite(&self.folder, &to_rewrite, from, &self.shape, &mut self.scrap).await?;
        self.parts.extend(files.into_iter().map(|file| Part::new(Arc::new(file))));
        Ok(())
    }

    /// A file is rewritten once half of its rows are gone.
    fn takes_deletion_vector(&self, part: &Part) -> bool {
        let rows = part.live_rows().zip(Stats::of(&part.file).num_records);
        self.folder.options.deletion_vectors
            && !part.needs_rewrite
            && rows.is_some_and(|(live, all)| live > all / 2)
    }

    async fn with_deletion_vector(&mut self, part: &Part) -> Result<Add> {
        let vector = deletion_vector::write(&self.folder, &part.dead_rows(&self.folder).await?).await?;
        self.scrap.extend(deletion_vector::path(&vector));
        let mut stats = Stats::of(&part.file);
        stats.tight_bounds = Some(false);
        let stats = serde_json::to_string(&stats).map_err(Fault::bug)?;
        Ok(Add { deletion_vector: Some(vector), stats: Some(stats), ..Add::clone(&part.file) })
    }

    /// The commit that leads from the base to this draft, which has been written. `number` is its last change's.
    pub fn actions(&self, record: &TableRecord, number: u64) -> Result<Vec<Action>> {
        let base = self.base.as_deref();
        let mut actions = vec![Action::commit_info(if base.is_some() { "WRITE" } else { "CREATE TABLE" })];

        let has_ntz = self.shape.fields.iter().any(|field| field.stored == Stored::TimestampNtz);
        let features = [(DELETION_VECTORS, self.folder.options.deletion_vectors), (TIMESTAMP_NTZ, has_ntz)];
        let features: Vec<_> =
            features.into_iter().filter_map(|(name, is_used)| is_used.then_some(name)).collect();
        let protocol = with_features(base.map(|base| &base.protocol), &features);
        if base.is_none_or(|base| base.protocol != protocol) {
            actions.push(Action { protocol: Some(protocol), ..Action::default() });
        }

        let new = || Metadata {
            id: uuid::Uuid::new_v4().to_string(),
            created_time: Some(actions::now()),
            ..Metadata::default()
        };
        let mut metadata = base.map_or_else(new, |base| base.metadata.clone());
        metadata.schema_string = self.shape.schema(&metadata.schema_string);
        properties::set(&mut metadata.configuration, record, &self.folder.options)?;
        if base.is_none_or(|base| base.metadata != metadata) {
            actions.push(Action { meta_data: Some(metadata), ..Action::default() });
        }

        let app_id = record.required_marker()?.to_owned();
        let txn = Txn { app_id, version: number.cast_signed(), last_updated: Some(actions::now()) };
        actions.push(Action { txn: Some(txn), ..Action::default() });

        let is_old = |file: &Add| {
            base.and_then(|base| base.files.get(&file.path)).is_some_and(|old| old.is_same(file))
        };
        let (kept, added): (Vec<_>, Vec<_>) =
            self.parts.iter().map(|part| &*part.file).partition(|file| is_old(file));
        let kept: HashSet<_> = kept.into_iter().map(|file| &file.path).collect();
        let removed =
            base.iter().flat_map(|base| base.files.values()).filter(|file| !kept.contains(&file.path));
        actions.extend(removed.map(|file| Action::remove(file, true)));
        actions.extend(added.into_iter().map(|file| Action::add(file, true)));
        Ok(actions)
    }
}

pub fn parts_of(snapshot: &Snapshot) -> Vec<Part> {
    snapshot.files.values().cloned().map(Part::new).collect()
}
