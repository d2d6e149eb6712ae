//! Idempotency keys.
//!
//! A request first claims its key, so a concurrent repeat waits and gets the same reply. The claim
//! is a lease, which runs out if its master dies or freezes.
//!
//! A reply is stored after its change is committed, so a crash between the two has the handler run
//! again. That is safe, because a handler that makes a run or gives a command commits its [`IdempotentId`]
//! with the change.

use std::convert::Infallible;
use std::time::Duration;

use aide::OperationInput;
use axum::Extension;
use axum::body::{Body, to_bytes};
use axum::extract::{FromRequestParts, Request, State};
use axum::http::request::Parts;
use axum::http::{Method, StatusCode, header};
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};
use remora_core::access::{Caller, Permission};
use remora_core::id::RequestId;
use remora_store::{Claim, Store, random};
use sha2::{Digest, Sha256};
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep};

use crate::access::Credential;
use crate::error::{Error, Result};
use crate::{Api, limits};
pub use remora_api_types::IDEMPOTENCY_KEY_HEADER as KEY_HEADER;

pub const KEY_PATTERN: &str = "^[!-~]{1,200}$";
/// Their replies are secrets, which the database must not hold.
pub const NEVER_STORED: [&str; 3] = ["/tokens", "/me/tokens", "/sign-in-links"];
const CLAIM_LEASE: Duration = Duration::from_secs(3);
const CLAIM_POLL: Duration = Duration::from_millis(50);
/// How long a repeat waits for the request that holds its key. The command line then tries again.
const CLAIM_WAIT_LIMIT: Duration = Duration::from_secs(20);

/// A request's ID, which is the same for each repeat with one idempotency key.
#[derive(Clone, Copy)]
pub struct IdempotentId(pub RequestId);

impl IdempotentId {
    /// A person's keys are theirs whichever sign-in or token they come with, so that a repeat after a new
    /// sign-in starts nothing twice.
    fn of_caller(caller: &Caller, credential: &Credential, key: &[u8]) -> Self {
        match &caller.person {
            Some(person) => Self::of_owner(&format!("person {} ", person.id), key),
            None => Self::of(credential, key),
        }
    }

    pub fn of(credential: &Credential, key: &[u8]) -> Self {
        Self::of_owner(credential.secret(), key)
    }

    fn of_owner(owner: &str, key: &[u8]) -> Self {
        let digest = Sha256::new().chain_update(owner).chain_update(key).finalize();
        Self(RequestId(*digest.first_chunk().expect("it has 32 bytes")))
    }
}

impl<S: Sync> FromRequestParts<S> for IdempotentId {
    type Rejection = Infallible;

    async fn from_request_parts(parts: &mut Parts, _: &S) -> std::result::Result<Self, Infallible> {
        Ok(parts.extensions.remove().unwrap_or_else(|| Self(RequestId(random()))))
    }
}

impl OperationInput for IdempotentId {}

pub async fn replay(
    State(api): State<Api>,
    Extension(credential): Extension<Credential>,
    Extension(caller): Extension<Caller>,
    request: Request,
    next: Next,
) -> Result<Response> {
    let Some(key) = request.headers().get(KEY_HEADER).filter(|_| request.method() == Method::POST)
    else {
        return Ok(next.run(request).await);
    };
    if !(1..=200).contains(&key.len()) || !key.as_bytes().iter().all(u8::is_ascii_graphic) {
        let message = "an idempotency key is 1 to 200 ASCII characters, with no space";
        return Err(Error::invalid(message));
    }
    if !caller.may(Permission::Run) || NEVER_STORED.contains(&request.uri().path()) {
        return Ok(next.run(request).await);
    }

    let IdempotentId(id) = IdempotentId::of_caller(&caller, &credential, key.as_bytes());
    let (mut parts, body) = request.into_parts();
    let body = limits::read(parts.uri.path(), body).await?;
    // A query may name the namespace.
    let target = parts.uri.path_and_query().map_or("", |target| target.as_str());
    let fingerprint = Sha256::new().chain_update(target).chain_update("\n").chain_update(&body);
    let (requests, fingerprint, began) =
        (api.store.requests(), fingerprint.finalize(), Instant::now());
    loop {
        match requests.claim(id, &fingerprint, CLAIM_LEASE).await? {
            Claim::Granted => break,
            Claim::Busy if began.elapsed() < CLAIM_WAIT_LIMIT => sleep(CLAIM_POLL).await,
            Claim::Busy => {
                let message = "a request with this idempotency key is still under way: try again";
                return Err(Error::new(StatusCode::SERVICE_UNAVAILABLE, message));
            }
            // The reply may show what this caller may not see. The handler checks that, as after a crash.
            Claim::Answered { rights, .. } if !caller.rights.covers(&rights) => break,
            Claim::Answered { reply, .. } => {
                return Ok(([(header::CONTENT_TYPE, "application/json")], reply).into_response());
            }
            Claim::UsedByOtherRequest => {
                let message = "this idempotency key has been used for another request";
                return Err(Error::new(StatusCode::UNPROCESSABLE_ENTITY, message));
            }
        }
    }

    // A task of its own, since a handler may compute for longer than the lease. It ends with the set.
    let mut renewal = JoinSet::new();
    renewal.spawn(renew_claim(api.store.clone(), id));
    parts.extensions.insert(IdempotentId(id));
    let (parts, reply) = next.run(Request::from_parts(parts, body.into())).await.into_parts();
    let mut reply = to_bytes(reply, usize::MAX).await.map_err(std::io::Error::other)?;
    drop(renewal);
    if parts.status.is_success() {
        // A repeat may have answered first, if this master was frozen for longer than the lease.
        reply = requests.answer(id, &reply, &caller.rights).await?.map_or(reply, Into::into);
    } else if parts.status.is_client_error() {
        requests.release(id).await?;
    }
    Ok(Response::from_parts(parts, Body::from(reply)))
}

async fn renew_claim(store: Store, id: RequestId) {
    loop {
        sleep(CLAIM_LEASE / 3).await;
        // After a failure the next renewal may be in time, and if not a repeat is still safe.
        _ = store.requests().renew(id, CLAIM_LEASE).await;
    }
}
