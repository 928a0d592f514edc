//! Proves to Entra ID that we hold a certificate's key, with a signed assertion.

use base64::prelude::{BASE64_URL_SAFE_NO_PAD as BASE64, Engine};
use blobsluice_config::{Resolver, Secret};
use blobsluice_model::{Fault, Result};
use cbc::cipher::block_padding::Pkcs7;
use cbc::cipher::{BlockCipherDecrypt, BlockModeDecrypt, KeyInit, KeyIvInit};
use md5::{Digest, Md5};
use ring::signature::{RSA_PKCS1_SHA256, RsaKeyPair};
use secrecy::ExposeSecret;
use serde_json::json;

const ASSERTION_SECONDS: i64 = 300;

pub struct Certificate {
    thumbprint: String,
    key: RsaKeyPair,
}

impl Certificate {
    /// `auth` is the place of these keys in the pipeline file.
    pub fn new(
        certificate: &Secret,
        private_key: Option<&Secret>,
        passphrase: Option<&Secret>,
        auth: &str,
        resolver: &Resolver,
    ) -> Result<Self> {
        let wrong = |cause: &str, key: &str| Fault::needs_person(cause, format!("check `{auth}.{key}`"));
        let blocks = |secret, key: &str| {
            let content = resolver.secret_content(secret, &format!("{auth}.{key}"))?;
            let content = content.expose_secret();
            // A .cer file is often DER.
            let bare = || {
                Ok(vec![pem::Pem::new(
                    if key == "certificate" { "CERTIFICATE" } else { "PRIVATE KEY" },
                    content,
                )])
            };
            if content.starts_with(&[0x30, 0x82]) {
                bare()
            } else {
                pem::parse_many(content).map_err(|_| wrong("the file is not PEM", key))
            }
        };
        let own = blocks(certificate, "certificate")?;
        let apart = private_key.map(|key| blocks(key, "private_key")).transpose()?;
        let block = apart.as_ref().unwrap_or(&own).iter().find(|block| block.tag().ends_with("PRIVATE KEY"));
        let block = block.ok_or_else(|| {
            let remedy = format!(
                "set `{auth}.private_key` to the key's PEM file; convert a .pfx file first, with \
                 `openssl pkcs12 -in FILE.pfx -nodes -out FILE.pem`"
            );
            Fault::needs_person("there is no private key", remedy)
        })?;
        let passphrase = || {
            resolver.secret(
                passphrase.ok_or_else(|| {
                    Fault::needs_person("the key is encrypted", format!("set `{auth}.passphrase`"))
                })?,
                &format!("{auth}.passphrase"),
            )
        };
        let locked = || wrong("the key cannot be decrypted", "passphrase");
        let key = match (block.tag(), block.headers().get("DEK-Info")) {
            (_, Some(cipher)) => {
                let opened = decrypt_traditional(cipher, passphrase()?.expose_secret(), block.contents()).ok_or_else(|| {
                    locked().with_remedy(format!("check `{auth}.passphrase`; unless its cipher is AES, convert it with `openssl pkcs8 -topk8`"))
                })?;
                RsaKeyPair::from_der(&opened)
            }
            ("ENCRYPTED PRIVATE KEY", _) => {
                let (passphrase, sealed) =
                    (passphrase()?, pkcs8::EncryptedPrivateKeyInfoRef::try_from(block.contents()));
                RsaKeyPair::from_pkcs8(
                    sealed
                        .and_then(|it| it.decrypt(passphrase.expose_secret()))
                        .map_err(|_| locked())?
                        .as_bytes(),
                )
            }
            ("RSA PRIVATE KEY", _) => RsaKeyPair::from_der(block.contents()),
            _ => RsaKeyPair::from_pkcs8(block.contents()),
        };
        let key = key.map_err(|_| wrong("this is no RSA key of 2048 to 4096 bits", "private_key"))?;
        // The file may hold a whole chain, in any order.
        let holds_key = |block: &&pem::Pem| {
            block.contents().windows(key.public().as_ref().len()).any(|part| part == key.public().as_ref())
        };
        let ours = own.iter().filter(|block| block.tag() == "CERTIFICATE").find(holds_key);
        let ours = ours
            .ok_or_else(|| wrong("no certificate in the file belongs to the private key", "certificate"))?;
        Ok(Self {
            thumbprint: BASE64
                .encode(ring::digest::digest(&ring::digest::SHA1_FOR_LEGACY_USE_ONLY, ours.contents())),
            key,
        })
    }

    pub fn assertion(&self, client_id: &str, audience: &str) -> Result<String> {
        let (now, id) = (chrono::Utc::now().timestamp(), format!("{:032x}", fastrand::u128(..)));
        let header = json!({"alg": "RS256", "typ": "JWT", "x5t": self.thumbprint});
        let claims = json!({"aud": audience, "iss": client_id, "sub": client_id, "jti": id, "nbf": now, "exp": now + ASSERTION_SECONDS});
        let signed = [header, claims].map(|part| BASE64.encode(part.to_string())).join(".");
        let mut signature = vec![0; self.key.public().modulus_len()];
        self.key
            .sign(&RSA_PKCS1_SHA256, &ring::rand::SystemRandom::new(), signed.as_bytes(), &mut signature)
            .map_err(Fault::bug)?;
        Ok(format!("{signed}.{}", BASE64.encode(signature)))
    }
}

/// OpenSSL's encryption from before PKCS #8. `info` is such as `AES-256-CBC,` and the IV in hex.
fn decrypt_traditional(info: &str, passphrase: &str, sealed: &[u8]) -> Option<Vec<u8>> {
    fn decrypt<C: BlockCipherDecrypt + KeyInit>(key: &[u8], iv: &[u8], sealed: &[u8]) -> Option<Vec<u8>> {
        let mut bytes = sealed.to_vec();
        Some(
            cbc::Decryptor::<C>::new_from_slices(key, iv)
                .ok()?
                .decrypt_padded::<Pkcs7>(&mut bytes)
                .ok()?
                .to_vec(),
        )
    }
    let (cipher, iv) = info.trim().split_once(',')?;
    let iv = hex::decode(iv).ok()?;
    let salted = [passphrase.as_bytes(), iv.get(..8)?].concat();
    let first = Md5::digest(&salted);
    let key = [first, Md5::digest([&first[..], &salted].concat())].concat();
    match cipher {
        "AES-128-CBC" => decrypt::<aes::Aes128>(&key[..16], &iv, sealed),
        "AES-192-CBC" => decrypt::<aes::Aes192>(&key[..24], &iv, sealed),
        "AES-256-CBC" => decrypt::<aes::Aes256>(&key, &iv, sealed),
        _ => None,
    }
}
