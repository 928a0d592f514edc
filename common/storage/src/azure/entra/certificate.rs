//! Gets a token with a client certificate, by sending a JWT that is signed with the certificate's key.
//!
//! `object_store` has no provider for this flow.

use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use blobsluice_config::{Resolver, Secret};
use blobsluice_model::{Fault, Result};
use jsonwebtoken::{Algorithm, EncodingKey, Header};
use pem::Pem;
use ring::digest::{SHA1_FOR_LEGACY_USE_ONLY, digest};
use secrecy::{ExposeSecret, SecretString};
use serde_json::json;

use super::private_key::RsaKey;
use super::token::{AccessToken, STORAGE_RESOURCE, parse_token_response, unix_time};
use crate::config_path::ConfigPath;
use crate::http::{Client, Request};

const ASSERTION_LIFETIME_SECONDS: u64 = 300;
/// The first bytes of any certificate or RSA key in DER: the start of a long sequence.
const DER_START: [u8; 2] = [0x30, 0x82];

pub struct CertificateFlow {
    pub client: Client,
    pub token_url: String,
    pub client_id: String,
    pub certificate: Certificate,
    /// The path of the `auth` map.
    pub auth: ConfigPath,
}

impl CertificateFlow {
    pub async fn fetch_token(&self) -> Result<AccessToken> {
        let assertion = self.assertion()?;
        let scope = format!("{STORAGE_RESOURCE}/.default");
        let form = [
            ("grant_type", "client_credentials"),
            ("client_id", &self.client_id),
            ("scope", &scope),
            ("client_assertion_type", "urn:ietf:params:oauth:client-assertion-type:jwt-bearer"),
            ("client_assertion", assertion.expose_secret()),
        ];
        let response = self.client.send(&Request::post_form(&self.token_url, &form)).await?;
        parse_token_response(&response.body, &self.auth)
    }

    fn assertion(&self) -> Result<SecretString> {
        let mut header = Header::new(Algorithm::RS256);
        header.x5t = Some(self.certificate.thumbprint.clone());
        let now = unix_time();
        let claims = json!({
            "aud": self.token_url,
            "iss": self.client_id,
            "sub": self.client_id,
            "jti": format!("{:032x}", fastrand::u128(..)),
            "nbf": now,
            "exp": now + ASSERTION_LIFETIME_SECONDS,
        });
        jsonwebtoken::encode(&header, &claims, &self.certificate.key).map(Into::into).map_err(Fault::bug)
    }
}

pub struct Certificate {
    /// The SHA-1 digest by which Entra ID knows the certificate, in base64.
    thumbprint: String,
    key: EncodingKey,
}

impl Certificate {
    /// Without `private_key`, the key must be in the certificate's own file. `auth` is the path of the `auth` map.
    pub fn load(
        certificate: &Secret,
        private_key: Option<&Secret>,
        passphrase: Option<&Secret>,
        auth: &ConfigPath,
        resolver: &Resolver,
    ) -> Result<Self> {
        let certificate_blocks = read_blocks(certificate, "CERTIFICATE", &auth.key("certificate"), resolver)?;
        let key_blocks = match private_key {
            Some(file) => &read_blocks(file, "PRIVATE KEY", &auth.key("private_key"), resolver)?,
            None => &certificate_blocks,
        };
        let Some(key_block) = key_blocks.iter().find(|block| block.tag().ends_with("PRIVATE KEY")) else {
            let remedy = format!(
                "set `{auth}.private_key` to the key's PEM file; convert a .pfx file first, with \
                 `openssl pkcs12 -in FILE.pfx -nodes -out FILE.pem`"
            );
            return Err(Fault::needs_person("there is no private key", remedy));
        };
        let passphrase = || match passphrase {
            Some(passphrase) => resolver.secret(passphrase, &auth.key("passphrase")),
            None => Err(Fault::needs_person("the key is encrypted", format!("set `{auth}.passphrase`"))),
        };
        let key = RsaKey::decode(key_block, passphrase, auth)?;

        // The file may hold a whole chain of certificates, in any order.
        let certifies_key = |block: &&Pem| {
            block.tag() == "CERTIFICATE"
                && block.contents().windows(key.public.len()).any(|part| part == key.public)
        };
        let Some(certificate) = certificate_blocks.iter().find(certifies_key) else {
            return Err(Fault::needs_person(
                "no certificate in the file belongs to the private key",
                format!("check `{auth}.certificate`"),
            ));
        };
        let thumbprint =
            BASE64_URL_SAFE_NO_PAD.encode(digest(&SHA1_FOR_LEGACY_USE_ONLY, certificate.contents()));
        Ok(Self { thumbprint, key: key.private })
    }
}

/// Reads the blocks of a PEM file. A DER file, as a .cer file often is, becomes one block with the tag `der_tag`.
fn read_blocks(file: &Secret, der_tag: &str, config_key: &str, resolver: &Resolver) -> Result<Vec<Pem>> {
    let content = resolver.secret_content(file, config_key)?;
    let content = content.expose_secret();
    if content.starts_with(&DER_START) {
        return Ok(vec![Pem::new(der_tag, content)]);
    }
    pem::parse_many(content)
        .map_err(|_| Fault::needs_person("the file is not PEM", format!("check `{config_key}`")))
}
