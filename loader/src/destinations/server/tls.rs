//! How much of a server's certificate each mode of TLS checks.

use std::fmt::Display;
use std::path::Path;
use std::sync::Arc;

use blobsluice_model::digest::digest;
use blobsluice_model::{Fault, Result};
use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::client::{verify_server_cert_signed_by_trust_anchor, verify_server_name};
use rustls::crypto::{self, CryptoProvider, WebPkiSupportedAlgorithms};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer, ServerName, UnixTime};
use rustls::server::ParsedCertificate;
use rustls::sign::{CertifiedKey, SingleCertAndKey};
use rustls::{CertificateError, ClientConfig, DigitallySignedStruct, Error, RootCertStore, SignatureScheme};
use secrecy::{ExposeSecret, SecretSlice};

use super::certificates::{self, PrivateAuthorities};
use crate::destinations::url::URL_KEY;

/// The content of a PEM file.
type Pem = SecretSlice<u8>;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Verification {
    None,
    Authority,
    AuthorityAndName,
}

pub struct TlsSettings {
    pub options: FileOptions,
    pub verification: Verification,
    /// The certificates to trust, in place of the system's.
    pub authorities: Option<Pem>,
    /// The client's certificate and key.
    pub identity: Option<(Pem, Pem)>,
}

impl TlsSettings {
    /// Changes whenever one of the files does.
    pub fn digest(&self) -> String {
        let identity = self.identity.iter().flat_map(|(certificate, key)| [certificate, key]);
        digest(self.authorities.iter().chain(identity).map(ExposeSecret::expose_secret))
    }
}

/// What a kind of URL calls its options that name files.
#[derive(Clone, Copy)]
pub struct FileOptions {
    pub authorities: &'static str,
    pub certificate: &'static str,
    pub key: &'static str,
}

impl FileOptions {
    /// `option` is the one that names the file.
    pub fn read(self, option: &str, path: &Path) -> Result<Pem> {
        std::fs::read(path).map(Pem::from).map_err(|error| self.unreadable(option, error))
    }

    fn certificates(self, option: &str, pem: &Pem) -> Result<Vec<CertificateDer<'static>>> {
        let certificates = CertificateDer::pem_slice_iter(pem.expose_secret());
        certificates.collect::<Result<_, _>>().map_err(|error| self.unreadable(option, error))
    }

    fn unreadable(self, option: &str, error: impl Display) -> Fault {
        let content = if option == self.key { "a private key with no passphrase" } else { "certificates" };
        Fault::needs_person(
            format!("cannot read `{option}`: {error}"),
            format!("set `{option}` in `{URL_KEY}` to the path of a PEM file that holds {content}"),
        )
    }
}

pub fn client_config(settings: &TlsSettings) -> Result<ClientConfig> {
    let provider = CryptoProvider::get_default().ok_or_else(|| Fault::bug("no TLS provider is installed"))?;
    let (verification, algorithms) = (settings.verification, provider.signature_verification_algorithms);
    let private = match &settings.authorities {
        Some(pem) => settings.options.certificates(settings.options.authorities, pem)?,
        None => Vec::new(),
    };
    let mut roots = RootCertStore::empty();
    roots.add_parsable_certificates(private.iter().cloned());
    if settings.authorities.is_none() && verification != Verification::None {
        roots.add_parsable_certificates(rustls_native_certs::load_native_certs().certs);
    }
    let private = PrivateAuthorities::new(&private, algorithms);
    let builder = ClientConfig::builder_with_provider(provider.clone())
        .with_safe_default_protocol_versions()
        .map_err(Fault::bug)?
        .dangerous()
        .with_custom_certificate_verifier(Arc::new(Verifier { verification, roots, private, algorithms }));
    Ok(match &settings.identity {
        Some((certificate, key)) => builder.with_client_cert_resolver(Arc::new(identity(
            settings.options,
            certificate,
            key,
            provider,
        )?)),
        None => builder.with_no_client_auth(),
    })
}

/// rustls has its own way to do this, which refuses a certificate of X.509 version 1.
fn identity(
    options: FileOptions,
    certificate: &Pem,
    key: &Pem,
    provider: &CryptoProvider,
) -> Result<SingleCertAndKey> {
    let FileOptions { certificate: certificate_option, key: key_option, .. } = options;
    let chain = options.certificates(certificate_option, certificate)?;
    let key = PrivateKeyDer::from_pem_slice(key.expose_secret())
        .map_err(|error| options.unreadable(key_option, error))?;
    let key =
        provider.key_provider.load_private_key(key).map_err(|error| options.unreadable(key_option, error))?;
    let certified = chain.first().and_then(|first| certificates::public_key(first).ok());
    let certified = certified
        .ok_or_else(|| options.unreadable(certificate_option, "it has no well-formed certificate"))?;
    if key.public_key().is_some_and(|own| own != certified) {
        return Err(Fault::needs_person(
            format!("`{URL_KEY}` cannot be used: `{key_option}` does not fit `{certificate_option}`"),
            format!("set `{key_option}` to the key of the certificate in `{certificate_option}`"),
        ));
    }
    Ok(CertifiedKey::new(chain, key).into())
}

#[derive(Debug)]
struct Verifier {
    verification: Verification,
    roots: RootCertStore,
    private: PrivateAuthorities,
    algorithms: WebPkiSupportedAlgorithms,
}

impl Verifier {
    fn verify_by_web_rules(
        &self,
        certificate: &CertificateDer<'_>,
        chain: &[CertificateDer<'_>],
        name: Option<&ServerName<'_>>,
        now: UnixTime,
    ) -> Result<(), Error> {
        let certificate = ParsedCertificate::try_from(certificate)?;
        verify_server_cert_signed_by_trust_anchor(
            &certificate,
            &self.roots,
            chain,
            now,
            self.algorithms.all,
        )?;
        name.map_or(Ok(()), |name| verify_server_name(&certificate, name))
    }
}

impl ServerCertVerifier for Verifier {
    fn verify_server_cert(
        &self,
        certificate: &CertificateDer<'_>,
        chain: &[CertificateDer<'_>],
        name: &ServerName<'_>,
        _ocsp: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        let name = match self.verification {
            Verification::None => return Ok(ServerCertVerified::assertion()),
            Verification::Authority => None,
            Verification::AuthorityAndName => Some(name),
        };
        if let Err(error) = self.verify_by_web_rules(certificate, chain, name, now) {
            // Of two refusals, that of a private authority says more about a certificate that it has signed.
            // The web's rules cannot parse an X.509 v1 certificate, but what it lacks here is a known authority.
            let error = if ParsedCertificate::try_from(certificate).is_ok() {
                error
            } else {
                CertificateError::UnknownIssuer.into()
            };
            self.private.verify(certificate, chain, name, now).unwrap_or(Err(error))?;
        }
        Ok(ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signed: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        if ParsedCertificate::try_from(certificate).is_ok() {
            return crypto::verify_tls12_signature(message, certificate, signed, &self.algorithms);
        }
        let of_scheme = self.algorithms.mapping.iter().filter(|(scheme, _)| *scheme == signed.scheme);
        let algorithms = of_scheme.flat_map(|(_, algorithms)| algorithms.iter().copied());
        let key = certificates::public_key(certificate)?;
        if certificates::is_signed(message, signed.signature(), &key, algorithms) {
            Ok(HandshakeSignatureValid::assertion())
        } else {
            Err(CertificateError::BadSignature.into())
        }
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signed: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        if ParsedCertificate::try_from(certificate).is_ok() {
            return crypto::verify_tls13_signature(message, certificate, signed, &self.algorithms);
        }
        let key = certificates::public_key(certificate)?;
        crypto::verify_tls13_signature_with_raw_key(message, &key, signed, &self.algorithms)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.algorithms.supported_schemes()
    }
}
