//! One of a pipeline's `rules`: which files it takes, which table they feed, and how they are read.

use std::collections::{BTreeMap, HashSet};
use std::time::Duration;

use blobsluice_model::names::normalise;
use regex::{Captures, Regex};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::column::{ColumnRule, EitherForm};
use crate::mistake::Mistake;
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
    /// Chooses files by their extension, and says how to read them.
    pub format: Format,
    /// How files are given to tables.
    pub mapping: Mapping,
    /// For `mapping: pattern`: a regular expression for the whole name, without its folder.
    pub pattern: Option<Pattern>,
    /// The table's name. It can use `{dir}`, `{type}`, and `$1` to `$9` from `pattern`.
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
    /// Types by column name. A row with a value that does not fit is a bad row.
    #[serde(rename = "columns")]
    #[schemars(with = "BTreeMap<String, EitherForm>")]
    pub column_rules: BTreeMap<String, ColumnRule>,
    /// The types alone, in the rules of a parsed pipeline.
    #[serde(skip)]
    pub columns: BTreeMap<String, DeclaredType>,
    pub on_type_conflict: OnTypeConflict,
    pub on_bad_row: OnBadRow,
}

impl Default for Rule {
    fn default() -> Self {
        Self {
            folder: String::new(),
            nested: false,
            format: Format::Csv,
            mapping: Mapping::Directory,
            pattern: None,
            table: None,
            schema: None,
            no_extension: false,
            key: Vec::new(),
            settle: None,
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
            infer_types: true,
            infer_dates: true,
            date_order: None,
            decimal_separator: None,
            timezone: None,
            column_rules: BTreeMap::new(),
            columns: BTreeMap::new(),
            on_type_conflict: OnTypeConflict::Widen,
            on_bad_row: OnBadRow::Reject,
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
    /// The keys that choose files and name tables. Any other key changes how a file is read.
    pub(crate) const ROUTING_KEYS: &[&str] =
        &["folder", "nested", "mapping", "pattern", "table", "schema", "no_extension"];

    const MAX_SKIPPED_AT_BOTTOM: u64 = 10_000;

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

    /// Checks the keys that say how files are read. Keys in a mistake are relative to the rule.
    pub(crate) fn validate_reading(&self) -> Result<(), Mistake> {
        let symbols = [
            ("quote", Some(&self.quote).filter(|_| !self.never_quoted)),
            ("escape", self.escape.as_ref().filter(|escape| **escape != self.quote)),
            ("line_separator", self.line_separator.as_ref()),
            ("delimiter", self.delimiter.as_ref()),
        ];
        for (index, (key, symbol)) in symbols.iter().enumerate().filter(|(_, (_, symbol))| symbol.is_some()) {
            if let Some((other, _)) = symbols[..index].iter().find(|(_, earlier)| earlier == symbol) {
                return Err(Mistake::new(*key, format!("it is the same as `{other}`"), "change one of them"));
            }
        }
        if self.skip_bottom > Self::MAX_SKIPPED_AT_BOTTOM {
            let remedy = format!("use {} or less", Self::MAX_SKIPPED_AT_BOTTOM);
            return Err(Mistake::new("skip_bottom", "too many rows would wait in memory", remedy));
        }
        match (self.format, self.records.as_deref()) {
            (Format::Json, Some(pointer)) if !pointer.is_empty() && !pointer.starts_with('/') => {
                return Err(Mistake::new(
                    "records",
                    "a JSON pointer starts with `/`",
                    format!("write `/{pointer}`"),
                ));
            }
            (Format::Json | Format::Xml | Format::Xlsx, _) | (_, None) => {}
            _ => {
                return Err(Mistake::new(
                    "records",
                    "only json, xml and xlsx have this key",
                    "set `format`, or remove it",
                ));
            }
        }
        let mut keys = HashSet::from([String::new()]);
        if let Some(name) = self.key.iter().find(|name| !keys.insert(normalise(name))) {
            return Err(Mistake::new(
                "key",
                format!("`{name}` is blank, or named twice"),
                "name each column once",
            ));
        }
        let mut declared = HashSet::new();
        if let Some(name) = self.column_rules.keys().find(|name| !declared.insert(normalise(name))) {
            return Err(Mistake::new("columns", format!("`{name}` is declared twice"), "keep one spelling"));
        }
        for (name, column) in &self.column_rules {
            column.validate().map_err(|mistake| mistake.under(&format!("columns.{name}")))?;
        }
        if self.skip_rows.as_ref().is_some_and(|pattern| pattern.matches("") && pattern.matches("x")) {
            let remedy = "give the text that starts the rows to skip, such as `^Total`";
            return Err(Mistake::new("skip_rows", "this would skip every row", remedy));
        }
        Ok(())
    }
}

#[derive(
    Clone,
    Copy,
    Debug,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Deserialize,
    Serialize,
    JsonSchema,
    strum::Display,
    strum::VariantArray,
)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum Format {
    Csv,
    Tsv,
    Json,
    Jsonl,
    Xml,
    Avro,
    Parquet,
    Xlsx,
    /// A file of any name, unopened, as one row.
    Blob,
}

impl Format {
    /// The extension, in lower case.
    pub fn extensions(self) -> &'static [&'static str] {
        match self {
            Self::Csv => &["csv"],
            Self::Tsv => &["tsv", "tab"],
            Self::Json => &["json"],
            Self::Jsonl => &["jsonl", "ndjson"],
            Self::Xml => &["xml"],
            Self::Avro => &["avro"],
            Self::Parquet => &["parquet"],
            Self::Xlsx => &["xlsx"],
            Self::Blob => &[],
        }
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

/// A regular expression that must match a whole name.
#[derive(Clone, Debug, Deserialize, Serialize, JsonSchema)]
#[serde(try_from = "String", into = "String")]
#[schemars(with = "String", inline)]
pub struct Pattern {
    written: String,
    anchored: Regex,
}

impl Pattern {
    pub fn matches(&self, name: &str) -> bool {
        self.anchored.is_match(name)
    }

    pub(crate) fn captures<'a>(&self, name: &'a str) -> Option<Captures<'a>> {
        self.anchored.captures(name)
    }

    pub(crate) fn groups(&self) -> usize {
        self.anchored.captures_len() - 1
    }
}

impl TryFrom<String> for Pattern {
    type Error = String;

    fn try_from(written: String) -> Result<Self, String> {
        // Compiled alone first, since anchoring would balance the brackets of `a)|(b`.
        compiled(&written)?;
        let anchored = compiled(&format!(r"\A(?:{written})\z"))?;
        Ok(Self { written, anchored })
    }
}

fn compiled(pattern: &str) -> Result<Regex, String> {
    Regex::new(pattern).map_err(|error| {
        let text = error.to_string();
        let reason = text.lines().last().unwrap_or_default().trim_start_matches("error: ");
        format!(r"this is not a valid regular expression: {reason}; write `.*` for any text, and `\` before a literal `.`, `(` or `[`")
    })
}

impl From<Pattern> for String {
    fn from(pattern: Pattern) -> Self {
        pattern.written
    }
}

/// A regular expression that may match any part of a cell.
#[derive(Clone, Debug, Deserialize, Serialize, JsonSchema)]
#[serde(try_from = "String", into = "String")]
#[schemars(with = "String", inline)]
pub struct RowPattern(Regex);

impl RowPattern {
    /// Spaces around the cell do not count, and nor does the byte order mark of a file that was joined to another.
    pub fn matches(&self, cell: &str) -> bool {
        self.0.is_match(cell.trim_start_matches('\u{feff}').trim())
    }

    /// The pattern for just this cell, with any numbers in place of its own. Of a long cell, it has only the start.
    pub fn matching(cell: &str) -> String {
        let cell = cell.trim();
        let kept = &cell[..cell.floor_char_boundary(40)];
        let mut pattern = "^".to_owned();
        for part in kept.as_bytes().chunk_by(|a, b| a.is_ascii_digit() == b.is_ascii_digit()) {
            let text = String::from_utf8_lossy(part);
            pattern += &if part[0].is_ascii_digit() { r"\d+".to_owned() } else { regex::escape(&text) };
        }
        pattern + if kept == cell { "$" } else { "" }
    }
}

impl TryFrom<String> for RowPattern {
    type Error = String;

    fn try_from(written: String) -> Result<Self, String> {
        compiled(&written).map(Self)
    }
}

impl From<RowPattern> for String {
    fn from(pattern: RowPattern) -> Self {
        pattern.0.as_str().to_owned()
    }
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
