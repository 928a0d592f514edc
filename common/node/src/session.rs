//! A browser's session, signed with the token that opened it. Every node that has that token knows the session, also
//! after a restart, and a new token ends it.

use base64::prelude::{BASE64_URL_SAFE_NO_PAD as BASE64, Engine};
use blobsluice_model::{Fault, Result};
use ring::hmac;
use ring::rand::{SystemRandom, generate};

use crate::token::Token;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Session {
    pub id: String,
    /// In seconds since 1970.
    pub ends_at: i64,
}

impl Session {
    pub(crate) fn new(ends_at: i64) -> Result<Self> {
        let id: [u8; 16] = generate(&SystemRandom::new()).map_err(Fault::bug)?.expose();
        Ok(Self { id: BASE64.encode(id), ends_at })
    }

    /// The value of its cookie.
    pub(crate) fn signed(&self, token: &Token) -> String {
        let claim = format!("{}.{}", self.id, self.ends_at);
        format!("{claim}.{}", BASE64.encode(hmac::sign(&token.signing_key(), claim.as_bytes())))
    }

    /// `None` unless this token signed it.
    pub(crate) fn verified(cookie: &str, token: &Token) -> Option<Self> {
        let (claim, signature) = cookie.rsplit_once('.')?;
        hmac::verify(&token.signing_key(), claim.as_bytes(), &BASE64.decode(signature).ok()?).ok()?;
        let (id, ends_at) = claim.split_once('.')?;
        Some(Self { id: id.to_owned(), ends_at: ends_at.parse().ok()? })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_its_own_token_knows_a_session_and_only_as_it_was_signed() {
        let [token, other] = ["one", "two"].map(|text| Token::new(text).unwrap());
        let session = Session::new(100).unwrap();
        let cookie = session.signed(&token);
        assert_eq!(Session::verified(&cookie, &token), Some(session));
        assert_eq!(Session::verified(&cookie, &other), None);
        assert_eq!(Session::verified(&cookie.replace(".100.", ".900."), &token), None);
    }
}
