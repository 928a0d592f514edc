//! Explains why serde refused a body or a query, by comparing the request with its OpenAPI schema. Serde's own
//! messages are jargon, and they quote values, which may be secrets.

use blobsluice_config::Mistake;
use chrono::{DateTime, Utc};
use serde_json::{Map, Value, json};
use utoipa::ToSchema;

const SEE_DOCUMENT: &str = "/api/v1/openapi.json describes the request";

/// The first mistake in a body that could not be read as a `T`.
pub fn explain_body<T: ToSchema>(body: &[u8]) -> Mistake {
    match serde_json::from_slice(body) {
        Ok(value) => RequestSchema::of::<T>().explain(&value),
        Err(error) => Mistake::new(
            "",
            format!("the body is not JSON, at line {}, column {}", error.line(), error.column()),
            format!("send one JSON object; {SEE_DOCUMENT}"),
        ),
    }
}

/// The first mistake in a query that could not be read as a `T`.
pub fn explain_query<T: ToSchema>(parameters: Vec<(String, String)>) -> Mistake {
    let schema = RequestSchema::of::<T>();
    let mut object = Map::new();
    for (key, text) in parameters {
        let value = match type_of(schema.resolve(&schema.root["properties"][&key])) {
            Some("boolean") => text.parse().map_or(Value::String(text), Value::Bool),
            Some("integer") => text.parse::<u64>().map_or(Value::String(text), Value::from),
            _ => Value::String(text),
        };
        if object.insert(key.clone(), value).is_some() {
            return Mistake::new(&key, format!("the key `{key}` is there twice"), "keep one of the two");
        }
    }
    schema.explain(&Value::Object(object))
}

struct RequestSchema {
    root: Value,
    /// The schemas that `root` refers to, by name.
    components: Map<String, Value>,
}

impl RequestSchema {
    fn of<T: ToSchema>() -> Self {
        let mut components = Vec::new();
        T::schemas(&mut components);
        let components = components.into_iter().map(|(name, schema)| (name, json!(schema))).collect();
        Self { root: json!(T::schema()), components }
    }

    fn explain(&self, request: &Value) -> Mistake {
        // A repeated key is the one mistake that a parsed value no longer shows.
        self.check("", request, &self.root).err().unwrap_or_else(|| {
            Mistake::new("", "the request cannot be read", format!("give each key only once; {SEE_DOCUMENT}"))
        })
    }

    /// Follows a reference, and drops the alternative of null.
    fn resolve<'a>(&'a self, schema: &'a Value) -> &'a Value {
        let name = schema["$ref"].as_str().and_then(|reference| reference.rsplit('/').next());
        let referred = name.and_then(|name| self.components.get(name));
        let alternative = schema["oneOf"].as_array().into_iter().flatten().find(|one| one["type"] != "null");
        referred.or(alternative).map_or(schema, |inner| self.resolve(inner))
    }

    /// `path` is where `value` lies in the request, such as `draft.edits`. It is empty for the request as a whole.
    fn check(&self, path: &str, value: &Value, schema: &Value) -> Result<(), Mistake> {
        let schema = self.resolve(schema);
        if let Some(choices) = schema["enum"].as_array()
            && !choices.contains(value)
        {
            let remedy = format!("use {}", one_of(choices.iter().filter_map(Value::as_str)));
            return Err(Mistake::new(path, format!("{} has an unknown value", subject(path)), remedy));
        }
        let (fits, expected) = match type_of(schema) {
            Some("boolean") => (value.is_boolean(), "`true` or `false`"),
            Some("integer") => (is_u32(value), "a whole number, from 0 to 4294967295"),
            Some("string") if schema["format"] == "date-time" => {
                (is_time(value), "a time such as `2026-10-01T06:00:00Z`")
            }
            Some("string") => (value.is_string(), "text in quotes"),
            Some("object") => (value.is_object(), "a JSON object"),
            _ => return Ok(()),
        };
        if !fits {
            let cause = format!("{} has the wrong kind of value", subject(path));
            return Err(Mistake::new(path, cause, format!("send {expected}")));
        }
        match (value.as_object(), schema["properties"].as_object()) {
            (Some(object), Some(properties)) => self.check_keys(path, object, properties, schema),
            _ => Ok(()),
        }
    }

    fn check_keys(
        &self,
        path: &str,
        object: &Map<String, Value>,
        properties: &Map<String, Value>,
        schema: &Value,
    ) -> Result<(), Mistake> {
        for (key, value) in object {
            let key_path = if path.is_empty() { key.clone() } else { format!("{path}.{key}") };
            match properties.get(key) {
                Some(property) if value.is_null() && allows_null(property) => {}
                Some(property) => self.check(&key_path, value, property)?,
                None if schema["additionalProperties"] == false => {
                    let remedy =
                        format!("remove it, or use {}", one_of(properties.keys().map(String::as_str)));
                    return Err(Mistake::new(key_path, format!("unknown key `{key}`"), remedy));
                }
                None => {}
            }
        }
        let mut required = schema["required"].as_array().into_iter().flatten().filter_map(Value::as_str);
        match required.find(|key| !object.contains_key(*key)) {
            Some(key) => Err(Mistake::new(
                path,
                format!("the key `{key}` is missing from {}", subject(path)),
                format!("add it; {SEE_DOCUMENT}"),
            )),
            None => Ok(()),
        }
    }
}

/// An optional value's `type` is a list, such as `["string", "null"]`.
fn type_of(schema: &Value) -> Option<&str> {
    match &schema["type"] {
        Value::Array(types) => types.iter().filter_map(Value::as_str).find(|name| *name != "null"),
        single => single.as_str(),
    }
}

fn allows_null(schema: &Value) -> bool {
    schema["type"].as_array().is_some_and(|types| types.contains(&json!("null")))
}

fn is_u32(value: &Value) -> bool {
    value.as_u64().is_some_and(|number| u32::try_from(number).is_ok())
}

fn is_time(value: &Value) -> bool {
    value.as_str().is_some_and(|text| text.parse::<DateTime<Utc>>().is_ok())
}

fn subject(path: &str) -> String {
    if path.is_empty() { "the body".to_owned() } else { format!("`{path}`") }
}

fn one_of<'a>(names: impl Iterator<Item = &'a str>) -> String {
    let names: Vec<_> = names.map(|name| format!("`{name}`")).collect();
    match names.as_slice() {
        [only] => only.clone(),
        _ => format!("one of {}", names.join(", ")),
    }
}
