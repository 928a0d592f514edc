//! Lists the files, reads the start of some, and tries the rules out.

use std::collections::BTreeMap;

use blobsluice_config::{FileName, Format, is_scratch};
use blobsluice_decoder::read::Sample;
use blobsluice_model::file::{MEMBER_SEPARATOR, ObjectName, Shard};
use blobsluice_model::report::{Inspector, counted};
use blobsluice_model::types::ColumnType;
use blobsluice_model::{Class, Result};
use blobsluice_storage::listing::list_shard;
use futures::{StreamExt, TryStreamExt, stream};
use serde_json::{Value, json};
use strum::VariantArray;

use super::layout::{Files, Layout, Listing};
use super::rules::Rule;
use super::tables::Sampled;
use crate::wiring::Components;

/// About how many files are read. Each layout gets at least two of them, so this also bounds the layouts.
const MAX_SAMPLES: usize = 600;
const SAMPLED_AT_ONCE: usize = 8;
/// Each kind of note is given for no more files than this.
const MAX_NOTES: usize = 10;
/// Files with these extensions count as CSV if they have a delimiter.
const DELIMITED: [&str; 3] = ["txt", "dat", "psv"];
/// What files that are not UTF-8 most often are.
const OTHER_ENCODING: &str = "windows-1252";

pub struct Sampler<'a> {
    pub shard: &'a Shard,
    /// Empty, or ends in `/`.
    pub folder: &'a str,
    /// Makes the pipeline that has these rules.
    pub with_rules: &'a (dyn Fn(Vec<Value>) -> Result<Components> + Sync),
}

impl Sampler<'_> {
    pub async fn list(&self) -> Result<Listing> {
        let top = self.folder;
        let components = (self.with_rules)(vec![json!({"folder": top, "nested": true})])?;
        let (mut listing, mut pages) =
            (Listing::default(), list_shard(&components.pipeline, &*components.sources, self.shard.clone()));
        while let Some(page) = pages.try_next().await? {
            let mut paths: Vec<_> = page.names().filter_map(|name| name.strip_prefix(top)).collect();
            paths.sort_unstable();
            // No rule can name a folder that is called `..`, or nothing.
            let can_be_named = |path: &&str| path.split('/').all(|part| !matches!(part, "" | "." | ".."));
            paths
                .into_iter()
                .filter(|path| !is_scratch(path))
                .filter(can_be_named)
                .for_each(|path| listing.add(path));
        }
        Ok(listing)
    }

    /// Also gives a note for each of the first files that cannot be read.
    pub async fn sample(&self, listing: &Listing) -> Result<(Vec<Sampled>, Vec<String>)> {
        let readers = [self.reader(None)?, self.reader(Some(OTHER_ENCODING))?];
        let is_known =
            |files: &&Files| files.paths().next().is_some_and(|path| self.route(&readers[0], path));
        let mut layouts: Vec<_> = listing.layouts.values().filter(is_known).collect();
        // Where there are too many, those that are read are spread over them all.
        let step = layouts.len().div_ceil(MAX_SAMPLES / 2).max(1);
        layouts = layouts.into_iter().step_by(step).collect();
        let each = MAX_SAMPLES / layouts.len().max(1);
        let paths = layouts.iter().flat_map(|files| {
            let is_all = files.count as usize <= each.min(files.paths().count());
            files.paths().take(each).map(move |path| (path, is_all))
        });
        let reads: Vec<_> = paths.map(|(path, is_all)| self.read(&readers, path, is_all)).collect();
        let results: Vec<_> = stream::iter(reads).buffered(SAMPLED_AT_ONCE).try_collect().await?;
        let (mut samples, mut notes) = (Vec::new(), Vec::new());
        for result in results {
            match result {
                Ok(more) => samples.extend(more),
                Err(note) => notes.extend((notes.len() < MAX_NOTES).then_some(note)),
            }
        }
        Ok((samples, notes))
    }

    /// A pipeline that reads files of every format, and types no text.
    fn reader(&self, encoding: Option<&str>) -> Result<Components> {
        let formats: Vec<_> = Format::VARIANTS.iter().filter(|format| **format != Format::Blob).collect();
        let mut rules = [
            json!({"nested": true, "format": formats, "sheets": "all"}),
            json!({"path": format!("**/*.{{{}}}", DELIMITED.join(","))}),
        ];
        for rule in &mut rules {
            (rule["folder"], rule["table"]) = (json!(self.folder), json!("sample"));
            (rule["infer_types"], rule["encoding"]) = (json!(false), json!(encoding));
        }
        (self.with_rules)(rules.into())
    }

    fn object(&self, path: &str) -> ObjectName {
        ObjectName::current(format!("{}{path}", self.folder))
    }

    fn route(&self, components: &Components, path: &str) -> bool {
        components.pipeline.route(self.shard, &self.object(path).name).is_some()
    }

    /// The inner error is the note for a file that cannot be read.
    async fn read(
        &self,
        readers: &[Components; 2],
        path: &str,
        is_all: bool,
    ) -> Result<Result<Vec<Sampled>, String>> {
        let (object, mut first_fault) = (self.object(path), None);
        for (reader, encoding) in readers.iter().zip([None, Some(OTHER_ENCODING)]) {
            match reader.decoder.sample(self.shard, &object).await {
                Ok(samples) => return Ok(Ok(self.by_file(samples, path, is_all, encoding))),
                Err(fault) if fault.class == Class::BadFile => first_fault = first_fault.or(Some(fault)),
                Err(fault) => return Err(fault),
            }
        }
        Ok(Err(format!(
            "{path} cannot be read: {}",
            first_fault.map(|it| it.to_string()).unwrap_or_default()
        )))
    }

    /// Joins the sheets of each workbook. A member stands where its archive does, since that is how rules match it.
    fn by_file(
        &self,
        samples: Vec<Sample>,
        path: &str,
        is_all: bool,
        encoding: Option<&str>,
    ) -> Vec<Sampled> {
        let mut files: BTreeMap<String, Sampled> = BTreeMap::new();
        for Sample { preview, titled_header, spellings } in
            samples.into_iter().filter(|it| !it.preview.columns.is_empty())
        {
            let found =
                |name: &str| preview.findings.iter().find(|it| it.name == name).map(|it| it.value.as_str());
            let Some(format) =
                Format::VARIANTS.iter().copied().find(|it| found("format") == Some(&it.to_string()))
            else {
                continue;
            };
            let mut inner =
                preview.file.strip_prefix(&self.shard.path(&self.object(path).name)).unwrap_or_default();
            if format == Format::Xlsx {
                inner = inner.rsplit_once(MEMBER_SEPARATOR).map_or(inner, |(workbook, _)| workbook);
            }
            let own_path = match inner.rsplit('/').next().filter(|name| !name.is_empty()) {
                Some(name) => format!("{}{name}", FileName::parse(path, false).folder),
                None => path.to_owned(),
            };
            if DELIMITED.contains(&Layout::of(&own_path).extension.as_str()) && preview.columns.len() == 1 {
                continue;
            }
            let mut reading = BTreeMap::new();
            reading
                .extend(encoding.filter(|_| found("encoding").is_some()).map(|it| ("encoding", json!(it))));
            reading.extend(titled_header.map(|line| ("skip_top", json!(line - 1))));
            reading.extend(wrapped_records(format, &preview).map(|pointer| ("records", json!(pointer))));
            let columns = preview.columns.iter().map(|column| column.name.clone()).zip(spellings);
            match files.get_mut(&own_path) {
                Some(workbook) if format == Format::Xlsx => {
                    workbook.reading = BTreeMap::from([("sheets", json!("all"))]);
                    columns.for_each(|(name, more)| workbook.columns.entry(name).or_default().merge(&more));
                }
                _ => {
                    let sampled = Sampled {
                        path: own_path.clone(),
                        stored: path.to_owned(),
                        is_all,
                        format,
                        reading,
                        columns: columns.collect(),
                    };
                    files.insert(own_path, sampled);
                }
            }
        }
        files.into_values().collect()
    }

    /// Adds to each rule the warnings that it still draws. Gives a note for the layouts that no rule takes.
    pub async fn try_out(&self, rules: &mut [Rule], listing: &Listing) -> Result<Vec<String>> {
        let components = (self.with_rules)(rules.iter().map(Rule::to_json).collect::<Vec<Value>>())?;
        for rule in rules {
            for path in rule.examples.clone() {
                let warnings = match components.decoder.preview(self.shard, &self.object(&path)).await {
                    Ok(previews) => previews.into_iter().flat_map(|preview| preview.warnings).collect(),
                    Err(fault) if fault.class == Class::BadFile => vec![fault.to_string()],
                    Err(fault) => return Err(fault),
                };
                if rule.doubts.is_empty() {
                    rule.doubts
                        .extend(warnings.into_iter().take(3).map(|warning| format!("{path}: {warning}")));
                }
            }
        }
        let is_left_out = |files: &&Files| files.paths().any(|path| !self.route(&components, path));
        let left_out: Vec<_> = listing.layouts.values().filter(is_left_out).collect();
        let mut notes = Vec::new();
        for files in left_out.iter().take(MAX_NOTES) {
            let Some(path) = files.paths().find(|path| !self.route(&components, path)) else { continue };
            let advice = if FileName::parse(path, true).needs_key() {
                "; give the source a `pgp` key, and add a rule"
            } else {
                ""
            };
            let alike = if files.count > 1 {
                format!(", one of {} named alike", counted(files.count, "file"))
            } else {
                String::new()
            };
            notes.push(format!("No rule takes {path}{alike}{advice}."));
        }
        let more = left_out.iter().skip(MAX_NOTES).map(|files| files.count).sum::<u64>() + listing.uncounted;
        notes.extend((more > 0).then(|| {
            format!(
                "{} more may have no rule; `sync --json` counts them as `files_unmatched`.",
                counted(more, "file")
            )
        }));
        Ok(notes)
    }
}

/// The pointer to the records of a JSON document that is one object with one array of objects.
fn wrapped_records(format: Format, preview: &blobsluice_model::report::Preview) -> Option<String> {
    let [row] = &preview.rows[..] else { return None };
    let is_records =
        |text: &String| text.strip_prefix('[').is_some_and(|rest| rest.trim_start().starts_with('{'));
    let mut arrays =
        preview.columns.iter().zip(row).filter(|(column, value)| {
            column.kind == ColumnType::Json && value.as_ref().is_some_and(is_records)
        });
    let (column, _) = arrays.next().filter(|_| format == Format::Json && arrays.next().is_none())?;
    // A record that has an array of its own, such as an order with its lines, has other names for it.
    let is_wrapper = ["data", "value", "items", "records", "results", "rows"].contains(&column.name.as_str());
    is_wrapper.then(|| format!("/{}", column.source))
}
