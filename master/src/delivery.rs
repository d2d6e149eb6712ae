//! Bringing workers' orders in line with the committed rows.
//!
//! Only the committer delivers, and from what it has just committed or read. So the orders on one
//! stream never go back in time, whichever master made the commits.

use std::collections::{BTreeMap, BTreeSet};

use remora_core::attempt::{Orders, ProcessOrder};
use remora_core::id::{AttemptId, WorkerId};
use remora_proto::to_worker::Message;
use remora_store::{AttemptSnapshot, Withheld, Writer};

use crate::links::{Link, SentOrders};
use crate::{Master, wire};

/// What a commit can tell of an attempt that it has changed, to save reading it again.
pub enum ChangedAttempt {
    /// Nobody has anything left to do about it, not even to ship its log.
    Done,
    Snapshot(Box<AttemptSnapshot>),
    /// Its orders need rows that the commit has not read.
    Unread,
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
        let mut latest = BTreeMap::new();
        for (id, attempt) in changed {
            match attempt {
                ChangedAttempt::Done => _ = latest.insert(id, None),
                ChangedAttempt::Snapshot(snapshot) => _ = latest.insert(id, Some(*snapshot)),
                ChangedAttempt::Unread => _ = unread.insert(id),
            }
        }

        let mut withheld = Withheld::default();
        if !unread.is_empty() || page.is_some() {
            let ids = Vec::from_iter(unread);
            let reading = async {
                let workers = Vec::from_iter(links.iter().map(|link| link.holder.worker));
                withheld = self.store.recovery().withheld(&workers, &ids).await?;
                writer.snapshots(&ids).await
            };
            let Some(read) = self.try_or_log("read orders", reading).await else {
                self.links.mark_stale();
                return false;
            };
            latest.extend(ids.into_iter().map(|id| (id, None)));
            for (id, snapshot) in read {
                match snapshot {
                    Ok(snapshot) => _ = latest.insert(id, Some(snapshot)),
                    // Keep the attempt's last orders: without any, the worker kills its process.
                    Err(error) => {
                        latest.remove(&id);
                        self.log_error(&format!("read the orders of run {}", id.run), &error);
                    }
                }
            }
        }

        latest.retain(|id, _| !withheld.attempts.contains(id));

        let mut by_worker = BTreeMap::<WorkerId, Vec<_>>::new();
        for (&id, snapshot) in &latest {
            let Some(AttemptSnapshot { attempt, .. }) = snapshot else { continue };
            for worker in attempt.watcher.iter().map(|it| it.worker).chain([attempt.host]) {
                by_worker.entry(worker).or_default().push(id);
            }
        }
        // Once its worker has sent the receipts, such a link is marked stale and gets its orders.
        for link in links.iter().filter(|link| !withheld.workers.contains(&link.holder.worker)) {
            let own = by_worker.get(&link.holder.worker).map_or(&[][..], Vec::as_slice);
            link.send(self.changed_orders(link, own, &latest));
        }
        if let Some(page) = page {
            _ = page.delivered.send(withheld);
        }
        true
    }

    /// Looks at the attempts that name this worker, and at those that it holds orders for.
    fn changed_orders(
        &self,
        link: &Link,
        own: &[AttemptId],
        latest: &BTreeMap<AttemptId, Option<AttemptSnapshot>>,
    ) -> Vec<Message> {
        let mut sent_orders = link.sent_orders.lock().unwrap();
        let mut attempts: BTreeSet<_> = match sent_orders.len() < latest.len() {
            true => sent_orders.keys().filter(|id| latest.contains_key(id)).copied().collect(),
            false => latest.keys().filter(|id| sent_orders.contains_key(id)).copied().collect(),
        };
        attempts.extend(own);

        let mut messages = Vec::new();
        for id in attempts {
            let snapshot = latest[&id].as_ref();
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
                let ticket = snapshot.filter(|_| needs_ticket).map(|it| self.seals().ticket(it));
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
