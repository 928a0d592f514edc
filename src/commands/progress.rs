//! Adds up what a `sync` has done so far, and shows it.

use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use blobsluice_model::Fault;
use blobsluice_model::event::Queue;
use blobsluice_model::report::Summary;
use indicatif::{HumanCount, ProgressBar, ProgressStyle};

use crate::log;
use crate::wiring::Components;

const REDRAW_INTERVAL: Duration = Duration::from_millis(100);
/// How often progress is logged when standard error is not a terminal.
const LOG_INTERVAL: Duration = Duration::from_secs(10);

pub struct Progress(Mutex<Totals>);

struct Totals {
    summary: Summary,
    finished_events: u64,
}

impl Progress {
    pub fn new(summary: Summary) -> Self {
        Self(Mutex::new(Totals { summary, finished_events: 0 }))
    }

    /// Logs each error the first time that it occurs.
    pub fn add(&self, summary: Summary) {
        let total = &mut self.totals().summary;
        let known_errors = total.errors.len();
        total.add(summary);
        total.errors[known_errors..].iter().for_each(log::fault);
    }

    pub fn add_event(&self, summary: Summary) {
        self.add(summary);
        self.totals().finished_events += 1;
    }

    pub fn add_error(&self, fault: Fault) {
        self.add(Summary { errors: vec![fault], ..Summary::default() });
    }

    pub fn take_summary(&self) -> Summary {
        std::mem::take(&mut self.totals().summary)
    }

    /// Draws `bar` on a terminal, and elsewhere logs a line now and then. It never returns.
    pub async fn keep_showing(&self, bar: &ProgressBar, components: &Components, queue: &dyn Queue) {
        let style = ProgressStyle::with_template("{spinner} {elapsed} {bar:24} {wide_msg}");
        bar.set_style(style.unwrap_or_else(|_| ProgressStyle::default_bar()));
        let mut logged_at = Instant::now();
        loop {
            tokio::time::sleep(REDRAW_INTERVAL).await;
            let waiting_events = queue.backlog().await.unwrap_or_default().events;
            let Totals { summary, finished_events } = &*self.totals();
            let mut text = format!("{summary}; {} rows read", HumanCount(components.decoder.rows_decoded()));
            if components.sources.is_throttled() {
                text += "; deferred, as the storage is overloaded or failing";
            }
            if bar.is_hidden() && logged_at.elapsed() > LOG_INTERVAL {
                tracing::info!("{text}");
                logged_at = Instant::now();
            }
            bar.set_length((finished_events + waiting_events).max(1));
            bar.set_position(*finished_events);
            bar.set_message(text);
        }
    }

    fn totals(&self) -> MutexGuard<'_, Totals> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
