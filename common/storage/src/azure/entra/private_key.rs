//! Decodes an RSA private key in any of the forms that OpenSSL writes.

use blobsluice_model::{Fault, Result};
use cbc::cipher::block_padding::Pkcs7;
use cbc::cipher::{BlockCipherDecrypt, BlockModeDecrypt, KeyInit, KeyIvInit};
use jsonwebtoken::EncodingKey;
use md5::{Digest, Md5};
use pem::Pem;
use pkcs8::{EncryptedPrivateKeyInfoRef, PrivateKeyInfoRef};
use ring::signature::RsaKeyPair;
use secrecy::{ExposeSecret, SecretString};

use crate::config_path::ConfigPath;

pub struct RsaKey {
    pub private: EncodingKey,
    /// The public key in DER, as it appears inside a certificate.
    pub public: Vec<u8>,
}

impl RsaKey {
    /// Calls `passphrase` only if the key is encrypted. `auth` is the path of the `auth` map.
    pub fn decode(
        block: &Pem,
        passphrase: impl FnOnce() -> Result<SecretString>,
        auth: &ConfigPath,
    ) -> Result<Self> {
        let undecryptable = |advice: &str| {
            Fault::needs_person("the key cannot be decrypted", format!("check `{auth}.passphrase`{advice}"))
        };
        let key = match (block.tag(), block.headers().get("DEK-Info")) {
            (_, Some(dek_info)) => {
                let decrypted =
                    decrypt_traditional(dek_info, passphrase()?.expose_secret(), block.contents());
                let advice = "; unless the key's cipher is AES, convert it with `openssl pkcs8 -topk8`";
                Self::from_pkcs1(&decrypted.ok_or_else(|| undecryptable(advice))?)
            }
            ("ENCRYPTED PRIVATE KEY", None) => {
                let passphrase = passphrase()?;
                let decrypted = EncryptedPrivateKeyInfoRef::try_from(block.contents())
                    .and_then(|encrypted| encrypted.decrypt(passphrase.expose_secret()));
                Self::from_pkcs8(decrypted.map_err(|_| undecryptable(""))?.as_bytes())
            }
            ("RSA PRIVATE KEY", None) => Self::from_pkcs1(block.contents()),
            (_, None) => Self::from_pkcs8(block.contents()),
        };
        key.ok_or_else(|| {
            Fault::needs_person(
                "the private key is not an RSA key of 2048 to 4096 bits",
                format!("check `{auth}.private_key`"),
            )
        })
    }

    fn from_pkcs8(der: &[u8]) -> Option<Self> {
        Self::from_pkcs1(PrivateKeyInfoRef::try_from(der).ok()?.private_key.as_bytes())
    }

    /// `jsonwebtoken` would not look at the key until it signs, so `ring` checks it here.
    fn from_pkcs1(der: &[u8]) -> Option<Self> {
        let public = RsaKeyPair::from_der(der).ok()?.public().as_ref().to_vec();
        Some(Self { private: EncodingKey::from_rsa_der(der), public })
    }
}

/// Undoes OpenSSL's encryption from before PKCS #8. `dek_info` is a cipher and an IV in hex: `AES-256-CBC,1F...`.
fn decrypt_traditional(dek_info: &str, passphrase: &str, encrypted: &[u8]) -> Option<Vec<u8>> {
    fn decrypt<C: BlockCipherDecrypt + KeyInit>(key: &[u8], iv: &[u8], encrypted: &[u8]) -> Option<Vec<u8>> {
        let mut bytes = encrypted.to_vec();
        Some(
            cbc::Decryptor::<C>::new_from_slices(key, iv)
                .ok()?
                .decrypt_padded::<Pkcs7>(&mut bytes)
                .ok()?
                .to_vec(),
        )
    }
    let (cipher, iv) = dek_info.trim().split_once(',')?;
    let iv = hex::decode(iv).ok()?;
    let salted = [passphrase.as_bytes(), iv.get(..8)?].concat();
    let first = Md5::digest(&salted);
    let key = [first, Md5::digest([&first[..], &salted].concat())].concat();
    match cipher {
        "AES-128-CBC" => decrypt::<aes::Aes128>(&key[..16], &iv, encrypted),
        "AES-192-CBC" => decrypt::<aes::Aes192>(&key[..24], &iv, encrypted),
        "AES-256-CBC" => decrypt::<aes::Aes256>(&key, &iv, encrypted),
        _ => None,
    }
}
