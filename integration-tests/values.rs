//! Files as people send them, where the right result needs a Destination or several files.

use serde_json::json;

use crate::harness::{Engine, NULL, Pipeline, wait_for};

on_both_engines!(
    codes_that_look_like_numbers_keep_their_rows,
    a_widening_to_float_changes_no_value,
    one_cause_in_many_files_is_one_line,
    files_that_come_together_are_held_against_each_other,
    skipped_and_rejected_rows_are_counted_and_verified,
    programs_own_files_are_not_data,
    a_rebuild_and_a_widening_keep_the_columns_that_a_user_added,
    resync_mends_a_keyed_table_and_its_counts,
    a_misread_key_goes_when_its_file_is_read_rightly,
    a_file_that_has_become_empty_is_named,
    the_advice_for_a_misnamed_file_works,
);

fn codes_that_look_like_numbers_keep_their_rows(mut p: Pipeline) {
    p.rule(json!({"key": "sku"}));
    p.load("a.csv", "sku,qty\n12000,1\n");
    p.put("b.csv", "sku,qty\n12E3,2\n120E2,3\n");
    p.call(&["sync"]).expect(0).mentions(&["b.csv: line 2: `12E3`"]);
    assert_eq!(p.table().values("sku"), ["12000", "12E3", "120E2"]);
    p.call(&["verify", "--deep"]).expect(0);
}

/// An Avro file with one column, `x`, of longs or doubles.
fn avro(kind: &str, values: &[Vec<u8>]) -> Vec<u8> {
    let text = |text: &str| [zigzag(text.len() as i64), text.into()].concat();
    let schema = json!({"type": "record", "name": "r", "fields": [{"name": "x", "type": kind}]}).to_string();
    let (marker, block) = (vec![7; 16], values.concat());
    let header = [b"Obj\x01\x02".to_vec(), text("avro.schema"), text(&schema), vec![0], marker.clone()];
    [header.concat(), zigzag(values.len() as i64), zigzag(block.len() as i64), block, marker].concat()
}

fn zigzag(number: i64) -> Vec<u8> {
    let (mut left, mut bytes) = ((number << 1 ^ number >> 63).cast_unsigned(), Vec::new());
    while left >= 0x80 {
        bytes.push(left as u8 | 0x80);
        left >>= 7;
    }
    [bytes, vec![left as u8]].concat()
}

fn a_widening_to_float_changes_no_value(mut p: Pipeline) {
    let floats =
        avro("double", &[0.1 + 0.2, f64::INFINITY, f64::NAN].map(|it: f64| it.to_le_bytes().to_vec()));
    let (large, small) = (avro("long", &[zigzag((1 << 53) + 1)]), avro("long", &[zigzag(7)]));
    p.rule(json!({"format": "avro", "mapping": "subfolders", "table": "{dir}"}));
    let orders = [
        ("large_first", &large, 0),
        ("large_last", &large, 2),
        ("together", &large, 1),
        ("small", &small, 0),
    ];
    for step in 0..3 {
        for (folder, integers, _) in orders.iter().filter(|(.., at)| *at == step) {
            p.put(&format!("{folder}/a.avro"), integers);
        }
        for (folder, ..) in orders.iter().filter(|_| step == 1) {
            p.put(&format!("{folder}/b.avro"), &floats);
        }
        p.call(&["sync"]).expect(0).omits(&[if p.db.engine == Engine::MySql { "column" } else { "warning" }]);
    }
    // MySQL has no such floats, so their rows are bad ones.
    let (unbounded, decimal, float) = match p.db.engine {
        Engine::Postgres => (&["Infinity", "NaN"][..], "numeric", "double precision"),
        Engine::MySql => (&[][..], "decimal", "double"),
        Engine::Sqlite => (&["inf", "NaN"][..], "", "real"),
    };
    assert_eq!(p.rejects().len(), (2 - unbounded.len()) * orders.len());
    for (folder, ..) in orders {
        let table = p.db.table(&format!("root.{folder}"));
        let (first, kind) = if folder == "small" { ("7", float) } else { ("9007199254740993", decimal) };
        assert_eq!(table.values("x"), [&[first, "0.30000000000000004"], unbounded].concat(), "{folder}");
        assert_eq!(table.types(), [["x", kind]]);
    }
    p.call(&["verify", "--deep"]).expect(0);
    p.call(&["resync", "--rebuild"]).expect(0);
    assert_eq!(p.db.table("root.large_first").values("x")[0], "9007199254740993");
}

fn one_cause_in_many_files_is_one_line(p: Pipeline) {
    for number in 0..600 {
        p.put(&format!("a{number}.csv"), format!("k,x\n{}b,N/A\n", "a,1\n".repeat(1 + number % 3)));
        p.put(&format!("b{number}.csv"), b"k,x\nZ\xfcrich,1\n");
    }
    let said = p.call(&["sync"]).expect(1).stderr;
    for words in ["`null_values`", "are not UTF-8"] {
        let lines: Vec<_> = said.lines().filter(|line| line.contains(words)).collect();
        assert!(lines.len() == 1 && lines[0].contains("600 files in all"), "{said}");
    }
    p.call(&["status", "--file", "a599.csv"]).expect(0).mentions(&["line 5: `N/A`"]);
}

fn files_that_come_together_are_held_against_each_other(p: Pipeline) {
    p.put("a.csv", "7,x,6.5\n8,y,7\n");
    p.put("b.csv", "id,name,amount\n1,a,5.5\n2,b,1\n3,c,2\n");
    p.put("c.csv", "id,name,amount\n4,d,soon\n");
    p.put("d.csv", "town\nAltdorf\n");
    let outcome = p.failing_sync();
    outcome.mentions(&["a.csv: line 1", "`header: false`", "c.csv: line 2: `soon`", "d.csv: its columns"]);
    assert_eq!(outcome.json()["files_failed"], 1);
    assert_eq!(p.table().columns(), ["id", "name", "amount", "town"]);
}

fn skipped_and_rejected_rows_are_counted_and_verified(mut p: Pipeline) {
    p.put("a.csv", "id,amount\n1,10.50\n2,20.00\n3,4,5\nTotal,30.50\n");
    p.call(&["sync"]).expect(0).mentions(&["`skip_rows: '^Total$'`, and run `resync --rebuild`"]);
    p.rule(json!({"skip_rows": "^Total$"}));
    let report = p.call(&["resync", "--rebuild", "--json"]).expect(0).omits(&["totals"]).json();
    assert_eq!([&report["rows_loaded"], &report["rows_rejected"], &report["rows_skipped"]], [2, 1, 1]);
    assert!(["bigint", "integer"].contains(&&*p.table().types()[0][1]));
    p.call(&["verify", "--deep"]).expect(0).mentions(&["2 rows, 1 rejected, 1 skipped"]);
    p.db.query(&format!("delete from {}", p.db.table("_blobsluice.rejects").quoted));
    p.call(&["verify"]).expect(1).mentions(&["a.csv: the rejects have 0 rows"]);
    p.call(&["resync"]).expect(0);
    p.call(&["verify"]).expect(0);
}

fn programs_own_files_are_not_data(mut p: Pipeline) {
    let scratch =
        ["~$a.csv", "._a.zip", "_temporary/0/a.csv", "x/.hive-staging_1/a.csv", "t/_delta_log/a.csv"];
    scratch.iter().for_each(|name| p.put(name, "id\n9\n"));
    p.put("_2026/a.csv", "id\n1\n");
    p.rule(json!({"nested": true}));
    let outcome = p.call(&["sync", "--json"]).expect(0);
    assert_eq!(outcome.mentions(&["`t/_delta_log/`", "Delta table"]).json()["files_unmatched"], 5);
    assert_eq!(p.table().values("id"), ["1"]);

    p.rule(json!({"folder": "t", "format": "parquet"}));
    p.call(&["check"]).mentions(&["Delta table"]);
    p.rule(json!({"folder": "_temporary", "nested": true, "schema": "root", "table": "root_csv"}));
    assert_eq!(p.sync()["files_loaded"], 1);
    p.rule(json!({"nested": true}));
    p.call(&["sync"]).expect(0).mentions(&["_temporary/0/a.csv", "`resync --rebuild --force`"]);
    p.call(&["resync", "--rebuild", "--force"]).expect(0).omits(&["_temporary"]);
    assert_eq!(p.table().values("id"), ["1"]);
}

fn a_rebuild_and_a_widening_keep_the_columns_that_a_user_added(p: Pipeline) {
    p.load("a.csv", "qty,old\n2,x\n");
    let (table, stored) =
        (p.table().quoted, if p.db.engine == Engine::Postgres { "stored" } else { "virtual" });
    p.db.query(&format!("alter table {table} add note text check (note <> 'a, b')"));
    p.db.query(&format!("alter table {table} add place bigint generated always as (__line - 1) {stored}"));
    p.load("a.csv", "qty\n2.5\n");
    p.call(&["resync", "--rebuild"]).expect(0);
    p.db.query(&format!("update {table} set note = 'checked'"));
    assert!(p.db.try_query(&format!("update {table} set note = 'a, b'")).is_err());
    p.call(&["resync", "--rebuild"]).expect(1).mentions(&["note", "`--force`"]).omits(&["place"]);
    assert_eq!(p.table().rows("qty note place"), [["2.5", "checked", "1"]]);
    p.call(&["resync", "--rebuild", "--force"]).expect(0);
    assert_eq!(p.table().rows("qty note place"), [["2.5", NULL, "1"]]);
    assert!(!p.table().columns().contains(&"old".to_owned()));

    p.put("b.csv", "qty,note\n1,theirs\n");
    p.failing_sync().mentions(&["b.csv", "rename the column"]);
    // MySQL renames no column that a check uses.
    let change = if p.db.engine == Engine::MySql { "drop column note" } else { "rename note to own_note" };
    p.db.query(&format!("alter table {table} {change}"));
    assert_eq!(p.sync()["files_loaded"], 1);
}

fn resync_mends_a_keyed_table_and_its_counts(mut p: Pipeline) {
    p.rule(json!({"key": "id"}));
    p.load("a.csv", "id\n1\n5\n");
    p.load("a.csv", "id\n1\n2\n");
    p.load("b.csv", "id\n2\n3\n");
    p.db.query(&format!("delete from {} where id in (1, 2)", p.table().quoted));
    p.call(&["verify"]).expect(1);
    p.call(&["resync"]).expect(0);
    p.call(&["verify", "--deep"]).expect(0).mentions(&["4 rows"]);
}

fn a_misread_key_goes_when_its_file_is_read_rightly(mut p: Pipeline) {
    p.rule(json!({"key": "k"}));
    p.load("a.csv", "k,x\nearlier,1\n");
    p.load("a.csv", "k,x\na,10.5\nb,20.5\nTotal,31\n");
    p.rule(json!({"key": "k", "skip_rows": "^Total$"}));
    p.call(&["sync"]).expect(0);
    let mut keys = p.table().values("k");
    keys.sort();
    assert_eq!(keys, ["a", "b", "earlier"]);
    p.call(&["verify", "--deep"]).expect(0);
    p.call(&["resync", "--rebuild"]).expect(1).mentions(&["earlier versions"]);
    p.call(&["resync", "--rebuild", "--force"]).expect(0);

    p.rule(json!({"key": "k", "skip_rows": "^(Total|b)$"}));
    p.call(&["resync", "--rebuild"]).expect(0);
    assert_eq!(p.table().values("k"), ["a"]);
    p.call(&["verify", "--deep"]).expect(0);
}

fn a_file_that_has_become_empty_is_named(p: Pipeline) {
    p.put("b.csv", "id\n");
    p.put("a.csv", "id\n1\n");
    p.call(&["sync"]).expect(0).omits(&["warning"]);
    p.put("a.csv", "id\n");
    p.call(&["sync"]).expect(0).mentions(&["a.csv: it had rows and now has none"]);
    assert_eq!(p.table().count(), 0);
}

fn the_advice_for_a_misnamed_file_works(mut p: Pipeline) {
    p.rule(json!({"format": "json"}));
    p.put("a.json", "{\"id\":1}\n{broken\n{\"id\":2}\n");
    p.failing_sync().mentions(&["`format: jsonl`, with `mapping: pattern`"]);
    p.rule(json!({"format": "jsonl", "mapping": "pattern", "pattern": r".*\.json"}));
    assert_eq!(p.sync()["rows_loaded"], 2);
}

#[test]
fn a_row_or_key_that_postgres_has_no_room_for_is_a_bad_row() {
    let mut p = Pipeline::postgres();
    p.config["rules"] = json!([{"folder": "wide"}, {"folder": "keyed", "key": "k"}]);
    let header: Vec<_> = (0..600).map(|number| format!("c{number}")).collect();
    let row = |length: usize| {
        vec!["abcdefghijklmnopqrstuvwxyz0123456789"[..length].to_owned(); 600].join(",") + "\n"
    };
    p.put("wide/a.csv", header.join(",") + "\n" + &[1, 12, 13, 23, 36, 1].map(row).concat());
    let mut random = crate::harness::seeded();
    let mut noise = |length| (0..length).map(|_| random.alphanumeric()).collect::<String>();
    p.put("keyed/a.csv", format!("k\n{}\n{}\n{}\n", noise(2692), noise(2693), "x".repeat(50_000)));
    assert_eq!(p.sync()["rows_loaded"], 5);
    let lines: Vec<_> = p.rejects().into_iter().map(|reject| reject[..2].join(":")).collect();
    assert_eq!(lines, ["keyed/a.csv:3", "wide/a.csv:4", "wide/a.csv:5", "wide/a.csv:6"]);
    p.call(&["verify", "--deep"]).expect(0);
}

#[test]
fn a_view_holds_up_only_the_file_that_needs_a_wider_column() {
    let mut p = Pipeline::postgres();
    p.load("a.csv", "qty\n1\n");
    p.db.query("create view stock_report as select qty from root.root_csv");
    p.put("b.csv", "qty\n2.5\n");
    p.put("c.csv", "qty,more\n3,x\n");
    p.failing_sync().mentions(&["b.csv", "stock_report"]);
    p.call(&["status", "--state", "held"]).expect(0).mentions(&["b.csv", "stock_report"]);
    assert_eq!(p.table().values("qty"), ["1", "3"]);

    p.config["interval"] = json!("200ms");
    let (mut running, _) = p.run();
    wait_for("the log to name the view", || running.said().contains("stock_report"));
    p.db.query("drop view stock_report");
    running.wait_until("the held file", || p.table().count() == 3);
}

/// `released/ledger-1.sql` is a dump of what the first release made of these files under these rules.
#[test]
fn a_database_of_the_first_release_loads_no_file_again() {
    let mut p = Pipeline::sqlite();
    let database = rusqlite::Connection::open(&p.db.url["sqlite:".len()..]).unwrap();
    database.execute_batch(include_str!("released/ledger-1.sql")).unwrap();
    p.config["rules"] = json!([
        {"folder": "a", "schema": "s", "table": "t", "null_value": "NA", "columns": {"id": "bigint"}, "skip_top": 0},
        {"nested": true, "schema": "s", "table": "t"},
    ]);
    p.put("a/1.csv", "id,x\n1,NA\n");
    p.put("b.csv", "id,x\n2,\"1,234.50\"\n3,4,5\n");
    p.put("_temporary/b.csv", "id,x\n2,7\n");
    p.put("~$b.csv", b"\xff");
    let outcome = p.call(&["sync", "--json"]).expect(0);
    outcome.mentions(&["_temporary/b.csv", "`resync --rebuild --force`"]);
    assert_eq!([&outcome.json()["files_loaded"], &outcome.json()["files_unchanged"]], [0, 2]);
    assert_eq!(
        p.call(&["status", "--json"]).expect(0).json()["file_counts"],
        json!({"loaded": 3, "deleted": 1})
    );
    p.call(&["verify"]).expect(0);
    p.call(&["resync", "--rebuild", "--force"]).expect(0);
    assert_eq!(p.db.table("s.t").rows("id x"), [["1", NULL], ["2", "1234.5"]]);
}
