//! Each Destination behind the real binary: types, names, rejects, and what a changed file does. `conformance` tests
//! the loader's contracts one by one.

use serde_json::json;

use crate::harness::{Engine, NULL, Pipeline, gzip};

on_both_engines!(
    every_type_arrives_exact,
    numbers_of_any_length_arrive_exact,
    later_files_widen_and_add_columns,
    a_late_value_widens_a_large_file,
    awkward_names_stay_text,
    a_file_that_shrinks_loses_its_tail_and_its_rejects,
    every_version_is_kept_and_a_touch_is_none,
    a_changed_rule_moves_the_rows,
    a_broken_file_fails_alone_and_keeps_its_rows,
    a_row_that_the_database_refuses_fails_only_its_file,
    only_our_own_tables_are_written,
    mappings_name_their_tables,
    an_odd_value_is_rescued,
    a_newer_ledger_is_refused,
);

fn every_type_arrives_exact(mut p: Pipeline) {
    p.rule(json!({"columns": {"f": "float", "j": "json", "y": "bytes"}}));
    let (yes, offset, float) = match p.db.engine {
        Engine::Postgres => ("t", "+00", "NaN"),
        Engine::MySql => ("1", "", "0.1"),
        Engine::Sqlite => ("1", "+00:00", "NaN"),
    };
    p.load("a.csv", format!("b,i,d,t,ts,tz,s,f,j,y,n\nTRUE,-9223372036854775808,0001-01-01,23:59:59.999999,1969-12-31 23:59:59.5,2026-10-01T09:00+05:30,007,{float},[1],hi,\n"));
    let expected = format!(
        r"{yes}|-9223372036854775808|0001-01-01|23:59:59.999999|1969-12-31 23:59:59.5|2026-10-01 03:30:00{offset}|007|{float}|[1]|\x6869|{NULL}"
    );
    assert_eq!(p.table().rows("b i d t ts tz s f j y n")[0].join("|"), expected);
    assert_eq!(p.table().primary_key(), ["__file", "__line"]);
}

fn numbers_of_any_length_arrive_exact(p: Pipeline) {
    let mut rng = crate::harness::seeded();
    let mut digits = |most| (0..rng.usize(1..most)).map(|_| rng.char('1'..='9')).collect::<String>();
    let mut numbers: Vec<_> = (0..300)
        .flat_map(|n| {
            [format!("-{}.{}", digits(30), digits(30)), format!("0.{}{}", "0".repeat(n % 9), digits(9))]
        })
        .collect();
    numbers.extend(["70000000000000000001", "10000", "0"].map(str::to_owned));
    p.load("a.csv", format!("n\n{}\n1.5e3\n25e-7\n", numbers.join("\n")));
    numbers.extend(["1500", "0.0000025"].map(str::to_owned));
    assert_eq!(p.table().values("n"), numbers);
}

fn later_files_widen_and_add_columns(p: Pipeline) {
    p.load("a.csv", "n,day,flag,late\n1,2026-10-01,TRUE,\n");
    p.db.query(&format!("create index mine on {} (day)", p.table().quoted));
    p.put("b.csv", "DAY,N,flag,late,extra\n2026-10-01 18:30,2.5,maybe,5,e\n");
    p.call(&["sync"]).expect(0).mentions(&["flag", "`resync`"]);
    assert_eq!(
        p.table().rows("n day flag late extra"),
        [["1", "2026-10-01 00:00:00", "true", NULL, NULL], ["2.5", "2026-10-01 18:30:00", "maybe", "5", "e"]]
    );
    p.db.query(match p.db.engine {
        Engine::Postgres => "drop index root.mine",
        Engine::MySql => "drop index mine on root__root_csv",
        Engine::Sqlite => "drop index mine",
    });
    p.call(&["resync"]).expect(0);
    assert_eq!(p.table().values("flag"), ["TRUE", "maybe"]);
}

fn a_late_value_widens_a_large_file(p: Pipeline) {
    p.load("a.csv", format!("n,pad\n{}x,\n", format!("1.50,{}\n", "p".repeat(200)).repeat(60_000)));
    assert_eq!(p.table().select("n, count(*)", "group by n order by n"), [["1.50", "60000"], ["x", "1"]]);
}

fn awkward_names_stay_text(mut p: Pipeline) {
    p.rule(json!({"folder": "pg_'$1", "table": "t\"; drop", "schema": "_blobsluice"}));
    p.load("pg_'$1/o'k $1.csv", "xmin,__file,\"a\"\"); --\",select\n1,2,3,'$2\n");
    let table = p.db.table("files__blobsluice.t___drop");
    assert_eq!(
        table.rows("__file xmin__2 __file__2 a______ select"),
        [["pg_'$1/o'k $1.csv", "1", "2", "3", "'$2"]]
    );
}

fn a_file_that_shrinks_loses_its_tail_and_its_rejects(p: Pipeline) {
    p.put("b.csv", "k,v\n7,x\n");
    let report = p.load("a.csv", "k,v\n1,a\n2,b,c\n3,c\n");
    assert_eq!((&report["rows_loaded"], &report["rows_rejected"]), (&json!(3), &json!(1)));
    assert_eq!(p.rejects(), [["a.csv", "3", "2,b,c"]]);
    p.call(&["status"]).expect(0).mentions(&["2,b,c", "3 cells"]);
    assert_eq!(p.load("a.csv", "k,v\n9,z\n")["files_unchanged"], 1);
    assert_eq!((p.table().values("k"), p.rejects().len()), (vec!["9".to_owned(), "7".to_owned()], 0));
    p.load("a.csv", "");
    assert_eq!(p.table().values("k"), ["7"]);
}

fn every_version_is_kept_and_a_touch_is_none(mut p: Pipeline) {
    p.load("a.csv", "k\n1\n");
    p.config["updated_files"] = json!("keep_every_version");
    p.sync();
    p.load("a.csv", "k\n2\n");
    assert_eq!(p.load("a.csv", "k\n2\n")["rows_loaded"], 0);
    p.call(&["resync"]).expect(0);
    assert_eq!(p.table().select("k", "order by k").concat(), ["1", "2"]);
    assert_eq!(p.table().primary_key(), ["__file", "__line", "__version"]);
    p.call(&["verify", "--deep"]).expect(0);
    p.call(&["resync", "--rebuild"]).expect(1).mentions(&["earlier versions", "--force"]);
}

fn a_changed_rule_moves_the_rows(mut p: Pipeline) {
    p.load("a.csv", "k\n1\n2\n");
    p.rule(json!({"table": "other", "skip_bottom": 1}));
    p.sync();
    assert_eq!((p.table().count(), p.db.table("root.other").count()), (0, 1));
}

fn a_broken_file_fails_alone_and_keeps_its_rows(p: Pipeline) {
    p.load("cut.csv.gz", gzip("k\n1\n"));
    p.put("cut.csv.gz", &gzip("k\n".repeat(999))[..25]);
    p.put("ok.csv", "k\n2\n");
    for _ in 0..2 {
        let failed = p.failing_sync();
        assert_eq!(
            failed.mentions(&["ends early, at byte 25", "sent again"]).json()["failures"][0]["file"],
            "cut.csv.gz"
        );
    }
    assert_eq!(p.table().values("k"), ["1", "2"]);
    p.call(&["status"]).expect(0).mentions(&["failed", "ends early"]);
}

fn a_row_that_the_database_refuses_fails_only_its_file(p: Pipeline) {
    p.load("0.csv", "k\n0\n");
    p.db.query(&format!("create unique index one_of_each on {} (k)", p.table().quoted));
    (1..9).for_each(|n| p.put(&format!("{n}.csv"), format!("k\n{}\n", n % 5 * n)));
    assert_eq!(p.failing_sync().json()["files_loaded"], 7);
}

fn only_our_own_tables_are_written(mut p: Pipeline) {
    p.config["rules"] = json!([{}, {"folder": "other"}]);
    p.load("a.csv", "k\n1\n");
    let table = p.table().quoted;
    p.db.query(&format!("drop table {table}"));
    p.db.query(&format!("create table {table} as select 'mine' as k"));
    p.put("other/b.csv", "k\n2\n");
    p.failing_sync().mentions(&["root_csv", "not made by this pipeline"]);
    assert_eq!(
        (p.table().select("k", "").concat(), p.db.table("other.other_csv").count()),
        (vec!["mine".to_owned()], 1)
    );
    p.db.query(&format!("drop table {table}"));
    p.sync();
    assert_eq!(p.table().values("k"), ["1"]);
    p.config["name"] = json!("second");
    p.failing_sync().mentions(&["belongs to the pipeline `test`"]);
}

fn mappings_name_their_tables(mut p: Pipeline) {
    p.config["exclude_tables"] = json!(["s.left_csv"]);
    p.config["rules"] = json!([
        {"folder": "f", "mapping": "files"},
        {"folder": "p", "mapping": "pattern", "pattern": r"(\w+)-\d\.dat", "table": "{type}_$1"},
        {"folder": "s", "mapping": "subfolders"},
    ]);
    for name in
        ["f/Q1 a.csv", "f/q1-a.csv", "p/east-1.dat", "p/east-2.dat", "s/x/a.csv", "s/left/a.csv", "s/a.csv"]
    {
        p.put(name, "k\n1\n");
    }
    assert_eq!(p.sync()["files_loaded"], 5);
    let tables = p.db.tables();
    assert!(tables[1].starts_with("f.q1_a_"), "{tables:?}");
    assert_eq!([&tables[..1], &tables[2..]].concat(), ["f.q1_a", "p.csv_east", "s.x_csv"]);
    assert_eq!(p.db.table("f.q1_a").primary_key(), ["__line"]);
}

fn an_odd_value_is_rescued(mut p: Pipeline) {
    p.load("a.csv", "n\n1\n");
    p.rule(json!({"on_type_conflict": "rescue"}));
    p.load("b.csv", "n\nn/a\n2\n");
    let rescued =
        if p.db.engine == Engine::MySql { "json_value(__rescued, '$.n')" } else { "__rescued ->> 'n'" };
    assert_eq!(
        p.table().select(&format!("n, {rescued}"), "order by __file, __line"),
        [["1", NULL], [NULL, "n/a"], ["2", NULL]]
    );
}

fn a_newer_ledger_is_refused(p: Pipeline) {
    p.load("a.csv", "k\n1\n");
    p.db.query(&format!("update {} set version = 3", p.db.table("_blobsluice.format").quoted));
    p.put("b.csv", "k\n2\n");
    p.failing_sync().mentions(&["format 3", "upgrade"]);
    assert_eq!(p.table().count(), 1);
}
