//! A scanner's announcer of one pipeline. It is idle unless the coordinator has given this node the turn.

use blobsluice_alerts::{Announced, Announcer, Situation};
use blobsluice_model::Fault;
use blobsluice_model::wire::Wire;
use blobsluice_proto::{self as proto, PipelineBeat};
use tokio::sync::watch;
use tokio_util::sync::CancellationToken;

/// The most that a heartbeat lists. The metric counts them all.
const MAX_LATE: usize = 200;

pub struct Announcing {
    pipeline: String,
    turn: watch::Sender<Option<Situation>>,
    announced: watch::Receiver<Announced>,
}

impl Announcing {
    pub fn start(announcer: Announcer, cancel: &CancellationToken) -> Self {
        let ((turn, given), (results, announced)) =
            (watch::channel(None), watch::channel(Announced::default()));
        let pipeline = announcer.pipeline.name.clone();
        let announcing = async move { announcer.keep_announcing(given, &results).await };
        blobsluice_tasks::spawn("sending alerts", cancel.clone().run_until_cancelled_owned(announcing));
        Self { pipeline, turn, announced }
    }

    pub fn assign(&self, turn: Option<proto::Announcing>) {
        self.turn.send_replace(turn.map(|proto::Announcing { faults, has_scanned, backlog }| Situation {
            faults: faults.into_iter().flat_map(Fault::unpack).collect(),
            has_scanned,
            backlog,
        }));
    }

    pub fn report(&self, report: &mut PipelineBeat) {
        let Announced { mut late, faults } = self.announced.borrow().clone();
        self.set_metric(late.len());
        late.truncate(MAX_LATE);
        (report.late, report.alert_faults) = (late.pack(), faults.pack());
    }

    fn set_metric(&self, late: usize) {
        metrics::gauge!("blobsluice_late", "pipeline" => self.pipeline.clone()).set(late as f64);
    }
}

impl Drop for Announcing {
    fn drop(&mut self) {
        self.set_metric(0);
    }
}
