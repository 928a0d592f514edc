//! `${VAR}` in the names of a pipeline, its schemas and its tables. Nodes must agree on these, so unlike a secret they
//! are resolved once, by the command that reads the file.

use serde_json::Value;

use crate::mistake::Mistake;
use crate::pipeline::Pipeline;
use crate::pipeline_file::PipelineFile;
use crate::redact::require_same_reading;
use crate::yaml;

/// The pipeline, and its text with the variables in its names resolved. Text that has none stays as it is.
pub fn with_variables(
    text: &str,
    look_up: impl Fn(&str) -> Option<String>,
) -> Result<(Pipeline, String), Mistake> {
    let mut file: PipelineFile = yaml::read(text)?;
    let mut names = vec![("name".to_owned(), &mut file.name)];
    for (index, rule) in file.rules.iter_mut().enumerate() {
        names.extend(rule.schema.as_mut().map(|name| (format!("rules[{index}].schema"), name)));
        names.extend(rule.table.as_mut().map(|name| (format!("rules[{index}].table"), name)));
    }
    let excluded = file.exclude_tables.iter_mut().enumerate();
    names.extend(excluded.map(|(index, name)| (format!("exclude_tables[{index}]"), name)));

    let mut resolved = Vec::new();
    for (key, name) in names.into_iter().filter(|(_, name)| name.contains("${")) {
        *name = expand(name, &key, &look_up).map_err(|mistake| yaml::locate(mistake, text))?;
        resolved.push((key, name.clone()));
    }
    let pipeline = Pipeline::of_file(file, text)?;
    if resolved.is_empty() {
        return Ok((pipeline, text.to_owned()));
    }
    let mut tree: Value = yaml::read(text)?;
    for (key, name) in resolved {
        let pointer = format!("/{}", key.replace(['[', '.'], "/").replace(']', ""));
        tree.pointer_mut(&pointer).into_iter().for_each(|value| *value = name.as_str().into());
    }
    let rewritten = format!("{tree:#}");
    require_same_reading(&pipeline, &rewritten).map_err(|mistake| yaml::locate(mistake, text))?;
    Ok((pipeline, rewritten))
}

fn expand(written: &str, key: &str, look_up: impl Fn(&str) -> Option<String>) -> Result<String, Mistake> {
    let (mut expanded, mut rest) = (String::new(), written);
    while let Some((before, after)) = rest.split_once("${") {
        let is_plain =
            |name: &str| !name.is_empty() && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
        let Some((variable, after)) = after.split_once('}').filter(|(name, _)| is_plain(name)) else {
            return Err(Mistake::new(key, "a `${` here starts no variable", "write `${NAME}`"));
        };
        let Some(value) = look_up(variable) else {
            return Err(Mistake::new(key, format!("the variable {variable} is not set"), "set it"));
        };
        if value.contains(['$', '{']) {
            let cause =
                format!("the variable {variable} holds a `$` or a `{{`, which would start a placeholder");
            return Err(Mistake::new(key, cause, "give it letters, digits and `_`"));
        }
        expanded.extend([before, &value]);
        rest = after;
    }
    Ok(expanded + rest)
}
