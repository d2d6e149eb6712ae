//! `POST /hooks/{namespace}/{name}`: starting a workflow from a sender's own payload.
//!
//! The caller has no token of Remora's. It proves that it knows the webhook's secret, which lets it do
//! nothing else. Until it has, nothing that it sends is stored, and every refusal looks the same.

mod proof;

use std::sync::Arc;
use std::time::Duration;

use axum::extract::{Request, State};
use axum::http::{HeaderValue, header};
use axum::response::{IntoResponse, Response};
use axum::routing::post;
use futures_util::future::join_all;
use remora_core::id::RequestId;
use remora_core::run::Event;
use remora_core::some_of;
use remora_core::workflow::{Delivery, Proof, Reaction};
use remora_store::{NewRun, Version};
use serde::Serialize;
use sha2::{Digest, Sha256};
use tokio::sync::{Semaphore, SemaphorePermit};
use tokio::task::spawn_blocking;
use tokio::time::timeout;

use crate::Routes;
use crate::limits::Pieces;
use crate::prelude::*;
use crate::v1::recovery::wait_for_replay;

const PAYLOAD_LIMIT_BYTES: u64 = 5 << 20;
/// GitHub gives up on a delivery after this long, and EventBridge sooner.
const TRANSFER_LIMIT: Duration = Duration::from_secs(10);
/// How long a reply waits for its runs to start. The patrol starts those that have not.
const ADMISSION_WAIT: Duration = Duration::from_secs(1);
/// Nothing slows down guessing, so a secret must be too long to guess.
const SHORTEST_SECRET_BYTES: usize = 16;
const SHOWN_ID_BYTES: usize = 200;

pub struct Limits {
    /// The bytes of the bodies that have arrived. They are counted as they come, so a sender that
    /// stalls keeps no other out.
    bodies: Semaphore,
    /// Parsing a body takes many times its size in memory.
    parsers: Arc<Semaphore>,
}

impl Default for Limits {
    fn default() -> Self {
        Self { bodies: Semaphore::new(64 << 20), parsers: Arc::new(Semaphore::new(2)) }
    }
}

#[derive(Default, Serialize)]
struct Accepted {
    runs: Vec<StartedRun>,
    /// For each event that has started no run, the reason.
    ignored: Vec<String>,
}

#[derive(Serialize)]
struct StartedRun {
    id: RunId,
    /// An earlier delivery of the event has made the run.
    is_repeat: bool,
}

pub fn routes() -> Routes {
    vec![("/hooks/{namespace}/{name}", post(deliver))]
}

async fn deliver(
    State(api): State<Api>,
    Path(name): Path<WorkflowName>,
    request: Request,
) -> Response {
    let mut response = tokio::select! {
        accepted = receive(&api, &name, request) => accepted.map(Json).into_response(),
        () = api.store.given_up() => Error::from(remora_store::Error::Timeout).into_response(),
    };
    if response.status() == StatusCode::UNAUTHORIZED {
        // Amazon SNS sends its password only after this challenge.
        let challenge = HeaderValue::from_static("Basic realm=\"remora\"");
        response.headers_mut().insert(header::WWW_AUTHENTICATE, challenge);
    }
    response
}

async fn receive(api: &Api, name: &WorkflowName, request: Request) -> Result<Accepted> {
    let (parts, body) = request.into_parts();
    let reading = timeout(TRANSFER_LIMIT, read_body(&api.webhook_limits, body));
    let (body, _memory) = reading.await.map_err(|_| {
        let message = format!("the body has not arrived in {} s", TRANSFER_LIMIT.as_secs());
        Error::new(StatusCode::REQUEST_TIMEOUT, message)
    })??;
    let headers = parts.headers.iter().filter_map(|(name, value)| {
        Some((name.as_str().to_owned(), str::from_utf8(value.as_bytes()).ok()?.to_owned()))
    });
    let mut delivery = Delivery { headers: headers.collect(), body };
    let version = authenticate(api, name, &mut delivery).await?;

    let turn = api.webhook_limits.parsers.clone().acquire_owned().await;
    let workflow = version.workflow.clone();
    let parsing = spawn_blocking(move || {
        let _turn = turn;
        workflow.webhook.as_ref().map(|webhook| webhook.receive(&delivery, &workflow))
    });
    let reactions = parsing.await.map_err(std::io::Error::other)?;
    react(api, &version, reactions.unwrap_or_default()).await
}

/// The body, and the permit for the memory that it takes.
async fn read_body(
    limits: &Limits,
    body: axum::body::Body,
) -> Result<(Vec<u8>, SemaphorePermit<'_>)> {
    let take = |bytes: usize| {
        limits.bodies.try_acquire_many(bytes as u32).map_err(|_| {
            let message = "the master is busy with other deliveries: try again";
            Error::new(StatusCode::SERVICE_UNAVAILABLE, message)
        })
    };
    let mut pieces = Pieces::of(body, PAYLOAD_LIMIT_BYTES)?;
    let (mut whole, mut memory) = (Vec::new(), take(0)?);
    while let Some(piece) = pieces.next().await? {
        memory.merge(take(piece.len())?);
        whole.extend_from_slice(&piece);
    }
    Ok((whole, memory))
}

/// Takes the proof out of the delivery, so that no parameter can be given it.
async fn authenticate(
    api: &Api,
    name: &WorkflowName,
    delivery: &mut Delivery,
) -> Result<Arc<Version>> {
    let stranger = || {
        api.master.metrics().refused_tokens.inc();
        Error::unauthorized("no webhook at this address accepts this signature or token")
    };
    let mut version = api.store.versions().current(name).await?;
    // Senders follow no redirect, so a renamed workflow also answers at its old address.
    if version.is_none()
        && let Some(new) = api.store.workflows().renamed_to(name).await?
    {
        version = api.store.versions().current(&new).await?;
    }
    let version = version.ok_or_else(stranger)?;
    let webhook = version.workflow.webhook.as_ref().ok_or_else(stranger)?;
    let given = delivery.headers.remove(&webhook.header).ok_or_else(stranger)?;
    let sealed = api.store.webhooks().secret(&name.namespace, &webhook.secret).await?;
    let secret = match api.master.secret_keys().look_up(&sealed, &name.namespace, &webhook.secret) {
        Ok(secret) => secret,
        Err(reason) => {
            // The message is the same for any caller, so it is stored once an hour at most.
            refusal(api, &version, StatusCode::UNAUTHORIZED, &reason).await?;
            return Err(stranger());
        }
    };
    let is_proven = match webhook.proof {
        Proof::Signature => proof::has_signed(&secret, &given, &delivery.body),
        Proof::Token => proof::has_token(&secret, &given),
    };
    if !is_proven {
        return Err(stranger());
    }
    if secret.len() < SHORTEST_SECRET_BYTES {
        let reason = format!(
            "the secret {} could be guessed: set one of {SHORTEST_SECRET_BYTES} characters or more",
            webhook.secret
        );
        return Err(refusal(api, &version, StatusCode::FORBIDDEN, &reason).await?);
    }
    Ok(version)
}

/// An event that is refused holds up no other of its delivery. The sender may send them all again.
async fn react(api: &Api, version: &Version, reactions: Vec<Reaction>) -> Result<Accepted> {
    let (mut accepted, mut refused) = (Accepted::default(), Vec::new());
    for reaction in reactions {
        match reaction {
            Reaction::Start { id, params, scheduled_at } => {
                let (request_id, by) = identify(&id);
                let run = NewRun { version, params, scheduled_at, request_id, by: &by };
                accepted.runs.push(start(api, run).await?);
            }
            Reaction::Ignore(reason) => accepted.ignored.push(reason),
            Reaction::Refuse(reason) => refused.push(reason),
            // A master never calls an address that a sender names.
            Reaction::AskToConfirm { url } => {
                let message = format!("to confirm the subscription of Amazon SNS, open {url}");
                api.store.webhooks().audit(version, &message).await?;
                accepted.ignored.push("it is a subscription, for a person to confirm".to_owned());
            }
        }
    }
    let new = accepted.runs.iter().filter(|run| !run.is_repeat);
    _ = timeout(ADMISSION_WAIT, join_all(new.map(|run| api.master.commit(run.id, Event::Admit))))
        .await;
    if refused.is_empty() {
        return Ok(accepted);
    }
    Err(refusal(api, version, StatusCode::UNPROCESSABLE_ENTITY, &some_of(&refused)).await?)
}

/// The request ID is stored with the run, and in its attempts' tickets. So a repeat finds the run for as
/// long as that is kept, also after a failover that has lost it.
async fn start(api: &Api, run: NewRun<'_>) -> Result<StartedRun> {
    wait_for_replay(api).await?;
    if let Some(id) = api.store.webhooks().run_of(run.version, run.request_id).await? {
        return Ok(StartedRun { id, is_repeat: true });
    }
    if !api.store.webhooks().is_enabled(run.version).await? {
        let reason = "the workflow is disabled";
        return Err(refusal(api, run.version, StatusCode::CONFLICT, reason).await?);
    }
    let (id, is_repeat) = api.store.runs().trigger(run).await?;
    Ok(StartedRun { id, is_repeat })
}

/// An event's request ID, and the words by which its run and the audit trail name it.
fn identify(id: &[String]) -> (RequestId, String) {
    let digest = Sha256::digest(format!("webhook {}", serde_json::json!(id)));
    let request = RequestId(*digest.first_chunk().expect("it has 32 bytes"));
    let words = id.join(" ");
    // A whole body is no name, and may hold what its sender would not want shown.
    let is_readable = words.len() <= SHOWN_ID_BYTES
        && !words.contains(|c: char| c.is_control() || c == '{' || c == '[');
    (request, format!("webhook event {}", if is_readable { words } else { request.to_string() }))
}

/// Records a refusal in the audit trail, since few senders show a reply to anyone.
async fn refusal(api: &Api, version: &Version, status: StatusCode, reason: &str) -> Result<Error> {
    api.store.webhooks().audit(version, &format!("refused a delivery: {reason}")).await?;
    Ok(Error::new(status, reason))
}
