//! When DolphinScheduler fires: the rules of Quartz 2.3, with its oddities.

use std::collections::BTreeSet;

use chrono::{Datelike, Days, FixedOffset, NaiveDate, NaiveDateTime, Weekday};

use super::pattern::{ClockChange, MONTHS, Pattern, WEEKDAYS, Zone, number};
use crate::Result;

pub fn pattern(
    expression: &str,
    timezone: &str,
    start: Option<&str>,
    end: Option<&str>,
) -> Result<Pattern> {
    let zone = zone(timezone)?;
    let instant = |text: &str| {
        let wall = NaiveDateTime::parse_from_str(&text.replace('T', " "), "%F %T").ok();
        // Java moves a skipped time on by the gap.
        let found = wall.and_then(|wall| {
            zone.instants(wall).or_else(|| zone.instants(wall + chrono::TimeDelta::hours(1)))
        });
        found.map(|[_, last]| last).ok_or_else(|| format!("`{text}` is not a time"))
    };
    let start = start.map_or(Ok(*Pattern::ALWAYS.start()), instant)?;
    let end = end.map_or(Ok(*Pattern::ALWAYS.end()), instant)?;
    let pattern = read(&expression.to_ascii_uppercase(), zone);
    let pattern = pattern.ok_or_else(|| format!("Quartz does not take `{expression}`"))?;
    Ok(Pattern { span: start..=end, ..pattern })
}

/// Java also takes offsets such as `GMT+8`. It takes one that is written in another way for UTC.
fn zone(name: &str) -> Result<Zone> {
    let offset = |prefix: &str| {
        let (sign, digits) = name.strip_prefix(prefix)?.split_at_checked(1)?;
        let (hours, minutes) = match digits.split_once(':') {
            Some(parts) => parts,
            None if digits.len() > 2 => digits.split_at_checked(digits.len() - 2)?,
            None => (digits, "0"),
        };
        let minutes = number(hours)?.checked_mul(60)?.checked_add(number(minutes)?)?;
        let seconds = i32::try_from(minutes).ok()?.checked_mul(60)?;
        match sign {
            "+" => FixedOffset::east_opt(seconds),
            "-" => FixedOffset::west_opt(seconds),
            _ => None,
        }
    };
    match offset("GMT") {
        Some(offset) => Ok(Zone::Fixed(offset)),
        None if offset("UTC").or(offset("")).is_some() => Zone::named("UTC"),
        None => Zone::named(name),
    }
}

fn read(expression: &str, zone: Zone) -> Option<Pattern> {
    let fields = Vec::from_iter(expression.split_whitespace());
    let [second, minute, hour, day, month, weekday, ref more @ ..] = fields[..] else {
        return None;
    };
    let months = values(month, 1, 12, &MONTHS)?;
    let years = values(more.first().unwrap_or(&"*"), 1970, 2199, &[])?;
    let has_day = match (day, weekday) {
        ("?", "?") => return None,
        (day, "?") => day_of_month(day)?,
        ("?", weekday) => day_of_week(weekday)?,
        _ => return None,
    };
    Some(Pattern {
        seconds: values(second, 0, 59, &[])?,
        minutes: values(minute, 0, 59, &[])?,
        hours: values(hour, 0, 23, &[])?,
        has_date: Box::new(move |date| {
            years.contains(&date.year().unsigned_abs())
                && months.contains(&date.month())
                && has_day(date)
        }),
        zone,
        clock_change: ClockChange::SecondTimeOnly,
        span: Pattern::ALWAYS,
    })
}

type DayRule = Box<dyn Fn(NaiveDate) -> bool>;

fn day_of_month(field: &str) -> Option<DayRule> {
    let wants_workday = field.contains('W');
    let field = field.replace('W', "");
    let wanted: Box<dyn Fn(u32) -> Option<u32>> = match field.strip_prefix('L') {
        Some(rest) => {
            let back = if rest.is_empty() { 0 } else { number(rest.strip_prefix('-')?)? };
            Box::new(move |length| length.checked_sub(back).filter(|day| *day > 0))
        }
        None => {
            let days = values(&field, 1, 31, &[])?;
            if !wants_workday {
                return Some(Box::new(move |date| days.contains(&date.day())));
            }
            // With a `W` anywhere in a list, only the lowest day counts.
            Box::new(move |_| days.first().copied())
        }
    };
    Some(Box::new(move |date| {
        let length = u32::from(date.num_days_in_month());
        let Some(day) = wanted(length) else { return false };
        // A day that the month lacks is counted on into the next, so `31W` can fire on April 30.
        let weekday = (date - Days::new(date.day().into()) + Days::new(day.into())).weekday();
        date.day()
            == match weekday {
                Weekday::Sat if wants_workday && day == 1 => 3,
                Weekday::Sat if wants_workday => day - 1,
                Weekday::Sun if wants_workday && day == length => day - 2,
                Weekday::Sun if wants_workday => day + 1,
                _ => day,
            }
    }))
}

fn day_of_week(field: &str) -> Option<DayRule> {
    let weekday_of = |date: NaiveDate| date.weekday().number_from_sunday();
    let lowest = |text| values(text, 1, 7, &WEEKDAYS)?.first().copied();
    Some(if let Some((weekday, nth)) = field.split_once('#') {
        let (weekday, nth) = (lowest(weekday)?, number(nth).filter(|it| (1..=5).contains(it))?);
        Box::new(move |date| weekday_of(date) == weekday && date.day().div_ceil(7) == nth)
    } else if let Some(weekday) = field.strip_suffix('L').filter(|it| !it.is_empty()) {
        let weekday = lowest(weekday)?;
        let is_in_last_week = |date: NaiveDate| date.day() + 7 > date.num_days_in_month().into();
        Box::new(move |date| weekday_of(date) == weekday && is_in_last_week(date))
    } else {
        let weekdays = values(if field == "L" { "7" } else { field }, 1, 7, &WEEKDAYS)?;
        Box::new(move |date| weekdays.contains(&weekday_of(date)))
    })
}

fn values(field: &str, min: u32, max: u32, names: &[&str]) -> Option<BTreeSet<u32>> {
    let named = |text: &str| Some(min + names.iter().position(|it| text.starts_with(it))? as u32);
    let in_range = |text| number(text).filter(|value| (min..=max).contains(value));
    let mut values = BTreeSet::new();
    for item in field.split(',').filter(|item| !item.is_empty()) {
        let (from, to, step) = if let Some(from) = named(item) {
            // Whatever else follows a name is ignored, even a step.
            (from, item[3..].strip_prefix('-').map_or(Some(from), named)?, 1)
        } else {
            let (range, step) = match item.split_once('/') {
                Some((range, step)) => (range, Some(number(step)?)),
                None => (item, None),
            };
            match (range, range.split_once('-'), step) {
                ("*" | "", ..) => (min, max, step.unwrap_or(1).max(1)),
                (_, Some((from, _)), Some(0)) => (in_range(from)?, in_range(from)?, 1),
                (_, Some((from, to)), _) => (in_range(from)?, in_range(to)?, step.unwrap_or(1)),
                (_, None, None | Some(0)) => (in_range(range)?, in_range(range)?, 1),
                (_, None, Some(step)) => (in_range(range)?, max, step),
            }
        };
        let size = max - min + 1;
        let range = from..=if to < from { to + size } else { to };
        values.extend(range.step_by(step as usize).map(|value| min + (value - min) % size));
    }
    Some(values).filter(|values| !values.is_empty())
}
