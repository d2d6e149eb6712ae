//! When each kind of cron fires an entry.

use std::collections::BTreeSet;

use chrono::{Datelike, NaiveDate, NaiveDateTime, Timelike};

use super::pattern::{ClockChange, MONTHS, Pattern, WEEKDAYS, Zone, number};
use crate::Result;
use crate::crontab::Daemon;

/// Enough to see which value was picked for each `~` of an entry.
pub const TICKS_THAT_SHOW_PICKS: usize = 200;

struct Field {
    name: &'static str,
    min: u32,
    max: u32,
    names: &'static [&'static str],
    of: fn(&NaiveDateTime) -> u32,
}

const SECOND: Field = Field { name: "second", min: 0, max: 59, names: &[], of: |it| it.second() };
const MINUTE: Field = Field { name: "minute", of: |it| it.minute(), ..SECOND };
const HOUR: Field = Field { name: "hour", max: 23, of: |it| it.hour(), ..SECOND };
const DAY: Field = Field { name: "day", min: 1, max: 31, names: &[], of: |it| it.day() };
const MONTH: Field = Field { name: "month", min: 1, max: 12, names: &MONTHS, of: |it| it.month() };
const WEEKDAY: Field = Field {
    name: "day of the week",
    min: 0,
    max: 7,
    names: &WEEKDAYS,
    of: |it| it.weekday().num_days_from_sunday(),
};
const YEAR: Field =
    Field { name: "year", min: 1970, max: 2099, names: &[], of: |it| it.year().unsigned_abs() };

/// Says why this cron would not take the time fields, if it would not.
pub fn check(expression: &str, daemon: Option<Daemon>) -> Result<()> {
    let zone = Zone::Named(remora_core::zone::Tz::UTC);
    pattern(expression, daemon, zone, false, &[]).map(drop)
}

/// Cron may pick any value for a `~`, so this picks one that the times in `picked` have, if it can.
pub(super) fn pattern(
    expression: &str,
    daemon: Option<Daemon>,
    zone: Zone,
    has_own_zone: bool,
    picked: &[NaiveDateTime],
) -> Result<Pattern> {
    let upper = expression.to_ascii_uppercase();
    let expanded = match upper.trim() {
        "@EVERY_MINUTE" => "* * * * *",
        "@HOURLY" => "0 * * * *",
        "@DAILY" | "@MIDNIGHT" => "0 0 * * *",
        "@WEEKLY" => "0 0 * * 0",
        "@MONTHLY" => "0 0 1 * *",
        "@YEARLY" | "@ANNUALLY" => "0 0 1 1 *",
        fields => fields,
    };
    let is_supercronic = daemon == Some(Daemon::Supercronic);
    let fields = expanded.split_whitespace().map(|field| if field == "?" { "*" } else { field });
    let [second, minute, hour, day, month, weekday, year] = match Vec::from_iter(fields)[..] {
        [m, h, d, mo, w] => ["0", m, h, d, mo, w, "*"],
        [m, h, d, mo, w, y] if is_supercronic => ["0", m, h, d, mo, w, y],
        [s, m, h, d, mo, w, y] if is_supercronic => [s, m, h, d, mo, w, y],
        _ => return Err(format!("`{expression}` names no times of day")),
    };
    let values = |field: &Field, text: &str| field.values(text, daemon, picked);
    let is_last_day = matches!(day, "L" | "$") && daemon != Some(Daemon::Busybox);
    let weekdays = BTreeSet::from_iter(values(&WEEKDAY, weekday)?.into_iter().map(|it| it % 7));
    let on_other_days = unexplained(picked, |at| weekdays.contains(&(WEEKDAY.of)(at)));
    let days = if is_last_day { BTreeSet::new() } else { DAY.values(day, daemon, &on_other_days)? };
    let (months, years) = (values(&MONTH, month)?, values(&YEAR, year)?);
    let needs_both = match daemon {
        // BusyBox has a day 0, which only a star includes.
        Some(Daemon::Busybox) => days.len() == 32 || weekdays.len() == 7,
        Some(Daemon::Supercronic) => day == "*" || weekday == "*",
        _ => day.starts_with('*') || weekday.starts_with('*'),
    };
    let any_year = year == "*";
    let has_date = move |date: NaiveDate| {
        let has_day = days.contains(&date.day())
            || is_last_day && date.day() == u32::from(date.num_days_in_month());
        let has_weekday = weekdays.contains(&date.weekday().num_days_from_sunday());
        (any_year || years.contains(&date.year().unsigned_abs()))
            && months.contains(&date.month())
            && if needs_both { has_day && has_weekday } else { has_day || has_weekday }
    };
    // Vixie's family makes up for a change of the machine's clock, for jobs at fixed times.
    let is_vixies = !matches!(daemon, Some(Daemon::Busybox | Daemon::Supercronic));
    let is_fixed = !(minute.starts_with('*') || hour.starts_with('*'));
    let is_made_up_for = is_vixies && is_fixed && !has_own_zone;
    Ok(Pattern {
        seconds: values(&SECOND, second)?,
        minutes: values(&MINUTE, minute)?,
        hours: values(&HOUR, hour)?,
        has_date: Box::new(has_date),
        zone,
        clock_change: if is_made_up_for { ClockChange::Once } else { ClockChange::FollowsTheClock },
        span: Pattern::ALWAYS,
    })
}

/// The times that only a `~` can have picked, or else all.
fn unexplained(
    picked: &[NaiveDateTime],
    is_explained: impl Fn(&NaiveDateTime) -> bool,
) -> Vec<NaiveDateTime> {
    let rest = Vec::from_iter(picked.iter().copied().filter(|at| !is_explained(at)));
    if rest.is_empty() { picked.to_vec() } else { rest }
}

impl Field {
    fn values(
        &self,
        text: &str,
        daemon: Option<Daemon>,
        picked: &[NaiveDateTime],
    ) -> Result<BTreeSet<u32>> {
        let mut values = BTreeSet::new();
        let (random, fixed): (Vec<_>, Vec<_>) = text.split(',').partition(|it| it.contains('~'));
        for item in fixed.into_iter().chain(random) {
            let picked = &unexplained(picked, |at| values.contains(&(self.of)(at)));
            let of_item = self.item(item, daemon, picked).ok_or_else(|| {
                let is_for_busybox = self.item(item, Some(Daemon::Busybox), picked).is_some();
                match daemon.is_none() && is_for_busybox {
                    true => format!("crons differ on `{item}`, so name yours with --cron"),
                    false => format!("`{item}` is no {} for cron", self.name),
                }
            });
            values.extend(of_item?);
        }
        Ok(values)
    }

    fn value(&self, text: &str) -> Option<u32> {
        let is_name = |name: &&str| text.starts_with(name) && text.chars().all(char::is_alphabetic);
        let named = self.names.iter().position(is_name).map(|index| self.min + index as u32);
        named.or(number(text)).filter(|value| (self.min..=self.max).contains(value))
    }

    fn item(
        &self,
        item: &str,
        daemon: Option<Daemon>,
        picked: &[NaiveDateTime],
    ) -> Option<Vec<u32>> {
        let (range, step) = match item.split_once('/') {
            Some((range, step)) => (range, Some(number(step).filter(|step| *step > 0)?)),
            None => (item, None),
        };
        let is_busybox = daemon == Some(Daemon::Busybox);
        let is_weekday = self.name == WEEKDAY.name;
        let (from, to) = match (range.split_once('~'), range.split_once('-')) {
            (Some(_), _) if is_busybox || daemon == Some(Daemon::Supercronic) => return None,
            (Some((from, to)), _) => {
                let bound =
                    |text, or| if str::is_empty(text) { Some(or) } else { self.value(text) };
                let (from, to) = (bound(from, self.min)?, bound(to, self.max)?);
                let last_start = step.map_or(to, |step| to.min(from.saturating_add(step - 1)));
                let seen = picked.iter().map(self.of).filter(|it| (from..=last_start).contains(it));
                let is_sunday = is_weekday && to == 7 && picked.iter().any(|it| (self.of)(it) == 0);
                let start = seen.min().unwrap_or(if is_sunday { to } else { from });
                (start, if step.is_some() || from > to { to } else { start })
            }
            _ if range == "*" && is_busybox && self.name == DAY.name => (0, self.max),
            _ if range == "*" => (self.min, self.max),
            (_, Some((from, to))) => (self.value(from)?, self.value(to)?),
            _ => match (daemon, step) {
                (_, None) | (Some(Daemon::Busybox), _) => (self.value(range)?, self.value(range)?),
                (Some(Daemon::Supercronic), _) => {
                    (self.value(range)?, if is_weekday { 6 } else { self.max })
                }
                _ => return None,
            },
        };
        let step = step.unwrap_or(1) as usize;
        if from <= to {
            Some((from..=to).step_by(step).collect())
        } else if is_weekday && to == 0 {
            Some((from..=7).step_by(step).collect())
        } else if is_busybox {
            let last = if is_weekday { 6 } else { self.max };
            let first = if self.name == DAY.name { 0 } else { self.min };
            Some((from..=last).chain(first..=to).step_by(step).collect())
        } else {
            None
        }
    }
}
