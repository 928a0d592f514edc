//! Which rules feed a table that exists.

use blobsluice_model::file::{FileId, MEMBER_SEPARATOR};
use blobsluice_model::ledger::LedgerEntry;
use blobsluice_model::table::{Demand, Field, Needs, Table};

use crate::pipeline::Pipeline;
use crate::router::Target;

impl Pipeline {
    /// Where the rules now send those parts of a file that have rows in the table with this id.
    pub fn targets_feeding(&self, file: &FileId, entry: &LedgerEntry, table_id: &str) -> Vec<Target> {
        let Some((shard, object, route)) = self.locate(file) else { return Vec::new() };
        let name = &object.name;
        let target = |member: &str| match (&route.target, member.rsplit_once(MEMBER_SEPARATOR)) {
            (Some(target), _) if member.is_empty() || target.export_part().is_some() => Some(target.clone()),
            (Some(_), _) => self.sheet_target(&shard, name, "", member),
            (None, Some((workbook, sheet))) => self.sheet_target(&shard, name, workbook, sheet),
            (None, None) => self.member_target(&shard, name, member),
        };
        entry
            .contents
            .fed
            .iter()
            .filter(|fed| fed.table == table_id)
            .filter_map(|fed| target(&fed.member))
            .collect()
    }

    /// What any file of the target will need of the table, whatever it holds: the rule's key and declared types.
    pub fn declared_needs(&self, target: &Target, table: &Table) -> Needs {
        let stored =
            self.declared_columns(target).into_iter().filter(|(_, declared)| !declared.is_withheld());
        let fields = stored.filter_map(|(name, declared)| {
            Some(Field { name, kind: declared.kind?.into(), demand: Demand::Exactly, beyond_float: false })
        });
        Needs { key: table.key.clone(), layout: target.layout.clone(), headers: vec![fields.collect()] }
    }

    /// A target for each table that a rule feeds whatever its files are called. It has no path columns.
    pub fn fixed_targets(&self) -> Vec<Target> {
        let mut targets = Vec::new();
        for (index, (rule, router)) in self.rules.iter().zip(&self.routers).enumerate() {
            targets.extend(router.fixed_tables(rule).into_iter().map(|table| Target {
                rule: index,
                table,
                layout: self.layout_of(index),
                instalment: None,
                format: rule.format,
                path_columns: Vec::new(),
            }));
        }
        targets
    }
}
