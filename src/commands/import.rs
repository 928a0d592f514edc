//! `import`: prints the pipeline that does what an `azure-blob-connector` seed does.

use std::path::Path;

use blobsluice_config::{Mistake, Pipeline};
use serde_json::{Value, json};

use super::outcome::{Failure, Report};
use super::pipeline_file::read_text;

const MAX_NAME_CHARS: usize = 100;

pub fn import(path: &Path) -> Result<Report, Failure> {
    let text = pipeline(&read_text(path)?).map_err(|mistake| Failure::in_file(path, mistake))?;
    Ok(Report::success(json!({"pipeline": text}), text))
}

fn pipeline(text: &str) -> Result<String, Mistake> {
    let file: Value = serde_json::from_str(text.trim_start_matches('\u{feff}')).map_err(|error| Mistake {
        position: Some((error.line() as u64, error.column() as u64)),
        ..Mistake::new("", "this is not JSON", "give the seed's file as it was exported")
    })?;
    if !file["seed"].is_object() {
        return Err(Mistake::new(
            "seed",
            "the object is missing",
            "give a file of the form `{\"seed\": {...}}`",
        ));
    }
    let seed = Seed(&file["seed"]);
    let name = file["name"].as_str().filter(|name| !name.is_empty()).unwrap_or("imported");
    let allowed = |c: char| if c.is_ascii_alphanumeric() || c == '_' { c } else { '-' };
    let name: String = name.chars().map(allowed).take(MAX_NAME_CHARS).collect();

    // Values are written as JSON, which is valid YAML and quotes whatever needs it.
    let mut source = String::new();
    for (key, value) in source_keys(&seed)? {
        if value != json!("") && value != json!([]) {
            source += &format!("  {key}: {value}\n");
        }
    }
    let drain = seed.number("downloadThreadTimeOut", 30_000)?;
    let pipeline = format!(
        "# Run it with `--drain-timeout {drain}ms`, which is the seed's downloadThreadTimeOut.\n\
         name: {}\nsource:\n{source}rules:\n  - nested: true\n    format: blob\n",
        json!(name),
    );
    Pipeline::parse(&pipeline).map_err(in_terms_of_the_seed)?;
    Ok(pipeline)
}

/// A seed holds no credentials, so the source refers to variables for them.
fn source_keys(seed: &Seed<'_>) -> Result<Vec<(&'static str, Value)>, Mistake> {
    let containers = if seed.flag("retrieveMultipleContainers", true)? {
        let prefix = seed.text("containerNamePrefix")?;
        ("containers", json!({"prefix": prefix, "patterns": seed.list("containerNamePatterns")?}))
    } else {
        ("container", json!("${AZURE_STORAGE_CONTAINER}"))
    };
    let mut include = Vec::new();
    for (key, included) in [
        ("retrieveMetadata", "metadata"),
        ("retrieveTags", "tags"),
        ("retrieveVersions", "versions"),
        ("retrieveSnapshots", "snapshots"),
    ] {
        if seed.flag(key, false)? {
            include.push(included);
        }
    }
    let connect_timeout = seed.number("connectionTimeOut", seed.number("timeout", 1000)?)?;
    Ok(vec![
        ("type", json!("azure")),
        ("auth", json!({"type": "connection_string", "value": "${AZURE_STORAGE_CONNECTION_STRING}"})),
        containers,
        ("blob_prefix", json!(seed.text("blobNamePrefix")?)),
        ("blob_patterns", seed.list("blobNamePatterns")?),
        ("include", json!(include)),
        ("connect_timeout", json!(format!("{connect_timeout}ms"))),
        ("downloads", json!(seed.number("threads", 5)?)),
    ])
}

/// Names the seed's key in place of the pipeline's, since the user has not seen the pipeline yet.
fn in_terms_of_the_seed(mistake: Mistake) -> Mistake {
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

    /// A single text stands for a list of one.
    fn list(&self, key: &str) -> Result<Value, Mistake> {
        Ok(match &self.0[key] {
            Value::Array(items) if items.iter().all(Value::is_string) => json!(items),
            Value::Array(_) => return Err(wrong_kind(key, "a list of texts in double quotes")),
            _ => match self.text(key)? {
                "" => json!([]),
                text => json!([text]),
            },
        })
    }
}
