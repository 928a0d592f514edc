//! Sends a file's rows to its table, or to those of its clients, and its bad rows to the rejects.

use std::ops::Range;

use blobsluice_config::Pipeline;
use blobsluice_model::Result;
use blobsluice_model::batch::BATCH_BYTES;
use blobsluice_model::ledger::TableRows;
use blobsluice_model::load::{LoadPart, Reject, Rejects};
use blobsluice_model::table::{Table, TableKey};
use indexmap::IndexMap;

use super::build::{Builder, Guide};
use super::roles::{Address, Roles};
use super::sink::{FileField, Halt};
use crate::typing::{Converter, Value};

/// Where the parts of one file or archive member go.
pub struct Outlet<'a> {
    /// The file's place in the plan.
    pub file: u32,
    pub member: &'a str,
    /// Those of the plan.
    pub tables: &'a [Table],
    pub emit: &'a mut dyn FnMut(LoadPart) -> Result<()>,
}

pub struct Batches<'a> {
    outlet: Outlet<'a>,
    pipeline: &'a Pipeline,
    key: TableKey,
    guide: Guide<'a>,
    /// By client. One whose table the pipeline leaves out has none.
    builders: IndexMap<Option<String>, Option<Builder<'a>>>,
    rejects: Vec<Reject>,
    reject_bytes: usize,
    /// The rows of clients whose tables the pipeline leaves out.
    pub left_out: u64,
}

impl<'a> Batches<'a> {
    pub fn new(outlet: Outlet<'a>, pipeline: &'a Pipeline, key: TableKey, guide: Guide<'a>) -> Self {
        Self {
            outlet,
            pipeline,
            key,
            guide,
            builders: IndexMap::new(),
            rejects: Vec::new(),
            reject_bytes: 0,
            left_out: 0,
        }
    }

    /// Gives the reason if it is a bad row.
    #[inline]
    pub fn row<'v>(
        &mut self,
        fields: &[FileField],
        roles: &Roles,
        address: Address,
        line: u64,
        values: impl Iterator<Item = (usize, Value<'v>)>,
    ) -> Result<Option<String>, Halt> {
        let is_usual = address.client.is_none() && !self.builders.is_empty();
        let place = if is_usual { 0 } else { self.place_of(address.client, roles)? };
        // However many clients there are, their unfinished batches take little more than 16 would.
        let enough = BATCH_BYTES / self.builders.len().div_ceil(16);
        let Some(builder) = &mut self.builders[place] else {
            self.left_out += 1;
            return Ok(None);
        };
        let unfit = builder.row(fields, line, address.deletes, values)?;
        if builder.bytes >= enough {
            self.outlet.send(builder, fields, false)?;
        }
        Ok(unfit)
    }

    /// For a file with no clients.
    pub fn run(
        &mut self,
        fields: &[FileField],
        lines: Range<u64>,
        fill: impl FnMut(usize, &mut Converter) -> Option<()>,
    ) -> Result<bool, Halt> {
        let Some((_, Some(builder))) = self.builders.first_mut() else { return Ok(false) };
        let is_taken = builder.run(fields, lines, fill)?;
        if builder.bytes >= BATCH_BYTES {
            self.outlet.send(builder, fields, false)?;
        }
        Ok(is_taken)
    }

    fn place_of(&mut self, client: Option<String>, roles: &Roles) -> Result<usize, Halt> {
        if let Some(place) = self.builders.get_index_of(&client) {
            return Ok(place);
        }
        let key = client.as_ref().map_or_else(|| self.key.clone(), |client| self.key.for_client(client));
        let table = (0..)
            .zip(self.outlet.tables)
            .find(|(_, table)| table.key == key && table.layout.covers(&roles.layout));
        let builder = match table {
            _ if self.pipeline.excludes(&key) => None,
            Some((place, table)) => Some(Builder::new(place, table, self.guide)),
            None => return Err(Halt::Misfit),
        };
        Ok(self.builders.insert_full(client, builder).0)
    }

    pub fn reject(&mut self, reject: Reject) -> Result<()> {
        self.reject_bytes += size_of::<Reject>() + reject.reason.len() + reject.raw.len();
        self.rejects.push(reject);
        if self.reject_bytes >= BATCH_BYTES { self.send_rejects() } else { Ok(()) }
    }

    /// Sends what is left.
    pub fn finish(&mut self, fields: &[FileField], roles: &Roles) -> Result<Vec<TableRows>, Halt> {
        // A header alone makes its table and columns.
        if !fields.is_empty() && !roles.has_clients() {
            self.place_of(None, roles)?;
        }
        let mut fed = Vec::new();
        for builder in self.builders.values_mut().flatten() {
            builder.bind(fields)?;
            self.outlet.send(builder, fields, true)?;
            fed.push(TableRows {
                table: builder.table.key.id(),
                member: self.outlet.member.to_owned(),
                rows: builder.rows,
            });
        }
        self.send_rejects()?;
        Ok(fed)
    }

    /// After [`Self::finish`].
    pub fn warnings(&mut self, fields: &[FileField], has_header: bool) -> Vec<String> {
        self.builders
            .values_mut()
            .flatten()
            .flat_map(|builder| builder.warnings(fields, has_header))
            .collect()
    }

    fn send_rejects(&mut self) -> Result<()> {
        if self.rejects.is_empty() {
            return Ok(());
        }
        self.reject_bytes = 0;
        let (file, member) = (self.outlet.file, self.outlet.member.to_owned());
        (self.outlet.emit)(LoadPart::Rejects(Rejects {
            file,
            member,
            rows: std::mem::take(&mut self.rejects),
        }))
    }
}

impl Outlet<'_> {
    fn send(&mut self, builder: &mut Builder<'_>, fields: &[FileField], is_last: bool) -> Result<()> {
        builder
            .finish(self.file, self.member, fields, is_last)
            .map_or(Ok(()), |batch| (self.emit)(LoadPart::Rows(batch)))
    }
}
