//! Limits how many requests one service gets at once. The limit is halved when the service is overloaded, and
//! grows back by one for each round of successes.

use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use tokio::sync::{Semaphore, SemaphorePermit};
use tokio::time::Instant;

/// Requests that were under way together are refused together, so refusals this close halve the limit only once.
const BETWEEN_HALVINGS: Duration = Duration::from_millis(200);
/// How long after a halving the service still counts as throttled.
const THROTTLED_FOR: Duration = Duration::from_secs(30);

pub struct Limiter {
    semaphore: Semaphore,
    highest_limit: usize,
    state: Mutex<State>,
}

struct State {
    limit: usize,
    /// The permits that exist, free or in use. After a halving, this comes down to the limit as requests end.
    permits: usize,
    /// Successes since the limit last changed.
    successes: usize,
    halved_at: Option<Instant>,
    /// No request starts before this time.
    paused_until: Instant,
}

/// Allows one request.
pub struct Permit<'a> {
    limiter: &'a Limiter,
    inner: Option<SemaphorePermit<'a>>,
}

impl Limiter {
    pub fn new(limit: usize) -> Self {
        let state =
            State { limit, permits: limit, successes: 0, halved_at: None, paused_until: Instant::now() };
        Self { semaphore: Semaphore::new(limit), highest_limit: limit, state: Mutex::new(state) }
    }

    pub async fn acquire(&self) -> Permit<'_> {
        let permit = Permit { limiter: self, inner: self.semaphore.acquire().await.ok() };
        // Another response may lengthen the pause while this request waits.
        while let Some(end) = self.end_of_pause() {
            tokio::time::sleep_until(end).await;
        }
        permit
    }

    pub fn is_throttled(&self) -> bool {
        let was_halved = self.state().halved_at.is_some_and(|time| time.elapsed() < THROTTLED_FOR);
        was_halved || self.end_of_pause().is_some()
    }

    fn end_of_pause(&self) -> Option<Instant> {
        let end = self.state().paused_until;
        (end > Instant::now()).then_some(end)
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Permit<'_> {
    /// Halves the limit, and holds back every new request for `pause`.
    pub fn record_overload(self, pause: Duration) {
        let mut state = self.limiter.state();
        state.paused_until = state.paused_until.max(Instant::now() + pause);
        if state.halved_at.is_none_or(|time| time.elapsed() > BETWEEN_HALVINGS) {
            state.limit = state.limit.div_ceil(2);
            state.successes = 0;
            state.halved_at = Some(Instant::now());
            state.permits -= self.limiter.semaphore.forget_permits(state.permits - state.limit);
        }
    }

    pub fn record_success(self) {
        let mut state = self.limiter.state();
        state.successes += 1;
        if state.limit < self.limiter.highest_limit && state.successes >= state.limit {
            state.limit += 1;
            state.successes = 0;
            self.limiter.semaphore.add_permits(state.limit.saturating_sub(state.permits));
            state.permits = state.permits.max(state.limit);
        }
    }
}

impl Drop for Permit<'_> {
    fn drop(&mut self) {
        let mut state = self.limiter.state();
        if state.permits > state.limit
            && let Some(surplus) = self.inner.take()
        {
            state.permits -= 1;
            surplus.forget();
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn throttling_halves_the_limit_and_answers_restore_it() {
        let limiter = Limiter::new(8);
        let permits = futures::future::join_all((0..6).map(|_| limiter.acquire())).await;
        permits.into_iter().for_each(|permit| permit.record_overload(Duration::ZERO));
        assert_eq!((limiter.semaphore.available_permits(), limiter.is_throttled()), (4, true));
        for _ in 0..100 {
            limiter.acquire().await.record_success();
        }
        assert_eq!(limiter.semaphore.available_permits(), 8);
    }
}
