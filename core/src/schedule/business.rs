//! The days on which a schedule with a calendar fires.
//!
//! A day that the calendar cannot decide has *undecided* ticks. The cursor stops at the first of
//! them, and goes on when a longer calendar is applied. So nothing is guessed, and no tick is lost.

use chrono::{Datelike, NaiveDate, TimeDelta};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::time::{end_of_day, start_of_day};
use super::{Cron, Schedule, just_before};
use crate::Timestamp;
use crate::calendar::{Calendar, Uncovered, YEARS};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct BusinessDays {
    pub rule: DayRule,
    pub calendar: Calendar,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum DayRule {
    /// A tick on a day off is recorded, and not run.
    Skip,
    /// It moves to the next business day.
    Next,
    /// It moves to the business day before.
    Previous,
    /// The ticks are on these business days of the month. The first is 1, and the last is -1.
    Nth(Vec<i32>),
}

/// What a day's ticks stand for. A change to the calendar moves an occurrence to another day, and
/// it must still run only once.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Occurrence {
    /// A date that the expression names.
    Date(NaiveDate),
    /// `month` is the month's first day.
    Nth { month: NaiveDate, nth: i32 },
}

impl BusinessDays {
    /// What fires on `date`. Several moved dates may have come together on it.
    pub(super) fn occurrences(
        &self,
        cron: &Cron,
        date: NaiveDate,
    ) -> Result<Vec<Occurrence>, Uncovered> {
        let is_moving = matches!(self.rule, DayRule::Next | DayRule::Previous);
        if !(is_moving || cron.fires_on(date)) || !self.calendar.is_business_day(date)? {
            return Ok(Vec::new());
        }
        match &self.rule {
            DayRule::Skip => Ok(vec![Occurrence::Date(date)]),
            DayRule::Next => self.with_days_off(cron, date, TimeDelta::days(-1)),
            DayRule::Previous => self.with_days_off(cron, date, TimeDelta::days(1)),
            DayRule::Nth(places) => {
                let days = self.calendar.month_of(date)?;
                let month = date - TimeDelta::days(date.day0().into());
                let here = places.iter().filter(|&&nth| nth_of(&days, nth) == Some(date));
                Ok(here.map(|&nth| Occurrence::Nth { month, nth }).collect())
            }
        }
    }

    /// The expression's dates among a business day and the days off on one side of it.
    fn with_days_off(
        &self,
        cron: &Cron,
        mut date: NaiveDate,
        step: TimeDelta,
    ) -> Result<Vec<Occurrence>, Uncovered> {
        let mut found = Vec::new();
        loop {
            found.extend(cron.fires_on(date).then_some(Occurrence::Date(date)));
            date += step;
            match self.calendar.is_business_day(date) {
                Ok(false) => {}
                // A tick of the year after the last may move back to here.
                Err(lack) if date > self.calendar.last_day() && found.is_empty() => {
                    return Err(lack);
                }
                Ok(true) | Err(_) => return Ok(found),
            }
        }
    }

    /// The day on which an occurrence fires. `None` if it is before the calendar's first year, or
    /// if its month has too few business days.
    pub(super) fn day_of(&self, occurrence: Occurrence) -> Result<Option<NaiveDate>, Uncovered> {
        let calendar = &self.calendar;
        let day = match occurrence {
            Occurrence::Nth { month, nth } => calendar.month_of(month).map(|it| nth_of(&it, nth)),
            Occurrence::Date(date) => {
                let step = if self.rule == DayRule::Previous { -1 } else { 1 };
                let is_worked = calendar.is_business_day(date);
                is_worked.and_then(|it| calendar.shift(date, if it { 0 } else { step })).map(Some)
            }
        };
        match day {
            Err(Uncovered(date)) if date < calendar.first_day() => Ok(None),
            day => day,
        }
    }

    /// Whether the expression fires on any day of the calendar's years.
    pub fn ever_fires(&self, cron: &Cron) -> bool {
        let mut days =
            self.calendar.first_day().iter_days().take_while(|&it| self.calendar.covers(it));
        days.any(|date| self.occurrences(cron, date).is_ok_and(|found| !found.is_empty()))
    }

    /// As in `on business day 1 and last of cn`.
    pub fn describe(&self) -> String {
        let name = &self.calendar.name;
        match &self.rule {
            DayRule::Skip => format!("on business days of {name}"),
            DayRule::Next => format!("or on the next business day of {name}"),
            DayRule::Previous => format!("or on the previous business day of {name}"),
            DayRule::Nth(places) => {
                let word = |&nth: &i32| if nth == -1 { "last".to_owned() } else { nth.to_string() };
                let places = Vec::from_iter(places.iter().map(word)).join(", ");
                format!("on business day {places} of the month in {name}")
            }
        }
    }
}

fn nth_of(days: &[NaiveDate], nth: i32) -> Option<NaiveDate> {
    let skipped = (nth.unsigned_abs() as usize).checked_sub(1)?;
    if nth > 0 { days.get(skipped) } else { days.iter().nth_back(skipped) }.copied()
}

impl Schedule {
    /// The next tick, whatever `start` and `end` say. There is none before a calendar's first year.
    pub(super) fn any_tick_after(&self, after: Timestamp) -> Option<Timestamp> {
        let (cron, zone) = (&self.cron, self.timezone);
        let Some(days) = &self.business_days else { return cron.next_after(after, zone) };
        let mut after = after.max(just_before(start_of_day(days.calendar.first_day(), zone)));
        if days.rule == DayRule::Skip {
            return cron.next_after(after, zone);
        }
        let has_ticks = |date| !days.occurrences(cron, date).is_ok_and(|found| found.is_empty());
        loop {
            let tick = cron.every_day().next_after(after, zone)?;
            let date = self.date_of(tick);
            let mut dates = date.iter_days().take_while(|date| date.year() <= *YEARS.end());
            match dates.find(|&date| has_ticks(date))? {
                found if found == date => return Some(tick),
                found => after = end_of_day(found.pred_opt()?, zone).max(tick),
            }
        }
    }

    /// Whether `date` is a day off on which the expression alone would fire.
    pub fn skips_day_off(&self, date: NaiveDate) -> bool {
        self.business_days.as_ref().is_some_and(|days| {
            days.rule == DayRule::Skip
                && days.calendar.is_business_day(date) == Ok(false)
                && self.cron.fires_on(date)
        })
    }

    /// Why the calendar cannot tell whether `date` has ticks.
    pub fn doubt_about(&self, date: NaiveDate) -> Option<String> {
        let days = self.business_days.as_ref()?;
        days.occurrences(&self.cron, date).err().map(|lack| days.calendar.explain(lack))
    }

    pub fn is_undecided(&self, tick: Timestamp) -> bool {
        self.business_days.is_some() && self.doubt_about(self.date_of(tick)).is_some()
    }

    /// The first tick from `cursor` on that will run. The cursor also stops at those that are left out.
    pub fn next_to_run(&self, cursor: Timestamp) -> Option<Timestamp> {
        self.first_not_excluded(cursor).filter(|&tick| !self.is_undecided(tick))
    }

    /// Whether the two would have the same ticks, given the same calendar.
    pub(super) fn ticks_like(&self, other: &Self) -> bool {
        (&self.cron, self.timezone, self.moving_rule())
            == (&other.cron, other.timezone, other.moving_rule())
    }

    /// The rule, if it puts ticks on other days than the expression does.
    pub(super) fn moving_rule(&self) -> Option<&DayRule> {
        self.business_days.as_ref().map(|days| &days.rule).filter(|rule| **rule != DayRule::Skip)
    }

    /// Whether the two differ in nothing but the contents of their calendars.
    pub fn is_written_like(&self, other: &Self) -> bool {
        let mut own = self.clone();
        if let Some((own, theirs)) = own.business_days.as_mut().zip(other.business_days.as_ref()) {
            own.calendar = theirs.calendar.clone();
        }
        own == *other
    }
}
