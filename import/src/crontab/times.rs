//! An entry's time fields, as an expression that means the same to Remora.

use remora_core::schedule::Cron;

use super::Daemon;
use crate::Result;

const WEEKDAYS: [&str; 7] = ["SUN", "MON", "TUE", "WED", "THU", "FRI", "SAT"];
const MONTHS: [&str; 12] =
    ["JAN", "FEB", "MAR", "APR", "MAY", "JUN", "JUL", "AUG", "SEP", "OCT", "NOV", "DEC"];

#[derive(Clone, Copy, PartialEq)]
struct Field {
    min: u32,
    max: u32,
    /// The highest value that occurs in every cycle, and has one name.
    usual_max: u32,
    names: &'static [&'static str],
}

const MINUTE: Field = Field { min: 0, max: 59, usual_max: 59, names: &[] };
const HOUR: Field = Field { min: 0, max: 23, usual_max: 23, names: &[] };
const DAY: Field = Field { min: 1, max: 31, usual_max: 28, names: &[] };
const MONTH: Field = Field { min: 1, max: 12, usual_max: 12, names: &MONTHS };
const WEEKDAY: Field = Field { min: 0, max: 7, usual_max: 6, names: &WEEKDAYS };

/// For fields that the daemon takes. `seed` decides each `~`, so that a second import agrees.
pub fn translate(when: &str, daemon: Option<Daemon>, seed: u32) -> Result<Cron> {
    let rewrite = |field: Field, text: &str| {
        let items = text.split(',').map(|item| field.rewrite(item, daemon, seed));
        Vec::from_iter(items.map(|item| item.unwrap_or_else(|| text.to_owned()))).join(",")
    };
    let (second, [minute, hour, day, month, weekday], year) =
        match Vec::from_iter(when.split_whitespace())[..] {
            [m, h, d, mo, w] => ("0", [m, h, d, mo, w], "*"),
            [m, h, d, mo, w, y] => ("0", [m, h, d, mo, w], y),
            [s, m, h, d, mo, w, y] => (s, [m, h, d, mo, w], y),
            [name] if name.eq_ignore_ascii_case("@every_minute") => ("0", ["*"; 5], "*"),
            _ => return parse(when),
        };
    let (minute, hour, month) =
        (rewrite(MINUTE, minute), rewrite(HOUR, hour), rewrite(MONTH, month));
    let (mut day, mut weekday) = (rewrite(DAY, day), rewrite(WEEKDAY, weekday));
    let is_any = |field: &str| ["*", "?"].contains(&field);
    if daemon == Some(Daemon::Busybox) && day.split(',').any(is_any) {
        day = "*".to_owned();
    }
    if daemon == Some(Daemon::Busybox) && weekdays(&weekday)?.len() == 7 {
        weekday = "*".to_owned();
    }
    // Here, as in Vixie cron, a leading star makes a date match both day fields. Not so there.
    if matches!(daemon, Some(Daemon::Busybox | Daemon::Supercronic))
        && !(is_any(&day) || is_any(&weekday))
    {
        (day, weekday) = (day.replace('*', "1-31"), weekday.replace('*', "0-6"));
    }
    if (second, year) == ("0", "*") {
        return parse(&format!("{minute} {hour} {day} {month} {weekday}"));
    }
    // With seconds, Remora numbers the days as Quartz does, which names avoid.
    let weekday = if is_any(&weekday) { "?".to_owned() } else { weekdays(&weekday)?.join(",") };
    let day = if is_any(&day) && weekday != "?" { "?" } else { &day };
    let year = if year == "*" { "" } else { year };
    parse(&format!("{} {minute} {hour} {day} {month} {weekday} {year}", rewrite(MINUTE, second)))
}

fn parse(expression: &str) -> Result<Cron> {
    expression.parse::<Cron>().map_err(|error| error.message)
}

/// The names of the days that a field allows.
fn weekdays(field: &str) -> Result<Vec<&'static str>> {
    let cron = parse(&format!("0 0 * * {field}"))?;
    let sunday = chrono::NaiveDate::from_isoywd_opt(2028, 1, chrono::Weekday::Sun);
    let week = sunday.into_iter().flat_map(|date| date.iter_days()).zip(WEEKDAYS);
    Ok(week.filter(|(date, _)| cron.fires_on(*date)).map(|(_, name)| name).collect())
}

impl Field {
    fn value(self, text: &str) -> Option<u32> {
        let is_named = |name: &&str| text.to_ascii_uppercase().starts_with(name);
        let named = self.names.iter().position(is_named).map(|index| self.min + index as u32);
        named.or(text.parse().ok())
    }

    /// Leaves an item as it is wherever Remora reads it alike.
    fn rewrite(self, item: &str, daemon: Option<Daemon>, seed: u32) -> Option<String> {
        let (range, step) = match item.split_once('/') {
            Some((range, step)) => (range, Some(step.parse::<u32>().ok()?)),
            None => (item, None),
        };
        let is_busybox = daemon == Some(Daemon::Busybox);
        // Cron stops at the field's end, so `*/90` is minute 0, and Remora would refuse it.
        let size = if self == WEEKDAY { 7 } else { self.max - self.min + 1 };
        let is_too_long = step.is_some_and(|step| step > size);
        Some(match (range.split_once('~'), range.split_once('-'), step) {
            (Some((from, to)), ..) => {
                let bound =
                    |text: &str, or| if text.is_empty() { Some(or) } else { self.value(text) };
                let (from, to) = (bound(from, self.min)?, bound(to, self.max)?);
                let choices = to.min(self.usual_max).saturating_sub(from) + 1;
                let start = from + seed % step.map_or(choices, |step| step.min(choices));
                match step.filter(|_| !is_too_long) {
                    Some(step) => format!("{start}-{to}/{step}"),
                    None => start.to_string(),
                }
            }
            _ if item == "$" => "L".to_owned(),
            // BusyBox counts the days of a month from 0.
            (.., Some(1)) if range == "*" && is_busybox => "*".to_owned(),
            (.., Some(step)) if range == "*" && is_busybox && self == DAY => {
                format!("{step}-31/{step}")
            }
            (_, Some((from, to)), Some(step))
                if is_busybox && self == DAY && self.value(from)? > self.value(to)? =>
            {
                let days = (self.value(from)?..=31).chain(0..=self.value(to)?);
                let days = days.step_by(step as usize).filter(|day| *day > 0);
                Vec::from_iter(days.map(|day| day.to_string())).join(",")
            }
            (_, None, Some(_)) if range != "*" && is_busybox => range.to_owned(),
            (_, None, Some(step)) if range != "*" && self == WEEKDAY && !is_too_long => {
                format!("{range}-6/{step}")
            }
            // The star decides how the two day fields combine, so it stays.
            _ if is_too_long && range == "*" && [DAY, WEEKDAY].contains(&self) => {
                format!("*/{size}")
            }
            _ if is_too_long && range == "*" => self.min.to_string(),
            (_, ends, _) if is_too_long => ends.map_or(range, |(from, _)| from).to_owned(),
            _ => item.to_owned(),
        })
    }
}
