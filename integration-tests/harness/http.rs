//! A plain HTTP client.

use std::fmt;
use std::path::Path;
use std::sync::{Arc, LazyLock};

use reqwest::header::HeaderMap;
use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;

use super::{Authority, PATIENCE, block_on};

pub struct Reply {
    pub status: u16,
    pub headers: HeaderMap,
    pub body: String,
    pub bytes: Vec<u8>,
}

impl fmt::Debug for Reply {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        write!(out, "{} {:?} {}", self.status, self.headers, self.body)
    }
}

impl Reply {
    #[track_caller]
    pub fn header(&self, name: &str) -> &str {
        self.headers[name].to_str().unwrap()
    }

    /// The text of the first XML element of this name.
    #[track_caller]
    pub fn element(&self, name: &str) -> String {
        self.elements(name).remove(0)
    }

    pub fn elements(&self, name: &str) -> Vec<String> {
        let start = format!("<{name}>");
        self.body.split(&start).skip(1).map(|rest| rest.split('<').next().unwrap().to_owned()).collect()
    }

    /// The content of a file that was asked for, unless there is none.
    #[track_caller]
    pub fn found(self) -> Option<Vec<u8>> {
        assert!([200, 404].contains(&self.status), "{self:?}");
        (self.status == 200).then_some(self.bytes)
    }

    #[track_caller]
    pub fn json(&self) -> serde_json::Value {
        serde_json::from_str(&self.body).unwrap_or_else(|error| panic!("not JSON ({error}): {self:?}"))
    }
}

pub fn get(url: &str) -> Reply {
    request("GET", url, &[], "")
}

/// Over HTTPS, only [`Authority::shared`] is trusted.
pub fn request(method: &str, url: &str, headers: &[(&str, &str)], body: impl AsRef<[u8]>) -> Reply {
    static CLIENT: LazyLock<reqwest::Client> = LazyLock::new(|| client(&Authority::shared().certificate));
    let mut request = CLIENT.request(method.parse().unwrap(), url).body(body.as_ref().to_vec());
    if body.as_ref().is_empty() && method == "PUT" {
        request = request.header("content-length", 0);
    }
    for (name, value) in headers {
        request = request.header(*name, *value);
    }
    let reply = block_on(async move {
        let reply = request.send().await?;
        let (status, headers) = (reply.status().as_u16(), reply.headers().clone());
        let bytes = reply.bytes().await?.to_vec();
        reqwest::Result::Ok(Reply {
            status,
            headers,
            body: String::from_utf8_lossy(&bytes).into_owned(),
            bytes,
        })
    });
    reply.unwrap_or_else(|error| panic!("{method} {url}: {error:?}"))
}

#[allow(deprecated, reason = "ring is the one provider that the workspace builds")]
fn client(authority: &Path) -> reqwest::Client {
    let mut roots = rustls::RootCertStore::empty();
    roots.add(CertificateDer::from_pem_file(authority).unwrap()).unwrap();
    let tls = rustls::ClientConfig::builder_with_provider(Arc::new(rustls::crypto::ring::default_provider()))
        .with_safe_default_protocol_versions()
        .unwrap()
        .with_root_certificates(roots)
        .with_no_client_auth();
    // No connection is kept, since tests restart the servers.
    let builder = reqwest::Client::builder().no_proxy().pool_max_idle_per_host(0).timeout(PATIENCE);
    builder.tls_backend_preconfigured(tls).build().unwrap()
}
