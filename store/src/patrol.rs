//! The events that follow from stored rows alone. Whatever a master was about to do when it
//! died, the next patrol finds it here.

use std::collections::BTreeSet;
use std::time::Duration;

use remora_core::admission::AdmissionQueue;
use remora_core::attempt;
use remora_core::id::{BackfillId, Incarnation, Key, RunId};
use remora_core::run::{Actor, Amendment, Command, ControlEvent, Event, RunState, Verb};
use remora_core::worker::Departure;
use remora_core::workflow::{Outputs, Params};
use serde::Deserialize;

use crate::versions::VersionId;
use crate::{Result, Store, admission};

pub struct Patrol {
    pub events: Vec<(RunId, Event)>,
    /// The runs to leave alone for now.
    pub set_aside: BTreeSet<RunId>,
    pub next_deadline_in: Option<Duration>,
}

#[derive(Deserialize)]
struct Row {
    findings: Vec<(RunId, Finding)>,
    set_aside: BTreeSet<RunId>,
    with_queued_runs: Vec<i64>,
    next_deadline_in_ms: Option<u64>,
}

/// A row of `findings` in `patrol.sql`.
#[derive(Deserialize)]
#[serde(rename_all = "snake_case")]
enum Finding {
    RunDue(()),
    BackfillCancelled {
        backfill: BackfillId,
        by: String,
        generation: u32,
    },
    /// The parent's task is at a later attempt than the one that called this sub-workflow.
    RetriedByParent {
        attempt: u32,
        latest: Option<Latest>,
    },
    /// The parent's task is stopping, so this sub-workflow must stop too.
    CancelledByParent {
        attempt: u32,
    },
    /// The parent has been paused or resumed, and this sub-workflow has not heard of it.
    PausedByParent {
        is_paused: bool,
    },
    /// The end of the sub-workflow that `task` waits for.
    ChildEnded {
        task: String,
        attempt: u32,
        state: RunState,
        reason: Option<String>,
        outputs: Outputs,
        is_final: bool,
    },
    Replaced {
        by: RunId,
        generation: u32,
    },
    TaskDue {
        task: String,
    },
    Postponed {
        tasks: BTreeSet<String>,
    },
    AttemptDue {
        key: Key,
    },
    HolderGone {
        key: Key,
        incarnation: Incarnation,
        departure: Departure,
    },
    WatcherDraining {
        key: Key,
        incarnation: Incarnation,
    },
    HostBack {
        key: Key,
        incarnation: Incarnation,
    },
    HostDead {
        key: Key,
    },
}

/// The version that a sub-workflow is to move to, and the parameters that its parent gives it.
#[derive(Deserialize)]
struct Latest {
    #[serde(flatten)]
    version: VersionId,
    params: Params,
}

impl From<Finding> for Event {
    fn from(finding: Finding) -> Self {
        let cancel = |actor, generation| Command::new(actor, generation, Verb::Cancel).into();
        let (key, event) = match finding {
            Finding::RunDue(()) => return Self::Expire,
            Finding::BackfillCancelled { backfill, by, generation } => {
                return cancel(Actor::Backfill { id: backfill, cancelled_by: by }, generation);
            }
            Finding::RetriedByParent { attempt, .. } => {
                return Self::RetryFromParent { attempt, amendment: Amendment::default() };
            }
            Finding::CancelledByParent { attempt } => return Self::CancelFromParent { attempt },
            Finding::PausedByParent { is_paused } => return Self::PauseFromParent { is_paused },
            Finding::ChildEnded { task, attempt, state, reason, outputs, is_final } => {
                let event = ControlEvent::ChildEnded { state, reason, outputs, is_final };
                return Self::Control { task, attempt, event };
            }
            Finding::Replaced { by, generation } => {
                return cancel(Actor::NewerRun { run: by }, generation);
            }
            Finding::TaskDue { task } => return Self::Wake { task },
            Finding::Postponed { tasks } => {
                return Self::Continue { tasks: Vec::from_iter(tasks) };
            }
            Finding::AttemptDue { key } => (key, attempt::Event::Wake),
            Finding::HolderGone { key, incarnation, departure } => {
                (key, attempt::Event::HolderGone { incarnation, departure })
            }
            Finding::WatcherDraining { key, incarnation } => {
                (key, attempt::Event::HandOver(incarnation))
            }
            Finding::HostBack { key, incarnation } => (key, attempt::Event::HostBack(incarnation)),
            Finding::HostDead { key } => (key, attempt::Event::HostDeclaredDead),
        };
        Self::Attempt { key, event }
    }
}

impl Store {
    async fn event_of(&self, finding: Finding) -> Result<Event> {
        let Finding::RetriedByParent { attempt, latest: Some(Latest { version, params }) } =
            finding
        else {
            return Ok(finding.into());
        };
        let mut db = self.pool().acquire().await?;
        let version = Some(self.version_cache.get(&mut db, version).await?.for_amendment());
        let amendment = Amendment { version, params, follows_latest: true, ..Amendment::default() };
        Ok(Event::RetryFromParent { attempt, amendment })
    }

    /// At most `limit` events of each kind.
    pub async fn patrol(&self, limit: u16) -> Result<Patrol> {
        let row: Row = rows!("{patrol.sql}", limit).one(&self.pool()).await?;
        let workflows = admission::live_runs(&self.pool(), row.with_queued_runs, None).await?;
        let admissible = workflows.iter().flat_map(AdmissionQueue::admissible).take(limit.into());
        let mut findings = Vec::new();
        for (run, finding) in row.findings {
            findings.push((run, self.event_of(finding).await?));
        }
        Ok(Patrol {
            events: findings.into_iter().chain(admissible.map(|run| (run, Event::Admit))).collect(),
            set_aside: row.set_aside,
            next_deadline_in: row.next_deadline_in_ms.map(Duration::from_millis),
        })
    }
}
