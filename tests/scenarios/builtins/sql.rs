//! The stories that hold on several servers are functions of a `Server`.

pub mod cut;
mod engines;
mod files;

use std::net::SocketAddr;

use serde_json::json;

use self::cut::{Cut, Proxy};
use super::{Stage, assert_failed, assert_invalid, outputs};
use crate::harness::{Cluster, Run, eventually, free_address, until};

const PASSWORD: &str = "p@ss w0rd/%";

/// A server with a database `etl`, which an ordinary user `etl` may use with `PASSWORD`.
trait Server {
    const ENGINE: &str;
    /// Runs for an hour, and does not notice that its client is gone.
    const ENDLESS: &str;
    /// Lists the IDs of the sessions that are running `ENDLESS`.
    const BUSY: &str;

    fn address(&self) -> SocketAddr;
    /// Runs SQL as the administrator, and returns the values on one line each.
    fn admin(&self, sql: &str) -> String;
    fn end_session(&self, id: &str);

    /// A workflow whose tasks use the connection `db`, which leads here.
    fn workflow(&self, rest: &str) -> String {
        let db = connection("db", Self::ENGINE, self.address(), PASSWORD);
        format!("{db}defaults: {{uses: sql, with: {{connection: db}}}}\n{rest}")
    }

    #[track_caller]
    fn busy_session(&self) -> String {
        eventually("the statement to run", || {
            Some(self.admin(Self::BUSY)).filter(|id| !id.is_empty())
        })
    }
}

fn connection(name: &str, engine: &str, address: SocketAddr, password: &str) -> String {
    let with = json!({
        "engine": engine,
        "host": address.ip(),
        "port": address.port(),
        "database": "etl",
        "user": "etl",
        "password": password,
    });
    format!("kind: connection\nname: {name}\ntype: sql\nwith: {with}\n---\n")
}

/// A second database on the cluster's own server.
struct Postgres<'a>(&'a Stage);

impl<'a> Postgres<'a> {
    fn on(stage: &'a Stage) -> Self {
        let server = Self(stage);
        server.admin(&format!("create role etl login password '{PASSWORD}'"));
        server.admin("create database etl owner etl");
        let rules = "host all etl all scram-sha-256\nhost all remora all trust\n";
        std::fs::write(server.admin("show hba_file"), rules).unwrap();
        server.admin("select pg_reload_conf()");
        server
    }
}

impl Server for Postgres<'_> {
    const ENGINE: &'static str = "postgres";
    const ENDLESS: &'static str = "select pg_sleep(3600)";
    const BUSY: &'static str = "select pid from pg_stat_activity where wait_event = 'PgSleep'";

    fn address(&self) -> SocketAddr {
        self.0.cluster.postgres.address
    }

    fn admin(&self, sql: &str) -> String {
        self.0.cluster.postgres.query(sql)
    }

    fn end_session(&self, id: &str) {
        self.admin(&format!("select pg_terminate_backend({id})"));
    }
}

#[test]
fn postgres_binds_values_and_returns_any_type_as_text() {
    let stage = Stage::on(Cluster::with_own_server(1));
    let columns = "1.10 as price, true as yes, null as nothing, '\\x00ff'::bytea as bytes, \
                   '2027-03-31 12:00+02'::timestamptz as at, array[1, 2] as list, \
                   '{\"a\": 1}'::jsonb as doc, 'sad'::mood as mood, interval '1 day' as span, \
                   pg_sleep(0) as void, (null, null, 1, null)::t as whole, 1 + 1";
    let tasks = r#"
params: {word: "it's; -- :day é", day: 2027-03-31}
tasks:
  load:
    with:
      params: {word: "{{ params.word }}", day: "{{ params.day }}", n: 007, none: "{{ none }}"}
      script: |
        create type mood as enum ('sad');
        create domain short as varchar(3);
        create table t (word text, day date, n int, code short);
        do $$ begin perform ';'; end $$;
        insert into t values (:word, :day, :n, :none);
        select * from t where day = :day limit :n; -- the end
  plain: {needs: load, with: {script: "select COLUMNS from generate_series(1, 100000)"}}
  bound: {needs: load, with: {script: "select COLUMNS where :a", params: {a: true}}}
  empty: {with: {script: "select 1 as a; select 2 as a where false"}}
  ddl:
    with:
      params: {word: "{{ params.word }}\\", day: "{{ params.day }}", suffix: "{{ params.day | replace('-', '') }}", n: 5}
      script: |
        create table Days (day date, word text default :word) partition by list (day);
        create table Days_:{suffix} partition of days for values in (:day);
        insert into days (day) values (:day);
        create table copy as select word from days_20270331 where word <> :n;
        select * from copy
  name: {with: {script: "drop table t_:{day}", params: {day: "{{ params.day }}"}}}
  vacuum: {needs: load, with: {script: "vacuum t; analyze t", transaction: false}}
  long: {needs: load, with: {script: "insert into t (code) values (:a)", params: {a: four}}}
  late: {with: {script: "select 1 / (9999 - n) as a from generate_series(1, 9999) n"}}
  deferred:
    with:
      script: |
        create table once (n int unique deferrable initially deferred);
        insert into once values (1), (1)
"#;
    let tasks = tasks.replace("COLUMNS", &columns.replace('\\', "\\\\").replace('"', "\\\""));
    let run = stage.run(&Postgres::on(&stage).workflow(&tasks), "failed");

    let loaded = json!({"word": "it's; -- :day é", "day": "2027-03-31", "n": "7"});
    assert_eq!(outputs(&run, "load"), loaded);
    let texts = json!({
        "price": "1.10", "yes": "true", "bytes": "\\x00ff", "at": "2027-03-31 10:00:00+00",
        "list": "{1,2}", "doc": "{\"a\": 1}", "mood": "sad", "span": "1 day",
        "void": "", "whole": "(,,1,)",
    });
    assert_eq!(outputs(&run, "plain"), texts);
    assert_eq!(outputs(&run, "bound"), texts);
    assert!(run.log("plain", 1).contains("\"?column?\" is not an output"));
    assert_eq!([outputs(&run, "empty"), outputs(&run, "vacuum")], [json!({}), json!({})]);
    assert_eq!(outputs(&run, "ddl"), json!({"word": "it's; -- :day é\\"}));
    assert_failed(&run, "name", "`params.day` goes into the name t_:{day}");
    assert_failed(&run, "long", "value too long");
    assert_failed(&run, "late", "division by zero");
    assert_failed(&run, "deferred", "COMMIT: duplicate key");
}

#[test]
fn postgres_commits_all_or_nothing_and_names_the_cause() {
    let stage = Stage::on(Cluster::with_own_server(1));
    commits_all_or_nothing_and_names_the_cause(&stage, &Postgres::on(&stage));
}

#[test]
fn postgres_is_left_with_no_statement_running() {
    let stage = Stage::on(Cluster::with_own_server(1));
    is_left_with_no_statement_running(&stage, &Postgres::on(&stage));
}

#[test]
fn postgres_gives_each_use_of_a_parameter_its_own_type() {
    let stage = Stage::on(Cluster::with_own_server(1));
    let tasks = r#"
x-params: &params {at: "2027-01-04 10:30:00", code: "007"}
tasks:
  casts:
    with:
      params: *params
      script: select :at::date as day, :at::timestamp as moment, :code::int as number, :code::text as label
  columns:
    with:
      params: *params
      script: |
        create table t (day date, moment timestamp, number int, label text);
        insert into t values (:at, :at, :code, :code);
        select * from t where (day = :at or :at is null) and moment = :at and label = :code
  grouped:
    with:
      params: *params
      transaction: false
      script: |
        select :at::date + n as day, cast(:at as timestamp) + n * interval '1h' as moment,
            :code + n as number, :code::text as label
        from (values (0)) v (n)
        group by :at::date + n, cast(:at as timestamp) + n * interval '1h', :code + n
"#;
    let run = stage.run(&Postgres::on(&stage).workflow(tasks), "succeeded");
    let row = json!({"day": "2027-01-04", "moment": "2027-01-04 10:30:00", "number": "7", "label": "007"});
    for task in ["casts", "columns", "grouped"] {
        assert_eq!(outputs(&run, task), row, "{task}");
    }
}

/// Starts a task that has a retry, and reaches its server through `proxy`.
fn start_through<'a, S: Server>(stage: &'a Stage, proxy: &Proxy, with: &str) -> Run<'a> {
    let db = connection("cut", S::ENGINE, proxy.address, PASSWORD);
    let db = db.replace("with: {", "with: {tls: disable, ");
    let task = format!("{{uses: sql, retries: 1, with: {{connection: cut, {with}}}}}");
    stage.cluster.start("cut", &format!("{db}tasks: {{a: {task}}}"))
}

fn count_rows<S: Server>(stage: &Stage, server: &S) -> serde_json::Value {
    let count = "tasks: {a: {with: {script: select count(*) as n from t}}}";
    outputs(&stage.run(&server.workflow(count), "succeeded"), "a")["n"].take()
}

const CREATE: &str = "tasks: {a: {with: {script: create table t (n int)}}}";

#[test]
fn postgres_is_asked_what_became_of_a_commit_so_that_nothing_is_inserted_twice() {
    let stage = Stage::on(Cluster::with_own_server(1));
    let server = Postgres::on(&stage);
    let proxy = Proxy::to(server.address());
    stage.run(&server.workflow(CREATE), "succeeded");

    for (cut, with, attempts) in [
        (Cut::Reply, "script: insert into t values (1)", &["succeeded"][..]),
        (Cut::Request, "script: insert into t values (2)", &["failed", "succeeded"]),
        (Cut::Reply, "script: 'begin; insert into t values (3); commit;'", &["succeeded"]),
        (Cut::Reply, "script: 'insert into t values (4); commit; select 1'", &["failed"]),
        (Cut::Reply, "script: 'commit; select 1', idempotent: true", &["failed", "succeeded"]),
        (Cut::Request, "script: insert into t values (5), transaction: false", &["succeeded"]),
    ] {
        proxy.cut_next(cut);
        let run = start_through::<Postgres>(&stage, &proxy, with);
        run.ends(attempts[attempts.len() - 1]);
        assert_eq!(run.attempts("a", "state"), attempts, "{cut:?} {with}");
        assert!(run.log("a", 1).contains("COMMIT got no answer"), "{cut:?} {with}");
    }
    assert_eq!(count_rows(&stage, &server), "5");
}

#[test]
fn a_commit_that_postgres_may_have_forgotten_in_a_crash_is_an_unknown_outcome() {
    let stage = Stage::on(Cluster::with_own_server(1));
    let server = Postgres::on(&stage);
    let proxy = Proxy::to(server.address());
    stage.run(&server.workflow(CREATE), "succeeded");
    proxy.cut_next(Cut::ReplyAndClose);
    let run = start_through::<Postgres>(&stage, &proxy, "script: insert into t values (1)");
    until("the commit", || proxy.is_closed());

    // The death of one of its processes has the server recover as from any crash.
    let writer = "select pid from pg_stat_activity where backend_type = 'walwriter'";
    let writer = rustix::process::Pid::from_raw(server.admin(writer).parse().unwrap()).unwrap();
    rustix::process::kill_process(writer, rustix::process::Signal::KILL).unwrap();
    until("the server to notice", || rustix::process::test_kill_process(writer).is_err());
    proxy.reopen();

    run.ends("failed");
    assert_failed(&run, "a", "outcome unknown: COMMIT may or may not have happened");
    assert_eq!((run.attempts("a", "state").len(), count_rows(&stage, &server)), (1, json!("1")));
}

#[test]
fn a_task_that_is_killed_or_times_out_during_its_commit_is_not_repeated() {
    let stage = Stage::on(Cluster::with_own_server(1));
    let (cluster, server) = (&stage.cluster, Postgres::on(&stage));
    let slow_commits = "
tasks:
  a:
    with:
      script: |
        create table t (n int);
        create function nap() returns trigger language plpgsql
          as $$ begin perform pg_sleep(3600); return null; end $$;
        create constraint trigger nap after insert on t initially deferred
          for each row execute function nap()";
    stage.run(&server.workflow(slow_commits), "succeeded");
    let insert = |keys: &str| {
        let task = format!("{{with: {{script: insert into t values (1)}}, retries: 1, {keys}}}");
        cluster.start("job", &server.workflow(&format!("tasks: {{a: {task}}}")))
    };

    let mut doomed = cluster.host("doomed");
    cluster.start_worker(&mut doomed, &["--label", "zone=db"]);
    let killed = insert("worker: {zone: db}");
    server.busy_session();
    doomed.kill_worker();
    cluster.start_worker(&mut doomed, &["--label", "zone=db"]);

    for run in [killed, insert("timeout: 5s")] {
        run.ends("failed");
        assert_failed(&run, "a", "outcome unknown");
        assert_eq!(run.attempts("a", "state").len(), 1);
    }
}

#[test]
fn a_task_whose_host_is_declared_dead_restarts_only_if_it_is_idempotent() {
    let stage = Stage::on(Cluster::with_own_server(1).impatient());
    let (cluster, server) = (&stage.cluster, Postgres::on(&stage));
    let mut doomed = cluster.host("doomed");
    cluster.start_worker(&mut doomed, &["--label", "zone=db"]);
    let task = |is_idempotent: bool| {
        let with = json!({"script": Postgres::ENDLESS, "idempotent": is_idempotent});
        json!({"with": with, "worker": {"zone": "db"}, "retries": 1})
    };
    let tasks = json!({"once": task(false), "again": task(true)});
    let run = cluster.start("job", &server.workflow(&format!("tasks: {tasks}")));
    until("both statements to run", || server.admin(Postgres::BUSY).lines().count() == 2);

    doomed.sshd = None;
    doomed.kill_worker();
    let mut spare = cluster.host("spare");
    cluster.start_worker(&mut spare, &["--label", "zone=db"]);
    ["once", "again"].iter().for_each(|task| drop(run.until_waiting(task, "host")));
    cluster.remora(&["workers", "declare-dead", "doomed"]).ok();

    until("a restart", || run.attempts("again", "state") == ["lost", "running"]);
    until("a failure", || run.task("once")["state"] == "failed");
    assert_failed(&run, "once", "outcome unknown: its host was lost");
    assert_eq!(run.attempts("once", "state"), ["failed"]);
    cluster.remora(&["cancel", &run.id]).ok();
    run.ends("cancelled");
    assert_eq!(server.admin(Postgres::BUSY), "");
}

#[test]
fn a_task_needs_a_connection() {
    assert_invalid("{uses: sql, with: {script: select 1}}", "give a `connection`");
}

fn commits_all_or_nothing_and_names_the_cause<S: Server>(stage: &Stage, server: &S) {
    let tasks = r#"
tasks:
  create: {with: {script: "create table t (n int)"}}
  undone: {needs: create, with: {script: "insert into t values (1);\nselect * from gone"}}
  kept:
    needs: create
    with: {script: "insert into t values (20); select * from gone", transaction: false}
  open: {needs: create, with: {script: "begin; insert into t values (300)", transaction: false}}
  wide: {needs: create, with: {script: "insert into t values (4000); select repeat('x', 300000) as a"}}
  quoted: {with: {script: "select ':a'", params: {a: 1}}}
  refused: {with: {connection: mistyped, script: select 1}}
  absent: {with: {connection: nowhere, script: select 1}}
"#;
    let mistyped = connection("mistyped", S::ENGINE, server.address(), "wr0ng-w0rd");
    let nowhere = connection("nowhere", S::ENGINE, free_address(), PASSWORD);
    let run = stage.run(&(mistyped + &nowhere + &server.workflow(tasks)), "failed");

    assert_failed(&run, "undone", "statement 2 (line 2)");
    assert_failed(&run, "wide", "256 KiB");
    assert_failed(&run, "quoted", "outside any quotes");
    assert_failed(&run, "refused", "SQLSTATE 28");
    assert_failed(&run, "absent", "Connection refused");
    let shown = run.status().to_string() + &run.log("refused", 1) + &run.log("absent", 1);
    assert!(!shown.contains("w0rd"), "{shown}");
    let sum = "tasks: {sum: {with: {script: select sum(n) as n from t}}}";
    assert_eq!(outputs(&stage.run(&server.workflow(sum), "succeeded"), "sum"), json!({"n": "320"}));
}

fn is_left_with_no_statement_running<S: Server>(stage: &Stage, server: &S) {
    let cluster = &stage.cluster;
    let start = |keys: &str| -> Run {
        let tasks = format!("tasks: {{a: {{with: {{script: \"{}\"}}, {keys}}}}}", S::ENDLESS);
        cluster.start("job", &server.workflow(&tasks))
    };

    let run = start("");
    server.end_session(&server.busy_session());
    run.ends("failed");
    until("the session to end", || server.admin(S::BUSY).is_empty());

    let run = start("timeout: 3s");
    run.ends("failed");
    assert_eq!(server.admin(S::BUSY), "");

    let mut doomed = cluster.host("doomed");
    cluster.start_worker(&mut doomed, &["--label", "zone=db"]);
    let run = start("worker: {zone: db}");
    let first = server.busy_session();
    let mut spare = cluster.host("spare");
    cluster.start_worker(&mut spare, &["--label", "zone=db"]);
    doomed.kill_worker();
    until("a second attempt", || run.attempts("a", "state").len() == 2);
    assert!(server.busy_session().lines().all(|id| id != first));

    cluster.remora(&["cancel", &run.id]).ok();
    run.ends("cancelled");
    assert_eq!(run.attempts("a", "state"), ["lost", "cancelled"]);
    assert_eq!(server.admin(S::BUSY), "");
}

mod slow {
    use super::*;

    #[test]
    #[ignore = "slow"]
    fn the_plugin_passes_the_conformance_suite() {
        let stage = Stage::on(Cluster::with_own_server(1));
        let yaml = Postgres::on(&stage).workflow(
            r#"
params: {fail: false}
tasks:
  job:
    with:
      script: select 1 / :divisor::integer as one from pg_sleep(2)
      params: {divisor: "{{ 0 if params.fail else 1 }}"}"#,
        );
        stage.cluster.assert_conforms(&yaml, &["find has nothing", "nothing is left running"]);
    }
}
