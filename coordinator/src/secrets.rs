//! What may be told of a pipeline's secrets: which references stand for one, and where a database's URL leads.

use std::collections::BTreeMap;

use blobsluice_config::{Mistake, Section, redacted};
use serde_json::Value;

/// The keys whose secret is a URL, of which only the password needs hiding.
const DATABASE_URLS: [&str; 2] = ["/destination/url", "/destination/ledger"];

/// The references that take the place of the file's secrets. That of a database's URL has the URL without its password.
pub fn references_in(text: &str) -> Result<BTreeMap<String, Option<String>>, Mistake> {
    let mut references = BTreeMap::new();
    collect(&keys_of(text, &Section::ALL)?, &keys_of(text, &[])?, "", &mut references);
    Ok(references)
}

fn collect(hidden: &Value, whole: &Value, pointer: &str, references: &mut BTreeMap<String, Option<String>>) {
    match hidden {
        Value::Object(map) => {
            map.iter()
                .for_each(|(key, it)| collect(it, &whole[key], &format!("{pointer}/{key}"), references));
        }
        Value::Array(items) => {
            for (at, it) in items.iter().enumerate() {
                collect(it, &whole[at], &format!("{pointer}/{at}"), references);
            }
        }
        Value::String(reference) if hidden != whole => {
            let url = whole.as_str().filter(|_| DATABASE_URLS.contains(&pointer));
            references.insert(reference.clone(), url.map(without_password));
        }
        _ => {}
    }
}

/// Where the pipeline's rows go.
pub fn destination_of(name: &str, text: &str) -> String {
    let Ok(keys) = keys_of(text, &[]) else { return "…".to_owned() };
    keys["destination"]["url"].as_str().map_or_else(|| format!("sqlite:{name}.db"), without_password)
}

fn keys_of(text: &str, hidden: &[Section]) -> Result<Value, Mistake> {
    Ok(serde_json::from_str(&redacted(text, hidden)?).unwrap_or_default())
}

/// Where it is not plain which part is the password, only the scheme is left.
fn without_password(url: &str) -> String {
    let is_reference = url.starts_with("${") && url.find('}') == Some(url.len() - 1);
    if is_reference || url.starts_with("sqlite:") || url.starts_with("delta:") {
        return url.to_owned();
    }
    let Some((scheme, rest)) = url.split_once("://").filter(|(it, _)| it.chars().all(char::is_alphabetic))
    else {
        return "…".to_owned();
    };
    let (account, place) = rest.rsplit_once('@').unwrap_or(("", rest));
    let (place, options) = place.split_once('?').unwrap_or((place, ""));
    let hosts = place.split('/').next().unwrap_or_default();
    let has_port = |host: &str| {
        let port = host.rsplit(']').next().and_then(|rest| rest.split_once(':'));
        port.is_none_or(|(_, port)| port.parse::<u16>().is_ok() || port.starts_with("${"))
    };
    if account.contains('?') || !hosts.split(',').all(has_port) {
        return format!("{scheme}://…");
    }
    let user = account.split(':').next().unwrap_or_default();
    // What follows a password may be the rest of it.
    let options: Vec<_> =
        options.split('&').take_while(|it| !it.to_lowercase().contains("password")).collect();
    let (at, options) = (if user.is_empty() { "" } else { "@" }, options.join("&"));
    format!("{scheme}://{user}{at}{place}{}{options}", if options.is_empty() { "" } else { "?" })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_url_shows_where_it_leads_and_no_part_of_a_password() {
        for (url, shown) in [
            ("postgres://u:p@ss#w/rd@db:5432/x?sslmode=require", "postgres://u@db:5432/x?sslmode=require"),
            (
                "postgres://[::1]:5432/x?sslmode=require&password=a&b=c",
                "postgres://[::1]:5432/x?sslmode=require",
            ),
            ("postgres://u@db/x?password=a@b", "postgres://…"),
            ("postgres://u:secret/x", "postgres://…"),
            ("${USER}:secret@db", "…"),
            ("${URL}", "${URL}"),
            ("delta:az://lake/Tables", "delta:az://lake/Tables"),
        ] {
            assert_eq!(without_password(url), shown);
        }
    }

    #[test]
    fn only_a_secret_that_is_written_out_has_a_reference() {
        let text = "{name: t, rules: [{}], mask_key: '${MASK}', destination: {url: 'postgres://u:one@db/x'}, \
            source: {type: azure, account: a, container: c, auth: {type: sas, url: 'https://a/c?sig=two'}}}";
        let references = [
            ("${BLOBSLUICE_VAR_DESTINATION_URL}".to_owned(), Some("postgres://u@db/x".to_owned())),
            ("${BLOBSLUICE_VAR_SOURCE_AUTH_URL}".to_owned(), None),
        ];
        assert_eq!(references_in(text), Ok(references.into()));
    }
}
