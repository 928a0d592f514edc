//! The pipeline that does what an `azure-blob-connector` seed does.

use blobsluice_config::{Mistake, Pipeline};
use serde_json::{Value, json};

/// A seed holds no credentials, so the pipeline refers to variables.
pub fn pipeline(text: &str) -> Result<String, Mistake> {
    let file: Value = serde_json::from_str(text.trim_start_matches('\u{feff}')).map_err(|error| Mistake {
        position: Some((error.line() as u64, error.column() as u64)),
        ..Mistake::new("", "this is not JSON", "give the seed's file as it was exported")
    })?;
    let seed = Seed(
        file.get("seed")
            .filter(|it| it.is_object())
            .ok_or_else(|| Mistake::new("seed", "the object is missing", "add it"))?,
    );
    let name = file["name"].as_str().filter(|name| !name.is_empty()).unwrap_or("imported");
    let name: String =
        name.chars().map(|c| if c.is_ascii_alphanumeric() || c == '_' { c } else { '-' }).take(100).collect();

    let mut source = vec![
        ("type", json!("azure")),
        ("auth", json!({"type": "connection_string", "value": "${AZURE_STORAGE_CONNECTION_STRING}"})),
    ];
    source.push(match seed.parsed("retrieveMultipleContainers", true)? {
        true => ("containers", json!({"prefix": seed.text("containerNamePrefix")?, "patterns": seed.list("containerNamePatterns")?})),
        false => ("container", json!("${AZURE_STORAGE_CONTAINER}")),
    });
    let mut include = Vec::new();
    for (key, what) in [
        ("retrieveMetadata", "metadata"),
        ("retrieveTags", "tags"),
        ("retrieveVersions", "versions"),
        ("retrieveSnapshots", "snapshots"),
    ] {
        include.extend(seed.parsed(key, false)?.then_some(what));
    }
    source.extend([
        ("blob_prefix", json!(seed.text("blobNamePrefix")?)),
        ("blob_patterns", seed.list("blobNamePatterns")?),
        ("include", json!(include)),
        (
            "connect_timeout",
            json!(format!("{}ms", seed.parsed("connectionTimeOut", seed.parsed("timeout", 1000u64)?)?)),
        ),
        ("downloads", json!(seed.parsed("threads", 5u64)?)),
    ]);
    // JSON is YAML, and quotes whatever needs it.
    let source: String = source
        .iter()
        .filter(|(_, value)| *value != json!("") && *value != json!([]))
        .map(|(key, value)| format!("  {key}: {value}\n"))
        .collect();
    let drain = seed.parsed("downloadThreadTimeOut", 30_000u64)?;
    let pipeline = format!(
        "# Run it with `--drain-timeout {drain}ms`, which is the seed's downloadThreadTimeOut.\nname: {}\nsource:\n{source}\
         rules:\n  - nested: true\n    format: blob\n",
        json!(name),
    );
    Pipeline::parse(&pipeline).map(|_| pipeline).map_err(|mistake| Mistake { position: None, ..mistake })
}

struct Seed<'a>(&'a Value);

fn wrong_kind(key: &str) -> Mistake {
    Mistake::new(format!("seed.{key}"), "the value is of the wrong kind", "mend it, or remove it")
}

impl Seed<'_> {
    fn text(&self, key: &str) -> Result<&str, Mistake> {
        match &self.0[key] {
            Value::Null => Ok(""),
            value => value.as_str().ok_or_else(|| wrong_kind(key)),
        }
    }

    /// Seeds spell numbers and booleans with or without quotes.
    fn parsed<T: std::str::FromStr>(&self, key: &str, default: T) -> Result<T, Mistake> {
        match &self.0[key] {
            Value::Null => Ok(default),
            value => value.to_string().trim_matches('"').parse().map_err(|_| wrong_kind(key)),
        }
    }

    fn list(&self, key: &str) -> Result<Value, Mistake> {
        Ok(match &self.0[key] {
            Value::Array(items) => json!(items),
            _ => json!(Vec::from_iter(Some(self.text(key)?).filter(|it| !it.is_empty()))),
        })
    }
}
