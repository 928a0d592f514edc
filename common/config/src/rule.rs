//! One of a pipeline's `rules`: which files it takes, which table they feed, and how they are read.

use std::collections::BTreeMap;
use std::time::Duration;

use blobsluice_model::names::normalise;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::column::{ColumnRule, EitherForm};
use crate::condition::Condition;
use crate::expect::Expect;
use crate::format::Format;
use crate::glob::Glob;
use crate::marker::Marker;
use crate::one_or_more::OneOrMore;
use crate::pattern::{Pattern, RowPattern};
use crate::policies::{DeletedFiles, UpdatedFiles};
use crate::shaping::{Flatten, OtherColumns};
use crate::threshold::Threshold;
use crate::typing::{DateOrder, DecimalSeparator, DeclaredType, Encoding, OnBadRow, OnTypeConflict};
use crate::zone::Zone;

/// The first rule that matches a file takes it.
#[derive(Clone, Debug, Deserialize, Serialize, JsonSchema)]
#[serde(deny_unknown_fields, default, expecting = "a map of rule keys")]
pub struct Rule {
    /// The folder whose files the rule takes. The default is the top level.
    pub folder: String,
    /// Also take the files in its subfolders.
    pub nested: bool,
    /// A glob for the path below `folder`. `{name}` captures part of a folder's or file's name as a column.
    pub path: Option<Glob>,
    /// Globs for the paths below `folder` that the rule leaves out.
    pub exclude: OneOrMore<Glob>,
    /// Whether `key=value` folders are columns.
    pub partitions: Option<bool>,
    /// Chooses files by their extension, and says how to read them. It may be a list.
    #[serde(rename = "format")]
    pub formats: OneOrMore<Format>,
    /// The first of `formats`, in the rules of a parsed pipeline.
    #[serde(skip)]
    pub format: Format,
    /// How files are given to tables.
    pub mapping: Mapping,
    /// For `mapping: pattern`: a regular expression for the whole name, without its folder.
    pub pattern: Option<Pattern>,
    /// The table's name. It can use `{dir}`, `{type}`, `{sheet}`, the captures of `path`, and `$1` to `$9` from `pattern`.
    pub table: Option<String>,
    /// The schema's name, with the same placeholders. The default is the folder's path, or `root`.
    pub schema: Option<String>,
    /// Also take files that have no extension.
    pub no_extension: bool,
    /// The columns to upsert by. They become the primary key. A dataset's default is its `cp__` columns.
    #[serde(deserialize_with = "one_or_several")]
    pub key: Vec<String>,
    /// Leave a file until it has been unchanged this long. The default is 0s, and 1m for datasets.
    #[serde(deserialize_with = "humantime_serde::deserialize", skip_serializing)]
    #[schemars(with = "Option<String>")]
    pub settle: Option<Duration>,
    /// With `key`: the row with the greatest value in this column wins.
    pub order_by: Option<String>,
    /// As for the pipeline, for this rule's files.
    pub updated_files: Option<UpdatedFiles>,
    /// As for the pipeline, for this rule's files.
    #[serde(skip_serializing)]
    pub deleted_files: Option<DeletedFiles>,
    /// A count, or a share of the rule's files. A scan that finds more gone removes none, and waits for a person.
    #[serde(skip_serializing)]
    pub max_deleted: Option<Threshold>,
    /// A file's name, such as `_SUCCESS`. A folder waits for it, and then its changes commit together.
    #[serde(skip_serializing)]
    pub ready_when: Option<Marker>,
    /// A file that has grown loads only its new lines.
    #[serde(skip_serializing)]
    pub append_only: bool,
    /// How often files should arrive. A rule or a partner that is late is shown and announced.
    #[serde(skip_serializing)]
    pub expect: Option<Expect>,

    /// Whether the first row names the columns. If not, they are `column_1`, `column_2`, ...
    pub header: bool,
    /// The character between cells. `\t` spells a tab. The default is found from the file.
    pub delimiter: Option<Symbol>,
    /// The character around a cell that holds a delimiter or a line end.
    pub quote: Symbol,
    /// The character that makes the next one literal. The default is a doubled quote.
    pub escape: Option<Symbol>,
    /// Read quotes as ordinary characters.
    pub never_quoted: bool,
    /// Lines to skip before the header. If unset, title lines are skipped with a warning.
    pub skip_top: Option<u64>,
    /// Rows to skip after the header.
    pub skip_after_header: u64,
    /// Rows to skip at the end.
    pub skip_bottom: u64,
    /// A regular expression. A row is skipped if its first filled cell holds a match, as `^Total` for a totals row.
    pub skip_rows: Option<RowPattern>,
    /// The text that is NULL in place of an empty value.
    pub null_value: Option<String>,
    /// More texts that are NULL, such as `N/A`.
    pub null_values: Vec<String>,
    /// What ends a row. The default is any of LF, CRLF and CR.
    pub line_separator: Option<Symbol>,
    /// How the text is encoded, unless a byte order mark says. The default is UTF-8.
    pub encoding: Option<Encoding>,
    /// Where the records lie. JSON: a pointer such as `/data`. XML: `children`, `document`, or an element's name.
    /// xlsx: a sheet's name.
    pub records: Option<String>,
    /// For xlsx: `all`, or the names of the sheets to read.
    pub sheets: Option<OneOrMore<String>>,
    /// Nested objects become columns, with their names joined by `_`. A number limits the depth.
    pub flatten: Flatten,

    /// Give numbers, booleans and dates in text their own types.
    pub infer_types: bool,
    /// Give dates and times in text their own types.
    pub infer_dates: bool,
    /// How to read `05/06/2026`. The default is what the column's other values prove.
    pub date_order: Option<DateOrder>,
    /// How to read `1,500` and `1.500`. The default is what the column's other values prove.
    pub decimal_separator: Option<DecimalSeparator>,
    /// The IANA zone, such as `Europe/Berlin`, of times without an offset in `timestamptz` columns.
    pub timezone: Option<Zone>,
    /// By column name: its type, or a map that says how it is named, typed and stored.
    #[serde(rename = "columns")]
    #[schemars(with = "BTreeMap<String, EitherForm>")]
    pub column_rules: BTreeMap<String, ColumnRule>,
    /// The types alone, in the rules of a parsed pipeline.
    #[serde(skip)]
    pub columns: BTreeMap<String, DeclaredType>,
    pub on_type_conflict: OnTypeConflict,
    pub on_bad_row: OnBadRow,
    pub other_columns: OtherColumns,
    /// A SQL condition. Only the rows for which it is true are loaded.
    #[serde(rename = "where")]
    pub condition: Option<Condition>,
    /// A count, or a share of its rows. A file with more bad rows fails.
    #[serde(skip_serializing)]
    pub max_rejected: Option<Threshold>,
}

impl Default for Rule {
    fn default() -> Self {
        Self {
            folder: String::new(),
            nested: false,
            path: None,
            exclude: OneOrMore::default(),
            partitions: None,
            formats: OneOrMore(vec![Format::Csv]),
            format: Format::Csv,
            mapping: Mapping::Directory,
            pattern: None,
            table: None,
            schema: None,
            no_extension: false,
            key: Vec::new(),
            settle: None,
            order_by: None,
            updated_files: None,
            deleted_files: None,
            max_deleted: None,
            ready_when: None,
            append_only: false,
            expect: None,
            header: true,
            delimiter: None,
            quote: Symbol("\"".to_owned()),
            escape: None,
            never_quoted: false,
            skip_top: None,
            skip_after_header: 0,
            skip_bottom: 0,
            skip_rows: None,
            null_value: None,
            null_values: Vec::new(),
            line_separator: None,
            encoding: None,
            records: None,
            sheets: None,
            flatten: Flatten::All(false),
            infer_types: true,
            infer_dates: true,
            date_order: None,
            decimal_separator: None,
            timezone: None,
            column_rules: BTreeMap::new(),
            columns: BTreeMap::new(),
            on_type_conflict: OnTypeConflict::Widen,
            on_bad_row: OnBadRow::Reject,
            other_columns: OtherColumns::Keep,
            condition: None,
            max_rejected: None,
        }
    }
}

fn one_or_several<'de, D: serde::Deserializer<'de>>(yaml: D) -> Result<Vec<String>, D::Error> {
    #[derive(Deserialize)]
    #[serde(untagged, expecting = "expected a column's name, or a list of them")]
    enum Names {
        One(String),
        Several(Vec<String>),
    }
    Names::deserialize(yaml).map(|names| match names {
        Names::One(name) => vec![name],
        Names::Several(names) => names,
    })
}

impl Rule {
    pub fn settle(&self) -> Duration {
        self.settle.unwrap_or(Duration::from_secs(if self.mapping == Mapping::Datasets { 60 } else { 0 }))
    }

    pub fn encoding(&self) -> &'static encoding_rs::Encoding {
        self.encoding.map_or(encoding_rs::UTF_8, |encoding| encoding.0)
    }

    /// Whether `null_values` has the text. Spaces around it do not count.
    #[inline]
    pub fn lists_as_null(&self, text: &str) -> bool {
        self.null_values.iter().any(|null| null == text || (!null.is_empty() && null == text.trim()))
    }

    /// The entry of `columns` that takes a file's field of this normalised name.
    pub fn column_for(&self, field: &str) -> Option<(&String, &ColumnRule)> {
        let mut columns = self.column_rules.iter();
        let renamed =
            columns.clone().find(|(_, column)| column.from.iter().any(|name| normalise(name) == field));
        renamed.or_else(|| columns.find(|(name, _)| normalise(name) == field))
    }

    pub fn masked_columns(&self) -> impl Iterator<Item = &String> {
        self.column_rules.iter().filter(|(_, column)| column.mask.is_some()).map(|(name, _)| name)
    }

    /// The normalised names of the columns that are masked or dropped.
    pub fn withheld_columns(&self) -> impl Iterator<Item = String> {
        self.column_rules.iter().filter(|(_, column)| column.is_withheld()).map(|(name, _)| normalise(name))
    }

    /// Whether some of a file's values must stay in the decoder.
    pub fn withholds_values(&self) -> bool {
        self.other_columns == OtherColumns::Drop || self.column_rules.values().any(ColumnRule::is_withheld)
    }

    /// Whether `sheets` asks for every sheet.
    pub fn reads_all_sheets(&self) -> bool {
        matches!(self.sheets.as_deref(), Some([only]) if only == "all")
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Mapping {
    /// One table for all the files.
    Directory,
    /// A table for each file.
    Files,
    /// The files whose names match `pattern`, with any extension.
    Pattern,
    /// A table for each subfolder.
    Subfolders,
    /// Ordered full and incremental loads, named `{dataset}_{yyyyMMddHHmmss}_{full|inc}[_partN]`.
    Datasets,
}

/// The characters of a delimiter, quote, escape or line end. `\t`, `\n` and `\r` spell those characters.
#[derive(Clone, Debug, PartialEq, Eq, Deserialize, Serialize, JsonSchema)]
#[serde(try_from = "String")]
#[schemars(with = "String", inline)]
pub struct Symbol(String);

impl Symbol {
    /// In bytes.
    pub const LONGEST: usize = 16;

    pub fn as_str(&self) -> &str {
        &self.0
    }
}

impl TryFrom<String> for Symbol {
    type Error = &'static str;

    fn try_from(written: String) -> Result<Self, Self::Error> {
        if !(1..=Self::LONGEST).contains(&written.len()) || written.contains('\0') {
            return Err("expected a character, or a few");
        }
        Ok(Self(written.replace(r"\t", "\t").replace(r"\n", "\n").replace(r"\r", "\r")))
    }
}
