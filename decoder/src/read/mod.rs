//! Reads one file into batches for its tables. All of it blocks, and none of it knows of the ledger.

mod batches;
mod build;
mod capacity;
mod peers;
mod preview;
mod review;
mod roles;
mod sink;
mod survey;
mod totals;

use std::collections::{BTreeMap, HashSet};
use std::panic::{AssertUnwindSafe, catch_unwind};

use blobsluice_config::{Mode, OnTypeConflict, Pipeline};
use blobsluice_model::file::{ObjectName, Shard};
use blobsluice_model::ledger::TableRows;
use blobsluice_model::load::LoadPart;
use blobsluice_model::table::{Needs, Table};
use blobsluice_model::{Fault, Result};

use self::batches::{Batches, Outlet};
use self::build::Guide;
pub(crate) use self::peers::compare_with_peers;
pub use self::preview::{preview, shown};
pub(crate) use self::sink::read_as;
pub use self::sink::{Halt, NUL, RAW_BYTES, Sink};
use self::sink::{Notes, Work};
use self::survey::{Surveyed, Surveyor};
use crate::input::Input;
use crate::typing::excerpt;
use crate::unpack::{self, Member};

/// The head of a file, from which a new table's columns are first tried.
const HEAD_RECORDS: u64 = 10_000;
const HEAD_MEMBERS: usize = 5;
/// The ledger keeps a file's warnings, and an archive may have some for each member.
const MOST_WARNINGS: usize = 20;

/// One version of an object that the pipeline takes: a plain file or an archive.
#[derive(Clone, Copy)]
pub struct File<'a> {
    pub pipeline: &'a Pipeline,
    pub shard: &'a Shard,
    pub object: &'a ObjectName,
    pub input: &'a Input,
    pub content_type: Option<&'a str>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Extent {
    /// A guess at a new table's columns, which saves reading a large file twice.
    Head,
    Whole,
}

/// What the values of a file need, and what they prove about their own spelling.
#[derive(Clone, Debug)]
pub struct Survey {
    /// One for each table that the file feeds.
    pub needs: Vec<Needs>,
    pub extent: Extent,
    members: BTreeMap<String, Surveyed>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Decoded {
    pub fed: Vec<TableRows>,
    pub rows_rejected: u64,
    pub rows_skipped: u64,
    /// The members that gave no row. A plain file is the member with no name.
    pub empty: Vec<String>,
    pub warnings: Vec<String>,
}

impl Decoded {
    /// `before` is what the file's last version gave.
    pub fn warn_if_emptied(&mut self, before: &[TableRows]) {
        let had_rows: HashSet<&str> =
            before.iter().filter(|fed| fed.rows > 0).map(|fed| &*fed.member).collect();
        let emptied =
            self.empty.iter().filter(|member| had_rows.contains(member.as_str())).take(MOST_WARNINGS);
        let warning = "it had rows and now has none; if it was cut short, have it sent again";
        self.warnings.extend(emptied.map(|member| in_member(member, warning)));
    }
}

fn in_member(member: &str, warning: &str) -> String {
    if member.is_empty() { warning.to_owned() } else { format!("member {}: {warning}", excerpt(member)) }
}

impl Survey {
    /// Whether a head alone would have to guess, as it would for `05/06/2026`.
    pub fn is_in_doubt(&self) -> bool {
        self.members.values().any(|it| it.has_doubt || it.header_warning.is_some() || !it.warnings.is_empty())
    }
}

/// Checks the values without keeping them. `tables` are those that exist so far. Once they have grown to meet
/// a whole survey's needs, [`decode`] with that survey meets no misfit.
pub fn survey(file: File<'_>, tables: &[Table], extent: Extent) -> Result<Survey> {
    let mut survey = Survey { needs: Vec::new(), extent, members: BTreeMap::new() };
    let walked = each_member(file, extent, &mut |member| {
        let (name, target) = (member.name.clone(), member.target.clone());
        let surveyor = Surveyor::new(&file.pipeline.rules()[target.rule], &file.pipeline.limits);
        let mut sink = Sink::new(file.pipeline, &target, Work::Survey(surveyor), extent.records());
        read(member, &mut sink)?;
        let Work::Survey(surveyor) = sink.work else { return Ok(()) };
        if sink.fields.is_empty() && sink.notes.rows == 0 {
            return Ok(());
        }
        let keys: Vec<_> = match sink.roles.has_clients() {
            true => surveyor.clients().iter().map(|client| target.table.for_client(client)).collect(),
            false => vec![target.table.clone()],
        };
        let table = tables.iter().find(|table| keys.contains(&table.key));
        let mut surveyed = surveyor.finish(&target, &sink.fields, &sink.notes, table)?;
        for key in keys.into_iter().filter(|key| !file.pipeline.excludes(key)) {
            let needs =
                Needs { key, layout: sink.roles.layout.clone(), headers: vec![surveyed.header.clone()] };
            surveyed.needs.get_or_insert_with(|| needs.clone());
            needs.add_to(&mut survey.needs);
        }
        survey.members.insert(name, surveyed);
        Ok(())
    });
    if let Err(Halt::Fault(fault)) = walked {
        return Err(fault);
    }
    match compare_with_peers(file.pipeline, tables, vec![&mut survey]).pop() {
        Some((_, fault)) => Err(fault),
        None => Ok(survey),
    }
}

/// Gives `emit` the file's rows and rejects. A batch names its file as `place`, and its table by its place in
/// `tables`. A fault from `emit` ends the work, and is passed on as it is.
pub fn decode(
    file: File<'_>,
    place: u32,
    tables: &[Table],
    survey: Option<&Survey>,
    emit: &mut dyn FnMut(LoadPart) -> Result<()>,
) -> Result<Decoded, Halt> {
    let mut decoded = Decoded::default();
    let mut is_taken = false;
    each_member(file, Extent::Whole, &mut |member| {
        is_taken = true;
        let name = member.name.clone();
        if file.input.size() == 0 && member.target.instalment.is_some_and(|it| it.mode == Mode::Full) {
            decoded.warnings.push("this `full` has no bytes, so it gives the dataset no rows".to_owned());
        }
        let (notes, fed) =
            build(file, member, Outlet { file: place, member: &name, tables, emit }, survey, Extent::Whole)?;
        if fed.iter().all(|fed| fed.rows == 0) {
            decoded.empty.push(name.clone());
        }
        decoded.fed.extend(fed);
        decoded.rows_rejected += notes.rejected;
        decoded.rows_skipped += notes.skipped;
        decoded.warnings.extend(notes.warnings.iter().map(|(_, warning)| in_member(&name, warning)));
        decoded.warnings.truncate(MOST_WARNINGS);
        Ok(())
    })?;
    decoded.warnings.extend((!is_taken).then(|| "no rule takes any member of this archive".to_owned()));
    Ok(decoded)
}

fn build<'a>(
    file: File<'a>,
    member: Member<'_>,
    outlet: Outlet<'a>,
    survey: Option<&'a Survey>,
    extent: Extent,
) -> Result<(Notes, Vec<TableRows>), Halt> {
    let surveyed = survey.and_then(|survey| survey.members.get(&member.name));
    let rescues = file.pipeline.rules()[member.target.rule].on_type_conflict == OnTypeConflict::Rescue;
    let guide = Guide { surveyed, settled: survey.is_some_and(|survey| survey.extent == extent), rescues };
    let batches = Batches::new(outlet, file.pipeline, member.target.table.clone(), guide);
    let mut sink = Sink::new(file.pipeline, &member.target, Work::Build(batches), extent.records());
    sink.notes.findings = (extent == Extent::Head).then(Vec::new);
    read(member, &mut sink)?;
    let Work::Build(batches) = &mut sink.work else {
        return Err(Fault::bug("a sink changed its work").into());
    };
    let fed = batches.finish(&sink.fields, &sink.roles)?;
    let reviewed = batches.warnings(&sink.fields, sink.notes.header_line.is_some());
    sink.notes.skipped += batches.left_out;
    let of_survey = surveyed.into_iter().flat_map(|it| it.header_warning.iter().chain(&it.warnings)).cloned();
    sink.warn_of_utf8();
    for warning in of_survey.chain(reviewed) {
        sink.warn(&warning);
    }
    Ok((sink.notes, fed))
}

fn read(member: Member<'_>, sink: &mut Sink) -> Result<(), Halt> {
    let format = member.format;
    sink.found("format", || format.to_string());
    sink.found("compression", || {
        if member.packing.is_empty() { "none".to_owned() } else { member.packing.join(", ") }
    });
    match crate::formats::reader(format).read(member.content, sink) {
        Err(Halt::Enough) => Ok(()),
        read => Ok(read.map(|()| sink.refuse_if_all_bad())??),
    }
}

/// A fault of the storage outranks whatever a reader made of the missing bytes, and a panic fails just this file.
fn each_member(
    file: File<'_>,
    extent: Extent,
    visit: &mut dyn FnMut(Member<'_>) -> Result<(), Halt>,
) -> Result<(), Halt> {
    let mut members = 0;
    let walked = catch_unwind(AssertUnwindSafe(|| {
        unpack::walk(file, &mut |member| {
            visit(member)?;
            members += 1;
            if extent == Extent::Head && members == HEAD_MEMBERS { Err(Halt::Enough) } else { Ok(()) }
        })
    }));
    if let Some(fault) = file.input.fault() {
        return Err(fault.into());
    }
    walked.unwrap_or_else(|panic| {
        let text =
            panic.downcast_ref::<String>().map(String::as_str).or(panic.downcast_ref::<&str>().copied());
        let cause = format!("the file's reader broke down: {}", text.unwrap_or_default());
        Err(Fault::bad_file(cause, "the file is probably damaged; ask for it to be sent again").into())
    })
}

impl Extent {
    fn records(self) -> u64 {
        match self {
            Self::Head => HEAD_RECORDS,
            Self::Whole => u64::MAX,
        }
    }
}

#[cfg(test)]
mod tests;
