//! Much work at once, and the small runs beside it.

use std::thread;

use super::proxy::{ASSIGNED, Proxy};
use super::{QUICK, worker_of};
use crate::harness::{Cluster, Run, eventually, until};

const IDLE: &str = "{run: 'true', worker: {absent: x}}";

fn wide(tasks: usize, task: &str) -> String {
    format!("tasks:\n{}", String::from_iter((0..tasks).map(|n| format!("  t{n}: {task}\n"))))
}

/// Stalls the commit that gives the task `t0` this state, and has a small run go by meanwhile.
fn holds_up_no_other<T: Send>(
    cluster: &Cluster,
    state: &str,
    cause: impl FnOnce() -> T + Send,
) -> T {
    let postgres = &cluster.postgres;
    postgres.query(&format!(
        "create table thaw ();
         create function stall() returns trigger language plpgsql as $$ begin
            while not exists (select from thaw) loop perform pg_sleep(0.05); end loop;
            return new;
         end $$;
         create trigger stall before insert on tasks for each row
         when (new.name = 't0' and new.state = '{state}') execute function stall()"
    ));
    thread::scope(|scope| {
        let caused = scope.spawn(cause);
        let stalled = "select pid, xact_start from pg_stat_activity
             where datname = current_database() and wait_event = 'PgSleep'";
        let look = || {
            eventually("the stall", || Some(postgres.query(stalled)).filter(|it| !it.is_empty()))
        };
        let commit = look();
        cluster.start("quick", QUICK).ends("succeeded");
        assert_eq!(look(), commit);
        postgres.query("insert into thaw default values");
        caused.join().unwrap()
    })
}

#[test]
fn admitting_a_large_run_holds_up_no_other() {
    let cluster = Cluster::new();
    let _master = cluster.master(0);
    let _host = worker_of(&cluster, 0, "w1", "1");
    cluster.apply("large", &(wide(3000, IDLE) + "  first: {run: 'true'}"));
    let large = holds_up_no_other(&cluster, "queued", || cluster.trigger("large"));
    until("its first task", || large.task("first")["state"] == "succeeded");
}

#[test]
fn cancelling_a_large_run_holds_up_no_other_and_stops_its_attempts() {
    let cluster = Cluster::new();
    let _master = cluster.master(0);
    let _host = worker_of(&cluster, 0, "w1", "2");
    let large = cluster.start("large", &(wide(3000, IDLE) + "  first: {run: sleep 600}"));
    until("its first task", || large.task("first")["state"] == "running");
    holds_up_no_other(&cluster, "cancelled", || cluster.remora(&["cancel", &large.id]).ok());
    large.ends("cancelled");
}

#[test]
fn many_runs_at_once_are_admitted_a_few_in_each_commit() {
    let cluster = Cluster::new();
    let proxy = Proxy::to(&cluster);
    let _master = proxy.master(&cluster, 0);
    cluster.apply("many", &wide(700, IDLE));
    let days = ["--from", "2025-01-01", "--to", "2025-01-09", "--max-active", "9"];
    cluster.remora(&[&["backfill", "many"], &days[..]].concat()).ok();
    let first = r#"{"name":"t0","#;
    let admitted = || proxy.commits_of(first).into_iter().map(|it| it.bound.matches(first).count());
    until("all runs", || admitted().sum::<usize>() == 9);
    assert_eq!(admitted().max(), Some(2));
}

#[test]
fn a_small_run_gets_slots_before_the_rest_of_a_large_one() {
    let cluster = Cluster::new();
    let _master = cluster.master(0);
    let large = cluster.start("large", &wide(1001, "{run: sleep 600}"));
    let small = cluster.start("quick", QUICK);
    let _host = worker_of(&cluster, 0, "w1", "1");
    small.ends("succeeded");
    cancel(&large);
}

#[test]
fn a_queue_is_fetched_as_far_as_its_workers_have_slots() {
    let cluster = Cluster::new();
    let proxy = Proxy::to(&cluster);
    let _master = proxy.master(&cluster, 0);
    let _host = worker_of(&cluster, 0, "w1", "40");
    cluster.start("idle", &wide(500, IDLE));
    cluster.remora(&["workers", "drain", "w1"]).ok();
    let run = cluster.start("busy", &wide(50, "{run: sleep 600}"));
    cluster.remora(&["workers", "undrain", "w1"]).ok();

    let commit = eventually("the assignments", || proxy.commits_of(ASSIGNED).into_iter().next());
    assert_eq!(commit.bound.matches(ASSIGNED).count(), 40);
    assert!(
        !commit.bound.contains("absent"),
        "it has asked for more of a queue that nobody serves"
    );
    cancel(&run);
}

fn cancel(run: &Run) {
    run.cluster.remora(&["cancel", &run.id]).ok();
    run.ends("cancelled");
}
