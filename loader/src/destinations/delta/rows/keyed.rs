//! A row cut down to what decides a merge or a comparison. It does no I/O.

use std::cmp::Ordering;
use std::collections::HashMap;

use blobsluice_model::Result;
use blobsluice_model::table::Table;
use blobsluice_model::types::ColumnType;
use bytes::{Buf, BufMut};

use crate::destinations::delta::data::{Rows, Values, sortable};
use crate::sql::{Cell, columns};

#[derive(Clone, Copy)]
pub struct Row<'a> {
    pub key: &'a [u8],
    /// The value of `order_by`, as [`sortable`] spells it.
    pub order: &'a [u8],
    pub facts: Facts,
}

#[derive(Clone, Copy)]
pub struct Facts {
    /// Its number in [`Origins`].
    pub origin: u32,
    /// Which data file it is in, and where. Staged rows came in this order.
    pub place: (u32, u64),
    pub modified_at: i64,
    pub loaded_at: i64,
    /// It asks for its key to be deleted.
    pub is_deleted: bool,
    /// Of its values, if they are compared.
    pub digest: u128,
}

impl<'a> Row<'a> {
    /// Whether it wins over a staged row with the same key. `sql::staging` has these rules for databases.
    pub fn outranks(&self, other: &Row<'_>, origins: &Origins, is_ordered: bool) -> bool {
        let by_file =
            || if is_ordered { Ordering::Equal } else { self.age(origins).cmp(&other.age(origins)) };
        self.order.cmp(other.order).then_with(by_file).then(self.facts.place.cmp(&other.facts.place)).is_gt()
    }

    /// Whether it replaces the stored row with its key, outside a dataset.
    pub fn supersedes(&self, stored: &Row<'_>, origins: &Origins) -> bool {
        let (new, old) = (self.age(origins), stored.age(origins));
        self.order > stored.order || (self.order == stored.order && (new.1 == old.1 || new > old))
    }

    fn age<'o>(&self, origins: &'o Origins) -> (i64, &'o str) {
        (self.facts.modified_at, &origins.get(self.facts.origin).0)
    }

    pub fn encode(&self, out: &mut Vec<u8>) {
        for bytes in [self.key, self.order] {
            out.put_u32_le(bytes.len() as u32);
            out.put_slice(bytes);
        }
        let Facts { origin, place, modified_at, loaded_at, is_deleted, digest } = self.facts;
        out.put_u32_le(origin);
        out.put_u32_le(place.0);
        out.put_u64_le(place.1);
        out.put_i64_le(modified_at);
        out.put_i64_le(loaded_at);
        out.put_u8(is_deleted.into());
        out.put_u128_le(digest);
    }

    /// Takes a row that [`Self::encode`] wrote off the start of `bytes`.
    pub fn decode(bytes: &mut &'a [u8]) -> Option<Self> {
        let mut take = || {
            let length = bytes.try_get_u32_le().ok()?;
            bytes.split_off(..length as usize)
        };
        let (key, order) = (take()?, take()?);
        let facts = Facts {
            origin: bytes.get_u32_le(),
            place: (bytes.get_u32_le(), bytes.get_u64_le()),
            modified_at: bytes.get_i64_le(),
            loaded_at: bytes.get_i64_le(),
            is_deleted: bytes.get_u8() != 0,
            digest: bytes.get_u128_le(),
        };
        Some(Self { key, order, facts })
    }
}

/// A value of `__file`, and one of `__version`.
pub type Origin = (String, String);

/// Numbers the origins that rows have.
#[derive(Clone, Default)]
pub struct Origins {
    all: Vec<Origin>,
    numbers: HashMap<Origin, u32>,
    latest: u32,
}

impl Origins {
    pub fn get(&self, number: u32) -> &Origin {
        &self.all[number as usize]
    }

    fn number(&mut self, file: &[u8], version: &[u8]) -> u32 {
        let latest = self.all.get(self.latest as usize);
        if !latest.is_some_and(|latest| latest.0.as_bytes() == file && latest.1.as_bytes() == version) {
            let origin =
                (String::from_utf8_lossy(file).into_owned(), String::from_utf8_lossy(version).into_owned());
            self.latest = *self.numbers.entry(origin).or_insert_with_key(|origin| {
                self.all.push(origin.clone());
                self.all.len() as u32 - 1
            });
        }
        self.latest
    }
}

type Columns = Vec<(String, ColumnType)>;

/// The columns of a table that a [`Row`] is made from.
pub struct RowReader {
    pub key: Columns,
    order: Columns,
    compared: Columns,
}

impl RowReader {
    const OWN: [&str; 5] = ["__file", "__version", "__modified_at", "__loaded_at", "__deleted"];

    pub fn new(table: &Table, compares: bool) -> Self {
        let all: Columns =
            columns::all(table).into_iter().map(|(name, kind)| (name.to_owned(), kind)).collect();
        let named = |name: &str| all.iter().find(|column| column.0 == name).cloned();
        let is_compared = |name: &str| compares && !matches!(name, "__modified_at" | "__loaded_at");
        Self {
            key: columns::key_names(table).into_iter().filter_map(named).collect(),
            order: table.order_column().and_then(|column| named(&column.name)).into_iter().collect(),
            compared: all.iter().filter(|column| is_compared(&column.0)).cloned().collect(),
        }
    }

    pub fn columns(&self) -> Vec<&str> {
        let columns = self.key.iter().chain(&self.order).chain(&self.compared);
        columns.map(|column| column.0.as_str()).chain(Self::OWN).collect()
    }

    /// Gives the sink each of the rows that it wants. They are from the data file with the number `part`.
    pub fn read(&self, rows: &Rows, part: u32, origins: &mut Origins, sink: &mut impl Sink) -> Result<()> {
        let values = |columns: &Columns| -> Result<Vec<_>> {
            columns.iter().map(|(name, kind)| Ok((*kind, rows.values(name)?))).collect()
        };
        let (key_values, order_values, compared) =
            (values(&self.key)?, values(&self.order)?, values(&self.compared)?);
        let [file, version, modified_at, loaded_at, deleted] = Self::OWN.map(|name| rows.values(name));
        let (file, version, modified_at, loaded_at, deleted) =
            (file?, version?, modified_at?, loaded_at?, deleted?);
        let (mut key, mut order, mut all) = (Vec::new(), Vec::new(), Vec::new());
        for (row, position) in rows.positions.iter().enumerate() {
            spell_all(&key_values, row, &mut key);
            if !sink.wants(&key) {
                continue;
            }
            order.clear();
            order_values
                .iter()
                .for_each(|(kind, values)| sortable::push(*kind, values.cell(row), &mut order));
            spell_all(&compared, row, &mut all);
            let facts = Facts {
                origin: origins.number(file.bytes(row), version.bytes(row)),
                place: (part, *position),
                modified_at: modified_at.number(row),
                loaded_at: loaded_at.number(row),
                is_deleted: matches!(deleted.cell(row), Cell::Fixed(1..)),
                digest: if all.is_empty() { 0 } else { digest(&all) },
            };
            sink.take(Row { key: &key, order: &order, facts }, origins)?;
        }
        Ok(())
    }
}

pub trait Sink {
    fn wants(&self, _key: &[u8]) -> bool {
        true
    }

    fn take(&mut self, row: Row<'_>, origins: &Origins) -> Result<()>;
}

pub fn digest(bytes: &[u8]) -> u128 {
    blake3::hash(bytes).as_bytes().as_slice().get_u128_le()
}

/// The first value of a key, as [`sortable`] spells it.
pub fn first_value(mut key: &[u8]) -> &[u8] {
    let length = key.try_get_u32_le().unwrap_or(0);
    &key[..length as usize]
}

/// Each value follows its length, so that no two rows are spelled alike.
fn spell_all(columns: &[(ColumnType, Values)], row: usize, out: &mut Vec<u8>) {
    out.clear();
    for (kind, values) in columns {
        out.put_u32_le(0);
        let start = out.len();
        sortable::push(*kind, values.cell(row), out);
        let length = (out.len() - start) as u32;
        out[start - 4..start].copy_from_slice(&length.to_le_bytes());
    }
}
