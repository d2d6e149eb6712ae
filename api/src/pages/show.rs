//! Values as people read them.

use std::borrow::Borrow;

pub use remora_core::count;
pub use remora_core::text::reason;
pub use remora_core::word;
use serde::Serialize;
use serde_json::Value;

/// A state or a kind, with spaces.
pub fn label(variant: impl Serialize) -> String {
    word(&variant).replace('_', " ")
}

/// The class that gives a state or a kind of event its colour, and the name of its icon. No two
/// states that can stand side by side have the same icon.
pub fn look(variant: impl Serialize) -> &'static str {
    match &*word(&variant) {
        "succeeded" | "online" | "enabled" | "approved" | "redeemed" | "savepoint_taken" => "good",
        "failed" | "rejected" | "timed_out" | "refused" | "savepoint_failed"
        | "unconfirmed_kill" => "bad",
        "running" | "submitted" | "resumed" | "restored" => "busy",
        "queued" => "queued",
        "waiting" | "late" | "running_long" | "sub_workflow" => "waiting",
        "retrying" | "restarting" | "restarted" | "reset" | "retry_requested"
        | "restart_requested" | "amended" => "again",
        "paused" | "suspending" | "suspended" | "draining" | "disabled" | "savepoint_requested" => {
            "paused"
        }
        "cancelling" | "cancelled" | "stopped" | "archived" | "cancel_requested" => "stopped",
        "skipped" | "marked" => "skipped",
        "upstream_failed" => "blocked",
        "lost" | "worker_lost" | "host_unreachable" => "lost",
        "fenced" | "swept" => "fenced",
        "adopted" | "recovered" | "reattached" | "handed_over" => "adopted",
        _ => "idle",
    }
}

pub fn duration(seconds: impl Borrow<f64>) -> String {
    let seconds = *seconds.borrow();
    match seconds as u64 {
        0 => format!("{}ms", (seconds * 1000.0) as u64),
        1..10 => format!("{seconds:.1}s"),
        whole @ 10..60 => format!("{whole}s"),
        whole @ 60..3600 => format!("{}m {:02}s", whole / 60, whole % 60),
        whole @ 3600..86_400 => format!("{}h {:02}m", whole / 3600, whole / 60 % 60),
        whole => format!("{}d {}h", whole / 86_400, whole / 3600 % 24),
    }
}

pub fn rough(seconds: i64) -> String {
    match seconds {
        ..60 => format!("{seconds}s"),
        60..3600 => format!("{}m", seconds / 60),
        3600..172_800 => format!("{}h", seconds / 3600),
        _ => format!("{}d", seconds / 86_400),
    }
}

/// As it is typed: text with no quotes, and all else as JSON.
pub fn value(value: &Value) -> String {
    value.as_str().map_or_else(|| value.to_string(), str::to_owned)
}

pub fn size(bytes: impl Borrow<u64>) -> String {
    remora_core::artifact::size_text(*bytes.borrow())
}

/// For an SVG attribute.
pub fn percent(part: impl Borrow<f64>, whole: impl Borrow<f64>) -> String {
    let (part, whole) = (*part.borrow(), *whole.borrow());
    format!("{:.2}%", if whole > 0.0 { 100.0 * part / whole } else { 0.0 })
}

/// Splits text at its backticks, and says of each part whether it was between two.
pub fn code_spans(text: &str) -> impl Iterator<Item = (bool, &str)> {
    let is_paired = text.matches('`').count().is_multiple_of(2);
    [false, true].into_iter().cycle().zip(text.split(move |c| c == '`' && is_paired))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_paired_backticks_mark_code() {
        assert!(code_spans("a `b` c").eq([(false, "a "), (true, "b"), (false, " c")]));
        assert!(code_spans("a`b").eq([(false, "a`b")]));
    }

    #[test]
    fn durations_have_two_units_at_most() {
        assert_eq!(
            [0.25, 1.5, 59.9, 61.0, 3725.0, 90_000.0].map(duration),
            ["250ms", "1.5s", "59s", "1m 01s", "1h 02m", "1d 1h"]
        );
    }
}
