//! Checks rules against the rest of their pipeline, and against other rules that feed the same table.

use std::collections::HashMap;

use blobsluice_model::names::normalise;

use crate::mistake::Mistake;
use crate::pipeline::Pipeline;
use crate::pipeline_file::Compression;
use crate::policies::DeletedFiles;
use crate::rule::Rule;
use crate::shaping::OtherColumns;
use crate::source::{Include, Source};

impl Pipeline {
    pub(crate) fn check_consistency(&self) -> Result<(), Mistake> {
        if self.decrypts() && self.compression == Compression::None {
            return Err(Mistake::new(
                "compression",
                "a source has `pgp`, and under `none` no file is opened",
                "remove one",
            ));
        }
        let mut rules_by_table: HashMap<_, Vec<usize>> = HashMap::new();
        for (index, (rule, router)) in self.rules.iter().zip(&self.routers).enumerate() {
            let under_rule = |mistake: Mistake| mistake.under(&format!("rules[{index}]"));
            check_needs(self, index).map_err(under_rule)?;
            for table in router.shared_names(rule) {
                let earlier = rules_by_table.entry(table).or_default();
                earlier.iter().try_for_each(|other| check_alike(self, index, *other)).map_err(under_rule)?;
                earlier.push(index);
            }
        }
        Ok(())
    }
}

fn check_needs(pipeline: &Pipeline, index: usize) -> Result<(), Mistake> {
    let rule = &pipeline.rules[index];
    if let Some(name) = rule.masked_columns().next().filter(|_| !pipeline.has_mask_key()) {
        let remedy = "add `mask_key: ${NAME}` at the top, for a variable that holds a long random text";
        return Err(Mistake::new(format!("columns.{name}.mask"), "the pipeline has no `mask_key`", remedy));
    }
    let has_versions =
        |source: &Source| source.includes(Include::Versions) || source.includes(Include::Snapshots);
    if rule.ready_when.is_some() && pipeline.sources.values().any(has_versions) {
        let cause = "a source includes versions or snapshots, which belong to no one state of a folder";
        return Err(Mistake::new("ready_when", cause, "remove this key, or those from `include`"));
    }
    if rule.max_deleted.is_some() && pipeline.deleted_files_of(index) == DeletedFiles::Keep {
        let cause = "the rows of deleted files are kept, so there is nothing to hold back";
        return Err(Mistake::new("max_deleted", cause, "set `deleted_files: remove`, or remove this key"));
    }
    check_expect(rule).map_err(|mistake| mistake.under("expect"))
}

fn check_expect(rule: &Rule) -> Result<(), Mistake> {
    let Some(expect) = &rule.expect else { return Ok(()) };
    if expect.every.is_zero() {
        return Err(Mistake::new("every", "every file would be late", "use a time such as `26h`"));
    }
    let Some(per) = expect.per.as_deref().map(normalise) else { return Ok(()) };
    let is_captured = rule.path.iter().flat_map(|glob| glob.names()).any(|name| normalise(name) == per);
    if !is_captured && rule.partitions != Some(true) {
        let remedy = format!("capture it in `path` as `{{{per}}}`, or set `partitions: true`");
        return Err(Mistake::new("per", format!("`{per}` is no column from the files' paths"), remedy));
    }
    if rule.column_for(&per).is_some_and(|(_, column)| column.is_withheld()) {
        let cause = format!("`{per}` is masked or dropped, and alerts would name its values");
        return Err(Mistake::new("per", cause, "use another column, or remove this key"));
    }
    Ok(())
}

fn check_alike(pipeline: &Pipeline, index: usize, other_index: usize) -> Result<(), Mistake> {
    let (rule, other) = (&pipeline.rules[index], &pipeline.rules[other_index]);
    let differs = |key: &str, what: &str| {
        let cause = format!("rules[{other_index}] feeds the same table, and the two differ in {what}");
        Err(Mistake::new(key, cause, "make them alike, or give one another `table`"))
    };
    let order = |rule: &Rule| rule.order_by.as_deref().map(normalise);
    if order(rule) != order(other) {
        return differs("order_by", "`order_by`");
    }
    if pipeline.keeps_versions(rule) != pipeline.keeps_versions(other) {
        return differs("updated_files", "`updated_files`");
    }
    let masked_in_one =
        |a: &'_ Rule, b: &Rule| a.masked_columns().find(|name| stores_clear(b, name)).cloned();
    match masked_in_one(rule, other).or_else(|| masked_in_one(other, rule)) {
        Some(name) => differs("columns", &format!("whether `{name}` is masked")),
        None => Ok(()),
    }
}

fn stores_clear(rule: &Rule, name: &str) -> bool {
    match rule.column_rules.iter().find(|(declared, _)| normalise(declared) == normalise(name)) {
        Some((_, column)) => !column.is_withheld(),
        None => rule.other_columns == OtherColumns::Keep,
    }
}
