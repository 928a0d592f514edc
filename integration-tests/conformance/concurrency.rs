//! Loaders that share a Destination and nothing else.

use std::sync::Barrier;
use std::thread;
use std::time::Duration;

use blobsluice_model::Class;
use blobsluice_model::ledger::Outcome;
use blobsluice_model::load::Loader;

use super::fake_decoder::{FakeDecoder, class, shown, wait};
use super::files::{file, keyed_needs, needs};
use crate::harness::Pipeline;

const RACERS: usize = 4;

/// Runs `work` in several threads at once, each with its number and a decoder of its own.
fn race<T: Send>(p: &Pipeline, work: impl Fn(usize, &FakeDecoder) -> T + Sync) -> Vec<T> {
    let (start, work) = (&Barrier::new(RACERS), &work);
    thread::scope(|scope| {
        let spawn = |number| {
            let decoder = FakeDecoder::new(p, None);
            scope.spawn(move || {
                start.wait();
                work(number, &decoder)
            })
        };
        let racers: Vec<_> = (0..RACERS).map(spawn).collect();
        racers.into_iter().map(|racer| racer.join().unwrap()).collect()
    })
}

pub fn loaders_that_start_together_make_one_ledger_and_one_table(p: Pipeline) {
    race(&p, |number, decoder| {
        decoder.prepare().unwrap();
        decoder.reshape(needs(&format!("k integer, c{number} text"))).unwrap();
    });
    assert_eq!(p.db.table("_blobsluice.format").select("version", ""), [["2"]]);
    assert_eq!(p.db.tables(), ["root.root_csv"]);
    let mut columns = p.table().columns();
    columns.sort();
    assert_eq!(columns, ["c0", "c1", "c2", "c3", "k"]);
    assert_eq!(FakeDecoder::prepared(&p).tables()[0].revision, 4);
}

pub fn of_racing_loads_of_the_same_files_one_commits(p: Pipeline) {
    let decoder = FakeDecoder::prepared(&p);
    // More files than one statement takes. In the first round they have no entries yet.
    let paths: Vec<_> = (0..1100).map(|number| format!("{number}.csv")).collect();
    for revision in 0..3 {
        let mut results = race(&p, |number, racer| {
            let mut files: Vec<_> = paths.iter().map(|path| (path.as_str(), revision)).collect();
            fastrand::Rng::with_seed(number as u64).shuffle(&mut files);
            racer.commit(racer.plan(&files, None), Outcome::Absent)
        });
        results.sort_by_key(Result::is_err);
        assert_eq!(results, [Ok(()), Err(Class::Moved), Err(Class::Moved), Err(Class::Moved)]);
    }
    assert_eq!(p.db.table("_blobsluice.files").select("revision, count(*)", "group by 1"), [["3", "1100"]]);
    assert_eq!(decoder.entry("1099.csv").revision, 3);
}

pub fn loads_of_different_files_all_commit(p: Pipeline) {
    let (_, table) = FakeDecoder::with_table(&p, needs("k integer"));
    race(&p, |number, decoder| {
        for round in 0..5 {
            decoder.load(&table, &[file(&format!("{number}.csv"), &[round.to_string().as_str(); 10])]);
        }
    });
    assert_eq!(p.table().values("k"), ["4"; 10 * RACERS]);
}

pub fn racing_merges_leave_the_latest_row_of_each_key(p: Pipeline) {
    let (decoder, table) = FakeDecoder::with_table(&p, keyed_needs("k integer, v integer"));
    race(&p, |number, racer| {
        for round in 0..5 {
            let time = round * RACERS + number;
            let mut file = file(&format!("{time}.csv"), &[]).modified_at(time as i64);
            file.rows = (0..50).map(|key| format!("{key}|{time}")).collect();
            fastrand::Rng::with_seed(time as u64).shuffle(&mut file.rows);
            racer.load(&table, &[file]);
        }
    });
    assert_eq!(p.table().values("v"), ["19"; 50]);
    assert_eq!(shown(wait(decoder.loader.holdings(&table.key.id()))), ["19.csv=50"]);
}

pub fn a_load_outwaits_a_long_one_of_the_same_file(p: Pipeline) {
    let (first, table) = FakeDecoder::with_table(&p, needs("k integer"));
    let second = FakeDecoder::new(&p, None);
    let waiting = second.decode(&table, &[file("a.csv", &["2"])]);
    let open = first.open(first.decode(&table, &[file("a.csv", &["1"])]));
    let waiter = thread::spawn(move || second.send(waiting));
    // Longer than a Destination waits for a lock before the loader has to try again.
    thread::sleep(Duration::from_millis(4500));
    assert!(!waiter.is_finished());
    assert_eq!(class(open.abandon()), Err(Class::Passing));
    waiter.join().unwrap().unwrap();
    assert_eq!(p.table().values("k"), ["2"]);
}

pub fn a_table_changes_only_after_the_load_that_uses_it(p: Pipeline) {
    let (first, table) = FakeDecoder::with_table(&p, needs("k integer"));
    let second = FakeDecoder::new(&p, None);
    let open = first.open(first.decode(&table, &[file("a.csv", &["1"])]));
    let change = thread::spawn(move || second.reshape(needs("k float")));
    thread::sleep(Duration::from_secs(1));
    assert!(!change.is_finished());
    // Readers do not queue behind the change that waits.
    assert_eq!(p.table().count(), 0);
    open.commit().unwrap();
    let widened = change.join().unwrap().unwrap();
    first.load(&widened, &[file("b.csv", &["2.5"])]);
    assert_eq!(p.table().values("k"), ["1", "2.5"]);
}
