//! Runs that are within every limit of a file, and still more than a master can do at once.

use super::{GATED, QUICK, worker_of};
use crate::harness::{Cluster, Run, eventually, free_address, get, until};

/// Each item reads a list of 10,000 names with `{{ TABLE }}`.
fn tables(load: &str) -> String {
    let load = load.replace("TABLE", "(tasks.find.outputs.tables | from_json)[item]");
    format!(
        r#"
tasks:
  find:
    run: echo "tables=[$(seq -s, -f '"orders_%05g"' 0 9999)]" >> "$REMORA_OUTPUT"
  load: {{needs: find, for_each: "{{{{ range(10000) | list }}}}", {load}}}
"#
    )
}

fn count(run: &Run, condition: &str) -> usize {
    let query = format!("select count(*) from tasks where run_id = {} and {condition}", run.id);
    run.cluster.postgres.query(&query).parse().unwrap()
}

/// While this run is far from its end, the master serves others and can be told to stop it.
fn leaves_room_for_others(run: &Run) {
    let cluster = run.cluster;
    cluster.start("quick", QUICK).ends("succeeded");
    assert_eq!(get(&format!("{}/healthz", cluster.url(0)), None).unwrap().status(), 200);
    cluster.remora(&["cancel", &run.id]).ok();
    let state = format!("select state from runs where id = {}", run.id);
    until("the cancel", || cluster.postgres.query(&state) == "cancelled");
}

#[test]
fn a_long_list_is_filled_in_only_for_the_items_that_run() {
    let cluster = Cluster::new();
    let _master = cluster.master(0);
    let _hosts = [worker_of(&cluster, 0, "w1", "2")];
    let script = r#"echo "$T" >> "$MARKS/tables"; [ "$T" != orders_00003 ] || sleep 600"#;
    let load = format!(r#"env: {{T: "{{{{ TABLE }}}}"}}, priority: -1, run: '{script}'"#);
    let run = cluster.start("list", &tables(&load));
    until("some items", || cluster.marks.lines("tables").len() > 4);
    assert!(cluster.marks.lines("tables").iter().all(|table| table.starts_with("orders_")));
    assert!(count(&run, "facts ? 'inputs'") <= 2);
    leaves_room_for_others(&run);
}

#[test]
fn costly_conditions_are_asked_a_few_in_each_commit_and_go_on_after_a_crash() {
    let cluster = Cluster::new();
    let mut master = cluster.master(0);
    let _host = worker_of(&cluster, 0, "w1", "1");
    let run = cluster.start("list", &tables(r#"if: "TABLE == ''", run: 'true'"#));
    let asked = || count(&run, "state = 'skipped'");
    until("the first items", || asked() > 0);
    master.kill();
    let before = asked();
    let _master = cluster.master(0);
    until("more items", || asked() > before);
    leaves_room_for_others(&run);
}

#[test]
fn postponed_work_is_all_done_in_the_end() {
    let cluster = Cluster::new();
    let _master = cluster.master(0);
    cluster.apply("part", "tasks: {t: {assert: true}}");
    let run = cluster.start(
        "job",
        "tasks:
           checks: {for_each: '{{ range(2100) }}', assert: item | int >= 0}
           calls: {for_each: '{{ range(110) }}', workflow: part}",
    );
    let state = format!("select state from runs where id = {}", run.id);
    until("the run", || cluster.postgres.query(&state) == "succeeded");
    assert_eq!((count(&run, "state = 'succeeded'"), cluster.runs("part").len()), (2212, 110));
}

#[test]
fn a_run_that_keeps_failing_its_commits_is_set_aside_and_can_be_cancelled() {
    let cluster = Cluster::new();
    let _master = cluster.master(0);
    let _host = worker_of(&cluster, 0, "w1", "1");
    cluster.postgres.query(
        "create function refuse() returns trigger language plpgsql as $$ begin raise 'poisoned'; end $$;
         create trigger poison before insert on attempts
             for each row when (new.task = 'work') execute function refuse()",
    );
    // Nothing listens there, so the alert stays on record as unsent.
    let hook = format!(
        "{{kind: connection, name: ops, type: webhook, with: {{url: 'http://{}'}}}}",
        free_address()
    );
    let run = cluster.start("job", &format!("name: job\nalerts: ops\n{GATED}\n---\n{hook}"));
    let why = run.until_waiting("work", "set_aside");
    assert!(why.contains("failed commits") && why.contains("poisoned"), "{why}");
    assert!(cluster.runs("job")[0]["reason"].as_str().unwrap().contains("poisoned"));
    let alerts = || cluster.remora(&["alerts", "--json"]).ok();
    until("the alert", || alerts().contains("is set aside after failed commits"));

    leaves_room_for_others(&run);
    assert!(run.status()["reason"].is_null());
}

#[test]
fn a_run_whose_commit_kills_three_masters_is_set_aside_and_goes_on_later() {
    let cluster = Cluster::new();
    let (mut master, postgres) = (cluster.master(0), &cluster.postgres);
    postgres.query(
        "create function stall() returns trigger language plpgsql
             as $$ begin perform pg_sleep(600); return new; end $$;
         create trigger stall before insert on tasks
             for each row when (new.name = 'each[0]') execute function stall()",
    );
    let each = "{needs: nap, for_each: '{{ range(4500) }}', run: 'true'}";
    let run = cluster.start("job", &format!("tasks: {{nap: {{sleep: 1s}}, each: {each}}}"));
    for _ in 0..3 {
        let stalled = "select pid from pg_stat_activity
             where datname = current_database() and wait_event = 'PgSleep'";
        let session =
            eventually("the commit", || Some(postgres.query(stalled)).filter(|it| !it.is_empty()));
        master.kill();
        postgres.query(&format!("select pg_terminate_backend({session}, 60000)"));
        if !postgres.query("table set_aside").is_empty() {
            postgres.query("update commit_failures set retry_at = now() + interval '1h'");
        }
        master = cluster.master(0);
    }
    let why = run.until_waiting("each", "set_aside");
    assert!(why.contains("after 3 failed commits") && why.contains("a master stopped"), "{why}");
    cluster.start("other", "tasks: {nap: {sleep: 1s}}").ends("succeeded");

    // It would wait for the stalled commit, if a master had begun that again.
    postgres.query("set lock_timeout = '10s'; drop function stall cascade");
    postgres.query("update commit_failures set retry_at = now()");
    until("the items", || count(&run, "state = 'queued'") == 4500);
    assert!(cluster.runs("job")[0]["reason"].is_null());
}

#[test]
fn the_outputs_of_a_list_are_never_taken_for_missing() {
    let cluster = Cluster::new();
    let (_master, _host) = (cluster.master(0), cluster.worker("w1"));
    let run = cluster.start(
        "job",
        r#"
tasks:
  each: {for_each: "{{ range(5) }}", run: 'printf "big=%0250000d\n" 7 > "$REMORA_OUTPUT"'}
  next: {needs: each, assert: "tasks.each.outputs.big | default('[]') | length > 0"}
"#,
    );
    let reason = run.ends("failed")["reason"].to_string();
    assert!(reason.contains("each: its items' outputs come to over 1 MiB"), "{reason}");
}

/// Notes in `unbounded` each commit that writes more tasks than one step and a few that are running.
const BOUND_COMMITS: &str = "
    create function bound() returns trigger language plpgsql as $$
    declare written integer := coalesce(nullif(current_setting('test.written', true), ''), '0');
    begin
        perform set_config('test.written', (written + 1)::text, true);
        if written = 1010 then insert into unbounded values (new.name); end if;
        return null;
    end $$;
    create table unbounded (task text);
    create trigger bound after insert or update on tasks for each row execute function bound()";

#[test]
fn a_large_run_is_admitted_released_cancelled_and_retried_in_steps_that_outlive_a_master() {
    const EACH: usize = 1200;
    let cluster = Cluster::new();
    let (mut master, postgres) = (cluster.master(0), &cluster.postgres);
    let _host = worker_of(&cluster, 0, "w1", "1");
    postgres.query(BOUND_COMMITS);
    // The roots need a worker that is not there. The others would take the one slot.
    let roots = (0..EACH).map(|n| format!("  r{n}: {{run: 'true', worker: {{absent: x}}}}\n"));
    let after = (0..EACH).map(|n| format!("  t{n}: {{needs: gate, run: sleep 600}}\n"));
    let tasks = String::from_iter(roots.chain(after));
    let run = cluster.start("large", &format!("tasks:\n{tasks}  gate: {{run: 'true'}}"));
    let is_under_way = || count(&run, "state = 'queued'") == 2 * EACH - 1;
    until("the release", is_under_way);

    // The patrol finds no step while the column is held down, so the cancel gets only its first commit.
    postgres.query(
        "create function hide() returns trigger language plpgsql as $$ begin new.has_steps_left = false; return new; end $$;
         create trigger hide before update on runs for each row execute function hide()",
    );
    cluster.remora(&["cancel", &run.id]).ok();
    // It ranks behind the large run's tasks, which are still in the queue.
    cluster.start("quick", &QUICK.replace("{run:", "{priority: -1, run:")).ends("succeeded");
    assert_eq!((count(&run, "state = 'cancelled'"), count(&run, "state = 'running'")), (1, 0));
    assert_eq!(postgres.query("table commit_failures"), "");
    assert!(run.until_waiting("t600", "stop").contains("its turn to be cancelled"));

    master.kill();
    postgres.query("drop function hide cascade; update runs set has_steps_left = tally ? 'walk'");
    let _master = cluster.master(0);
    let state = format!("select state from runs where id = {}", run.id);
    until("the cancel", || postgres.query(&state) == "cancelled");
    assert_eq!(count(&run, "state = 'cancelled'"), 2 * EACH);
    assert_eq!(postgres.query("select count(*) from attempts"), "3", "gate, one other, and quick");

    cluster.remora(&["retry", &run.id]).ok();
    until("the retry", is_under_way);
    assert_eq!(postgres.query("table unbounded"), "");
}

#[test]
fn a_namespace_gets_its_share_of_slots_beside_older_work_of_a_higher_priority() {
    let cluster = Cluster::new();
    let _master = cluster.master(0);
    for (namespace, items, priority) in [("history", 30, 100), ("night", 3, 0), ("audit", 3, 0)] {
        let task =
            format!("{{for_each: '{{{{ range({items}) }}}}', priority: {priority}, run: 'true'}}");
        cluster.write("job.yaml", format!("tasks: {{t: {task}}}"));
        cluster.remora(&["apply", "job.yaml", "--namespace", namespace]).ok();
        let run = cluster.trigger(&format!("{namespace}/job"));
        until("its tasks", || count(&run, "state = 'queued'") == items);
    }
    let _host = worker_of(&cluster, 0, "w1", "1");
    let starts = "select left(namespace, 1) from attempts a join runs r on r.id = run_id join workflows w on w.id = workflow_id
         order by (a.facts ->> 'started_at')::timestamptz limit 11";
    let order = || cluster.postgres.query(starts).replace('\n', "");
    until("eleven starts", || order().len() == 11);
    assert_eq!(order(), "hnahnahnahh");
}

mod slow {
    use super::*;

    #[test]
    #[ignore = "slow"]
    fn three_hundred_long_lists_fill_their_run_and_stop_no_other() {
        let cluster = Cluster::new();
        let _master = cluster.master(0);
        let _host = worker_of(&cluster, 0, "w1", "1");
        let list = "{for_each: '{{ range(10000) }}', run: 'true', worker: {absent: x}}";
        let tasks = String::from_iter((0..300).map(|n| format!("  t{n}: {list}\n")));
        let run = cluster.start("lists", &format!("tasks:\n{tasks}"));
        cluster.start("quick", QUICK).ends("succeeded");
        until("the run to be full", || count(&run, "state = 'failed'") == 290);
        assert_eq!(count(&run, "state = 'queued'"), 100_000);
        leaves_room_for_others(&run);
    }
}
