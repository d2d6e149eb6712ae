//! Signing in and out: with a token or its link, through a provider, and for the command line.

pub mod command_line;
mod cookies;
pub mod form;
mod guard;
pub mod oidc;
pub mod out;
pub mod password;

use std::time::Duration;

pub use cookies::set_cookie;
pub use guard::{Fields, authenticate, csrf_token};
use remora_core::access::Identity;
use remora_store::NewSession;
use tokio::sync::{OnceCell, Semaphore, SemaphorePermit};

use crate::prelude::*;

/// What a master keeps in memory for signing in.
pub struct SigningIn {
    cookie_name: OnceCell<String>,
    /// Anybody can make a master call a provider, so only so many do at once.
    oidc_calls: Semaphore,
    password_checks: Semaphore,
    /// Sign-outs that wait for the database to come back.
    late_sign_outs: Semaphore,
}

impl Default for SigningIn {
    fn default() -> Self {
        Self {
            cookie_name: OnceCell::new(),
            oidc_calls: Semaphore::new(16),
            password_checks: Semaphore::new(8),
            late_sign_outs: Semaphore::new(1000),
        }
    }
}

async fn turn(limit: &Semaphore) -> Result<SemaphorePermit<'_>> {
    let permit = tokio::time::timeout(Duration::from_secs(10), limit.acquire()).await;
    permit.ok().and_then(|permit| permit.ok()).ok_or_else(|| {
        Error::new(
            StatusCode::SERVICE_UNAVAILABLE,
            "the master is busy with other sign-ins: try again",
        )
    })
}

/// Records a person whom a provider has vouched for. Returns the value for their cookie.
async fn admit_person(
    api: &Api,
    identity: &Identity,
    renewal: &str,
    is_renewable: bool,
    through: &str,
) -> Result<String> {
    let new = NewSession { identity, renewal, is_renewable };
    let secret = api.store.guarded(api.store.provider_sessions().sign_in(new)).await?;
    audit(api, &Credential::SignIn(secret.clone()), &format!("signed in through {through}"))
        .await?;
    Ok(secret)
}

async fn audit(api: &Api, credential: &Credential, message: &str) -> Result<()> {
    api.store.audit().sign_in(&credential.caller(api).await?.name, message).await;
    Ok(())
}

/// An outage is not a refusal.
async fn audit_refusal(api: &Api, what: &str, error: &Error) {
    if error.status.is_client_error() {
        let message = format!("was refused a sign-in {what}: {}", error.failure.message);
        api.store.audit().refusal(None, &message).await;
    }
}
