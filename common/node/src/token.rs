//! The shared secret that nodes and users present to a node.

use std::sync::Arc;

use ring::hmac;
use secrecy::{ExposeSecret, SecretString};
use subtle::ConstantTimeEq;

#[derive(Clone, Debug)]
pub struct Token(Arc<SecretString>);

impl Token {
    /// Returns `None` unless the text is printable ASCII with no spaces, as a header needs.
    pub fn new(text: &str) -> Option<Self> {
        text.bytes().all(|byte| byte.is_ascii_graphic()).then(|| Self(Arc::new(text.into())))
    }

    /// The value of an `authorization` header.
    pub fn bearer(&self) -> String {
        format!("Bearer {}", self.0.expose_secret())
    }

    pub(crate) fn signing_key(&self) -> hmac::Key {
        hmac::Key::new(hmac::HMAC_SHA256, format!("blobsluice session {}", self.0.expose_secret()).as_bytes())
    }

    /// Compares in constant time.
    pub fn is(&self, presented: &str) -> bool {
        presented.as_bytes().ct_eq(self.0.expose_secret().as_bytes()).into()
    }
}
