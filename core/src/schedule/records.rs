//! Keeping the record of ticks true when a schedule is edited.

use std::collections::BTreeSet;
use std::iter::successors;

use super::{Schedule, SkipReason, Skipped, just_before};
use crate::Timestamp;

/// Counting takes a step per tick, and a backlog can be of any size.
const MAX_TICKS_COUNTED: u32 = 1_000_000;

impl Schedule {
    /// The due ticks from `cursor` on that `catchup: all` or the calendar's end was holding back,
    /// and that an edit leaves without a run. `new` is the schedule after the edit, with its cursor.
    pub fn dropped(
        &self,
        cursor: Timestamp,
        new: Option<(&Schedule, Timestamp)>,
        now: Timestamp,
    ) -> Option<Skipped> {
        let resumed = new.filter(|(new, _)| new.ticks_like(self));
        // The cursor has moved with its ticks, and left none behind.
        if resumed.is_some_and(|(new, _)| new.moving_rule().is_some() && new.start == self.start) {
            return None;
        }
        let until = resumed.map_or(now, |(_, cursor)| now.min(just_before(cursor)));
        let until = self.end.map_or(until, |end| end.min(until));
        let (count, last) = (1..=MAX_TICKS_COUNTED).zip(self.ticks(cursor, until)).last()?;
        let last = if count == MAX_TICKS_COUNTED { until } else { last };
        let reason = if self.is_undecided(cursor) {
            SkipReason::OutsideCalendar
        } else {
            SkipReason::QueueFull
        };
        Some(Skipped { first: cursor, last, count, reason })
    }

    /// The cursor for a workflow that is enabled again, and the ticks that it skips. Only a schedule with
    /// a `start` goes on from its old cursor, and `catchup` then decides about the missed ticks.
    pub fn reenabled(
        &self,
        cursor: Timestamp,
        now: Timestamp,
    ) -> (Option<Timestamp>, Option<Skipped>) {
        if self.start.is_some() || cursor > now {
            return (Some(cursor), None);
        }
        (self.next_after(now), self.passed_while_disabled(cursor, now))
    }

    /// The ticks that have passed since the cursor of a disabled workflow stopped.
    pub fn passed_while_disabled(&self, cursor: Timestamp, now: Timestamp) -> Option<Skipped> {
        let passed = self.dropped(cursor, None, now)?;
        Some(Skipped { reason: SkipReason::Disabled, ..passed })
    }

    pub(super) fn ticks(
        &self,
        first: Timestamp,
        last: Timestamp,
    ) -> impl Iterator<Item = Timestamp> {
        let next = move |&tick: &Timestamp| self.any_tick_after(tick);
        successors(next(&just_before(first)), next).take_while(move |&tick| tick <= last)
    }
}

impl Skipped {
    /// What is left of this range without the ticks that have a run, from a backfill or since `start`
    /// has moved back. `schedules` are all that the workflow has had: one of them made the range.
    pub fn without(self, runs: &BTreeSet<Timestamp>, schedules: &[Schedule]) -> Vec<Self> {
        // Also a date of `after`, which no schedule made.
        if self.count == 1 {
            return Vec::from_iter((!runs.contains(&self.first)).then_some(self));
        }
        let made_it = |schedule: &&Schedule| {
            let ticks = schedule.ticks(self.first, self.last);
            (1..=self.count + 1).zip(ticks).last() == Some((self.count, self.last))
        };
        let Some(schedule) = schedules.iter().find(made_it).or(schedules.first()) else {
            return vec![self];
        };
        let ticks: Vec<_> =
            schedule.ticks(self.first, self.last).take(self.count as usize).collect();
        let range = |ticks: &[Timestamp]| {
            let count = ticks.len() as u32;
            Some(Self { first: *ticks.first()?, last: *ticks.last()?, count, ..self })
        };
        ticks.split(|tick| runs.contains(tick)).filter_map(range).collect()
    }
}
