//! Draining, detaching and stopping, also as PID 1.

use std::process::Command;
use std::thread::sleep;
use std::time::Duration;

use rustix::process::Signal;

use super::{
    GATED, QUICK, children_of, signal, status_field, times_logged, unshared, until_marked,
};
use crate::harness::{
    Cluster, Host, Process, Run, eventually, free_address, is_alive, is_root, remora, scratch,
    until,
};

/// A worker with these flags, and a run whose task `work` has started on it.
fn busy<'a>(cluster: &'a Cluster, flags: &[&str]) -> (Host, Run<'a>) {
    let mut host = cluster.host("w1");
    cluster.start_worker(&mut host, flags);
    let run = cluster.start("job", GATED);
    cluster.marks.started("work", 1);
    (host, run)
}

#[track_caller]
fn assert_undisturbed(run: &Run) {
    run.ends("succeeded");
    run.cluster.marks.assert_finished_once("work", 1);
    assert_eq!(run.log("work", 1), "attempt 1 is waiting\nattempt 1 is done");
    assert_eq!(run.task("work")["outputs"]["worker"], "w1");
}

#[test]
fn a_draining_worker_waits_for_a_master_to_take_its_results() {
    let cluster = Cluster::new();
    let mut master = cluster.master(0);
    let (mut host, run) = busy(&cluster, &[]);

    master.kill();
    host.worker().signal(Signal::TERM);
    host.worker().until_logged("draining");
    cluster.marks.open("work");
    until_marked(&cluster, "work.finished", "w1");
    let _master = cluster.master(0);

    assert_eq!(host.worker().wait().code(), Some(0));
    assert_undisturbed(&run);
    assert_eq!(run.history("work"), [""; 0]);
}

#[test]
fn the_shutdown_timeout_bounds_a_drain() {
    leaves_its_task_to_recovery(&["--shutdown-timeout", "1s"], |_| {});
}

#[test]
fn a_second_signal_hurries_a_drain() {
    leaves_its_task_to_recovery(&[], |worker| worker.signal(Signal::INT));
}

fn leaves_its_task_to_recovery(flags: &[&str], hurry: impl FnOnce(&mut Process)) {
    let cluster = Cluster::new();
    let _master = cluster.master(0);
    let (mut host, run) = busy(&cluster, flags);
    let _spare = cluster.worker("w2");

    host.worker().signal(Signal::TERM);
    host.worker().until_logged("draining");
    hurry(host.worker());

    assert_eq!(host.worker().wait().code(), Some(0));
    assert_eq!(cluster.marks.started("work", 2).worker, "w2");
    cluster.marks.open("work");
    run.ends("succeeded");
    cluster.marks.assert_finished_once("work", 2);
    assert_eq!(run.history("work"), ["worker_lost", "fenced", "restarted"]);
}

#[test]
fn an_operators_drain_lasts_through_a_restart_until_undrain() {
    let cluster = Cluster::with_room_for(2);
    // Commands go to the first master, and the worker is linked to the second.
    let _masters = [cluster.master(0), cluster.master(1)];
    let (mut host, run) = busy(&cluster, &["--master", &cluster.url(1), "--slots", "4"]);

    assert!(
        cluster
            .remora(&["workers", "drain", "w1"])
            .ok()
            .starts_with("drained worker w1: it gets no new tasks, and")
    );
    let later = cluster.start("quick", QUICK);
    cluster.marks.open("work");
    assert_undisturbed(&run);
    assert!(host.worker().is_running());
    host.worker().signal(Signal::TERM);
    assert_eq!(host.worker().wait().code(), Some(0));
    cluster.start_worker(&mut host, &["--master", &cluster.url(1)]);
    assert_eq!(cluster.worker_row("w1")["state"], "draining");
    later.until_waiting("quick", "worker");

    assert_eq!(
        cluster.remora(&["workers", "undrain", "w1"]).ok(),
        "undrained worker w1, which is online"
    );
    later.ends("succeeded");
    cluster.remora(&["workers", "drain", "w2"]).fails(2, &["there is no worker w2"]);
}

const DETACHING: [&str; 4] = ["--on-shutdown", "detach", "--slots", "1"];

#[test]
fn a_detached_task_outlives_two_upgrades_and_keeps_its_slot() {
    let cluster = Cluster::new();
    let _master = cluster.master(0);
    let (mut host, run) = busy(&cluster, &DETACHING);
    let later = cluster.start("quick", QUICK);

    for _ in 0..2 {
        host.worker().signal(Signal::TERM);
        assert_eq!(host.worker().wait().code(), Some(0));
        run.until_waiting("work", "reattach");
        cluster.start_worker(&mut host, &DETACHING);
        until("the task to be held again", || run.task("work")["waiting_for"].is_null());
        later.until_waiting("quick", "slot");
    }
    cluster.marks.open("work");

    assert_undisturbed(&run);
    later.ends("succeeded");
}

#[test]
fn a_task_is_not_disturbed_when_master_and_worker_are_upgraded_together() {
    let cluster = Cluster::new();
    let mut master = cluster.master(0);
    let (mut host, run) = busy(&cluster, &DETACHING);

    master.signal(Signal::TERM);
    assert_eq!(master.wait().code(), Some(0));
    host.worker().signal(Signal::TERM);
    // Longer than a farewell is given after a drain.
    sleep(Duration::from_secs(4));
    let _master = cluster.master(0);
    assert_eq!(host.worker().wait().code(), Some(0));
    run.until_waiting("work", "reattach");
    cluster.start_worker(&mut host, &DETACHING);
    cluster.marks.open("work");

    assert_undisturbed(&run);
}

#[test]
fn a_master_stops_cleanly_and_its_worker_moves_on() {
    let cluster = Cluster::with_room_for(2);
    let mut first = cluster.master(0);
    let (mut host, run) = busy(&cluster, &[]);
    let second = cluster.master(1);

    first.signal(Signal::TERM);

    assert_eq!(first.wait().code(), Some(0));
    host.worker().until_logged(&format!("is registered with {}", cluster.url(1)));
    cluster.marks.open("work");
    assert_undisturbed(&run);
    assert_eq!(run.history("work"), [""; 0]);
    assert_eq!(times_logged(&first, "ERROR") + times_logged(&second, "was lost"), 0);
}

fn as_pid_1(command: &Command) -> Command {
    let mut flags = vec!["--pid", "--fork", "--kill-child", "--mount-proc"];
    flags.extend((!is_root()).then_some("--map-current-user"));
    unshared(&flags, command)
}

/// A server as PID 1 of a namespace, all of which ends when this is dropped.
struct Container {
    unshare: Process,
    /// As seen from outside.
    init: i32,
}

impl Container {
    fn start(command: &Command, log: std::path::PathBuf) -> Self {
        let unshare = Process::start(&mut as_pid_1(command), log);
        let init = eventually("PID 1", || children_of(unshare.pid()).pop());
        assert!(status_field(init, "NSpid").unwrap().ends_with("\t1"));
        Self { unshare, init }
    }

    #[track_caller]
    fn assert_stops_on(&mut self, stop: Signal) {
        signal(self.init, stop);
        assert_eq!(self.unshare.wait().code(), Some(0));
    }
}

#[test]
fn as_pid_1_a_worker_reaps_orphans_keeps_exit_codes_and_drains() {
    let cluster = Cluster::new();
    let mut master = Container::start(&cluster.master_command(0), cluster.path("master.log"));
    master.unshare.until_logged("listening");
    let host = cluster.host("w1");
    let mut worker = Container::start(&cluster.worker_command(&host), cluster.path("worker.log"));
    worker.unshare.until_logged("is registered");
    let own_children = children_of(worker.init);

    // Without their supervisor, these pass to PID 1, and are then killed by the fence.
    let orphans =
        "tasks: {orphans: {on_worker_loss: fail, run: 'sleep 600 & kill -9 $PPID; wait'}}";
    cluster.start("orphans", orphans).ends("failed");
    until("the orphans to be reaped", || children_of(worker.init) == own_children);
    let failing =
        cluster.start("fails", "tasks: {fails: {run: exit 7, retries: 9, retry_delay: 0s}}");
    failing.ends("failed");
    assert_eq!(failing.attempts("fails", "exit_code"), [7; 10]);

    let run = cluster.start("job", GATED);
    cluster.marks.started("work", 1);
    signal(worker.init, Signal::TERM);
    cluster.until_worker_is("w1", "draining");
    cluster.marks.open("work");
    assert_eq!(worker.unshare.wait().code(), Some(0));
    assert_undisturbed(&run);
    master.assert_stops_on(Signal::INT);
}

#[test]
fn as_pid_1_standalone_stops_on_sigterm_and_a_refusal_keeps_its_exit_code() {
    let home = scratch();
    let mut command = remora(home.path());
    command.args(["standalone", "--listen", &free_address().to_string(), "--data-dir"]);
    command.arg(home.path().join("data"));
    let mut standalone = Container::start(&command, home.path().join("standalone.log"));
    standalone.unshare.until_logged("is registered");
    let server = children_of(standalone.init)[0];

    let mut second = Process::start(&mut as_pid_1(&command), home.path().join("second.log"));
    assert_eq!(second.wait().code(), Some(2), "{}", second.log());

    standalone.assert_stops_on(Signal::TERM);
    assert!(!is_alive(server));
}

mod slow {
    use super::*;

    #[test]
    #[ignore = "slow"]
    fn a_draining_worker_takes_nothing_new_keeps_its_lease_and_delivers() {
        let mut cluster = Cluster::new();
        cluster.master_flags.push("--worker-lease=6s".into());
        let _master = cluster.master(0);
        let (mut host, run) = busy(&cluster, &["--slots", "4"]);

        host.worker().signal(Signal::TERM);
        cluster.until_worker_is("w1", "draining");
        let later = cluster.start("quick", QUICK);
        // Two leases, which is all that a silent worker gets.
        sleep(Duration::from_secs(13));
        assert_eq!(cluster.worker_row("w1")["state"], "draining");
        cluster.marks.open("work");

        assert_eq!(host.worker().wait().code(), Some(0));
        assert_eq!(run.status()["state"], "succeeded", "the result came before the exit");
        assert_undisturbed(&run);
        assert_eq!(run.history("work"), [""; 0]);
        assert_eq!(cluster.worker_row("w1")["state"], "stopped");
        later.until_waiting("quick", "worker");
        assert_eq!(later.attempts("quick", "state").len(), 0);
    }
}
