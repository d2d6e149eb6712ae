//! Why a command is refused, and the words for it.

use super::{RunState, TaskState};
use crate::id::RunId;
use crate::text::{Text, run};
use crate::{text, word};

#[derive(Clone, Debug, PartialEq)]
pub enum Refusal {
    Restarted,
    RunChanged,
    AlreadyDone { state: RunState },
    Superseded { newer: RunId },
    TaskChanged { task: String, change: String },

    NotStarted,
    Ended { state: RunState },
    Stopping { state: RunState },
    StillSuspending,
    NotSuspended,
    WrongState { participle: &'static str, state: RunState },

    NoSavepoints { task: Option<String> },
    AmbiguousSavepoint { suspended_tasks: usize },
    VersionBreaksSelection { version: i32, reason: String },
    VersionReadsMissingOutput { version: i32, task: String, output: String },
    VersionChangesRunningTask { version: i32, task: String },
    VersionReadsDroppedOutputs { version: i32, task: String },
    VersionCannotRestore { version: i32, task: String },
    VersionRejectsParams { reason: String },

    NoSuchTask { task: String },
    NoFailedTask,
    NothingToRun { changed: Vec<String> },
    TaskNotEnded { task: String, state: TaskState },
    DownstreamNotEnded { task: String },
    StaleItems { task: String },
    NeedsNotMet { task: String, cause: String },
    CannotForce { task: String, child: Option<RunId> },
    NoApproval { task: String, state: TaskState, child: Option<RunId> },

    SameTickIsLive { other: RunId },
    SubWorkflowIsLive { task: String, child: RunId },
    AncestorMovedOn { ancestor: RunId, task: String, child: RunId },
}

impl Refusal {
    pub fn explain(&self, id: RunId) -> Text {
        const CHANGED: &str = "the run has changed, so nothing was done";
        const WAIT: &str = "wait for it, or cancel it";
        const SAVE: &str = "take a savepoint: that needs a running task with a \
                            `savepoint_signal`, or a plugin that has savepoints";

        let this_run = |words: String| text!(run(id), " ", words);
        match self {
            Self::Restarted => format!("{CHANGED}: somebody has restarted it").into(),
            Self::RunChanged => {
                format!("{CHANGED}: somebody has acted on it, or its tasks have changed state")
                    .into()
            }
            Self::AlreadyDone { state } => {
                format!("{CHANGED}: it is already {}", word(state)).into()
            }
            Self::Superseded { newer } => text!(CHANGED, ": ", superseded_by(*newer)),
            Self::TaskChanged { task, change } => format!("{CHANGED}: {task} {change}").into(),

            Self::NotStarted => this_run("has not started yet".into()),
            Self::Ended { state } => this_run(format!("has already {}", word(state))),
            Self::Stopping { state } => this_run(format!("is still {}", word(state))),
            Self::StillSuspending => {
                this_run(format!("is still suspending; `remora status {id}` says until when"))
            }
            Self::NotSuspended => this_run("is running: suspend it first".into()),
            Self::WrongState { participle, state } => {
                this_run(format!("cannot be {participle}: its state is {}", word(state)))
            }

            Self::NoSavepoints { task: Some(task) } => format!("{task} cannot {SAVE}").into(),
            Self::NoSavepoints { task: None } => text!("no task of ", run(id), " can ", SAVE),
            Self::AmbiguousSavepoint { suspended_tasks: count } => {
                format!("a savepoint is for one suspended task, and the run has {count}").into()
            }
            Self::VersionBreaksSelection { version, reason } => {
                this_run(format!("has only some tasks to do, and in version {version} {reason}"))
            }
            Self::VersionReadsMissingOutput { version, task, output } => text!(format!(
                "version {version} reads the output {output} of {task}, which has succeeded without \
                 it: run it again with `remora retry {id} --version {version} --from {task}`, or give \
                 the value with `remora mark {id} {task} succeeded --output {output}=VALUE`"
            )),
            Self::VersionChangesRunningTask { task, .. } => text!(format!(
                "that would change or remove {task}, which is still running: wait for it, mark it, \
                 or restart the run"
            )),
            Self::VersionReadsDroppedOutputs { version, task } => text!(format!(
                "version {version} reads the outputs of {task}, which were too large to keep"
            )),
            Self::VersionCannotRestore { version, task } => text!(format!(
                "in version {version}, {task} could not restore its savepoint; a restart drops that"
            )),
            Self::VersionRejectsParams { reason } => reason.as_str().into(),

            Self::NoSuchTask { task } => this_run(format!("has no task {task}")),
            Self::NoFailedTask => {
                this_run("has no failed task; name one with --only or --from".into())
            }
            Self::NothingToRun { changed } if changed.is_empty() => {
                this_run("has succeeded, and would run nothing more".into())
            }
            Self::NothingToRun { changed } => this_run(format!(
                "has succeeded, and would keep {}, changed or not: name a task with --only or --from",
                crate::some_of(changed)
            )),
            Self::TaskNotEnded { task, state } => {
                format!("{task} has not ended: it is {}", word(state)).into()
            }
            Self::DownstreamNotEnded { task } => text!(format!(
                "{task} is downstream of the repair, and has not ended: wait for it, or mark it"
            )),
            Self::StaleItems { task } => {
                format!("the list of {task} is out of date: retry all of it").into()
            }
            Self::NeedsNotMet { task, cause } => {
                format!("{task} cannot run, because {cause}: retry or mark that task").into()
            }
            Self::CannotForce { task, child: None } => {
                format!("{task} waits for its items: use --force on those").into()
            }
            Self::CannotForce { task, child: Some(child) } => {
                text!(&**task, " waits for ", run(*child), ": use --force on that run's tasks")
            }
            Self::NoApproval { task, state, child } => text!(
                format!("{task} does not wait for an approval: it is {}", word(state)),
                child.map(|id| text!("; see its sub-workflow, ", run(id))).unwrap_or_default()
            ),

            Self::SameTickIsLive { other } => {
                text!(run(*other), " is live, and for the same tick as ", run(id), ": ", WAIT)
            }
            Self::SubWorkflowIsLive { task, child } => {
                text!(run(*child), format!(", a sub-workflow of {task}, is live again: {WAIT}"))
            }
            Self::AncestorMovedOn { ancestor, task, child } => {
                let advice = format!(", its sub-workflow: repair {task} there");
                text!(run(*ancestor), " no longer waits for ", run(*child), advice)
            }
        }
    }
}

/// The warning for running again what a newer run has done.
pub fn superseded_by(newer: RunId) -> Text {
    text!(run(newer), " is newer, and has succeeded for the same tick")
}
