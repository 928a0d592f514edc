//! Changes of state in, messages out. Alerts are raised in the ledger, by the transaction that makes the change, and wait
//! there until every receiver has had them. So no load waits for a receiver, and a restart neither loses nor repeats one.

mod announcer;
mod batch;
mod delivery;
mod lateness;
mod message;
mod receiver;
mod stoppage;
mod watch;

pub use self::announcer::{Announced, Announcer, recorded_faults};
pub use self::receiver::{send_test, unusable_receivers};
pub use self::watch::Situation;
