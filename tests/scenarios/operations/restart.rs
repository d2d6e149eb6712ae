//! `remora restart`: every attempt ends before the reset, and the reset happens once.

use std::fs;

use rustix::process::Signal;

use super::{GATED, ask, entries, until_marked, worker_of};
use crate::harness::{Cluster, Run, is_alive, until};

/// `a` and `b` note each step in `ledger`. SIGTERM does not end them: each attempt exits only once
/// it is given its code.
const WORKFLOW: &str = r#"
defaults: {kill_grace: 10m, retries: 3}
tasks:
  top: {run: 'echo top >> "$MARKS/ledger"'}
  a:
    needs: [top]
    run: &stubborn |
      cd "$MARKS"; me="$REMORA_TASK$REMORA_ATTEMPT"
      trap 'echo "$me stopping" >> ledger' TERM
      echo "$REMORA_WORKER $$" >> "$REMORA_TASK.started"
      until [ -s "$me.code" ]; do sleep 0.05 || true; done
      echo "$me ended" >> ledger
      exit "$(< "$me.code")"
  b: {needs: [top], run: *stubborn}
  bottom: {needs: [a, b], run: 'echo bottom >> "$MARKS/ledger"'}
"#;

fn let_exit(cluster: &Cluster, attempt: &str, code: u8) {
    fs::write(cluster.marks.dir.join(format!("{attempt}.code")), code.to_string()).unwrap();
}

/// Returns once `a` and `b` have both been asked to stop.
fn restarting(cluster: &Cluster) -> Run<'_> {
    let run = cluster.start("job", WORKFLOW);
    cluster.marks.started("a", 1);
    cluster.marks.started("b", 1);
    assert!(ask(&run, "restart").ends_with("is restarting"));
    until_marked(cluster, "ledger", "a1 stopping");
    until_marked(cluster, "ledger", "b1 stopping");
    run
}

/// `before_reset` are the attempts that ended by themselves, in order.
#[track_caller]
fn assert_ran_once_more(run: &Run, before_reset: &[&str]) {
    let cluster = run.cluster;
    let_exit(cluster, "a2", 0);
    until_marked(cluster, "ledger", "a2 ended");
    let_exit(cluster, "b2", 0);

    assert_eq!(run.ends("succeeded")["generation"], 1);
    let mut ledger = cluster.marks.lines("ledger");
    ledger.retain(|line| !line.ends_with("stopping"));
    let again = ["top", "a2 ended", "b2 ended", "bottom"];
    assert_eq!(ledger, [&["top"], before_reset, &again].concat());
    assert_eq!(["a", "b"].map(|task| cluster.marks.starts(task).len()), [2, 2]);
    assert_eq!((entries(run, "reset"), entries(run, "retrying")), (1, 0));
}

#[test]
fn a_second_restart_a_failure_and_a_master_crash_in_the_middle_lead_to_one_reset() {
    let cluster = Cluster::new();
    let mut master = cluster.master(0);
    let _host = worker_of(&cluster, 0, "w1", "4");
    let run = restarting(&cluster);

    ask(&run, "restart");
    let_exit(&cluster, "a1", 3);
    until("a to end", || run.attempts("a", "state") == ["cancelled"]);
    ask(&run, "restart");
    master.kill();
    let _master = cluster.master(0);
    assert!(run.until_waiting("b", "stop").contains("to stop"));
    assert_eq!(run.status()["state"], "restarting");
    let_exit(&cluster, "b1", 0);

    assert_ran_once_more(&run, &["a1 ended", "b1 ended"]);
    assert_eq!(run.attempts("b", "state"), ["cancelled", "succeeded"], "a stop came first");
}

#[test]
fn a_failure_that_is_reported_in_the_middle_is_not_retried() {
    let cluster = Cluster::new();
    let _master = cluster.master(0);
    let mut host = worker_of(&cluster, 0, "w1", "4");
    let run = cluster.start("job", WORKFLOW);
    let (a, _) = (cluster.marks.started("a", 1), cluster.marks.started("b", 1));
    let work_dir = fs::read_link(format!("/proc/{}/cwd", a.pid)).unwrap();

    host.worker().signal(Signal::STOP);
    let_exit(&cluster, "a1", 3);
    until("a's exit to be on record", || !work_dir.with_file_name("tree.lock").exists());
    ask(&run, "restart");
    host.worker().signal(Signal::CONT);
    until("a's failure", || run.attempts("a", "state") == ["failed"]);
    let_exit(&cluster, "b1", 0);

    assert_ran_once_more(&run, &["a1 ended", "b1 ended"]);
}

#[test]
fn a_cancel_in_the_middle_starts_nothing_again() {
    let cluster = Cluster::new();
    let _master = cluster.master(0);
    let _host = worker_of(&cluster, 0, "w1", "4");
    let run = restarting(&cluster);

    ask(&run, "cancel");
    let_exit(&cluster, "a1", 0);
    let_exit(&cluster, "b1", 0);

    run.ends("cancelled");
    assert_eq!((entries(&run, "reset"), run.attempts("top", "number").len()), (0, 1));
}

#[test]
fn an_ended_run_starts_again_from_the_top_each_time_it_is_asked() {
    let cluster = Cluster::new();
    let _master = cluster.master(0);
    let _host = cluster.worker("w1");
    cluster.marks.open("work");
    let run = cluster.start("job", GATED);

    for generation in 0..2 {
        assert_eq!(run.ends("succeeded")["generation"], generation);
        ask(&run, "restart");
    }

    run.ends("succeeded");
    assert_eq!(run.attempts("work", "state"), ["succeeded"; 3]);
}

mod slow {
    use super::*;

    #[test]
    #[ignore = "slow"]
    fn a_worker_that_is_lost_in_the_middle_is_fenced_before_the_reset() {
        let cluster = Cluster::new();
        let _master = cluster.master(0);
        let mut doomed = worker_of(&cluster, 0, "w1", "4");
        let run = restarting(&cluster);
        let _spare = worker_of(&cluster, 0, "w2", "4");

        doomed.sshd = None;
        doomed.kill_worker();
        run.until_waiting("a", "host");
        assert_eq!(run.status()["state"], "restarting");
        doomed.start_sshd();

        assert_eq!(cluster.marks.started("a", 2).worker, "w2");
        assert_eq!(["a", "b"].map(|task| is_alive(cluster.marks.started(task, 1).pid)), [false; 2]);
        assert_ran_once_more(&run, &[]);
    }
}
