//! Keeps each pipeline's activity in its ledger, so that the chart and the time of the last load outlast a restart.

use std::collections::BTreeMap;
use std::time::Duration;

use blobsluice_operations::Operation;
use chrono::{DateTime, Utc};
use serde_json::Value;
use tokio::task::JoinHandle;

use super::state::{Api, time_to_propagate};

const LOOKING_INTERVAL: Duration = Duration::from_secs(1);
/// The least time between two requests to one ledger, and so about the most that a restart loses.
const PAUSE: Duration = Duration::from_secs(5);
const DEADLINE: Duration = Duration::from_secs(30);

/// It never returns. Each pipeline has a task of its own, so that a Destination which hangs holds up no other.
pub async fn keep_recording(api: Api) {
    let (start, mut tasks) = (Utc::now(), BTreeMap::<String, JoinHandle<_>>::new());
    loop {
        tasks.retain(|_, task| !task.is_finished());
        for name in api.coordinator.unrecorded_activities() {
            let task =
                || blobsluice_tasks::spawn("recording an activity", record(api.clone(), name.clone(), start));
            tasks.entry(name.clone()).or_insert_with(task);
        }
        tokio::time::sleep(LOOKING_INTERVAL).await;
    }
}

async fn record(api: Api, name: String, start: DateTime<Utc>) -> Option<()> {
    tokio::time::sleep(time_to_propagate(api.coordinator.spec(&name).ok()?.generation)).await;
    // The probes report a Destination that is down, and the next turn tries again.
    let _ = tokio::time::timeout(DEADLINE, exchange(&api, &name, start)).await;
    tokio::time::sleep(PAUSE).await;
    Some(())
}

async fn exchange(api: &Api, name: &str, start: DateTime<Utc>) -> Option<()> {
    let (coordinator, executor) = (&api.coordinator, &api.executor);
    if !coordinator.with_activity(name, |it| it.is_recalled)? {
        let record: Value = executor.operate(name, Operation::ReadActivity {}).await.ok()?;
        coordinator.with_activity(name, |it| it.recall(record.as_str().unwrap_or_default(), start))?;
    }
    let (until, record) = coordinator
        .with_activity(name, |it| (!it.is_recorded()).then(|| (it.loaded_at, it.record(Utc::now()))))??;
    executor.operate(name, Operation::KeepActivity(record)).await.ok()?;
    coordinator.with_activity(name, |it| it.recorded_until = until)
}
