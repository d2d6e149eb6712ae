//! How a template gets from a tick to the one before, where Airflow's data interval starts.

use std::collections::BTreeMap;

use chrono::{DateTime, Datelike, Months, NaiveDate, NaiveTime, TimeDelta, Timelike};
use remora_core::Timestamp;
use remora_core::schedule::Cron;
use remora_core::zone::Tz;

use super::moment::{DAY, Shift, the_only};

/// More would make an expression that nobody can read.
const EXCEPTIONS_LIMIT: usize = 4;
/// They have every weekday, every length of a month and a leap day.
const SAMPLE_DAYS: usize = 1500;

#[derive(Clone)]
pub struct Pattern {
    /// The ticks of one day, in seconds since midnight.
    pub times: Vec<i64>,
    pub step_back: Option<Shift>,
}

impl Pattern {
    pub fn of(cron: &Cron) -> Self {
        let first = NaiveDate::from_ymd_opt(2024, 1, 1).unwrap_or_default();
        let is_every_day = cron.to_string().ends_with(" * * *");
        let sample = first.iter_days().take(if is_every_day { 2 } else { SAMPLE_DAYS });
        let days = Vec::from_iter(sample.filter(|day| cron.fires_on(*day)));
        let times = days.first().map(|day| times_on(*day, cron)).unwrap_or_default();
        let step_back = match (between_days(&days), &times[..]) {
            (step, [_]) => step,
            (Some(Shift::Days(-1)), [.., last]) => {
                let earlier = [last - DAY].into_iter().chain(times.iter().copied());
                let gaps = times.iter().zip(earlier).map(|(time, earlier)| {
                    (format!("{:02}:{:02}", time / 3600, time / 60 % 60), earlier - time)
                });
                chosen("%H:%M", gaps, Shift::Seconds)
            }
            _ => None,
        };
        Self { times, step_back }
    }
}

fn times_on(day: NaiveDate, cron: &Cron) -> Vec<i64> {
    let before = day.and_time(NaiveTime::MIN).and_utc() - TimeDelta::seconds(1);
    let ticks = std::iter::successors(Some(before), |it| cron.next_after(*it, Tz::UTC)).skip(1);
    let ticks = ticks.take_while(|tick| tick.date_naive() == day);
    ticks.map(|tick| tick.num_seconds_from_midnight().into()).collect()
}

fn between_days(days: &[NaiveDate]) -> Option<Shift> {
    let pairs = || days.iter().zip(days.iter().skip(1));
    let month = |day: &NaiveDate| i64::from(day.year()) * 12 + i64::from(day.month());
    let months = the_only(pairs().map(|(earlier, day)| month(earlier) - month(day)));
    if the_only(days.iter().map(Datelike::day)).is_some() {
        return months.map(Shift::Months);
    }
    let gap = |(earlier, day): (&NaiveDate, &NaiveDate)| {
        (day.format("%a").to_string(), (*earlier - *day).num_days())
    };
    chosen("%a", pairs().map(gap), Shift::Days)
}

/// The shift by these gaps, if a tick's text in `format` decides its gap.
fn chosen(
    format: &'static str,
    gaps: impl Iterator<Item = (String, i64)>,
    shift: fn(i64) -> Shift,
) -> Option<Shift> {
    let (mut by_text, mut counts) = (BTreeMap::new(), BTreeMap::<i64, usize>::new());
    for (text, gap) in gaps {
        if *by_text.entry(text).or_insert(gap) != gap {
            return None;
        }
        *counts.entry(gap).or_default() += 1;
    }
    let (usual, _) = counts.into_iter().max_by_key(|(_, count)| *count)?;
    let exceptions = by_text.into_iter().filter(|(_, gap)| *gap != usual);
    let exceptions = Vec::from_iter(exceptions.map(|(text, gap)| (text, shift(gap))));
    match exceptions.len() {
        0 => Some(shift(usual)),
        1..=EXCEPTIONS_LIMIT => {
            Some(Shift::Chosen { format, exceptions, usual: shift(usual).into() })
        }
        _ => None,
    }
}

/// What the filter `shift` would give.
pub fn apply(shift: &Shift, tick: Timestamp, tz: Tz) -> Option<Timestamp> {
    let local: DateTime<Tz> = tick.with_timezone(&tz);
    let wall = local.naive_local();
    match shift {
        Shift::Seconds(seconds) => tick.checked_add_signed(TimeDelta::try_seconds(*seconds)?),
        Shift::Days(days) => Some(tz.first_instant(wall + TimeDelta::days(*days))),
        Shift::Months(months) => {
            let back = Months::new(months.checked_neg()?.try_into().ok()?);
            Some(tz.first_instant(wall.checked_sub_months(back)?))
        }
        Shift::Chosen { format, exceptions, usual } => {
            let text = wall.format(format).to_string();
            let exception = exceptions.iter().find(|(it, _)| *it == text);
            apply(exception.map_or(usual, |(_, shift)| shift), tick, tz)
        }
    }
}
