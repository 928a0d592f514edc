//! The records of a delimited file, one at a time and in bounded memory.

use std::io::BufRead;

use blobsluice_model::{Fault, Result};
use encoding_rs::Encoding;

use super::blanks::blank_lines;
use super::run::Run;
use super::split::{Flaw, Split, Splitter, Unfinished};
use crate::halt::Halt;
use crate::rejects::RAW_BYTES;
use crate::sink::{Ending, Sink};
use crate::text::{Text, Window};
use crate::unpack::Content;

pub struct Records<'a> {
    pub window: Window<'a>,
    /// The line at which the window stands.
    line: u64,
    longest: usize,
    /// Whether blank lines are passed many at a time.
    pub is_tuned: bool,
    /// The file may go on, so a record that ends within a quote is only unfinished.
    is_growing: bool,
    unfinished_line: Option<u64>,
    /// The new lines of a file whose middle is not read, with the number of the first.
    rest: Option<(u64, Box<dyn BufRead + 'a>)>,
}

#[derive(Clone, Copy)]
pub struct Record<'a> {
    pub line: u64,
    /// The record's text without its line end. Of an oversize record, it is only the start.
    pub raw: &'a str,
    pub split: Split,
    pub oversize: bool,
}

impl<'a> Records<'a> {
    pub fn new(text: Text<'a>, longest: usize) -> Self {
        let window = Window::new(text);
        Self {
            window,
            line: 1,
            longest,
            is_tuned: true,
            is_growing: false,
            unfinished_line: None,
            rest: None,
        }
    }

    pub fn of(mut content: Content<'a>, sink: &Sink) -> Self {
        let (is_growing, rest) =
            (content.is_growing, content.rest.take().map(|rest| (sink.earlier.next_line, rest)));
        let records = Self::new(sink.text(content, sink.rule().encoding()), sink.record_limit());
        Self { is_tuned: sink.is_tuned(), is_growing, rest, ..records }
    }

    pub fn can_jump(&self) -> bool {
        self.rest.is_some()
    }

    /// Goes on at the new lines, if the lines up to those need not be read. Says whether it did.
    pub fn jump(&mut self) -> bool {
        let Some((line, rest)) = self.rest.take() else { return false };
        // A byte order mark at the file's start may have chosen the encoding.
        let encoding = Encoding::for_label(self.window.encoding().as_bytes()).unwrap_or(encoding_rs::UTF_8);
        (self.window, self.line) = (Window::new(Text::new(rest, encoding)), line);
        true
    }

    /// Call it once there are no more records.
    pub fn report_ending(&self, sink: &mut Sink) {
        if let Some(line) = self.unfinished_line {
            sink.warn(format!("line {line}: a quote opens in this record and is not closed yet, so the rest of the file waits"));
        }
        let next_line = self.unfinished_line.unwrap_or(self.line);
        sink.notes.ending = Some(Ending { next_line, is_unfinished: self.unfinished_line.is_some() });
    }

    /// The next record that is `wanted`. Its cells are in `splitter`. If any record is not, then neither are blank lines
    /// and rows of empty cells.
    #[inline]
    pub fn next(
        &mut self,
        splitter: &mut Splitter,
        wanted: impl Fn(Record<'_>, &Splitter) -> bool,
    ) -> Result<Option<Record<'_>>> {
        while let Some(found) = self.advance(splitter)? {
            if self.is_growing && found.split.flaw == Some(Flaw::UnclosedQuote) && !found.oversize {
                self.unfinished_line = Some(found.line);
                return Ok(None);
            }
            let Split { length, next, .. } = found.split;
            if wanted(Record { raw: &self.window.passed(next)[..length], ..found }, splitter) {
                return Ok(Some(Record { raw: &self.window.passed(next)[..length], ..found }));
            }
            for fillers in splitter.fillers().filter(|_| self.is_tuned).into_iter().flatten() {
                self.pass_blank_lines(fillers);
            }
        }
        Ok(None)
    }

    fn pass_blank_lines(&mut self, fillers: [u8; 2]) {
        loop {
            let text = self.window.peek(4096).0.as_bytes();
            // A longer line is a bad row, whatever it holds.
            let (length, lines) = blank_lines(&text[..text.len().min(self.longest)], fillers);
            if lines == 0 {
                return;
            }
            self.window.pass(length);
            self.line += lines;
        }
    }

    /// Gives `sink` the regular rows that come next. If it refuses a run, gives the number of that run's rows.
    pub(super) fn pass_runs(&mut self, run: &mut Run, width: usize, sink: &mut Sink) -> Result<usize, Halt> {
        loop {
            let text = self.window.peek(4096).0;
            run.split(&text[..text.floor_char_boundary(self.longest)], width);
            let lines = self.line..self.line + run.rows as u64;
            if run.rows == 0
                || !sink.run(lines.clone(), |field, converter| run.fill(text, field, converter))?
            {
                return Ok(run.rows);
            }
            self.window.pass(run.length());
            self.line = lines.end;
        }
    }

    /// Moves past one record, and gives it without its text.
    #[inline]
    fn advance(&mut self, splitter: &mut Splitter) -> Result<Option<Record<'static>>> {
        let line = self.line;
        let mut start_of_oversize = None;
        let mut split = loop {
            let (rest, last) = self.window.peek(0);
            match splitter.split(rest, last) {
                Ok(split) => break split,
                Err(Unfinished { scanned, lines, stand_in }) if scanned > self.longest => {
                    start_of_oversize
                        .get_or_insert_with(|| rest[..rest.floor_char_boundary(RAW_BYTES + 4)].to_owned());
                    self.window.replace(scanned, &stand_in);
                    self.line += lines;
                }
                Err(_) => {
                    // Doubling keeps the time linear, though a long record is split again from its start.
                    let wanted = (2 * rest.len()).min(self.longest).max(rest.len() + 64);
                    self.window.peek(wanted);
                }
            }
        };
        self.line += split.lines;
        if split.next == split.length {
            self.window.end().map_err(|fault| fault.at_line(self.line))?;
            if split.length == 0 && start_of_oversize.is_none() {
                return Ok(None);
            }
        }
        (split.lines, self.line) = (self.line - line, self.line + 1);
        let oversize = start_of_oversize.is_some() || split.length > self.longest;
        if let Some(start) = start_of_oversize {
            self.window.replace(split.length, &start);
            split = Split { length: start.len(), next: start.len() + split.next - split.length, ..split };
        }
        self.window.pass(split.next);
        Ok(Some(Record { line, raw: "", split, oversize }))
    }
}

pub fn unclosed_quote(line: u64) -> Fault {
    Fault::bad_file(
        "a quote opens in this record and is never closed",
        "fix the file, or set `quote`, `escape` or `never_quoted` to match it",
    )
    .at_line(line)
}
