//! The latest count of a pipeline's ledger, and when to ask for the next. However many pages are open, a Destination
//! gets one request at a time, and no page waits for one that hangs. It does no I/O.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Duration, Instant};

use blobsluice_model::{Fault, Result};
use blobsluice_operations::{Census, PipelineView};

const SHORTEST_PAUSE: Duration = Duration::from_secs(1);
/// A ledger that has been silent for this long is reported, while its answer is still awaited.
const PATIENCE: Duration = Duration::from_secs(8);
/// The pause and the patience are at least this many times what the last count took.
const SLOWNESS: u32 = 5;

/// By a pipeline's name and generation, since an edit may lead to another ledger.
#[derive(Clone, Default)]
pub struct Censuses(Arc<Mutex<BTreeMap<(String, u64), LatestCensus>>>);

impl Censuses {
    pub fn with<T>(&self, pipeline: &PipelineView, work: impl FnOnce(&mut LatestCensus) -> T) -> T {
        let mut all = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        work(all.entry((pipeline.name.clone(), pipeline.generation)).or_default())
    }

    pub fn keep_only(&self, pipelines: &[PipelineView]) {
        let mut all = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        all.retain(|(name, generation), _| {
            pipelines.iter().any(|it| it.name == *name && it.generation == *generation)
        });
    }
}

#[derive(Default)]
pub struct LatestCensus {
    answer: Option<(Instant, Result<Census>)>,
    /// Zero after a fault.
    took: Duration,
    /// `Some` while an answer is awaited.
    asked_at: Option<Instant>,
}

impl LatestCensus {
    /// Says whether the caller is to ask now, and then to give the answer to [`Self::record`].
    pub fn take_turn(&mut self, now: Instant) -> bool {
        let pause = self.stretched(SHORTEST_PAUSE);
        let is_due = self.asked_at.is_none() && self.answer.as_ref().is_none_or(|(at, _)| now - *at >= pause);
        if is_due {
            self.asked_at = Some(now);
        }
        is_due
    }

    pub fn record(&mut self, answer: Result<Census>, now: Instant) {
        self.took =
            self.asked_at.take().filter(|_| answer.is_ok()).map_or(Duration::ZERO, |asked| now - asked);
        self.answer = Some((now, answer));
    }

    /// `None` while nothing is known of the present.
    pub fn get(&self, now: Instant) -> Option<Result<Census>> {
        if self.asked_at.is_some_and(|asked| now - asked > self.stretched(PATIENCE)) {
            return Some(Err(silence()));
        }
        let (at, answer) = self.answer.as_ref()?;
        // By then the next answer, or its absence, would be known if anyone had been looking.
        (now - *at < 2 * self.stretched(PATIENCE)).then(|| answer.clone())
    }

    fn stretched(&self, time: Duration) -> Duration {
        time.max(SLOWNESS * self.took)
    }
}

pub fn silence() -> Fault {
    Fault::passing("the Destination does not answer").with_remedy("check that it is up and in reach")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_ledger_is_asked_once_at_a_time_and_an_old_or_missing_answer_is_not_health() {
        let (mut latest, start) = (LatestCensus::default(), Instant::now());
        let at = |seconds| start + Duration::from_secs(seconds);
        assert_eq!(
            (latest.take_turn(at(0)), latest.take_turn(at(0)), latest.get(at(0))),
            (true, false, None)
        );
        latest.record(Ok(Census::default()), at(1));
        assert_eq!((latest.take_turn(at(5)), latest.get(at(5))), (false, Some(Ok(Census::default()))));
        assert_eq!((latest.take_turn(at(60)), latest.get(at(60))), (true, None));
        assert_eq!(latest.get(at(70)), Some(Err(silence())));
        latest.record(Err(silence()), at(90));
        assert!(latest.take_turn(at(91)));
    }
}
