//! Reads a column's stored values as its declared type, for `retype`. No file is at hand to say how they are spelled, so
//! a value that has two readings is refused.

use blobsluice_config::{ColumnRule, DecimalSeparator, Rule};
use blobsluice_model::decimal::Decimal;
use blobsluice_model::retype::ValueConverter;
use blobsluice_model::table::Column;
use blobsluice_model::types::ColumnType;

use crate::excerpt::excerpt;
use crate::formats::nulls::Nulls;
use crate::typing::{Converter, Policy, Value, has_two_readings};

/// `rules` are those that feed the column, each with what it declares of it.
pub fn stored_value_converter(
    column: &Column,
    kind: ColumnType,
    rules: &[(&Rule, ColumnRule)],
) -> Box<dyn ValueConverter> {
    let reader = |rule: &Rule, declared: Option<&ColumnRule>| {
        let policy = Policy::new(rule, declared, false).declaring(kind);
        Reader {
            rule: rule.clone(),
            converter: Converter::new(kind, policy.clone(), policy.first_reading()),
            policy,
        }
    };
    let plain = Rule { decimal_separator: Some(DecimalSeparator::Point), ..Rule::default() };
    Box::new(StoredValues {
        column: column.clone(),
        kind,
        readers: rules.iter().map(|(rule, declared)| reader(rule, Some(declared))).collect(),
        plain: reader(&plain, None),
        has_decimal_comma: false,
        open_point: None,
    })
}

struct Reader {
    rule: Rule,
    policy: Policy,
    converter: Converter,
}

struct StoredValues {
    column: Column,
    kind: ColumnType,
    readers: Vec<Reader>,
    /// Reads numbers as a Destination spells them. A text column has such from before it was widened.
    plain: Reader,
    has_decimal_comma: bool,
    /// A value such as `1.234`, which was read with a decimal point.
    open_point: Option<String>,
}

impl ValueConverter for StoredValues {
    fn kind(&self) -> ColumnType {
        self.kind
    }

    fn convert(&mut self, stored: &str) -> Result<Option<Vec<u8>>, String> {
        if self.kind == ColumnType::Text {
            return Ok(Some(stored.into()));
        }
        if stored.trim().is_empty() || self.readers.iter().any(|reader| Nulls::of(&reader.rule).has(stored)) {
            return Ok(None);
        }
        // A date that was widened to a timestamp has gained a time.
        let text =
            stored.strip_suffix(" 00:00:00").filter(|_| self.kind == ColumnType::Date).unwrap_or(stored);
        let mut values = Vec::new();
        let were_numbers = self.column.kind.is_number();
        if self.kind.is_number() && (were_numbers || Decimal::parse(text.as_bytes()).is_some()) {
            values.extend(self.plain.converter.read_alone(text));
        }
        if !(self.kind.is_number() && were_numbers) {
            self.require_one_separator(text)?;
            values.extend(self.readers.iter_mut().filter_map(|reader| reader.converter.read_alone(text)));
        }
        values.dedup();
        match values.len() {
            0 => Err(self.readers.first().unwrap_or(&self.plain).policy.unfit(
                Value::Loose(stored),
                &self.column.name,
                self.kind,
            )),
            1 => Ok(values.pop()),
            _ => Err(self.two_readings(stored, "since the column holds more than one spelling")),
        }
    }
}

impl StoredValues {
    /// Where no rule says which separator is the decimal one, the column's values must.
    fn require_one_separator(&mut self, text: &str) -> Result<(), String> {
        if !self.kind.is_number() || self.readers.iter().all(|reader| reader.rule.decimal_separator.is_some())
        {
            return Ok(());
        }
        let bare: String = text.chars().filter(|it| it.is_ascii_digit() || ".,".contains(*it)).collect();
        let advice = "so set `decimal_separator`";
        match (has_two_readings(&bare), bare.contains(',')) {
            (true, true) => return Err(self.two_readings(text, advice)),
            (true, false) => self.open_point = Some(text.to_owned()),
            (false, has_comma) => {
                self.has_decimal_comma |= has_comma && self.plain.converter.read_alone(&bare).is_none()
            }
        }
        match &self.open_point {
            Some(open) if self.has_decimal_comma => Err(self.two_readings(open, advice)),
            _ => Ok(()),
        }
    }

    fn two_readings(&self, text: &str, why: &str) -> String {
        format!("{} in column {} can be read in two ways, {why}", excerpt(text), self.column.name)
    }
}

#[cfg(test)]
mod tests {
    use blobsluice_config::Pipeline;

    use super::*;

    /// The values as decimals, or the first reason.
    fn decimals(from: ColumnType, keys: &str, values: &[&str]) -> Result<Vec<Option<String>>, String> {
        let text = format!(
            "{{name: p, source: {{type: local, path: x}}, rules: [{{columns: {{n: decimal}}, {keys}}}]}}"
        );
        let pipeline = Pipeline::parse(&text).unwrap();
        let rule = &pipeline.rules()[0];
        let column = Column { name: "n".into(), source: "n".into(), kind: from, takes_floats: false };
        let declared = rule.columns["n"].into();
        let mut converter = stored_value_converter(&column, ColumnType::Decimal, &[(rule, declared)]);
        values
            .iter()
            .map(|value| Ok(converter.convert(value)?.map(|it| String::from_utf8(it).unwrap())))
            .collect()
    }

    #[test]
    fn text_is_read_as_its_rule_says() {
        let read = decimals(
            ColumnType::Text,
            "decimal_separator: ',', null_values: [N/A]",
            &["1.234,5", "2.5", "N/A", " "],
        );
        assert_eq!(read.unwrap(), [Some("1234.5".into()), Some("2.5".into()), None, None]);
        assert_eq!(
            decimals(ColumnType::Float, "decimal_separator: ','", &["1.234"]).unwrap(),
            [Some("1.234".into())]
        );
    }

    #[test]
    fn a_value_with_two_readings_is_refused() {
        for (keys, values) in
            [("", &["1,234"][..]), ("", &["1.234", "2,5"]), ("decimal_separator: ','", &["1.234"])]
        {
            let reason = decimals(ColumnType::Text, keys, values).unwrap_err();
            assert!(reason.contains("234") && reason.contains("two ways"), "{reason}");
        }
    }
}
