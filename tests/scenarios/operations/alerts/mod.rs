//! Alerts that lead to their cause: their contents, defaults, folding, silences and the cluster's own.

mod services;
mod tls;

use std::collections::BTreeSet;

use serde_json::{Value, json};

use crate::days::inbox::Inbox;
use crate::harness::{Cluster, eventually, until};

/// It fails unless it is triggered with `-p ok=true`.
const FLAKY: &str = "params: {ok: false}\ntasks: {t: {assert: params.ok}}";

fn connection(name: &str, with: &Value) -> String {
    format!("{{kind: connection, name: {name}, type: webhook, with: {with}}}\n---\n")
}

/// The connection `ops`, and a document of this kind that sends it everything.
pub fn routed_to(inbox: &Inbox, kind: &str) -> String {
    connection("ops", &json!({"url": format!("http://{}/hook", inbox.http)}))
        + &format!("{{kind: {kind}, alerts: ops}}")
}

fn with_public_url(mut cluster: Cluster) -> Cluster {
    cluster.master_flags.push(format!("--public-url={}", cluster.url(0)));
    cluster
}

/// Each alert's workflow or worker, event and delivery, oldest first.
fn listed(cluster: &Cluster) -> Vec<String> {
    let alerts = cluster.remora(&["alerts", "--json", "--limit=1000"]).json();
    let line = |it: &Value| {
        let about = it["workflow"].as_str().or(it["worker"].as_str()).unwrap_or_default();
        format!("{about} {} {}", it["event"], it["delivery"]).replace('"', "")
    };
    alerts.as_array().unwrap().iter().rev().map(line).collect()
}

#[track_caller]
fn until_listed(cluster: &Cluster, line: &str) {
    until(line, || listed(cluster).iter().any(|it| it == line));
}

fn mend(cluster: &Cluster, workflow: &str) {
    cluster.remora(&["trigger", workflow, "-p", "ok=true", "--wait"]).ok();
}

#[test]
fn a_namespaces_default_alert_has_the_link_the_task_the_owner_and_the_masked_log() {
    let (cluster, inbox) = (with_public_url(Cluster::new().with_secret_key()), Inbox::start());
    let _servers = (cluster.master(0), cluster.worker("w1"));
    cluster.set_secret("password", "hunter2-hunter2").ok();
    cluster.write("lost.yaml", "{kind: namespace, alerts: nobody}");
    cluster.remora(&["apply", "lost.yaml"]).fails(2, &["unknown connection"]);
    // The default also reaches a workflow that was applied before it.
    cluster.apply(
        "child",
        r#"alerts: []
tasks:
  part:
    for_each: [1, 2]
    env: {N: "{{ item }}"}
    secrets: {PASSWORD: password}
    run: 'seq 300000; echo "item $N cannot use $PASSWORD"; test $N = 1'"#,
    );
    cluster.apply("parent", "owner: data-team\ntasks: {call: {workflow: child}}");
    let routes = routed_to(&inbox, "namespace");
    assert!(cluster.apply("routes", &routes).contains("namespace defaults: created"));
    assert!(cluster.apply("routes", &routes).contains("namespace defaults: unchanged"));

    let run = cluster.trigger("parent");
    let post = inbox.post("failed");
    assert_eq!(post["url"], format!("{}/runs/{}", cluster.url(0), run.id));
    let fields = ["workflow", "task", "owner", "count"].map(|name| &post[name]);
    assert_eq!(json!(fields), json!(["parent", "call", "data-team", 1]));
    assert_eq!(post["reason"], run.task("call")["reason"]);
    let log = Vec::from_iter(post["log"].as_str().unwrap().lines());
    assert_eq!((log.len(), &log[8..]), (10, &["300000", "item 2 cannot use ***"][..]));

    // Neither another namespace nor a workflow with its own `alerts` takes the default.
    cluster.write("job.yaml", FLAKY);
    cluster.remora(&["apply", "job.yaml", "--namespace=sales"]).ok();
    assert_eq!(cluster.remora(&["trigger", "sales/job", "--wait"]).code, Some(1));
    cluster
        .start("own", &format!("alerts: {{connection: ops, events: stale}}\n{FLAKY}"))
        .ends("failed");

    let slow = cluster.start("slow", &super::GATED.replace("{run:", "{alert_after: 1s, run:"));
    let post = inbox.post("running_long");
    assert_eq!(post["message"], "work: it has not ended after 1s");
    cluster.marks.open("work");
    slow.ends("succeeded");
    until_listed(&cluster, "slow running_long sent");
    assert_eq!(listed(&cluster), ["parent failed sent", "slow running_long sent"]);
    cluster.doctor().has("alerts", "skipped", &["kind: cluster"]);
}

#[test]
fn a_hundred_failures_make_a_few_messages_and_a_dead_master_loses_none() {
    let (cluster, inbox) = (Cluster::new(), Inbox::start());
    let mut master = cluster.master(0);
    cluster.apply("routes", &routed_to(&inbox, "namespace"));
    cluster.start("job", FLAKY);
    assert_eq!(inbox.post("failed")["count"], 1);
    let days = ["--from=2025-01-01", "--to=2025-04-09"];
    let backfill = [&["backfill", "job", "--max-active=10", "--wait"][..], &days].concat();
    assert_eq!(cluster.remora(&backfill).code, Some(1));

    master.kill();
    // As if the pause before the next message had passed.
    cluster.postgres.query(
        "update alert_turns set pace = '{}', busy_until = now();
         update alerts set due_at = now() where due_at is not null",
    );
    let _master = cluster.master(0);
    until("all to be sent", || listed(&cluster) == ["job failed sent"; 100]);

    let posts = inbox.posts();
    let told = posts.iter().flat_map(|post| post["alerts"].as_array().unwrap());
    assert_eq!(BTreeSet::from_iter(told.map(|alert| alert["run"].as_i64())).len(), 100);
    assert!(posts.len() <= 8, "{} messages", posts.len());
    let largest = posts.iter().max_by_key(|post| post["count"].as_u64()).unwrap();
    let first = format!("--sent-with={}", largest["alerts"][0]["id"]);
    let together = cluster.remora(&["alerts", "--json", "--limit=100", &first]).json();
    assert_eq!(largest["count"], together.as_array().unwrap().len());
}

#[test]
fn a_silence_withholds_alerts_and_its_end_tells_of_what_is_still_wrong() {
    let (cluster, inbox) = (Cluster::new(), Inbox::start());
    let _master = cluster.master(0);
    cluster.apply("routes", &routed_to(&inbox, "namespace"));
    for name in ["before", "mended", "broken"] {
        cluster.apply(name, FLAKY);
    }
    let silence = |flags: &[&str]| {
        cluster.remora(&[&["alerts", "silence", "--reason=upgrade"], flags].concat())
    };
    silence(&["--for=31d"]).fails(2, &["30d"]);
    silence(&["--for=1h", "--workflow=typo"]).fails(2, &["typo"]);
    let outsider = cluster.token("outsider", "--role operator --namespace sales");
    silence(&["--for=1h", "--cluster", "--token", &outsider]).fails(2, &["needs the role"]);

    // None of these covers `before` now.
    let tomorrow = format!("--from={}", (chrono::Utc::now() + chrono::Days::new(1)).to_rfc3339());
    silence(&["--for=1h", &tomorrow]).ok();
    silence(&["--for=1h", "--token", &outsider]).ok();
    let of_broken = silence(&["--for=1h", "--workflow=broken", "--json"]).json()["id"].to_string();
    cluster.trigger("before");
    until_listed(&cluster, "before failed sent");

    let of_all = silence(&["--for=2h", "--json"]).json()["id"].to_string();
    cluster
        .remora(&["alerts", "unsilence", &of_all, "--token", &outsider])
        .fails(2, &["no silence"]);
    for name in ["mended", "broken"] {
        cluster.trigger(name);
        until_listed(&cluster, &format!("{name} failed silenced"));
    }
    mend(&cluster, "mended");
    until_listed(&cluster, "mended recovered silenced");
    // Whoever has heard of the failure hears of its end.
    mend(&cluster, "before");
    until_listed(&cluster, "before recovered sent");

    cluster.remora(&["alerts", "unsilence", &of_all]).ok();
    let taken_over = format!("withheld by silence {of_broken}");
    until(&taken_over, || cluster.remora(&["alerts"]).ok().contains(&taken_over));
    assert_eq!(inbox.posts().len(), 2);
    cluster.remora(&["alerts", "unsilence", &of_broken]).ok();
    until_listed(&cluster, "broken failed sent");
    let told = Vec::from_iter(inbox.posts().into_iter().map(|post| post["workflow"].clone()));
    assert_eq!(told, ["before", "before", "broken"]);
    assert!(cluster.remora(&["audit"]).ok().contains("silenced the workflow broken until"));
}

#[test]
fn the_cluster_tells_of_an_idle_worker_that_is_lost_and_of_its_return() {
    let (cluster, inbox) = (Cluster::new().impatient(), Inbox::start());
    let (_master, mut host) = (cluster.master(0), cluster.worker("w1"));
    cluster.write("routes.yaml", routed_to(&inbox, "cluster"));
    let operator = cluster.token("olga", "--role operator");
    cluster.remora(&["apply", "routes.yaml", "--token", &operator]).fails(2, &["only an admin"]);
    cluster.remora(&["apply", "routes.yaml"]).ok();

    host.kill_worker();
    let post = inbox.post("worker_lost");
    assert_eq!((&post["worker"], &post["workflow"]), (&json!("w1"), &Value::Null));
    cluster.start_worker(&mut host, &[]);
    assert_eq!(inbox.post("recovered")["message"], "worker w1 is back");

    cluster.remora(&["alerts", "silence", "--worker=w1", "--for=1h", "--reason=new disks"]).ok();
    host.kill_worker();
    until_listed(&cluster, "w1 worker_lost silenced");
    let before = inbox.posts().len();
    cluster.remora(&["alerts", "unsilence", "1"]).ok();
    let post = eventually("the withheld alert", || inbox.posts().get(before).cloned());
    assert_eq!(post["event"], "worker_lost");
}
