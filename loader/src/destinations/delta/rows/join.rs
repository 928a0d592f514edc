//! Brings staged and stored rows together by key, in flat memory.

use blobsluice_model::Result;
use blobsluice_model::table::Table;
use foldhash::HashMap;
use tokio::task::block_in_place;

use super::keyed::{Facts, Origins, Row, RowReader, Sink, first_value};
use super::spill::{PARTITIONS, Spill};
use crate::destinations::delta::data::{Part, Rows, Scan, Stats};
use crate::destinations::delta::folder::Folder;
use crate::sql::staging;

/// What has become of a staged row.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Fate {
    /// Another staged row with its key counts.
    Outranked,
    /// No stored row has its key.
    New,
    /// A stored row has its key, and the judge has said whether that one stands.
    Met { stands: bool },
}

pub trait Judge {
    /// Whether it needs the stored rows whose keys are not staged too.
    fn wants_all(&self) -> bool {
        false
    }

    /// Comes for each staged row, before any stored row with its key.
    fn note(&mut self, _staged: &Row<'_>, _origins: &Origins) {}

    /// Says whether a stored row stands against the staged row that counts for its key.
    fn stands(&mut self, stored: &Row<'_>, staged: Option<&Row<'_>>, origins: &Origins) -> bool;

    /// Comes once for each staged row.
    fn conclude(&mut self, staged: &Facts, fate: Fate);

    /// None of the keys so far will come again.
    fn forget_keys(&mut self) {}
}

/// The rows of one load.
pub struct Staged {
    reader: RowReader,
    is_ordered: bool,
    origins: Origins,
    keys: Keys,
}

struct Keys {
    spill: Spill,
    /// The least and the greatest first value of a key.
    span: Option<(Vec<u8>, Vec<u8>)>,
}

impl Sink for Keys {
    fn take(&mut self, row: Row<'_>, origins: &Origins) -> Result<()> {
        let value = first_value(row.key);
        let (low, high) = self.span.get_or_insert_with(|| (value.to_vec(), value.to_vec()));
        if value < low.as_slice() {
            value.clone_into(low);
        } else if value > high.as_slice() {
            value.clone_into(high);
        }
        self.spill.take(row, origins)
    }
}

impl Staged {
    /// With `compares`, rows carry a digest of their values.
    pub fn new(table: &Table, compares: bool) -> Self {
        Self {
            reader: RowReader::new(table, compares),
            is_ordered: staging::is_ordered(table),
            origins: Origins::default(),
            keys: Keys { spill: Spill::new(), span: None },
        }
    }

    /// Rows come in the order of `part`, and then of their positions.
    pub fn add(&mut self, rows: &Rows, part: u32) -> Result<()> {
        block_in_place(|| self.reader.read(rows, part, &mut self.origins, &mut self.keys))
    }

    pub async fn add_files(&mut self, folder: &Folder, parts: &[Part]) -> Result<()> {
        for (number, part) in parts.iter().enumerate() {
            let mut scan = Scan::open(folder, part, &self.reader.columns()).await?;
            while let Some(rows) = scan.next().await? {
                self.add(&rows, number as u32)?;
            }
        }
        Ok(())
    }

    /// Shows the judge the staged rows and the `stored` ones. Returns the origins that their numbers stand for.
    pub async fn join(
        &self,
        folder: &Folder,
        stored: &[Part],
        judge: &mut (impl Judge + Send),
    ) -> Result<Origins> {
        let (mut origins, staged) = (self.origins.clone(), &self.keys.spill);
        let is_needed = |(_, part): &(usize, &Part)| judge.wants_all() || self.may_meet(part);
        let stored: Vec<_> = stored.iter().enumerate().filter(is_needed).collect();
        let mut winners = Winners { by_key: HashMap::default(), is_ordered: self.is_ordered, judge };
        if staged.is_in_memory() {
            block_in_place(|| {
                (0..PARTITIONS).try_for_each(|partition| winners.add(staged, partition, &origins))
            })?;
            self.read(folder, &stored, &mut origins, &mut winners).await?;
            block_in_place(|| winners.conclude());
            return Ok(origins);
        }
        let mut spill = Spill::new();
        self.read(folder, &stored, &mut origins, &mut spill).await?;
        for partition in 0..PARTITIONS {
            block_in_place(|| {
                winners.add(staged, partition, &origins)?;
                spill.each(partition, |row| winners.take(row, &origins))
            })?;
            winners.conclude();
            tokio::task::yield_now().await;
        }
        Ok(origins)
    }

    fn may_meet(&self, part: &Part) -> bool {
        let Some(((first, last), (name, kind))) = self.keys.span.as_ref().zip(self.reader.key.first()) else {
            return false;
        };
        let (low, high) = Stats::of(&part.file).bounds(name, *kind);
        *first <= high && *last >= low
    }

    async fn read(
        &self,
        folder: &Folder,
        parts: &[(usize, &Part)],
        origins: &mut Origins,
        sink: &mut (impl Sink + Send),
    ) -> Result<()> {
        for (number, part) in parts {
            let mut scan = Scan::open(folder, part, &self.reader.columns()).await?;
            while let Some(rows) = scan.next().await? {
                block_in_place(|| self.reader.read(&rows, *number as u32, origins, sink))?;
            }
        }
        Ok(())
    }
}

/// The staged row that counts for each key.
struct Winners<'a, J> {
    by_key: HashMap<Box<[u8]>, Winner>,
    is_ordered: bool,
    judge: &'a mut J,
}

struct Winner {
    order: Box<[u8]>,
    facts: Facts,
    fate: Fate,
}

impl<J: Judge> Winners<'_, J> {
    fn add(&mut self, staged: &Spill, partition: usize, origins: &Origins) -> Result<()> {
        staged.each(partition, |row| {
            self.judge.note(&row, origins);
            let new = Winner { order: row.order.into(), facts: row.facts, fate: Fate::New };
            let Some(old) = self.by_key.get_mut(row.key) else {
                self.by_key.insert(row.key.into(), new);
                return Ok(());
            };
            let rival = Row { key: row.key, order: &old.order, facts: old.facts };
            let loser = if row.outranks(&rival, origins, self.is_ordered) {
                std::mem::replace(old, new)
            } else {
                new
            };
            self.judge.conclude(&loser.facts, Fate::Outranked);
            Ok(())
        })
    }

    fn conclude(&mut self) {
        self.by_key.drain().for_each(|(_, winner)| self.judge.conclude(&winner.facts, winner.fate));
        self.judge.forget_keys();
    }
}

impl<J: Judge> Sink for Winners<'_, J> {
    fn wants(&self, key: &[u8]) -> bool {
        self.judge.wants_all() || self.by_key.contains_key(key)
    }

    fn take(&mut self, stored: Row<'_>, origins: &Origins) -> Result<()> {
        let winner = self.by_key.get_mut(stored.key);
        let staged = winner.as_ref().map(|it| Row { key: stored.key, order: &it.order, facts: it.facts });
        let stands = self.judge.stands(&stored, staged.as_ref(), origins);
        if let Some(winner) = winner {
            // Another program may have written a key twice.
            winner.fate = Fate::Met { stands: stands || winner.fate == Fate::Met { stands: true } };
        }
        Ok(())
    }
}
