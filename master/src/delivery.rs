//! Bringing workers' orders in line with the committed rows.
//!
//! Only the committer delivers, and from what it has just committed or read. So the orders on one
//! stream never go back in time, whichever master made the commits. One task makes the messages, in
//! the committer's order, while the database works on the next batch.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use remora_core::attempt::{Orders, ProcessOrder};
use remora_core::id::{AttemptId, WorkerId};
use remora_proto::to_worker::Message;
use remora_store::{AttemptSnapshot, Withheld, Writer};
use tokio::sync::mpsc;

use crate::links::{Link, SentOrders};
use crate::receipts::Seals;
use crate::refresh::Page;
use crate::{Master, wire};

/// Attempts as they were last committed. `None` for one that nobody has anything to do about.
type Latest = BTreeMap<AttemptId, Option<Box<AttemptSnapshot>>>;

/// What a commit can tell of an attempt that it has changed, to save reading it again.
pub enum ChangedAttempt {
    /// Nobody has anything left to do about it, not even to ship its log.
    Done,
    Snapshot(Box<AttemptSnapshot>),
    /// Its orders need rows that the commit has not read.
    Unread,
}

/// Deliveries that may wait for their messages to be made.
pub const QUEUE_LIMIT: usize = 2;

pub struct Delivery {
    links: Vec<Arc<Link>>,
    latest: Latest,
    withheld: Withheld,
    page: Option<Page>,
}

pub async fn run(master: Arc<Master>, mut deliveries: mpsc::Receiver<Delivery>) {
    while let Some(Delivery { links, mut latest, withheld, page }) = deliveries.recv().await {
        latest.retain(|id, _| !withheld.attempts.contains(id));
        // Once its worker has sent the receipts, a withheld link is marked stale and gets its orders.
        master.send_orders(&links, &latest, &withheld.workers);
        if let Some(page) = page {
            _ = page.delivered.send(withheld);
        }
    }
}

impl Master {
    /// Sends the orders for these attempts, for hinted ones and for a page of the stale links'.
    /// Returns whether they could be read.
    pub(crate) async fn deliver(
        &self,
        writer: &mut Writer,
        changed: BTreeMap<AttemptId, ChangedAttempt>,
    ) -> bool {
        let links = self.links.all();
        let mut unread = self.links.take_hinted();
        let page = self.links.page.lock().unwrap().take();
        if links.is_empty() {
            return true;
        }
        unread.extend(page.iter().flat_map(|page| &page.attempts));
        if let Ok(room) = self.stale_links.try_reserve()
            && let stale = self.links.take_stale()
            && !stale.all.is_empty()
        {
            room.send(stale);
        }
        let mut known = Latest::new();
        for (id, attempt) in changed {
            match attempt {
                ChangedAttempt::Done => _ = known.insert(id, None),
                ChangedAttempt::Snapshot(snapshot) => _ = known.insert(id, Some(snapshot)),
                ChangedAttempt::Unread => _ = unread.insert(id),
            }
        }
        // First, so that the next task does not wait for a read about others.
        if !known.is_empty() {
            let (links, withheld) = (links.clone(), Withheld::default());
            _ = self.deliveries.send(Delivery { links, latest: known, withheld, page: None }).await;
        }
        if unread.is_empty() && page.is_none() {
            return true;
        }

        let ids = Vec::from_iter(unread);
        let workers = Vec::from_iter(links.iter().map(|link| link.holder.worker));
        let reading = self.try_or_log("read orders", writer.snapshots(&workers, &ids));
        let Some((withheld, read)) = reading.await else {
            self.links.mark_stale();
            return false;
        };
        let mut latest = Latest::from_iter(ids.into_iter().map(|id| (id, None)));
        for (id, snapshot) in read {
            match snapshot {
                Ok(snapshot) => _ = latest.insert(id, Some(Box::new(snapshot))),
                // Keep the attempt's last orders: without any, the worker kills its process.
                Err(error) => {
                    latest.remove(&id);
                    self.log_error(&format!("read the orders of run {}", id.run), &error);
                }
            }
        }
        _ = self.deliveries.send(Delivery { links, latest, withheld, page }).await;
        true
    }

    fn send_orders(&self, links: &[Arc<Link>], latest: &Latest, except: &BTreeSet<WorkerId>) {
        let mut by_worker = BTreeMap::<WorkerId, Vec<_>>::new();
        for (&id, snapshot) in latest {
            let Some(AttemptSnapshot { attempt, .. }) = snapshot.as_deref() else { continue };
            for worker in attempt.watcher.iter().map(|it| it.worker).chain([attempt.host]) {
                by_worker.entry(worker).or_default().push(id);
            }
        }
        let seals = self.seals();
        for link in links.iter().filter(|link| !except.contains(&link.holder.worker)) {
            let own = by_worker.get(&link.holder.worker).map_or(&[][..], Vec::as_slice);
            link.send(self.changed_orders(link, own, latest, &seals));
        }
    }

    /// Looks at the attempts that name this worker, and at those that it holds orders for.
    fn changed_orders(
        &self,
        link: &Link,
        own: &[AttemptId],
        latest: &Latest,
        seals: &Seals,
    ) -> Vec<Message> {
        let mut sent_orders = link.sent_orders.lock().unwrap();
        let mut attempts: BTreeSet<_> = match sent_orders.len() < latest.len() {
            true => sent_orders.keys().filter(|id| latest.contains_key(id)).copied().collect(),
            false => latest.keys().filter(|id| sent_orders.contains_key(id)).copied().collect(),
        };
        attempts.extend(own);

        let mut messages = Vec::new();
        for id in attempts {
            let snapshot = latest[&id].as_deref();
            let orders = snapshot.map(|it| it.attempt.orders_for(&link.holder)).unwrap_or_default();
            let resolved = snapshot.and_then(|it| self.config.secret_keys.resolve(it));
            let has_changed = if orders == Orders::default() {
                sent_orders.remove(&id).is_some()
            } else {
                let now = Some(SentOrders { orders: orders.clone(), resolved: resolved.clone() });
                let is_new = sent_orders.get(&id) != Some(&now);
                sent_orders.insert(id, now);
                is_new
            };
            if has_changed {
                let needs_ticket = orders.process.is_some_and(|order| order != ProcessOrder::Keep);
                let ticket = snapshot.filter(|_| needs_ticket).map(|it| seals.ticket(it));
                let mut orders =
                    wire::orders(id, orders, snapshot, resolved.as_ref(), self.secret_keys());
                if let (Some(task), Some(snapshot), Some(exports)) =
                    (&mut orders.task, snapshot, &self.config.exports)
                {
                    // The task's own `env` comes first.
                    for (name, value) in exports.task_variables(snapshot) {
                        task.env.entry(name.to_owned()).or_insert(value);
                    }
                }
                orders.ticket = ticket.unwrap_or_default();
                messages.push(Message::Orders(orders));
            }
        }
        messages
    }
}
