//! Rows in the binary format of COPY. Each value is its length in four bytes, and then its bytes, all big-endian.

use std::ops::Range;

use blobsluice_model::decimal::Decimal;
use blobsluice_model::moment::DAY;
use blobsluice_model::types::ColumnType;
use blobsluice_model::{Fault, Result};

use crate::sql::{BatchColumn, Cell};

pub const HEADER: &[u8] = b"PGCOPY\n\xff\r\n\0\0\0\0\0\0\0\0\0";
pub const TRAILER: &[u8] = &[0xff, 0xff];
/// The size at which rows are sent. Small files share a message, and a large batch is sent while its bytes are
/// still in the processor's cache.
pub const MESSAGE_BYTES: usize = 240 << 10;
/// The days from 1970-01-01, where batches count from, to 2000-01-01, where PostgreSQL does.
const EPOCH_DAYS: i64 = 10_957;

/// Encodes rows from the start of `rows` until they run out or `out` holds a full message.
pub fn encode(columns: &[BatchColumn<'_>], rows: &mut Range<usize>, out: &mut Vec<u8>) -> Result<()> {
    out.reserve(MESSAGE_BYTES.next_power_of_two().saturating_sub(out.len()));
    while out.len() < MESSAGE_BYTES
        && let Some(row) = rows.next()
    {
        out.extend_from_slice(&(columns.len() as i16).to_be_bytes());
        for column in columns {
            match (column.cell(row), column.kind) {
                (Cell::Null, _) => out.extend_from_slice(&[0xff; 4]),
                (Cell::Fixed(value), ColumnType::Boolean) => {
                    out.extend_from_slice(&[0, 0, 0, 1, u8::from(value != 0)])
                }
                // For speed, a fixed-width value and its length are joined into one number, and written together.
                (Cell::Fixed(days), ColumnType::Date) => {
                    out.extend_from_slice(
                        &(4 << 32 | u64::from(days.wrapping_sub(EPOCH_DAYS) as u32)).to_be_bytes(),
                    );
                }
                (Cell::Fixed(value), kind) => {
                    let value = if kind.has_date() { value.wrapping_sub(EPOCH_DAYS * DAY) } else { value };
                    out.extend_from_slice(&(8 << 64 | u128::from(value.cast_unsigned())).to_be_bytes()[4..]);
                }
                (Cell::Bytes(text), ColumnType::Decimal) => match Decimal::parse(text) {
                    Some(decimal) => numeric(decimal, out),
                    None => not_finite(text, out)?,
                },
                (Cell::Bytes(bytes), kind) => {
                    let is_json = kind == ColumnType::Json;
                    out.extend_from_slice(&(bytes.len() as u32 + u32::from(is_json)).to_be_bytes());
                    if is_json {
                        // The version of the `jsonb` format.
                        out.push(1);
                    }
                    out.extend_from_slice(bytes);
                }
            }
        }
    }
    Ok(())
}

/// Encodes NaN or an infinity, which a decimal column holds if it has taken floats. Each has no digits, and a sign of
/// its own.
#[cold]
fn not_finite(text: &[u8], out: &mut Vec<u8>) -> Result<()> {
    let sign = match text {
        b"NaN" => 0xc0,
        b"Infinity" => 0xd0,
        b"-Infinity" => 0xf0,
        _ => return Err(Fault::bug("a batch holds a malformed decimal")),
    };
    out.extend_from_slice(&[0, 0, 0, 8, 0, 0, 0, 0, sign, 0, 0, 0]);
    Ok(())
}

/// Encodes a decimal as digits in base 10,000, after their number, the weight of the first, the sign and the scale.
/// The server strips spare zeros.
#[inline]
fn numeric(decimal: Decimal<'_>, out: &mut Vec<u8>) {
    let leading = (-decimal.point()).rem_euclid(4);
    let groups = (leading as usize + decimal.whole.len() + decimal.fraction.len()).div_ceil(4);
    let weight = (decimal.point() + leading) / 4 - 1;
    let sign = if decimal.negative { 0x4000 } else { 0 };
    out.extend_from_slice(&(8 + 2 * groups as u32).to_be_bytes());
    out.extend_from_slice(
        [groups as u16, weight as u16, sign, decimal.scale() as u16].map(u16::to_be_bytes).as_flattened(),
    );
    let (mut group, mut filled) = (0u16, leading as u32);
    decimal.digits().for_each(|digit| {
        (group, filled) = (group * 10 + u16::from(digit), filled + 1);
        if filled == 4 {
            out.extend_from_slice(&group.to_be_bytes());
            (group, filled) = (0, 0);
        }
    });
    if filled > 0 {
        out.extend_from_slice(&(group * 10u16.pow(4 - filled)).to_be_bytes());
    }
}
