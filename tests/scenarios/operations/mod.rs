//! Outages of the database, masters side by side, restarts, shutdowns and floods of output.

mod alerts;
mod costs;
mod crowds;
mod database;
mod exports;
mod heavy_runs;
mod large_runs;
mod launch_costs;
mod load;
mod masters;
mod no_worker;
mod output;
pub mod primary;
mod proxy;
mod restart;
mod rewind;
mod round_trips;
mod savepoints;
mod sensors;
mod shutdown;
mod signing_in;
mod teams;
mod upkeep;

use std::fs;

use rustix::process::{Pid, Signal, kill_process};
use serde_json::Value;

use crate::harness::{Cluster, Host, Process, Run, ask, unshared, until, until_tidy};

/// One task, `work`, that waits for its gate.
const GATED: &str = r#"tasks: {work: {run: 'bash "$MARKS/gated"'}}"#;
/// One task, `quick`, that leaves its run's ID in the mark `quick`.
const QUICK: &str = r#"tasks: {quick: {run: 'echo "$REMORA_RUN_ID" >> "$MARKS/quick"'}}"#;

/// How many entries of this kind a run's history has.
fn entries(run: &Run, kind: &str) -> usize {
    let is_kind = |entry: &&Value| entry["kind"] == kind;
    run.status()["events"].as_array().unwrap().iter().filter(is_kind).count()
}

fn times_logged(process: &Process, words: &str) -> usize {
    process.log().matches(words).count()
}

/// Starts a worker that knows only the master with this index.
fn worker_of(cluster: &Cluster, master: usize, name: &str, slots: &str) -> Host {
    let mut host = cluster.host(name);
    cluster.start_worker(&mut host, &["--master", &cluster.url(master), "--slots", slots]);
    host
}

/// A field of `/proc/PID/status`.
fn status_field(pid: i32, name: &str) -> Option<String> {
    let status = fs::read_to_string(format!("/proc/{pid}/status")).ok()?;
    Some(status.lines().find_map(|line| line.strip_prefix(name)?.strip_prefix(':'))?.trim().into())
}

fn children_of(parent: i32) -> Vec<i32> {
    let entries = fs::read_dir("/proc").unwrap().flatten();
    let pids = entries.filter_map(|entry| entry.file_name().to_str()?.parse().ok());
    pids.filter(|&pid| status_field(pid, "PPid") == Some(parent.to_string())).collect()
}

/// Signals a descendant of a process that the test has started.
fn signal(pid: i32, signal: Signal) {
    _ = kill_process(Pid::from_raw(pid).unwrap(), signal);
}

#[track_caller]
fn until_marked(cluster: &Cluster, mark: &str, line: &str) {
    until(&format!("{line:?} in {mark}"), || cluster.marks.lines(mark).iter().any(|l| l == line));
}
