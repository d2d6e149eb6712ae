//! What people and scripts see.

pub mod amended;
mod lines;
pub mod output;
pub mod problems;
pub mod progress;
pub mod resources;
pub mod status;
pub mod tables;

use std::fmt::Display;
use std::time::Duration;

use chrono::Utc;
use comfy_table::Table;
use remora_core::Timestamp;
pub use remora_core::{count, time_text as time};
use serde::Serialize;

pub use self::output::{aside, bytes};

pub fn line(text: impl AsRef<str>) {
    bytes(format!("{}\n", text.as_ref()).as_bytes());
}

pub fn json(value: &(impl Serialize + ?Sized)) {
    line(serde_json::to_string_pretty(value).expect("replies have only text keys"));
}

/// Prints data as JSON, or else as described for people.
pub fn data<T: Serialize + ?Sized>(as_json: bool, value: &T, describe: impl FnOnce(&T) -> String) {
    if as_json { json(value) } else { line(describe(value)) }
}

pub fn table<'a>(
    header: impl IntoIterator<Item = &'a str>,
    rows: impl Iterator<Item: IntoIterator<Item = String>>,
    if_empty: &str,
) -> String {
    let mut table = Table::new();
    table.load_style(comfy_table::presets::NOTHING).set_header(header);
    table.add_rows(rows.map(|row| row.into_iter().map(|cell| printable(&cell))));
    table.column_iter_mut().for_each(|column| _ = column.set_padding((0, 2)));
    if table.is_empty() { if_empty.to_owned() } else { table.trim_fmt() }
}

/// One line of text that cannot steer the terminal.
pub fn printable(text: &str) -> String {
    text.chars().map(|c| if c.is_control() { ' ' } else { c }).collect()
}

pub fn or_dash(value: Option<impl ToString>) -> String {
    value.map_or("-".to_owned(), |value| value.to_string())
}

pub fn join(items: impl IntoIterator<Item: ToString>, separator: &str) -> String {
    Vec::from_iter(items.into_iter().map(|item| item.to_string())).join(separator)
}

/// A message, after the name of the task that it is about.
pub fn of_task(task: Option<&str>, message: impl Display) -> String {
    task.map_or(message.to_string(), |task| format!("{task}: {message}"))
}

/// From `start` to `end`, or to now.
pub fn elapsed(start: Timestamp, end: Option<Timestamp>) -> String {
    duration(end.unwrap_or_else(Utc::now) - start)
}

pub fn time_run(run: &remora_api_types::RunSummary) -> Option<String> {
    run.time_run(Utc::now()).map(duration)
}

fn duration(time: chrono::TimeDelta) -> String {
    match time.to_std().unwrap_or_default() {
        short if short.as_secs() == 0 => format!("{}ms", short.as_millis()),
        short if short.as_secs() < 60 => format!("{:.1}s", short.as_secs_f32()),
        long => humantime::format_duration(Duration::from_secs(long.as_secs())).to_string(),
    }
}
