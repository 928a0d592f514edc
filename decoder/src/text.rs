//! A file's bytes as checked UTF-8.

use std::io::{self, BufRead};

use blobsluice_model::{Fault, Result};
use encoding_rs::{Decoder, DecoderResult, Encoding};

/// Small enough for the text to be still in the processor's cache when it is parsed.
const STEP: usize = 64 << 10;

pub struct Text<'a> {
    bytes: Box<dyn BufRead + 'a>,
    decoder: Decoder,
    started: bool,
    /// Comes once the text before it has been handed over.
    end: Option<Result<()>>,
}

impl<'a> Text<'a> {
    /// A byte order mark outranks `encoding`.
    pub fn new(bytes: Box<dyn BufRead + 'a>, encoding: &'static Encoding) -> Self {
        Self { bytes, decoder: encoding.new_decoder(), started: false, end: None }
    }

    fn encoding(&self) -> &'static str {
        self.decoder.encoding().name()
    }

    /// Appends some more of the text. `false` at its end.
    fn append_to(&mut self, out: &mut String) -> Result<bool> {
        let before = out.len();
        while out.len() == before {
            if let Some(end) = &self.end {
                return end.clone().map(|()| false);
            }
            let bytes = self.bytes.fill_buf().map_err(fault_of)?;
            let (bytes, last) = (&bytes[..bytes.len().min(STEP)], bytes.is_empty());
            out.reserve(bytes.len() + 8);
            let (result, read) = self.decoder.decode_to_string_without_replacement(bytes, out, last);
            self.bytes.consume(read);
            self.end = match result {
                DecoderResult::Malformed(..) => Some(Err(Fault::bad_file(
                    format!("the bytes here are not {}", self.encoding()),
                    "set `encoding` to the file's own, such as `windows-1252`, or save the file as UTF-8",
                ))),
                DecoderResult::InputEmpty if last => Some(Ok(())),
                _ => None,
            };
            // A file that was converted or joined can start with several marks.
            while !self.started && out[before..].starts_with('\u{feff}') {
                out.remove(before);
            }
        }
        self.started = true;
        Ok(true)
    }
}

/// The part of a text that a parser is at.
pub struct Window<'a> {
    text: Text<'a>,
    buffer: String,
    position: usize,
    /// Set once the buffer holds all that can be read.
    end: Option<Result<()>>,
}

impl<'a> Window<'a> {
    pub fn new(text: Text<'a>) -> Self {
        Self { text, buffer: String::new(), position: 0, end: None }
    }

    pub fn encoding(&self) -> &'static str {
        self.text.encoding()
    }

    /// At least `length` bytes of the text that comes next, or the rest of it, and whether it is the rest.
    #[inline]
    pub fn peek(&mut self, length: usize) -> (&str, bool) {
        if self.buffer.len() - self.position < length && self.end.is_none() {
            self.fill(length);
        }
        (&self.buffer[self.position..], self.end.is_some())
    }

    fn fill(&mut self, length: usize) {
        self.buffer.drain(..std::mem::take(&mut self.position));
        while self.buffer.len() < length && self.end.is_none() {
            self.end = match self.text.append_to(&mut self.buffer) {
                Ok(true) => None,
                ended => Some(ended.map(drop)),
            };
        }
    }

    #[inline]
    pub fn pass(&mut self, length: usize) {
        self.position += length;
    }

    /// The last `length` bytes that were passed since the last peek.
    #[inline]
    pub fn passed(&self, length: usize) -> &str {
        &self.buffer[self.position - length..self.position]
    }

    /// Puts `text` in place of the next `length` bytes.
    pub fn replace(&mut self, length: usize, text: &str) {
        self.buffer.replace_range(..std::mem::take(&mut self.position) + length, text);
    }

    /// The fault, if any, that ended the text. It matters once a parser has come that far.
    pub fn end(&self) -> Result<()> {
        self.end.clone().unwrap_or(Ok(()))
    }
}

/// The fault that a reader beneath put into the error.
pub fn fault_of(error: io::Error) -> Fault {
    error.downcast().unwrap_or_else(|error| {
        Fault::bad_file(format!("the file cannot be read: {error}"), "ask for it to be sent again")
    })
}
