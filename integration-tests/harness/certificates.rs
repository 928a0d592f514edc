//! Certificates for tests of TLS, as PEM files.

use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use tempfile::TempDir;

use super::{Process, scratch_folder, tool, unique_name};

pub struct Authority {
    pub certificate: PathBuf,
    key: PathBuf,
    folder: TempDir,
}

pub struct Identity {
    pub certificate: PathBuf,
    pub key: PathBuf,
}

impl Authority {
    pub fn shared() -> &'static Self {
        static SHARED: LazyLock<Authority> = LazyLock::new(Authority::create);
        &SHARED
    }

    pub fn create() -> Self {
        let folder = scratch_folder();
        let Identity { certificate, key } = make(folder.path(), &["-addext", "keyUsage=keyCertSign"]);
        Self { certificate, key, folder }
    }

    /// The names are in OpenSSL's form: `IP:127.0.0.1,DNS:localhost`.
    pub fn issue(&self, names: &str) -> Identity {
        let signer = ["-CA", self.certificate.to_str().unwrap(), "-CAkey", self.key.to_str().unwrap()];
        let names = format!("subjectAltName={names}");
        let extensions = ["-addext", "basicConstraints=CA:FALSE", "-addext", &names];
        make(self.folder.path(), &[signer, extensions].concat())
    }
}

fn make(folder: &Path, flags: &[&str]) -> Identity {
    let name = unique_name();
    let (certificate, key) = (folder.join(format!("{name}.crt")), folder.join(format!("{name}.key")));
    let mut openssl = tool("openssl");
    openssl.args("req -x509 -nodes -days 2 -newkey ec -pkeyopt ec_paramgen_curve:P-256".split(' '));
    openssl.args(["-subj", &format!("/CN={name}")]).args(flags);
    Process::start(openssl.arg("-out").arg(&certificate).arg("-keyout").arg(&key)).finish().expect(0);
    Identity { certificate, key }
}
