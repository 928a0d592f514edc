//! What the values of one column of one file prove: its type, and how it spells numbers and dates.

use blobsluice_config::DateOrder;
use blobsluice_model::decimal::{Decimal, LARGEST_EXACT_FLOAT, in_float_column};
use blobsluice_model::types::ColumnType;

use super::boolean::boolean;
use super::doubt::{Doubt, Question};
use super::moment::{self, Day, Moment};
use super::number::{self, Style};
use super::number_evidence::NumberEvidence;
use super::policy::{Policy, Reading};
use super::value::Value;
use crate::excerpt::Example;

pub struct Evidence {
    policy: Policy,
    /// The join of the values' types, where every number in loose text counts as an integer.
    kind: ColumnType,
    numbers: NumberEvidence,
    dmy: bool,
    mdy: bool,
    /// Some date depends on the order, and has no dots.
    order_needed: bool,
    first_ordered_date: Option<Example>,
}

pub struct Verdict {
    /// The type of the column in a new table.
    pub kind: ColumnType,
    pub reading: Reading,
    pub doubt: Option<Doubt>,
    /// Some number would change in a float column.
    pub beyond_float: bool,
}

impl Evidence {
    /// `kind` is the type that the file itself gives the field, if any.
    pub fn new(policy: Policy, kind: ColumnType) -> Self {
        let numbers = NumberEvidence::default();
        Self { policy, kind, numbers, dmy: true, mdy: true, order_needed: false, first_ordered_date: None }
    }

    /// With `past_text`, spellings are weighed even once the column is known to hold text.
    #[inline]
    pub fn observe(&mut self, line: u64, value: Value<'_>, past_text: bool) {
        if self.kind == ColumnType::Text && !past_text {
            return;
        }
        let kind = match self.policy.loosen(value) {
            Value::Null => return,
            Value::Loose(text) => self.loose(line, text),
            Value::String(text) if self.policy.infer_dates => {
                moment::parse_iso(text.as_bytes()).map_or(ColumnType::Text, |moment| moment.kind)
            }
            Value::String(_) | Value::Text(_) => ColumnType::Text,
            Value::Number(text) if let Some(number) = number::integer(text.as_bytes()) => {
                self.integer(number)
            }
            Value::Number(text) | Value::Decimal(text) => self.decimal(text.as_bytes()),
            Value::Fixed(ColumnType::Integer, number) => self.integer(number),
            Value::Fixed(kind, _) => kind,
            Value::Json(_) => ColumnType::Json,
            Value::Bytes(_) => ColumnType::Bytes,
        };
        self.kind = self.policy.kind_in(kind, self.kind).join(self.policy.kind_in(self.kind, kind));
    }

    fn integer(&mut self, number: i64) -> ColumnType {
        self.numbers.beyond_float |= number.unsigned_abs() > LARGEST_EXACT_FLOAT.unsigned_abs();
        ColumnType::Integer
    }

    fn decimal(&mut self, text: &[u8]) -> ColumnType {
        self.numbers.beyond_float = self.numbers.beyond_float || in_float_column(text).is_none();
        Decimal::parse(text).map_or(ColumnType::Text, |_| ColumnType::Decimal)
    }

    fn loose(&mut self, line: u64, text: &str) -> ColumnType {
        let text = &*self.policy.stripped(text);
        if text.is_empty() {
            ColumnType::Untyped
        } else if !self.policy.infer_types {
            ColumnType::Text
        } else if let Some(moment) = self.policy.formatted(text) {
            moment.kind
        } else if let Some(number) = number::integer(text.as_bytes()) {
            self.integer(number)
        } else if boolean(text.as_bytes()).is_some() {
            ColumnType::Boolean
        } else if let Some(moment) = moment::parse(text.as_bytes()).filter(|_| self.policy.infer_dates) {
            self.moment(line, text, moment)
        } else if self.numbers.observe(&self.policy, line, text) {
            ColumnType::Integer
        } else {
            ColumnType::Text
        }
    }

    fn moment(&mut self, line: u64, text: &str, moment: Moment) -> ColumnType {
        match moment.day {
            Day::Either { .. } if self.policy.order.is_some() => {
                moment.value(moment.kind, self.policy.order).map_or(ColumnType::Text, |_| moment.kind)
            }
            Day::Either { dmy, mdy, dotted } => {
                self.dmy &= dmy.is_some();
                self.mdy &= mdy.is_some();
                self.order_needed |= !dotted;
                self.first_ordered_date.get_or_insert_with(|| Example::new(line, text));
                moment.kind
            }
            Day::Certain(_) => moment.kind,
        }
    }

    pub fn proves_decimal_commas(&self) -> bool {
        self.kind != ColumnType::Text && self.numbers.proves_decimal_commas(&self.policy)
    }

    /// Another column of the file has decimal commas, so `1.500` no longer proves a decimal point.
    pub fn stand_beside_decimal_commas(&mut self) {
        self.numbers.is_beside_decimal_commas = true;
    }

    /// Dates with dots are read with the day first, unless their file proves otherwise as this one does.
    pub fn dots_with_month_first(&self) -> Option<&Example> {
        let is_so = self.kind.has_date() && self.mdy && !self.dmy && !self.order_needed;
        self.first_ordered_date.as_ref().filter(|_| is_so)
    }

    /// `column` is the type that the table has for it, if any. With `rescues`, that type stays.
    pub fn verdict(&self, column: Option<ColumnType>, rescues: bool) -> Verdict {
        let keeps_type =
            self.policy.declared.is_some() || (rescues && column.is_some_and(ColumnType::is_number));
        let numbers = self.numbers.verdict(&self.policy, column, keeps_type);
        let dated = |question| (question, self.first_ordered_date.clone().unwrap_or_default());
        let order = match (self.dmy, self.mdy) {
            (true, true) if self.order_needed => Err(dated(Question::DateOrder)),
            (true, true) => Ok(self.policy.order),
            (true, false) => Ok(Some(DateOrder::Dmy)),
            (false, true) => Ok(Some(DateOrder::Mdy)),
            (false, false) => Err(dated(Question::BothDateOrders)),
        };
        let open = numbers.as_ref().err().or(order.as_ref().err()).cloned();
        let (of_numbers, style) = numbers.unwrap_or((ColumnType::Text, Style::PLAIN));
        let kind = if open.is_some() { ColumnType::Text } else { self.kind.join(of_numbers) };
        let decides_type = self.kind != ColumnType::Text;
        Verdict {
            kind: column.map_or(kind, |column| self.policy.kind_in(column, kind)),
            reading: Reading { style, order: order.unwrap_or_default() },
            doubt: open.map(|(question, example)| Doubt { question, example, decides_type }),
            beyond_float: self.numbers.beyond_float,
        }
    }
}
