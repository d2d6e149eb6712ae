//! What a master does in one transaction: apply a batch of events, and dispatch queued work.
//!
//! The algorithm reads and writes only through [`RunStorage`] and its subtraits, so masters run it
//! on PostgreSQL and the simulation runs the same code on a model.

mod apply;
mod budget;
mod candidates;
mod dispatch;
mod relatives;
mod shares;
mod storage;

use std::collections::BTreeSet;
use std::time::Duration;

pub use candidates::{DispatchCandidates, FetchLimits, Queue, QueuedWork, WorkerLoad};
pub use dispatch::{Dispatch, Placed};
pub use shares::{SlotsHeld, Turns};
pub use storage::{DispatchStorage, RelativesStorage, RunStorage};

use self::apply::apply;
use crate::id::RunId;
use crate::run::{Changes, Event};

/// A monotonic clock, by which the time for templates is shared out.
pub type Clock = fn() -> Duration;

/// Whether other runs wait for a batch, so that it must leave large runs out.
#[derive(Clone, Copy, PartialEq)]
pub enum Size {
    Bounded,
    Unbounded,
}

pub struct Applied {
    /// The runs whose events were applied. The events of the others must be submitted again.
    pub runs: BTreeSet<RunId>,
    /// The unapplied runs whose events are too much for any bounded batch.
    pub large: BTreeSet<RunId>,
    pub changes: Vec<(RunId, Changes)>,
}

/// Applies, in their order, the events of those runs that can be locked and that fit the batch.
pub async fn apply_events<S: RelativesStorage>(
    storage: &mut S,
    mut events: Vec<(RunId, &Event)>,
    size: Size,
    clock: Clock,
) -> Result<Applied, S::Error> {
    storage.lock(&runs_of(&events)).await?;
    events.retain(|(run, _)| storage.run(*run).is_some());
    let (mut large, cost_limit) = match size {
        Size::Bounded => (budget::trim(storage, &mut events), Some(budget::UNFORESEEN_TASKS_LIMIT)),
        Size::Unbounded => (BTreeSet::new(), None),
    };
    let later = relatives::load(storage, &events).await?;
    events.retain(|(run, _)| !later.contains(run));

    let mut runs = runs_of(&events);
    let events = events.into_iter().map(|(run, event)| (run, event.clone())).collect();
    let mut changes = apply(storage, events, cost_limit, clock).await?;
    large.extend(runs.extract_if(.., |&run| storage.run(run).is_none()));
    changes.retain(|(run, _)| !large.contains(run));
    Ok(Applied { runs, large, changes })
}

fn runs_of<E>(events: &[(RunId, E)]) -> BTreeSet<RunId> {
    events.iter().map(|(run, _)| *run).collect()
}
