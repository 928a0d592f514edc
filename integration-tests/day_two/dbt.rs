//! The incremental model in `examples/dbt`, run by dbt itself.

use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use serde_json::json;
use url::Url;

use crate::harness::{Pipeline, Process, seeded, tool};

fn run_dbt(p: &Pipeline) {
    let (project, url) =
        (concat!(env!("CARGO_MANIFEST_DIR"), "/examples/dbt"), Url::parse(&p.db.url).unwrap());
    let mut command = tool("dbt");
    command.args(["run", "--project-dir", project, "--profiles-dir", project, "--no-version-check"]);
    command.envs([
        ("DO_NOT_TRACK", "1"),
        ("PGHOST", "127.0.0.1"),
        ("PGUSER", "postgres"),
        ("PGDATABASE", &url.path()[1..]),
    ]);
    command.env("PGPORT", url.port().unwrap().to_string());
    command.env("DBT_TARGET_PATH", p.home().join("target")).env("DBT_LOG_PATH", p.home().join("logs"));
    Process::start(&mut command).finish().expect(0);
}

#[test]
fn the_model_equals_its_source_after_files_were_rewritten_and_removed_under_it() {
    let mut p = Pipeline::postgres();
    (p.config["name"], p.config["interval"], p.config["deleted_files"]) =
        (json!("shop"), json!("100ms"), json!("remove"));
    p.rule(json!({"schema": "shop", "table": "orders"}));
    p.put("removed.csv", "id\n1\n");
    p.load("steady.csv", "id\n1\n");
    let (running, _) = p.run();
    let is_done = AtomicBool::new(false);
    std::thread::scope(|scope| {
        scope.spawn(|| {
            let mut random = seeded();
            for version in (0..3000).take_while(|_| !is_done.load(Ordering::Relaxed)) {
                let name = format!("{}.csv", random.u32(0..40));
                let rows = if random.u8(0..20) == 0 { 30_000 } else { random.usize(0..4) };
                p.put(&name, format!("id\n{}", format!("{version}\n").repeat(rows)));
                if random.u8(0..4) == 0 {
                    p.remove(&name);
                }
                std::thread::sleep(Duration::from_millis(100));
            }
        });
        (0..3).for_each(|_| run_dbt(&p));
        is_done.store(true, Ordering::Relaxed);
    });
    drop(running);
    p.remove("removed.csv");
    p.sync();
    let steady = || p.db.table("analytics.orders").select("xmin", "where __file = 'steady.csv'");
    let written = steady();
    run_dbt(&p);
    let rows = |table| p.db.table(table).select("__file, id, count(*)", "group by 1, 2 order by 1, 2");
    assert_eq!(rows("analytics.orders"), rows("shop.orders"));
    assert!(rows("shop.orders").len() > 5 && steady() == written, "the run is incremental");
}
