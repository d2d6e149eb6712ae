//! A confirmation covers only what its form showed. The form carries a [`Seen`], and its command is
//! refused if the run would now give another.

use std::hash::{DefaultHasher, Hash, Hasher};

use serde::{Deserialize, Serialize};

use super::{Accepted, Answer, Awaited, Plan, Refusal, Snapshot, TaskRun, TaskState, Verb};
use crate::id::RunId;
use crate::{Timestamp, word};

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Seen {
    /// The task to mark or to review.
    task: Option<SeenTask>,
    newer_run: Option<RunId>,
    /// A hash of whatever else the verb's effect depends on.
    rest: u64,
    /// The form offered a change, so it is news if somebody else has made that meanwhile.
    #[serde(default)]
    is_change: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Hash, Serialize, Deserialize)]
struct SeenTask {
    state: TaskState,
    since: Option<Timestamp>,
    attempts: u32,
    mark: Option<u64>,
}

impl Seen {
    /// For a verb that stops work, on a run that was last queued at this time.
    pub fn for_stopping(queued_at: Timestamp) -> Self {
        Self { rest: hash(queued_at), ..Self::default() }
    }
}

impl SeenTask {
    fn of(TaskRun { state, since, attempts, mark, .. }: &TaskRun) -> Self {
        let mark = mark.as_ref().map(|mark| hash((mark.to_string(), &mark.outputs)));
        Self { state: *state, since: *since, attempts: *attempts, mark }
    }
}

impl Snapshot<'_> {
    /// What a form for this verb shows now.
    pub fn seen(&self, verb: &Verb) -> Seen {
        self.seen_with(verb, &self.decide_verb(verb))
    }

    fn seen_with(&self, verb: &Verb, answer: &Answer) -> Seen {
        let (head, latest_command) = (self.head, self.head.tally.requests.first());
        let version = match answer {
            Ok(Accepted::Change(Plan { amended: Some(amended), .. })) => amended.version,
            _ => head.version,
        };
        let rest = match (verb, answer) {
            (Verb::Retry { .. }, Ok(Accepted::Change(plan))) => {
                let tasks =
                    plan.reset.iter().map(|name| (name, self.tasks.get(name).map(SeenTask::of)));
                hash((latest_command, version, Vec::from_iter(tasks)))
            }
            // Tasks may end while the form is open, or a busy run could never be restarted.
            (Verb::Restart(_), _) => hash((latest_command, version, head.queued_at, head.ended_at)),
            (Verb::Resume(_), _) => hash(latest_command),
            (Verb::Mark { .. } | Verb::Review { .. }, _) => 0,
            // The verbs that stop work hold unless the run has ended and been queued again.
            _ => Seen::for_stopping(head.queued_at).rest,
        };
        let task = verb.task().and_then(|name| self.tasks.get(name)).map(SeenTask::of);
        let newer_run = self.newer_run().filter(|_| verb.needs_relatives());
        Seen { task, newer_run, rest, is_change: matches!(answer, Ok(Accepted::Change(_))) }
    }

    /// Passes on the `answer` to a verb, unless the run has changed since its form was shown.
    pub(super) fn unless_changed(&self, seen: Seen, verb: &Verb, answer: Answer) -> Answer {
        let now = self.seen_with(verb, &answer);
        if let Some(((before, after), name)) = seen.task.zip(now.task).zip(verb.task())
            && before != after
        {
            let TaskRun { state, reason, mark, awaits, .. } = &self.tasks[name];
            let because = reason.as_ref().map(|it| format!(": {it}")).unwrap_or_default();
            let change = match (mark, state, awaits) {
                (Some(mark), ..) if before.mark != after.mark => format!("has been {mark}"),
                (_, TaskState::Waiting, Some(Awaited::Approval(_))) => {
                    "is waiting for a new approval".to_owned()
                }
                _ if before.state != *state => format!("is now {}{because}", word(state)),
                _ => format!("has run again, and is {} again{because}", word(state)),
            };
            return Err(Refusal::TaskChanged { task: name.to_owned(), change });
        }
        let accepted = answer?;
        match now.newer_run {
            Some(newer) if seen.newer_run != now.newer_run => Err(Refusal::Superseded { newer }),
            _ if seen.rest != now.rest => Err(Refusal::RunChanged),
            _ if seen.is_change && accepted == Accepted::NoChange => {
                Err(Refusal::AlreadyDone { state: self.head.state })
            }
            _ => Ok(accepted),
        }
    }
}

/// Masters of different builds may disagree on it, which only has a form shown again.
fn hash(value: impl Hash) -> u64 {
    let mut hasher = DefaultHasher::new();
    value.hash(&mut hasher);
    hasher.finish()
}
