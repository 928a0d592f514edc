//! The actions that make up a commit, each of which is one line of JSON.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

pub type Properties = BTreeMap<String, Option<String>>;

/// One of its fields is set, or none if the action does not concern a writer of plain tables.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Action {
    #[serde(skip_serializing_if = "Option::is_none", skip_deserializing)]
    pub commit_info: Option<serde_json::Value>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub protocol: Option<Protocol>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub meta_data: Option<Metadata>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub txn: Option<Txn>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub add: Option<Add>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub remove: Option<Remove>,
}

impl Action {
    /// Its random id tells a commit from every other, which is how a writer knows its own after a lost reply.
    pub fn commit_info(operation: &str) -> Self {
        let info = serde_json::json!({
            "timestamp": now(),
            "operation": operation,
            "operationParameters": {},
            "engineInfo": concat!("blobsluice/", env!("CARGO_PKG_VERSION")),
            "txnId": uuid::Uuid::new_v4().to_string(),
        });
        Self { commit_info: Some(info), ..Self::default() }
    }

    pub fn add(file: &Add, data_change: bool) -> Self {
        Self { add: Some(Add { data_change, ..file.clone() }), ..Self::default() }
    }

    pub fn remove(file: &Add, data_change: bool) -> Self {
        let remove = Remove {
            path: file.path.clone(),
            deletion_timestamp: Some(now()),
            data_change,
            extended_file_metadata: Some(true),
            partition_values: Some(Properties::new()),
            size: Some(file.size),
            deletion_vector: file.deletion_vector.clone(),
        };
        Self { remove: Some(remove), ..Self::default() }
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Protocol {
    pub min_reader_version: i32,
    pub min_writer_version: i32,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reader_features: Option<Vec<String>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub writer_features: Option<Vec<String>>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Metadata {
    pub id: String,
    pub name: Option<String>,
    pub description: Option<String>,
    pub format: Format,
    pub schema_string: String,
    pub partition_columns: Vec<String>,
    pub configuration: Properties,
    pub created_time: Option<i64>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Format {
    pub provider: String,
    pub options: Properties,
}

impl Default for Format {
    fn default() -> Self {
        Self { provider: "parquet".to_owned(), options: Properties::new() }
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Txn {
    pub app_id: String,
    pub version: i64,
    pub last_updated: Option<i64>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Add {
    /// A URI, relative to the table's folder.
    pub path: String,
    pub partition_values: Properties,
    pub size: u64,
    pub modification_time: i64,
    pub data_change: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub stats: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub tags: Option<Properties>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub deletion_vector: Option<DeletionVector>,
}

impl Add {
    /// Whether both stand for the same rows.
    pub fn is_same(&self, other: &Self) -> bool {
        self.path == other.path && self.deletion_vector == other.deletion_vector
    }
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Remove {
    pub path: String,
    pub deletion_timestamp: Option<i64>,
    pub data_change: bool,
    pub extended_file_metadata: Option<bool>,
    pub partition_values: Option<Properties>,
    pub size: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub deletion_vector: Option<DeletionVector>,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct DeletionVector {
    pub storage_type: String,
    pub path_or_inline_dv: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub offset: Option<u32>,
    pub size_in_bytes: u32,
    pub cardinality: u64,
}

/// In milliseconds since 1970, as the log has all times.
pub fn now() -> i64 {
    chrono::Utc::now().timestamp_millis()
}

pub fn to_lines(actions: &[Action]) -> serde_json::Result<Vec<u8>> {
    let mut lines = Vec::new();
    for action in actions {
        serde_json::to_writer(&mut lines, action)?;
        lines.push(b'\n');
    }
    Ok(lines)
}

pub fn from_lines(lines: &[u8]) -> serde_json::Result<Vec<Action>> {
    serde_json::Deserializer::from_slice(lines).into_iter().collect()
}
