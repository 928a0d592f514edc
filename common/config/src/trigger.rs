//! The `triggers` of a pipeline: how it hears of a file before the next scan.

use std::collections::BTreeMap;

use blobsluice_model::Fault;
use schemars::JsonSchema;
use secrecy::ExposeSecret;
use serde::Deserialize;

use crate::mistake::Mistake;
use crate::source::Source;
use crate::template::{Resolver, Secret, Template};

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(tag = "type", rename_all = "snake_case", deny_unknown_fields, expecting = "a map with a `type`")]
pub enum Trigger {
    /// The webhook at `/events/PIPELINE`.
    EventGrid {
        key: Option<Secret>,
        /// Also valid, while the subscription is moved to a new `key`.
        previous_key: Option<Secret>,
        /// Takes Entra ID bearer tokens too.
        entra: Option<Entra>,
    },
    /// An Azure Storage Queue that Event Grid fills, read with the source's credentials.
    StorageQueue {
        queue: Template,
        /// The queue service's URL. The default is the source's, with `.queue.` for `.blob.`.
        endpoint: Option<Template>,
        /// Whose credentials, when there are several sources.
        source: Option<String>,
    },
    /// An event hub that Event Grid fills, or a topic of any Kafka broker.
    EventHubs {
        /// The hub or topic.
        topic: Template,
        /// The namespace's. It names the broker, and signs in over TLS.
        connection_string: Option<Secret>,
        /// `HOST:PORT,...` of Kafka brokers, in place of the namespace.
        brokers: Option<Template>,
        /// With `password`, for SASL PLAIN over TLS.
        username: Option<Template>,
        password: Option<Secret>,
        /// The default is `blobsluice-PIPELINE`.
        consumer_group: Option<Template>,
    },
    /// An SQS queue of S3 notifications, read with the source's credentials.
    Sqs {
        /// The queue's URL.
        queue: Template,
        /// Whose credentials, when there are several sources.
        source: Option<String>,
    },
}

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, expecting = "a map with `tenant_id`, `audience` and `app_id`")]
pub struct Entra {
    pub tenant_id: Template,
    /// The application ID or URI that the subscription asks tokens for.
    pub audience: Template,
    /// The application that may send: Event Grid's own, in your cloud.
    pub app_id: Template,
    pub authority_host: Option<Template>,
}

impl Trigger {
    /// The name of the source whose credentials read this trigger's queue.
    pub fn source<'a>(&self, sources: &'a BTreeMap<String, Source>) -> Option<&'a str> {
        let (named, is_fit): (_, fn(&Source) -> bool) = match self {
            Self::StorageQueue { source, .. } => (source, |it| matches!(it, Source::Azure(_))),
            Self::Sqs { source, .. } => (source, |it| matches!(it, Source::S3(_))),
            Self::EventGrid { .. } | Self::EventHubs { .. } => return None,
        };
        let mut fitting = sources
            .iter()
            .filter(|(name, source)| is_fit(source) && named.as_ref().is_none_or(|it| it == *name));
        fitting.next().filter(|_| fitting.next().is_none()).map(|(name, _)| name.as_str())
    }

    /// Fails unless every reference in the trigger resolves. `key` is the trigger's path in the pipeline file.
    pub fn resolve_all(&self, resolver: &Resolver, key: &str) -> Result<(), Fault> {
        let (secrets, texts) = match self {
            Self::EventGrid { key, previous_key, entra } => {
                let texts = entra.iter().flat_map(|it| {
                    [&it.tenant_id, &it.audience, &it.app_id].into_iter().chain(&it.authority_host)
                });
                (vec![("key", key), ("previous_key", previous_key)], texts.collect())
            }
            Self::StorageQueue { queue, endpoint, .. } => {
                (Vec::new(), [queue].into_iter().chain(endpoint).collect())
            }
            Self::EventHubs { topic, connection_string, brokers, username, password, consumer_group } => (
                vec![("connection_string", connection_string), ("password", password)],
                [topic].into_iter().chain(brokers).chain(username).chain(consumer_group).collect(),
            ),
            Self::Sqs { queue, .. } => (Vec::new(), vec![queue]),
        };
        for (name, secret) in secrets.into_iter().filter_map(|(name, secret)| Some((name, secret.as_ref()?)))
        {
            let key = format!("{key}.{name}");
            if resolver.secret(secret, &key)?.expose_secret().is_empty() && name == "key" {
                return Err(Fault::needs_person(format!("`{key}` is empty"), "give it a long random text"));
            }
        }
        texts.into_iter().try_for_each(|text| resolver.text(text, key).map(drop))
    }

    pub(crate) fn validate(&self, sources: &BTreeMap<String, Source>) -> Result<(), Mistake> {
        match self {
            Self::EventGrid { key: None, entra: None, .. } => {
                Err(Mistake::new("", "the webhook would take anyone's events", "add `key` or `entra`"))
            }
            Self::EventHubs { connection_string: None, brokers: None, .. } => {
                Err(Mistake::new("", "the trigger names no broker", "add `connection_string` or `brokers`"))
            }
            Self::EventHubs { username, password, .. } if username.is_some() != password.is_some() => {
                Err(Mistake::new("", "`username` and `password` go together", "set both, or neither"))
            }
            Self::StorageQueue { .. } if self.source(sources).is_none() => {
                Err(no_source("azure", sources, |it| matches!(it, Source::Azure(_))))
            }
            Self::Sqs { .. } if self.source(sources).is_none() => {
                Err(no_source("s3", sources, |it| matches!(it, Source::S3(_))))
            }
            _ => Ok(()),
        }
    }
}

fn no_source(kind: &str, sources: &BTreeMap<String, Source>, is_fit: fn(&Source) -> bool) -> Mistake {
    let names: Vec<_> = sources.iter().filter(|(_, it)| is_fit(it)).map(|(name, _)| name.as_str()).collect();
    let cause = format!("the queue is read with the credentials of one `{kind}` source");
    match names[..] {
        [] => Mistake::new(
            "",
            format!("{cause}, and there is none"),
            "remove the trigger, or change its `type`",
        ),
        [""] => Mistake::new("source", "the pipeline's one source has no name", "remove this key"),
        _ => Mistake::new("", cause, format!("set the trigger's `source` to one of: {}", names.join(", "))),
    }
}
