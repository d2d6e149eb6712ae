//! Times that are known only in a run, as expressions of Remora's templates.
//!
//! Airflow's dates are in UTC whatever the DAG's zone is, and Remora's filters work in the workflow's
//! zone. So a time is written in UTC in the plainest way that is right for that zone.

use chrono::{Offset, TimeDelta};
use remora_core::Timestamp;
use remora_core::zone::Tz;

use crate::Result;
use crate::text::{Text, quoted};

pub const DAY: i64 = 86_400;
pub const DATE: &str = "%Y-%m-%d";
pub const ISO_TIME: &str = "%Y-%m-%dT%H:%M:%S+00:00";
const TICK: &str = "run.scheduled_at";

#[derive(Clone, Copy)]
pub struct Zone {
    pub tz: Tz,
    /// Its seconds ahead of UTC, if its clocks do not change.
    pub fixed_offset: Option<i64>,
    /// The days from a tick's local date to its date in UTC, if that is the same for all ticks.
    day_offset: Option<i64>,
}

impl Zone {
    pub const UTC: Self = Self { tz: Tz::UTC, fixed_offset: Some(0), day_offset: Some(0) };

    /// `times` are those of the ticks, in seconds since the local midnight.
    pub fn new(tz: Tz, times: &[i64], now: Timestamp) -> Self {
        let seasons = (-20..=8).map(|quarters| now + TimeDelta::days(91 * quarters));
        let offsets = Vec::from_iter(seasons.map(|time| offset(time, tz)));
        let days = |offset: &i64| {
            let offset = *offset;
            times.iter().map(move |time| (time - offset).div_euclid(DAY))
        };
        Self {
            tz,
            fixed_offset: the_only(offsets.iter().copied()),
            day_offset: the_only(offsets.iter().flat_map(days)),
        }
    }
}

pub fn offset(time: Timestamp, tz: Tz) -> i64 {
    time.with_timezone(&tz).offset().fix().local_minus_utc().into()
}

/// The value that all of them have.
pub fn the_only<T: PartialEq>(values: impl IntoIterator<Item = T>) -> Option<T> {
    let mut values = values.into_iter();
    let first = values.next()?;
    values.all(|it| it == first).then_some(first)
}

#[derive(Clone, PartialEq)]
pub enum Shift {
    Seconds(i64),
    /// On the wall clock.
    Days(i64),
    Months(i64),
    /// The usual one, unless the tick has one of these texts in a format such as `%a`.
    Chosen {
        format: &'static str,
        exceptions: Vec<(String, Shift)>,
        usual: Box<Shift>,
    },
}

impl Shift {
    fn is_whole_days(&self) -> bool {
        match self {
            Self::Seconds(seconds) => seconds % DAY == 0,
            Self::Days(_) | Self::Months(_) => true,
            Self::Chosen { usual, .. } => matches!(**usual, Self::Days(_)),
        }
    }

    /// The argument of the filter `shift`.
    fn argument(&self, days_are_even: bool) -> String {
        match self {
            Self::Seconds(seconds) if days_are_even && seconds % DAY == 0 => {
                format!("'{}d'", seconds / DAY)
            }
            Self::Seconds(seconds) if seconds % 3600 == 0 => format!("'{}h'", seconds / 3600),
            Self::Seconds(seconds) if seconds % 60 == 0 => format!("'{}m'", seconds / 60),
            Self::Seconds(seconds) => format!("'{seconds}s'"),
            Self::Days(days) => format!("'{days}d'"),
            Self::Months(months) => format!("'{months}mo'"),
            Self::Chosen { format, exceptions, usual } => {
                let case = |(text, shift): &(String, Self)| {
                    let shift = shift.argument(false);
                    format!("{shift} if {TICK} | format_time('{format}') == '{text}' else ")
                };
                String::from_iter(exceptions.iter().map(case)) + &usual.argument(false)
            }
        }
    }
}

#[derive(Clone)]
pub struct Moment {
    zone: Zone,
    base: &'static str,
    shifts: Vec<Shift>,
    /// Whether it is written in the workflow's zone, and not in UTC.
    pub is_local: bool,
}

impl Moment {
    pub fn tick(zone: Zone) -> Self {
        Self { zone, base: TICK, shifts: Vec::new(), is_local: false }
    }

    /// For a workflow that others start with a logical date of their choice.
    pub fn given_date() -> Self {
        Self { base: "(params.logical_date or run.scheduled_at)", ..Self::tick(Zone::UTC) }
    }

    pub fn is_tick(&self) -> bool {
        self.base == TICK && self.shifts.is_empty()
    }

    pub fn zone(&self) -> Zone {
        self.zone
    }

    pub fn shifted(mut self, shift: Shift) -> Self {
        match (self.shifts.last(), shift) {
            (_, Shift::Seconds(0) | Shift::Days(0) | Shift::Months(0)) => {}
            (_, Shift::Days(days)) if self.zone.fixed_offset.is_some() => {
                return self.shifted(Shift::Seconds(days * DAY));
            }
            (Some(&Shift::Seconds(earlier)), Shift::Seconds(seconds)) => {
                self.shifts.pop();
                return self.shifted(Shift::Seconds(earlier + seconds));
            }
            (_, shift) => self.shifts.push(shift),
        }
        self
    }

    /// Gives it in RFC 3339, with the offset of the workflow's zone.
    pub fn expression(&self) -> String {
        let are_even = self.zone.fixed_offset.is_some();
        let shifts = self.shifts.iter().map(|it| format!(" | shift({})", it.argument(are_even)));
        format!("{}{}", self.base, String::from_iter(shifts))
    }

    /// An expression that gives what Python's `strftime` would.
    pub fn format(&self, format: &str) -> Result<String> {
        let runs = runs_of(format, self.is_local)?;
        let whole = String::from_iter(runs.iter().map(|(text, _)| &**text));
        let formatted =
            |time: &str, format: &str| format!("{time} | format_time({})", quoted(format));
        if !whole.contains('%') {
            return Ok(quoted(&whole));
        } else if self.is_local {
            return Ok(formatted(&self.expression(), &whole));
        } else if let Some(date) = self.date().filter(|_| is_of_a_date(format)) {
            return Ok(if whole == DATE { date } else { formatted(&date, &whole) });
        } else if self.zone.tz == Tz::UTC && whole == ISO_TIME {
            return Ok(self.expression());
        } else if let Some(offset) = self.zone.fixed_offset {
            return Ok(formatted(
                &self.clone().shifted(Shift::Seconds(-offset)).expression(),
                &whole,
            ));
        }
        // The date and the time of day in UTC are counted from the seconds since 1970. The time is
        // laid on a day on which no zone has changed its clocks.
        let seconds = format!("{} | format_time('%s') | int", self.expression());
        let date = format!("'1970-01-01' | shift(({seconds} // {DAY}) ~ 'd')");
        let midnight = "'2005-06-15T12:00:00Z' | start_of('day')";
        let time = format!("{midnight} | shift(({seconds} % {DAY}) ~ 's')");
        let run = |(format, is_time): &(String, bool)| {
            Text::expression(formatted(if *is_time { &time } else { &date }, format))
        };
        Ok(Text::from_iter(runs.iter().map(run)).to_expression())
    }

    /// Its date in UTC, if that is a number of days from the run's.
    fn date(&self) -> Option<String> {
        let is_plain = self.base == TICK && self.shifts.iter().all(Shift::is_whole_days);
        let last = Shift::Days(self.zone.day_offset.filter(|_| is_plain)?);
        let date = Self { base: "run.date", ..Self::tick(Zone::UTC) };
        Some(self.shifts.iter().cloned().chain([last]).fold(date, Self::shifted).expression())
    }
}

pub fn is_of_a_date(format: &str) -> bool {
    runs_of(format, false).is_ok_and(|runs| runs.iter().all(|(_, is_time)| !is_time))
}

/// Splits a format where it goes from the date to the time of day, or back.
fn runs_of(format: &str, is_local: bool) -> Result<Vec<(String, bool)>> {
    let (mut runs, mut chars) = (vec![(String::new(), None)], format.chars().peekable());
    while let Some(c) = chars.next() {
        let flag = if c == '%' && chars.next_if_eq(&'-').is_some() { "-" } else { "" };
        let (text, is_time) = match (c == '%').then(|| chars.next()) {
            None => (c.to_string(), None),
            Some(Some('f')) => ("000000".to_owned(), None),
            Some(Some('z')) if !is_local => ("+0000".to_owned(), None),
            Some(Some('Z')) if !is_local => ("UTC".to_owned(), None),
            Some(Some(c)) if "YymdejaAbBFuwWUVG".contains(c) => {
                (format!("%{flag}{c}"), Some(false))
            }
            Some(Some(c)) if "HIMSpTRz".contains(c) => (format!("%{flag}{c}"), Some(true)),
            Some(_) => {
                return Err(format!(
                    "a template has a format of times that is not known: `{format}`"
                ));
            }
        };
        match runs.last_mut() {
            Some((run, kind)) if is_time.is_none() || kind.is_none() || *kind == is_time => {
                *run += &text;
                *kind = kind.or(is_time);
            }
            _ => runs.push((text, is_time)),
        }
    }
    Ok(runs.into_iter().map(|(run, is_time)| (run, is_time == Some(true))).collect())
}
