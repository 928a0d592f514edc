//! The sheets of an Excel workbook, a row at a time.

mod cell;
mod cells;
mod merges;
mod package;
mod place;
mod sheet;
mod strings;
mod styles;
mod text;
mod workbook;

use std::collections::HashSet;

use blobsluice_config::{Format, Limits, Rule};
use blobsluice_model::Fault;
use blobsluice_model::report::Fix;

use self::cell::Cell;
use self::cells::{Cells, Found, Lookups};
use self::merges::Merges;
use self::package::{Package, damaged};
use self::sheet::{Row, Sheet};
use self::strings::SharedStrings;
use self::workbook::{Tab, Workbook};
use super::reader::{Reader, not_in_format};
use crate::excerpt::quoted;
use crate::halt::Halt;
use crate::rejects::storable;
use crate::sink::Sink;
use crate::unpack::Content;
use crate::warning::Warning;

pub struct Xlsx;

impl Reader for Xlsx {
    fn read(&self, content: Content<'_>, sink: &mut Sink) -> Result<(), Halt> {
        let Some(mut book) = Book::open(content, sink.limits())? else { return Ok(()) };
        let sheet = match &sink.rule().records {
            Some(name) => book.find(name, "records")?,
            None => book.visible("records")?[0],
        };
        if sink.rule().records.is_none() {
            warn_of_other_sheets(&book.sheets, &mut book.package, &book.lookups, sink)?;
        }
        book.read(sheet, sink)
    }
}

/// An open workbook. Its sheets go by their indexes.
pub struct Book {
    package: Package,
    sheets: Vec<Tab>,
    lookups: Lookups,
}

impl Book {
    /// `None` for a file with no bytes.
    pub fn open(content: Content<'_>, limits: &Limits) -> Result<Option<Self>, Fault> {
        if content.start.is_empty() {
            return Ok(None);
        } else if content.start.starts_with(&[0xd0, 0xcf, 0x11, 0xe0]) {
            let cause = "this is an encrypted workbook, or one in the old .xls format";
            return Err(Fault::bad_file(cause, "save it as .xlsx, without a password"));
        } else if content.start.len() >= 2 && !content.start.starts_with(b"PK") {
            return Err(not_in_format(Format::Xlsx));
        }
        let mut package = Package::new(&content.seekable()?, limits)?;
        let workbook = Workbook::read(&mut package)?;
        let lookups = Lookups {
            strings: SharedStrings::read(
                &mut package,
                workbook.strings,
                limits.record_size.as_u64() as usize,
            )?,
            styles: styles::read(&mut package, workbook.styles)?,
            is_1904: workbook.is_1904,
        };
        Ok(Some(Self { package, sheets: workbook.sheets, lookups }))
    }

    /// The sheets that the rule's `sheets` asks for, with their names.
    pub fn chosen(&self, rule: &Rule) -> Result<Vec<(usize, String)>, Fault> {
        let indexes = if rule.reads_all_sheets() {
            self.visible("sheets")?
        } else {
            rule.sheets
                .iter()
                .flat_map(|names| names.iter())
                .map(|name| self.find(name, "sheets"))
                .collect::<Result<_, _>>()?
        };
        let chosen: Vec<_> =
            indexes.into_iter().map(|index| (index, self.sheets[index].name.replace('\0', "_"))).collect();
        let mut names = HashSet::from([""]);
        if chosen.iter().all(|(_, name)| names.insert(name)) {
            Ok(chosen)
        } else {
            Err(damaged("a sheet has no name of its own"))
        }
    }

    pub fn read(&mut self, sheet: usize, sink: &mut Sink) -> Result<(), Halt> {
        let (tab, most) = (&self.sheets[sheet], sink.record_limit());
        sink.found("sheet", || tab.name.clone());
        let merges = Merges::read(&mut self.package, tab.part()?, most)?;
        read_rows(Cells::new(self.package.open(tab.part()?)?, &self.lookups, most)?, Sheet::new(merges), sink)
    }

    /// `key` is the one that names the sheet.
    fn find(&self, name: &str, key: &str) -> Result<usize, Fault> {
        let found =
            self.sheets.iter().position(|tab| tab.name.trim().to_lowercase() == name.trim().to_lowercase());
        found.ok_or_else(|| self.refusal(format!("there is no sheet `{name}`"), key))
    }

    /// There is at least one.
    fn visible(&self, key: &str) -> Result<Vec<usize>, Fault> {
        let visible: Vec<_> = (0..self.sheets.len()).filter(|index| self.sheets[*index].is_visible).collect();
        match (visible.is_empty(), self.sheets.is_empty()) {
            (false, _) => Ok(visible),
            (true, true) => Err(damaged("it has no sheet")),
            (true, false) => Err(self.refusal("all its sheets are hidden".to_owned(), key)),
        }
    }

    fn refusal(&self, cause: String, key: &str) -> Fault {
        let names: Vec<_> = self.sheets.iter().map(|tab| tab.name.as_str()).collect();
        Fault::bad_file(cause, format!("set `{key}` to one of: {}", storable(&names.join(", "))))
    }
}

fn read_rows(mut cells: Cells<'_>, mut sheet: Sheet, sink: &mut Sink) -> Result<(), Halt> {
    let mut row = Row::default();
    while let Some(Found { place, cell, is_unsaved }) = cells.next()? {
        let (line, column) = (u64::from(place.row) + 1, place.column as usize);
        if line < row.line {
            return Err(damaged("a cell is out of place").at_line(line).into());
        } else if line > row.line {
            sheet.add(std::mem::replace(&mut row, Row { line, cells: Vec::new() }), sink)?;
        }
        if is_unsaved {
            sink.warn_once("formula", || {
                format!(
                    "line {line} has a formula with no saved result, which is NULL; save the file in Excel"
                )
            });
        }
        if cell != Cell::Empty {
            row.cells.resize_with(row.cells.len().max(column + 1), Cell::default);
            row.cells[column] = cell;
        }
    }
    cells.finish()?;
    sheet.add(row, sink)?;
    sheet.release(sink)
}

/// Warns if a visible sheet after the first has data.
fn warn_of_other_sheets(
    sheets: &[Tab],
    package: &mut Package,
    lookups: &Lookups,
    sink: &mut Sink,
) -> Result<(), Fault> {
    let mut visible = sheets.iter().filter(|tab| tab.is_visible);
    let first = visible.next().map_or("", |tab| &tab.name);
    for other in visible {
        let mut cells = Cells::new(package.open(other.part()?)?, lookups, 0)?;
        if std::iter::from_fn(|| cells.next().ok()?).any(|found| found.cell != Cell::Empty) {
            let (first, other) = (quoted(first), quoted(&other.name));
            sink.warn_once("sheets", || {
                let text = format!(
                    "only sheet {first} is read, and {other} has data too; set `records` or `sheets`"
                );
                Warning::new(text, [Fix::of_rule("sheets", "all")])
            });
            break;
        }
    }
    Ok(())
}

#[cfg(test)]
mod part_tests;
#[cfg(test)]
mod tests;
