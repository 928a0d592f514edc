//! Certificates that databases' own clients take and the web's rules refuse: those of X.509 version 1, those that are their own
//! authority, and those with only a common name. PostgreSQL's manual shows how to make all three.

use rustls::client::verify_server_name;
use rustls::crypto::WebPkiSupportedAlgorithms;
use rustls::pki_types::{
    CertificateDer, ServerName, SignatureVerificationAlgorithm, SubjectPublicKeyInfoDer, UnixTime,
};
use rustls::server::ParsedCertificate;
use rustls::{CertificateError, Error};
use webpki::RawPublicKeyEntity;
use x509_cert::der::oid::AssociatedOid;
use x509_cert::der::oid::db::{rfc4519, rfc5280};
use x509_cert::der::{Decode, Encode, EncodeValue};
use x509_cert::ext::Extension;
use x509_cert::ext::pkix::{BasicConstraints, ExtendedKeyUsage, KeyUsage, NameConstraints, SubjectAltName};
use x509_cert::{Certificate, Version};

/// The most certificates that may stand between a server's and an authority's.
const MAX_INTERMEDIATES: u8 = 6;

/// The authorities that a URL names. The system's authorities are held to the web's rules.
#[derive(Debug)]
pub struct PrivateAuthorities {
    roots: Vec<Certificate>,
    algorithms: WebPkiSupportedAlgorithms,
}

impl PrivateAuthorities {
    pub fn new(roots: &[CertificateDer<'_>], algorithms: WebPkiSupportedAlgorithms) -> Self {
        Self { roots: parse_all(roots), algorithms }
    }

    /// Gives `None` if none of these authorities vouches for the certificate. `name` is checked if it is given.
    pub fn verify(
        &self,
        encoded: &CertificateDer<'_>,
        intermediates: &[CertificateDer<'_>],
        name: Option<&ServerName<'_>>,
        now: UnixTime,
    ) -> Option<Result<(), Error>> {
        let certificate = Certificate::from_der(encoded).ok()?;
        if !self.roots.contains(&certificate) && !self.has_chain(&certificate, &parse_all(intermediates), now)
        {
            return None;
        }
        Some(check_use(&certificate, now).and_then(|()| match name {
            Some(name) => check_name(&certificate, encoded, name),
            None => Ok(()),
        }))
    }

    fn has_chain(&self, server: &Certificate, intermediates: &[Certificate], now: UnixTime) -> bool {
        let mut subject = server;
        for below in 0..=MAX_INTERMEDIATES {
            let issued =
                |issuer: &Certificate| check_use(issuer, now).is_ok() && self.has_signed(issuer, subject);
            // Version 1 has no way to say that a certificate is an authority's, so only a root may have it.
            let is_old = |root: &Certificate| root.tbs_certificate.version == Version::V1;
            if self.roots.iter().any(|root| (is_old(root) || may_issue(root, below)) && issued(root)) {
                return true;
            }
            match intermediates.iter().find(|issuer| may_issue(issuer, below) && issued(issuer)) {
                Some(issuer) => subject = issuer,
                None => return false,
            }
        }
        false
    }

    fn has_signed(&self, issuer: &Certificate, subject: &Certificate) -> bool {
        if issuer.tbs_certificate.subject != subject.tbs_certificate.issuer {
            return false;
        }
        let mut algorithm_id = Vec::new();
        let (Ok(()), Ok(message), Some(signature), Ok(key)) = (
            subject.signature_algorithm.encode_value(&mut algorithm_id),
            subject.tbs_certificate.to_der(),
            subject.signature.as_bytes(),
            issuer.tbs_certificate.subject_public_key_info.to_der(),
        ) else {
            return false;
        };
        let algorithms = self.algorithms.all.iter().copied();
        let named = algorithms.filter(|algorithm| algorithm.signature_alg_id().as_ref() == algorithm_id);
        is_signed(&message, signature, &key.into(), named)
    }
}

pub fn public_key(certificate: &CertificateDer<'_>) -> Result<SubjectPublicKeyInfoDer<'static>, Error> {
    let key = Certificate::from_der(certificate)
        .and_then(|certificate| certificate.tbs_certificate.subject_public_key_info.to_der());
    key.map(Into::into).map_err(|_| CertificateError::BadEncoding.into())
}

/// Whether the key's holder made the signature, with one of the algorithms.
pub fn is_signed(
    message: &[u8],
    signature: &[u8],
    key: &SubjectPublicKeyInfoDer<'_>,
    mut algorithms: impl Iterator<Item = &'static dyn SignatureVerificationAlgorithm>,
) -> bool {
    RawPublicKeyEntity::try_from(key).is_ok_and(|key| {
        algorithms.any(|algorithm| key.verify_signature(algorithm, message, signature).is_ok())
    })
}

fn parse_all(certificates: &[CertificateDer<'_>]) -> Vec<Certificate> {
    certificates.iter().filter_map(|encoded| Certificate::from_der(encoded).ok()).collect()
}

fn extensions(certificate: &Certificate) -> &[Extension] {
    certificate.tbs_certificate.extensions.as_deref().unwrap_or_default()
}

/// Checks that the certificate is valid now, may serve TLS, and sets no condition that is not checked here.
fn check_use(certificate: &Certificate, now: UnixTime) -> Result<(), Error> {
    let validity = certificate.tbs_certificate.validity;
    if now.as_secs() < validity.not_before.to_unix_duration().as_secs() {
        return Err(CertificateError::NotValidYet.into());
    }
    if now.as_secs() > validity.not_after.to_unix_duration().as_secs() {
        return Err(CertificateError::Expired.into());
    }
    let checked = [BasicConstraints::OID, KeyUsage::OID, ExtendedKeyUsage::OID, SubjectAltName::OID];
    let is_unchecked_condition = |extension: &Extension| {
        extension.extn_id == NameConstraints::OID
            || (extension.critical && !checked.contains(&extension.extn_id))
    };
    if extensions(certificate).iter().any(is_unchecked_condition) {
        return Err(CertificateError::UnhandledCriticalExtension.into());
    }
    match certificate.tbs_certificate.get::<ExtendedKeyUsage>() {
        Ok(None) => Ok(()),
        Ok(Some((_, purposes))) if purposes.0.contains(&rfc5280::ID_KP_SERVER_AUTH) => Ok(()),
        _ => Err(CertificateError::InvalidPurpose.into()),
    }
}

/// Whether the certificate is an authority's that may have so many intermediates `below` it.
fn may_issue(certificate: &Certificate, below: u8) -> bool {
    let fields = &certificate.tbs_certificate;
    let (Ok(Some((_, limits))), Ok(usage)) = (fields.get::<BasicConstraints>(), fields.get::<KeyUsage>())
    else {
        return false;
    };
    limits.ca
        && limits.path_len_constraint.is_none_or(|most| below <= most)
        && usage.is_none_or(|(_, usage)| usage.key_cert_sign())
}

/// The common name counts only in a certificate that has no alternative names.
fn check_name(
    certificate: &Certificate,
    encoded: &CertificateDer<'_>,
    name: &ServerName<'_>,
) -> Result<(), Error> {
    if extensions(certificate).iter().any(|extension| extension.extn_id == SubjectAltName::OID) {
        return verify_server_name(&ParsedCertificate::try_from(encoded)?, name);
    }
    let mut attributes = certificate.tbs_certificate.subject.0.iter().flat_map(|part| part.0.iter());
    let common_name = attributes.find(|attribute| attribute.oid == rfc4519::CN);
    let common_name = common_name.and_then(|attribute| str::from_utf8(attribute.value.value()).ok());
    let host = name.to_str();
    let is_match = common_name.is_some_and(|pattern| match (pattern.strip_prefix("*."), name) {
        (Some(domain), ServerName::DnsName(_)) => {
            host.split_once('.').is_some_and(|(_, rest)| rest.eq_ignore_ascii_case(domain))
        }
        _ => pattern.eq_ignore_ascii_case(&host),
    });
    if is_match { Ok(()) } else { Err(CertificateError::NotValidForName.into()) }
}
