//! Reads one file into batches for its tables. All of it blocks, and none of it knows of the ledger.

use blobsluice_config::Pipeline;
use blobsluice_model::file::{ObjectName, Shard};
use blobsluice_model::ledger::Fed;
use blobsluice_model::load::Part;
use blobsluice_model::report::Preview;
use blobsluice_model::table::{Needs, Table};
use blobsluice_model::{Fault, Result};

use crate::input::Input;

/// One version of an object that the pipeline takes: a plain file or an archive.
#[derive(Clone, Copy)]
pub struct File<'a> {
    pub pipeline: &'a Pipeline,
    pub shard: &'a Shard,
    pub object: &'a ObjectName,
    pub input: &'a Input,
    pub content_type: Option<&'a str>,
    pub content_md5: Option<&'a str>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Extent {
    /// The first few MiB: a guess at a new table's columns, which saves reading a large file twice.
    Head,
    Whole,
}

/// What the values of a file need, and what they prove about their own spelling.
#[derive(Clone, Debug, Default)]
pub struct Survey {
    /// One for each table that the file feeds.
    pub needs: Vec<Needs>,
    /// Whether all of the file was seen, or only its head.
    pub whole: bool,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Decoded {
    pub fed: Vec<Fed>,
    pub rows_rejected: u64,
    pub warnings: Vec<String>,
}

/// Why a file was not decoded to its end.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Stop {
    /// A table is missing, a value does not fit its column, or a spelling needs the rest of the file as proof.
    Misfit,
    Fault(Fault),
}

impl From<Fault> for Stop {
    fn from(fault: Fault) -> Self {
        Self::Fault(fault)
    }
}

/// Checks the values without keeping them. `tables` are those that exist so far.
///
/// Once the tables have grown to meet a whole survey's needs, [`decode`] with that survey meets no misfit. A
/// head survey is `None` if the head alone would have to guess, as it would for `05/06/2026`.
pub fn survey(file: File<'_>, tables: &[Table], extent: Extent) -> Result<Option<Survey>> {
    let _ = (file, tables, extent);
    Err(Fault::bug("no reader yet"))
}

/// Gives `emit` the file's rows and rejects. A batch names its file as `place`, and its table by its place in
/// `tables`. A fault from `emit` ends the work, and is passed on as it is.
pub fn decode(
    file: File<'_>,
    place: u32,
    tables: &[Table],
    survey: Option<&Survey>,
    emit: &mut dyn FnMut(Part) -> Result<()>,
) -> Result<Decoded, Stop> {
    let _ = (file, place, tables, survey, emit);
    Err(Fault::bug("no reader yet").into())
}

/// What a load would make of the start of the file, or of an archive's first members, in new tables.
pub fn preview(file: File<'_>) -> Result<Vec<Preview>> {
    let _ = file;
    Err(Fault::bug("no reader yet"))
}
