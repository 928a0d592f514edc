//! Tables are made, widened and rebuilt together with their records, and lose nothing on the way.

use blobsluice_model::Class;
use blobsluice_model::load::{Group, LoadPart, WriteMode};
use blobsluice_model::table::{Needs, Table};
use blobsluice_model::types::ColumnType;

use super::fake_decoder::{FakeDecoder, Load, class};
use super::files::{File, file, keyed_needs, needs};
use crate::harness::{NULL, Pipeline, Rows};

/// The load that makes `table` again from these files alone, with just the columns of `needs`.
fn rebuilding(decoder: &FakeDecoder, table: &Table, needs: Needs, files: &[File]) -> Load {
    let wanted = Table::new(needs.key.clone(), needs.layout.clone()).grown(&needs).unwrap();
    let mut load = decoder.decode(&Table { revision: table.revision, ..wanted.clone() }, files);
    load.plan.tables[0].treatment = WriteMode::Rebuild(Box::new(wanted));
    load
}

pub fn widening_keeps_every_value(p: Pipeline) {
    // The old type, the new type, a value, and how the value reads afterwards.
    let steps = [
        ("untyped", "integer", " ", NULL),
        ("untyped", "text", " ", " "),
        ("integer", "decimal", "9223372036854775807", "9223372036854775807"),
        ("integer", "float", "-3", "-3"),
        ("integer", "text", "42", "42"),
        ("decimal", "float", "0.1", "0.1"),
        ("decimal", "text", "12345678901234567890.123456789", "12345678901234567890.123456789"),
        ("float", "text", "2.5", "2.5"),
        ("boolean", "text", "true", "true"),
        ("date", "timestamp", "2026-10-01", "2026-10-01 00:00:00"),
        ("time", "text", "09:30:00.5", "09:30:00.5"),
        ("timestamp", "text", "2026-10-01 09:30:00", "2026-10-01 09:30:00"),
        ("bytes", "text", r"\x00ff", r"\x00ff"),
    ];
    let names: Vec<_> = (0..steps.len()).map(|number| format!("c{number}")).collect();
    let columns = |kinds: [&str; 13]| {
        names.iter().zip(kinds).map(|(name, kind)| format!("{name} {kind}")).collect::<Vec<_>>().join(", ")
    };
    let (decoder, table) = FakeDecoder::with_table(&p, needs(&columns(steps.map(|step| step.0))));
    decoder.load(&table, &[file("a.csv", &[&steps.map(|step| step.2).join("|"), &[NULL; 13].join("|")])]);

    let wider = needs(&format!("{}, added integer", columns(steps.map(|step| step.1))));
    let widened = decoder.reshape(wider.clone()).unwrap();
    assert_eq!(p.table().rows(&names.join(" ")), [steps.map(|step| step.3), [NULL; 13]]);
    assert_eq!(p.table().values("added"), [NULL, NULL]);
    assert_eq!(widened.revision, table.revision + 1);
    assert_eq!(decoder.reshape(wider).unwrap(), widened);

    // The table is still ours, and its columns are as its record says.
    decoder.load(&widened, &[file("a.csv", &[&format!("{}|7", [NULL; 13].join("|"))])]);
    assert_eq!(p.table().values("added"), ["7"]);
}

pub fn a_column_becomes_float_only_if_no_value_changes(p: Pipeline) {
    let (decoder, table) = FakeDecoder::with_table(&p, needs("small integer, large integer, long decimal"));
    let values = ["1000000", "9007199254740993", "0.12345678901234567891"];
    decoder.load(&table, &[file("a.csv", &[&values.join("|")])]);
    let widened = decoder.reshape(needs("small float, large float, long float")).unwrap();
    let kinds: Vec<_> = widened.columns.iter().map(|column| column.kind).collect();
    assert_eq!(kinds, [ColumnType::Float, ColumnType::Decimal, ColumnType::Decimal]);
    assert_eq!(p.table().rows("small large long"), [values]);
}

pub fn what_users_added_outlives_a_change(p: Pipeline) {
    let (decoder, table) = FakeDecoder::with_table(&p, needs("k integer"));
    decoder.load(&table, &[file("a.csv", &["1"])]);
    let name = p.table().quoted;
    p.db.query(&format!("alter table {name} add column note text"));
    p.db.query(&format!("update {name} set note = 'mine'"));
    p.db.query(&format!("create unique index one_of_each on {name} (k)"));

    assert_eq!(class(decoder.reshape(needs("k integer, note text"))), Err(Class::BadFile));
    let widened = decoder.reshape(needs("k float")).unwrap();
    assert_eq!(p.table().rows("k note"), [["1", "mine"]]);
    assert_eq!(class(decoder.send(decoder.decode(&widened, &[file("b.csv", &["1"])]))), Err(Class::BadFile));

    let mut rebuild = rebuilding(&decoder, &widened, needs("k integer"), &[file("a.csv", &["2"])]);
    assert_eq!(class(decoder.send(rebuild.clone())), Err(Class::NeedsPerson));
    rebuild.plan.force = true;
    decoder.send(rebuild).unwrap();
    assert_eq!(p.table().rows("k note"), [["2", NULL]]);
}

pub fn a_rebuild_replaces_columns_key_and_rows(p: Pipeline) {
    let (decoder, table) = FakeDecoder::with_table(&p, needs("k text, gone text"));
    decoder.load(&table, &[file("a.csv", &["x|y"]), file("b.csv", &["z|z"])]);
    let files = [file("a.csv", &["1|old", "1|new"])];
    let open = decoder.open(rebuilding(&decoder, &table, keyed_needs("k integer, v text"), &files));
    assert_eq!(p.table().rows("k gone"), [["x", "y"], ["z", "z"]]);
    open.commit().unwrap();
    assert_eq!(p.table().columns(), ["k", "v"]);

    let rebuilt = decoder.tables().remove(0);
    assert_eq!(rebuilt.revision, table.revision + 1);
    decoder.load(&rebuilt, &[file("c.csv", &["2|more"])]);
    assert_eq!(p.table().rows("k v"), [["1", "new"], ["2", "more"]]);
}

pub fn the_primary_key_follows_the_layout(p: Pipeline) {
    let mut versioned = needs("k integer");
    versioned.layout.version = true;
    let (decoder, table) = FakeDecoder::with_table(&p, versioned);
    assert_eq!(p.table().primary_key(), ["__file", "__line", "__version"]);
    decoder.send(rebuilding(&decoder, &table, keyed_needs("k integer"), &[file("a.csv", &["1"])])).unwrap();
    assert_eq!(p.table().primary_key(), ["k"]);
}

pub fn a_rebuild_in_pages_commits_all_or_nothing(p: Pipeline) {
    let (decoder, table) = FakeDecoder::with_table(&p, needs("k text"));
    let (a, b) = (file("a.csv", &["1"]).rejecting(&["bad"]), file("b.csv", &["2"]).rejecting(&["bad"]));
    decoder.load(&table, &[a.clone(), b.clone()]);
    let in_pages = |revision_of_b| {
        let page = |file: &File| rebuilding(&decoder, &table, needs("k integer"), std::slice::from_ref(file));
        let (mut load, mut second) = (page(&a), page(&b));
        second.plan.files[0].revision = revision_of_b;
        load.parts.push(LoadPart::NextPage { outcomes: load.outcomes, files: second.plan.files });
        load.parts.extend(second.parts);
        class(decoder.send(Load { outcomes: second.outcomes, ..load }))
    };
    let revisions = || ["a.csv", "b.csv"].map(|path| decoder.entry(path).revision);
    assert_eq!((in_pages(0), revisions()), (Err(Class::Moved), [1, 1]));
    assert_eq!((in_pages(1), revisions()), (Ok(()), [2, 2]));
    assert_eq!(p.table().select("k + 1", "order by k").concat(), ["2", "3"]);
    assert_eq!(p.rejects().len(), 2);
}

pub fn a_rebuild_under_a_prefix_drops_no_file_outside_it(p: Pipeline) {
    let (decoder, table) = FakeDecoder::with_table(&p, needs("k integer"));
    let files = [file("in/a.csv", &["1"])];
    let rebuild = |table: &Table, sum_of_revisions| {
        let mut load = rebuilding(&decoder, table, needs("k integer"), &files);
        let group = Group::FeedingUnder { table: table.key.id(), prefix: "in/".to_owned() };
        load.plan.guard = Some((group, sum_of_revisions));
        class(decoder.send(load))
    };
    decoder.load(&table, &files);
    assert_eq!(rebuild(&table, 1), Ok(()));
    let table = decoder.tables().remove(0);
    decoder.load(&table, &[file("out/b.csv", &["2"])]);
    assert_eq!(rebuild(&table, 2), Err(Class::Moved));
    assert_eq!(p.table().values("k"), ["1", "2"]);
}

pub fn a_rebuild_keeps_earlier_versions_of_keys_without_force(p: Pipeline) {
    let mut needs = keyed_needs("k integer");
    needs.layout.version = true;
    let (decoder, table) = FakeDecoder::with_table(&p, needs.clone());
    let versions = ["v1", "v2"].map(|version| [file("a.csv", &["1"]).with_version(version)]);
    decoder.load(&table, &versions[0]);
    decoder.send(rebuilding(&decoder, &table, needs.clone(), &versions[0])).unwrap();
    let table = decoder.tables().remove(0);
    decoder.load(&table, &versions[1]);
    let fault = decoder.send(rebuilding(&decoder, &table, needs, &versions[1])).unwrap_err();
    assert!(fault.cause.contains("the rows of earlier versions"), "{fault}");
}

pub fn a_rebuild_that_fails_changes_nothing(p: Pipeline) {
    let (decoder, table) = FakeDecoder::with_table(&p, keyed_needs("k integer, v text"));
    decoder.load(&table, &[file("a.csv", &["1|a", "2|b"])]);
    // That a key would be lost comes out only after the table has been changed and filled.
    let rebuild =
        rebuilding(&decoder, &table, keyed_needs("k integer, other float"), &[file("a.csv", &["1|0.5"])]);
    let fault = decoder.send(rebuild).unwrap_err();
    assert!(fault.cause.contains("would drop keys"), "{fault}");
    assert_eq!(p.table().columns(), ["k", "v"]);
    assert_eq!(p.table().rows("k v"), [["1", "a"], ["2", "b"]]);
    assert_eq!(decoder.tables(), [table]);
}

pub fn a_rebuild_drops_misread_keys_without_force(p: Pipeline) {
    let (decoder, table) = FakeDecoder::with_table(&p, keyed_needs("k text"));
    let misread = file("a.csv", &["1", "Total"]);
    let reread = misread.reread_as(&["1"]);
    decoder.load(&table, &[misread]);
    decoder.send(rebuilding(&decoder, &table, keyed_needs("k integer"), &[reread])).unwrap();
    assert_eq!(p.table().values("k"), ["1"]);
}

pub fn awkward_names_are_only_names(p: Pipeline) {
    let mut needs = keyed_needs("k integer, select text, order text, größe text");
    needs.key.schema = "_blobsluice".to_owned();
    needs.key.name = "files".to_owned();
    let (decoder, table) = FakeDecoder::with_table(&p, needs.clone());
    decoder.load(&table, &[file("a.csv", &["1|a|b|c"])]);
    assert_eq!(p.db.table("files__blobsluice.files").rows("select order größe"), [["a", "b", "c"]]);

    // A second table of the pipeline asks for the same name.
    needs.key.origin = "Files".to_owned();
    let second = decoder.reshape(needs).unwrap();
    assert_ne!(second.name, table.name);
    assert_eq!(p.db.table(&second.name.to_string()).rows("select"), Rows::new());
}
