//! What a test of one resource finds.

use chrono::NaiveDate;

use super::Check::{Calendars, Connection, Pools, Secrets, Variables};
use super::{Finding, Verdict};
use crate::calendar::Calendar;
use crate::dispatch::PoolLoad;

/// `opened` is what came of decrypting it.
pub fn secret(name: &str, opened: Result<(), String>) -> Finding {
    match opened {
        Ok(()) => Secrets.ok(format!("this master can read the secret {name}")),
        Err(reason) => Secrets.failed(reason, "set the secret, or give the master its key"),
    }
}

pub fn variable(name: &str, value: &str) -> Finding {
    if value.trim() == value {
        return Variables.ok(format!("the variable {name} is set"));
    }
    let message = format!("the variable {name} begins or ends with a space or a line end");
    Variables.warning(message, "set it again, unless that is meant")
}

pub fn pool(PoolLoad { name, slots, holders, unconfirmed_on, .. }: &PoolLoad) -> Finding {
    let usage = format!("the pool {name} has {} of its {slots} slots in use", holders.len());
    match unconfirmed_on.first() {
        Some(worker) => Pools.warning(
            format!("{usage}, and a task that could not be killed on {worker} keeps one"),
            format!("bring that host back, or run `remora workers declare-dead {worker}`"),
        ),
        None => Pools.ok(usage),
    }
}

/// Whether a calendar reaches far enough, and what it says of `date`.
pub fn calendar(calendar: &Calendar, date: Option<NaiveDate>, today: NaiveDate) -> Vec<Finding> {
    let reach = match calendar.notice(today) {
        None => Calendars.ok(format!("{} covers {}", calendar.name, calendar.years())),
        Some(it) if it.has_ended => Calendars.failed(it.message, it.remedy),
        Some(it) => Calendars.warning(it.message, it.remedy),
    };
    let day = date.map(|date| match calendar.is_business_day(date) {
        Ok(true) => Calendars.ok(format!("{date} is worked")),
        Ok(false) => Calendars.ok(format!("{date} is a day off")),
        Err(uncovered) => Calendars.failed(calendar.explain(uncovered), "add that year's holidays"),
    });
    [reach].into_iter().chain(day).collect()
}

/// `sent` is what came of sending a test through a connection for alerts.
pub fn message(connection: &str, sent: Result<(), String>) -> Finding {
    match sent {
        Ok(()) => Connection.ok(format!("a message was sent through {connection}")),
        Err(reason) => Connection.failed(reason, "correct the connection, or its secret"),
    }
}

pub fn no_worker_for(connection: &str) -> Finding {
    let message = format!("no live worker can try {connection}");
    Connection.failed(message, "start one that has its plugin, and that can run its tasks")
}

pub fn untested(connection: &str, reason: &str) -> Finding {
    Connection.skipped(format!("{connection} was not tried: {reason}"))
}

impl Finding {
    /// `doctor` only warns of a connection that nothing uses, but whoever tests it wants it to work.
    #[must_use]
    pub fn strict(self) -> Self {
        let is_warning = self.verdict == Verdict::Warning;
        Self { verdict: if is_warning { Verdict::Failed } else { self.verdict }, ..self }
    }
}
