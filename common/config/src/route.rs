//! Which rule takes a file, and which table it feeds.

use std::collections::HashMap;
use std::time::Duration;

use blobsluice_model::digest::digest;
use blobsluice_model::file::{FileId, FileVersion, ObjectName, Shard, member_path};
use blobsluice_model::names::normalise;
use blobsluice_model::table::{Layout, TableKey};

use crate::column::ColumnRule;
use crate::dataset::ExportPart;
use crate::filename::FileName;
use crate::format::Format;
use crate::partitions::partitions;
use crate::pipeline::Pipeline;
use crate::pipeline_file::Compression;
use crate::router::{Candidate, Router, Taken, Target, spellings};
use crate::rule::{Mapping, Rule};
use crate::scratch::{is_scratch, is_scratch_folder, is_scratch_name};
use crate::typing::OnTypeConflict;

/// What becomes of an object that the pipeline takes.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Route {
    /// `None` for an archive, whose members each find their own rule: see [`Pipeline::member_target`].
    pub target: Option<Target>,
    /// Stands for all the settings that decide the file's rows. When it changes, the file is loaded again.
    pub fingerprint: String,
    pub settle: Duration,
    /// The path of the object that `ready_when` waits for. The files that share one commit together.
    pub marker: Option<String>,
    /// The rows of its earlier versions stay.
    pub keeps_versions: bool,
}

impl Route {
    pub fn has_settled(&self, version: &FileVersion) -> bool {
        self.settle.is_zero()
            || (chrono::Utc::now() - version.modified_at).to_std().is_ok_and(|age| age >= self.settle)
    }

    /// The id of the file's dataset, if it is of one.
    pub fn dataset_id(&self) -> Option<&str> {
        Some(self.dataset()).filter(|id| !id.is_empty())
    }

    /// The id of the file's dataset as the ledger keeps it, where a file of none has the empty text.
    pub fn dataset(&self) -> &str {
        self.target.as_ref().map_or("", |target| &target.table.dataset)
    }
}

impl Pipeline {
    /// Takes a path apart as this pipeline's `compression` key says.
    pub fn file_name<'a>(&self, path: &'a str) -> FileName<'a> {
        FileName::parse_with(path, self.compression == Compression::Auto, self.decrypts())
    }

    /// `None` when no rule takes the object called `name`.
    pub fn route(&self, shard: &Shard, name: &str) -> Option<Route> {
        let file =
            Some(self.file_name(name)).filter(|file| !is_scratch_name(file.name) && !self.is_marker(name))?;
        let target =
            self.target(Candidate { object: &file, member: None, path: &shard.path(name), sheet: None });
        let takes_whole = |target: &Target| target.format == Format::Blob || target.export_part().is_some();
        if file.archive.is_some() && !target.as_ref().is_some_and(takes_whole) {
            return self.archive_route(&file);
        }
        let target = target.filter(|target| !self.excludes(&target.table))?;
        let rule = &self.rules[target.rule];
        Some(Route {
            fingerprint: self.fingerprint(&target),
            settle: rule.settle(),
            marker: rule.ready_when.as_ref().map(|marker| marker.path_for(file.folder)),
            keeps_versions: self.keeps_versions(rule) && target.export_part().is_none(),
            target: Some(target),
        })
    }

    /// That of a file, other than an archive, that goes to this target.
    pub fn fingerprint(&self, target: &Target) -> String {
        let (rule, table_id) = (&self.rules[target.rule], target.table.id());
        let columns = self.layout_with(self.keeps_versions(rule)).flags();
        let mut parts =
            vec![self.routers[target.rule].reading(target.format).as_bytes(), table_id.as_bytes(), &columns];
        for column in &target.path_columns {
            parts.extend([column.name.as_bytes(), column.value.as_deref().unwrap_or_default().as_bytes()]);
        }
        if target.format == Format::Xlsx && rule.sheets.is_some() {
            parts.extend(self.exclude_tables.iter().map(String::as_bytes));
        }
        parts.extend(self.mask_identity(rule));
        digest(parts)
    }

    fn archive_route(&self, archive: &FileName<'_>) -> Option<Route> {
        let indexes = self.rules_opening(archive);
        let mut rules = indexes.iter().map(|index| &self.rules[*index]);
        let columns = self.shared_layout().flags();
        let mut parts: Vec<_> = indexes.iter().map(|index| self.routers[*index].whole.as_bytes()).collect();
        parts.extend(self.exclude_tables.iter().map(String::as_bytes));
        parts.push(&columns);
        parts.extend(rules.clone().find_map(|rule| self.mask_identity(rule)));
        parts.extend(self.decrypts().then_some(&b"pgp"[..]));
        Some(Route {
            target: None,
            fingerprint: digest(parts),
            settle: rules.clone().map(Rule::settle).max()?,
            marker: rules.clone().find_map(|rule| Some(rule.ready_when.as_ref()?.path_for(archive.folder))),
            keeps_versions: rules.any(|rule| self.keeps_versions(rule)),
        })
    }

    /// Whether the file's rule has `append_only`.
    pub fn appends(&self, route: &Route) -> bool {
        route.target.as_ref().is_some_and(|target| self.rules[target.rule].append_only)
    }

    /// Another `mask_key` gives other rows. Whoever lists or reads files has already failed if there is none.
    fn mask_identity(&self, rule: &Rule) -> Option<&[u8]> {
        rule.masked_columns().next()?;
        Some(self.mask_key().ok()??.identity.as_bytes())
    }

    /// Where a file of the ledger lies and what becomes of it, if the pipeline still takes it.
    pub fn locate(&self, file: &FileId) -> Option<(Shard, ObjectName, Route)> {
        let split = |path, parted: bool| if parted { str::split_once(path, '/') } else { Some(("", path)) };
        let (name, rest) = split(&file.path, !self.sources.contains_key(""))?;
        let source = self.sources.get(name)?;
        let (container, object) = split(rest, source.spans_containers())?;
        let shard = Shard { source: name.to_owned(), container: container.to_owned() };
        let route = self.route(&shard, object).filter(|_| source.filter().takes_name(object))?;
        Some((shard, ObjectName { name: object.to_owned(), version_id: file.version_id.clone() }, route))
    }

    /// Whether the object called `name` is some program's own file, in a folder that no rule asks for by name.
    pub fn is_left_out_as_scratch(&self, name: &str) -> bool {
        let file = self.file_name(name);
        is_scratch_name(file.name)
            || (is_scratch_folder(file.folder) && self.rules_over(file.folder).next().is_none())
    }

    /// Whether a datasets rule would take the object, but for a slip in its timestamp or mode.
    pub fn nearly_takes(&self, name: &str) -> bool {
        let file = self.file_name(name);
        self.rules_over(file.folder).any(|(_, rule, ..)| rule.mapping == Mapping::Datasets)
            && ExportPart::nearly_fits(file.name)
    }

    /// Whether a rule would take the object if the source had a `pgp` key.
    pub fn would_take_decrypted(&self, shard: &Shard, name: &str) -> bool {
        let file = self.file_name(name);
        file.needs_key() && self.route(shard, &format!("{}{}", file.folder, file.stem)).is_some()
    }

    /// The warning that the path of the object called `name` calls for under the rule with this index, if any.
    pub fn path_warning(&self, rule: usize, name: &str) -> Option<String> {
        let (file, router, rule) = (self.file_name(name), &self.routers[rule], &self.rules[rule]);
        let below = router.subfolder(rule, file.folder)?;
        let Some(glob) = &rule.path else {
            let first = partitions(below).next().filter(|_| rule.partitions.is_none())?;
            return Some(format!(
                "its folders have values, such as `{}=`, which are not loaded; set `partitions: true` to make them \
                 columns, or `partitions: false`",
                first.name
            ));
        };
        let path = spellings(below, &file).find(|path| glob.matches(path))?;
        let (taken, other) = glob.captures(&path).zip(glob.other_captures(&path))?;
        let (name, (taken, other)) =
            glob.names().iter().zip(taken.iter().zip(&other)).find(|(_, (a, b))| a != b)?;
        Some(format!(
            "`path` takes `{taken}` for `{{{name}}}`, and `{other}` fits too; if that was meant, spell out more of what \
             follows it"
        ))
    }

    pub fn excludes(&self, table: &TableKey) -> bool {
        self.exclude_tables
            .iter()
            .any(|name| name.to_lowercase().split_once('.') == Some((&table.schema, &table.name)))
    }

    /// Where the member at path `member` of the archive called `archive` goes. An archive belongs to the folder
    /// that it lies in, and the member's own name chooses the rule. A dataset's members stay in the dataset.
    pub fn member_target(&self, shard: &Shard, archive: &str, member: &str) -> Option<Target> {
        if is_scratch(member) {
            return None;
        }
        let (outer, inner) = (self.file_name(archive), self.file_name(member));
        let whole = Candidate { object: &outer, member: None, path: "", sheet: None };
        if let Some(dataset) = self.target(whole).filter(|target| target.export_part().is_some()) {
            return matches!(inner.extension.as_deref(), None | Some("csv" | "parquet")).then_some(dataset);
        }
        let path = member_path(&shard.path(archive), member);
        self.target(Candidate { member: Some(&inner), path: &path, ..whole })
            .filter(|target| target.export_part().is_none() && !self.excludes(&target.table))
    }

    /// Where a sheet goes of the workbook that is the object called `name`, or its `member` if that is not empty.
    pub fn sheet_target(&self, shard: &Shard, name: &str, member: &str, sheet: &str) -> Option<Target> {
        let (outer, inner) = (self.file_name(name), self.file_name(member));
        let (path, member) = (member_path(&shard.path(name), member), (!member.is_empty()).then_some(&inner));
        self.target(Candidate { object: &outer, member, path: &path, sheet: Some(sheet) })
            .filter(|target| !self.excludes(&target.table))
    }

    /// What is declared of the target's columns, by normalised name: the types that any rule of its table gives,
    /// and over those its own rule's entries.
    pub fn declared_columns(&self, target: &Target) -> HashMap<String, ColumnRule> {
        let mut declared: HashMap<_, ColumnRule> = HashMap::new();
        for (rule, router) in self.rules.iter().zip(&self.routers).rev() {
            if !rule.columns.is_empty() && router.shares_table(rule, &self.routers[target.rule], target) {
                declared.extend(rule.columns.iter().map(|(name, kind)| (normalise(name), (*kind).into())));
            }
        }
        for (name, column) in &self.rules[target.rule].column_rules {
            let shared = declared.get(&normalise(name)).and_then(|shared| shared.kind);
            declared.insert(normalise(name), ColumnRule { kind: column.kind.or(shared), ..column.clone() });
        }
        declared
    }

    /// The tables that the members of an archive may feed, as far as the rules alone tell.
    pub fn likely_tables(&self, archive: &str) -> Vec<TableKey> {
        let rules = self.rules_reaching(archive).into_iter();
        rules.flat_map(|index| self.routers[index].fixed_tables(&self.rules[index])).collect()
    }

    /// The indexes of the rules that may take members of the archive called `name`.
    pub fn rules_reaching(&self, name: &str) -> Vec<usize> {
        self.rules_opening(&self.file_name(name))
    }

    fn rules_opening(&self, archive: &FileName<'_>) -> Vec<usize> {
        let opening = self
            .rules_over(archive.folder)
            .filter(|(_, rule, router, below)| router.opens(rule, below, archive));
        opening.map(|(index, ..)| index).collect()
    }

    fn target(&self, candidate: Candidate<'_>) -> Option<Target> {
        self.rules_over(candidate.object.folder).find_map(|(index, rule, router, below)| {
            let Taken { mut table, format, path_columns } = router.take(rule, below, candidate)?;
            let named = (rule.mapping == Mapping::Datasets)
                .then(|| ExportPart::parse(candidate.file().name))
                .flatten();
            if named.is_some() {
                table.dataset = table.id();
            }
            let mut layout = self.layout_of(index);
            // A dataset has an order of its own, in which a changed file replaces its rows.
            layout.version &= named.is_none();
            let instalment = named.map(|(_, part)| part);
            Some(Target { rule: index, table, layout, instalment, format, path_columns })
        })
    }

    /// What the rule with this index asks of its tables.
    pub(crate) fn layout_of(&self, index: usize) -> Layout {
        let rule = &self.rules[index];
        Layout {
            key: rule.key.iter().map(|name| normalise(name)).collect(),
            order_by: rule.order_by.as_deref().map(normalise),
            single_file: rule.mapping == Mapping::Files,
            rescued: rule.on_type_conflict == OnTypeConflict::Rescue,
            deleted_at: self.marks_rows(index),
            ..self.layout_with(self.keeps_versions(rule))
        }
    }

    fn rules_over<'a>(
        &'a self,
        folder: &'a str,
    ) -> impl Iterator<Item = (usize, &'a Rule, &'a Router, &'a str)> {
        let rules = self.rules.iter().zip(&self.routers).enumerate();
        rules.filter_map(move |(index, (rule, router))| {
            Some((index, rule, router, router.subfolder(rule, folder)?))
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn pipeline(rules: &str) -> Pipeline {
        Pipeline::parse(&format!("name: t\nsource: {{type: local, path: .}}\nrules: {rules}")).unwrap()
    }

    fn key(pipeline: &Pipeline, name: &str) -> Option<TableKey> {
        Some(pipeline.route(&Shard::default(), name)?.target?.table)
    }

    fn tables(rules: &str, names: &[&str]) -> Vec<String> {
        let pipeline = pipeline(rules);
        let shown = |key: TableKey| format!("{}.{}", key.schema, key.name);
        names.iter().map(|name| key(&pipeline, name).map_or("-".to_owned(), shown)).collect()
    }

    #[test]
    fn a_folder_is_matched_whole() {
        let names = [
            "a/orders/x.CSV.gz",
            "a/orders_old/x.csv",
            "a/orders/deep/x.csv",
            "a/orders/x.txt",
            "a/orders/x",
        ];
        assert_eq!(tables("[{folder: /a/orders}]", &names), ["a_orders.orders_csv", "-", "-", "-", "-"]);
    }

    #[test]
    fn the_first_matching_rule_wins_and_groups_name_its_table() {
        let rules =
            r"[{mapping: pattern, pattern: 's_(\w+)\.dat', table: 'T $1_{type}'}, {no_extension: true}]";
        let names = ["s_east.dat.gz", "xs_east.dat", "S_east.dat", "s_east.csv", "bare.gz"];
        assert_eq!(tables(rules, &names), ["root.t_east_csv", "-", "-", "root.root_csv", "root.root_csv"]);
    }

    #[test]
    fn subfolders_and_files_name_their_tables() {
        let names = ["in/x.csv", "in/Q1 a/x.csv", "in/b/c/2 x.csv.gz"];
        assert_eq!(tables("[{folder: in, mapping: subfolders}]", &names), ["-", "in.q1_a_csv", "-"]);
        assert_eq!(
            tables("[{folder: in, mapping: subfolders, nested: true}]", &names),
            ["-", "in.q1_a_csv", "in.b_csv"]
        );
        assert_eq!(
            tables("[{folder: in, mapping: files, nested: true}]", &names),
            ["in.x", "in.q1_a_x", "in.b_c_2_x"]
        );
    }

    #[test]
    fn names_that_only_normalise_alike_are_different_tables() {
        let pipeline = pipeline(r"[{mapping: pattern, pattern: '(.+)_\d\.csv', table: 'Sales $1'}]");
        let [dash, dash_again, underscore] =
            ["a-b_1.csv", "a-b_2.csv", "a_b_1.csv"].map(|name| key(&pipeline, name).unwrap());
        assert_eq!(dash, dash_again);
        assert_eq!(dash.name, underscore.name);
        assert_ne!(dash.id(), underscore.id());
    }

    #[test]
    fn the_fingerprint_follows_reading_and_table_but_not_matching() {
        let fingerprint = |rules| pipeline(rules).route(&Shard::default(), "a.csv").unwrap().fingerprint;
        assert_eq!(fingerprint("[{}]"), fingerprint("[{folder: x}, {nested: true, header: true}]"));
        assert_eq!(fingerprint("[{columns: {a: text}}]"), fingerprint("[{columns: {a: {type: text}}}]"));
        assert_ne!(
            fingerprint("[{columns: {a: float}}]"),
            fingerprint("[{columns: {a: {type: float, strip: $}}}]")
        );
        assert_ne!(fingerprint("[{}]"), fingerprint("[{skip_bottom: 1}]"));
        assert_ne!(fingerprint("[{}]"), fingerprint("[{table: other}]"));
    }

    #[test]
    fn a_path_names_tables_and_takes_any_extension_only_for_one_format() {
        let names =
            ["acme/in/a.CSV.gz", "acme/in/a.dat", "acme/in/a.xlsx", "acme/in/a_draft.csv", "acme/out/a.csv"];
        let rule = |rest| {
            format!("[{{path: '{{p}}/in/*', exclude: '**/*_draft.*', table: '{{p}}_{{type}}'{rest}}}]")
        };
        assert_eq!(tables(&rule(""), &names), ["root.acme_csv", "root.acme_csv", "root.acme_csv", "-", "-"]);
        assert_eq!(
            tables(&rule(", format: [csv, xlsx]"), &names),
            ["root.acme_csv", "-", "root.acme_xlsx", "-", "-"]
        );
        assert_eq!(
            tables("[{path: '*.csv'}]", &["A.CSV", "a.csv.gz", "b/a.csv"]),
            ["root.root_csv", "root.root_csv", "-"]
        );
    }

    #[test]
    fn a_path_may_name_an_archive_or_its_members() {
        let takes = |path: &str, member| {
            let pipeline = pipeline(&format!("[{{path: '{path}'}}]"));
            let target = pipeline.member_target(&Shard::default(), "acme/a.zip", member);
            pipeline.route(&Shard::default(), "acme/a.zip").and(target).is_some()
        };
        assert!(takes("{p}/*.zip", "in/b.csv") && takes("{p}/b.*", "in/b.dat"));
        assert!(
            !takes("{p}/*.zip", "readme.txt") && !takes("{p}/c.*", "b.csv") && !takes("{p}/in/*", "b.csv")
        );
    }

    #[test]
    fn a_key_changes_the_fingerprints_of_only_the_files_that_it_affects() {
        let base = "nested: true, table: t";
        for (keys, affected) in [
            ("format: [csv, xlsx], sheets: all", ""),
            ("path: '**', exclude: x", ""),
            (
                "max_rejected: 1, append_only: true, ready_when: _OK, deleted_files: remove, max_deleted: 5%",
                "",
            ),
            ("updated_files: replace", ""),
            ("partitions: true", "y=1/a.csv"),
            ("path: '{,{p}/}*'", "a.csv y=1/a.csv"),
            ("where: a > 1", "a.csv y=1/a.csv"),
            ("updated_files: keep_every_version", "a.csv y=1/a.csv"),
        ] {
            let [before, after] =
                [format!("[{{{base}}}]"), format!("[{{{base}, {keys}}}]")].map(|it| pipeline(&it));
            let fingerprint =
                |pipeline: &Pipeline, name| pipeline.route(&Shard::default(), name).unwrap().fingerprint;
            let changed = ["a.csv", "y=1/a.csv"]
                .into_iter()
                .filter(|name| fingerprint(&before, name) != fingerprint(&after, name));
            assert_eq!(changed.collect::<Vec<_>>().join(" "), affected, "{keys}");
        }
    }
}
