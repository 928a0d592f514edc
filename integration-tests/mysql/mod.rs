//! What is particular to MySQL and MariaDB. `conformance` and the tests of every engine cover the rest.

mod interruptions;
mod limits;
mod privileges;
mod settings;
mod sign_in;
mod stalls;
mod users_objects;

use serde_json::json;

use crate::harness::{MySql, Pipeline, Proxy};

/// The proxy can read the statements, since they go without TLS.
fn through_proxy(p: &mut Pipeline) -> Proxy {
    let proxy = Proxy::to(MySql::shared().port);
    p.config["destination"]["url"] = json!(proxy.reroute(&p.db.url) + "?ssl-mode=disabled");
    proxy
}

/// The pipeline's user, which has the name of its database.
fn user(p: &Pipeline) -> &str {
    p.db.url.rsplit('/').next().unwrap()
}

/// The reason for each rejected row, in order.
fn reasons(p: &Pipeline) -> Vec<String> {
    p.db.table("_blobsluice.rejects").select("reason", "order by file, line").concat()
}

#[track_caller]
fn assert_nothing_is_pending(p: &Pipeline) {
    assert_eq!(p.db.table("_blobsluice.pending").select("step", "").concat(), [""; 0]);
    let drafts: Vec<_> = p.db.all_tables().into_iter().filter(|name| name.contains("draft")).collect();
    assert_eq!(drafts, [""; 0]);
}
