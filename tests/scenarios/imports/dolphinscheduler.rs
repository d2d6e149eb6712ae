//! Graphs, schedules and task types of DolphinScheduler.

use axum::http::{HeaderMap, Method, StatusCode, Uri};
use serde_json::{Value, json};

use super::export::{Edit, parameter, shell, task, workflow};
use super::{assert_has, import, try_import, written};
use crate::harness::{Cluster, Run, free_address, scratch, until};

const KIND: &str = "dolphinscheduler";

#[track_caller]
pub fn import_into(cluster: &Cluster, workflows: &[Value]) -> String {
    let report = import(&cluster.path(""), KIND, &json!(workflows).to_string(), &[]);
    cluster.remora(&["apply", "out"]).ok();
    report
}

pub fn trigger<'a>(cluster: &'a Cluster, args: &[&str]) -> Run<'a> {
    Run { cluster, id: cluster.remora(&[&["trigger"], args].concat()).ok() }
}

pub fn tasks_in(status: &Value, state: &str) -> String {
    let tasks = status["tasks"].as_array().unwrap().iter().filter(|task| task["state"] == state);
    let mut names: Vec<_> = tasks.map(|task| task["name"].as_str().unwrap()).collect();
    names.sort_unstable();
    names.join(" ")
}

#[test]
fn a_workflow_keeps_its_names_its_graph_and_its_settings() {
    let settings = json!({
        "description": "抽取订单", "failRetryTimes": 2, "failRetryInterval": 5, "timeoutFlag": "OPEN",
        "timeoutNotifyStrategy": "WARNFAILED", "timeout": 90, "taskPriority": "HIGH", "workerGroup": "hadoop",
        "delayTime": 3, "taskGroupId": 7,
    });
    let tasks =
        vec![shell(2, "load all", "load.sh ${day}"), shell(1, "抽取", "extract.sh").with(settings)];
    let export = workflow(14076078949856, "每日 订单", tasks, &[(1, 2)])
        .with_globals(&[("day", "$[yyyyMMdd-1]"), ("shard", "010")])
        .with_schedule(json!({"crontab": "0 30 2 ? * 2-6 *", "failureStrategy": "END"}))
        .with(json!({"processDefinition": {"executionType": "SERIAL_WAIT"}}));
    let expected = r#"name: 每日-订单
schedule:
  cron: "0 30 2 ? * 2-6 *"
  timezone: Asia/Shanghai
  catchup: all
  overlap: queue
starts_disabled: true
on_failure: cancel
max_active_runs: 1
params:
  day: ""
  shard: "010"
tasks:
  抽取-delay:
    sleep: 3m
  # 抽取订单
  抽取:
    needs: [抽取-delay]
    worker:
      group: hadoop
    priority: 1
    retries: 2
    retry_delay: 5m
    timeout: 90m
    pool: task-group-7
    run: extract.sh
  load-all:
    needs: [抽取]
    env:
      DS_day: "{{ (params.day or run.scheduled_at | shift('-1d') | format_time('%Y%m%d')) }}"
    run: load.sh ${DS_day}
"#;
    // Version 2 has strings of JSON, and those after 3.2 have other keys.
    let mut old = export.clone();
    old["taskDefinitionList"][0]["taskParams"] =
        old["taskDefinitionList"][0]["taskParams"].to_string().into();
    let new = json!([export]).to_string().replace("\"process", "\"workflow");
    let saved_on_windows = format!("\u{feff}{:#}", json!([export])).replace('\n', "\r\n");
    for input in [json!([export]).to_string(), old.to_string(), new, saved_on_windows] {
        let home = scratch();
        let report = import(home.path(), KIND, &input, &[]);
        assert_eq!(written(home.path(), "每日-订单.yaml"), expected);
        assert_has(
            &report,
            &["--label group=hadoop", "the pool `task-group-7`", "it was named `load all`"],
        );
    }
}

#[test]
fn a_schedule_starts_disabled_and_stays_enabled_once_it_is() {
    let cluster = Cluster::new();
    let (_master, _host) = (cluster.master(0), cluster.worker("w1"));
    let export = workflow(1, "often", vec![shell(1, "t", "true")], &[]);
    import_into(&cluster, &[export.with_schedule(json!({"crontab": "* * * * * ? *"}))]);
    cluster.schedule_once("clock", "tasks: {t: {run: 'true'}}").ends("succeeded");
    assert_eq!(cluster.runs("often").len(), 0);

    cluster.remora(&["workflows", "enable", "often"]).ok();
    assert!(!cluster.remora(&["apply", "out"]).ok().contains("disabled"));
    until("a run", || !cluster.runs("often").is_empty());
}

#[test]
fn values_pass_between_tasks_and_workflows() {
    let cluster = Cluster::new();
    let (_master, _host) = (cluster.master(0), cluster.worker("w1"));
    let gives = |names: &[&str]| json!({"taskParams": {"localParams": Vec::from_iter(names.iter().map(|it| parameter("OUT", it, "")))}});
    let script = "n=42\necho \"x #{setValue(rows=$n)} \\${setValue(eq=a=b)}\"\necho '${setValue(hidden=1)}'\n\
                  printf '#{setValue(lines=1\\n2)}'";
    let python = json!({"rawScript": "print('${setValue(twice=%d)}' % (2 * ${rows}))"});
    let call = json!({"processDefinitionCode": 2, "localParams": [parameter("IN", "twice", ""), parameter("IN", "own", "unused"), parameter("OUT", "answer", "")]});
    let tasks = vec![
        shell(1, "count", script).with(gives(&["rows", "eq", "lines"])),
        task(2, "double", "PYTHON", python).with(gives(&["twice"])),
        task(3, "call", "SUB_PROCESS", call),
        shell(4, "show", "echo \"${rows} ${eq} ${lines} ${answer}\""),
    ];
    let parent = workflow(1, "parent", tasks, &[(1, 2), (2, 3), (3, 4)])
        .with_globals(&[("region", "eu"), ("rows", "0")]);
    let inner =
        shell(1, "inner", "echo \"#{setValue(answer=t_${twice}@${region}/${own}/${eq}/$[ddHH])}\"")
            .with(gives(&["answer"]));
    let child =
        workflow(2, "child", vec![inner], &[]).with_globals(&[("region", "us"), ("own", "x")]);
    let export = json!([parent.with_schedule(json!({})), child]).to_string();
    import(&cluster.path(""), KIND, &export, &["-p", "own=the project's"]);
    cluster.remora(&["apply", "out"]).ok();

    // In UTC, that is the day before.
    let run = trigger(&cluster, &["parent", "--date", "2025-03-10 02:00"]);
    run.ends("succeeded");
    assert_eq!(run.task("count")["outputs"], json!({"rows": "42", "eq": "a=b", "lines": "1\n2"}));
    assert_eq!(run.log("show", 1), "42 a=b 1\n2 t_84@eu/x/a=b/1002");
}

#[test]
fn a_script_with_outputs_fails_as_its_last_command_does() {
    let cluster = Cluster::new();
    let (_master, _host) = (cluster.master(0), cluster.worker("w1"));
    let gives = json!({"taskParams": {"localParams": [parameter("OUT", "k", "")]}});
    let tasks = vec![
        shell(1, "exits", "echo '#{setValue(k=1)}'; exit 3").with(gives.clone()),
        task(2, "raises", "PYTHON", json!({"rawScript": "raise SystemExit(3)"})).with(gives),
    ];
    import_into(&cluster, &[workflow(1, "flow", tasks, &[])]);
    let run = cluster.trigger("flow");
    run.ends("failed");
    assert_eq!(
        [run.attempts("exits", "exit_code"), run.attempts("raises", "exit_code")],
        [[3], [3]]
    );
}

#[test]
fn branches_are_taken_skipped_and_joined_as_they_were() {
    let cluster = Cluster::new();
    let (_master, _host) = (cluster.master(0), cluster.worker("w1"));
    let item = json!({"depTaskCode": 1, "status": "SUCCESS"});
    let conditions = json!({
        "dependence": {"relation": "AND", "dependTaskList": [{"relation": "AND", "dependItemList": [item]}]},
        "conditionResult": {"successNode": [3], "failedNode": [4]},
    });
    let cases = json!([
        {"condition": "${size} > 9 && !(${mode} == \"skip\")", "nextNode": 5},
        {"condition": "${size} >= 5", "nextNode": [6]},
    ]);
    let switch = json!({"switchResult": {"dependTaskList": cases, "nextNode": "7"}});
    let mut tasks = vec![
        shell(1, "probe", "test ${mode} != broken"),
        task(2, "judge", "CONDITIONS", conditions),
        task(3, "pick", "SWITCH", switch),
        shell(10, "off", "exit 1").with(json!({"flag": "NO"})),
    ];
    tasks.extend(
        (4..)
            .zip(["mend", "large", "medium", "small", "join", "end"])
            .map(|(code, name)| shell(code, name, "true")),
    );
    let edges = [
        (1, 2),
        (2, 3),
        (2, 4),
        (3, 5),
        (3, 6),
        (3, 7),
        (5, 8),
        (6, 8),
        (7, 8),
        (8, 10),
        (10, 9),
        (4, 9),
    ];
    import_into(
        &cluster,
        &[workflow(1, "flow", tasks, &edges).with_globals(&[("size", "10"), ("mode", "all")])],
    );

    for (param, skipped) in [
        ("size=10", "medium mend small"),
        ("mode=skip", "large mend small"),
        ("size=4", "large medium mend"),
        ("mode=broken", "join large medium off pick small"),
    ] {
        let status = trigger(&cluster, &["flow", "-p", param]).ends("succeeded");
        assert_eq!(tasks_in(&status, "skipped"), skipped, "{param}");
    }
}

#[test]
fn a_failure_that_is_dealt_with_still_keeps_back_what_needs_a_success() {
    let cluster = Cluster::new();
    let (_master, _host) = (cluster.master(0), cluster.worker("w1"));
    let item = json!({"dependItemList": [{"depTaskCode": 1, "status": "FAILURE"}]});
    let judge = task(2, "judge", "CONDITIONS", json!({"dependence": {"dependTaskList": [item]}}));
    let mut tasks = vec![shell(1, "extract", "false"), judge];
    tasks.extend(
        (3..).zip(["load", "other", "publish"]).map(|(code, name)| shell(code, name, "true")),
    );
    import_into(&cluster, &[workflow(1, "flow", tasks, &[(1, 2), (1, 3), (3, 5), (4, 5)])]);
    assert_eq!(
        tasks_in(&cluster.trigger("flow").ends("failed"), "upstream_failed"),
        "load publish"
    );
}

#[test]
fn a_dependent_task_waits_for_each_day_of_its_period() {
    let cluster = Cluster::new();
    let (_master, _host) = (cluster.master(0), cluster.worker("w1"));
    let item = |task: i64, period: &str| json!({"definitionCode": 1, "depTaskCode": task, "dateValue": period});
    let group = json!({"relation": "AND", "dependItemList": [item(0, "last2Days"), item(5, "lastMonthEnd")]});
    let waits = task(
        1,
        "wait",
        "DEPENDENT",
        json!({"dependence": {"relation": "OR", "dependTaskList": [group]}}),
    );
    let feed = workflow(1, "feed", vec![shell(5, "load", "true")], &[]).with_schedule(json!({}));
    import_into(&cluster, &[feed, workflow(2, "report", vec![waits], &[])]);

    let report = trigger(&cluster, &["report", "--date", "2025-03-10"]);
    for (task, date) in
        [("wait-wait", "2025-03-08"), ("wait-wait", "2025-03-09"), ("wait", "2025-02-28")]
    {
        until(date, || report.until_waiting(task, "upstream").contains(date));
        trigger(&cluster, &["feed", "--date", date]).ends("succeeded");
    }
    report.ends("succeeded");
}

#[test]
fn statements_and_requests_get_their_values_as_data() {
    let cluster = Cluster::new();
    let (_master, _host) = (cluster.master(0), cluster.worker("w1"));
    let (runtime, address) = (tokio::runtime::Runtime::new().unwrap(), free_address());
    let (sender, requests) = std::sync::mpsc::channel();
    let answer = async move |method: Method, uri: Uri, headers: HeaderMap, body: String| {
        sender.send(format!("{method} {uri} {:?} {body}", headers["x-who"])).unwrap();
        StatusCode::CREATED
    };
    let listener = runtime.block_on(tokio::net::TcpListener::bind(address)).unwrap();
    runtime.spawn(axum::serve(listener, axum::Router::new().fallback(answer)).into_future());

    let sql = json!({
        "type": "POSTGRESQL", "datasource": 3, "sqlType": "0",
        "preStatements": ["create temporary table !{table} (at timestamp, who text) -- it's ${nobody}",
            "insert into t values (timestamp '$[yyyy-MM-dd] 06:00:00', ${who}), (now(), 'it''s ${who}');"],
        "sql": "select at::text, (select max(who) from t where who like 'it%') as other from t where who = '${who}'",
        "localParams": [parameter("IN", "table", "t"), parameter("OUT", "at", ""), parameter("OUT", "other", "")],
    });
    let field = |kind: &str, name: &str, value: &str| json!({"prop": name, "httpParametersType": kind, "value": value});
    let http = json!({
        "url": format!("http://{address}/$[yyyy]"), "httpMethod": "POST", "connectTimeout": 60000,
        "httpParams": [field("PARAMETER", "at", "${at}"), field("HEADERS", "X-Who", "${who}"), field("BODY", "o", "${other}")],
        "httpCheckCondition": "STATUS_CODE_CUSTOM", "condition": "201",
    });
    let tasks = vec![task(1, "query", "SQL", sql), task(2, "post", "HTTP", http)];
    let export = workflow(1, "flow", tasks, &[(1, 2)]).with_globals(&[("who", "O'Neil")]);
    let database = cluster.postgres.address;
    let with = json!({"engine": "postgres", "host": database.ip(), "port": database.port(), "database": cluster.postgres.database, "user": "remora"});
    cluster.apply("db", &format!("kind: connection\nname: datasource-3\ntype: sql\nwith: {with}"));
    assert_has(
        &import_into(&cluster, &[export]),
        &["flow/query: the connection `datasource-3`, of the type `sql`"],
    );

    trigger(&cluster, &["flow", "--date", "2025-03-10"]).ends("succeeded");
    assert_eq!(
        requests.try_recv().unwrap(),
        r#"POST /2025?at=2025-03-10+06%3A00%3A00 "O'Neil" {"o":"it's O'Neil"}"#
    );
}

#[test]
fn a_task_fails_until_its_resource_is_supplied() {
    let cluster = Cluster::new();
    let (_master, _host) = (cluster.master(0), cluster.worker("w1"));
    let resources =
        json!([{"resourceName": "file:/ds/default/resources/etl/my job.sh"}, {"id": 12}]);
    let job = shell(1, "job", "sh 'etl/my job.sh'; cat old.txt; true")
        .with(json!({"taskParams": {"resourceList": resources}}));
    let report = import_into(&cluster, &[workflow(1, "flow", vec![job], &[])]);
    assert_has(&report, &["`resources/flow/etl/my job.sh`", "`resources/flow/12`"]);
    cluster.trigger("flow").ends("failed");

    cluster.write("out/resources/flow/etl/my job.sh", "echo supplied");
    cluster.write("out/resources/flow/12/conf.json", r#"{"is": "data"}"#);
    cluster.write("out/resources/flow/12/old.txt", "by its ID");
    cluster.remora(&["apply", "out"]).ok();
    let run = cluster.trigger("flow");
    run.ends("succeeded");
    assert_eq!(run.log("job", 1), "supplied\nby its ID");
}

#[test]
fn tasks_for_engines_become_those_of_their_plugins() {
    let jar = json!({"programType": "JAVA", "mainJar": {"resourceName": "/jobs/a.jar"}, "mainClass": "a.Main"});
    let spark = jar.clone().with(json!({
        "deployMode": "cluster", "mainArgs": "--day $[yyyyMMdd] 'two words' app.conf", "driverMemory": "512M",
        "numExecutors": 2, "yarnQueue": "etl", "resourceList": [{"resourceName": "/app.conf"}],
        "others": "--conf spark.x=\"-Da=b -Dc\" --files=app.conf,hdfs:///b --packages g:a:1", "brandNew": true,
    }));
    let selector = json!({"key": "zone", "operator": "In", "values": "a, b"});
    let pod = json!({
        "image": "etl:1", "namespace": r#"{"name":"jobs","cluster":"c"}"#, "command": r#"["sh", "-c"]"#,
        "minCpuCores": 0.5, "minMemorySpace": 256, "nodeSelectors": [selector], "localParams": [parameter("IN", "N", "1")],
    });
    let tasks = vec![
        task(1, "spark", "SPARK", spark),
        task(
            2,
            "query",
            "SPARK",
            json!({"programType": "SQL", "deployMode": "local", "rawScript": "select '$[yyyy]'"}),
        ),
        task(
            3,
            "count",
            "MR",
            jar.clone().with(json!({"queue": "old", "others": "-Dmapreduce.job.reduces=8"})),
        ),
        task(
            4,
            "stream",
            "FLINK",
            jar.with(json!({"deployMode": "application", "slot": 2, "parallelism": 4})),
        ),
        task(
            5,
            "sync",
            "SEATUNNEL",
            json!({"startupScript": "seatunnel.sh", "useCustom": true, "rawScript": "y = \"$[yyyy]\""}),
        ),
        task(6, "pod", "K8S", pod),
    ];
    let home = scratch();
    let report =
        import(home.path(), KIND, &json!([workflow(1, "flow", tasks, &[])]).to_string(), &[]);
    assert!(!report.contains("Not carried over"), "{report}");
    assert_has(
        &report,
        &["`resources/flow/jobs/a.jar`", "the connection `yarn`", "left out: brandNew"],
    );
    assert_eq!(written(home.path(), "resources/flow/query.sql"), "select :DS_yyyy");
    assert_has(
        &written(home.path(), "flow.yaml"),
        &[
            r#"args: ["--day", "{{ run.scheduled_at | format_time('%Y%m%d') }}", two words, resources/flow/app.conf]"#,
            r#"files: [resources/flow/app.conf, "hdfs:///b"]"#,
            "spark.x: \"-Da=b -Dc\"\n        spark.jars.packages: g:a:1",
            "queue: old\n      conf:\n        mapreduce.job.reduces: \"8\"",
            "connection: flink-on-yarn",
            "taskmanager.numberOfTaskSlots: \"2\"",
            "config: y = \"${DS_yyyy}\"\n      variables: [DS_yyyy]",
            "namespace: jobs\n      image: etl:1\n      command: [sh, \"-c\"]",
            "memory: \"256Mi\"",
            "values: [a, b]",
        ],
    );
}

#[test]
fn what_cannot_be_carried_over_fails_and_says_why() {
    let cluster = Cluster::new();
    let _master = cluster.master(0);
    let sql = |sql: &str| json!({"type": "MYSQL", "datasource": 1, "sql": sql});
    let cases = [
        ("DINKY", json!({"json": "{\"job\": 1}"}), "the task type DINKY"),
        ("SQL", sql("select 1").with(json!({"type": "ORACLE"})), "no plugin runs SQL on ORACLE"),
        ("SQL", sql("select $[yyyy-MM-dd]"), "would be pasted"),
        (
            "SQL",
            sql("do $$ begin null; perform '$[yy]'; end $$").with(json!({"type": "POSTGRESQL"})),
            "would be pasted",
        ),
        (
            "SPARK",
            json!({"programType": "SQL", "rawScript": "set day=${system.biz.date}"}),
            "would be pasted",
        ),
        (
            "DATAX",
            json!({"dsType": "MYSQL", "dtType": "MYSQL", "sql": "select * from t"}),
            "does not name each of its columns",
        ),
        ("SHELL", json!({"rawScript": "echo $[yyyy Z]"}), "`$[yyyy Z]` is not a date"),
        (
            "SHELL",
            json!({"rawScript": "true", "resourceList": [{"res": "../x"}]}),
            "outside the resource centre",
        ),
        (
            "HTTP",
            json!({"url": "http://host/", "httpCheckCondition": "BODY_CONTAINS"}),
            "no condition",
        ),
        ("HTTP", json!({"url": "http://host/", "httpMethod": "BREW"}), "Remora refuses it"),
        ("SPARK", json!({"mainJar": {"id": 1}, "mainArgs": "$(date)"}), "would need a shell"),
        ("SUB_PROCESS", json!({"processDefinitionCode": 99}), "code 99 is not in these exports"),
        ("SUB_PROCESS", json!({"processDefinitionCode": 1}), "circle"),
        (
            "SWITCH",
            json!({"switchResult": {"dependTaskList": [{"condition": "f(1)"}]}}),
            "more than comparisons",
        ),
    ];
    let tasks = (1..)
        .zip(&cases)
        .map(|(code, (r#type, params, _))| task(code, &format!("t{code}"), r#type, params.clone()));
    // A task that deals with failures must not hide one of these.
    let item = json!({"dependItemList": [{"depTaskCode": 1, "status": "FAILURE"}]});
    let judge = task(50, "judge", "CONDITIONS", json!({"dependence": {"dependTaskList": [item]}}));
    let report =
        import_into(&cluster, &[workflow(1, "flow", tasks.chain([judge]).collect(), &[(1, 50)])]);
    assert_has(&written(&cluster.path(""), "flow.yaml"), &["# json: {\"job\": 1}"]);

    let run = cluster.trigger("flow");
    assert_eq!(tasks_in(&run.ends("failed"), "upstream_failed"), "judge");
    for (code, (.., cause)) in (1..).zip(cases) {
        let line =
            report.lines().find(|line| line.starts_with(&format!("- flow/t{code}: "))).unwrap();
        assert_has(line, &[cause]);
        assert_has(
            run.task(&format!("t{code}"))["reason"].as_str().unwrap(),
            &["not imported", cause],
        );
    }
}

#[test]
fn what_is_no_export_is_refused_with_its_cause() {
    let home = scratch();
    let good = workflow(1, "flow", vec![shell(1, "t", "true")], &[]);
    let mistyped =
        json!([good.clone().with(json!({"processDefinition": {"timeout": "soon"}}))]).to_string();
    for (input, cause) in [
        (
            &br#"[{"processDefinitionName": "a", "processDefinitionJson": "{}"}]"#[..],
            "DolphinScheduler 1.x",
        ),
        (b"[{", "not JSON"),
        (b"[\n  // by Ann\n{}]", "line 2 has a comment"),
        (b"/* \xe5\x80\xbc */ []", "line 1 has a comment"),
        (b"[{\"a\": 1 /* one */}]", "has a comment"),
        (b"[]\n# the end", "line 2 has a comment"),
        (b"[]", "no workflow"),
        (br#"{"tasks": {}}"#, "processDefinition"),
        (mistyped.as_bytes(), "processDefinition.timeout"),
        (json!([good, good]).to_string().as_bytes(), "twice"),
        (b"\xff\xfe[\0]\0", "UTF-8"),
    ] {
        try_import(home.path(), KIND, input, &[]).fails(2, &[cause]);
        assert!(!home.path().join("out").exists());
    }

    import(home.path(), KIND, &good.to_string(), &[]);
    import(home.path(), KIND, &good.to_string(), &[]);
    std::fs::write(home.path().join("out/flow.yaml"), "# edited").unwrap();
    try_import(home.path(), KIND, good.to_string(), &[]).fails(2, &["flow.yaml exists"]);
    assert_eq!(written(home.path(), "flow.yaml"), "# edited");
}
