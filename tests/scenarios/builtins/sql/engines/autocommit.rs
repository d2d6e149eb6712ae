//! Engines with no transactions: a real ClickHouse, and MariaDB in place of Doris and StarRocks,
//! of which no package is to be had. It has their protocol, `SHOW PROCESSLIST` and `KILL QUERY`.

use std::fs;
use std::net::SocketAddr;

use serde_json::json;

use super::MariaDb;
use crate::builtins::sql::cut::Proxy;
use crate::builtins::sql::{PASSWORD, Server, connection, is_left_with_no_statement_running};
use crate::builtins::{Stage, assert_failed, outputs};
use crate::engines::server;
use crate::harness::{free_address, http, until};

trait Autocommit: Server {
    /// Follows the columns in `CREATE TABLE`.
    const STORAGE: &str;
    /// Adds a row to `t`, and fails.
    const PARTIAL_INSERT: &str;
    /// Takes some seconds, and fails if `:divisor` is 0.
    const SLOW: &str;
}

struct ClickHouse(server::Server);

impl ClickHouse {
    fn start(stage: &Stage, folder: &str) -> Self {
        let server = Self(server::Server::in_folder(&stage.cluster, "clickhouse", folder, &[]));
        server.admin("create database etl");
        server
    }
}

impl Server for ClickHouse {
    const ENGINE: &'static str = "clickhouse";
    const ENDLESS: &'static str = "select sum(sleep(0.2)) from system.numbers";
    const BUSY: &'static str = "select query_id from system.processes \
        where query like '%system.numbers%' and query_id like 'remora-%'";

    fn address(&self) -> SocketAddr {
        self.0.fact("/address").parse().unwrap()
    }

    fn admin(&self, sql: &str) -> String {
        let request = http().post(format!("http://{}", self.address())).body(sql.to_owned());
        let reply = request.send().unwrap();
        let (status, text) = (reply.status(), reply.text().unwrap());
        assert!(status.is_success(), "{text}");
        text.trim_end().to_owned()
    }

    fn end_session(&self, id: &str) {
        self.admin(&format!("kill query where query_id = '{id}'"));
    }
}

impl Autocommit for ClickHouse {
    const STORAGE: &'static str = "engine = MergeTree order by n";
    const PARTIAL_INSERT: &'static str = "set max_block_size = 1; set min_insert_block_size_rows = 1; \
        insert into t select 1000 + throwIf(number = 1) from system.numbers";
    const SLOW: &'static str = "select throwIf(sum(sleep(0.2)) = :divisor) as n from numbers(30) settings max_block_size = 1";
}

struct Doris(MariaDb);

impl Server for Doris {
    const ENGINE: &'static str = "doris";
    const ENDLESS: &'static str = MariaDb::ENDLESS;
    const BUSY: &'static str =
        "select id from information_schema.processlist where info like '/* remora-%benchmark%'";

    fn address(&self) -> SocketAddr {
        self.0.address()
    }

    fn admin(&self, sql: &str) -> String {
        self.0.admin(sql)
    }

    fn end_session(&self, id: &str) {
        self.0.end_session(id);
    }
}

impl Autocommit for Doris {
    const STORAGE: &'static str = "engine = MyISAM";
    const PARTIAL_INSERT: &'static str = "insert into t values (1000), ((select 1 union select 2))";
    const SLOW: &'static str = "select (select 1 union select :divisor + sleep(6)) as n";
}

#[test]
#[ignore = "needs ClickHouse: scripts/test --engines"]
fn clickhouse_takes_values_and_names_and_writes_nothing_twice() {
    let stage = Stage::new();
    let server = ClickHouse::start(&stage, "one");
    takes_values_and_names_and_writes_nothing_twice(&stage, &server);

    let reader = connection("reader", "clickhouse", server.address(), PASSWORD);
    let reader = reader.replace(r#""user":"etl""#, r#""user":"reader""#);
    let tasks = r#"
tasks:
  session:
    with:
      connection: reader
      script: |
        use system;
        select currentDatabase() as db, ['it\'s'] as list, toDate('2027-03-31') as day, count() as n
        from (select * from numbers limit 100000)
  late: {with: {script: "select number, throwIf(number = 3000000) from system.numbers"}}
  format: {with: {script: select 1 as n format JSON}}
  bytes: {with: {script: "select unhex('ff') as b"}}
  mutation: {with: {script: alter table t delete where 1}}
"#;
    let run = stage.run(&(reader + &server.workflow(tasks)), "failed");
    let row = json!({"db": "system", "list": r"['it\'s']", "day": "2027-03-31", "n": "100000"});
    assert_eq!(outputs(&run, "session"), row);
    assert_failed(&run, "late", "throwIf");
    assert_failed(&run, "format", "Syntax error");
    assert_failed(&run, "bytes", "the column b is not UTF-8");
    assert_failed(&run, "mutation", "no `mutations_sync`");
    refuses_a_balancer(&stage, &server, &ClickHouse::start(&stage, "two"));
}

#[test]
#[ignore = "needs ClickHouse: scripts/test --engines"]
fn clickhouse_is_left_with_no_statement_running() {
    let stage = Stage::new();
    let server = ClickHouse::start(&stage, "one");
    is_left_with_no_statement_running(&stage, &server);
    restarts_a_killed_write_only_if_it_is_idempotent(&stage, &server);
}

#[test]
#[ignore = "needs ClickHouse: scripts/test --engines"]
fn clickhouse_passes_the_conformance_suite() {
    let stage = Stage::new();
    conforms(&stage, &ClickHouse::start(&stage, "one"));
}

#[test]
#[ignore = "needs MariaDB: scripts/test --engines"]
fn a_stand_in_for_doris_takes_values_and_names_and_writes_nothing_twice() {
    let (stage, server) = (Stage::new(), Doris(MariaDb::start()));
    takes_values_and_names_and_writes_nothing_twice(&stage, &server);
    refuses_a_balancer(&stage, &server, &Doris(MariaDb::start()));
    let starrocks = connection("rocks", "starrocks", server.address(), PASSWORD);
    let task = "tasks: {a: {uses: sql, with: {connection: rocks, script: select 1 as n}}}";
    assert_eq!(outputs(&stage.run(&(starrocks + task), "succeeded"), "a"), json!({"n": "1"}));
}

#[test]
#[ignore = "needs MariaDB: scripts/test --engines"]
fn a_stand_in_for_doris_is_left_with_no_statement_running() {
    let (stage, server) = (Stage::new(), Doris(MariaDb::start()));
    is_left_with_no_statement_running(&stage, &server);
    restarts_a_killed_write_only_if_it_is_idempotent(&stage, &server);
}

#[test]
#[ignore = "needs MariaDB: scripts/test --engines"]
fn a_stand_in_for_doris_passes_the_conformance_suite() {
    conforms(&Stage::new(), &Doris(MariaDb::start()));
}

fn takes_values_and_names_and_writes_nothing_twice<S: Autocommit>(stage: &Stage, server: &S) {
    let out = stage.cluster.path("out");
    server.admin(&format!("create table etl.t (n int) {}", S::STORAGE));
    let tasks = r#"
params: {word: "it's \\ ${a} -- ; \"é\"\t\n:n"}
tasks:
  load:
    with:
      params: {word: "{{ params.word }}", day: 20270331, table: etl.Orders_20270331, n: -7, none: null}
      script: |
        create table Orders_:{day} (n int, word text) STORAGE;
        insert into :{table} values (:n, :word), (2, '');
        select word, 1-:n as eight, :none as nothing from `Orders_:{day}` where n = :n -- the end
  export:
    needs: load
    with: {script: "select n, word, null as z from Orders_20270331 order by n", export: {file: OUT/all.csv}}
  none: {with: {script: "select n, 1 as m from t where n < 0", export: {file: OUT/none.csv}}}
  typo: {retries: 1, with: {script: "insert into gone values (1)"}}
  later: {retries: 1, with: {script: "insert into t values (1); select * from gone"}}
  again: {retries: 1, with: {script: "insert into t values (10); select * from gone", idempotent: true}}
  partial: {retries: 1, with: {script: "PARTIAL"}}
  atomic: {with: {script: select 1, transaction: true}}
  refused: {with: {connection: mistyped, script: select 1}}
  absent: {with: {connection: nowhere, script: select 1}}
"#;
    let tasks = tasks.replace("STORAGE", S::STORAGE).replace("PARTIAL", S::PARTIAL_INSERT);
    let tasks = tasks.replace("OUT", out.to_str().unwrap());
    let mistyped = connection("mistyped", S::ENGINE, server.address(), "wr0ng-w0rd");
    let nowhere = connection("nowhere", S::ENGINE, free_address(), PASSWORD);
    let run = stage.run(&(mistyped + &nowhere + &server.workflow(&tasks)), "failed");

    let word = "it's \\ ${a} -- ; \"é\"\t\n:n";
    assert_eq!(outputs(&run, "load"), json!({"word": word, "eight": "8"}));
    assert_eq!(outputs(&run, "export"), json!({"rows": "2"}));
    let read = |name: &str| fs::read_to_string(out.join(name)).unwrap();
    let all = format!("n,word,z\n-7,\"{}\",\n2,\"\",\n", word.replace('"', "\"\""));
    assert_eq!((read("all.csv"), read("none.csv")), (all, "n,m\n".to_owned()));

    for (task, attempts) in [("typo", 2), ("later", 1), ("again", 2), ("partial", 1)] {
        assert_eq!(run.attempts(task, "state").len(), attempts, "{:#}", run.task(task));
    }
    assert_failed(&run, "later", "what statement 1 (line 1) did stays done");
    assert_failed(&run, "partial", "it may have done some or all of its work");
    assert_eq!(server.admin("select sum(n) from etl.t"), "1021");
    assert_failed(&run, "atomic", "`transaction: true` cannot hold");
    assert_failed(&run, "refused", "password");
    assert_failed(&run, "absent", "Connection refused");
    let shown = run.status().to_string() + &run.log("refused", 1) + &run.log("absent", 1);
    assert!(!shown.contains("w0rd"), "{shown}");

    let checkup = stage.cluster.doctor();
    checkup.has("connection", "ok w1 db", &[]);
    checkup.has("connection", "", &["mistyped", "password"]);
    checkup.has("connection", "", &["nowhere", "Connection refused"]);
}

fn refuses_a_balancer<S: Server>(stage: &Stage, one: &S, other: &S) {
    let balancer = Proxy::by_turns(vec![one.address(), other.address()]);
    let db = connection("balanced", S::ENGINE, balancer.address, PASSWORD);
    let task = "tasks: {a: {uses: sql, with: {connection: balanced, script: select 1}}}";
    assert_failed(&stage.run(&(db + task), "failed"), "a", "leads to several servers");
}

fn restarts_a_killed_write_only_if_it_is_idempotent<S: Autocommit>(stage: &Stage, server: &S) {
    let cluster = &stage.cluster;
    server.admin(&format!("create table etl.t (n int) {}", S::STORAGE));
    let mut host = cluster.host("writer");
    cluster.start_worker(&mut host, &["--label", "zone=writes"]);
    let mut start_and_kill = |is_idempotent: bool| {
        let with =
            json!({"script": format!("insert into t {}", S::ENDLESS), "idempotent": is_idempotent});
        let task = json!({"worker": {"zone": "writes"}, "retries": 1, "with": with});
        let run = cluster.start("job", &server.workflow(&format!("tasks: {{a: {task}}}")));
        let first = server.busy_session();
        host.kill_worker();
        cluster.start_worker(&mut host, &["--label", "zone=writes"]);
        (run, first)
    };

    let (run, _) = start_and_kill(false);
    run.ends("failed");
    assert_failed(&run, "a", "outcome unknown");
    assert_eq!((run.attempts("a", "state").len(), server.admin(S::BUSY)), (1, String::new()));

    let (run, first) = start_and_kill(true);
    until("a second attempt", || run.attempts("a", "state").len() == 2);
    assert!(server.busy_session().lines().all(|id| id != first));
    cluster.remora(&["cancel", &run.id]).ok();
    run.ends("cancelled");
    assert_eq!(server.admin(S::BUSY), "");
}

fn conforms<S: Autocommit>(stage: &Stage, server: &S) {
    let with = json!({"script": S::SLOW, "params": {"divisor": "{{ 0 if params.fail else 1 }}"}});
    let yaml =
        server.workflow(&format!("params: {{fail: false}}\ntasks: {{job: {{with: {with}}}}}"));
    let unreachable = connection("unreachable", S::ENGINE, free_address(), PASSWORD);
    let checks =
        ["find has nothing", "work that fails", "an engine that is down", "nothing is left"];
    stage.cluster.assert_conforms(&(unreachable + &yaml), &checks);
}
