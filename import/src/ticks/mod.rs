//! Compares an imported workflow's ticks with those of its original.
//!
//! The old schedulers' rules are written out here a second time, and share nothing with Remora's
//! own schedules or with the importers' translations. Otherwise a mistake would be on both sides,
//! and no comparison could find it.

pub(crate) mod cron;
mod pattern;
mod quartz;

use std::collections::BTreeSet;
use std::iter::successors;

use chrono::{NaiveDate, TimeDelta};
use remora_core::Timestamp;
use remora_core::schedule::Schedule;
use serde::Serialize;

use self::pattern::{Pattern, Zone};
use crate::Result;
use crate::original::{self, Stretch};

/// How far ahead each date and each change of the clocks is looked at.
const HORIZON: TimeDelta = TimeDelta::days(366);
/// The ticks of one day, which show the times of day, are compared up to this many.
const TICKS_OF_A_DAY: usize = 1500;
/// No clock changes by more.
const LONGEST_CHANGE: TimeDelta = TimeDelta::hours(3);
const TICKS_AROUND_A_CHANGE: usize = 400;

/// What a workflow file says now.
pub struct Imported<'a> {
    pub schedule: Option<&'a Schedule>,
    /// The date that the run for a tick gives its tasks in place of the original's, if that can be told.
    pub date_of: &'a dyn Fn(Timestamp) -> Result<Option<NaiveDate>>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct Tick {
    pub at: Timestamp,
    /// The date that its run stands for.
    pub date: Option<NaiveDate>,
}

impl Tick {
    pub fn agrees_with(&self, other: &Self) -> bool {
        self.at == other.at && self.date.zip(other.date).is_none_or(|(one, other)| one == other)
    }
}

#[derive(Clone, Default, Serialize)]
pub struct Comparison {
    /// The next ticks there.
    pub original: Vec<Tick>,
    /// The next ticks here.
    pub remora: Vec<Tick>,
    /// The first difference, and the first at each change of the clocks.
    pub differences: Vec<Difference>,
}

/// The first tick of each side at a point where they part. `None` if a side has no tick left.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct Difference {
    pub original: Option<Tick>,
    pub remora: Option<Tick>,
    /// The two only treat a skipped or a repeated hour differently.
    pub is_at_clock_change: bool,
}

/// Compares the `count` ticks that follow `after`. For an expression, it also compares a whole day,
/// the first tick of each date for a year, and the hours around each change of the clocks.
pub fn compare(
    original: &original::Schedule,
    imported: &Imported,
    after: Timestamp,
    count: usize,
) -> Result<Comparison> {
    let pattern = match original {
        original::Schedule::Listed { stretches, .. } => {
            return compare_listed(stretches, imported, count);
        }
        original::Schedule::Cron { expression, timezone, daemon, has_own_zone } => {
            let zone = Zone::named(timezone)?;
            let picked = imported.times_after(after).take(cron::TICKS_THAT_SHOW_PICKS);
            let picked = Vec::from_iter(picked.map(|at| zone.wall(at)));
            cron::pattern(expression, *daemon, zone, *has_own_zone, &picked)?
        }
        original::Schedule::Quartz { expression, timezone, start, end } => {
            quartz::pattern(expression, timezone, start.as_deref(), end.as_deref())?
        }
    };
    compare_pattern(&pattern, imported, after, count)
}

/// A note for the report, if the original treats a change of the clocks in the coming year in
/// another way than `schedule` does.
pub(crate) fn note_on_clock_changes(
    original: &original::Schedule,
    schedule: &Schedule,
    now: Timestamp,
) -> Option<String> {
    let pattern = match original {
        original::Schedule::Cron { expression, timezone, daemon, has_own_zone } => {
            let zone = Zone::named(timezone).ok()?;
            let picked = Vec::from_iter(schedule.next_after(now).map(|at| zone.wall(at)));
            cron::pattern(expression, *daemon, zone, *has_own_zone, &picked)
        }
        original::Schedule::Quartz { expression, timezone, .. } => {
            quartz::pattern(expression, timezone, None, None)
        }
        original::Schedule::Listed { .. } => return None,
    };
    let pattern = pattern.ok()?;
    // One tick on each side of a change is too few for `*/5`, and all are too many for 5,000 workflows.
    let differs = |change: Timestamp| {
        let mut probes = (-4..=2).map(|step| change + TimeDelta::seconds(step * 1800 - 1));
        probes.any(|after| {
            let (theirs, ours) = (pattern.next_after(after), schedule.next_after(after));
            let first = theirs.into_iter().chain(ours).min();
            theirs != ours && first.is_some_and(|first| first < change + LONGEST_CHANGE)
        })
    };
    let note = "its ticks differ in the hour that the clocks skip or repeat: `remora import compare` shows how";
    pattern.zone.changes(now, now + HORIZON).into_iter().any(differs).then(|| note.to_owned())
}

impl Imported<'_> {
    /// The ticks that get a run.
    fn times_after(&self, after: Timestamp) -> impl Iterator<Item = Timestamp> {
        let next = |after| {
            let schedule = self.schedule?;
            schedule.next_to_run(schedule.next_after(after)?)
        };
        successors(next(after), move |&at| next(at))
    }

    fn ticks_after(&self, after: Timestamp, count: usize) -> Result<Vec<Tick>> {
        let tick = |at| Ok(Tick { at, date: (self.date_of)(at)? });
        self.times_after(after).take(count).map(tick).collect()
    }
}

fn compare_pattern(
    pattern: &Pattern,
    imported: &Imported,
    after: Timestamp,
    count: usize,
) -> Result<Comparison> {
    let theirs = |after| successors(pattern.next_after(after), |&at| pattern.next_after(at));
    let tick = |at| Tick { at, date: Some(pattern.zone.wall(at).date()) };
    let original = Vec::from_iter(theirs(after).take(count).map(tick));
    let remora = imported.ticks_after(after, count)?;
    let mut parted = partings(&original, &remora);

    let mut compare = |from: Timestamp, span: TimeDelta, limit: usize| -> Result<()> {
        let is_within = |at: &Timestamp| *at <= from + span;
        let count = theirs(from).take(limit).take_while(is_within).count() + 1;
        let original = Vec::from_iter(theirs(from).take(count).map(tick));
        parted.extend(partings(&original, &imported.ticks_after(from, count)?));
        Ok(())
    };
    let second = TimeDelta::seconds(1);
    if let Some(first) = original.first() {
        compare(first.at - second, TimeDelta::days(1), TICKS_OF_A_DAY)?;
    }
    let end_of_day = |at: Timestamp| {
        let time = pattern.zone.wall(at).time();
        at + (TimeDelta::days(1) - (time - chrono::NaiveTime::MIN) - second).max(second)
    };
    let days = successors(Some(after), |&from| Some(end_of_day(pattern.next_after(from)?)));
    for from in days.take_while(|from| *from < after + HORIZON) {
        compare(from, TimeDelta::zero(), 0)?;
    }
    let changes = pattern.zone.changes(after - LONGEST_CHANGE, after + HORIZON);
    for &change in &changes {
        for from in
            [change - LONGEST_CHANGE, change - TimeDelta::hours(1) - second, change - second]
        {
            compare(from.max(after), LONGEST_CHANGE, TICKS_AROUND_A_CHANGE / 3)?;
        }
    }
    Ok(Comparison { original, remora, differences: differences(parted, &changes) })
}

/// The listed ticks are all that is known of the original, so these are compared whenever they are.
fn compare_listed(stretches: &[Stretch], imported: &Imported, count: usize) -> Result<Comparison> {
    let (mut parted, mut next) = (Vec::new(), None);
    for Stretch { after, ticks } in stretches {
        let ticks = Vec::from_iter(ticks.iter().map(|it| Tick { at: it.at, date: Some(it.date) }));
        // One more would show that Remora goes on where a short list says that the original ends.
        let wanted = ticks.len() + usize::from(ticks.len() < original::TICKS_IN_A_STRETCH);
        let mut remora = imported.ticks_after(*after, wanted)?;
        parted.extend(partings(&ticks, &remora));
        remora.truncate(count);
        next.get_or_insert((Vec::from_iter(ticks.iter().copied().take(count)), remora));
    }
    let (original, remora) = match next {
        Some(next) => next,
        None if imported.schedule.is_none() => Default::default(),
        None => return Err("the original has listed no ticks".to_owned()),
    };
    let changes = imported.schedule.map_or(Vec::new(), |schedule| {
        let from = stretches[0].after;
        Zone::Named(schedule.timezone).changes(from - LONGEST_CHANGE, from + HORIZON)
    });
    Ok(Comparison { original, remora, differences: differences(parted, &changes) })
}

type Parting = (Option<Tick>, Option<Tick>);

/// Each place where one list has a tick that the other lacks, with the other's next. The lists
/// start at the same time and are of one length, unless a schedule has ended.
fn partings(mut original: &[Tick], mut remora: &[Tick]) -> Vec<Parting> {
    let (one_has_ended, mut parted) = (original.len() != remora.len(), Vec::new());
    while let ([theirs, ..], [ours, ..]) = (original, remora) {
        parted.extend((!theirs.agrees_with(ours)).then_some((Some(*theirs), Some(*ours))));
        (original, remora) = (
            &original[usize::from(theirs.at <= ours.at)..],
            &remora[usize::from(ours.at <= theirs.at)..],
        );
    }
    if one_has_ended && original.len() + remora.len() > 0 {
        parted.push((original.first().copied(), remora.first().copied()));
    }
    parted
}

/// Keeps the first parting at each change of the clocks, and the first elsewhere. If there is one
/// elsewhere, the schedules simply differ, and that alone is kept.
fn differences(mut parted: Vec<Parting>, changes: &[Timestamp]) -> Vec<Difference> {
    let time = |(original, remora): &Parting| original.iter().chain(remora).map(|it| it.at).min();
    parted.sort_by_key(time);
    let change_near = |parting: &Parting| {
        let at = time(parting)?;
        changes.iter().find(|change| (at - **change).abs() <= LONGEST_CHANGE)
    };
    if let Some(&(original, remora)) = parted.iter().find(|it| change_near(it).is_none()) {
        return vec![Difference { original, remora, is_at_clock_change: false }];
    }
    let mut seen = BTreeSet::new();
    parted.retain(|parting| seen.insert(change_near(parting)));
    let difference = |(original, remora)| Difference { original, remora, is_at_clock_change: true };
    parted.into_iter().map(difference).collect()
}
