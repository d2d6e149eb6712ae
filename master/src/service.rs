//! The gRPC service that workers call.

use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;
use std::time::Duration;

use futures_util::stream::{self, BoxStream, StreamExt};
use remora_core::access::Permission;
use remora_core::id::{AttemptId, StreamId};
use remora_core::log::Chunk;
use remora_core::worker::Departure;
use remora_proto::{self as proto, Empty, from_worker, to_worker};
use remora_store::{CheckIn, Conflict, Sender, random};
use tokio_stream::wrappers::ReceiverStream;
use tonic::metadata::MetadataMap;
use tonic::{Request, Response, Status, Streaming};

use crate::links::Link;
use crate::{Duty, Master, wire};

const REGISTRATION_TIMEOUT: Duration = Duration::from_secs(10);

/// Logs, files and visits get at most this many database connections, so that ticks and the patrol find one free.
pub const BULK_CALLS_LIMIT: usize = 2;

pub struct Service(pub(crate) Arc<Master>);

type Replies<T> = BoxStream<'static, Result<T, Status>>;

#[tonic::async_trait]
impl proto::master_server::Master for Service {
    type LinkStream = Replies<proto::ToWorker>;
    type FetchFileStream = Replies<proto::FileChunk>;

    async fn link(
        &self,
        request: Request<Streaming<proto::FromWorker>>,
    ) -> Result<Response<Self::LinkStream>, Status> {
        if self.0.config.duty == Duty::Hold {
            return Err(Status::unavailable("this master was started with --hold"));
        }
        let token = self.0.authenticate(request.metadata()).await?.to_owned();
        let (master, mut inbound) = (&self.0, request.into_inner());
        let first = tokio::time::timeout(REGISTRATION_TIMEOUT, next(&mut inbound)).await;
        let Ok(Some(from_worker::Message::Registration(sent))) = first else {
            return Err(Status::invalid_argument("a link begins with a registration"));
        };
        let seen = sent.beat.clone();
        let mut registration =
            wire::registration(sent, StreamId(random()), master.config.worker_lease)
                .map_err(Status::invalid_argument)?;
        let scope = master.stored(master.store.tokens().worker_scope(&token)).await?;
        let scope = scope.ok_or_else(|| Status::unauthenticated("the token is revoked"))?;
        scope.check_labels(&registration.offer.labels).map_err(Status::permission_denied)?;
        registration.offer.namespaces.clone_from(&scope.namespaces);
        let registering = master.store.workers().register(&registration, &token, &scope);
        if let Some(conflict) = master.stored(registering).await? {
            return Err(match conflict {
                // This conflict ends by itself, so the worker must keep trying.
                Conflict::Fencing => Status::unavailable(conflict.to_string()),
                _ => Status::already_exists(conflict.to_string()),
            });
        }
        let (seals, worker) = (master.seals(), registration.holder.worker);
        let seen = seen.map(|beat| seals.open_beat(worker, &beat));
        let CheckIn { beat, hand_in_from } =
            master.stored(master.store.recovery().check_in(worker, seen)).await?;
        master.observer.saw_beat(&registration.holder, beat);
        tracing::info!("worker {} has registered", registration.holder.name);

        let (link, outbox) = Link::new(registration, beat);
        link.send(vec![to_worker::Message::Welcome(proto::Welcome {
            beat: Some(seals.beat(worker, beat)),
            hand_in_from,
            heartbeat_interval_ms: master.config.heartbeat_interval().as_millis() as u64 / 2,
            patience_ms: master.config.worker_lease.as_millis() as u64 / 3,
        })]);
        master.links.add(link.clone());
        master.wake.committer.notify_one();
        master.wake.patrol.notify_one();
        master.wake.verifier.notify_one();
        tokio::spawn(serve(master.clone(), link.clone(), inbound));

        let messages = ReceiverStream::new(outbox).flat_map(stream::iter);
        let messages = messages.map(|message| Ok(proto::ToWorker { message: Some(message) }));
        Ok(Response::new(messages.take_until(link.closed.clone().cancelled_owned()).boxed()))
    }

    async fn append_log(
        &self,
        request: Request<proto::LogChunk>,
    ) -> Result<Response<Empty>, Status> {
        let _turn = self.0.bulk_calls.acquire().await;
        let (master, (metadata, _, chunk)) = (&self.0, request.into_parts());
        let (sender, attempt) =
            master.sender(&metadata, &chunk.incarnation, &chunk.attempt).await?;
        if !master.stored(master.store.logs().may_append(sender, attempt)).await? {
            return Err(master.refusal(&metadata).await);
        }
        let chunk = Chunk { offset: chunk.offset, data: chunk.data };
        master.stored(master.store.logs().append(attempt, &chunk)).await?;
        Ok(Response::new(Empty {}))
    }

    async fn fetch_file(
        &self,
        request: Request<proto::FileRequest>,
    ) -> Result<Response<Self::FetchFileStream>, Status> {
        let (master, request) = (self.0.clone(), Arc::new(request));
        let chunks = stream::try_unfold(0, move |start| {
            let (master, request) = (master.clone(), request.clone());
            async move {
                let chunk = master.file_chunk(&request, start).await?;
                let with_next = |data: Vec<u8>| (start + data.len() as u64, data);
                Ok(chunk.map(with_next).map(|(next, data)| (proto::FileChunk { data }, next)))
            }
        });
        Ok(Response::new(chunks.boxed()))
    }

    async fn offer_artifacts(
        &self,
        request: Request<proto::ArtifactOffer>,
    ) -> Result<Response<proto::MissingParts>, Status> {
        self.0.offer_artifacts(request).await.map(Response::new)
    }

    async fn store_artifact_part(
        &self,
        request: Request<proto::ArtifactPart>,
    ) -> Result<Response<Empty>, Status> {
        self.0.store_artifact_part(request).await.map(Response::new)
    }

    async fn list_artifacts(
        &self,
        request: Request<proto::ArtifactQuery>,
    ) -> Result<Response<proto::Deliveries>, Status> {
        self.0.list_artifacts(request).await.map(Response::new)
    }

    async fn fetch_artifact_part(
        &self,
        request: Request<proto::ArtifactPartRequest>,
    ) -> Result<Response<proto::FileChunk>, Status> {
        self.0.fetch_artifact_part(request).await.map(Response::new)
    }
}

impl Master {
    /// Access is checked for each chunk, so a download ends with its token.
    async fn file_chunk(
        &self,
        request: &Request<proto::FileRequest>,
        start: u64,
    ) -> Result<Option<Vec<u8>>, Status> {
        let turn = self.bulk_calls.acquire().await;
        let proto::FileRequest { incarnation, attempt, digest } = request.get_ref();
        let (sender, attempt) = self.sender(request.metadata(), incarnation, attempt).await?;
        if !self.stored(self.store.files().may_fetch(sender, attempt, digest)).await? {
            return Err(self.refusal(request.metadata()).await);
        }
        // An object store that hangs must hold up no logs.
        drop(turn);
        let _turn = self.transfers.acquire().await;
        self.store.files().chunk(digest, start).await.map_err(|error| self.transfer_status(error))
    }

    /// Returns the token, if it is a worker's.
    async fn authenticate<'a>(&self, metadata: &'a MetadataMap) -> Result<&'a str, Status> {
        match self.stored(self.store.tokens().caller(token(metadata))).await? {
            Some(caller) if caller.may(Permission::Work) => Ok(token(metadata)),
            Some(caller) => Err(Status::permission_denied(format!(
                "the token {} is not a worker's: make one with `remora token create NAME --role worker`",
                caller.name
            ))),
            None => {
                let reason = self.stored(self.store.tokens().refuse(token(metadata))).await?;
                Err(Status::unauthenticated(reason))
            }
        }
    }

    /// Who a call claims to be from, and what it is about.
    pub(crate) async fn sender<'a>(
        &self,
        metadata: &'a MetadataMap,
        incarnation: &str,
        attempt: &str,
    ) -> Result<(Sender<'a>, AttemptId), Status> {
        match (incarnation.parse(), attempt.parse()) {
            (Ok(incarnation), Ok(attempt)) => {
                Ok((Sender { token: token(metadata), incarnation }, attempt))
            }
            _ => Err(self.refusal(metadata).await),
        }
    }

    pub(crate) async fn refusal(&self, metadata: &MetadataMap) -> Status {
        let unassigned = || Status::permission_denied("that is not assigned to this worker");
        self.authenticate(metadata).await.err().unwrap_or_else(unassigned)
    }

    pub(crate) async fn stored<T>(
        &self,
        work: impl Future<Output = remora_store::Result<T>>,
    ) -> Result<T, Status> {
        let result = self.try_database("serve a worker", work).await;
        result.map_err(|error| Status::unavailable(format!("the master's database: {error}")))
    }
}

fn token(metadata: &MetadataMap) -> &str {
    let header = metadata.get("authorization").and_then(|value| value.to_str().ok());
    header.and_then(|value| value.strip_prefix("Bearer ")).unwrap_or_default()
}

/// The next message that this version knows, or `None` once the stream has ended or broken.
async fn next(inbound: &mut Streaming<proto::FromWorker>) -> Option<from_worker::Message> {
    loop {
        if let Some(message) = inbound.message().await.ok()??.message {
            return Some(message);
        }
    }
}

/// Reads a worker's stream to its end.
async fn serve(master: Arc<Master>, link: Arc<Link>, mut inbound: Streaming<proto::FromWorker>) {
    let (workers, incarnation) = (master.store.workers(), link.holder.incarnation);
    let reading = async {
        // A peer that has vanished sends no FIN. A live one has redialled long before this.
        let silence_limit = master.config.worker_lease * 2;
        while let Ok(Some(message)) = tokio::time::timeout(silence_limit, next(&mut inbound)).await
        {
            match message {
                from_worker::Message::Heartbeat(_) => link.heard.store(true, SeqCst),
                from_worker::Message::Report(report) => submit(&master, &link, report).await,
                from_worker::Message::Inventory(inventory) => {
                    for attempt in inventory.attempts.iter().filter_map(|name| name.parse().ok()) {
                        link.sent_orders.lock().unwrap().entry(attempt).or_default();
                        master.links.hint(attempt);
                    }
                    master.wake.committer.notify_one();
                }
                from_worker::Message::Leaving(_) => {
                    let marking = workers.mark_leaving(incarnation);
                    master.try_or_log("mark a worker as leaving", marking).await?;
                    link.leaving.store(true, SeqCst);
                    master.look_again();
                }
                from_worker::Message::DiskFull(is_full) => {
                    let marking = workers.set_disk_full(incarnation, is_full);
                    master.try_or_log("mark a disk", marking).await?;
                    master.wake.committer.notify_one();
                }
                from_worker::Message::Farewell(proto::Farewell { detached }) => {
                    let departure =
                        if detached { Departure::Detached } else { Departure::ShutDown };
                    let recording = workers.depart(incarnation, departure);
                    master.try_or_log("record a farewell", recording).await?;
                    tracing::info!("worker {} {departure}", link.holder.name);
                    master.wake.patrol.notify_one();
                    link.send(vec![to_worker::Message::Goodbye(Empty {})]);
                    // No heartbeat is due now, and one would get the link closed as outdated.
                    link.heard.store(false, SeqCst);
                    let hung_up = async { while next(&mut inbound).await.is_some() {} };
                    _ = tokio::time::timeout(silence_limit, hung_up).await;
                    break;
                }
                from_worker::Message::HandIn(sent) => {
                    master.try_or_log("take receipts", master.take_receipts(&link, sent)).await?;
                }
                from_worker::Message::Checked(checked) => link.answer_check(checked),
                from_worker::Message::Registration(_) => break,
            }
        }
        Some(())
    };
    link.closed.run_until_cancelled(reading).await;
    link.close();
    master.links.remove(link.stream);
    master.try_or_log("end a stream", workers.end_stream(link.stream)).await;
    master.wake.leases.notify_one();
}

/// Submits a report, but only on an attempt that the worker has been sent orders for.
async fn submit(master: &Master, link: &Link, report: proto::Report) {
    let attempt = report.attempt.parse::<AttemptId>().ok();
    let has_orders =
        |id: &AttemptId| link.sent_orders.lock().unwrap().get(id).is_some_and(Option::is_some);
    let reported = report.fact.and_then(|fact| wire::report(fact, master.secret_keys()));
    if let Some((id, reported)) = attempt.filter(has_orders).zip(reported) {
        master.submit_reported(id, reported).await;
    }
}
