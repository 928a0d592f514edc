//! An event hub through its Kafka endpoint, or a topic of any Kafka broker.

use std::sync::Arc;

use blobsluice_config::{Resolver, Template, Trigger};
use blobsluice_model::{Fault, Result};
use futures::StreamExt;
use rdkafka::consumer::{Consumer, StreamConsumer};
use rdkafka::error::KafkaError;
use rdkafka::{ClientConfig, Message};
use secrecy::ExposeSecret;

use crate::Watcher;

const RECORDS_AT_ONCE: usize = 500;

pub async fn consume(
    watcher: &Arc<Watcher>,
    trigger: &Trigger,
    subject: &str,
    resolver: &Resolver,
) -> Result<()> {
    let Trigger::EventHubs { topic, connection_string, brokers, username, password, consumer_group } =
        trigger
    else {
        return Err(Fault::bug("no Kafka trigger"));
    };
    let text =
        |template: &Option<Template>| template.as_ref().map(|it| resolver.text(it, subject)).transpose();
    let secret = connection_string
        .as_ref()
        .or(password.as_ref())
        .map(|it| resolver.secret(it, subject))
        .transpose()?;
    let namespace =
        secret.as_ref().and_then(|it| it.expose_secret().split_once("sb://")?.1.split(['/', ';']).next());
    let brokers = text(brokers)?.or(namespace.map(|host| format!("{host}:9093")));
    let brokers = brokers.ok_or_else(|| {
        Fault::needs_person(
            "the connection string has no Endpoint",
            format!("copy it into `{subject}` again, whole"),
        )
    })?;
    let mut config = ClientConfig::new();
    config
        .set("bootstrap.servers", brokers)
        .set(
            "group.id",
            text(consumer_group)?.unwrap_or_else(|| format!("blobsluice-{}", watcher.scanner.pipeline.name)),
        )
        .set("auto.offset.reset", "earliest")
        // An offset is stored only after its events are in our own queue, and only stored ones are committed.
        .set("enable.auto.offset.store", "false")
        .set("auto.commit.interval.ms", "1000")
        .set("enable.metrics.push", "false")
        // Event Hubs closes a connection that is idle for 240 s.
        .set("socket.keepalive.enable", "true")
        .set("metadata.max.age.ms", "180000");
    if let Some(secret) = &secret {
        let username = text(username)?.unwrap_or_else(|| "$ConnectionString".to_owned());
        config.set("security.protocol", "SASL_SSL").set("sasl.mechanism", "PLAIN");
        config.set("sasl.username", username).set("sasl.password", secret.expose_secret());
    }
    let trouble = |error: KafkaError| {
        Fault::passing(format!("cannot read the topic: {error}")).with_remedy(format!("check `{subject}`"))
    };
    // A refused setting's message would quote its value.
    let consumer: StreamConsumer = config.create().map_err(|_| {
        Fault::needs_person("Kafka's client refuses the settings", format!("check `{subject}`"))
    })?;
    consumer.subscribe(&[&resolver.text(topic, subject)?]).map_err(trouble)?;
    let mut chunks =
        consumer.stream().map(|record| record.map(|it| it.detach())).ready_chunks(RECORDS_AT_ONCE);
    while let Some(chunk) = chunks.next().await {
        // The client reconnects by itself.
        watcher
            .note(subject.to_owned(), chunk.last().and_then(|last| last.clone().err()).map(trouble).as_ref());
        let records: Vec<_> = chunk.into_iter().flatten().collect();
        watcher
            .announce(
                records
                    .iter()
                    .flat_map(|record| watcher.notices_in(record.payload().unwrap_or_default()))
                    .collect(),
            )
            .await?;
        for record in records {
            // It fails for a partition that another scanner has been given, which then reads the record again.
            drop(consumer.store_offset(record.topic(), record.partition(), record.offset()));
        }
    }
    Ok(())
}
