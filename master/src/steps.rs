//! The steps of work that was too much for one commit, such as the cancel of a large run.
//!
//! They are committed beside the committer, so that other runs do not wait for them, and one at a
//! time. The committer makes a batch between any two, in which the run's own events and assignments
//! have their turn. Nothing here outlives a crash: the patrol finds each next step in the rows.

use std::collections::VecDeque;
use std::future::pending;
use std::sync::Arc;
use std::time::Duration;

use remora_core::id::RunId;
use remora_core::run::Event;
use remora_store::Writer;
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep_until};

use crate::batch::Lane;
use crate::committer::{Submission, apply};
use crate::{Master, on_own_thread};

/// A step is followed by a pause of its duration divided by this, in which other masters can lock its run.
const WORK_PER_PAUSE: u32 = 4;
const LONGEST_PAUSE: Duration = Duration::from_millis(100);
/// After a step that could not be taken, as when another master has locked its run.
const PAUSE_AFTER_MISS: Duration = Duration::from_millis(25);

#[derive(Default)]
pub struct Steps {
    /// At most one for each run, in the order of their turns.
    waiting: VecDeque<Submission>,
    /// The run whose step is in `commit` or `ended`.
    current: Option<RunId>,
    commit: JoinSet<EndedStep>,
    ended: Option<EndedStep>,
    paused_until: Option<Instant>,
    /// Kept from one step to the next, for its connection and its prepared statements.
    writer: Option<Writer>,
}

struct EndedStep {
    writer: Writer,
    outcome: Outcome,
    took: Duration,
}

enum Outcome {
    /// It is committed, or has failed. Either way the patrol finds what is left.
    Over,
    Missed(Submission),
    /// It needs the whole run in memory, or writes a long list.
    TooLarge(Submission),
}

impl Steps {
    /// The run that the committer must leave alone for now.
    pub fn current(&self) -> Option<RunId> {
        self.current
    }

    /// Gives up the connection, until the next step.
    pub fn disconnect(&mut self) {
        self.writer = None;
    }

    /// Takes the steps out of a batch, except those of the `large` runs. The patrol repeats a step until
    /// it is committed, and the repeats are dropped.
    pub fn take_from(&mut self, batch: &mut Vec<Submission>, large: &[RunId]) {
        let is_step = |it: &mut Submission| {
            matches!(it.event, Event::Continue { .. }) && !large.contains(&it.run)
        };
        for step in batch.extract_if(.., is_step) {
            if self.waiting.iter().all(|it| it.run != step.run) {
                self.waiting.push_back(step);
            }
        }
    }

    /// Waits until a step has ended, or until one is due if steps `may_start`. Safe to cancel.
    pub async fn changed(&mut self, may_start: bool) {
        if let Some(ended) = self.commit.join_next().await {
            self.ended = Some(ended.expect("`apply` catches a panic"));
        } else if may_start && !self.waiting.is_empty() {
            sleep_until(self.paused_until.unwrap_or_else(Instant::now)).await;
        } else {
            pending().await
        }
    }

    /// Takes note of a step that has ended. Returns one that has turned out too large.
    pub fn collect(&mut self) -> Option<Submission> {
        let joined = self.commit.try_join_next().map(|it| it.expect("`apply` catches a panic"));
        let EndedStep { writer, outcome, took } = joined.or(self.ended.take())?;
        (self.current, self.writer) = (None, Some(writer));
        self.paused_until = Some(Instant::now() + LONGEST_PAUSE.min(took / WORK_PER_PAUSE));
        match outcome {
            Outcome::Over => {}
            Outcome::Missed(step) => {
                self.paused_until = Some(Instant::now() + PAUSE_AFTER_MISS);
                self.waiting.push_back(step);
            }
            Outcome::TooLarge(step) => return Some(step),
        }
        None
    }

    /// Begins the next step, if one is due.
    pub fn start(&mut self, master: &Arc<Master>) {
        if self.current.is_some() || self.paused_until.is_some_and(|at| at > Instant::now()) {
            return;
        }
        let mut batch = Vec::from_iter(self.waiting.pop_front());
        master.drop_unwanted(&mut batch);
        let Some(step) = batch.pop() else { return };
        self.current = Some(step.run);
        let writer = self.writer.take().unwrap_or_else(|| master.writer());
        self.commit.spawn(on_own_thread(commit(master.clone(), writer, step)));
    }
}

/// Commits as another master would: with hints in place of dispatch and orders.
async fn commit(master: Arc<Master>, mut writer: Writer, step: Submission) -> EndedStep {
    let (began, run, mut batch) = (Instant::now(), step.run, vec![step]);
    let (what, lane) = (format!("take a step of run {run}"), Lane::Shared { except: &[] });
    let outcome = match apply(&master, &mut writer, &what, &mut batch, lane, None).await {
        Ok(committed) => {
            let is_large = committed.large.contains(&run);
            _ = master.journal.send(committed).await;
            batch
                .pop()
                .map_or(Outcome::Over, if is_large { Outcome::TooLarge } else { Outcome::Missed })
        }
        Err(failure) => {
            master.count_failure(run, &failure).await;
            Outcome::Over
        }
    };
    // The next step is about other tasks, so remembering these would only take memory.
    writer.clear_cache();
    EndedStep { writer, outcome, took: began.elapsed() }
}
