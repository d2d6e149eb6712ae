//! The providers that a master signs people in through.

mod recheck;

use std::time::Duration;

use futures_util::future::join_all;
pub use recheck::{is_outage, keep_confirmed};
use remora_core::access::Identity;
use remora_core::doctor::{self, Finding};
use remora_core::sign_in::Trust;
use remora_identity::{Account, ldap, oidc};

use crate::prelude::*;

/// What is stored as the provider of a directory's people. An OpenID Connect provider's have its issuer.
pub const LDAP: &str = "ldap";

pub struct Providers {
    pub oidc: Option<oidc::Provider>,
    pub ldap: Option<ldap::Directory>,
    pub trust: Trust,
}

impl Default for Providers {
    fn default() -> Self {
        Self { oidc: None, ldap: None, trust: Trust(Duration::from_secs(60 * 60)) }
    }
}

impl Providers {
    pub(crate) fn any(&self) -> bool {
        self.oidc.is_some() || self.ldap.is_some()
    }
}

pub fn identity(provider: &str, Account { subject, name, groups }: Account) -> Identity {
    Identity { provider: provider.to_owned(), subject, name, groups }
}

/// Whoever reads this has not signed in, so the cause of an outage goes only to the log.
impl From<remora_identity::Error> for Error {
    fn from(error: remora_identity::Error) -> Self {
        match error {
            remora_identity::Error::Refused(reason) => Self::unauthorized(reason),
            remora_identity::Error::Unavailable(cause) => {
                tracing::warn!("the sign-in provider cannot be used: {cause}");
                let message = "the sign-in provider does not answer as it should, and `remora doctor` says why. Tokens still work";
                Self::new(StatusCode::SERVICE_UNAVAILABLE, message)
            }
        }
    }
}

/// The providers' part of `remora doctor`.
pub async fn findings(api: &Api) -> Result<Vec<Finding>> {
    let Providers { oidc, ldap, .. } = &*api.providers;
    let fault = |result: remora_identity::Result<()>| result.err().map(|error| error.to_string());
    let of_oidc = async {
        let Some(oidc) = oidc else { return Ok(None) };
        let is_renewable = api.store.provider_sessions().is_latest_renewable(oidc.issuer()).await?;
        Result::<_>::Ok(Some(doctor::oidc_provider(
            oidc.issuer(),
            fault(oidc.ping().await),
            is_renewable,
        )))
    };
    let of_ldap = async {
        let Some(ldap) = ldap else { return Vec::new() };
        let results = join_all(ldap.urls().iter().map(|url| ldap.ping(url))).await;
        let servers = ldap.urls().iter().zip(results);
        servers.map(|(url, result)| doctor::directory_server(url.as_str(), fault(result))).collect()
    };
    let (of_oidc, of_ldap) = tokio::join!(of_oidc, of_ldap);
    Ok(of_oidc?.into_iter().chain(of_ldap).collect())
}
