//! The `trino` plugin, on a real Trino. That takes long to start, so one story has all the parts.

mod sign_in;
mod statements;
mod stopping;

use std::panic::{AssertUnwindSafe, catch_unwind};

use serde_json::{Value, json};

use super::server::Server;
use super::{assert_reason, connection, ends};
use crate::builtins::sql::cut::Proxy;
use crate::harness::{Cluster, Process, Run, free_address, http, until};

struct Rig {
    trino: Server,
    _master: Process,
    cluster: Cluster,
}

impl Rig {
    /// Has a master, and the connection `lake` to the schema `memory.default`.
    fn new() -> Self {
        let mut cluster = Cluster::new().with_secret_key();
        let trino = Server::start(&cluster, "trino");
        cluster.worker_env.push(("KRB5_CONFIG".into(), trino.fact("/krb5_conf").into()));
        let rig = Self { trino, _master: cluster.master(0), cluster };
        rig.connect("lake", rig.trino.ready["plain"].clone());
        rig
    }

    fn connect(&self, name: &str, mut with: Value) {
        (with["catalog"], with["schema"]) = ("memory".into(), "default".into());
        self.cluster.apply(name, &connection(name, "trino", &with));
    }

    /// Starts a workflow whose one task is `job`. `task` has its keys, less `uses`.
    fn start(&self, name: &str, mut task: Value) -> Run<'_> {
        task["uses"] = "trino".into();
        task["with"].as_object_mut().unwrap().entry("connection").or_insert("lake".into());
        self.cluster.start(name, &json!({"tasks": {"job": task}}).to_string())
    }

    /// The outputs of a task that must succeed.
    #[track_caller]
    fn outputs(&self, name: &str, with: Value) -> Value {
        let run = self.start(name, json!({"with": with}));
        ends(&run, "succeeded");
        run.task("job")["outputs"].take()
    }

    #[track_caller]
    fn rows_in(&self, table: &str) -> Value {
        let script = format!("select count(*) as n from {table}");
        self.outputs("count", json!({"script": script}))["n"].take()
    }

    /// A query for one row, once [`open`](Self::open) has been called. Without a table, Trino would
    /// call the function while it plans, where a cancel does not interrupt it.
    fn gate(&self, name: &str) -> String {
        let path = self.cluster.marks.dir.join(name);
        format!("select gate('{}') as n from system.runtime.nodes", path.display())
    }

    fn open(&self, gate: &str) {
        self.cluster.marks.open(gate);
    }

    /// `enter` and `leave`, as often and in the order that queries did so.
    fn events_at(&self, gate: &str) -> Vec<String> {
        let lines = self.cluster.marks.lines(&format!("{gate}.events"));
        lines.iter().map(|line| line.split(' ').next().unwrap().to_owned()).collect()
    }

    #[track_caller]
    fn until_at(&self, gate: &str) {
        until("a query to reach its gate", || !self.events_at(gate).is_empty());
    }

    /// Trino's own record of the queries of a run's first attempt.
    fn queries_of(&self, run: &Run) -> Vec<Value> {
        let source =
            format!("remora-{}", run.attempts("job", "submission_key")[0].as_str().unwrap());
        let request = http().get(format!("{}/v1/query", self.trino.fact("/plain/url")));
        let all: Vec<Value> = request.header("X-Trino-User", "etl").send().unwrap().json().unwrap();
        all.into_iter().filter(|query| query["session"]["source"] == source).collect()
    }
}

#[test]
#[ignore = "needs Trino: scripts/test --engines"]
fn scripts_run_and_none_is_repeated_or_runs_on_after_a_stop() {
    let rig = Rig::new();
    let host = rig.cluster.worker("w1");
    // The parts share nothing but the servers, so one start shows all that fail.
    let passes = |part: fn(&Rig)| catch_unwind(AssertUnwindSafe(|| part(&rig))).is_ok();
    let passed = [
        statements::values_names_and_the_session_reach_trino,
        statements::a_failure_is_retried_unless_that_would_repeat_a_change,
        sign_in::each_way_works_and_a_wrong_one_says_why,
        stopping::a_cancel_and_a_timeout_end_the_query,
        the_plugin_passes_the_conformance_suite,
    ]
    .map(passes);
    stopping::a_lost_workers_queries_end_before_any_restart(&rig, host);
    assert_eq!(passed, [true; 5]);
}

#[test]
#[ignore = "needs Trino: scripts/test --engines"]
fn a_gateway_to_two_clusters_is_refused() {
    let rig = Rig::new();
    let other = Server::in_folder(&rig.cluster, "trino", "other", &[]);
    let _host = rig.cluster.worker("w1");
    let address = |it: &Server| it.fact("/plain/url").replace("http://", "").parse().unwrap();
    let gateway = Proxy::by_turns(vec![address(&rig.trino), address(&other)]);
    rig.connect("lake", json!({"url": format!("http://{}", gateway.address), "user": "etl"}));
    let run = rig.start("job", json!({"with": {"script": "select 1"}}));
    ends(&run, "failed");
    assert_reason(&run, "job", "leads to several clusters");
}

fn the_plugin_passes_the_conformance_suite(rig: &Rig) {
    let unreachable = json!({"url": format!("http://{}", free_address()), "user": "etl"});
    let script = "select pause(8) / if(:fail, 0, 1) as one from system.runtime.nodes";
    let params = json!({"fail": "{{ params.fail }}"});
    let with = json!({"connection": "lake", "script": script, "params": params});
    let tasks = json!({"job": {"uses": "trino", "with": with}});
    let documents = [
        connection("lake", "trino", &rig.trino.ready["plain"]),
        connection("unreachable", "trino", &unreachable),
        json!({"params": {"fail": false}, "tasks": tasks}).to_string(),
    ];
    let checks = [
        "work that fails",
        "find has nothing",
        "an engine that is down",
        "an unknown ID",
        "cancel ends the application",
        "cancel spares other applications",
        "a killed submit",
    ];
    rig.cluster.assert_conforms(&documents.join("---\n"), &checks);
}
