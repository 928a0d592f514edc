//! Types, and how columns change.

use serde_json::json;

use super::stores::in_folder;
use crate::harness::{NULL, Pipeline};

in_every_store!(every_type_arrives_exact, later_files_widen_and_add_columns);

fn types(p: &Pipeline) -> Vec<String> {
    p.table().types().into_iter().map(|mut column| column.remove(1)).collect()
}

fn every_type_arrives_exact(mut p: Pipeline) {
    p.rule(json!({"columns": {"f": "float", "j": "json", "y": "bytes"}}));
    let given = "TRUE,-9223372036854775808,-19.99,0001-01-01,23:59:59.999999,1969-12-31 23:59:59.5,2026-10-01T09:00+05:30,é007,NaN,[1],hi,";
    p.load("a.csv", format!("b,i,m,d,t,ts,tz,s,f,j,y,n\n{given}\n,1,,,,,,,,,,\n"));
    let expected = format!(
        r"t|-9223372036854775808|-19.99|0001-01-01|23:59:59.999999|1969-12-31 23:59:59.5|2026-10-01 03:30:00|é007|nan|[1]|\x6869|{NULL}"
    );
    let rows = p.table().rows("b i m d t ts tz s f j y n");
    assert_eq!(rows[0].join("|"), expected);
    assert_eq!(rows[1].join("|"), format!("{NULL}|1|{}", [NULL; 10].join("|")));
    assert_eq!(
        types(&p).join(" "),
        "boolean long decimal(38,4) date string timestamp timestamp string double string binary string"
    );
    assert_eq!(p.delta().actions("protocol"), [json!({"minReaderVersion": 1, "minWriterVersion": 2})]);
    assert_eq!(p.delta().select_at(Some(0), "count(*)", ""), [["0"]]);
    p.call(&["verify", "--deep"]).expect(0);
}

fn later_files_widen_and_add_columns(p: Pipeline) {
    p.load("a.csv", "qty,code,day,later\n1,7,2026-10-01,\n");
    let before = p.delta().version();
    p.load("b.csv", "qty,code,day,later,note\n2.5,x,2026-10-02 09:30,5,hi\n");
    assert_eq!(
        p.table().rows("qty code day later note"),
        [["1", "7", "2026-10-01 00:00:00", NULL, NULL], ["2.5", "x", "2026-10-02 09:30:00", "5", "hi"]]
    );
    assert_eq!(types(&p), ["decimal(38,4)", "string", "timestamp", "long", "string"]);
    for version in before..p.delta().version() {
        assert_eq!(p.delta().select_at(Some(version), "qty, code", "where __file = 'a.csv'"), [["1", "7"]]);
    }
    p.call(&["verify", "--deep"]).expect(0);
}

#[test]
fn blank_values_stay_if_their_column_becomes_text_and_are_null_otherwise() {
    let p = in_folder();
    for number in 0..8 {
        p.load(&format!("{number}.csv"), if number == 3 { "id,t,n\n1, , \n" } else { "id,t,n\n2,,\n" });
    }
    assert_eq!(p.delta().live_files().len(), 1, "the files were not compacted");
    p.load("z.csv", "id,t,n\n3,x,7\n");
    assert_eq!(p.table().select("t, n", "where id <> 2 order by id"), [[" ", NULL], ["x", "7"]]);
    p.call(&["verify", "--deep"]).expect(0);
}

#[test]
fn a_decimal_column_grows_in_steps_and_rounds_nothing() {
    let (p, mut values) = (in_folder(), Vec::new());
    let steps = [
        (1, "decimal(38,4)"),
        (4, "decimal(38,4)"),
        (5, "decimal(38,9)"),
        (2, "decimal(38,9)"),
        (10, "decimal(38,18)"),
        (19, "decimal(38,28)"),
        (30, "decimal(38,30)"),
        (39, "string"),
    ];
    for (number, (scale, kind)) in steps.into_iter().enumerate() {
        values.push(format!("-12.{}", "7".repeat(scale)));
        p.put(&format!("{number}.csv"), format!("n\n{}\n", values[number]));
        assert_eq!(p.call(&["sync"]).expect(0).stderr.contains("is now a string"), kind == "string");
        assert_eq!(types(&p), [kind], "after {scale} places");
        assert_eq!(p.table().values("n"), values);
    }
    p.call(&["verify", "--deep"]).expect(0);
}

#[test]
fn long_numbers_and_long_fractions_give_one_type_in_either_order() {
    for (digits, places, kind) in [(33, 5, "decimal(38,5)"), (30, 10, "string"), (19, 18, "decimal(38,18)")] {
        let values = ["9".repeat(digits), format!("0.{}", "3".repeat(places))];
        for order in [[0, 1], [1, 0]] {
            let p = in_folder();
            for place in order {
                p.load(&format!("{place}.csv"), format!("n\n{}\n", values[place]));
            }
            assert_eq!(types(&p), [kind], "{values:?} in the order {order:?}");
            assert_eq!(p.table().values("n"), values);
        }
    }
}

#[test]
fn timestamp_ntz_is_for_times_without_an_offset() {
    let mut p = in_folder();
    p.config["destination"]["timestamp_ntz"] = json!(true);
    p.load("a.csv", "day,zoned\n2026-10-01,2026-10-01T09:00+02:00\n");
    // Both a widened column and a new one.
    p.load("b.csv", "day,local\n2026-10-02 09:30,1969-12-31 23:59:59.000001\n");
    assert_eq!(types(&p), ["timestamp_ntz", "timestamp", "timestamp_ntz"]);
    assert_eq!(
        p.table().rows("day zoned local"),
        [
            ["2026-10-01 00:00:00", "2026-10-01 07:00:00", NULL],
            ["2026-10-02 09:30:00", NULL, "1969-12-31 23:59:59.000001"]
        ]
    );
    let protocol = p.delta().actions("protocol").pop().unwrap();
    assert_eq!(protocol["readerFeatures"], json!(["timestampNtz"]));
    p.call(&["verify", "--deep"]).expect(0);
}

#[test]
fn statistics_hide_no_row() {
    let mut p = in_folder();
    p.rule(json!({"columns": {"f": "float"}}));
    let long = format!("{}é", "z".repeat(300));
    let last =
        format!("{long},NaN,9223372036854775807,12345678901234567890.1234,2026-10-01 00:00:00.000999,");
    p.load("a.csv", format!("t,f,i,m,seen,gap\na,1,1,0.5,2026-10-01 00:00:00,1\n{last}\n"));
    let conditions = [
        &format!("t = '{long}'"),
        "f > 2",
        "i > 9223372036854775806",
        "m >= cast('12345678901234567890.1234' as decimal(38, 4))",
        "seen > '2026-10-01T00:00:00.0005Z'",
        "gap is null",
    ];
    for condition in conditions {
        assert_eq!(p.delta().count_where(condition), 1, "{condition}");
    }
}
