//! CSV and TSV, in any dialect.

mod blanks;
mod layout;
mod masks;
mod one_column;
mod records;
mod run;
mod split;

use std::collections::VecDeque;

use blobsluice_config::{Rule, Symbol};
use blobsluice_model::Fault;
use blobsluice_model::report::Fix;

use self::layout::Layout;
use self::one_column::OneColumn;
pub use self::records::Records;
use self::records::{Record, unclosed_quote};
use self::run::Run;
use self::split::Flaw;
pub use self::split::{CsvDialect, Splitter};
use super::grid::Grid;
use super::nulls::Nulls;
use super::reader::Reader;
use crate::halt::Halt;
use crate::rejects::NUL;
use crate::sink::Sink;
use crate::unpack::Content;
use crate::warning::Warning;

/// The text in which the header and the first rows are looked for. A longer first row doubles it.
const SAMPLE_BYTES: usize = 128 << 10;

pub struct Delimited;

impl Reader for Delimited {
    fn read(&self, content: Content<'_>, sink: &mut Sink) -> Result<(), Halt> {
        let mut records = Records::of(content, sink);
        read_rows(&mut records, sink)?;
        records.report_ending(sink);
        Ok(())
    }
}

/// Before it jumps to a file's new lines, it reads some of the first rows, which show how values are spelled.
fn read_rows(records: &mut Records<'_>, sink: &mut Sink) -> Result<(), Halt> {
    let rule = sink.rule();
    let (splitter, layout) = start(records, rule, sink)?;
    let Some(mut rows) = head(records, splitter, &layout, sink)? else { return Ok(()) };
    let mut bottom: VecDeque<(Record<'static>, String)> = VecDeque::new();
    let mut run = Run::new(&rows.splitter.dialect, Nulls::of(rule))
        .filter(|_| rule.skip_bottom == 0 && rows.grid.is_plain());
    // The rows of a run that the sink would not take as a whole.
    let mut singly = 0usize;
    let mut sampled = 0;
    loop {
        if sampled > SAMPLE_BYTES / 2 {
            records.jump();
        }
        let is_regular = singly == 0 && rows.one_column.is_none() && !records.can_jump();
        if let Some(run) = run.as_mut().filter(|_| is_regular && sink.takes_runs()) {
            singly = records.pass_runs(run, rows.grid.cells(), sink)?;
        }
        singly = singly.saturating_sub(1);
        let Some(record) = next_filled(records, &mut rows.splitter)? else {
            if records.jump() {
                continue;
            }
            return Ok(());
        };
        sampled += record.raw.len() + 1;
        if rows.grid.skips() {
            continue;
        }
        if rule.skip_bottom == 0 {
            rows.take(record, sink)?;
            continue;
        }
        let Record { line, split, oversize, raw } = record;
        bottom.push_back((Record { line, split, oversize, raw: "" }, raw.to_owned()));
        if bottom.len() as u64 > rule.skip_bottom
            && let Some((record, raw)) = bottom.pop_front()
        {
            // The record was split before, so splitting it again cannot fail.
            let _ = rows.splitter.split(&raw, true);
            rows.take(Record { raw: &raw, ..record }, sink)?;
        }
    }
}

/// Passes the lines that `skip_top` or `sep=` take, and finds how the rest is laid out.
fn start<'r>(
    records: &mut Records<'_>,
    rule: &'r Rule,
    sink: &mut Sink,
) -> Result<(Splitter<'r>, Layout), Halt> {
    let symbol = |symbol: Option<&Symbol>| symbol.map(Symbol::as_str).unwrap_or_default().to_owned();
    let by_lines = CsvDialect { line_end: symbol(rule.line_separator.as_ref()), ..CsvDialect::default() };
    let quoting = CsvDialect {
        quote: symbol(Some(&rule.quote).filter(|_| !rule.never_quoted)),
        escape: symbol(rule.escape.as_ref().filter(|escape| **escape != rule.quote)),
        ..by_lines.clone()
    };
    let mut lines = Splitter::new(by_lines, Nulls::default());
    let (first, whole) = records.window.peek(SAMPLE_BYTES);
    let announced = lines.split(first, whole).ok().and_then(|line| layout::announced(&first[..line.length]));
    for _ in 0..rule.skip_top.unwrap_or(0).max(announced.is_some().into()) {
        if records.next(&mut lines, |_, _| true)?.is_none() {
            break;
        }
    }
    let mut length = SAMPLE_BYTES;
    while let (sample, whole) = records.window.peek(length)
        && length < sink.record_limit()
        && lines.split(sample, whole).is_err()
    {
        length *= 2;
    }
    let (sample, whole) = records.window.peek(length);
    let known = rule.delimiter.as_ref().map(Symbol::as_str).or(announced.as_deref());
    let layout = layout::find(sample, whole, rule, sink.format, &quoting, known);
    if let Some(rival) = layout.rival {
        sink.warn_once("rival", || {
            let text = format!(
                "the file is split by {:?}, though {rival:?} fits it too; set `delimiter`",
                layout.delimiter
            );
            let choices = [layout.delimiter.to_string(), rival.to_string()];
            Warning::new(text, choices.map(|delimiter| Fix::of_rule("delimiter", delimiter)))
        });
    }
    sink.found("encoding", || records.window.encoding().to_owned());
    sink.found("delimiter", || match layout.delimiter.as_str() {
        "" => "none".to_owned(),
        delimiter => format!("{delimiter:?}"),
    });
    sink.split_by_commas = layout.delimiter == ",";
    let dialect = CsvDialect { delimiter: layout.delimiter.clone(), ..quoting };
    Ok((Splitter::new(dialect, Nulls::of(rule)), layout))
}

/// Reads as far as the header. `None` if the file ends first.
fn head<'r>(
    records: &mut Records<'_>,
    mut splitter: Splitter<'r>,
    layout: &Layout,
    sink: &mut Sink<'r>,
) -> Result<Option<Rows<'r>>, Halt> {
    let rule = sink.rule();
    if !rule.header {
        let first_line = records.window.peek(SAMPLE_BYTES).0.lines().next().unwrap_or_default();
        let is_split = !layout.delimiter.is_empty()
            && (rule.delimiter.is_none() || first_line.contains(&layout.delimiter));
        let one_column = OneColumn::new(first_line, rule).filter(|_| !is_split);
        return Ok(Some(Rows { grid: Grid::headerless(rule), splitter, one_column }));
    }
    let mut seen = 0;
    while let Some(record) = next_filled(records, &mut splitter)? {
        let is_blank = !record.oversize && splitter.cells(record.raw).all(|cell| cell.trim().is_empty());
        seen += usize::from(!is_blank);
        if seen <= layout.titles {
            continue;
        }
        if let Some(reason) = flaw(record, sink) {
            let remedy = "check `encoding`, `delimiter`, `quote` and `skip_top`";
            return Err(Fault::bad_file(format!("this is not a header: {reason}"), remedy)
                .at_line(record.line)
                .into());
        }
        sink.skipped_titles(layout.titles, record.line);
        warn_of_padding(splitter.cells(record.raw), &layout.delimiter, sink);
        let grid = Grid::under(splitter.cells(record.raw), record.line, layout.margin, sink)?;
        let one_column = OneColumn::new(record.raw, rule).filter(|_| splitter.cells(record.raw).len() == 1);
        return Ok(Some(Rows { grid, splitter, one_column }));
    }
    Ok(None)
}

/// Text keeps a space that follows its delimiter, and then equals no value of a condition, and has another hash.
fn warn_of_padding<'a>(mut header: impl ExactSizeIterator<Item = &'a str>, delimiter: &str, sink: &mut Sink) {
    let rule = sink.rule();
    let minds_spaces = rule.condition.is_some() || rule.masked_columns().next().is_some();
    header.next();
    if minds_spaces && header.len() > 0 && header.all(|name| name.starts_with(' ')) {
        sink.warn(format!(
            "a space follows each delimiter of the header, and `where` and masks take such spaces as part of a text; \
             if the rows have them too, give such files a rule with `delimiter: {:?}`",
            format!("{delimiter} ")
        ));
    }
}

/// The next record that is neither a blank line nor a row of empty cells.
fn next_filled<'a>(
    records: &'a mut Records<'_>,
    splitter: &mut Splitter,
) -> Result<Option<Record<'a>>, Halt> {
    let record = records.next(splitter, |record, splitter| {
        let mut cells = splitter.cells(record.raw);
        let is_blank = || cells.len() == 1 && record.raw.trim().is_empty();
        record.oversize || record.split.flaw.is_some() || !(is_blank() || cells.all(str::is_empty))
    })?;
    match record {
        Some(record) if record.split.flaw == Some(Flaw::UnclosedQuote) => {
            Err(unclosed_quote(record.line).into())
        }
        _ => Ok(record),
    }
}

fn flaw(record: Record<'_>, sink: &Sink) -> Option<String> {
    let reason = match record.split.flaw {
        _ if record.oversize => sink.oversize(),
        None => return None,
        Some(Flaw::Nul) => NUL.to_owned(),
        Some(_) => "text follows a closing quote (see `quote`, `escape` and `never_quoted`)".to_owned(),
    };
    Some(match record.split.lines {
        0 => reason,
        more => format!("{reason}; the record runs to line {}", record.line + more),
    })
}

struct Rows<'r> {
    grid: Grid,
    splitter: Splitter<'r>,
    /// Watches a file of one column for delimiters, until it has given its warning.
    one_column: Option<OneColumn<'r>>,
}

impl Rows<'_> {
    #[inline]
    fn take(&mut self, record: Record<'_>, sink: &mut Sink) -> Result<(), Halt> {
        if let Some(reason) = flaw(record, sink) {
            return sink.reject(record.line, &reason, record.raw);
        }
        if let Some(warning) = self.one_column.as_ref().and_then(|it| it.warning(record.line, record.raw))
            && !sink.skips(self.splitter.values(record.raw))
        {
            sink.warn_once("one column", || warning);
            self.one_column = None;
        }
        let filled =
            self.splitter.cells(record.raw).rposition(|cell| !cell.is_empty()).map_or(0, |last| last + 1);
        let values = self.splitter.values(record.raw);
        self.grid.row(sink, record.line, values, filled, &|_| record.raw.to_owned())
    }
}

#[cfg(test)]
mod tests;
