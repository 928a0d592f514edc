//! Reports as people read them. Faults go to standard error.

use blobsluice_coordinator::operate::{Check, Status, Verdict};
use blobsluice_coordinator::{NodeView, PipelineView};
use blobsluice_model::report::{Preview, counted};
use blobsluice_model::table::Column;
use bytesize::ByteSize;
use chrono::{DateTime, Utc};
use comfy_table::{Table, presets};

use super::complain;
use crate::log::plain;

const CELL_CHARS: usize = 100;

/// Nothing, if there are no rows.
fn grid<H: ToString, R: IntoIterator<Item = String>>(
    header: impl IntoIterator<Item = H>,
    rows: impl IntoIterator<Item = R>,
) -> String {
    let mut table = Table::new();
    table.load_style(presets::NOTHING).set_header(header.into_iter().map(|name| plain(&name.to_string())));
    table.add_rows(rows.into_iter().map(|row| row.into_iter().map(|cell| plain(&cell))));
    if table.is_empty() { String::new() } else { table.trim_fmt() + "\n\n" }
}

fn cut(text: &str) -> String {
    text.char_indices()
        .nth(CELL_CHARS)
        .map_or_else(|| text.to_owned(), |(end, _)| format!("{}…", &text[..end]))
}

fn time(at: DateTime<Utc>) -> String {
    at.format("%F %T").to_string()
}

fn typed(column: &Column) -> String {
    format!("{} {}", column.name, column.kind)
}

pub fn check(check: &Check) -> String {
    let mut text = String::new();
    for (place, rule) in check.rules.iter().enumerate() {
        let folder = if rule.folder.is_empty() { "the top level" } else { &rule.folder };
        let title = format!("rules[{place}], {} in {}", rule.format, plain(folder));
        let more = if check.is_partial { " or more" } else { "" };
        text += &format!("{title}: {}{more}, {}\n", counted(rule.files, "file"), ByteSize(rule.bytes));
        if rule.files == 0 {
            check.errors.is_empty().then(|| {
                tracing::warn!(remedy = "check `folder`, `nested` and `format`", "{title} matches no file")
            });
            continue;
        }
        text += &format!("  first files: {}\n", plain(&rule.first_files.join(", ")));
        text.extend((!rule.first_tables.is_empty()).then(|| {
            format!("  tables: {}\n", Vec::from_iter(rule.first_tables.iter().cloned()).join(", "))
        }));
        text += "\n";
        text.extend(rule.previews.iter().map(preview));
    }
    check.warnings.iter().for_each(|warning| tracing::warn!("{warning}"));
    check.failures.iter().for_each(|failure| tracing::error!(file = failure.file, "{}", failure.error));
    check.errors.iter().for_each(complain);
    text
}

fn preview(preview: &Preview) -> String {
    let findings: Vec<_> =
        preview.findings.iter().map(|finding| format!("{}: {}", finding.name, finding.value)).collect();
    let mut text = plain(&format!("{} -> {} ({})", preview.file, preview.table, findings.join(", "))) + "\n";
    let types = preview.columns.iter().map(|column| format!("({})", column.kind)).collect();
    let rows = preview.rows.iter().map(|row| {
        row.iter().map(|value| value.as_deref().map_or("NULL".to_owned(), cut)).collect::<Vec<_>>()
    });
    text += &grid(preview.columns.iter().map(|column| &column.name), [types].into_iter().chain(rows));
    text += &grid(
        ["bad line", "reason", "raw"],
        preview.rejects.iter().map(|it| [it.line.to_string(), it.reason.clone(), cut(&it.raw)]),
    );
    preview.warnings.iter().for_each(|warning| tracing::warn!(file = preview.file, "{warning}"));
    text
}

pub fn status(status: &Status) -> String {
    let mut text = pipelines(status.pipeline.as_slice());
    let tables = status.tables.iter().map(|it| {
        let columns = it.columns.iter().map(typed).collect::<Vec<_>>().join(", ");
        [
            it.table.clone(),
            it.state.map(|state| state.to_string()).unwrap_or_default(),
            it.files.to_string(),
            it.rows.to_string(),
            cut(&columns),
        ]
    });
    text += &grid(["table", "state", "files", "rows", "columns"], tables);
    let files = status.files.iter().map(|it| {
        let name = format!("{} {}", it.file, it.version_id);
        [
            name,
            it.state.to_string(),
            time(it.modified_at),
            it.rows_loaded.to_string(),
            it.rows_rejected.to_string(),
        ]
    });
    text += &grid(["file", "state", "modified", "rows", "rejected"], files);
    let notes = status
        .files
        .iter()
        .flat_map(|it| it.error.iter().chain(&it.warnings).map(|note| [it.file.clone(), note.clone()]));
    text += &grid(["file", "error or warning"], notes);
    let rejects = status
        .rejects
        .iter()
        .map(|it| [it.file.clone(), it.row.line.to_string(), it.row.reason.clone(), cut(&it.row.raw)]);
    text += &grid(["rejected from", "line", "reason", "raw"], rejects);
    text += &grid(["time", "history"], status.history.iter().map(|it| [time(it.at), cut(&it.text)]));
    let counts: String =
        status.file_counts.iter().map(|(state, count)| format!(", {count} {state}")).collect();
    status.errors.iter().for_each(complain);
    format!(
        "{text}{}{counts}; {} rejected\n",
        counted(status.file_counts.values().sum(), "file"),
        counted(status.rows_rejected, "row")
    )
}

pub fn verdict(verdict: &Verdict) -> String {
    const MOST_UNCHECKED: usize = 10;
    let differences: String = verdict
        .not_checked
        .iter()
        .take(MOST_UNCHECKED)
        .chain(&verdict.differences)
        .map(|it| plain(&format!("{}: {}", it.file, it.difference)) + "\n")
        .collect();
    let [files, tables, rows, found] = [
        (verdict.files, "file"),
        (verdict.tables, "table"),
        (verdict.rows, "row"),
        (verdict.differences.len() as u64, "difference"),
    ]
    .map(|(count, noun)| counted(count, noun));
    let unchecked = match verdict.not_checked.len() as u64 {
        0 => String::new(),
        count => format!(", and {} not checked", counted(count, "file")),
    };
    let left_out: String = [(verdict.rows_rejected, "rejected"), (verdict.rows_skipped, "skipped")]
        .into_iter()
        .filter(|(count, _)| *count > 0)
        .map(|(count, what)| format!(", {count} {what}"))
        .collect();
    format!("{differences}{files}, {tables}, {rows}{left_out}: {found}{unchecked}\n")
}

fn pipelines(pipelines: &[PipelineView]) -> String {
    let rows = pipelines.iter().map(|it| {
        [
            it.name.clone(),
            it.health.to_string(),
            it.backlog.to_string(),
            it.scanned_at.map(time).unwrap_or_default(),
        ]
    });
    let faults =
        pipelines.iter().flat_map(|it| it.faults.iter().map(|fault| [it.name.clone(), fault.to_string()]));
    grid(["pipeline", "health", "backlog", "last scan"], rows) + &grid(["pipeline", "fault"], faults)
}

pub fn cluster(known: &[PipelineView], nodes: &[NodeView]) -> String {
    let shards = |node: &NodeView| node.shards.values().map(Vec::len).sum::<usize>().to_string();
    let listed =
        if known.is_empty() { "no pipelines; `apply` adds one\n".to_owned() } else { pipelines(known) };
    listed
        + &grid(
            ["node", "roles", "shards", "loads"],
            nodes.iter().map(|it| [it.url.clone(), it.roles.join(", "), shards(it), it.loads.to_string()]),
        )
}
