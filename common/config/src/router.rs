//! Whether one rule takes a file, and which table it names for it.

use blobsluice_model::names::normalise;
use blobsluice_model::table::{Layout, TableKey};

use crate::dataset::ExportPart;
use crate::filename::FileName;
use crate::rule::{Format, Mapping, Rule};
use crate::scratch::is_scratch_folder;
use crate::table_name::{NameTemplate, Values};

/// The rule that takes a file, and the table that the file feeds.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Target {
    /// The rule's index in the pipeline, from 0.
    pub rule: usize,
    pub table: TableKey,
    pub layout: Layout,
    /// See [`Self::export_part`].
    pub instalment: Option<ExportPart>,
}

impl Target {
    /// Where the file stands in its dataset, if it is of one.
    pub fn export_part(&self) -> Option<ExportPart> {
        self.instalment
    }
}

/// A rule's routing keys, checked and parsed.
#[derive(Clone, Debug)]
pub(crate) struct Router {
    /// Empty, or ending in `/`.
    pub folder: String,
    pub schema: NameTemplate,
    /// `None` under `mapping: files`, where the file gives the name.
    pub table: Option<NameTemplate>,
    /// A digest of how the rule reads a file.
    pub reading: String,
    /// A digest of the whole rule.
    pub whole: String,
}

impl Router {
    /// The part of `folder` below the rule's own, if the rule reaches that far.
    pub fn subfolder<'a>(&self, rule: &Rule, folder: &'a str) -> Option<&'a str> {
        let below = folder.strip_prefix(&self.folder)?;
        let depth = below.matches('/').count();
        let own_depth = usize::from(rule.mapping == Mapping::Subfolders);
        let is_reached = depth == own_depth || (rule.nested && depth > own_depth);
        (is_reached && !is_scratch_folder(below)).then_some(below)
    }

    pub fn dir(&self) -> &str {
        self.folder.rsplit('/').find(|part| !part.is_empty()).unwrap_or("root")
    }

    /// The table that the rule feeds whatever the file, if there is just one.
    pub fn fixed_table(&self, rule: &Rule) -> Option<TableKey> {
        let names = [&self.schema, self.table.as_ref()?];
        let varies = |name: &&NameTemplate| {
            name.highest_group() > 0 || (rule.mapping == Mapping::Subfolders && name.uses_dir())
        };
        let values = Values { dir: self.dir(), format: &rule.format.to_string(), groups: &[] };
        (!names.iter().any(varies)).then(|| self.named_table(names[1], values, false))
    }

    /// Whether the rule can feed the table of `target`, which the router `other` made.
    pub fn shares_table(&self, rule: &Rule, other: &Self, target: &Target) -> bool {
        if (rule.mapping == Mapping::Datasets) != target.instalment.is_some() {
            return false;
        }
        match self.fixed_table(rule) {
            Some(table) => (&table.schema, &table.name) == (&target.table.schema, &target.table.name),
            // Two rules with a bare `$1` may well mean different tables.
            None => {
                (&self.schema, &self.table) == (&other.schema, &other.table)
                    && self.table.as_ref().is_some_and(|table| {
                        table.has_words() && (!table.uses_dir() || self.dir() == other.dir())
                    })
            }
        }
    }

    fn named_table(&self, table: &NameTemplate, values: Values<'_>, dir_from_path: bool) -> TableKey {
        let templates = [&self.schema, table];
        let [schema, name] = templates.map(|template| template.name(values));
        let spellings = templates.map(|template| template.spelling(values, dir_from_path));
        let as_written =
            |name: &str, spelling: &str| name == spelling || name.strip_prefix('_') == Some(spelling);
        let plain = as_written(&schema, &spellings[0]) && as_written(&name, &spellings[1]);
        TableKey {
            schema,
            name,
            origin: if plain { String::new() } else { spellings.join("/") },
            dataset: String::new(),
        }
    }

    /// `path` is what `__file` would hold.
    pub fn table(&self, rule: &Rule, below: &str, file: &FileName<'_>, path: &str) -> Option<TableKey> {
        let mut groups = Vec::new();
        if let Some(pattern) = &rule.pattern {
            let captures = pattern.captures(file.unpacked).or_else(|| pattern.captures(file.name))?;
            groups.extend(captures.iter().skip(1).map(|group| group.map_or("", |group| group.as_str())));
        } else if rule.mapping == Mapping::Datasets {
            groups.push(ExportPart::parse(file.name)?.0);
        } else if !rule.takes_extension(file.extension.as_deref()) {
            return None;
        }
        let by_subfolder = rule.mapping == Mapping::Subfolders;
        let dir = if by_subfolder { below.split('/').next().unwrap_or_default() } else { self.dir() };
        let values = Values { dir, format: &rule.format.to_string(), groups: &groups };
        Some(match &self.table {
            Some(table) => self.named_table(table, values, by_subfolder),
            None => TableKey {
                schema: self.schema.name(values),
                name: NameTemplate::literal(&normalise(&format!("{below}{}", file.stem))).name(values),
                origin: path.to_owned(),
                dataset: String::new(),
            },
        })
    }
}

impl Rule {
    fn takes_extension(&self, extension: Option<&str>) -> bool {
        self.format == Format::Blob
            || extension.map_or(self.no_extension, |extension| self.format.extensions().contains(&extension))
    }
}
