//! `retype`.

use serde_json::json;

use super::changes::Follower;
use crate::harness::{NULL, Pipeline};

in_every_destination!(
    text_gets_its_types_back,
    a_misfit_changes_nothing,
    keys_stay_apart,
    typed_columns_narrow_exactly
);

const RETYPE: [&str; 3] = ["retype", "--table", "root.root_csv"];

fn text_gets_its_types_back(mut p: Pipeline) {
    p.load(
        "a.csv",
        "n;d;x;keep;t\n1;05.06.2026;1,5;a;10:00:00\nN/A;N/A;N/A;b;11:30:00\n007;31.12.2026;1.234,25;c;\n",
    );
    p.remove("a.csv");
    let mut follower = Follower::default();
    follower.news(&p);
    let columns = json!({"n": "integer", "d": "date", "x": "decimal"});
    p.rule(json!({"columns": columns, "null_values": ["N/A"], "decimal_separator": ","}));
    p.call(&RETYPE).expect(0).mentions(&["n went from text to integer"]);
    assert_eq!(p.table().rows("n d keep")[..2], [["1", "2026-06-05", "a"], [NULL, NULL, "b"]]);
    assert_eq!(p.table().select("n + 1", "where x = 1234.25"), [["8"]]);
    assert_eq!(p.table().select("keep", "where t = '11:30:00'"), [["b"]]);
    assert_eq!(follower.news(&p), ["a.csv=3"]);
    p.call(&RETYPE).expect(0).mentions(&["nothing changed"]);
    p.load("b.csv", "n;d\n2;01.01.2027\n");
    p.call(&["verify"]).expect(0);
}

fn a_misfit_changes_nothing(mut p: Pipeline) {
    p.load("a.csv", "m,n\n1,1\nx,'; drop table\n");
    let before = (p.table().types(), p.table().rows("m n"));
    p.rule(json!({"columns": {"m": "integer", "n": "integer"}, "null_values": ["x"]}));
    p.call(&RETYPE).expect(1).mentions(&["'; drop table", "line 3 of a.csv", "null_values"]);
    assert_eq!((p.table().types(), p.table().rows("m n")), before);
    p.call(&["retype", "--table", "other"]).expect(1).mentions(&["no table other"]);
}

fn keys_stay_apart(mut p: Pipeline) {
    p.rule(json!({"key": "id", "columns": {"id": "text"}}));
    p.load("a.csv", "id,v\n7,a\n007,b\n8,c\n");
    p.rule(json!({"key": "id", "columns": {"id": "integer"}}));
    p.call(&RETYPE).expect(1).mentions(&["would become one"]);
    p.rule(json!({"key": "id", "columns": {"id": "integer"}, "null_values": ["007"]}));
    p.call(&RETYPE).expect(1).mentions(&["007", "key"]);
    assert_eq!(p.table().count(), 3);

    p.table().update("id", "'9'", "v = 'b'");
    p.remove("a.csv");
    p.call(&RETYPE).expect(0);
    p.load("b.csv", "id,v\n8,d\n");
    assert_eq!(p.table().select("id, v", "order by id"), [["7", "a"], ["8", "d"], ["9", "b"]]);
    p.call(&["verify"]).expect(0);
}

fn typed_columns_narrow_exactly(mut p: Pipeline) {
    p.rule(json!({"columns": {"f": "float"}}));
    p.load(
        "a.csv",
        "x,at,f\n2.00,2026-01-02,0.30000000000000004\n9007199254740993,2026-01-03 00:00:00,0.1\n",
    );
    p.remove("a.csv");
    p.rule(json!({"columns": {"x": "integer", "at": "date", "f": "text"}}));
    p.call(&RETYPE).expect(0);
    assert_eq!(
        p.table().rows("x at f"),
        [["2", "2026-01-02", "0.30000000000000004"], ["9007199254740993", "2026-01-03", "0.1"]]
    );
}

#[test]
fn what_a_user_has_added_stays_or_is_named() {
    let mut p = Pipeline::postgres();
    p.load("a.csv", "n\n1\nN/A\n");
    p.db.query("alter table root.root_csv add note text; update root.root_csv set note = n; create view v as select n from root.root_csv");
    p.rule(json!({"columns": {"n": "integer"}, "null_values": ["N/A"]}));
    p.call(&RETYPE).expect(1).mentions(&["view v"]);
    p.db.query("drop view v");
    p.call(&RETYPE).expect(0);
    assert_eq!(p.table().rows("n note"), [["1", "1"], [NULL, "N/A"]]);
}
