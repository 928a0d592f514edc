//! Notices a delimiter in a file that is read as one column.

use blobsluice_config::Rule;

use super::layout::CANDIDATES;
use crate::excerpt::excerpt;
use crate::typing::looks_like_number;

/// Hive's delimiter.
const START_OF_HEADING: &str = "\u{1}";
/// Characters that are as often text as delimiters, and so count only if the first row has them too.
const RARE: [&str; 3] = ["^", "~", ":"];

pub struct OneColumn<'a> {
    rule: &'a Rule,
    /// The possible delimiters that the first row holds. They count anywhere in a later row.
    in_first_row: Vec<&'static str>,
}

impl<'a> OneColumn<'a> {
    /// `None` if the rule says that there is one column, by naming both a delimiter and that column's type.
    pub fn new(first_row: &str, rule: &'a Rule) -> Option<Self> {
        let rare = RARE.into_iter().filter(|_| rule.header);
        let all = CANDIDATES.into_iter().chain([START_OF_HEADING]).chain(rare);
        let in_first_row: Vec<_> = all.filter(|it| first_row.contains(it)).collect();
        let is_meant = rule.delimiter.is_some() && (in_first_row.is_empty() || !rule.columns.is_empty());
        (!is_meant).then_some(Self { rule, in_first_row })
    }

    /// `raw` is a record beneath the header, as the file has it.
    pub fn warning(&self, line: u64, raw: &str) -> Option<String> {
        let is_bare = self.rule.delimiter.is_none() && !raw.starts_with(self.rule.quote.as_str());
        let usual = CANDIDATES.into_iter().chain([START_OF_HEADING]).filter(|_| is_bare);
        let delimiter = self.in_first_row.iter().copied().chain(usual).find(|it| raw.contains(it))?;
        // Numbers with decimal commas look just like two columns under a title.
        let is_settled = self.rule.decimal_separator.is_some() || self.rule.skip_top.is_some();
        (!(is_settled && looks_like_number(raw))).then(|| {
            format!(
                "line {line}: the file is read as one column, though {} holds {delimiter:?}. If it has several, set \
                 `delimiter`, and `skip_top` for lines above the header, or have it saved without quotes around \
                 whole rows. For numbers with a decimal comma, set `decimal_separator`. Otherwise set `delimiter` to \
                 a character that it lacks, and declare its column in `columns`",
                excerpt(raw)
            )
        })
    }
}
