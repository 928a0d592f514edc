//! One of a pipeline's `rules`: which files it takes, which table they feed, and how they are read.

use regex::{Captures, Regex};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::Mistake;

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
    /// The only text that is NULL. If unset, an empty value is NULL.
    pub null_value: Option<String>,
    /// What ends a row. The default is any of LF, CRLF and CR.
    pub line_separator: Option<Symbol>,
    /// Give numbers, booleans and dates in text their own types.
    pub infer_types: bool,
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
            header: true,
            delimiter: None,
            quote: Symbol("\"".to_owned()),
            escape: None,
            never_quoted: false,
            skip_top: None,
            skip_after_header: 0,
            skip_bottom: 0,
            null_value: None,
            line_separator: None,
            infer_types: true,
        }
    }
}

impl Rule {
    /// The keys that choose files and name tables. Any other key changes how a file is read.
    pub(crate) const ROUTING_KEYS: &[&str] =
        &["folder", "nested", "mapping", "pattern", "table", "schema", "no_extension"];

    /// Checks the keys that say how files are read. Keys in a mistake are relative to the rule.
    pub(crate) fn validate_reading(&self) -> Result<(), Mistake> {
        if self.delimiter.as_ref() == Some(&self.quote) && !self.never_quoted {
            return Err(Mistake::new("delimiter", "it is the same as `quote`", "change one of them"));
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
}

impl Format {
    /// In lower case.
    pub fn extensions(self) -> &'static [&'static str] {
        match self {
            Self::Csv => &["csv"],
            Self::Tsv => &["tsv", "tab"],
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
        let anchored = Regex::new(&written).and_then(|_| Regex::new(&format!(r"\A(?:{written})\z")));
        let anchored = anchored.map_err(|error| {
            let text = error.to_string();
            let reason = text.lines().last().unwrap_or_default().trim_start_matches("error: ");
            format!("this is no regular expression: {reason}")
        })?;
        Ok(Self { written, anchored })
    }
}

impl From<Pattern> for String {
    fn from(pattern: Pattern) -> Self {
        pattern.written
    }
}

/// The characters of a delimiter, quote, escape or line end. `\t`, `\n` and `\r` spell those characters.
#[derive(Clone, Debug, PartialEq, Eq, Deserialize, Serialize, JsonSchema)]
#[serde(try_from = "String")]
#[schemars(with = "String", inline)]
pub struct Symbol(String);

impl Symbol {
    pub fn as_str(&self) -> &str {
        &self.0
    }
}

impl TryFrom<String> for Symbol {
    type Error = &'static str;

    fn try_from(written: String) -> Result<Self, Self::Error> {
        if written.is_empty() {
            return Err("expected a character");
        }
        Ok(Self(written.replace(r"\t", "\t").replace(r"\n", "\n").replace(r"\r", "\r")))
    }
}
