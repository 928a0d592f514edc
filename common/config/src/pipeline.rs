//! A pipeline whose file has passed every check.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use blobsluice_model::Fault;
use blobsluice_model::alert::AlertEvent;
use blobsluice_model::digest::digest;
use blobsluice_model::table::Layout;
use blobsluice_model::table::TableKey;

use crate::destination::Destination;
use crate::limits::Limits;
use crate::marker::Marker;
use crate::mask::MaskKey;
use crate::mistake::Mistake;
use crate::notify::Notify;
use crate::pipeline_file::{Compression, PipelineFile};
use crate::policies::{DeletedFiles, UpdatedFiles};
use crate::router::Router;
use crate::rule::Rule;
use crate::source::Source;
use crate::table_name::UNRESOLVED;
use crate::template::{Allowed, Resolver, Secret};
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
    pub notify: Vec<Notify>,
    pub(crate) rules: Vec<Rule>,
    /// The router of each rule, in the same order.
    pub(crate) routers: Vec<Router>,
    /// Those of all the rules.
    pub(crate) markers: Vec<Marker>,
    pub(crate) is_implied: bool,
    withholds_columns: bool,
    mask_key: Option<Secret>,
    /// Set once, so that every file of this pipeline is hashed under one key.
    resolved_mask_key: Arc<OnceLock<MaskKey>>,
    resolver: Resolver,
}

impl Pipeline {
    pub fn parse(text: &str) -> Result<Self, Mistake> {
        Self::of_file(yaml::read(text)?, text)
    }

    /// `text` is what `file` was read from, and gives a mistake its position.
    pub(crate) fn of_file(file: PipelineFile, text: &str) -> Result<Self, Mistake> {
        Self::checked(file).map_err(|mistake| yaml::locate(mistake, text))
    }

    /// Has `resolver` look up `mask_key` and the keys of `pgp`. Otherwise they can refer to nothing.
    pub fn resolving_with(self, resolver: Resolver) -> Self {
        Self { resolver, resolved_mask_key: Arc::default(), ..self }
    }

    pub fn resolver(&self) -> &Resolver {
        &self.resolver
    }

    pub(crate) fn has_mask_key(&self) -> bool {
        self.mask_key.is_some()
    }

    /// `None` if no rule masks a column.
    pub fn mask_key(&self) -> Result<Option<&MaskKey>, Fault> {
        if let Some(key) = self.resolved_mask_key.get() {
            return Ok(Some(key));
        }
        let is_used =
            || self.withholds_columns && self.rules.iter().any(|rule| rule.masked_columns().next().is_some());
        let Some(secret) = self.mask_key.as_ref().filter(|_| is_used()) else { return Ok(None) };
        let key = MaskKey::new(&self.resolver.secret(secret, "mask_key")?)?;
        Ok(Some(self.resolved_mask_key.get_or_init(|| key)))
    }

    /// Whether some rule masks or drops a column by its name.
    pub fn withholds_columns(&self) -> bool {
        self.withholds_columns
    }

    /// The normalised names of the columns that the rules with these indexes mask or drop.
    pub fn withheld_by(&self, rules: &[usize]) -> Vec<String> {
        let names: BTreeSet<_> = rules.iter().flat_map(|rule| self.rules[*rule].withheld_columns()).collect();
        Vec::from_iter(names)
    }

    /// The index of each rule whose tables do not depend on the file, by the id of each of those tables.
    pub fn rules_by_table(&self) -> BTreeMap<String, usize> {
        let rules = self.rules.iter().zip(&self.routers).enumerate();
        rules
            .flat_map(|(index, (rule, router))| {
                router.fixed_tables(rule).into_iter().map(move |table| (table.id(), index))
            })
            .collect()
    }

    /// The tables that the rule with this index names, whatever its files are called.
    pub fn fixed_tables(&self, rule: usize) -> Vec<TableKey> {
        self.routers[rule].fixed_tables(&self.rules[rule])
    }

    /// Whether some receiver wants to hear of this.
    pub fn announces(&self, event: AlertEvent) -> bool {
        self.notify.iter().any(|receiver| receiver.wants(event))
    }

    /// Whether some source has a `pgp` key.
    pub fn decrypts(&self) -> bool {
        self.sources.values().any(|source| source.pgp().is_some())
    }

    pub(crate) fn keeps_versions(&self, rule: &Rule) -> bool {
        rule.updated_files.unwrap_or(self.updated_files) == UpdatedFiles::KeepEveryVersion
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
        let rules = self.routers.iter().map(|router| router.whole.as_bytes());
        format!("{}{}", self.takeover_mark(), digest(rules.chain([policy.as_bytes(), &layout])))
    }

    /// The columns that the pipeline and its sources add to every table.
    pub fn shared_layout(&self) -> Layout {
        self.layout_with(self.updated_files == UpdatedFiles::KeepEveryVersion)
    }

    pub(crate) fn layout_with(&self, keeps_versions: bool) -> Layout {
        let own = Layout { version: keeps_versions, ..Layout::default() };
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
            let stored = rule.column_rules.iter().filter(|(_, column)| !column.is_withheld());
            rule.columns = stored.filter_map(|(name, column)| Some((name.clone(), column.kind?))).collect();
            rule.format = rule.formats[0];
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
        for (index, receiver) in file.notify.iter().enumerate() {
            receiver.validate().map_err(|mistake| mistake.under(&format!("notify[{index}]")))?;
        }
        let PipelineFile { updated_files, deleted_files, exclude_tables, triggers, notify, mask_key, .. } =
            file;
        let pipeline = Self {
            markers: rules.iter().filter_map(|rule| rule.ready_when.clone()).collect(),
            withholds_columns: rules.iter().any(|rule| rule.withheld_columns().next().is_some()),
            mask_key,
            resolved_mask_key: Arc::default(),
            is_implied: false,
            resolver: Resolver::guarded(Allowed::default()),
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
            notify,
            rules,
            routers,
        };
        pipeline.check_consistency()?;
        Ok(pipeline)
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

/// Whether a pipeline or a source may have this name. It stands in file names, URLs and NATS subjects as it is.
pub fn is_plain_name(name: &str) -> bool {
    (1..=100).contains(&name.len()) && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_' || c == '-')
}

fn check_name(key: &str, name: &str) -> Result<(), Mistake> {
    if name.contains("${") && key == "name" {
        return Err(Mistake::new(key, UNRESOLVED, "write the name out, or use `apply`"));
    }
    if is_plain_name(name) {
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
            "destination: {url: 'oracle://u:hunter2@db/x'}",
            "destination: {url: 'postgres://u:hunter2@db/x}",
            "destination: {url: 'postgres://u:hunter2@db/x', conections: 1}",
        ] {
            let message = mistake(&format!("rules: [{{}}]\n{rest}"));
            assert!(message.starts_with("line ") && !message.contains("hunter2"), "{message}");
        }
    }
}
