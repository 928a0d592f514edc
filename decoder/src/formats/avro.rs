//! Avro container files.

use std::fmt::Display;

use apache_avro::schema::{NamesRef, ResolvedSchema, Schema};
use apache_avro::types::Value as Datum;
use blobsluice_config::Format;
use blobsluice_model::Fault;
use blobsluice_model::types::ColumnType::{
    self, Boolean, Date, Float, Integer, Time, Timestamp, TimestampTz,
};
use num_bigint::BigInt;

use super::reader::{Reader, not_in_format};
use super::row::{Row, duration, scaled, write_array, write_object};
use super::spark;
use crate::halt::Halt;
use crate::sink::Sink;
use crate::typing::Value;
use crate::unpack::{Content, Tracked};

/// A block is unpacked whole. Writers close one at about 64 KiB, or after one large record.
const LARGEST_BLOCK: usize = 260 << 20;
const MILLI: i64 = 1_000_000;
const MICRO: i64 = 1000;

pub struct Avro;

impl Reader for Avro {
    fn read(&self, content: Content<'_>, sink: &mut Sink) -> Result<(), Halt> {
        if content.start.is_empty() {
            return Ok(());
        } else if content.start.len() >= 3 && !content.start.starts_with(b"Obj") {
            return Err(not_in_format(Format::Avro).into());
        }
        apache_avro::util::max_allocation_bytes(LARGEST_BLOCK);
        let bytes = Tracked::new(content.stream());
        let seen = bytes.seen.clone();
        let mut records = apache_avro::Reader::new(bytes).map_err(damaged)?;
        let has_old_calendar =
            spark::has_old_calendar(|key| records.user_metadata().get(key).map(Vec::as_slice));
        let schema = records.writer_schema().clone();
        let resolved = ResolvedSchema::new(&schema).map_err(damaged)?;
        let types = Types(resolved.get_names());
        let fields = match &schema {
            Schema::Record(record) => {
                record.fields.iter().map(|field| (field.name.as_str(), &field.schema)).collect()
            }
            other => vec![("value", other)],
        };
        for (name, schema) in &fields {
            sink.field(name, types.kind(schema))?;
        }
        let (mut row, mut count) = (Row::new(has_old_calendar), 0);
        loop {
            let before = seen.get().bytes;
            // The library reports an end at an empty block too, and where a block's length is cut.
            let values = match (records.next().transpose().map_err(damaged)?, &schema) {
                (None, _) if seen.get().bytes == before => return Ok(()),
                (None, _) if seen.get().end => return Err(damaged("it ends inside a block").into()),
                (None, _) => continue,
                (Some(Datum::Record(values)), Schema::Record(_)) => values,
                (Some(other), _) => vec![(String::new(), other)],
            };
            for (field, ((_, schema), (_, datum))) in fields.iter().zip(&values).enumerate() {
                let (schema, datum) = types.settle(schema, datum);
                let mut text = String::new();
                match scalar(schema, datum, &mut row, &mut text) {
                    Some(value) => row.push(field, value),
                    None => row.push_json(field, |row, out| types.write_json(schema, datum, row, out)),
                }
            }
            count += 1;
            row.send(sink, count, None)?;
        }
    }
}

fn damaged(error: impl Display) -> Fault {
    Fault::bad_file(
        format!("the Avro file is damaged or cut short: {error}"),
        "ask for it to be sent again; if one of its blocks is past 260 MiB, with smaller blocks",
    )
}

struct Types<'a>(&'a NamesRef<'a>);

impl<'a> Types<'a> {
    fn named(&self, schema: &'a Schema) -> &'a Schema {
        if let Schema::Ref { name } = schema { self.0.get(name).unwrap_or(&schema) } else { schema }
    }

    fn kind(&self, schema: &'a Schema) -> ColumnType {
        match self.named(schema) {
            Schema::Null | Schema::Ref { .. } => ColumnType::Untyped,
            Schema::Boolean => Boolean,
            Schema::Int | Schema::Long => Integer,
            Schema::Float | Schema::Double => Float,
            Schema::Bytes | Schema::Fixed(_) => ColumnType::Bytes,
            Schema::String | Schema::Enum(_) | Schema::Uuid(_) | Schema::Duration(_) => ColumnType::Text,
            Schema::Array(_) | Schema::Map(_) | Schema::Record(_) => ColumnType::Json,
            Schema::Decimal(_) | Schema::BigDecimal => ColumnType::Decimal,
            Schema::Date => Date,
            Schema::TimeMillis | Schema::TimeMicros => Time,
            Schema::TimestampMillis | Schema::TimestampMicros | Schema::TimestampNanos => TimestampTz,
            Schema::LocalTimestampMillis | Schema::LocalTimestampMicros | Schema::LocalTimestampNanos => {
                Timestamp
            }
            Schema::Union(union) => {
                union.variants().iter().fold(ColumnType::Untyped, |all, it| all.join(self.kind(it)))
            }
        }
    }

    /// Follows references and unions to the branch that the datum took.
    fn settle<'d>(&self, schema: &'a Schema, datum: &'d Datum) -> (&'a Schema, &'d Datum) {
        match (self.named(schema), datum) {
            (Schema::Union(union), Datum::Union(branch, inner)) => {
                self.settle(&union.variants()[*branch as usize], inner)
            }
            settled => settled,
        }
    }

    fn write_json(&self, schema: &'a Schema, datum: &Datum, row: &mut Row, out: &mut Vec<u8>) {
        match self.settle(schema, datum) {
            (Schema::Array(array), Datum::Array(items)) => {
                write_array(out, items, |out, item| self.write_json(&array.items, item, row, out));
            }
            (Schema::Map(map), Datum::Map(entries)) => {
                let sorted = std::collections::BTreeMap::from_iter(entries);
                write_object(out, sorted, |out, value| self.write_json(&map.types, value, row, out));
            }
            (Schema::Record(record), Datum::Record(values)) => {
                let entries =
                    record.fields.iter().zip(values).map(|(field, (name, value))| (name, (field, value)));
                write_object(out, entries, |out, (field, value)| {
                    self.write_json(&field.schema, value, row, out)
                });
            }
            (schema, datum) => {
                scalar(schema, datum, row, &mut String::new()).unwrap_or(Value::Null).write_json(out)
            }
        }
    }
}

/// `None` for a nested value. `text` holds what has to be spelled out.
fn scalar<'a>(schema: &Schema, datum: &'a Datum, row: &mut Row, text: &'a mut String) -> Option<Value<'a>> {
    let float = |value: f64| Value::Fixed(Float, value.to_bits().cast_signed());
    Some(match datum {
        Datum::Null => Value::Null,
        Datum::Boolean(value) => Value::Fixed(Boolean, (*value).into()),
        Datum::Int(value) => Value::Fixed(Integer, (*value).into()),
        Datum::Long(value) => Value::Fixed(Integer, *value),
        Datum::Float(value) => float((*value).into()),
        Datum::Double(value) => float(*value),
        Datum::Bytes(bytes) | Datum::Fixed(_, bytes) => Value::Bytes(bytes),
        Datum::String(text) | Datum::Enum(_, text) => Value::Text(text),
        Datum::Date(days) => row.moment(Date, (*days).into(), 86_400_000 * MILLI),
        Datum::TimeMillis(count) => row.moment(Time, (*count).into(), MILLI),
        Datum::TimeMicros(count) => row.moment(Time, *count, MICRO),
        Datum::TimestampMillis(count) => row.moment(TimestampTz, *count, MILLI),
        Datum::TimestampMicros(count) => row.moment(TimestampTz, *count, MICRO),
        Datum::TimestampNanos(count) => row.moment(TimestampTz, *count, 1),
        Datum::LocalTimestampMillis(count) => row.moment(Timestamp, *count, MILLI),
        Datum::LocalTimestampMicros(count) => row.moment(Timestamp, *count, MICRO),
        Datum::LocalTimestampNanos(count) => row.moment(Timestamp, *count, 1),
        Datum::Decimal(unscaled) => {
            let Schema::Decimal(decimal) = schema else { return None };
            let bytes = Vec::try_from(unscaled).ok()?;
            *text = scaled(&BigInt::from_signed_bytes_be(&bytes).to_string(), decimal.scale as i64);
            Value::Decimal(text)
        }
        Datum::BigDecimal(decimal) => {
            let (unscaled, scale) = decimal.as_bigint_and_exponent();
            *text = scaled(&unscaled.to_string(), scale);
            Value::Decimal(text)
        }
        Datum::Uuid(uuid) => {
            *text = uuid.to_string();
            Value::Text(text)
        }
        Datum::Duration(span) => {
            let [months, days, millis] =
                [span.months().into(), span.days().into(), span.millis().into()].map(|it: u32| i64::from(it));
            *text = duration(months, days, (millis * MILLI).into());
            Value::Text(text)
        }
        Datum::Union(..) | Datum::Array(_) | Datum::Map(_) | Datum::Record(_) => return None,
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::Fixture;

    const SCHEMA: &str = r#"{"type": "record", "name": "r", "fields": [
        {"name": "either", "type": ["null", "long", "string"]},
        {"name": "price", "type": {"type": "fixed", "name": "money", "size": 2, "logicalType": "decimal", "precision": 4, "scale": 2}},
        {"name": "prices", "type": {"type": "array", "items": "money"}},
        {"name": "at", "type": {"type": "long", "logicalType": "timestamp-millis"}}
    ]}"#;

    /// With a block for each record.
    fn written(records: usize) -> Vec<u8> {
        let schema = Schema::parse_str(SCHEMA).unwrap();
        let mut writer = apache_avro::Writer::builder()
            .schema(&schema)
            .writer(Vec::new())
            .marker([7; 16])
            .build()
            .unwrap();
        let money = || Datum::Decimal(apache_avro::Decimal::new([0xff, 0x6a]).unwrap());
        for _ in 0..records {
            let values = [
                ("either", Datum::Union(1, Datum::Long(5).into())),
                ("price", money()),
                ("prices", Datum::Array(vec![money()])),
                ("at", Datum::TimestampMillis(1500)),
            ];
            writer
                .append_value(Datum::Record(values.map(|(name, value)| (name.to_owned(), value)).into()))
                .unwrap();
            writer.flush().unwrap();
        }
        writer.into_inner().unwrap()
    }

    fn shown(content: &[u8]) -> String {
        Fixture::rule("{format: avro}").show("a.avro", content)
    }

    #[test]
    fn unions_and_logical_types_are_exact() {
        let expected = "either:text price:decimal prices:json at:timestamptz / 1: 5|-1.50|[-1.50]|1970-01-01 00:00:01.5+00";
        assert_eq!(shown(&written(1)), expected);
    }

    #[test]
    fn an_empty_block_is_not_the_end_and_a_cut_block_is_a_failure() {
        let (one, two) = (written(1).len(), written(2));
        assert_eq!(shown(&[&two[..one], &[0, 0], &[7; 16], &two[one..]].concat()), shown(&two));
        assert!((one + 1..two.len()).all(|at| shown(&two[..at]).starts_with("failed")));
        assert!(shown(&[&two[..], &[0x80]].concat()).starts_with("failed"));
    }
}
