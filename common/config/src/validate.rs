//! Checks the routing keys of rules, and parses them into routers.

use std::collections::HashMap;

use blobsluice_model::digest::digest;
use serde::Serialize;
use serde_json::{Map, Value};

use crate::mistake::Mistake;
use crate::router::Router;
use crate::rule::{Mapping, Rule};
use crate::table_name::NameTemplate;

const PLACEHOLDERS: &str = "use text, `{dir}`, `{type}` and `$1` to `$9`";

/// `shared` stands for the pipeline's own keys that change how every file is read.
pub fn routers(rules: &[Rule], shared: &str) -> Result<Vec<Router>, Mistake> {
    if rules.is_empty() {
        return Err(Mistake::new(
            "rules",
            "there is no rule",
            "add one: `- {}` loads the CSV files at the top level",
        ));
    }
    let checked = rules.iter().enumerate().map(|(index, rule)| {
        router(rule, shared).map_err(|mistake| mistake.under(&format!("rules[{index}]")))
    });
    let routers = checked.collect::<Result<Vec<_>, _>>()?;
    refuse_colliding_defaults(rules, &routers)?;
    Ok(routers)
}

/// The keys that differ from their defaults, so that a key added by a later release changes no digest.
fn set_keys<T: Serialize + Default>(settings: &T) -> Map<String, Value> {
    let as_map = |settings: &T| match serde_json::to_value(settings) {
        Ok(Value::Object(map)) => map,
        _ => unreachable!("settings are structs with text keys"),
    };
    let (mut keys, defaults) = (as_map(settings), as_map(&T::default()));
    keys.retain(|key, value| defaults.get(key) != Some(value));
    keys.sort_keys();
    keys
}

fn router(rule: &Rule, shared: &str) -> Result<Router, Mistake> {
    rule.validate_reading()?;
    check_mapping(rule)?;
    let path = rule.folder.trim_start_matches("./").trim_matches('/');
    let path = if path == "." { "" } else { path };
    if path.split('/').any(|part| part == "." || part == "..") {
        return Err(Mistake::new(
            "folder",
            "a folder cannot have `.` or `..` in it",
            "give its path in the source",
        ));
    }
    let schema = match &rule.schema {
        Some(schema) => name_template(rule, "schema", schema)?,
        None => NameTemplate::literal(if path.is_empty() { "root" } else { path }),
    };
    let usual = if rule.mapping == Mapping::Datasets { "{dataset}" } else { "{dir}_{type}" };
    let table = rule.table.as_deref().unwrap_or(usual);
    let table = (rule.mapping != Mapping::Files).then(|| name_template(rule, "table", table)).transpose()?;

    let mut keys = set_keys(rule);
    let keys_digest = |keys: &Map<String, Value>| digest([shared, &Value::from(keys.clone()).to_string()]);
    let whole = keys_digest(&keys);
    keys.retain(|key, _| !Rule::ROUTING_KEYS.contains(&key.as_str()));
    let folder = if path.is_empty() { String::new() } else { format!("{path}/") };
    Ok(Router { folder, schema, table, reading: keys_digest(&keys), whole })
}

fn check_mapping(rule: &Rule) -> Result<(), Mistake> {
    match (rule.mapping, &rule.pattern, &rule.table) {
        (Mapping::Pattern, None, _) => {
            Err(Mistake::new("mapping", "`mapping: pattern` has no `pattern`", "add one"))
        }
        (mapping, Some(_), _) if mapping != Mapping::Pattern => {
            Err(Mistake::new("pattern", "this rule's mapping uses no pattern", "add `mapping: pattern`"))
        }
        (Mapping::Files, _, Some(_)) => Err(Mistake::new(
            "table",
            "under `mapping: files` each file names its own table",
            "remove `table`, or use `mapping: pattern` with `$1` in it",
        )),
        _ => Ok(()),
    }
}

fn name_template(rule: &Rule, key: &str, written: &str) -> Result<NameTemplate, Mistake> {
    if rule.mapping == Mapping::Datasets {
        let template = NameTemplate::parse(&written.replace("{dataset}", "$1"));
        return template.map_err(|cause| Mistake::new(key, cause, "use text, `{dir}` and `{dataset}`"));
    }
    let template = NameTemplate::parse(written).map_err(|cause| Mistake::new(key, cause, PLACEHOLDERS))?;
    let (used, groups) =
        (template.highest_group(), rule.pattern.as_ref().map_or(0, |pattern| pattern.groups()));
    if used > groups {
        let cause = format!("`${used}` needs a `pattern` with that many groups, and this rule has {groups}");
        return Err(Mistake::new(key, cause, "put brackets around the part of the name to use"));
    }
    Ok(template)
}

fn refuse_colliding_defaults(rules: &[Rule], routers: &[Router]) -> Result<(), Mistake> {
    let mut first_users: HashMap<(String, String), usize> = HashMap::new();
    for (index, (rule, router)) in rules.iter().zip(routers).enumerate() {
        let Some(table) = router.fixed_table(rule) else { continue };
        let first = *first_users.entry((table.schema.clone(), table.name.clone())).or_insert(index);
        if first != index && (rule.table.is_none() || rules[first].table.is_none()) {
            return Err(Mistake::new(
                format!("rules[{index}]"),
                format!("this rule and rules[{first}] would both feed {}.{}", table.schema, table.name),
                "give one of them another `table`, or name the same `table` in both to share it",
            ));
        }
    }
    Ok(())
}
