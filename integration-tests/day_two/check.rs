//! `check` refuses what `sync` would, and `status` and the history say what stopped a file.

use serde_json::json;

use crate::harness::{Database, Pipeline, unique_name};

in_every_destination!(it_compares_with_the_tables_that_exist, it_refuses_a_table_that_is_not_the_pipeline_s);

/// Both refuse, with these words.
#[track_caller]
fn assert_refused(p: &Pipeline, words: &[&str]) {
    p.call(&["check"]).expect(1).mentions(words);
    p.failing_sync().mentions(words);
}

fn it_compares_with_the_tables_that_exist(mut p: Pipeline) {
    p.put("a.csv", "id,v,gone\n1,x,1\n");
    p.call(&["check"]).expect(0).mentions(&["would be made", "sampled the start of 1 file"]);
    assert!(p.db.all_tables().is_empty());
    p.sync();
    p.put("a.csv", "v,id,new\n5,1.5,1\n");
    let report = p.call(&["check", "--json"]).expect(0).json();
    assert_eq!(
        report["table_changes"],
        json!(["table root.root_csv would change: id went from integer to decimal, added new (integer)"])
    );
    let preview = &report["rules"][0]["previews"][0];
    assert_eq!(
        (&preview["columns"][0]["type"], &preview["rows"]),
        (&json!("text"), &json!([["5", "1.5", "1"]]))
    );

    p.rule(json!({"columns": {"v": "integer"}}));
    assert_refused(&p, &["cannot become the declared integer", "`retype`"]);
    p.rule(json!({"key": "id"}));
    assert_refused(&p, &["the key (id)"]);
    let file = &p.call(&["status", "--json"]).expect(0).json()["files"][0];
    assert!(file["state"] == "held" && file["error"].as_str().unwrap().contains("the key (id)"), "{file}");
    p.rule(json!({}));
    assert_eq!(p.sync()["files_loaded"], 1);
    p.table().drop_column("gone");
    p.put("b.csv", "id\n2\n");
    assert_refused(&p, &["column gone is gone"]);
}

fn it_refuses_a_table_that_is_not_the_pipeline_s(mut p: Pipeline) {
    p.load("a.csv", "id\n1\n");
    p.config["name"] = json!("second");
    assert_refused(&p, &["belongs to the pipeline `test`"]);
    p.db.table("root.theirs").create("select 1 as id");
    p.rule(json!({"table": "theirs"}));
    assert_refused(&p, &["was not made by this pipeline"]);
}

#[test]
fn it_names_each_privilege_that_is_missing() {
    let mut p = Pipeline::postgres();
    let (user, database) = (unique_name(), p.db.column("select current_database()").remove(0));
    p.db.query(&format!(
        "create role {user} login password 'secret'; revoke temporary on database {database} from public"
    ));
    p.config["destination"]["url"] = json!(p.db.url.replace("postgres@", &format!("{user}:secret@")));
    p.rule(json!({"key": "id"}));
    p.put("a.csv", "id\n1\n");
    p.call(&["check"]).expect(1).mentions(&["CREATE ON DATABASE", "TEMPORARY ON DATABASE"]);
    p.db.query(&format!("grant create, temporary on database {database} to {user}"));
    p.call(&["check"]).expect(0);
    p.sync();

    p.db.query(&format!("reassign owned by {user} to postgres"));
    p.call(&["check"]).expect(1).mentions(&["USAGE ON SCHEMA _blobsluice", "DELETE ON _blobsluice.files"]);
    p.db.query(&format!("grant usage on schema _blobsluice, root to {user}; grant all on all tables in schema _blobsluice, root to {user}"));
    p.call(&["check"]).expect(0);
    p.put("a.csv", "id,more\n1,2\n");
    p.call(&["check"]).expect(1).mentions(&["which owns root.root_csv"]);
    p.failing_sync();

    Database::at(&p.db.url)
        .query(&format!("alter database {database} set default_transaction_read_only = on"));
    p.call(&["check"]).expect(1).mentions(&["read-only"]);
}

#[test]
fn it_resolves_the_secrets_of_triggers_and_receivers() {
    let mut p = Pipeline::sqlite().on_azure();
    p.config["triggers"] = json!([{"type": "event_grid", "key": "${HOOK_KEY}"}]);
    p.config["notify"] = json!([{"url": "${HOOK_URL}"}]);
    p.call(&["check"]).expect(1).mentions(&["HOOK_KEY", "HOOK_URL"]);
    p.env = vec![
        ("HOOK_KEY".into(), "a-long-random-text".into()),
        ("HOOK_URL".into(), "http://127.0.0.1:1/".into()),
    ];
    p.call(&["check"]).expect(0);
}

#[test]
fn the_history_tells_of_each_change_once() {
    let mut p = Pipeline::sqlite();
    p.rule(json!({"mapping": "datasets", "settle": "0s"}));
    p.put("d_20260101000000_full.csv", "cp__id\n1\n");
    p.put("d_20260102000000_inc.csv.gz", b"\x1f\x8b\x08");
    p.put("d_20260103000000_inc.csv", "cp__id\n2\n");
    let history = || {
        p.failing_sync();
        p.db.table("_blobsluice.history").select("text", "order by at").concat()
    };
    let first = history();
    for line in ["1 file loaded (1 row): d_20260101", "1 file failed: d_20260102", "1 file held: d_20260103"]
    {
        assert!(first.iter().any(|text| text.starts_with(line)), "{first:?}");
    }
    assert_eq!(history(), first);
}

#[test]
fn a_rebuild_counts_the_rows_that_it_drops_and_takes_no_time() {
    let p = Pipeline::sqlite();
    p.put("gone.csv", "id\n1\n2\n");
    p.load("a.csv", "id\n3\n");
    p.remove("gone.csv");
    p.call(&["resync", "--rebuild", "--since", "2020-01-01"]).expect(2).mentions(&["--since"]);
    p.call(&["resync", "--rebuild", "--force"]).expect(0).mentions(&["2 rows dropped"]);
}

#[test]
fn a_variable_in_a_name_must_be_set() {
    let mut p = Pipeline::sqlite();
    p.config["name"] = json!("shop_${STAGE}");
    p.rule(json!({"schema": "${STAGE}", "table": "{dir}_${STAGE}"}));
    p.put("a.csv", "id\n1\n");
    p.call(&["sync"]).expect(2).mentions(&["STAGE is not set"]);
    p.env.push(("STAGE".into(), "dev".into()));
    p.sync();
    assert_eq!(p.db.tables(), ["dev.root_dev"]);
    assert_eq!(p.db.column("select name from _blobsluice__pipelines"), ["shop_dev"]);
}

#[test]
fn it_finds_a_changed_key_or_type_with_no_file_to_sample() {
    let mut p = Pipeline::sqlite();
    p.rule(json!({"mapping": "files"}));
    p.load("a.csv", "id,v\n1,x\n");
    p.remove("a.csv");
    p.call(&["check"]).expect(0);
    for (key, value, words) in
        [("key", json!("id"), "the key (id)"), ("columns", json!({"v": "integer"}), "declared integer")]
    {
        p.rule(json!({"mapping": "files", key: value}));
        p.call(&["check"]).expect(1).mentions(&[words]);
    }
}
