//! What a task waits for, as `remora status` and the pages show it.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::admission::Obstacle;
use crate::attempt::{Application, Attempt, Cause, Inquiry, Process, Upload};
use crate::dispatch::{PoolLoad, Requirements};
use crate::run::{Awaited, FanOut, RunHead, RunState, TaskRun, TaskState};
use crate::text::Text;
use crate::worker::Offer;
use crate::workflow::{Control, IfUnreachable, Item, Task};
use crate::{Timestamp, some_of, text};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Waiting {
    pub kind: Kind,
    pub message: Text,
    pub since: Timestamp,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[schemars(rename = "WaitingKind")]
pub enum Kind {
    Overlap,
    MaxActiveRuns,
    Backfill,
    Start,
    Needs,
    Items,
    Workflow,
    Upstream,
    Sleep,
    Sensor,
    Approval,
    Pool,
    Worker,
    Slot,
    Retry,
    Fence,
    Host,
    Reattach,
    Engine,
    Stop,
    Process,
    Upload,
    Storage,
    Savepoint,
    Resume,
    SetAside,
    Recovery,
}

/// Why the person on call should hear of a wait.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Concern {
    /// The wait ends only when somebody acts.
    Person,
    /// The wait should have ended by itself by now.
    Stuck,
}

impl Waiting {
    pub fn concern(&self, now: Timestamp) -> Option<Concern> {
        use Kind::*;

        let usual_minutes = match self.kind {
            Approval | Recovery | Resume | Host => return Some(Concern::Person),
            Worker | SetAside => 0,
            Start | Fence | Reattach | Engine | Stop | Storage | Process => 1,
            Slot | Pool | Upload | Overlap | MaxActiveRuns => 15,
            Upstream | Sensor => 60,
            // Each of these has a deadline, or waits for something whose own wait would be reported.
            Backfill | Needs | Items | Workflow | Sleep | Retry | Savepoint => return None,
        };
        ((now - self.since).num_minutes() >= usual_minutes).then_some(Concern::Stuck)
    }
}

/// Everything that can hold a task up.
pub struct Situation<'a> {
    pub namespace: &'a str,
    pub run: &'a RunHead,
    pub definition: &'a Task,
    pub task: &'a TaskRun,
    pub latest_attempt: Option<&'a Attempt>,
    /// The task's needs that have not ended.
    pub unmet: Vec<&'a str>,
    /// What keeps the run queued.
    pub obstacle: Option<&'a Obstacle>,
    pub pool: Option<&'a PoolLoad>,
    /// Why masters have set the run aside.
    pub set_aside: Option<&'a str>,
    /// What the task's `wait_for` still lacks, or what in its sub-workflow waits for a person.
    pub shortfall: Option<&'a Text>,
    /// The workers that take work.
    pub workers: &'a [Offer],
}

impl Situation<'_> {
    pub fn waiting(&self) -> Option<Waiting> {
        let since = match self.run.state {
            RunState::Queued => self.run.queued_at,
            _ => self.task.since.or(self.run.started_at).unwrap_or(self.run.queued_at),
        };
        let (kind, message) = match self.task.state {
            state if state.has_ended() => return None,
            _ if self.set_aside.is_some() => {
                (Kind::SetAside, format!("its run, which is {}", self.set_aside?).into())
            }
            _ if self.is_about_to_be_cancelled() => {
                let message =
                    "its turn to be cancelled: a master stops this much work a part at a time";
                (Kind::Stop, message.into())
            }
            TaskState::Pending | TaskState::Queued
                if self.task.is_postponed && self.run.state == RunState::Running =>
            {
                next_step()
            }
            TaskState::Pending if Item::named(&self.task.name).is_some() && self.limits_items() => {
                (Kind::Items, "its turn, under the `max_active` of `for_each`".into())
            }
            TaskState::Pending | TaskState::Queued if self.run.state == RunState::Queued => {
                self.admission()
            }
            TaskState::Pending if self.unmet.is_empty() => next_step(),
            TaskState::Pending => (Kind::Needs, some_of(&self.unmet).into()),
            TaskState::Waiting => self.sensor().or_else(|| self.control())?,
            TaskState::Queued | TaskState::Suspended if self.run.state.is_paused() => {
                let run = self.run.pausing_parent().unwrap_or(self.run.id);
                (Kind::Resume, format!("`remora resume {run}`").into())
            }
            TaskState::Queued if self.run.is_stopping_tasks() => next_step(),
            TaskState::Queued => self.full_pool().unwrap_or_else(|| self.worker()),
            TaskState::Retrying => {
                (Kind::Retry, text!("its retry delay, until ", self.task.wake_at?))
            }
            TaskState::Running | TaskState::Suspending => {
                let attempt = self.latest_attempt?;
                return self.recovery(attempt).or_else(|| savepoint(attempt));
            }
            _ => return None,
        };
        Some(Waiting { kind, message, since })
    }

    /// Whether the task will end at once, when the walk that stops its run's tasks comes to it.
    fn is_about_to_be_cancelled(&self) -> bool {
        let is_spared =
            !self.run.state.is_stopping() && self.definition.flow.when.handles_failure();
        self.run.is_stopping_tasks() && !is_spared && !self.task.takes_time_to_stop()
    }

    fn limits_items(&self) -> bool {
        self.definition.flow.for_each.as_ref().is_some_and(|it| it.max_active.is_some())
    }

    fn admission(&self) -> (Kind, Text) {
        let Some(obstacle) = self.obstacle else {
            return (Kind::Start, "a master to start its run".into());
        };
        let kind = match obstacle {
            Obstacle::Overlap(_) | Obstacle::SameTick(_) => Kind::Overlap,
            Obstacle::Yielded(_) => Kind::Upstream,
            Obstacle::MaxActiveRuns(_) | Obstacle::BackfillShare(_) => Kind::MaxActiveRuns,
            Obstacle::Backfill { .. } => Kind::Backfill,
        };
        (kind, obstacle.text())
    }

    fn sensor(&self) -> Option<(Kind, Text)> {
        let (last, wake_at) = (self.task.not_yet.as_ref()?, self.task.wake_at?);
        let what = match wake_at < last.next_try_at {
            true => "its time to run out".to_owned(),
            false => format!("try {}", last.polling.tries.saturating_add(1)),
        };
        // Workflows have long had plugins that poll, and their clients know no `sensor`.
        let kind = if self.definition.poll_every.is_some() { Kind::Sensor } else { Kind::Sleep };
        Some((kind, text!(what, ", at ", wake_at, last.polling.explain(String::new()))))
    }

    fn control(&self) -> Option<(Kind, Text)> {
        let TaskRun { name, awaits, child, fan_out, stop, .. } = self.task;
        if let Some(FanOut { count, under_way, ended, .. }) = fan_out {
            let message =
                format!("its {count} items: {ended} have ended, {under_way} are under way");
            return Some((Kind::Items, message.into()));
        }
        Some(match (awaits.as_ref()?, self.definition.control.as_deref()?) {
            (Awaited::Time(until), _) => (Kind::Sleep, text!("its sleep to end, at ", *until)),
            (Awaited::Approval(question), control) => {
                let mut command = format!("`remora approve {} {name}`, or `reject`", self.run.id);
                if let Control::Approval { approvers: Some(approvers), .. } = control {
                    command = format!("the decision of {approvers}, by {command}");
                }
                let question = question.as_ref().map(|it| format!(": {it}")).unwrap_or_default();
                (Kind::Approval, (command + &question).into())
            }
            (Awaited::Run { .. }, Control::Workflow { name, .. }) => {
                let verb = if stop.is_some() { "stop" } else { "end" };
                let child = (*child)?;
                let cause = self.shortfall.filter(|_| stop.is_none()).cloned();
                let cause = cause.unwrap_or_else(|| format!("`remora status {child}`").into());
                (Kind::Workflow, text!(text::run(child), format!(" of {name} to {verb}: "), cause))
            }
            (Awaited::Upstream(window), Control::WaitFor { workflow, task, .. }) => {
                let task = task.as_ref().map(|task| format!("task {task} of ")).unwrap_or_default();
                let lack = self.shortfall.map(|lack| text!(": ", lack.clone())).unwrap_or_default();
                (Kind::Upstream, text!(format!("{task}{workflow} to succeed for "), *window, lack))
            }
            _ => return None,
        })
    }

    fn full_pool(&self) -> Option<(Kind, Text)> {
        let PoolLoad { name, slots, holders, unconfirmed_on, .. } =
            self.pool.filter(|pool| pool.is_full())?;

        let why = match slots {
            0 => "has no slots".to_owned(),
            _ => format!("is taken up by {}", some_of(holders)),
        };
        let way_out = unconfirmed_on.first().map_or(String::new(), |host| {
            format!(
                "; an attempt that could not be killed keeps its slot until the host of {host} \
                 answers, or `remora workers declare-dead {host}`"
            )
        });
        Some((Kind::Pool, format!("a slot in the pool {name}, which {why}{way_out}").into()))
    }

    fn worker(&self) -> (Kind, Text) {
        let wanted = Requirements::new(self.namespace, self.definition);
        if self.workers.iter().any(|offer| offer.serves(&wanted)) {
            return (Kind::Slot, format!("a free slot on a worker with {wanted}").into());
        }
        let why = match self.workers.iter().find_map(|offer| offer.missing_feature(&wanted)) {
            Some((feature, why)) => format!("one that is online lacks {feature}: {why}"),
            None => "none is online and taking work".to_owned(),
        };
        (Kind::Worker, format!("a worker with {wanted}; {why}").into())
    }

    fn recovery(&self, attempt: &Attempt) -> Option<Waiting> {
        let waiting =
            |kind, message: String, since| Some(Waiting { kind, message: message.into(), since });
        let host = &attempt.host_name;
        if attempt.needs_watcher()
            && let (kind @ Kind::Worker, message) = self.worker()
        {
            return Some(Waiting { kind, message, since: attempt.since });
        }
        if let Some(trouble) = &attempt.engine_trouble {
            let message = format!("the engine to answer: {}", trouble.reason);
            return waiting(Kind::Engine, message, trouble.since);
        }
        let on_engine = match &attempt.inquiry {
            Some(Inquiry::FindLast) => {
                Some("the engine to show whether anything was submitted".into())
            }
            Some(Inquiry::Sweep) => Some("the applications with this attempt's key to end".into()),
            Some(Inquiry::Cancel(id)) => Some(match &attempt.app_remark {
                Some(remark) => format!("application {id} to be cancelled: {remark}"),
                None => format!("application {id} to be cancelled"),
            }),
            _ => None,
        };
        if let Some(message) = on_engine {
            return waiting(Kind::Engine, message, attempt.since);
        }
        if let Application::Live { .. } = attempt.application {
            return None;
        }
        if let Process::Orphaned { visits, until: Some(_) } = &attempt.process {
            let message = format!("worker {host} to come back, or its process to end");
            return waiting(Kind::Reattach, message, visits.since);
        }
        let visits = attempt.process.visits().or(attempt.upload_visits());
        if let Some(trouble) = visits.and_then(|visits| visits.trouble.as_ref()) {
            let way_out = match self.definition.if_unreachable {
                IfUnreachable::Wait => format!("`remora workers declare-dead {host}`"),
                IfUnreachable::Restart | IfUnreachable::Fail => "the fence timeout".to_owned(),
            };
            let why = if attempt.is_uploading() { " with its artifacts" } else { "" };
            let message =
                format!("the host of {host} to answer{why} ({}), or {way_out}", trouble.reason);
            return waiting(Kind::Host, message, trouble.since);
        }
        if let (Some(trouble), Some(_)) = (&attempt.fence_trouble, attempt.process.holder()) {
            let message = format!("its work on {host} to be ended: {}", trouble.reason);
            return waiting(Kind::Fence, message, trouble.since);
        }
        if let Some(waiting) = transfer(attempt) {
            return Some(waiting);
        }
        match (&attempt.process, attempt.stop) {
            (Process::Fencing { visits }, _) => {
                waiting(Kind::Fence, format!("its process on {host} to be killed"), visits.since)
            }
            (Process::Orphaned { visits, .. }, _) => {
                let message = format!("its process on {host} to end, or that worker to come back");
                waiting(Kind::Reattach, message, visits.since)
            }
            (Process::Held { .. }, Some(cause)) => {
                let why = match (cause, &self.task.mark) {
                    (Cause::Timeout, _) => "it timed out",
                    (Cause::Cancel, Some(_)) => "it has been marked",
                    (Cause::Cancel, None) => "its run is being stopped",
                };
                waiting(Kind::Stop, format!("its process on {host} to stop: {why}"), attempt.since)
            }
            // A driver can outlive an application that the engine has killed.
            (Process::Held { .. }, None) => {
                let id = attempt.application.id()?;
                let message = format!("its process on {host} to end: application {id} has ended");
                waiting(Kind::Process, message, attempt.since)
            }
            (Process::Ended(_), _) => None,
        }
    }
}

fn next_step() -> (Kind, Text) {
    (Kind::Start, "its turn: a master starts this much work a part at a time".into())
}

fn transfer(attempt: &Attempt) -> Option<Waiting> {
    let (kind, message, since) = match (&attempt.upload, &attempt.storage_trouble) {
        (Some(Upload::Pending { .. }), Some(trouble)) => {
            let message = format!("its artifacts to be stored: {}", trouble.reason);
            (Kind::Storage, message, trouble.since)
        }
        (Some(Upload::Pending { since, .. }), None) => {
            let how = if attempt.upload_visits().is_some() { " over SSH" } else { "" };
            let message = format!("its artifacts to come from {}{how}", attempt.host_name);
            (Kind::Upload, message, *since)
        }
        (_, Some(trouble)) if attempt.process.holder().is_some() && attempt.stop.is_none() => {
            (Kind::Storage, format!("its files to arrive: {}", trouble.reason), trouble.since)
        }
        _ => return None,
    };
    Some(Waiting { kind, message: message.into(), since })
}

fn savepoint(attempt: &Attempt) -> Option<Waiting> {
    let request = attempt.awaited_savepoint()?;
    let message = text!("a savepoint, until ", request.deadline?);
    Some(Waiting { kind: Kind::Savepoint, message, since: request.since })
}

#[cfg(test)]
mod tests {
    use chrono::TimeDelta;

    use super::*;

    #[test]
    fn a_wait_is_a_concern_once_it_is_longer_than_usual_for_its_kind() {
        let after = |kind, minutes| {
            let since = Timestamp::UNIX_EPOCH;
            Waiting { kind, message: Text::default(), since }
                .concern(since + TimeDelta::minutes(minutes))
        };
        assert_eq!(after(Kind::Approval, 0), Some(Concern::Person));
        assert_eq!(after(Kind::Worker, 0), Some(Concern::Stuck));
        assert_eq!([after(Kind::Slot, 14), after(Kind::Slot, 15)], [None, Some(Concern::Stuck)]);
        assert_eq!(after(Kind::Sleep, 10_000), None);
    }
}
