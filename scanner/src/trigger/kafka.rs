//! Reads an event hub through its Kafka endpoint, or a topic of any Kafka broker.

use std::sync::Arc;

use blobsluice_config::{Resolver, Template, Trigger};
use blobsluice_model::{Fault, Result};
use futures::StreamExt;
use rdkafka::consumer::{Consumer, StreamConsumer};
use rdkafka::error::KafkaError;
use rdkafka::{ClientConfig, Message};
use secrecy::ExposeSecret;

use super::dispatch::{dispatch, parse_message};
use crate::faults::Job;
use crate::watch::Watcher;

const RECORDS_AT_ONCE: usize = 500;

/// Keeps reading the trigger at `index` in the watcher's pipeline.
pub async fn consume(watcher: &Arc<Watcher>, index: usize, resolver: &Resolver) -> Result<()> {
    let pipeline = &watcher.scanner.pipeline;
    let config_key = format!("triggers[{index}]");
    let consumer = subscribe(&pipeline.triggers[index], &pipeline.name, &config_key, resolver)?;
    let mut chunks =
        consumer.stream().map(|record| record.map(|record| record.detach())).ready_chunks(RECORDS_AT_ONCE);
    while let Some(chunk) = chunks.next().await {
        // An error is only recorded, because the client reconnects by itself.
        if let Some(Err(error)) = chunk.last() {
            watcher.job_faults.record(Job::Trigger(index), &read_fault(error, &config_key));
        } else {
            watcher.job_faults.clear(&Job::Trigger(index));
        }
        let records: Vec<_> = chunk.into_iter().flatten().collect();
        let notifications =
            records.iter().flat_map(|record| parse_message(watcher, record.payload().unwrap_or_default()));
        dispatch(watcher, notifications.collect()).await?;
        for record in records {
            // This fails if the partition has moved to another scanner, which then reads the record again.
            let _ = consumer.store_offset(record.topic(), record.partition(), record.offset());
        }
    }
    Ok(())
}

fn subscribe(
    trigger: &Trigger,
    pipeline: &str,
    config_key: &str,
    resolver: &Resolver,
) -> Result<StreamConsumer> {
    let Trigger::EventHubs { topic, connection_string, brokers, username, password, consumer_group } =
        trigger
    else {
        return Err(Fault::bug("the trigger is not an `event_hubs` trigger"));
    };
    let text = |template: &Option<Template>| {
        template.as_ref().map(|text| resolver.text(text, config_key)).transpose()
    };
    // Event Hubs takes the whole connection string as the password.
    let password = connection_string.as_ref().or(password.as_ref());
    let password = password.map(|secret| resolver.secret(secret, config_key)).transpose()?;
    let brokers = text(brokers)?.or_else(|| event_hubs_broker(password.as_ref()?.expose_secret()));
    let brokers = brokers.ok_or_else(|| {
        Fault::needs_person(
            "the connection string has no Endpoint",
            format!("copy all of it into `{config_key}` again"),
        )
    })?;
    let mut config = ClientConfig::new();
    config
        .set("bootstrap.servers", brokers)
        .set("group.id", text(consumer_group)?.unwrap_or_else(|| format!("blobsluice-{pipeline}")))
        .set("auto.offset.reset", "earliest")
        // Only stored offsets are committed, and we store one only after its events are in our own queue.
        .set("enable.auto.offset.store", "false")
        .set("auto.commit.interval.ms", "1000")
        .set("enable.metrics.push", "false")
        // Event Hubs closes a connection that is idle for 240 s.
        .set("socket.keepalive.enable", "true")
        .set("metadata.max.age.ms", "180000");
    if let Some(password) = &password {
        config
            .set("security.protocol", "SASL_SSL")
            .set("sasl.mechanism", "PLAIN")
            .set("sasl.username", text(username)?.unwrap_or_else(|| "$ConnectionString".to_owned()))
            .set("sasl.password", password.expose_secret());
    }
    // The client's own error is not shown, because it quotes the value of the setting that it refuses.
    let consumer: StreamConsumer = config.create().map_err(|_| {
        Fault::needs_person("Kafka's client refuses the settings", format!("check `{config_key}`"))
    })?;
    consumer
        .subscribe(&[&resolver.text(topic, config_key)?])
        .map_err(|error| read_fault(&error, config_key))?;
    Ok(consumer)
}

/// The Kafka endpoint of the namespace in `Endpoint=sb://HOST/;...`.
fn event_hubs_broker(connection_string: &str) -> Option<String> {
    let (_, rest) = connection_string.split_once("sb://")?;
    let host = rest.split(['/', ';']).next()?;
    Some(format!("{host}:9093"))
}

fn read_fault(error: &KafkaError, config_key: &str) -> Fault {
    Fault::passing(format!("cannot read the topic: {error}")).with_remedy(format!("check `{config_key}`"))
}
