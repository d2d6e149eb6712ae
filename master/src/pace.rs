//! When the committer waits for more reports to share a commit.
//!
//! A commit costs the database about as much for one task as for eight. While short tasks work off a long
//! queue, their ends come one by one, and each would get a commit of its own. A task that has stood in
//! that queue loses little by a few more milliseconds. Any other event ends the wait, so an edge
//! whose task has found a free slot never waits.

use std::collections::BTreeMap;
use std::time::Duration;

use remora_core::id::AttemptId;
use remora_core::run::Event;
use tokio::sync::mpsc;
use tokio::time::{Instant, timeout_at};

use crate::committer::{BATCH_LIMIT, Submission};

/// A task that has waited this long for a slot is part of a backlog.
pub const LONG_QUEUED: Duration = Duration::from_millis(100);
/// An attempt that has run for this long is not expected to end at any moment.
const SHORT_ATTEMPT: Duration = Duration::from_millis(100);
const LONGEST_WAIT: Duration = Duration::from_millis(10);
/// More reports than this would save little, and leave their slots empty for longer.
const ENOUGH_REPORTS: usize = 16;

#[derive(Default)]
pub struct Pace {
    /// The attempts that have just come out of a backlog, and when.
    expected: BTreeMap<AttemptId, Instant>,
}

impl Pace {
    pub fn note_commit<'a>(
        &mut self,
        changed: impl Iterator<Item = &'a AttemptId>,
        from_backlog: &[AttemptId],
    ) {
        changed.for_each(|id| _ = self.expected.remove(id));
        let now = Instant::now();
        self.expected.extend(from_backlog.iter().map(|&id| (id, now)));
    }

    /// Adds to `batch` what arrives for as long as waiting is worth it.
    pub async fn gather(
        &mut self,
        inbox: &mut mpsc::Receiver<Submission>,
        batch: &mut Vec<Submission>,
    ) {
        let now = Instant::now();
        self.expected.retain(|_, since| now - *since < SHORT_ATTEMPT);
        while self.is_worth_waiting(batch.iter().map(attempt_of)) {
            let arrival = timeout_at(now + LONGEST_WAIT, inbox.recv_many(batch, BATCH_LIMIT));
            if !matches!(arrival.await, Ok(1..)) {
                return;
            }
        }
    }

    /// Waits for no more than half of the attempts, so that the others keep the workers busy.
    fn is_worth_waiting(
        &self,
        mut reported: impl ExactSizeIterator<Item = Option<AttemptId>>,
    ) -> bool {
        (1..ENOUGH_REPORTS.min(self.expected.len() / 2)).contains(&reported.len())
            && reported.all(|id| id.is_some_and(|id| self.expected.contains_key(&id)))
    }
}

fn attempt_of(submission: &Submission) -> Option<AttemptId> {
    let Event::Attempt { key, .. } = submission.event else { return None };
    Some(AttemptId { run: submission.run, key })
}

#[test]
fn only_a_few_reports_from_a_backlog_wait_for_more() {
    let id = |number| AttemptId { run: 1, key: remora_core::id::Key([number; 16]) };
    let waits = |pace: &Pace, reports: &[Option<u8>]| {
        pace.is_worth_waiting(reports.iter().map(|it| it.map(id)))
    };
    let mut pace = Pace::default();
    pace.note_commit([].iter(), &[0, 1, 2, 3, 4, 5].map(id));
    assert!(waits(&pace, &[Some(0), Some(1)]));
    assert!(!waits(&pace, &[Some(0), Some(1), Some(2)]), "half have ended");
    assert!(!waits(&pace, &[Some(0), Some(9)]), "one has found a free slot");
    assert!(!waits(&pace, &[Some(0), None]), "a command");
    assert!(!waits(&pace, &[]));
    pace.note_commit([0, 1, 2].map(id).iter(), &[]);
    assert!(!waits(&pace, &[Some(3)]), "too few are left");
}
