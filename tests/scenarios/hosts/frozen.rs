//! SIGSTOP: a process that is neither working nor gone, and that may wake with stale beliefs.

use std::thread;

use rustix::process::Signal;

use super::{assert_told, finish_work, gated, start_work, told, until_tidy};
use crate::harness::{Cluster, is_alive, until};

#[test]
fn a_frozen_workers_tasks_follow_on_worker_loss() {
    let cluster = Cluster::new().impatient();
    let _master = cluster.master(0);
    let mut frozen = cluster.host("w1");
    cluster.start_worker(&mut frozen, &["--slots=3"]);
    let policies = ["restart", "reattach", "fail"];
    // The host answers, so `if_unreachable` has no say.
    let keys = |policy| (policy, format!("on_worker_loss: {policy}, if_unreachable: wait"));
    let run = cluster.start("job", &gated(&policies.map(keys)));
    let first = policies.map(|task| cluster.marks.started(task, 1).pid);
    let mut spare = cluster.host("w2");
    cluster.start_worker(&mut spare, &["--slots=3"]);

    frozen.worker().signal(Signal::STOP);

    assert_told(&run, "fail", "failed", "on_worker_loss is fail");
    for task in ["restart", "reattach"] {
        assert_eq!(cluster.marks.started(task, 2).worker, "w2");
        assert_told(&run, task, "worker_lost", "its lease ran out");
    }
    assert!(!first.into_iter().any(is_alive));

    frozen.worker().signal(Signal::CONT);
    cluster.until_worker_is("w1", "online");
    until_tidy(&frozen);
    policies.iter().for_each(|task| cluster.marks.open(task));
    run.ends("failed");
    for task in ["restart", "reattach"] {
        cluster.marks.assert_finished_once(task, 2);
        assert_eq!(run.history(task), ["worker_lost", "fenced", "restarted"]);
    }
    assert_eq!(run.attempts("fail", "state"), ["lost"]);
    assert_eq!(cluster.marks.lines("fail.finished"), [""; 0]);
}

#[test]
fn a_worker_that_thaws_in_time_reattaches() {
    let mut cluster = Cluster::new();
    cluster.master_flags.extend(["--worker-lease=3s", "--fence-timeout=1h"].map(String::from));
    let _master = cluster.master(0);
    let mut host = cluster.worker("w1");
    let (run, _) = start_work(&cluster, "on_worker_loss: reattach");

    host.worker().signal(Signal::STOP);
    run.until_waiting("work", "reattach");
    host.worker().signal(Signal::CONT);

    told(&run, "work", "reattached");
    finish_work(&run, 1);
    assert_eq!(run.history("work"), ["worker_lost", "reattached"]);
}

#[test]
fn a_task_that_ends_under_a_frozen_worker_is_not_repeated() {
    let cluster = Cluster::new().impatient();
    let _master = cluster.master(0);
    let mut host = cluster.worker("w1");
    let (run, task) = start_work(&cluster, "");

    host.worker().signal(Signal::STOP);
    cluster.marks.open("work");
    until("the task to end", || !is_alive(task));

    finish_work(&run, 1);
    host.worker().signal(Signal::CONT);
    until_tidy(&host);
    cluster.marks.assert_finished_once("work", 1);
}

#[test]
fn a_worker_leaves_a_frozen_master_which_does_no_harm_when_it_thaws() {
    let cluster = Cluster::with_room_for(2);
    let mut frozen = cluster.master(0);
    let mut host = cluster.worker("w1");
    let run = cluster.start("job", &gated(&[("first", ""), ("work", "needs: [first]")]));
    cluster.marks.started("first", 1);
    let mut second = cluster.master(1);

    frozen.signal(Signal::STOP);
    // The report goes to the frozen master, which will read it long after its time.
    cluster.marks.open("first");
    cluster.marks.started("work", 1);
    frozen.signal(Signal::CONT);
    second.kill();
    until("the worker to return", || host.worker().log().matches("is registered").count() >= 3);

    finish_work(&run, 1);
    cluster.marks.assert_finished_once("first", 1);
    assert_eq!(run.status()["events"], serde_json::json!([]));
}

#[test]
fn a_freeze_of_the_only_master_uses_up_no_lease() {
    let cluster = Cluster::new().impatient();
    let mut master = cluster.master(0);
    let _host = cluster.worker("w1");
    let (run, _) = start_work(&cluster, "");

    master.signal(Signal::STOP);
    let is_overdue = "select now() - heard_at > '9s' from workers";
    until("three leases to pass", || cluster.postgres.query(is_overdue) == "t");
    master.signal(Signal::CONT);

    until("a heartbeat", || cluster.postgres.query(is_overdue) == "f");
    finish_work(&run, 1);
    assert_eq!(run.history("work"), [""; 0]);
}

#[test]
fn a_master_that_freezes_with_a_runs_lock_loses_it() {
    // To count a pool's slots, a batch writes before it is ready to commit.
    freeze_while_writing("needs: [first], pool: one");
}

fn freeze_while_writing(keys_of_work: &str) {
    let cluster = Cluster::with_room_for(2);
    let mut frozen = cluster.master(0);
    let _host = cluster.worker("w1");
    cluster.apply("one", "{kind: pool, name: one, slots: 1}");
    let run = cluster.start("job", &gated(&[("first", ""), ("work", keys_of_work)]));
    cluster.marks.started("first", 1);
    let query = |sql: &str| cluster.postgres.query(sql);
    let locks = |condition: &str| {
        query(&format!(
            "select count(*) from pg_locks join pg_database on pg_database.oid = database
             where datname = current_database() and relation = 'tasks'::regclass and {condition}"
        ))
    };

    // A lock on a table stops the master in the middle of its transaction.
    query("create table go ()");
    thread::scope(|scope| {
        scope.spawn(|| {
            query(
                "lock table tasks in exclusive mode;
                 do $$ begin while not exists (table go) loop perform pg_sleep(0.05); end loop; end $$",
            )
        });
        until("the table's lock", || locks("mode = 'ExclusiveLock' and granted") == "1");
        cluster.marks.open("first");
        until("the master to wait for it", || locks("not granted") != "0");
        frozen.signal(Signal::STOP);
        assert_eq!(query("select id from runs for no key update skip locked"), "");
        query("insert into go default values");
    });
    let mut second = cluster.master(1);

    cluster.marks.started("work", 1);
    frozen.signal(Signal::CONT);
    second.kill();
    finish_work(&run, 1);
    cluster.marks.assert_finished_once("first", 1);
    assert_eq!(run.status()["events"], serde_json::json!([]));
}

#[test]
fn a_frozen_master_sets_off_no_policy() {
    let cluster = Cluster::with_room_for(2);
    let mut frozen = cluster.master(0);
    let mut host = cluster.worker("w1");
    let policies = ["restart", "reattach", "fail"]
        .map(|loss| ["restart", "wait", "fail"].map(|unreachable| (loss, unreachable)))
        .concat();
    let tasks = Vec::from_iter(policies.iter().map(|(loss, unreachable)| {
        let keys = format!("on_worker_loss: {loss}, if_unreachable: {unreachable}");
        (format!("{loss}-{unreachable}"), keys)
    }));
    let run = cluster.start("job", &gated(&tasks));
    tasks.iter().for_each(|(task, _)| _ = cluster.marks.started(task, 1));
    let _second = cluster.master(1);

    frozen.signal(Signal::STOP);
    until("the worker to move", || host.worker().log().matches("is registered").count() >= 2);
    frozen.signal(Signal::CONT);

    tasks.iter().for_each(|(task, _)| cluster.marks.open(task));
    assert_eq!(run.ends("succeeded")["events"], serde_json::json!([]));
    tasks.iter().for_each(|(task, _)| cluster.marks.assert_finished_once(task, 1));
}

#[test]
fn work_that_finished_out_of_reach_is_not_repeated_if_no_other_worker_took_it() {
    let cluster = Cluster::new().impatient();
    let _master = cluster.master(0);
    let mut host = cluster.worker("w1");
    let (run, task) = start_work(&cluster, "if_unreachable: restart");
    host.sshd = None;
    host.worker().signal(Signal::STOP);
    told(&run, "work", "unconfirmed_kill");
    cluster.marks.open("work");
    until("the task to end", || !is_alive(task));

    host.worker().signal(Signal::CONT);

    finish_work(&run, 1);
    assert_eq!(run.attempts("work", "state"), ["succeeded"]);
    assert_told(&run, "work", "redeemed", "had succeeded after all");
}

mod slow {
    use super::*;

    #[test]
    #[ignore = "slow"]
    fn what_a_frozen_master_has_committed_is_ordered_by_another() {
        freeze_while_writing("needs: [first]");
    }

    #[test]
    #[ignore = "slow"]
    fn an_order_that_a_frozen_worker_reads_late_starts_nothing() {
        let cluster = Cluster::new();
        let _master = cluster.master(0);
        let mut frozen = cluster.worker("w1");
        cluster.apply("job", &gated(&[("work", "")]));

        frozen.worker().signal(Signal::STOP);
        let run = cluster.trigger("job");
        until("the assignment", || run.attempts("work", "worker") == ["w1"]);
        let _spare = cluster.worker("w2");
        assert_told(&run, "work", "fenced", "it had not started, and never will");
        assert_eq!(cluster.marks.started("work", 1).worker, "w2");
        frozen.worker().signal(Signal::CONT);

        cluster.until_worker_is("w1", "online");
        until_tidy(&frozen);
        finish_work(&run, 1);
    }
}
