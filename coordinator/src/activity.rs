//! What a pipeline has committed in the last day, gathered from the decoders' heartbeats. It does no I/O.

use std::collections::VecDeque;

use blobsluice_operations::Progress;
use blobsluice_proto::Totals;
use chrono::{DateTime, DurationRound, TimeDelta, Utc};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

const SAMPLE_LENGTH: TimeDelta = TimeDelta::seconds(10);
const RETENTION: TimeDelta = TimeDelta::days(1);
/// Older samples are kept in the ledger by the minute, which makes its record a fifth of the size.
const KEPT_IN_FULL: TimeDelta = TimeDelta::hours(2);
/// A pace that is measured over less time says little.
const SHORTEST_MEASURE: TimeDelta = TimeDelta::seconds(3);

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
    /// Whether the ledger's record has been taken in. Until then, it must not be replaced.
    pub is_recalled: bool,
    /// What `loaded_at` was when the ledger last got a record.
    pub recorded_until: Option<DateTime<Utc>>,
    /// When the backlog was last empty, and what has been done since.
    burst: Option<(DateTime<Utc>, Progress)>,
}

/// An activity as the ledger keeps it.
#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
struct Record {
    loaded_at: Option<DateTime<Utc>>,
    /// Seconds since 1970, rows and bytes.
    samples: Vec<(i64, u64, u64)>,
}

/// Adds a sample that is no older than the last.
fn append(samples: &mut VecDeque<Sample>, sample: Sample) {
    match samples.back_mut() {
        Some(last) if last.at == sample.at => {
            last.rows += sample.rows;
            last.bytes += sample.bytes;
        }
        _ => samples.push_back(sample),
    }
}

impl Activity {
    /// Adds the work that one node did between two consecutive heartbeats.
    pub fn add(&mut self, before: Totals, now: Totals, backlog: u64, time: DateTime<Utc>) {
        // A node counts from 0 again when it restarts, or gets new settings.
        let before = if before.since == now.since { before } else { Totals::default() };
        let rows = now.rows.saturating_sub(before.rows);
        let bytes = now.bytes.saturating_sub(before.bytes);
        if backlog == 0 {
            self.burst = None;
        } else {
            let (_, progress) = self.burst.get_or_insert((time, Progress::default()));
            progress.files_done += now.files.saturating_sub(before.files);
            progress.events_done += now.events.saturating_sub(before.events);
            progress.bytes_done += bytes;
        }
        if rows == 0 && bytes == 0 {
            return;
        }
        self.loaded_at = Some(time);
        append(
            &mut self.samples,
            Sample { at: time.duration_trunc(SAMPLE_LENGTH).unwrap_or(time), rows, bytes },
        );
        self.samples.retain(|sample| time - sample.at <= RETENTION);
    }

    /// `None` unless there is a backlog. The scanners know what is left.
    pub fn progress(&self, files_left: u64, bytes_left: u64, now: DateTime<Utc>) -> Option<Progress> {
        let (start, done) = self.burst?;
        // Small files cost by their number and large ones by their size, so the truth lies between the two.
        let ratios = [(files_left, done.files_done), (bytes_left, done.bytes_done)];
        let is_measured = now - start >= SHORTEST_MEASURE && ratios.iter().all(|(_, done)| *done > 0);
        let ratio = ratios.iter().map(|(left, done)| *left as f64 / *done as f64).sum::<f64>() / 2.0;
        let seconds_left = is_measured.then(|| ((now - start).as_seconds_f64() * ratio).ceil() as u64);
        Some(Progress { files_left, bytes_left, seconds_left, ..done })
    }

    pub fn is_recorded(&self) -> bool {
        self.is_recalled && self.loaded_at <= self.recorded_until
    }

    /// The text for the ledger to keep.
    pub fn record(&self, now: DateTime<Utc>) -> String {
        let mut coarse = VecDeque::new();
        for sample in &self.samples {
            let length = if now - sample.at > KEPT_IN_FULL { TimeDelta::minutes(1) } else { SAMPLE_LENGTH };
            append(
                &mut coarse,
                Sample { at: sample.at.duration_trunc(length).unwrap_or(sample.at), ..*sample },
            );
        }
        let samples = coarse.iter().map(|it| (it.at.timestamp(), it.rows, it.bytes)).collect();
        serde_json::json!(Record { loaded_at: self.loaded_at, samples }).to_string()
    }

    /// Takes in what the ledger kept of the time before `start`. Another coordinator may have recorded what came
    /// later, which this one has heard of too. A record that cannot be read costs only the chart.
    pub fn recall(&mut self, record: &str, start: DateTime<Utc>) {
        let Record { loaded_at, samples } = serde_json::from_str(record).unwrap_or_default();
        let earlier = samples.into_iter().filter_map(|(second, rows, bytes)| {
            let at =
                DateTime::from_timestamp(second, 0).filter(|at| *at < start && start - *at <= RETENTION)?;
            Some(Sample { at, rows, bytes })
        });
        let own = std::mem::replace(&mut self.samples, earlier.collect());
        own.into_iter().for_each(|sample| append(&mut self.samples, sample));
        (self.loaded_at, self.recorded_until) = (self.loaded_at.max(loaded_at), loaded_at);
        self.is_recalled = true;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn totals(since: i64, rows: u64) -> Totals {
        Totals { since, rows, files: rows, bytes: 10 * rows, ..Totals::default() }
    }

    fn at(second: i64) -> DateTime<Utc> {
        DateTime::UNIX_EPOCH + TimeDelta::seconds(second)
    }

    #[test]
    fn a_restart_counts_no_row_twice_and_old_samples_go() {
        let mut activity = Activity::default();
        activity.add(totals(1, 10), totals(1, 15), 3, at(0));
        activity.add(totals(1, 15), totals(2, 20), 2, at(1));
        assert_eq!(activity.samples, [Sample { at: at(0), rows: 25, bytes: 250 }]);
        assert_eq!(
            activity.progress(50, 500, at(1)).map(|it| (it.files_done, it.seconds_left)),
            Some((25, None))
        );
        assert_eq!(activity.progress(50, 1000, at(10)).and_then(|it| it.seconds_left), Some(30));
        activity.add(totals(2, 20), totals(2, 21), 0, at(0) + RETENTION * 2);
        assert_eq!((activity.samples.len(), activity.progress(0, 0, at(0))), (1, None));
    }

    #[test]
    fn a_record_gives_back_only_what_came_before_the_start() {
        let (mut first, mut second) = (Activity::default(), Activity::default());
        for (rows, time) in [(1, 0), (2, 10), (4, 9000), (8, 9020)] {
            first.add(totals(1, 0), totals(1, rows), 0, at(time));
        }
        second.add(totals(1, 0), totals(1, 8), 0, at(9020));
        second.recall(&first.record(at(9020)), at(9015));
        let rows: Vec<_> = second.samples.iter().map(|it| (it.at.timestamp(), it.rows)).collect();
        assert_eq!((rows, second.loaded_at), (vec![(0, 3), (9000, 4), (9020, 8)], Some(at(9020))));
    }
}
