//! What the numbers in one column of one file prove about their own spelling.

use blobsluice_config::DecimalSeparator::{self, Comma, Point};
use blobsluice_model::decimal::in_float_column;
use blobsluice_model::types::ColumnType;

use super::doubt::Question;
use super::number::{self, Grouping, SEPARATORS, Style};
use super::policy::Policy;
use crate::excerpt::Example;

/// What a column's numbers show about their separators. Plain integers show nothing, and need not be observed.
#[derive(Default)]
pub struct NumberEvidence {
    by_separator: [Candidate; 2],
    /// The first number that the separators read differently, or that only the comma reads.
    first_punctuated: Option<Example>,
    first_bare_exponent: Option<Example>,
    has_signed_exponent: bool,
    /// Another column of the file has decimal commas, so `1.500` no longer has its usual reading.
    pub is_beside_decimal_commas: bool,
    pub beyond_float: bool,
    scratch: Vec<u8>,
}

/// The numbers as one decimal separator reads them.
#[derive(Default)]
struct Candidate {
    is_ruled_out: bool,
    kind: ColumnType,
    has_fraction: bool,
    /// One number has both thousands and a fraction.
    has_both: bool,
    /// The least sure kind among the numbers, with its first example.
    grouped: Option<(Grouping, Example)>,
}

impl Candidate {
    fn grouping(&self) -> Grouping {
        self.grouped.as_ref().map_or(Grouping::None, |(grouping, _)| *grouping)
    }
}

impl NumberEvidence {
    /// `false` if the text is not a number in any style that the policy allows.
    pub fn observe(&mut self, policy: &Policy, line: u64, text: &str) -> bool {
        let mut is_read = [false; 2];
        for separator in SEPARATORS.into_iter().filter(|it| policy.separator.is_none_or(|set| set == *it)) {
            let declared = policy.declared.is_some();
            let Some(spelling) = number::rewrite(text, separator, declared, &mut self.scratch) else {
                continue;
            };
            is_read[separator as usize] = true;
            let candidate = &mut self.by_separator[separator as usize];
            let kind = number::integer(&self.scratch).map_or(ColumnType::Decimal, |_| ColumnType::Integer);
            candidate.kind = candidate.kind.join(kind);
            candidate.has_fraction |= spelling.has_fraction;
            candidate.has_both |= spelling.has_fraction && spelling.grouping != Grouping::None;
            if spelling.grouping > candidate.grouping() {
                candidate.grouped = Some((spelling.grouping, Example::new(line, text)));
            }
            self.beyond_float = self.beyond_float || in_float_column(&self.scratch).is_none();
        }
        if is_read == [false; 2] {
            return false;
        }
        for (candidate, is_read) in self.by_separator.iter_mut().zip(is_read) {
            candidate.is_ruled_out |= !is_read;
        }
        if self.first_punctuated.is_none() && is_read[Comma as usize] && text.contains(['.', ',']) {
            self.first_punctuated = Some(Example::new(line, text));
        }
        if text.contains(['e', 'E']) {
            self.has_signed_exponent |= text.trim_start_matches('-').contains(['+', '-']);
            if self.first_bare_exponent.is_none() && number::is_bare_exponent(text) {
                self.first_bare_exponent = Some(Example::new(line, text));
            }
        }
        true
    }

    /// The numbers' type and style, or what stays open. `column` is the type that their column has so far, and
    /// with `keeps_type` a value that does not fit it is set aside.
    pub fn verdict(
        &self,
        policy: &Policy,
        column: Option<ColumnType>,
        keeps_type: bool,
    ) -> Result<(ColumnType, Style), (Question, Example)> {
        let is_declared = policy.declared.is_some();
        let punctuated = |question| (question, self.first_punctuated.clone().unwrap_or_default());
        let separator = match self.separator(policy) {
            Ok(separator) => separator,
            // In a file that is split by commas, the values with commas are taken to be the odd ones.
            Err(_) if policy.split_by_commas && keeps_type && !self.is_beside_decimal_commas => {
                let grouping = if is_declared { Grouping::Spaces } else { Grouping::None };
                return Ok((ColumnType::Decimal, Style { separator: Point, grouping }));
            }
            Err(question) => return Err(punctuated(question)),
        };
        let candidate = &self.by_separator[separator as usize];
        let surest = if policy.separator.is_some() { Grouping::Punctuation } else { Grouping::Apostrophes };
        if let Some((grouping, example)) = &candidate.grouped
            && *grouping > surest
            && !(is_declared || candidate.has_fraction)
        {
            let question = if *grouping == Grouping::Punctuation {
                Question::PunctuatedGroups
            } else {
                Question::SpacedGroups
            };
            return Err((question, example.clone()));
        }
        let takes_exponents = matches!(column, Some(ColumnType::Decimal | ColumnType::Float));
        if let Some(example) = &self.first_bare_exponent
            && !(is_declared || takes_exponents || candidate.has_fraction || self.has_signed_exponent)
        {
            return Err((Question::Exponent, example.clone()));
        }
        let grouping = candidate.grouping().max(policy.first_reading().style.grouping);
        Ok((candidate.kind, Style { separator, grouping }))
    }

    pub fn proves_decimal_commas(&self, policy: &Policy) -> bool {
        self.separator(policy) == Ok(Comma) && self.by_separator[Comma as usize].has_fraction
    }

    fn separator(&self, policy: &Policy) -> Result<DecimalSeparator, Question> {
        if let Some(separator) = policy.separator {
            return Ok(separator);
        }
        let [point, comma] = &self.by_separator;
        match (point.is_ruled_out, comma.is_ruled_out) {
            (true, true) => Err(Question::BothSeparators),
            (false, true) => Ok(Point),
            (true, false) if policy.split_by_commas && comma.has_fraction && !comma.has_both => {
                Err(Question::DecimalComma)
            }
            (true, false) => Ok(Comma),
            // What is left is `1,500`, which has no usual reading, and `1.500`, which has.
            (false, false) if comma.has_fraction => Err(Question::Separator),
            (false, false) if point.has_fraction && self.is_beside_decimal_commas => Err(Question::Separator),
            (false, false) => Ok(Point),
        }
    }
}
