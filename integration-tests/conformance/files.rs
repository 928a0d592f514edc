//! Describes tables and files in a few words, and turns a file's rows into batches.

use blobsluice_model::batch::{Batch, ColumnBuilder};
use blobsluice_model::file::{FileId, FileVersion, Labels};
use blobsluice_model::table::{Demand, Field, Layout, Needs, Table, TableKey};
use blobsluice_model::types::ColumnType;
use chrono::{DateTime, NaiveDate, NaiveDateTime, NaiveTime};

use crate::harness::NULL;

/// What a file needs of the table `root.root_csv`, which is the harness's default. `columns` is a list such as
/// `"k integer, v text"`.
pub fn needs(columns: &str) -> Needs {
    let field = |column: &str| {
        let (name, kind) = column.rsplit_once(' ').unwrap();
        Field {
            name: name.to_owned(),
            kind: kind.parse().unwrap(),
            demand: Demand::Widen,
            beyond_float: false,
        }
    };
    Needs {
        key: TableKey { schema: "root".to_owned(), name: "root_csv".to_owned(), ..TableKey::default() },
        layout: Layout::default(),
        headers: vec![columns.split(", ").map(field).collect()],
    }
}

/// [`needs`], for a table whose rows are upserted by the column `k`.
pub fn keyed_needs(columns: &str) -> Needs {
    Needs { layout: Layout { key: vec!["k".to_owned()], ..Layout::default() }, ..needs(columns) }
}

pub fn file_id(path: &str) -> FileId {
    FileId { path: path.to_owned(), version_id: String::new() }
}

/// One version of a file, as a decoder would have read it.
#[derive(Clone, Default)]
pub struct File {
    pub path: String,
    /// Each row has its values with `|` between them. A row that ends in `|delete` deletes its key.
    pub rows: Vec<String>,
    /// The raw text of each bad row. Their lines follow those of the good rows.
    pub rejects: Vec<String>,
    /// In seconds since 1970.
    pub modified_at: i64,
    /// The member that the rows come from, if the file is an archive.
    pub member: String,
    /// What `__version` gets, in a table that keeps every version.
    pub row_version: String,
    pub labels: Labels,
    /// Set if the rows are another reading of the bytes that have this hash.
    pub original_hash: Option<String>,
}

pub fn file(path: &str, rows: &[&str]) -> File {
    File { path: path.to_owned(), rows: rows.iter().map(ToString::to_string).collect(), ..File::default() }
}

impl File {
    pub fn rejecting(self, rejects: &[&str]) -> Self {
        Self { rejects: rejects.iter().map(ToString::to_string).collect(), ..self }
    }

    pub fn modified_at(self, seconds: i64) -> Self {
        Self { modified_at: seconds, ..self }
    }

    pub fn in_member(self, member: &str) -> Self {
        Self { member: member.to_owned(), ..self }
    }

    pub fn with_version(self, row_version: &str) -> Self {
        Self { row_version: row_version.to_owned(), ..self }
    }

    /// The same bytes, read under a rule that gives these rows.
    pub fn reread_as(&self, rows: &[&str]) -> Self {
        Self { rows: file(&self.path, rows).rows, original_hash: Some(self.hash()), ..self.clone() }
    }

    pub fn hash(&self) -> String {
        self.original_hash
            .clone()
            .unwrap_or_else(|| blobsluice_model::digest::digest([&self.rows.join("\n")]))
    }

    pub fn version(&self) -> FileVersion {
        let modified_at = DateTime::from_timestamp(self.modified_at, 0).unwrap();
        FileVersion { etag: self.hash(), modified_at, ..FileVersion::default() }
    }

    /// The rows in batches of three, so that even a short file has several. `position` is the file's in its plan.
    pub fn batches(&self, table: &Table, position: u32) -> Vec<Batch> {
        let numbered: Vec<_> = (1..).zip(self.rows.iter().map(String::as_str)).collect();
        let with_origin = |rows| Batch { file: position, member: self.member.clone(), ..batch(table, rows) };
        numbered.chunks(3).map(with_origin).collect()
    }
}

fn batch(table: &Table, rows: &[(u64, &str)]) -> Batch {
    let mut columns: Vec<_> = table.columns.iter().map(|column| ColumnBuilder::new(column.kind)).collect();
    let mut deleted = ColumnBuilder::new(ColumnType::Boolean);
    let mut lines = Vec::new();
    for (line, row) in rows {
        lines.extend(line.to_le_bytes());
        let values: Vec<_> = row.strip_suffix("|delete").unwrap_or(row).split('|').collect();
        assert_eq!(values.len(), columns.len(), "{row} does not fit the table");
        for (column, value) in columns.iter_mut().zip(values) {
            push(column, value);
        }
        push(&mut deleted, if row.ends_with("|delete") { "true" } else { NULL });
    }
    Batch {
        lines: lines.into(),
        columns: columns.iter_mut().enumerate().map(|(position, column)| column.finish(position)).collect(),
        deleted: Some(deleted.finish(0)),
        ..Batch::default()
    }
}

/// Adds a value that is spelled as in SQL, with timestamps in UTC and without an offset.
fn push(column: &mut ColumnBuilder, text: &str) {
    if text == NULL {
        return column.push_null();
    }
    match column.kind() {
        ColumnType::Boolean => column.push_fixed(text.parse::<bool>().unwrap().into()),
        ColumnType::Integer => column.push_fixed(text.parse().unwrap()),
        ColumnType::Float => column.push_fixed(text.parse::<f64>().unwrap().to_bits().cast_signed()),
        ColumnType::Date => {
            column.push_fixed(
                (text.parse::<NaiveDate>().unwrap() - DateTime::UNIX_EPOCH.date_naive()).num_days(),
            );
        }
        ColumnType::Time => {
            column.push_fixed(
                (text.parse::<NaiveTime>().unwrap() - NaiveTime::MIN).num_microseconds().unwrap(),
            );
        }
        ColumnType::Timestamp | ColumnType::TimestampTz => {
            let time = NaiveDateTime::parse_from_str(text, "%Y-%m-%d %H:%M:%S%.f").unwrap();
            column.push_fixed(time.and_utc().timestamp_micros());
        }
        ColumnType::Bytes => {
            let hex = text.strip_prefix(r"\x").unwrap();
            let byte = |start| u8::from_str_radix(&hex[start..start + 2], 16).unwrap();
            column.push_bytes(&(0..hex.len()).step_by(2).map(byte).collect::<Vec<_>>());
        }
        ColumnType::Untyped | ColumnType::Decimal | ColumnType::Text | ColumnType::Json => {
            column.push_bytes(text.as_bytes());
        }
    }
}
