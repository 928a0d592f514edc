//! One sheet of an Excel workbook, a row at a time.

use std::collections::VecDeque;
use std::fmt::Display;

use blobsluice_model::Fault;
use blobsluice_model::moment::{self, DAY, SECOND};
use blobsluice_model::types::ColumnType;
use calamine::{DataRef, ExcelDateTime, Reader as _, SheetType};

use super::Reader;
use super::grid::{Grid, SAMPLE_ROWS, Shape, titles};
use crate::input::{Cursor, Input};
use crate::read::{Halt, NUL, Sink};
use crate::typing::Value;
use crate::unpack::{Content, most_expanded, too_expanded};

type Workbook = calamine::Xlsx<Cursor>;

/// The library holds a workbook's shared strings in memory.
const MOST_SHARED_STRINGS: u64 = 2 << 30;
const MOST_CELLS_IN_A_ROW: u32 = 16_384;

pub struct Xlsx;

impl Reader for Xlsx {
    fn read(&self, content: Content<'_>, sink: &mut Sink) -> Result<(), Halt> {
        if content.start.is_empty() {
            return Ok(());
        } else if content.start.starts_with(&[0xd0, 0xcf, 0x11, 0xe0]) {
            let cause = "this is an encrypted workbook, or one in the old .xls format";
            return Err(Fault::bad_file(cause, "save it as .xlsx, without a password").into());
        }
        let file = content.seekable()?;
        refuse_if_too_large(&file, sink)?;
        let mut workbook = Workbook::new(file.cursor()).map_err(damaged)?;
        let name = choose_sheet(&mut workbook, sink)?;
        sink.found("sheet", || name.clone());
        let mut cells = workbook.worksheet_cells_reader(&name).map_err(damaged)?;
        let mut sheet = Sheet { waiting: VecDeque::new(), grid: None };
        let mut row = Row::default();
        while let Some(cell) = cells.next_cell_with_formula().map_err(damaged)? {
            let (line, column) = (u64::from(cell.pos.0) + 1, cell.pos.1);
            if line < row.line || column >= MOST_CELLS_IN_A_ROW {
                return Err(damaged("a cell is out of place").at_line(line).into());
            } else if line > row.line {
                sheet.add(std::mem::replace(&mut row, Row { line, cells: Vec::new() }), sink)?;
            }
            match Cell::of(cell.value) {
                Cell::Empty if cell.formula.is_some() => sink.warn_once("formula", || {
                    format!("line {line} has a formula with no saved result, which is NULL; save the file in Excel")
                }),
                Cell::Empty => {}
                filled => {
                    row.cells.resize_with(row.cells.len().max(column as usize + 1), Cell::default);
                    row.cells[column as usize] = filled;
                }
            }
        }
        sheet.add(row, sink)?;
        sheet.release(sink)
    }
}

fn damaged(error: impl Display) -> Fault {
    Fault::bad_file(
        format!("this is no whole xlsx workbook: {error}"),
        "ask for it to be sent again, or check `format`",
    )
}

fn refuse_if_too_large(file: &Input, sink: &Sink) -> Result<(), Fault> {
    let mut parts = zip::ZipArchive::new(file.cursor()).map_err(damaged)?;
    let most = most_expanded(sink.limits(), file.size());
    if parts.decompressed_size().is_some_and(|size| size > most.into()) {
        return Err(too_expanded(most));
    }
    if parts.by_name("xl/sharedStrings.xml").is_ok_and(|strings| strings.size() > MOST_SHARED_STRINGS) {
        return Err(Fault::bad_file("the workbook has more than 2 GiB of text", "have it sent as CSV"));
    }
    Ok(())
}

fn choose_sheet(workbook: &mut Workbook, sink: &mut Sink) -> Result<String, Fault> {
    let sheets = workbook.sheets_metadata().iter().filter(|sheet| sheet.typ == SheetType::WorkSheet);
    let names: Vec<String> = sheets.map(|sheet| sheet.name.clone()).collect();
    if let Some(wanted) = &sink.rule().records {
        let found = names.iter().find(|name| name.trim().to_lowercase() == wanted.trim().to_lowercase());
        let remedy = || format!("set `records` to one of: {}", names.join(", "));
        return found
            .cloned()
            .ok_or_else(|| Fault::bad_file(format!("there is no sheet `{wanted}`"), remedy()));
    }
    let (first, others) = names.split_first().ok_or_else(|| damaged("it has no sheet"))?;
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

#[derive(Default)]
enum Cell {
    #[default]
    Empty,
    Text(String),
    Number(String),
    Fixed(ColumnType, i64),
}

impl Cell {
    fn of(data: DataRef<'_>) -> Self {
        match data {
            DataRef::Empty | DataRef::SharedString("") => Self::Empty,
            DataRef::String(text) if text.is_empty() => Self::Empty,
            DataRef::Int(number) => Self::Fixed(ColumnType::Integer, number),
            // Excel's numbers are binary floats, and this is the shortest decimal that names one.
            DataRef::Float(number) => Self::Number(number.to_string()),
            DataRef::Bool(value) => Self::Fixed(ColumnType::Boolean, value.into()),
            DataRef::DateTime(moment) => {
                Self::moment(moment).unwrap_or(Self::Number(moment.as_f64().to_string()))
            }
            DataRef::SharedString(text) => Self::Text(text.to_owned()),
            DataRef::String(text) | DataRef::DateTimeIso(text) | DataRef::DurationIso(text) => {
                Self::Text(text)
            }
            DataRef::Error(error) => Self::Text(error.to_string()),
        }
    }

    fn moment(moment: ExcelDateTime) -> Option<Self> {
        let serial = Some(moment.as_f64()).filter(|serial| (0.0..2_958_466.0).contains(serial))?;
        let micros = (serial * 86_400_000.0).round() as i64 * (SECOND / 1000);
        if moment.is_duration() {
            return Some(Self::Text(super::row::duration(0, 0, i128::from(micros) * 1000)));
        } else if micros < DAY {
            return Some(Self::Fixed(ColumnType::Time, micros));
        }
        let (year, month, day, hour, minute, second, milli) = moment.to_ymd_hms_milli();
        let day = moment::days(year.into(), month.into(), day.into())?;
        Some(
            match ((i64::from(hour) * 60 + i64::from(minute)) * 60 + i64::from(second)) * SECOND
                + i64::from(milli) * 1000
            {
                0 => Self::Fixed(ColumnType::Date, day),
                time => Self::Fixed(ColumnType::Timestamp, day * DAY + time),
            },
        )
    }

    fn value(&self, null: Option<&str>) -> Value<'_> {
        match self {
            Self::Empty => Value::Null,
            Self::Text(text) if Some(text.as_str()) == null => Value::Null,
            Self::Text(text) => Value::Loose(text),
            Self::Number(text) => Value::Number(text),
            Self::Fixed(kind, value) => Value::Fixed(*kind, *value),
        }
    }
}

#[derive(Default)]
struct Row {
    line: u64,
    /// Up to the last one that is filled.
    cells: Vec<Cell>,
}

impl Row {
    fn texts(&self) -> Vec<String> {
        self.cells.iter().map(|cell| cell.value(None).spelled()).collect()
    }
}

struct Sheet {
    /// The first rows until the header is known, and then the last for `skip_bottom`.
    waiting: VecDeque<Row>,
    grid: Option<Grid>,
}

impl Sheet {
    fn add(&mut self, row: Row, sink: &mut Sink) -> Result<(), Halt> {
        if !row.cells.is_empty() && row.line > sink.rule().skip_top.unwrap_or(0) {
            self.waiting.push_back(row);
        }
        if self.grid.is_some() || self.waiting.len() == SAMPLE_ROWS { self.release(sink) } else { Ok(()) }
    }

    fn release(&mut self, sink: &mut Sink) -> Result<(), Halt> {
        let rule = sink.rule();
        if self.grid.is_none() {
            self.grid = Some(if rule.header { self.header(sink)? } else { Grid::headerless(rule) });
        }
        while self.waiting.len() as u64 > rule.skip_bottom
            && let Some((row, grid)) = self.waiting.pop_front().zip(self.grid.as_mut())
        {
            let value = |at: usize| {
                row.cells.get(at).map_or(Value::Null, |cell| cell.value(rule.null_value.as_deref()))
            };
            let (filled, raw) = (row.cells.len(), |_: &Sink| row.texts().join(","));
            if grid.skips() {
                continue;
            } else if row.cells.iter().any(|cell| matches!(cell, Cell::Text(text) if text.contains('\0'))) {
                sink.reject(row.line, NUL, &raw(sink))?;
            } else if (0..filled).map(|at| value(at).size()).sum::<usize>() > sink.record_limit() {
                sink.reject(row.line, &sink.oversize(), &raw(sink))?;
            } else {
                // A sheet has no short rows, only empty cells.
                grid.row(sink, row.line, (0..filled.max(grid.fields())).map(value), filled, &raw)?;
            }
        }
        Ok(())
    }

    fn header(&mut self, sink: &mut Sink) -> Result<Grid, Halt> {
        let mut line_before = 0;
        let shaped = self.waiting.iter().enumerate().filter_map(|(place, row)| {
            let after_gap = std::mem::replace(&mut line_before, row.line) + 1 < row.line;
            Some((place, Shape::of(row.texts().iter().map(String::as_str), after_gap)?))
        });
        let (places, shapes): (Vec<_>, Vec<_>) = shaped.unzip();
        let titles = titles(&shapes, sink.rule());
        let header = self
            .waiting
            .drain(..places.get(titles).map_or(0, |place| place + 1))
            .next_back()
            .unwrap_or_default();
        sink.skipped_titles(titles, header.line);
        Grid::under(header.texts().iter().map(String::as_str), sink.rule(), sink)
    }
}

#[cfg(test)]
mod tests {
    use rust_xlsxwriter::{Format, Workbook};

    use crate::testing::Bench;

    fn workbook() -> Vec<u8> {
        let mut book = Workbook::new();
        let sheet = book.add_worksheet();
        sheet.write(0, 0, "Orders").unwrap();
        sheet.write_row(2, 0, ["zip", "price", "day", "at"]).unwrap();
        sheet.write(3, 0, "007").unwrap().write(3, 1, 0.1).unwrap();
        let dated = Format::new().set_num_format("yyyy-mm-dd hh:mm");
        sheet
            .write_with_format(3, 2, 46_296, &dated)
            .unwrap()
            .write_with_format(3, 3, 46_296.75, &dated)
            .unwrap();
        sheet.write(5, 1, 20).unwrap().write(6, 4, "stray").unwrap();
        book.add_worksheet().set_name("Other").unwrap().write_column(0, 0, ["n", "1"]).unwrap();
        book.save_to_buffer().unwrap()
    }

    #[test]
    fn the_first_sheet_is_read_under_its_title() {
        let mut bench = Bench::rule("{format: xlsx}");
        assert_eq!(
            bench.show("a.xlsx", workbook()),
            "zip:text price:decimal day:date at:timestamp / 4: 007|0.1|2026-10-01|2026-10-01 18:00:00 / 6: ∅|20|∅|∅ / 7! ,,,,stray"
        );
        let warnings = bench.load("a.xlsx", workbook()).unwrap().warnings;
        assert!(warnings.contains("`Other`") && warnings.contains("skip_top"), "{warnings}");
    }

    #[test]
    fn a_rule_names_another_sheet() {
        assert_eq!(
            Bench::rule("{format: xlsx, records: other}").show("a.xlsx", workbook()),
            "n:integer / 2: 1"
        );
        assert!(
            Bench::rule("{format: xlsx, records: x}")
                .show("a.xlsx", workbook())
                .ends_with("one of: Sheet1, Other")
        );
    }
}
