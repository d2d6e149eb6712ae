//! The report's counts, its size, and users' text in it.

use serde_json::{Value, json};

use super::{assert_has, import, try_import, written};
use crate::harness::scratch;

const FLAGS: [&str; 2] = ["--format=user", "--timezone=UTC"];

#[test]
fn the_report_opens_with_counts_by_cause_and_stays_short() {
    let entries =
        |count: usize, line: &dyn Fn(usize) -> String| String::from_iter((0..count).map(line));
    let crontab = entries(60, &|n| format!("@daily /srv/fine{n}\n"))
        + &entries(50, &|n| format!("{} * * * * /srv/broken{n}\n", 60 + n))
        + &entries(40, &|n| format!("MAILTO=team{n}@example.com\n@daily /srv/mailed{n}\n"));
    let home = scratch();
    import(home.path(), "crontab", &crontab, &FLAGS);

    let report = written(home.path(), "REPORT.md");
    let opening = report.split("\nWorkflows: ").next().unwrap();
    assert_has(
        opening,
        &[
            "| Workflows | 60 | 40 | 50 |\n| Tasks | 100 | 0 | 50 |",
            "| To rewrite | 50 | 50 | its schedule cannot be read |",
            "| Different | 40 | 0 | output goes to the task's log, and not to … |",
        ],
    );
    assert_has(&report, &["- And 30 more of the kind", " and 80 more: any worker"]);
    assert!(report.lines().count() < 80, "{report}");

    let printed =
        try_import(home.path(), "crontab", &crontab, &[FLAGS[0], FLAGS[1], "--json"]).ok();
    let printed: Value = serde_json::from_str(&printed).unwrap();
    assert_eq!(
        printed["counts"]["workflows"],
        json!({"carried_over": 60, "different": 40, "to_rewrite": 50})
    );
    assert_eq!(printed["workflows"][0], "fine0");
    let first = json!({
        "topic": "not_carried", "workflow": "broken0", "task": "job", "cause": "its schedule cannot be read",
        "message": "its schedule cannot be read: `60` is no minute for cron",
    });
    assert_eq!(printed["notes"][0], first);
    let notes = written(home.path(), "NOTES.jsonl");
    let notes =
        Value::from_iter(notes.lines().map(|line| serde_json::from_str::<Value>(line).unwrap()));
    assert_eq!(notes, printed["notes"]);
}

#[test]
fn a_users_text_is_no_markup() {
    let crontab =
        "MAILTO=<b>|*x*\n@daily /a\n@daily /_b_\nMAILTO=`<img src=x>[a](b)\u{1b}\n@daily /c\n";
    let home = scratch();
    import(home.path(), "crontab", crontab, &FLAGS);
    let report = written(home.path(), "REPORT.md");
    assert_has(&report, &["not to `<b>|*x*`: see", r"not to \`\`\<img src=x>\[a](b) \`: see"]);
    for row in report.lines().filter(|line| line.starts_with('|')) {
        assert_eq!(row.replace("\\|", "").matches('|').count(), 5, "{row}");
    }
}
