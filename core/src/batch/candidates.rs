//! What dispatch has to match: workers with room, and work that waits for them.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::Timestamp;
use crate::dispatch::Requirements;
use crate::id::{Key, RunId, StreamId};

#[derive(Deserialize)]
pub struct DispatchCandidates {
    pub loads: Vec<WorkerLoad>,
    /// The attempts that need a watcher, and then the tasks, by priority and by age.
    pub queued: Vec<QueuedWork>,
}

/// How busy a worker that takes work is.
#[derive(Debug, Deserialize)]
pub struct WorkerLoad {
    pub stream: StreamId,
    pub processes: u32,
    pub inquiries: u32,
}

/// Work that waits for a worker.
#[derive(Clone, Debug, Deserialize)]
pub struct QueuedWork {
    pub run: RunId,
    pub queue: Queue,
    pub task: String,
    /// The attempt that needs a watcher. Without one, the task needs a slot.
    pub key: Option<Key>,
    pub rank: Option<i32>,
    /// When the task was queued.
    pub since: Option<Timestamp>,
}

/// Each pool has queues of its own, so a full one holds up no other work.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Queue {
    #[serde(flatten)]
    pub route: Requirements,
    /// As `NAMESPACE/NAME`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub pool: Option<String>,
}

/// How much to fetch from the front of each queue.
#[derive(Clone, PartialEq)]
pub struct FetchLimits {
    /// Tasks, for a queue that `by_queue` lacks.
    pub default: usize,
    /// Lowers `default` to this many tasks for each free slot, so that a busy fleet reads few rows.
    pub per_slot: usize,
    pub by_queue: BTreeMap<Queue, usize>,
    /// Attempts that need a watcher. They take no slot, so nothing else limits them.
    pub unwatched: usize,
}
