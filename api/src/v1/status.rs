//! A run as people and scripts see it.

use std::collections::{BTreeMap, HashMap};

use remora_core::admission::Obstacle;
use remora_core::attempt::{Attempt, ExitStatus};
use remora_core::id::DEFAULT_NAMESPACE;
use remora_core::recovery::Hold;
use remora_core::run::{Awaited, RunState, TaskRun, TaskState};
use remora_core::secret::sealed::{hidden, hide_in};
use remora_core::text;
use remora_core::text::Text;
use remora_core::waiting::{Situation, Waiting};
use remora_core::workflow::{Item, Task, Workflow};
use remora_store::{RunDetail, Store, Version, WaitBelow};

use super::runs;
use crate::prelude::*;

pub async fn get_run(api: Reader, Path(id): Path<RunId>) -> Reply<Status> {
    api.master.catch_up_on_staleness().await?;
    let (detail, version) = runs::detail(&api, id, None).await?;
    of(&api.store, &detail, &detail.all_tasks(&version.workflow), &version).await.map(Json)
}

/// `all` is the run's [`all_tasks`](RunDetail::all_tasks).
pub async fn of(
    store: &Store,
    detail: &RunDetail,
    all: &BTreeMap<String, TaskRun>,
    version: &Version,
) -> Result<Status> {
    let blockers = Blockers::of(store, detail, version).await?;
    let (tasks, removed_tasks) = tasks(detail, all, &version.workflow, &blockers);
    let events = detail.history.iter().cloned().map(Into::into).collect();
    let mut run = detail.summary.clone();
    let now = |name: &String| detail.current_vars.get(name);
    let changed = run.vars.iter().filter(|(name, value)| now(name) != Some(value));
    let changed_vars = changed.map(|(name, _)| (name.clone(), now(name).cloned())).collect();
    run.vars = detail.attempts_vars.clone().into_iter().chain(run.vars).collect();
    Ok(Status { run, tasks, removed_tasks, events, changed_vars })
}

/// What the task `name` waits for, or with none what a queued run waits for. No other task is read.
pub async fn wait_of(
    store: &Store,
    id: RunId,
    name: Option<&str>,
) -> Result<Option<(RunSummary, Waiting)>> {
    let Some((detail, version)) = store.runs().detail(id, Some(name.unwrap_or_default())).await?
    else {
        return Ok(None);
    };
    let first = version.workflow.tasks().next().map(|(name, _)| TaskRun::pending(name));
    let task =
        detail.tasks.first().or(first.as_ref().filter(|_| detail.head.state == RunState::Queued));
    let Some((task, definition)) =
        task.and_then(|task| Some((task, version.workflow.task(&task.name)?)))
    else {
        return Ok(None);
    };
    let blockers = Blockers::of(store, &detail, &version).await?;
    let waiting =
        blockers.waiting(&blockers.situation(&detail, task, definition, detail.attempts.last()));
    Ok(waiting.map(|waiting| (detail.summary, waiting)))
}

/// What blocks a run from outside it. Each part is read only if the run waits for such a thing.
#[derive(Default)]
struct Blockers {
    obstacle: Option<Obstacle>,
    hold: Option<Hold>,
    pools: Vec<PoolLoad>,
    shortfalls: BTreeMap<String, Text>,
    /// By the task whose sub-workflow it holds up.
    waits_below: BTreeMap<String, WaitBelow>,
}

impl Blockers {
    async fn of(store: &Store, detail: &RunDetail, version: &Version) -> Result<Self> {
        let RunDetail { head, tasks, .. } = detail;
        let mut blockers =
            Self { hold: store.recovery().hold_of(head.id).await?, ..Self::default() };
        if head.state == RunState::Queued {
            blockers.obstacle = store.runs().obstacle(head.id).await?;
        }
        let is_pooled =
            |task: &TaskRun| version.workflow.task(&task.name).is_some_and(|it| it.pool.is_some());
        if tasks.iter().any(|task| task.state == TaskState::Queued && is_pooled(task)) {
            blockers.pools =
                store.pools().list(Some(std::slice::from_ref(&version.name.namespace))).await?;
        }
        let is_for_upstream = |task: &TaskRun| matches!(task.awaits, Some(Awaited::Upstream(_)));
        if tasks.iter().any(|task| task.state == TaskState::Waiting && is_for_upstream(task)) {
            blockers.shortfalls = store.upstream().shortfalls(head.id).await?;
        }
        if tasks.iter().any(|task| task.state == TaskState::Waiting && task.child.is_some()) {
            for wait in store.runs().waits_below(head.id).await? {
                blockers.shortfalls.insert(wait.caller.clone(), describe(&wait));
                blockers.waits_below.insert(wait.caller.clone(), wait);
            }
        }
        Ok(blockers)
    }

    fn waiting(&self, situation: &Situation) -> Option<Waiting> {
        let held =
            self.hold.as_ref().and_then(|it| it.waiting(situation.task, situation.latest_attempt));
        held.or_else(|| situation.waiting())
    }

    fn situation<'a>(
        &'a self,
        detail: &'a RunDetail,
        task: &'a TaskRun,
        definition: &'a Task,
        latest_attempt: Option<&'a Attempt>,
    ) -> Situation<'a> {
        Situation {
            namespace: detail.summary.workflow.split_once('/').map_or(DEFAULT_NAMESPACE, |it| it.0),
            run: &detail.head,
            definition,
            task,
            latest_attempt,
            unmet: Vec::new(),
            obstacle: self.obstacle.as_ref(),
            pool: self.pools.iter().find(|pool| Some(&pool.name) == definition.pool.as_ref()),
            set_aside: detail.set_aside.as_deref(),
            shortfall: self.shortfalls.get(&task.name),
            workers: &detail.workers,
        }
    }
}

fn describe(WaitBelow { run, task, question, .. }: &WaitBelow) -> Text {
    let Some(task) = task else { return text!(text::run(*run), " is paused") };
    let question = question.as_ref().map(|it| format!(": {it}")).unwrap_or_default();
    text!(format!("task {task} of "), text::run(*run), " waits for an approval", question)
}

/// The tasks in the order of the file, each `for_each` followed by its items, and the tasks that a
/// version has removed.
fn tasks(
    detail: &RunDetail,
    all: &BTreeMap<String, TaskRun>,
    workflow: &Workflow,
    blockers: &Blockers,
) -> (Vec<TaskStatus>, Vec<TaskStatus>) {
    let mut attempts = HashMap::<_, Vec<_>>::new();
    for attempt in &detail.attempts {
        attempts.entry(attempt.task.as_str()).or_default().push(attempt);
    }
    let with_items = workflow.tasks().flat_map(|(name, definition)| {
        let items = all[name].item_names().map(|item| &all[&item]);
        [&all[name]].into_iter().chain(items).map(move |task| (task, definition))
    });
    let statuses = with_items.map(|(task, definition)| {
        let attempts = attempts.remove(&*task.name).unwrap_or_default();
        let needs = definition.needs.iter().filter(|_| task.state == TaskState::Pending);
        let unmet = needs.filter(|need| !all[*need].state.has_ended());
        let situation = Situation {
            unmet: unmet.chain(&task.needs.blocked_by).map(String::as_str).collect(),
            ..blockers.situation(detail, task, definition, attempts.last().copied())
        };
        let waiting_for = blockers.waiting(&situation);
        let below = blockers.waits_below.get(&task.name).filter(|_| task.stop.is_none());
        let held_up_by = below.map(|it| HeldUpBy { run: it.run, task: it.task.clone() });
        TaskStatus { waiting_for, held_up_by, ..task_status(detail, task, attempts) }
    });
    let statuses = statuses.collect();
    let removed = all.values().filter(|task| workflow.task(&task.name).is_none());
    let removed = removed.filter(|task| task.attempts > 0 || Item::named(&task.name).is_none());
    let removed =
        removed.map(|it| task_status(detail, it, attempts.remove(&*it.name).unwrap_or_default()));
    (statuses, removed.collect())
}

fn task_status(detail: &RunDetail, task: &TaskRun, attempts: Vec<&Attempt>) -> TaskStatus {
    let (outputs, mut item) = (task.outputs.iter(), task.item.clone());
    hide_in(&mut item);
    TaskStatus {
        name: task.name.clone(),
        state: task.state,
        since: task.since,
        reason: task.reason.clone(),
        waiting_for: None,
        held_up_by: None,
        outputs: outputs.map(|(name, it)| (name.clone(), hidden(it).into_owned())).collect(),
        item,
        artifacts: task.artifacts.map(|published| published.totals.into()),
        run: task.child,
        savepoint: task.savepoint.clone(),
        waited_ms: task.waited_ms,
        attempts: attempts.into_iter().map(|it| attempt_status(detail, it)).collect(),
    }
}

fn attempt_status(detail: &RunDetail, attempt: &Attempt) -> AttemptStatus {
    let has_ended = !attempt.awaits_next_try();
    AttemptStatus {
        number: attempt.number,
        version: detail.head.version_of(attempt),
        state: attempt.state(),
        worker: attempt.worker.clone(),
        host: attempt.host_name.clone(),
        submission_key: attempt.submission_key().to_string(),
        app_id: attempt.application.id().map(str::to_owned),
        app_url: attempt.app_url.clone(),
        app_remark: attempt.app_remark.clone(),
        exit_code: attempt.own_exit().filter(|_| has_ended).and_then(|exit| match exit.status {
            ExitStatus::Code(code) => Some(code),
            ExitStatus::Signal(_) | ExitStatus::Aborted(_) => None,
        }),
        reason: attempt.failure(),
        tries: attempt.polling.as_ref().map(|polling| polling.tries),
        last_line: attempt.polling.as_ref().and_then(|polling| polling.last_line.clone()),
        started_at: attempt.first_started_at(),
        ended_at: attempt.ended_at.filter(|_| has_ended),
    }
}
