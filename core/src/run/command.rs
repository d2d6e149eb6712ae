//! The one way to ask for a change to a run.
//!
//! [`Snapshot::decide`] accepts or refuses a [`Command`], and changes nothing. A [`Run`] asks it
//! under the run's lock before it executes the command. Dry runs and the pages' buttons ask it
//! about a run that they have only read.

use serde::{Deserialize, Serialize};

use super::{
    Amendment, Awaited, Mark, Marked, Plan, Refusal, Resume, RetryScope, Run, RunState, Seen,
    Snapshot, TaskRun, TaskState,
};
use crate::history::{Entry, Kind};
use crate::id::{BackfillId, RequestId, RunId};
use crate::staleness::cascade::CascadeId;
use crate::text;
use crate::text::Text;
use crate::workflow::Outputs;

/// Covers a batch that is applied again after a lost COMMIT reply. A client's later repeat is
/// answered from the store's record of the request.
const REQUESTS_REMEMBERED: usize = 32;

#[derive(Clone, Debug, PartialEq)]
pub struct Command {
    pub actor: Actor,
    /// The same in each repeat. Remora's own commands have none: they follow from stored rows, and
    /// stop coming once they have had their effect.
    pub request: Option<RequestId>,
    /// The generation that the actor saw. The command is refused if the run has restarted since.
    pub generation: u32,
    /// What else a form showed the actor.
    pub seen: Option<Seen>,
    pub verb: Verb,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Actor {
    /// A person or a script. Only their commands go into the audit trail.
    Token { name: String },
    /// The task that the run is a sub-workflow of.
    Parent { run: RunId, task: String },
    /// The run's backfill has been cancelled.
    Backfill { id: BackfillId, cancelled_by: String },
    /// A newer run of a schedule with `overlap: replace`.
    NewerRun { run: RunId },
    /// The run is stale, and a cascade rebuilds it.
    Cascade { id: CascadeId, started_by: String },
}

#[derive(Clone, Debug, PartialEq)]
pub enum Verb {
    /// Stops every task, and ends the run.
    Cancel,
    /// Stops every task, and then starts the next generation from the top.
    Restart(Amendment),
    /// Starts no more tasks.
    Pause,
    /// Pauses, and stops with a savepoint each task that can take one.
    Suspend,
    /// Takes a savepoint without stopping: of `task`, or of each task that can take one.
    Savepoint { task: Option<String> },
    /// Lets a paused or suspended run go on.
    Resume(Resume),
    /// Runs tasks again.
    Retry { scope: RetryScope, amendment: Amendment },
    /// Ends a task by hand. With `is_forced`, its attempt is not waited for.
    Mark { task: String, state: Marked, reason: String, outputs: Outputs, is_forced: bool },
    /// Approves or rejects a task that waits for an approval.
    Review { task: String, is_approved: bool, reason: Option<String> },
}

/// A verb without its arguments, as a button offers it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Action {
    Approve,
    Reject,
    Retry,
    Resume,
    Pause,
    Savepoint,
    Suspend,
    Mark,
    Restart,
    Cancel,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Accepted {
    Change(Plan),
    /// The run is already as the command asks.
    NoChange,
    /// The same request has been executed before.
    Repeat,
}

pub type Answer = Result<Accepted, Refusal>;

impl Command {
    /// A command of Remora's own, or a dry run.
    pub fn new(actor: Actor, generation: u32, verb: Verb) -> Self {
        Self { actor, request: None, generation, seen: None, verb }
    }
}

impl Actor {
    pub fn token(name: &str) -> Self {
        Self::Token { name: name.to_owned() }
    }

    /// The words after "by" in the history.
    pub(super) fn text(&self) -> Text {
        match self {
            Self::Token { name } => name.as_str().into(),
            Self::Parent { run, task } => text!(format!("task {task} of "), text::run(*run)),
            Self::Backfill { id, cancelled_by } => {
                format!("{cancelled_by}, with backfill {id}").into()
            }
            Self::Cascade { id, started_by } => format!("{started_by}, with cascade {id}").into(),
            Self::NewerRun { run } => text!(text::run(*run), ", since overlap is replace"),
        }
    }
}

impl Verb {
    /// A retry on the run's own version, with its own parameters.
    pub fn retry(scope: RetryScope) -> Self {
        Self::Retry { scope, amendment: Amendment::default() }
    }

    /// A restart on the run's own version, with its own parameters.
    pub fn restart() -> Self {
        Self::Restart(Amendment::default())
    }

    /// Whether it can run work again, so that the decision needs the run's `Relatives`.
    pub fn needs_relatives(&self) -> bool {
        matches!(self, Self::Restart(_) | Self::Retry { .. } | Self::Mark { .. })
            || matches!(self, Self::Resume(resume) if resume.amendment.version.is_some())
    }

    /// The task whose result it sets.
    pub(super) fn task(&self) -> Option<&str> {
        match self {
            Self::Mark { task, .. } | Self::Review { task, .. } => Some(task),
            _ => None,
        }
    }

    /// Whether its decision and its first commit need more than the run's head and open attempts.
    pub(super) fn reads_tasks(&self) -> bool {
        match self {
            Self::Cancel | Self::Pause | Self::Suspend | Self::Savepoint { .. } => false,
            Self::Restart(amendment) => *amendment != Amendment::default(),
            Self::Resume(_) | Self::Retry { .. } | Self::Mark { .. } | Self::Review { .. } => true,
        }
    }

    /// The one task that it reads and changes, or `None` if it needs the whole run in memory.
    pub(super) fn only_task(&self) -> Option<&str> {
        if let Self::Review { task, .. } = self { Some(task) } else { None }
    }
}

impl Snapshot<'_> {
    pub fn decide(&self, command: &Command) -> Answer {
        if command.request.is_some_and(|id| self.head.tally.requests.contains(&id)) {
            return Ok(Accepted::Repeat);
        }
        // During a restart, a command may also name the generation that is about to begin.
        // A cancel may do so too after another cancel has called that restart off.
        let may_name_next = match self.head.state {
            RunState::Cancelling | RunState::Cancelled => command.verb == Verb::Cancel,
            state => state == RunState::Restarting,
        };
        let newest = self.head.generation + u32::from(may_name_next);
        if !(self.head.generation..=newest).contains(&command.generation) {
            return Err(Refusal::Restarted);
        }
        let answer = self.decide_verb(&command.verb);
        match command.seen {
            Some(seen) => self.unless_changed(seen, &command.verb, answer),
            None => answer,
        }
    }

    /// The actions that [`decide`](Self::decide) would accept as a change now: on `task`, or with
    /// none on the whole run.
    pub fn allowed_actions(&self, task: Option<&str>) -> Vec<Action> {
        let is_change = |verb: Verb| matches!(self.decide_verb(&verb), Ok(Accepted::Change(_)));
        let retry = |scope| is_change(Verb::retry(scope));
        let can_save = is_change(Verb::Savepoint { task: task.map(str::to_owned) });
        let actions = match task.map(str::to_owned) {
            None => vec![
                (Action::Retry, retry(RetryScope::Failed)),
                (Action::Resume, is_change(Verb::Resume(Resume::default()))),
                (Action::Pause, is_change(Verb::Pause)),
                (Action::Savepoint, can_save),
                // With no savepoint to take, suspending is only another way to pause.
                (Action::Suspend, can_save && is_change(Verb::Suspend)),
                (Action::Restart, is_change(Verb::restart())),
                (Action::Cancel, is_change(Verb::Cancel)),
            ],
            Some(task) => {
                let asks = matches!(self.decide_review(&task, true), Ok(Accepted::Change(_)));
                let mark = |is_forced| self.plan_mark(&task, is_forced, &Outputs::new()).is_ok();
                let can_mark = mark(false) || mark(true);
                let can_retry =
                    retry(RetryScope::From(task.clone())) || retry(RetryScope::Only(task));
                vec![
                    (Action::Approve, asks),
                    (Action::Reject, asks),
                    (Action::Retry, can_retry),
                    (Action::Savepoint, can_save),
                    (Action::Mark, can_mark),
                ]
            }
        };
        actions.into_iter().filter(|(_, allowed)| *allowed).map(|(action, _)| action).collect()
    }

    pub(super) fn decide_verb(&self, verb: &Verb) -> Answer {
        use RunState::*;

        let (state, change) = (self.head.state, Ok(Accepted::Change(Plan::default())));
        let wrong_state = |participle| Err(Refusal::WrongState { participle, state });
        match (verb, state) {
            (Verb::Cancel, Succeeded | Failed) => Err(Refusal::Ended { state }),
            (Verb::Cancel, Cancelling | Cancelled) => Ok(Accepted::NoChange),
            (Verb::Cancel, _) => change,

            (Verb::Restart(_), Restarting) => Err(Refusal::Restarted),
            (Verb::Restart(amendment), _) => self.plan_restart(amendment).map(Accepted::Change),

            (Verb::Pause, Running) | (Verb::Suspend, Running | Paused | Suspended) => change,
            (Verb::Pause, Paused | Suspending | Suspended) | (Verb::Suspend, Suspending) => {
                Ok(Accepted::NoChange)
            }
            (Verb::Pause, _) => wrong_state("paused"),
            (Verb::Suspend, _) => wrong_state("suspended"),

            (Verb::Savepoint { .. } | Verb::Resume(_), Suspending) => Err(Refusal::StillSuspending),
            (Verb::Savepoint { task }, Running | Paused | Suspended) => {
                self.check_savepoint(task.as_deref()).and(change)
            }
            (Verb::Savepoint { .. }, _) => wrong_state("asked for a savepoint"),

            (Verb::Resume(Resume { amendment, savepoint: None }), Running)
                if matches!(self.target(amendment), Ok(None)) =>
            {
                Ok(Accepted::NoChange)
            }
            (Verb::Resume(_), Running) => Err(Refusal::NotSuspended),
            (Verb::Resume(resume), Paused | Suspended) => {
                self.plan_resume(resume).map(Accepted::Change)
            }
            (Verb::Resume(_), _) => wrong_state("resumed"),

            (Verb::Retry { scope, amendment }, _) => self.decide_retry(scope, amendment),
            (Verb::Mark { task, is_forced, outputs, .. }, _) => {
                self.plan_mark(task, *is_forced, outputs).map(Accepted::Change)
            }
            (Verb::Review { task, is_approved, .. }, _) => self.decide_review(task, *is_approved),
        }
    }

    fn decide_retry(&self, scope: &RetryScope, amendment: &Amendment) -> Answer {
        let is_move = *scope == RetryScope::Failed
            && !self.head.state.has_ended()
            && (amendment.version.is_some() || !amendment.params.is_empty());
        match self.plan_retry(scope, amendment) {
            // The run is live, and has been moved already.
            Err(Refusal::NoFailedTask | Refusal::NotStarted) if is_move => Ok(Accepted::NoChange),
            plan => plan.map(Accepted::Change),
        }
    }

    fn decide_review(&self, name: &str, is_approved: bool) -> Answer {
        let TaskRun { state, awaits, mark, is_final, child, .. } = self.find(name)?;
        let is_approval = matches!(awaits, Some(Awaited::Approval(_)));
        match (is_approval, state, mark) {
            (true, TaskState::Waiting, _) => Ok(Accepted::Change(Plan::default())),
            (true, TaskState::Succeeded, None) if is_approved => Ok(Accepted::NoChange),
            // A rejection is final, and a timeout is not.
            (true, TaskState::Failed, None) if !is_approved && *is_final => Ok(Accepted::NoChange),
            _ => Err(Refusal::NoApproval { task: name.to_owned(), state: *state, child: *child }),
        }
    }
}

impl Run {
    /// Decides a command, and executes it if it is accepted as a change.
    pub(super) fn handle(&mut self, command: Command) -> Answer {
        if let Some(task) = command.verb.task().filter(|task| self.tasks.contains_key(*task)) {
            self.catch_up(task);
        }
        let accepted = self.snapshot().decide(&command)?;
        let Accepted::Change(plan) = &accepted else { return Ok(accepted) };
        let Command { actor, request, verb, .. } = command;
        self.head.tally.requests.splice(..0, request);
        self.head.tally.requests.truncate(REQUESTS_REMEMBERED);
        self.refresh_variables_for(&verb, &actor);
        let savepoint_id = request.unwrap_or(RequestId([0; 16]));
        let by = if let Actor::Token { name } = &actor { Some(name) } else { None };
        let mut record = |kind, what: &str, task: Option<&str>, details: &str| {
            let message = text!(format!("{what} by "), actor.text(), details);
            let (at, task, by) = (self.now, task.map(str::to_owned), by.cloned());
            self.changes.history.push(Entry { at, task, kind, message, by });
        };
        match verb {
            Verb::Cancel => {
                record(Kind::CancelRequested, "cancelled", None, "");
                self.stop_all(RunState::Cancelling);
            }
            Verb::Restart(amendment) => {
                record(Kind::RestartRequested, "restart requested", None, &amendment.text(plan));
                self.amend_at_reset(amendment, plan);
                self.stop_all(RunState::Restarting);
            }
            Verb::Pause => {
                record(Kind::Paused, "paused", None, "");
                self.move_to(RunState::Paused);
            }
            Verb::Suspend => {
                record(Kind::SavepointRequested, "suspension requested", None, "");
                self.suspend(savepoint_id);
            }
            Verb::Savepoint { task } => {
                let task = task.as_deref();
                record(Kind::SavepointRequested, "savepoint requested", task, "");
                self.request_savepoints(savepoint_id, task, false);
            }
            Verb::Resume(resume) => {
                record(Kind::Resumed, "resumed", None, &resume.amendment.text(plan));
                self.resume(resume, plan);
            }
            Verb::Retry { amendment, .. } => {
                let names = Vec::from_iter(&plan.reset);
                let of = (!names.is_empty()).then(|| format!(", of {}", crate::some_of(&names)));
                record(
                    Kind::RetryRequested,
                    "retry requested",
                    None,
                    &(of.unwrap_or_default() + &amendment.text(plan)),
                );
                self.amend(&amendment, plan);
                self.run_again(plan);
                if amendment.follows_latest {
                    self.let_children_follow(&plan.reset);
                }
            }
            Verb::Mark { task, state, reason, outputs, is_forced } => {
                let what = format!("marked {}", crate::word(&state));
                let but = if is_forced { "; its attempt is not waited for" } else { "" };
                record(Kind::Marked, &what, Some(&task), &format!(": {reason}{but}"));
                let mark = Mark { state, by: actor.text().to_string(), reason, outputs };
                self.mark(&task, mark, is_forced, plan);
            }
            Verb::Review { task, is_approved, reason } => {
                let because = reason.map(|reason| format!(": {reason}")).unwrap_or_default();
                let by = actor.text().to_string();
                if is_approved {
                    record(Kind::Approved, "approved", Some(&task), &because);
                    self.task_mut(&task).outputs = [("approved_by".to_owned(), by)].into();
                    self.end(&task, TaskState::Succeeded, None);
                } else {
                    record(Kind::Rejected, "rejected", Some(&task), &because);
                    self.fail_permanently(&task, format!("rejected by {by}{because}"));
                }
            }
        }
        Ok(accepted)
    }

    /// Handles a command that the parent's task gives to its sub-workflow.
    pub(super) fn handle_for_parent(&mut self, verb: Verb) -> Answer {
        let parent = self.head.parent.as_ref().expect("only a sub-workflow hears from a parent");
        let actor = Actor::Parent { run: parent.run, task: parent.task.clone() };
        self.handle(Command::new(actor, self.head.generation, verb))
    }
}
