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

/// A number format that pads with zeros, such as `00000` or `00000-0000`.
pub struct Padding(String);

impl Padding {
    pub fn of(format: &str) -> Option<Self> {
        let pattern = format.split(';').next()?.replace(['\\', '"'], "");
        let pattern = pattern.trim();
        let is_digits = pattern.starts_with('0') && pattern.chars().all(|it| matches!(it, '0' | '-' | ' '));
        (is_digits && pattern.len() > 1).then(|| Self(pattern.to_owned()))
    }

    /// The number as the sheet shows it. `None` if that would round it, or if it is negative.
    fn apply(&self, number: &str) -> Option<String> {
        if !number.bytes().all(|byte| byte.is_ascii_digit()) {
            return None;
        }
        let mut digits = number.chars().rev();
        let fill = |symbol| if symbol == '0' { digits.next().unwrap_or('0') } else { symbol };
        let mut shown: Vec<char> = self.0.chars().rev().map(fill).collect();
        shown.extend(digits);
        Some(shown.into_iter().rev().collect())
    }
}
