//! Tables whose rows are upserted by a key, and the ledger's count of the rows that each file holds in them.

use blobsluice_model::load::Loader;
use blobsluice_model::table::Table;

use super::fake_decoder::{FakeDecoder, shown, wait};
use super::files::{file, keyed_needs};
use crate::harness::Pipeline;

/// Each row as `K|V`, in the order of the keys.
fn rows(p: &Pipeline) -> Vec<String> {
    p.table().select("k, v", "order by k").iter().map(|row| row.join("|")).collect()
}

/// The ledger's holdings, which must be what the table has.
#[track_caller]
fn holdings(decoder: &FakeDecoder, table: &Table) -> Vec<String> {
    let recorded = shown(wait(decoder.loader.holdings(&table.key.id())));
    assert_eq!(recorded, shown(wait(decoder.loader.tally(&table.key.id()))));
    recorded
}

pub fn the_latest_file_wins_in_either_order(p: Pipeline) {
    let (decoder, table) = FakeDecoder::with_table(&p, keyed_needs("k integer, v text"));
    let old = file("z.csv", &["1|old", "2|old"]).modified_at(10);
    let new = file("a.csv", &["2|new", "3|new"]).modified_at(20);
    let older = file("y.csv", &["2|older", "4|older"]).modified_at(5);
    // Between files of the same time, the later name wins.
    let tied = file("b.csv", &["3|tied"]).modified_at(20);
    for files in [vec![new, old], vec![older], vec![tied]] {
        decoder.load(&table, &files);
    }
    assert_eq!(rows(&p), ["1|old", "2|new", "3|tied", "4|older"]);
    assert_eq!(holdings(&decoder, &table), ["a.csv=1", "b.csv=1", "y.csv=1", "z.csv=1"]);
}

pub fn the_last_row_of_a_key_wins_within_a_file(p: Pipeline) {
    let (decoder, table) = FakeDecoder::with_table(&p, keyed_needs("k integer, v text"));
    let files = [file("a.csv", &["1|a", "2|b", "2|c", "1|d", "3|∅"])];
    for _ in 0..2 {
        decoder.load(&table, &files);
        assert_eq!(rows(&p), ["1|d", "2|c", "3|∅"]);
        assert_eq!(holdings(&decoder, &table), ["a.csv=3"]);
    }
}

pub fn another_reading_removes_only_the_keys_that_were_misread(p: Pipeline) {
    let (decoder, table) = FakeDecoder::with_table(&p, keyed_needs("k integer, v text"));
    decoder.load(&table, &[file("a.csv", &["1|earlier"]), file("b.csv", &["2|other"])]);
    let current = file("a.csv", &["3|right", "4|misread"]);
    let reread = current.reread_as(&["3|right", "40|corrected"]);
    decoder.load(&table, &[current]);
    decoder.load(&table, &[reread]);
    assert_eq!(rows(&p), ["1|earlier", "2|other", "3|right", "40|corrected"]);
    assert_eq!(holdings(&decoder, &table), ["a.csv=3", "b.csv=1"]);
}

pub fn keys_are_compared_exactly(p: Pipeline) {
    let (decoder, table) = FakeDecoder::with_table(&p, keyed_needs("k text"));
    decoder.load(&table, &[file("a.csv", &["a", "A"])]);
    decoder.load(&table, &[file("b.csv", &["á", "a ", ""])]);
    assert_eq!(p.table().values("k"), ["a", "A", "á", "a ", ""]);
}

pub fn replacing_or_removing_a_file_deletes_no_key(p: Pipeline) {
    let (decoder, table) = FakeDecoder::with_table(&p, keyed_needs("k integer, v text"));
    decoder.load(&table, &[file("a.csv", &["1|a", "2|b"]).modified_at(20)]);
    // A file's new version wins over its old one, even with an earlier time.
    decoder.load(&table, &[file("a.csv", &["2|c"]).modified_at(10)]);
    decoder.purge(&table, "a.csv");
    assert_eq!(rows(&p), ["1|a", "2|c"]);
    assert_eq!(holdings(&decoder, &table), ["a.csv=2"]);
}

pub fn a_dataset_upserts_and_deletes_in_the_order_of_its_rows(p: Pipeline) {
    let mut needs = keyed_needs("k integer, v text");
    needs.key.dataset = "orders".to_owned();
    let (decoder, table) = FakeDecoder::with_table(&p, needs);
    decoder.load(&table, &[file("full.csv", &["1|a", "2|b", "3|c", "4|d"]).modified_at(20)]);
    let changes = ["1|∅|delete", "2|∅|delete", "2|back", "3|new", "5|e", "5|∅|delete", "6|∅|delete"];
    decoder.load(&table, &[file("changes.csv", &changes).modified_at(10)]);
    assert_eq!(rows(&p), ["2|back", "3|new", "4|d"]);
    assert_eq!(holdings(&decoder, &table), ["changes.csv=2", "full.csv=1"]);
}

pub fn a_reload_counts_restored_rows_once(p: Pipeline) {
    let (decoder, table) = FakeDecoder::with_table(&p, keyed_needs("k integer, v text"));
    let files = [file("a.csv", &["1|a", "2|b", "3|c"])];
    decoder.load(&table, &files);
    p.table().delete("k < 3");
    decoder.load(&table, &files);
    assert_eq!(holdings(&decoder, &table), ["a.csv=3"]);
}
