//! The sources that the usual environment variables describe, for `--from` and for a Destination with no `storage`.

use serde_json::{Value, json};

use crate::template::escape_references;

/// The bucket as the value of a `source` key.
pub fn s3_source(bucket: &str) -> Value {
    json!({
        "type": "s3",
        "bucket": bucket,
        "region": variable("AWS_REGION").or(variable("AWS_DEFAULT_REGION")),
        "endpoint": variable("AWS_ENDPOINT_URL"),
        "auth": {"type": "environment"},
    })
}

/// The container as the value of a `source` key, or `None` if the environment holds no Azure credentials.
pub fn azure_source(container: &str) -> Option<Value> {
    let auth = if let Some(value) = variable("AZURE_STORAGE_CONNECTION_STRING") {
        json!({"type": "connection_string", "value": value})
    } else if let Some(key) = variable("AZURE_STORAGE_KEY") {
        json!({"type": "access_key", "key": key})
    } else {
        json!({"type": "sas", "token": variable("AZURE_STORAGE_SAS_TOKEN")?})
    };
    let account = variable("AZURE_STORAGE_ACCOUNT");
    Some(json!({"type": "azure", "account": account, "container": container, "auth": auth}))
}

fn variable(name: &str) -> Option<String> {
    std::env::var(name).ok().filter(|value| !value.is_empty()).map(|value| escape_references(&value))
}
