//! The `expect` of a rule.

use std::time::Duration;

use schemars::JsonSchema;
use serde::Deserialize;

/// How often files should arrive.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, expecting = "a map with `every`")]
pub struct Expect {
    /// The rule is late when its newest file is older than this, such as `26h`.
    #[serde(with = "humantime_serde")]
    #[schemars(with = "String")]
    pub every: Duration,
    /// A column from `path` or `partitions`, each of whose values must keep to `every`.
    pub per: Option<String>,
}
