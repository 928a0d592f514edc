//! The ledger gives back what was committed to it, and guards its format and its settings.

use std::collections::BTreeMap;

use blobsluice_model::file::FileVersion;
use blobsluice_model::ledger::{Contents, FileStatus, LedgerEntry, Outcome};
use blobsluice_model::load::{Claimed, FileQuery, Group, Lease, LeaseAction, Loader, REJECTS, Write};
use blobsluice_model::{Class, Fault};
use serde_json::json;

use super::fake_decoder::{FakeDecoder, class, shown, wait};
use super::files::{file, file_id, needs};
use crate::harness::Pipeline;

fn all_files() -> FileQuery {
    FileQuery::of(Group::Under(String::new()))
}

fn paths(decoder: &FakeDecoder, query: FileQuery) -> Vec<String> {
    wait(decoder.loader.files(query)).unwrap().into_iter().map(|(file, _)| file.path).collect()
}

fn failed() -> Outcome {
    Outcome::Failed {
        version: FileVersion::default(),
        fault: Fault::bad_file("it is cut short", "send it again"),
    }
}

pub fn reading_works_without_a_ledger_and_makes_none(p: Pipeline) {
    let decoder = FakeDecoder::new(&p, None);
    assert_eq!(decoder.entry("a.csv"), LedgerEntry::default());
    assert_eq!(decoder.tables(), []);
    assert_eq!(paths(&decoder, all_files()), [""; 0]);
    assert_eq!(wait(decoder.loader.census()), Ok(BTreeMap::new()));
    assert_eq!(wait(decoder.loader.tally(REJECTS)), Ok(Vec::new()));
    assert_eq!(wait(decoder.loader.holdings("any")), Ok(Vec::new()));
    assert_eq!(wait(decoder.loader.journal(10, None)).unwrap().history.len(), 0);
    assert_eq!(p.db.all_tables(), [""; 0]);
}

pub fn entries_come_back_as_they_were_committed(p: Pipeline) {
    let decoder = FakeDecoder::prepared(&p);
    let version = FileVersion {
        etag: "0x8D'\"\\".to_owned(),
        modified_at: "2026-10-01T09:00:00.123456789Z".parse().unwrap(),
        size: 5 << 40,
        labels: "labels".to_owned(),
    };
    let contents =
        Contents { hash: "hash".to_owned(), warnings: vec!["🦀 \"\\".to_owned()], ..Contents::default() };
    let fault = Fault::bad_file("it is cut short", "send it again").at_line(7).in_member("x.csv");
    let outcomes = [
        Outcome::Loaded { version: version.clone(), contents },
        Outcome::Failed { version: version.clone(), fault: fault.clone() },
        Outcome::Held { version: version.clone(), fault },
        Outcome::Skipped { version: version.clone() },
        Outcome::Unchanged { version },
        Outcome::Superseded,
        Outcome::Requeued,
        Outcome::Absent,
    ];
    // The long path is too long for an index entry, and does not compress.
    let long_path: String = std::iter::repeat_with(|| fastrand::char('一'..='龥')).take(1024).collect();
    for path in ["o'k $1 ?.csv", &long_path] {
        let mut expected = LedgerEntry::default();
        for outcome in &outcomes {
            let mut plan = decoder.plan(&[(path, expected.revision)], None);
            plan.files[0].fingerprint = "rule".to_owned();
            decoder.commit(plan, outcome.clone()).unwrap();
            expected = expected.after(outcome.clone(), "rule", false);
            assert_eq!(decoder.entry(path), expected);
        }
    }
    assert_eq!(paths(&decoder, all_files()), ["o'k $1 ?.csv", &long_path]);
}

pub fn files_are_listed_in_byte_order_and_filtered(p: Pipeline) {
    let mut needs = needs("k integer");
    needs.key.dataset = "orders".to_owned();
    let (decoder, table) = FakeDecoder::with_table(&p, needs);
    decoder.load(&table, &["a/é", "a/z", "a/B_1"].map(|path| file(path, &["1"])));
    decoder.commit(decoder.plan(&[("a/b%1", 0), ("a0", 0), ("A", 0)], None), failed()).unwrap();

    let listed = |query| paths(&decoder, query);
    assert_eq!(listed(all_files()), ["A", "a/B_1", "a/b%1", "a/z", "a/é", "a0"]);
    assert_eq!(listed(FileQuery { after: "a/B_1".to_owned(), limit: 2, ..all_files() }), ["a/b%1", "a/z"]);
    assert_eq!(listed(FileQuery { status: Some(FileStatus::Failed), ..all_files() }), ["A", "a/b%1", "a0"]);
    assert_eq!(listed(FileQuery { containing: "b_".to_owned(), ..all_files() }), ["a/B_1"]);
    assert_eq!(listed(FileQuery { containing: "%".to_owned(), ..all_files() }), ["a/b%1"]);
    assert_eq!(listed(FileQuery::of(Group::Under("a/".to_owned()))), ["a/B_1", "a/b%1", "a/z", "a/é"]);
    for group in [Group::Dataset("orders".to_owned()), Group::Feeding(table.key.id())] {
        assert_eq!(listed(FileQuery::of(group)), ["a/B_1", "a/z", "a/é"]);
    }
    assert_eq!(wait(decoder.loader.census()), Ok([(FileStatus::Failed, 3), (FileStatus::Loaded, 3)].into()));
}

pub fn the_files_of_a_table_are_found_among_many_others(p: Pipeline) {
    let (decoder, table) = FakeDecoder::with_table(&p, needs("k integer"));
    let others: Vec<_> = (0..1100).map(|number| format!("m{number}")).collect();
    let others: Vec<_> = others.iter().map(|path| (path.as_str(), 0)).collect();
    decoder.commit(decoder.plan(&others, None), Outcome::Absent).unwrap();
    decoder.load(&table, &["a", "y", "z"].map(|path| file(path, &["1"])));
    let query = FileQuery { limit: 2, ..FileQuery::of(Group::Feeding(table.key.id())) };
    assert_eq!(paths(&decoder, query.clone()), ["a", "y"]);
    assert_eq!(paths(&decoder, FileQuery { after: "y".to_owned(), ..query }), ["z"]);
    let under = Group::FeedingUnder { table: table.key.id(), prefix: "y".to_owned() };
    assert_eq!(paths(&decoder, FileQuery::of(under)), ["y"]);
}

pub fn only_a_completed_write_is_done(p: Pipeline) {
    let decoder = FakeDecoder::prepared(&p);
    let write = Write { file: file_id("a.csv"), id: "event".to_owned() };
    let lease = |holder: &str| Lease { holder: holder.to_owned(), writes: vec![write.clone()] };
    let claim = |holder| wait(decoder.loader.claim(&lease(holder))).unwrap().remove(0);
    let commit = |revision, outcome| {
        let mut plan = decoder.plan(&[("a.csv", revision)], None);
        plan.files[0].write = write.clone();
        decoder.commit(plan, outcome)
    };
    assert_eq!(claim("first"), Claimed::Granted(Box::default()));
    assert_eq!(commit(7, Outcome::Absent), Err(Class::Moved));
    assert_eq!(commit(0, failed()), Ok(()));
    assert_eq!(claim("second"), Claimed::Busy);
    wait(decoder.loader.hold(&lease("first"), LeaseAction::Release));
    assert!(matches!(claim("second"), Claimed::Granted(entry) if entry.revision == 1));
    assert_eq!(commit(1, Outcome::Absent), Ok(()));
    assert_eq!(claim("first"), Claimed::Done);
}

pub fn pipelines_do_not_see_one_another(mut p: Pipeline) {
    let (first, first_table) = FakeDecoder::with_table(&p, needs("k integer"));
    first.load(&first_table, &[file("a.csv", &["1"]).rejecting(&["bad"])]);
    p.config["name"] = json!("second");
    let mut needs = needs("k integer");
    needs.key.name = "other".to_owned();
    let (second, second_table) = FakeDecoder::with_table(&p, needs);
    assert_eq!(second.entry("a.csv"), LedgerEntry::default());
    assert_eq!(wait(second.loader.tally(REJECTS)), Ok(Vec::new()));

    second.load(&second_table, &[file("a.csv", &["2"])]);
    second.purge(&second_table, "a.csv");
    assert_eq!(second.tables(), [second_table]);
    assert_eq!(first.entry("a.csv").revision, 1);
    assert_eq!(shown(wait(first.loader.tally(REJECTS))), ["a.csv=1"]);
}

pub fn history_keeps_the_newest_of_each_kind(p: Pipeline) {
    let (decoder, _) = FakeDecoder::with_table(&p, needs("k integer"));
    for number in 1..=500 {
        wait(decoder.loader.note(&format!("sync {number}"))).unwrap();
    }
    let history = |limit| wait(decoder.loader.journal(limit, None)).unwrap().history;
    let latest: Vec<_> = history(2).into_iter().map(|entry| [entry.text, entry.table]).collect();
    assert_eq!(latest, [["sync 500", ""], ["sync 499", ""], ["made table root.root_csv", "root.root_csv"]]);
    let kept = history(1000).len();
    assert!((201..501).contains(&kept), "{kept} entries are kept");
}

pub fn older_settings_cannot_commit(mut p: Pipeline) {
    let old = FakeDecoder::new(&p, Some(1));
    old.prepare().unwrap();
    let table = old.reshape(needs("k integer")).unwrap();
    let load = old.decode(&table, &[file("a.csv", &["1"])]);
    p.rule(json!({"skip_bottom": 1}));
    let new = FakeDecoder::new(&p, Some(2));
    new.prepare().unwrap();

    assert_eq!(class(old.send(load)), Err(Class::NeedsPerson));
    assert_eq!(class(old.prepare()), Err(Class::NeedsPerson));
    new.load(&table, &[file("b.csv", &["2"])]);
    assert_eq!(p.table().values("k"), ["2"]);
}

pub fn a_newer_ledger_is_refused(p: Pipeline) {
    let (decoder, _) = FakeDecoder::with_table(&p, needs("k integer"));
    let format = p.db.table("_blobsluice.format");
    p.db.query(&format!("update {} set version = 3", format.quoted));
    let lease = Lease {
        holder: "test".to_owned(),
        writes: vec![Write { file: file_id("a.csv"), id: String::new() }],
    };
    let faults = [
        decoder.prepare().unwrap_err(),
        decoder.reshape(needs("k integer, v text")).unwrap_err(),
        wait(decoder.loader.claim(&lease)).unwrap_err(),
        wait(decoder.loader.files(all_files())).unwrap_err(),
    ];
    for fault in faults {
        assert!(fault.class == Class::NeedsPerson && fault.cause.contains("format 3"), "{fault}");
    }
    assert_eq!(format.select("version", ""), [["3"]]);
    assert_eq!(p.table().columns(), ["k"]);
}
