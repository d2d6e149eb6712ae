//! Which of a connection's waiting alerts make its next message, and when that may go.
//!
//! The first few messages of an event go at once. After those, pauses grow, and all the alerts of that
//! event which have gathered in a pause are folded into one message. So a storm makes few messages,
//! and every alert is in one of them.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::Event;
use crate::Timestamp;

/// The most alerts that one message stands for, and so the most that a plan needs to see.
pub const FOLD_LIMIT: usize = 500;

/// The seconds from an event's last message to its next, by how many it has had within `MEMORY`.
const PAUSES: [u64; 7] = [0, 0, 0, 15, 60, 120, 300];
const MEMORY: Duration = Duration::from_secs(60 * 60);
/// The longest that a storm delays an alert whose cause no recent message has named.
const PAUSE_FOR_NEW_CAUSE: Duration = Duration::from_secs(30);
const KEPT_MESSAGES: usize = 50;
const KEPT_CAUSES: usize = 20;
/// At least as many as any [`RateLimit`] allows.
const KEPT_REQUESTS: usize = 150;

#[derive(Clone, Debug)]
pub struct Waiting {
    pub id: i64,
    pub event: Event,
    /// What the alert is about, such as a workflow or a worker.
    pub subject: String,
    /// The alert says that its subject is down, and so contradicts an earlier `recovered`.
    pub is_outage: bool,
    /// See [`cause`].
    pub cause: String,
    /// Set after a try that has failed.
    pub retry_at: Option<Timestamp>,
    /// The recipients whom earlier tries have reached. Only alerts that agree in this are folded.
    pub reached: BTreeSet<String>,
}

/// A service takes this many `requests` in any period of this many `seconds`.
#[derive(Clone, Copy, Debug)]
pub struct RateLimit {
    pub requests: usize,
    pub seconds: u64,
}

#[derive(Clone, Copy, Debug)]
pub struct Policy {
    pub folds: bool,
    pub rate_limits: &'static [RateLimit],
}

#[derive(Debug, PartialEq)]
pub enum Plan {
    Send {
        alerts: Vec<i64>,
        /// The waiting `recovered` alerts that this message makes untrue. They are not sent.
        overtaken: Vec<i64>,
    },
    Hold {
        until: Timestamp,
    },
}

/// What a connection has been sent lately, oldest first.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Pace {
    requests: Vec<Timestamp>,
    messages: Vec<SentMessage>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
struct SentMessage {
    at: Timestamp,
    event: Event,
    causes: BTreeSet<String>,
}

/// What reasons with one cause tend to share: their first words, without IDs, dates and counts.
pub fn cause(reason: &str) -> String {
    let words = reason.split_whitespace().filter(|word| !word.contains(char::is_numeric));
    Vec::from_iter(words.take(5)).join(" ").chars().take(60).collect()
}

impl Pace {
    /// `waiting` is in the order of IDs. Returns `None` only if it is empty.
    pub fn plan(&self, waiting: &[Waiting], policy: Policy, now: Timestamp) -> Option<Plan> {
        let (mut groups, mut in_trouble) = (BTreeMap::<_, Vec<_>>::new(), BTreeSet::new());
        for alert in waiting {
            if alert.event != Event::Recovered {
                in_trouble.insert(&alert.subject);
            } else if in_trouble.contains(&alert.subject) {
                // The news of a recovery must not arrive before that of the failure.
                continue;
            }
            let alone = (!policy.folds).then_some(alert.id);
            groups.entry((alert.event, &alert.reached, alone)).or_default().push(alert);
        }
        // Holding a full queue would gain nothing, and would hide the alerts behind it.
        let may_pause = policy.folds && waiting.len() < FOLD_LIMIT;
        let earliest = self.next_request_at(policy.rate_limits).map_or(now, |at| at.max(now));
        let timed = groups.into_values().map(|group| {
            let retry_at = group.iter().map(|alert| alert.retry_at).min().flatten();
            let pause_ends = self.pause_ends(&group, now).filter(|_| may_pause);
            (retry_at.max(pause_ends).map_or(earliest, |at| at.max(earliest)), group)
        });
        let (until, group) = timed.min_by_key(|(at, group)| (*at, group[0].id))?;
        if until > now {
            return Some(Plan::Hold { until });
        }
        let is_overtaken = |old: &&Waiting| {
            old.event == Event::Recovered
                && group
                    .iter()
                    .any(|it| it.is_outage && it.subject == old.subject && it.id > old.id)
        };
        let overtaken = waiting.iter().filter(is_overtaken).map(|alert| alert.id).collect();
        Some(Plan::Send { alerts: group.iter().map(|alert| alert.id).collect(), overtaken })
    }

    fn pause_ends(&self, group: &[&Waiting], now: Timestamp) -> Option<Timestamp> {
        let is_recent = |it: &&SentMessage| it.event == group[0].event && it.at + MEMORY > now;
        let recent = Vec::from_iter(self.messages.iter().filter(is_recent));
        let mut pause = Duration::from_secs(PAUSES[recent.len().min(PAUSES.len() - 1)]);
        if !group.iter().all(|alert| recent.iter().any(|it| it.causes.contains(&alert.cause))) {
            pause = pause.min(PAUSE_FOR_NEW_CAUSE);
        }
        Some(recent.last().filter(|_| !pause.is_zero())?.at + pause)
    }

    fn next_request_at(&self, limits: &[RateLimit]) -> Option<Timestamp> {
        let free_at = |limit: &RateLimit| {
            let oldest = self.requests.iter().rev().nth(limit.requests - 1)?;
            Some(*oldest + Duration::from_secs(limit.seconds))
        };
        limits.iter().filter_map(free_at).max()
    }

    /// Notes a try that has ended. Services count those that fail too.
    pub fn note_request(&mut self, at: Timestamp) {
        push_bounded(&mut self.requests, at, KEPT_REQUESTS);
    }

    /// Notes that a message with these alerts has arrived.
    pub fn note_message(&mut self, alerts: &[&Waiting], at: Timestamp) {
        let Some(first) = alerts.first() else { return };
        let causes = BTreeSet::from_iter(alerts.iter().map(|alert| &alert.cause));
        let causes = causes.into_iter().take(KEPT_CAUSES).cloned().collect();
        let message = SentMessage { at, event: first.event, causes };
        push_bounded(&mut self.messages, message, KEPT_MESSAGES);
    }
}

fn push_bounded<T>(list: &mut Vec<T>, item: T, limit: usize) {
    list.push(item);
    list.drain(..list.len().saturating_sub(limit));
}

#[cfg(test)]
mod tests {
    use super::*;

    const FOLDING: Policy = Policy { folds: true, rate_limits: &[] };

    fn at(second: u64) -> Timestamp {
        Timestamp::UNIX_EPOCH + Duration::from_secs(second)
    }

    fn alert(id: u64, event: Event, subject: &str, reason: &str) -> Waiting {
        Waiting {
            id: id as i64,
            event,
            subject: subject.to_owned(),
            is_outage: event == Event::Failed,
            cause: cause(reason),
            retry_at: None,
            reached: BTreeSet::new(),
        }
    }

    /// Each alert is raised in the second that is its ID. Returns each message's second and alerts.
    fn deliver(raised: &[Waiting], policy: Policy) -> Vec<(u64, Vec<i64>)> {
        let (mut pace, mut waiting, mut messages) = (Pace::default(), Vec::new(), Vec::new());
        for second in 0..5000 {
            waiting.extend(raised.iter().filter(|it| it.id == second as i64).cloned());
            while let Some(Plan::Send { alerts, overtaken }) =
                pace.plan(&waiting, policy, at(second))
            {
                let sent = Vec::from_iter(waiting.iter().filter(|it| alerts.contains(&it.id)));
                pace.note_request(at(second));
                pace.note_message(&sent, at(second));
                waiting.retain(|it| !alerts.contains(&it.id) && !overtaken.contains(&it.id));
                messages.push((second, alerts));
            }
        }
        assert!(waiting.is_empty(), "{waiting:?}");
        messages
    }

    fn storm(every: u64) -> Vec<Waiting> {
        let reason = |n| format!("connection {n} to the database was refused");
        Vec::from_iter(
            (0..100).map(|n| alert(n * every, Event::Failed, &n.to_string(), &reason(n))),
        )
    }

    #[test]
    fn a_hundred_failures_make_a_few_messages_with_the_first_at_once_and_none_lost() {
        for (every, most) in [(1, 6), (6, 8)] {
            let messages = deliver(&storm(every), FOLDING);
            assert_eq!(messages[0], (0, vec![0]));
            assert!(messages.len() <= most, "{messages:?}");
            let told = Vec::from_iter(messages.into_iter().flat_map(|(_, alerts)| alerts));
            assert_eq!(told, Vec::from_iter(storm(every).iter().map(|alert| alert.id)));
        }
    }

    #[test]
    fn a_storm_holds_up_no_other_event_and_another_cause_only_briefly() {
        let mut raised = storm(6);
        raised.push(alert(241, Event::Late, "a", "it was due"));
        raised.push(alert(211, Event::Failed, "b", "the checksum differs"));
        raised.push(alert(4999, Event::Failed, "c", "connection to the database was refused"));
        let messages = deliver(&raised, FOLDING);
        let second_of = |id| messages.iter().find(|(_, alerts)| alerts.contains(&id)).unwrap().0;
        assert_eq!([241, 4999].map(second_of), [241, 4999]);
        assert!(second_of(211) <= 241, "{messages:?}");
    }

    #[test]
    fn the_last_word_on_a_subject_is_the_true_one() {
        let events = [Event::Failed, Event::Recovered];
        for count in 1..40 {
            let flaps = (0..count).map(|n| alert(n, events[n as usize % 2], "job", "it failed"));
            let messages = deliver(&Vec::from_iter(flaps), FOLDING);
            let last = messages.last().unwrap().1.last().unwrap();
            assert_eq!(*last, count as i64 - 1, "{messages:?}");
            let failures = messages.iter().flat_map(|it| &it.1).filter(|id| *id % 2 == 0);
            assert_eq!(failures.count() as u64, count.div_ceil(2));
        }
    }

    #[test]
    fn a_rate_limit_holds_in_every_window_also_without_folding() {
        let rate_limits = &[RateLimit { requests: 20, seconds: 60 }];
        let messages = deliver(&storm(1), Policy { folds: false, rate_limits });
        assert_eq!(messages.len(), 100);
        assert!(messages.windows(21).all(|run| run[20].0 - run[0].0 >= 60), "{messages:?}");
    }

    #[test]
    fn a_failed_try_holds_back_its_own_alerts_and_their_recovery() {
        let failed = Waiting { retry_at: Some(at(9)), ..alert(1, Event::Failed, "a", "") };
        let mut waiting = vec![failed, alert(2, Event::Recovered, "a", "")];
        let plan = |waiting: &[Waiting]| Pace::default().plan(waiting, FOLDING, at(5)).unwrap();
        assert_eq!(plan(&waiting), Plan::Hold { until: at(9) });
        waiting.push(alert(3, Event::Late, "b", ""));
        assert_eq!(plan(&waiting), Plan::Send { alerts: vec![3], overtaken: Vec::new() });
    }
}
