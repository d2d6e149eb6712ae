//! A run's page: its graph, one chosen task with its log, its attempts along time, and its history.

use std::collections::{BTreeMap, HashMap};

use askama::Template;
use remora_core::history::Kind;
use remora_core::run::{Action, RunHead, TaskState};
use remora_core::waiting::{self, Waiting};
use remora_core::word;
use remora_core::workflow::{Item, Task, Workflow};
use tokio::task::block_in_place;

use super::frame::Frame;
use super::gantt::Gantt;
use super::graph::Graph;
use super::language::Phrase;
use super::{Page, link_reasons, render, show, to};
use crate::prelude::*;
use crate::v1::commands::UnlockedRun;
use crate::v1::status;

const ROWS: usize = 100;
const WAITS_SHOWN: usize = 3;
const ATTEMPTS_SHOWN: usize = 50;
const ITEM_CHARACTERS_SHOWN: usize = 200;
const EVENTS_SHOWN: usize = 200;

#[derive(Template)]
#[template(path = "run.html")]
struct Run<'a> {
    frame: &'a Frame,
    status: &'a Status,
    head: &'a RunHead,
    graph: Graph,
    gantt: Option<Gantt<'a>>,
    task: &'a TaskStatus,
    definition: &'a Task,
    /// The first files that the task has published, unless they have been deleted.
    artifacts: Option<Vec<Artifact>>,
    /// The attempt whose log is shown.
    attempt: Option<&'a AttemptStatus>,
    /// The tasks that the table's filters let through.
    listed: Vec<&'a TaskStatus>,
    skip: usize,
    run_actions: Vec<Action>,
    task_actions: Vec<Action>,
}

pub async fn run(api: Reader, frame: Frame, Path(id): Path<RunId>) -> Page {
    let run = UnlockedRun::read(&api, id).await?;
    let (workflow, frame) = (&run.version.workflow, &frame);
    let mut status = status::of(&api.store, &run.detail, &run.tasks, &run.version).await?;
    link_reasons(&api, vec![&mut status.run]).await?;
    let status = &status;

    // An item is gone while its `for_each` starts over, and a link to it should still open.
    let named =
        frame.given("task").and_then(|name| status.tasks.iter().find(|task| task.name == name));
    let task = named.or_else(|| default_task(status, workflow)).expect("a workflow has a task");
    let number = frame.parameter("attempt").parse().ok();
    let attempt = task.attempts.iter().find(|attempt| Some(attempt.number) == number);
    let attempt = attempt.or(task.attempts.last());
    let artifacts = super::artifacts::files_of(&api, id, run.tasks.get(&task.name)).await?;

    let (search, state) = (frame.parameter("search").trim().to_lowercase(), frame.given("state"));
    let listed = Vec::from_iter(status.tasks.iter().filter(|task| {
        has_words(task, &search) && state.as_ref().is_none_or(|state| *state == word(&task.state))
    }));
    let skip = frame.parameter("skip").parse().ok().filter(|skip| *skip < listed.len());
    let skip = skip
        .unwrap_or(listed.iter().position(|row| row.name == task.name).unwrap_or(0) / ROWS * ROWS);

    block_in_place(|| {
        let mut graph = Graph::of(workflow, Some(declared_name(task)), frame);
        paint(&mut graph, status, frame);
        let (gantt, definition) =
            (Gantt::of(status, frame), workflow.task(&task.name).expect("it is of this version"));
        render(Run {
            frame,
            status,
            head: &run.detail.head,
            graph,
            gantt,
            task,
            definition,
            attempt,
            artifacts,
            listed,
            skip,
            run_actions: run.snapshot().allowed_actions(None),
            task_actions: crate::v1::gates::task_actions(&api, &run, &task.name),
        })
    })
}

/// Whether each word of a search in lower case is in the task's name, or in its item.
fn has_words(task: &TaskStatus, search: &str) -> bool {
    search.split_whitespace().all(|word| {
        task.name.to_lowercase().contains(word)
            || !task.item.is_null() && show::value(&task.item).to_lowercase().contains(word)
    })
}

/// Whether the task goes on only once somebody has acted on it, or on what is below it.
fn needs_person(task: &TaskStatus) -> bool {
    let kind = task.waiting_for.as_ref().map(|waiting| waiting.kind);
    task.held_up_by.is_some() || matches!(kind, Some(waiting::Kind::Approval | waiting::Kind::Host))
}

/// The task that somebody who opens the run most likely wants.
fn default_task<'a>(status: &'a Status, workflow: &Workflow) -> Option<&'a TaskStatus> {
    let may_fail = |name| workflow.task(name).is_some_and(|task| task.flow.allow_failure);
    status.tasks.iter().min_by_key(|task| {
        let was_adopted = task.attempts.iter().any(|it| it.host != it.worker);
        let rank = match (task.state, task.waiting_for.as_ref().map(|waiting| waiting.kind)) {
            _ if needs_person(task) => 0,
            (TaskState::Failed, _) if may_fail(&task.name) => 4,
            (TaskState::Failed, _) => 1,
            (_, Some(waiting::Kind::Items | waiting::Kind::Needs)) => 6,
            (TaskState::Running | TaskState::Retrying, _) => 2,
            (state, _) if state.is_under_way() => 3,
            _ if task.attempts.len() > 1 || was_adopted => 4,
            _ => 5,
        };
        (rank, task.attempts.is_empty())
    })
}

fn declared_name(task: &TaskStatus) -> &str {
    Item::named(&task.name).map_or(&task.name, |item| item.task)
}

fn paint(graph: &mut Graph, status: &Status, frame: &Frame) {
    let mut groups = HashMap::<_, Vec<_>>::new();
    status.tasks.iter().for_each(|task| groups.entry(declared_name(task)).or_default().push(task));
    for node in &mut graph.nodes {
        let Some((task, items)) = groups.get(&*node.name).and_then(|group| group.split_first())
        else {
            continue;
        };
        let count = |state| items.iter().filter(|item| item.state == state).count();
        let (all, state) = (items.len(), frame.label(task.state));
        let of_all = |count: usize, phrase: Phrase| phrase.with(count).with(all).to_string();
        let (failed, succeeded) = (count(TaskState::Failed), count(TaskState::Succeeded));
        node.state = Some(task.state);
        node.caption = match (task.state, task.time_run(frame.now)) {
            (TaskState::Failed | TaskState::Waiting, _) if failed > 0 => {
                of_all(failed, frame.t("{} of {} failed"))
            }
            (TaskState::Waiting, _) if all > 0 => {
                let ended = items.iter().filter(|item| item.state.has_ended()).count();
                of_all(ended, frame.t("{} of {} ended"))
            }
            (TaskState::Succeeded, _) if succeeded > 0 => {
                of_all(succeeded, frame.t("{} of {} succeeded"))
            }
            (_, time @ Some(_)) if all == 0 => {
                format!("{state} · {}", frame.took(time))
            }
            _ => state,
        };
    }
}

impl Run<'_> {
    fn counts(&self) -> BTreeMap<String, (TaskState, usize)> {
        let mut counts = BTreeMap::new();
        for task in &self.status.tasks {
            counts.entry(word(&task.state)).or_insert((task.state, 0)).1 += 1;
        }
        counts
    }

    /// What holds the run up, with the first task that each holds, and how many more. What needs a
    /// person comes first.
    fn waits(&self) -> Vec<(&TaskStatus, &Waiting, usize)> {
        let mut waits: Vec<(&TaskStatus, &Waiting, usize)> = Vec::new();
        let tasks = |first| self.status.tasks.iter().filter(move |it| needs_person(it) == first);
        for task in tasks(true).chain(tasks(false)) {
            let Some(waiting) = &task.waiting_for else { continue };
            let is_routine = matches!(waiting.kind, waiting::Kind::Needs | waiting::Kind::Items);
            match waits.iter().position(|(_, known, _)| known.message == waiting.message) {
                Some(index) => waits[index].2 += 1,
                None if waits.len() < WAITS_SHOWN && !is_routine => waits.push((task, waiting, 0)),
                None => {}
            }
        }
        waits
    }

    /// Where to end a task's wait, if that is on another page: a label and an address.
    fn way_out(&self, task: &TaskStatus) -> Option<(&'static str, String)> {
        match (&task.held_up_by, task.waiting_for.as_ref()?.kind) {
            (Some(HeldUpBy { run, task: Some(name) }), _) => {
                Some(("Go to the approval", to::task(run, name)))
            }
            (Some(HeldUpBy { run, task: None }), _) => {
                Some(("Go to the paused run", format!("/runs/{run}")))
            }
            (None, waiting::Kind::Host) if self.frame.may_administer() => Some((
                "Declare dead",
                to::worker_action(&task.attempts.last()?.host, "declare-dead"),
            )),
            _ => None,
        }
    }

    /// The start of a task's item, if it is one.
    fn item_of(&self, task: &TaskStatus) -> Option<String> {
        let value = (!task.item.is_null()).then(|| show::value(&task.item))?;
        Some(match value.char_indices().nth(ITEM_CHARACTERS_SHOWN) {
            Some((end, _)) => format!("{}…", &value[..end]),
            None => value,
        })
    }

    /// The chosen task's latest attempts, or all on request.
    fn attempts(&self) -> &[AttemptStatus] {
        let shown =
            if self.frame.given("attempts").is_some() { usize::MAX } else { ATTEMPTS_SHOWN };
        &self.task.attempts[self.task.attempts.len().saturating_sub(shown)..]
    }

    /// A newer version, if the run has something to retry, which that version may have mended.
    fn version_to_offer(&self) -> Option<i32> {
        self.status.run.newer_version.filter(|_| self.run_actions.contains(&Action::Retry))
    }

    fn story(&self) -> &[HistoryEntry] {
        let shown = if self.frame.given("story").is_some() { usize::MAX } else { EVENTS_SHOWN };
        &self.status.events[self.status.events.len().saturating_sub(shown)..]
    }

    /// The attempt whose application an event speaks of.
    fn application_of(&self, event: &HistoryEntry) -> Option<&AttemptStatus> {
        let is_of_application = matches!(event.kind, Kind::Submitted | Kind::Adopted);
        let name = event.task.as_ref().filter(|_| is_of_application)?;
        let task = self.status.tasks.iter().find(|task| task.name == *name)?;
        task.attempts.iter().rfind(|it| it.started_at <= event.at && it.app_id.is_some())
    }

    fn is_primary(&self, action: &Action, is_of_task: bool) -> bool {
        matches!(action, Action::Approve | Action::Resume)
            || *action == Action::Retry && !is_of_task
    }

    fn task_button(&self, action: &Action) -> String {
        match action {
            Action::Retry => "retry task".to_owned(),
            Action::Mark => "mark as…".to_owned(),
            _ => show::label(action),
        }
    }

    fn has_items(&self) -> bool {
        self.definition.flow.for_each.is_some() && Item::named(&self.task.name).is_none()
    }
}
