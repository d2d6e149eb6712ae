//! Taking schedules over from another scheduler, and handing them back.

use std::fs;

use chrono::{DateTime, Days, SecondsFormat, TimeDelta, Timelike, Utc};
use serde_json::{Value, json};

use super::assert_has;
use crate::harness::{Cluster, until};
use crate::manual::HowTo;

/// A daily schedule whose last tick was about 12 hours ago, so that none comes during a test.
fn daily() -> (String, DateTime<Utc>) {
    let last = Utc::now() - TimeDelta::hours(12);
    let last = last.date_naive().and_hms_opt(last.hour(), 30, 0).unwrap().and_utc();
    (format!("30 {} * * *", last.hour()), last)
}

fn text(time: DateTime<Utc>) -> String {
    time.to_rfc3339_opts(SecondsFormat::Secs, true)
}

/// Writes `estate/` as an import would. Each task adds its workflow and its date to `ran`.
fn write_estate(cluster: &Cluster, cron: &str, workflows: &[(&str, Value, &str, &str)]) {
    let mut originals = String::new();
    for (name, is_on, keys, waits) in workflows {
        let needs = Vec::from_iter(waits.lines().filter_map(|line| line.trim().split(':').next()));
        let file = cluster.path(&format!("estate/{name}.yaml"));
        fs::create_dir_all(file.parent().unwrap()).unwrap();
        let work = format!(
            "{{needs: {needs:?}, env: {{DAY: '{{{{ run.date }}}}'}}, run: 'echo {name} $DAY >> {}'}}",
            cluster.path("ran").display()
        );
        fs::write(file, format!("starts_disabled: true\n{keys}\ntasks:\n{waits}  work: {work}\n"))
            .unwrap();
        if keys.contains("schedule") {
            let schedule = json!({"quartz": {"expression": format!("0 {}?", &cron[..cron.len() - 1]), "timezone": "UTC"}});
            let original = json!({"name": name, "is_on": is_on, "schedule": schedule});
            originals += &format!("{}\n", json!({"workflow": name, "original": original}));
        }
    }
    cluster.write("estate/ORIGINALS.jsonl", originals);
}

fn ran(cluster: &Cluster) -> Vec<String> {
    let text = fs::read_to_string(cluster.path("ran")).unwrap_or_default();
    text.lines().map(str::to_owned).collect()
}

#[test]
fn move_an_estate() {
    let cluster = Cluster::new();
    let _servers = (cluster.master(0), cluster.worker("w1"));
    let (cron, last) = daily();
    let date = |days_ago| (last - Days::new(days_ago)).date_naive().to_string();
    let schedule = format!("schedule: {{cron: '{cron}', catchup: none}}");
    // With a plain `enable`, this one would run all those days again.
    let catching_up = format!("schedule: {{cron: '{cron}', catchup: all, start: {}}}", date(9));
    let waits = "  today: {wait_for: orders}
  yesterday: {wait_for: {workflow: orders, date: \"{{ run.date | shift('-1d') }}\"}}
  rates: {wait_for: finance/rates}\n";
    write_estate(
        &cluster,
        &cron,
        &[
            ("finance/rates", json!(true), &format!("{schedule}\nshared_with: [sales]"), ""),
            ("sales/legacy", json!(false), &schedule, ""),
            ("sales/orders", json!(true), &catching_up, ""),
            ("sales/report", json!(true), &schedule, waits),
        ],
    );
    let mut page = HowTo::open("move-an-estate", &cluster)
        .replacing("2027-03-01T01:20:00Z", &text(last - TimeDelta::hours(1)))
        .replacing("2027-02-26", &date(3))
        .replacing("--date 2027-03-01", &format!("--date {}", date(0)));

    page.follow_until("Take over");
    assert_eq!(cluster.runs("sales/orders").len(), 0);
    page.follow_until("Bridge to what has not moved");
    let report = cluster.run(&cluster.runs("sales/report")[0]["id"].to_string());
    until("both waits for orders end", || {
        ["today", "yesterday"].iter().all(|task| report.task(task)["state"] == "succeeded")
    });
    report.until_waiting("rates", "upstream");
    page.follow_to_the_end();

    assert_eq!(
        ran(&cluster),
        [format!("sales/orders {}", date(0)), format!("sales/report {}", date(0))]
    );
    let back = cluster.remora(&["workflows", "hand-back", "estate", "--namespace=sales", "--json"]);
    let back: Value = serde_json::from_str(&back.ok()).unwrap();
    assert_eq!(back[0]["first_tick_left"], text(last + Days::new(1)));
    assert_eq!(back[0]["live_runs"], json!([]));

    // `finance` was applied, and has gone on in the old scheduler.
    let all = cluster.remora(&["workflows", "hand-back", "estate"]).ok();
    assert!(all.contains("sales/orders") && !all.contains("finance"), "{all}");
}

#[test]
fn a_hand_back_names_a_date_that_a_follower_has_missed() {
    let cluster = Cluster::new();
    let _servers = (cluster.master(0), cluster.worker("w1"));
    let (cron, last) = daily();
    let schedule = format!("schedule: {{cron: '{cron}'}}");
    write_estate(
        &cluster,
        &cron,
        &[("feed", json!(true), &schedule, ""), ("follower", Value::Null, "after: [feed]", "")],
    );
    cluster.remora(&["apply", "estate"]).ok();
    cluster.remora(&["workflows", "enable", "follower"]).ok();
    cluster.remora(&["workflows", "disable", "follower"]).ok();
    cluster.remora(&["workflows", "enable", "feed", &format!("--from={}", text(last))]).ok();
    let words = format!("follower has run on neither side for {}", last.date_naive());
    until("the date is named", || {
        cluster.remora(&["workflows", "hand-back", "estate"]).stderr.contains(&words)
    });
}

#[test]
fn a_tick_queues_behind_the_late_runs_of_a_take_over() {
    let cluster = Cluster::new();
    let _master = cluster.master(0);
    cluster.apply(
        "held",
        "starts_disabled: true\nschedule: {cron: '* * * * * ?', overlap: skip}\ntasks: {ask: {approval: go on}}",
    );
    let from = format!("--from={}", text(Utc::now() - TimeDelta::seconds(2)));
    cluster.remora(&["workflows", "enable", "held", &from]).ok();
    let late = cluster.runs("held").len();
    until("a later tick gets a run", || cluster.runs("held").len() > late);
}

#[test]
fn each_date_runs_on_one_side_however_often_it_is_taken_over() {
    let cluster = Cluster::new();
    let _servers = (cluster.master(0), cluster.worker("w1"));
    let (cron, last) = daily();
    let date = |days_ago| (last - Days::new(days_ago)).date_naive().to_string();
    let skipping = format!("schedule: {{cron: '{cron}', catchup: none, overlap: skip}}");
    write_estate(
        &cluster,
        &cron,
        &[
            ("feed", Value::Null, &skipping, "  first: {assert: true}\n"),
            ("follower", Value::Null, "after: [feed]", ""),
            ("held", Value::Null, &skipping, "  ask: {approval: go on}\n"),
        ],
    );
    let (at, since) =
        (format!("--at={}", text(last - Days::new(1))), format!("--succeeded-since={}", date(4)));
    let take_over =
        |flags: &[&str]| cluster.remora(&[&["workflows", "take-over", "estate"], flags].concat());
    take_over(&[&at]).fails(2, &["could not tell whether these were on: feed"]);
    take_over(&[&at, "--assume-on"]).fails(2, &["wait for runs of feed", "--succeeded-since"]);
    take_over(&["--at=2027-03-01T10:20"]).fails(2, &["with its offset"]);
    take_over(&["--at=2099-03-01T10:20Z"]).fails(2, &["still to come"]);
    let flags = [&at, &since, "--assume-on"];
    cluster.remora(&["apply", "estate/feed.yaml", "estate/follower.yaml"]).ok();
    take_over(&flags).fails(2, &["there is no workflow held"]);
    cluster.remora(&["apply", "estate"]).ok();
    assert_has(&take_over(&[&flags[..], &["--dry-run"]].concat()).ok(), &["feed      3         2"]);
    assert_eq!(cluster.runs("feed").len(), 0);

    take_over(&flags).ok();
    assert_eq!(take_over(&flags).ok().matches("was enabled already").count(), 3);
    until("the late ticks and their followers run", || ran(&cluster).len() == 4);
    let of =
        |name: &str| Vec::from_iter(ran(&cluster).into_iter().filter(|it| it.starts_with(name)));
    assert_eq!(of("feed"), [format!("feed {}", date(1)), format!("feed {}", date(0))]);

    let back = cluster.remora(&["workflows", "hand-back", "estate"]);
    assert_eq!(back.code, Some(1));
    assert_has(&back.stderr, &["runs are live"]);
    let record = |date: &str, flags: &[&str]| {
        cluster.remora(&[&["workflows", "record", "--date", date], flags].concat())
    };
    assert_eq!(record(&date(1), &["held"]).code, Some(1));
    // The follower has stayed on, for the runs that were live.
    let again = take_over(&flags).ok();
    assert_has(&again, &["feed      0         0"]);
    assert_eq!(again.matches("was enabled already").count(), 1);
    let backfill = ["backfill", "feed", "--from", &date(4), "--to", &date(0)];
    assert_has(&cluster.remora(&backfill).stderr, &["made 0 runs"]);

    record(&date(6), &["feed", "--start-followers"]).ok();
    until("the follower runs", || ran(&cluster).contains(&format!("follower {}", date(6))));
    assert_eq!((of("feed").len(), of("follower").len()), (2, 3));
    record("2025-01-01T00:00:01Z", &["feed"]).fails(2, &["has no tick at"]);

    // A recorded run is a run like any other.
    let recorded = cluster.runs("feed").last().unwrap()["id"].to_string();
    let status = cluster.run(&recorded).ends("succeeded");
    assert_eq!(
        (&status["date"], &status["reason"]),
        (&json!(date(6)), &json!("it ran in another scheduler"))
    );
    for (repair, count) in
        [(&["retry", "--only=work"][..], 3), (&["retry", "--from=first"], 4), (&["restart"], 5)]
    {
        cluster.remora(&[repair, &[&recorded]].concat()).ok();
        until("it runs here", || of("feed").len() == count);
        cluster.run(&recorded).ends("succeeded");
    }

    cluster.apply(
        "later",
        &format!("starts_disabled: true\n{skipping}\ntasks: {{t: {{assert: true}}}}"),
    );
    let from = format!("--from={}", text(last + Days::new(3)));
    let enabled = cluster.remora(&["workflows", "enable", "later", &from]).ok();
    assert_has(&enabled, &[&format!("with 0 late runs, next tick {}", text(last + Days::new(3)))]);
    cluster.remora(&["workflows", "disable", "later"]).ok();
    cluster
        .remora(&["workflows", "enable", "later", "--from=2020-01-01T00:00Z"])
        .fails(2, &["more than 1000 ticks"]);
}
