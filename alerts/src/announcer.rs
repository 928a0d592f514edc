//! Announces one pipeline's changes of state.

use std::sync::Arc;
use std::time::Duration;

use blobsluice_config::Pipeline;
use blobsluice_model::alert::Late;
use blobsluice_model::load::{Loader, PropertySwap};
use blobsluice_model::{Fault, Result};
use futures::future::try_join_all;

use crate::delivery::{Delivered, Delivery};
use crate::lateness;
use crate::receiver::receivers;
use crate::stoppage::{announce_recovery, announce_stop};

/// Holds the faults of the last delivery, for `status`.
const FAULTS_PROPERTY: &str = "alert_faults";
const DELIVERY_TIMEOUT: Duration = Duration::from_secs(60);

pub struct Announcer {
    pub pipeline: Arc<Pipeline>,
    pub loader: Arc<dyn Loader>,
}

#[derive(Clone, Debug, Default)]
pub struct Announced {
    pub late: Vec<Late>,
    /// Why some alerts still wait.
    pub faults: Vec<Fault>,
}

impl Announcer {
    /// For the end of a sync that had these `errors`.
    pub async fn announce_once(&self, errors: &[Fault]) -> Announced {
        let mut announced = Announced::default();
        announced.faults.extend(self.announce_state(errors).await.err());
        // Beside an error, a fault of the ledger would only repeat it.
        match lateness::review(&self.pipeline, &*self.loader).await {
            Ok(late) => announced.late = late,
            Err(fault) => announced.faults.extend(errors.is_empty().then_some(fault)),
        }
        match self.deliver().await {
            Ok((faults, _)) => announced.faults.extend(faults),
            Err(fault) => announced.faults.extend(errors.is_empty().then_some(fault)),
        }
        announced.faults.dedup();
        announced
    }

    /// The pipeline has stopped if it has `faults`.
    pub(crate) async fn announce_state(&self, faults: &[Fault]) -> Result<()> {
        if self.pipeline.notify.is_empty() {
            Ok(())
        } else if faults.is_empty() {
            announce_recovery(&self.pipeline, &*self.loader).await
        } else {
            announce_stop(&self.pipeline, &*self.loader, faults).await
        }
    }

    /// Posts what waits. Gives the receivers' faults, and the number up to which all have had the alerts. The error is
    /// the ledger's.
    pub(crate) async fn deliver(&self) -> Result<(Vec<Fault>, u64)> {
        if self.pipeline.notify.is_empty() {
            return Ok((Vec::new(), 0));
        }
        let late = Fault::passing(format!("the alerts were not all sent within {DELIVERY_TIMEOUT:?}"));
        tokio::time::timeout(DELIVERY_TIMEOUT, self.deliver_to_all()).await.unwrap_or(Err(late))
    }

    async fn deliver_to_all(&self) -> Result<(Vec<Fault>, u64)> {
        let (loader, receivers) = (&*self.loader, Vec::from_iter(receivers(&self.pipeline)));
        let first = loader.alerts(0).await?.first().map(|(number, _)| *number);
        let mut deliveries = Vec::new();
        for receiver in &receivers {
            deliveries.push(async move {
                match receiver {
                    Ok(receiver) => Delivery::run(loader, &self.pipeline.name, receiver).await,
                    Err(fault) => Ok(Delivered { last: 0, fault: Some(fault.clone()) }),
                }
            });
        }
        let delivered = try_join_all(deliveries).await?;
        let last = delivered.iter().map(|it| it.last).min().unwrap_or(0);
        if first.is_some_and(|first| first <= last) {
            loader.remove_alerts(last).await?;
        }
        let faults: Vec<_> = delivered.into_iter().filter_map(|it| it.fault).collect();
        let value =
            (!faults.is_empty()).then(|| serde_json::to_string(&faults)).transpose().map_err(Fault::bug)?;
        let expected = loader.property(FAULTS_PROPERTY).await?;
        if value != expected {
            loader
                .swap_property(PropertySwap {
                    name: FAULTS_PROPERTY.to_owned(),
                    expected,
                    value,
                    alerts: Vec::new(),
                })
                .await?;
        }
        Ok((faults, last))
    }
}

/// The receivers' faults at the last delivery, by whichever process.
pub async fn recorded_faults(pipeline: &Pipeline, loader: &dyn Loader) -> Result<Vec<Fault>> {
    let stored = if pipeline.notify.is_empty() { None } else { loader.property(FAULTS_PROPERTY).await? };
    stored.map_or(Ok(Vec::new()), |text| serde_json::from_str(&text).map_err(Fault::bug))
}
