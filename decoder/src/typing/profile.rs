//! Why a column of one file is text, if it comes close to having a type.

use std::collections::BTreeSet;

use blobsluice_model::report::Fix;
use blobsluice_model::types::ColumnType;
use strum::{EnumCount, VariantArray};

use super::evidence::Evidence;
use super::look::{FORMATS, Look, formats_of, undecorated};
use super::moment;
use super::policy::Policy;
use super::remarks::{Remark, Remarks};
use super::value::Value;
use crate::excerpt::Example;

const LIST_AS_NULL: &str = "list the value in `null_values` if it means none in every column";

pub struct Profile {
    policy: Policy,
    /// The type that the column has, or would have, without this file.
    expected: Option<ColumnType>,
    /// The file says which of its values are strings, so their spelling gives them no type.
    pub has_strings: bool,
    /// The column was not text before this file.
    pub decides_type: bool,
    evidence: Evidence,
    counts: [u64; Look::COUNT],
    first: [Option<Example>; Look::COUNT],
    /// What `strip` would need.
    signs: BTreeSet<char>,
    /// A bit for each of [`FORMATS`] that all the unusual dates fit.
    formats: u64,
    has_non_iso_date: bool,
    scratch: Vec<u8>,
}

/// A value that keeps its column from having a type.
pub struct Obstacle {
    pub line: u64,
    /// What is wrong, starting with the value itself.
    pub cause: String,
    pub remedy: String,
    pub fixes: Vec<Fix>,
}

impl Profile {
    pub fn new(policy: &Policy, expected: Option<ColumnType>) -> Option<Self> {
        (policy.declared.is_none() && policy.infer_types).then(|| Self {
            policy: policy.clone(),
            expected: expected.filter(|kind| Look::in_column(*kind).is_some()),
            has_strings: false,
            decides_type: false,
            evidence: Evidence::new(policy.clone(), ColumnType::Untyped),
            counts: Default::default(),
            first: Default::default(),
            signs: BTreeSet::new(),
            formats: u64::MAX,
            has_non_iso_date: false,
            scratch: Vec::new(),
        })
    }

    pub fn observe(&mut self, line: u64, text: &str) {
        let text = text.trim();
        if text.is_empty() {
            return;
        }
        let look = Look::of(text, &self.policy, &mut self.scratch);
        match look {
            Look::DecoratedNumber => self.signs.extend(undecorated(text).iter().flat_map(|it| it.1.chars())),
            // Trying every format is slow, and a few hundred dates are enough to show which ones fit.
            Look::UnusualDate if self.count(look) < 500 => self.formats &= formats_of(text),
            Look::Date | Look::DateWithOffset => {
                self.has_non_iso_date |= moment::parse_iso(text.as_bytes()).is_none()
            }
            _ => {}
        }
        self.evidence.observe(line, Value::Loose(text), false);
        self.counts[look as usize] += 1;
        self.first[look as usize].get_or_insert_with(|| Example::new(line, text));
    }

    /// Whether more values, of `total` in all, could change nothing.
    pub fn is_settled(&self, total: u64) -> bool {
        let texts = self.count(Look::Text);
        self.count(Look::Code) > 0 || texts > total / 4 + 1 || self.count(Look::UnusualDate) >= 500
    }

    /// Whether its first few values are all text, with no sign of a type.
    pub fn starts_as_plain_text(&self) -> bool {
        self.count(Look::Text) == 3 && self.total() == 3
    }

    /// Another column of the file has decimal commas.
    pub fn stand_beside_decimal_commas(&mut self) {
        self.evidence.stand_beside_decimal_commas();
    }

    /// The line of the only plain text among values of one type, as a label or a unit would be.
    pub fn lone_text(&self) -> Option<u64> {
        let is_lone = self.count(Look::Text) == 1 && self.commonest_family().1 + 1 == self.total();
        self.first[Look::Text as usize].as_ref().filter(|_| is_lone && self.total() > 1).map(|it| it.line)
    }

    /// With `insists`, the column is taken to be meant as typed however few of its values are.
    pub fn obstacles(&self, column: &str, remarks: &Remarks, insists: bool) -> Vec<Obstacle> {
        let obstacle = |example: &Example, problem: &str, remedy: String, fixes: Vec<Fix>| Obstacle {
            line: example.line,
            cause: format!("{} in column {column} {problem}", example.text),
            remedy,
            fixes,
        };
        let as_null = |example: &Example| example.value().map(|value| Fix::of_rule("null_values", [value]));
        if let Some(doubt) = self.evidence.verdict(None, false).doubt
            && doubt.decides_type
            && !self.has_strings
        {
            let (cause, remedy) = (doubt.cause(column), doubt.remedy().to_owned());
            return vec![Obstacle { line: doubt.example.line, cause, remedy, fixes: doubt.fixes(column) }];
        }
        let Some(family) = self.intended_family(insists) else {
            // Such a column would stay text for good, whatever later files bring.
            let has_no_values = self.decides_type && self.count(Look::NoValue) == self.total();
            let remedy = format!("{LIST_AS_NULL}, or declare the column's type in `columns`");
            let example = self.first[Look::NoValue as usize].as_ref().filter(|_| has_no_values);
            return Vec::from_iter(
                example.map(|it| {
                    obstacle(it, "seems to stand for no value", remedy, Vec::from_iter(as_null(it)))
                }),
            );
        };
        let mut found = Vec::new();
        for look in Look::VARIANTS.iter().filter(|look| look.family() == Some(family)) {
            if let Some((example, (problem, remedy))) =
                self.first[*look as usize].as_ref().zip(self.advice(*look))
            {
                found.push(obstacle(example, problem, remedy, self.fixes(*look, column)));
            }
        }
        let noun = match family {
            Look::Number => "number",
            Look::Date => "date",
            Look::Time => "time",
            _ => "boolean",
        };
        let is_mixed = remarks.has(Remark::NotText) || self.expected.is_some();
        let could_be_typed = !self.has_strings || is_mixed || family == Look::Date;
        let others = Look::VARIANTS.iter().filter(|look| look.family() != Some(family));
        let first_other =
            others.filter_map(|look| self.first[*look as usize].as_ref()).min_by_key(|it| it.line);
        if let Some(example) = first_other.filter(|_| could_be_typed) {
            let remedy = format!("declare the column's type in `columns`, or {LIST_AS_NULL}");
            let fixes = as_null(example).into_iter().chain([Fix::of_type(column, "text")]).collect();
            found.push(obstacle(example, &format!("is not a {noun}"), remedy, fixes));
        }
        if let Some(string) = remarks.get(Remark::String)
            && found.is_empty()
            && ((is_mixed && family != Look::Date) || self.has_non_iso_date)
        {
            let problem = format!("is a string, and the column holds {noun}s");
            found.push(obstacle(
                string,
                &problem,
                "declare the column's type in `columns`".to_owned(),
                vec![Fix::of_type(column, "text")],
            ));
        }
        found
    }

    /// The kind of value that the column seems meant for.
    fn intended_family(&self, insists: bool) -> Option<Look> {
        let (commonest, count) = self.commonest_family();
        let is_most = 4 * (count + self.count(Look::NoValue)) >= 3 * self.total();
        let expected = self.expected.and_then(Look::in_column).and_then(Look::family);
        let family = expected.or((count > 0 && (is_most || insists)).then_some(commonest))?;
        // Postcodes and the like are text on purpose.
        (self.count(Look::Code) == 0).then_some(family)
    }

    /// What is amiss with values of this look, and the remedy.
    fn advice(&self, look: Look) -> Option<(&'static str, String)> {
        let has = |look| self.count(look) > 0 || self.expected.and_then(Look::in_column) == Some(look);
        let zoned = || "declare the column as `timestamptz` in `columns`, and set `timezone`".to_owned();
        Some(match look {
            Look::DecoratedNumber if self.signs.is_empty() => {
                ("is a number only where one is declared", "declare it as `decimal` in `columns`".to_owned())
            }
            Look::DecoratedNumber => {
                let signs = String::from_iter(&self.signs);
                (
                    "has a sign that is not part of a number",
                    format!("declare it in `columns` as `{{type: decimal, strip: '{signs}'}}`"),
                )
            }
            Look::ForeignNumber => {
                ("does not fit `decimal_separator`", "give such files a rule of their own".to_owned())
            }
            Look::ForeignDate => {
                ("does not fit `date_order`", "give such files a rule of their own".to_owned())
            }
            Look::UnusualDate => ("is a date only under `formats`", self.declaration_of_formats()),
            Look::Date if has(Look::DateWithOffset) => ("has no offset, unlike other times there", zoned()),
            Look::DateWithOffset if has(Look::Date) && self.count(Look::Date) == 0 => {
                ("has an offset, unlike other times there", zoned())
            }
            _ => return None,
        })
    }

    /// The declarations that [`Self::advice`] names.
    fn fixes(&self, look: Look, column: &str) -> Vec<Fix> {
        match look {
            Look::DecoratedNumber if self.signs.is_empty() => vec![Fix::of_type(column, "decimal")],
            Look::DecoratedNumber => {
                vec![Fix::of_type(column, "decimal").and("strip", String::from_iter(&self.signs))]
            }
            Look::UnusualDate => self
                .fitting_formats()
                .map(|(format, kind)| Fix::of_type(column, kind).and("formats", [format]))
                .collect(),
            _ => Vec::new(),
        }
    }

    fn fitting_formats(&self) -> impl Iterator<Item = (String, ColumnType)> {
        let fitting = FORMATS.iter().enumerate().filter(|(index, _)| self.formats & 1 << index != 0);
        fitting.map(|(_, (format, kind))| (format.to_string(), *kind))
    }

    fn declaration_of_formats(&self) -> String {
        let choices: Vec<_> = self
            .fitting_formats()
            .map(|(format, kind)| format!("`{{type: {kind}, formats: ['{format}']}}`"))
            .collect();
        if choices.is_empty() {
            "declare it in `columns`, with its `type` and a pattern in `formats` for each spelling".to_owned()
        } else {
            let declarations = choices.join(" or ");
            let century =
                if declarations.contains("%y") { ", where `%y` is a year from 1970 to 2069" } else { "" };
            format!("declare it in `columns` as {declarations}{century}")
        }
    }

    fn commonest_family(&self) -> (Look, u64) {
        let size = |family: Look| {
            Look::VARIANTS
                .iter()
                .filter(|look| look.family() == Some(family))
                .map(|look| self.count(*look))
                .sum()
        };
        let families =
            [Look::Boolean, Look::Time, Look::Date, Look::Number].map(|family| (family, size(family)));
        families.into_iter().max_by_key(|(_, size)| *size).unwrap_or((Look::Number, 0))
    }

    fn count(&self, look: Look) -> u64 {
        self.counts[look as usize]
    }

    fn total(&self) -> u64 {
        self.counts.iter().sum()
    }
}
