//! How a command ends: with a report or a failure, and an exit status.

use std::io::Write;
use std::path::Path;
use std::process::ExitCode;

use blobsluice_config::Mistake;
use blobsluice_model::report::Summary;
use blobsluice_model::{Class, Fault};
use serde_json::{Value, json};

use crate::log;

/// The exit statuses that docs/commands.md lists.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ExitStatus {
    Success = 0,
    Failure = 1,
    Mistake = 2,
    Interrupted = 130,
}

/// What a command prints on standard output, in both its forms.
pub struct Report {
    pub json: Value,
    pub text: String,
    pub status: ExitStatus,
}

/// Why a command has no report.
#[derive(Debug)]
pub enum Failure {
    /// The user's input is wrong. `origin` is the file that has the mistake, or whatever else the input came from.
    Mistake {
        origin: String,
        mistake: Mistake,
    },
    Fault(Fault),
}

impl Report {
    pub fn new(json: Value, text: String, is_success: bool) -> Self {
        Self { json, text, status: if is_success { ExitStatus::Success } else { ExitStatus::Failure } }
    }

    pub fn success(json: Value, text: String) -> Self {
        Self::new(json, text, true)
    }

    /// No command succeeds once a background task has panicked, since that task's work may be missing.
    pub fn print(self, as_json: bool) -> ExitCode {
        let output = if as_json { format!("{}\n", self.json) } else { self.text };
        // A reader such as `head` may have closed the pipe.
        drop(std::io::stdout().write_all(output.as_bytes()));
        let status = match self.status {
            ExitStatus::Success if !blobsluice_tasks::panics().is_empty() => ExitStatus::Failure,
            status => status,
        };
        ExitCode::from(status as u8)
    }
}

impl Failure {
    pub fn in_file(path: &Path, mistake: Mistake) -> Self {
        Self::Mistake { origin: path.display().to_string(), mistake }
    }

    pub fn on_command_line(mistake: Mistake) -> Self {
        Self::Mistake {
            origin: "the command line".to_owned(),
            mistake: Mistake { position: None, ..mistake },
        }
    }

    pub fn in_flag(flag: &str, cause: impl Into<String>, remedy: impl Into<String>) -> Self {
        Self::on_command_line(Mistake::new(flag, cause, remedy))
    }

    /// Logs the failure. The report has no text, and its JSON is a summary with this one error.
    pub fn log_and_report(self) -> Report {
        let (fault, status) = match self {
            Self::Fault(fault) => {
                log::fault(&fault);
                (fault, ExitStatus::Failure)
            }
            Self::Mistake { origin, mistake } => {
                tracing::error!(
                    place = location(&origin, &mistake),
                    remedy = mistake.remedy,
                    "{}",
                    mistake.cause
                );
                (Fault::new(Class::NeedsPerson, format!("{origin}: {mistake}")), ExitStatus::Mistake)
            }
        };
        let json = json!(Summary { errors: vec![fault], ..Summary::default() });
        Report { json, text: String::new(), status }
    }
}

impl From<Fault> for Failure {
    fn from(fault: Fault) -> Self {
        Self::Fault(fault)
    }
}

/// For example, ``shop.yaml:7:5, in `rules[0]` ``.
fn location(origin: &str, mistake: &Mistake) -> String {
    let mut location = origin.to_owned();
    if let Some((line, column)) = mistake.position {
        location += &format!(":{line}:{column}");
    }
    if !mistake.key.is_empty() {
        location += &format!(", in `{}`", mistake.key);
    }
    location
}
