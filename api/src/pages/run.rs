//! A run's page: its graph, one chosen task with its log, its attempts along time, and its history.

use std::collections::{BTreeMap, HashMap};

use askama::Template;
use remora_core::history::Kind;
use remora_core::run::{Action, TaskState};

use remora_core::waiting::{self, Waiting};
use remora_core::word;
use remora_core::workflow::{Item, Task, Workflow};
use tokio::task::block_in_place;

use super::frame::Frame;
use super::gantt::Gantt;
use super::graph::Graph;
use super::{Page, link_reasons, render, show, to};
use crate::prelude::*;
use crate::v1::commands::UnlockedRun;
use crate::v1::status;

const ROWS: usize = 100;
const WAITS_SHOWN: usize = 3;
const EVENTS_SHOWN: usize = 200;

#[derive(Template)]
#[template(path = "run.html")]
struct Run<'a> {
    frame: &'a Frame,
    status: &'a Status,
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
        task.name.to_lowercase().contains(&search)
            && state.as_ref().is_none_or(|state| *state == word(&task.state))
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

/// The task that somebody who opens the run most likely wants.
fn default_task<'a>(status: &'a Status, workflow: &Workflow) -> Option<&'a TaskStatus> {
    let may_fail = |name| workflow.task(name).is_some_and(|task| task.flow.allow_failure);
    status.tasks.iter().min_by_key(|task| {
        let was_adopted = task.attempts.iter().any(|it| it.host != it.worker);
        let rank = match (task.state, task.waiting_for.as_ref().map(|waiting| waiting.kind)) {
            (_, Some(waiting::Kind::Approval)) => 0,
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
        let succeeded = items.iter().filter(|item| item.state == TaskState::Succeeded).count();
        let detail = match (items.len(), task.time_run(frame.now)) {
            (0, None) => String::new(),
            (0, time) => format!(" · {}", frame.took(time)),
            (all, _) => format!(" · {succeeded}/{all}"),
        };
        (node.state, node.caption) = (Some(task.state), frame.label(task.state) + &detail);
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

    /// What holds the run up, with the first task that each holds, and how many more.
    fn waits(&self) -> Vec<(&str, &Waiting, usize)> {
        let mut waits: Vec<(&str, &Waiting, usize)> = Vec::new();
        for task in &self.status.tasks {
            let Some(waiting) = &task.waiting_for else { continue };
            let is_routine = matches!(waiting.kind, waiting::Kind::Needs | waiting::Kind::Items);
            match waits.iter().position(|(_, known, _)| known.message == waiting.message) {
                Some(index) => waits[index].2 += 1,
                None if waits.len() < WAITS_SHOWN && !is_routine => {
                    waits.push((&task.name, waiting, 0))
                }
                None => {}
            }
        }
        waits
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
