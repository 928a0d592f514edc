//! A file's bytes as checked UTF-8.

use std::cell::RefCell;
use std::io::BufRead;
use std::rc::Rc;

use blobsluice_model::{Fault, Result};
use encoding_rs::{Decoder, DecoderResult, Encoding};

use crate::excerpt::Example;
use crate::input::fault_of;

/// Small enough for the text to be still in the processor's cache when it is parsed.
const STEP: usize = 64 << 10;

pub struct Text<'a> {
    bytes: Box<dyn BufRead + 'a>,
    decoder: Decoder,
    started: bool,
    /// `None` before the first bytes.
    has_byte_order_mark: Option<bool>,
    /// How the text ended. It is reported only after the text before it has been handed over.
    end: Option<Result<()>>,
    /// Dropped at the first bytes that are not UTF-8.
    watch: Option<Utf8Watch>,
}

/// The first character beyond ASCII of a text that is read in a one-byte encoding, and is valid UTF-8 so far.
pub type Utf8Example = Rc<RefCell<Option<Example>>>;

/// Any bytes fit a one-byte encoding, so only reading them as UTF-8 too shows that it is the wrong one.
struct Utf8Watch {
    decoder: Decoder,
    line: u64,
    example: Utf8Example,
}

impl Utf8Watch {
    /// Reads the next bytes as UTF-8, and gives `false` if they are not.
    fn pass(&mut self, bytes: &[u8], last: bool) -> bool {
        let mut text = String::with_capacity(bytes.len() + 8);
        if self.decoder.decode_to_string_without_replacement(bytes, &mut text, last).0
            != DecoderResult::InputEmpty
        {
            self.example.take();
            return false;
        }
        if self.example.borrow().is_none() {
            let (ascii, rest) = text.split_at(Encoding::ascii_valid_up_to(text.as_bytes()));
            self.line += memchr::memchr_iter(b'\n', ascii.as_bytes()).count() as u64;
            self.example
                .replace(rest.chars().next().map(|first| Example::new(self.line, &first.to_string())));
        }
        true
    }
}

impl<'a> Text<'a> {
    /// A byte order mark outranks `encoding`.
    pub fn new(bytes: Box<dyn BufRead + 'a>, encoding: &'static Encoding) -> Self {
        Self {
            bytes,
            decoder: encoding.new_decoder(),
            started: false,
            has_byte_order_mark: None,
            end: None,
            watch: None,
        }
    }

    pub fn watched(self, example: Utf8Example) -> Self {
        let decoder = encoding_rs::UTF_8.new_decoder_without_bom_handling();
        Self { watch: Some(Utf8Watch { decoder, line: 1, example }), ..self }
    }

    fn encoding(&self) -> &'static str {
        self.decoder.encoding().name()
    }

    fn malformed(&self) -> Fault {
        let remedy = match self.has_byte_order_mark {
            Some(true) => {
                "have it saved again, since it starts with a byte order mark that says so, and that outranks `encoding`"
            }
            _ => {
                "set `encoding` to the file's own, such as `windows-1252`, in a rule of its own if other files \
                  differ; or have it saved as UTF-8"
            }
        };
        Fault::bad_file(format!("the bytes here are not {}", self.encoding()), remedy)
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
            self.has_byte_order_mark.get_or_insert_with(|| Encoding::for_bom(bytes).is_some());
            out.reserve(bytes.len() + 8);
            let (result, read) = self.decoder.decode_to_string_without_replacement(bytes, out, last);
            let is_one_byte = self.decoder.encoding().is_single_byte();
            self.watch.take_if(|watch| !(is_one_byte && watch.pass(&bytes[..read], last)));
            self.bytes.consume(read);
            self.end = match result {
                DecoderResult::Malformed(..) => Some(Err(self.malformed())),
                DecoderResult::InputEmpty if last => Some(Ok(())),
                _ => None,
            };
            // A file that was converted or joined can start with several byte order marks.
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
