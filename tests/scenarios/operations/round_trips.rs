//! The round trips and the statements that a task costs.

use serde_json::json;

use super::costs::{chain, median, workflow};
use super::proxy::{ASSIGNED, Commit, ENDED, Proxy};
use super::worker_of;
use crate::harness::{Cluster, free_address, until};

/// The round trips and the statements of the usual one among these commits.
fn usual_cost(commits: &[Commit]) -> (usize, usize) {
    let usual = |count: fn(&Commit) -> usize| median(commits.iter().map(count).collect());
    (usual(|it| it.round_trips), usual(|it| it.statements))
}

#[test]
fn an_edge_is_one_commit_in_two_round_trips() {
    let cluster = Cluster::new();
    let proxy = Proxy::to(&cluster);
    let _master = proxy.master(&cluster, 0);
    let _host = worker_of(&cluster, 0, "w1", "1");
    // BEGIN, the writer's lock, the run's lock and the fetch; then the run, the tasks, the attempts and COMMIT.
    for (run, statements) in [("true", 8), ("echo hello", 9)] {
        proxy.forget_commits();
        cluster.start("chain", &workflow(chain(20, run))).ends("succeeded");

        let edges = proxy.commits_of(ENDED);
        assert_eq!(edges.len(), 20);
        assert!(edges[..19].iter().all(|edge| edge.bound.contains(ASSIGNED)));
        assert_eq!(usual_cost(&edges), (2, statements), "{run}");
        let reads = edges.iter().map(|edge| edge.reads_before.unwrap());
        assert_eq!(median(reads.collect()), 0, "the orders need no read");
    }
}

#[test]
fn connections_and_secrets_add_no_round_trip_to_an_edge() {
    let cluster = Cluster::new().with_secret_key();
    let proxy = Proxy::to(&cluster);
    let _master = proxy.master(&cluster, 0);
    let _host = worker_of(&cluster, 0, "w1", "1");
    cluster.set_secret("own", "of the task").ok();
    cluster.set_secret("password", "of the connection").ok();
    let with = json!({"engine": "postgres", "host": "127.0.0.1", "database": "shop", "user": "etl", "password": {"secret": "password"}});
    let connection = json!({"kind": "connection", "name": "db", "type": "sql", "with": with});
    cluster.write("db.yaml", connection.to_string());
    cluster.remora(&["apply", "db.yaml"]).ok();
    let check = r#"test "$OWN, $DB_PASSWORD" = "of the task, of the connection""#;
    let tasks = chain(20, check).map(|(name, mut task)| {
        (task["secrets"], task["connections"]) = (json!({"OWN": "own"}), json!({"DB": "db"}));
        (name, task)
    });
    cluster.start("chain", &workflow(tasks)).ends("succeeded");

    // Three reads for the next task's orders go with the commit.
    let edges = proxy.commits_of(ENDED);
    assert_eq!(usual_cost(&edges), (2, 11));
    assert_eq!(median(edges.iter().map(|edge| edge.reads_before.unwrap()).collect()), 0);
}

#[test]
fn tasks_that_end_together_share_the_statements_of_one() {
    let cluster = Cluster::new();
    let proxy = Proxy::to(&cluster);
    let _master = proxy.master(&cluster, 0);
    let _host = worker_of(&cluster, 0, "w1", "4");
    let tasks = (0..60).map(|n| (format!("t{n}"), json!({"run": "true"})));
    cluster.start("wide", &workflow(tasks)).ends("succeeded");

    let commits = proxy.commits_of(ENDED);
    assert_eq!(usual_cost(&commits), (2, 8));
    assert_eq!(commits.iter().map(|it| it.bound.matches(ENDED).count()).sum::<usize>(), 60);
}

#[test]
fn a_try_of_an_http_sensor_is_written_once_as_it_begins() {
    let cluster = Cluster::new();
    let proxy = Proxy::to(&cluster);
    let _master = proxy.master(&cluster, 0);
    let _host = worker_of(&cluster, 0, "w1", "1");
    let with = json!({"url": format!("http://{}/", free_address())});
    let sensor = json!({"uses": "http", "poll_every": "100ms", "with": with});
    let _run = cluster.start("wait", &workflow([("ready".to_owned(), sensor)].into_iter()));
    until("the third try", || !proxy.commits_of(r#""tries":3"#).is_empty());

    let begun = proxy.commits_of(ASSIGNED);
    for number in [r#""tries":1"#, r#""tries":2"#] {
        assert_eq!(begun.iter().filter(|it| it.bound.contains(number)).count(), 1, "{number}");
    }
}

/// A pipeline's arguments are quoted if they are short, and bound if they are long.
#[test]
fn what_a_task_gives_stays_text_in_a_pipeline() {
    const TEXT: &str = r#"'); drop table runs; -- \' \\" $$ {NULL,} é"#;
    let cluster = Cluster::new();
    let _master = cluster.master(0);
    let _host = worker_of(&cluster, 0, "w1", "2");
    let script = r#"echo "$TEXT"; echo "text=$TEXT" >> "$REMORA_OUTPUT""#;
    for times in [1, 1000] {
        let task = json!({"run": script, "env": {"TEXT": TEXT.repeat(times)}});
        let run = cluster.start("text", &workflow([("say".to_owned(), task)].into_iter()));
        run.ends("succeeded");
        assert_eq!(run.task("say")["outputs"]["text"], TEXT.repeat(times));
        until("the log", || run.log("say", 1).trim_end() == TEXT.repeat(times));
    }
}
