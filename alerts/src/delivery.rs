//! Gives one receiver the alerts that it has yet to get. How far it has come is a property in the ledger, which also
//! says who is posting now, so that of two processes only one does.

use std::collections::BTreeMap;

use blobsluice_model::alert::AlertEvent;
use blobsluice_model::load::{Loader, PropertySwap};
use blobsluice_model::{Fault, Result};
use chrono::{DateTime, Utc};
use serde::{Deserialize, Serialize};

use crate::batch::Batch;
use crate::message::body;
use crate::receiver::{POST_TIMEOUT, Receiver};

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
struct Progress {
    /// It has had all the alerts up to this number.
    last: u64,
    /// Of these events, it has had those up to a later one.
    ahead: BTreeMap<AlertEvent, u64>,
    /// Until then, some process is posting.
    busy_until: Option<DateTime<Utc>>,
}

pub struct Delivery<'a> {
    loader: &'a dyn Loader,
    pipeline: &'a str,
    receiver: &'a Receiver<'a>,
    /// The property as it was last read or written.
    stored: Option<String>,
    progress: Progress,
}

pub struct Delivered {
    /// The receiver has had all the alerts up to this number.
    pub last: u64,
    /// The receiver's own. A fault of the ledger is an error.
    pub fault: Option<Fault>,
}

impl<'a> Delivery<'a> {
    pub async fn run(
        loader: &'a dyn Loader,
        pipeline: &'a str,
        receiver: &'a Receiver<'a>,
    ) -> Result<Delivered> {
        let stored = loader.property(&property(receiver)).await?;
        let progress =
            stored.as_deref().map(serde_json::from_str).transpose().map_err(Fault::bug)?.unwrap_or_default();
        let mut delivery = Self { loader, pipeline, receiver, stored, progress };
        let is_free = delivery.progress.busy_until.is_none_or(|until| until < Utc::now());
        let fault = if is_free { delivery.send_all().await? } else { None };
        Ok(Delivered { last: delivery.progress.last, fault })
    }

    async fn send_all(&mut self) -> Result<Option<Fault>> {
        loop {
            let (batch, last, is_all) = self.next_batch().await?;
            if last == self.progress.last {
                return Ok(None);
            }
            for group in batch.into_groups() {
                if !self.save(Some(Utc::now() + 3 * POST_TIMEOUT)).await? {
                    return Ok(None);
                }
                if let Err(fault) =
                    self.receiver.post(&body(self.receiver.settings.format, self.pipeline, &group)).await
                {
                    return self.save(None).await.map(|_| Some(fault));
                }
                self.progress.ahead.insert(group.event, last);
            }
            self.progress.last = last;
            self.progress.ahead.retain(|_, number| *number > last);
            if !self.save(None).await? || is_all {
                return Ok(None);
            }
        }
    }

    /// Also gives the number of the batch's last alert, and whether that is the last of all.
    async fn next_batch(&self) -> Result<(Batch, u64, bool)> {
        let (mut batch, mut last) = (Batch::default(), self.progress.last);
        loop {
            let page = self.loader.alerts(last).await?;
            if page.is_empty() {
                return Ok((batch, last, true));
            }
            for (number, alert) in page {
                let is_new = self.progress.ahead.get(&alert.event).is_none_or(|sent| *sent < number);
                if is_new && self.receiver.settings.wants(alert.event) && !batch.add(number, alert) {
                    return Ok((batch, last, false));
                }
                last = number;
            }
        }
    }

    /// Returns `false` if another process has written the property since.
    async fn save(&mut self, busy_until: Option<DateTime<Utc>>) -> Result<bool> {
        self.progress.busy_until = busy_until;
        let value = Some(serde_json::to_string(&self.progress).map_err(Fault::bug)?);
        let expected = std::mem::replace(&mut self.stored, value.clone());
        self.loader
            .swap_property(PropertySwap {
                name: property(self.receiver),
                expected,
                value,
                alerts: Vec::new(),
            })
            .await
    }
}

fn property(receiver: &Receiver<'_>) -> String {
    format!("receiver {}", receiver.id)
}
