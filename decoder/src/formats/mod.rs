//! The file formats: one module each, behind [`Reader`].

mod avro;
mod blob;
mod csv;
mod grid;
mod header;
mod json;
mod json_text;
mod nulls;
mod parquet;
mod row;
mod spark;
mod xlsx;
mod xml;

use blobsluice_config::Format;
use blobsluice_model::Fault;

pub use self::json_text::storable_json;
use crate::read::{Halt, Sink};
use crate::unpack::Content;

pub trait Reader {
    /// Gives the sink the file's fields, and then each record or the reason to reject it. The same content
    /// gives the same fields in the same order, and each record a line of its own.
    fn read(&self, content: Content<'_>, sink: &mut Sink) -> Result<(), Halt>;
}

pub fn reader(format: Format) -> &'static dyn Reader {
    match format {
        Format::Csv | Format::Tsv => &csv::Delimited,
        Format::Json => &json::Json,
        Format::Jsonl => &json::JsonLines,
        Format::Xml => &xml::Xml,
        Format::Avro => &avro::Avro,
        Format::Parquet => &parquet::Parquet,
        Format::Xlsx => &xlsx::Xlsx,
        Format::Blob => &blob::Blob,
    }
}

/// For a file that does not start as every file of its format does. Sending it again would not help.
fn not_in_format(format: Format) -> Fault {
    Fault::bad_file(
        format!("the file is not {format}, whatever its name says"),
        "have it sent under its true extension, or give it a rule with its true `format`, `mapping: pattern` and a \
         `pattern` that matches its name",
    )
}
