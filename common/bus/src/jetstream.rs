//! A work-queue stream for each pipeline, with a durable consumer for each lane. Both are made when they are missed.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use async_nats::jetstream::consumer::{AckPolicy, Info, PullConsumer, pull};
use async_nats::jetstream::stream::{self, DiscardPolicy, RetentionPolicy};
use async_nats::jetstream::{self, AckKind, Context, Message};
use async_nats::{ConnectOptions, connection};
use async_trait::async_trait;
use blobsluice_model::event::{Backlog, Delivery, FileEvent, Lane, Queue, Receipt, Ticket};
use blobsluice_model::wire::Wire;
use blobsluice_model::{Fault, Result};
use futures::StreamExt;
use prost::Message as _;
use tokio::sync::Mutex;

/// A decoder that is silent for this long loses its event to another.
const ACK_WAIT: Duration = Duration::from_secs(10);
/// How long one pull waits for an event.
const PULL: Duration = Duration::from_secs(2);
const POLL: Duration = Duration::from_millis(200);

#[derive(Clone, Debug, Default)]
pub struct NatsOptions {
    pub credentials: Option<PathBuf>,
    pub authority: Option<PathBuf>,
    pub replicas: usize,
}

#[derive(Clone)]
pub struct Nats {
    context: Context,
    replicas: usize,
}

fn trouble(error: impl std::fmt::Display) -> Fault {
    let cause = format!("NATS does not answer as it should: {error}");
    let remedy = if cause.contains("replicas") || cause.contains("no suitable peers") {
        "lower `--nats-replicas` to the number of NATS servers"
    } else {
        "check `--nats`, and that the server runs with JetStream (`-js`)"
    };
    Fault::passing(cause).with_remedy(remedy)
}

fn stream_of(pipeline: &str) -> String {
    format!("BLOBSLUICE_{pipeline}")
}

impl Nats {
    /// `urls` are parted by commas, and may hold a user and password or a token. It connects in the background.
    pub async fn connect(urls: &str, options: NatsOptions) -> Result<Self> {
        let wrong = |error: &dyn std::fmt::Display| {
            let remedy = "write `--nats` as nats://[USER:PASSWORD@]HOST:PORT";
            Fault::needs_person(format!("cannot use NATS: {error}"), remedy)
        };
        let mut settings = ConnectOptions::new()
            .name("blobsluice")
            .retry_on_initial_connect()
            .ping_interval(Duration::from_secs(5));
        let mut servers = Vec::new();
        for text in urls.split(',') {
            let mut url: url::Url = text.trim().parse().map_err(|error| wrong(&error))?;
            let decoded = |text| percent_encoding::percent_decode_str(text).decode_utf8_lossy().into_owned();
            settings = match (url.username(), url.password()) {
                ("", _) => settings,
                (user, Some(password)) => settings.user_and_password(decoded(user), decoded(password)),
                (token, None) => settings.token(decoded(token)),
            };
            // Both fail only for a URL with no host, which is refused next.
            let _ = (url.set_password(None), url.set_username(""));
            servers.push(String::from(url));
        }
        if let Some(path) = options.credentials {
            settings = settings.credentials_file(path).await.map_err(|error| {
                wrong(&error).with_remedy("set `--nats-creds` to the path of a .creds file")
            })?;
        }
        if let Some(path) = options.authority {
            // The client reads it only in the background, where a wrong path looks like a server that is down.
            std::fs::File::open(&path).map_err(|error| {
                wrong(&format!("cannot read {}: {error}", path.display()))
                    .with_remedy("set `--nats-ca` to the path of a PEM file")
            })?;
            settings = settings.add_root_certificates(path).require_tls(true);
        }
        let client = settings.connect(servers).await.map_err(|error| wrong(&error))?;
        Ok(Self { context: jetstream::new(client), replicas: options.replicas })
    }

    pub fn is_connected(&self) -> bool {
        self.context.client().connection_state() == connection::State::Connected
    }

    pub fn queue(&self, pipeline: &str, lane: Lane) -> Arc<dyn Queue> {
        Arc::new(JetQueue {
            nats: self.clone(),
            pipeline: pipeline.to_owned(),
            lane,
            consumer: Mutex::default(),
        })
    }

    /// Drops a deleted pipeline's events.
    pub async fn forget(&self, pipeline: &str) -> Result<()> {
        self.context.delete_stream(stream_of(pipeline)).await.map(drop).map_err(trouble)
    }
}

struct JetQueue {
    nats: Nats,
    pipeline: String,
    lane: Lane,
    consumer: Mutex<Option<PullConsumer>>,
}

impl JetQueue {
    fn subject(&self) -> String {
        format!("blobsluice.{}.{}", self.pipeline, self.lane)
    }

    async fn consumer(&self) -> Result<PullConsumer> {
        if !self.nats.is_connected() {
            return Err(trouble("there is no connection").with_remedy(
                "check that the server is up, the address and password in `--nats`, and any `--nats-creds` or `--nats-ca`",
            ));
        }
        let mut known = self.consumer.lock().await;
        if let Some(consumer) = &*known {
            return Ok(consumer.clone());
        }
        // No limit of bytes and no message ids: near a limit, older servers acknowledge events that they then lose.
        let config = stream::Config {
            name: stream_of(&self.pipeline),
            subjects: vec![format!("blobsluice.{}.*", self.pipeline)],
            retention: RetentionPolicy::WorkQueue,
            discard: DiscardPolicy::New,
            num_replicas: self.nats.replicas,
            ..Default::default()
        };
        let stream = self.nats.context.get_or_create_stream(config.clone()).await.map_err(trouble)?;
        if stream.cached_info().config.num_replicas < config.num_replicas {
            self.nats.context.update_stream(config).await.map_err(trouble)?;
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
        Ok(known.insert(stream.get_or_create_consumer(&name, config).await.map_err(trouble)?).clone())
    }

    /// If the consumer has vanished, it is made again.
    async fn info(&self) -> Result<Info> {
        if let Ok(info) = self.consumer().await?.get_info().await {
            return Ok(info);
        }
        self.consumer.lock().await.take();
        Ok(self.consumer().await?.cached_info().clone())
    }

    async fn pull(&self) -> Result<Option<Message>> {
        let consumer = self.consumer().await?;
        let pulling = async {
            consumer.batch().max_messages(1).expires(PULL).messages().await.ok()?.next().await?.ok()
        };
        match tokio::time::timeout(2 * PULL, pulling).await {
            Ok(Some(message)) => Ok(Some(message)),
            _ => {
                tokio::time::sleep(Duration::from_millis(1)).await;
                self.info().await.map(|_| None)
            }
        }
    }
}

fn unfinished(info: &Info) -> u64 {
    info.num_pending + info.num_ack_pending as u64
}

#[async_trait]
impl Queue for JetQueue {
    async fn publish(&self, event: FileEvent) -> Result<Ticket> {
        let mut info = self.info().await?;
        while info.num_pending >= crate::depth(self.lane) {
            tokio::time::sleep(POLL).await;
            info = self.info().await?;
        }
        let message: blobsluice_proto::FileChanges = event.pack();
        let published = self
            .nats
            .context
            .publish(self.subject(), message.encode_to_vec().into())
            .await
            .map_err(trouble)?;
        Ok(Ticket {
            epoch: info.created.unix_timestamp_nanos(),
            sequence: published.await.map_err(trouble)?.sequence,
        })
    }

    async fn drained(&self, ticket: Ticket) {
        let is_past = |info: Info| {
            // A server that restarts can give the same consumer a slightly different time.
            let is_another = (info.created.unix_timestamp_nanos() - ticket.epoch).abs() > 1_000_000_000;
            is_another || unfinished(&info) == 0 || info.ack_floor.stream_sequence >= ticket.sequence
        };
        while !self.info().await.is_ok_and(is_past) {
            tokio::time::sleep(POLL).await;
        }
    }

    async fn take(&self) -> Option<Delivery> {
        let Ok(message) = self.pull().await else {
            tokio::time::sleep(POLL).await;
            return None;
        };
        let message = message?;
        let event = blobsluice_proto::FileChanges::decode(message.payload.clone())
            .ok()
            .and_then(|it| Wire::unpack(it).ok());
        let earlier_attempts =
            message.info().map_or(0, |info| info.delivered.cast_unsigned().saturating_sub(1));
        let receipt = Box::new(Taken(message));
        let Some(event) = event else {
            tracing::warn!(pipeline = self.pipeline, "dropped a message that is no event");
            receipt.finish().await;
            return None;
        };
        Some(Delivery { event, earlier_attempts, receipt })
    }

    async fn backlog(&self) -> Result<Backlog> {
        let events = unfinished(&self.info().await?);
        if events == 0 {
            return Ok(Backlog::default());
        }
        // That of the stream, which holds both lanes.
        let stream = self.nats.context.get_stream(stream_of(&self.pipeline)).await.map_err(trouble)?;
        let state = &stream.cached_info().state;
        let age = chrono::Utc::now().timestamp() - state.first_timestamp.unix_timestamp();
        Ok(Backlog {
            events,
            age: Duration::from_secs(if state.messages == 0 { 0 } else { age.max(0).cast_unsigned() }),
        })
    }
}

/// An acknowledgement that is lost only has the event delivered again.
struct Taken(Message);

#[async_trait]
impl Receipt for Taken {
    async fn keep(&self) {
        drop(self.0.ack_with(AckKind::Progress).await);
    }

    async fn finish(self: Box<Self>) {
        drop(tokio::time::timeout(PULL, self.0.double_ack()).await);
    }
}
