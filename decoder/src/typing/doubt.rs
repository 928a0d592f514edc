//! A spelling that a column's values leave open, and what settles it.

use blobsluice_model::report::Fix;
use blobsluice_model::types::ColumnType;

use crate::excerpt::Example;
use crate::warning::{date_orders, separators};

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Doubt {
    pub question: Question,
    pub example: Example,
    /// The column holds nothing else that would make it text.
    pub decides_type: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Question {
    /// `05/06/2026`
    DateOrder,
    /// `27/06/2026` and `06/27/2026`
    BothDateOrders,
    /// `1,500`
    Separator,
    /// `1,5` and `1.5`
    BothSeparators,
    /// `1,5` in a file that is split by commas
    DecimalComma,
    /// `101,202,303`
    PunctuatedGroups,
    /// `123 456 789`
    SpacedGroups,
    /// `12E3`
    Exponent,
}

impl Doubt {
    pub fn cause(&self, column: &str) -> String {
        let problem = match self.question {
            Question::DateOrder => "could have the day or the month first",
            Question::BothDateOrders => "is among dates with the day first and with the month first",
            Question::Separator => "could have a decimal or a thousands mark",
            Question::BothSeparators => "is among numbers with a decimal comma and with a decimal point",
            Question::DecimalComma => "could be a list, or a number with a decimal comma",
            Question::PunctuatedGroups => "could be a list, or a number with its thousands marked",
            Question::SpacedGroups => "could be a code, or a number with its thousands apart",
            Question::Exponent => "could be a code, or a number with an exponent",
        };
        format!("{} in column {column} {problem}", self.example.text)
    }

    pub fn remedy(&self) -> &'static str {
        match self.question {
            Question::DateOrder => {
                "set `date_order` to `dmy` or `mdy`, in a rule of its own if other files differ"
            }
            Question::BothDateOrders => {
                "fix the file, or set `date_order` and declare the type in `columns`, which rejects the others"
            }
            Question::Separator => {
                "set `decimal_separator` to `.` or `,`, in a rule of its own if other files differ"
            }
            Question::BothSeparators => {
                "fix the file, or set `decimal_separator` and declare the type in `columns`, which rejects the others"
            }
            Question::DecimalComma => {
                "declare it as `text` in `columns`, or set `decimal_separator` to `,`, in a rule of its own if other files differ"
            }
            Question::PunctuatedGroups => {
                "declare it as `text` or as `decimal` in `columns`, or set `decimal_separator`"
            }
            Question::SpacedGroups | Question::Exponent => {
                "declare it as `text` or as `decimal` in `columns`"
            }
        }
    }

    /// The choices that [`Self::remedy`] names, where one key is enough.
    pub fn fixes(&self, column: &str) -> Vec<Fix> {
        let declared = |kind| Fix::of_type(column, kind);
        match self.question {
            Question::DateOrder => date_orders(),
            Question::Separator => separators(),
            Question::BothDateOrders | Question::BothSeparators => Vec::new(),
            Question::DecimalComma => vec![declared("text"), Fix::of_rule("decimal_separator", ",")],
            Question::PunctuatedGroups | Question::SpacedGroups | Question::Exponent => {
                vec![declared("text"), declared("decimal")]
            }
        }
    }

    /// Whether a column of this type needs the doubt settled, and would be spoiled by becoming text.
    pub fn concerns(&self, kind: ColumnType) -> bool {
        match self.question {
            Question::DateOrder | Question::BothDateOrders => kind.has_date(),
            // Integers and codes lose nothing as text.
            Question::Exponent => false,
            _ => kind.is_number(),
        }
    }
}
