//! What users add to a table outlives its changes, or stops them by name. It never makes a row wrong.

use serde_json::json;

use super::assert_nothing_is_pending;
use crate::harness::{Database, MySql, Pipeline, wait_for};

#[test]
fn a_warning_fails_the_file_and_stores_nothing() {
    let p = Pipeline::mysql();
    p.load("a.csv", "k,v\n1,a\n");
    p.db.query("alter table root__root_csv modify v varchar(3) collate /*M! utf8mb4_nopad_bin */ /*!80000 utf8mb4_0900_bin */");
    p.put("b.csv", "k,v\n2,ok\n3,too long\n");
    p.failing_sync().mentions(&["b.csv", "the server says", "'v'"]);
    assert_eq!(p.table().values("v"), ["a"]);
}

#[test]
fn a_unique_index_refuses_a_key_and_overwrites_no_other() {
    let mut p = Pipeline::mysql();
    p.rule(json!({"key": "k"}));
    p.load("a.csv", "k,code\n1,7\n");
    p.db.query("create unique index mine on root__root_csv (code)");
    p.put("b.csv", "k,code\n2,7\n");
    p.failing_sync().mentions(&["b.csv", "Duplicate entry"]);
    assert_eq!(p.table().rows("k __file"), [["1", "a.csv"]]);
}

#[test]
fn a_collation_that_merges_keys_stops_the_loads() {
    let mut p = Pipeline::mysql();
    p.rule(json!({"key": "k"}));
    p.load("a.csv", "k\na\n");
    p.db.query("alter table root__root_csv modify k varchar(760) collate utf8mb4_general_ci");
    p.put("b.csv", "k\nÁ\n");
    p.failing_sync().mentions(&["column k", "utf8mb4_general_ci"]);
    p.call(&["resync", "--rebuild"]).expect(0);
    p.sync();
    assert_eq!(p.table().values("k"), ["a", "Á"]);
}

#[test]
fn a_view_follows_a_widening_and_a_trigger_holds_it_back() {
    let p = Pipeline::mysql();
    p.load("a.csv", "k\n1\n");
    p.db.query("create view mine as select k from root__root_csv");
    p.db.query(&format!("grant trigger on {0}.* to {0}", super::user(&p)));
    p.db.query("create trigger watching after insert on root__root_csv for each row do 0");
    p.put("b.csv", "k\n2.5\n");
    p.put("c.csv", "k\n3\n");
    p.failing_sync().mentions(&["b.csv", "the trigger watching"]);
    assert_eq!(p.table().values("k"), ["1", "3"]);
    p.db.query("drop trigger watching");
    p.sync();
    assert_eq!(p.db.column("select k from mine order by k"), ["1", "2.5", "3"]);
    assert_nothing_is_pending(&p);
}

#[test]
fn a_change_that_waits_for_one_readers_transaction_lets_other_readers_in() {
    for changed in ["k,added\n2,x\n", "k\n2.5\n"] {
        let p = Pipeline::mysql();
        p.load("a.csv", "k\n1\n");
        let reader = Database::at(&p.db.url);
        reader.query("begin");
        reader.query("select * from root__root_csv");
        p.put("b.csv", changed);
        let sync = p.start(&["sync"]);
        let waiting = "select id from information_schema.processlist where db = database() and state like '%metadata lock'";
        wait_for("the change", || !p.db.query(waiting).is_empty());
        assert_eq!(p.table().values("k"), ["1"]);
        reader.query("commit");
        sync.finish().expect(0);
        assert_eq!(p.table().count(), 2);
    }
}

#[test]
fn a_view_or_a_foreign_key_stops_a_drop_by_name() {
    let mut p = Pipeline::mysql();
    p.rule(json!({"key": "k"}));
    p.load("a.csv", "k\n1\n");
    p.db.query(&format!("grant show view on {0}.* to {0}", super::user(&p)));
    p.db.query("create view mine as select k from root__root_csv");
    p.db.query(
        "create table child (k bigint, constraint parent foreign key (k) references root__root_csv (k))",
    );
    p.call(&["rename", "--table", "root_csv", "--to", "new"]).expect(1).mentions(&["the view mine"]);
    p.call(&["drop", "--yes"]).expect(1).mentions(&["the view mine"]);
    p.db.query("drop view mine");
    p.call(&["drop", "--yes"]).expect(1).mentions(&["the foreign key parent"]);
    p.call(&["verify", "--deep"]).expect(0).mentions(&["1 row"]);
    p.db.query("drop table child");
    p.call(&["drop", "--yes"]).expect(0);
    assert_eq!(p.db.tables(), [""; 0]);
}

#[test]
fn a_write_to_a_users_column_that_misses_the_copy_is_kept_and_named() {
    let p = Pipeline::mysql();
    p.load("a.csv", "k\n1\n");
    p.db.query("alter table root__root_csv add mine int");
    let reader = Database::at(&p.db.url);
    reader.query("begin");
    reader.query("select * from root__root_csv");
    p.put("b.csv", "k\n2.5\n");
    let sync = p.start(&["sync"]);
    let renaming =
        "select id from information_schema.processlist where db = database() and info like 'rename table%'";
    wait_for("the copy to be done", || !p.db.query(renaming).is_empty());
    p.db.query("update root__root_csv set mine = 42");
    reader.query("commit");
    let outcome = sync.finish().expect(0);
    let kept = p.db.column("select table_name from information_schema.tables where table_schema = database() and table_name like '%draft%'");
    outcome.mentions(&["your own columns", &kept[0]]);
    assert_eq!(p.db.column(&format!("select mine from {}", kept[0])), ["42"]);
    p.load("c.csv", "k\nx\n");
    assert_eq!(p.db.column(&format!("select mine from {}", kept[0])), ["42"]);
    p.db.query(&format!("drop table {}", kept[0]));
    assert_nothing_is_pending(&p);
}

#[test]
fn a_widening_keeps_a_columns_comment_not_null_and_check() {
    let p = Pipeline::mysql();
    p.load("a.csv", "k,v\n1,a\n");
    p.db.query("alter table root__root_csv modify k bigint not null comment 'it''s mine' check (k > 0)");
    p.put("b.csv", "k,v\n2.5,b\n");
    if MySql::is_mariadb() {
        p.failing_sync().mentions(&["b.csv", "make it a constraint of the table"]);
        p.db.query("alter table root__root_csv modify k bigint not null comment 'it''s mine'");
        p.db.query("alter table root__root_csv add constraint positive check (k > 0)");
    }
    p.sync();
    p.put("c.csv", "k,v\n-1,c\n");
    p.failing_sync().mentions(&["c.csv"]);
    let described = "select is_nullable, column_comment from information_schema.columns where table_schema = database() and column_name = 'k'";
    assert_eq!(p.db.query(described), [["NO", "it's mine"]]);
    assert_eq!(p.table().values("v"), ["a", "b"]);
}

#[test]
fn a_foreign_key_in_another_database_is_named_or_explained() {
    for (is_visible, words) in [(true, "the foreign key parent"), (false, "perhaps from another database")] {
        let mut p = Pipeline::mysql();
        p.rule(json!({"key": "k"}));
        p.load("a.csv", "k,v\n1,1\n");
        let (administrator, user) = (MySql::shared().administrator(), super::user(&p).to_owned());
        administrator.query(&format!("create database {user}x"));
        administrator.query(&format!(
            "create table {user}x.child (k bigint, constraint parent foreign key (k) references {user}.root__root_csv (k))"
        ));
        if is_visible {
            administrator.query(&format!("grant all on {user}x.* to {user}"));
        }
        p.put("b.csv", "k,v\n2,x\n");
        p.failing_sync().mentions(&[words]);
        administrator.query(&format!("drop database {user}x"));
        p.sync();
        assert_eq!(p.table().values("v"), ["1", "x"]);
        assert_nothing_is_pending(&p);
    }
}
