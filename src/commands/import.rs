//! The pipeline that does what an `azure-blob-connector` seed does.

use blobsluice_config::{Mistake, Pipeline};
use serde_json::{Value, json};

/// A seed holds no credentials, so the pipeline refers to variables.
pub fn pipeline(text: &str) -> Result<String, Mistake> {
    let file: Value = serde_json::from_str(text.trim_start_matches('\u{feff}')).map_err(|error| Mistake {
        position: Some((error.line() as u64, error.column() as u64)),
        ..Mistake::new("", "this is not JSON", "give the seed's file as it was exported")
    })?;
    let seed = Seed(file.get("seed").filter(|it| it.is_object()).ok_or_else(|| {
        Mistake::new("seed", "the object is missing", "give a file of the form `{\"seed\": {...}}`")
    })?);
    let name = file["name"].as_str().filter(|name| !name.is_empty()).unwrap_or("imported");
    let name: String =
        name.chars().map(|c| if c.is_ascii_alphanumeric() || c == '_' { c } else { '-' }).take(100).collect();

    let mut source = vec![
        ("type", json!("azure")),
        ("auth", json!({"type": "connection_string", "value": "${AZURE_STORAGE_CONNECTION_STRING}"})),
    ];
    source.push(match seed.flag("retrieveMultipleContainers", true)? {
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
        include.extend(seed.flag(key, false)?.then_some(what));
    }
    source.extend([
        ("blob_prefix", json!(seed.text("blobNamePrefix")?)),
        ("blob_patterns", seed.list("blobNamePatterns")?),
        ("include", json!(include)),
        (
            "connect_timeout",
            json!(format!("{}ms", seed.number("connectionTimeOut", seed.number("timeout", 1000)?)?)),
        ),
        ("downloads", json!(seed.number("threads", 5)?)),
    ]);
    // JSON is YAML, and quotes whatever needs it.
    let source: String = source
        .iter()
        .filter(|(_, value)| *value != json!("") && *value != json!([]))
        .map(|(key, value)| format!("  {key}: {value}\n"))
        .collect();
    let drain = seed.number("downloadThreadTimeOut", 30_000)?;
    let pipeline = format!(
        "# Run it with `--drain-timeout {drain}ms`, which is the seed's downloadThreadTimeOut.\nname: {}\nsource:\n{source}\
         rules:\n  - nested: true\n    format: blob\n",
        json!(name),
    );
    Pipeline::parse(&pipeline).map(|_| pipeline).map_err(in_seed)
}

/// The user has the seed before them, and has never seen the pipeline's keys or lines.
fn in_seed(mistake: Mistake) -> Mistake {
    let key = match mistake.key.split('[').next().unwrap_or_default() {
        "source.containers.patterns" => "seed.containerNamePatterns",
        "source.blob_patterns" => "seed.blobNamePatterns",
        "source.connect_timeout" => {
            let remedy = "set it, or else `timeout`, to between 1 and 86400000 milliseconds";
            return Mistake::new("seed.connectionTimeOut", "the time is out of range", remedy);
        }
        "source.downloads" => "seed.threads",
        _ => "seed",
    };
    Mistake { key: key.to_owned(), position: None, ..mistake }
}

struct Seed<'a>(&'a Value);

fn wrong_kind(key: &str, expected: &str) -> Mistake {
    Mistake::new(format!("seed.{key}"), format!("expected {expected}"), "write that, or remove the key")
}

impl Seed<'_> {
    fn text(&self, key: &str) -> Result<&str, Mistake> {
        match &self.0[key] {
            Value::Null => Ok(""),
            value => value.as_str().ok_or_else(|| wrong_kind(key, "text in double quotes")),
        }
    }

    fn flag(&self, key: &str, default: bool) -> Result<bool, Mistake> {
        self.parsed(key, default).ok_or_else(|| wrong_kind(key, "`true` or `false`"))
    }

    fn number(&self, key: &str, default: u64) -> Result<u64, Mistake> {
        self.parsed(key, default).ok_or_else(|| wrong_kind(key, "a whole number, with no sign or unit"))
    }

    /// Seeds spell numbers and booleans with or without quotes.
    fn parsed<T: std::str::FromStr>(&self, key: &str, default: T) -> Option<T> {
        match &self.0[key] {
            Value::Null => Some(default),
            value => value.to_string().trim_matches('"').parse().ok(),
        }
    }

    fn list(&self, key: &str) -> Result<Value, Mistake> {
        Ok(match &self.0[key] {
            Value::Array(items) if items.iter().all(Value::is_string) => json!(items),
            Value::Array(_) => return Err(wrong_kind(key, "a list of texts in double quotes")),
            _ => json!(Vec::from_iter(Some(self.text(key)?).filter(|it| !it.is_empty()))),
        })
    }
}
