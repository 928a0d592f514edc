//! A database server as the Destination, with a reader that looks as often as it can.

use std::collections::BTreeMap;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;
use std::time::Duration;

use super::target::{Target, pause};
use super::writer::{FILES, write};
use crate::datasets::modelled;
use crate::harness::{Database, Pipeline, Rows, seeded, setting, wait_for};

const FAULTS_PER_CHANGE: u64 = 4;

/// For each file: its versions, whether it has each of its rows once, and the version. The log's is its last line.
fn versions(db: &Database) -> String {
    let [plain, keyed, marked, log] =
        ["plain", "keyed", "marked", "log"].map(|it| db.table(&format!("{it}.{it}_csv")).quoted);
    format!(
        "select __file, count(distinct version), case when count(*) = max(total) then 't' end, max(version) from \
         (select __file, version, total from {plain} union all select __file, version, total from {keyed} \
         union all select 'marked', version, total from {marked}) stored_rows group by 1 union all \
         select __file, 1, case when count(*) = max(n) and count(distinct n) = max(n) then 't' end, max(n) \
         from {log} group by 1 order by 1"
    )
}

pub fn strike_and_watch(mut target: Target, mut p: Pipeline) {
    let mut rng = seeded();
    let scanners = target.scanner_urls();
    let (faults, is_over, mut own_rng) = (setting("TEST_FAULTS", 40), AtomicBool::new(false), rng.fork());
    let ((stored, history), (looks, changes)) = thread::scope(|scope| {
        let writer = scope.spawn(|| write(&p, &scanners, &mut own_rng, &is_over));
        let reader = scope.spawn(|| watch(&Database::at(&p.db.url), &is_over));
        let striking = catch_unwind(AssertUnwindSafe(|| {
            wait_for("the tables", || p.db.try_query(&versions(&p.db)).is_ok());
            for number in (0..faults).take_while(|_| !reader.is_finished()) {
                if number % FAULTS_PER_CHANGE == 0 {
                    change_columns(&p, number / FAULTS_PER_CHANGE);
                }
                target.strike(&mut rng);
                pause(&mut rng, 100..900);
                target.thaw_some(&mut rng);
            }
        }));
        target.thaw_all();
        is_over.store(true, Ordering::Relaxed);
        striking.unwrap();
        (writer.join().unwrap(), reader.join().unwrap())
    });
    target.assert_that_coordinators_have_the_last_edit();
    p.config = target.config.clone();
    let expected: Rows = stored
        .iter()
        .map(|(file, version)| [file, "1", "t", &version.to_string()].map(str::to_owned).into())
        .collect();
    let ordered = format!("select cp__id, v from {} order by 1", p.db.table("ordered.d").quoted);
    wait_for("the tables to equal the storage", || {
        p.db.try_query(&versions(&p.db)).is_ok_and(|it| it == expected)
            && p.db.try_query(&ordered).is_ok_and(|it| it == modelled(&history))
    });
    let growing = p.db.table("growing.growing_csv");
    wait_for("every change of columns", || growing.count() == faults.div_ceil(FAULTS_PER_CHANGE));
    wait_for("`verify` to agree", || p.call(&["verify", "--deep"]).status == Some(0));
    println!(
        "{faults} faults, {} writes, {looks} looks, {changes} new versions seen",
        stored.values().sum::<u64>()
    );
    assert!(changes > FILES.len(), "nothing was loaded while the faults struck");
}

/// Each file adds a column, and widens that of the file before it.
fn change_columns(p: &Pipeline, number: u64) {
    p.put(&format!("growing/{number}.csv"), format!("k,c{number},c{}\n{number},1.5,1\n", number + 1));
}

/// Gives how often it looked, and how many new versions it saw.
fn watch(db: &Database, is_over: &AtomicBool) -> (usize, usize) {
    let (mut latest, mut looks, mut changes) = (BTreeMap::<String, u64>::new(), 0, 0);
    while !is_over.load(Ordering::Relaxed) {
        thread::sleep(Duration::from_millis(20));
        let Ok(files) = db.try_query(&versions(db)) else { continue };
        assert!(files.len() >= latest.len(), "a file lost its rows: {files:?}");
        for file in files {
            assert_eq!(file[1..3], ["1", "t"], "{} is mixed", file[0]);
            let version = file[3].parse().unwrap();
            let before = latest.insert(file[0].clone(), version).unwrap_or(0);
            assert!(version >= before, "{} went back from version {before} to {version}", file[0]);
            changes += usize::from(version > before);
        }
        looks += 1;
    }
    (looks, changes)
}
