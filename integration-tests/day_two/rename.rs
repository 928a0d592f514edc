//! `rename --table`.

use serde_json::json;

use super::changes::assert_changes_match;
use crate::harness::Pipeline;

in_every_destination!(
    a_keyed_table_keeps_its_history,
    a_dataset_goes_on_under_its_new_name,
    a_taken_name_is_refused
);

fn a_keyed_table_keeps_its_history(mut p: Pipeline) {
    p.rule(json!({"table": "old", "key": "id"}));
    p.put("gone.csv", "id,x\n1,0.123456\n2,2\n");
    p.load("a.csv", "id,x\n3,3\n4,5,6\n");
    p.remove("gone.csv");
    p.rule(json!({"schema": "Other", "table": "New", "key": "id"}));
    let rename = ["rename", "--table", "old", "--to", "Other.New"];
    p.call(&rename).expect(0).mentions(&["renamed table root.old to other.new"]).omits(&["no rule"]);
    p.call(&["rename", "--table", "root.old", "--to", "other.new"]).expect(0).mentions(&["already"]);
    assert_eq!(p.sync()["files_loaded"], 0);
    p.load("b.csv", "id,x\n2,20\n");
    assert_eq!(p.db.tables(), ["other.new"]);
    assert_eq!(
        p.db.table("other.new").select("id", "where x = 0.123456 or x = 20 order by id"),
        [["1"], ["2"]]
    );
    assert_eq!(p.rejects().len(), 1);
    p.call(&["verify", "--deep"]).expect(0);
    assert_changes_match(&p);
}

fn a_dataset_goes_on_under_its_new_name(mut p: Pipeline) {
    p.rule(json!({"mapping": "datasets", "settle": "0s"}));
    p.load("d_20260101000000_full.csv", "cp__id,v\n1,1\n2,2\n");
    p.remove("d_20260101000000_full.csv");
    p.rule(json!({"mapping": "datasets", "settle": "0s", "table": "new_$1"}));
    p.call(&["rename", "--table", "d", "--to", "new_d"]).expect(0);
    p.load("d_20260102000000_inc.csv", "cp__id,v\n2,20\n");
    assert_eq!(p.db.tables(), ["root.new_d"]);
    assert_eq!(p.db.table("root.new_d").select("v", "order by v"), [["1"], ["20"]]);
    p.call(&["verify"]).expect(0);
}

fn a_taken_name_is_refused(mut p: Pipeline) {
    p.rule(json!({"table": "old"}));
    p.put("gone.csv", "id\n1\n");
    p.load("a.csv", "id\n2\n");
    p.remove("gone.csv");
    p.rule(json!({"table": "new"}));
    p.sync();
    let rename = ["rename", "--table", "old", "--to", "new"];
    p.call(&rename).expect(1).mentions(&["`drop --table root.new`"]);
    p.call(&["drop", "--table", "root.new", "--yes"]).expect(0);
    p.call(&rename).expect(0);
    p.sync();
    assert_eq!(p.db.table("root.new").values("id"), ["2", "1"]);

    p.db.table("root.theirs").create("select 1 as id");
    p.call(&["rename", "--table", "new", "--to", "theirs"]).expect(1).mentions(&["root.theirs already"]);
    p.call(&["rename", "--table", "new", "--to", "third"]).expect(0).mentions(&["no rule"]);
}
