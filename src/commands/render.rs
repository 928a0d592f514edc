//! Reports as people read them. Each function returns the text for standard output, and logs the report's warnings
//! and faults.

use blobsluice_coordinator::NodeView;
use blobsluice_model::Fault;
use blobsluice_model::alert::Late;
use blobsluice_model::report::{Preview, counted};
use blobsluice_operations::{CheckReport, PipelineView, RuleCheck, StatusReport, TableState, VerifyReport};
use bytesize::ByteSize;
use chrono::{DateTime, Utc};
use comfy_table::{Table, presets};

use crate::log::{self, escape_controls};

const MAX_CELL_CHARS: usize = 100;
const MAX_UNCHECKED_FILES: usize = 10;
const MAX_LATE: usize = 10;

pub fn check(report: &CheckReport) -> String {
    let mut text = String::new();
    for (index, rule) in report.rules.iter().enumerate() {
        let folder = if rule.folder.is_empty() { "the top level" } else { &rule.folder };
        let title = format!("rules[{index}], {} in {}", rule.format, escape_controls(folder));
        text += &format!("{title}: {}\n", file_count(rule, report));
        if rule.files > 0 {
            text += &rule_details(rule);
        } else if report.errors.is_empty() {
            tracing::warn!(
                remedy = "check `folder`, `nested`, `path` and `format`",
                "{title} matches no file"
            );
        }
    }
    text.extend(report.table_changes.iter().map(|change| escape_controls(change) + "\n"));
    if report.files_sampled > 0 {
        text += &format!("sampled the start of {}\n", counted(report.files_sampled, "file"));
    }
    for warning in &report.warnings {
        tracing::warn!("{warning}");
    }
    for failure in &report.failures {
        tracing::error!(file = failure.file, "{}", failure.error);
    }
    report.errors.iter().for_each(log::fault);
    text
}

fn file_count(rule: &RuleCheck, report: &CheckReport) -> String {
    let (files, size) = (counted(rule.files, "file"), ByteSize(rule.bytes));
    if report.listing_failed && rule.files == 0 {
        "not counted, because a listing failed".to_owned()
    } else if report.listing_failed || report.is_partial {
        format!("{files} or more, {size}")
    } else {
        format!("{files}, {size}")
    }
}

fn rule_details(rule: &RuleCheck) -> String {
    let mut text = format!("  first files: {}\n", escape_controls(&rule.first_files.join(", ")));
    if !rule.first_tables.is_empty() {
        text += &format!("  tables: {}\n", Vec::from_iter(rule.first_tables.iter().cloned()).join(", "));
    }
    text += "\n";
    text.extend(rule.previews.iter().map(preview));
    text
}

fn preview(preview: &Preview) -> String {
    let findings: Vec<_> =
        preview.findings.iter().map(|finding| format!("{}: {}", finding.name, finding.value)).collect();
    let title = format!("{} -> {} ({})", preview.file, preview.table, findings.join(", "));
    let mut text = escape_controls(&title) + "\n";
    let types = preview.columns.iter().map(|column| format!("({})", column.kind)).collect();
    let cell = |value: &Option<String>| value.as_deref().map_or("NULL".to_owned(), shortened);
    let rows = preview.rows.iter().map(|row| row.iter().map(cell).collect::<Vec<_>>());
    text += &grid(preview.columns.iter().map(|column| &column.name), [types].into_iter().chain(rows));
    let rejects =
        preview.rejects.iter().map(|row| [row.line.to_string(), row.reason.clone(), shortened(&row.raw)]);
    text += &grid(["bad line", "reason", "raw"], rejects);
    for warning in &preview.warnings {
        tracing::warn!(file = preview.file, "{warning}");
    }
    text
}

pub fn status(report: &StatusReport) -> String {
    let mut text = pipelines(report.pipeline.as_slice());
    text += &grid(["table", "state", "files", "rows", "columns"], report.tables.iter().map(table_row));
    let files = report.files.iter().map(|file| {
        [
            format!("{} {}", file.file, file.version_id),
            file.state.to_string(),
            time(file.modified_at),
            file.rows_loaded.to_string(),
            file.rows_rejected.to_string(),
        ]
    });
    text += &grid(["file", "state", "modified", "rows", "rejected"], files);
    let messages = report.files.iter().flat_map(|file| {
        file.error.iter().chain(&file.warnings).map(|message| [file.file.clone(), message.clone()])
    });
    text += &grid(["file", "error or warning"], messages);
    let rejects = report.rejects.iter().map(|reject| {
        [
            reject.file.clone(),
            reject.row.line.to_string(),
            reject.row.reason.clone(),
            shortened(&reject.row.raw),
        ]
    });
    text += &grid(["rejected from", "line", "reason", "raw"], rejects);
    text +=
        &grid(["time", "history"], report.history.iter().map(|entry| [time(entry.at), entry.text.clone()]));
    text += &grid(["late"], report.late.iter().map(|late| [late.to_string()]));
    warn_of(&[], &report.alert_faults);
    text += &counted(report.file_counts.values().sum(), "file");
    for (state, count) in &report.file_counts {
        text += &format!(", {count} {state}");
    }
    report.errors.iter().for_each(log::fault);
    text + &format!("; {} rejected\n", counted(report.rows_rejected, "row"))
}

/// Neither makes a command fail.
pub fn warn_of(late: &[Late], alert_faults: &[Fault]) {
    late.iter().take(MAX_LATE).for_each(|late| tracing::warn!("{late}"));
    if late.len() > MAX_LATE {
        tracing::warn!("{} more are late; `status` lists them", late.len() - MAX_LATE);
    }
    alert_faults.iter().for_each(|fault| tracing::warn!(remedy = fault.remedy, "{}", fault.cause));
}

fn table_row(table: &TableState) -> [String; 5] {
    let columns: Vec<_> =
        table.columns.iter().map(|column| format!("{} {}", column.name, column.kind)).collect();
    [
        table.table.clone(),
        table.state.map(|state| state.to_string()).unwrap_or_default(),
        table.files.to_string(),
        table.rows.to_string(),
        shortened(&columns.join(", ")),
    ]
}

pub fn verify(report: &VerifyReport) -> String {
    let mut text = String::new();
    for finding in report.not_checked.iter().take(MAX_UNCHECKED_FILES).chain(&report.differences) {
        text += &escape_controls(&format!("{}: {}", finding.file, finding.difference));
        text += "\n";
    }
    if report.more_differences > 0 {
        text += &format!("and {} more\n", report.more_differences);
    }
    text += &[counted(report.files, "file"), counted(report.tables, "table"), counted(report.rows, "row")]
        .join(", ");
    if report.rows_rejected > 0 {
        text += &format!(", {} rejected", report.rows_rejected);
    }
    if report.rows_skipped > 0 {
        text += &format!(", {} skipped", report.rows_skipped);
    }
    text +=
        &format!(": {}", counted(report.differences.len() as u64 + report.more_differences, "difference"));
    if report.files_skipped > 0 {
        text += &format!(", {} skipped", counted(report.files_skipped, "file"));
    }
    if !report.not_checked.is_empty() {
        text += &format!(
            ", and {} not checked",
            counted(report.not_checked.len() as u64 + report.more_not_checked, "file")
        );
    }
    text + "\n"
}

pub fn cluster(views: &[PipelineView], nodes: &[NodeView]) -> String {
    let text =
        if views.is_empty() { "no pipelines; `apply` adds one\n".to_owned() } else { pipelines(views) };
    let rows = nodes.iter().map(|node| {
        let shards: usize =
            node.shards.values().map(Vec::len).chain(node.prefixes.values().map(Vec::len)).sum();
        [node.url.clone(), node.roles.join(", "), shards.to_string(), node.loads.to_string()]
    });
    text + &grid(["node", "roles", "shards", "loads"], rows)
}

fn pipelines(views: &[PipelineView]) -> String {
    let rows = views.iter().map(|view| {
        let last_scan = view.scanned_at.map(time).unwrap_or_default();
        [view.name.clone(), view.health.to_string(), view.backlog.to_string(), last_scan]
    });
    let faults =
        views.iter().flat_map(|view| view.faults.iter().map(|fault| [view.name.clone(), fault.to_string()]));
    grid(["pipeline", "health", "backlog", "last scan"], rows) + &grid(["pipeline", "fault"], faults)
}

/// Aligned columns under a header, or no text at all if there are no rows.
fn grid<H: ToString, R: IntoIterator<Item = String>>(
    header: impl IntoIterator<Item = H>,
    rows: impl IntoIterator<Item = R>,
) -> String {
    let mut table = Table::new();
    table.load_style(presets::NOTHING);
    table.set_header(header.into_iter().map(|name| escape_controls(&name.to_string())));
    table.add_rows(rows.into_iter().map(|row| row.into_iter().map(|cell| escape_controls(&cell))));
    if table.is_empty() { String::new() } else { table.trim_fmt() + "\n\n" }
}

fn shortened(text: &str) -> String {
    match text.char_indices().nth(MAX_CELL_CHARS) {
        Some((end, _)) => format!("{}…", &text[..end]),
        None => text.to_owned(),
    }
}

fn time(at: DateTime<Utc>) -> String {
    at.format("%F %T").to_string()
}
