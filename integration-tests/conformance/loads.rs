//! A load commits whole or not at all, and takes out just the rows that it replaces.

use blobsluice_model::Class;
use blobsluice_model::ledger::{FileStatus, LedgerEntry, Outcome};
use blobsluice_model::load::{Group, Loader, REJECTS, WriteMode};

use super::fake_decoder::{FakeDecoder, class, shown, wait};
use super::files::{file, needs};
use crate::harness::{Pipeline, Rows};

/// The table's rows, the rejects and the entry of `a.csv`.
fn state(p: &Pipeline, decoder: &FakeDecoder) -> (Vec<String>, Rows, LedgerEntry) {
    (p.table().values("k"), p.rejects(), decoder.entry("a.csv"))
}

pub fn nothing_shows_before_the_commit_and_all_after_it(p: Pipeline) {
    let (decoder, table) = FakeDecoder::with_table(&p, needs("k integer"));
    decoder.load(&table, &[file("a.csv", &["1"]).rejecting(&["old"])]);
    let before = state(&p, &decoder);
    let open = decoder.open(decoder.decode(&table, &[file("a.csv", &["2", "3"]).rejecting(&["new"])]));
    assert_eq!(state(&p, &decoder), before);
    open.commit().unwrap();
    let (rows, rejects, entry) = state(&p, &FakeDecoder::new(&p, None));
    assert_eq!(rows, ["2", "3"]);
    assert_eq!(rejects, [["a.csv", "3", "new"]]);
    assert_eq!((entry.revision, entry.contents.rows_loaded()), (2, 2));
}

pub fn a_load_that_does_not_commit_leaves_nothing(p: Pipeline) {
    let (decoder, table) = FakeDecoder::with_table(&p, needs("k integer"));
    decoder.load(&table, &[file("a.csv", &["1"]).rejecting(&["old"])]);
    let before = state(&p, &decoder);
    let load = decoder.decode(&table, &[file("a.csv", &["2"]).rejecting(&["new"]), file("b.csv", &["3"])]);

    assert_eq!(class(decoder.open(load.clone()).abandon()), Err(Class::Passing));
    assert_eq!(state(&p, &decoder), before);

    let mut lacks_a_batch = load.clone();
    lacks_a_batch.parts.remove(0);
    assert_eq!(class(decoder.send(lacks_a_batch)), Err(Class::NeedsPerson));
    assert_eq!(state(&p, &decoder), before);
    assert_eq!(p.db.table("_blobsluice.files").count(), 1);

    // No failure has kept a lock, or spoiled a connection.
    decoder.send(load).unwrap();
    assert_eq!(p.table().values("k"), ["2", "3"]);
}

pub fn a_load_that_an_index_refuses_leaves_nothing(p: Pipeline) {
    let (decoder, table) = FakeDecoder::with_table(&p, needs("k integer"));
    decoder.load(&table, &[file("a.csv", &["1"]).rejecting(&["old"])]);
    let before = state(&p, &decoder);
    p.db.query(&format!("create unique index one_of_each on {} (k)", p.table().quoted));
    let refused = decoder.decode(&table, &[file("a.csv", &["2"]), file("b.csv", &["2"])]);
    assert_eq!(class(decoder.send(refused)), Err(Class::BadFile));
    assert_eq!(state(&p, &decoder), before);
    assert_eq!(p.db.table("_blobsluice.files").count(), 1);

    decoder.load(&table, &[file("a.csv", &["2"]), file("b.csv", &["3"])]);
    assert_eq!(p.table().values("k"), ["2", "3"]);
}

pub fn a_repeated_load_doubles_nothing(p: Pipeline) {
    let (decoder, table) = FakeDecoder::with_table(&p, needs("k integer"));
    let files = [file("a.csv", &["1", "2"]).rejecting(&["bad"])];
    let load = decoder.decode(&table, &files);
    decoder.send(load.clone()).unwrap();
    let once = state(&p, &decoder);

    // A decoder that missed the answer sends the same load again, or claims the file again.
    assert_eq!(class(decoder.send(load)), Err(Class::Moved));
    assert_eq!(state(&p, &decoder), once);
    decoder.load(&table, &files);
    assert_eq!(state(&p, &decoder), (once.0, once.1, LedgerEntry { revision: 2, ..once.2 }));
}

pub fn a_stale_revision_is_refused(p: Pipeline) {
    let (decoder, table) = FakeDecoder::with_table(&p, needs("k integer"));
    let stale_file = decoder.decode(&table, &[file("b.csv", &["0"]), file("a.csv", &["0"])]);
    decoder.load(&table, &[file("a.csv", &["1"])]);
    assert_eq!(class(decoder.send(stale_file)), Err(Class::Moved));

    let guarded = |sum_of_revisions| {
        let mut load = decoder.decode(&table, &[file("b.csv", &["2"])]);
        load.plan.guard = Some((Group::Feeding(table.key.id()), sum_of_revisions));
        class(decoder.send(load))
    };
    assert_eq!(guarded(0), Err(Class::Moved));
    assert_eq!(guarded(1), Ok(()));

    let stale_table = decoder.decode(&table, &[file("c.csv", &["0"])]);
    decoder.reshape(needs("k float")).unwrap();
    assert_eq!(class(decoder.send(stale_table)), Err(Class::Moved));
    assert_eq!(p.table().values("k"), ["1", "2"]);
}

pub fn a_file_replaces_only_its_own_rows_and_rejects(p: Pipeline) {
    let (decoder, table) = FakeDecoder::with_table(&p, needs("k integer"));
    let alike = ["A.csv", "a.csv ", "a.csv!/x", "a.csv2", "á.csv"];
    decoder.load(&table, &alike.map(|path| file(path, &["0"]).rejecting(&["kept"])));
    decoder.load(&table, &[file("a.csv", &["1", "2", "3", "4"]).rejecting(&["old"])]);
    decoder.load(&table, &[file("a.csv", &["5"])]);
    assert_eq!(p.table().values("k"), ["0", "5", "0", "0", "0", "0"]);
    assert_eq!(shown(wait(decoder.loader.tally(REJECTS))), alike.map(|path| format!("{path}=1")));
}

pub fn a_removed_archive_loses_its_rows_and_keeps_its_entry(p: Pipeline) {
    let (decoder, table) = FakeDecoder::with_table(&p, needs("k integer"));
    let archive = file("a.zip", &["1", "2"]).rejecting(&["bad"]).in_member("in/x.csv");
    decoder.load(&table, &[archive, file("b.csv", &["3"])]);
    assert_eq!(shown(wait(decoder.loader.tally(&table.key.id()))), ["a.zip!/in/x.csv=2", "b.csv=1"]);
    assert_eq!(p.rejects(), [["a.zip!/in/x.csv", "3", "bad"]]);

    for revision in [2, 3] {
        decoder.purge(&table, "a.zip");
        assert_eq!(p.table().values("k"), ["3"]);
        assert_eq!(p.rejects().len(), 0);
        let entry = decoder.entry("a.zip");
        assert_eq!((entry.status, entry.revision), (FileStatus::Deleted, revision));
    }
}

pub fn versions_are_replaced_one_by_one_and_removed_together(p: Pipeline) {
    let mut needs = needs("k integer");
    needs.layout.version = true;
    let (decoder, table) = FakeDecoder::with_table(&p, needs);
    let version = |name, rows| file("a.zip", rows).rejecting(&["bad"]).in_member("x").with_version(name);
    decoder.load(&table, &[version("v1", &["1", "2"]), file("a.zip2", &["9"]).with_version("v1")]);
    decoder.load(&table, &[version("v2", &["3", "4"])]);
    decoder.load(&table, &[version("v1", &["5"])]);
    let tally = |id: &str| shown(wait(decoder.loader.tally(id)));
    assert_eq!(tally(&table.key.id()), ["a.zip!/x@v1=1", "a.zip!/x@v2=2", "a.zip2@v1=1"]);
    assert_eq!(tally(REJECTS), ["a.zip@v1=1", "a.zip@v2=1"]);

    decoder.purge(&table, "a.zip");
    assert_eq!(p.table().values("k"), ["9"]);
    assert_eq!(p.rejects().len(), 0);
}

pub fn a_refill_replaces_every_row(p: Pipeline) {
    let (decoder, table) = FakeDecoder::with_table(&p, needs("k integer"));
    decoder.load(&table, &[file("a.csv", &["1"]), file("b.csv", &["2"])]);
    let mut refill = decoder.decode(&table, &[file("c.csv", &["3"])]);
    refill.plan.tables[0].treatment = WriteMode::Refill;
    let open = decoder.open(refill);
    assert_eq!(p.table().values("k"), ["1", "2"]);
    open.commit().unwrap();
    assert_eq!(p.table().values("k"), ["3"]);
}

pub fn rejects_come_back_exactly(p: Pipeline) {
    let (decoder, table) = FakeDecoder::with_table(&p, needs("k integer"));
    let long = "x".repeat(2 << 20);
    let awkward = ["", "'\"\\ $1 ? %", "two\nlines\t🦀", &long];
    decoder.load(
        &table,
        &[file("b.csv", &["1"]).rejecting(&awkward), file("a.csv", &[]).rejecting(&["r"; 2500])],
    );
    assert_eq!(shown(wait(decoder.loader.tally(REJECTS))), ["a.csv=2500", "b.csv=4"]);

    let rejects = |limit, path: Option<&str>| {
        let journal = wait(decoder.loader.journal(limit, path.map(str::to_owned))).unwrap();
        journal
            .rejects
            .into_iter()
            .map(|reject| (reject.file, reject.row.line, reject.row.raw))
            .collect::<Vec<_>>()
    };
    let expected: Vec<_> =
        (2..).zip(awkward).map(|(line, raw)| ("b.csv".to_owned(), line, raw.to_owned())).collect();
    assert!(rejects(10, Some("b.csv")) == expected, "the rejects of b.csv have changed");
    assert_eq!(rejects(2, None), [1, 2].map(|line| ("a.csv".to_owned(), line, "r".to_owned())));
}

pub fn a_comparison_finds_differences_and_writes_nothing(p: Pipeline) {
    let (decoder, table) = FakeDecoder::with_table(&p, needs("k integer, v text"));
    decoder.load(&table, &[file("a.csv", &["1|a", "2|∅", "3|c", "4|d"]).rejecting(&["bad"])]);
    let before = state(&p, &decoder);
    let compare = |rows| {
        let mut load = decoder.decode(&table, &[file("a.csv", rows)]);
        load.plan.tables[0].treatment = WriteMode::Compare;
        load.outcomes = vec![Outcome::Absent];
        shown(decoder.send(load))
    };
    assert_eq!(compare(&["1|a", "2|∅", "3|c", "4|d"]), [""; 0]);
    assert_eq!(compare(&["1|A", "2|", "3|∅", "4|d", "5|e"]), ["a.csv=4"]);
    assert_eq!(state(&p, &decoder), before);
}
