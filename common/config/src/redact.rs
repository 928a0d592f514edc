//! A pipeline's text without the secrets that were written out in it.

use serde_json::Value;

use crate::{Mistake, Pipeline, yaml};

/// Every key whose value is a [`crate::Secret`]. None of a source's, destination's or trigger's other keys has
/// one of these names.
const SECRET_KEYS: [&str; 14] = [
    "certificate",
    "connection_string",
    "external_id",
    "key",
    "passphrase",
    "password",
    "previous_key",
    "private_key",
    "secret",
    "secret_access_key",
    "session_token",
    "token",
    "url",
    "value",
];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Part {
    /// With the triggers.
    Sources,
    Destination,
}

/// As JSON, which is YAML too. Each secret in the `hidden` parts becomes a `${...}` named after its place.
pub fn redacted(text: &str, hidden: &[Part]) -> Result<String, Mistake> {
    let mut tree: Value = yaml::read(text)?;
    let parts = [
        ("source", Part::Sources),
        ("sources", Part::Sources),
        ("triggers", Part::Sources),
        ("destination", Part::Destination),
    ];
    for (name, _) in parts.into_iter().filter(|(_, part)| hidden.contains(part)) {
        tree.get_mut(name).into_iter().for_each(|part| hide(part, name, "BLOBSLUICE_VAR"));
    }
    let redacted = format!("{tree:#}");
    // Read without its types, `007` is the number 7.
    if Pipeline::parse(&redacted)
        .is_ok_and(|again| Pipeline::parse(text).is_ok_and(|first| first.settings() == again.settings()))
    {
        return Ok(redacted);
    }
    Err(Mistake::new(
        "rules",
        "some text here could be taken for a number, a boolean or null",
        "put it in quotes",
    ))
}

fn hide(value: &mut Value, key: &str, parent: &str) {
    let place = format!("{parent}_{}", key.to_ascii_uppercase().replace('-', "_"));
    match value {
        Value::Object(map) => map.iter_mut().for_each(|(key, value)| hide(value, key, &place)),
        Value::Array(items) => {
            items.iter_mut().enumerate().for_each(|(index, item)| hide(item, &index.to_string(), &place))
        }
        Value::String(text)
            if text
                .strip_prefix("${")
                .is_some_and(|rest| rest.find('}').is_some_and(|end| end + 1 == rest.len())) => {}
        Value::Null => {}
        _ if SECRET_KEYS.contains(&key) => *value = format!("${{{place}}}").into(),
        _ => {}
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_hidden_parts_lose_their_secrets() {
        let text = "{name: t, destination: {url: 'postgres://u:one@db/x'}, rules: [{key: [id]}], \
            source: {type: azure, account: a, container: c, auth: {type: access_key, key: two}}, \
            triggers: [{type: event_grid, key: three, previous_key: '${OLD}'}]}";
        let kept = |hidden: &[Part]| {
            ["one", "two", "three", "${OLD}", "\"id\""]
                .map(|word| redacted(text, hidden).unwrap().contains(word))
        };
        assert_eq!(kept(&[Part::Sources]), [true, false, false, true, true]);
        assert_eq!(kept(&[Part::Destination]), [false, true, true, true, true]);
    }
}
