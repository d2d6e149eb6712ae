//! What a task asks of its worker's host, in counts that no clock affects.

use std::collections::BTreeSet;
use std::fs;
use std::process::Command;

use serde_json::{Map, Value, json};

use super::{GATED, children_of};
use crate::harness::{Cluster, Host, program, until, until_tidy};

const TASKS: usize = 30;
/// How often these come depends on how threads meet. A debug build adds an `fcntl` to each `close`.
const UNCOUNTED: &str =
    "!futex,?epoll_wait,epoll_pwait,sched_yield,mmap,munmap,mprotect,madvise,brk";
/// For the worker and the supervisor together. It leaves room for the timers of a starved machine.
const CALLS_LIMIT: usize = 180;

/// Starts a worker whose system calls, and those of its descendants, go to the file `trace`.
fn traced_worker(cluster: &Cluster) -> Host {
    let mut host = cluster.host("w1");
    let worker = cluster.worker_command(&host);
    let mut strace = Command::new(program("strace"));
    // With `-D`, the process that is started here becomes the worker.
    strace.args([
        "-D",
        "-f",
        "-qq",
        "-e",
        "signal=none",
        "-e",
        &format!("trace={UNCOUNTED}"),
        "-o",
    ]);
    strace.arg(cluster.path("trace")).arg(worker.get_program()).args(worker.get_args());
    for (name, value) in worker.get_envs() {
        match value {
            Some(value) => strace.env(name, value),
            None => strace.env_remove(name),
        };
    }
    cluster.start_worker_with(&mut host, strace.current_dir(cluster.path("")));
    host
}

/// The calls from one task's start to the next one's, without those of the tasks themselves.
fn calls_between_starts(trace: &str) -> Vec<Vec<&str>> {
    let (mut tasks, mut rounds) = (BTreeSet::new(), Vec::<Vec<&str>>::new());
    for (pid, call) in trace.lines().filter_map(|line| line.split_once(' ')) {
        let call = call.trim_start();
        if call.starts_with("execve(") && call.contains("\"pipefail\"") && tasks.insert(pid) {
            rounds.push(Vec::new());
        } else if !tasks.contains(pid) && !call.starts_with('<') && !call.contains("F_GETFD") {
            rounds.last_mut().into_iter().for_each(|round| round.push(call));
        }
    }
    rounds
}

#[test]
fn a_task_costs_one_process_and_few_system_calls_and_a_silent_one_costs_none() {
    let cluster = Cluster::new();
    let _master = cluster.master(0);
    let mut host = traced_worker(&cluster);
    let trace = || fs::read_to_string(cluster.path("trace")).unwrap();
    let chain = (0..TASKS).map(|n| {
        let needs = Vec::from_iter(n.checked_sub(1).map(|before| format!("t{before}")));
        (format!("t{n}"), json!({"run": "echo hello", "needs": needs}))
    });
    let workflow = format!("tasks: {}", Value::from(Map::from_iter(chain)));
    cluster.start("chain", &workflow).ends("succeeded");

    let so_far = trace();
    let rounds = calls_between_starts(&so_far);
    assert_eq!(rounds.len(), TASKS);
    // The median leaves out the first round, and those that a timer has added to.
    let median = |counts: &dyn Fn(&str) -> bool| {
        let count = |round: &Vec<&str>| round.iter().filter(|call| counts(call)).count();
        let mut counted = Vec::from_iter(rounds.iter().map(count));
        counted.sort_unstable();
        counted[TASKS / 2]
    };
    let is_one_of = |call: &str, names: &[&str]| names.iter().any(|name| call.starts_with(name));
    let forks =
        |call: &str| is_one_of(call, &["clone", "fork", "vfork"]) && !call.contains("THREAD");
    assert_eq!(median(&forks), 1);
    assert_eq!(median(&|call| is_one_of(call, &["fsync", "fdatasync"])), 0);
    let calls = median(&|_| true);
    assert!(calls <= CALLS_LIMIT, "{calls} calls, as in {:#?}", rounds[TASKS / 2]);

    // An idle worker empties its trash, and keeps one supervisor.
    until_tidy(&host);
    let trash = host.data_dir().join("trash");
    until("the trash to be empty", || fs::read_dir(&trash).unwrap().next().is_none());
    let fork_server = children_of(host.worker().pid()).into_iter().find(|pid| {
        fs::read(format!("/proc/{pid}/cmdline")).is_ok_and(|it| it.starts_with(b"remora\0"))
    });
    until("one supervisor to be left", || children_of(fork_server.unwrap()).len() == 1);

    // The worker looks at its disk every 2 s. One that polled would look at the log in between.
    cluster.start("silent", GATED);
    cluster.marks.started("work", 1);
    until("the worker to leave a silent log alone", || {
        let trace = trace();
        let (_, since) = trace.rsplit_once("/log\"").unwrap();
        since.matches("statfs(").count() >= 2
    });
}
