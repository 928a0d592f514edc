//! Puts values into a column of a given type, exactly or not at all.

use blobsluice_config::DateOrder;
use blobsluice_model::batch::ColumnBuilder;
use blobsluice_model::decimal::Decimal;
use blobsluice_model::moment::DAY;
use blobsluice_model::types::ColumnType;

use super::moment::{self, Moment};
use super::number::{self, Style};
use super::{Policy, Reading, Value, boolean, flag, trimmed};
use crate::formats::storable_json;

pub struct Converter {
    pub column: ColumnBuilder,
    /// Whether some time lost digits past the microsecond, or some number those that a float cannot hold.
    pub cut: bool,
    policy: Policy,
    reading: Reading,
    /// Whether loose text may be read as the column's type.
    parses: bool,
    scratch: Vec<u8>,
}

/// Whether the float's shortest spelling has other digits than `text`.
fn is_rounded(text: &[u8], float: f64) -> bool {
    let significant = |text: &[u8]| {
        let digits: String = Decimal::parse(text)?.digits().map(|digit| char::from(b'0' + digit)).collect();
        Some(digits.trim_matches('0').to_owned())
    };
    text.len() > f64::DIGITS as usize && significant(text) != significant(format!("{float:e}").as_bytes())
}

impl Converter {
    pub fn new(kind: ColumnType, policy: Policy, reading: Reading) -> Self {
        let parses =
            if kind.has_date() || kind == ColumnType::Time { policy.infer_dates } else { policy.infer_types };
        Self { column: ColumnBuilder::new(kind), cut: false, policy, reading, parses, scratch: Vec::new() }
    }

    /// Whether the value fits under some reading that the rule allows. It leaves the column empty.
    pub fn could_take(&mut self, value: Value<'_>) -> bool {
        let orders = [DateOrder::Dmy, DateOrder::Mdy].map(|order| Some(self.policy.order.unwrap_or(order)));
        let mut readings =
            self.policy.styles.iter().flat_map(|&style| orders.map(|order| Reading { style, order }));
        let fits = readings.any(|reading| {
            self.reading = reading;
            self.push(value).is_some()
        });
        self.column.truncate(0);
        fits
    }

    /// `None`, with nothing added, if the value does not fit.
    #[inline(always)]
    pub fn push(&mut self, value: Value<'_>) -> Option<()> {
        match (value, self.column.kind()) {
            (Value::Null, _) => self.column.push_null(),
            (Value::Loose(text), ColumnType::Text) => self.column.push_bytes(text.as_bytes()),
            (Value::Loose(text), _) => return self.push_loose(text, self.reading.style),
            (Value::String(text) | Value::Text(text), ColumnType::Text) => {
                self.column.push_bytes(text.as_bytes())
            }
            _ => return self.push_typed(value),
        }
        Some(())
    }

    #[inline(always)]
    fn push_loose(&mut self, text: &str, style: Style) -> Option<()> {
        let (bytes, declared) = (trimmed(text), self.policy.declared.is_some());
        match self.column.kind() {
            ColumnType::Untyped if bytes.is_empty() => self.column.push_bytes(text.as_bytes()),
            _ if bytes.is_empty() => self.column.push_null(),
            _ if !self.parses => return None,
            ColumnType::Integer if !declared => {
                self.column.push_fixed(number::integer(number::plain(
                    bytes,
                    style,
                    false,
                    &mut self.scratch,
                )?)?);
            }
            ColumnType::Decimal => {
                let plain = number::plain(bytes, style, declared, &mut self.scratch)?;
                number::is_decimal(plain).then(|| self.column.push_bytes(plain))?;
            }
            ColumnType::Boolean if !declared => self.column.push_fixed(boolean(bytes)?.into()),
            ColumnType::Date | ColumnType::Time | ColumnType::Timestamp | ColumnType::TimestampTz => {
                return self.push_moment(moment::parse(bytes)?);
            }
            _ => return self.push_seldom(text, style),
        }
        Some(())
    }

    /// The types that loose text never has by itself, and the spellings that only a declaration lets in.
    fn push_seldom(&mut self, text: &str, style: Style) -> Option<()> {
        let (bytes, declared) = (trimmed(text), self.policy.declared.is_some());
        match self.column.kind() {
            ColumnType::Float => {
                let plain = number::plain(bytes, style, declared, &mut self.scratch)?;
                let is_number = number::is_decimal(plain);
                let float: f64 = str::from_utf8(plain).ok()?.parse().ok()?;
                let underflows = float == 0.0 && Decimal::parse(plain)?.digits().any(|digit| digit > 0);
                let fits =
                    if is_number { float.is_finite() && !underflows } else { declared && !float.is_finite() };
                fits.then(|| self.column.push_fixed(float.to_bits().cast_signed()))?;
                self.cut |= !declared && is_rounded(plain, float);
            }
            ColumnType::Integer => {
                let plain = str::from_utf8(number::plain(bytes, style, true, &mut self.scratch)?).ok()?;
                let (whole, fraction) = plain.split_once('.').unwrap_or((plain, ""));
                let whole =
                    number::integer(whole.as_bytes()).filter(|_| fraction.bytes().all(|it| it == b'0'));
                self.column.push_fixed(whole?);
            }
            ColumnType::Boolean => self.column.push_fixed(flag(bytes)?.into()),
            ColumnType::Json if declared => {
                storable_json(text).ok().map(|()| self.column.push_bytes(bytes))?
            }
            ColumnType::Bytes if declared => self.column.push_bytes(text.as_bytes()),
            _ => return None,
        }
        Some(())
    }

    #[inline(always)]
    fn push_moment(&mut self, moment: Moment) -> Option<()> {
        self.column.push_fixed(moment.value(self.column.kind(), self.reading.order)?);
        self.cut |= moment.cut;
        Some(())
    }

    fn push_typed(&mut self, value: Value<'_>) -> Option<()> {
        let (column, declared) = (self.column.kind(), self.policy.declared.is_some());
        match (value, column) {
            (_, ColumnType::Text) => self.column.push_with(|out| value.spell(out)),
            (Value::Fixed(kind, fixed), _) if kind == column => self.column.push_fixed(fixed),
            (Value::Json(json), ColumnType::Json) => self.column.push_bytes(json.as_bytes()),
            (Value::Bytes(bytes), ColumnType::Bytes) => self.column.push_bytes(bytes),
            (_, ColumnType::Json) if declared => self.column.push_with(|out| value.write_json(out)),
            (Value::String(text) | Value::Text(text), _) if declared => {
                return self.push_loose(text, self.reading.style);
            }
            (Value::String(text), _) if self.parses => {
                return self.push_moment(moment::parse_iso(text.as_bytes())?);
            }
            (Value::Number(text), ColumnType::Integer) if !declared => {
                self.column.push_fixed(number::integer(text.as_bytes())?);
            }
            (Value::Number(text) | Value::Decimal(text), ColumnType::Decimal) => {
                Decimal::parse(text.as_bytes()).map(|_| self.column.push_bytes(text.as_bytes()))?;
            }
            (Value::Fixed(ColumnType::Integer, _), ColumnType::Decimal) => {
                self.column.push_with(|out| value.spell(out));
            }
            (
                Value::Number(_) | Value::Decimal(_) | Value::Fixed(ColumnType::Integer, _),
                ColumnType::Float,
            ) => {
                return self.push_seldom(&value.spelled(), Style::Point);
            }
            (Value::Fixed(ColumnType::Date, days), ColumnType::Timestamp) => {
                self.column.push_fixed(days * DAY)
            }
            (Value::Number(_) | Value::Decimal(_) | Value::Fixed(..), _) if declared => {
                return self.push_loose(&value.spelled(), Style::Point);
            }
            _ => return None,
        }
        Some(())
    }
}
