//! Signs in to an SSH server, and opens connections from there to other hosts.

use std::fmt::Display;
use std::sync::Arc;
use std::time::Duration;

use blobsluice_config::{Resolver, Ssh};
use blobsluice_model::{Fault, Result};
use russh::Channel;
use russh::client::{self, Handle, Msg};
use russh::keys::{
    Algorithm, HashAlg, PrivateKey, PrivateKeyWithHashAlg, PublicKeyOrCertificate, decode_secret_key,
};
use secrecy::ExposeSecret;
use tokio::sync::Mutex;

use crate::config_path::ConfigPath;

/// The time allowed for connecting, signing in and opening a channel.
const SETUP_TIMEOUT: Duration = Duration::from_secs(15);
const KEEPALIVE_INTERVAL: Duration = Duration::from_secs(10);

/// Reads and decrypts the user's key. `config` is the path of the `ssh` map.
pub fn load_ssh_key(ssh: &Ssh, config: &ConfigPath, resolver: &Resolver) -> Result<PrivateKey> {
    let config_key = config.key("private_key");
    let content = resolver.secret_content(&ssh.private_key, &config_key)?;
    let passphrase = ssh
        .passphrase
        .as_ref()
        .map(|secret| resolver.secret(secret, &config.key("passphrase")))
        .transpose()?;
    let passphrase = passphrase.as_ref().map(ExposeSecret::expose_secret);
    decode_secret_key(&String::from_utf8_lossy(content.expose_secret()), passphrase).map_err(|error| {
        Fault::needs_person(
            format!("cannot use the SSH key: {error}"),
            format!(
                "set `{config_key}` to the private key, not the .pub file, and `passphrase` if it has one"
            ),
        )
    })
}

/// Connects when it is first used, and again whenever the connection has dropped.
pub struct SshClient {
    config: ConfigPath,
    host: String,
    port: u16,
    user: String,
    user_key: Arc<PrivateKey>,
    host_key: HostKey,
    session: Mutex<Option<Arc<Handle<HostKey>>>>,
}

impl SshClient {
    /// `config` is the path of the `ssh` map.
    pub fn new(ssh: &Ssh, config: ConfigPath, resolver: &Resolver) -> Result<Self> {
        Ok(Self {
            host: resolver.text(&ssh.host, &config.key("host"))?,
            port: ssh.port.unwrap_or(22),
            user: resolver.text(&ssh.user, &config.key("user"))?,
            user_key: Arc::new(load_ssh_key(ssh, &config, resolver)?),
            host_key: HostKey(resolver.text(&ssh.host_key, &config.key("host_key"))?),
            session: Mutex::default(),
            config,
        })
    }

    /// Has the SSH server open a TCP connection to `host`.
    pub async fn forward_to(&self, host: &str, port: u16) -> Result<Channel<Msg>> {
        let open = async {
            let session = self.session().await?;
            session.channel_open_direct_tcpip(host, port.into(), "127.0.0.1", 0).await.map_err(|error| {
                let config_key = self.config.key("storage_address");
                self.tunnel_fault(format!("it cannot reach {host}:{port} ({error})"))
                    .with_remedy(format!("check `{config_key}`, and that the server allows TCP forwarding"))
            })
        };
        match tokio::time::timeout(SETUP_TIMEOUT, open).await {
            Ok(result) => result,
            Err(_) => Err(self.tunnel_fault("it does not answer")),
        }
    }

    async fn session(&self) -> Result<Arc<Handle<HostKey>>> {
        let mut session = self.session.lock().await;
        if let Some(open) = session.as_ref().filter(|session| !session.is_closed()) {
            return Ok(open.clone());
        }
        Ok(session.insert(Arc::new(self.sign_in().await?)).clone())
    }

    async fn sign_in(&self) -> Result<Handle<HostKey>> {
        let mut settings = client::Config::default();
        settings.keepalive_interval = Some(KEEPALIVE_INTERVAL);
        settings.nodelay = true;
        // A server has a key for each of several algorithms, and must be asked for the one that we can check.
        let mut algorithms = settings.preferred.key.to_vec();
        algorithms.retain(|algorithm| self.host_key.uses(algorithm));
        if !algorithms.is_empty() {
            settings.preferred.key = algorithms.into();
        }
        let explain = |error| self.explain(error);
        let address = (self.host.as_str(), self.port);
        let mut session =
            client::connect(Arc::new(settings), address, self.host_key.clone()).await.map_err(explain)?;
        let hash = if self.user_key.algorithm().is_rsa() {
            session.best_supported_rsa_hash().await.map_err(explain)?.flatten()
        } else {
            None
        };
        let key = PrivateKeyWithHashAlg::new(self.user_key.clone(), hash);
        if !session.authenticate_publickey(&self.user, key).await.map_err(explain)?.success() {
            let public_key = self.user_key.public_key().to_string();
            return Err(Fault::needs_person(
                "the SSH server refuses the key",
                format!("authorise this key for `{}`: {public_key}", self.config.key("user")),
            ));
        }
        Ok(session)
    }

    fn explain(&self, error: russh::Error) -> Fault {
        match error {
            russh::Error::UnknownKey => Fault::needs_person(
                "the SSH server's key is not the one expected",
                format!(
                    "if the server is the right one, set `{}` to its public key, or to the fingerprint of its \
                     Ed25519 key",
                    self.config.key("host_key")
                ),
            ),
            other => self.tunnel_fault(other),
        }
    }

    fn tunnel_fault(&self, cause: impl Display) -> Fault {
        Fault::passing(format!("no tunnel through the SSH server {}:{}: {cause}", self.host, self.port))
            .with_remedy(format!("check `{}` and `port`", self.config.key("host")))
    }
}

/// The text of `host_key`: public keys as `ssh-keyscan` prints them, or SHA-256 fingerprints.
#[derive(Clone)]
struct HostKey(String);

impl HostKey {
    /// Whether the text has a public key for this algorithm. A fingerprint does not name one.
    fn uses(&self, algorithm: &Algorithm) -> bool {
        self.0.contains(algorithm.as_str()) || (algorithm.clone().is_rsa() && self.0.contains("ssh-rsa"))
    }
}

impl client::Handler for HostKey {
    type Error = russh::Error;

    async fn check_server_key(&mut self, presented: &PublicKeyOrCertificate) -> Result<bool, Self::Error> {
        let presented = presented.public_key();
        let fingerprint = presented.fingerprint(HashAlg::Sha256).to_string();
        let is_same_key = |word| {
            russh::keys::parse_public_key_base64(word).is_ok_and(|key| key.key_data() == presented.key_data())
        };
        Ok(self.0.split_whitespace().any(|word| word == fingerprint || is_same_key(word)))
    }
}
