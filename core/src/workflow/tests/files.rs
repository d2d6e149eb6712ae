//! Files that are right, however they were saved.

use std::time::Duration;

use super::*;

fn with<'a>(
    workflow: &'a Workflow,
    task: &str,
) -> &'a crate::workflow::SmallMap<serde_json::Value> {
    &workflow.task(task).unwrap().inputs.with
}

#[test]
fn every_documented_example_is_valid() {
    assert!(documented_examples().map(workflow).count() >= 3);
}

#[test]
fn the_full_example_is_read_as_written() {
    let text = documented_examples().next().unwrap();
    let flow = workflow(text);
    assert_eq!(
        (flow.name.as_str(), flow.timezone()),
        ("nightly-sales", crate::zone::Tz::named("Europe/Berlin"))
    );
    assert_eq!(flow.files, ["jobs"]);
    assert_eq!(flow.tasks().map(|(name, _)| name).collect::<Vec<_>>(), ["extract", "aggregate"]);
    assert_eq!(flow.dependents("extract"), ["aggregate"]);

    let (extract, aggregate) = (flow.task("extract").unwrap(), flow.task("aggregate").unwrap());
    assert_eq!((extract.uses.as_str(), extract.retries, aggregate.retries), ("shell", 2, 1));
    assert_eq!(extract.timeout, Some(Duration::from_secs(3600)));
    assert_eq!((extract.kill_grace, extract.max_worker_losses), (Duration::from_secs(10), 3));
    assert_eq!(aggregate.connection.as_deref(), Some("hadoop"));
    assert!(!aggregate.inputs.with.contains_key("connection"));
    assert_eq!(aggregate.reads, ["extract"]);
    assert_eq!(aggregate.worker["zone"], "hadoop");

    let Document::Connection { connection, .. } = &parsed(text).documents[1] else { panic!() };
    assert_eq!(
        connection.with,
        json!({"resource_managers": ["http://rm1:8088", "http://rm2:8088"], "user": "etl"})
    );
}

#[test]
fn a_file_saved_on_windows_is_the_same_workflow() {
    for text in documented_examples() {
        assert_eq!(workflow(&format!("\u{feff}{}", text.replace('\n', "\r\n"))), workflow(text));
    }
}

#[test]
fn json_is_the_same_workflow() {
    let json =
        "{\n\t\"tasks\":{\n\t\t\"a\": {\"run\":\"x \\u00e9\\/\\r\\ny\", \"retries\":2}\n\t}\n}";
    assert_eq!(
        workflow(r#"{"tasks": {"a": {"run": "\ud83d\ude00"}}}"#),
        workflow("tasks: {a: {run: 😀}}")
    );
    assert_eq!(workflow(json), workflow("tasks: {a: {retries: 2, run: \"x é/\\ny\"}}"));
}

#[test]
fn scalars_keep_their_text() {
    let flow = workflow(
        "params: {a: no, b: 010, c: 1.10, d: 1e3, e: 5, f: true, g: '5', h: [01, 2], i: , j-k: 12345678901234567890123}
tasks:
  1:
    uses: spark
    env: {A: no, B: 010, C: 1.10, D: null, E: }
    with: {app: 007, args: [no, 010, 1.10, 5, null], conf: {a: true}, executors: '4', verbose: yes, jars: [1]}",
    );
    let params = json!({"a": "no", "b": "010", "c": "1.10", "d": "1e3", "e": 5, "f": true, "g": "5",
        "h": ["01", 2], "i": null, "j-k": "12345678901234567890123"});
    assert_eq!(json!(flow.params), params);
    let env = json!({"A": "no", "B": "010", "C": "1.10", "D": "null", "E": ""});
    assert_eq!(json!(flow.task("1").unwrap().inputs.env), env);
    let settings = json!({"app": "007", "args": ["no", "010", "1.10", "5", "null"], "conf": {"a": "true"},
        "executors": 4, "verbose": true, "jars": ["1"]});
    assert_eq!(json!(with(&flow, "1")), settings);
}

#[test]
fn files_that_were_joined_keep_no_byte_order_mark() {
    let parsed =
        parsed("\u{feff}tasks: {a: {run: x}}\r\n---\r\n\u{feff}{kind: pool, name: p, slots: 1}");
    assert_eq!((parsed.documents.len(), parsed.problems), (2, vec![]));
}

#[test]
fn short_forms_mean_the_long_ones() {
    let short = "schedule: 30 2 * * *\nfiles: ./my jobs//\ntasks: {a: {run: x}, b: {needs: a, run: y, timeout: 1h 30m}}";
    let long = "version: 1\nkind: workflow\nname: daily\nschedule: {cron: '30 2 * * *'}\nfiles: [my jobs, my jobs/]
tasks: {a: {uses: shell, with: {script: x}}, b: {needs: [a, a], run: y, timeout: 5400s}}";
    assert_eq!(workflow(short), workflow(long));
}

#[test]
fn anchors_and_merge_keys_are_expanded() {
    let merged = "x-a: &a {retries: 1, run: a}\nx-b: &b {retries: 2, timeout: 1m}\ntasks: {t: {run: own, <<: [*a, *b]}, u: *a}";
    assert_eq!(
        workflow(merged),
        workflow("tasks: {t: {run: own, retries: 1, timeout: 1m}, u: {retries: 1, run: a}}")
    );
}

#[test]
fn defaults_reach_only_the_tasks_that_they_fit() {
    let inherited = "
defaults:
  needs: setup
  uses: spark
  timeout: 1h
  env: {A: a, B: b}
  with: {connection: c, args: [x], conf: {p: 1, q: 2}}
tasks:
  setup: {run: s, timeout: null}
  job: {env: {B: own}, with: {app: j, args: [y], conf: {q: 3}}}
  ping: {uses: http, needs: job}";
    let spelled_out = "
tasks:
  setup: {run: s, env: {A: a, B: b}, with: {connection: c}}
  job: {uses: spark, needs: setup, timeout: 1h, env: {A: a, B: own}, with: {connection: c, app: j, args: [y], conf: {p: 1, q: 3}}}
  ping: {uses: http, needs: job, timeout: 1h, env: {A: a, B: b}}";
    assert_eq!(workflow(inherited), workflow(spelled_out));
}

#[test]
fn a_workflow_is_named_after_its_file() {
    for (path, name) in [
        ("a b/Daily sales.v2.YAML", "Daily-sales-v2"),
        ("cafe\u{301}.yml", "café"),
        ("日报.json", "日报"),
    ] {
        let parsed = parse(
            &Source {
                path: path.into(), text: "---\ntasks: {हिन्दी: {run: x}}\n---\n".into()
            },
            &CATALOG,
        );
        assert_eq!(parsed.problems, []);
        let [Document::Workflow { workflow, .. }] = &parsed.documents[..] else { panic!() };
        assert_eq!(workflow.name, name);
    }
}

#[test]
fn a_version_stored_by_another_release_still_loads() {
    let stored = r#"{"name": "daily", "added_later": 1, "tasks": [["a", {"uses": "shell", "added_later": 1,
        "inputs": {"env": {"T": "{{ task }}"}, "with": {"script": "x"}}, "templates": [{"env": "T"}], "retries": 0,
        "retry_delay": {"secs": 0, "nanos": 0}, "kill_grace": {"secs": 10, "nanos": 0},
        "on_worker_loss": "restart", "if_unreachable": "restart", "max_worker_losses": 3}]]}"#;
    let mut loaded: Workflow = serde_json::from_str(stored).unwrap();
    let source = "tasks: {a: {run: x, env: {T: '{{ task }}'}}}";
    loaded.upgrade_defaults(source);
    assert_eq!(loaded, workflow(source));
}

#[test]
fn a_stored_version_keeps_restart_only_where_its_source_asks_for_it() {
    for source in [
        "tasks: {a: {run: x}, b: {run: x, if_unreachable: restart}, c: {run: x, if_unreachable: fail}}",
        "defaults: {if_unreachable: restart}\n\
         tasks: {a: {run: x}, b: {run: x, if_unreachable: null}, c: {sleep: 1s}}",
        "x-risky: &risky {if_unreachable: restart}\ntasks: {a: {<<: *risky, run: x}, b: {run: x}}",
        "\u{feff}tasks:\r\n  a:\r\n    run: 'echo if_unreachable: restart'\r\n    # if_unreachable: restart\r\n",
        "alerts: [ops, {connection: mail}, {connection: chat, events: failed}]\ntasks: {a: {run: x}}",
    ] {
        let today = workflow(source);
        let stored = serde_json::to_string(&today).unwrap();
        let stored = stored
            .replace(r#":"wait""#, r#":"restart""#)
            .replace(r#","host_unreachable","stale","running_long""#, "");
        let mut upgraded: Workflow = serde_json::from_str(&stored).unwrap();
        assert_ne!(upgraded, today, "{source}");
        upgraded.upgrade_defaults(source);
        assert_eq!(upgraded, today, "{source}");
    }
}

#[test]
fn a_secret_stands_for_text_in_a_connection_and_for_a_variable_in_a_task() {
    let text = "tasks: {a: {run: 'true', secrets: {PASS: db, NONE: null}}}\n\
                defaults: {secrets: {NONE: other, KEY: api}}\n---\n\
                kind: connection\nname: c\ntype: yarn\n\
                with: {resource_managers: [one, {secret: rm}], user: {secret: db}}";
    let workflow = workflow(text);
    let Document::Connection { connection, .. } = &parsed(text).documents[1] else { panic!() };
    let task = workflow.task("a").unwrap();
    let look_up =
        |name: &str| if name == "api" { Err("no api".into()) } else { Ok(name.repeat(2)) };

    let resolved = crate::secret::Resolved::new(task, Some(&connection.with), None, look_up);

    let with = json!({"resource_managers": ["one", "rmrm"], "user": "dbdb"});
    assert_eq!(resolved.connection, Ok(Some(with)));
    assert_eq!(resolved.env, Err("no api".into()));
    assert_eq!(resolved.values, ["dbdb", "rmrm"]);
}

#[test]
fn a_secret_in_the_wrong_place_is_explained() {
    assert_refused("tasks: {a: {run: x, env: {A: {secret: db}}}}", "goes in a task's `secrets`");
    assert_refused("tasks: {a: {uses: spark, with: {app: {secret: db}}}}", "in a connection");
    assert_refused("tasks: {a: {run: x, env: {A: b}, secrets: {A: db}}}", "in both");
    assert_refused("tasks: {a: {run: x, secrets: {A: 'p@ss word'}}}", "write a name");

    let text = "kind: connection\nname: c\ntype: sql\nwith: {password: hunter2}";
    let parsed = parsed(text);
    assert!(!parsed.has_errors());
    assert!(describe(text, &parsed.problems)[0].contains("stored as plain text"));
}
