//! How many requests of each kind a master serves at once.
//!
//! Each kind has its own limit, so many reads of a large run block neither a small read nor a command. An
//! admitted request runs on a thread of its own, and uses the API's own database connections. So however
//! much it computes or reads, no lease or commit waits for it.

use std::collections::HashMap;
use std::convert::Infallible;
use std::sync::{Arc, Mutex, Weak};
use std::time::Duration;

use axum::body::{Body, Bytes, HttpBody, to_bytes};
use axum::extract::Request;
use axum::http::{Method, StatusCode, header, response};
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};
use futures_util::stream;
use remora_api_types::APPLY_LIMIT_BYTES;
use remora_core::access::{Caller, Permission, Rights};
use remora_core::id::WorkflowName;
use remora_master::on_own_thread;
use tokio::sync::{OnceCell, OwnedSemaphorePermit, Semaphore, mpsc};
use tokio::time::timeout;

use crate::access::Credential;
use crate::error::{Error, Result};
use crate::{Api, limits};

/// How long a request waits for a permit. The command line then tries again.
const WAIT_LIMIT: Duration = Duration::from_secs(20);
/// How long a client may take to send an apply or to fetch a large reply, which both hold memory.
const TRANSFER_LIMIT: Duration = Duration::from_secs(120);
const LARGE_REPLY_BYTES: usize = 2 << 20;
const PIECE_BYTES: usize = 64 << 10;

pub struct ConcurrencyLimits {
    reads: Limit,
    /// Reads of a run or a workflow with thousands of tasks.
    large_reads: Limit,
    commands: Limit,
    large_commands: Limit,
    uploads: Limit,
    /// Tests of connections, which may wait long for an engine.
    tests: Limit,
    /// Requests for logs and artifacts, which may wait long for an object store.
    content_reads: Limit,
    /// Artifacts that are being sent. Each download holds one part in memory.
    downloads: Limit,
    /// Checking a file takes some 30 times its size in memory.
    applies: Limit,
    /// The editor's questions, each of which checks a file.
    drafts: Limit,
    /// The bytes of the applies that are arriving or waiting.
    apply_bodies: Limit,
    /// The bytes of the large replies that are being sent.
    replies: Limit,
    /// The large reads that have not begun yet. Identical requests that come meanwhile share the reply.
    pending_reads: Mutex<HashMap<ReadKey, Weak<OnceCell<Reply>>>>,
}

impl Default for ConcurrencyLimits {
    fn default() -> Self {
        Self {
            reads: Limit::new("reads", 8),
            large_reads: Limit::new("reads of large runs", 1),
            commands: Limit::new("commands", 32),
            large_commands: Limit::new("commands for large runs", 1),
            uploads: Limit::new("uploads", 8),
            tests: Limit::new("tests", 4),
            content_reads: Limit::new("reads of logs and artifacts", 8),
            downloads: Limit::new("downloads", 16),
            applies: Limit::new("applies", 1),
            drafts: Limit::new("checks of drafts", 2),
            apply_bodies: Limit::new("applies", 2 * APPLY_LIMIT_BYTES),
            replies: Limit::new("large replies", 256 << 20),
            pending_reads: Mutex::default(),
        }
    }
}

struct Limit {
    name: &'static str,
    size: usize,
    free: Arc<Semaphore>,
}

impl Limit {
    fn new(name: &'static str, size: usize) -> Self {
        Self { name, size, free: Arc::new(Semaphore::new(size)) }
    }

    /// First come, first served. An amount above the limit takes the whole limit.
    async fn take(&self, amount: usize) -> Result<OwnedSemaphorePermit> {
        let taking = self.free.clone().acquire_many_owned(amount.min(self.size) as u32);
        timeout(WAIT_LIMIT, taking).await.ok().and_then(|permit| permit.ok()).ok_or_else(|| {
            let message = format!("the master is busy with other {}: try again", self.name);
            Error::new(StatusCode::SERVICE_UNAVAILABLE, message)
        })
    }
}

#[derive(Debug, PartialEq)]
enum Kind<'a> {
    /// Never limited: it is cheap, and is how people end whatever else keeps a master busy.
    Cancel,
    Apply,
    Draft,
    Upload,
    Test,
    /// Reads a log or artifacts.
    Contents,
    /// Reads this whole run.
    OfRun(&'a str),
    /// Reads this whole workflow.
    OfWorkflow {
        namespace: &'a str,
        name: &'a str,
    },
    Small,
}

impl<'a> Kind<'a> {
    /// The API's paths, less their prefix, have the same shape as those of the pages.
    fn of(method: &Method, path: &'a str, is_page: bool) -> Self {
        match (method, &path.split('/').skip(1).collect::<Vec<_>>()[..]) {
            (&Method::POST, ["runs", _, "cancel"]) if !is_page => Self::Cancel,
            // The command line reads it before it cancels.
            (&Method::GET, ["runs", _, "summary"]) if !is_page => Self::Cancel,
            (&Method::POST, ["apply"]) if !is_page => Self::Apply,
            (&Method::POST, ["drafts", ..]) => Self::Draft,
            (&Method::PUT, ["files", _]) => Self::Upload,
            (&Method::POST, ["resources", .., "test"]) => Self::Test,
            (_, ["runs", _, "tasks", _, "log" | "download" | "artifacts", ..]) => Self::Contents,
            (_, ["runs", run, ..]) => Self::OfRun(run),
            (&Method::GET | &Method::HEAD, ["workflows", namespace, name, ..]) => {
                Self::OfWorkflow { namespace, name }
            }
            _ => Self::Small,
        }
    }
}

/// All that the API's answer to a permitted `GET` depends on.
#[derive(Clone, PartialEq, Eq, Hash)]
struct ReadKey {
    uri: String,
    rights: Rights,
}

type Reply = (response::Parts, Bytes);

/// Has `next` answer the request, once the limit for its kind allows.
pub async fn serve(
    api: &Api,
    credential: &Credential,
    caller: &Caller,
    request: Request,
    next: Next,
) -> Result<Response> {
    let (permits, is_page) = (&*api.concurrency, matches!(credential, Credential::SignIn(_)));
    let (method, uri) = (request.method().clone(), request.uri().clone());
    let is_large = match Kind::of(&method, uri.path(), is_page) {
        Kind::Cancel => return Ok(next.run(request).await),
        Kind::Apply if caller.may(Permission::Operate) => {
            return permits.apply(request, next).await;
        }
        Kind::Draft => return permits.run_in(&permits.drafts, request, next).await,
        Kind::Upload => return permits.run_in(&permits.uploads, request, next).await,
        Kind::Test => return permits.run_in(&permits.tests, request, next).await,
        Kind::Contents => return permits.run_in(&permits.content_reads, request, next).await,
        // A name may be written with escapes, and is then not looked up.
        Kind::OfRun(run) => match run.parse() {
            Ok(run) => api.store.guarded(api.store.runs().is_large(run)).await?,
            Err(_) => run.contains('%'),
        },
        Kind::OfWorkflow { namespace, name } => {
            let name = WorkflowName { namespace: namespace.to_owned(), name: name.to_owned() };
            uri.path().contains('%')
                || api.store.guarded(api.store.workflows().is_large(&name)).await?
        }
        Kind::Apply | Kind::Small => false,
    };
    if is_large && method == Method::GET && !is_page && caller.may(Permission::Read) {
        let key = ReadKey { uri: uri.to_string(), rights: caller.rights.clone() };
        return permits.shared_read(key, request, next).await;
    }
    let limit = match (method.is_safe(), is_large) {
        (true, false) => &permits.reads,
        (true, true) => &permits.large_reads,
        (false, false) => &permits.commands,
        (false, true) => &permits.large_commands,
    };
    permits.run_in(limit, request, next).await
}

impl ConcurrencyLimits {
    pub async fn download_turn(&self) -> Result<OwnedSemaphorePermit> {
        self.downloads.take(1).await
    }

    async fn run_in(&self, limit: &Limit, request: Request, next: Next) -> Result<Response> {
        let (response, _permit) = run(limit.take(1).await?, request, next).await;
        match response.body().size_hint().exact() {
            Some(size) if size > LARGE_REPLY_BYTES as u64 => Ok(send(self.hold(response).await?)),
            _ => Ok(response),
        }
    }

    /// The body is fetched first, so that a slow client does not keep other applies out.
    async fn apply(&self, request: Request, next: Next) -> Result<Response> {
        let (parts, body) = request.into_parts();
        let size = body.size_hint().exact().unwrap_or(u64::MAX).min(APPLY_LIMIT_BYTES as u64);
        let _memory = self.apply_bodies.take(size as usize).await?;
        let body = timeout(TRANSFER_LIMIT, limits::read(parts.uri.path(), body)).await;
        let body = body.map_err(|_| {
            let message = format!("the body has not arrived in {} s", TRANSFER_LIMIT.as_secs());
            Error::new(StatusCode::REQUEST_TIMEOUT, message)
        })??;
        self.run_in(&self.applies, Request::from_parts(parts, body.into()), next).await
    }

    /// Nobody joins a read that has begun, so no reply is older than its request.
    async fn shared_read(&self, key: ReadKey, request: Request, next: Next) -> Result<Response> {
        let shared = {
            let mut pending = self.pending_reads.lock().unwrap();
            pending.retain(|_, read| read.strong_count() > 0);
            let shared = pending.get(&key).and_then(Weak::upgrade).unwrap_or_default();
            pending.insert(key.clone(), Arc::downgrade(&shared));
            shared
        };
        let read = async || {
            let reply = async {
                let permit = self.large_reads.take(1).await;
                self.pending_reads.lock().unwrap().remove(&key);
                let (response, _permit) = run(permit?, request, next).await;
                self.hold(response).await
            };
            match reply.await {
                Ok(reply) => Ok(reply),
                // Share the refusal, or each waiting request would sit out its own timeout in turn.
                Err(refusal) => buffered(refusal.into_response()).await,
            }
        };
        Ok(send(shared.get_or_try_init(read).await?.clone()))
    }

    /// Counts a reply against the memory limit until the last copy of its body is dropped.
    async fn hold(&self, response: Response) -> Result<Reply> {
        struct Held {
            body: Bytes,
            _memory: OwnedSemaphorePermit,
        }
        impl AsRef<[u8]> for Held {
            fn as_ref(&self) -> &[u8] {
                &self.body
            }
        }

        let (parts, body) = buffered(response).await?;
        let _memory = self.replies.take(body.len()).await?;
        Ok((parts, Bytes::from_owner(Held { body, _memory })))
    }
}

/// The thread owns the permit, so a client that hangs up frees none while its work still goes on.
async fn run(
    permit: OwnedSemaphorePermit,
    request: Request,
    next: Next,
) -> (Response, OwnedSemaphorePermit) {
    on_own_thread(async move { (next.run(request).await, permit) }).await
}

async fn buffered(response: Response) -> Result<Reply> {
    let (parts, body) = response.into_parts();
    Ok((parts, to_bytes(body, usize::MAX).await.map_err(std::io::Error::other)?))
}

/// Sends the body in copied pieces, so that a client which stops reading cannot keep it in memory.
fn send((mut parts, body): Reply) -> Response {
    parts.headers.insert(header::CONTENT_LENGTH, body.len().into());
    let (sender, mut receiver) = mpsc::channel(1);
    tokio::spawn(timeout(TRANSFER_LIMIT, async move {
        for piece in body.chunks(PIECE_BYTES) {
            if sender.send(Ok::<_, Infallible>(Bytes::copy_from_slice(piece))).await.is_err() {
                break;
            }
        }
    }));
    let pieces = stream::poll_fn(move |context| receiver.poll_recv(context));
    Response::from_parts(parts, Body::from_stream(pieces))
}

#[test]
fn a_request_is_weighed_by_what_it_reads() {
    for (method, path, is_page, kind) in [
        (Method::POST, "/runs/7/cancel", false, Kind::Cancel),
        (Method::POST, "/runs/7/cancel", true, Kind::OfRun("7")),
        (Method::GET, "/runs/7", false, Kind::OfRun("7")),
        (Method::POST, "/runs/7/tasks/a/mark", false, Kind::OfRun("7")),
        (Method::GET, "/runs/7/tasks/a/log", false, Kind::Contents),
        (Method::GET, "/runs", false, Kind::Small),
        (
            Method::GET,
            "/workflows/a/b/source",
            true,
            Kind::OfWorkflow { namespace: "a", name: "b" },
        ),
        (Method::POST, "/workflows/a/b/runs", false, Kind::Small),
    ] {
        assert_eq!(Kind::of(&method, path, is_page), kind, "{method} {path}");
    }
}
