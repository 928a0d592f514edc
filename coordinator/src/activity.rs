//! What a pipeline has committed in the last day, gathered from the decoders' heartbeats. It is kept only in memory.

use std::collections::VecDeque;

use blobsluice_operations::Progress;
use blobsluice_proto::Totals;
use chrono::{DateTime, DurationRound, TimeDelta, Utc};
use serde::Serialize;
use utoipa::ToSchema;

const SAMPLE_LENGTH: TimeDelta = TimeDelta::seconds(10);
const RETENTION: TimeDelta = TimeDelta::days(1);

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, ToSchema)]
pub struct Sample {
    /// The start of the ten seconds that the sample covers.
    pub at: DateTime<Utc>,
    pub rows: u64,
    pub bytes: u64,
}

#[derive(Default)]
pub struct Activity {
    pub samples: VecDeque<Sample>,
    pub loaded_at: Option<DateTime<Utc>>,
    pub progress: Option<Progress>,
}

impl Activity {
    /// Adds the work that one node did between two consecutive heartbeats.
    pub fn add(&mut self, before: Totals, now: Totals, backlog: u64, time: DateTime<Utc>) {
        // A node counts from 0 again when it restarts, or gets new settings.
        let before = if before.since == now.since { before } else { Totals::default() };
        if backlog == 0 {
            self.progress = None;
        } else {
            let progress = self.progress.get_or_insert_default();
            progress.files_done += now.files.saturating_sub(before.files);
            progress.events_done += now.events.saturating_sub(before.events);
        }
        let rows = now.rows.saturating_sub(before.rows);
        let bytes = now.bytes.saturating_sub(before.bytes);
        if rows == 0 && bytes == 0 {
            return;
        }
        self.loaded_at = Some(time);
        let at = time.duration_trunc(SAMPLE_LENGTH).unwrap_or(time);
        match self.samples.back_mut() {
            Some(last) if last.at == at => {
                last.rows += rows;
                last.bytes += bytes;
            }
            _ => self.samples.push_back(Sample { at, rows, bytes }),
        }
        while self.samples.front().is_some_and(|oldest| time - oldest.at > RETENTION) {
            self.samples.pop_front();
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_restart_counts_no_row_twice_and_old_samples_go() {
        let totals = |since, rows| Totals { since, rows, files: rows, ..Totals::default() };
        let (mut activity, start) = (Activity::default(), DateTime::UNIX_EPOCH);
        activity.add(totals(1, 10), totals(1, 15), 3, start);
        activity.add(totals(1, 15), totals(2, 20), 2, start + TimeDelta::seconds(1));
        assert_eq!(activity.samples, [Sample { at: start, rows: 25, bytes: 0 }]);
        assert_eq!(activity.progress, Some(Progress { files_done: 25, events_done: 0 }));
        activity.add(totals(2, 20), totals(2, 21), 0, start + RETENTION * 2);
        assert_eq!((activity.samples.len(), activity.progress), (1, None));
    }
}
