//! What must hold for any input to the parsers that Remora has of its own. A target panics if it
//! does not. The tests try seeded mutations of `seeds/`, and `scripts/fuzz` searches by coverage.
//!
//! This crate is internal to Remora. Only `remora-plugin-sdk` is a public Rust API.

mod catalog;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;

use catalog::CATALOG;
use chrono::DateTime;
use remora_core::Timestamp;
use remora_core::schedule::{Cron, parse_end, parse_time};
use remora_core::secret::Mask;
use remora_core::workflow::{
    Context, Parsed, Source, Workflow, parse, parse_outputs, write_outputs,
};
use remora_core::zone::Tz;
use remora_import::dolphinscheduler::{self, Export};
use remora_import::{Import, crontab};
use serde_json::json;

pub type Target = fn(&str);

pub const TARGETS: [(&str, Target); 9] = [
    ("workflow", workflow),
    ("template", template),
    ("cron", cron),
    ("time", time),
    ("outputs", outputs),
    ("mask", mask),
    ("crontab", crontab),
    ("export", export),
    ("script", script),
];

const NOW: Timestamp = DateTime::from_timestamp(1_800_000_000, 0).unwrap();

fn read(text: &str) -> Parsed {
    parse(&Source { path: "fuzz.yaml".into(), text: text.into() }, &CATALOG)
}

/// Problems point into the file, and a valid workflow can be stored and filled.
fn workflow(text: &str) {
    let parsed = read(text);
    assert!(parsed.has_errors() || !parsed.documents.is_empty());
    assert!(parsed.problems.iter().all(|it| text.get(it.span.start..it.span.end).is_some()));
    for (workflow, _) in parsed.workflows().filter(|_| !parsed.has_errors()) {
        let stored = serde_json::to_string(workflow).unwrap();
        assert!(serde_json::from_str::<Workflow>(&stored).unwrap() == *workflow, "{stored}");
        let outputs = parse_outputs(b"rows=42\nlist=[1, 2]").unwrap();
        for (name, task) in workflow.tasks() {
            _ = task.fill(&Context {
                calendar: workflow.calendar.as_ref(),
                item: None,
                workflow: &workflow.name,
                task: name,
                run_id: 7,
                date: NOW.date_naive(),
                scheduled_at: NOW.with_timezone(&lord_howe()),
                params: &workflow.params,
                outputs: task.reads.iter().map(|name| (&**name, &outputs)).collect(),
                states: BTreeMap::new(),
                vars: &workflow.vars.names.iter().map(|it| (it.clone(), "42".into())).collect(),
                cipher: &remora_core::secret::sealed::NoCipher,
            });
        }
    }
}

fn template(text: &str) {
    let tasks = json!({"a": {"run": "x"}, "b": {"needs": "a", "run": "x", "env": {"V": text}}});
    workflow(&json!({"params": {"n": 5, "list": [1, "b"]}, "tasks": tasks}).to_string());
}

/// Ticks only go forward, and an expression reads the same once it is stored.
fn cron(text: &str) {
    let Ok(cron) = text.parse::<Cron>() else { return };
    let stored: Cron = cron.to_string().parse().unwrap();
    let mut after = NOW;
    for _ in 0..3 {
        let Some(tick) = cron.next_after(after, lord_howe()) else { return };
        assert!(tick > after && stored.next_after(after, lord_howe()) == Some(tick));
        after = tick;
    }
}

fn time(text: &str) {
    _ = parse_time(text, lord_howe());
    if let (Ok(start), Ok(end)) = (parse_time(text, lord_howe()), parse_end(text, lord_howe())) {
        assert!(start <= end);
    }
}

/// Masking writes outputs back, and must not change them otherwise.
/// Its clocks change by half an hour.
fn lord_howe() -> Tz {
    "Australia/Lord_Howe".parse().unwrap()
}

fn outputs(text: &str) {
    if let Ok(outputs) = parse_outputs(text.as_bytes()) {
        assert_eq!(parse_outputs(write_outputs(&outputs).as_bytes()), Ok(outputs));
    }
}

/// The first line is a secret. It is hidden in the rest, wherever that is cut in two.
fn mask(text: &str) {
    let Some((secret, log)) = text.split_once('\n') else { return };
    let mask = Mask::new(&[secret.to_owned()]);
    let whole = mask.text(log);
    let secret = secret.trim();
    assert!(secret.is_empty() || secret.contains('*') || !whole.contains(secret));

    let (mut stream, (first, second)) = (mask.stream(), log.as_bytes().split_at(log.len() / 2));
    assert_eq!(
        [stream.push(first), stream.push(second), stream.finish()].concat(),
        whole.as_bytes()
    );
}

fn crontab(text: &str) {
    let options = crontab::Options {
        format: None,
        is_installed: false,
        daemon: None,
        timezone: None,
        now: NOW,
    };
    crontab::import(text, &options, &CATALOG).iter().for_each(assert_valid);
}

fn export(text: &str) {
    let options = dolphinscheduler::Options {
        params: BTreeMap::new(),
        timezone: None,
        release: None,
        now: NOW,
    };
    let import =
        Export::read(text).and_then(|it| dolphinscheduler::import(vec![it], &options, &CATALOG));
    import.iter().for_each(assert_valid);
}

/// The text in each place of an export that has a grammar of its own.
fn script(text: &str) {
    let params = json!({
        "rawScript": text, "sql": text, "type": "MYSQL", "datasource": 1, "sqlType": "1",
        "localParams": [{"prop": "rows", "direct": "OUT", "type": "VARCHAR", "value": ""}],
    });
    let tasks = (1..).zip(["SHELL", "PYTHON", "SQL"]).map(|(code, kind)| {
        json!({"code": code, "name": kind, "taskType": kind, "flag": "YES", "taskParams": params})
    });
    let day = text.lines().next().unwrap_or_default();
    let globals = json!([{"prop": "day", "direct": "IN", "type": "VARCHAR", "value": day}]);
    let workflow = json!({
        "processDefinition": {"code": 9, "name": day, "globalParams": globals.to_string()},
        "processTaskRelationList": [{"preTaskCode": 1, "postTaskCode": 2}, {"preTaskCode": 2, "postTaskCode": 3}],
        "taskDefinitionList": Vec::from_iter(tasks),
    });
    Export::read(&workflow.to_string()).unwrap();
    export(&workflow.to_string());
}

fn assert_valid(import: &Import) {
    for (_, text) in import.files.iter().filter(|(path, _)| path.ends_with(".yaml")) {
        let parsed = read(text);
        assert!(!parsed.has_errors(), "{text}\n{:?}", parsed.problems);
    }
}
