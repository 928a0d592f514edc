//! Real servers on loopback, the binary driven as a user would drive it, and independent clients to read
//! what it did.
//!
//! Everything here blocks, and may be called from plain and `async` tests alike. A server that is missing
//! or does not start is a panic.

mod aws;
mod azurite;
mod browser;
mod certificates;
mod cluster;
mod database;
pub mod files;
mod gpg;
mod http;
mod lake;
mod mock;
mod mysql;
mod mysql_session;
mod nats;
mod pgbouncer;
mod pipeline;
mod postgres;
mod process;
mod proxy;
mod redis;
mod table;

use std::sync::LazyLock;
use std::time::{Duration, Instant};

pub use self::aws::{ALLOW_ALL, Aws, Bucket};
pub use self::azurite::{Azurite, Container};
pub use self::browser::Browser;
pub use self::certificates::{Authority, Identity};
pub use self::cluster::{Cluster, Node, TOKEN, blob_event};
pub use self::database::{Database, Engine, NULL, Rows};
pub use self::files::gzip;
pub use self::gpg::Gpg;
pub use self::http::{Reply, get, request};
pub use self::lake::{Counts, DeltaTable, Lake, Replay};
pub use self::mock::{Answer, Asked, Mock};
pub use self::mysql::{LEAST_PRIVILEGES, MySql};
pub use self::nats::Nats;
pub use self::pgbouncer::PgBouncer;
pub use self::pipeline::{Pipeline, blobsluice};
pub use self::postgres::Postgres;
pub use self::process::{Outcome, Process, Signal, free_port, listening, run_in, scratch_folder, tool};
pub use self::proxy::{Fault, Proxy};
pub use self::redis::Redis;
pub use self::table::Table;

/// Makes a test for each SQL Destination of each named `fn(Pipeline)`.
#[macro_export]
macro_rules! on_both_engines {
    ($($case:ident),+ $(,)?) => {
        $crate::on_both_engines!(@engine postgres Postgres $($case)+);
        $crate::on_both_engines!(@engine mysql MySql $($case)+);
        $crate::on_both_engines!(@engine sqlite Sqlite $($case)+);
    };
    (@engine $module:ident $engine:ident $($case:ident)+) => {
        mod $module {
            $(#[test]
            fn $case() {
                super::$case($crate::harness::Pipeline::new($crate::harness::Engine::$engine));
            })+
        }
    };
}

/// Only a failing test waits this long, so it is generous enough for a busy machine.
pub const PATIENCE: Duration = Duration::from_secs(120);

#[track_caller]
pub fn wait_for(what: &str, mut condition: impl FnMut() -> bool) {
    let start = Instant::now();
    while !condition() {
        assert!(start.elapsed() < PATIENCE, "after {PATIENCE:?}, still waiting for {what}");
        std::thread::sleep(
            (start.elapsed() / 10).clamp(Duration::from_millis(5), Duration::from_millis(200)),
        );
    }
}

/// Runs a future on the harness's own runtime, so that the caller may be inside another.
pub fn block_on<T: Send + 'static>(future: impl Future<Output = T> + Send + 'static) -> T {
    static RUNTIME: LazyLock<tokio::runtime::Runtime> =
        LazyLock::new(|| tokio::runtime::Runtime::new().unwrap());
    let (sender, receiver) = std::sync::mpsc::channel();
    RUNTIME.spawn(async move { sender.send(future.await) });
    receiver.recv().expect("the future panicked")
}

/// A name that no other database, container or folder has.
pub fn unique_name() -> String {
    format!("t{:016x}", fastrand::u64(..))
}

/// A whole number from the environment.
pub fn setting(variable: &str, default: u64) -> u64 {
    std::env::var(variable).map_or(default, |text| {
        text.parse().unwrap_or_else(|_| panic!("{variable} must be a whole number, not `{text}`"))
    })
}

/// Random numbers that `TEST_SEED` replays.
pub fn seeded() -> fastrand::Rng {
    let seed = setting("TEST_SEED", 1);
    println!("TEST_SEED={seed}");
    fastrand::Rng::with_seed(seed)
}
