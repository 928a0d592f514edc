//! What the JSON Schema allows for one key, in a user's words.

use std::collections::HashSet;
use std::sync::LazyLock;

use serde_json::Value;

use super::tree::Node;
use crate::pattern::Pattern;
use crate::source::Moment;

static SCHEMA: LazyLock<Value> = LazyLock::new(crate::pipeline_file::json_schema);

pub struct Expected {
    /// The alternatives, with references followed.
    pub forms: Vec<&'static Value>,
    pub spelling: Spelling,
}

/// The schema calls all of these strings.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Spelling {
    Any,
    Duration,
    Size,
    Time,
    Pattern,
}

impl Spelling {
    fn of(key: &str) -> Self {
        match key {
            "interval" | "every" | "settle" | "retention" => Self::Duration,
            "modified_since" => Self::Time,
            _ if key.ends_with("_timeout") => Self::Duration,
            _ if key.ends_with("_size") => Self::Size,
            "skip_rows" => Self::Pattern,
            _ if key.ends_with("pattern") || key.ends_with("patterns") => Self::Pattern,
            _ => Self::Any,
        }
    }

    pub fn takes(self, text: &str) -> bool {
        match self {
            Self::Any => true,
            Self::Duration => humantime::parse_duration(text).is_ok(),
            Self::Size => text.parse::<bytesize::ByteSize>().is_ok(),
            Self::Time => Moment::try_from(text.to_owned()).is_ok(),
            Self::Pattern => Pattern::try_from(text.to_owned()).is_ok(),
        }
    }

    /// What it is, and how to write one.
    fn words(self) -> (&'static str, &'static str) {
        match self {
            Self::Any => ("text", "write one value, in quotes"),
            Self::Duration => {
                ("a length of time", "write a number with its unit, such as `30s`, `5m` or `2h`")
            }
            Self::Size => ("a size", "write a number with its unit, such as `64 MiB` or `2 GB`"),
            Self::Time => ("a date or a time", "write it as `2026-10-01` or `2026-10-01T06:00:00Z`"),
            Self::Pattern => ("a regular expression", "write one, in single quotes"),
        }
    }
}

impl Expected {
    pub fn pipeline() -> Self {
        Self::new(&SCHEMA, Spelling::Any)
    }

    fn new(schema: &'static Value, spelling: Spelling) -> Self {
        Self { forms: forms(schema), spelling }
    }

    /// What the key `name` of a map of this `form` takes.
    pub fn of_key(form: &'static Value, name: &str) -> Option<Self> {
        match form["properties"].get(name) {
            Some(schema) => Some(Self::new(schema, Spelling::of(name))),
            None => {
                let any_name = Some(&form["additionalProperties"]).filter(|schema| schema.is_object());
                any_name.map(|schema| Self::new(schema, Spelling::Any))
            }
        }
    }

    pub fn of_child(&self, parent: &Node, name: &str) -> Option<Self> {
        match parent {
            Node::List(_) => self.of_items(),
            _ => Self::of_key(self.form_of_map(parent)?, name),
        }
    }

    pub fn of_items(&self) -> Option<Self> {
        self.form("array").map(|form| Self::new(&form["items"], self.spelling))
    }

    /// The first alternative of this JSON type.
    pub fn form(&self, kind: &str) -> Option<&'static Value> {
        self.forms.iter().copied().find(|form| texts(&form["type"]).contains(&kind))
    }

    /// The alternative that the map's `type` chooses, or the only one.
    pub fn form_of_map(&self, map: &Node) -> Option<&'static Value> {
        if self.types().is_empty() {
            return self.form("object");
        }
        let chosen = map.child("type")?.node.text()?;
        // Azure and S3 both have an `access_key`, and a Destination's `auth` may be either.
        let strangers = |form: &&'static Value| {
            map.children().iter().filter(|child| Self::of_key(form, &child.name).is_none()).count()
        };
        self.forms.iter().copied().filter(|form| type_of(form) == Some(chosen)).min_by_key(strangers)
    }

    /// The values of `type`, for a map whose other keys depend on it.
    pub fn types(&self) -> Vec<&'static str> {
        let mut seen = HashSet::new();
        self.forms.iter().filter_map(|form| type_of(form)).filter(|name| seen.insert(*name)).collect()
    }

    /// The words that are allowed, or none if any text is.
    pub fn choices(&self) -> Vec<&'static str> {
        self.forms.iter().flat_map(|form| [&form["const"], &form["enum"]]).flat_map(texts).collect()
    }

    /// What is expected, and how to write it.
    pub fn words(&self) -> (String, String) {
        let (choices, types) = (self.choices(), self.types());
        if let Some(first) = choices.first() {
            let or_map = self.form("object").map(|form| format!(", or {}", map_words(form).0));
            let what = format!("one of {}{}", listed(&choices), or_map.unwrap_or_default());
            return (what, format!("write one by itself, such as `{}`", as_yaml(first)));
        }
        if let Some(first) = types.first() {
            let what = format!("a map whose `type` is one of {}", listed(&types));
            return (what, format!("write it as `{{type: {first}, ...}}`, with that type's keys"));
        }
        if let Some(form) = self.form("object") {
            return map_words(form);
        }
        if self.form("integer").is_some() && self.form("string").is_some() {
            return ("a count or a share".to_owned(), "write it as `10` or `0.5%`".to_owned());
        }
        if self.form("integer").is_some() && self.form("boolean").is_some() {
            return ("`true`, `false` or a whole number".to_owned(), "write it without quotes".to_owned());
        }
        if let Some(items) = self.of_items() {
            let how = "write each item on a line that starts with `- `, or all of them within `[` and `]`";
            return (format!("a list, in which each item is {}", items.words().0), how.to_owned());
        }
        if let Some(form) = self.form("integer") {
            let most = form["maximum"].as_u64().map(|most| format!(" up to {most}")).unwrap_or_default();
            let how = "write a few digits, with no quotes, sign or unit";
            return (format!("a whole number{most}"), how.to_owned());
        }
        let (what, how) = match self.form("boolean") {
            Some(_) => ("`true` or `false`", "write one of the two, without quotes"),
            None => self.spelling.words(),
        };
        (what.to_owned(), how.to_owned())
    }
}

fn forms(schema: &'static Value) -> Vec<&'static Value> {
    if let Some(reference) = schema["$ref"].as_str() {
        return SCHEMA.pointer(reference.trim_start_matches('#')).map(forms).unwrap_or_default();
    }
    match schema["anyOf"].as_array().or(schema["oneOf"].as_array()) {
        Some(alternatives) => alternatives.iter().flat_map(forms).collect(),
        None => vec![schema],
    }
}

fn type_of(form: &Value) -> Option<&str> {
    form["properties"]["type"]["const"].as_str()
}

fn map_words(form: &Value) -> (String, String) {
    let (required, keys) = (texts(&form["required"]), keys_of(form));
    let what = match (required.len(), keys.len()) {
        (_, 0) => "a map from names to their settings".to_owned(),
        (0, 1..=3) => format!("a map that may have {}", listed(&keys)),
        (0, _) => format!("a map with keys such as {}", listed(&keys[..3])),
        _ => format!("a map with {}", listed(&required)),
    };
    let example = required.first().or(keys.first()).unwrap_or(&"NAME");
    (what, format!("write `{example}: ...`, with each key on a line of its own, all indented alike"))
}

pub fn keys_of(form: &Value) -> Vec<&str> {
    form["properties"].as_object().into_iter().flat_map(|keys| keys.keys()).map(String::as_str).collect()
}

/// The strings in a value that is a string or an array of strings.
pub fn texts(value: &Value) -> Vec<&str> {
    match value {
        Value::Array(items) => items.iter().filter_map(Value::as_str).collect(),
        _ => value.as_str().into_iter().collect(),
    }
}

pub fn listed(words: &[&str]) -> String {
    words.iter().map(|word| format!("`{}`", as_yaml(word))).collect::<Vec<_>>().join(", ")
}

/// A choice such as `,` works only in quotes.
pub fn as_yaml(word: &str) -> String {
    if word.starts_with(char::is_alphanumeric) { word.to_owned() } else { format!("'{word}'") }
}
