//! How many requests an account gets at once: halved when it throttles, and growing back as it answers.

use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use tokio::sync::{Semaphore, SemaphorePermit};
use tokio::time::Instant;

/// Requests that were under way together are refused together, and count as one signal.
const BETWEEN_CUTS: Duration = Duration::from_millis(200);
/// How long after a refusal the account still counts as throttled.
const MEMORY: Duration = Duration::from_secs(30);

pub struct Gate {
    permits: Semaphore,
    most: usize,
    state: Mutex<State>,
}

struct State {
    limit: usize,
    /// The permits in existence, which come down to the limit as requests end.
    issued: usize,
    successes: usize,
    last_cut: Option<Instant>,
    closed_until: Instant,
}

pub struct Turn<'a>(&'a Gate, Option<SemaphorePermit<'a>>);

impl Gate {
    pub fn new(most: usize) -> Self {
        let state =
            State { limit: most, issued: most, successes: 0, last_cut: None, closed_until: Instant::now() };
        Self { permits: Semaphore::new(most), most, state: Mutex::new(state) }
    }

    pub async fn enter(&self) -> Turn<'_> {
        let turn = Turn(self, self.permits.acquire().await.ok());
        while let until = { self.state().closed_until }
            && until > Instant::now()
        {
            tokio::time::sleep_until(until).await;
        }
        turn
    }

    pub fn is_throttled(&self) -> bool {
        let state = self.state();
        state.last_cut.is_some_and(|cut| cut.elapsed() < MEMORY) || state.closed_until > Instant::now()
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Turn<'_> {
    pub fn throttled(self, pause: Duration) {
        let mut state = self.0.state();
        state.closed_until = state.closed_until.max(Instant::now() + pause);
        if state.last_cut.is_none_or(|cut| cut.elapsed() > BETWEEN_CUTS) {
            (state.limit, state.successes, state.last_cut) =
                (state.limit.div_ceil(2), 0, Some(Instant::now()));
            state.issued -= self.0.permits.forget_permits(state.issued - state.limit);
        }
    }

    pub fn succeeded(self) {
        let mut state = self.0.state();
        state.successes += 1;
        if state.limit < self.0.most && state.successes >= state.limit {
            (state.limit, state.successes) = (state.limit + 1, 0);
            self.0.permits.add_permits(state.limit.saturating_sub(state.issued));
            state.issued = state.issued.max(state.limit);
        }
    }
}

impl Drop for Turn<'_> {
    fn drop(&mut self) {
        let mut state = self.0.state();
        if let Some(permit) = self.1.take_if(|_| state.issued > state.limit) {
            state.issued -= 1;
            permit.forget();
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn throttling_halves_the_limit_and_answers_restore_it() {
        let gate = Gate::new(8);
        let turns = futures::future::join_all((0..6).map(|_| gate.enter())).await;
        turns.into_iter().for_each(|turn| turn.throttled(Duration::ZERO));
        assert_eq!((gate.permits.available_permits(), gate.is_throttled()), (4, true));
        for _ in 0..100 {
            gate.enter().await.succeeded();
        }
        assert_eq!(gate.permits.available_permits(), 8);
    }
}
