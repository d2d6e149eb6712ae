//! Another team's workflow, and the judge of who gets a slot.

use std::sync::Arc;

use remora_core::batch::{QueuedWork, WorkerLoad};
use remora_core::dispatch::Requirements;
use remora_core::id::{DEFAULT_NAMESPACE, RunId, WorkerId};
use remora_core::run::Event;
use remora_core::worker::Offer;
use remora_core::workflow::Workflow;

use crate::promises::Promise::P6;
use crate::world::World;

/// Of [`Scenario::night`](crate::scenario::Scenario::night). The other workflows are in the default one.
pub const OTHER_NAMESPACE: &str = "other";

impl World {
    pub fn namespace_of_workflow(&self, workflow: &Arc<Workflow>) -> &'static str {
        if Arc::ptr_eq(workflow, &self.scenario.night) {
            OTHER_NAMESPACE
        } else {
            DEFAULT_NAMESPACE
        }
    }

    pub fn namespace_of(&self, run: RunId) -> &'static str {
        self.namespace_of_workflow(self.workflow_of(run))
    }

    /// The worker and the namespace of each process that takes up a slot of these workers.
    pub fn slots_in_use(&self, workers: &[WorkerId]) -> Vec<(WorkerId, &'static str)> {
        let open = self.db.open.iter().map(|key| &self.db.attempts[key]);
        let held = open.filter(|it| workers.contains(&it.host) && !it.process.has_ended());
        held.map(|it| (it.host, self.namespace_of(self.ledger[&it.key].run))).collect()
    }

    /// No slot goes to a namespace that holds more than another, whose task it leaves waiting.
    /// `queued` is all that was queued before the `assignments`, which are not yet stored.
    pub fn judge_shares(
        &mut self,
        loads: &[WorkerLoad],
        mut queued: Vec<QueuedWork>,
        assignments: &[(RunId, Event)],
    ) {
        let rows = self.db.workers.values();
        let rows = rows.filter(|row| loads.iter().any(|load| Some(load.stream) == row.stream));
        let workers = Vec::from_iter(rows.map(|row| row.holder.worker));
        let hosts = self.scenario.hosts.clone();
        let offer = |worker| -> &Offer { &hosts[self.db.workers[&worker].host].offer };
        let mut holders = Vec::from_iter(self.slots_in_use(&workers).into_iter().map(|it| it.1));
        let mut wins = Vec::new();
        for (run, event) in assignments {
            let Event::Assign { task, placement } = event else { continue };
            let namespace = self.namespace_of(*run);
            let route = Requirements::new(namespace, self.scenario.task(task));
            // Where a task can use only some of the workers, only those count for it.
            if workers.iter().all(|&worker| offer(worker).serves(&route)) {
                let held = holders.iter().filter(|it| **it == namespace).count();
                wins.push((namespace, held, offer(placement.holder.worker)));
            }
            holders.push(namespace);
            queued.retain(|it| (it.run, &it.task) != (*run, task));
        }
        queued.retain(|it| it.key.is_none() && it.queue.pool.is_none());
        queued.retain(|it| self.db.runs[&it.run].head.starts_tasks());
        for (winner, held, offer) in wins {
            let routes = queued.iter().map(|it| &it.queue.route);
            for Requirements { namespace, .. } in routes.filter(|it| offer.serves(it)) {
                let own = holders.iter().filter(|it| *it == namespace).count();
                if namespace != winner {
                    self.reach("namespaces competed for a slot");
                }
                if namespace != winner && own < held {
                    let how = format!(
                        "{winner} held {held} slots and got one, and {namespace} waits with {own}"
                    );
                    self.breach(P6, how);
                }
            }
        }
    }
}
