//! What work asks of the database, in counts that no clock affects.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use remora_core::admission::Obstacle::{MaxActiveRuns, Overlap, SameTick};
use remora_core::batch::{DispatchStorage, FetchLimits};
use remora_core::id::{RunId, StreamId};
use remora_core::secret::sealed::NoCipher;
use remora_proto::{Capabilities, Orders, ToWorker};
use remora_store::Store;
use serde_json::{Map, Value, json};
use tonic::Streaming;

use super::proxy::{ENDED, Proxy};
use super::{GATED, worker_of};
use crate::access::workers::{FakeWorker, block_on, next_orders};
use crate::harness::{Cluster, Outcome, Run, until};

pub(super) fn workflow(tasks: impl Iterator<Item = (String, Value)>) -> String {
    format!("tasks: {}", Value::from(Map::from_iter(tasks)))
}

pub(super) fn chain(length: usize, run: &str) -> impl Iterator<Item = (String, Value)> {
    (0..length).map(move |n| {
        let needs = Vec::from_iter(n.checked_sub(1).map(|before| format!("t{before}")));
        (format!("t{n}"), json!({"run": run, "needs": needs}))
    })
}

pub(super) fn median(mut counts: Vec<usize>) -> usize {
    counts.sort_unstable();
    counts[counts.len() / 2]
}

#[test]
fn an_edge_of_a_large_run_writes_no_more_than_one_of_a_small_run() {
    let [small, large, larger, largest] = [1, 990, 2500, 5000].map(|others| {
        let cluster = Cluster::new();
        let proxy = Proxy::to(&cluster);
        let _master = proxy.master(&cluster, 0);
        let queued = json!({"run": "true", "worker": {"absent": "yes"}});
        let others = (0..others).map(|n| (format!("other{n}"), queued.clone()));
        let _run = cluster.start("flow", &workflow(chain(10, "true").chain(others)));
        let admitted = "select state = 'running' and not has_steps_left from runs";
        until("its admission", || cluster.postgres.query(admitted) == "t");
        let _host = worker_of(&cluster, 0, "w1", "1");
        until("the chain", || proxy.commits_of(ENDED).len() == 10);
        let edges = proxy.commits_of(ENDED);
        assert_eq!(median(edges.iter().map(|edge| edge.round_trips).collect()), 2);
        median(edges.iter().map(|edge| edge.bound.len()).collect())
    });
    assert!(large <= small + 50, "{large} bytes against {small}");
    // Past 1,000 tasks, a run is not in memory from its start, so an edge may ask for the next tasks.
    assert!(largest <= larger + 50, "{largest} bytes against {larger}");
}

#[test]
fn finding_an_attempt_reads_no_other_of_its_run() {
    const TASKS: usize = 200;
    let cluster = Cluster::new();
    // So the plans stay those of empty tables, as they are where most runs have one task.
    cluster.postgres.query("alter table attempts set (autovacuum_enabled = off)");
    let mut master = cluster.master(0);
    let _host = worker_of(&cluster, 0, "w1", "4");
    let tasks = (0..TASKS).map(|n| (format!("t{n}"), json!({"run": "echo hello"})));
    cluster.apply("wide", &workflow(tasks));
    cluster.trigger("wide");
    until("the run", || cluster.postgres.query("select state from runs") == "succeeded");

    // A connection reports its counts at the latest as it ends.
    master.kill();
    let connections = "select count(*) from pg_stat_activity
             where datname = current_database() and application_name = 'remora'";
    until("its connections to end", || cluster.postgres.query(connections) == "0");
    let read = cluster.postgres.query(
        "select sum(idx_tup_fetch) from pg_stat_user_indexes
         where indexrelname in ('attempts_pkey', 'attempts_of_task')",
    );
    assert!((TASKS..10 * TASKS).contains(&read.parse().unwrap()), "{read} rows");
}

#[test]
fn a_master_does_not_believe_its_memory_of_a_run_that_another_has_changed() {
    let cluster = Cluster::with_room_for(2);
    let _masters = [0, 1].map(|index| cluster.master(index));
    let _host = worker_of(&cluster, 0, "w1", "1");
    cluster.apply("job", &GATED.replace("{run:", "{retries: 1, run:"));
    let through = |index, args: &[&str]| {
        cluster.remora(&[args, &["--url", &cluster.url(index)]].concat()).ok()
    };
    let id = through(0, &["trigger", "job"]);
    cluster.marks.started("work", 1);

    through(1, &["cancel", &id]);
    let run = Run { cluster: &cluster, id };
    run.ends("cancelled");
    assert_eq!(run.status()["tasks"][0]["state"], "cancelled");
}

/// Reads a link until this many attempts have had orders that `is_awaited`.
async fn orders_for(
    count: usize,
    link: &mut Streaming<ToWorker>,
    is_awaited: impl Fn(&Orders) -> bool,
) -> BTreeSet<String> {
    let mut attempts = BTreeSet::new();
    while attempts.len() < count {
        let orders = next_orders(link).await;
        attempts.extend(is_awaited(&orders).then_some(orders.attempt));
    }
    attempts
}

/// The workers are fakes, since real ones would need a process for each attempt.
fn change_what_idle_attempts_use(attempts_per_worker: usize) {
    let mut cluster = Cluster::with_room_for(2).with_secret_key();
    cluster.master_flags.push("--worker-lease=1h".to_owned());
    let proxy = Proxy::to(&cluster);
    let _masters = [proxy.master(&cluster, 0), cluster.master(1)];
    // Through the other master, so that only the slow poll can find a change.
    let change = |args: &[&str], input: &str| {
        Outcome::with_input(cluster.command(args).env("REMORA_URL", cluster.url(1)), input).ok()
    };
    let connect_as = |user: &str| {
        let with = json!({"resource_managers": ["http://127.0.0.1:1"], "user": user});
        let yarn =
            json!({"kind": "connection", "name": "the-engine", "type": "yarn", "with": with});
        cluster.write("engine.yaml", yarn.to_string());
        change(&["apply", "engine.yaml"], "");
    };
    // A real worker makes the plugins' schemas known.
    drop(worker_of(&cluster, 1, "real", "1"));
    connect_as("alice");
    change(&["secret", "set", "the-password"], "first");
    let task = |host| {
        json!({
            "for_each": {"items": Vec::from_iter(0..attempts_per_worker), "max_active": attempts_per_worker}, "worker": {"host": host},
            "with": {"script": "true", "connection": "the-engine"}, "uses": "shell",
            "secrets": {"PASSWORD": "the-password"},
        })
    };
    let hosts = ["w1", "w2"];
    cluster.start("idle", &workflow(hosts.into_iter().map(|host| (host.to_owned(), task(host)))));

    block_on(async {
        let mut links = Vec::new();
        for host in hosts {
            let mut worker = FakeWorker::new(&cluster, &cluster.worker_token, host);
            worker.slots = attempts_per_worker as u32;
            let mut link = worker.link(Vec::new()).await.unwrap();
            orders_for(attempts_per_worker, &mut link, |_| true).await;
            links.push(link);
        }
        let reads = || ["the-password", "the-engine"].map(|name| proxy.statements_with(name));
        let reads_between_batches =
            || Vec::from_iter(proxy.commits_of("").iter().filter_map(|it| it.reads_before));
        // The next batch still follows the reads for the assignments.
        let earlier_batches = reads_between_batches().len() + 1;
        reads();
        change(&["secret", "set", "the-password"], "second");
        connect_as("bob");
        for link in &mut links {
            orders_for(attempts_per_worker, link, |orders| {
                let task = orders.task.as_ref().unwrap();
                assert!(task.connection().contains("alice"), "it keeps the settings it began with");
                task.env["PASSWORD"] == "second" && task.newer_connection().contains("bob")
            })
            .await;
        }
        let (reads, batches) = (reads(), reads_between_batches().len());
        // A page follows a batch, and one may have been under way when the counting began.
        let pages = batches + 2 - earlier_batches;
        assert!(reads.iter().all(|it| (1..=pages).contains(it)), "{reads:?} for {pages} pages");

        // Between two batches: what is withheld, the attempts of one page, their connections and their secrets.
        Outcome::with_input(
            &mut cluster.command(&["secret", "set", "unused"]),
            "wakes the committer",
        )
        .ok();
        until("two more batches", || reads_between_batches().len() > batches + 1);
        assert_eq!(reads_between_batches()[earlier_batches..].iter().max(), Some(&4));
    });
}

#[test]
fn the_orders_of_idle_attempts_are_read_together_and_follow_a_secret_and_a_connection() {
    change_what_idle_attempts_use(40);
}

#[test]
fn attempts_that_lose_their_worker_together_get_watchers_a_limited_number_at_a_time() {
    const ATTEMPTS: usize = 600;
    let mut cluster = Cluster::new();
    cluster.master_flags.push("--worker-lease=1h".to_owned());
    let proxy = Proxy::to(&cluster);
    let _master = proxy.master(&cluster, 0);
    let task = json!({"run": "true", "for_each": {"items": Vec::from_iter(0..ATTEMPTS), "max_active": ATTEMPTS}});
    cluster.start("jobs", &workflow([("job".to_owned(), task)].into_iter()));
    let link_of = async |name| {
        let mut worker = FakeWorker::new(&cluster, &cluster.worker_token, name);
        worker.slots = ATTEMPTS as u32;
        worker.capabilities = Capabilities {
            one_app_id_per_task: true,
            exit_after_submit: true,
            ..Default::default()
        };
        worker.link(Vec::new()).await.unwrap()
    };

    block_on(async {
        orders_for(ATTEMPTS, &mut link_of("w1").await, |_| true).await;
        cluster.postgres.query("update workers set departure = 'detached', stream = null");
        let unwatched = "select count(*) from attempts where route is not null";
        until("the loss", || cluster.postgres.query(unwatched) == ATTEMPTS.to_string());
        orders_for(ATTEMPTS, &mut link_of("w2").await, |orders| orders.inquiry.is_some()).await;
    });
    let watched_by_w2 = r#""name":"w2","incarnation""#;
    // The commit that registers it names it too.
    let commits = proxy.commits_of(watched_by_w2);
    let first_commit = commits.iter().find(|it| it.bound.contains(r#""inquiry":"#)).unwrap();
    assert_eq!(first_commit.bound.matches(watched_by_w2).count(), 512);
}

/// A workflow without `max_active_runs`, and a worker with free slots on the stream of zeros.
fn cluster_with_rows(rows: &str) -> Cluster {
    let cluster = Cluster::new();
    cluster.postgres.restore(&format!(
        "insert into workflows (namespace, name, version) values ('default', 'job', 1);
         insert into versions (workflow_id, version, format, digest, definition, files, source, params, alerts, applied_by)
         values (1, 1, 2, '', '', '[]', '', '{{}}', '[]', 'test');
         insert into workers (id, name, incarnation, stream, offer, version, token_id, lease_ms, heard_ms)
         values ('w1', 'w1', 'w1', '{}', '{{\"slots\": 4}}', '', 1, 0, 0);
         alter table runs set (autovacuum_enabled = off);
         alter table tasks set (autovacuum_enabled = off);
         {rows}",
        StreamId(Default::default())
    ));
    cluster
}

/// The most rows of `runs` and `tasks` that `work` reads, before and after the planner has statistics.
fn rows_read_by(cluster: &Cluster, work: impl AsyncFn(Store)) -> usize {
    let query = |sql| cluster.postgres.query(sql);
    // A connection reports its counts at the latest as it ends.
    let until_alone = || {
        let others = "select count(*) from pg_stat_activity where datname = current_database() and pid <> pg_backend_pid()";
        until("the other connections to end", || query(others) == "0");
    };
    let read = ["select", "analyze"].map(|preparation| {
        query(preparation);
        until_alone();
        query("select pg_stat_reset()");
        block_on(async { work(Store::open(&cluster.postgres.url()).await.unwrap()).await });
        until_alone();
        let read = query(
            "select sum(seq_tup_read + (select sum(idx_tup_read) from pg_stat_user_indexes where relid = t.relid))
             from pg_stat_user_tables t where relname in ('runs', 'tasks')",
        );
        read.parse().unwrap()
    });
    read.into_iter().max().unwrap()
}

#[test]
fn ten_thousand_waiting_sensors_add_no_statement_and_no_row_to_a_small_run() {
    const SENSORS: usize = 10_000;
    let cluster = Cluster::new();
    let query = |sql: &str| cluster.postgres.query(sql);
    let proxy = Proxy::to(&cluster);
    let mut master = proxy.master(&cluster, 0);
    let _host = worker_of(&cluster, 0, "w1", "1");
    let sensor = "tasks: {feed: {run: 'echo no; exit 1', poll_every: 1d, timeout: 7d}}";
    cluster.start("wait", sensor).until_waiting("feed", "sensor");
    cluster.apply("chain", &workflow(chain(20, "true")));
    master.kill();
    // Copies of the real one's rows, in place of 10,000 processes.
    query(&format!(
        "with copies as (
            insert into runs (workflow_id, version, state, trigger, is_undated, date, scheduled_at, params, started_at, tally, revision)
            select workflow_id, version, state, trigger, is_undated, date, scheduled_at, params, started_at, tally, revision
            from runs, generate_series(2, {SENSORS}) returning id
         ), copied_tasks as (
            insert into tasks select (jsonb_populate_record(t, jsonb_build_object('run_id', id))).* from tasks t, copies
         )
         insert into attempts select (jsonb_populate_record(a, jsonb_build_object('run_id', id))).* from attempts a, copies"
    ));
    assert_eq!(query("select count(*) from tasks where awaits = 'sensor'"), SENSORS.to_string());

    let read = rows_read_by(&cluster, async |store| {
        assert_eq!(store.patrol(1000).await.unwrap().events, []);
    });
    assert!(read < 100, "a patrol reads {read} rows");

    query("select pg_stat_reset()");
    let mut master = proxy.master(&cluster, 0);
    cluster.trigger("chain").ends("succeeded");
    master.kill();
    let edges = proxy.commits_of(ENDED);
    assert_eq!(median(edges.iter().map(|edge| edge.statements).collect()), 8);
    let connections = "select count(*) from pg_stat_activity
             where datname = current_database() and application_name = 'remora'";
    until("its connections to end", || query(connections) == "0");
    let read = query(
        "select relname, seq_tup_read + (select sum(idx_tup_read) from pg_stat_user_indexes where relid = t.relid)
         from pg_stat_user_tables t where relname in ('runs', 'tasks', 'attempts')",
    );
    let counts = read.lines().map(|line| line.rsplit('|').next().unwrap().parse().unwrap());
    assert!(counts.into_iter().all(|rows: usize| (1..SENSORS).contains(&rows)), "{read}");
}

#[test]
fn admission_reads_only_the_active_runs_that_could_be_in_the_way() {
    // One day has a run for each of 1,000 minutes, and one for each of 1,000 regions.
    let cluster = cluster_with_rows(
        "insert into runs (workflow_id, version, state, trigger, overlap, date, scheduled_at, params)
         select 1, 1, state, trigger, case trigger when 'schedule' then overlap end, '2027-01-04',
            '2027-01-04T00:00Z'::timestamptz + minute * interval '1m', jsonb_build_object('region', region)
         from (
            select 'running', 'schedule', 'allow', n, 0 from generate_series(1, 1000) n
            union all select 'running', 'manual', null, 0, n from generate_series(1, 1000) n
            union all values ('queued', 'manual', null, 500, 0), ('queued', 'manual', null, 0, 500),
                ('queued', 'manual', null, 0, 5000), ('queued', 'schedule', 'allow', 1001, 0), ('queued', 'schedule', 'queue', 1002, 0)
         ) wanted (state, trigger, overlap, minute, region)",
    );
    let read = rows_read_by(&cluster, async |store| {
        for (run, obstacle) in
            [(2001, Some(SameTick(500))), (2002, Some(SameTick(1500))), (2003, None), (2004, None)]
        {
            assert_eq!(store.runs().obstacle(run).await.unwrap(), obstacle, "run {run}");
        }
        assert!(matches!(store.runs().obstacle(2005).await.unwrap(), Some(Overlap(_))));
    });
    assert!((5..500).contains(&read), "{read} rows");
}

#[test]
fn admission_reads_only_the_front_of_a_long_queue() {
    let cluster = cluster_with_rows(
        "update workflows set max_active_runs = 1;
         insert into backfills (workflow_id, first, last, max_active, plan, created_by) values (1, 'epoch', 'epoch', 1, '{}', 'test');
         insert into runs (workflow_id, version, trigger, is_undated, backfill, date, scheduled_at, params)
         select 1, 1, 'manual', true, case when n > 10000 then 1 end, 'epoch', 'epoch', '{}' from generate_series(1, 15000) n",
    );
    let read = rows_read_by(&cluster, async |store| {
        assert_eq!(store.runs().obstacle(9000).await.unwrap(), Some(MaxActiveRuns(vec![1])));
    });
    assert!((2000..2100).contains(&read), "{read} rows");
}

#[test]
fn a_fetch_reads_neither_the_tasks_of_skipped_runs_nor_the_runs_behind_the_front() {
    // Runs 1 and 2 have 2,000 queued tasks each, and the 2,000 runs behind them have one.
    let cluster = cluster_with_rows(&format!(
        "insert into runs (workflow_id, version, state, trigger, date, scheduled_at, params)
         select 1, 1, 'running', 'manual', 'epoch', 'epoch', '{{}}' from generate_series(1, 2002);
         insert into tasks (run_id, name, facts, state, since, route, rank)
         select id, n, '{{}}', 'queued', 'epoch', '{}', 0 from runs, generate_series(1, case when id > 2 then 1 else 2000 end) n;",
        json!({"namespace": "default", "plugin": "shell"})
    ));
    let assert_fetches = |except: &[RunId], runs: [RunId; 4]| {
        let read = rows_read_by(&cluster, async |store| {
            let mut writer = store.writer(Duration::ZERO, Arc::new(NoCipher));
            let mut batch = writer.batch().await.unwrap();
            let limits =
                FetchLimits { default: 16, per_slot: 1, by_queue: BTreeMap::new(), unwatched: 16 };
            let streams = [StreamId(Default::default())];
            let fetched = batch.dispatch_candidates(&streams, &limits, except).await.unwrap();
            assert_eq!(Vec::from_iter(fetched.queued.iter().map(|it| it.run)), runs);
        });
        assert!((4..100).contains(&read), "{read} rows without {except:?}");
    };
    assert_fetches(&[], [1; 4]);
    assert_fetches(&[1], [2; 4]);
    assert_fetches(&[1, 2, 4], [3, 5, 6, 7]);
    cluster.postgres.query(
        "insert into hold_reasons (message, run_id) values ('one', 1), ('five', 5); update timeline set phase = 'holding'",
    );
    assert_fetches(&[2], [3, 4, 6, 7]);
}

mod slow {
    #[test]
    #[ignore = "slow"]
    fn the_orders_of_workers_with_several_pages_of_attempts_all_follow_a_change() {
        super::change_what_idle_attempts_use(remora_store::ATTEMPTS_PER_READ + 10);
    }
}
