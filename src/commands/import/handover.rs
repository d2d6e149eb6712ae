//! Moving schedules from another scheduler and back: `remora workflows take-over`, `hand-back`,
//! `record` and `enable --from`.

use std::collections::{BTreeMap, BTreeSet};

use chrono::{NaiveDate, Utc};
use remora_api_types::{
    EnableFrom, EnabledFrom, RanElsewhere, RunQuery, RunSummary, WorkflowState, operations,
};
use remora_core::Timestamp;
use remora_core::backfill::LeftOut;
use remora_core::id::{RunId, WorkflowName};
use remora_core::run::{RunState, Trigger};
use remora_core::schedule::{SkipReason, start_of_day};
use remora_core::workflow::Workflow;
use remora_import::ticks::{self, Imported};
use serde::Serialize;

use super::estate::{self, Member};
use crate::cli::Common;
use crate::cli::import::cut_over::{Record, Selection, TakeOver};
use crate::client::Client;
use crate::failure::{Failure, Result};
use crate::show;

/// How long a hand-back gives a master to start what follows a success. It takes seconds.
const FOLLOWING_TIME: &str = "1m";
/// How many of a workflow's latest runs or ticks a hand-back looks at.
const LOOK_BACK: Option<u32> = Some(100);

#[derive(Serialize)]
struct TakenOver {
    workflow: String,
    /// How many of the old scheduler's runs are now recorded as succeeded.
    recorded: usize,
    /// `None` if the old schedule was off, or if there is none here.
    enabled: Option<EnabledFrom>,
    /// The old schedule had ticks to come, and nothing here will run them.
    is_left_behind: bool,
}

/// Every step can be repeated, so a take-over that has stopped half-way is simply given again.
pub async fn take_over(flags: TakeOver, common: Common) -> Result<()> {
    let mut members = estate::read(&flags.selection)?;
    check(&members, &flags)?;
    // A workflow with `after` must be listening before the first one that it follows runs.
    members.sort_by_key(|it| it.workflow.as_ref().is_none_or(|workflow| workflow.after.is_empty()));
    let client = Client::to(&common.target)?;
    // A dry run comes first in any case, so that a refusal leaves nothing half done.
    let mut taken = take_over_all(&client, &members, &flags, true).await?;
    if !flags.dry_run {
        taken = take_over_all(&client, &members, &flags, false).await?;
    }
    taken.sort_by(|a, b| a.workflow.cmp(&b.workflow));
    show::data(common.json, &taken, |taken| {
        let row = |TakenOver { workflow, recorded, enabled, is_left_behind }: &TakenOver| {
            let state = match enabled {
                None if *is_left_behind => "NOT MOVED: it has no schedule here",
                None => "stays disabled, as it was off",
                Some(EnabledFrom { was_enabled: true, .. }) => "was enabled already",
                Some(_) if flags.dry_run => "would be enabled",
                Some(_) => "enabled",
            };
            let late = enabled.as_ref().map_or(0, |it| it.late_ticks.len());
            let next = show::or_dash(enabled.as_ref().and_then(|it| it.next_tick).map(show::time));
            [workflow.clone(), recorded.to_string(), late.to_string(), next, state.to_owned()]
        };
        let header = ["WORKFLOW", "RECORDED", "RUN LATE", "NEXT TICK", "STATE"];
        show::table(header, taken.iter().map(row), "no workflows")
    });
    taken.iter().all(|it| !it.is_left_behind).then_some(()).ok_or(Failure::DidNotSucceed)
}

fn check(members: &[Member], flags: &TakeOver) -> Result<()> {
    let names = |is_meant: &dyn Fn(&Member) -> bool| {
        let names = Vec::from_iter(members.iter().filter(|it| is_meant(it)).map(|it| &it.name));
        (!names.is_empty()).then(|| remora_core::some_of(&names))
    };
    // This machine's clock may be a little behind the one that the time was read from.
    if flags.at > Utc::now() + chrono::TimeDelta::minutes(1) {
        refuse!("--at is still to come: stop the old schedules first, and give the time of that");
    }
    let is_chosen = flags.assume_on || !flags.selection.workflows.is_empty();
    if let Some(names) = names(&|it| was_on(it).is_none()).filter(|_| !is_chosen) {
        refuse!(
            "the import could not tell whether these were on: {names}. Choose those that were with --workflow, or give --assume-on"
        );
    }
    let is_decided = flags.succeeded_since.is_some() || flags.no_history;
    if let Some(names) = names(&|it| it.is_awaited).filter(|_| !is_decided) {
        refuse!(
            "other workflows wait for runs of {names}, which so far only the old scheduler has: \
             give --succeeded-since DATE to record those runs, or --no-history"
        );
    }
    Ok(())
}

fn was_on(member: &Member) -> Option<bool> {
    member.original.as_ref().map_or(Some(true), |original| original.is_on)
}

async fn take_over_all(
    client: &Client,
    members: &[Member],
    flags: &TakeOver,
    dry_run: bool,
) -> Result<Vec<TakenOver>> {
    let is_on = |member: &Member| {
        was_on(member) != Some(false)
            && member.workflow.as_ref().is_some_and(Workflow::starts_by_itself)
    };
    let mut taken = Vec::new();
    // All history comes before any run, which may wait for it.
    for member in members {
        let WorkflowName { namespace, name } = &member.name;
        let since = flags.succeeded_since.filter(|_| member.is_awaited && is_on(member));
        let mut recorded = 0;
        if let Some((from, to)) = since.and_then(|since| history(member, since, flags.at)) {
            let request = RanElsewhere { from, to: Some(to), start_followers: false, dry_run };
            let planned = client.send(operations::record_runs(namespace, name, &request)).await?;
            recorded = planned.plan.runs.len();
        }
        let is_left_behind =
            was_on(member) != Some(false) && !is_on(member) && has_ticks_to_come(member, flags.at);
        let workflow = member.name.to_string();
        taken.push(TakenOver { workflow, recorded, enabled: None, is_left_behind });
    }
    for (member, taken) in members.iter().zip(&mut taken).filter(|(member, _)| is_on(member)) {
        let WorkflowName { namespace, name } = &member.name;
        let request = EnableFrom { from: flags.at, dry_run };
        let request = operations::enable_workflow_from(namespace, name, &request);
        taken.enabled = Some(client.send(request).await?);
    }
    Ok(taken)
}

/// One whose original cannot be read may have.
fn has_ticks_to_come(member: &Member, after: Timestamp) -> bool {
    let nothing = Imported { schedule: None, date_of: &|_| Ok(None) };
    member.original.as_ref().is_some_and(|original| {
        !ticks::compare(&original.schedule, &nothing, after, 1)
            .is_ok_and(|it| it.original.is_empty())
    })
}

/// The window that the old scheduler has run, unless it is empty.
fn history(member: &Member, since: NaiveDate, until: Timestamp) -> Option<(String, String)> {
    let workflow = member.workflow.as_ref()?;
    let zone = workflow.timezone();
    if workflow.schedule.is_some() {
        let from = start_of_day(since, zone);
        return (from < until).then(|| (from.to_rfc3339(), until.to_rfc3339()));
    }
    // With no tick to go by, only the days that were over are known to have run.
    let last = until.with_timezone(&zone).date_naive().pred_opt()?;
    (since <= last).then(|| (since.to_string(), last.to_string()))
}

#[derive(Serialize)]
struct HandedBack {
    workflow: String,
    /// The old scheduler is to run this tick, and all that follow.
    first_tick_left: Option<Timestamp>,
    live_runs: Vec<RunId>,
    /// What it follows succeeded here for these dates while it was disabled, so neither side starts them.
    dates_left_out: Vec<NaiveDate>,
}

/// Fails while runs are live, since the old scheduler would not wait for them.
pub async fn hand_back(selection: Selection, common: Common) -> Result<()> {
    let (members, client) = (estate::read(&selection)?, Client::to(&common.target)?);
    let mut handed = disable(&client, &members, false).await?;
    let mut live = live_runs_of(&client, &members).await?;
    // The old scheduler never learns of a live run's success, so what follows that must run here.
    let is_quiet = live.is_empty() && !has_unfollowed_success(&client, &members).await?;
    if is_quiet {
        handed.extend(disable(&client, &members, true).await?);
        live = live_runs_of(&client, &members).await?;
    }
    for it in &mut handed {
        it.live_runs = live.remove(&it.workflow).unwrap_or_default();
    }
    for (workflow, live_runs) in live {
        handed.push(HandedBack {
            workflow,
            first_tick_left: None,
            live_runs,
            dates_left_out: Vec::new(),
        });
    }
    handed.sort_by(|a, b| a.workflow.cmp(&b.workflow));
    show::data(common.json, &handed, |handed| {
        let row = |HandedBack { workflow, first_tick_left, live_runs, .. }: &HandedBack| {
            let live = (!live_runs.is_empty()).then(|| remora_core::some_of(live_runs));
            [workflow.clone(), show::or_dash(first_tick_left.map(show::time)), show::or_dash(live)]
        };
        let header = ["WORKFLOW", "FIRST TICK LEFT", "LIVE RUNS"];
        show::table(header, handed.iter().map(row), "no workflow was on")
    });
    for it in handed.iter().filter(|it| !it.dates_left_out.is_empty()) {
        let (workflow, dates) = (&it.workflow, show::join(&it.dates_left_out, ", "));
        show::aside(format!("{workflow} has run on neither side for {dates}: backfill that here"));
    }
    if !is_quiet || handed.iter().any(|it| !it.live_runs.is_empty()) {
        show::aside(
            "the schedules are disabled, but runs are live, or `after` may start more: give this again once they have ended",
        );
        return Err(Failure::DidNotSucceed);
    }
    Ok(())
}

/// Disables either the members that have `after`, or the others. Returns those that were on.
async fn disable(client: &Client, members: &[Member], with_after: bool) -> Result<Vec<HandedBack>> {
    let is_meant = |member: &&Member| {
        member.workflow.as_ref().is_some_and(|it| it.after.is_empty() != with_after)
    };
    let mut handed = Vec::new();
    for member in members.iter().filter(is_meant) {
        let WorkflowName { namespace, name } = &member.name;
        // The cursor of any other stands where it was applied, and the old scheduler has gone on.
        if was_taken_over(client, member).await? {
            let disabled = client.send(operations::disable_workflow(namespace, name)).await?;
            handed.push(HandedBack {
                workflow: member.name.to_string(),
                first_tick_left: disabled.stopped_at_tick,
                live_runs: Vec::new(),
                dates_left_out: dates_left_out(client, member).await?,
            });
        }
    }
    Ok(handed)
}

/// Whether it is enabled here, or ever was.
async fn was_taken_over(client: &Client, member: &Member) -> Result<bool> {
    let WorkflowName { namespace, name } = &member.name;
    if is_enabled(client, member).await? {
        return Ok(true);
    }
    let history = client.list(operations::list_workflow_history(namespace, name), None).await?;
    if history.iter().any(|it| it.message.to_string().starts_with("enabled it")) {
        return Ok(true);
    }
    // Its history may have expired.
    Ok(runs_of(client, &member.name, RunQuery::default()).await?.iter().any(started_by_itself))
}

async fn is_enabled(client: &Client, member: &Member) -> Result<bool> {
    let WorkflowName { namespace, name } = &member.name;
    let summary = client.send(operations::get_workflow(namespace, name)).await?;
    Ok(summary.state == WorkflowState::Enabled)
}

fn started_by_itself(run: &RunSummary) -> bool {
    matches!(run.trigger, Trigger::Schedule | Trigger::After)
}

async fn runs_of(client: &Client, name: &WorkflowName, query: RunQuery) -> Result<Vec<RunSummary>> {
    let workflow = Some(format!("{}/{}", name.namespace, name.name));
    let query = RunQuery { workflow, ..query };
    client.list(operations::list_runs(&query), LOOK_BACK).await
}

/// The successful runs of the workflows in its `after` that match the query.
async fn successes_before(
    client: &Client,
    member: &Member,
    query: impl Fn() -> RunQuery,
) -> Result<Vec<RunSummary>> {
    let mut runs = Vec::new();
    for name in member.workflow.iter().flat_map(|it| &it.after) {
        let name = WorkflowName::within(&member.name.namespace, name);
        let query = RunQuery { state: Some(RunState::Succeeded), ..query() };
        runs.extend(runs_of(client, &name, query).await?);
    }
    Ok(runs)
}

/// Whether a run has just succeeded, and a member that follows it has yet to run that date.
async fn has_unfollowed_success(client: &Client, members: &[Member]) -> Result<bool> {
    let recent = || RunQuery { since: Some(FOLLOWING_TIME.to_owned()), ..RunQuery::default() };
    for member in members {
        let successes = successes_before(client, member, recent).await?;
        if successes.is_empty() || !is_enabled(client, member).await? {
            continue;
        }
        for date in BTreeSet::from_iter(successes.iter().map(|it| it.date)) {
            let query = RunQuery { date: Some(date.to_string()), ..RunQuery::default() };
            if !runs_of(client, &member.name, query).await?.iter().any(|it| it.state.has_ended()) {
                return Ok(true);
            }
        }
    }
    Ok(false)
}

async fn dates_left_out(client: &Client, member: &Member) -> Result<Vec<NaiveDate>> {
    let WorkflowName { namespace, name } = &member.name;
    let Some(workflow) = member.workflow.as_ref().filter(|it| !it.after.is_empty()) else {
        return Ok(Vec::new());
    };
    let ticks = client.list(operations::list_ticks(namespace, name), LOOK_BACK).await?;
    let mut dates = Vec::new();
    for tick in ticks.iter().rev().filter(|it| it.skipped == Some(SkipReason::Disabled)) {
        let date = tick.first.with_timezone(&workflow.timezone()).date_naive();
        let query = || RunQuery { date: Some(date.to_string()), ..RunQuery::default() };
        // A run that was only recorded here has had its followers in the old scheduler.
        if successes_before(client, member, query).await?.iter().any(started_by_itself) {
            dates.push(date);
        }
    }
    Ok(dates)
}

/// By the names of the members that have any.
async fn live_runs_of(client: &Client, members: &[Member]) -> Result<BTreeMap<String, Vec<RunId>>> {
    let mut live = BTreeMap::<String, Vec<RunId>>::new();
    let mut namespaces = Vec::from_iter(members.iter().map(|member| &member.name.namespace));
    namespaces.dedup();
    for namespace in namespaces {
        // The runs that have not ended by a time to come are the live ones.
        let (namespace, since) = (Some(namespace.clone()), Some("2100-01-01".to_owned()));
        let query = RunQuery { namespace, since, ..RunQuery::default() };
        for run in client.list(operations::list_runs(&query), None).await? {
            live.entry(run.workflow.as_str().to_owned()).or_default().push(run.id);
        }
    }
    let names = BTreeSet::from_iter(members.iter().map(|member| member.name.to_string()));
    live.retain(|workflow, _| names.contains(workflow));
    Ok(live)
}

pub async fn enable_from(workflow: &str, from: Timestamp, common: Common) -> Result<()> {
    let WorkflowName { namespace, name } = workflow.into();
    let request = EnableFrom { from, dry_run: false };
    let describe = |EnabledFrom { was_enabled, late_ticks, next_tick }: &EnabledFrom| {
        let next = next_tick.map(|tick| format!(", next tick {}", show::time(tick)));
        let state = match was_enabled {
            true => "was enabled already, so nothing has changed".to_owned(),
            false => format!("is enabled, with {}", show::count(late_ticks.len(), "late run")),
        };
        format!("workflow {workflow} {state}{}", next.unwrap_or_default())
    };
    common.send(operations::enable_workflow_from(&namespace, &name, &request), describe).await
}

pub async fn record(flags: Record, common: Common) -> Result<()> {
    let Record { workflow, date, from, to, start_followers, dry_run } = flags;
    let WorkflowName { namespace, name } = workflow.as_str().into();
    let request =
        RanElsewhere { from: date.or(from).unwrap_or_default(), to, start_followers, dry_run };
    let client = Client::to(&common.target)?;
    let recorded = client.send(operations::record_runs(&namespace, &name, &request)).await?;
    let LeftOut { succeeded, failed, live, not_due, .. } = recorded.plan.left_out;
    show::data(common.json, &recorded, |recorded| {
        let left_out = [
            (succeeded, "that succeeded before"),
            (failed, "whose run here failed (see `remora mark`)"),
            (live, "with a live run"),
            (not_due, "not due yet"),
        ];
        let left_out = left_out.iter().filter(|(count, _)| *count > 0);
        let left_out =
            String::from_iter(left_out.map(|(count, why)| format!("; left out {count} {why}")));
        let verb = if dry_run { "would record" } else { "recorded" };
        format!("{verb} {} of {workflow}{left_out}", show::count(recorded.plan.runs.len(), "run"))
    });
    // A caller in the old scheduler must learn that a wait here will go on.
    (failed + live + not_due == 0).then_some(()).ok_or(Failure::DidNotSucceed)
}
