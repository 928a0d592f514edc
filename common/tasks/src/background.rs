//! Runs tasks that nobody waits for, so that a panic in one cannot pass unseen.

use std::any::Any;
use std::collections::BTreeMap;
use std::panic::AssertUnwindSafe;
use std::sync::{Mutex, PoisonError};

use blobsluice_model::Fault;
use futures::FutureExt;
use tokio::task::JoinHandle;
use tracing::Instrument;

/// The first panic of each kind of task. Its work may be left undone, so it is kept until the process ends.
static PANICS: Mutex<BTreeMap<&'static str, Fault>> = Mutex::new(BTreeMap::new());

/// Runs `task` in the background, [`supervised`] and within the caller's span.
#[expect(clippy::disallowed_methods, reason = "the task is supervised")]
pub fn spawn<T: Send + 'static>(
    name: &'static str,
    task: impl Future<Output = T> + Send + 'static,
) -> JoinHandle<Option<T>> {
    tokio::spawn(supervised(name, task).in_current_span())
}

/// Gives `None` if `task` panics. The panic is logged as an error, and is among [`panics`] from then on. `name`
/// says what the task does, as in "scanning a container".
pub async fn supervised<T>(name: &'static str, task: impl Future<Output = T>) -> Option<T> {
    let panic = match AssertUnwindSafe(task).catch_unwind().await {
        Ok(output) => return Some(output),
        Err(panic) => panic,
    };
    let fault = Fault::needs_person(
        format!("internal error: the task for {name} panicked: {}", panic_message(&*panic)),
        "restart this process, and report this as a bug in blobsluice",
    );
    tracing::error!("{fault}");
    PANICS.lock().unwrap_or_else(PoisonError::into_inner).entry(name).or_insert(fault);
    None
}

/// A fault for each kind of background task that has panicked in this process.
pub fn panics() -> Vec<Fault> {
    PANICS.lock().unwrap_or_else(PoisonError::into_inner).values().cloned().collect()
}

pub fn panic_message(panic: &(dyn Any + Send)) -> &str {
    let formatted = panic.downcast_ref::<String>().map(String::as_str);
    formatted.or(panic.downcast_ref::<&str>().copied()).unwrap_or("no message")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn only_a_task_that_panics_is_reported() {
        assert_eq!(spawn("adding", async { 1 + 1 }).await.unwrap(), Some(2));
        assert_eq!(panics(), []);
        let failing = spawn("dividing", async { panic!("by zero") });
        assert_eq!(failing.await.unwrap(), None::<()>);
        let causes: Vec<_> = panics().into_iter().map(|fault| fault.cause).collect();
        assert_eq!(causes, ["internal error: the task for dividing panicked: by zero"]);
    }
}
