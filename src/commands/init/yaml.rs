//! Prints the pipeline. No YAML library writes comments.

use blobsluice_config::{DestinationKind, LakeUrl, escape_references};
use serde_json::Value;

use crate::log::escape_controls;
use crate::suggest::Rule;

/// `--to`, with a reference for its password, and a path that holds wherever the file is saved.
pub fn destination(url: &str) -> String {
    if let Some(path) = url.strip_prefix("sqlite:").filter(|path| !path.starts_with('/')) {
        let path = std::path::absolute(path).unwrap_or_else(|_| path.into());
        return escape_references(&format!("sqlite:{}", path.display()));
    }
    match LakeUrl::parse(url) {
        Ok(LakeUrl::Folder(path)) => {
            return escape_references(&format!(
                "delta:{}",
                std::path::absolute(&path).unwrap_or(path).display()
            ));
        }
        Ok(_) => return escape_references(url),
        Err(_) => {}
    }
    let url = escape_references(url);
    let Some((scheme, rest)) = url.split_once("://") else { return url };
    let is_mysql = DestinationKind::of_url(&url) == Some(DestinationKind::MySql);
    let password = if is_mysql { "${MYSQL_PWD}" } else { "${PGPASSWORD}" };
    // A password may hold `?` or `/` unescaped, so everything up to the last `@` counts as its.
    let (user, rest) = match rest.rsplit_once('@') {
        Some((account, rest)) => match account.split_once(':') {
            Some((user, _)) => (format!("{user}:{password}@"), rest),
            None => (format!("{account}@"), rest),
        },
        None => (String::new(), rest),
    };
    let hidden = |option: &str| match option.split_once('=') {
        Some((name, _)) if name.ends_with("password") => format!("{name}=${{PG{}}}", name.to_uppercase()),
        _ => option.to_owned(),
    };
    match rest.split_once('?') {
        Some((place, options)) => format!(
            "{scheme}://{user}{place}?{}",
            options.split('&').map(hidden).collect::<Vec<_>>().join("&")
        ),
        None => format!("{scheme}://{user}{rest}"),
    }
}

pub fn pipeline(name: &str, source: &Value, destination: &str, rules: &[Rule], notes: &[String]) -> String {
    let mut lines = vec![
        "# `blobsluice check FILE` shows what this would load, and `blobsluice sync FILE` loads it."
            .to_owned(),
        format!("name: {name}  # The name that `sync --from` uses. Change it only before the first sync."),
        "source:".to_owned(),
    ];
    let keys = source.as_object().into_iter().flatten().filter(|(_, value)| !value.is_null());
    lines.extend(keys.map(|(key, value)| format!("  {key}: {}", inline(value))));
    lines.extend(["destination:".to_owned(), format!("  url: {}", inline(&destination.into()))]);
    if rules.iter().flat_map(|rule| &rule.suggestions).any(|(_, column, _)| column.get("mask").is_some()) {
        lines.push(
            "# mask_key: ${BLOBSLUICE_VAR_MASK_KEY}  # A long random text, which masks hash values under."
                .to_owned(),
        );
    }
    lines.push("rules:".to_owned());
    rules.iter().for_each(|rule| lines.extend(rule_lines(rule)));
    lines.extend(notes.iter().map(|note| comment(note)));
    lines.join("\n") + "\n"
}

fn rule_lines(rule: &Rule) -> Vec<String> {
    let explained = |line: String, why: &str| if why.is_empty() { line } else { format!("{line}  # {why}") };
    let mut keys: Vec<_> = rule
        .keys
        .iter()
        .map(|(key, value, why)| explained(format!("{key}: {}", inline(value)), why))
        .collect();
    if keys.is_empty() {
        keys.push("format: csv".to_owned());
    }
    let entry = |name: &String, column| format!("  {}: {}", inline(&name.as_str().into()), inline(column));
    let suggested = rule.suggestions.iter().map(|(name, column, why)| explained(entry(name, column), why));
    if !rule.columns.is_empty() {
        keys.push("columns:".to_owned());
        keys.extend(rule.columns.iter().map(|(name, column)| entry(name, column)));
        keys.extend(suggested.map(|line| format!("  # {}", line.trim_start())));
    } else if !rule.suggestions.is_empty() {
        keys.push("# columns:".to_owned());
        keys.extend(suggested.map(|line| format!("# {line}")));
    }
    keys.extend(rule.doubts.iter().map(|doubt| comment(doubt)));
    let indented = keys
        .into_iter()
        .enumerate()
        .map(|(index, key)| format!("  {} {key}", if index == 0 { '-' } else { ' ' }));
    [format!("  {}", comment(&rule.about))].into_iter().chain(indented).collect()
}

/// YAML also ends a line at Unicode's separators.
fn comment(text: &str) -> String {
    format!(
        "# {}",
        escape_controls(text).replace(['\u{2028}', '\u{2029}', '\u{feff}', '\u{fffe}', '\u{ffff}'], " ")
    )
}

/// Text is quoted as JSON does it, unless it is plainly a word.
fn inline(value: &Value) -> String {
    let is_word = |text: &str| {
        text.starts_with(|it: char| it.is_ascii_alphabetic() || it == '_' || it == '/')
            && text.chars().all(|it| it.is_ascii_alphanumeric() || "_-/.".contains(it))
            && !["y", "n", "yes", "no", "on", "off", "true", "false", "null", "nan", "inf", "infinity"]
                .contains(&text.to_lowercase().as_str())
    };
    match value {
        Value::String(text) if is_word(text) => text.clone(),
        Value::Array(items) => format!("[{}]", items.iter().map(inline).collect::<Vec<_>>().join(", ")),
        Value::Object(keys) => format!(
            "{{{}}}",
            keys.iter().map(|(key, it)| format!("{key}: {}", inline(it))).collect::<Vec<_>>().join(", ")
        ),
        other => other.to_string(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_password_becomes_a_reference() {
        for (url, shown) in [
            ("postgres://u:p@ss?w/rd@db:5432/x", "postgres://u:${PGPASSWORD}@db:5432/x"),
            (
                "postgres://u@db:5432/x?password=p&sslmode=require",
                "postgres://u@db:5432/x?password=${PGPASSWORD}&sslmode=require",
            ),
            ("mysql://u:p@db/x?ssl-mode=required", "mysql://u:${MYSQL_PWD}@db/x?ssl-mode=required"),
            ("delta:s3://b/a:b@c", "delta:s3://b/a:b@c"),
            ("sqlite:/a/${b}.db", "sqlite:/a/$${b}.db"),
        ] {
            assert_eq!(destination(url), shown);
        }
    }
}
