//! Every value that a batch can carry is stored exactly.

use blobsluice_model::file::Labels;
use blobsluice_model::types::ColumnType;
use chrono::Utc;
use strum::VariantArray;

use super::fake_decoder::FakeDecoder;
use super::files::{File, file, needs};
use crate::harness::{Engine, NULL, Pipeline};

/// Values at the edges of a type.
fn samples(kind: ColumnType) -> &'static [&'static str] {
    match kind {
        ColumnType::Untyped => &["", " "],
        ColumnType::Boolean => &["true", "false"],
        ColumnType::Integer => &["0", "-9223372036854775808", "9223372036854775807"],
        ColumnType::Decimal => &[
            "0",
            "-0.0001",
            "10000",
            "70000000000000000001",
            "-123456789012345678901234567890.123456789012345678901234567891",
        ],
        ColumnType::Float => {
            &["0.30000000000000004", "-1.7976931348623157e308", "5e-324", "NaN", "Infinity", "-Infinity"]
        }
        ColumnType::Date => &["0001-01-01", "1969-12-31", "2024-02-29", "9999-12-31"],
        ColumnType::Time => &["00:00:00", "23:59:59.999999"],
        ColumnType::Timestamp | ColumnType::TimestampTz => {
            &["0001-01-01 00:00:00", "1969-12-31 23:59:59.5", "9999-12-31 23:59:59.999999"]
        }
        ColumnType::Text => &["", " padded ", "007", "NULL", r"\N", "'\"\\ $1 ?", "tab\tand\r\nline", "é🦀"],
        ColumnType::Json => &["null", "[]", r#""é""#, r#"{"a":[1,{"b":9007199254740993}]}"#],
        ColumnType::Bytes => &[r"\x", r"\x00ff5c0a"],
    }
}

/// One spelling for a value, since each database prints it in its own way.
fn canonical(kind: ColumnType, text: &str) -> String {
    match (kind, text) {
        (_, NULL) => NULL.to_owned(),
        (ColumnType::Boolean, "t" | "1") => "true".to_owned(),
        (ColumnType::Boolean, "f" | "0") => "false".to_owned(),
        (ColumnType::Float, _) => format!("{:e}", text.parse::<f64>().unwrap()),
        (ColumnType::TimestampTz, _) => text.trim_end_matches("+00:00").trim_end_matches("+00").to_owned(),
        (ColumnType::Json, _) => text.parse::<serde_json::Value>().unwrap().to_string(),
        _ => text.to_owned(),
    }
}

pub fn every_type_comes_back_exactly(p: Pipeline) {
    let decoder = FakeDecoder::prepared(&p);
    for &kind in ColumnType::VARIANTS {
        let mut values = [samples(kind), &[NULL]].concat();
        if (p.db.engine, kind) == (Engine::MySql, ColumnType::Float) {
            // Its capacity has a decoder make bad rows of the others.
            values.retain(|value| *value == NULL || value.parse().is_ok_and(f64::is_finite));
        }
        let expected: Vec<_> = values.iter().map(|value| canonical(kind, value)).collect();
        let rows = values.iter().enumerate().map(|(key, value)| format!("{key}|{value}")).collect();
        let files = [File { rows, ..file("a.csv", &[]) }];
        // Rows go straight into a plain table, and through a staging table into a keyed one.
        for (name, key) in [("plain", Vec::new()), ("keyed", vec!["k".to_owned()])] {
            let mut needs = needs(&format!("k integer, v {kind}"));
            needs.key.name = format!("{name}_{kind}");
            needs.layout.key = key;
            let table = decoder.reshape(needs).unwrap();
            decoder.load(&table, &files);
            let stored = p.db.table(&table.name.to_string()).values("v");
            let stored: Vec<_> = stored.iter().map(|value| canonical(kind, value)).collect();
            assert_eq!(stored, expected, "{}", table.name);
        }
    }
}

pub fn our_own_columns_say_where_a_row_came_from(p: Pipeline) {
    let mut needs = needs("k integer");
    (needs.layout.version, needs.layout.metadata, needs.layout.tags) = (true, true, true);
    let (decoder, table) = FakeDecoder::with_table(&p, needs);
    let mut archive = file("in/a.zip", &["7", "8"]).in_member("x.csv").with_version("v1").modified_at(86_401);
    archive.labels = Labels { metadata: Some(r#"{"by":"me"}"#.to_owned()), tags: None };
    let day_before = Utc::now().date_naive().to_string();
    decoder.load(&table, &[archive]);

    let row = p.table().rows("__file __line __version __tags __metadata __modified_at __loaded_at").remove(1);
    assert_eq!(row[..4], ["in/a.zip!/x.csv", "2", "v1", NULL]);
    assert_eq!(canonical(ColumnType::Json, &row[4]), r#"{"by":"me"}"#);
    assert_eq!(canonical(ColumnType::TimestampTz, &row[5]), "1970-01-02 00:00:01");
    assert!(
        [day_before, Utc::now().date_naive().to_string()].iter().any(|day| row[6].starts_with(day)),
        "{row:?}"
    );
}
