//! Stale runs, cascades, lineage, and dependencies between namespaces.

mod overlap;
mod slow;

use serde_json::{Value, json};

use super::{assert_has, child, column, for_date, text};
use crate::access::Browser;
use crate::harness::{Cluster, Outcome, Run, eventually, free_address, until};

const DAY: &str = "2025-05-05";
const NEXT_DAY: &str = "2025-05-06";

/// `feed` has two ticks a day. `left` and `right` form a diamond with it and `both`. `next` reads the day
/// before, and `caller` waits inside a sub-workflow.
const WAREHOUSE: &str = r#"
name: feed
schedule: {cron: "0 0,12 * * *", start: 2099-01-01}
tasks: {t: {assert: true}}
---
name: left
after: feed
tasks: {t: {assert: true}}
---
name: right
after: feed
tasks: {t: {approval: true}}
---
name: both
after: [left, right]
alerts: chat
tasks: {t: {assert: true}}
---
name: next
tasks:
  wait: {wait_for: {workflow: both, date: "{{ run.date | shift('-1d') }}"}}
  t: {needs: wait, assert: true}
---
name: gate
tasks: {wait: {wait_for: next}}
---
name: caller
tasks: {call: {workflow: gate}}
---
{kind: connection, name: chat, type: webhook, with: {url: 'http://NOWHERE/'}}
"#;

#[track_caller]
fn only_run<'a>(cluster: &'a Cluster, workflow: &str) -> Run<'a> {
    let runs = eventually("the run", || Some(cluster.runs(workflow)).filter(|it| !it.is_empty()));
    assert_eq!(runs.len(), 1, "runs of {workflow}");
    cluster.run(&runs[0]["id"].to_string())
}

#[track_caller]
fn approve(run: &Run) {
    run.until_waiting("t", "approval");
    run.cluster.remora(&["approve", &run.id, "t"]).ok();
}

#[track_caller]
fn stale_reason(run: &Run) -> String {
    let status =
        eventually("the run to be stale", || Some(run.status()).filter(|it| it["stale"] == true));
    text(&status["stale_reason"]).to_owned()
}

#[track_caller]
fn assert_fresh(run: &Run, generation: u32) {
    let status = run.status();
    let found = json!([status["state"], status["stale"], status["generation"]]);
    assert_eq!(found, json!(["succeeded", false, generation]), "{status:#}");
}

fn backfill(cluster: &Cluster, workflow: &str, more: &[&str]) -> Outcome {
    cluster.remora(&[&["backfill", workflow, "--from", DAY, "--to", DAY], more].concat())
}

fn cascade(cluster: &Cluster, action: &str, reply: &Value) -> Outcome {
    cluster.remora(&["cascade", action, &reply["cascade"]["id"].to_string()])
}

fn page(cluster: &Cluster, path: &str) -> String {
    Browser::sign_in(cluster, &cluster.admin_token).get(path).text().unwrap()
}

#[test]
fn a_rerun_makes_all_behind_it_stale_and_a_cascade_rebuilds_each_once_through_a_crash() {
    let cluster = Cluster::new();
    let mut master = cluster.master(0);
    cluster.apply("all", &WAREHOUSE.replace("NOWHERE", &free_address().to_string()));
    backfill(&cluster, "feed", &["--wait"]).ok();
    approve(&only_run(&cluster, "right"));
    let (next, caller) =
        (for_date(&cluster, "next", NEXT_DAY), for_date(&cluster, "caller", NEXT_DAY));
    caller.ends("succeeded");
    let [left, right, both] = ["left", "right", "both"].map(|name| only_run(&cluster, name));
    let all = [&left, &right, &both, &next, &caller];
    all.iter().for_each(|run| assert_fresh(run, 0));

    // Another date is of no concern.
    for_date(&cluster, "feed", "2025-05-04 12:00").ends("succeeded");
    assert_fresh(&left, 0);
    let rerun = for_date(&cluster, "feed", "2025-05-05 12:00");
    rerun.ends("succeeded");
    let origin = format!("feed for {DAY} was run again in run {}", rerun.id);
    for run in [&both, &next, &child(&caller, "call"), &caller] {
        assert_has(stale_reason(run), &origin);
    }
    let direct = format!("it was built on feed for {DAY}, which has run again in run {}", rerun.id);
    until("the reason to tell of the end", || stale_reason(&left) == direct);
    assert_has(cluster.remora(&["status", &left.id]).ok(), &format!("stale: {direct}"));
    for path in ["/", &format!("/runs/{}", left.id)] {
        assert_has(page(&cluster, path), "it was built on feed");
    }

    let plan =
        backfill(&cluster, "feed", &["--rerun=all", "--cascade", "--dry-run", "--json"]).json();
    let order = column(&plan["cascade"]["runs"], "workflow");
    assert_eq!(order[2..], ["both", "next", "caller"], "{plan:#}");
    assert_eq!(cluster.postgres.query("select count(*) from cascades"), "0");

    let made = backfill(&cluster, "feed", &["--rerun=all", "--cascade", "--json"]).json();
    right.until_waiting("t", "approval");
    master.kill();
    let _master = cluster.master(0);
    assert_has(stale_reason(&both), "will rebuild it");
    // A new run does not build on what is about to be rebuilt.
    cluster.apply("late", "tasks: {wait: {wait_for: both}}");
    let late = for_date(&cluster, "late", DAY);
    assert_has(late.until_waiting("wait", "upstream"), "is stale, and cascade 1 will rebuild it");
    approve(&right);
    cascade(&cluster, "wait", &made).ok();
    late.ends("succeeded");

    all.iter().for_each(|run| assert_fresh(run, 1));
    assert_fresh(&late, 0);
    let alerts = cluster.remora(&["alerts", "--json"]).json();
    assert_eq!(column(&alerts, "event"), ["stale"]);
    assert!(!page(&cluster, "/").contains("it was built on"));

    let lineage = cluster.remora(&["lineage", "both"]).ok();
    assert_has(&lineage, "both needs:\n  left  (after)\n    feed  (after)\n  right  (after)");
    assert_has(
        &lineage,
        "shift('-1d') }})\n    gate  (wait_for in task wait)\n      caller  (workflow in task call)",
    );
    assert_has(page(&cluster, "/workflows/default/both/lineage"), "caller");
}

#[test]
fn a_cascade_waits_for_a_repair_restarts_a_live_run_and_stops_at_a_cancel() {
    let cluster = Cluster::new();
    let _master = cluster.master(0);
    cluster.apply(
        "all",
        "{name: up, tasks: {early: {assert: true}, t: {needs: early, approval: true}}}\n---\n\
         {name: down, after: up, tasks: {t: {approval: true}}}\n---\n\
         {name: of-task, tasks: {wait: {wait_for: {workflow: up, task: early}}}}",
    );
    let (up, of_task) = (for_date(&cluster, "up", DAY), for_date(&cluster, "of-task", DAY));
    approve(&up);
    let down = only_run(&cluster, "down");
    down.until_waiting("t", "approval");
    of_task.ends("succeeded");
    let retry = |run: &Run, more: &[&str]| {
        cluster.remora(&[&["retry", &run.id, "--cascade", "--json"], more].concat()).json()
    };

    let made = retry(&up, &["--from=t"]);
    assert_eq!(column(&made["cascade"]["runs"], "workflow"), ["down"]);
    assert_has(stale_reason(&down), "which is running again");
    up.until_waiting("t", "approval");
    cluster.remora(&["reject", &up.id, "t"]).ok();
    let blocked = cascade(&cluster, "wait", &made);
    blocked.fails(1, &[]);
    assert_has(&blocked.stdout, &format!("waits for a repair of run {}", up.id));
    assert_eq!(down.status()["generation"], 0);

    cluster.remora(&["retry", &up.id]).ok();
    approve(&up);
    until("the live run's restart", || down.status()["generation"] == 1);
    approve(&down);
    cascade(&cluster, "wait", &made).ok();
    assert_fresh(&down, 1);
    assert_fresh(&of_task, 0);

    let made = retry(&up, &["--from=t"]);
    up.until_waiting("t", "approval");
    cluster.remora(&["cancel", &up.id]).ok();
    cascade(&cluster, "wait", &made).fails(1, &[]);
    assert_has(cascade(&cluster, "status", &made).ok(), "dropped");
    assert_has(stale_reason(&down), "which was cancelled");

    // The cascade can also come afterwards.
    cluster.remora(&["retry", &up.id]).ok();
    approve(&up);
    up.ends("succeeded");
    let made = retry(&up, &[]);
    assert_eq!(made["reset_tasks"], json!([]));
    approve(&down);
    cascade(&cluster, "wait", &made).ok();
    assert_fresh(&down, 2);
}

#[test]
fn a_backfill_of_one_task_cascades_along_a_chain_of_days_until_it_is_cancelled() {
    let cluster = Cluster::new();
    let _master = cluster.master(0);
    cluster.apply("feed", "tasks: {load: {assert: true}, index: {assert: true}}");
    cluster.apply(
        "balance",
        r#"
tasks:
  feed: {wait_for: feed}
  before:
    if: run.date | string != '2025-05-05'
    wait_for: {workflow: balance, date: "{{ run.date | shift('-1d') }}"}
  t: {needs: [feed, before], when: none_failed, approval: true}
"#,
    );
    cluster.remora(&["backfill", "feed", "--from", DAY, "--to=2025-05-07"]).ok();
    let days = [DAY, NEXT_DAY, "2025-05-07"].map(|date| for_date(&cluster, "balance", date));
    days.iter().for_each(approve);
    days[2].ends("succeeded");

    let form = Browser::sign_in(&cluster, &cluster.admin_token)
        .get(&format!("/workflows/default/feed/backfill?from={DAY}&to={DAY}&rerun=all&cascade=on"));
    assert_has(form.text().unwrap(), "3 runs will be rebuilt");
    let flags = ["--only=load", "--rerun=all", "--cascade", "--json"];
    let made = backfill(&cluster, "feed", &flags).json();
    assert_eq!(column(&made["cascade"]["runs"], "date"), [DAY, NEXT_DAY, "2025-05-07"]);
    approve(&days[0]);
    days[1].until_waiting("t", "approval");
    cluster.remora(&["cancel", "--backfill", &made["id"].to_string()]).ok();
    approve(&days[1]);
    days[1].ends("succeeded");

    cascade(&cluster, "wait", &made).fails(1, &[]);
    days[..2].iter().for_each(|run| assert_fresh(run, 1));
    assert_eq!(days[2].status()["generation"], 0);
    assert!(!stale_reason(&days[2]).contains("will rebuild"));
}

#[test]
fn a_cascade_from_a_stale_run_begins_upstream_and_fails_if_it_leaves_a_rebuilt_run_stale() {
    let cluster = Cluster::new();
    let _master = cluster.master(0);
    cluster.remora(&["var", "set", "label", "old"]).ok();
    cluster.apply(
        "all",
        "{name: src, tasks: {t: {assert: true}}}\n---\n\
         {name: other, tasks: {t: {assert: true}}}\n---\n\
         {name: mid, after: src, tasks: {t: {assert: true}}}\n---\n\
         {name: side, after: mid, tasks: {t: {assert: true}}}\n---\n\
         {name: top, after: [src, mid, other], tasks: {t: {assert: vars.label != ''}}}",
    );
    let [src, other] = ["src", "other"].map(|name| for_date(&cluster, name, DAY));
    let [mid, side, top] = ["mid", "side", "top"].map(|name| only_run(&cluster, name));
    side.ends("succeeded");
    top.ends("succeeded");
    cluster.remora(&["retry", &src.id, "--from=t"]).ok();
    src.ends("succeeded");
    assert_has(stale_reason(&side), "it was built on mid");

    // This cascade does not reach `mid`.
    let made = cluster.remora(&["retry", &other.id, "--from=t", "--cascade", "--json"]).json();
    let waited = cascade(&cluster, "wait", &made);
    waited.fails(1, &[]);
    assert_has(&waited.stdout, "it is still stale");

    cluster.remora(&["var", "set", "label", "new"]).ok();
    let retried = cluster.remora(&["retry", &top.id, "--cascade"]);
    assert_has(&retried.stdout, "is stale, and will be rebuilt");
    assert_has(&retried.stderr, "cascade 2 rebuilds 3 runs");
    assert_has(&retried.stderr, "the rebuild takes label=new, where the run had old");
    cluster.remora(&["cascade", "wait", "2"]).ok();
    assert_fresh(&mid, 1);
    assert_fresh(&side, 1);
    assert_fresh(&top, 2);
    assert_eq!(top.status()["vars"], json!({"label": "new"}));
    assert_has(cluster.remora(&["retry", &top.id, "--cascade"]).ok(), "has no task to retry");
}

#[test]
fn a_sub_workflow_that_runs_again_by_itself_makes_its_parent_stale() {
    let cluster = Cluster::new();
    let _master = cluster.master(0);
    cluster.apply(
        "all",
        "{name: inner, tasks: {t: {assert: true}}}\n---\n\
         {name: outer, max_active_runs: 1, params: {holds: false}, tasks: {\
           call: {workflow: inner}, t: {needs: call, assert: true}, \
           hold: {if: params.holds, approval: true}}}\n---\n\
         {name: down, after: outer, tasks: {t: {assert: true}}}",
    );
    let outer = for_date(&cluster, "outer", DAY);
    let down = only_run(&cluster, "down");
    down.ends("succeeded");
    assert_fresh(&outer, 0);

    let inner = child(&outer, "call");
    cluster.remora(&["restart", &inner.id]).ok();
    assert_has(stale_reason(&outer), "the sub-workflow of call, has run again without it");
    assert_has(stale_reason(&down), "it was built on outer");

    // A new call does not mend what was built on the old one.
    inner.ends("succeeded");
    let ahead = cluster.run(&cluster.remora(&["trigger", "outer", "-p", "holds=true"]).ok());
    ahead.until_waiting("hold", "approval");
    cluster.remora(&["retry", &outer.id, "--only=call"]).ok();
    until("the checks", || cluster.postgres.query("table staleness_checks").is_empty());
    assert_eq!(outer.status()["state"], "queued");
    cluster.remora(&["approve", &ahead.id, "hold"]).ok();
    outer.ends("succeeded");
    until("the new reason", || stale_reason(&outer).contains("without the tasks after it"));

    let made = cluster.remora(&["retry", &outer.id, "--cascade", "--json"]).json();
    cascade(&cluster, "wait", &made).ok();
    assert_fresh(&outer, 1);
    assert_fresh(&down, 1);
}

#[test]
fn a_team_depends_only_on_what_is_shared_with_it_and_rebuilds_only_its_own() {
    let cluster = Cluster::new();
    let _master = cluster.master(0);
    let [data, sales] =
        ["data", "sales"].map(|it| cluster.token(it, &format!("--role operator --namespace {it}")));
    let with = |token: &str, args: &[&str]| cluster.remora(&[args, &["--token", token]].concat());
    let apply = |token: &str, name: &str, keys: &str| {
        let file = format!("{name}.yaml");
        cluster.write(&file, format!("{keys}\ntasks: {{t: {{assert: true}}}}"));
        with(token, &["apply", &file])
    };
    apply(&data, "internal", "").ok();
    apply(&data, "feed", "after: internal\nshared_with: sales").ok();
    for name in ["data/internal", "data/absent"] {
        let refused = apply(&sales, "report", &format!("after: {name}"));
        refused.fails(2, &["report.yaml:1", "unknown workflow", "`shared_with`"]);
    }
    apply(&cluster.admin_token, "other", "after: data/feed").fails(2, &["`shared_with`"]);
    apply(&sales, "report", "after: data/feed").ok();
    apply(&sales, "forecast", "after: report").ok();
    apply(&data, "feed", "after: internal")
        .fails(2, &["must stay shared", "a workflow of another namespace"]);

    backfill(&cluster, "data/internal", &[]).ok();
    let forecast = only_run(&cluster, "sales/forecast");
    forecast.ends("succeeded");
    let (feed, report) = (only_run(&cluster, "data/feed"), only_run(&cluster, "sales/report"));
    let flags = ["--rerun=all", "--cascade", "--wait", "--token", &data];
    backfill(&cluster, "data/internal", &flags).fails(0, &["does not reach: 1 run"]);
    assert_fresh(&feed, 1);
    assert_eq!(report.status()["generation"], 0);

    let seen_by_sales = stale_reason(&report)
        + &stale_reason(&forecast)
        + &with(&sales, &["lineage", "sales/forecast"]).ok();
    assert_has(&seen_by_sales, "data/feed");
    assert!(!seen_by_sales.contains("internal"), "{seen_by_sales}");
    let seen_by_data = with(&data, &["lineage", "data/internal", "--json"]).json();
    assert_eq!(column(&seen_by_data["needed_by"], "workflow"), ["data/feed"]);
    assert_eq!(seen_by_data["out_of_reach"], 1);
    with(&sales, &["cascade", "status", "1"]).fails(2, &["there is no cascade 1"]);

    let made = with(&sales, &["retry", &report.id, "--cascade", "--json"]).json();
    cascade(&cluster, "wait", &made).ok();
    assert_fresh(&report, 1);
    assert_fresh(&forecast, 1);
}

#[test]
fn runs_from_before_an_upgrade_become_stale_and_retention_takes_all_with_them() {
    let mut cluster = Cluster::new();
    let master = cluster.master(0);
    let workflows = WAREHOUSE.replace("NOWHERE", &free_address().to_string());
    cluster.apply("all", &workflows.replace("approval", "assert"));
    backfill(&cluster, "feed", &[]).ok();
    let next = for_date(&cluster, "next", NEXT_DAY).ends("succeeded")["id"].to_string();
    let inputs = "select run_id, task, target_id, period, first, last, read_at from run_inputs order by 1, 2, 3";
    until("the checks", || cluster.postgres.query("table staleness_checks").is_empty());
    let recorded = cluster.postgres.query(inputs);
    assert_eq!(recorded.lines().count(), 5);

    // The migration finds what a master would have recorded.
    let migration = include_str!("../../../migrations/0013_staleness.sql");
    let catch_up = &migration[migration.find("insert into run_inputs").unwrap()..];
    cluster.postgres.query(&format!("delete from run_inputs; {catch_up}"));
    assert_eq!(cluster.postgres.query(inputs), recorded);
    backfill(&cluster, "feed", &["--rerun=all", "--cascade", "--wait"]).ok();
    assert_fresh(&cluster.run(&next), 1);
    backfill(&cluster, "feed", &["--rerun=all"]).ok();
    assert_has(stale_reason(&cluster.run(&next)), "it was built on both");

    // A success that is still on record may start another run, which would be too young to delete.
    // A check would lock runs beside retention, whose next round is ten minutes later.
    let coming = "select 1 from runs where ended_at is null union all select 1 from successes \
                  union all select 1 from staleness_checks";
    until("the runs' ends", || cluster.postgres.query(coming).is_empty());
    drop(master);
    cluster.postgres.query(
        "update runs set ended_at = ended_at - interval '9 days'; update cascades set ended_at = ended_at - interval '9 days'",
    );
    cluster.master_flags.push("--keep-runs=7d".to_owned());
    let _master = cluster.master(0);
    let left = "select 1 from run_inputs union all select 1 from stale_runs union all select 1 from cascades";
    until("retention", || cluster.postgres.query(left).is_empty());
}
