//! Keeping receipts for attempts, and handing them in when a master asks.

use std::convert::Infallible;
use std::path::Path;
use std::sync::{Arc, Mutex};
use std::time::Duration;
use std::{fs, io};

use prost::Message;
use remora_proto::{Beat, HandIn, Receipt, Welcome, from_worker, receipt};
use tokio::time::{sleep, timeout};

use crate::journal::{Journal, Segment};
use crate::link::Control;
use crate::runner::Runner;
use crate::{Worker, blocking};

const MESSAGE_BYTES: usize = 128 << 10;
const PAUSE: Duration = Duration::from_millis(20);
/// How long to wait for attempts that were released just before the last link ended. Their receipts
/// are written as they are cleaned up.
const CLEANUP_TIMEOUT: Duration = Duration::from_secs(5);

pub struct Receipts {
    /// A copy of the journal's beat under its own lock, so that a slow disk delays no heartbeat.
    beat: Mutex<Beat>,
    journal: Mutex<Journal>,
}

impl Receipts {
    pub fn open(data_dir: &Path) -> io::Result<Self> {
        let boot = fs::read_to_string("/proc/sys/kernel/random/boot_id")?;
        let journal = Journal::open(data_dir, &boot);
        Ok(Self { beat: Mutex::new(journal.beat().clone()), journal: Mutex::new(journal) })
    }

    pub fn beat(&self) -> Beat {
        self.beat.lock().unwrap().clone()
    }

    pub fn record_beat(&self, beat: Beat) {
        // An older master acknowledges with no beat.
        if beat.number > 0 {
            *self.beat.lock().unwrap() = beat;
        }
    }

    fn append(&self, attempt: String, kind: receipt::Kind) -> io::Result<()> {
        let mut journal = self.journal.lock().unwrap();
        journal.set_beat(self.beat());
        journal.append(attempt, kind)
    }
}

impl Runner {
    pub async fn keep_receipt(&self, kind: Option<receipt::Kind>) {
        if let Some(kind) = kind {
            blocking(self, |runner| runner.write_receipt(kind)).await;
        }
    }

    /// Waits for the disk.
    pub fn write_receipt(&self, kind: receipt::Kind) {
        if let Err(error) = self.worker.receipts.append(self.attempt.clone(), kind) {
            self.warn("cannot write the attempt's receipt", error);
        }
    }
}

/// Begins a link: takes its beat, and sends the receipts that the master has asked for.
pub async fn hand_in(worker: &Arc<Worker>, control: &Control, welcome: &Welcome) -> Infallible {
    if let Some(beat) = welcome.beat.clone() {
        blocking(worker, |it| it.receipts.journal.lock().unwrap().begin_link(beat)).await;
    }
    let Some(from) = welcome.hand_in_from else { return std::future::pending().await };
    let cleared = async {
        while worker.runners.released() > 0 {
            sleep(PAUSE).await;
        }
    };
    _ = timeout(CLEANUP_TIMEOUT, cleared).await;

    let (segments, mut gap_until) =
        blocking(worker, move |it| it.receipts.journal.lock().unwrap().since(from)).await;
    let (mut receipts, mut bytes) = (Vec::new(), 0);
    let mut add = async |receipt: Receipt| {
        bytes += receipt.encoded_len();
        receipts.push(receipt);
        if bytes >= MESSAGE_BYTES {
            let receipts = std::mem::take(&mut receipts);
            send(control, HandIn { receipts, complete_after: None }).await;
            bytes = 0;
        }
    };
    for segment in segments {
        let read = blocking(&segment, Segment::read).await.unwrap_or_else(|error| {
            tracing::warn!("cannot read some of this worker's receipts: {error}");
            gap_until = u64::from(u32::MAX);
            Vec::new()
        });
        for receipt in read {
            let beat = receipt.beat.as_ref().map_or(0, |beat| beat.number);
            if let Some(receipt::Kind::Gap(_)) = receipt.kind {
                gap_until = gap_until.max(beat);
            } else if beat >= from {
                add(Receipt { beat: None, ..receipt }).await;
            }
        }
    }
    // Orders that came just before the link ended may not be in the journal yet.
    for (attempt, ticket) in worker.runners.tickets() {
        add(Receipt { attempt, kind: Some(receipt::Kind::Ticket(ticket)), ..Receipt::default() })
            .await;
    }
    send(control, HandIn { receipts, complete_after: Some(gap_until) }).await;
    std::future::pending().await
}

/// Waits for the queue to be empty, since heartbeats go through it too.
async fn send(control: &Control, message: HandIn) {
    while control.capacity() < control.max_capacity() {
        sleep(PAUSE).await;
    }
    _ = control.send(from_worker::Message::HandIn(message)).await;
}
