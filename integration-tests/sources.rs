//! One suite for every type of source.

use serde_json::json;

use crate::harness::{Aws, Azurite, Pipeline};

macro_rules! on_every_source {
    ($($case:ident),+) => {
        on_every_source!(@source local, |p| p, $($case)+);
        on_every_source!(@source azure, Pipeline::on_azure, $($case)+);
        on_every_source!(@source s3, |p: Pipeline| p.on_s3(Aws::store()), $($case)+);
    };
    (@source $module:ident, $on:expr, $($case:ident)+) => {
        mod $module {
            use super::*;
            $(#[test]
            fn $case() {
                let on: fn(Pipeline) -> Pipeline = $on;
                super::$case(on(Pipeline::sqlite()));
            })+
        }
    };
}

on_every_source!(
    any_name_loads,
    changes_and_deletions_are_seen,
    filters_narrow_the_listing,
    large_and_empty_files_load,
    a_vanished_source_removes_nothing
);

fn any_name_loads(mut p: Pipeline) {
    p.rule(json!({"nested": true}));
    let names = [" a b.csv", "a%20b.csv", "a&<b>'.csv", "d/t=08:15+01.csv", "ü#1?.csv"];
    names.iter().for_each(|name| p.put(name, "k\n1\n"));
    p.sync();
    assert_eq!(p.table().values("__file"), names);
    assert_eq!(p.sync()["files_unchanged"], names.len());
}

fn changes_and_deletions_are_seen(mut p: Pipeline) {
    p.config["deleted_files"] = json!("remove");
    p.put("a.csv", "k\n1\n");
    p.load("b.csv", "k\n2\n");
    p.remove("a.csv");
    p.load("b.csv", "k\n3\n");
    assert_eq!(p.table().values("k"), ["3"]);
}

fn filters_narrow_the_listing(mut p: Pipeline) {
    p.rule(json!({"folder": "in"}));
    ["in/day1.csv", "in/day1.csv.csv", "in/other1.csv", "in/day/2.csv", "in_old/day1.csv"]
        .iter()
        .for_each(|name| p.put(name, "k\n1\n"));
    p.config["source"]["blob_prefix"] = json!("in/day");
    p.config["source"]["blob_patterns"] = json!([r".*\d\.csv"]);
    p.config["source"]["modified_since"] = json!("2200-01-01");
    assert_eq!(p.sync()["files_loaded"], 0);
    p.config["source"]["modified_since"] = json!("2000-01-01");
    p.sync();
    assert_eq!(p.db.table("in.in_csv").values("__file"), ["in/day1.csv"]);
}

fn large_and_empty_files_load(p: Pipeline) {
    p.put("empty.csv", "");
    let lines: String = (1..=7000).map(|n| format!("{n},{}\n", "x".repeat(1000))).collect();
    assert_eq!(p.load("large.csv", format!("k,pad\n{lines}"))["files_loaded"], 2);
    assert_eq!(p.table().select("count(*)", "where k = __line - 1 and length(pad) = 1000"), [["7000"]]);
}

fn a_vanished_source_removes_nothing(mut p: Pipeline) {
    p.config["deleted_files"] = json!("remove");
    p.load("a.csv", "k\n1\n");
    p.remove("a.csv");
    match (&p.container, &p.bucket) {
        (Some(container), _) => {
            drop(Azurite::send("DELETE", &format!("{}?restype=container", container.url()), &[], b""))
        }
        (_, Some(bucket)) => bucket.remove(""),
        _ => std::fs::remove_dir(p.files()).unwrap(),
    }
    p.failing_sync().mentions(&["`source."]);
    assert_eq!(p.table().count(), 1);
}

#[test]
fn one_sources_failure_stops_no_other() {
    let mut p = Pipeline::sqlite().on_azure();
    p.put("a.csv", "k\n1\n");
    let good = p.config.as_object_mut().unwrap().remove("source").unwrap();
    let mut bad = good.clone();
    bad["auth"]["key"] = json!("d3Jvbmc=");
    p.config["sources"] = json!({"bad": bad, "good": good});
    p.failing_sync().mentions(&["sources.bad.auth"]).omits(&["d3Jvbmc="]);
    assert_eq!(p.table().values("__file"), ["good/a.csv"]);
}
