//! A pipeline whose file has passed every check.

use std::collections::BTreeMap;
use std::time::Duration;

use blobsluice_model::digest::digest;
use blobsluice_model::table::Layout;

use crate::destination::Destination;
use crate::limits::Limits;
use crate::mistake::Mistake;
use crate::pipeline_file::{Compression, DeletedFiles, PipelineFile, UpdatedFiles};
use crate::router::Router;
use crate::rule::Rule;
use crate::source::Source;
use crate::trigger::Trigger;
use crate::{validate, yaml};

#[derive(Clone, Debug)]
pub struct Pipeline {
    pub name: String,
    /// A single `source` has the empty name.
    pub sources: BTreeMap<String, Source>,
    pub destination: Destination,
    pub interval: Duration,
    pub updated_files: UpdatedFiles,
    pub deleted_files: DeletedFiles,
    pub(crate) exclude_tables: Vec<String>,
    pub compression: Compression,
    pub limits: Limits,
    pub triggers: Vec<Trigger>,
    pub(crate) rules: Vec<Rule>,
    /// The router of each rule, in the same order.
    pub(crate) routers: Vec<Router>,
}

impl Pipeline {
    pub fn parse(text: &str) -> Result<Self, Mistake> {
        Self::checked(yaml::read(text)?).map_err(|mistake| yaml::locate(mistake, text))
    }

    /// The longest that any rule leaves a file to settle.
    pub fn settle(&self) -> Duration {
        self.rules.iter().map(Rule::settle).max().unwrap_or_default()
    }

    pub fn rules(&self) -> &[Rule] {
        &self.rules
    }

    /// Stands for every setting that decides which rows a file gives. Credentials are not part of it.
    pub fn settings(&self) -> String {
        let policy = self.updated_files.to_string();
        let layout = self.shared_layout().flags();
        digest(self.routers.iter().map(|router| router.whole.as_bytes()).chain([policy.as_bytes(), &layout]))
    }

    /// The columns that the pipeline and its sources add to every table.
    pub fn shared_layout(&self) -> Layout {
        let own =
            Layout { version: self.updated_files == UpdatedFiles::KeepEveryVersion, ..Layout::default() };
        self.sources.values().fold(own, |layout, source| layout.merged(&source.layout()))
    }

    fn checked(file: PipelineFile) -> Result<Self, Mistake> {
        let PipelineFile { name, destination, interval, compression, limits, mut rules, .. } = file;
        check_name("name", &name)?;
        let sources = named_sources(file.source, file.sources)?;
        destination.validate().map_err(|mistake| mistake.under("destination"))?;
        limits.validate().map_err(|mistake| mistake.under("limits"))?;
        if interval.is_zero() {
            return Err(Mistake::new(
                "interval",
                "scans need some time between them",
                "use a time such as `30s`",
            ));
        }
        // The other limits fail a file rather than change its rows, and a failed file is tried again anyway.
        let shared = format!("{compression} {}", limits.record_size.as_u64());
        let routers = validate::routers(&rules, &shared)?;
        for rule in &mut rules {
            rule.columns =
                rule.column_rules.iter().map(|(name, column)| (name.clone(), column.kind)).collect();
        }
        if let Some(table) = file.exclude_tables.iter().find(|table| !table.contains('.')) {
            return Err(Mistake::new(
                "exclude_tables",
                format!("`{table}` has no schema"),
                "write `schema.table`",
            ));
        }
        for (index, trigger) in file.triggers.iter().enumerate() {
            trigger.validate(&sources).map_err(|mistake| mistake.under(&format!("triggers[{index}]")))?;
        }
        let PipelineFile { updated_files, deleted_files, exclude_tables, triggers, .. } = file;
        Ok(Self {
            name,
            sources,
            destination,
            interval,
            updated_files,
            deleted_files,
            exclude_tables,
            compression,
            limits,
            triggers,
            rules,
            routers,
        })
    }
}

fn named_sources(
    single: Option<Source>,
    several: Option<BTreeMap<String, Source>>,
) -> Result<BTreeMap<String, Source>, Mistake> {
    match (single, several) {
        (Some(source), None) => {
            source.validate().map_err(|mistake| mistake.under("source"))?;
            Ok(BTreeMap::from([(String::new(), source)]))
        }
        (None, Some(sources)) if !sources.is_empty() => {
            for (name, source) in &sources {
                let key = format!("sources.{name}");
                check_name(&key, name)?;
                source.validate().map_err(|mistake| mistake.under(&key))?;
            }
            Ok(sources)
        }
        (Some(_), Some(_)) => Err(Mistake::new("sources", "`source` is set as well", "keep one of the two")),
        (None, _) => {
            Err(Mistake::new("", "the pipeline has no source", "add `source`, or `sources` for several"))
        }
    }
}

/// Names stand in file names, URLs and NATS subjects as they are.
fn check_name(key: &str, name: &str) -> Result<(), Mistake> {
    let plain = name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_' || c == '-');
    if plain && (1..=100).contains(&name.len()) {
        return Ok(());
    }
    Err(Mistake::new(key, "this cannot be used as a name", "use 1 to 100 ASCII letters, digits, `_` and `-`"))
}

#[cfg(test)]
mod tests {
    use super::*;

    const START: &str = "name: t\nsource:\n  type: local\n  path: .\n";

    fn mistake(rest: &str) -> String {
        Pipeline::parse(&format!("{START}{rest}")).unwrap_err().to_string()
    }

    #[test]
    fn an_unknown_key_shows_its_line_and_the_nearest_known_one() {
        assert_eq!(
            mistake("rules:\n  - {}\n  - folder: a\n    delimeter: ';'"),
            "line 8: rules[1]: unknown key `delimeter`; did you mean `delimiter`?"
        );
        assert_eq!(
            mistake("  pth: x\nrules: [{}]"),
            "line 5: source: unknown key `pth`; did you mean `path`?"
        );
        assert_eq!(mistake("rule: [{}]"), "line 5: unknown key `rule`; did you mean `rules`?");
    }

    #[test]
    fn a_wrong_value_shows_its_key_and_line() {
        for (rest, start) in [
            ("rules:\n  - format: cvs", "line 6: rules[0].format: unknown value `cvs`"),
            ("rules:\n  - {}\n  - table: a_$1", "line 7: rules[1].table: `$1` needs a `pattern`"),
            (
                "rules:\n  - mapping: pattern\n    pattern: 'a)|(b'",
                "line 7: rules[0].pattern: this is not a valid regular",
            ),
            ("rules:\n  - {}\n  - nested: true", "line 7: rules[1]: this rule and rules[0] would both feed"),
            ("rules:\n  - timezone: Berlin", "line 6: rules[0].timezone: `Berlin` is not a known time zone"),
            ("rules:\n  - skip_rows: '.*'", "line 6: rules[0].skip_rows: this would skip every row"),
            (
                "rules:\n  - columns: {a: {type: text, strip: $}}",
                "line 6: rules[0].columns.a.strip: only numbers",
            ),
            (
                "rules:\n  - columns: {a: {type: date, formats: ['%H:%M']}}",
                "line 6: rules[0].columns.a.formats[0]: `%H:%M` cannot",
            ),
            (
                "rules:\n  - columns: {a: {type: date, formats: [yyyy-MM]}}",
                "line 6: rules[0].columns.a.formats[0]: `yyyy-MM` is not a known",
            ),
            ("interval: 0s\nrules: [{}]", "line 5: interval: scans need"),
            ("rules: []", "line 5: rules: there is no rule"),
        ] {
            assert!(mistake(rest).starts_with(start), "{}", mistake(rest));
        }
    }

    #[test]
    fn two_rules_share_a_table_by_both_naming_it() {
        assert!(Pipeline::parse(&format!("{START}rules: [{{table: T}}, {{format: tsv, table: t}}]")).is_ok());
    }

    #[test]
    fn no_message_quotes_a_secret() {
        for rest in [
            "destination: postgres://u:hunter2@db/x",
            "destination: {url:postgres://u:hunter2@db/x}",
            "destination: {url: 'mysql://u:hunter2@db/x'}",
            "destination: {url: 'postgres://u:hunter2@db/x}",
            "destination: {url: 'postgres://u:hunter2@db/x', conections: 1}",
        ] {
            let message = mistake(&format!("rules: [{{}}]\n{rest}"));
            assert!(message.starts_with("line ") && !message.contains("hunter2"), "{message}");
        }
    }
}
