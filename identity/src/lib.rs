//! Asks an OpenID Connect provider or an LDAP directory who a person is.
//!
//! Nothing here is stored or cached, and making a provider contacts nobody. So a master starts while
//! its provider is away, and any master can go on with what another began.
//!
//! This crate is internal to Remora. Only `remora-plugin-sdk` is a public Rust API.

pub mod ldap;
pub mod oidc;

use std::time::Duration;

/// A person, as a provider describes them.
#[derive(Clone, Debug, PartialEq)]
pub struct Account {
    /// The provider's ID of the person, which outlasts a change of name and is never reused.
    pub subject: String,
    pub name: String,
    pub groups: Vec<String>,
}

#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum Error {
    /// The provider has answered, and does not vouch for the person.
    #[error("{0}")]
    Refused(String),
    /// The provider is away or set up wrongly, which says nothing about the person.
    #[error("{0}")]
    Unavailable(String),
}

pub type Result<T> = std::result::Result<T, Error>;

/// How long one request to a provider may take.
const TIMEOUT: Duration = Duration::from_secs(10);

/// The error and its causes, since libraries put the useful part last.
fn unavailable(what: &str, error: &dyn std::error::Error) -> Error {
    let mut message = what.to_owned();
    for cause in std::iter::successors(Some(error), |error| error.source()) {
        let cause = cause.to_string();
        if !message.contains(&cause) {
            message = format!("{message}: {cause}");
        }
    }
    Error::Unavailable(message)
}
