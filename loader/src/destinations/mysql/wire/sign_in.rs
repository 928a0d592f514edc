//! Connects, starts TLS and signs in.

use std::collections::HashMap;
use std::panic::catch_unwind;
use std::path::PathBuf;
use std::sync::Arc;

use mysql_common::constants::{CapabilityFlags as Flags, UTF8MB4_GENERAL_CI};
use mysql_common::io::ParseBuf;
use mysql_common::packets::{AuthPlugin, AuthSwitchRequest, HandshakePacket, HandshakeResponse, SslRequest};
use mysql_common::scramble::{scramble_native, scramble_sha256};
use rustls::ClientConfig;
use rustls::pki_types::ServerName;
use secrecy::{ExposeSecret, SecretString};
use tokio::net::{TcpStream, UnixStream};
use tokio_rustls::TlsConnector;

use super::failure::Failure;
use super::link::Link;
use super::packets::{LARGEST_PACKET, Packets, Stream};

const CAPABILITIES: Flags = Flags::CLIENT_PROTOCOL_41
    .union(Flags::CLIENT_LONG_PASSWORD)
    .union(Flags::CLIENT_SECURE_CONNECTION)
    .union(Flags::CLIENT_PLUGIN_AUTH)
    .union(Flags::CLIENT_PLUGIN_AUTH_LENENC_CLIENT_DATA)
    .union(Flags::CLIENT_TRANSACTIONS)
    .union(Flags::CLIENT_LOCAL_FILES);
const NONCE_BYTES: usize = 20;
/// What `caching_sha2_password` has the client send to ask for the server's public key.
const KEY_REQUEST: u8 = 2;

#[derive(Debug)]
pub enum Address {
    Tcp(String, u16),
    Socket(PathBuf),
}

pub struct Account {
    pub user: String,
    pub password: SecretString,
    pub database: String,
}

pub struct Tls {
    pub config: Arc<ClientConfig>,
    pub is_required: bool,
    /// Whether the server's certificate is checked.
    pub is_verified: bool,
}

/// How safe a password is on a connection.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Channel {
    Plain,
    Encrypted,
    Trusted,
}

pub async fn connect(address: &Address, account: &Account, tls: Option<&Tls>) -> Result<Link, Failure> {
    let mut packets = Packets::new(open(address).await?);
    let greeting = packets.read().await?;
    let greeting: HandshakePacket<'_> = ParseBuf(&greeting).parse(()).map_err(|_| Failure::garbled())?;
    let mut capabilities = CAPABILITIES & greeting.capabilities();
    let mut channel = if matches!(address, Address::Socket(_)) { Channel::Trusted } else { Channel::Plain };
    match (address, tls) {
        (Address::Tcp(host, _), Some(tls)) if greeting.capabilities().contains(Flags::CLIENT_SSL) => {
            capabilities |= Flags::CLIENT_SSL;
            packets = start_tls(packets, capabilities, host, tls).await?;
            channel = if tls.is_verified { Channel::Trusted } else { Channel::Encrypted };
        }
        (Address::Tcp(..), Some(tls)) if tls.is_required => {
            return Err(Failure::Unfit {
                cause: "the server has no TLS".to_owned(),
                remedy: "give it a certificate, or lower `ssl-mode`",
            });
        }
        _ => {}
    }

    let plugin = match greeting.auth_plugin() {
        Some(AuthPlugin::CachingSha2Password) => AuthPlugin::CachingSha2Password,
        _ => AuthPlugin::MysqlNativePassword,
    };
    let mut proof = Proof { password: account.password.expose_secret(), nonce: greeting.nonce(), channel };
    let attributes = HashMap::from([("program_name".to_owned(), "blobsluice".to_owned())]);
    let response = HandshakeResponse::new(
        Some(proof.for_plugin(&plugin)?),
        // The version decides only whether the connection starts in utf8mb4.
        (8, 0, 0),
        Some(account.user.as_bytes()),
        Some(account.database.as_bytes()),
        Some(plugin),
        capabilities,
        Some(attributes).filter(|_| greeting.capabilities().contains(Flags::CLIENT_CONNECT_ATTRS)),
        LARGEST_PACKET as u32,
    );
    packets.write_message(&response).await?;
    proof.answer_until_accepted(&mut packets).await?;
    Ok(Link::new(packets))
}

async fn open(address: &Address) -> std::io::Result<Box<dyn Stream>> {
    Ok(match address {
        Address::Tcp(host, port) => {
            let stream = TcpStream::connect((host.as_str(), *port)).await?;
            stream.set_nodelay(true)?;
            Box::new(stream)
        }
        Address::Socket(path) => Box::new(UnixStream::connect(path).await?),
    })
}

async fn start_tls(
    mut packets: Packets,
    capabilities: Flags,
    host: &str,
    tls: &Tls,
) -> Result<Packets, Failure> {
    let name = ServerName::try_from(host.to_owned()).map_err(|_| Failure::Unfit {
        cause: "TLS cannot be used with the host's name".to_owned(),
        remedy: "name the host by a DNS name or an IP address",
    })?;
    // MySQL keeps to the capabilities of this packet, and ignores those that come over TLS.
    let capabilities = capabilities | Flags::CLIENT_CONNECT_WITH_DB | Flags::CLIENT_CONNECT_ATTRS;
    packets
        .write_message(&SslRequest::new(capabilities, LARGEST_PACKET as u32, UTF8MB4_GENERAL_CI as u8))
        .await?;
    Ok(packets.wrapped(|stream| TlsConnector::from(tls.config.clone()).connect(name, stream)).await?)
}

/// Proves to the server that the client knows the password.
struct Proof<'a> {
    password: &'a str,
    nonce: Vec<u8>,
    channel: Channel,
}

impl Proof<'_> {
    async fn answer_until_accepted(&mut self, packets: &mut Packets) -> Result<(), Failure> {
        loop {
            let packet = packets.read().await?;
            let answer = match packet[..] {
                [0x00, ..] => return Ok(()),
                // `caching_sha2_password` has found the password in its cache, or wants all of it.
                [0x01, 0x03] => continue,
                [0x01, 0x04] if self.channel == Channel::Plain => vec![KEY_REQUEST],
                [0x01, 0x04] => self.in_clear(),
                [0x01, ref key @ ..] => self.encrypted(key)?,
                [0xFE, ..] => {
                    let switch: AuthSwitchRequest<'_> = ParseBuf(&packet).parse(())?;
                    self.nonce = switch.plugin_data().to_vec();
                    self.for_plugin(&switch.auth_plugin())?
                }
                _ => return Err(Failure::garbled()),
            };
            packets.write(&answer).await?;
        }
    }

    fn for_plugin(&mut self, plugin: &AuthPlugin<'_>) -> Result<Vec<u8>, Failure> {
        self.nonce.resize(NONCE_BYTES, 0);
        let (nonce, password) = (&self.nonce, self.password.as_bytes());
        match plugin {
            AuthPlugin::MysqlNativePassword => {
                Ok(scramble_native(nonce, password).map(Vec::from).unwrap_or_default())
            }
            AuthPlugin::CachingSha2Password => {
                Ok(scramble_sha256(nonce, password).map(Vec::from).unwrap_or_default())
            }
            AuthPlugin::MysqlClearPassword if self.channel == Channel::Trusted => Ok(self.in_clear()),
            AuthPlugin::MysqlClearPassword => Err(Failure::Unfit {
                cause: "the server wants the password in clear, and its certificate has not been checked"
                    .to_owned(),
                remedy: "set `ssl-mode=verify_identity`",
            }),
            _ => Err(Failure::Unfit {
                cause: format!("the user signs in by `{}`", plugin.as_bytes().escape_ascii()),
                remedy: "use one that signs in by `caching_sha2_password` or `mysql_native_password`",
            }),
        }
    }

    fn in_clear(&self) -> Vec<u8> {
        [self.password.as_bytes(), &[0]].concat()
    }

    fn encrypted(&self, key: &[u8]) -> Result<Vec<u8>, Failure> {
        let masked: Vec<u8> =
            self.in_clear().iter().zip(self.nonce.iter().cycle()).map(|(byte, mask)| byte ^ mask).collect();
        // The crate panics on a key that it cannot read, and on a password that is too long for the key.
        catch_unwind(|| mysql_common::crypto::encrypt(&masked, key)).map_err(|_| Failure::Unfit {
            cause: "the password cannot be encrypted with the server's public key".to_owned(),
            remedy: "set `ssl-mode=required`",
        })
    }
}
