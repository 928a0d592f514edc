//! The one error type that crosses roles, classed by what happens next.

use std::fmt;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

pub type Result<T, E = Fault> = std::result::Result<T, E>;

/// What happens after a fault. A bad row is not a fault: it goes to the rejects, and its file loads.
#[derive(
    Clone,
    Copy,
    Debug,
    PartialEq,
    Eq,
    Hash,
    Serialize,
    Deserialize,
    ToSchema,
    strum::Display,
    strum::EnumString,
    strum::IntoStaticStr,
)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Class {
    /// The file is marked failed and keeps its earlier rows. Other files go on.
    BadFile,
    /// The object, its ledger entry or its table changed under the load, which starts again at once.
    Moved,
    /// Retried with back-off, and never counted against the file.
    Passing,
    /// Reported with its remedy. Nothing is marked failed, and a later scan finds the work again.
    NeedsPerson,
}

/// Shown to users as it is, so it never holds a secret.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, ToSchema)]
pub struct Fault {
    pub class: Class,
    pub cause: String,
    pub remedy: Option<String>,
    /// The archive's member in which the fault lies.
    pub member: Option<String>,
    pub line: Option<u64>,
    /// The key of the pipeline file that is most likely wrong, such as `source.container`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub key: Option<String>,
}

impl Fault {
    pub fn new(class: Class, cause: impl Into<String>) -> Self {
        Self { class, cause: cause.into(), remedy: None, member: None, line: None, key: None }
    }

    pub fn bad_file(cause: impl Into<String>, remedy: impl Into<String>) -> Self {
        Self::new(Class::BadFile, cause).with_remedy(remedy)
    }

    pub fn moved(cause: impl Into<String>) -> Self {
        Self::new(Class::Moved, cause)
    }

    pub fn passing(cause: impl Into<String>) -> Self {
        Self::new(Class::Passing, cause)
    }

    pub fn needs_person(cause: impl Into<String>, remedy: impl Into<String>) -> Self {
        Self::new(Class::NeedsPerson, cause).with_remedy(remedy)
    }

    /// A broken invariant of ours, reported without taking the process down.
    pub fn bug(cause: impl fmt::Display) -> Self {
        Self::needs_person(format!("internal error: {cause}"), "please report this as a bug in blobsluice")
    }

    pub fn with_remedy(self, remedy: impl Into<String>) -> Self {
        Self { remedy: Some(remedy.into()), ..self }
    }

    /// A key that the fault has already is the more exact, and stays.
    pub fn at_key(self, key: impl Into<String>) -> Self {
        Self { key: self.key.or_else(|| Some(key.into())), ..self }
    }

    pub fn at_line(self, line: u64) -> Self {
        Self { line: self.line.or(Some(line)), ..self }
    }

    pub fn in_member(self, member: &str) -> Self {
        Self { member: self.member.or_else(|| (!member.is_empty()).then(|| member.to_owned())), ..self }
    }

    /// The member, the line and the cause, without the remedy.
    pub fn located_cause(&self) -> String {
        let member = self.member.iter().map(|member| format!("member {member}: "));
        let line = self.line.iter().map(|line| format!("line {line}: "));
        member.chain(line).chain([self.cause.clone()]).collect()
    }
}

impl fmt::Display for Fault {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(&self.located_cause())?;
        self.remedy.iter().try_for_each(|remedy| write!(out, "; {remedy}"))
    }
}

impl std::error::Error for Fault {}

/// An error's message with those of its sources, which is where HTTP and database clients keep the reason.
pub fn chain(error: &(dyn std::error::Error + 'static)) -> String {
    let mut text = String::new();
    for link in std::iter::successors(Some(error), |link| link.source()) {
        let message = link.to_string();
        if !text.contains(&message) {
            text += if text.is_empty() { "" } else { ": " };
            text += &message;
        }
    }
    text
}
