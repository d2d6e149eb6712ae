//! `remora import compare`.

use std::fs;
use std::path::Path;

use serde_json::{Value, json};

use super::export::{Edit, shell, workflow};
use super::{assert_has, import, written};
use crate::harness::{Outcome, remora, scratch};

fn compare(home: &Path, flags: &[&str]) -> Outcome {
    Outcome::of(remora(home).args(["import", "compare", "out"]).args(flags))
}

#[track_caller]
fn edit(home: &Path, file: &str, old: &str, new: &str) {
    let text = written(home, file);
    assert_has(&text, &[old]);
    fs::write(home.join("out").join(file), text.replace(old, new)).unwrap();
}

/// A folder with one workflow, `flow`, and what it is said to have been.
fn write_pair(home: &Path, original: Value, schedule: &str) {
    let line = json!({"workflow": "flow", "original": {"name": "flow", "is_on": true, "schedule": original}});
    fs::create_dir_all(home.join("out")).unwrap();
    fs::write(home.join("out/ORIGINALS.jsonl"), format!("\u{feff}{line}\r\n")).unwrap();
    let flow = format!("schedule: {schedule}\ntasks: {{t: {{run: 'true'}}}}\n");
    fs::write(home.join("out/flow.yaml"), flow).unwrap();
}

#[test]
fn an_edit_that_moves_any_tick_of_the_coming_year_is_found() {
    const AFTER: &str = "--after=2027-01-04";
    let home = scratch();
    let home = home.path();
    import(
        home,
        "crontab",
        "*/5 * * * 1-5 /poll\n30 0 * * * /load\n",
        &["--timezone=Europe/Berlin"],
    );
    let shown = compare(home, &[AFTER]).ok();
    let row = "load      2027-01-05T00:30:00+01:00  2027-01-05  2027-01-05T00:30:00+01:00  2027-01-05  same";
    assert_has(&shown, &[row, "2 schedules: 2 the same"]);

    for (file, old, new, sign) in [
        ("poll.yaml", "* 1-5", "* 1-6", "2027-01-09T00:00:00+01:00"),
        ("poll.yaml", "*/5 *", "*/5 0-22", "2027-01-04T23:00:00+01:00"),
        ("load.yaml", "Europe/Berlin", "Africa/Lagos", "2027-03-29T00:30:00+01:00"),
        ("load.yaml", "catchup:", "exclude: [2027-12-24]\n  catchup:", "2027-12-24"),
        ("load.yaml", "catchup:", "end: 2027-06-30\n  catchup:", "no tick"),
        // The same instants, which then stand for the day before.
        (
            "load.yaml",
            "30 0 * * *\"\n  timezone: Europe/Berlin",
            "30 23 * * *\"\n  timezone: Europe/London",
            "2027-01-04  DIFFERS",
        ),
        ("load.yaml", "name: load", "name: other", "add `renamed_from`"),
    ] {
        edit(home, file, old, new);
        let outcome = compare(home, &[AFTER, "--allow-clock-changes"]);
        assert_eq!(outcome.code, Some(1), "{new}: {}", outcome.stderr);
        assert_has(&outcome.stdout, &[sign, "1 the same"]);
        edit(home, file, new, old);
    }
    edit(home, "load.yaml", "name: load", "name: other\nrenamed_from: load");
    assert_eq!(compare(home, &["--workflow=other"]).ok().matches(" same").count(), 11);
    compare(home, &["--workflow=load"]).fails(2, &["no workflow load"]);
    fs::remove_file(home.join("out/ORIGINALS.jsonl")).unwrap();
    compare(home, &[]).fails(2, &["has no ORIGINALS.jsonl"]);
}

#[test]
fn what_differs_only_as_the_clocks_change_is_in_the_report_and_can_be_allowed() {
    let night = json!({"crontab": "0 30 2 * * ? *", "timezoneId": "Europe/Berlin"});
    let export =
        json!([workflow(1, "night", vec![shell(1, "t", "true")], &[]).with_schedule(night)]);
    for (kind, input, sign) in [
        ("dolphinscheduler", export.to_string(), "2027-03-29T02:30:00+02:00"),
        (
            "crontab",
            "0 */2 * * * /night\n30 2 * * * /other\n".to_owned(),
            "2027-03-28T04:00:00+02:00",
        ),
    ] {
        let home = scratch();
        import(home.path(), kind, &input, &["--timezone=Europe/Berlin"]);
        assert_has(&written(home.path(), "REPORT.md"), &["- night: its ticks differ in the hour"]);
        let outcome = compare(home.path(), &["--after=2027-01-04"]);
        assert_eq!(outcome.code, Some(1));
        assert_has(
            &outcome.stdout,
            &[sign, "2027-03-28T03:00:00+02:00", "2027-10-31", "1 different only"],
        );
        compare(home.path(), &["--after=2027-01-04", "--allow-clock-changes"]).ok();
    }
}

/// The ticks are what `CronExpression.getTimeAfter` of Quartz 2.3.2 gave.
#[test]
fn the_original_side_of_dolphinscheduler_is_what_quartz_computes() {
    let home = scratch();
    for (expression, timezone, after, ticks) in [
        ("0 30 2 * * ?", "Europe/Berlin", "03-27T00:00", ["03-27T01:30", "03-29T00:30"]),
        ("0 30 2 * * ?", "Europe/Berlin", "10-30T12:00", ["10-31T01:30", "11-01T01:30"]),
        ("0 30 * * * ?", "Europe/Berlin", "10-30T23:00", ["10-30T23:30", "10-31T01:30"]),
        ("0 0 0 ? * MON-FRI/2", "UTC", "03-01T00:00", ["03-02T00:00", "03-03T00:00"]),
        ("0 0 0 ? * 2-6/2", "UTC", "03-01T00:00", ["03-03T00:00", "03-05T00:00"]),
        ("0 0 0 31W * ?", "UTC", "04-01T00:00", ["04-30T00:00", "05-31T00:00"]),
        ("0 0 0 L-3W * ?", "UTC", "02-01T00:00", ["02-25T00:00", "03-29T00:00"]),
        ("0 0 0 ? * 6#3", "UTC", "03-01T00:00", ["03-19T00:00", "04-16T00:00"]),
        ("0 0 0 ? * 6L", "UTC", "03-01T00:00", ["03-26T00:00", "04-30T00:00"]),
        ("0 5/0 22-2/3 * * ? 2027", "GMT+8", "03-01T00:00", ["03-01T14:05", "03-01T17:05"]),
    ] {
        write_pair(
            home.path(),
            json!({"quartz": {"expression": expression, "timezone": timezone}}),
            "'@yearly'",
        );
        let outcome =
            compare(home.path(), &["--json", "--count=2", &format!("--after=2027-{after}")]);
        let compared: Value = serde_json::from_str(&outcome.stdout).unwrap();
        let found = [0, 1].map(|n| compared[0]["original"][n]["at"].clone());
        assert_eq!(found, ticks.map(|tick| json!(format!("2027-{tick}:00Z"))), "{expression}");
        assert_eq!((outcome.code, &compared[0]["result"]), (Some(1), &json!("differs")));
    }
}

#[test]
fn a_dags_listed_ticks_are_compared_with_the_ds_that_its_file_gives() {
    let home = scratch();
    let home = home.path();
    let tick = |day: u32| json!({"at": format!("2027-03-{day:02}T02:30:00Z"), "date": format!("2027-03-{:02}", day - 1)});
    let listed = |last: u32| {
        let ticks = Value::from_iter((2..=last).map(tick));
        let stretch = json!({"after": "2027-03-01T12:00:00Z", "ticks": ticks});
        json!({"listed": {"summary": "30 2 * * *", "stretches": [stretch]}})
    };
    let schedule = "'30 2 * * *'\nx-ds: \"{{ run.date | shift('-1d') }}\"";
    write_pair(home, listed(21), schedule);
    assert_has(&compare(home, &[]).ok(), &["2027-03-02T02:30:00+00:00  2027-03-01  same"]);
    fs::rename(home.join("out/ORIGINALS.jsonl"), home.join("newer.jsonl")).unwrap();
    edit(home, "flow.yaml", "-1d", "-2d");
    let outcome = compare(home, &["--originals=newer.jsonl"]);
    assert_eq!(outcome.code, Some(1));
    assert_has(&outcome.stdout, &["2027-02-28  DIFFERS"]);

    // A short list is that of a DAG with an `end_date`.
    write_pair(home, listed(5), "'30 2 * * *'");
    assert_eq!(compare(home, &[]).code, Some(1));
    write_pair(home, listed(5), "{cron: '30 2 * * *', end: 2027-03-05}");
    compare(home, &[]).ok();
}
