//! Walks over the members of a file, and hands each to the reader of its format.

use std::panic::{AssertUnwindSafe, catch_unwind};

use blobsluice_model::Fault;
use blobsluice_tasks::panic_message;

use crate::file::File;
use crate::halt::Halt;
use crate::sink::{HEAD_RECORDS, Sink};
use crate::unpack::{self, Member};

/// How many members make the head of an archive.
const HEAD_MEMBERS: usize = 5;

/// How much of a file is read.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Extent {
    /// A guess at a new table's columns, which saves reading a large file twice.
    Head,
    Whole,
}

impl Extent {
    pub(super) fn records(self) -> u64 {
        match self {
            Self::Head => HEAD_RECORDS,
            Self::Whole => u64::MAX,
        }
    }
}

/// Gives `sink` the records of one member, through its format's reader.
pub fn read_member(member: Member<'_>, sink: &mut Sink) -> Result<(), Halt> {
    let format = member.format;
    sink.found("format", || format.to_string());
    sink.found("compression", || {
        if member.packing.is_empty() { "none".to_owned() } else { member.packing.join(", ") }
    });
    match crate::formats::reader(format).read(member.content, sink) {
        Err(Halt::Enough) => Ok(()),
        Err(halt) => Err(halt),
        Ok(()) => Ok(sink.refuse_if_all_bad()?),
    }
}

/// Visits each member that a rule takes. If storage fails, that fault is reported, and not what a reader made of
/// the missing bytes. A panic fails only this file.
pub fn each_member(
    file: File<'_>,
    extent: Extent,
    visit: &mut dyn FnMut(Member<'_>) -> Result<(), Halt>,
) -> Result<(), Halt> {
    let mut members = 0;
    let walked = catch_unwind(AssertUnwindSafe(|| {
        unpack::walk(file, &mut |member| {
            visit(member)?;
            members += 1;
            if extent == Extent::Head && members == HEAD_MEMBERS { Err(Halt::Enough) } else { Ok(()) }
        })
    }));
    if let Some(fault) = file.input.fault() {
        return Err(fault.into());
    }
    walked.unwrap_or_else(|panic| {
        let cause = format!("the file's reader broke down: {}", panic_message(&*panic));
        Err(Fault::bad_file(cause, "the file is probably damaged; ask for it to be sent again").into())
    })
}
