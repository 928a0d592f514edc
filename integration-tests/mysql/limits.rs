//! What the servers cannot hold is a bad row or a bad file with a reason, and all else is exact.

use serde_json::json;

use super::{assert_nothing_is_pending, reasons, user};
use crate::conformance::fake_decoder::FakeDecoder;
use crate::conformance::files::{file, needs};
use crate::harness::{MySql, Pipeline};

#[test]
fn a_value_beyond_its_type_is_a_bad_row_and_the_largest_are_exact() {
    let mut p = Pipeline::mysql();
    p.rule(json!({"columns": {"n": "decimal", "f": "float"}}));
    let (largest, smallest) =
        (format!("-{}.{}", "9".repeat(35), "9".repeat(30)), format!("0.{}1", "0".repeat(29)));
    let padded = format!("1.5{}", "0".repeat(40));
    p.load(
        "a.csv",
        format!("n,f\n{largest},1e308\n{smallest},0\n{padded},0\n1e35,0\n1e-31,0\n1,NaN\n1,-Infinity\n"),
    );
    assert_eq!(p.table().values("n"), [&largest, &smallest, "1.5"]);
    let reasons = reasons(&p);
    assert_eq!(reasons.len(), 4);
    assert!(
        reasons[..2].iter().all(|it| it.contains("value of n") && it.contains("35 digits")),
        "{reasons:?}"
    );
    assert!(reasons[2..].iter().all(|it| it.contains("value of f") && it.contains("NaN")), "{reasons:?}");
    p.call(&["verify", "--deep"]).expect(0);
}

#[test]
fn floats_become_decimals_and_texts_with_all_their_digits() {
    let p = Pipeline::mysql();
    let (decoder, table) = FakeDecoder::with_table(&p, needs("a float, b float"));
    let mut rng = crate::harness::seeded();
    let floats: Vec<_> = (0..500).map(|_| (rng.f64() - 0.5) * 10_f64.powi(rng.i32(-10..25))).collect();
    let mut rows = file("a.csv", &[]);
    rows.rows = floats.iter().map(|float| format!("{float:e}|{float:e}")).collect();
    decoder.load(&table, &[rows]);
    let mut wider = needs("a decimal, b text");
    wider.headers[0][0].beyond_float = true;
    decoder.reshape(wider).unwrap();
    assert_eq!(p.table().types(), [["a", "decimal"], ["b", "longtext"]]);
    for (row, float) in p.table().rows("a b").iter().zip(&floats) {
        assert!(row.iter().all(|text| text.parse() == Ok(*float)), "{row:?} for {float}");
    }
}

#[test]
fn a_stored_float_that_no_decimal_holds_stops_the_widening() {
    for float in ["1e-40", "1e40"] {
        let p = Pipeline::mysql();
        let (decoder, table) = FakeDecoder::with_table(&p, needs("a float"));
        decoder.load(&table, &[file("a.csv", &[float])]);
        let mut wider = needs("a decimal");
        wider.headers[0][0].beyond_float = true;
        let fault = decoder.reshape(wider).unwrap_err();
        assert!(fault.cause.contains("does not fit its new columns"), "{fault}");
        assert_eq!(p.table().values("a"), [float]);
    }
}

#[test]
fn a_long_key_is_whole_or_a_bad_row() {
    let mut p = Pipeline::mysql();
    p.rule(json!({"key": "k"}));
    let start = "🦀".repeat(759);
    p.load("a.csv", format!("k\n{start}a\n{start}b\n{start}ab\n"));
    assert_eq!(p.table().values("k"), [format!("{start}a"), format!("{start}b")]);
    assert!(reasons(&p)[0].contains("has 761 characters, and the Destination has room for 760"));
}

#[test]
fn long_paths_that_differ_only_at_their_end_stay_apart() {
    let mut p = Pipeline::mysql();
    p.config["deleted_files"] = json!("remove");
    p.config["rules"] =
        json!([{"folder": "plain", "nested": true}, {"folder": "keyed", "nested": true, "key": "k"}]);
    let folders = format!("{}/", "é".repeat(120)).repeat(10);
    let put = |name: &str, k: u32| {
        ["plain", "keyed"]
            .iter()
            .for_each(|top| p.put(&format!("{top}/{folders}{name}"), format!("k,v\n{k},1\nx,y,z\n")));
    };
    (1..).zip(["a.csv", "A.csv", "á.csv", "a .csv"]).for_each(|(k, name)| put(name, k));
    p.sync();
    put("a.csv", 5);
    p.remove(&format!("plain/{folders}A.csv"));
    p.sync();
    for words in [&["verify", "--deep"][..], &["resync", "--rebuild", "--force"], &["verify", "--deep"]] {
        assert_eq!(p.db.table("plain.plain_csv").select("k", "order by k").concat(), ["3", "4", "5"]);
        p.call(words).expect(0);
    }
    assert_eq!(p.db.table("keyed.keyed_csv").select("k", "order by k").concat(), ["2", "3", "4", "5"]);
    assert_eq!(p.rejects().len(), 7);
}

#[test]
fn long_and_rare_names_work() {
    let mut p = Pipeline::mysql();
    let (schema, table, long) = ("s".repeat(60), "t".repeat(60), "c".repeat(63));
    p.config["rules"] = json!([
        {"folder": "a", "schema": schema, "table": format!("{table}a")},
        {"folder": "b", "schema": schema, "table": format!("{table}b")},
        {"folder": "c", "schema": "𠮷", "table": "野家", "key": "𠮷田"},
    ]);
    for value in ["1", "x"] {
        for folder in ["a", "b", "c"] {
            p.put(&format!("{folder}/{value}.csv"), format!("𠮷田,e,é,{long}\n{value},{value},2,3\n"));
        }
        assert_eq!(p.sync()["rows_loaded"], 3);
    }
    assert_eq!(p.db.tables().len(), 3);
    p.call(&["verify", "--deep"]).expect(0);
}

fn wide(count: usize, rows: &[&str]) -> String {
    let header: Vec<_> = (0..count).map(|column| format!("c{column}")).collect();
    rows.iter().fold(header.join(",") + "\n", |text, value| text + &vec![*value; count].join(",") + "\n")
}

#[test]
fn a_row_too_large_for_a_page_is_a_bad_row_and_too_many_columns_fail_their_file() {
    let p = Pipeline::mysql();
    p.put("a.csv", wide(600, &["short", &"x".repeat(30), "short too"]));
    if !MySql::is_mariadb() {
        p.failing_sync().mentions(&["a.csv", "SESSION_VARIABLES_ADMIN"]);
        p.db.query(&format!("grant SESSION_VARIABLES_ADMIN on *.* to {}", user(&p)));
    }
    p.sync();
    assert_eq!(p.table().values("c599"), ["short", "short too"]);
    assert!(reasons(&p)[0].contains("InnoDB has room for 8126"));

    p.put("b.csv", wide(1100, &["1"]));
    p.put("c.csv", wide(600, &["last"]));
    p.failing_sync().mentions(&["b.csv", "would need 1100 columns"]);
    assert_eq!((p.table().count(), p.table().columns().len()), (3, 600));
    p.remove("b.csv");
    p.sync();
    assert_nothing_is_pending(&p);
}

#[test]
fn retype_changes_nothing_if_a_value_is_beyond_its_new_type() {
    let mut p = Pipeline::mysql();
    let long = format!("0.{}", "1".repeat(31));
    p.rule(json!({"columns": {"n": "text"}}));
    p.load("a.csv", format!("n\n1\n{long}\n"));
    p.rule(json!({"columns": {"n": "decimal"}}));
    p.call(&["retype", "--table", "root_csv"]).expect(1).mentions(&["line 3 of a.csv", &long, "30 after"]);
    assert_eq!(p.table().values("n"), ["1", &long]);
}

#[test]
fn a_name_that_no_file_could_have_is_cut() {
    let mut p = Pipeline::mysql();
    p.rule(json!({"schema": "ت".repeat(30), "table": "ق".repeat(30)}));
    p.load("a.csv", "k\n1\n");
    p.call(&["verify", "--deep"]).expect(0).mentions(&["1 row"]);
}
