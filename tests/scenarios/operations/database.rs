//! PostgreSQL fails, and no process exits, no worker is lost and nothing runs twice.

use std::fs;
use std::thread::sleep;
use std::time::Duration;

use rustix::process::Signal;

use super::proxy::{ASSIGNED, Cut, ENDED, Proxy};
use super::{GATED, QUICK, ask, children_of, entries, signal, times_logged, worker_of};
use crate::harness::{Cluster, DEADLINE, Run, http, is_alive, until};

const LEASE: Duration = Duration::from_secs(6);

fn with_short_lease(masters: usize) -> Cluster {
    let mut cluster = Cluster::with_own_server(masters);
    cluster.master_flags.push(format!("--worker-lease={}s", LEASE.as_secs()));
    cluster
}

/// `outage` takes the database away, calls its argument, and brings the database back.
fn outlast(
    mut cluster: Cluster,
    proxy: Option<&Proxy>,
    outage: impl FnOnce(&mut Cluster, &dyn Fn(&Cluster)),
) {
    let mut master = proxy.map_or_else(|| cluster.master(0), |proxy| proxy.master(&cluster, 0));
    let mut host = worker_of(&cluster, 0, "w1", "2");
    let workflow = r#"
        tasks:
          ends_meanwhile: {run: 'bash "$MARKS/gated"'}
          outlasts: {run: 'bash "$MARKS/gated"'}
          after: {needs: [ends_meanwhile], run: 'echo ran >> "$MARKS/after"'}"#;
    let id = cluster.start("job", workflow).id;
    cluster.marks.started("ends_meanwhile", 1);
    let outlasts = cluster.marks.started("outlasts", 1);

    outage(&mut cluster, &|cluster| {
        master.until_logged("the database is away");
        cluster.marks.open("ends_meanwhile");
        let runs = format!("{}/api/v1/runs", cluster.url(0));
        let reply = http().get(runs).bearer_auth(&cluster.admin_token).timeout(DEADLINE).send();
        assert_eq!(reply.unwrap().status(), 503, "a request is refused, not left hanging");
        // A worker that a probe finds alive gets two leases.
        sleep(2 * LEASE + Duration::from_secs(1));
    });

    until("the run to go on", || !cluster.marks.lines("after").is_empty());
    assert!(is_alive(outlasts.pid));
    cluster.marks.open("outlasts");
    let run = Run { cluster: &cluster, id };
    let status = run.ends("succeeded");
    assert_eq!(status["events"].as_array().unwrap().len(), 0, "{status:#}");
    cluster.marks.assert_finished_once("ends_meanwhile", 1);
    cluster.marks.assert_finished_once("outlasts", 1);
    assert_eq!(cluster.marks.lines("after"), ["ran"]);
    assert_eq!(run.log("ends_meanwhile", 1), "attempt 1 is waiting\nattempt 1 is done");

    master.until_logged("the database is back");
    assert!(master.is_running() && host.worker().is_running());
    let log = master.log();
    let complaints: Vec<_> = log.lines().filter(|line| !line.contains(" INFO ")).collect();
    assert_eq!(complaints.len(), 1, "{log}");
    assert!(host.worker().log().lines().count() < 12, "{}", host.worker().log());
}

#[test]
fn postgres_crashes_and_stays_away_for_longer_than_the_lease() {
    outlast(with_short_lease(1), None, |cluster, meanwhile| {
        cluster.postgres.crash();
        meanwhile(cluster);
        cluster.postgres.start();
    });
}

/// Thaws when it is dropped.
struct Frozen(Vec<i32>);

impl Frozen {
    fn postgres(cluster: &Cluster) -> Self {
        let pid_file = fs::read_to_string(cluster.path("postgres/data/postmaster.pid")).unwrap();
        let server = pid_file.lines().next().unwrap().parse().unwrap();
        signal(server, Signal::STOP);
        let pids = [children_of(server), vec![server]].concat();
        pids.iter().for_each(|&pid| signal(pid, Signal::STOP));
        Self(pids)
    }
}

impl Drop for Frozen {
    fn drop(&mut self) {
        self.0.iter().for_each(|&pid| signal(pid, Signal::CONT));
    }
}

#[test]
fn a_worker_leaves_a_master_that_is_cut_off_for_one_that_is_not() {
    let cluster = with_short_lease(2);
    let proxy = Proxy::to(&cluster);
    let mut cut_off = proxy.master(&cluster, 0);
    let mut host = cluster.worker("w1");
    let other = cluster.master(1);
    let run = cluster.start("job", GATED);
    cluster.marks.started("work", 1);

    proxy.black_hole();
    host.worker().until_logged(&format!("is registered with {}", cluster.url(1)));
    // The client asks the master that is cut off first.
    cluster.apply("quick", QUICK);
    cluster.marks.open("work");
    until("the task to finish", || !cluster.marks.lines("work.finished").is_empty());
    proxy.mend();

    run.ends("succeeded");
    cut_off.until_logged("the database is back");
    cluster.trigger("quick").ends("succeeded");
    cluster.marks.assert_finished_once("work", 1);
    assert_eq!(run.history("work"), [""; 0]);
    assert!(cut_off.is_running());
    assert_eq!(times_logged(&other, "was lost") + times_logged(&cut_off, "was lost"), 0);
}

#[test]
fn a_connection_drops_just_before_each_kind_of_commit() {
    drop_at_each_kind_of_commit(Cut::BeforeCommit);
}

#[test]
fn a_connection_drops_just_after_each_kind_of_commit() {
    drop_at_each_kind_of_commit(Cut::AfterCommit);
}

#[test]
fn a_connection_drops_with_each_kind_of_commit_in_flight() {
    drop_at_each_kind_of_commit(Cut::WithCommitInFlight);
}

fn drop_at_each_kind_of_commit(cut: Cut) {
    let cluster = Cluster::new();
    let proxy = Proxy::to(&cluster);
    let mut master = proxy.master(&cluster, 0);
    let mut host = cluster.worker("w1");
    cluster.apply("quick", &format!("params: {{note: none}}\n{QUICK}"));

    let trigger = || cluster.remora(&["trigger", "quick", "-p", "note=cut me"]).ok();
    let triggered = Run { cluster: &cluster, id: proxy.cut(cut, "cut me", trigger) };
    triggered.ends("succeeded");
    let ticked = proxy.cut(cut, r#""next_tick":"#, || cluster.schedule_once("ticks", QUICK));
    ticked.ends("succeeded");
    let mut ids = vec![triggered.id, ticked.id];
    for commit in [ASSIGNED, ENDED] {
        let run = proxy.cut(cut, commit, || cluster.trigger("quick"));
        run.ends("succeeded");
        assert_eq!(run.attempts("quick", "state"), ["succeeded"]);
        ids.push(run.id);
    }
    assert_eq!(cluster.marks.lines("quick"), ids);
    assert_eq!((cluster.runs("quick").len(), cluster.runs("ticks").len()), (3, 1));

    let run = cluster.start("job", GATED);
    cluster.marks.started("work", 1);
    proxy.cut(cut, r#""kind":"restart_requested""#, || ask(&run, "restart"));
    cluster.marks.started("work", 2);
    proxy.cut(cut, r#""kind":"cancel_requested""#, || ask(&run, "cancel"));
    run.ends("cancelled");
    // An ended run is reset in the commit that takes the request.
    proxy.cut(cut, r#""kind":"reset""#, || ask(&run, "restart"));
    cluster.marks.started("work", 3);
    cluster.marks.open("work");

    run.ends("succeeded");
    cluster.marks.assert_finished_once("work", 3);
    let kinds = ["restart_requested", "reset", "cancel_requested", "worker_lost"];
    assert_eq!(kinds.map(|kind| entries(&run, kind)), [2, 2, 1, 0]);
    assert!(master.is_running() && host.worker().is_running());
}

#[test]
fn an_assignment_whose_commit_is_in_flight_keeps_its_slot() {
    let cluster = Cluster::new();
    let proxy = Proxy::to(&cluster);
    let _master = proxy.master(&cluster, 0);
    let first = cluster.start("first", GATED);
    let second = cluster.start("second", QUICK);

    let _host = proxy.cut(Cut::WithCommitInFlight, ASSIGNED, || worker_of(&cluster, 0, "w1", "1"));

    cluster.marks.started("work", 1);
    second.until_waiting("quick", "slot");
    cluster.marks.open("work");
    first.ends("succeeded");
    second.ends("succeeded");
}

mod slow {
    use super::*;

    #[test]
    #[ignore = "slow"]
    fn every_connection_goes_silent_for_good_as_in_a_failover() {
        let cluster = with_short_lease(1);
        let proxy = Proxy::to(&cluster);
        outlast(cluster, Some(&proxy), |cluster, meanwhile| {
            proxy.black_hole();
            meanwhile(cluster);
            proxy.mend();
        });
    }

    #[test]
    #[ignore = "slow"]
    fn postgres_is_frozen_for_longer_than_the_lease() {
        outlast(with_short_lease(1), None, |cluster, meanwhile| {
            let _frozen = Frozen::postgres(cluster);
            meanwhile(cluster);
        });
    }
}
