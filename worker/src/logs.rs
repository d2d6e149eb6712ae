//! Shipping an attempt's output as it is written, so that it outlives the worker.

use std::convert::Infallible;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Mutex, OnceLock};
use std::time::Duration;

use remora_core::log::{HEAD_BYTES, TAIL_BYTES};
use remora_proto::{self as proto, ProcessOrder};
use remora_supervisor::{Folder, LogPiece};
use tokio::sync::watch;
use tonic::Code;

use crate::runner::{ReceivedOrders, Runner};
use crate::{Backoff, blocking};

const CHUNK_BYTES: usize = 256 << 10;
/// The most log that is sent on the control stream, together with an ending.
const INLINE_TAIL_BYTES: usize = remora_supervisor::SUMMARY_LOG_BYTES;
/// How much of its log's end is searched for a sensor's last line.
const LAST_OUTPUT_BYTES: usize = 4 << 10;
/// How long output gathers before it is shipped.
const GATHER_TIME: Duration = Duration::from_millis(200);
/// A log that nobody announces is polled, less often the longer it has been silent.
const LONGEST_POLL_INTERVAL: Duration = Duration::from_secs(5);

/// Past its head, the log of a running task ships at 2 MiB/s: most of a flood is cut anyway.
const PAUSE_PER_CHUNK: Duration = Duration::from_millis(125);

/// How the worker learns that a log has grown.
#[derive(Clone, Copy, PartialEq)]
pub enum Writer {
    /// It has to look, as for a supervisor that an earlier worker started.
    Unheard,
    /// The supervisor says so.
    Announcing,
    /// The log is complete.
    Gone,
}

/// While this lives, somebody passes the supervisor's announcements on.
pub struct Listening<'a>(&'a watch::Sender<Writer>);

impl Drop for Listening<'_> {
    fn drop(&mut self) {
        self.0.send_replace(Writer::Unheard);
    }
}

pub struct Log<'a> {
    runner: &'a Runner,
    folder: &'a Folder,
    shipped: AtomicU64,
    /// The orders at the last read. Their link is the one for which `shipped` holds.
    last_orders: Mutex<Arc<ReceivedOrders>>,
    writer: watch::Sender<Writer>,
    /// The end of the complete log, if the supervisor has sent it.
    end: OnceLock<LogPiece>,
}

impl<'a> Log<'a> {
    pub fn new(runner: &'a Runner, folder: &'a Folder) -> Self {
        Self {
            runner,
            folder,
            shipped: AtomicU64::new(0),
            last_orders: Mutex::new(runner.latest()),
            writer: watch::Sender::new(Writer::Unheard),
            end: OnceLock::new(),
        }
    }

    /// Also has the log looked at once more.
    pub fn set_writer(&self, writer: Writer) {
        self.writer.send_replace(writer);
    }

    pub fn listen(&self) -> Listening<'_> {
        self.set_writer(Writer::Announcing);
        Listening(&self.writer)
    }

    pub fn set_end(&self, end: LogPiece) {
        _ = self.end.set(end);
    }

    pub async fn ship_as_written(&self) -> Infallible {
        let (mut writer, mut poll_interval) = (self.writer.subscribe(), Duration::ZERO);
        loop {
            // Only the attempt's host has a log, and a quick task sends all of it with its ending.
            self.runner.until(|received| received.orders.process() != ProcessOrder::None).await;
            tokio::time::sleep(GATHER_TIME).await;
            let must_poll = *writer.borrow_and_update() == Writer::Unheard;
            let (received, shipped) = (self.runner.latest(), self.shipped.load(Relaxed));
            self.ship(PAUSE_PER_CHUNK).await;
            poll_interval = match self.shipped.load(Relaxed) == shipped {
                true => LONGEST_POLL_INTERVAL.min(poll_interval + GATHER_TIME),
                false => Duration::ZERO,
            };
            let wants_other_bytes = |new: &ReceivedOrders| {
                !new.has_same_link(&received) || new.orders.log_stored != received.orders.log_stored
            };
            tokio::select! {
                _ = writer.changed() => {}
                () = self.runner.until(wants_other_bytes) => {}
                () = tokio::time::sleep(poll_interval), if must_poll => {}
            }
        }
    }

    /// Whether it is known, without a look at the disk, that the masters want no more of the log.
    pub fn is_shipped(&self) -> bool {
        self.first_unshipped().is_none_or(|from| self.end.get().is_some_and(|end| from >= end.size))
    }

    /// Ships all that has been written, waiting for a master if need be.
    pub async fn ship_rest(&self) {
        self.ship(Duration::ZERO).await;
    }

    async fn ship(&self, pause_past_head: Duration) {
        while let Some(LogPiece { offset, data, size }) = self.unshipped(CHUNK_BYTES).await {
            if offset >= size {
                return;
            }
            // Skip what the masters would cut anyway.
            if offset >= HEAD_BYTES && size - offset > 2 * TAIL_BYTES {
                self.shipped.store(size - TAIL_BYTES, Relaxed);
                continue;
            }
            append(self.runner, offset, &data).await;
            self.shipped.store(offset + data.len() as u64, Relaxed);
            if offset >= HEAD_BYTES {
                tokio::time::sleep(pause_past_head).await;
            }
        }
    }

    /// The size of a finished log, and the rest of it if that is small.
    pub async fn tail(&self) -> (u64, Vec<u8>) {
        match self.unshipped(INLINE_TAIL_BYTES).await {
            Some(LogPiece { offset, data, size }) if offset + data.len() as u64 == size => {
                (size, data)
            }
            piece => (piece.map_or(0, |piece| piece.size), Vec::new()),
        }
    }

    /// The end of a finished log of this size, whether it has been shipped or not.
    pub async fn last_output(&self, size: u64) -> Option<String> {
        let from = size.saturating_sub(LAST_OUTPUT_BYTES as u64);
        let piece = blocking(self.folder, move |it| it.read_log(from, LAST_OUTPUT_BYTES)).await;
        Some(String::from_utf8_lossy(&piece.ok()?.data).into_owned())
    }

    /// `None` if the log cannot be read, or no master wants it.
    async fn unshipped(&self, limit: usize) -> Option<LogPiece> {
        let from = self.first_unshipped()?;
        if let Some(end) = self.end.get().filter(|end| end.offset <= from) {
            let offset = from.min(end.size);
            let rest = end.data.get((offset - end.offset) as usize..).unwrap_or_default();
            if offset + rest.len() as u64 == end.size {
                return Some(LogPiece { offset, data: rest.to_vec(), size: end.size });
            }
        }
        blocking(self.folder, move |folder| folder.read_log(from, limit)).await.ok()
    }

    /// `None` if no master wants the log.
    fn first_unshipped(&self) -> Option<u64> {
        let received = self.runner.latest();
        // A failover may have lost log that was shipped, so a new link starts from what its orders
        // say is stored.
        let earlier = std::mem::replace(&mut *self.last_orders.lock().unwrap(), received.clone());
        if !received.has_same_link(&earlier) {
            self.shipped.store(0, Relaxed);
        }
        Some(received.orders.log_stored?.max(self.shipped.load(Relaxed)))
    }
}

/// Stores a piece of the attempt's log, waiting for a master if need be.
pub async fn append(runner: &Runner, offset: u64, bytes: &[u8]) {
    let mut backoff = Backoff::new(GATHER_TIME, Duration::from_secs(5));
    let mut has_warned = false;
    for (offset, data) in (offset..).step_by(CHUNK_BYTES).zip(bytes.chunks(CHUNK_BYTES)) {
        loop {
            let chunk = proto::LogChunk {
                attempt: runner.attempt.clone(),
                offset,
                data: data.to_vec(),
                incarnation: runner.worker.incarnation.clone(),
            };
            let call = async |mut client: crate::masters::Client| client.append_log(chunk).await;
            let Err(error) = runner.worker.masters.bulk(call).await else { break };
            if error.code() == Code::PermissionDenied || runner.latest().orders.log_stored.is_none()
            {
                return;
            }
            if !std::mem::replace(&mut has_warned, true) {
                runner.warn("cannot send the task's log to a master yet", error.message());
            }
            backoff.pause().await;
        }
    }
}
