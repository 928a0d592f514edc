//! One of a column's `formats`: how files spell its dates and times.

use std::fmt::{self, Write};
use std::ops::Range;

use blobsluice_model::decimal::Decimal;
use blobsluice_model::moment::{self, DAY, SECOND};
use blobsluice_model::types::ColumnType;
use chrono::format::{Fixed, Item, Numeric, Parsed, StrftimeItems};
use chrono::{DateTime, Datelike, Timelike};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// The years 1 to 9999, in days since 1970. So seconds that are really milliseconds go on to the next format.
const DAYS: Range<i64> = -719_162..2_932_897;
/// Excel's day 0, from March 1900 on.
const EXCEL_EPOCH: i64 = -25_569;
/// 29 February 1900, which Excel counts though it never was.
const EXCEL_LEAP_DAY: i64 = 60;
const SAMPLE: &str = "2026-10-27T18:30:05+02:00";

#[derive(Clone, Debug, Deserialize, Serialize, JsonSchema)]
#[serde(try_from = "String", into = "String")]
#[schemars(with = "String", inline)]
pub struct TimeFormat {
    written: String,
    syntax: Syntax,
}

#[derive(Clone, Debug)]
enum Syntax {
    /// A `strftime` pattern, with a sample time as that pattern spells it.
    Strftime(Vec<Item<'static>>, String),
    /// A count since 1970, with how many of its decimal places reach the microsecond.
    Epoch(i64),
    Excel,
}

/// What a text says under a format.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ParsedTime {
    /// Days since 1970. `None` for a time of day alone.
    pub days: Option<i64>,
    /// Microseconds since the day's midnight.
    pub micros: i64,
    /// East of UTC, in microseconds.
    pub offset: Option<i64>,
    /// Digits past the microsecond were not all 0.
    pub cut: bool,
}

impl TimeFormat {
    /// `kind` is the column's type. A count since 1970 is in UTC, which only a `timestamptz` records.
    pub fn parse(&self, text: &str, kind: ColumnType) -> Option<ParsedTime> {
        let parsed = match &self.syntax {
            // Without separators between the parts, `2026111` could be in January or in November.
            Syntax::Strftime(_, sample) if is_digits(sample) && text.len() != sample.len() => None,
            Syntax::Strftime(items, _) => by_pattern(text, items),
            Syntax::Epoch(places) => since_1970(text, *places, kind),
            Syntax::Excel => excel_serial(text),
        };
        parsed.filter(|parsed| parsed.days.is_none_or(|days| DAYS.contains(&days)))
    }

    pub(crate) fn can_spell(&self, kind: ColumnType) -> bool {
        match &self.syntax {
            Syntax::Strftime(items, sample) => by_pattern(sample, items).is_some_and(|parsed| {
                parsed.days.is_some() == kind.has_date()
                    && (parsed.offset.is_none() || kind == ColumnType::TimestampTz)
            }),
            Syntax::Epoch(_) => kind.has_date(),
            Syntax::Excel => true,
        }
    }
}

fn is_digits(text: &str) -> bool {
    text.bytes().all(|byte| byte.is_ascii_digit())
}

fn by_pattern(text: &str, items: &[Item<'_>]) -> Option<ParsedTime> {
    let mut parsed = Parsed::new();
    chrono::format::parse(&mut parsed, text, items.iter()).ok()?;
    // `%Y` would take `26` for the year 26.
    if parsed.year().is_some_and(|year| year < 1000 && !text.contains(&format!("{year:04}"))) {
        return None;
    }
    if parsed.month().is_some() && parsed.day().is_none() {
        parsed.set_day(1).ok()?;
    }
    let has_time = parsed.hour_mod_12().or(parsed.minute()).is_some();
    if has_time && parsed.minute().is_none() {
        parsed.set_minute(0).ok()?;
    }
    let has_date = !has_time || parsed.year().or(parsed.year_mod_100()).is_some() || parsed.day().is_some();
    let date = has_date.then(|| parsed.to_naive_date()).transpose().ok()?;
    let time = has_time.then(|| parsed.to_naive_time()).transpose().ok()?.unwrap_or_default();
    let is_leap_second = time.nanosecond() >= 1_000_000_000;
    (!is_leap_second).then(|| ParsedTime {
        days: date.and_then(|date| moment::days(date.year(), date.month(), date.day())),
        micros: i64::from(time.num_seconds_from_midnight()) * SECOND + i64::from(time.nanosecond() / 1000),
        offset: parsed.offset().map(|seconds| i64::from(seconds) * SECOND),
        cut: time.nanosecond() % 1000 != 0,
    })
}

fn since_1970(text: &str, places: i64, kind: ColumnType) -> Option<ParsedTime> {
    let count = Decimal::parse(text.as_bytes())?;
    let kept = usize::try_from(count.point() + places).unwrap_or(0);
    let mut micros = 0i64;
    for digit in count.digits().chain(std::iter::repeat(0)).take(kept) {
        micros = micros.checked_mul(10)?.checked_add(digit.into())?;
    }
    let micros = if count.negative { -micros } else { micros };
    Some(ParsedTime {
        days: Some(micros.div_euclid(DAY)),
        micros: micros.rem_euclid(DAY),
        offset: (kind == ColumnType::TimestampTz).then_some(0),
        cut: count.digits().skip(kept).any(|digit| digit > 0),
    })
}

/// Excel keeps times to the millisecond, as a binary fraction of a day.
fn excel_serial(text: &str) -> Option<ParsedTime> {
    let serial = text.parse::<f64>().ok().filter(|serial| (0.0..1e7).contains(serial))?;
    let micros = (serial * 86_400_000.0).round() as i64 * 1000;
    let days = match micros / DAY {
        0 => None,
        EXCEL_LEAP_DAY => return None,
        day @ ..EXCEL_LEAP_DAY => Some(EXCEL_EPOCH + day + 1),
        day => Some(EXCEL_EPOCH + day),
    };
    Some(ParsedTime { days, micros: micros % DAY, offset: None, cut: false })
}

impl TryFrom<String> for TimeFormat {
    type Error = String;

    fn try_from(written: String) -> Result<Self, String> {
        let syntax = match written.as_str() {
            "epoch_s" => Syntax::Epoch(6),
            "epoch_ms" => Syntax::Epoch(3),
            "epoch_us" => Syntax::Epoch(0),
            "excel" => Syntax::Excel,
            pattern => strftime(pattern)?,
        };
        Ok(Self { written, syntax })
    }
}

fn strftime(pattern: &str) -> Result<Syntax, String> {
    let unknown = || {
        format!(
            "`{pattern}` is not a known format; use a pattern such as `%d/%m/%y %H:%M`, or `epoch_s`, `epoch_ms`, \
             `epoch_us` or `excel`"
        )
    };
    let items = StrftimeItems::new(pattern).parse_to_owned().map_err(|_| unknown())?;
    for item in &items {
        match item {
            // The library would pass over the name, and the time would be hours off.
            Item::Fixed(Fixed::TimezoneName) => {
                return Err(
                    "`%Z` cannot tell a zone by its name; write the name out, and set `timezone`".into()
                );
            }
            Item::Numeric(Numeric::Timestamp, _) => return Err("`%s` is not supported; use `epoch_s`".into()),
            // It would read `.5` as 5 nanoseconds.
            Item::Numeric(Numeric::Nanosecond, _) => return strftime(&fractions_mended(pattern)?),
            _ => {}
        }
    }
    let (time, mut sample) = (DateTime::parse_from_rfc3339(SAMPLE).map_err(|_| unknown())?, String::new());
    write!(sample, "{}", time.format_with_items(items.iter())).map_err(|_| unknown())?;
    if pattern.contains('%') { Ok(Syntax::Strftime(items, sample)) } else { Err(unknown()) }
}

/// Python writes a fraction of a second as `.%f`, and chrono as `%.f`.
fn fractions_mended(pattern: &str) -> Result<String, String> {
    if pattern.contains(".%f") {
        Ok(pattern.replace(".%f", "%.f"))
    } else {
        Err("`%f` needs a point before it; for so many digits with no point, use `%3f`, `%6f` or `%9f`"
            .into())
    }
}

impl From<TimeFormat> for String {
    fn from(format: TimeFormat) -> Self {
        format.written
    }
}

impl fmt::Display for TimeFormat {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(&self.written)
    }
}
