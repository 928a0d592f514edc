//! Sends a file's rows to its table, or to those of its clients, and its bad rows to the rejects.

use std::ops::Range;

use blobsluice_config::Pipeline;
use blobsluice_model::Result;
use blobsluice_model::batch::BATCH_BYTES;
use blobsluice_model::ledger::TableRows;
use blobsluice_model::load::{LoadPart, Reject, Rejects};
use blobsluice_model::table::{Table, TableKey};
use indexmap::IndexMap;

use super::builder::{Builder, Hints};
use super::field::FileField;
use super::roles::{Address, Roles};
use crate::halt::Halt;
use crate::shaping::Filter;
use crate::typing::{Converter, Value};
use crate::warning::Warning;

/// Where the parts of one file or archive member go.
pub struct Output<'a> {
    /// The file's index in the plan.
    pub file: u32,
    pub member: &'a str,
    /// The plan's tables.
    pub tables: &'a [Table],
    pub emit: &'a mut dyn FnMut(LoadPart) -> Result<()>,
}

pub struct Batches<'a> {
    output: Output<'a>,
    pipeline: &'a Pipeline,
    key: TableKey,
    hints: Hints<'a>,
    /// A builder for each client, or `None` for a client whose table the pipeline excludes.
    builders: IndexMap<Option<String>, Option<Builder<'a>>>,
    rejects: Vec<Reject>,
    reject_bytes: usize,
    /// The rows that `where` leaves out, and those of clients whose tables the pipeline does.
    pub left_out: u64,
    /// The rows that would have been loaded, had an earlier load not done that.
    pub loaded_earlier: u64,
}

impl<'a> Batches<'a> {
    pub fn new(output: Output<'a>, pipeline: &'a Pipeline, key: TableKey, hints: Hints<'a>) -> Self {
        Self {
            output,
            pipeline,
            key,
            hints,
            builders: IndexMap::new(),
            rejects: Vec::new(),
            reject_bytes: 0,
            left_out: 0,
            loaded_earlier: 0,
        }
    }

    /// Takes one record. If it is a bad row, gives the reason.
    #[inline]
    pub fn row<'v>(
        &mut self,
        fields: &[FileField],
        roles: &Roles,
        filter: Option<&mut Filter<'_>>,
        address: Address,
        line: u64,
        values: impl Iterator<Item = (usize, Value<'v>)>,
    ) -> Result<Option<String>, Halt> {
        let is_usual = address.client.is_none() && !self.builders.is_empty();
        let index = if is_usual { 0 } else { self.index_of(address.client, roles)? };
        // However many clients there are, their unfinished batches take little more than 16 would.
        let enough = BATCH_BYTES / self.builders.len().div_ceil(16);
        let Some(builder) = &mut self.builders[index] else {
            self.left_out += 1;
            return Ok(None);
        };
        self.output.make_room(builder, fields)?;
        let unfit = builder.row(fields, filter, line, address.deletes, values)?;
        if builder.bytes >= enough {
            self.output.send(builder, fields, false)?;
        }
        Ok(unfit)
    }

    /// Takes a run of rows, all or none, a column at a time. The file must have no clients.
    pub fn run(
        &mut self,
        fields: &[FileField],
        filter: Option<&mut Filter<'_>>,
        lines: Range<u64>,
        fill: impl FnMut(usize, &mut Converter) -> Option<()>,
    ) -> Result<bool, Halt> {
        let Some((_, Some(builder))) = self.builders.first_mut() else { return Ok(false) };
        self.output.make_room(builder, fields)?;
        let is_taken = builder.run(fields, filter, lines, fill)?;
        if builder.bytes >= BATCH_BYTES {
            self.output.send(builder, fields, false)?;
        }
        Ok(is_taken)
    }

    fn index_of(&mut self, client: Option<String>, roles: &Roles) -> Result<usize, Halt> {
        if let Some(index) = self.builders.get_index_of(&client) {
            return Ok(index);
        }
        let key = client.as_ref().map_or_else(|| self.key.clone(), |client| self.key.for_client(client));
        let table = (0..)
            .zip(self.output.tables)
            .find(|(_, table)| table.key == key && table.layout.covers(&roles.layout));
        let builder = match table {
            _ if self.pipeline.excludes(&key) => None,
            Some((index, table)) => Some(Builder::new(index, table, self.hints)),
            None => return Err(Halt::Misfit),
        };
        Ok(self.builders.insert_full(client, builder).0)
    }

    pub fn reject(&mut self, reject: Reject) -> Result<()> {
        self.reject_bytes += size_of::<Reject>() + reject.reason.len() + reject.raw.len();
        self.rejects.push(reject);
        if self.reject_bytes >= BATCH_BYTES { self.send_rejects() } else { Ok(()) }
    }

    /// Sends the rows and rejects that are left, and gives how many rows each table got.
    pub fn finish(&mut self, fields: &[FileField], roles: &Roles) -> Result<Vec<TableRows>, Halt> {
        // A header alone makes its table and columns.
        if !fields.is_empty() && !roles.has_clients() {
            self.index_of(None, roles)?;
        }
        let mut fed = Vec::new();
        for builder in self.builders.values_mut().flatten() {
            self.output.make_room(builder, fields)?;
            builder.bind(fields)?;
            self.output.send(builder, fields, true)?;
            self.left_out += builder.selection.left_out;
            self.loaded_earlier += builder.selection.loaded_earlier;
            fed.push(TableRows {
                table: builder.table.key.id(),
                member: self.output.member.to_owned(),
                rows: builder.rows,
            });
        }
        self.send_rejects()?;
        Ok(fed)
    }

    /// The warnings about the file's values. Call it after [`Self::finish`].
    pub fn warnings(&mut self, fields: &[FileField], has_header: bool) -> Vec<Warning> {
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
        let (file, member) = (self.output.file, self.output.member.to_owned());
        (self.output.emit)(LoadPart::Rejects(Rejects {
            file,
            member,
            rows: std::mem::take(&mut self.rejects),
        }))
    }
}

impl Output<'_> {
    /// A new field would get a NULL in each row of the unfinished batch. If those are many, the batch goes without it.
    #[inline]
    fn make_room(&mut self, builder: &mut Builder<'_>, fields: &[FileField]) -> Result<()> {
        let bound = builder.bound_fields();
        if bound < fields.len() && 8 * (fields.len() - bound) * builder.unfinished_rows() > BATCH_BYTES {
            self.send(builder, &fields[..bound], false)?;
        }
        Ok(())
    }

    fn send(&mut self, builder: &mut Builder<'_>, fields: &[FileField], is_last: bool) -> Result<()> {
        builder
            .finish(self.file, self.member, fields, is_last)?
            .map_or(Ok(()), |batch| (self.emit)(LoadPart::Rows(batch)))
    }
}
