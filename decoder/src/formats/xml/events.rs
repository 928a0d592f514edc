//! A document's events, none of which can take more memory than a record may.

use std::fmt::Display;
use std::io::{self, BufRead, Read};

use blobsluice_model::{Fault, Result};
use quick_xml::events::Event;
use quick_xml::name::NamespaceResolver;

use crate::sink::Sink;
use crate::text::Window;
use crate::unpack::Content;

/// The parser keeps the name of each open element, inside a record or not.
const DEEPEST: usize = 65_000;
/// The most namespaces in force at once. The parser looks each name up among them one by one.
const MAX_NAMESPACES: usize = 4096;

pub struct Events<'a> {
    parser: quick_xml::NsReader<Feed<'a>>,
    depth: usize,
}

pub fn malformed(cause: impl Display) -> Fault {
    Fault::bad_file(
        format!("this is not well-formed XML: {cause}"),
        "fix the file, or have it sent under its true extension",
    )
}

impl<'a> Events<'a> {
    pub fn new(content: Content<'a>, sink: &mut Sink) -> Self {
        let declared = match quick_xml::Reader::from_reader(&content.start[..]).read_event() {
            Ok(Event::Decl(declaration)) => declaration.encoder().filter(|it| it.is_ascii_compatible()),
            _ => None,
        };
        let encoding = sink.rule().encoding.map(|named| named.0).or(declared).unwrap_or(encoding_rs::UTF_8);
        let mut window = Window::new(sink.text(content, encoding));
        window.peek(1);
        sink.found("encoding", || window.encoding().to_owned());
        let feed = Feed { window, line: 1, taken: 0, longest: sink.record_limit(), clipped: false };
        let mut parser = quick_xml::NsReader::from_reader(feed);
        parser.resolver_mut().set_max_namespace_bindings(MAX_NAMESPACES);
        parser.config_mut().expand_empty_elements = true;
        Self { parser, depth: 0 }
    }

    /// The next event, and whether it is text that was too long to keep whole.
    pub fn next<'b>(&mut self, buffer: &'b mut Vec<u8>) -> Result<(Event<'b>, bool)> {
        buffer.clear();
        let feed = self.parser.get_mut();
        (feed.taken, feed.clipped) = (0, false);
        let event = self.parser.read_event_into(buffer);
        let feed = self.parser.get_ref();
        let fault = match event {
            Ok(Event::Start(_)) if self.depth == DEEPEST => {
                malformed(format!("elements lie over {DEEPEST} deep"))
            }
            Ok(event) if !feed.clipped || matches!(event, Event::Text(_)) => {
                self.depth += usize::from(matches!(event, Event::Start(_)));
                self.depth -= usize::from(matches!(event, Event::End(_)));
                return Ok((event, feed.clipped));
            }
            Err(quick_xml::Error::Io(error)) if !feed.clipped => {
                feed.window.end().err().unwrap_or(malformed(error))
            }
            Err(error) if !feed.clipped => malformed(error),
            _ => Fault::bad_file(
                "a tag, comment or CDATA section is larger than a record may be",
                "raise `limits.record_size`",
            ),
        };
        Err(self.at_line(fault))
    }

    /// The namespaces that are in scope at the last event.
    pub fn namespaces(&self) -> &NamespaceResolver {
        self.parser.resolver()
    }

    pub fn at_line(&self, fault: Fault) -> Fault {
        fault.at_line(self.parser.get_ref().line)
    }
}

struct Feed<'a> {
    window: Window<'a>,
    line: u64,
    /// How many bytes the event being read has taken.
    taken: usize,
    longest: usize,
    /// The event outgrew the limit, and its text up to the next tag was left out.
    clipped: bool,
}

impl BufRead for Feed<'_> {
    fn fill_buf(&mut self) -> io::Result<&[u8]> {
        if self.taken > self.longest {
            if std::mem::replace(&mut self.clipped, true) {
                return Err(io::ErrorKind::FileTooLarge.into());
            }
            while let (text, _) = self.window.peek(1)
                && let length @ 1.. = text.find('<').unwrap_or(text.len())
            {
                self.consume(length);
            }
            self.taken = 0;
        }
        if self.window.peek(1).0.is_empty() {
            self.window.end().map_err(io::Error::other)?;
        }
        Ok(self.window.peek(1).0.as_bytes())
    }

    fn consume(&mut self, length: usize) {
        self.window.pass(length);
        self.taken += length;
        self.line += memchr::memchr_iter(b'\n', self.window.passed(length).as_bytes()).count() as u64;
    }
}

impl Read for Feed<'_> {
    fn read(&mut self, out: &mut [u8]) -> io::Result<usize> {
        crate::input::read_buffered(self, out)
    }
}
