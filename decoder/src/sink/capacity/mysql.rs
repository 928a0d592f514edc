//! What a table of MySQL or MariaDB cannot hold.

use blobsluice_model::batch::ColumnBuilder;
use blobsluice_model::table::{MySqlLimits, Table};
use blobsluice_model::types::ColumnType;

use crate::shaping::Usage;
use crate::sink::field::FileField;

/// What InnoDB has for one row in a page of 16 KiB.
const ROW_BYTES: usize = 8126;
/// InnoDB moves a value longer than this out of a full row, and leaves a pointer there.
const LONGEST_IN_ROW: usize = 40;
const POINTER_BYTES: usize = 22;
const DECIMAL_BYTES: usize = 30;
/// InnoDB's own fields and blobsluice's, with a path of a usual length.
const OWN_ROW_BYTES: usize = 400;
/// The room kept in a packet for blobsluice's own columns.
const OWN_PACKET_BYTES: usize = 16 << 10;
/// What a column adds to a statement at most, beside its bytes in a batch: its name, and the spelling of a number.
const COLUMN_PACKET_BYTES: usize = 140;

pub struct MySqlTable {
    /// What a row takes without the files' columns. `None` if the table is too narrow to fill a page.
    row_overhead: Option<usize>,
    key_characters: usize,
    packet_bytes: usize,
    /// What a packet has left for one row's values.
    value_bytes: usize,
}

impl MySqlTable {
    pub fn of(table: &Table, MySqlLimits { packet_bytes }: MySqlLimits) -> Self {
        let (count, key_characters) =
            (table.columns.len(), MySqlLimits::key_characters(table.layout.key.len(), table.layout.version));
        let row_overhead = OWN_ROW_BYTES + count.div_ceil(8);
        let longest_key = table.layout.key.len() * key_characters * 4;
        Self {
            row_overhead: Some(row_overhead)
                .filter(|own| own + longest_key + count * (LONGEST_IN_ROW + 1) > ROW_BYTES),
            key_characters,
            packet_bytes,
            value_bytes: packet_bytes.saturating_sub(OWN_PACKET_BYTES + count * COLUMN_PACKET_BYTES),
        }
    }

    pub fn refusal<'a>(
        &self,
        columns: impl Iterator<Item = (&'a ColumnBuilder, &'a FileField)> + Clone,
        row: usize,
    ) -> Option<String> {
        // A masked value is still clear here, and is stored as a short digest.
        let values = columns.filter_map(|(column, field)| {
            let value = if field.usage == Usage::Masked { &[0; 64] } else { column.value(row)? };
            Some((column.kind(), value, field))
        });
        let mut bytes = 0;
        for (kind, value, field) in values.clone() {
            if let Some(limit) = MySqlLimits::exceeded_by(kind, value) {
                let or_float = if kind == ColumnType::Decimal { ", or as `float` to round it" } else { "" };
                return Some(format!(
                    "the value of {} is beyond what the Destination holds: {limit}; declare the column as `text`{or_float}",
                    field.name
                ));
            }
            if field.policy.is_key
                && value.len() > self.key_characters
                && key_length(kind, value) > self.key_characters
            {
                return Some(format!(
                    "the key {} has {} characters, and the Destination has room for {}; choose a shorter `key`",
                    field.name,
                    key_length(kind, value),
                    self.key_characters
                ));
            }
            bytes += value.len();
        }
        if 2 * bytes > self.value_bytes {
            let size: usize = values.clone().map(|(kind, value, _)| in_statement(kind, value)).sum();
            if size > self.value_bytes {
                return Some(format!(
                    "the row would take about {size} bytes to send, and the Destination takes {}; raise its `max_allowed_packet`",
                    self.packet_bytes
                ));
            }
        }
        let size = self.row_overhead?
            + values.map(|(kind, value, field)| in_row(kind, value, field.policy.is_key)).sum::<usize>();
        (size > ROW_BYTES).then(|| {
            format!(
                "the row would take about {size} bytes in its table, and InnoDB has room for {ROW_BYTES}; \
                 have its columns sent in two files"
            )
        })
    }
}

fn key_length(kind: ColumnType, value: &[u8]) -> usize {
    match kind {
        ColumnType::Untyped | ColumnType::Text | ColumnType::Json => {
            String::from_utf8_lossy(value).chars().count()
        }
        ColumnType::Bytes => value.len(),
        _ => 0,
    }
}

/// An INSERT has bytes in hex, and doubles each quote.
fn in_statement(kind: ColumnType, value: &[u8]) -> usize {
    value.len()
        + if kind == ColumnType::Bytes {
            value.len()
        } else {
            value.iter().filter(|byte| **byte == b'\'').count()
        }
}

fn in_row(kind: ColumnType, value: &[u8], is_key: bool) -> usize {
    match kind {
        ColumnType::Boolean => 1,
        ColumnType::Date => 3,
        ColumnType::Time => 6,
        ColumnType::Decimal => DECIMAL_BYTES,
        _ if kind.is_fixed_width() => 8,
        _ if is_key => 2 + value.len(),
        _ if value.len() > LONGEST_IN_ROW => POINTER_BYTES,
        _ => 1 + value.len(),
    }
}
