//! A whole file, unopened, as one row.

use std::io::Read;

use base64::prelude::{BASE64_STANDARD, Engine};
use blobsluice_model::types::ColumnType;
use md5::{Digest, Md5};

use super::reader::Reader;
use crate::halt::Halt;
use crate::input::fault_of;
use crate::sink::Sink;
use crate::typing::Value;
use crate::unpack::Content;

pub struct Blob;

impl Reader for Blob {
    fn read(&self, content: Content<'_>, sink: &mut Sink) -> Result<(), Halt> {
        sink.field("content", ColumnType::Bytes)?;
        sink.field("size", ColumnType::Integer)?;
        sink.field("content_type", ColumnType::Text)?;
        sink.field("content_md5", ColumnType::Text)?;
        let (stored, mut bytes) = (content.stored, Vec::new());
        content.stream().take(sink.record_limit() as u64 + 1).read_to_end(&mut bytes).map_err(fault_of)?;
        if bytes.len() > sink.record_limit() {
            return sink.reject(1, &sink.oversize(), "");
        }
        let md5 = BASE64_STANDARD.encode(Md5::digest(&bytes));
        let values = [
            Value::Bytes(&bytes),
            Value::Fixed(ColumnType::Integer, bytes.len() as i64),
            stored.and_then(|file| file.content_type).map_or(Value::Null, Value::Text),
            Value::Text(&md5),
        ];
        sink.row(1, values.into_iter().enumerate(), &|_| String::new())
    }
}
