//! Encrypts what Remora must remember about a sign-in, for a cookie or the database.
//!
//! The key comes from the client's secret, which every master has.

use base64::Engine;
use base64::prelude::BASE64_URL_SAFE_NO_PAD as BASE64;
use ring::aead::{Aad, CHACHA20_POLY1305, LessSafeKey, NONCE_LEN, Nonce};
use ring::hkdf::{HKDF_SHA256, Salt};
use serde::Serialize;
use serde::de::DeserializeOwned;

pub struct Seal(LessSafeKey);

impl Seal {
    /// What was sealed for one purpose cannot be opened for another.
    pub fn new(client_secret: &str, purpose: &str) -> Self {
        let secret = Salt::new(HKDF_SHA256, b"remora oidc").extract(client_secret.as_bytes());
        let purpose = [purpose.as_bytes()];
        let key = secret.expand(&purpose, &CHACHA20_POLY1305).expect("a key is short enough");
        Self(LessSafeKey::new(key.into()))
    }

    pub fn close(&self, value: &impl Serialize) -> String {
        let mut nonce = [0; NONCE_LEN];
        getrandom::fill(&mut nonce).expect("the kernel has a random number generator");
        let mut bytes = serde_json::to_vec(value).expect("it is plain data");
        self.0
            .seal_in_place_append_tag(Nonce::assume_unique_for_key(nonce), Aad::empty(), &mut bytes)
            .expect("it is short enough");
        BASE64.encode([&nonce[..], &bytes].concat())
    }

    pub fn open<T: DeserializeOwned>(&self, text: &str) -> Option<T> {
        let mut bytes = BASE64.decode(text).ok()?;
        let (nonce, sealed) = bytes.split_first_chunk_mut()?;
        let plain =
            self.0.open_in_place(Nonce::assume_unique_for_key(*nonce), Aad::empty(), sealed);
        serde_json::from_slice(plain.ok()?).ok()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_same_secret_and_purpose_open_it() {
        let sealed = Seal::new("secret", "a").close(&"text");
        assert_eq!(Seal::new("secret", "a").open(&sealed), Some("text".to_owned()));
        assert_eq!(Seal::new("secret", "b").open::<String>(&sealed), None);
        assert_eq!(Seal::new("other", "a").open::<String>(&sealed), None);
        for length in 0..sealed.len() {
            assert_eq!(Seal::new("secret", "a").open::<String>(&sealed[..length]), None);
        }
    }
}
