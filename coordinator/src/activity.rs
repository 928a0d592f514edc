//! What a pipeline has committed of late, gathered from the decoders' beats. It is kept only in memory.

use std::collections::VecDeque;

use blobsluice_proto::Totals;
use chrono::{DateTime, DurationRound, TimeDelta, Utc};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

const STEP: TimeDelta = TimeDelta::seconds(10);
const KEPT: TimeDelta = TimeDelta::days(1);

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, ToSchema)]
pub struct Sample {
    /// The start of its ten seconds.
    pub at: DateTime<Utc>,
    pub rows: u64,
    pub bytes: u64,
}

/// What has been finished since the backlog was last empty.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct Progress {
    pub files_done: u64,
    pub events_done: u64,
}

#[derive(Default)]
pub struct Activity {
    pub samples: VecDeque<Sample>,
    pub loaded_at: Option<DateTime<Utc>>,
    pub progress: Option<Progress>,
}

impl Activity {
    /// Takes two reports of one node in a row.
    pub fn add(&mut self, before: Totals, now: Totals, backlog: u64, time: DateTime<Utc>) {
        // A node counts from 0 again when it restarts, or takes up new settings.
        let before = if before.since == now.since { before } else { Totals::default() };
        let gain = |count: fn(&Totals) -> u64| count(&now).saturating_sub(count(&before));
        let so_far = self.progress.unwrap_or_default();
        self.progress = (backlog > 0).then(|| Progress {
            files_done: so_far.files_done + gain(|it| it.files),
            events_done: so_far.events_done + gain(|it| it.events),
        });
        let (at, rows, bytes) =
            (time.duration_trunc(STEP).unwrap_or(time), gain(|it| it.rows), gain(|it| it.bytes));
        if rows + bytes == 0 {
            return;
        }
        self.loaded_at = Some(time);
        match self.samples.back_mut() {
            Some(last) if last.at == at => (last.rows, last.bytes) = (last.rows + rows, last.bytes + bytes),
            _ => self.samples.push_back(Sample { at, rows, bytes }),
        }
        while self.samples.pop_front_if(|first| time - first.at > KEPT).is_some() {}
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
        activity.add(totals(2, 20), totals(2, 21), 0, start + KEPT * 2);
        assert_eq!((activity.samples.len(), activity.progress), (1, None));
    }
}
