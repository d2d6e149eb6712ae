//! The overview: what needs the person on call, most urgent first.

use std::collections::BTreeMap;

use askama::Template;
use chrono::TimeDelta;
use remora_core::Timestamp;
use remora_core::run::RunState;
use remora_core::text;
use remora_core::text::Text;
use remora_core::waiting::{Concern, Kind, Waiting};
use remora_core::worker::WorkerState;
use remora_store::{Failing, ScheduleWithoutRun};

use super::frame::Frame;
use super::{Page, link_reasons, render, show, to};
use crate::prelude::*;
use crate::v1::status::wait_of;

/// How many items of each kind are shown.
const SHOWN: u32 = 20;
const SHOWN_ON_REQUEST: u32 = 200;
/// A worker that never comes back stays lost. It is shown for this long, or until somebody sees to it.
const LOST_LATELY: TimeDelta = TimeDelta::hours(24);

#[derive(Template)]
#[template(path = "overview.html")]
struct Overview {
    frame: Frame,
    sections: [Section; 5],
    active: Vec<RunSummary>,
    active_counts: BTreeMap<RunState, u32>,
    /// How many items of each kind were asked for.
    limit: u32,
    next_ticks: Vec<(WorkflowName, Timestamp)>,
    online: Vec<WorkerSummary>,
    has_workflows: bool,
}

struct Section {
    id: &'static str,
    title: &'static str,
    look: &'static str,
    items: Vec<Item>,
}

#[derive(Default)]
struct Item {
    title: String,
    subtitle: String,
    link: String,
    message: Text,
    at: Option<Timestamp>,
    /// A link to others like it.
    more: Option<(String, String)>,
    /// What an operator would do next, and where.
    action: Option<(&'static str, String)>,
}

impl Item {
    /// A stable ID, so that a refresh leaves the focus on the same item.
    fn id(&self) -> String {
        format!("{}{}", self.title, self.subtitle).replace(' ', "")
    }

    /// A run's item is titled with its workflow's name, which is not ours to translate.
    fn title_in(&self, frame: &Frame) -> String {
        if self.subtitle.is_empty() { frame.say(&self.title) } else { self.title.clone() }
    }

    fn of(
        run: &RunSummary,
        task: Option<&str>,
        message: impl Into<Text>,
        at: Option<Timestamp>,
    ) -> Self {
        let link = task.map_or(format!("/runs/{}", run.id), |task| to::task(run.id, task));
        let task = task.map(|task| format!(" · {task}")).unwrap_or_default();
        let subtitle = format!("run {}{task}", run.id);
        Self { subtitle, ..Self::elsewhere(run.workflow.clone(), &link, message, at) }
    }

    fn failed(run: &RunSummary, remark: &str) -> Self {
        let reason = run.reason.clone().unwrap_or("it has failed".into());
        let action = match run.parent {
            // Retrying a sub-workflow directly would leave its parent failed.
            Some(parent) => ("Its parent", format!("/runs/{parent}")),
            None => ("Retry", format!("/runs/{}/retry", run.id)),
        };
        // A run that is stopping refuses a retry.
        let action = (!run.state.is_stopping()).then_some(action);
        Self { action, ..Self::of(run, None, text!(reason, remark), run.ended_at) }
    }

    fn with_failed_task(run: &RunSummary) -> Self {
        match run.state {
            RunState::Running => Self::failed(run, ". The rest of the run goes on"),
            state => Self::failed(run, &format!(". The run is {}", show::label(state))),
        }
    }

    fn failing(Failing { run, failures, has_succeeded_since }: Failing) -> Self {
        let remark = if has_succeeded_since { ". A later run has succeeded" } else { "" };
        let all = to::filtered("/runs", "workflow", &run.workflow) + "&state=failed";
        let more = (failures > 1).then(|| (format!("{failures} failures in 24 hours"), all));
        Self { more, ..Self::failed(&run, remark) }
    }

    fn without_run(ScheduleWithoutRun { workflow, at, skipped }: ScheduleWithoutRun) -> Self {
        let message = match skipped {
            Some(reason) => format!("a tick was not run: {reason}"),
            None => "a run was replaced by the next before it could end".to_owned(),
        };
        let link = to::workflow(&workflow) + "/ticks";
        Self::elsewhere(workflow.to_string(), &link, message, Some(at))
    }

    fn waiting(run: &RunSummary, task: Option<&str>, waiting: Waiting) -> Self {
        let Waiting { kind, message, since } = waiting;
        let action =
            task.filter(|_| kind == Kind::Approval).map(|task| ("Decide", to::task(run.id, task)));
        Self { action, ..Self::of(run, task, text!("waits for ", message), Some(since)) }
    }

    fn elsewhere(
        title: String,
        link: &str,
        message: impl Into<Text>,
        at: Option<Timestamp>,
    ) -> Self {
        Self { title, link: link.to_owned(), message: message.into(), at, ..Self::default() }
    }
}

pub async fn overview(api: Reader, frame: Frame) -> Page {
    let limit = if frame.given("all").is_some() { SHOWN_ON_REQUEST } else { SHOWN };
    let mut found = api.store.monitoring().overview(api.reach(), limit).await?;
    let failing = found.failing.iter_mut().map(|it| &mut it.run);
    link_reasons(&api, failing.chain(&mut found.with_failed_task).collect()).await?;
    let workers = api.store.workers().list().await?;
    let (mut person, mut stuck) = (Vec::new(), Vec::new());

    for remora_store::UnconfirmedKill { run, task, host } in &found.unconfirmed_kills {
        let message =
            format!("its process could not be killed, and may still be running on {host}");
        person.push(Item::of(run, Some(task), message, None));
    }
    for run in &found.set_aside {
        stuck.push(Item::of(run, None, run.reason.clone().unwrap_or_default(), None));
    }
    for remora_store::Wait { run: id, task } in &found.waits {
        let Some((run, waiting)) = wait_of(&api.store, *id, task.as_deref()).await? else {
            continue;
        };
        let list = match waiting.concern(frame.now) {
            Some(Concern::Person) => &mut person,
            Some(Concern::Stuck) => &mut stuck,
            None => continue,
        };
        list.push(Item::waiting(&run, task.as_deref(), waiting));
    }
    let is_paused = |run: &&RunSummary| matches!(run.state, RunState::Paused | RunState::Suspended);
    let paused = Vec::from_iter(found.active.iter().filter(is_paused));
    // The parent's resume is all that it takes.
    let is_with_parent = |run: &RunSummary| paused.iter().any(|it| Some(it.id) == run.parent);
    for run in paused.iter().filter(|run| !is_with_parent(run)) {
        let item = Item::of(run, None, format!("it is {}", show::label(run.state)), None);
        person.push(Item { action: Some(("Resume", format!("/runs/{}/resume", run.id))), ..item });
    }
    let unreachable = api.store.workers().unreachable().await?;
    for name in &unreachable {
        let is_name_taken = |it: &WorkerSummary| {
            it.name == *name && matches!(it.state, WorkerState::Online | WorkerState::Draining)
        };
        let host = match workers.iter().any(is_name_taken) {
            true => "the host of an earlier worker with this name",
            false => "its host",
        };
        let trouble = format!("{host} does not answer, and tasks may still run there");
        let action = ("Declare dead", to::worker_action(name, "declare-dead"));
        let item = Item::elsewhere(format!("Worker {name}"), "/workers", trouble, None);
        person.push(Item { action: frame.may_administer().then_some(action), ..item });
    }
    for worker in workers.iter().filter(|worker| !unreachable.contains(&worker.name)) {
        let trouble = match worker.state {
            WorkerState::Lost if worker.drained || worker.declared_dead => continue,
            WorkerState::Lost if frame.now - worker.heard_at < LOST_LATELY => "it is lost",
            WorkerState::Draining if worker.disk_full => "its disk is full, so it takes no tasks",
            _ => continue,
        };
        let title = format!("Worker {}", worker.name);
        let item = Item::elsewhere(title, "/workers", trouble, Some(worker.heard_at));
        let can_remove = frame.may_administer() && worker.is_gone() && worker.stranded == 0;
        let action = can_remove.then(|| ("Remove", to::worker_action(&worker.name, "remove")));
        person.push(Item { action, ..item });
    }
    let calendars = api.store.calendars().list(api.reach()).await?;
    for calendar in calendars.iter().filter(|it| !it.used_by.is_empty()) {
        let Some(warning) = &calendar.warning else { continue };
        let message =
            format!("{warning}. It is used by {}", remora_core::some_of(&calendar.users()));
        let title = format!("Calendar {}", calendar.full_name());
        person.push(Item::elsewhere(title, "/calendars", message, None));
    }
    if found.failing_alerts > 0 {
        let title = show::count(found.failing_alerts, "alert");
        person.push(Item::elsewhere(title, "/alerts?unsent=true", "could not be sent yet", None));
    }
    if found.given_up_alerts > 0 {
        let (title, href) =
            (show::count(found.given_up_alerts, "alert"), "/alerts?delivery=given_up");
        person.push(Item::elsewhere(title, href, "given up, so nobody was told", None));
    }
    stuck.sort_by_key(|item| item.at);

    let late = found.late.iter().map(|run| {
        let message = format!("it is past its deadline, and still {}", show::label(run.state));
        Item::of(run, None, message, run.started_at)
    });
    let with_failed_task = found.with_failed_task.iter().map(Item::with_failed_task);
    let failed = with_failed_task.chain(found.failing.into_iter().map(Item::failing)).collect();
    let late = late.chain(found.without_run.into_iter().map(Item::without_run)).collect();
    api.master.catch_up_on_staleness().await?;
    let stale = api.store.staleness().list(api.reach(), limit).await?;
    let stale = stale.iter().map(|(run, since)| {
        Item::of(run, None, run.stale_reason.clone().unwrap_or_default(), Some(*since))
    });
    let sections = [
        Section { id: "person", title: "Needs a person", look: "person", items: person },
        Section { id: "failed", title: "Failed", look: "bad", items: failed },
        Section { id: "late", title: "Late", look: "late", items: late },
        Section { id: "stuck", title: "Stuck", look: "lost", items: stuck },
        Section { id: "stale", title: "Stale", look: "again", items: stale.collect() },
    ];
    let online = Vec::from_iter(workers.into_iter().filter(|it| it.state == WorkerState::Online));
    let remora_store::Overview { active, active_counts, next_ticks, has_workflows, .. } = found;
    render(Overview {
        frame,
        sections,
        active,
        active_counts,
        limit,
        next_ticks,
        online,
        has_workflows,
    })
}

impl Overview {
    fn is_cut_short(&self, section: &Section) -> bool {
        section.items.len() >= self.limit as usize
    }

    fn active_count(&self) -> usize {
        self.active_counts.values().sum::<u32>() as usize
    }

    fn slots(&self) -> (u32, u32) {
        let used = self.online.iter().map(|worker| worker.running).sum();
        (used, self.online.iter().map(|worker| worker.slots).sum())
    }
}
