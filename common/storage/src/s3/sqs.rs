//! Reads an SQS queue with the credentials of a source.

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use blobsluice_config::{Resolver, Template, Transfer};
use blobsluice_model::storage::{Inbox, InboxMessage};
use blobsluice_model::{Fault, Result};
use serde_json::{Value, json};

use super::bucket::Bucket;
use super::credentials::AwsSigner;
use crate::http::{Client, Request, urls};

/// How long the service waits for a message before it answers with none.
const LONG_POLL: Duration = Duration::from_secs(10);
const QUEUE_KEY: &str = "triggers.queue";

pub struct SqsQueue {
    client: Client,
    service_url: String,
    queue_url: String,
}

impl SqsQueue {
    pub fn new(bucket: &Bucket, queue: &Template, resolver: &Resolver) -> Result<Self> {
        let queue_url = resolver.text(queue, QUEUE_KEY)?;
        let url = urls::parse(&queue_url, QUEUE_KEY)?;
        // Amazon's URLs name the queue's region, which need not be the bucket's.
        let region = url.host_str().and_then(|host| host.strip_prefix("sqs.")?.split('.').next());
        let region = region.unwrap_or(&bucket.signer.region).to_owned();
        let signer = AwsSigner { credentials: bucket.signer.credentials.clone(), service: "sqs", region };
        let transfer = Transfer { read_timeout: bucket.transfer.read_timeout + LONG_POLL, ..bucket.transfer };
        let client = Client::new(&url, QUEUE_KEY.to_owned(), transfer, None)?.signed_by(Arc::new(signer));
        Ok(Self { client, service_url: url.origin().ascii_serialization() + "/", queue_url })
    }

    async fn call(&self, action: &str, mut parameters: Value) -> Result<Value> {
        parameters["QueueUrl"] = self.queue_url.as_str().into();
        let request = Request::post(&self.service_url, "application/x-amz-json-1.0", parameters.to_string())
            .header("x-amz-target", format!("AmazonSQS.{action}"));
        let response = self.client.send(&request).await?;
        let body: Value = serde_json::from_slice(&response.body).unwrap_or_default();
        if response.is_success() {
            return Ok(body);
        }
        let code = body["__type"].as_str().map_or_else(|| response.error_code(), str::to_owned);
        Err(Fault::needs_person(
            format!("SQS refuses {action} ({code})"),
            "check the trigger's `queue`, and grant sqs:ReceiveMessage and sqs:DeleteMessage",
        ))
    }
}

#[async_trait]
impl Inbox for SqsQueue {
    async fn receive(&self) -> Result<Vec<InboxMessage>> {
        let parameters = json!({
            "MaxNumberOfMessages": 10,
            "WaitTimeSeconds": LONG_POLL.as_secs(),
            "VisibilityTimeout": 60,
        });
        let response = self.call("ReceiveMessage", parameters).await?;
        let parse = |message: &Value| {
            let text = |name| message[name].as_str().unwrap_or_default().to_owned();
            InboxMessage { id: text("MessageId"), receipt: text("ReceiptHandle"), body: text("Body").into() }
        };
        Ok(response["Messages"].as_array().into_iter().flatten().map(parse).collect())
    }

    /// The service may fail to delete some messages of a batch. They are then received again, which is harmless.
    async fn delete(&self, messages: &[InboxMessage]) -> Result<()> {
        let entries: Vec<_> = messages
            .iter()
            .enumerate()
            .map(|(index, message)| json!({"Id": index.to_string(), "ReceiptHandle": message.receipt}))
            .collect();
        self.call("DeleteMessageBatch", json!({"Entries": entries})).await?;
        Ok(())
    }
}
