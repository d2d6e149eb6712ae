//! When a DAG runs, and for which dates.
//!
//! A tick is the time at which Airflow starts a run: the end of its data interval. Whatever is worked
//! out here is checked against the runs that the DAG's own timetable has listed.

use std::collections::HashMap;

use chrono::{Datelike, SecondsFormat, TimeDelta, Timelike};
use remora_core::Timestamp;
use remora_core::schedule::{Cron, parse_timezone};
use remora_core::zone::Tz;

use super::description::{Dag, Timetable};
use super::moment::{DAY, Moment, Shift, Zone, offset};
use super::previous_tick::{Pattern, apply};
use crate::original::{self, Original, Schedule};
use crate::yaml::Map;
use crate::{Result, Topic};

/// As many as `describe.py` lists, unless the schedule ends.
const LISTED_TICKS: usize = 20;

pub struct Timing {
    /// The end of the data interval.
    pub end: Result<Moment>,
    /// Its start, which is the logical date.
    pub start: Result<Moment>,
    /// Whether each data interval starts at the tick before.
    pub has_intervals: bool,
    pub ticks: Option<Ticks>,
    pub notes: Vec<(Topic, String)>,
}

pub struct Ticks {
    pub cron: Cron,
    pub zone: Zone,
    pub is_daily_at_most: bool,
    pub first: Option<Timestamp>,
    last: Option<Timestamp>,
    /// The way to the tick before.
    step_back: Option<Shift>,
}

/// What has been worked out for each cron expression.
pub type Patterns = HashMap<String, Pattern>;

impl Timing {
    pub fn of(table: &Timetable, now: Timestamp, patterns: &mut Patterns) -> Self {
        let not_scheduled =
            |topic, note: String| Self::at(Moment::tick(Zone::UTC)).noting(topic, note);
        let has_intervals = match &*table.class {
            "NullTimetable" | "AssetTriggeredTimetable" | "DatasetTriggeredTimetable" => {
                return Self::at(Moment::tick(Zone::UTC));
            }
            "OnceTimetable" => {
                let date = table.start.map(|it| it.0.date_naive()).unwrap_or_default();
                let note = format!(
                    "it was scheduled `@once`, and now runs only when triggered: its date was {date}"
                );
                return not_scheduled(Topic::Differs, note);
            }
            "CronDataIntervalTimetable" | "DeltaDataIntervalTimetable" => true,
            "CronTriggerTimetable" | "DeltaTriggerTimetable" => false,
            _ => {
                return Self::unknown(&format!(
                    "`{}` is no timetable that is known",
                    table.summary
                ));
            }
        };
        Self::scheduled(table, has_intervals, now, patterns).unwrap_or_else(|it| Self::unknown(&it))
    }

    /// For a run whose data interval is one instant.
    fn at(moment: Moment) -> Self {
        let (start, end) = (Ok(moment.clone()), Ok(moment));
        Self { start, end, has_intervals: false, ticks: None, notes: Vec::new() }
    }

    fn unknown(cause: &str) -> Self {
        let dates = Err("only its timetable knows its dates".to_owned());
        let timing = Self { start: dates.clone(), end: dates, ..Self::at(Moment::tick(Zone::UTC)) };
        timing.noting(Topic::NotCarried, format!("its schedule is not carried over: {cause}"))
    }

    fn noting(mut self, topic: Topic, note: impl Into<String>) -> Self {
        self.notes.push((topic, note.into()));
        self
    }

    fn scheduled(
        table: &Timetable,
        has_intervals: bool,
        now: Timestamp,
        patterns: &mut Patterns,
    ) -> Result<Self> {
        let (text, tz) = expression(table)?;
        let cron: Cron = text.parse().map_err(|_| format!("Remora cannot read `{text}`"))?;
        let pattern = patterns.entry(text).or_insert_with(|| Pattern::of(&cron)).clone();
        let next = |time: Timestamp| cron.next_after(time, tz);
        let reach = whole_seconds(table.interval.unwrap_or_default());
        // Airflow's bounds are those of logical dates, which are a tick behind with intervals.
        let first = table.start.and_then(|start| next(start.0 - TimeDelta::seconds(1)));
        let first = if has_intervals { first.and_then(next) } else { first };
        let last = table.end.and_then(|end| if has_intervals { next(end.0) } else { Some(end.0) });
        let ticks = Ticks {
            zone: Zone::new(tz, &pattern.times, now),
            is_daily_at_most: pattern.times.len() == 1,
            first: first.filter(|first| *first > now),
            last,
            step_back: pattern.step_back,
            cron,
        };
        let moves = ticks.compare(table)?;
        let back = if has_intervals {
            ticks.step_back.clone()
        } else {
            reach.map(|it| Shift::Seconds(-it))
        };
        let back = back.filter(|back| gives_logical_dates(back, table, tz));
        let end = Moment::tick(ticks.zone);
        let start = back.map(|back| end.clone().shifted(back));
        let start =
            start.ok_or("the start of its data interval takes more than a template".to_owned());
        let mut timing =
            Self { start, end: Ok(end), has_intervals, ticks: Some(ticks), notes: Vec::new() };
        if moves {
            timing = timing.noting(Topic::Differs, "when the clocks skip or repeat the time of a tick, it comes up to an hour earlier than in Airflow");
        }
        if table.class == "DeltaTriggerTimetable" && !table.catchup {
            timing = timing.noting(Topic::Differs, "its interval is now a cron expression, where Airflow counted it from whenever it last ran");
        }
        Ok(timing)
    }

    pub fn tz(&self) -> Tz {
        self.ticks.as_ref().map_or(Tz::UTC, |it| it.zone.tz)
    }
}

impl Ticks {
    pub fn after(&self, time: Timestamp) -> impl Iterator<Item = Timestamp> {
        let start = self.first.map_or(time, |first| time.max(first - TimeDelta::seconds(1)));
        let next = |time: &Timestamp| self.cron.next_after(*time, self.zone.tz);
        let ticks = std::iter::successors(next(&start), next);
        ticks.take_while(|tick| self.last.is_none_or(|last| *tick <= last))
    }

    /// An expression that `wait_for` takes for the tick before.
    pub fn previous(&self) -> Option<String> {
        let (step, tick) = (self.step_back.clone()?, Moment::tick(self.zone));
        let is_exact = self.zone.fixed_offset.is_some() || matches!(step, Shift::Seconds(-3600..));
        let previous = tick.shifted(step).expression();
        match self.is_daily_at_most {
            true => Some(previous.replacen("run.scheduled_at", "run.date", 1)),
            false => is_exact.then_some(previous),
        }
    }

    /// Fails unless they are Airflow's. Returns whether they differ where the clocks change.
    fn compare(&self, table: &Timetable) -> Result<bool> {
        let mut moves = false;
        for stretch in &table.stretches {
            let theirs = Vec::from_iter(stretch.ticks.iter().map(|(at, _)| at.0));
            let ours = Vec::from_iter(self.after(stretch.after.0).take(LISTED_TICKS));
            let horizon =
                ours.get(LISTED_TICKS - 1).into_iter().chain(theirs.get(LISTED_TICKS - 1)).min();
            let only = |one: &[Timestamp], other: &[Timestamp]| {
                let is_odd =
                    |it: &&Timestamp| horizon.is_none_or(|end| *it <= end) && !other.contains(it);
                Vec::from_iter(one.iter().filter(is_odd).copied())
            };
            for tick in [only(&ours, &theirs), only(&theirs, &ours)].concat() {
                if !is_near_a_change(tick, self.zone.tz) {
                    return Err(format!("`{}` and Airflow differ on a run at {tick}", self.cron));
                }
                moves = true;
            }
        }
        Ok(moves)
    }

    pub fn keys(&self, catchup: bool, overlap: &str) -> Map {
        let tz = self.zone.tz;
        let text =
            |time: Timestamp| time.with_timezone(&tz).to_rfc3339_opts(SecondsFormat::Secs, true);
        Map::of("cron", self.cron.to_string())
            .with_some("timezone", (tz != Tz::UTC).then(|| tz.name()))
            .with("catchup", if catchup { "all" } else { "latest" })
            .with("overlap", overlap)
            .with_some("start", self.first.map(text))
            // Remora's cron expressions end with 2100.
            .with_some("end", self.last.filter(|it| it.year() < 2100).map(text))
    }
}

fn is_near_a_change(time: Timestamp, tz: Tz) -> bool {
    let margin = TimeDelta::minutes(61);
    offset(time - margin, tz) != offset(time + margin, tz)
}

fn gives_logical_dates(back: &Shift, table: &Timetable, tz: Tz) -> bool {
    let is_in_days =
        |shift: &Shift| !matches!(shift, Shift::Seconds(_) | Shift::Chosen { format: "%H:%M", .. });
    table.stretches.iter().flat_map(|it| &it.ticks).all(|(at, logical)| {
        let Some(ours) = apply(back, at.0, tz) else { return false };
        // A time of day that the clocks have skipped or repeated is a little off, on the right date.
        let is_excused = is_in_days(back)
            && (is_near_a_change(at.0, tz) || is_near_a_change(logical.0, tz))
            && ours.date_naive() == logical.0.date_naive();
        ours == logical.0 || is_excused
    })
}

fn whole_seconds(seconds: f64) -> Option<i64> {
    ((0.0..1e10).contains(&seconds) && seconds.fract() == 0.0).then_some(seconds as i64)
}

fn expression(table: &Timetable) -> Result<(String, Tz)> {
    let Some(cron) = &table.cron else {
        let text = of_delta(table);
        return Ok((
            text.ok_or(format!("no cron expression fires every `{}`", table.summary))?,
            Tz::UTC,
        ));
    };
    let zone = table.zone.as_deref().unwrap_or("UTC");
    let tz = parse_timezone(if zone == "+00:00" { "UTC" } else { zone });
    let tz = tz.map_err(|_| format!("`{zone}` is not the name of a time zone"))?;
    let [minute, hour, day, month, weekday] = Vec::from_iter(cron.split_whitespace())[..] else {
        return Err(format!("`{cron}` does not have five fields"));
    };
    // Airflow fires on either day field even if one starts with `*`, and Remora then wants both.
    let is_any = |field: &str| ["*", "?", "*/1"].contains(&field);
    let spelt = |field: &str, range: &str| match is_any(day) || is_any(weekday) {
        true => field.to_owned(),
        false => field.replace('*', range),
    };
    Ok((format!("{minute} {hour} {} {month} {}", spelt(day, "1-31"), spelt(weekday, "0-6")), tz))
}

/// An interval is elapsed time, so its expression is in UTC.
fn of_delta(table: &Timetable) -> Option<String> {
    let period = whole_seconds(table.delta?).filter(|it| *it > 0 && it % 60 == 0)?;
    let listed = table.stretches.first().and_then(|it| it.ticks.first()).map(|(at, _)| at.0);
    let tick = listed.or(table.start.map(|it| it.0)).filter(|it| it.second() == 0)?;
    let (minute, hour) = (i64::from(tick.minute()), i64::from(tick.hour()));
    let every = |step: i64, value: i64, last: i64| match (step, value % step) {
        (1, _) => "*".to_owned(),
        (_, 0) => format!("*/{step}"),
        (_, first) => format!("{first}-{last}/{step}"),
    };
    Some(match period {
        ..3600 if 3600 % period == 0 => format!("{} * * * *", every(period / 60, minute, 59)),
        ..DAY if DAY % period == 0 && period % 3600 == 0 => {
            format!("{minute} {} * * *", every(period / 3600, hour, 23))
        }
        DAY => format!("{minute} {hour} * * *"),
        _ if period == 7 * DAY => {
            format!("{minute} {hour} * * {}", tick.format("%a")).to_uppercase()
        }
        _ => return None,
    })
}

/// A workflow with `after` has no ticks, but a take-over must know if it may have been paused.
pub fn original(dag: &Dag, has_after: bool) -> Option<Original> {
    let table = &dag.timetable;
    let stretch = |it: &super::description::Stretch| original::Stretch {
        after: it.after.0,
        ticks: (it.ticks.iter())
            .map(|(at, logical)| original::Tick { at: at.0, date: logical.0.date_naive() })
            .collect(),
    };
    let has_ticks = table.stretches.iter().any(|it| !it.ticks.is_empty());
    (has_ticks && !dag.is_subdag || has_after && dag.is_paused != Some(false)).then(|| Original {
        name: dag.id.clone(),
        is_on: dag.is_paused.map(|is_paused| !is_paused),
        schedule: Schedule::Listed {
            summary: table.summary.clone(),
            stretches: table.stretches.iter().map(stretch).collect(),
        },
    })
}
