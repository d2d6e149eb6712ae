//! Sharing slots fairly between namespaces.
//!
//! When more tasks are queued than slots are free, the next slot goes to the namespace that holds the
//! fewest. Only the slots that its next task could use count, so workers of its own do not cost it
//! its share of the common ones. Namespaces that hold equally many take turns. Priority and age order
//! only the tasks of one namespace, so no team can raise its share by what it writes in its files.
//!
//! Each master shares out the slots of its own workers, and needs no word with the others.

use std::collections::{BTreeMap, BTreeSet, VecDeque};

use serde::Deserialize;

use super::QueuedWork;
use crate::dispatch::{Load, Requirements};
use crate::id::WorkerId;

/// Far more kinds of task than a cluster has. Past it, all start level again.
const TURNS_LIMIT: usize = 4096;

/// The slots that one namespace's processes take up on one worker.
#[derive(Debug, Deserialize)]
pub struct SlotsHeld {
    pub worker: WorkerId,
    pub namespace: String,
    pub slots: u32,
}

/// When each kind of task last got a slot from this master. Losing it costs a namespace one turn.
#[derive(Default)]
pub struct Turns {
    last: BTreeMap<Requirements, u64>,
    count: u64,
}

impl Turns {
    pub(super) fn record(&mut self, route: &Requirements) {
        self.count += 1;
        if let Some(last) = self.last.get_mut(route) {
            return *last = self.count;
        }
        if self.last.len() == TURNS_LIMIT {
            self.last.clear();
        }
        self.last.insert(route.clone(), self.count);
    }
}

/// A claim to the next slot. The lowest wins.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Claim {
    slots_held: u32,
    last_turn: u64,
}

/// Whether the order in which these tasks are placed could decide between namespaces.
pub(super) fn is_contested(queued: &[QueuedWork], workers: &[Load]) -> bool {
    let routes = || queued.iter().filter(|it| it.key.is_none()).map(|it| &it.queue.route);
    let Some(first) = routes().next() else { return false };
    if routes().all(|route| route.namespace == first.namespace) {
        return false;
    }
    let tasks = routes().count();
    BTreeSet::from_iter(routes()).into_iter().any(|route| {
        let serving = workers.iter().filter(|load| load.offer.serves(route));
        (1..tasks).contains(&serving.map(|load| load.free_slots() as usize).sum())
    })
}

/// Offers each of `queued` to `place`, in the fair order. `place` returns the worker whose slot the
/// task has got, if any. `queued` is sorted by priority and age.
pub(super) fn share_out<'a>(
    queued: Vec<QueuedWork>,
    workers: &[Load<'a>],
    held: &[SlotsHeld],
    turns: &Turns,
    mut place: impl FnMut(QueuedWork) -> Option<Load<'a>>,
) {
    let offers: BTreeMap<_, _> = workers.iter().map(|it| (it.holder.worker, it.offer)).collect();
    let mut claims = BTreeMap::new();
    let mut by_namespace = BTreeMap::<_, VecDeque<_>>::new();
    for (position, work) in queued.into_iter().enumerate() {
        let route = &work.queue.route;
        if work.key.is_some() {
            // A watcher takes no slot.
            place(work);
            continue;
        }
        claims.entry(route.clone()).or_insert_with(|| {
            let own = held.iter().filter(|it| it.namespace == route.namespace);
            let usable = own.filter(|it| offers.get(&it.worker).is_some_and(|it| it.serves(route)));
            let last_turn = turns.last.get(route).copied().unwrap_or(0);
            Claim { slots_held: usable.map(|it| it.slots).sum(), last_turn }
        });
        by_namespace.entry(route.namespace.clone()).or_default().push_back((position, work));
    }
    for turn in turns.count + 1.. {
        let fronts = by_namespace.values_mut().filter(|tasks| !tasks.is_empty());
        let next = fronts.min_by_key(|tasks| (claims[&tasks[0].1.queue.route], tasks[0].0));
        let Some((_, work)) = next.and_then(VecDeque::pop_front) else { return };
        let route = work.queue.route.clone();
        let Some(Load { offer, .. }) = place(work) else { continue };
        for (own, claim) in claims.iter_mut().filter(|it| it.0.namespace == route.namespace) {
            claim.slots_held += u32::from(offer.serves(own));
            if *own == route {
                claim.last_turn = turn;
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::attempt::tests::worker;
    use crate::dispatch::place_process;
    use crate::worker::Offer;

    fn offer(slots: u32, label: Option<&str>) -> Offer {
        let labels = label.map(|it| (it.to_owned(), "yes".to_owned())).into_iter().collect();
        Offer { slots, labels, plugins: ["shell".to_owned()].into(), ..Offer::default() }
    }

    /// Each task is its namespace's letter, with the label that it needs after that.
    fn queued(tasks: &[&str]) -> Vec<QueuedWork> {
        let work = |task: &&str| {
            let (namespace, label) = task.split_at(1);
            let labels = if label.is_empty() { json!({}) } else { json!({label: "yes"}) };
            let queue = json!({"namespace": namespace, "plugin": "shell", "labels": labels});
            serde_json::from_value(json!({"run": 1, "task": task, "queue": queue})).unwrap()
        };
        tasks.iter().map(work).collect()
    }

    /// Each worker comes with one letter for each slot that a namespace holds on it.
    fn winners(workers: &[(Offer, &str)], tasks: &[&str], turns: &mut Turns) -> String {
        let holders = Vec::from_iter((0..workers.len() as u8).map(worker));
        let (mut loads, mut held) = (Vec::new(), Vec::new());
        for (holder, (offer, taken)) in holders.iter().zip(workers) {
            loads.push(Load { holder, offer, processes: taken.len() as u32, inquiries: 0 });
            let slot =
                |it: char| SlotsHeld { worker: holder.worker, namespace: it.into(), slots: 1 };
            held.extend(taken.chars().map(slot));
        }
        assert!(is_contested(&queued(tasks), &loads));
        let mut placed = Vec::new();
        share_out(queued(tasks), &loads.clone(), &held, turns, |work| {
            place_process(&mut loads, &work.queue.route).inspect(|_| placed.push(work))
        });
        placed.iter().for_each(|work| turns.record(&work.queue.route));
        Vec::from_iter(placed.into_iter().map(|work| work.task)).join(" ")
    }

    #[test]
    fn free_slots_go_to_the_namespaces_that_hold_the_fewest_whatever_is_first_in_the_queue() {
        let tasks = ["a", "a", "a", "a", "b", "b", "b", "c"];
        let of =
            |slots, taken| winners(&[(offer(slots, None), taken)], &tasks, &mut Turns::default());
        assert_eq!(of(4, ""), "a b c a");
        assert_eq!(of(5, "aab"), "c b");
        // What nobody else wants is not left idle.
        assert_eq!(of(10, "aaaa"), "b c b b a a");
    }

    #[test]
    fn namespaces_take_turns_at_a_single_slot() {
        let mut turns = Turns::default();
        let order =
            [(); 6].map(|()| winners(&[(offer(1, None), "")], &["a", "b", "c"], &mut turns));
        assert_eq!(order, ["a", "b", "c", "a", "b", "c"]);
    }

    #[test]
    fn slots_that_a_task_could_not_use_do_not_count_against_it() {
        let workers = [(offer(4, None), "aaaa"), (offer(2, Some("gpu")), "b")];
        assert_eq!(winners(&workers, &["bgpu", "agpu"], &mut Turns::default()), "agpu");
        // A task that finds no slot does not cost its namespace the turn.
        let workers = [(offer(2, None), "b"), (offer(1, Some("gpu")), "b")];
        assert_eq!(winners(&workers, &["b", "agpu", "a"], &mut Turns::default()), "a");
    }
}
