//! A pipeline as it is stored: JSON, with its text encrypted because that may hold secrets. It does no I/O.

use base64::prelude::{BASE64_STANDARD as BASE64, Engine};
use blobsluice_model::{Fault, Result};
use blobsluice_proto::PipelineSpec;
use ring::aead::{AES_256_GCM, Aad, LessSafeKey, NONCE_LEN, Nonce, UnboundKey};
use ring::rand::{SystemRandom, generate};
use serde::{Deserialize, Serialize};

const FORMAT: u64 = 1;

#[derive(Serialize, Deserialize)]
struct StoredPipeline {
    format: u64,
    name: String,
    generation: u64,
    paused: bool,
    /// In base64: a nonce, and the text under AES-256-GCM.
    sealed: String,
    #[serde(default)]
    scan_requests: u64,
    #[serde(default)]
    oldest_compatible: u64,
}

/// Why a stored pipeline cannot be read.
pub enum Unsealable {
    Damaged,
    Newer(u64),
    WrongKey,
}

pub fn newer_format(what: impl std::fmt::Display, format: u64) -> Fault {
    let cause = format!("{what} has format {format}, and this release knows formats up to {FORMAT}");
    Fault::needs_person(cause, "upgrade blobsluice")
}

pub struct Key(LessSafeKey);

impl Key {
    /// A new key, as [`Self::parse`] takes it.
    pub fn generate() -> Result<String> {
        Ok(BASE64.encode(random::<32>()?))
    }

    /// `None` unless the text is 32 bytes in base64.
    pub fn parse(text: &[u8]) -> Option<Self> {
        let bytes = BASE64.decode(text.trim_ascii()).ok()?;
        Some(Self(LessSafeKey::new(UnboundKey::new(&AES_256_GCM, &bytes).ok()?)))
    }

    pub(crate) fn seal(&self, spec: &PipelineSpec) -> Result<String> {
        let PipelineSpec { name, text, generation, paused, scan_requests, oldest_compatible } = spec.clone();
        let (nonce, mut text) = (random::<NONCE_LEN>()?, text.into_bytes());
        self.0
            .seal_in_place_append_tag(Nonce::assume_unique_for_key(nonce), Aad::from(&name), &mut text)
            .map_err(Fault::bug)?;
        let sealed = BASE64.encode([&nonce[..], &text].concat());
        let stored = StoredPipeline {
            format: FORMAT,
            name,
            generation,
            paused,
            sealed,
            scan_requests,
            oldest_compatible,
        };
        serde_json::to_string_pretty(&stored).map_err(Fault::bug)
    }

    pub(crate) fn unseal(&self, stored: &[u8]) -> Result<PipelineSpec, Unsealable> {
        let json: serde_json::Value = serde_json::from_slice(stored).map_err(|_| Unsealable::Damaged)?;
        if let Some(format) = json["format"].as_u64().filter(|format| *format > FORMAT) {
            return Err(Unsealable::Newer(format));
        }
        let StoredPipeline { name, generation, paused, sealed, scan_requests, oldest_compatible, .. } =
            serde_json::from_value(json).map_err(|_| Unsealable::Damaged)?;
        let text = self.decrypt(&name, &sealed).ok_or(Unsealable::WrongKey)?;
        Ok(PipelineSpec { name, text, generation, paused, scan_requests, oldest_compatible })
    }

    fn decrypt(&self, name: &str, sealed: &str) -> Option<String> {
        let mut bytes = BASE64.decode(sealed).ok()?;
        let (nonce, ciphertext) = bytes.split_first_chunk_mut::<NONCE_LEN>()?;
        let text =
            self.0.open_in_place(Nonce::assume_unique_for_key(*nonce), Aad::from(name), ciphertext).ok()?;
        Some(String::from_utf8_lossy(text).into_owned())
    }
}

fn random<const N: usize>() -> Result<[u8; N]>
where
    [u8; N]: ring::rand::RandomlyConstructable,
{
    generate(&SystemRandom::new()).map(|bytes| bytes.expose()).map_err(Fault::bug)
}
