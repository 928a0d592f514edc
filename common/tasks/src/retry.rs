//! Retries work, with pauses that grow.

use std::time::Duration;

use backon::{BackoffBuilder, ExponentialBackoff, ExponentialBuilder};

/// How long to pause between attempts, and when to give up.
#[derive(Clone, Copy, Debug)]
pub struct Backoff(ExponentialBuilder);

/// The pauses that are left for one piece of work.
#[derive(Debug)]
pub struct Retries(ExponentialBackoff);

impl Backoff {
    /// Pauses that double from `first` up to `longest`, without end. Each is lengthened by a random part of itself,
    /// so that work that failed together does not come back together.
    pub const fn new(first: Duration, longest: Duration) -> Self {
        Self(
            ExponentialBuilder::new()
                .with_min_delay(first)
                .with_max_delay(longest)
                .with_jitter()
                .without_max_times(),
        )
    }

    /// Gives up after so many retries.
    pub const fn at_most(self, retries: usize) -> Self {
        Self(self.0.with_max_times(retries))
    }

    /// Gives up before the pauses would add up to more than `total`.
    pub const fn within(self, total: Duration) -> Self {
        Self(self.0.with_total_delay(Some(total)))
    }

    /// Repeats `attempt` while it fails with an error that `is_retried` accepts. On giving up, returns the last error.
    pub async fn retry<T, E, F: Future<Output = Result<T, E>>>(
        self,
        mut is_retried: impl FnMut(&E) -> bool,
        mut attempt: impl FnMut() -> F,
    ) -> Result<T, E> {
        let mut retries = self.start();
        loop {
            let error = match attempt().await {
                Err(error) if is_retried(&error) => error,
                result => return result,
            };
            if !retries.pause().await {
                return Err(error);
            }
        }
    }

    /// For a loop that does more between its attempts than [`Self::retry`] can.
    pub fn start(self) -> Retries {
        Retries(self.0.build())
    }
}

impl Retries {
    /// `None` once it is time to give up.
    pub fn next_pause(&mut self) -> Option<Duration> {
        self.0.next()
    }

    /// Waits before the next attempt. Returns `false` at once if it is time to give up.
    #[must_use]
    pub async fn pause(&mut self) -> bool {
        let Some(pause) = self.next_pause() else { return false };
        tokio::time::sleep(pause).await;
        true
    }
}

#[cfg(test)]
mod tests {
    use std::future::ready;

    use super::*;

    const BRIEF: Backoff = Backoff::new(Duration::from_millis(1), Duration::from_millis(4));

    #[tokio::test]
    async fn retrying_ends_at_a_success_at_another_error_or_at_the_limit() {
        for (results, expected, left) in [
            (vec![Err("busy"), Ok(1), Ok(2)], Ok(1), 1),
            (vec![Err("busy"), Err("denied"), Ok(1)], Err("denied"), 1),
            (vec![Err("busy"); 5], Err("busy"), 2),
        ] {
            let mut results = results.into_iter();
            let attempt = || ready(results.next().unwrap());
            assert_eq!(BRIEF.at_most(2).retry(|error| *error == "busy", attempt).await, expected);
            assert_eq!(results.len(), left);
        }
    }

    #[test]
    fn pauses_keep_within_their_total() {
        let total = Duration::from_millis(50);
        let mut retries = BRIEF.within(total).start();
        let pauses: Vec<_> = std::iter::from_fn(|| retries.next_pause()).take(100).collect();
        assert!(pauses.len() > 5 && pauses.iter().sum::<Duration>() <= total, "{pauses:?}");
    }
}
