//! A table that is in a publication refuses updates and deletes unless it has a replica identity.

use serde_json::json;

use crate::conformance::fake_decoder::FakeDecoder;
use crate::harness::{Database, Pipeline, unique_name};

const WITHOUT_IDENTITY: &str = "select relname from pg_class c where relkind = 'r' and relreplident <> 'f' \
    and relnamespace in ('_blobsluice'::regnamespace, 'root'::regnamespace) \
    and not exists (select from pg_index where indrelid = c.oid and indisprimary) order by 1";

/// A pipeline whose ledger is as the first release made it.
fn with_old_ledger() -> Pipeline {
    let p = Pipeline::postgres();
    p.load("a.csv", "k\n1\n1,2\n");
    for table in ["format", "history", "rejects"] {
        p.db.query(&format!("alter table _blobsluice.{table} replica identity default"));
    }
    p
}

#[test]
fn a_publication_of_all_tables_stops_no_rewrite_rebuild_or_removal() {
    for rule in [json!({}), json!({"key": ["k"]})] {
        let mut p = Pipeline::postgres();
        p.rule(rule);
        p.db.query("create publication everything for all tables");
        p.load("a.csv", "k,v\n1,1\n1,2,3\n");
        p.load("a.csv", "k,v\n1,x\n");
        p.call(&["resync", "--rebuild"]).expect(0);
        p.load("a.csv", "k,v\n1,y\n");
        assert_eq!(p.table().values("v"), ["y"]);
        p.remove("a.csv");
        p.sync();
        assert_eq!(p.db.column(WITHOUT_IDENTITY), [""; 0]);
    }
}

#[test]
fn an_old_ledger_is_repaired_once_nothing_is_using_it() {
    let p = with_old_ledger();
    p.db.query("create publication everything for all tables");
    let user = Database::at(&p.db.url);
    user.query("begin; select from _blobsluice.rejects");
    let decoder = FakeDecoder::prepared(&p);
    user.query("commit");
    decoder.prepare().unwrap();
    assert_eq!(p.db.column(WITHOUT_IDENTITY), [""; 0]);
    p.load("a.csv", "k\n2\n");
    assert_eq!((p.rejects().len(), p.db.number("select version from _blobsluice.format")), (0, 2));
}

#[test]
fn a_user_that_does_not_own_an_old_ledger_still_loads() {
    let (mut p, user) = (with_old_ledger(), unique_name());
    p.db.query(&format!("create user {user} password 'secret' in role pg_read_all_data, pg_write_all_data"));
    p.config["destination"]["url"] = json!(p.db.url.replace("postgres@", &format!("{user}:secret@")));
    p.put("a.csv", "k\n2\n");
    p.call(&["sync"]).expect(0).omits(&["ledger"]);
    assert_eq!(p.db.column(WITHOUT_IDENTITY), ["format", "history", "rejects"]);
}
