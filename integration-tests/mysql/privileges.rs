//! Every other test runs with the least privileges. These take each away.

use super::{assert_nothing_is_pending, user};
use crate::harness::{LEAST_PRIVILEGES, Pipeline};

#[test]
fn a_missing_privilege_is_named_before_anything_is_made() {
    let p = Pipeline::mysql();
    p.put("a.csv", "k\n1\n");
    for privilege in LEAST_PRIVILEGES {
        p.db.query(&format!("revoke {privilege} on {0}.* from {0}", user(&p)));
        for command in ["check", "sync"] {
            p.call(&[command]).expect(1).mentions(&[&format!("lacks {privilege} ON `{}`.*", user(&p))]);
        }
        assert_eq!(p.db.all_tables(), [""; 0]);
        p.db.query(&format!("grant {privilege} on {0}.* to {0}", user(&p)));
    }
    assert_eq!(p.sync()["rows_loaded"], 1);
}

#[test]
fn a_privilege_that_is_taken_away_is_named_and_nothing_is_lost() {
    let mut p = Pipeline::mysql();
    p.rule(serde_json::json!({"key": "k"}));
    p.load("a.csv", "k\n0\n");
    for (round, privilege) in (1..).zip(LEAST_PRIVILEGES) {
        p.load("a.csv", format!("k,c{round}\n0,1\n"));
        p.db.query(&format!("revoke {privilege} on {0}.* from {0}", user(&p)));
        p.put(&format!("{round}.csv"), format!("k,c{round}\n{round},1.5\n"));
        p.call(&["sync"]).expect(1).mentions(&[&format!("lacks {privilege} ON")]);
        p.db.query(&format!("grant {privilege} on {0}.* to {0}", user(&p)));
        p.sync();
        assert_eq!(p.table().count(), round + 1);
    }
    p.call(&["verify", "--deep"]).expect(0);
    assert_nothing_is_pending(&p);
}

#[test]
fn privileges_may_come_from_a_role() {
    let p = Pipeline::mysql();
    let (name, all) = (user(&p), LEAST_PRIVILEGES.join(", "));
    for statement in [
        format!("revoke {all} on {name}.* from {name}"),
        format!("create role role_{name}"),
        format!("grant {all} on {name}.* to role_{name}"),
        format!("grant role_{name} to {name}"),
        format!("set default role role_{name} /*M! for */ /*!80000 to */ {name}"),
    ] {
        p.db.query(&statement);
    }
    p.load("a.csv", "k\n1\n");
    p.load("b.csv", "k\nx\n");
    assert_eq!(p.table().values("k"), ["1", "x"]);
}
