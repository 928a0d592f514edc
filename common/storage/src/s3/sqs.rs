//! An SQS queue, read with its source's credentials.

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use blobsluice_config::Transfer;
use blobsluice_model::storage::{Inbox, InboxMessage};
use blobsluice_model::{Fault, Result};
use serde_json::{Value, json};

use super::Shared;
use super::credentials::Signature;
use crate::http::{Call, Http, parse_url};

const LONG_POLL: Duration = Duration::from_secs(10);

pub struct Sqs {
    http: Http,
    service: String,
    queue: String,
}

impl Sqs {
    pub fn new(shared: &Shared, queue: &str) -> Result<Self> {
        const KEY: &str = "triggers.queue";
        let url = parse_url(queue, KEY)?;
        let region = url.host_str().and_then(|host| host.strip_prefix("sqs.")?.split('.').next());
        let region = region.unwrap_or(&shared.signature.region).to_owned();
        let signature = Signature { service: "sqs", region, ..shared.signature.clone() };
        let transfer = Transfer { read_timeout: shared.transfer.read_timeout + LONG_POLL, ..shared.transfer };
        let http = Http::new(&url, KEY.to_owned(), transfer, None)?.signed_by(Arc::new(signature));
        Ok(Self { http, service: url.origin().ascii_serialization() + "/", queue: queue.to_owned() })
    }

    async fn call(&self, action: &str, mut request: Value) -> Result<Value> {
        request["QueueUrl"] = self.queue.as_str().into();
        let call = Call::post(&self.service, "application/x-amz-json-1.0", request.to_string());
        let reply = self.http.send(&call.with("x-amz-target", format!("AmazonSQS.{action}"))).await?;
        let body: Value = serde_json::from_slice(&reply.body).unwrap_or_default();
        if reply.is_success() {
            return Ok(body);
        }
        let cause = format!(
            "SQS refuses {action} ({})",
            body["__type"].as_str().map_or_else(|| reply.code(), str::to_owned)
        );
        Err(Fault::needs_person(
            cause,
            "check the trigger's `queue`, and grant sqs:ReceiveMessage and sqs:DeleteMessage",
        ))
    }
}

#[async_trait]
impl Inbox for Sqs {
    async fn receive(&self) -> Result<Vec<InboxMessage>> {
        let request = json!({"MaxNumberOfMessages": 10, "WaitTimeSeconds": LONG_POLL.as_secs(), "VisibilityTimeout": 60});
        let reply = self.call("ReceiveMessage", request).await?;
        let letter = |message: &Value| {
            let text = |name| message[name].as_str().unwrap_or_default().to_owned();
            InboxMessage { id: text("MessageId"), receipt: text("ReceiptHandle"), body: text("Body").into() }
        };
        Ok(reply["Messages"].as_array().into_iter().flatten().map(letter).collect())
    }

    /// One that the service fails to delete comes again, which is harmless.
    async fn delete(&self, letters: &[InboxMessage]) -> Result<()> {
        let entries = letters
            .iter()
            .enumerate()
            .map(|(place, letter)| json!({"Id": place.to_string(), "ReceiptHandle": letter.receipt}));
        self.call("DeleteMessageBatch", json!({"Entries": entries.collect::<Vec<_>>()})).await.map(drop)
    }
}
