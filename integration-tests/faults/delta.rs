//! Delta tables in Azurite as the Destination, with the ledger in PostgreSQL.

use std::collections::BTreeMap;
use std::fmt::Debug;
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;
use std::time::{Duration, Instant};

use serde_json::json;

use super::delta_faults::{DeltaStrike, DeltaTarget};
use super::delta_history::{TABLES, TableHistory, Versions};
use super::target::{ROUND, Target, pause};
use super::writer::{FILES, write};
use crate::datasets::modelled;
use crate::harness::{Azurite, Lake, PATIENCE, Proxy, seeded, setting, wait_for};

#[test]
fn every_version_has_whole_files_and_all_ends_equal_to_storage() {
    let (proxy, mut rng) = (Proxy::to(Azurite::shared().port), seeded());
    let (target, mut p) = Target::start(|p| {
        let mut p = p.into_lake(Lake::Azure(Azurite::shared().new_container()));
        let destination = &mut p.config["destination"];
        destination["storage"]["endpoint"] = json!(proxy.reroute(&Azurite::shared().endpoint));
        destination["storage"]["read_timeout"] = json!("3s");
        // A long run cleans up too.
        destination["retention"] = json!("3m");
        p
    });
    let (scanners, target, lake) = (target.scanner_urls(), Mutex::new(target), p.lake().clone());
    let histories = TABLES.map(|name| Mutex::new(TableHistory::new(&lake, name)));
    let catch_up = || histories.iter().for_each(|history| history.lock().unwrap().catch_up());
    let (tally, is_over) = (Tally::default(), AtomicBool::new(false));
    let [mut writer_rng, mut delta_rng] = [rng.fork(), rng.fork()];
    let goes_on = || !is_over.load(Ordering::Relaxed);

    let (stored, dataset) = thread::scope(|scope| {
        let _end = EndOfRun(&is_over);
        let writer = scope.spawn(|| {
            let _end = EndOfRun(&is_over);
            write(&p, &scanners, &mut writer_rng, &is_over)
        });
        scope.spawn(|| {
            let _end = EndOfRun(&is_over);
            while goes_on() {
                catch_up();
                thread::sleep(Duration::from_millis(500));
            }
        });
        wait_for("the tables", || {
            !goes_on() || histories.iter().all(|it| it.lock().unwrap().replay.next > 1)
        });
        scope.spawn(|| {
            let _end = EndOfRun(&is_over);
            let delta = DeltaTarget {
                p: &p,
                target: &target,
                proxy: &proxy,
                histories: &histories,
                is_over: &is_over,
            };
            for strike in DeltaStrike::ALL.into_iter().cycle().take_while(|_| goes_on()) {
                if delta.strike(strike, &mut delta_rng) {
                    tally.add(strike);
                }
                pause(&mut delta_rng, 100..600);
            }
        });
        let (faults, mut short_since) = (setting("TEST_FAULTS", 40), Instant::now());
        while goes_on() && (tally.total() < faults || !tally.missing().is_empty()) {
            if tally.total() < faults {
                short_since = Instant::now();
            }
            assert!(short_since.elapsed() < PATIENCE, "these never happened: {:?}", tally.missing());
            if let Some(strike) = target.lock().unwrap().strike(&mut rng) {
                tally.add(strike);
            }
            pause(&mut rng, 100..900);
            target.lock().unwrap().thaw_some(&mut rng);
        }
        is_over.store(true, Ordering::Relaxed);
        writer.join().unwrap()
    });
    let changes: usize = histories.iter().map(|it| it.lock().unwrap().changes).sum();
    let mut target = target.into_inner().unwrap();
    target.thaw_all();
    target.assert_that_coordinators_have_the_last_edit();
    p.config = target.config.clone();

    wait_for("the tables to equal the storage", || {
        catch_up();
        histories.iter().flat_map(|it| it.lock().unwrap().latest.clone()).collect::<Versions>() == stored
            && p.db.table("ordered.d").select("cp__id, v", "order by 1") == modelled(&dataset)
    });
    wait_for("`verify` to agree", || p.call(&["verify", "--deep"]).status == Some(0));
    histories.iter().for_each(|history| history.lock().unwrap().assert_that_readers_agree());
    let versions: u64 = histories.iter().map(|it| it.lock().unwrap().replay.next).sum();
    let writes: u64 = stored.values().sum();
    println!("{} faults: {:?}", tally.total(), tally.0.lock().unwrap());
    println!("{writes} writes, {versions} versions of tables checked, {changes} new versions of files seen");
    assert!(changes > FILES.len() + 2, "nothing was loaded while the faults struck");
}

/// Stops every thread once one has ended, above all by a panic.
struct EndOfRun<'a>(&'a AtomicBool);

impl Drop for EndOfRun<'_> {
    fn drop(&mut self) {
        self.0.store(true, Ordering::Relaxed);
    }
}

/// The faults that really happened, by kind.
#[derive(Default)]
struct Tally(Mutex<BTreeMap<String, u64>>);

impl Tally {
    fn add(&self, kind: impl Debug) {
        *self.0.lock().unwrap().entry(format!("{kind:?}")).or_default() += 1;
    }

    fn total(&self) -> u64 {
        self.0.lock().unwrap().values().sum()
    }

    fn missing(&self) -> Vec<String> {
        let common = ROUND.map(|(kind, _)| format!("{kind:?}"));
        let all = common.into_iter().chain(DeltaStrike::ALL.map(|kind| format!("{kind:?}")));
        all.filter(|kind| !self.0.lock().unwrap().contains_key(kind)).collect()
    }
}
