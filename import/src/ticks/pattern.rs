//! The wall-clock times that an expression matches, and the instants at which a scheduler fires them.

use std::collections::BTreeSet;
use std::ops::RangeInclusive;

use chrono::{FixedOffset, NaiveDate, NaiveDateTime, TimeDelta, TimeZone, Timelike};
use remora_core::Timestamp;
use remora_core::schedule::parse_timezone;
use remora_core::zone::Tz;

use super::LONGEST_CHANGE;
use crate::Result;

/// Remora's schedules end with the year 2100.
const LAST_DATE: NaiveDate = NaiveDate::from_ymd_opt(2100, 12, 31).unwrap();

pub struct Pattern {
    pub seconds: BTreeSet<u32>,
    pub minutes: BTreeSet<u32>,
    pub hours: BTreeSet<u32>,
    pub has_date: Box<dyn Fn(NaiveDate) -> bool>,
    pub zone: Zone,
    pub clock_change: ClockChange,
    pub span: RangeInclusive<Timestamp>,
}

/// What becomes of a matching time that the clocks skip or repeat.
#[derive(Clone, Copy)]
pub enum ClockChange {
    /// A skipped time never fires, and a repeated one fires twice.
    FollowsTheClock,
    /// A skipped time fires when the gap ends, and a repeated one the first time.
    Once,
    /// A skipped time never fires, and a repeated one the second time.
    SecondTimeOnly,
}

#[derive(Clone, Copy)]
pub enum Zone {
    Named(Tz),
    Fixed(FixedOffset),
}

impl Zone {
    pub fn named(name: &str) -> Result<Self> {
        parse_timezone(name).map(Self::Named).map_err(|error| error.message)
    }

    pub fn wall(self, at: Timestamp) -> NaiveDateTime {
        match self {
            Self::Named(zone) => at.with_timezone(&zone).naive_local(),
            Self::Fixed(offset) => at.with_timezone(&offset).naive_local(),
        }
    }

    /// The first and the last instant at which the clocks show this time, unless they skip it.
    pub fn instants(self, wall: NaiveDateTime) -> Option<[Timestamp; 2]> {
        let found = match self {
            Self::Named(zone) => zone.from_local_datetime(&wall).map(|at| at.to_utc()),
            Self::Fixed(offset) => offset.from_local_datetime(&wall).map(|at| at.to_utc()),
        };
        Some([found.earliest()?, found.latest()?])
    }

    fn offset(self, at: Timestamp) -> TimeDelta {
        self.wall(at) - at.naive_utc()
    }

    /// The instants at which the clocks change. No two changes are less than a week apart.
    pub fn changes(self, from: Timestamp, to: Timestamp) -> Vec<Timestamp> {
        const WEEK: i64 = 7 * 24 * 60 * 60;
        let at = |second| Timestamp::from_timestamp(second, 0).unwrap_or(to);
        let change_within = |mut before: i64| {
            let (offset, mut after) =
                (self.offset(at(before)), (before + WEEK).min(to.timestamp()));
            if self.offset(at(after)) == offset {
                return None;
            }
            while after - before > 1 {
                let middle = before.midpoint(after);
                *(if self.offset(at(middle)) == offset { &mut before } else { &mut after }) =
                    middle;
            }
            Some(at(after))
        };
        (from.timestamp()..to.timestamp())
            .step_by(WEEK as usize)
            .filter_map(change_within)
            .collect()
    }
}

impl Pattern {
    pub const ALWAYS: RangeInclusive<Timestamp> = Timestamp::UNIX_EPOCH..=Timestamp::MAX_UTC;

    pub fn next_after(&self, after: Timestamp) -> Option<Timestamp> {
        let after = after.max(*self.span.start() - TimeDelta::seconds(1));
        // If the clocks are about to go back, times that have passed will come again.
        let offset = self.zone.offset(after).min(self.zone.offset(after + LONGEST_CHANGE));
        let (mut wall, mut repeat) = (after.naive_utc() + offset, None);
        let next = loop {
            let Some(matching) = self.next_wall(wall) else { break repeat };
            wall = matching;
            let [first, last] = match (self.zone.instants(wall), self.clock_change) {
                (Some(both), ClockChange::FollowsTheClock) => both,
                (Some([first, _]), ClockChange::Once) => [first; 2],
                (Some([_, last]), ClockChange::SecondTimeOnly) => [last; 2],
                (None, ClockChange::Once) => [self.end_of_gap(wall)?; 2],
                (None, _) => continue,
            };
            if first > after {
                break Some(repeat.map_or(first, |repeat: Timestamp| repeat.min(first)));
            }
            repeat = repeat.or(Some(last).filter(|last| *last > after));
        };
        next.filter(|next| next <= self.span.end())
    }

    fn end_of_gap(&self, skipped: NaiveDateTime) -> Option<Timestamp> {
        let mut later = (1..=24 * 60).map(|minutes| skipped + TimeDelta::minutes(minutes));
        later.find_map(|wall| Some(self.zone.instants(wall.with_second(0)?)?[0]))
    }

    fn next_wall(&self, after: NaiveDateTime) -> Option<NaiveDateTime> {
        let dates = after.date().iter_days().take_while(|date| *date <= LAST_DATE);
        dates.filter(|date| (self.has_date)(*date)).find_map(|date| {
            let first = match date == after.date() {
                true => (after.hour(), after.minute(), after.second() + 1),
                false => (0, 0, 0),
            };
            self.hours.range(first.0..).find_map(|&hour| {
                let from = if hour == first.0 { first.1 } else { 0 };
                self.minutes.range(from..).find_map(|&minute| {
                    let from = if (hour, minute) == (first.0, first.1) { first.2 } else { 0 };
                    date.and_hms_opt(hour, minute, *self.seconds.range(from..).next()?)
                })
            })
        })
    }
}

/// A number, and nothing else: no sign and no space.
pub fn number(text: &str) -> Option<u32> {
    text.bytes().all(|byte| byte.is_ascii_digit()).then(|| text.parse().ok())?
}

pub const MONTHS: [&str; 12] =
    ["JAN", "FEB", "MAR", "APR", "MAY", "JUN", "JUL", "AUG", "SEP", "OCT", "NOV", "DEC"];
pub const WEEKDAYS: [&str; 7] = ["SUN", "MON", "TUE", "WED", "THU", "FRI", "SAT"];
