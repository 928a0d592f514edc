//! The pipeline that `sync --from --to` stands for: a default rule for each folder and format that has files.

use std::collections::BTreeSet;

use blobsluice_config::{FileName, Format, Mistake, Pipeline, Resolver, is_scratch};
use blobsluice_model::digest::digest;
use blobsluice_model::file::Shard;
use blobsluice_model::names::{normalise, tagged};
use blobsluice_model::storage::{Scope, Storage};
use futures::TryStreamExt;
use percent_encoding::percent_decode_str;
use secrecy::{ExposeSecret, SecretString};
use serde_json::{Value, json};
use strum::VariantArray;
use url::{Host, Url};

use super::Failure;
use crate::wiring::Wired;

fn wrong(mistake: Mistake) -> Failure {
    Failure::Mistake("the command line".to_owned(), Mistake { position: None, ..mistake })
}

/// The shell has done its expanding, and nothing here is a reference.
fn literal(text: &str) -> String {
    text.replace("${", "$${")
}

pub async fn wired(from: &SecretString, to: &SecretString) -> Result<Wired, Failure> {
    let (source, identity, folder) = source(from.expose_secret()).map_err(wrong)?;
    // Two folders that go into one database are two pipelines, since their files' paths may be the same.
    let name = format!("from-{}", &digest([identity])[..12]);
    let wire = |rules: Vec<Value>| {
        let text = json!({"name": name, "source": source, "destination": {"url": literal(to.expose_secret())}, "rules": rules});
        Pipeline::parse(&text.to_string())
            .map(|pipeline| Wired::in_process(pipeline, &Resolver::trusting("")))
            .map_err(wrong)
    };
    let (bare, mut found) = (wire(vec![json!({"folder": folder})])?, BTreeSet::new());
    let mut pages = bare.sources.list(&Shard::default(), &Scope { folder: folder.clone(), nested: true });
    while let Some(page) = pages.try_next().await? {
        // A rule for a scratch folder would make its files data.
        for listed in page.iter().filter(|it| !it.object.name.strip_prefix(&folder).is_some_and(is_scratch)) {
            let file = FileName::parse(&listed.object.name, true);
            let takes = |format: &&Format| {
                file.extension.as_deref().is_some_and(|it| format.extensions().contains(&it))
                    || (file.archive.is_some() && **format != Format::Blob)
            };
            found.extend(
                Format::VARIANTS.iter().filter(takes).map(|format| (file.folder.to_owned(), *format)),
            );
        }
    }
    drop(pages);
    if found.is_empty() {
        tracing::warn!("there is no file of a known format there");
        return Ok(bare);
    }
    wire(rules(found))
}

fn rules(found: BTreeSet<(String, Format)>) -> Vec<Value> {
    let mut schemas = BTreeSet::new();
    let rule = |(folder, format): (String, Format)| {
        let path = folder.trim_matches('/');
        if folder.starts_with('/')
            || folder.ends_with("//")
            || path.split('/').any(|part| part == "." || part == "..")
        {
            tracing::warn!("the files in {folder} are not loaded, since no rule can name that folder");
            return None;
        }
        let schema = normalise(if path.is_empty() { "root" } else { path });
        // `a-b/` and `a_b/` would get one table.
        let own = (!schemas.insert((schema.clone(), format))).then(|| tagged(&schema, path));
        Some(json!({"folder": folder, "format": format, "schema": own}))
    };
    found.into_iter().filter_map(rule).collect()
}

/// The source, what tells it from others, and the folder in it.
fn source(location: &str) -> Result<(Value, String, String), Mistake> {
    let variable =
        |name| std::env::var(name).ok().filter(|value| !value.is_empty()).map(|value| literal(&value));
    let unknown = || {
        Mistake::new(
            "--from",
            "this is no folder, and no URL of a container or bucket",
            "use https://, az:// or s3://, with its name",
        )
    };
    if !location.contains("://") {
        let path = std::fs::canonicalize(location)
            .map_or_else(|_| location.to_owned(), |path| path.display().to_string());
        return Ok((json!({"type": "local", "path": literal(location)}), path, String::new()));
    }
    let url = Url::parse(location).map_err(|_| unknown())?;
    let (host, path) =
        (url.host_str().ok_or_else(unknown)?, percent_decode_str(url.path()).decode_utf8_lossy());
    let is_on_azure = matches!(url.host(), Some(Host::Domain(name)) if name.contains('.'));
    let (source, skipped) = match url.scheme() {
        "s3" => {
            let (region, endpoint) =
                (variable("AWS_REGION").or(variable("AWS_DEFAULT_REGION")), variable("AWS_ENDPOINT_URL"));
            (
                json!({"type": "s3", "bucket": host, "region": region, "endpoint": endpoint, "auth": {"type": "environment"}}),
                0,
            )
        }
        "az" => {
            let auth = match (
                variable("AZURE_STORAGE_CONNECTION_STRING"),
                variable("AZURE_STORAGE_KEY"),
                variable("AZURE_STORAGE_SAS_TOKEN"),
            ) {
                (Some(value), ..) => json!({"type": "connection_string", "value": value}),
                (_, Some(key), _) => json!({"type": "access_key", "key": key}),
                (.., Some(token)) => json!({"type": "sas", "token": token}),
                _ => {
                    return Err(Mistake::new(
                        "--from",
                        "the environment holds no Azure credentials",
                        "set AZURE_STORAGE_CONNECTION_STRING",
                    ));
                }
            };
            (
                json!({"type": "azure", "account": variable("AZURE_STORAGE_ACCOUNT"), "container": host, "auth": auth}),
                0,
            )
        }
        "http" | "https" => {
            // An emulator has the account in its path.
            let mut names = path.split('/').skip(1);
            let account =
                if is_on_azure { host.split('.').next() } else { names.next() }.ok_or_else(unknown)?;
            let endpoint = url.origin().ascii_serialization().replacen(".dfs.", ".blob.", 1)
                + &if is_on_azure { String::new() } else { format!("/{account}") };
            let auth = url.query().map_or(
                json!({"type": "anonymous"}),
                |token| json!({"type": "sas", "token": literal(token)}),
            );
            let container = names.next().filter(|name| !name.is_empty()).ok_or_else(unknown)?;
            (
                json!({"type": "azure", "account": account, "container": container, "endpoint": endpoint, "auth": auth}),
                if is_on_azure { 1 } else { 2 },
            )
        }
        _ => return Err(unknown()),
    };
    let folder: String =
        path.split('/').filter(|part| !part.is_empty()).skip(skipped).flat_map(|part| [part, "/"]).collect();
    let identity = format!("{} {} {} {folder}", source["account"], source["container"], source["bucket"]);
    Ok((source, identity, folder))
}
