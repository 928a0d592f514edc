//! The queue of a cluster. Each pipeline has a work-queue stream, with a durable consumer for each lane. Both are
//! created whenever they are found to be missing.

use std::fmt::Display;
use std::time::Duration;

use async_nats::connection;
use async_nats::jetstream::consumer::{AckPolicy, Info, PullConsumer, pull};
use async_nats::jetstream::context::{CreateStreamError, CreateStreamErrorKind};
use async_nats::jetstream::stream::{self, DiscardPolicy, RetentionPolicy};
use async_nats::jetstream::{AckKind, Context, ErrorCode, Message};
use async_trait::async_trait;
use blobsluice_model::event::{Backlog, Delivery, FileEvent, Lane, Queue, Receipt, Ticket};
use blobsluice_model::wire::Wire;
use blobsluice_model::{Fault, Result};
use futures::StreamExt;
use prost::Message as _;
use tokio::sync::Mutex;

use crate::capacity::capacity;

/// If a decoder reports no progress on an event for this long, the event goes to another decoder.
const ACK_WAIT: Duration = Duration::from_secs(10);
/// How long `finish` waits for the server to confirm an acknowledgement.
const ACK_TIMEOUT: Duration = Duration::from_secs(2);
/// How long one pull waits for an event.
const PULL_WAIT: Duration = Duration::from_secs(2);
/// The pause between looks at a queue that is full, not yet drained, or out of reach.
const POLL_INTERVAL: Duration = Duration::from_millis(200);
/// After a restart, a server may report a consumer's creation time as different by up to this much.
const CREATION_TIME_TOLERANCE_NANOS: i128 = 1_000_000_000;

pub struct JetStreamQueue {
    context: Context,
    replicas: usize,
    pipeline: String,
    lane: Lane,
    /// `None` until the consumer is known to exist.
    consumer: Mutex<Option<PullConsumer>>,
}

pub fn is_connected(context: &Context) -> bool {
    context.client().connection_state() == connection::State::Connected
}

pub async fn delete_stream(context: &Context, pipeline: &str) -> Result<()> {
    context.delete_stream(stream_name(pipeline)).await.map(drop).map_err(request_fault)
}

fn stream_name(pipeline: &str) -> String {
    format!("BLOBSLUICE_{pipeline}")
}

fn request_fault(error: impl Display) -> Fault {
    Fault::passing(format!("a request to NATS failed: {error}"))
        .with_remedy("check `--nats`, and that the server runs with JetStream (`-js`)")
}

/// The fault for a stream that could not be created or updated.
fn stream_fault(error: CreateStreamError) -> Fault {
    const TOO_MANY_REPLICAS: [ErrorCode; 3] = [
        ErrorCode::STREAM_REPLICAS_NOT_SUPPORTED,
        ErrorCode::STREAM_REPLICAS_NOT_UPDATABLE,
        ErrorCode::CLUSTER_NO_PEERS,
    ];
    match error.kind() {
        CreateStreamErrorKind::JetStream(refusal) if TOO_MANY_REPLICAS.contains(&refusal.error_code()) => {
            request_fault(error).with_remedy("lower `--nats-replicas` to the number of NATS servers")
        }
        _ => request_fault(error),
    }
}

impl JetStreamQueue {
    pub fn new(context: Context, replicas: usize, pipeline: &str, lane: Lane) -> Self {
        Self { context, replicas, pipeline: pipeline.to_owned(), lane, consumer: Mutex::default() }
    }

    fn subject(&self) -> String {
        format!("blobsluice.{}.{}", self.pipeline, self.lane)
    }

    async fn consumer(&self) -> Result<PullConsumer> {
        if !is_connected(&self.context) {
            return Err(Fault::passing("there is no connection to NATS").with_remedy(
                "check that the server is up, the address and password in `--nats`, and any `--nats-creds` or \
                 `--nats-ca`",
            ));
        }
        let mut cached = self.consumer.lock().await;
        match &*cached {
            Some(consumer) => Ok(consumer.clone()),
            None => Ok(cached.insert(self.get_or_create_consumer().await?).clone()),
        }
    }

    async fn get_or_create_consumer(&self) -> Result<PullConsumer> {
        // The stream has no limit in bytes, and messages have no ids, because near a limit older servers acknowledge
        // messages that they then lose.
        let config = stream::Config {
            name: stream_name(&self.pipeline),
            subjects: vec![format!("blobsluice.{}.*", self.pipeline)],
            retention: RetentionPolicy::WorkQueue,
            discard: DiscardPolicy::New,
            num_replicas: self.replicas,
            ..Default::default()
        };
        let stream = self.context.get_or_create_stream(config.clone()).await.map_err(stream_fault)?;
        if stream.cached_info().config.num_replicas < config.num_replicas {
            self.context.update_stream(config).await.map_err(stream_fault)?;
        }
        let name = self.lane.to_string();
        let config = pull::Config {
            durable_name: Some(name.clone()),
            filter_subject: self.subject(),
            ack_policy: AckPolicy::Explicit,
            ack_wait: ACK_WAIT,
            max_ack_pending: 20_000,
            max_waiting: 4096,
            ..Default::default()
        };
        stream.get_or_create_consumer(&name, config).await.map_err(request_fault)
    }

    /// The consumer's present state. If the consumer has vanished, it is created again.
    async fn consumer_info(&self) -> Result<Info> {
        if let Ok(info) = self.consumer().await?.get_info().await {
            return Ok(info);
        }
        *self.consumer.lock().await = None;
        Ok(self.consumer().await?.cached_info().clone())
    }

    async fn pull(&self) -> Result<Option<Message>> {
        let consumer = self.consumer().await?;
        let next_message = async {
            let mut batch = consumer.batch().max_messages(1).expires(PULL_WAIT).messages().await.ok()?;
            batch.next().await?.ok()
        };
        if let Ok(Some(message)) = tokio::time::timeout(2 * PULL_WAIT, next_message).await {
            return Ok(Some(message));
        }
        // The pause keeps a pull that fails at once from becoming a busy loop.
        tokio::time::sleep(Duration::from_millis(1)).await;
        // A pull also comes back empty when the consumer has vanished.
        self.consumer_info().await?;
        Ok(None)
    }
}

/// The events that are waiting, or taken and not yet acknowledged.
fn unfinished_events(info: &Info) -> u64 {
    info.num_pending + info.num_ack_pending as u64
}

fn decode_event(message: &Message) -> Option<FileEvent> {
    Wire::unpack(blobsluice_proto::FileChanges::decode(message.payload.clone()).ok()?).ok()
}

#[async_trait]
impl Queue for JetStreamQueue {
    async fn publish(&self, event: FileEvent) -> Result<Ticket> {
        let mut info = self.consumer_info().await?;
        while info.num_pending >= capacity(self.lane) {
            tokio::time::sleep(POLL_INTERVAL).await;
            info = self.consumer_info().await?;
        }
        let message: blobsluice_proto::FileChanges = event.pack();
        let sent = self.context.publish(self.subject(), message.encode_to_vec().into()).await;
        let stored = sent.map_err(request_fault)?.await.map_err(request_fault)?;
        Ok(Ticket { epoch: info.created.unix_timestamp_nanos(), sequence: stored.sequence })
    }

    async fn drained(&self, ticket: Ticket) {
        let is_drained = |info: Info| {
            // If the consumer has been created anew, the ticket's event was lost with the old one.
            let was_recreated =
                (info.created.unix_timestamp_nanos() - ticket.epoch).abs() > CREATION_TIME_TOLERANCE_NANOS;
            was_recreated
                || unfinished_events(&info) == 0
                || info.ack_floor.stream_sequence >= ticket.sequence
        };
        while !self.consumer_info().await.is_ok_and(is_drained) {
            tokio::time::sleep(POLL_INTERVAL).await;
        }
    }

    async fn take(&self) -> Option<Delivery> {
        let message = match self.pull().await {
            Ok(message) => message?,
            Err(_) => {
                tokio::time::sleep(POLL_INTERVAL).await;
                return None;
            }
        };
        let event = decode_event(&message);
        let earlier_attempts =
            message.info().map_or(0, |info| info.delivered.cast_unsigned().saturating_sub(1));
        let receipt = Box::new(JetStreamReceipt(message));
        let Some(event) = event else {
            tracing::warn!(pipeline = self.pipeline, "dropped a NATS message that is not a file event");
            receipt.finish().await;
            return None;
        };
        Some(Delivery { event, earlier_attempts, receipt })
    }

    async fn backlog(&self) -> Result<Backlog> {
        let events = unfinished_events(&self.consumer_info().await?);
        if events == 0 {
            return Ok(Backlog::default());
        }
        // The age is that of the oldest event in the stream, which may be in the other lane.
        let stream = self.context.get_stream(stream_name(&self.pipeline)).await.map_err(request_fault)?;
        let state = &stream.cached_info().state;
        let age = chrono::Utc::now().timestamp() - state.first_timestamp.unix_timestamp();
        let seconds = if state.messages == 0 { 0 } else { age.max(0).cast_unsigned() };
        Ok(Backlog { events, age: Duration::from_secs(seconds) })
    }
}

/// Errors in acknowledging are ignored: at worst, the event is delivered again.
struct JetStreamReceipt(Message);

#[async_trait]
impl Receipt for JetStreamReceipt {
    async fn keep(&self) {
        let _ = self.0.ack_with(AckKind::Progress).await;
    }

    async fn finish(self: Box<Self>) {
        let _ = tokio::time::timeout(ACK_TIMEOUT, self.0.double_ack()).await;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_error_that_only_mentions_replicas_is_not_blamed_on_their_number() {
        let error =
            CreateStreamError::with_source(CreateStreamErrorKind::Response, "no stream BLOBSLUICE_replicas");
        assert_eq!(stream_fault(error).remedy, request_fault("any").remedy);
    }
}
