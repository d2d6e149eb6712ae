//! Remora's decisions, as pure functions: no I/O, no clock, no protobuf.
//!
//! This crate is internal to Remora. Only `remora-plugin-sdk` is a public Rust API.

pub mod access;
pub mod admission;
pub mod alert;
pub mod artifact;
pub mod attempt;
pub mod backfill;
pub mod batch;
pub mod calendar;
pub mod dispatch;
pub mod doctor;
mod feature;
pub mod fencing;
pub mod history;
pub mod id;
pub mod log;
pub mod recovery;
pub mod resource;
pub mod run;
pub mod run_filter;
pub mod schedule;
pub mod secret;
pub mod sign_in;
pub mod staleness;
pub mod text;
pub mod tls;
pub mod upstream;
pub mod variable;
pub mod waiting;
pub mod worker;
pub mod workflow;
pub mod zone;

use std::error::Error;

/// An instant. Callers pass it in, usually from the database's clock.
pub type Timestamp = chrono::DateTime<chrono::Utc>;

fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}

/// Formats an instant for a message: RFC 3339 in UTC, to the second.
pub fn time_text(at: Timestamp) -> String {
    at.to_rfc3339_opts(chrono::SecondsFormat::Secs, true)
}

/// A number with its noun, as in `1 task` and `2 tasks`.
pub fn count(count: impl ToString, noun: &str) -> String {
    let count = count.to_string();
    format!("{count} {noun}{}", if count == "1" { "" } else { "s" })
}

/// The innermost of an error's causes, which is the one that says "connection refused".
pub fn root_cause<'e>(error: &'e (dyn Error + 'static)) -> &'e (dyn Error + 'static) {
    error.source().map_or(error, root_cause)
}

/// Names in a message, cut short if there are many.
pub fn some_of(names: &[impl ToString]) -> String {
    text::some_of(names.iter().map(|name| name.to_string().into())).to_string()
}

/// The word for a unit variant that JSON, SQL and people all use.
pub fn word(variant: &impl serde::Serialize) -> String {
    match serde_json::to_value(variant) {
        Ok(serde_json::Value::String(word)) => word,
        other => unreachable!("not a unit variant: {other:?}"),
    }
}
