//! How many connections may be in use at once, for each kind of [`Access`].

use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use blobsluice_model::{Fault, Result};
use futures::future::select_all;
use tokio::sync::{AcquireError, OwnedSemaphorePermit, Semaphore, watch};
use tokio::time::Instant;

use crate::transactional::Access;

/// The places beyond the usual ones that readers have, and that short writers have.
const SPARE_PLACES: usize = 4;
/// Each time that a queue has stood still for this much longer, another spare place opens.
const STANDSTILL: Duration = Duration::from_millis(500);

pub struct Limits {
    writers: Places,
    readers: Places,
    scratch: Arc<Semaphore>,
}

/// The right to use one connection, until it is dropped.
pub struct Turn {
    limits: Arc<Limits>,
    access: Access,
    _permit: OwnedSemaphorePermit,
}

impl Limits {
    pub fn new(writers: usize, readers: usize, scratch: usize) -> Self {
        Self {
            writers: Places::new(writers),
            readers: Places::new(readers),
            scratch: Arc::new(Semaphore::new(scratch)),
        }
    }

    /// Raises the usual number of writers to `count`, if it is lower.
    pub fn allow_writers(&self, count: usize) {
        let before = self.writers.usual_count.fetch_max(count, Ordering::Relaxed);
        self.writers.usual.add_permits(count.saturating_sub(before));
    }

    pub async fn take_turn(self: &Arc<Self>, access: Access) -> Result<Turn> {
        let permit = match access {
            Access::Read => self.readers.take_any().await,
            Access::Scratch => self.scratch.clone().acquire_owned().await,
            Access::Write => self.writers.take_any().await,
            Access::LongWrite => self.writers.take_usual().await,
        };
        let permit = permit.map_err(Fault::bug)?;
        if access == Access::LongWrite {
            self.writers.long_holders.send_modify(|count| *count += 1);
        }
        Ok(Turn { limits: self.clone(), access, _permit: permit })
    }
}

impl Drop for Turn {
    fn drop(&mut self) {
        if self.access == Access::LongWrite {
            self.limits.writers.long_holders.send_modify(|count| *count -= 1);
        }
    }
}

/// The usual places, and spare ones that stay shut while the queue for those keeps moving.
struct Places {
    usual: Arc<Semaphore>,
    usual_count: AtomicUsize,
    /// When a usual place was last taken.
    moved_at: Mutex<Instant>,
    /// How many of the usual places long writers have.
    long_holders: watch::Sender<usize>,
    spare: [Arc<Semaphore>; SPARE_PLACES],
}

impl Places {
    fn new(usual: usize) -> Self {
        Self {
            usual: Arc::new(Semaphore::new(usual)),
            usual_count: AtomicUsize::new(usual),
            moved_at: Mutex::new(Instant::now()),
            long_holders: watch::Sender::new(0),
            spare: std::array::from_fn(|_| Arc::new(Semaphore::new(1))),
        }
    }

    async fn take_usual(&self) -> Result<OwnedSemaphorePermit, AcquireError> {
        let permit = self.usual.clone().acquire_owned().await;
        *self.moved_at.lock().unwrap_or_else(PoisonError::into_inner) = Instant::now();
        permit
    }

    async fn take_any(&self) -> Result<OwnedSemaphorePermit, AcquireError> {
        let spare = async {
            let places = (0..SPARE_PLACES).map(|number| Box::pin(self.take_spare(number)));
            select_all(places).await.0
        };
        tokio::select! {
            biased;
            permit = self.take_usual() => permit,
            permit = spare => permit,
        }
    }

    /// Beside a long writer, the first spare place is open without a standstill.
    async fn take_spare(&self, number: usize) -> Result<OwnedSemaphorePermit, AcquireError> {
        let mut long_holders = self.long_holders.subscribe();
        tokio::select! {
            () = self.stood_still_for(STANDSTILL * (number as u32 + 1)) => {}
            _ = long_holders.wait_for(|count| *count > 0), if number == 0 => {}
        }
        self.spare[number].clone().acquire_owned().await
    }

    async fn stood_still_for(&self, period: Duration) {
        loop {
            let due = *self.moved_at.lock().unwrap_or_else(PoisonError::into_inner) + period;
            if due <= Instant::now() {
                return;
            }
            tokio::time::sleep_until(due).await;
        }
    }
}

#[cfg(test)]
mod tests {
    use futures::FutureExt;

    use super::*;

    /// A turn, unless it has to be waited for.
    fn at_once(limits: &Arc<Limits>, access: Access) -> Option<Turn> {
        limits.take_turn(access).now_or_never().map(Result::unwrap)
    }

    /// Sets how long ago the writers' queue last moved, so that no test depends on the clock.
    fn moved(limits: &Limits, at: Instant) {
        *limits.writers.moved_at.lock().unwrap() = at;
    }

    fn never_stands_still(limits: &Limits) {
        moved(limits, Instant::now() + Duration::from_secs(3600));
    }

    #[tokio::test]
    async fn only_a_long_writer_waits_for_long_writers() {
        let limits = Arc::new(Limits::new(1, 1, 1));
        let _long = at_once(&limits, Access::LongWrite).unwrap();
        never_stands_still(&limits);
        let turns = [Access::LongWrite, Access::Write, Access::Scratch, Access::Scratch, Access::Read]
            .map(|access| at_once(&limits, access));
        assert_eq!(turns.map(|turn| turn.is_some()), [false, true, true, false, true]);
    }

    #[tokio::test]
    async fn short_writers_exceed_the_limit_only_at_a_standstill_and_only_so_far() {
        let limits = Arc::new(Limits::new(1, 1, 1));
        let _scratch = at_once(&limits, Access::Scratch).unwrap();
        drop(at_once(&limits, Access::LongWrite).unwrap());
        let _stuck = at_once(&limits, Access::Write).unwrap();
        never_stands_still(&limits);
        assert!(at_once(&limits, Access::Write).is_none());
        moved(&limits, Instant::now() - STANDSTILL * 10);
        let turns: Vec<_> = (0..10).filter_map(|_| at_once(&limits, Access::Write)).collect();
        assert_eq!(turns.len(), SPARE_PLACES);
    }
}
