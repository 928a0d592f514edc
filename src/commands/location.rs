//! Turns the folder or URL of `sync --from` into a pipeline's source.

use blobsluice_config::{Mistake, environment, escape_references};
use percent_encoding::percent_decode_str;
use serde_json::{Value, json};
use url::{Host, Url};

pub struct Location {
    /// The value of the pipeline's `source` key.
    pub source: Value,
    /// The folder within the source: a path that ends in `/`, or empty for the top level.
    pub folder: String,
    /// Tells this location from others, and holds no secret. The pipeline's name in the ledger is a digest of it, so
    /// its spelling must never change.
    pub identity: String,
}

impl Location {
    pub fn parse(text: &str) -> Result<Self, Mistake> {
        if !text.contains("://") {
            let identity = match std::fs::canonicalize(text) {
                Ok(path) => path.display().to_string(),
                Err(_) => text.to_owned(),
            };
            let source = json!({"type": "local", "path": escape_references(text)});
            return Ok(Self { source, folder: String::new(), identity });
        }
        let url = Url::parse(text).map_err(|_| unrecognised())?;
        let host = url.host_str().ok_or_else(unrecognised)?;
        let path = percent_decode_str(url.path()).decode_utf8_lossy();
        // Each source takes from the path what names its container, and leaves the folder.
        let mut segments = path.split('/').skip(1);
        let source = match url.scheme() {
            "s3" => environment::s3_source(host),
            "az" => azure_container(host)?,
            "http" | "https" => azure_url(&url, &mut segments).ok_or_else(unrecognised)?,
            _ => return Err(unrecognised()),
        };
        let folder: String = segments.filter(|name| !name.is_empty()).flat_map(|name| [name, "/"]).collect();
        let identity = format!("{} {} {} {folder}", source["account"], source["container"], source["bucket"]);
        Ok(Self { source, folder, identity })
    }

    /// The source as a pipeline file has it: with references for its secrets, and a path that holds anywhere.
    pub fn shown_source(&self) -> Value {
        let mut source = self.source.clone();
        if source["type"] == "local" {
            source["path"] = json!(escape_references(&self.identity));
        }
        let secrets = [("value", "CONNECTION_STRING"), ("key", "KEY"), ("token", "SAS_TOKEN")];
        for (key, variable) in secrets.into_iter().filter(|(key, _)| !self.source["auth"][key].is_null()) {
            source["auth"][key] = json!(format!("${{AZURE_STORAGE_{variable}}}"));
        }
        source
    }
}

fn azure_container(container: &str) -> Result<Value, Mistake> {
    environment::azure_source(container).ok_or_else(|| {
        let cause = "the environment holds no Azure credentials";
        Mistake::new("--from", cause, "set AZURE_STORAGE_CONNECTION_STRING")
    })
}

/// `None` if the URL names no container.
fn azure_url<'a>(url: &'a Url, segments: &mut impl Iterator<Item = &'a str>) -> Option<Value> {
    let origin = url.origin().ascii_serialization().replacen(".dfs.", ".blob.", 1);
    let (account, endpoint) = match url.host() {
        Some(Host::Domain(domain)) if domain.contains('.') => (domain.split('.').next()?, origin),
        // An emulator has the account in its path.
        _ => {
            let account = segments.next()?;
            (account, format!("{origin}/{account}"))
        }
    };
    let container = segments.next().filter(|name| !name.is_empty())?;
    let auth = match url.query() {
        Some(token) => json!({"type": "sas", "token": escape_references(token)}),
        None => json!({"type": "anonymous"}),
    };
    Some(
        json!({"type": "azure", "account": account, "container": container, "endpoint": endpoint, "auth": auth}),
    )
}

fn unrecognised() -> Mistake {
    Mistake::new(
        "--from",
        "this is neither a folder nor the URL of a container or bucket",
        "write https://ACCOUNT.blob.core.windows.net/CONTAINER, az://CONTAINER or s3://BUCKET",
    )
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_url_keeps_the_identity_that_existing_ledgers_know() {
        for (url, identity) in [
            ("https://acme.dfs.core.windows.net/drops/a%20b//c?sig=x", r#""acme" "drops" null a b/c/"#),
            ("http://127.0.0.1:10000/acme/drops/in", r#""acme" "drops" null in/"#),
            ("s3://drops", r#"null null "drops" "#),
            ("s3://drops/in/", r#"null null "drops" in/"#),
        ] {
            assert_eq!(Location::parse(url).unwrap().identity, identity);
        }
    }
}
