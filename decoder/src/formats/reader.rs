//! What every format implements.

use blobsluice_config::Format;
use blobsluice_model::Fault;

use crate::halt::Halt;
use crate::sink::Sink;
use crate::unpack::Content;

pub trait Reader {
    /// Gives the sink the file's fields, and then each record or the reason to reject it. The same content
    /// gives the same fields in the same order, and each record a line of its own.
    fn read(&self, content: Content<'_>, sink: &mut Sink) -> Result<(), Halt>;
}

/// For a file that does not start as every file of its format does. Sending it again would not help.
pub fn not_in_format(format: Format) -> Fault {
    Fault::bad_file(
        format!("the file is not {format}, whatever its name says"),
        "have it sent under its true extension, or give it a rule with its true `format`, `mapping: pattern` and a \
         `pattern` that matches its name",
    )
}
