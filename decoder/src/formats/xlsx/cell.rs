//! The value of one cell of a sheet.

use blobsluice_model::moment::{self, DAY, SECOND};
use blobsluice_model::types::ColumnType;
use calamine::{DataRef, ExcelDateTime};

use crate::formats::nulls::Nulls;
use crate::formats::row::duration;
use crate::typing::Value;

#[derive(Clone, Default, PartialEq)]
pub enum Cell {
    #[default]
    Empty,
    Text(String),
    Number(String),
    Fixed(ColumnType, i64),
}

impl Cell {
    /// `padding` is set if the cell's number format pads with zeros.
    pub fn of(data: DataRef<'_>, padding: Option<&Padding>) -> Self {
        let number =
            |text: String| padding.and_then(|it| it.apply(&text)).map_or(Self::Number(text), Self::Text);
        match data {
            DataRef::Empty | DataRef::SharedString("") => Self::Empty,
            DataRef::String(text) if text.is_empty() => Self::Empty,
            DataRef::Int(whole) => number(whole.to_string()),
            // Excel's numbers are binary floats, and this is the shortest decimal that names one.
            DataRef::Float(float) => number(float.to_string()),
            DataRef::Bool(value) => Self::Fixed(ColumnType::Boolean, value.into()),
            DataRef::DateTime(moment) => {
                Self::moment(moment).unwrap_or(Self::Number(moment.as_f64().to_string()))
            }
            DataRef::SharedString(text) => Self::Text(text.to_owned()),
            DataRef::String(text) | DataRef::DateTimeIso(text) | DataRef::DurationIso(text) => {
                Self::Text(text)
            }
            DataRef::Error(error) => Self::Text(error.to_string()),
        }
    }

    fn moment(moment: ExcelDateTime) -> Option<Self> {
        let serial = Some(moment.as_f64()).filter(|serial| (0.0..2_958_466.0).contains(serial))?;
        let micros = (serial * 86_400_000.0).round() as i64 * (SECOND / 1000);
        if moment.is_duration() {
            return Some(Self::Text(duration(0, 0, i128::from(micros) * 1000)));
        } else if micros < DAY {
            return Some(Self::Fixed(ColumnType::Time, micros));
        }
        let (year, month, day, hour, minute, second, milli) = moment.to_ymd_hms_milli();
        let day = moment::days(year.into(), month.into(), day.into())?;
        let seconds = (i64::from(hour) * 60 + i64::from(minute)) * 60 + i64::from(second);
        Some(match seconds * SECOND + i64::from(milli) * 1000 {
            0 => Self::Fixed(ColumnType::Date, day),
            time => Self::Fixed(ColumnType::Timestamp, day * DAY + time),
        })
    }

    pub fn value(&self, nulls: Nulls<'_>) -> Value<'_> {
        match self {
            Self::Empty => Value::Null,
            Self::Text(text) => nulls.value(text),
            Self::Number(text) => Value::Number(text),
            Self::Fixed(kind, value) => Value::Fixed(*kind, *value),
        }
    }
}

/// A number format that pads with zeros, such as `00000`, `00000-0000` or `[<=99999]00000;00000-0000`.
pub struct Padding {
    pattern: String,
    /// The greatest number that `pattern` is for, and the pattern for those above it.
    above: Option<(u64, String)>,
}

impl Padding {
    pub fn of(format: &str) -> Option<Self> {
        let mut sections = format.split(';');
        let first = sections.next()?;
        let limit = first.split_once("[<=").and_then(|(_, rest)| rest.split_once(']')?.0.parse().ok());
        Some(Self { pattern: zero_pattern(first)?, above: limit.zip(sections.next().and_then(zero_pattern)) })
    }

    /// The number as the sheet shows it. `None` if that would round it, or if it is negative.
    fn apply(&self, number: &str) -> Option<String> {
        if !number.bytes().all(|byte| byte.is_ascii_digit()) {
            return None;
        }
        let pattern = match &self.above {
            Some((limit, above)) if number.parse::<u64>().is_ok_and(|number| number > *limit) => above,
            _ => &self.pattern,
        };
        let mut digits = number.chars().rev();
        let fill = |symbol| if symbol == '0' { digits.next().unwrap_or('0') } else { symbol };
        let mut shown: Vec<char> = pattern.chars().rev().map(fill).collect();
        shown.extend(digits);
        Some(shown.into_iter().rev().collect())
    }
}

/// One section of a number format without its colour, locale and spacing, if what is left is zeros and separators.
fn zero_pattern(section: &str) -> Option<String> {
    let (mut symbols, mut pattern) = (section.chars(), String::new());
    while let Some(symbol) = symbols.next() {
        match symbol {
            '[' => _ = symbols.find(|it| *it == ']'),
            // The next character only says how wide a gap is, or what fills it.
            '_' | '*' => _ = symbols.next(),
            '\\' | '"' => {}
            _ => pattern.push(symbol),
        }
    }
    let pattern = pattern.trim();
    let is_digits = pattern.starts_with('0') && pattern.chars().all(|it| matches!(it, '0' | '-' | ' '));
    (is_digits && pattern.len() > 1).then(|| pattern.to_owned())
}
