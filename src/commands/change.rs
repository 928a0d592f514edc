//! `retype`, `rename` and `drop`.

use std::io::{IsTerminal, Write, stderr, stdin};

use blobsluice_model::Fault;
use blobsluice_model::report::counted;
use blobsluice_operations::{ChangeReport, DropOptions, Operation};
use serde_json::json;

use super::outcome::{ExitStatus, Failure, Report};
use super::target::Target;
use crate::log::{self, escape_controls};

pub async fn change(target: &Target, operation: Operation) -> Result<Report, Failure> {
    let (report, json) = target.operate::<ChangeReport>(operation).await?;
    report.warnings.iter().for_each(|warning| tracing::warn!("{warning}"));
    let text =
        if report.changes.is_empty() { "nothing changed\n".to_owned() } else { lines(&report.changes) };
    Ok(Report::success(json, text))
}

pub async fn drop_tables(target: &Target, options: DropOptions) -> Result<Report, Failure> {
    if !options.yes {
        let (listed, mut json) = target.operate::<ChangeReport>(Operation::Drop(options.clone())).await?;
        let question = format!(
            "drop {}, with their rows and their part of the ledger?",
            counted(listed.tables.len() as u64, "table")
        );
        let is_asked = stdin().is_terminal();
        if !is_asked || !is_confirmed(&format!("{}{question} [y/N] ", lines(&listed.tables))) {
            let fault = Fault::needs_person("nothing was dropped", "add `--yes` to drop the listed tables");
            log::fault(&fault);
            json["errors"] = json!([fault]);
            let text = if is_asked { String::new() } else { lines(&listed.tables) };
            return Ok(Report { json, text, status: ExitStatus::Mistake });
        }
    }
    change(target, Operation::Drop(DropOptions { yes: true, ..options })).await
}

fn is_confirmed(question: &str) -> bool {
    let mut answer = String::new();
    let is_answered =
        stderr().write_all(question.as_bytes()).and_then(|()| stdin().read_line(&mut answer)).is_ok();
    is_answered && matches!(answer.trim().to_lowercase().as_str(), "y" | "yes")
}

fn lines(texts: &[String]) -> String {
    texts.iter().map(|text| escape_controls(text) + "\n").collect()
}
