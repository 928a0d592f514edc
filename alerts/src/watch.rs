//! Decides when to announce, in a process that keeps running.

use std::collections::BTreeSet;
use std::time::Duration;

use blobsluice_model::{Class, Fault};
use tokio::sync::watch;
use tokio::time::{Instant, sleep};

use crate::announcer::{Announced, Announcer};
use crate::lateness;
use crate::stoppage::identity;

const TICK: Duration = Duration::from_secs(1);
/// A burst of alerts is one message. It goes once none has come for a tick or two, or after this long.
const QUIET: Duration = Duration::from_secs(2);
const LONGEST_BURST: Duration = Duration::from_secs(30);
/// The pause after a receiver's fault doubles up to this.
const LONGEST_RETRY: Duration = Duration::from_secs(60);
/// How long faults that may pass must last to count as a stop, and how long their absence to count as its end.
const PASSING_FOR: Duration = Duration::from_secs(15);
const CALM_FOR: Duration = Duration::from_secs(5);
/// Queued files may be a late partner's, or may meet the fault again, so they are waited for this long.
const BACKLOG_FOR: Duration = Duration::from_secs(300);
/// Lateness takes a reading of the whole ledger. The pause after it is this many times as long, and 5 seconds at least.
const LATENESS_PAUSE: (u32, Duration) = (50, Duration::from_secs(5));

/// The state of the whole pipeline, on all nodes.
#[derive(Clone, Debug, Default)]
pub struct Situation {
    pub faults: Vec<Fault>,
    /// Some scan has ended, so a lack of faults means something.
    pub has_scanned: bool,
    pub backlog: u64,
}

/// `None` while it is another node's turn, or the pipeline is paused.
type Turn = watch::Receiver<Option<Situation>>;

impl Announcer {
    /// It never returns.
    pub async fn keep_announcing(&self, turn: Turn, announced: &watch::Sender<Announced>) {
        tokio::join!(self.keep_reviewing(&turn, announced), self.keep_posting(&turn, announced));
    }

    async fn keep_reviewing(&self, turn: &Turn, announced: &watch::Sender<Announced>) {
        let mut due = Instant::now();
        while self.pipeline.expects_files() {
            sleep(TICK).await;
            let Some(situation) = turn.borrow().clone() else {
                announced.send_modify(|it| it.late.clear());
                continue;
            };
            let started = Instant::now();
            let wait = if situation.backlog > 0 { BACKLOG_FOR } else { Duration::ZERO };
            // The ledger's faults show by other means.
            if situation.has_scanned
                && started >= due + wait
                && let Ok(late) = lateness::review(&self.pipeline, &*self.loader).await
            {
                announced.send_modify(|it| it.late = late);
                due = Instant::now() + (started.elapsed() * LATENESS_PAUSE.0).max(LATENESS_PAUSE.1);
            }
        }
    }

    async fn keep_posting(&self, turn: &Turn, announced: &watch::Sender<Announced>) {
        let (mut state, mut posting) = (State::new(), Posting::new());
        while !self.pipeline.notify.is_empty() {
            sleep(TICK).await;
            let Some(situation) = turn.borrow().clone() else {
                (state, posting) = (State::new(), Posting::new());
                announced.send_modify(|it| it.faults.clear());
                continue;
            };
            if state.is_due(&situation, Instant::now()) {
                state.fault = self.announce_state(&situation.faults).await.err();
                state.told(Instant::now());
            }
            if let Ok(Ok(page)) = tokio::time::timeout(LONGEST_BURST, self.loader.alerts(posting.seen)).await
            {
                posting.see(page.last().map(|(number, _)| *number), Instant::now());
                if posting.is_due(Instant::now())
                    && let Ok((faults, last)) = self.deliver().await
                {
                    posting.tried(faults, last, Instant::now());
                }
            }
            let faults = Vec::from_iter(state.fault.iter().chain(&posting.faults).cloned());
            for fault in faults.iter().filter(|fault| !announced.borrow().faults.contains(fault)) {
                tracing::warn!(pipeline = self.pipeline.name, remedy = fault.remedy, "{}", fault.cause);
            }
            announced.send_modify(|it| it.faults = faults);
        }
    }
}

/// Whether the pipeline has stopped, and whether that has been told.
struct State {
    /// The identities of its faults.
    faults: BTreeSet<String>,
    since: Instant,
    told: Option<BTreeSet<String>>,
    /// Why the last telling failed.
    fault: Option<Fault>,
}

impl State {
    fn new() -> Self {
        Self { faults: BTreeSet::new(), since: Instant::now(), told: None, fault: None }
    }

    /// Whether the situation is to be told now.
    fn is_due(&mut self, situation: &Situation, now: Instant) -> bool {
        let faults: BTreeSet<_> = situation.faults.iter().map(identity).collect();
        let has_faults = !faults.is_empty();
        let was_told = self.told.as_ref() == Some(&self.faults);
        let is_new = has_faults == self.faults.is_empty() || (was_told && faults != self.faults);
        if is_new || !(has_faults || situation.has_scanned) {
            self.since = now;
        }
        self.faults = faults;
        let needs_person = situation.faults.iter().any(|fault| fault.class == Class::NeedsPerson);
        let proof = match (has_faults, needs_person) {
            (true, true) if self.fault.is_none() => QUIET,
            (true, _) => PASSING_FOR,
            (false, _) if situation.backlog > 0 => BACKLOG_FOR,
            (false, _) => CALM_FOR,
        };
        now >= self.since + proof && self.told.as_ref() != Some(&self.faults)
    }

    fn told(&mut self, now: Instant) {
        self.told = self.fault.is_none().then(|| self.faults.clone());
        self.since = now;
    }
}

/// When the alerts that wait are posted.
struct Posting {
    /// The number of the last alert that has been seen, and when that was.
    seen: u64,
    seen_at: Instant,
    /// When the oldest alert that waits was seen.
    waiting_since: Option<Instant>,
    /// After a fault: the last pause, and its end.
    retry: Option<(Duration, Instant)>,
    faults: Vec<Fault>,
}

impl Posting {
    /// The first delivery comes unasked, and so finds a receiver that cannot be used.
    fn new() -> Self {
        Self {
            seen: 0,
            seen_at: Instant::now(),
            waiting_since: Some(Instant::now()),
            retry: None,
            faults: Vec::new(),
        }
    }

    fn see(&mut self, last: Option<u64>, now: Instant) {
        if let Some(last) = last {
            (self.seen, self.seen_at) = (last, now);
            self.waiting_since.get_or_insert(now);
        }
    }

    fn is_due(&self, now: Instant) -> bool {
        let is_ripe = |since| now >= self.seen_at + QUIET || now >= since + LONGEST_BURST;
        self.waiting_since.is_some_and(is_ripe) && self.retry.is_none_or(|(_, end)| now >= end)
    }

    /// Every receiver has had the alerts up to `last`.
    fn tried(&mut self, faults: Vec<Fault>, last: u64, now: Instant) {
        let is_done = faults.is_empty() && last >= self.seen;
        let pause = self.retry.map_or(QUIET, |(pause, _)| LONGEST_RETRY.min(2 * pause));
        self.retry = (!is_done).then_some((pause, now + pause));
        self.waiting_since = (!is_done).then_some(now);
        (self.seen, self.faults) = (self.seen.max(last), faults);
    }
}
