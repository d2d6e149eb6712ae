//! The tasks that hold the slots of a pool or a worker.

use std::collections::BTreeMap;

use remora_core::id::TaskId;

use super::frame::Frame;
use crate::prelude::*;

/// A row of a list shows this many, and links to the rest.
const SHOWN_IN_ROW: usize = 5;
pub const HOLDERS_PER_PAGE: usize = 200;

pub struct Holders {
    pub shown: Vec<SlotHolder>,
    pub count: usize,
}

impl Holders {
    /// Looks up the workflows for all rows at once.
    pub async fn of_each<Row: Ord>(
        api: &Api,
        tasks: BTreeMap<Row, Vec<TaskId>>,
    ) -> Result<BTreeMap<Row, Self>> {
        let firsts = tasks.values().flat_map(|tasks| tasks.iter().take(SHOWN_IN_ROW));
        let found = api.store.resources().slot_holders(&Vec::from_iter(firsts.cloned())).await?;
        let workflows = BTreeMap::from_iter(found.into_iter().map(|it| (it.run, it.workflow)));
        let holder = |TaskId { run, task }| {
            Some(SlotHolder { workflow: workflows.get(&run)?.clone(), run, task })
        };
        let rows = tasks.into_iter().map(|(row, tasks)| {
            let count = tasks.len();
            let shown = tasks.into_iter().take(SHOWN_IN_ROW).filter_map(holder).collect();
            (row, Self { shown, count })
        });
        Ok(rows.collect())
    }
}

/// Where the page of holders begins. Tasks end, so the address may point past the last.
pub fn skipped(frame: &Frame, count: usize) -> usize {
    frame.given("skip").and_then(|it| it.parse().ok()).filter(|it| *it < count).unwrap_or(0)
}
