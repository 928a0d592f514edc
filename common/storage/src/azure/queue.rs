//! An Azure Storage Queue, read with its account's credentials.

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use blobsluice_config::{Resolver, Template};
use blobsluice_model::Result;
use blobsluice_model::storage::{Inbox, InboxMessage};
use reqwest::Method;

use super::Shared;
use super::refusal::Need;
use crate::http::tunnel::Tunnel;
use crate::http::{Call, Http, base_of, parse_url, plain_name, url_of, xml};

/// The service has no long poll.
const POLL: Duration = Duration::from_millis(500);

pub struct StorageQueue {
    shared: Arc<Shared>,
    http: Http,
    messages: String,
}

impl StorageQueue {
    pub fn new(
        shared: Arc<Shared>,
        queue: &Template,
        endpoint: Option<&Template>,
        resolver: &Resolver,
    ) -> Result<Self> {
        const KEY: &str = "triggers.endpoint";
        let endpoint = endpoint
            .map(|it| resolver.text(it, KEY))
            .transpose()?
            .or_else(|| shared.account.queue_endpoint.clone());
        let endpoint =
            parse_url(&endpoint.unwrap_or_else(|| shared.base.replacen(".blob.", ".queue.", 1)), KEY)?;
        // `storage_address` is the blob service's, so the SSH server finds the queue service by its name.
        let ssh =
            shared.source.ssh.clone().map(|ssh| blobsluice_config::Ssh { storage_address: None, ..ssh });
        let tunnel = ssh.map(|ssh| Tunnel::new(&ssh, &endpoint, &shared.place, resolver)).transpose()?;
        let http = Http::new(&endpoint, KEY.to_owned(), shared.source.transfer(), tunnel)?
            .signed_by(shared.account.clone());
        Ok(Self {
            messages: format!(
                "{}/{}/messages",
                base_of(&endpoint),
                plain_name(resolver, queue, "triggers.queue")?
            ),
            shared,
            http,
        })
    }
}

#[async_trait]
impl Inbox for StorageQueue {
    async fn receive(&self) -> Result<Vec<InboxMessage>> {
        let reply = self
            .http
            .send(&Call::get(&self.messages, &[("numofmessages", "32"), ("visibilitytimeout", "60")]))
            .await?;
        if !reply.is_success() {
            return Err(self.shared.explain(&reply, Need::ProcessQueue));
        }
        let (mut letters, mut letter) = (Vec::new(), InboxMessage::default());
        xml::walk(&reply.body, "QueueMessagesList", |element| match element.path {
            "/QueueMessage/MessageId" => letter.id = element.text.to_owned(),
            "/QueueMessage/PopReceipt" => letter.receipt = element.text.to_owned(),
            "/QueueMessage/MessageText" => letter.body = element.text.into(),
            "/QueueMessage" => letters.push(std::mem::take(&mut letter)),
            _ => {}
        })?;
        if letters.is_empty() {
            tokio::time::sleep(POLL).await;
        }
        Ok(letters)
    }

    async fn delete(&self, letters: &[InboxMessage]) -> Result<()> {
        let delete = async |letter: &InboxMessage| {
            let call = Call::new(
                Method::DELETE,
                &url_of(&self.messages, &letter.id)?,
                &[("popreceipt", &letter.receipt)],
            );
            let reply = self.http.send(&call).await?;
            // Another scanner has had it since.
            let is_taken = matches!(reply.code().as_str(), "MessageNotFound" | "PopReceiptMismatch");
            if reply.is_success() || is_taken {
                Ok(())
            } else {
                Err(self.shared.explain(&reply, Need::ProcessQueue))
            }
        };
        futures::future::try_join_all(letters.iter().map(delete)).await.map(drop)
    }
}
