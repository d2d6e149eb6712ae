//! The starts and the ends of runs and attempts, which become traces and lineage events.
//!
//! Each is noted at the transition itself, so the one commit that makes it also reports it.

use serde::{Deserialize, Serialize};

use super::{Run, RunState, TaskState};
use crate::Timestamp;
use crate::attempt::{Attempt, AttemptState};
use crate::secret::sealed::hidden;

const REASON_LIMIT_CHARS: usize = 1000;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Milestone {
    /// How often the run had been brought back after an end; see [`Reruns`](super::Reruns).
    pub rerun: u32,
    /// `None` if this is about the run itself.
    pub attempt: Option<AttemptLabel>,
    pub started_at: Timestamp,
    /// `None` if this is the start.
    pub end: Option<End>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct AttemptLabel {
    pub task: String,
    pub number: u32,
    /// A plugin, or a kind of wait.
    pub uses: String,
    pub worker: Option<String>,
    pub application: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct End {
    pub at: Timestamp,
    pub state: AttemptState,
    /// Why it has failed, with secrets hidden.
    pub reason: Option<String>,
}

impl Run {
    /// Has the run put its milestones into its [`Changes`](super::Changes).
    #[must_use]
    pub fn with_milestones(self, notes_milestones: bool) -> Self {
        Self { notes_milestones, ..self }
    }

    pub(super) fn note_run_start(&mut self) {
        if self.notes_milestones {
            self.note(None, self.now, None);
        }
    }

    pub(super) fn note_run_end(&mut self, state: RunState) {
        if !self.notes_milestones {
            return;
        }
        // A run that is cancelled in the queue, or ended by a mark, starts and ends at once.
        let start = self.head.latest_start();
        if start.is_none() {
            self.note_run_start();
        }
        let state = match state {
            RunState::Succeeded => AttemptState::Succeeded,
            RunState::Failed => AttemptState::Failed,
            _ => AttemptState::Cancelled,
        };
        let end = self.end_now(state, self.head.reason.as_deref());
        self.note(None, start.unwrap_or(self.now), Some(end));
    }

    /// Notes the attempt's end if it has one, and else its start.
    pub(super) fn note_attempt(&mut self, attempt: &Attempt) {
        if !self.notes_milestones {
            return;
        }
        let label = AttemptLabel {
            task: attempt.task.clone(),
            number: attempt.number,
            uses: self.definition_for(attempt).uses.clone(),
            worker: Some(attempt.worker.clone()),
            application: attempt.application.id().map(str::to_owned),
        };
        let state = Some(attempt.state()).filter(|state| *state != AttemptState::Running);
        let end = state.map(|state| self.end_now(state, attempt.failure().as_deref()));
        self.note(Some(label), attempt.first_started_at(), end);
    }

    /// Notes the start of a wait, or its end if the task goes on to the state `next`.
    pub(super) fn note_wait(&mut self, name: &str, next: Option<TaskState>) {
        if !self.notes_milestones {
            return;
        }
        let task = &self.tasks[name];
        let label = AttemptLabel {
            task: name.to_owned(),
            number: task.attempts,
            uses: self.definition(name).uses.clone(),
            worker: None,
            application: None,
        };
        let state = next.map(|next| match next {
            TaskState::Succeeded => AttemptState::Succeeded,
            TaskState::Failed | TaskState::Retrying | TaskState::Queued => AttemptState::Failed,
            _ => AttemptState::Cancelled,
        });
        let end = state.map(|state| self.end_now(state, task.reason.as_deref()));
        self.note(Some(label), task.since.unwrap_or(self.now), end);
    }

    fn end_now(&self, state: AttemptState, reason: Option<&str>) -> End {
        let reason = reason.filter(|_| state == AttemptState::Failed);
        let reason = reason.map(|it| hidden(it).chars().take(REASON_LIMIT_CHARS).collect());
        End { at: self.now, state, reason }
    }

    fn note(&mut self, attempt: Option<AttemptLabel>, started_at: Timestamp, end: Option<End>) {
        let rerun = self.head.tally.reruns.count;
        self.changes.milestones.push(Milestone { rerun, attempt, started_at, end });
    }
}
