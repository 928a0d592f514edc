//! From a stored file to the members that rules take: through compression, and into archives.

mod archive;
mod codec;

use std::cell::Cell;
use std::collections::HashSet;
use std::io::{self, BufRead, BufReader, Read};

use blobsluice_config::{ArchiveKind, Compression, FileName, Format, Limits, Target, is_scratch};
use blobsluice_model::file::member_path;
use blobsluice_model::{Fault, Result};

pub use self::codec::Watched;
use crate::input::Input;
use crate::read::{File, Halt};
use crate::text::fault_of;

/// Enough to hold every magic number, of which tar's lies furthest in.
const SNIFFED_BYTES: usize = 512;
const MOST_CODECS: usize = 4;
/// Below this, no ratio of expansion is refused.
const FREE_EXPANSION: u64 = 1 << 30;

/// A plain file, or one member of an archive.
pub struct Member<'a> {
    /// Empty for a plain file.
    pub name: String,
    pub target: Target,
    pub format: Format,
    /// The codecs and archives around it, outermost first.
    pub packing: Vec<String>,
    pub content: Content<'a>,
}

/// Unpacked bytes.
pub struct Content<'a> {
    /// Set if they are the stored file itself.
    pub stored: Option<File<'a>>,
    /// Their first few hundred.
    pub start: Vec<u8>,
    stream: Box<dyn BufRead + 'a>,
}

impl<'a> Content<'a> {
    fn new(mut stream: Box<dyn BufRead + 'a>, stored: Option<File<'a>>) -> Result<Self> {
        let mut start = Vec::with_capacity(SNIFFED_BYTES);
        stream.by_ref().take(SNIFFED_BYTES as u64).read_to_end(&mut start).map_err(fault_of)?;
        Ok(Self { stored, stream: Box::new(io::Cursor::new(start.clone()).chain(stream)), start })
    }

    pub fn stream(self) -> Box<dyn BufRead + 'a> {
        self.stream
    }

    /// For formats that are read out of order. What had to be unpacked waits in a temporary file.
    pub fn seekable(self) -> Result<Input> {
        self.stored.map_or_else(|| Input::spooled(self.stream), |file| Ok(file.input.clone()))
    }
}

pub type Visit<'v> = &'v mut dyn FnMut(Member<'_>) -> Result<(), Halt>;

/// Visits each member that a rule takes, in the order of the file.
pub fn walk(file: File<'_>, visit: Visit<'_>) -> Result<(), Halt> {
    let allowance =
        Allowance { most: most_expanded(&file.pipeline.limits, file.input.size()), used: Cell::new(0) };
    let route = file.pipeline.route(file.shard, &file.object.name);
    let target = route.ok_or_else(|| Fault::bug("no rule takes the file"))?.target;
    let content = Content::new(Box::new(file.input.stream()), Some(file))?;
    let mut walk = Walk { file, visit, allowance: &allowance, entries: 0, names: HashSet::new() };
    walk.unpack(Place::default(), &file.pipeline.file_name(&file.object.name), target, content)
}

struct Walk<'a> {
    file: File<'a>,
    visit: Visit<'a>,
    allowance: &'a Allowance,
    entries: usize,
    names: HashSet<String>,
}

/// Where in the stored file some content lies.
#[derive(Clone, Default)]
struct Place {
    member: String,
    packing: Vec<String>,
    depth: usize,
}

impl<'a> Walk<'a> {
    /// `target` is `None` for an archive.
    fn unpack<'c>(
        &mut self,
        mut place: Place,
        name: &FileName<'_>,
        target: Option<Target>,
        mut content: Content<'c>,
    ) -> Result<(), Halt>
    where
        'a: 'c,
    {
        let format = target.as_ref().map(|target| self.file.pipeline.rules()[target.rule].format);
        let opens = self.file.pipeline.compression == Compression::Auto && format != Some(Format::Blob);
        for layer in (0..).take_while(|_| opens) {
            let Some(codec) = codec::choose(name.codecs.get(layer).copied(), &content.start)? else { break };
            if layer == MOST_CODECS {
                let cause = format!("the file is compressed more than {MOST_CODECS} times over");
                return Err(Fault::bad_file(cause, "compress it once").into());
            }
            place.packing.push(codec.to_string());
            content = self.expanded(codec::decoder(codec, content.stream)?)?;
        }
        let by_content = archive::sniff(&content.start).filter(|_| opens && format != Some(Format::Xlsx));
        match (by_content.or(name.archive.filter(|_| opens)), target.zip(format)) {
            (Some(kind), None) => self.enter(place, kind, content),
            (Some(kind), Some(_)) => {
                let before = self.names.len();
                self.enter(place, kind, content)?;
                let cause =
                    format!("this is a {kind} archive, or a workbook, and no rule takes any file in it");
                let fault = Fault::bad_file(cause, "give the file its true extension, and check `format`");
                if self.names.len() > before { Ok(()) } else { Err(fault.into()) }
            }
            (None, Some((target, format))) => {
                let format = match target.instalment {
                    Some(_)
                        if content.start.starts_with(b"PAR1")
                            || name.extension.as_deref() == Some("parquet") =>
                    {
                        Format::Parquet
                    }
                    Some(_) => Format::Csv,
                    None => format,
                };
                (self.visit)(Member { name: place.member, target, format, packing: place.packing, content })
            }
            (None, None) => Ok(()),
        }
    }

    fn enter(&mut self, mut place: Place, kind: ArchiveKind, content: Content<'_>) -> Result<(), Halt> {
        let (file, limits) = (self.file, &self.file.pipeline.limits);
        place.packing.push(kind.to_string());
        place.depth += 1;
        if place.depth > limits.archive_depth {
            let cause = format!("more than {} archives lie one within another", limits.archive_depth);
            return Err(Fault::bad_file(cause, "unpack them, or raise `limits.archive_depth`").into());
        }
        archive::each_entry(kind, content, &mut |path, open| {
            self.entries += 1;
            if self.entries > limits.archive_members {
                let cause = format!("the archive has more than {} members", limits.archive_members);
                return Err(Fault::bad_file(cause, "split it, or raise `limits.archive_members`").into());
            }
            let path = path.trim_start_matches("./").replace('\0', "_");
            let member =
                if place.member.is_empty() { path.clone() } else { member_path(&place.member, &path) };
            let name = file.pipeline.file_name(&path);
            let target = file.pipeline.member_target(file.shard, &file.object.name, &member);
            let target = target.filter(|_| name.archive.is_none());
            if is_scratch(&path) || (target.is_none() && name.archive.is_none()) {
                return Ok(());
            }
            let read = open(&mut |bytes| {
                if !self.names.insert(member.clone()) {
                    return Err(
                        Fault::bad_file("the archive has two members of this name", "pack it anew").into()
                    );
                }
                let content = self.expanded(bytes)?;
                self.unpack(Place { member: member.clone(), ..place.clone() }, &name, target.clone(), content)
            });
            read.map_err(
                |halt| if let Halt::Fault(fault) = halt { fault.in_member(&member).into() } else { halt },
            )
        })
    }

    fn expanded<'c>(&self, bytes: impl Read + 'c) -> Result<Content<'c>>
    where
        'a: 'c,
    {
        Content::new(Box::new(BufReader::with_capacity(64 << 10, Metered(bytes, self.allowance))), None)
    }
}

/// How many bytes one file may unpack to.
struct Allowance {
    most: u64,
    used: Cell<u64>,
}

struct Metered<'a, R>(R, &'a Allowance);

impl<R: Read> Read for Metered<'_, R> {
    fn read(&mut self, out: &mut [u8]) -> io::Result<usize> {
        let (length, Allowance { most, used }) = (self.0.read(out)?, self.1);
        used.set(used.get() + length as u64);
        if used.get() > *most { Err(io::Error::other(too_expanded(*most))) } else { Ok(length) }
    }
}

pub fn most_expanded(limits: &Limits, size: u64) -> u64 {
    limits.expanded_size.as_u64().min(size.saturating_mul(limits.expansion_ratio).max(FREE_EXPANSION))
}

pub fn too_expanded(most: u64) -> Fault {
    Fault::bad_file(
        format!("the file unpacks to more than {}", bytesize::ByteSize(most)),
        "if that is right, raise `limits.expanded_size` or `limits.expansion_ratio`",
    )
}

#[cfg(test)]
mod tests;
