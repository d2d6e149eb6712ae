//! A host that no master can reach, under every pair of policies.

use rustix::process::Signal;

use super::{assert_told, finish_work, gated, start_work, told, until_tidy};
use crate::harness::{Cluster, Host, Process, Run, is_alive, remora, until};

/// A task for each `on_worker_loss` and `if_unreachable`, all running on one host.
pub struct Policies<'a> {
    run: Run<'a>,
    cases: Vec<Case>,
}

struct Case {
    task: String,
    on_worker_loss: &'static str,
    if_unreachable: &'static str,
    first_pid: i32,
}

impl Case {
    fn is_restarted(&self) -> bool {
        self.on_worker_loss != "fail" && self.if_unreachable != "fail"
    }
}

impl<'a> Policies<'a> {
    /// The flag for a worker with room for them all.
    pub const SLOTS: &'static str = "--slots=9";

    pub fn start(cluster: &'a Cluster) -> Self {
        let pairs = ["restart", "reattach", "fail"]
            .map(|loss| ["restart", "wait", "fail"].map(|unreachable| (loss, unreachable)))
            .concat();
        let tasks = Vec::from_iter(pairs.iter().map(|(loss, unreachable)| {
            let keys = format!("on_worker_loss: {loss}, if_unreachable: {unreachable}");
            (format!("{loss}-{unreachable}"), keys)
        }));
        let run = cluster.start("job", &gated(&tasks));
        let cases = pairs.into_iter().zip(tasks).map(|((loss, unreachable), (task, _))| Case {
            first_pid: cluster.marks.started(&task, 1).pid,
            on_worker_loss: loss,
            if_unreachable: unreachable,
            task,
        });
        Self { run, cases: cases.collect() }
    }

    /// For when `w1` has dropped out of reach, and `w2` is free.
    pub fn assert_while_away(&self) {
        let (run, marks) = (&self.run, &self.run.cluster.marks);
        for case @ Case { task, .. } in &self.cases {
            if case.if_unreachable == "wait" {
                continue;
            }
            assert_told(run, task, "unconfirmed_kill", "may still be running on w1");
            if case.is_restarted() {
                assert_eq!(marks.started(task, 2).worker, "w2");
            } else if case.if_unreachable == "fail" {
                assert_told(run, task, "failed", "if_unreachable is fail");
            } else {
                assert_told(run, task, "failed", "on_worker_loss is fail");
            }
        }
        // The others' verdicts show that the fence timeout has passed.
        for Case { task, .. } in self.cases.iter().filter(|case| case.if_unreachable == "wait") {
            assert!(run.until_waiting(task, "host").contains("remora workers declare-dead w1"));
            assert_eq!(run.attempts(task, "state"), ["running"], "{task}");
        }
        assert!(self.cases.iter().all(|case| is_alive(case.first_pid)));
    }

    /// For when the host answers again, through its sshd or its worker.
    pub fn assert_once_back(&self) {
        let (run, marks) = (&self.run, &self.run.cluster.marks);
        for case @ Case { task, .. } in &self.cases {
            assert_told(run, task, "fenced", "its whole process tree was killed");
            assert!(!is_alive(case.first_pid), "{task}");
            if case.is_restarted() {
                marks.started(task, 2);
            }
            marks.open(task);
        }
        run.ends("failed");

        for case @ Case { task, .. } in &self.cases {
            let sequel = if case.is_restarted() { "restarted" } else { "failed" };
            let rest = match case.if_unreachable {
                "wait" => &["fenced", sequel][..],
                _ => &["unconfirmed_kill", sequel, "fenced"],
            };
            let history = [&["worker_lost", "host_unreachable"], rest].concat();
            assert_eq!(run.history(task), history, "{task}");
            let finishes = usize::from(case.is_restarted());
            assert_eq!(marks.lines(&format!("{task}.finished")).len(), finishes, "{task}");
            assert_eq!(marks.starts(task).len(), 1 + finishes, "{task}");
        }
        let mut overlaps = marks.lines("overlaps");
        overlaps.sort();
        assert_eq!(overlaps, ["reattach-restart 2", "restart-restart 2"]);
    }
}

fn away_and_back(leave: impl FnOnce(&mut Host), come_back: impl FnOnce(&Cluster, &mut Host)) {
    let cluster = Cluster::new().impatient();
    let _master = cluster.master(0);
    let (mut host, mut spare) = (cluster.host("w1"), cluster.host("w2"));
    cluster.start_worker(&mut host, &[Policies::SLOTS]);
    let policies = Policies::start(&cluster);
    cluster.start_worker(&mut spare, &[Policies::SLOTS]);

    host.sshd = None;
    leave(&mut host);
    policies.assert_while_away();
    come_back(&cluster, &mut host);
    policies.assert_once_back();
}

#[test]
fn a_killed_workers_sshd_comes_back() {
    away_and_back(Host::kill_worker, |_, host| host.start_sshd());
}

#[test]
fn declare_dead_ends_the_wait_and_a_worker_that_returns_kills_its_copy() {
    let cluster = Cluster::new().impatient();
    let _master = cluster.master(0);
    let mut host = cluster.worker("w1");
    let (run, first) = start_work(&cluster, "");
    let _spare = cluster.worker("w2");
    cluster.remora(&["workers", "declare-dead", "w3"]).fails(2, &["there is no worker w3"]);
    host.sshd = None;
    host.worker().signal(Signal::STOP);
    run.until_waiting("work", "host");

    assert_eq!(
        cluster.remora(&["workers", "declare-dead", "w1"]).ok(),
        "declared worker w1 dead, and released 1 task"
    );
    assert_eq!(cluster.marks.started("work", 2).worker, "w2");
    assert!(is_alive(first), "the operator was wrong");
    host.worker().signal(Signal::CONT);

    until_tidy(&host);
    assert!(!is_alive(first));
    cluster.until_worker_is("w1", "online");
    cluster.marks.open("work");
    run.ends("succeeded");
    assert_eq!(cluster.marks.lines("work.finished"), ["w2"]);
    let history = ["worker_lost", "host_unreachable", "unconfirmed_kill", "restarted"];
    assert_eq!(run.history("work"), history);
}

#[test]
fn a_connected_worker_cannot_be_declared_dead() {
    let cluster = Cluster::new();
    let _master = cluster.master(0);
    let _host = cluster.worker("w1");
    let (run, _) = start_work(&cluster, "");

    cluster.remora(&["workers", "declare-dead", "w1"]).fails(2, &["alive, and connected"]);

    finish_work(&run, 1);
}

#[test]
fn a_worker_without_ssh_is_out_of_reach_until_it_is_back() {
    let cluster = Cluster::new().impatient();
    let _master = cluster.master(0);
    let host = cluster.host("w1");
    let start_worker = || {
        let mut command = cluster.worker_command(&host);
        command.env_remove("REMORA_SSH").env_remove("REMORA_SSH_HOST_KEY");
        Process::start(&mut command, host.dir.join("worker.log"))
    };
    let mut worker = start_worker();
    let (run, first) = start_work(&cluster, "");

    worker.kill();
    assert!(run.until_waiting("work", "host").contains("started without --ssh"));
    assert!(is_alive(first));
    let _worker = start_worker();

    finish_work(&run, 2);
    assert_eq!(run.history("work"), ["worker_lost", "host_unreachable", "fenced", "restarted"]);
}

#[test]
fn a_master_without_a_key_says_so_and_one_with_a_key_fences() {
    let cluster = Cluster::new().impatient();
    let mut keyless = remora(cluster.dir.path());
    keyless.args(["master", "--database-url", &cluster.postgres.url(), "--listen"]);
    keyless.arg(cluster.addresses[0].to_string()).args(&cluster.master_flags);
    let mut master = cluster.start_master(0, &mut keyless);
    let mut host = cluster.worker("w1");
    let (run, first) = start_work(&cluster, "");

    host.kill_worker();
    assert!(told(&run, "work", "host_unreachable").contains("started without --ssh-key"));
    master.kill();
    let _master = cluster.master(0);

    until("the fence", || !is_alive(first));
    let _spare = cluster.worker("w2");
    finish_work(&run, 2);
}

#[test]
fn an_unconfirmed_kill_keeps_its_slot_in_a_pool() {
    let cluster = Cluster::new().impatient();
    let _master = cluster.master(0);
    let mut host = cluster.worker("w1");
    cluster.apply("db", "{kind: pool, name: db, slots: 1}");
    let (run, _) = start_work(&cluster, "pool: db, if_unreachable: restart");
    let _spare = cluster.worker("w2");

    host.sshd = None;
    host.kill_worker();
    assert!(run.until_waiting("work", "pool").contains("`remora workers declare-dead w1`"));
    host.start_sshd();

    finish_work(&run, 2);
}

mod slow {
    use super::*;

    #[test]
    #[ignore = "slow"]
    fn an_sshd_that_hangs_is_no_answer() {
        let cluster = Cluster::new().impatient();
        let _master = cluster.master(0);
        let mut host = cluster.worker("w1");
        let (run, _) = start_work(&cluster, "");
        let _spare = cluster.worker("w2");

        host.sshd.as_mut().unwrap().signal(Signal::STOP);
        host.kill_worker();
        run.until_waiting("work", "host");
        host.sshd.as_mut().unwrap().signal(Signal::CONT);

        finish_work(&run, 2);
    }

    #[test]
    #[ignore = "slow"]
    fn a_frozen_worker_thaws() {
        away_and_back(
            |host| host.worker().signal(Signal::STOP),
            |_, host| host.worker().signal(Signal::CONT),
        );
    }

    #[test]
    #[ignore = "slow"]
    fn a_killed_worker_is_started_again() {
        away_and_back(Host::kill_worker, |cluster, host| cluster.start_worker(host, &[]));
    }
}
