//! A pipeline's text without the secrets that were written out in it.

use std::collections::HashMap;

use serde_json::Value;

use crate::lake_url::LakeUrl;
use crate::mistake::Mistake;
use crate::pipeline::Pipeline;
use crate::yaml;

/// Every key whose value is a [`crate::Secret`]. None of a source's, destination's or trigger's other keys has
/// one of these names.
const SECRET_KEYS: [&str; 16] = [
    "certificate",
    "connection_string",
    "external_id",
    "key",
    "ledger",
    "mask_key",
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
pub enum Section {
    /// The sources, the triggers, `notify` and `mask_key`.
    Sources,
    Destination,
}

impl Section {
    pub const ALL: [Self; 2] = [Self::Sources, Self::Destination];
}

const SECTIONS: [(&str, Section); 6] = [
    ("notify", Section::Sources),
    ("mask_key", Section::Sources),
    ("source", Section::Sources),
    ("sources", Section::Sources),
    ("triggers", Section::Sources),
    ("destination", Section::Destination),
];

/// The keys that say where a secret is sent.
const ADDRESS_KEYS: [&str; 7] =
    ["account", "authority_host", "brokers", "endpoint", "host", "sts_endpoint", "storage_address"];

/// The pipeline as YAML, with a `${...}` instead of each secret.
pub fn shown(text: &str) -> Result<String, Mistake> {
    let tree: Value = yaml::read(&redacted(text, &Section::ALL)?)?;
    serde_saphyr::to_string(&tree)
        .map_err(|error| Mistake::new("", error.to_string(), "please report this as a bug"))
}

/// The text of `draft`, in which each reference that [`redacted`] made of a secret in `originals` is that secret again.
pub fn restored(
    mut draft: Value,
    originals: impl IntoIterator<Item = impl AsRef<str>>,
) -> Result<String, Mistake> {
    for text in originals {
        let (whole, hidden) =
            (yaml::read(text.as_ref())?, yaml::read(&redacted(text.as_ref(), &Section::ALL)?)?);
        let mut secrets = HashMap::new();
        pair_up(&hidden, &whole, Vec::new(), &mut secrets);
        restore(&mut draft, "", Vec::new(), &secrets)?;
    }
    Ok(format!("{draft:#}"))
}

/// For each `${...}` that stands for a secret: that secret, and the addresses in the same section.
type Secrets<'a> = HashMap<&'a str, (&'a Value, Vec<String>)>;

fn with_addresses(mut above: Vec<String>, value: &Value) -> Vec<String> {
    above.extend(ADDRESS_KEYS.iter().filter_map(|key| Some(format!("{key} {}", value.get(key)?))));
    above
}

fn pair_up<'a>(hidden: &'a Value, whole: &'a Value, addresses: Vec<String>, secrets: &mut Secrets<'a>) {
    let addresses = with_addresses(addresses, whole);
    match hidden {
        Value::Object(map) => {
            map.iter().for_each(|(key, it)| pair_up(it, &whole[key], addresses.clone(), secrets))
        }
        Value::Array(items) => {
            items.iter().enumerate().for_each(|(at, it)| pair_up(it, &whole[at], addresses.clone(), secrets))
        }
        Value::String(reference) if hidden != whole => drop(secrets.insert(reference, (whole, addresses))),
        _ => {}
    }
}

/// Puts a secret back only under a secret's key, and beside the same addresses. Otherwise a draft could have it
/// shown, or sent to another server.
fn restore(
    value: &mut Value,
    path: &str,
    addresses: Vec<String>,
    secrets: &Secrets<'_>,
) -> Result<(), Mistake> {
    let addresses = with_addresses(addresses, value);
    let key = path.rsplit('.').next().unwrap_or_default();
    let is_secret = SECRET_KEYS.contains(&key) && SECTIONS.iter().any(|(name, _)| path.starts_with(name));
    match value {
        Value::Object(map) => map.iter_mut().try_for_each(|(key, it)| {
            restore(it, format!("{path}.{key}").trim_start_matches('.'), addresses.clone(), secrets)
        }),
        Value::Array(items) => items
            .iter_mut()
            .enumerate()
            .try_for_each(|(at, it)| restore(it, &format!("{path}[{at}]"), addresses.clone(), secrets)),
        _ => match value.as_str().and_then(|text| secrets.get(text)).filter(|_| is_secret) {
            Some((_, before)) if *before != addresses => Err(Mistake::new(
                path,
                "the address that this secret is sent to has changed",
                "type the secret again",
            )),
            found => {
                found.into_iter().for_each(|(secret, _)| *value = (*secret).clone());
                Ok(())
            }
        },
    }
}

/// The pipeline as JSON, which is YAML too. Each secret in a `hidden` section becomes a `${...}` named after its path.
pub fn redacted(text: &str, hidden: &[Section]) -> Result<String, Mistake> {
    let mut tree: Value = yaml::read(text)?;
    // A secret is known by its key, and in a list it has none.
    yaml::refuse_lists_for_maps(text)?;
    for (name, _) in SECTIONS.into_iter().filter(|(_, part)| hidden.contains(part)) {
        tree.get_mut(name).into_iter().for_each(|part| hide(part, name, "BLOBSLUICE_VAR"));
    }
    let redacted = format!("{tree:#}");
    require_same_reading(&Pipeline::parse(text)?, &redacted)
        .map_err(|mistake| yaml::locate(mistake, text))?;
    Ok(redacted)
}

/// `rewritten` is the pipeline's text, read without its types and written again. That makes the number 7 of `007`.
pub fn require_same_reading(pipeline: &Pipeline, rewritten: &str) -> Result<(), Mistake> {
    let key = match Pipeline::parse(rewritten) {
        Ok(again) if pipeline.settings() == again.settings() => return Ok(()),
        Ok(again) => changed_key(pipeline, &again).unwrap_or_else(|| "rules".to_owned()),
        Err(mistake) => mistake.key,
    };
    let cause = "some text here could be taken for a number, a boolean or null";
    Err(Mistake::new(key, cause, "put it in quotes"))
}

fn changed_key(first: &Pipeline, again: &Pipeline) -> Option<String> {
    first.rules().iter().zip(again.rules()).enumerate().find_map(|(index, (first, again))| {
        let (first, again) = (serde_json::to_value(first).ok()?, serde_json::to_value(again).ok()?);
        let (key, _) = first.as_object()?.iter().find(|(key, value)| again.get(key) != Some(value))?;
        Some(format!("rules[{index}].{key}"))
    })
}

fn hide(value: &mut Value, key: &str, parent: &str) {
    let variable = format!("{parent}_{}", key.to_ascii_uppercase().replace('-', "_"));
    match value {
        Value::Object(map) => map.iter_mut().for_each(|(key, value)| hide(value, key, &variable)),
        Value::Array(items) => {
            items.iter_mut().enumerate().for_each(|(index, item)| hide(item, &index.to_string(), &variable))
        }
        Value::String(text)
            if text
                .strip_prefix("${")
                .is_some_and(|rest| rest.find('}').is_some_and(|end| end + 1 == rest.len())) => {}
        Value::String(text) if matches!(key, "url" | "ledger") && names_only_a_place(text) => {}
        Value::Null => {}
        _ if SECRET_KEYS.contains(&key) => *value = format!("${{{variable}}}").into(),
        _ => {}
    }
}

fn names_only_a_place(url: &str) -> bool {
    url.starts_with("sqlite:") || LakeUrl::parse(url).is_ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_secret_without_its_key_is_never_shown() {
        let source = "{type: azure, account: a, container: c, auth: [access_key, hunter2]}";
        let mistake = shown(&format!("name: t\nsource: {source}\nrules: [{{}}]")).unwrap_err();
        assert_eq!(mistake.key, "source.auth");
    }

    #[test]
    fn a_secret_comes_back_only_to_a_secrets_key_at_its_own_address() {
        let text = "{name: t, rules: [{}], source: {type: azure, account: a, container: c, auth: {type: access_key, key: hunter2}}}";
        let mut draft: Value = yaml::read(&shown(text).unwrap()).unwrap();
        draft["source"]["container"] = draft["source"]["auth"]["key"].clone();
        assert_eq!(restored(draft.clone(), [text]).unwrap().matches("hunter2").count(), 1);
        draft["source"]["endpoint"] = "http://127.0.0.1:1".into();
        assert_eq!(restored(draft, [text]).unwrap_err().key, "source.auth.key");
    }

    #[test]
    fn only_the_hidden_parts_lose_their_secrets() {
        let text = "{name: t, destination: {url: 'postgres://u:one@db/x'}, rules: [{key: [id]}], \
            source: {type: azure, account: a, container: c, auth: {type: access_key, key: two}}, \
            triggers: [{type: event_grid, key: three, previous_key: '${OLD}'}]}";
        let kept = |hidden: &[Section]| {
            ["one", "two", "three", "${OLD}", "\"id\""]
                .map(|word| redacted(text, hidden).unwrap().contains(word))
        };
        assert_eq!(kept(&[Section::Sources]), [true, false, false, true, true]);
        assert_eq!(kept(&[Section::Destination]), [false, true, true, true, true]);
    }
}
