//! Airflow's DAGs, from what tests/airflow/compare.py has recorded of the real Airflow 2 and 3.

use std::collections::BTreeMap;
use std::fs;
use std::os::unix::fs::PermissionsExt;

use serde_json::{Value, json};

use super::{assert_has, import, try_import, written};
use crate::harness::{Cluster, Outcome, remora, scratch};

const KIND: &str = "airflow";

fn recorded(name: &str) -> String {
    let path = format!("{}/tests/airflow/recorded/{name}", env!("CARGO_MANIFEST_DIR"));
    fs::read_to_string(path).unwrap()
}

/// Runs the tasks that need no Python for the ticks that Airflow ran. Returns how many it compared.
fn compare_with_airflow(version: u8, dags: impl Fn(&str) -> bool) -> usize {
    let cluster = Cluster::new().with_secret_key();
    let (_master, _host) = (cluster.master(0), cluster.worker("w1"));
    import(&cluster.path(""), KIND, &recorded(&format!("airflow{version}.jsonl")), &[]);
    cluster.remora(&["apply", "out"]).ok();
    cluster.remora(&["var", "set", "airflow_python", "false"]).ok();
    cluster.set_secret("api_token-variable", "token-3210").ok();
    let results: BTreeMap<String, BTreeMap<String, Value>> =
        serde_json::from_str(&recorded(&format!("results{version}.json"))).unwrap();
    let runs = results.iter().map(|(key, tasks)| (key.split_once(' ').unwrap(), tasks));
    let runs = runs.filter(|((dag, _), _)| dags(dag)).map(|((dag, tick), tasks)| {
        (dag, tick, cluster.run(&cluster.remora(&["trigger", dag, "--date", tick]).ok()), tasks)
    });
    let mut compared = 0;
    for (dag, tick, run, tasks) in Vec::from_iter(runs) {
        cluster.remora(&["wait", &run.id]);
        let (file, status) = (written(&cluster.path(""), &format!("{dag}.yaml")), run.status());
        for (id, theirs) in tasks {
            let name = id.replace('.', "-");
            let ours =
                status["tasks"].as_array().unwrap().iter().find(|it| it["name"] == *name).unwrap();
            let keys = file.split_once(&format!("\n  {name}:\n")).unwrap().1.lines();
            if keys.take_while(|it| it.starts_with("    ")).any(|it| it == "    extends: airflow") {
                continue;
            }
            let state = match ours["state"].as_str().unwrap() {
                _ if ours["outputs"]["skipped"] == "true" => "skipped",
                "succeeded" => "success",
                // Its setup has failed, so it runs on neither side.
                "skipped" if id == "broken.teardown" => "upstream_failed",
                state => state,
            };
            assert_eq!(theirs["state"], state, "{dag} {tick} {id}: {ours}");
            if let Some(last_line) = theirs["return_value"].as_str() {
                let log = run.log(&name, 1);
                assert_eq!(log.trim_end().lines().last(), Some(last_line), "{dag} {tick} {id}");
            }
            compared += 1;
        }
    }
    compared
}

fn needs_no_python(dag: &str) -> bool {
    !["values", "choices", "mapping", "warehouse"].contains(&dag)
}

#[test]
fn dates_rules_scripts_and_sensors_do_what_they_did_in_airflow_2() {
    assert!(compare_with_airflow(2, needs_no_python) > 100);
}

#[test]
fn dates_and_rules_are_those_of_airflow_3() {
    assert!(compare_with_airflow(3, |dag| ["daily", "delta", "rules"].contains(&dag)) > 70);
}

#[test]
fn operators_settings_and_links_are_written_out_and_doubts_are_reported() {
    for (version, catchup, ds) in [(2, "all", "run.date | shift('-1d')"), (3, "latest", "run.date")]
    {
        let home = scratch();
        let description = recorded(&format!("airflow{version}.jsonl"));
        import(home.path(), KIND, &format!("\u{feff}{}", description.replace('\n', "\r\n")), &[]);
        let has = |file: &str, parts: &[&str]| assert_has(&written(home.path(), file), parts);
        has(
            "daily.yaml",
            &[
                &format!("catchup: {catchup}\n"),
                &format!("AF_DS: \"{{{{ {ds} }}}}\""),
                "starts_disabled: true",
            ],
        );
        let (first, last) = if version == 2 { ("02", "11") } else { ("01", "10") };
        has(
            "bounded.yaml",
            &[&format!(
                "start: \"2090-01-{first}T00:00:00Z\"\n  end: \"2090-01-{last}T00:00:00Z\""
            )],
        );
        has("either_day.yaml", &["0 0 1-31/2 * MON"]);
        has(
            "warehouse.yaml",
            &[
                "insert into sales_:{ds_nodash}",
                "cast(:ds as date) + n, :bucket || :mark",
                "generate_series(1, :rows)",
            ],
        );
        has(
            "engines.yaml",
            &[
                "owner: sales\nmax_active_runs: 1\ntimeout: \"2h\"",
                "method: POST\n      url: jobs/{{ run.date }}",
                "pool: heavy\n    priority: 4\n    retries: 2\n    retry_delay: 90s\n    retry_backoff: 2",
                "deploy_mode: cluster\n      queue: etl",
                "use sales;\n        alter table t add partition (dt = :ds)",
                "BUCKET: \"{{ vars.bucket }}\"",
                "emptyDir: {}",
            ],
        );
        has(
            "settings/connections.yaml",
            &[
                "password: {secret: warehouse-password}",
                "Authorization: {secret: api-basic}",
                "in_cluster: true",
            ],
        );
        has("settings/variables.yaml", &["bucket: s3://sales"]);
        has("after_orders.yaml", &["after: [producer]\nstarts_disabled: true"]);
        has(
            "frequent.yaml",
            &[
                "workflow: after_either",
                "task: in_order\n      date: \"{{ run.scheduled_at | shift('-10m') }}\"",
            ],
        );
        has(
            "parent.yaml",
            &[
                "task: load\n      date: \"{{ run.scheduled_at | shift('-1h') }}\"",
                "name: child",
                "region: eu",
            ],
        );
        has("doubtful.yaml", &["cd empty\n      echo preset"]);

        let notes = written(home.path(), "NOTES.jsonl");
        let notes =
            Vec::from_iter(notes.lines().map(|it| serde_json::from_str::<Value>(it).unwrap()));
        for (workflow, task, topic, words) in [
            ("every_third_day", None, "not_carried", "no cron expression"),
            ("after_both", None, "not_carried", "waits for several"),
            ("berlin_night", None, "differs", "clocks"),
            ("doubtful", None, "differs", "on_failure_callback"),
            ("doubtful", Some("audited"), "differs", "Audited"),
            ("doubtful", Some("pasted"), "remark", "secret"),
            ("doubtful", Some("written"), "remark", "secret"),
            ("doubtful", Some("filtered"), "remark", "wordcount"),
            ("doubtful", Some("called_back"), "differs", "on_success_callback"),
            ("doubtful", Some("patient"), "not_carried", "past"),
            ("doubtful", Some("computed"), "not_carried", "execution_date_fn"),
            ("doubtful", Some("looks_back"), "not_carried", "prev_start_date_success"),
        ] {
            let is_it = |it: &Value| {
                let is_there = it["workflow"] == workflow && it["task"].as_str() == task;
                is_there && it["topic"] == topic && it["message"].as_str().unwrap().contains(words)
            };
            assert!(notes.iter().any(is_it), "{workflow} {task:?} has no note with {words:?}");
        }
    }
}

#[test]
fn assets_do_not_start_a_dag_that_was_paused() {
    let home = scratch();
    let paused = recorded("airflow2.jsonl").replace("\"is_paused\":null", "\"is_paused\":true");
    import(home.path(), KIND, &paused, &[]);
    let originals = written(home.path(), "ORIGINALS.jsonl");
    let follower = originals.lines().find(|it| it.contains("\"after_orders\"")).unwrap();
    assert_has(follower, &["\"is_on\":false"]);
    assert!(!written(home.path(), "frequent.yaml").contains("after_either"));
    assert_has(
        &written(home.path(), "NOTES.jsonl"),
        &["a sub-workflow would run all the same", "the DAG that it triggers was paused"],
    );
}

/// Airflow 2's recording, with these tasks in the DAG that a dataset starts.
fn with_tasks(tasks: &Value) -> String {
    let line = |line: &str| {
        let mut line: Value = serde_json::from_str(line).unwrap();
        if line["dag"]["id"] == "after_orders" {
            line["dag"]["tasks"] = tasks.clone();
            line["dag"]["is_unsteady"] = json!(true);
        }
        format!("{line}\n")
    };
    recorded("airflow2.jsonl").lines().map(line).collect()
}

fn operator(id: &str, class: &str, arguments: Value) -> Value {
    json!({"id": id, "operator": class, "classes": [class], "arguments": arguments})
}

#[test]
fn what_a_task_of_remoras_own_would_do_differently_is_kept_or_reported() {
    let name = json!([{"kind": "Name", "name": "data_interval_end"}]);
    let template = json!({"template": {"source": "{{ data_interval_end }}", "tree": name}});
    let mut tasks = json!([
        operator("interval", "BashOperator", json!({"bash_command": template})),
        operator("pusher", "PythonOperator", json!({})),
        operator("handler", "PythonOperator", json!({})),
        operator("coded", "EmptyOperator", json!({})),
        operator(
            "plain",
            "SQLExecuteQueryOperator",
            json!({"conn_id": "warehouse", "sql": "select 1"})
        ),
        operator(
            "jars",
            "SparkSubmitOperator",
            json!({"application": "/a.py", "jars": "/a.jar,b.jar"})
        ),
        operator("mode", "SparkSubmitOperator", json!({"application": "/a.py"})),
        operator("untyped", "HttpOperator", json!({"http_conn_id": "api", "data": "a"})),
        operator("post", "HttpOperator", json!({"http_conn_id": "api"})),
    ]);
    tasks[0]["mentions"] = json!(["data_interval_end"]);
    tasks[1]["mentions"] = json!(["xcom_push"]);
    (tasks[2]["needs"], tasks[2]["reads"]) = (json!(["pusher"]), json!(["pusher"]));
    tasks[2]["common"] = json!({"trigger_rule": "all_done"});
    (tasks[3]["overrides"], tasks[3]["outlets"]) = (json!(["execute"]), json!([{"asset": ["a"]}]));
    let (home, description) = (scratch(), with_tasks(&tasks));
    import(home.path(), KIND, &description, &[]);
    let notes = written(home.path(), "NOTES.jsonl");
    let notes = Vec::from_iter(notes.lines().map(|it| serde_json::from_str::<Value>(it).unwrap()));
    for (task, topic, words) in [
        (None, "differs", "the time of the update"),
        (None, "differs", "another clock"),
        (Some("interval"), "not_carried", "data_interval_end"),
        (Some("handler"), "differs", "pushed before it failed"),
        (Some("coded"), "differs", "runs its own code"),
        (Some("plain"), "differs", "session is in UTC"),
        (Some("jars"), "remark", "a path in its `jars`"),
        (Some("mode"), "differs", "no deploy mode"),
        (Some("untyped"), "remark", "Content-Type"),
        (Some("post"), "differs", "any redirect"),
    ] {
        let is_it = |it: &Value| {
            let is_there = it["workflow"] == "after_orders" && it["task"].as_str() == task;
            is_there && it["topic"] == topic && it["message"].as_str().unwrap().contains(words)
        };
        assert!(notes.iter().any(is_it), "{task:?} has no note with {words:?}");
    }

    let home = scratch();
    let on_mysql = description.replace("\"type\":\"postgres\"", "\"type\":\"mysql\"");
    import(home.path(), KIND, &on_mysql, &[]);
    assert_has(
        &written(home.path(), "after_orders.yaml"),
        &["set time_zone = @@global.time_zone;\n        select 1"],
    );
}

#[test]
fn a_program_that_a_script_starts_gets_airflows_context() {
    let cluster = Cluster::new().with_secret_key();
    let (_master, _host) = (cluster.master(0), cluster.worker("w1"));
    let mut task = operator("group.show", "BashOperator", json!({"bash_command": "printenv"}));
    task["common"] = json!({"owner": "ann", "email": ["a@example.com", "b@example.com"]});
    import(&cluster.path(""), KIND, &with_tasks(&json!([task])), &[]);
    cluster.remora(&["apply", "out"]).ok();
    let trigger = ["trigger", "after_orders", "--date", "2025-06-01"];
    let run = cluster.run(&cluster.remora(&trigger).ok());
    run.ends("succeeded");
    assert_has(
        &run.log("group-show", 1),
        &[
            "AIRFLOW_CTX_DAG_ID=after_orders",
            "AIRFLOW_CTX_TASK_ID=group.show",
            "AIRFLOW_CTX_DAG_OWNER=ann",
            "AIRFLOW_CTX_DAG_EMAIL=a@example.com,b@example.com",
            "AIRFLOW_CTX_EXECUTION_DATE=2025-06-01T00:00:00+00:00",
            "AIRFLOW_CTX_TRY_NUMBER=1",
        ],
    );
}

#[test]
fn a_description_that_is_not_whole_writes_nothing() {
    let home = scratch();
    let (home, whole) = (home.path(), recorded("airflow3.jsonl"));
    let broken =
        format!("{whole}{{\"broken\":{{\"file\":\"sales.py\",\"cause\":\"KeyError: 'day'\"}}}}\n");
    for (input, words) in [
        (&whole[..whole.len() / 2], "breaks off"),
        (&format!("A warning\n{whole}"), "line 1"),
        ("", "does not start"),
        (&broken, "sales.py: KeyError: 'day'"),
    ] {
        try_import(home, KIND, input, &[]).fails(2, &[words]);
    }
    fs::write(home.join("python"), "#!/bin/sh\nhead -n 3 input\nkill -9 $$\n").unwrap();
    fs::set_permissions(home.join("python"), fs::Permissions::from_mode(0o755)).unwrap();
    let flags = ["import", KIND, "--python", "./python", "--out", "out"];
    Outcome::of(remora(home).args(flags)).fails(2, &["SIGKILL", "Nothing was written"]);
    assert!(!home.join("out").exists());

    assert_has(&import(home, KIND, &broken, &["--keep-going"]), &["its file did not load"]);
    assert_has(&written(home, "sales.yaml"), &["that: false"]);
}

mod slow {
    use super::*;

    #[test]
    #[ignore = "slow"]
    fn five_thousand_dags_are_imported_whole() {
        let (home, recorded) = (scratch(), recorded("airflow2.jsonl"));
        let is_dag = |line: &&str| line.starts_with("{\"dag\"");
        let stands_alone = |line: &&str| !line.contains("_dag_id\"") && !line.contains("\"asset\"");
        let dags = recorded.lines().filter(is_dag).filter(stands_alone).cycle().take(5000);
        let dags = (0..)
            .zip(dags)
            .map(|(n, dag)| dag.replacen("\"id\":\"", &format!("\"id\":\"d{n}_"), 1));
        let others = recorded.lines().filter(|line| !is_dag(line)).map(str::to_owned);
        let description = Vec::from_iter(others.chain(dags)).join("\n");
        let report = try_import(home.path(), KIND, description, &["--json"]).json();
        assert_eq!(report["workflows"].as_array().unwrap().len(), 5000);
        let files = fs::read_dir(home.path().join("out")).unwrap().map(|it| it.unwrap().path());
        assert_eq!(files.filter(|it| it.extension() == Some("yaml".as_ref())).count(), 5000);
    }
}
