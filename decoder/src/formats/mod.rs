//! The file formats: one module each, behind [`Reader`].

mod avro;
mod blob;
mod csv;
mod grid;
mod header;
mod json;
mod json_writer;
mod named_fields;
pub mod nulls;
mod parquet;
mod reader;
mod row;
mod spark;
mod varint;
mod xlsx;
mod xml;

use blobsluice_config::Format;

use self::reader::Reader;
pub use self::xlsx::Book;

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
