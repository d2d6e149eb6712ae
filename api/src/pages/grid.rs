//! One workflow's runs as a grid: a column for each run, and a row for each task.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::sync::Arc;

use askama::Template;
use remora_core::run::{RunState, TaskState};
use remora_core::zone::Tz;
use remora_store::{Cell, Version};

use super::frame::Frame;
use super::workflow::next_ticks;
use super::{Page, render, show, to};
use crate::prelude::*;
use crate::v1::workflows;

const GRID_RUNS: u32 = 30;
const GRID_TASKS: usize = 100;

#[derive(Template)]
#[template(path = "workflow/grid.html")]
struct Grid<'a> {
    frame: Frame,
    workflow: WorkflowSummary,
    /// In the order of the times that they stand for.
    page: remora_api_types::Page<RunSummary>,
    /// The current version, and those of the runs.
    versions: &'a BTreeMap<i32, Arc<Version>>,
    tasks: &'a [&'a str],
    task_count: usize,
    skip: usize,
    cells: HashMap<(RunId, &'a str), &'a Cell>,
}

/// One column of the grid: a run, or its chosen task.
struct Column {
    seconds: Option<f64>,
    look: &'static str,
}

pub async fn grid(api: Reader, frame: Frame, Path(name): Path<WorkflowName>) -> Page {
    let workflow = workflows::summary(&api, &name).await?;
    let paging = Paging::new(frame.given("cursor"), Some(GRID_RUNS))?;
    let runs = api.store.runs().by_time(&name, paging.key, paging.wanted()).await?;
    let Json(mut page) = paging.page(runs, |run| (run.date, run.scheduled_at, run.id));
    page.items.reverse();

    let numbers = page.items.iter().map(|run| run.version).chain([workflow.version]);
    let mut versions = BTreeMap::new();
    for number in BTreeSet::from_iter(numbers) {
        let version = api.store.versions().get(&name, Some(number)).await?;
        versions.insert(number, version.ok_or_else(|| workflows::unknown(&name))?);
    }
    let names = versions.values().rev().flat_map(|it| it.workflow.tasks().map(|(name, _)| name));
    let mut seen = HashSet::new();
    let mut tasks = Vec::from_iter(names.filter(|name| seen.insert(*name)));
    // A red run must not have its red task on another page.
    if tasks.len() > GRID_TASKS {
        let failed = page.items.iter().filter(|run| run.state == RunState::Failed);
        let failed =
            api.store.runs().failed_tasks(&Vec::from_iter(failed.map(|run| run.id))).await?;
        let failed = HashSet::<_>::from_iter(failed);
        tasks.sort_by_key(|name| !failed.contains(*name));
    }

    let task_count = tasks.len();
    let skip = frame.parameter("skip").parse().ok().filter(|skip| *skip < task_count).unwrap_or(0);
    let tasks = &tasks[skip..task_count.min(skip + GRID_TASKS)];
    let cells =
        api.store.runs().grid(&Vec::from_iter(page.items.iter().map(|run| run.id)), tasks).await?;
    let cells = cells.iter().map(|cell| ((cell.run, &*cell.task), cell)).collect();
    render(Grid { frame, workflow, page, versions: &versions, tasks, task_count, skip, cells })
}

impl Grid<'_> {
    fn has_task(&self, version: i32, task: &str) -> bool {
        self.versions[&version].workflow.task(task).is_some()
    }

    fn is_removed(&self, task: &str) -> bool {
        !self.has_task(self.workflow.version, task)
    }

    fn state(&self, run: &RunSummary, task: &str) -> Option<TaskState> {
        let untouched = || self.has_task(run.version, task).then_some(TaskState::Pending);
        self.cells.get(&(run.id, task)).map(|cell| cell.state).or_else(untouched)
    }

    /// The failures that the task's state does not show.
    fn hidden_failures(&self, run: &RunSummary, task: &str) -> u32 {
        let cell = self.cells.get(&(run.id, task)).filter(|cell| cell.state != TaskState::Failed);
        cell.map_or(0, |cell| cell.failures)
    }

    /// The version of the column before this one, if that is another.
    fn version_before(&self, column: usize) -> Option<i32> {
        let before = self.page.items[column.checked_sub(1)?].version;
        (before != self.page.items[column].version).then_some(before)
    }

    /// The address of the changes between two versions, from the older to the newer.
    fn changes(&self, one: i32, other: i32) -> String {
        let address = to::workflow(&self.workflow.full_name());
        format!("{address}/source?version={}&from={}", one.max(other), one.min(other))
    }

    fn zone(&self) -> Tz {
        self.versions[&self.workflow.version].workflow.timezone()
    }

    /// A run's own date, and its time or else its year. In the reader's zone it could be another day.
    fn date_label(&self, run: &RunSummary) -> (String, String) {
        let year = |at: chrono::NaiveDate| at.format("%Y").to_string();
        let detail = match year(run.date) {
            year if year != self.frame.format(self.frame.now, "%Y") => year,
            _ => run.scheduled_at.with_timezone(&self.zone()).format("%H:%M").to_string(),
        };
        (run.date.format(self.frame.language.look_up("%b %-d")).to_string(), detail)
    }

    fn chosen(&self) -> Option<String> {
        self.frame.given("task").filter(|task| self.tasks.contains(&task.as_str()))
    }

    fn columns(&self) -> Vec<Column> {
        let chosen = self.chosen();
        let column = |run: &RunSummary| match &chosen {
            Some(task) => Column {
                seconds: self.cells.get(&(run.id, task)).and_then(|cell| cell.seconds),
                look: show::look(self.state(run, task).unwrap_or_default()),
            },
            None => Column {
                seconds: run.time_run(self.frame.now).map(|time| time.as_seconds_f64()),
                look: show::look(run.state),
            },
        };
        self.page.items.iter().map(column).collect()
    }

    /// The median and the longest duration.
    fn durations(&self) -> Option<(f64, f64)> {
        let mut all = Vec::from_iter(self.columns().iter().filter_map(|column| column.seconds));
        all.sort_by(f64::total_cmp);
        Some((*all.get(all.len() / 2)?, *all.last()?))
    }
}
