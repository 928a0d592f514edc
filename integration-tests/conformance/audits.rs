//! Audits and comparisons find what is wrong, beside loads that they neither hold up nor mistake for damage.

use std::sync::atomic::{AtomicBool, Ordering};

use blobsluice_model::Class;
use blobsluice_model::load::{Loader, WriteMode};
use blobsluice_model::report::Comparison;
use blobsluice_model::table::Table;

use super::fake_decoder::{FakeDecoder, Load, class, shown, wait};
use super::files::{File, file, keyed_needs, needs};
use crate::harness::Pipeline;

/// Each difference as `FILE: TEXT`, sorted.
fn differences(decoder: &FakeDecoder) -> Vec<String> {
    let found = wait(decoder.loader.audit()).unwrap().comparison.differences;
    let mut shown: Vec<_> = found.into_iter().map(|it| format!("{}: {}", it.file, it.difference)).collect();
    shown.sort();
    shown
}

fn miscount(file: &str, found: &str, expected: u64) -> String {
    format!("{file}: root.root_csv has {found} of it, and the ledger says {expected}")
}

fn comparing(decoder: &FakeDecoder, table: &Table, files: &[File]) -> Load {
    let mut load = decoder.decode(table, files);
    load.plan.tables[0].treatment = WriteMode::Compare;
    load
}

pub fn an_audit_finds_missing_and_stray_rows_on_every_page(p: Pipeline) {
    let (decoder, table) = FakeDecoder::with_table(&p, needs("k integer"));
    let archive = file("a.zip", &["1", "2"]).in_member("x").rejecting(&["bad"]);
    decoder.load(&table, &[archive, file("m.csv", &["3"]), file("z.csv", &["4", "5"])]);
    assert_eq!(differences(&decoder), [""; 0]);

    p.table().delete("k in (1, 3, 4)");
    p.db.query(&format!("delete from {}", p.db.table("_blobsluice.rejects").quoted));
    // More rows than a page has.
    p.table().insert(
        "__file __line",
        "with recursive n (line) as (select 1 union all select line + 1 from n where line < 15000) \
         select 'b.csv', line from n",
    );
    let expected = [
        miscount("a.zip!/x", "1 row", 2),
        "a.zip: the rejects have 0 rows of it, and the ledger says 1".to_owned(),
        miscount("b.csv", "15000 rows", 0),
        miscount("m.csv", "0 rows", 1),
        miscount("z.csv", "1 row", 2),
    ];
    assert_eq!(differences(&decoder), expected);
    assert_eq!(wait(decoder.loader.audit()).unwrap().rows, 15_002);
}

pub fn an_audit_counts_only_the_latest_of_kept_versions(p: Pipeline) {
    let mut needs = needs("k integer");
    needs.layout.version = true;
    let (decoder, table) = FakeDecoder::with_table(&p, needs);
    decoder.load(&table, &[file("a.zip", &["1", "2"]).in_member("old").with_version("v1")]);
    decoder.load(&table, &[file("a.zip", &["3"]).in_member("new").with_version("v2")]);
    assert_eq!(differences(&decoder), [""; 0]);
    p.table().update("__file", "'b.csv'", "k = 3");
    assert_eq!(differences(&decoder), [miscount("a.zip!/new", "0 rows", 1), miscount("b.csv", "1 row", 0)]);
}

pub fn an_audit_lists_some_differences_and_counts_the_rest(p: Pipeline) {
    let (decoder, table) = FakeDecoder::with_table(&p, keyed_needs("k integer"));
    decoder.load(&table, &[file("a.csv", &["-1", "-2"]), file("b.csv", &["-3"])]);
    p.table().delete("k = -1");
    assert_eq!(differences(&decoder), [miscount("a.csv", "1 row", 2)]);
    p.table().insert(
        "k __file __line",
        "with recursive n (k) as (select 1 union all select k + 1 from n where k < 10004) \
         select k, 'stray' || k, 1 from n",
    );
    let found = wait(decoder.loader.audit()).unwrap().comparison;
    assert_eq!((found.differences.len(), found.more_differences), (Comparison::MAX_LISTED, 5));

    p.table().drop_table();
    assert_eq!(differences(&decoder), [miscount("a.csv", "0 rows", 2), miscount("b.csv", "0 rows", 1)]);
}

pub fn an_audit_takes_no_load_for_a_difference(p: Pipeline) {
    let (decoder, plain) = FakeDecoder::with_table(&p, needs("k integer"));
    let mut other = keyed_needs("k integer");
    other.key.name = "keyed".to_owned();
    let keyed = decoder.reshape(other).unwrap();
    let (auditor, is_done) = (FakeDecoder::new(&p, None), AtomicBool::new(false));
    std::thread::scope(|scope| {
        let audits = scope.spawn(|| {
            while !is_done.load(Ordering::Relaxed) {
                assert_eq!(differences(&auditor), [""; 0]);
            }
        });
        for round in (0..60).take_while(|_| !audits.is_finished()) {
            let (rows, rejects) = (&["1", "2", "3"][..round % 4], &["a", "b"][..round % 3]);
            decoder.load(&plain, &[file(&format!("{}.csv", round % 5), rows).rejecting(rejects)]);
            decoder.load(&keyed, &[file(&format!("k{round}.csv"), rows).modified_at(round as i64)]);
        }
        is_done.store(true, Ordering::Relaxed);
    });
}

pub fn a_comparison_holds_up_no_load_and_no_new_column(p: Pipeline) {
    let (decoder, table) = FakeDecoder::with_table(&p, keyed_needs("k integer, v text"));
    let files = [file("a.csv", &["1|a", "2|b", "3|c"]).modified_at(10)];
    decoder.load(&table, &files);
    p.table().update("v", "'damaged'", "k = 1");
    let open = decoder.open(comparing(&decoder, &table, &files));

    let grown = decoder.reshape(keyed_needs("k integer, v text, more text")).unwrap();
    decoder.load(&grown, &[file("b.csv", &["2|later|x"]).modified_at(20)]);
    p.db.query(&format!("alter table {} add column note text", p.db.table("_blobsluice.files").quoted));
    p.db.query(&format!("alter table {} add column note text", p.db.table("_blobsluice.tables").quoted));
    assert_eq!(shown(open.commit()), ["a.csv=1"]);
}

pub fn a_comparison_starts_again_after_a_column_is_widened(p: Pipeline) {
    let (decoder, table) = FakeDecoder::with_table(&p, needs("k integer"));
    let files = [file("a.csv", &["1"])];
    decoder.load(&table, &files);
    let open = decoder.open(comparing(&decoder, &table, &files));
    decoder.reshape(needs("k text")).unwrap();
    assert_eq!(class(open.commit()), Err(Class::Moved));
}
