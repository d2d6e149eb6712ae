//! Metrics, readiness and JSON logs.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use crate::harness::{Cluster, get, until};
use crate::hosts::{finish_work, start_work, told};

fn scrape(cluster: &Cluster) -> BTreeMap<String, f64> {
    let reply = get(&format!("{}/metrics", cluster.url(0)), Some(&cluster.admin_token)).unwrap();
    let text = reply.error_for_status().unwrap().text().unwrap();
    let samples = text.lines().filter_map(|line| line.strip_prefix("remora_")?.rsplit_once(' '));
    samples.map(|(name, value)| (name.to_owned(), value.parse().unwrap())).collect()
}

#[track_caller]
fn until_metrics(cluster: &Cluster, expected: &[(&str, f64)]) {
    for (name, value) in expected {
        until(&format!("{name} to be {value}"), || scrape(cluster)[*name] == *value);
    }
}

#[test]
fn requests_are_counted_by_their_pattern_also_when_they_are_refused() {
    let cluster = Cluster::new();
    let _master = cluster.master(0);
    let token = Some(&*cluster.admin_token);
    let asked = [("/api/v1/runs/7", token), ("/api/v1/runs/8", token), ("/api/v1/runs/7", None)];
    for (path, token) in asked.into_iter().chain([("/healthz/secret-name", token)]) {
        get(&format!("{}{path}", cluster.url(0)), token).unwrap();
    }
    let (metrics, labels) = (scrape(&cluster), r#"method="GET",route="/api/v1/runs/{run}""#);
    assert_eq!(metrics[&format!("http_requests_total{{{labels},status=\"404\"}}")], 2.0);
    assert_eq!(metrics[&format!("http_requests_total{{{labels},status=\"401\"}}")], 1.0);
    assert_eq!(metrics[&format!("http_request_seconds_count{{{labels}}}")], 3.0);
    assert_eq!(metrics["http_requests_in_flight"], 1.0);
    assert!(metrics.keys().any(|name| name.contains(r#"route="other""#)));
    assert!(metrics.keys().all(|name| !name.contains("secret-name")));
}

#[test]
fn metrics_and_logs_tell_of_a_queue_a_tick_and_a_recovery() {
    let mut cluster = Cluster::new();
    cluster.master_flags.push("--log-format=json".to_owned());
    let master = cluster.start_master(0, cluster.master_command(0).env("REMORA_LOG", ""));
    let ticked = cluster.schedule_once("ticked", "tasks: {one: {run: 'true'}}");
    until_metrics(
        &cluster,
        &[
            ("queued_tasks", 1.0),
            ("tick_lateness_seconds_count", 1.0),
            ("live_runs{state=\"running\"}", 1.0),
        ],
    );
    until("the queue to age", || scrape(&cluster)["queue_age_seconds"] > 1.0);

    let mut first = cluster.worker("w1");
    ticked.ends("succeeded");
    let (run, _) = start_work(&cluster, "");
    let _second = cluster.worker("w2");
    first.kill_worker();
    finish_work(&run, 2);

    until_metrics(
        &cluster,
        &[
            ("runs_ended_total{state=\"succeeded\"}", 2.0),
            ("attempts_ended_total{state=\"succeeded\"}", 2.0),
            ("attempts_ended_total{state=\"lost\"}", 1.0),
            ("dispatch_delay_seconds_count", 3.0),
            ("fences_total", 1.0),
            ("workers_lost_total", 1.0),
            ("workers{state=\"lost\"}", 1.0),
            ("unconfirmed_kills_total", 0.0),
            ("queued_tasks", 0.0),
            ("queue_age_seconds", 0.0),
            ("slots", 16.0),
        ],
    );
    assert!(scrape(&cluster)["dispatch_delay_seconds_sum"] > 1.0);

    let lines = Vec::from_iter(
        master.log().lines().map(|line| serde_json::from_str::<Value>(line).unwrap()),
    );
    let of_work = lines.iter().filter(|line| {
        line["run"] == run.id.parse::<i64>().unwrap()
            && line["workflow"] == "job"
            && line["task"] == "work"
    });
    let told =
        Vec::from_iter(of_work.map(|line| json!([line["attempt"], line["kind"], line["state"]])));
    for expected in
        [json!([1, "fenced", null]), json!([1, null, "lost"]), json!([2, null, "succeeded"])]
    {
        assert!(told.contains(&expected), "{told:?}");
    }
}

#[test]
fn an_unconfirmed_kill_is_counted_and_stays_in_sight_until_it_is_fenced() {
    let cluster = Cluster::new().impatient();
    let _master = cluster.master(0);
    let mut host = cluster.worker("w1");
    let (run, _) = start_work(&cluster, "if_unreachable: fail");
    host.sshd = None;
    host.kill_worker();

    told(&run, "work", "unconfirmed_kill");
    until_metrics(&cluster, &[("unconfirmed_kills_total", 1.0), ("open_unconfirmed_kills", 1.0)]);
    host.start_sshd();
    until_metrics(&cluster, &[("open_unconfirmed_kills", 0.0), ("fences_total", 1.0)]);
}

#[test]
fn without_its_database_a_master_is_alive_not_ready_and_still_scraped() {
    let mut cluster = Cluster::with_own_server(1);
    let _master = cluster.master(0);
    let status =
        |url: &str, path: &str, token| get(&format!("{url}/{path}"), token).unwrap().status();
    let url = &cluster.url(0);
    until("it to be ready", || status(url, "readyz", None) == 200);
    until_metrics(&cluster, &[("database_up", 1.0), ("database_errors_total", 0.0)]);

    cluster.postgres.crash();
    until("it not to be ready", || status(url, "readyz", None) == 503);
    assert_eq!(status(url, "healthz", None), 200);
    until("an error to be counted", || scrape(&cluster)["database_errors_total"] > 0.0);
    assert_eq!(scrape(&cluster)["database_up"], 0.0);
    assert_eq!(status(url, "metrics", Some("remora_guess")), 503);

    cluster.postgres.start();
    until("it to be ready again", || status(url, "readyz", None) == 200);
}
