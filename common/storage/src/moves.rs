//! Keeps the ledger's paths in step with the names of a pipeline's sources. Otherwise the step from `source` to `sources`
//! would make every file a new one.

use blobsluice_config::Pipeline;
use blobsluice_model::file::FileId;
use blobsluice_model::ledger::FileStatus;
use blobsluice_model::load::{FileQuery, Group, Loader, Outline, PropertySwap, entries};
use blobsluice_model::sources::{
    FileMove, Locations, SOURCES_PROPERTY, name_taken, next_move, record_of, renamed, source_prefix,
    unclear_heir,
};
use blobsluice_model::storage::Storage;
use blobsluice_model::{Class, Fault, Result};

/// Each step is one move, or one race with another scanner.
const MAX_STEPS: usize = 100;
/// How many loaded files are looked for in the storage, where the ledger has no record of the sources.
const WITNESSES: usize = 5;

pub struct Moves<'a> {
    pub pipeline: &'a Pipeline,
    pub storage: &'a dyn Storage,
    pub loader: &'a dyn Loader,
}

/// The next change to the ledger's record of the sources.
struct Step {
    file_move: Option<FileMove>,
    swap: PropertySwap,
}

impl Moves<'_> {
    /// Records the sources, and moves the files of those that are now called otherwise. The loader is prepared. A
    /// process that has done this before passes `false`, so that it does not undo the moves of a newer one.
    pub async fn follow_sources(&self, may_move: bool) -> Result<()> {
        for _ in 0..MAX_STEPS {
            let Some(Step { file_move, swap }) = self.next_step().await? else { return Ok(()) };
            let Some(file_move) = file_move else {
                if self.loader.swap_property(swap).await? { return Ok(()) } else { continue }
            };
            if !may_move {
                let cause = "another process has renamed the pipeline's sources";
                return Err(Fault::needs_person(cause, "restart this one with the same pipeline file"));
            }
            match self.loader.move_files(file_move, swap).await {
                Ok(outline) => outline
                    .changes
                    .iter()
                    .for_each(|text| tracing::info!(pipeline = self.pipeline.name, "{text}")),
                Err(fault) if fault.class == Class::Moved => {}
                Err(fault) => return Err(fault),
            }
        }
        Err(Fault::passing("other processes keep changing the pipeline's sources or tables"))
    }

    /// The first move that [`Self::follow_sources`] would make.
    pub async fn pending(&self) -> Result<Option<FileMove>> {
        Ok(self.next_step().await?.and_then(|step| step.file_move))
    }

    /// Gives the files of one source to another, wherever that lies.
    pub async fn rename_source(&self, from: &str, to: &str) -> Result<Outline> {
        let (stored, recorded) = self.recorded().await?;
        let has_files = self.first_file(&source_prefix(from), "").await?.is_some();
        let is_known = match &recorded {
            Some(recorded) => {
                recorded.contains_key(from) || (has_files && !from.is_empty() && !recorded.contains_key(""))
            }
            None => has_files,
        };
        if !is_known && recorded.as_ref().is_some_and(|recorded| recorded.contains_key(to)) {
            let warning = format!(
                "the ledger has no source `{from}`, and has `{to}` already; if `verify` finds rows under earlier paths, \
                 `resync --rebuild --force` drops them"
            );
            return Ok(Outline { changes: Vec::new(), warnings: vec![warning] });
        }
        let mut recorded = recorded.unwrap_or_default();
        if !from.is_empty() && !to.is_empty() && self.first_file(&source_prefix(to), "").await?.is_some() {
            return Err(name_taken(from, to));
        }
        let current = self.current().await.0;
        let location =
            current.get(to).or(current.get(from)).or(recorded.get(from)).filter(|_| is_known).cloned();
        let location = location.ok_or_else(|| {
            let cause = format!("the ledger has no source `{from}`, or the pipeline has neither name");
            Fault::needs_person(cause, "give the start of `__file`, or '' for a single `source`")
        })?;
        let file_move = renamed(&mut recorded, from, to, location);
        self.require_no_strays(&file_move).await?;
        let mut outline = self.loader.move_files(file_move, swap(stored, &recorded)?).await?;
        if !self.pipeline.sources.contains_key(to) {
            outline
                .warnings
                .push(format!("the pipeline has no source `{to}` yet; rename it there before the next scan"));
        }
        Ok(outline)
    }

    async fn next_step(&self) -> Result<Option<Step>> {
        let (stored, recorded) = self.recorded().await?;
        let (current, unresolved) = self.current().await;
        let step =
            |file_move, record: &Locations| Ok(Some(Step { file_move, swap: swap(stored.clone(), record)? }));
        let Some(recorded) = recorded else {
            return match (self.move_by_witnesses(&current).await, unresolved) {
                (Ok(Witnessed::Elsewhere(file_move)), _) => step(Some(file_move), &current),
                (Ok(Witnessed::Nowhere), Some(fault)) | (Err(fault), _) => Err(fault),
                (Ok(_), _) if current.is_empty() => Ok(None),
                (Ok(_), _) => step(None, &current),
            };
        };
        if let Some((file_move, record)) = next_move(&recorded, &current)? {
            self.require_no_strays(&file_move).await?;
            return step(Some(file_move), &record);
        }
        // The source that cannot be reached may be the single one under its new name.
        if let Some(fault) =
            unresolved.filter(|_| recorded.contains_key("") != self.pipeline.sources.contains_key(""))
        {
            return Err(fault);
        }
        // The single source may have got a name and another place at once.
        if recorded.contains_key("")
            && !current.contains_key("")
            && let Witnessed::Elsewhere(file_move) = self.move_by_witnesses(&current).await?
        {
            return step(Some(file_move), &current);
        }
        let record = record_of(&recorded, current);
        if record == recorded { Ok(None) } else { step(None, &record) }
    }

    /// A move that takes a name off the start of paths must leave no other's files among them, since a scan would take
    /// those for deleted ones.
    async fn require_no_strays(&self, FileMove { from, to }: &FileMove) -> Result<()> {
        if !from.starts_with(to) {
            return Ok(());
        }
        let before = self.first_file(to, "").await?.filter(|path| !path.starts_with(from));
        let Some(stray) = before.or(self.first_file(to, &format!("{from}{}", char::MAX)).await?) else {
            return Ok(());
        };
        Err(Fault::needs_person(
            format!(
                "the ledger has files of another source or container, such as {stray}, which would pass for this one's"
            ),
            "keep `sources` or `containers`, narrowed to this one",
        ))
    }

    async fn first_file(&self, prefix: &str, after: &str) -> Result<Option<String>> {
        let query =
            FileQuery { limit: 1, after: after.to_owned(), ..FileQuery::of(Group::Under(prefix.to_owned())) };
        Ok(self.loader.files(query).await?.pop().map(|(file, _)| file.path))
    }

    async fn recorded(&self) -> Result<(Option<String>, Option<Locations>)> {
        let stored = self.loader.property(SOURCES_PROPERTY).await?;
        let recorded = stored.as_deref().map(serde_json::from_str).transpose().map_err(Fault::bug)?;
        Ok((stored, recorded))
    }

    /// Also gives the fault of a source whose settings do not resolve, which is left out.
    async fn current(&self) -> (Locations, Option<Fault>) {
        let (mut current, mut unresolved) = (Locations::new(), None);
        for name in self.pipeline.sources.keys() {
            match self.storage.location(name).await {
                Ok(location) => _ = current.insert(name.clone(), location),
                Err(fault) => unresolved = Some(fault),
            }
        }
        (current, unresolved)
    }

    /// Ledger format 1 has no record of the sources, so some of its files are looked for, by their ETags.
    async fn move_by_witnesses(&self, current: &Locations) -> Result<Witnessed> {
        if current.get("").is_some_and(|location| location.container.is_some()) {
            return Ok(Witnessed::InPlace);
        }
        let loaded =
            FileQuery { status: Some(FileStatus::Loaded), ..FileQuery::of(Group::Under(String::new())) };
        let mut witnesses = self.loader.files(loaded).await?;
        witnesses.sort_by_key(|(_, entry)| std::cmp::Reverse(entry.version.modified_at));
        witnesses.truncate(WITNESSES);
        let mut are_all_located = true;
        for (file, _) in &witnesses {
            match self.pipeline.locate(file) {
                // A source that cannot be asked now must not stop the others.
                Some((shard, object, _))
                    if current.get(&shard.source).is_none_or(|it| it.container.is_some()) =>
                {
                    if self.storage.version_of(&shard, &object.name).await != Ok(None) {
                        return Ok(Witnessed::InPlace);
                    }
                }
                Some((shard, ..))
                    if self.storage.shards(&shard.source).await.is_ok_and(|all| !all.contains(&shard)) =>
                {
                    are_all_located = false
                }
                Some(_) => return Ok(Witnessed::InPlace),
                None => are_all_located = false,
            }
        }
        let mut namesake = None;
        for (file, entry) in &witnesses {
            let mut found = self.namesakes(current, file).await?;
            namesake = namesake.or(found.first().map(|(start, _)| (start.clone(), file)));
            found.retain(|(_, etag)| *etag == entry.version.etag);
            if found.len() > 1 {
                return Err(unclear_heir("", found.iter().map(|(start, _)| start.trim_end_matches('/'))));
            }
            if let Some((to, _)) = found.pop() {
                let is_doubled = self.has_entry(&to, file).await?;
                return Ok(if is_doubled {
                    Witnessed::InPlace
                } else {
                    Witnessed::Elsewhere(FileMove { from: String::new(), to })
                });
            }
        }
        if let Some((start, file)) = namesake
            && !self.has_entry(&start, file).await?
        {
            return Err(Fault::needs_person(
                format!(
                    "{start}{0} may be the {0} that is loaded, and loading it again would double its rows",
                    file.path
                ),
                "say which source has the loaded files with `rename --source '' --to NAME`, giving an unused name if none has",
            ));
        }
        Ok(if are_all_located { Witnessed::InPlace } else { Witnessed::Nowhere })
    }

    /// Whether an earlier release has loaded the file under this start of its path too.
    async fn has_entry(&self, start: &str, file: &FileId) -> Result<bool> {
        let moved = FileId { path: format!("{start}{}", file.path), ..file.clone() };
        Ok(entries(self.loader, vec![moved]).await?.iter().any(|entry| entry.revision > 0))
    }

    /// The files in the storage whose paths end in this one's: what stands before it, and the ETag.
    async fn namesakes(&self, current: &Locations, file: &FileId) -> Result<Vec<(String, String)>> {
        let mut starts = Vec::new();
        for source in current.keys() {
            let shards = self.storage.shards(source).await?;
            let mut candidates: Vec<_> =
                shards.iter().map(|shard| shard.path("")).chain([source_prefix(source)]).collect();
            candidates.dedup();
            for start in candidates.into_iter().filter(|start| !start.is_empty()) {
                let located =
                    self.pipeline.locate(&FileId { path: format!("{start}{}", file.path), ..file.clone() });
                if let Some((shard, object, _)) = located.filter(|(shard, ..)| shards.contains(shard))
                    && let Some(version) = self.storage.version_of(&shard, &object.name).await?
                {
                    starts.push((start, version.etag));
                }
            }
        }
        Ok(starts)
    }
}

/// Where the ledger's files were found.
enum Witnessed {
    InPlace,
    Elsewhere(FileMove),
    Nowhere,
}

fn swap(expected: Option<String>, record: &Locations) -> Result<PropertySwap> {
    let value = Some(serde_json::to_string(record).map_err(Fault::bug)?);
    Ok(PropertySwap { name: SOURCES_PROPERTY.to_owned(), expected, value, alerts: Vec::new() })
}
