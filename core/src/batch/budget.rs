//! How much one batch takes on. Every other run waits for it.
//!
//! Most events cost little. Those that go through a run's tasks cost one step of that, and a repair
//! reads the whole run.

use std::collections::BTreeSet;

use super::RunStorage;
use crate::id::RunId;
use crate::run::Event;

/// About a tenth of a second's work.
const TASKS_PER_BATCH: usize = 2000;
/// For one run whose events looked cheap, such as one that makes a list of 10,000 items.
pub const UNFORESEEN_TASKS_LIMIT: usize = 2 * TASKS_PER_BATCH;

/// Serves the events of locked runs in their order, and removes those of the runs that the batch has
/// no room for. Returns the runs that fit into no batch, and are committed beside the committer.
pub fn trim(storage: &mut impl RunStorage, events: &mut Vec<(RunId, &Event)>) -> BTreeSet<RunId> {
    let (mut counted, mut later, mut large) = (BTreeSet::new(), BTreeSet::new(), BTreeSet::new());
    let mut left = TASKS_PER_BATCH;
    for &(run, event) in events.iter() {
        let cost = storage.run(run).map_or(0, |run| run.cost_of(event));
        if cost == 0 || !counted.insert(run) {
            continue;
        }
        match left.checked_sub(cost) {
            Some(rest) => left = rest,
            None if cost > TASKS_PER_BATCH => _ = large.insert(run),
            None => _ = later.insert(run),
        }
    }
    events.retain(|(run, _)| !later.contains(run) && !large.contains(run));
    large
}
