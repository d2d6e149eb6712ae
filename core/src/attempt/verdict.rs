//! How an attempt ended. Nothing here says "succeeded" without evidence.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{
    AppEnding, Application, Attempt, Capabilities, ERROR_OUTPUT, Ending, Exit, ExitStatus,
    IN_DOUBT_OUTPUT, INCOMPLETE_OUTPUT, NOT_SUBMITTED_OUTPUT, Process,
};
use crate::workflow::{IfUnreachable, Task};

const REASON_LIMIT_CHARS: usize = 2000;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Outcome {
    Succeeded,
    Failed(String),
    /// The work may or may not have been done, so only a person may run it again.
    Unknown(String),
    Cancelled,
    /// The attempt stopped with a savepoint.
    Suspended,
    /// The attempt did not finish, through no fault of the task.
    Lost,
    /// A sensor's try has ended, and its attempt goes on with another.
    NotYet,
}

/// Why an attempt was asked to stop.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Cause {
    /// The attempt's run is being cancelled or restarted.
    Cancel,
    Timeout,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum AttemptState {
    Running,
    Succeeded,
    Failed,
    Cancelled,
    Suspended,
    Lost,
}

impl Attempt {
    pub fn state(&self) -> AttemptState {
        match self.outcome {
            None | Some(Outcome::NotYet) => AttemptState::Running,
            Some(Outcome::Succeeded) => AttemptState::Succeeded,
            Some(Outcome::Failed(_) | Outcome::Unknown(_)) => AttemptState::Failed,
            Some(Outcome::Cancelled) => AttemptState::Cancelled,
            Some(Outcome::Suspended) => AttemptState::Suspended,
            Some(Outcome::Lost) => AttemptState::Lost,
        }
    }

    /// Why the attempt failed, if it did.
    pub fn failure(&self) -> Option<String> {
        match self.outcome.as_ref()? {
            Outcome::Failed(reason) => Some(reason.clone()),
            Outcome::Unknown(reason) => Some(format!("outcome unknown: {reason}")),
            Outcome::Succeeded | Outcome::Cancelled | Outcome::Suspended | Outcome::Lost => None,
            Outcome::NotYet => None,
        }
    }

    /// The outcome that the facts support, if they are all in.
    pub(super) fn verdict(&self, task: &Task) -> Option<Outcome> {
        let verdict = self.unless_not_yet(self.verdict_of_halves(task)?, task);
        let verdict = self.unless_outputs_lack(self.unless_suspended(verdict), task)?;
        self.once_stored(verdict, task)
    }

    fn verdict_of_halves(&self, task: &Task) -> Option<Outcome> {
        let process = self.process_verdict(task);
        if !self.one_app_id_per_task() || self.submitted_nothing() {
            return match process? {
                // A script need not notice that its application was killed.
                Outcome::Succeeded if self.swept_while_unfenced => {
                    let reason = "the process exited with code 0, but its applications were being \
                                  cancelled while its host could not be reached";
                    Some(Outcome::Unknown(reason.to_owned()))
                }
                Outcome::Failed(_) | Outcome::Lost if self.may_have_been_done_unseen(task) => {
                    let reason = "its host was lost with the only record of how far it had come, \
                                  and its work must not be done twice";
                    Some(Outcome::Unknown(reason.to_owned()))
                }
                Outcome::Failed(_) if self.swept_while_unfenced => Some(self.interrupted(task)),
                outcome => Some(outcome),
            };
        }
        let (id, ending, diagnostics) = match &self.application {
            Application::Unseen | Application::Live { .. } => return None,
            Application::Absent if process == Some(Outcome::Succeeded) => {
                let reason = "the process exited with code 0, but the engine has no application \
                              with the attempt's key";
                return Some(Outcome::Unknown(reason.to_owned()));
            }
            // Finished work would look the same, once the engine has forgotten it.
            Application::Absent
                if self.ending_went_unseen() && self.stop != Some(Cause::Cancel) =>
            {
                let reason = "the engine has no application with the attempt's key, and how the \
                              submitter ended was lost with its host: the engine may have run the \
                              application and forgotten it";
                return process.map(|_| Outcome::Unknown(reason.to_owned()));
            }
            Application::Absent => return process,
            Application::Untraceable => return self.untraceable_verdict(process?),
            Application::Ended { id, ending, diagnostics } => (id, *ending, diagnostics),
        };
        let engine = self.engine_verdict(id, ending, diagnostics, task);
        let is_incomplete =
            self.own_exit().is_some_and(|exit| exit.output(INCOMPLETE_OUTPUT).is_some());
        match (self.capabilities?, process) {
            (Capabilities::Submitter, Some(Outcome::Failed(reason))) if is_incomplete => {
                Some(match engine {
                    Outcome::Succeeded => {
                        Outcome::Unknown(format!("application {id} succeeded, but {reason}"))
                    }
                    Outcome::Failed(_) => Outcome::Failed(reason),
                    engine => engine,
                })
            }
            // Wait for the process only while its holder can still send the rest of its log.
            (Capabilities::Submitter, _) => self.process.holder().is_none().then_some(engine),
            (Capabilities::Follower, None) if self.process.is_out_of_reach() => Some(engine),
            (_, None) => None,
            (Capabilities::Follower, Some(process)) if engine == Outcome::Succeeded => {
                Some(self.follower_verdict(id, process))
            }
            (Capabilities::Follower, _) if self.own_exit().is_none() => Some(engine),
            // A driver that is lost takes its application with it, whatever the engine makes of that.
            (_, Some(Outcome::Lost)) if ending != AppEnding::Forgotten => Some(Outcome::Lost),
            (_, Some(process)) => Some(match ending {
                AppEnding::Succeeded => process,
                AppEnding::Cancelled if self.swept_while_unfenced => self.interrupted(task),
                // Here the process ended first, and we cancelled what it left.
                AppEnding::Cancelled if self.stop.is_none() => match process {
                    Outcome::Failed(reason) => {
                        Outcome::Failed(format!("{reason}, and application {id} was killed"))
                    }
                    _ => engine,
                },
                _ => engine,
            }),
        }
    }

    /// The application has succeeded, so nothing here may lead to an automatic retry. But a program
    /// can have more to do after it, so a process that was cut short then is no success either.
    fn follower_verdict(&self, id: &str, process: Outcome) -> Outcome {
        let was_stopped = match &self.process {
            Process::Ended(Ending::Exited(exit)) => exit.stopped,
            Process::Ended(Ending::Killed) => self.stop.is_some(),
            _ => false,
        };
        let has_code =
            self.own_exit().is_some_and(|exit| matches!(exit.status, ExitStatus::Code(_)));
        if !(has_code || was_stopped || self.process_outlived_app) {
            return Outcome::Succeeded;
        }
        let but = match process {
            Outcome::Succeeded | Outcome::Cancelled | Outcome::Suspended | Outcome::NotYet => {
                return process;
            }
            Outcome::Failed(reason) | Outcome::Unknown(reason) => reason,
            Outcome::Lost => "the process went on after that, and was lost".to_owned(),
        };
        Outcome::Unknown(format!("application {id} succeeded, but its process did not: {but}"))
    }

    /// Whether it is certain, without asking the engine, that no application was started. An
    /// engine that refused the submitter's login would never answer a search either.
    pub(super) fn submitted_nothing(&self) -> bool {
        match &self.process {
            Process::Ended(Ending::Rejected(_)) => true,
            Process::Ended(Ending::Exited(exit)) => {
                exit.status != ExitStatus::Code(0)
                    && exit.output(NOT_SUBMITTED_OUTPUT).is_some()
                    && self.application.id().is_none()
            }
            _ => false,
        }
    }

    /// Whether the process may have run to its end with no worker there, and left no record.
    fn ending_went_unseen(&self) -> bool {
        match self.process {
            Process::Ended(Ending::HostOff | Ending::Unconfirmed) => true,
            Process::Ended(Ending::Vanished) => self.was_orphaned,
            _ => self.process.is_out_of_reach(),
        }
    }

    /// Whether a restart could repeat work that must be done once. A sensor's tries are meant to be
    /// repeated, and `if_unreachable: restart` says that the task may run twice.
    fn may_have_been_done_unseen(&self, task: &Task) -> bool {
        self.is_unrepeatable
            && matches!(self.process, Process::Ended(Ending::HostOff | Ending::Unconfirmed))
            && self.polling.is_none()
            && task.if_unreachable != IfUnreachable::Restart
    }

    fn untraceable_verdict(&self, process: Outcome) -> Option<Outcome> {
        let how = match (&self.process, &process) {
            (Process::Ended(Ending::NeverStarted), _) => return Some(process),
            (_, Outcome::Failed(reason)) => reason,
            (_, Outcome::Succeeded) => "the submit returned no ID",
            _ => "the submit was interrupted",
        };
        let reason = format!("{how}; the plugin has no `find`, so it may have gone through");
        Some(Outcome::Unknown(reason))
    }

    /// The outcome as far as the process tells it, once the process is over or is given up on.
    pub(super) fn process_verdict(&self, task: &Task) -> Option<Outcome> {
        match &self.process {
            Process::Ended(Ending::Exited(exit)) if !exit.stopped => Some(own_verdict(exit)),
            Process::Ended(Ending::Rejected(reason)) => Some(Outcome::Failed(reason.clone())),
            Process::Ended(_) => Some(self.interrupted(task)),
            Process::Fencing { .. }
                if self.fencing_has_failed() && task.if_unreachable != IfUnreachable::Wait =>
            {
                Some(self.interrupted(task))
            }
            Process::Held { .. } | Process::Orphaned { .. } | Process::Fencing { .. } => None,
        }
    }

    fn engine_verdict(
        &self,
        id: &str,
        ending: AppEnding,
        diagnostics: &str,
        task: &Task,
    ) -> Outcome {
        let failed = |how: &str| {
            let colon = if diagnostics.is_empty() { "" } else { ": " };
            Outcome::Failed(format!("application {id} {how}{colon}{diagnostics}"))
        };
        match ending {
            AppEnding::Succeeded => Outcome::Succeeded,
            AppEnding::Forgotten if !diagnostics.is_empty() => {
                Outcome::Unknown(format!("application {id}: {diagnostics}"))
            }
            AppEnding::Forgotten => {
                Outcome::Unknown(format!("the engine has forgotten application {id}"))
            }
            AppEnding::Cancelled => self.stop_verdict(task).unwrap_or_else(|| failed("was killed")),
            AppEnding::Failed => {
                // Stopping a driver fails its application; that is not the task's own failure.
                let was_stopped =
                    self.capabilities == Some(Capabilities::Driver) && self.own_exit().is_none();
                self.stop_verdict(task).filter(|_| was_stopped).unwrap_or_else(|| failed("failed"))
            }
        }
    }

    /// The process's exit, unless a stop or a fence brought it about.
    pub fn own_exit(&self) -> Option<&Exit> {
        self.process.exit().filter(|exit| !exit.stopped)
    }

    /// The outcome of work that was cut short.
    fn interrupted(&self, task: &Task) -> Outcome {
        let is_in_doubt =
            self.process.exit().is_some_and(|it| it.output(IN_DOUBT_OUTPUT).is_some());
        match self.stop_verdict(task).unwrap_or(Outcome::Lost) {
            Outcome::Failed(reason) if is_in_doubt => {
                Outcome::Unknown(format!("{reason}, when its work may have been done already"))
            }
            outcome => outcome,
        }
    }

    pub(super) fn stop_verdict(&self, task: &Task) -> Option<Outcome> {
        Some(match self.stop? {
            Cause::Cancel => Outcome::Cancelled,
            Cause::Timeout => {
                let timeout = humantime::format_duration(task.timeout.unwrap_or_default());
                let reason = format!("timed out after {timeout}");
                Outcome::Failed(self.polling.iter().fold(reason, |reason, it| it.explain(reason)))
            }
        })
    }
}

fn own_verdict(exit: &Exit) -> Outcome {
    match (&exit.status, &exit.outputs) {
        (ExitStatus::Code(0), Ok(_)) => Outcome::Succeeded,
        (ExitStatus::Code(0), Err(reason)) => {
            Outcome::Failed(format!("its outputs cannot be read: {reason}"))
        }
        (status, _) => {
            // What a task says of its failure may be only a symptom of what the supervisor saw.
            let said =
                exit.output(ERROR_OUTPUT).filter(|_| !matches!(status, ExitStatus::Aborted(_)));
            let reason = match (said, status.usual_cause()) {
                (Some(reason), _) => reason.chars().take(REASON_LIMIT_CHARS).collect(),
                (None, Some(cause)) => format!("the process {status}, which usually means {cause}"),
                (None, None) => format!("the process {status}"),
            };
            match exit.output(IN_DOUBT_OUTPUT) {
                Some(_) => Outcome::Unknown(reason),
                None => Outcome::Failed(reason),
            }
        }
    }
}
