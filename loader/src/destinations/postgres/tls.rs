//! How much of a server's certificate each `sslmode` checks.

use std::path::PathBuf;
use std::sync::Arc;

use blobsluice_model::{Fault, Result};
use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::client::{verify_server_cert_signed_by_trust_anchor, verify_server_name};
use rustls::crypto::{self, WebPkiSupportedAlgorithms};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer, ServerName, UnixTime};
use rustls::server::ParsedCertificate;
use rustls::{ClientConfig, DigitallySignedStruct, Error, RootCertStore, SignatureScheme};
use tokio_postgres_rustls::MakeRustlsConnect;

use super::errors::unusable_url;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Verification {
    None,
    Authority,
    AuthorityAndName,
}

/// `authorities` is the file of the certificates to trust, in place of the system's. `identity` is the files of the
/// client's certificate and key.
pub fn connector(
    verification: Verification,
    authorities: Option<PathBuf>,
    identity: Option<(PathBuf, PathBuf)>,
) -> Result<MakeRustlsConnect> {
    let unreadable = |key: &'static str| {
        move |error| {
            let content = if key == "sslkey" { "a private key with no passphrase" } else { "certificates" };
            Fault::needs_person(
                format!("cannot read `{key}`: {error}"),
                format!("set `{key}` in `destination.url` to the path of a PEM file that holds {content}"),
            )
        }
    };
    let certificates = |path, key| {
        CertificateDer::pem_file_iter(path)
            .and_then(Iterator::collect::<Result<Vec<_>, _>>)
            .map_err(unreadable(key))
    };
    let mut roots = RootCertStore::empty();
    roots.add_parsable_certificates(match authorities {
        Some(path) => certificates(path, "sslrootcert")?,
        None if verification == Verification::None => Vec::new(),
        None => rustls_native_certs::load_native_certs().certs,
    });
    let provider =
        crypto::CryptoProvider::get_default().ok_or_else(|| Fault::bug("no TLS provider is installed"))?;
    let builder = ClientConfig::builder_with_provider(provider.clone())
        .with_safe_default_protocol_versions()
        .map_err(Fault::bug)?;
    let verifier = Verifier { verification, roots, algorithms: provider.signature_verification_algorithms };
    let builder = builder.dangerous().with_custom_certificate_verifier(Arc::new(verifier));
    Ok(MakeRustlsConnect::new(match identity {
        Some((certificate, key)) => {
            let key = PrivateKeyDer::from_pem_file(key).map_err(unreadable("sslkey"))?;
            builder.with_client_auth_cert(certificates(certificate, "sslcert")?, key).map_err(|error| {
                unusable_url(error).with_remedy("set `sslkey` to the key of the certificate in `sslcert`")
            })?
        }
        None => builder.with_no_client_auth(),
    }))
}

#[derive(Debug)]
struct Verifier {
    verification: Verification,
    roots: RootCertStore,
    algorithms: WebPkiSupportedAlgorithms,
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
        if self.verification != Verification::None {
            let certificate = ParsedCertificate::try_from(certificate)?;
            verify_server_cert_signed_by_trust_anchor(
                &certificate,
                &self.roots,
                chain,
                now,
                self.algorithms.all,
            )?;
            if self.verification == Verification::AuthorityAndName {
                verify_server_name(&certificate, name)?;
            }
        }
        Ok(ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signed: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        crypto::verify_tls12_signature(message, certificate, signed, &self.algorithms)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signed: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        crypto::verify_tls13_signature(message, certificate, signed, &self.algorithms)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.algorithms.supported_schemes()
    }
}
