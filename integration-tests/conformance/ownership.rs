//! A loader writes only to tables that its pipeline made, and only while they are as it left them.

use blobsluice_model::Class;
use blobsluice_model::ledger::FileStatus;
use blobsluice_model::load::Loader;
use serde_json::json;

use super::fake_decoder::{FakeDecoder, class, wait};
use super::files::{file, needs};
use crate::harness::Pipeline;

pub fn a_table_that_someone_else_made_is_left_alone(p: Pipeline) {
    // The loader's first table makes the schema, in which the user then makes one.
    let mut first = needs("k integer");
    first.key.name = "first".to_owned();
    let (decoder, _) = FakeDecoder::with_table(&p, first);
    p.table().create("select 'mine' as k");

    let fault = decoder.reshape(needs("k text, v text")).unwrap_err();
    assert!(
        fault.class == Class::NeedsPerson && fault.cause.contains("not made by this pipeline"),
        "{fault}"
    );
    assert_eq!(p.table().select("*", ""), [["mine"]]);
    assert_eq!(decoder.tables().len(), 1);
}

pub fn a_table_that_took_the_name_of_ours_is_left_alone(p: Pipeline) {
    let (decoder, table) = FakeDecoder::with_table(&p, needs("k integer"));
    decoder.load(&table, &[file("a.csv", &["1"])]);
    let load = decoder.decode(&table, &[file("a.csv", &["2"])]);
    // A copy has the same columns and rows, and lacks only the ownership marker.
    let (ours, copy) = (p.table(), p.db.table("root.copy"));
    copy.create_as_copy_of(&ours);
    ours.drop_table();
    ours.create_as_copy_of(&copy);

    assert_eq!(wait(decoder.loader.tally(&table.key.id())), Ok(Vec::new()));
    assert_eq!(class(decoder.send(load)), Err(Class::Moved));
    assert_eq!(class(decoder.reshape(needs("k integer"))), Err(Class::NeedsPerson));
    assert_eq!(p.table().values("k"), ["1"]);
}

pub fn a_dropped_table_queues_its_files(p: Pipeline) {
    let (decoder, table) = FakeDecoder::with_table(&p, needs("k integer"));
    decoder.load(&table, &[file("a.csv", &["1"])]);
    p.table().drop_table();
    for _ in 0..2 {
        decoder.prepare().unwrap();
        let entry = decoder.entry("a.csv");
        assert_eq!((entry.status, entry.revision), (FileStatus::Queued, 2));
        assert_eq!(decoder.tables(), []);
    }
    let again = decoder.reshape(needs("k integer")).unwrap();
    assert!(again.revision > table.revision);
    decoder.load(&again, &[file("a.csv", &["1"])]);
    assert_eq!(p.table().values("k"), ["1"]);
}

pub fn a_name_is_another_pipelines_until_its_table_is_dropped(mut p: Pipeline) {
    let (first, table) = FakeDecoder::with_table(&p, needs("k integer"));
    first.load(&table, &[file("a.csv", &["1"])]);
    p.config["name"] = json!("second");
    let second = FakeDecoder::prepared(&p);
    let fault = second.reshape(needs("k integer")).unwrap_err();
    assert!(fault.cause.contains("belongs to the pipeline `test`"), "{fault}");
    assert_eq!(p.table().values("k"), ["1"]);

    p.table().drop_table();
    second.reshape(needs("k integer")).unwrap();
    assert_eq!(first.entry("a.csv").status, FileStatus::Queued);
    assert_eq!(class(first.reshape(needs("k integer"))), Err(Class::NeedsPerson));
}

pub fn a_table_that_lost_a_column_takes_no_rows(p: Pipeline) {
    let (decoder, table) = FakeDecoder::with_table(&p, needs("k integer, v text"));
    p.table().drop_column("v");
    let fault = decoder.send(decoder.decode(&table, &[file("a.csv", &["1|a"])])).unwrap_err();
    assert!(fault.class == Class::NeedsPerson && fault.cause.contains("column v is gone"), "{fault}");
    assert_eq!(class(decoder.reshape(needs("k float"))), Err(Class::NeedsPerson));
    assert_eq!(p.table().count(), 0);
}
