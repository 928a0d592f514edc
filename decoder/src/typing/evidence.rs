//! What the values of one column of one file prove: its type, and how it spells numbers and dates.

use blobsluice_config::DateOrder;
use blobsluice_model::decimal::Decimal;
use blobsluice_model::types::ColumnType;

use super::moment::{self, Day, Moment};
use super::number::{self, Style};
use super::{Policy, Reading, Value, boolean, trimmed};

pub struct Evidence {
    policy: Policy,
    /// The join of the values' types, where every number in loose text counts as an integer.
    kind: ColumnType,
    /// For each style, the join of the numbers' types. `None` once a number cannot be read in it.
    numbers: [Option<ColumnType>; 4],
    /// Some number has both marks, as `1.234,5` has.
    grouping_proved: bool,
    points_may_group: bool,
    dmy: bool,
    mdy: bool,
    /// Some date depends on the order, and has no dots.
    order_needed: bool,
    first_marked_number: Option<(u64, String)>,
    first_ordered_date: Option<(u64, String)>,
    scratch: Vec<u8>,
}

/// A spelling that the values leave open.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Doubt {
    pub line: u64,
    pub example: String,
    pub of_dates: bool,
    /// The values prove both readings, rather than neither.
    pub mixed: bool,
    /// The column holds nothing else that would make it text.
    pub decides_type: bool,
}

impl Doubt {
    pub fn cause(&self, column: &str) -> String {
        let example = &self.example;
        match (self.of_dates, self.mixed) {
            (true, false) => format!("`{example}` in column {column} could have the day or the month first"),
            (true, true) => format!("column {column} has dates with the day first and with the month first"),
            (false, false) => {
                format!("`{example}` in column {column} could have a decimal or a thousands mark")
            }
            (false, true) => {
                format!("column {column} has numbers with a decimal comma and with a decimal point")
            }
        }
    }

    pub fn remedy(&self) -> &'static str {
        match (self.of_dates, self.mixed) {
            (true, false) => "set `date_order` to `dmy` or `mdy`",
            (true, true) => {
                "mend the file, or set `date_order` and declare the type in `columns`, which rejects the others"
            }
            (false, false) => "set `decimal_separator` to `.` or `,`",
            (false, true) => {
                "mend the file, or set `decimal_separator` and declare the type in `columns`, which rejects the others"
            }
        }
    }

    /// Whether a column of this type needs the doubt settled.
    pub fn concerns(&self, kind: ColumnType) -> bool {
        if self.of_dates { kind.has_date() } else { kind.is_number() }
    }
}

impl Evidence {
    /// `kind` is the type that the file itself gives the field, if any.
    pub fn new(policy: Policy, kind: ColumnType) -> Self {
        Self {
            policy,
            kind,
            numbers: Style::ALL.map(|style| policy.styles.contains(&style).then_some(ColumnType::Untyped)),
            grouping_proved: policy.styles.len() == 1,
            points_may_group: false,
            dmy: true,
            mdy: true,
            order_needed: false,
            first_marked_number: None,
            first_ordered_date: None,
            scratch: Vec::new(),
        }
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
            Value::Number(text) if number::integer(text.as_bytes()).is_some() => ColumnType::Integer,
            Value::Number(text) | Value::Decimal(text) => {
                Decimal::parse(text.as_bytes()).map_or(ColumnType::Text, |_| ColumnType::Decimal)
            }
            Value::Fixed(kind, _) => kind,
            Value::Json(_) => ColumnType::Json,
            Value::Bytes(_) => ColumnType::Bytes,
        };
        self.kind = self.kind.join(kind);
    }

    fn loose(&mut self, line: u64, text: &str) -> ColumnType {
        let bytes = trimmed(text);
        if bytes.is_empty() {
            ColumnType::Untyped
        } else if !self.policy.infer_types {
            ColumnType::Text
        } else if number::integer(bytes).is_some() {
            ColumnType::Integer
        } else if boolean(bytes).is_some() {
            ColumnType::Boolean
        } else if let Some(moment) = moment::parse(bytes).filter(|_| self.policy.infer_dates) {
            self.moment(line, text, moment)
        } else {
            self.number(line, text)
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
                self.first_ordered_date.get_or_insert_with(|| (line, text.trim().to_owned()));
                moment.kind
            }
            Day::Certain(_) => moment.kind,
        }
    }

    fn number(&mut self, line: u64, text: &str) -> ColumnType {
        let (bytes, declared) = (trimmed(text), self.policy.declared.is_some());
        let mut found = [None; 4];
        for &style in self.policy.styles {
            found[style as usize] = number::kind(bytes, style, declared, &mut self.scratch);
        }
        if found == [None; 4] {
            return ColumnType::Text;
        }
        for (so_far, found) in self.numbers.iter_mut().zip(found) {
            *so_far = so_far.zip(found).map(|(so_far, found)| so_far.join(found));
        }
        if found[Style::Point as usize].is_none() {
            self.grouping_proved |= bytes.contains(&b'.') && bytes.contains(&b',');
        }
        if found[Style::Point as usize].is_none() || found[Style::GroupedComma as usize].is_some() {
            self.first_marked_number.get_or_insert_with(|| (line, text.trim().to_owned()));
        }
        ColumnType::Integer
    }

    pub fn proves_decimal_commas(&self) -> bool {
        self.kind != ColumnType::Text && matches!(self.style(), Some(Style::Comma | Style::GroupedComma))
    }

    /// Another column of the file has decimal commas, so `1.500` no longer proves a decimal point.
    pub fn stand_beside_decimal_commas(&mut self) {
        self.points_may_group = true;
    }

    /// Dates with dots are read with the day first, unless their file proves otherwise as this one does.
    pub fn has_dots_and_month_first(&self) -> bool {
        self.kind.has_date() && self.mdy && !self.dmy && !self.order_needed
    }

    /// The type of the column in a new table, how to read it, and what stays in doubt.
    pub fn verdict(&self) -> (ColumnType, Reading, Option<Doubt>) {
        let style = self.style();
        let order = match (self.dmy, self.mdy) {
            (true, true) => (!self.order_needed).then_some(self.policy.order),
            (true, false) => Some(Some(DateOrder::Dmy)),
            (false, true) => Some(Some(DateOrder::Mdy)),
            (false, false) => None,
        };
        let doubt = |example: &Option<(u64, String)>, of_dates, mixed| {
            let (line, example) = example.clone().unwrap_or_default();
            Doubt { line, example, of_dates, mixed, decides_type: self.kind != ColumnType::Text }
        };
        let doubt = match (style, order) {
            (None, _) => Some(doubt(&self.first_marked_number, false, self.numbers == [None; 4])),
            (_, None) => Some(doubt(&self.first_ordered_date, true, !self.dmy)),
            _ => None,
        };
        let numbers = style.and_then(|style| self.numbers[style as usize]).filter(|_| doubt.is_none());
        let reading = Reading { style: style.unwrap_or_default(), order: order.flatten() };
        (self.kind.join(numbers.unwrap_or(ColumnType::Text)), reading, doubt)
    }

    fn style(&self) -> Option<Style> {
        match self.numbers {
            [Some(ColumnType::Decimal), _, _, Some(ColumnType::Integer)] if self.points_may_group => None,
            [Some(_), ..] => Some(Style::Point),
            [_, Some(_), None, _] => Some(Style::Comma),
            [_, None, Some(_), None] if self.grouping_proved => Some(Style::GroupedPoint),
            [_, None, None, Some(_)] if self.grouping_proved => Some(Style::GroupedComma),
            _ => None,
        }
    }
}
