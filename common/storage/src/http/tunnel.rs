//! A private socket whose connections come out of an SSH server.

use std::path::PathBuf;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use blobsluice_config::{Resolver, Ssh};
use blobsluice_model::{Fault, Result};
use russh::client::{self, Handle};
use russh::keys::{HashAlg, PrivateKey, PrivateKeyWithHashAlg, PublicKeyOrCertificate, decode_secret_key};
use secrecy::ExposeSecret;
use tempfile::TempDir;
use tokio::net::{UnixListener, UnixStream};
use tokio::task::JoinSet;
use tokio_util::task::AbortOnDropHandle;
use url::Url;

use crate::store::Place;

const SETUP_TIMEOUT: Duration = Duration::from_secs(15);

pub struct Tunnel {
    /// Only this user can enter it.
    folder: TempDir,
    route: Arc<Route>,
    _task: AbortOnDropHandle<()>,
}

struct Route {
    place: Place,
    server: (String, u16),
    user: String,
    key: Arc<PrivateKey>,
    host_key: String,
    storage: (String, u16),
    session: tokio::sync::Mutex<Option<Arc<Handle<Verifier>>>>,
    fault: Mutex<Option<Fault>>,
}

pub fn private_key(ssh: &Ssh, place: &Place, resolver: &Resolver) -> Result<PrivateKey> {
    let key = resolver.secret_content(&ssh.private_key, &place.key("ssh.private_key"))?;
    let passphrase =
        ssh.passphrase.as_ref().map(|it| resolver.secret(it, &place.key("ssh.passphrase"))).transpose()?;
    let key = decode_secret_key(
        &String::from_utf8_lossy(key.expose_secret()),
        passphrase.as_ref().map(ExposeSecret::expose_secret),
    );
    key.map_err(|error| {
        let remedy = format!(
            "set `{}` to the private key, not the .pub file, and `passphrase` if it has one",
            place.key("ssh.private_key")
        );
        Fault::needs_person(format!("cannot use the SSH key: {error}"), remedy)
    })
}

impl Tunnel {
    /// It connects when it is first used, and again whenever the connection has dropped.
    pub fn new(ssh: &Ssh, endpoint: &Url, place: &Place, resolver: &Resolver) -> Result<Self> {
        let text = |template, key| resolver.text(template, &place.key(key));
        let address = ssh.storage_address.as_ref().map(|it| text(it, "ssh.storage_address")).transpose()?;
        let address = address.as_deref().or(endpoint.host_str()).unwrap_or_default();
        let with_port = address.rsplit_once(':').and_then(|(host, port)| Some((host, port.parse().ok()?)));
        let (host, port) = with_port.unwrap_or((address, endpoint.port_or_known_default().unwrap_or(443)));
        let route = Arc::new(Route {
            place: place.clone(),
            server: (text(&ssh.host, "ssh.host")?, ssh.port.unwrap_or(22)),
            user: text(&ssh.user, "ssh.user")?,
            key: Arc::new(private_key(ssh, place, resolver)?),
            host_key: text(&ssh.host_key, "ssh.host_key")?,
            storage: (host.trim_matches(['[', ']']).to_owned(), port),
            session: Default::default(),
            fault: Mutex::default(),
        });
        let no_socket = |error| {
            Fault::needs_person(
                format!("cannot make the tunnel's socket: {error}"),
                "set TMPDIR to a short, writable path",
            )
        };
        let private = std::os::unix::fs::PermissionsExt::from_mode(0o700);
        let folder = tempfile::Builder::new().permissions(private).tempdir().map_err(no_socket)?;
        let listener = UnixListener::bind(folder.path().join("ssh")).map_err(no_socket)?;
        Ok(Self {
            folder,
            route: route.clone(),
            _task: AbortOnDropHandle::new(tokio::spawn(route.serve(listener))),
        })
    }

    pub fn socket(&self) -> PathBuf {
        self.folder.path().join("ssh")
    }

    /// Why the latest connection got no further than the socket.
    pub fn fault(&self) -> Option<Fault> {
        self.route.fault.lock().unwrap_or_else(PoisonError::into_inner).clone()
    }
}

impl Route {
    async fn serve(self: Arc<Self>, listener: UnixListener) {
        let mut connections = JoinSet::new();
        loop {
            match listener.accept().await {
                Ok((near, _)) => drop(connections.spawn(self.clone().carry(near))),
                Err(_) => tokio::time::sleep(Duration::from_millis(100)).await,
            }
            while connections.try_join_next().is_some() {}
        }
    }

    async fn carry(self: Arc<Self>, mut near: UnixStream) {
        let opening = async {
            let (host, port) = &self.storage;
            let channel =
                self.session().await?.channel_open_direct_tcpip(host, (*port).into(), "127.0.0.1", 0).await;
            channel.map_err(|error| {
                self.passing(&format!("it cannot reach {host}:{port} ({error})"), "ssh.storage_address")
            })
        };
        let far = tokio::time::timeout(SETUP_TIMEOUT, opening)
            .await
            .unwrap_or_else(|_| Err(self.passing(&"it does not answer", "ssh.host")));
        *self.fault.lock().unwrap_or_else(PoisonError::into_inner) = far.as_ref().err().cloned();
        if let Ok(far) = far {
            // The HTTP client sees a broken connection, and retries.
            drop(tokio::io::copy_bidirectional(&mut near, &mut far.into_stream()).await);
        }
    }

    async fn session(&self) -> Result<Arc<Handle<Verifier>>> {
        let mut session = self.session.lock().await;
        if let Some(open) = session.as_ref().filter(|session| !session.is_closed()) {
            return Ok(open.clone());
        }
        let mut config = client::Config::default();
        (config.keepalive_interval, config.nodelay) = (Some(Duration::from_secs(10)), true);
        // A server has a key of each kind, and must show one that we know.
        let known: Vec<_> = config
            .preferred
            .key
            .iter()
            .filter(|kind| {
                self.host_key.contains(kind.as_str())
                    || (*kind).clone().is_rsa() && self.host_key.contains("ssh-rsa")
            })
            .cloned()
            .collect();
        if !known.is_empty() {
            config.preferred.key = known.into();
        }
        let broken = |error: russh::Error| match error {
            russh::Error::UnknownKey => Fault::needs_person(
                "the SSH server's key is not the one expected",
                format!(
                    "if the server is the right one, set `{}` to its public key, or to the fingerprint of its Ed25519 key",
                    self.place.key("ssh.host_key")
                ),
            ),
            other => self.passing(&other, "ssh.host"),
        };
        let mut open =
            client::connect(Arc::new(config), self.server.clone(), Verifier(self.host_key.clone()))
                .await
                .map_err(broken)?;
        let hash = if self.key.algorithm().is_rsa() {
            open.best_supported_rsa_hash().await.map_err(broken)?.flatten()
        } else {
            None
        };
        let signed_in =
            open.authenticate_publickey(&self.user, PrivateKeyWithHashAlg::new(self.key.clone(), hash)).await;
        if !signed_in.map_err(broken)?.success() {
            let remedy = format!(
                "authorise this key for `{}`: {}",
                self.place.key("ssh.user"),
                self.key.public_key().to_string()
            );
            return Err(Fault::needs_person("the SSH server refuses the key", remedy));
        }
        Ok(session.insert(Arc::new(open)).clone())
    }

    fn passing(&self, cause: &dyn std::fmt::Display, key: &str) -> Fault {
        let (host, port) = &self.server;
        let also =
            if key == "ssh.host" { " and `port`" } else { ", and that the server allows TCP forwarding" };
        Fault::passing(format!("no tunnel through the SSH server {host}:{port}: {cause}"))
            .with_remedy(format!("check `{}`{also}", self.place.key(key)))
    }
}

/// With the text of `host_key`.
struct Verifier(String);

impl client::Handler for Verifier {
    type Error = russh::Error;

    async fn check_server_key(&mut self, shown: &PublicKeyOrCertificate) -> Result<bool, Self::Error> {
        let shown = shown.public_key();
        let is_it = |word: &str| {
            word == shown.fingerprint(HashAlg::Sha256).to_string()
                || russh::keys::parse_public_key_base64(word)
                    .is_ok_and(|known| known.key_data() == shown.key_data())
        };
        Ok(self.0.split_whitespace().any(is_it))
    }
}
