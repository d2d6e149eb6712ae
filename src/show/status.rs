//! A run in plain words.

use remora_api_types::{HistoryEntry, Status, TaskStatus};
use remora_core::run::{TaskState, Trigger};
use remora_core::word;

use super::{join, of_task, or_dash, printable, table, time};

/// The table has room for this much of a note. The history and `--json` have it all.
const NOTE_LIMIT_CHARS: usize = 400;

pub fn describe(status: &Status) -> String {
    let run = &status.run;
    let by = match (&run.triggered_by, run.backfill) {
        (Some(by), Some(backfill)) => format!("{} in backfill {backfill}", printable(by)),
        (Some(by), None) => printable(by),
        (None, _) if run.trigger == Trigger::After => "its `after`".to_owned(),
        (None, _) => "its schedule".to_owned(),
    };
    let (version, date, scheduled_at) = (run.version, run.date, time(run.scheduled_at));
    let mut origin = format!("version {version}, started by {by}, for {date} ({scheduled_at})");
    origin.extend(run.newer_version.map(|newer| format!("; version {newer} is newer")));
    origin.extend(run.only_tasks.iter().map(|only| {
        format!("\nit runs only {}, and does not stand for its date", only.join(", "))
    }));
    origin += &variables(status);
    let stale =
        run.stale_reason.as_ref().map(|it| format!("\nstale: {}", printable(&it.to_string())));
    origin += &stale.unwrap_or_default();
    let header = ["TASK", "STATE", "ATTEMPT", "WORKER", "TIME", "NOTE"];
    let tasks = table(header, status.tasks.iter().map(|task| row(task, version)), "");
    let mut parts = vec![format!("{}\n{origin}", headline(status)), tasks];
    if !status.removed_tasks.is_empty() {
        let header = ["REMOVED", "STATE", "ATTEMPT", "WORKER", "TIME", "NOTE"];
        parts.push(table(header, status.removed_tasks.iter().map(|task| row(task, version)), ""));
    }
    if !status.events.is_empty() {
        let lines = status.events.iter().map(|it| format!("{}  {}", time(it.at), history_line(it)));
        parts.push(join(lines, "\n"));
    }
    parts.join("\n\n")
}

/// A line for each variable that the run has recorded.
fn variables(Status { run, changed_vars, .. }: &Status) -> String {
    let line = |(name, value)| {
        let since = match changed_vars.get(name) {
            None => String::new(),
            Some(Some(now)) => format!(" (now {now})"),
            Some(None) => " (since deleted)".to_owned(),
        };
        format!("\n{}", printable(&format!("vars.{name} = {value}{since}")))
    };
    run.vars.iter().map(line).collect()
}

pub fn headline(Status { run, .. }: &Status) -> String {
    let took = match (super::time_run(run), run.ended_at) {
        (Some(time), None) => format!(" for {time}"),
        (Some(time), Some(_)) => format!(" after {time}"),
        (None, _) => String::new(),
    };
    format!("run {} of {}: {}{took}", run.id, run.workflow, word(&run.state))
}

pub fn history_line(entry: &HistoryEntry) -> String {
    printable(&of_task(entry.task.as_deref(), &entry.message))
}

/// An attempt's version is shown if it is not the run's.
fn row(task: &TaskStatus, version: i32) -> [String; 6] {
    let attempt = task.attempts.last();
    [
        task.name.clone(),
        word(&task.state),
        or_dash(attempt.map(|it| match it.version {
            // An older master does not tell.
            own if own == version || own == 0 => it.number.to_string(),
            own => format!("{} (version {own})", it.number),
        })),
        or_dash(attempt.map(|attempt| &attempt.worker)),
        or_dash(task.time_run(chrono::Utc::now()).map(super::duration)),
        note(task),
    ]
}

/// What matters most about a task now: what it waits for, why it failed, or what it made.
pub fn note(task: &TaskStatus) -> String {
    let live = task.attempts.last().filter(|attempt| attempt.ended_at.is_none());
    let not_yet = live.and_then(|it| it.last_line.as_ref()).map(|line| format!("not yet: {line}"));
    let note = if let Some(waiting) = &task.waiting_for {
        let from = task.savepoint.as_ref().filter(|_| task.state == TaskState::Suspended);
        let from = from.map(|location| format!(", to go on from {location}"));
        // Between tries, the message has the line itself.
        let line = not_yet.filter(|_| task.state != TaskState::Waiting).map(|it| format!("; {it}"));
        format!("waiting for {}{}", waiting.message, from.or(line).unwrap_or_default())
    } else if let Some(not_yet) = not_yet {
        not_yet
    } else if let Some(reason) = &task.reason {
        reason.clone()
    } else {
        let application = task.attempts.last().into_iter().flat_map(|attempt| {
            let url = attempt.app_url.iter().filter(|_| task.state == TaskState::Running);
            attempt.app_id.iter().chain(url).chain(&attempt.app_remark).cloned()
        });
        let savepoint = task.savepoint.iter().map(|location| format!("savepoint {location}"));
        let outputs = task.outputs.iter().map(|(name, value)| match value.lines().count() {
            0 | 1 => format!("{name}={value}"),
            lines => format!("{name}=<{lines} lines>"),
        });
        let outputs = outputs.chain(task.artifacts.map(|totals| format!("artifacts: {totals}")));
        let item = (!task.item.is_null()).then(|| format!("item {}", task.item));
        let run = task.run.map(|run| format!("run {run}"));
        join(item.into_iter().chain(run).chain(application).chain(savepoint).chain(outputs), " ")
    };
    match note.char_indices().nth(NOTE_LIMIT_CHARS).filter(|_| task.waiting_for.is_none()) {
        Some((cut, _)) => printable(&note[..cut]) + "...",
        None => printable(&note),
    }
}
