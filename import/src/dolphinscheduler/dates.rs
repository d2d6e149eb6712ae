//! `$[...]`, as filters on the run's tick.

use remora_core::zone::Tz;

use super::date_pattern::{self, formatted, ordinal_week};
use super::zone::has_daylight_saving;
use crate::Result;
use crate::text::Text;

const TICK: &str = "run.scheduled_at";
const MINUTES_IN_A_DAY: i64 = 24 * 60;

pub struct Date {
    pub text: Text,
    /// Text of the same shape, such as `1-1-1` for `yyyy-MM-dd`.
    pub example: String,
}

pub fn date(expression: &str, zone: Tz) -> Result<Date> {
    convert(expression, zone)
        .ok_or_else(|| format!("`$[{expression}]` is not a date that can be translated"))
}

fn convert(expression: &str, zone: Tz) -> Option<Date> {
    if let Some(inner) = arguments(expression, "timestamp") {
        let (pattern, day, time) = moment(inner, zone)?;
        // DolphinScheduler formats the time and reads it again, so zeros in the pattern count.
        let time = match pattern.strip_prefix("yyyyMMdd")? {
            "000000" => format!("{day} | start_of('day')"),
            _ if day != time => return None,
            "HH0000" => format!("{day} | start_of('hour')"),
            "HHmm00" => format!("{day} | start_of('minute')"),
            "HHmmss" => day,
            _ => return None,
        };
        return Some(Date { text: formatted(&time, "%s"), example: "1".to_owned() });
    } else if let Some(inner) = arguments(expression, "year_week") {
        return year_week(inner);
    }
    let (pattern, day, time) = moment(expression, zone)?;
    date_pattern::format(pattern, &day, &time)
}

fn arguments<'a>(expression: &'a str, function: &str) -> Option<&'a str> {
    expression.strip_prefix(function)?.strip_prefix('(')?.strip_suffix(')')
}

/// The year is the calendar's, even for a week that belongs to another.
fn year_week(arguments: &str) -> Option<Date> {
    let (pattern, first_weekday) = pattern_and_count(arguments)?;
    let joint = if pattern.contains('-') { "-" } else { "" };
    let text = match first_weekday {
        Some(weekday @ 2..=7) => {
            // A week is counted in the year of its fourth day.
            let monday = format!("{} | start_of('week')", shift(TICK, 1 - weekday, "d"));
            let week = ordinal_week(&shift(&monday, weekday + 2, "d"));
            formatted(TICK, &format!("%Y{joint}")) + date_pattern::padded(&week, 2)
        }
        _ => formatted(TICK, &format!("%Y{joint}%V")),
    };
    Some(Date { text, example: format!("1{joint}1") })
}

fn pattern_and_count(arguments: &str) -> Option<(&str, Option<i64>)> {
    Some(match arguments.split_once(',') {
        Some((pattern, count)) => (pattern, Some(calculate(count)?)),
        None => (arguments, None),
    })
}

/// The pattern, the day that it shows, and the time that has its time of day.
fn moment(expression: &str, zone: Tz) -> Option<(&str, String, String)> {
    let call = expression.strip_suffix(')').and_then(|it| it.split_once('('));
    let Some((function, arguments)) = call.filter(|(function, _)| function.contains('_')) else {
        let (pattern, time) = with_offset(expression, zone)?;
        return Some((pattern, time.clone(), time));
    };
    let (pattern, count) = match function {
        "this_day" | "last_day" => (arguments, None),
        _ => pattern_and_count(arguments)?,
    };
    let (month, week) =
        (format!("{TICK} | start_of('month')"), format!("{TICK} | start_of('week')"));
    let count = count.unwrap_or(0);
    let day = match function {
        "this_day" => TICK.to_owned(),
        "last_day" => shift(TICK, -1, "d"),
        "add_months" => shift(TICK, count, "mo"),
        "month_first_day" => shift(&month, count, "mo"),
        "month_last_day" => shift(&shift(&month, count + 1, "mo"), -1, "d"),
        "month_begin" => shift(&month, count, "d"),
        "month_end" => shift(&shift(&month, 1, "mo"), count - 1, "d"),
        "week_first_day" => shift(&week, count, "w"),
        "week_last_day" => shift(&week, 7 * count + 6, "d"),
        "week_begin" => shift(&week, count, "d"),
        "week_end" => shift(&week, count + 6, "d"),
        _ => return None,
    };
    let time = if day.contains("start_of") { TICK.to_owned() } else { day.clone() };
    Some((pattern, day, time))
}

/// Parts `yyyyMMdd-1/24` into its pattern and the time that it means.
fn with_offset(text: &str, zone: Tz) -> Option<(&str, String)> {
    let is_offset = |&sign: &usize| text[sign + 1..].starts_with(|c: char| c.is_ascii_digit());
    let Some(sign) = text.rfind('+').or(text.rfind('-')).filter(is_offset) else {
        return Some((text, TICK.to_owned()));
    };
    let offset = &text[sign + 1..];
    let (days, divisions) = offset.split_at(offset.find('/').unwrap_or(offset.len()));
    let minutes = calculate(&format!("{MINUTES_IN_A_DAY}*({days}){divisions}"))?;
    let time = match if text[sign..].starts_with('-') { -minutes } else { minutes } {
        // The offset is elapsed time, so a day is 24 hours even when the clocks change.
        minutes if minutes % MINUTES_IN_A_DAY == 0 && !has_daylight_saving(zone) => {
            shift(TICK, minutes / MINUTES_IN_A_DAY, "d")
        }
        minutes if minutes % 60 == 0 => shift(TICK, minutes / 60, "h"),
        minutes => shift(TICK, minutes, "m"),
    };
    Some((&text[..sign], time))
}

/// Arithmetic in Java's integers.
fn calculate(expression: &str) -> Option<i64> {
    fn take(rest: &mut &str, signs: &str) -> Option<char> {
        let sign = rest.chars().next().filter(|c| signs.contains(*c))?;
        *rest = &rest[1..];
        Some(sign)
    }

    fn sum(rest: &mut &str) -> Option<i32> {
        let mut total = product(rest)?;
        while let Some(sign) = take(rest, "+-") {
            let term = product(rest)?;
            total = if sign == '+' { total.checked_add(term) } else { total.checked_sub(term) }?;
        }
        Some(total)
    }

    fn product(rest: &mut &str) -> Option<i32> {
        let mut total = factor(rest)?;
        while let Some(sign) = take(rest, "*/") {
            let by = factor(rest)?;
            total = if sign == '*' { total.checked_mul(by) } else { total.checked_div(by) }?;
        }
        Some(total)
    }

    fn factor(rest: &mut &str) -> Option<i32> {
        match take(rest, "+-(") {
            // In DolphinScheduler a sign applies to all that follows: `-7+1` is -8.
            Some('-') => sum(rest)?.checked_neg(),
            Some('+') => sum(rest),
            Some(_) => sum(rest).filter(|_| take(rest, ")").is_some()),
            None => {
                let after = rest.trim_start_matches(|c: char| c.is_ascii_digit());
                let digits = &rest[..rest.len() - after.len()];
                *rest = after;
                digits.parse().ok()
            }
        }
    }

    let mut rest = expression.trim();
    sum(&mut rest).filter(|_| rest.is_empty()).map(i64::from)
}

pub fn shift(time: &str, count: i64, unit: &str) -> String {
    if count == 0 { time.to_owned() } else { format!("{time} | shift('{count}{unit}')") }
}
