//! What a pipeline tells the receivers of its `notify`.

use std::fmt;
use std::time::Duration;

use chrono::{DateTime, Utc};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

#[derive(
    Clone,
    Copy,
    Debug,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Serialize,
    Deserialize,
    strum::Display,
    strum::EnumString,
)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum AlertEvent {
    Stopped,
    Failed,
    Late,
    SchemaChange,
    Loaded,
    Recovered,
}

/// A change of state. The ledger keeps it as JSON until every receiver has had it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Alert {
    pub event: AlertEvent,
    pub items: Vec<AlertItem>,
    /// How many items there are beyond those that are listed.
    pub more: u64,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct AlertItem {
    /// A file's path, a table's name, or whatever else has changed.
    pub subject: String,
    pub is_file: bool,
    pub detail: String,
}

impl AlertItem {
    pub fn of_file(path: &str, detail: impl Into<String>) -> Self {
        Self { is_file: true, ..Self::new(path, detail) }
    }

    pub fn new(subject: impl Into<String>, detail: impl Into<String>) -> Self {
        Self { subject: subject.into(), is_file: false, detail: detail.into() }
    }
}

impl Alert {
    const MAX_ITEMS: usize = 250;

    pub fn new(event: AlertEvent, items: impl IntoIterator<Item = AlertItem>) -> Self {
        let mut alert = Self { event, items: Vec::new(), more: 0 };
        items.into_iter().for_each(|item| alert.add(item));
        alert
    }

    pub fn add(&mut self, item: AlertItem) {
        if self.items.len() < Self::MAX_ITEMS {
            self.items.push(item);
        } else {
            self.more += 1;
        }
    }

    pub fn count(&self) -> u64 {
        self.items.len() as u64 + self.more
    }
}

/// A rule, or one value of its `per` column, whose newest file is older than `expect` allows.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct Late {
    /// The rule's index, from 0.
    pub rule: usize,
    pub column: Option<String>,
    pub value: Option<String>,
    /// When its newest file changed. Null if it has had none.
    pub newest: Option<DateTime<Utc>>,
    /// Such as `1day`.
    pub every: String,
}

impl Late {
    pub fn spelled(every: Duration) -> String {
        humantime::format_duration(every).to_string()
    }

    pub fn subject(&self) -> String {
        match self.column.as_ref().zip(self.value.as_ref()) {
            Some((column, value)) => format!("{column} {value} of rules[{}]", self.rule),
            None => format!("rules[{}]", self.rule),
        }
    }

    pub fn detail(&self) -> String {
        let since = self.newest.map_or("yet".to_owned(), |at| format!("since {}", at.format("%F %R UTC")));
        format!("no file {since}, and one is expected every {}", self.every)
    }
}

impl fmt::Display for Late {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "{} is late: {}", self.subject(), self.detail())
    }
}
