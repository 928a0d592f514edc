//! The `notify` of a pipeline: who hears of what.

use blobsluice_model::alert::AlertEvent;
use schemars::JsonSchema;
use serde::Deserialize;

use crate::mistake::Mistake;
use crate::one_or_more::OneOrMore;
use crate::template::Secret;

/// A webhook that receives the pipeline's alerts.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, expecting = "a map with a `url`")]
pub struct Notify {
    /// Where the messages are posted. It is a secret.
    pub url: Secret,
    /// The events to post. The default is `failed`, `recovered`, `late` and `stopped`.
    pub on: Option<OneOrMore<NotifyOn>>,
    #[serde(default)]
    pub format: MessageFormat,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum NotifyOn {
    /// A file has failed, or is held back.
    Failed,
    /// What had failed, was late or had stopped no longer is.
    Recovered,
    /// A rule's `expect` is not met.
    Late,
    /// A fault that is no file's stops the pipeline, or a part of it.
    Stopped,
    /// Files were loaded.
    Loaded,
    /// A table was made or changed.
    SchemaChange,
}

/// What the receiver understands.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum MessageFormat {
    /// `event`, `pipeline`, `text` and `files`.
    #[default]
    Json,
    /// For Slack's incoming webhooks.
    Slack,
    /// An Adaptive Card, for a workflow of Microsoft Teams.
    Teams,
}

impl Notify {
    pub const EVENTS: [AlertEvent; 6] = [
        AlertEvent::Failed,
        AlertEvent::Recovered,
        AlertEvent::Late,
        AlertEvent::Stopped,
        AlertEvent::Loaded,
        AlertEvent::SchemaChange,
    ];

    pub fn wants(&self, event: AlertEvent) -> bool {
        let (wanted, is_default) = match event {
            AlertEvent::Failed => (NotifyOn::Failed, true),
            AlertEvent::Recovered => (NotifyOn::Recovered, true),
            AlertEvent::Late => (NotifyOn::Late, true),
            AlertEvent::Stopped => (NotifyOn::Stopped, true),
            AlertEvent::Loaded => (NotifyOn::Loaded, false),
            AlertEvent::SchemaChange => (NotifyOn::SchemaChange, false),
        };
        self.on.as_ref().map_or(is_default, |on| on.contains(&wanted))
    }

    /// Keys in a mistake are relative to the receiver.
    pub(crate) fn validate(&self) -> Result<(), Mistake> {
        if !["https://", "http://", "${"].iter().any(|start| self.url.expose_as_written().starts_with(start))
        {
            return Err(Mistake::new("url", "this is not a webhook's URL", "start it with `https://`"));
        }
        if self.on.as_ref().is_some_and(|on| on.is_empty()) {
            return Err(Mistake::new(
                "on",
                "the receiver would hear of nothing",
                "name an event, or remove this key",
            ));
        }
        Ok(())
    }
}
