//! When a workflow runs, and what its runs may do at once.

use remora_core::Timestamp;
use remora_core::schedule::{Cron, ScheduleError, parse_time};
use remora_core::zone::Tz;

use super::cron;
use super::export::{Schedule, Workflow};
use super::release::{Release, catchup};
use super::zone::zone;
use crate::original::{self, Original};
use crate::yaml::Map;
use crate::{Result, Topic};

type Notes = Vec<(Topic, String)>;

/// The zone of all schedules, if they agree.
pub fn shared_zone<'a>(workflows: impl Iterator<Item = &'a Workflow>) -> Option<Tz> {
    let mut zones = workflows.filter_map(own_zone);
    let first = zones.next()?;
    zones.all(|zone| zone == first).then_some(first)
}

pub fn own_zone(workflow: &Workflow) -> Option<Tz> {
    Some(zone(zone_id(workflow.schedule.as_ref()?)?).ok()?.tz)
}

fn zone_id(schedule: &Schedule) -> Option<&str> {
    schedule.timezone_id.as_deref().filter(|id| !id.is_empty())
}

/// The zone of the workflow's ticks and dates.
pub fn zone_of(workflow: &Workflow, usual_zone: Option<Tz>) -> Tz {
    own_zone(workflow).or(usual_zone).unwrap_or(Tz::UTC)
}

pub fn original(workflow: &Workflow, usual_zone: Option<Tz>) -> Option<Original> {
    let Schedule { crontab, timezone_id, start_time, end_time, .. } = workflow.schedule.as_ref()?;
    let assumed = || usual_zone.unwrap_or(Tz::UTC).name().to_owned();
    let schedule = original::Schedule::Quartz {
        expression: crontab.clone(),
        timezone: timezone_id.clone().unwrap_or_else(assumed),
        start: start_time.clone(),
        end: end_time.clone(),
    };
    Some(Original { name: workflow.definition.name.clone(), is_on: None, schedule })
}

pub fn keys(
    workflow: &Workflow,
    release: Option<Release>,
    usual_zone: Option<Tz>,
    now: Timestamp,
    notes: &mut Notes,
) -> Map {
    let mut differs = |message: String| notes.push((Topic::Differs, message));
    let kind = workflow.definition.execution_type.as_deref();
    let overlap = match kind {
        Some("SERIAL_WAIT") => "queue",
        Some("SERIAL_DISCARD") => "skip",
        Some("SERIAL_PRIORITY") => "replace",
        _ => "allow",
    };
    if matches!(overlap, "skip" | "replace") {
        differs(format!(
            "`overlap: {overlap}` is for ticks: a run that is started by hand waits for its turn"
        ));
    }
    let own = workflow.schedule.as_ref().and_then(zone_id).and_then(|id| zone(id).ok());
    own.and_then(|it| it.caveat).into_iter().for_each(&mut differs);
    let zone = zone_of(workflow, usual_zone);
    let mut keys = Map::default();
    if let Some(schedule) = &workflow.schedule {
        match ticks(schedule, zone, now) {
            Ok(ticks) => {
                let catchup = catchup(release, workflow);
                keys.set("schedule", ticks.with("catchup", catchup).with("overlap", overlap));
                keys.set("starts_disabled", true);
                note_on_clock_changes(workflow, zone, now).into_iter().for_each(&mut differs);
            }
            Err(cause) => {
                differs(format!("it has no schedule, in place of `{}`: {cause}", schedule.crontab))
            }
        }
        keys =
            keys.with_some("on_failure", (schedule.failure_strategy == "END").then_some("cancel"));
    }
    if !keys.has("schedule") {
        keys.set("timezone", zone.name());
    }
    let minutes = workflow.definition.timeout;
    if minutes > 0 {
        differs("its timeout is a `deadline`, which counts from the tick, and alerts only with `alerts`".to_owned());
    }
    keys.with_some("max_active_runs", (overlap != "allow").then_some(1))
        .with_some("deadline", (minutes > 0).then(|| format!("{minutes}m")))
}

/// Whether two of its ticks can read the same in this format, such as `%F` for one date.
pub fn ticks_twice_within(workflow: &Workflow, format: &str) -> bool {
    let cron = workflow.schedule.as_ref().map(|it| cron::normalise(&it.crontab).parse::<Cron>());
    let Some(Ok(cron)) = cron else { return false };
    // Each day that has ticks has the same ones, so any three in a row tell.
    let next = |after: &Timestamp| cron.next_after(*after, Tz::UTC);
    let ticks = std::iter::successors(next(&Timestamp::UNIX_EPOCH), next).take(3);
    let units = Vec::from_iter(ticks.map(|tick| tick.format(format).to_string()));
    units.windows(2).any(|pair| pair[0] == pair[1])
}

fn note_on_clock_changes(workflow: &Workflow, timezone: Tz, now: Timestamp) -> Option<String> {
    let cron: Cron = cron::normalise(&workflow.schedule.as_ref()?.crontab).parse().ok()?;
    let here = remora_core::schedule::Schedule { timezone, ..cron.into() };
    crate::ticks::note_on_clock_changes(&original(workflow, Some(timezone))?.schedule, &here, now)
}

fn ticks(schedule: &Schedule, zone: Tz, now: Timestamp) -> Result<Map> {
    let cause = |error: ScheduleError| error.message;
    zone_id(schedule).map(self::zone).transpose()?;
    let cron: Cron = cron::normalise(&schedule.crontab).parse().map_err(cause)?;
    let time = |text: &Option<String>| {
        text.as_ref().map(|it| parse_time(it, zone).map_err(cause)).transpose()
    };
    // Its pages propose an end in a hundred years, which is past Remora's last.
    let end_time = schedule.end_time.clone().filter(|end| end.as_str() < "2100");
    // A start in the past would make each tick since then a missed one.
    let start = time(&schedule.start_time)?.filter(|start| *start > now);
    let (next, end) = (cron.next_after(start.unwrap_or(now), zone), time(&end_time)?);
    if next.is_none_or(|next| end.is_some_and(|end| end < next)) {
        return Err("it has no tick left".to_owned());
    }
    Ok(Map::of("cron", cron.to_string())
        .with("timezone", zone.name())
        .with_some("start", start.and(schedule.start_time.clone()))
        .with_some("end", end_time))
}
