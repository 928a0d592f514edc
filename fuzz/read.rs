//! Any bytes, read as the format that FUZZ_FORMAT names: no panic, no misfit after a survey, and the counts agree.
#![no_main]

use std::sync::LazyLock;

use blobsluice_config::Pipeline;
use blobsluice_decoder::input::Input;
use blobsluice_decoder::read::{Extent, File, decode, survey};
use blobsluice_model::batch::{self, ColumnView};
use blobsluice_model::file::{ObjectName, Shard};
use blobsluice_model::load::LoadPart;
use blobsluice_model::table::Table;

/// The input's last byte chooses one.
static PIPELINES: LazyLock<Vec<Pipeline>> = LazyLock::new(|| {
    let format = std::env::var("FUZZ_FORMAT").unwrap_or_default();
    let own: &[&str] = match format.as_str() {
        "csv" => &[
            r"escape: '\', null_value: '\N'",
            "delimiter: '§§', line_separator: '~'",
            "header: false, skip_bottom: 1",
            "skip_top: 1, decimal_separator: ','",
        ],
        "json" => &["records: /a/0", "format: jsonl"],
        "xml" => &["records: document", "records: a"],
        _ => panic!("set FUZZ_FORMAT to csv, json or xml"),
    };
    let shared =
        ["", "key: a", "columns: {a: integer, b: float, c: json, d: timestamptz}", "encoding: utf-16le"];
    let pipeline = |keys: &&str| {
        let format = if keys.starts_with("format") { String::new() } else { format!("format: {format},") };
        let limits = "compression: none, limits: {record_size: 1 KiB, nesting: 8}";
        let text = format!(
            "{{name: f, source: {{type: local, path: .}}, {limits}, rules: [{{no_extension: true, {format} {keys}}}]}}"
        );
        Pipeline::parse(&text).unwrap()
    };
    shared.iter().chain(own).map(pipeline).collect()
});

libfuzzer_sys::fuzz_target!(|data: &[u8]| {
    let Some((choice, content)) = data.split_last() else { return };
    let (shard, object, input) =
        (&Shard::default(), &ObjectName::current("a"), &Input::memory(content.to_vec().into()));
    let file = File {
        pipeline: &PIPELINES[usize::from(*choice) % PIPELINES.len()],
        shard,
        object,
        input,
        content_type: None,
    };
    let Ok(survey) = survey(file, &[], Extent::Whole) else { return };
    let tables: Result<Vec<_>, _> =
        survey.needs.iter().map(|it| Table::new(it.key.clone(), it.layout.clone()).grown(it)).collect();
    let (Ok(tables), mut lines, mut rejected) = (tables, Vec::new(), 0) else { return };
    let decoded = decode(file, 0, &tables, Some(&survey), &mut |part| {
        match part {
            LoadPart::Rows(rows) => {
                lines.extend(batch::lines(&rows));
                for column in &rows.columns {
                    ColumnView::new(
                        column,
                        tables[0].columns[column.position as usize].kind,
                        batch::row_count(&rows),
                    )
                    .unwrap();
                }
            }
            LoadPart::Rejects(rejects) => {
                rejected += rejects.rows.len() as u64;
                let is_declared = !file.pipeline.rules()[0].columns.is_empty();
                assert!(
                    is_declared || rejects.rows.iter().all(|row| !row.reason.contains(", as column ")),
                    "{rejects:?}"
                );
            }
            _ => {}
        }
        Ok(())
    });
    // A declared type can still find every row bad, once the spelling is settled.
    if decoded.is_err() && !file.pipeline.rules()[0].columns.is_empty() {
        return;
    }
    let decoded = decoded.unwrap();
    assert!(lines.is_sorted_by(|a, b| a < b));
    assert_eq!(
        (lines.len() as u64, rejected),
        (decoded.fed.iter().map(|fed| fed.rows).sum(), decoded.rows_rejected)
    );
});
