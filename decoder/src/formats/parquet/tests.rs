use std::sync::Arc;

use arrow_array::builder::{Int32Builder, MapBuilder};
use arrow_array::types::{Int32Type, IntervalDayTime};
use arrow_array::*;
use parquet::arrow::ArrowWriter;
use parquet::data_type::{Int96, Int96Type};
use parquet::file::writer::SerializedFileWriter;
use parquet::schema::parser::parse_message_type;

use crate::testing::Fixture;

fn written(array: impl Array + 'static) -> Vec<u8> {
    let batch = RecordBatch::try_from_iter([("v", Arc::new(array) as ArrayRef)]).unwrap();
    let mut writer = ArrowWriter::try_new(Vec::new(), batch.schema(), None).unwrap();
    writer.write(&batch).unwrap();
    writer.into_inner().unwrap()
}

fn shown(array: impl Array + 'static) -> String {
    Fixture::rule("{format: parquet}").show("a.parquet", written(array))
}

#[test]
fn values_keep_their_declared_types() {
    let decimals = Decimal128Array::from(vec![-5, 12_345]).with_precision_and_scale(9, 3).unwrap();
    assert_eq!(shown(decimals), "v:decimal / 1: -0.005 / 2: 12.345");
    assert_eq!(shown(UInt64Array::from(vec![u64::MAX])), "v:decimal / 1: 18446744073709551615");
    assert_eq!(shown(LargeStringArray::from(vec!["12", "a\0"])), r#"v:text / 1: 12 / 2! {"v":"a\u0000"}"#);
    assert_eq!(shown(Float64Array::from(vec![None])), "v:float / 1: ∅");
    assert_eq!(shown(DurationMillisecondArray::from(vec![90_500])), "v:text / 1: PT90.5S");
    assert_eq!(shown(IntervalYearMonthArray::from(vec![14])), "v:text / 1: P14M0DT0S");
    assert_eq!(
        shown(IntervalDayTimeArray::from(vec![IntervalDayTime::new(2, 10_000)])),
        "v:text / 1: P0M2DT10S"
    );
    let times = TimestampMillisecondArray::from(vec![-1, i64::MAX]).with_timezone("+00:00");
    assert_eq!(
        shown(times),
        r#"v:timestamptz / 1: 1969-12-31 23:59:59.999+00 / 2! {"v":9223372036854775807}"#
    );
}

/// `load` compares runs with single rows.
#[test]
fn long_columns_with_nulls_come_whole() {
    let numbers = || (0..5000).map(|n| (n % 7 != 3).then_some(n - 100));
    let arrays: [ArrayRef; 9] = [
        Arc::new(Int32Array::from_iter(numbers())),
        Arc::new(Int64Array::from_iter(numbers().map(|n| n.map(i64::from)))),
        Arc::new(Float64Array::from_iter(numbers().map(|n| n.map(f64::from)))),
        Arc::new(BooleanArray::from_iter(numbers().map(|n| n.map(|n| n % 3 == 0)))),
        Arc::new(Date32Array::from_iter(numbers())),
        Arc::new(TimestampMillisecondArray::from_iter(numbers().map(|n| n.map(i64::from)))),
        Arc::new(TimestampMicrosecondArray::from_iter(numbers().map(|n| n.map(i64::from)))),
        Arc::new(TimestampNanosecondArray::from_iter(numbers().map(|n| n.map(i64::from)))),
        Arc::new(StringArray::from_iter(numbers().map(|n| n.map(|n| format!("é{n}"))))),
    ];
    for array in arrays {
        let loaded = Fixture::rule("{format: parquet}").load("a.parquet", written(array)).unwrap();
        assert!(loaded.rows.iter().map(|(_, values)| values.len()).eq(numbers().map(|n| n.iter().len())));
    }
}

#[test]
fn nested_values_are_json() {
    let list = ListArray::from_iter_primitive::<Int32Type, _, _>([Some(vec![Some(1), None]), None]);
    assert_eq!(shown(list), "v:json / 1: [1,null] / 2: ∅");
    let mut map = MapBuilder::new(None, Int32Builder::new(), Int32Builder::new());
    map.keys().append_value(1);
    map.values().append_value(2);
    map.append(true).unwrap();
    assert_eq!(shown(map.finish()), r#"v:json / 1: {"1":2}"#);
}

#[test]
fn int96_reaches_past_the_year_2262_and_warns_of_cut_digits() {
    let schema = Arc::new(parse_message_type("message m { required int96 v; }").unwrap());
    let mut writer = SerializedFileWriter::new(Vec::new(), schema, Arc::default()).unwrap();
    let mut group = writer.next_row_group().unwrap();
    let mut column = group.next_column().unwrap().unwrap();
    column.typed::<Int96Type>().write_batch(&[Int96::from(vec![1001, 0, 5_373_484])], None, None).unwrap();
    column.close().unwrap();
    group.close().unwrap();
    let loaded = Fixture::rule("{format: parquet}").load("a.parquet", writer.into_inner().unwrap()).unwrap();
    assert_eq!(loaded.rows[0].1[&0], "9999-12-31 00:00:00.000001");
    assert!(loaded.warnings.contains("microsecond"));
}

#[test]
fn a_suffix_that_names_the_inner_compression_is_no_fault() {
    for name in ["a.parquet.snappy", "a.parquet.gzip"] {
        assert_eq!(
            Fixture::rule("{format: parquet}").show(name, written(Int32Array::from(vec![1]))),
            "v:integer / 1: 1"
        );
    }
}

#[test]
fn the_rule_reads_bytes_and_strings_as_it_declares() {
    let shown = |keys: &str, content| {
        Fixture::rule(&format!("{{format: parquet, {keys}}}")).show("a.parquet", content)
    };
    let bytes = || written(BinaryArray::from_vec(vec!["\"né\"".as_bytes(), b"\xff"]));
    assert_eq!(shown("columns: {v: text}", bytes()), r#"v:text / 1: "né" / 2! {"v":"\\xff"}"#);
    assert_eq!(shown("columns: {v: json}", bytes()), r#"v:json / 1: "né" / 2! {"v":"\\xff"}"#);
    let strings = written(StringArray::from(vec!["1", "2", "N/A"]));
    assert_eq!(shown("null_values: [N/A], columns: {v: integer}", strings), "v:integer / 1: 1 / 2: 2 / 3: ∅");
    let numbers = written(Float64Array::from(vec![1.5, -999.0, f64::NAN]));
    assert_eq!(shown("null_values: ['-999', 'NaN']", numbers), "v:float / 1: 1.5 / 2: ∅ / 3: ∅");
    let times = written(TimestampMicrosecondArray::from(vec![0]));
    let zoned = shown("timezone: Asia/Tokyo, columns: {v: timestamptz}", times);
    assert_eq!(zoned, "v:timestamptz / 1: 1969-12-31 15:00:00+00");
}

#[test]
fn sparks_old_calendar_is_warned_of_where_it_matters() {
    let warnings = |key: &str, days: Vec<i32>| {
        let batch =
            RecordBatch::try_from_iter([("v", Arc::new(Date32Array::from(days)) as ArrayRef)]).unwrap();
        let mut writer = ArrowWriter::try_new(Vec::new(), batch.schema(), None).unwrap();
        writer
            .append_key_value_metadata(parquet::file::metadata::KeyValue::new(key.to_owned(), String::new()));
        writer.write(&batch).unwrap();
        Fixture::rule("{format: parquet}").load("a.parquet", writer.into_inner().unwrap()).unwrap().warnings
    };
    let symbol = "org.apache.spark.legacyDateTime";
    assert!(warnings(symbol, vec![0, 1, -354_280]).starts_with("line 3: `1000-01-06` in column v"));
    assert_eq!(warnings(symbol, vec![0, -100_000]), "");
    assert_eq!(warnings("other", vec![-354_280]), "");
}

#[test]
fn a_damaged_file_fails_and_never_panics() {
    let whole = written(StringArray::from(vec!["a", "b"]));
    for at in 1..whole.len() {
        assert!(Fixture::rule("{format: parquet}").load("a.parquet", &whole[..at]).is_err());
        let mut flipped = whole.clone();
        flipped[at] ^= 0x55;
        drop(Fixture::rule("{format: parquet}").load("a.parquet", flipped));
    }
}
