//! What only PostgreSQL has: TLS, passwords, and views that block a change.

use serde_json::json;

use crate::harness::{Authority, Pipeline, Postgres};

#[test]
fn each_sslmode_checks_what_it_should() {
    let server = Postgres::start_with_tls(&Authority::shared().issue("DNS:localhost"));
    let mut p = Pipeline::into_database(server.new_database());
    p.db.query("create user loader superuser password 'p@ss/w?rd'");
    p.env.push(("PASSWORD".into(), "p@ss/w?rd".into()));
    let stranger = Authority::create();
    let [ours, other] =
        [Authority::shared(), &stranger].map(|it| format!("&sslrootcert={}", it.certificate.display()));
    for (host, mode, authority, status) in [
        ("127.0.0.1", "disable", "", 1),
        ("127.0.0.1", "allow", "", 0),
        ("127.0.0.1", "prefer", "", 0),
        ("127.0.0.1", "require", "", 0),
        ("127.0.0.1", "require", &other, 1),
        ("127.0.0.1", "verify-ca", &ours, 0),
        ("127.0.0.1", "verify-full", &ours, 1),
        ("localhost", "verify-full", &ours, 0),
        ("localhost", "verify-full", "", 1),
    ] {
        let url = p.db.url.replace("postgres@127.0.0.1", &format!("loader:${{PASSWORD}}@{host}"));
        p.config["destination"]["url"] = json!(format!("{url}?sslmode={mode}{authority}"));
        p.call(&["sync"]).expect(status).mentions(&["sslmode"][..status as usize]).omits(&["w?rd", "w%3Frd"]);
    }
}

#[test]
fn a_view_that_blocks_a_widening_needs_a_person_and_fails_no_file() {
    let p = Pipeline::postgres();
    p.load("a.csv", "k\n1\n");
    p.db.query("create view mine as select k from root.root_csv");
    p.put("b.csv", "k\nx\n");
    assert_eq!(p.failing_sync().mentions(&["view mine", "drop the view"]).json()["files_failed"], 0);
    p.db.query("drop view mine");
    assert_eq!(p.sync()["files_loaded"], 1);
}

#[test]
fn an_unreachable_database_is_named_without_its_password() {
    let mut p = Pipeline::sqlite();
    p.config["destination"]["url"] =
        json!(format!("postgres://u:hunter2@127.0.0.1:{}/d", crate::harness::free_port()));
    p.failing_sync().mentions(&["destination.url"]).omits(&["hunter2", "panicked"]);
}
