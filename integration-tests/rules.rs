//! The ten rules of `docs/architecture.md`, with the test in the decoder's place.

use std::sync::Arc;

use blobsluice_config::Resolver;
use blobsluice_loader::PipelineLoader;
use blobsluice_loader::keys::MemoryKeys;
use blobsluice_model::file::{FileId, FileVersion};
use blobsluice_model::ledger::Outcome;
use blobsluice_model::load::*;
use blobsluice_model::table::Table;
use blobsluice_model::{Class, Fault, Result};
use futures::{StreamExt, stream};
use serde_json::json;

use crate::harness::{self, Aws, Database, Pipeline, Postgres, Proxy, Signal, block_on, wait_for};

/// A loader, and the pipeline's settings, as they are now.
#[derive(Clone)]
struct Hand(Arc<PipelineLoader>, String);

impl Hand {
    fn new(p: &Pipeline, generation: Option<u64>) -> Self {
        #[allow(deprecated, reason = "ring is the one provider that the workspace builds")]
        drop(rustls::crypto::ring::default_provider().install_default());
        let pipeline = Arc::new(blobsluice_config::Pipeline::parse(&p.config.to_string()).unwrap());
        Self(
            Arc::new(PipelineLoader::new(
                pipeline.clone(),
                Resolver::trusting(p.home()),
                Arc::new(MemoryKeys::default()),
                generation,
            )),
            pipeline.settings(),
        )
    }

    fn prepare(&self) -> Result<()> {
        let loader = self.0.clone();
        block_on(async move { loader.prepare().await })
    }

    fn table(&self) -> Table {
        let loader = self.0.clone();
        block_on(async move { loader.tables(TableQuery::All).await }).unwrap().remove(0)
    }

    /// For files with their claimed revisions.
    fn plan(&self, files: &[(&str, u64)], table: Option<&Table>) -> Plan {
        let file = |&(path, revision): &(&str, u64)| {
            let write = Write {
                file: FileId { path: path.to_owned(), version_id: String::new() },
                id: String::new(),
            };
            PlannedFile {
                write,
                revision,
                fingerprint: String::new(),
                dataset: String::new(),
                change: Change::Keep,
            }
        };
        let tables = table.map(|it| PlannedTable {
            id: it.key.id(),
            revision: it.revision,
            treatment: Treatment::Update,
        });
        Plan {
            settings: self.1.clone(),
            tables: Vec::from_iter(tables),
            files: files.iter().map(file).collect(),
            ..Plan::default()
        }
    }

    fn commit(&self, plan: Plan, outcome: Outcome) -> Result<(), Class> {
        let (loader, parts) = (self.0.clone(), stream::iter([Part::Commit(vec![outcome; plan.files.len()])]));
        block_on(async move { loader.load(plan, parts.boxed()).await }).map(drop).map_err(|fault| fault.class)
    }
}

fn loaded() -> Pipeline {
    let p = Pipeline::postgres();
    p.load("a.csv", "k\n1\n");
    p
}

fn revision(p: &Pipeline) -> u64 {
    p.db.number("select revision from _blobsluice.files where path = 'a.csv'")
}

#[test]
fn rule_1_every_outcome_compares_and_sets() {
    let p = loaded();
    let (hand, version) = (Hand::new(&p, None), FileVersion::default);
    let outcomes = [
        Outcome::Loaded { version: version(), contents: Default::default() },
        Outcome::Unchanged { version: version() },
        Outcome::Absent,
        Outcome::Failed { version: version(), fault: Fault::bad_file("", "") },
    ];
    for (now, outcome) in (1..).zip(outcomes) {
        assert_eq!(hand.commit(hand.plan(&[("a.csv", now - 1)], None), outcome.clone()), Err(Class::Moved));
        assert_eq!(hand.commit(hand.plan(&[("a.csv", now)], None), outcome), Ok(()));
    }
}

#[test]
fn rule_2_revisions_only_rise() {
    let mut p = loaded();
    p.config["deleted_files"] = json!("remove");
    let steps: [&dyn Fn(); 4] = [
        &|| p.remove("a.csv"),
        &|| p.put("a.csv", "k\n1\n"),
        &|| drop(p.call(&["resync"]).expect(0)),
        &|| drop(p.db.query("drop table root.root_csv")),
    ];
    for step in steps {
        let before = revision(&p);
        step();
        p.sync();
        assert!(revision(&p) > before);
    }
}

#[test]
fn rule_3_the_same_content_writes_no_rows_only_if_it_is_loaded_as_it_should_be() {
    let mut p = loaded();
    let again = |p: &Pipeline| p.load("a.csv", "k\n1\n")["rows_loaded"].take();
    assert_eq!(again(&p), 0);
    p.rule(json!({"infer_dates": false}));
    assert_eq!(again(&p), 1);
    for status in ["queued", "failed", "deleted"] {
        p.db.query(&format!("update _blobsluice.files set status = '{status}'"));
        assert_eq!(again(&p), 1, "{status}");
    }
}

#[test]
fn rule_4_an_etag_that_comes_back_is_a_new_write() {
    let mut p = Pipeline::postgres().on_s3(Aws::store());
    p.config["interval"] = json!("50ms");
    let _running = p.run();
    for k in ["1", "2", "1", "2"] {
        p.put("a.csv", format!("k\n{k}\n"));
        wait_for("the file's version", || p.table().exists() && p.table().values("k") == [k]);
    }
}

#[test]
fn rule_5_older_settings_cannot_commit() {
    let mut p = loaded();
    let old = Hand::new(&p, Some(10));
    old.prepare().unwrap();
    p.rule(json!({"skip_bottom": 1}));
    Hand::new(&p, Some(11)).prepare().unwrap();
    assert_eq!(old.commit(old.plan(&[("a.csv", 1)], None), Outcome::Absent), Err(Class::NeedsPerson));
    assert!(old.prepare().unwrap_err().cause.contains("newer settings"));
    assert_eq!(revision(&p), 1);
}

#[test]
fn rule_6_kept_versions_are_replaced_by_file_and_version() {
    let mut p = Pipeline::postgres().on_s3(Aws::store());
    p.config["updated_files"] = json!("keep_every_version");
    for k in [1, 2, 1] {
        p.load("a.csv", format!("k,v\n{k},x\nbad,{k},row\n"));
    }
    assert_eq!(
        (p.table().select("k", "order by k").concat().join(" "), p.rejects().len()),
        ("1 2".to_owned(), 2)
    );
}

#[test]
fn rule_7_batches_typed_for_another_shape_are_refused() {
    let p = loaded();
    let hand = Hand::new(&p, None);
    let before = hand.table();
    p.load("b.csv", "k\n1.5\n");
    assert_eq!(hand.commit(hand.plan(&[("c.csv", 0)], Some(&before)), Outcome::Absent), Err(Class::Moved));
    p.db.query("alter table root.root_csv alter column k type double precision");
    p.put("c.csv", "k\n42\n");
    p.failing_sync().mentions(&["column k is double precision"]);
    assert_eq!(p.table().count(), 2);
}

#[test]
fn rule_8_loads_of_new_files_in_any_order_take_turns_and_never_deadlock() {
    let p = loaded();
    let hand = Hand::new(&p, None);
    for round in 0..10 {
        let names: Vec<_> = (0..250).map(|n| format!("{round}-{n}.csv")).collect();
        let mut results = std::thread::scope(|scope| {
            let race = |step: usize| {
                let files: Vec<_> = (0..250).map(|n| (names[n * step % 250].as_str(), 0)).collect();
                let (hand, plan) = (&hand, hand.plan(&files, None));
                scope.spawn(move || hand.commit(plan, Outcome::Absent))
            };
            [1, 249, 7].map(race).map(|racer| racer.join().unwrap())
        });
        results.sort_by_key(Result::is_err);
        assert_eq!(results, [Ok(()), Err(Class::Moved), Err(Class::Moved)]);
    }
}

fn is_waiting(p: &Pipeline, event: &str) -> bool {
    p.db.number(&format!(
        "select count(*) from pg_stat_activity where datname = current_database() and wait_event = '{event}'"
    )) > 0
}

#[test]
fn rule_9_a_change_that_waits_for_a_load_blocks_no_reader() {
    let p = loaded();
    let hand = Hand::new(&p, None);
    let (plan, (commit, parts)) =
        (hand.plan(&[("b.csv", 0)], Some(&hand.table())), futures::channel::mpsc::unbounded());
    let load = std::thread::spawn(move || block_on(async move { hand.0.load(plan, parts.boxed()).await }));
    wait_for("the load", || {
        p.db.number("select count(*) from pg_locks where relation = 'root.root_csv'::regclass") > 0
    });
    p.put("c.csv", "k\n1.5\n");
    let sync = p.start(&["sync"]);
    wait_for("the change to wait", || {
        commit.unbounded_send(Part::Heartbeat).is_ok() && is_waiting(&p, "advisory")
    });
    Database::at(&p.db.url).query("set lock_timeout = 1; select * from root.root_csv");
    commit.unbounded_send(Part::Commit(vec![Outcome::Absent])).unwrap();
    load.join().unwrap().unwrap();
    sync.finish().expect(0);
}

#[test]
fn rule_10_a_loader_that_froze_inside_copy_is_ended() {
    let mut p = loaded();
    let proxy = Proxy::to(Postgres::shared().port);
    p.config["destination"] = json!({"url": proxy.reroute(&p.db.url), "stall_timeout": "3s"});
    p.put("a.csv", "k\n2\n");
    proxy.inject(harness::Fault::HoldRequest("PGCOPY"), 1);
    let mut frozen = p.start(&["sync"]);
    wait_for("the COPY", || proxy.struck() == 1);
    frozen.signal(Signal::STOP);
    p.load("a.csv", "k\n3\n");
    proxy.heal();
    frozen.signal(Signal::CONT);
    frozen.finish().expect(0);
    assert_eq!(p.table().values("k"), ["3"]);
}

#[test]
fn rule_10_a_decoder_that_falls_silent_is_rolled_back() {
    let mut p = loaded();
    p.config["destination"]["stall_timeout"] = json!("3s");
    let hand = Hand::new(&p, None);
    let plan = hand.plan(&[("a.csv", 1)], None);
    assert_eq!(
        block_on(async move { hand.0.load(plan, stream::pending().boxed()).await }).unwrap_err().class,
        Class::Passing
    );
    assert_eq!(p.load("a.csv", "k\n2\n")["files_loaded"], 1);
}
