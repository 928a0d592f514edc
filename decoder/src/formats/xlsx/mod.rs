//! One sheet of an Excel workbook, a row at a time.

mod cell;
mod merges;
mod sheet;

use std::fmt::Display;

use blobsluice_config::Format;
use blobsluice_model::Fault;
use calamine::{DataRef, Reader as _, SheetType, SheetVisible};
use zip::ZipArchive;

use self::cell::{Cell, Padding};
use self::merges::{Merges, mentions_merges};
use self::sheet::{Row, Sheet};
use super::reader::{Reader, not_in_format};
use crate::halt::Halt;
use crate::input::Cursor;
use crate::sink::Sink;
use crate::unpack::{Content, most_expanded, too_expanded};

type Workbook = calamine::Xlsx<Cursor>;

/// The library holds a workbook's shared strings in memory.
const MAX_SHARED_STRINGS: u64 = 2 << 30;
const SHARED_STRINGS: &str = "xl/sharedStrings.xml";
const MAX_CELLS_IN_A_ROW: u32 = 16_384;

pub struct Xlsx;

impl Reader for Xlsx {
    fn read(&self, content: Content<'_>, sink: &mut Sink) -> Result<(), Halt> {
        if content.start.is_empty() {
            return Ok(());
        } else if content.start.starts_with(&[0xd0, 0xcf, 0x11, 0xe0]) {
            let cause = "this is an encrypted workbook, or one in the old .xls format";
            return Err(Fault::bad_file(cause, "save it as .xlsx, without a password").into());
        } else if content.start.len() >= 2 && !content.start.starts_with(b"PK") {
            return Err(not_in_format(Format::Xlsx).into());
        }
        let file = content.seekable()?;
        let mut parts = ZipArchive::new(file.cursor()).map_err(damaged)?;
        refuse_if_too_large(&mut parts, most_expanded(sink.limits(), file.size()))?;
        let mut workbook = Workbook::new(file.cursor()).map_err(damaged)?;
        let name = choose_sheet(&mut workbook, sink)?;
        sink.found("sheet", || name.clone());
        let merges = if may_have_merges(&mut parts)? {
            Merges::new(workbook.merge_cells_by_sheet_name(&name).map_err(damaged)?)
        } else {
            Merges::default()
        };
        read_rows(&mut workbook, &name, Sheet::new(merges), sink)
    }
}

fn read_rows(workbook: &mut Workbook, name: &str, mut sheet: Sheet, sink: &mut Sink) -> Result<(), Halt> {
    let mut cells = workbook.worksheet_cells_reader(name).map_err(damaged)?;
    let formats = cells.styles().iter().map(|style| style.number_format.as_ref());
    let paddings: Vec<_> = formats.map(|format| Padding::of(&format?.format_code)).collect();
    // The library gives a cell with its style or with its formula, so needing both takes a second pass.
    let needs_styles = paddings.iter().any(Option::is_some);
    let mut row = Row::default();
    loop {
        let next = if needs_styles {
            let next = cells.next_cell_with_style_id().map_err(damaged)?;
            next.map(|(cell, style)| (cell.get_position(), cell.get_value().clone(), paddings.get(style)))
        } else {
            let next = cells.next_cell_with_formula().map_err(damaged)?;
            next.inspect(|cell| warn_if_unsaved(cell, sink)).map(|cell| (cell.pos, cell.value, None))
        };
        let Some(((row_index, column), value, padding)) = next else { break };
        let line = u64::from(row_index) + 1;
        if line < row.line || column >= MAX_CELLS_IN_A_ROW {
            return Err(damaged("a cell is out of place").at_line(line).into());
        } else if line > row.line {
            sheet.add(std::mem::replace(&mut row, Row { line, cells: Vec::new() }), sink)?;
        }
        let cell = Cell::of(value, padding.and_then(Option::as_ref));
        if cell != Cell::Empty {
            row.cells.resize_with(row.cells.len().max(column as usize + 1), Cell::default);
            row.cells[column as usize] = cell;
        }
    }
    sheet.add(row, sink)?;
    sheet.release(sink)?;
    drop(cells);
    if needs_styles {
        let mut cells = workbook.worksheet_cells_reader(name).map_err(damaged)?;
        while let Some(cell) = cells.next_cell_with_formula().map_err(damaged)? {
            warn_if_unsaved(&cell, sink);
        }
    }
    Ok(())
}

fn warn_if_unsaved(cell: &calamine::XlsxCellFormula<'_>, sink: &mut Sink) {
    if cell.formula.is_some() && cell.value == DataRef::Empty {
        let line = u64::from(cell.pos.0) + 1;
        sink.warn_once("formula", || {
            format!("line {line} has a formula with no saved result, which is NULL; save the file in Excel")
        });
    }
}

fn damaged(error: impl Display) -> Fault {
    Fault::bad_file(
        format!("the xlsx workbook is damaged or cut short: {error}"),
        "ask for it to be sent again, saved as .xlsx; if it was still being written, set `settle`",
    )
}

fn refuse_if_too_large(parts: &mut ZipArchive<Cursor>, most: u64) -> Result<(), Fault> {
    if parts.decompressed_size().is_some_and(|size| size > most.into()) {
        return Err(too_expanded(most));
    }
    if parts.by_name(SHARED_STRINGS).is_ok_and(|strings| strings.size() > MAX_SHARED_STRINGS) {
        return Err(Fault::bad_file("the workbook has more than 2 GiB of text", "have it sent as CSV"));
    }
    Ok(())
}

fn may_have_merges(parts: &mut ZipArchive<Cursor>) -> Result<bool, Fault> {
    for index in 0..parts.len() {
        let part = parts.by_index(index).map_err(damaged)?;
        let may_be_sheet = part.name().is_ok_and(|name| name.ends_with(".xml") && name != SHARED_STRINGS);
        if may_be_sheet && mentions_merges(part).map_err(damaged)? {
            return Ok(true);
        }
    }
    Ok(false)
}

fn choose_sheet(workbook: &mut Workbook, sink: &mut Sink) -> Result<String, Fault> {
    let sheets = workbook.sheets_metadata().iter().filter(|sheet| sheet.typ == SheetType::WorkSheet);
    let names: Vec<String> = sheets.clone().map(|sheet| sheet.name.clone()).collect();
    let visible = sheets.filter(|sheet| sheet.visible == SheetVisible::Visible);
    let visible: Vec<String> = visible.map(|sheet| sheet.name.clone()).collect();
    if let Some(wanted) = &sink.rule().records {
        let found = names.iter().find(|name| name.trim().to_lowercase() == wanted.trim().to_lowercase());
        let remedy = || format!("set `records` to one of: {}", names.join(", "));
        return found
            .cloned()
            .ok_or_else(|| Fault::bad_file(format!("there is no sheet `{wanted}`"), remedy()));
    }
    let (first, others) = visible.split_first().ok_or_else(|| {
        if names.is_empty() {
            damaged("it has no sheet")
        } else {
            Fault::bad_file(
                "all its sheets are hidden",
                format!("set `records` to one of: {}", names.join(", ")),
            )
        }
    })?;
    for other in others {
        let mut cells = workbook.worksheet_cells_reader(other).map_err(damaged)?;
        if std::iter::from_fn(|| cells.next_cell().ok()?).any(|cell| *cell.get_value() != DataRef::Empty) {
            sink.warn_once("sheets", || {
                format!("only sheet `{first}` is read, and `{other}` has data too; set `records`")
            });
        }
    }
    Ok(first.clone())
}

#[cfg(test)]
mod tests;
