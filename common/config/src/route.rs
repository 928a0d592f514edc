//! Which rule takes a file, and which table it feeds.

use std::collections::HashMap;
use std::time::Duration;

use blobsluice_model::digest::digest;
use blobsluice_model::file::{FileId, FileVersion, ObjectName, Shard};
use blobsluice_model::names::normalise;
use blobsluice_model::storage::Scope;
use blobsluice_model::table::{Layout, TableKey};

use crate::column::ColumnRule;
use crate::dataset::ExportPart;
use crate::filename::FileName;
use crate::pipeline::Pipeline;
use crate::pipeline_file::Compression;
use crate::router::{Router, Target};
use crate::rule::{Format, Mapping, Rule};
use crate::scratch::{delta_log_in, is_scratch, is_scratch_folder, is_scratch_name};
use crate::typing::OnTypeConflict;

/// What becomes of an object that the pipeline takes.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Route {
    /// `None` for an archive, whose members each find their own rule: see [`Pipeline::member_target`].
    pub target: Option<Target>,
    /// Stands for all the settings that decide the file's rows. When it changes, the file is loaded again.
    pub fingerprint: String,
    pub settle: Duration,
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
        FileName::parse(path, self.compression == Compression::Auto)
    }

    /// `None` when no rule takes the object called `name`.
    pub fn route(&self, shard: &Shard, name: &str) -> Option<Route> {
        let file = Some(self.file_name(name)).filter(|file| !is_scratch_name(file.name))?;
        let columns = self.shared_layout().flags();
        let target = self.target(file.folder, &file, &shard.path(name));
        let takes_whole = |target: &Target| {
            self.rules[target.rule].format == Format::Blob || target.export_part().is_some()
        };
        if file.archive.is_some() && !target.as_ref().is_some_and(takes_whole) {
            let rules: Vec<_> = self
                .rules_over(file.folder)
                .filter(|(_, rule, ..)| rule.mapping != Mapping::Datasets)
                .collect();
            let settle = rules.iter().map(|(_, rule, ..)| rule.settle()).max()?;
            let settings = rules.iter().map(|(_, _, router, _)| router.whole.as_bytes());
            let excluded = self.exclude_tables.iter().map(String::as_bytes);
            return Some(Route {
                target: None,
                fingerprint: digest(settings.chain(excluded).chain([&columns[..]])),
                settle,
            });
        }
        let target = target.filter(|target| !self.excludes(&target.table))?;
        let reading = self.routers[target.rule].reading.as_bytes();
        let fingerprint = digest([reading, target.table.id().as_bytes(), &columns]);
        Some(Route { settle: self.rules[target.rule].settle(), target: Some(target), fingerprint })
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
        if let Some(dataset) =
            self.target(outer.folder, &outer, "").filter(|target| target.export_part().is_some())
        {
            return matches!(inner.extension.as_deref(), None | Some("csv" | "parquet")).then_some(dataset);
        }
        let path = blobsluice_model::file::member_path(&shard.path(archive), member);
        self.target(outer.folder, &inner, &path)
            .filter(|target| target.export_part().is_none() && !self.excludes(&target.table))
    }

    /// What is declared of the target's columns, by normalised name: the types that any rule of its table gives,
    /// and over those its own rule's entries.
    pub fn declared_columns(&self, target: &Target) -> HashMap<String, ColumnRule> {
        let mut declared = HashMap::new();
        for (rule, router) in self.rules.iter().zip(&self.routers).rev() {
            if !rule.columns.is_empty() && router.shares_table(rule, &self.routers[target.rule], target) {
                declared.extend(rule.columns.iter().map(|(name, kind)| (normalise(name), (*kind).into())));
            }
        }
        let own = &self.rules[target.rule].column_rules;
        declared.extend(own.iter().map(|(name, column)| (normalise(name), column.clone())));
        declared
    }

    /// The tables that the members of an archive may feed, as far as the rules alone tell.
    pub fn likely_tables(&self, archive: &str) -> Vec<TableKey> {
        let rules = self.rules_over(self.file_name(archive).folder);
        rules.filter_map(|(_, rule, router, _)| router.fixed_table(rule)).collect()
    }

    /// The indexes of the rules that reach the folder of the object called `name`.
    pub fn rules_reaching(&self, name: &str) -> Vec<usize> {
        self.rules_over(self.file_name(name).folder).map(|(index, ..)| index).collect()
    }

    /// The parts of a shard to list. They cover every rule's files, and none overlaps another.
    pub fn scopes(&self) -> Vec<Scope> {
        let scope = |(rule, router): (&Rule, &Router)| Scope {
            folder: router.folder.clone(),
            nested: rule.nested || rule.mapping == Mapping::Subfolders,
        };
        let mut wanted: Vec<Scope> = self.rules.iter().zip(&self.routers).map(scope).collect();
        // A Delta table looks like any folder of Parquet files, but for its log.
        for (rule, router) in self.rules.iter().zip(&self.routers) {
            if rule.format == Format::Parquet {
                wanted.push(Scope { folder: delta_log_in(&router.folder), nested: false });
            }
        }
        wanted.sort_by(|a, b| (&a.folder, !a.nested).cmp(&(&b.folder, !b.nested)));
        wanted.dedup_by(|next, kept| {
            next.folder == kept.folder || (kept.nested && next.folder.starts_with(&kept.folder))
        });
        wanted
    }

    fn target(&self, folder: &str, file: &FileName<'_>, path: &str) -> Option<Target> {
        self.rules_over(folder).find_map(|(index, rule, router, below)| {
            let mut table = router.table(rule, below, file, path)?;
            let named = (rule.mapping == Mapping::Datasets).then(|| ExportPart::parse(file.name)).flatten();
            if named.is_some() {
                table.dataset = table.id();
            }
            let layout = Layout {
                // A dataset has an order of its own, in which a changed file replaces its rows.
                version: named.is_none() && self.shared_layout().version,
                key: rule.key.iter().map(|name| normalise(name)).collect(),
                single_file: rule.mapping == Mapping::Files,
                rescued: rule.on_type_conflict == OnTypeConflict::Rescue,
                ..self.shared_layout()
            };
            Some(Target { rule: index, table, layout, instalment: named.map(|(_, part)| part) })
        })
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
    fn scopes_do_not_overlap() {
        let pipeline = pipeline(
            "[{}, {format: tsv}, {folder: a/b}, {folder: a}, {folder: a, nested: true, table: n}, {folder: a-x}]",
        );
        let scopes: Vec<_> =
            pipeline.scopes().into_iter().map(|scope| (scope.folder, scope.nested)).collect();
        assert_eq!(scopes, [(String::new(), false), ("a-x/".to_owned(), false), ("a/".to_owned(), true)]);
    }
}
