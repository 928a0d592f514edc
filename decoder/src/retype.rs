//! Reads a column's stored values as its declared type, for `retype`. No file is at hand to say how they are spelled, so
//! a value with two readings is refused unless the rule or the column's other values settle it.

use blobsluice_config::{ColumnRule, DateOrder, DecimalSeparator, Rule};
use blobsluice_model::decimal::Decimal;
use blobsluice_model::retype::ValueConverter;
use blobsluice_model::table::Table;
use blobsluice_model::types::ColumnType;

use crate::excerpt::excerpt;
use crate::formats::nulls::Nulls;
use crate::typing::{Converter, Policy, Value};

/// `rules` are those that feed the table's column at `position`, each with what it declares of it.
pub fn stored_value_converter(
    table: &Table,
    position: usize,
    kind: ColumnType,
    rules: &[(&Rule, ColumnRule)],
) -> Box<dyn ValueConverter> {
    let column = &table.columns[position];
    Box::new(StoredValues {
        name: column.name.clone(),
        from: column.kind,
        kind,
        may_have_casts: column.kind == ColumnType::Text && table.revision > 1,
        readers: rules.iter().map(|(rule, declared)| Reader::new(rule, Some(declared), kind)).collect(),
        plain: Reader::new(&Rule::default(), None, kind),
    })
}

/// The bytes of a value as a batch holds it.
type Read = Option<Vec<u8>>;

/// Reads by one rule. Where that leaves the decimal separator or the order of dates open, it tries both.
struct Reader {
    rule: Rule,
    policy: Policy,
    /// With a decimal point and the day first, and with a decimal comma and the month first.
    converters: [Converter; 2],
    /// Whether some value fits only the first, and whether some fits only the second.
    is_proven: [bool; 2],
    /// A value that fits both differently, and has been read by the first.
    open: Option<String>,
    /// Not all such values are dates with dots, which have the day first unless another proves otherwise.
    needs_proof: bool,
}

impl Reader {
    fn new(rule: &Rule, declared: Option<&ColumnRule>, kind: ColumnType) -> Self {
        let converters =
            [(DecimalSeparator::Point, DateOrder::Dmy), (DecimalSeparator::Comma, DateOrder::Mdy)].map(
                |(separator, order)| {
                    let has_formats = declared.is_some_and(|declared| !declared.formats.is_empty());
                    let settled = Rule {
                        decimal_separator: rule.decimal_separator.or(Some(separator)),
                        // Beside `formats`, only the rule itself may give an order.
                        date_order: rule.date_order.or((!has_formats).then_some(order)),
                        ..rule.clone()
                    };
                    let policy = Policy::new(&settled, declared, false).declaring(kind);
                    Converter::new(kind, policy.clone(), policy.first_reading())
                },
            );
        let policy = Policy::new(rule, declared, false).declaring(kind);
        Self { rule: rule.clone(), policy, converters, is_proven: [false; 2], open: None, needs_proof: false }
    }

    fn read(&mut self, text: &str) -> Read {
        match self.converters.each_mut().map(|converter| converter.read_alone(text)) {
            [Some(first), Some(second)] => {
                if first != second {
                    let is_dotted_date =
                        !self.converters[0].column.kind().is_number() && !text.contains(['/', '-']);
                    self.needs_proof |= !is_dotted_date;
                    self.open.get_or_insert_with(|| text.to_owned());
                }
                Some(first)
            }
            [first, second] => {
                self.is_proven =
                    [self.is_proven[0] || first.is_some(), self.is_proven[1] || second.is_some()];
                first.or(second)
            }
        }
    }

    /// The value that may have been misread, if there is one.
    fn unsettled(&self) -> Option<&String> {
        self.open.as_ref().filter(|_| self.is_proven[1] || (self.needs_proof && !self.is_proven[0]))
    }
}

struct StoredValues {
    name: String,
    from: ColumnType,
    kind: ColumnType,
    /// It may have been widened to text, and then has its earlier values as the Destination spells them.
    may_have_casts: bool,
    readers: Vec<Reader>,
    /// Its first converter reads that spelling.
    plain: Reader,
}

impl ValueConverter for StoredValues {
    fn kind(&self) -> ColumnType {
        self.kind
    }

    fn convert(&mut self, stored: &str) -> Result<Read, String> {
        let bytes = stored.strip_prefix(r"\x").and_then(|digits| hex::decode(digits).ok());
        match bytes {
            Some(bytes) if self.from == ColumnType::Bytes => {
                let text = String::from_utf8(bytes).ok().filter(|text| !text.contains('\0'));
                self.convert_text(&text.ok_or_else(|| {
                    format!("{} in column {} is not UTF-8 without NUL", excerpt(stored), self.name)
                })?)
            }
            Some(_) if self.kind == ColumnType::Bytes && self.may_have_casts => {
                Err(self.two_spellings(stored))
            }
            _ => self.convert_text(stored),
        }
    }

    fn finish(&self) -> Result<(), String> {
        let Some(open) = self.readers.iter().find_map(Reader::unsettled) else { return Ok(()) };
        let key = if self.kind.is_number() { "decimal_separator" } else { "date_order" };
        Err(format!("{} in column {} can be read in two ways, so set `{key}`", excerpt(open), self.name))
    }
}

impl StoredValues {
    fn convert_text(&mut self, stored: &str) -> Result<Read, String> {
        if self.readers.iter().any(|reader| Nulls::of(&reader.rule).has(stored)) {
            return Ok(None);
        } else if self.kind == ColumnType::Text {
            return Ok(Some(stored.into()));
        } else if stored.trim().is_empty() {
            return Ok(None);
        }
        // A date that was widened to a timestamp has gained a time.
        let text =
            stored.strip_suffix(" 00:00:00").filter(|_| self.kind == ColumnType::Date).unwrap_or(stored);
        let mut values = Vec::new();
        let stays_number = self.kind.is_number() && self.from.is_number();
        if stays_number
            || (self.kind.is_number() && self.may_have_casts && Decimal::parse(text.as_bytes()).is_some())
        {
            values.extend(self.plain.converters[0].read_alone(text));
        }
        if !stays_number {
            values.extend(self.readers.iter_mut().filter_map(|reader| reader.read(text)));
        }
        values.dedup();
        match values.len() {
            0 => Err(self.readers.first().unwrap_or(&self.plain).policy.unfit(
                Value::Loose(stored),
                &self.name,
                self.kind,
            )),
            1 => Ok(values.pop()),
            _ => Err(self.two_spellings(stored)),
        }
    }

    fn two_spellings(&self, text: &str) -> String {
        format!(
            "{} in column {} can be read in two ways, since its rows may be spelled in more than one",
            excerpt(text),
            self.name
        )
    }
}

#[cfg(test)]
mod tests {
    use blobsluice_config::Pipeline;
    use blobsluice_model::table::Column;

    use super::*;
    use ColumnType::{Bytes, Float, Integer, Text};

    /// The values in the `declared` type with spaces between, or the first reason. The table has this revision.
    fn converted(
        from: ColumnType,
        revision: u64,
        declared: &str,
        keys: &str,
        values: &str,
    ) -> Result<String, String> {
        let text = format!(
            "{{name: p, source: {{type: local, path: x}}, rules: [{{columns: {{n: {declared}}}, {keys}}}]}}"
        );
        let pipeline = Pipeline::parse(&text).unwrap();
        let rule = &pipeline.rules()[0];
        let columns = vec![Column { name: "n".into(), source: "n".into(), kind: from, takes_floats: false }];
        let (table, kind) =
            (Table { revision, columns, ..Table::default() }, ColumnType::from(rule.columns["n"]));
        let mut converter = stored_value_converter(&table, 0, kind, &[(rule, rule.columns["n"].into())]);
        let mut shown = Vec::new();
        for value in values.split(' ') {
            shown.push(match converter.convert(value)? {
                None => "NULL".to_owned(),
                Some(bytes) if kind.is_fixed_width() => {
                    Value::Fixed(kind, i64::from_le_bytes(bytes.try_into().unwrap())).spelled()
                }
                Some(bytes) => String::from_utf8(bytes).unwrap(),
            });
        }
        converter.finish().map(|()| shown.join(" "))
    }

    #[test]
    fn a_value_is_read_as_its_rule_or_its_column_says() {
        for (from, revision, declared, keys, values, read) in [
            (
                Text,
                2,
                "decimal",
                "decimal_separator: ',', null_values: [N/A]",
                "1.234,5 2.5 N/A",
                "1234.5 2.5 NULL",
            ),
            (Text, 1, "decimal", "decimal_separator: ','", "1.234 12.345.678", "1234 12345678"),
            (Text, 2, "decimal", "", "1.234 2.5", "1.234 2.5"),
            (Float, 2, "decimal", "decimal_separator: ','", "1.234", "1.234"),
            (Text, 1, "date", "", "03/04/2026 27/10/2026", "2026-04-03 2026-10-27"),
            (Text, 1, "date", "", "03.04.2026", "2026-04-03"),
            (Bytes, 1, "text", "", r"\x68656c6c6f", "hello"),
            (Integer, 1, "text", "null_values: ['-999']", "-999 1", "NULL 1"),
        ] {
            assert_eq!(converted(from, revision, declared, keys, values).as_deref(), Ok(read), "{values}");
        }
    }

    #[test]
    fn a_value_with_two_readings_is_refused() {
        for (revision, declared, keys, values, advice) in [
            (1, "decimal", "", "1,234", "`decimal_separator`"),
            (1, "decimal", "", "1.234 2.5 12.345.678", "`decimal_separator`"),
            (1, "date", "", "03.04.2026 10.27.2026", "`date_order`"),
            (1, "date", "", "03/04/2026", "`date_order`"),
            (2, "decimal", "decimal_separator: ','", "1.234", "more than one"),
            (2, "bytes", "", r"\x68", "more than one"),
        ] {
            let reason = converted(Text, revision, declared, keys, values).unwrap_err();
            assert!(
                reason.contains(values.split(' ').next().unwrap().trim_start_matches('\\'))
                    && reason.contains(advice),
                "{reason}"
            );
        }
    }
}
