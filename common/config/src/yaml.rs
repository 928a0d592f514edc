//! Reads YAML into the config types, and finds the line of a key for a message.

use std::fmt;

use serde::de::{self, Deserialize, DeserializeOwned, Deserializer, MapAccess, SeqAccess};
use serde_saphyr::{Error, Location, Spanned};

use crate::Mistake;

pub fn read<T: DeserializeOwned>(text: &str) -> Result<T, Mistake> {
    let mut key = String::new();
    let read = serde_saphyr::with_deserializer_from_str_with_options(text, options(), |yaml| {
        serde_path_to_error::deserialize(yaml).map_err(|error| {
            key = error.path().to_string().trim_matches(['.', '?']).to_owned();
            error.into_inner()
        })
    });
    read.map_err(|error| explain(error.original_error(), key, text))
}

/// Gives `mistake` the position of its key, or of the nearest parent that the file has.
pub fn locate(mistake: Mistake, text: &str) -> Mistake {
    let is_parent = |key: &str| {
        mistake.key.strip_prefix(key).is_some_and(|rest| rest.is_empty() || rest.starts_with(['.', '[']))
    };
    let position = keys(text).into_iter().rfind(|(key, _)| is_parent(key)).and_then(|(_, at)| position(at));
    Mistake { position, ..mistake }
}

fn options() -> serde_saphyr::Options {
    // The default budget would cap the number of rules.
    serde_saphyr::options! { with_snippet: false, strict_booleans: true, budget: None }
}

fn explain(error: &Error, key: String, text: &str) -> Mistake {
    let plain =
        |key, cause, remedy| Mistake { key, position: error.location().and_then(position), cause, remedy };
    match error {
        Error::SerdeUnknownField { field, expected, .. } => {
            let mistake =
                plain(key, format!("unknown key `{}`", first_word(field)), Some(nearest(field, expected)));
            locate_unknown(mistake, field, text)
        }
        Error::SerdeUnknownVariant { variant, expected, .. } => {
            plain(key, format!("unknown value `{}`", first_word(variant)), Some(nearest(variant, expected)))
        }
        Error::SerdeMissingField { field, .. } => {
            locate(plain(key, format!("the key `{field}` is missing"), Some("add it".to_owned())), text)
        }
        // Serde would quote the value that it found, which may be a secret.
        Error::SerdeInvalidType { expected, .. } | Error::SerdeInvalidValue { expected, .. } => {
            let remedy = expected.contains("string").then(|| "put the value in quotes".to_owned());
            plain(key, format!("expected {expected}"), remedy)
        }
        Error::Message { msg, .. } => plain(key, msg.clone(), None),
        Error::NullIntoString { .. } => plain(
            key,
            "the value is missing".to_owned(),
            Some("put it in quotes if it is `null` or `~`".to_owned()),
        ),
        other => plain(key, other.render_with_formatter(&serde_saphyr::UserMessageFormatter), None),
    }
}

/// Serde reads a map with a `type` key in two steps, and loses both the path and the position on the way.
fn locate_unknown(mistake: Mistake, field: &str, text: &str) -> Mistake {
    let parent = mistake.key.strip_suffix(field).unwrap_or(&mistake.key).trim_end_matches('.');
    let is_it = |key: &str| key.starts_with(parent) && (key == field || key.ends_with(&format!(".{field}")));
    let found = keys(text).into_iter().filter(|(key, _)| is_it(key)).min_by_key(|(key, _)| key.len());
    match found {
        Some((key, at)) => {
            let key = key[..key.len() - field.len()].trim_end_matches('.').to_owned();
            Mistake { key, position: position(at), ..mistake }
        }
        None => Mistake { key: parent.to_owned(), ..mistake },
    }
}

/// `{key:s3cret}`, with no space, is one long key.
fn first_word(text: &str) -> &str {
    text.split([':', '=']).next().unwrap_or_default()
}

fn nearest(typed: &str, known: &[&str]) -> String {
    let typed = typed.to_lowercase();
    let likeness = |known: &str| strsim::jaro_winkler(&typed, known);
    let Some(best) = known.iter().max_by(|a, b| likeness(a).total_cmp(&likeness(b))) else {
        return "remove it".to_owned();
    };
    if likeness(best) > 0.8 {
        format!("did you mean `{best}`?")
    } else {
        format!("the nearest is `{best}`, of: {}", known.join(", "))
    }
}

fn position(location: Location) -> Option<(u64, u64)> {
    (location.line() > 0).then(|| (location.line(), location.column()))
}

/// Every key and list item of the file, parents first.
fn keys(text: &str) -> Vec<(String, Location)> {
    let outline: Outline = serde_saphyr::from_str_with_options(text, options()).unwrap_or_default();
    outline.0.into_iter().map(|(key, at)| (key.trim_start_matches('.').to_owned(), at)).collect()
}

#[derive(Default)]
struct Outline(Vec<(String, Location)>);

impl Outline {
    fn add(&mut self, step: &str, at: Location, inner: Self) {
        self.0.push((step.to_owned(), at));
        self.0.extend(inner.0.into_iter().map(|(key, at)| (format!("{step}{key}"), at)));
    }
}

impl<'de> Deserialize<'de> for Outline {
    fn deserialize<D: Deserializer<'de>>(yaml: D) -> Result<Self, D::Error> {
        yaml.deserialize_any(Self::default())
    }
}

macro_rules! scalars {
    ($($visit:ident($($kind:ty)?)),*) => {
        $(fn $visit<E: de::Error>(self $(, _: $kind)?) -> Result<Self, E> { Ok(self) })*
    };
}

impl<'de> de::Visitor<'de> for Outline {
    type Value = Self;

    fn expecting(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str("any value")
    }

    scalars!(visit_unit(), visit_bool(bool), visit_i64(i64), visit_u64(u64), visit_f64(f64), visit_str(&str));

    fn visit_seq<A: SeqAccess<'de>>(mut self, mut items: A) -> Result<Self, A::Error> {
        for index in 0.. {
            let Some(item) = items.next_element::<Spanned<Self>>()? else { break };
            self.add(&format!("[{index}]"), item.referenced, item.value);
        }
        Ok(self)
    }

    fn visit_map<A: MapAccess<'de>>(mut self, mut entries: A) -> Result<Self, A::Error> {
        while let Some((key, inner)) = entries.next_entry::<Spanned<String>, Self>()? {
            self.add(&format!(".{}", key.value), key.referenced, inner);
        }
        Ok(self)
    }
}
