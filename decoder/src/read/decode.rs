//! Turns a file's records into batches for tables that exist.

use std::collections::HashSet;

use blobsluice_config::{Mode, OnTypeConflict};
use blobsluice_model::ledger::{MAX_WARNINGS, TableRows};
use blobsluice_model::load::LoadPart;
use blobsluice_model::table::Table;
use blobsluice_model::{Fault, Result};

use super::members::{Extent, Member, each_member, read_member};
use super::survey::Survey;
use crate::excerpt::quoted;
use crate::file::File;
use crate::halt::Halt;
use crate::portion::Portion;
use crate::sink::{Batches, Ending, Hints, Notes, Output, Sink, Work};
use crate::warning::Warning;

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Decoded {
    pub fed: Vec<TableRows>,
    pub rows_rejected: u64,
    pub rows_skipped: u64,
    /// The members that gave no row. A plain file is the member with no name.
    pub empty: Vec<String>,
    pub warnings: Vec<String>,
    /// Where the reader of the last member stopped.
    pub ending: Option<Ending>,
}

impl Decoded {
    /// Adds a warning for each member that had rows in `before`, the file's last version, and now has none.
    pub fn warn_if_emptied(&mut self, before: &[TableRows]) {
        let had_rows: HashSet<&str> =
            before.iter().filter(|it| it.rows > 0).map(|fed| &*fed.member).collect();
        let emptied =
            self.empty.iter().filter(|member| had_rows.contains(member.as_str())).take(MAX_WARNINGS);
        let warning = match self.rows_skipped {
            0 => "it had rows and now has none; if it was cut short, have it sent again",
            _ => {
                "it had rows and now has none; check the keys that skip rows, such as `where`, and that it is whole"
            }
        };
        self.warnings.extend(emptied.map(|member| in_member(member, warning)));
    }
}

fn in_member(member: &str, warning: &str) -> String {
    if member.is_empty() { warning.to_owned() } else { format!("member {}: {warning}", quoted(member)) }
}

/// Gives `emit` the file's rows and rejects. A batch names its file as `index`, and its table by its index in
/// `tables`. A fault from `emit` ends the work, and is passed on as it is.
pub fn decode(
    file: File<'_>,
    index: u32,
    tables: &[Table],
    survey: Option<&Survey>,
    emit: &mut dyn FnMut(LoadPart) -> Result<()>,
) -> Result<Decoded, Halt> {
    let mut decoded = Decoded::default();
    let mut is_taken = false;
    each_member(file, Extent::Whole, &mut |member| {
        is_taken = true;
        let name = member.name.clone();
        if file.input.size() == 0 && member.target.export_part().is_some_and(|it| it.mode == Mode::Full) {
            decoded.warnings.push("this `full` has no bytes, so it gives the dataset no rows".to_owned());
        }
        let (notes, fed) =
            build(file, member, Output { file: index, member: &name, tables, emit }, survey, Extent::Whole)?;
        if fed.iter().all(|it| it.rows == 0) {
            decoded.empty.push(name.clone());
        }
        decoded.ending = notes.ending;
        decoded.fed.extend(fed);
        decoded.rows_rejected += notes.rejected;
        decoded.rows_skipped += notes.skipped;
        decoded.warnings.extend(notes.warnings.iter().map(|(_, warning)| in_member(&name, &warning.text)));
        decoded.warnings.truncate(MAX_WARNINGS);
        Ok(())
    })?;
    let has_sheets = file.pipeline.file_name(&file.object.name).extension.as_deref() == Some("xlsx");
    decoded
        .warnings
        .extend((!is_taken && !has_sheets).then(|| "no rule takes any member of this archive".to_owned()));
    Ok(decoded)
}

/// Decodes one member, and gives what was noted of it and how many rows each table got.
pub fn build<'a>(
    file: File<'a>,
    member: Member<'_>,
    output: Output<'a>,
    survey: Option<&'a Survey>,
    extent: Extent,
) -> Result<(Notes, Vec<TableRows>), Halt> {
    let surveyed = survey.and_then(|survey| survey.members.get(&member.name));
    let rescues = file.pipeline.rules()[member.target.rule].on_type_conflict == OnTypeConflict::Rescue;
    let (rule, portion) = (member.target.rule, file.input.portion());
    let hints = Hints {
        surveyed,
        settled: survey.is_some_and(|survey| survey.extent == extent),
        rescues,
        first_line: portion.map_or(0, |portion| portion.earlier.next_line),
        mask_key: file.pipeline.mask_key()?,
    };
    let batches = Batches::new(output, file.pipeline, member.target.table.clone(), hints);
    let mut sink = Sink::new(file.pipeline, &member.target, Work::Build(batches), extent.records());
    sink.notes.findings = (extent == Extent::Head).then(Vec::new);
    read_member(file, member, &mut sink)?;
    let Work::Build(batches) = &mut sink.work else {
        return Err(Fault::bug("a sink changed its work").into());
    };
    let fed = batches.finish(&sink.fields, &sink.roles)?;
    let reviewed = batches.warnings(&sink.fields, sink.notes.header_line.is_some());
    sink.notes.skipped += batches.left_out;
    if let Some(Portion { earlier, jump: None, .. }) = portion
        && (earlier.rows, earlier.rejected) != (batches.loaded_earlier, sink.notes.earlier_rejected)
    {
        return Err(Fault::bad_file("its old lines now read differently", "run `resync`").into());
    }
    let of_survey = surveyed
        .into_iter()
        .flat_map(|it| it.header_warning.iter().map(Warning::from).chain(it.warnings.clone()));
    sink.warn_of_utf8();
    for warning in of_survey
        .chain(reviewed)
        .chain(file.pipeline.path_warning(rule, &file.object.name).map(Warning::from))
    {
        sink.warn(warning);
    }
    Ok((sink.notes, fed))
}
