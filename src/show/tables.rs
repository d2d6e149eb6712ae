//! The tables in which lists are shown.

use remora_api_types::*;
use remora_core::id::WorkflowName;
use remora_core::word;

use super::{elapsed, or_dash, time};

pub struct Table<T: 'static> {
    pub columns: &'static [Column<T>],
    pub if_empty: &'static str,
}

/// A heading, and how to get an item's cell.
type Column<T> = (&'static str, fn(&T) -> String);

impl<T> Table<T> {
    pub fn describe(&self, items: &[T]) -> String {
        let rows = items.iter().map(|item| self.columns.iter().map(move |(_, cell)| cell(item)));
        super::table(self.columns.iter().map(|(heading, _)| *heading), rows, self.if_empty)
    }
}

pub const AUDIT: Table<AuditEntry> = Table {
    columns: &[
        ("AT", |entry| time(entry.at)),
        ("BY", |entry| entry.by.clone()),
        ("WORKFLOW", |entry| or_dash(entry.workflow.as_ref())),
        ("RUN", |entry| or_dash(entry.run)),
        ("WHAT", |entry| super::of_task(entry.task.as_deref(), &entry.message)),
    ],
    if_empty: "no matching entries",
};

pub const BACKFILLS: Table<BackfillSummary> = Table {
    columns: &[
        ("BACKFILL", |backfill| backfill.id.to_string()),
        ("WORKFLOW", |backfill| backfill.workflow.to_string()),
        ("DAYS", |backfill| format!("{} to {}", backfill.from, backfill.to)),
        ("BY", |backfill| backfill.created_by.clone()),
        ("PROGRESS", progress),
    ],
    if_empty: "no backfills",
};

pub const CALENDARS: Table<CalendarSummary> = Table {
    columns: &[
        ("CALENDAR", |it| it.full_name().to_string()),
        ("YEARS", |it| it.calendar.years()),
        ("WEEKEND", |it| it.calendar.weekend_days()),
        ("HOLIDAYS", |it| it.calendar.holidays.len().to_string()),
        ("WORKDAYS", |it| it.calendar.workdays.len().to_string()),
        ("USED BY", |it| {
            or_dash((!it.used_by.is_empty()).then(|| remora_core::some_of(&it.used_by)))
        }),
    ],
    if_empty: "no calendars: apply a `kind: calendar` document",
};

pub const PARAMS: Table<Parameter> = Table {
    columns: &[
        ("PARAMETER", |it| it.name.clone()),
        ("TYPE", |it| word(&it.rule.kind)),
        ("DEFAULT", |it| match it.rule.required {
            true => "(required)".to_owned(),
            false => or_dash(Some(&it.default).filter(|default| !default.is_null())),
        }),
        ("VALUES", |it| it.rule.range().unwrap_or_else(|| list(it.rule.choice_texts()))),
        ("DESCRIPTION", |it| or_dash(it.rule.description.as_ref())),
    ],
    if_empty: "it has no parameters",
};

const HOLDERS_SHOWN: usize = 5;

pub const POOLS: Table<PoolLoad> = Table {
    columns: &[
        ("POOL", |pool| WorkflowName::within(&pool.namespace, &pool.name).to_string()),
        ("SLOTS", |pool| format!("{}/{}", pool.holders.len(), pool.slots)),
        ("HELD LONGEST BY", |pool| super::join(pool.holders.iter().take(HOLDERS_SHOWN), ", ")),
    ],
    if_empty: "no pools: apply a `kind: pool` document",
};

pub const RUNS: Table<RunSummary> = Table {
    columns: &[
        ("RUN", |run| run.id.to_string()),
        ("WORKFLOW", |run| run.workflow.clone()),
        ("STATE", |run| word(&run.state) + if run.stale { " (stale)" } else { "" }),
        ("TRIGGER", |run| {
            word(&run.trigger) + if run.only_tasks.is_some() { " (some tasks)" } else { "" }
        }),
        ("SCHEDULED AT", |run| time(run.scheduled_at)),
        ("TIME", |run| or_dash(super::time_run(run))),
    ],
    if_empty: "no runs",
};

pub const TICKS: Table<Ticks> = Table {
    columns: &[
        ("TICK", |ticks| match ticks.count {
            1 => time(ticks.first),
            count => format!("{} to {} ({count} ticks)", time(ticks.first), time(ticks.last)),
        }),
        ("OUTCOME", |ticks| match &ticks.run {
            Some(run) => format!("run {}", run_mark(run)),
            None => or_dash(ticks.skipped.map(|reason| format!("not run: {reason}"))),
        }),
    ],
    if_empty: "no ticks yet",
};

pub const TOKENS: Table<Token> = Table {
    columns: &[
        ("TOKEN", |token| token.name.clone()),
        ("PERSON", |token| or_dash(token.person.as_ref())),
        ("ROLE", |token| word(&token.role)),
        ("NAMESPACE", |token| list(token.named_namespaces())),
        ("LABELS", |token| list(token.serves.label_pairs())),
        ("CREATED AT", |token| time(token.created_at)),
        ("LAST USED", |token| token.last_used_at.map_or("never".to_owned(), time)),
        ("EXPIRES", |token| match token.expires_at {
            Some(at) if token.is_expired => format!("{} (expired)", time(at)),
            at => at.map_or("never".to_owned(), time),
        }),
    ],
    if_empty: "no tokens",
};

pub const GRANTS: Table<Grant> = Table {
    columns: &[
        ("NAMESPACE", |grant| grant.namespace.clone().unwrap_or("(everywhere)".to_owned())),
        ("TO", |grant| format!("{} {}", word(&grant.kind), grant.name)),
        ("ROLE", |grant| word(&grant.role)),
        ("GIVEN BY", |grant| grant.set_by.clone()),
        ("APPLIES TO", |grant| match grant.unnamed_people() {
            0 => list(&grant.people),
            more => format!("{} and {more} more", list(&grant.people)),
        }),
    ],
    if_empty: "no grants",
};

pub const PEOPLE: Table<PersonSummary> = Table {
    columns: &[
        ("PERSON", |it| it.name.clone() + if it.is_lapsed { " (shut out)" } else { "" }),
        ("PROVIDER", |person| person.provider.clone()),
        ("CONFIRMED AT", |person| time(person.confirmed_at)),
        ("TOKENS", |person| person.tokens.to_string()),
        ("GROUPS", |person| list(&person.groups)),
    ],
    if_empty: "nobody has signed in through a provider",
};

pub const WORKERS: Table<WorkerSummary> = Table {
    columns: &[
        ("WORKER", |worker| worker.name.clone()),
        ("STATE", |it| {
            let remarks = [
                (it.declared_dead, " (declared dead)"),
                (it.drained && it.is_gone(), " (drained)"),
                (it.disk_full, " (disk full)"),
            ];
            remarks.iter().filter(|(holds, _)| *holds).fold(word(&it.state), |all, it| all + it.1)
        }),
        ("SLOTS", |it| match it.uploading {
            0 => format!("{}/{}", it.running, it.slots),
            uploading => format!("{}/{} ({uploading} uploading)", it.running, it.slots),
        }),
        ("WATCHING", |worker| worker.watching.to_string()),
        ("LABELS", |it| list(it.labels.iter().map(|(name, value)| format!("{name}={value}")))),
        ("SSH", |worker| or_dash(worker.ssh.as_ref())),
        ("VERSION", |worker| worker.version.clone()),
        ("HEARD", |worker| format!("{} ago", elapsed(worker.heard_at, None))),
        ("LACKS", |it| or_dash(Some(it.shortcomings().join("; ")).filter(|all| !all.is_empty()))),
    ],
    if_empty: "no workers: start one with `remora worker`",
};

pub const WORKFLOWS: Table<WorkflowSummary> = Table {
    columns: &[
        ("WORKFLOW", |workflow| workflow.full_name().to_string()),
        ("STATE", |workflow| word(&workflow.state)),
        ("VERSION", |workflow| workflow.version.to_string()),
        ("SCHEDULE", |workflow| {
            if !workflow.after.is_empty() {
                return format!("after {}", workflow.after.join(", "));
            }
            or_dash(workflow.schedule.as_ref().map(|it| {
                let days = it.business_days.as_ref().map(|days| format!(", {}", days.describe()));
                format!("{} ({}){}", it.cron, it.timezone, days.unwrap_or_default())
            }))
        }),
        ("NEXT TICK", |workflow| or_dash(workflow.next_tick.map(time))),
        ("LAST RUN", |workflow| or_dash(workflow.last_run.as_ref().map(run_mark))),
        ("OWNER", |workflow| or_dash(workflow.owner.as_ref())),
        ("TAGS", |workflow| list(&workflow.tags)),
    ],
    if_empty: "no workflows: store one with `remora apply FILE`",
};

pub fn progress(backfill: &BackfillSummary) -> String {
    let (ended, all) = backfill.progress();
    let states = backfill.runs.iter().map(|(state, count)| format!("{count} {}", word(state)));
    format!("{ended} of {all} have ended ({})", super::join(states, ", "))
}

fn list(items: impl IntoIterator<Item: ToString>) -> String {
    or_dash(Some(super::join(items, ",")).filter(|list| !list.is_empty()))
}

fn run_mark(run: &RunMark) -> String {
    format!("{} {}", run.id, word(&run.state))
}
