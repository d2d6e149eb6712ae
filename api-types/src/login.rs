//! How `remora login` gets a sign-in from a browser.
//!
//! The command line makes up a secret, and shows a link with its hash. A person who is signed in opens
//! the link and types the code that the terminal shows, and the secret then stands for them. So the
//! secret never passes through the browser, and the browser may be on another machine.

use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

/// Tells the secret of a command line's sign-in from a token.
pub const SECRET_PREFIX: &str = "remora_login_";
/// The page that a person opens, with `?request=`.
pub const PAGE: &str = "/login";
/// With the secret as its bearer, `GET` gives the [`Status`], and `DELETE` signs out.
pub const ROUTE: &str = "/sign-in/command-line";

#[derive(Serialize, Deserialize)]
pub struct Status {
    /// Whom the secret stands for, once somebody has agreed to that.
    pub name: Option<String>,
}

/// A secret's SHA-256.
#[derive(Serialize, Deserialize)]
pub struct Request(#[serde(with = "hex")] pub [u8; 32]);

impl Request {
    pub fn of(secret: &str) -> Self {
        Self(Sha256::digest(secret).into())
    }

    /// The page does not show it, so a link that a stranger has sent is not confirmed with a click.
    pub fn code(&self) -> String {
        let digest = Sha256::new().chain_update("code ").chain_update(self.0).finalize();
        let digits = String::from_iter(digest[..8].iter().map(|byte| char::from(b'0' + byte % 10)));
        format!("{}-{}", &digits[..4], &digits[4..])
    }

    pub fn has_code(&self, typed: &str) -> bool {
        // A Chinese input method types digits in full width.
        let value =
            |c: char| c.to_digit(10).or((c as u32).checked_sub('０' as u32).filter(|it| *it < 10));
        let digits = |text: &str| Vec::from_iter(text.chars().filter_map(value));
        digits(typed) == digits(&self.code())
    }
}
