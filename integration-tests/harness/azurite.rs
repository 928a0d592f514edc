//! The Azure Storage emulator, and a client that signs its own requests.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use base64::prelude::{BASE64_STANDARD, Engine};
use chrono::{TimeDelta, Utc};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use ring::hmac;
use serde_json::{Value, json};
use url::Url;

use super::{Authority, Process, Reply, free_port, get, request, scratch_folder, tool, unique_name};

const API_VERSION: &str = "2021-12-02";
const IN_PATHS: &AsciiSet = &NON_ALPHANUMERIC.remove(b'/').remove(b'.').remove(b'-').remove(b'_');
/// After ten minutes Azurite collects overwritten blobs, and with thousands of those it stops answering. It has no flag for that.
const POSTPONE_COLLECTION: &str = "const main = require('fs').realpathSync(process.argv[1]);
    require(require('path').join(main, '../utils/constants.js')).DEFAULT_GC_INTERVAL_MS = 86400000;";

pub fn in_path(name: &str) -> String {
    utf8_percent_encode(name, IN_PATHS).to_string()
}

pub struct Azurite {
    pub port: u16,
    /// With the account's name as its path.
    pub endpoint: String,
    _process: Process,
}

impl Azurite {
    /// The development account that Azurite publishes.
    pub const ACCOUNT: &str = "devstoreaccount1";
    pub const KEY: &str =
        "Eby8vdM02xNOcqFlqUwJPLlmEtlCDXJ1OUzFT50uSRZ6IFsuFq2UVErCz4I6tq/K1SZFPTOtr/KBHBeksoGMGw==";

    /// The blob service for tests that need only containers of their own.
    pub fn shared() -> &'static Self {
        static SHARED: LazyLock<Azurite> = LazyLock::new(|| Azurite::start("blob", &[]));
        &SHARED
    }

    /// The service is `blob` or `queue`.
    pub fn start(service: &str, flags: &[&str]) -> Self {
        Self::launch("http", service, flags)
    }

    /// Over HTTPS, with a certificate from [`Authority::shared`] for 127.0.0.1 and the given names.
    pub fn start_with_tls(service: &str, names: &[&str], flags: &[&str]) -> Self {
        let names: String = names.iter().map(|name| format!(",DNS:{name}")).collect();
        let identity = Authority::shared().issue(&format!("IP:127.0.0.1{names}"));
        let tls = ["--cert", identity.certificate.to_str().unwrap(), "--key", identity.key.to_str().unwrap()];
        Self::launch("https", service, &[&tls, flags].concat())
    }

    fn launch(scheme: &str, service: &str, flags: &[&str]) -> Self {
        let port = free_port();
        let mut command = tool(&format!("azurite-{service}"));
        command.arg(format!("--{service}Host=127.0.0.1")).arg(format!("--{service}Port={port}"));
        command.args(["--disableTelemetry", "--skipApiVersionCheck", "--inMemoryPersistence", "--silent"]);
        let folder = scratch_folder();
        let preload = folder.path().join("preload.cjs");
        std::fs::write(&preload, POSTPONE_COLLECTION).unwrap();
        command.env("NODE_OPTIONS", format!("--require {}", preload.display()));
        let process = Process::serve(command.args(flags), port);
        Self { port, endpoint: format!("{scheme}://127.0.0.1:{port}/{}", Self::ACCOUNT), _process: process }
    }

    pub fn connection_string(&self) -> String {
        let (account, key, endpoint) = (Self::ACCOUNT, Self::KEY, &self.endpoint);
        format!(
            "DefaultEndpointsProtocol=http;AccountName={account};AccountKey={key};BlobEndpoint={endpoint};"
        )
    }

    pub fn new_container(&self) -> Container {
        self.create_container(&unique_name())
    }

    pub fn create_container(&self, name: &str) -> Container {
        let container = Container { name: name.to_owned(), endpoint: self.endpoint.clone() };
        Self::send("PUT", &format!("{}?restype=container", container.url()), &[], b"");
        container
    }

    /// A request signed with the account key, which must succeed. Header names are in lower case.
    pub fn send(method: &str, url: &str, headers: &[(&str, &str)], body: &[u8]) -> Reply {
        let now = Utc::now().format("%a, %d %b %Y %T GMT").to_string();
        let mut headers: BTreeMap<_, _> = headers.iter().copied().collect();
        headers.extend([("x-ms-date", now.as_str()), ("x-ms-version", API_VERSION)]);
        let signature = Self::sign(&text_to_sign(method, &url.parse().unwrap(), &headers, body.len()));
        let authorization = format!("SharedKey {}:{signature}", Self::ACCOUNT);
        headers.insert("authorization", &authorization);
        let reply = request(method, url, &Vec::from_iter(headers), body);
        assert!(reply.status < 300, "{method} {url}: {reply:?}");
        reply
    }

    /// A SAS token that reads and lists these types of resource, such as `co`.
    pub fn account_sas(types: &str) -> String {
        let signature = Self::sign(&format!(
            "{}\nrl\nb\n{types}\n\n2200-01-01T00:00:00Z\n\n\n{API_VERSION}\n\n",
            Self::ACCOUNT
        ));
        format!("sv={API_VERSION}&ss=b&srt={types}&sp=rl&se=2200-01-01T00:00:00Z&sig={}", in_path(&signature))
    }

    pub fn sign(text: &str) -> String {
        let key = hmac::Key::new(hmac::HMAC_SHA256, &BASE64_STANDARD.decode(Self::KEY).unwrap());
        BASE64_STANDARD.encode(hmac::sign(&key, text.as_bytes()))
    }
}

fn text_to_sign(method: &str, url: &Url, headers: &BTreeMap<&str, &str>, length: usize) -> String {
    let header = |name| headers.get(name).copied().unwrap_or_default();
    let length = if length == 0 { String::new() } else { length.to_string() };
    let (encoding, md5, kind) = (header("content-encoding"), header("content-md5"), header("content-type"));
    let mut text = format!("{method}\n{encoding}\n\n{length}\n{md5}\n{kind}\n\n\n\n\n\n\n");
    for (name, value) in headers.iter().filter(|(name, _)| name.starts_with("x-ms-")) {
        text += &format!("{name}:{value}\n");
    }
    text += &format!("/{}{}", Azurite::ACCOUNT, url.path());
    for (name, value) in BTreeMap::from_iter(url.query_pairs()) {
        text += &format!("\n{name}:{value}");
    }
    text
}

#[derive(Clone)]
pub struct Container {
    pub name: String,
    pub endpoint: String,
}

impl Container {
    pub fn url(&self) -> String {
        format!("{}/{}", self.endpoint, self.name)
    }

    pub fn blob_url(&self, name: &str) -> String {
        format!("{}/{}", self.url(), in_path(name))
    }

    /// The `source` of a pipeline that reads this container with the account key.
    pub fn source(&self) -> Value {
        json!({
            "type": "azure",
            "account": Azurite::ACCOUNT,
            "container": self.name,
            "endpoint": self.endpoint,
            "auth": {"type": "access_key", "key": Azurite::KEY},
        })
    }

    pub fn put(&self, name: &str, content: impl AsRef<[u8]>) {
        Azurite::send("PUT", &self.blob_url(name), &[("x-ms-blob-type", "BlockBlob")], content.as_ref());
    }

    pub fn read(&self, name: &str) -> Option<Vec<u8>> {
        get(&format!("{}?{}", self.blob_url(name), self.sas("r", 1))).found()
    }

    /// The names of the first 5,000 blobs.
    pub fn list(&self) -> Vec<String> {
        Azurite::send("GET", &format!("{}?restype=container&comp=list", self.url()), &[], b"")
            .elements("Name")
    }

    pub fn create_append_blob(&self, name: &str) {
        Azurite::send("PUT", &self.blob_url(name), &[("x-ms-blob-type", "AppendBlob")], b"");
    }

    pub fn append(&self, name: &str, content: impl AsRef<[u8]>) {
        Azurite::send("PUT", &format!("{}?comp=appendblock", self.blob_url(name)), &[], content.as_ref());
    }

    pub fn remove(&self, name: &str) {
        Azurite::send("DELETE", &self.blob_url(name), &[], b"");
    }

    /// Gives the blob a new ETag, and leaves its content.
    pub fn set_metadata(&self, name: &str, key: &str, value: &str) {
        let url = format!("{}?comp=metadata", self.blob_url(name));
        Azurite::send("PUT", &url, &[(&format!("x-ms-meta-{key}"), value)], b"");
    }

    /// A SAS token for this container, such as `sas("rl", 1)`. With negative hours it has expired.
    pub fn sas(&self, permissions: &str, hours: i64) -> String {
        let expiry = (Utc::now() + TimeDelta::hours(hours)).format("%FT%TZ").to_string();
        let resource = format!("/blob/{}/{}", Azurite::ACCOUNT, self.name);
        let signature = Azurite::sign(&format!(
            "{permissions}\n\n{expiry}\n{resource}\n\n\n\n{API_VERSION}\nc\n\n\n\n\n\n\n"
        ));
        let pairs =
            [("sv", API_VERSION), ("sr", "c"), ("sp", permissions), ("se", &expiry), ("sig", &signature)];
        url::form_urlencoded::Serializer::new(String::new()).extend_pairs(pairs).finish()
    }
}
