//! `remora import`, and runs of what it has written.

mod airflow;
mod compare;
mod crontab;
mod dolphinscheduler;
mod export;
mod handover;
mod report;
mod rules;
mod scripts;
mod task_types;

use std::fs;
use std::path::Path;

use crate::harness::{Outcome, remora};

/// Imports `input` into `home/out`, checks that the result validates, and returns the report.
#[track_caller]
fn import(home: &Path, kind: &str, input: &str, flags: &[&str]) -> String {
    let report = try_import(home, kind, input, flags).ok();
    assert_eq!(written(home, "REPORT.md").trim_end().lines().count(), report.lines().count());
    Outcome::of(remora(home).args(["validate", "out"])).ok();
    report
}

fn try_import(home: &Path, kind: &str, input: impl AsRef<[u8]>, flags: &[&str]) -> Outcome {
    fs::write(home.join("input"), input).unwrap();
    Outcome::of(remora(home).args(["import", kind, "input", "--out", "out"]).args(flags))
}

#[track_caller]
fn written(home: &Path, name: &str) -> String {
    fs::read_to_string(home.join("out").join(name)).unwrap()
}

#[track_caller]
fn assert_has(text: &str, parts: &[&str]) {
    for part in parts {
        assert!(text.contains(part), "{part:?} is not in:\n{text}");
    }
}
