//! The idempotency keys of a cluster. A key's value in Redis is its holder, or empty once it is done.

use std::sync::{Mutex, PoisonError};
use std::time::{Duration, Instant};

use async_trait::async_trait;
use blobsluice_model::{Fault, Result};
use redis::aio::{ConnectionManager, ConnectionManagerConfig};

use super::idempotency::{CLAIM_LIFETIME, DONE_LIFETIME, IdempotencyKeys, KeyState};

const TIMEOUT: Duration = Duration::from_secs(1);
/// After a failure Redis is left alone for this long, so that loads do not each wait for it.
const PAUSE_AFTER_FAILURE: Duration = Duration::from_secs(3);

/// Runs an action on each key. It returns each key's state: 0 for free or the holder's own, 1 for claimed, 2 for done.
const SCRIPT: &str = "
    local action, holder, millis, found = ARGV[1], ARGV[2], ARGV[3], {}
    for index, key in ipairs(KEYS) do
        local value = redis.call('GET', key)
        local state = (not value and 0) or (value == '' and 2) or (value == holder and 0) or 1
        if action == 'finish' or (action == 'claim' and state == 0) then
            redis.call('SET', key, holder, 'PX', millis)
        elseif value and ((action == 'release' and state == 0) or (action == 'undo' and state == 2)) then
            redis.call('DEL', key)
        end
        found[index] = state
    end
    return found";

fn state_of_code(code: u8) -> KeyState {
    match code {
        1 => KeyState::Claimed,
        2 => KeyState::Done,
        _ => KeyState::Free,
    }
}

pub struct RedisKeys {
    connection: ConnectionManager,
    failed_at: Mutex<Option<Instant>>,
}

impl RedisKeys {
    /// Does no I/O. The connection is made on first use.
    pub fn new(url: &str) -> Result<Self> {
        let config = ConnectionManagerConfig::new()
            .set_number_of_retries(0)
            .set_connection_timeout(Some(TIMEOUT))
            .set_response_timeout(Some(TIMEOUT));
        let connection = redis::Client::open(url)
            .and_then(|client| ConnectionManager::new_lazy_with_config(client, config));
        let invalid_url = |_| {
            Fault::needs_person(
                "`--redis` is not the URL of a Redis server",
                "write redis://[USER:PASSWORD@]HOST[:PORT], or rediss:// for TLS",
            )
        };
        Ok(Self { connection: connection.map_err(invalid_url)?, failed_at: Mutex::default() })
    }

    async fn run(&self, action: &str, keys: &[String], holder: &str, lifetime: Duration) -> Vec<KeyState> {
        let failed_at = || self.failed_at.lock().unwrap_or_else(PoisonError::into_inner);
        let all_free = || vec![KeyState::Free; keys.len()];
        if keys.is_empty() || failed_at().is_some_and(|time| time.elapsed() < PAUSE_AFTER_FAILURE) {
            return all_free();
        }
        let mut command = redis::cmd("EVAL");
        command
            .arg(SCRIPT)
            .arg(keys.len())
            .arg(keys)
            .arg(action)
            .arg(holder)
            .arg(lifetime.as_millis() as u64);
        let answer = command.query_async::<Vec<u8>>(&mut self.connection.clone()).await;
        metrics::gauge!("blobsluice_redis_up").set(u8::from(answer.is_ok()));
        match answer {
            Ok(codes) => {
                *failed_at() = None;
                codes.into_iter().map(state_of_code).collect()
            }
            Err(error) => {
                let was_up = failed_at().replace(Instant::now()).is_none();
                if was_up {
                    tracing::warn!("Redis does not answer, and loads go on without it: {error}");
                }
                all_free()
            }
        }
    }
}

#[async_trait]
impl IdempotencyKeys for RedisKeys {
    async fn claim(&self, keys: &[String], holder: &str) -> Vec<KeyState> {
        self.run("claim", keys, holder, CLAIM_LIFETIME).await
    }

    async fn release(&self, keys: &[String], holder: &str) {
        self.run("release", keys, holder, Duration::ZERO).await;
    }

    async fn finish(&self, keys: &[String]) {
        self.run("finish", keys, "", DONE_LIFETIME).await;
    }

    async fn undo(&self, keys: &[String]) -> Vec<KeyState> {
        self.run("undo", keys, "", Duration::ZERO).await
    }
}
