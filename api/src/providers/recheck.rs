//! Asking a provider about a person again, which bounds how long a removed person stays in.
//!
//! Requests drive it, so people who are away cost nothing. `Trust::decide` has the rules.

use std::time::Duration;

use remora_core::access::Caller;
use remora_core::sign_in::{Carried, Step};
use remora_identity::Error::{Refused, Unavailable};
use remora_identity::oidc::Rechecked;
use remora_store::{ClaimedSession, SessionOf};
use tokio::time::{Instant, sleep, timeout};

use super::{LDAP, Providers, identity};
use crate::prelude::*;

/// How long a provider may take over all the requests of one check.
const CHECK_LIMIT: Duration = Duration::from_secs(20);
/// After this, another master may take over a check whose master has died.
const LEASE: Duration = Duration::from_secs(30);
const WAIT_LIMIT: Duration = Duration::from_secs(35);
const POLL_INTERVAL: Duration = Duration::from_millis(100);
const OUTAGE: &str =
    "the sign-in provider must confirm this sign-in again, and does not answer. Tokens still work";

/// Makes sure that the provider's last answer about a person is recent enough to serve them.
/// Returns whether it has waited for a new one, in which case the caller must be read again.
pub async fn keep_confirmed(api: &Api, credential: &Credential, caller: &Caller) -> Result<bool> {
    let Some(person) = &caller.person else { return Ok(false) };
    let (of, carried) = match caller.token {
        Some(_) => (SessionOf::Person(person.id), Carried::Token),
        None => (SessionOf::SignIn(credential.secret()), Carried::SignIn),
    };
    let (deadline, mut has_waited) = (Instant::now() + WAIT_LIMIT, false);
    loop {
        let Some(session) = api.store.guarded(api.store.provider_sessions().find(of)).await? else {
            // A token that was made as its person signed out has nothing to be confirmed with.
            if carried == Carried::Token && api.providers.any() {
                api.store
                    .people()
                    .lapse(person.id, "they have no session with the provider")
                    .await?;
            }
            // A sign-in has just ended with its session, and reading the caller again shows that.
            return Ok(true);
        };
        match api.providers.trust.decide(session.standing, carried) {
            Step::Serve => return Ok(has_waited),
            Step::ServeAndAsk => {
                tokio::spawn(check(api.clone(), session.id));
                return Ok(has_waited);
            }
            Step::Refuse => break,
            Step::Ask | Step::Wait if Instant::now() > deadline => break,
            // On a task of its own, since a client that hangs up must not lose the new refresh token.
            Step::Ask => match tokio::spawn(check(api.clone(), session.id))
                .await
                .map_err(std::io::Error::from)?
            {
                // A database that cannot be written to, as on a full disk, locks out no token either.
                Err(_) if carried == Carried::Token => break,
                result => result?,
            },
            Step::Wait => sleep(POLL_INTERVAL).await,
        }
        has_waited = true;
    }
    if carried == Carried::Token {
        return Ok(has_waited);
    }
    Err(Error::new(StatusCode::SERVICE_UNAVAILABLE, OUTAGE))
}

pub fn is_outage(error: &Error) -> bool {
    error.failure.message.to_string() == OUTAGE
}

/// Asks the provider and stores its answer, unless another request is doing so.
async fn check(api: Api, id: i64) -> Result<()> {
    let (store, sessions) = (&api.store, api.store.provider_sessions());
    let claiming = sessions.claim(id, api.providers.trust.interval(), LEASE);
    let Some(session) = store.guarded(claiming).await? else { return Ok(()) };
    let answer = timeout(CHECK_LIMIT, ask(&api.providers, &session)).await;
    let Rechecked { account, session: renewal } = answer.unwrap_or_else(|_| Rechecked {
        account: Err(Unavailable("it takes too long".to_owned())),
        session: None,
    });
    let renewal = renewal.as_ref().unwrap_or(&session.renewal);
    let reason = match account {
        Ok(account) => {
            let identity = identity(&session.provider, account);
            match store.guarded(sessions.confirm(id, &identity, renewal)).await {
                Err(remora_store::Error::Refused(reason)) => reason.to_string(),
                result => return Ok(result?),
            }
        }
        Err(Refused(reason)) => reason,
        Err(Unavailable(cause)) => {
            tracing::warn!("cannot ask the sign-in provider about {}: {cause}", session.name);
            return Ok(store.guarded(sessions.postpone(id, renewal)).await?);
        }
    };
    // The end of a person's last session has an entry of its own.
    if !store.guarded(sessions.end(&session, &reason)).await? {
        store.audit().sign_in(&session.name, &format!("was signed out: {reason}")).await;
    }
    Ok(())
}

async fn ask(providers: &Providers, session: &ClaimedSession) -> Rechecked {
    let account = match (&providers.oidc, &providers.ldap) {
        (Some(oidc), _) if session.provider == oidc.issuer() => {
            return oidc.recheck(&session.renewal).await;
        }
        (_, Some(ldap)) if session.provider == LDAP => {
            ldap.recheck(&session.renewal, &session.subject).await
        }
        // Another master may have it, as while a setting is rolled out.
        _ => Err(Unavailable(format!("this master does not use {}", session.provider))),
    };
    Rechecked { account, session: None }
}
