//! Turns a load's batches into data files.

use std::collections::HashMap;

use arrow_array::ArrayRef;
use blobsluice_model::types::ColumnType;
use blobsluice_model::{Fault, Result};

use super::change::StagedFile;
use super::data::decimal::Digits;
use super::data::{Field, Shape, Stored, Writer, convert, packed};
use super::folder::{Folder, Scrap};
use crate::sql::{BatchColumn, Cell};

/// Gives batches the types of a table, with a greater scale from the first decimal on that needs one.
pub struct Encoder {
    fields: Vec<Field>,
    /// By a field's name, of the batches that did not fit it.
    digits: HashMap<String, Digits>,
}

impl Encoder {
    pub fn new(shape: &Shape) -> Self {
        Self { fields: shape.written(|_| false), digits: HashMap::new() }
    }

    pub fn fields(&self) -> &[Field] {
        &self.fields
    }

    /// Returns an array for each of [`Self::fields`] as they then are. `columns` are those of a staged row.
    pub fn encode(&mut self, columns: &[BatchColumn<'_>], rows: usize) -> Result<Vec<ArrayRef>> {
        let mut arrays = Vec::new();
        for column in columns {
            let cells = || (0..rows).map(|row| column.cell(row));
            let position = arrays.len();
            if self.fields.get(position).is_none_or(|field| field.name != column.name) {
                // These two are written from the first batch on that has a value in them.
                let stored = match column.kind {
                    ColumnType::Untyped => Stored::String,
                    _ if column.name == DELETED => Stored::Boolean,
                    _ => continue,
                };
                if cells().all(|cell| matches!(cell, Cell::Null)) {
                    continue;
                }
                self.fields
                    .insert(position, Field { name: column.name.to_owned(), kind: column.kind, stored });
            }
            let field = &mut self.fields[position];
            let mut array = packed::column(column, field.stored, rows)
                .or_else(|| convert::column(field.kind, field.stored, cells()));
            if array.is_none() && field.kind == ColumnType::Decimal {
                let digits = self.digits.entry(field.name.clone()).or_default();
                convert::measure(field.kind, cells(), digits);
                field.stored = digits.narrowest_type();
                array = convert::column(field.kind, field.stored, cells());
            }
            let Some(array) = array else { break };
            arrays.push(array);
        }
        match self.fields.get(arrays.len()) {
            Some(field) => Err(Fault::bug(format!("a batch does not fit column {}", field.name))),
            None => Ok(arrays),
        }
    }
}

const DELETED: &str = "__deleted";

fn has_deleted(fields: &[Field]) -> bool {
    fields.last().is_some_and(|field| field.name == DELETED)
}

pub struct Stage {
    folder: Folder,
    encoder: Encoder,
    writer: Writer,
    files: Vec<StagedFile>,
    scrap: Scrap,
}

impl Stage {
    pub fn new(folder: &Folder, shape: &Shape) -> Self {
        let encoder = Encoder::new(shape);
        let writer = Writer::new(folder, encoder.fields().to_vec());
        Self { folder: folder.clone(), encoder, writer, files: Vec::new(), scrap: Scrap::new(folder) }
    }

    pub async fn append(&mut self, columns: &[BatchColumn<'_>], rows: usize) -> Result<()> {
        let arrays = self.encoder.encode(columns, rows)?;
        if self.encoder.fields() != self.writer.fields() {
            self.end_file().await?;
        }
        self.writer.write(arrays).await
    }

    pub fn buffered_bytes(&self) -> usize {
        self.writer.buffered_bytes()
    }

    pub async fn end_file(&mut self) -> Result<()> {
        let next = Writer::new(&self.folder, self.encoder.fields().to_vec());
        let writer = std::mem::replace(&mut self.writer, next);
        let chosen = writer
            .fields()
            .iter()
            .filter(|it| matches!(it.kind, ColumnType::Decimal | ColumnType::Timestamp));
        let types: Vec<_> = chosen.map(|field| (field.name.clone(), field.stored)).collect();
        let deletes = has_deleted(writer.fields());
        for file in writer.finish(&mut self.scrap).await? {
            self.files.push(StagedFile { file, types: types.iter().cloned().collect(), deletes });
        }
        Ok(())
    }

    /// Leaves the files to `scrap`.
    pub async fn finish(mut self, scrap: &mut Scrap) -> Result<Vec<StagedFile>> {
        self.end_file().await?;
        scrap.absorb(self.scrap);
        Ok(self.files)
    }
}
