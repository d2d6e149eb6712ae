//! DolphinScheduler's tasks for databases, web services, other programs and other hosts.

use std::fs;
use std::os::unix::fs::PermissionsExt;

use axum::http::{StatusCode, Uri};
use serde_json::{Value, json};

use super::dolphinscheduler::{import_into, tasks_in, trigger};
use super::export::{Edit, parameter, shell, task, workflow};
use super::{assert_has, import, written};
use crate::harness::{Cluster, free_address, is_alive, program, scratch, until};

fn typed(direction: &str, name: &str, r#type: &str, value: &str) -> Value {
    parameter(direction, name, value).with(json!({"type": r#type}))
}

#[test]
fn statements_on_postgresql_give_what_they_gave() {
    let cluster = Cluster::new();
    let (_master, _host) = (cluster.master(0), cluster.worker("w1"));
    let database = cluster.postgres.address;
    let with = json!({"engine": "postgres", "host": database.ip(), "port": database.port(), "database": cluster.postgres.database, "user": "remora"});
    cluster.apply("db", &format!("kind: connection\nname: datasource-1\ntype: sql\nwith: {with}"));
    let letters = "from (values ('a', 1), ('b', 2), ('c', 3)) t(x, n)";
    let queries = [
        ("select 'p_' || $[MM] || concat('d', $[yyyyMMdd], 'x$[dd]', ${region}) as v".to_owned(), "p_3d20270304x04eu"),
        (format!("select count(*) as v {letters} where x in (${{keys}}) and n in ('${{ids}}')"), "1"),
        (format!("select count(*) as v {letters} where x in (${{found}})"), "2"),
        (format!("select max(x) as v {letters} where !{{filter}} and n < $[d]"), "b"),
        ("select (date '$[yyyy-MM-dd]' - interval '$[d]' day)::date || ' ' || ${half} / 2 as v".to_owned(), "2027-02-28 0.75"),
        ("select count(*) || current_setting('timezone') as v from made_$[yyyyMM] where at = \"${region}\"".to_owned(), "2Asia/Shanghai"),
        (format!("select x as v {letters}"), "default"),
        (format!("select max(x) as v {letters} where false"), "null"),
        (format!("select x as v {letters} where false"), ""),
    ];
    let locals = [
        typed("IN", "keys", "LIST", r#"["a","b"]"#),
        typed("IN", "ids", "LIST", "[1,3]"),
        typed("IN", "half", "DOUBLE", "1.5"),
    ];
    let sql = |code, name: &str, r#type, output: Value, params: Value| {
        let locals = [&locals[..], &[output]].concat();
        let common = json!({"type": "POSTGRESQL", "datasource": 1, "localParams": locals});
        task(code, name, r#type, common.with(params))
    };
    let function = "create function twice(n int, out result int) language sql as 'select 2 * n'";
    let mut tasks = vec![
        sql(
            1,
            "make",
            "SQL",
            parameter("OUT", "added", ""),
            json!({
                "sqlType": "1", "preStatements": ["create table made_$[yyyyMM] (at text default '$[yyyy]')", function],
                "sql": "insert into made_$[yyyyMM] values (${region}), ('${region}')",
            }),
        ),
        sql(
            2,
            "find",
            "SQL",
            typed("OUT", "found", "LIST", ""),
            json!({"sql": format!("select x as found {letters} where n > 1")}),
        ),
        sql(
            3,
            "call",
            "PROCEDURE",
            parameter("OUT", "doubled", ""),
            json!({"method": "{call twice(${added}, ${doubled})}"}),
        ),
        shell(4, "show", "echo '${added} ${found} ${doubled}'"),
    ];
    let mut edges = vec![(1, 2), (2, 3), (3, 4)];
    for (code, (query, _)) in (10..).step_by(2).zip(&queries) {
        tasks.push(sql(
            code,
            &format!("q{code}"),
            "SQL",
            parameter("OUT", "v", "default"),
            json!({"sql": query}),
        ));
        tasks.push(shell(code + 1, &format!("v{code}"), "echo '${v}'"));
        edges.extend([(2, code), (code, code + 1)]);
    }
    let flow = workflow(1, "flow", tasks, &edges)
        .with_globals(&[("region", "eu"), ("filter", "x <> 'c'")]);
    import_into(&cluster, &[flow.with_schedule(json!({}))]);

    let run = trigger(&cluster, &["flow", "--date", "2027-03-04"]);
    run.ends("succeeded");
    assert_eq!(run.log("show", 1), r#"2 ["b","c"] 4"#);
    for (code, (query, value)) in (10..).step_by(2).zip(queries) {
        assert_eq!(run.log(&format!("v{code}"), 1), value, "{query}");
    }
}

#[test]
fn statements_for_other_engines_get_values_and_names() {
    let query =
        "insert into t_$[yyyyMM] select $[MM], ${day} from s where at = '$[yyyy-MM-dd] 06:00'";
    let engines = ["HIVE", "SPARK", "TRINO", "CLICKHOUSE", "DORIS", "STARROCKS", "MYSQL"];
    let sql = |(code, engine): (i64, &str)| {
        task(
            code,
            engine,
            "SQL",
            json!({"type": engine, "datasource": code, "sqlType": "1", "sql": query}),
        )
    };
    let mut tasks = Vec::from_iter((1..).zip(engines).map(sql));
    let hive = json!({
        "hiveCliTaskExecutionType": "SCRIPT", "hiveCliOptions": "--hiveconf tez.queue.name=etl --hivevar t=orders --database dw",
        "hiveSqlScript": "set job=load_$[yyyy];\ninsert overwrite table ${t} partition (dt='${day}') select * from ${db}.s where d = ${day};",
    });
    let flink = json!({
        "programType": "SQL", "deployMode": "standalone", "parallelism": 2,
        "initScript": "SET 'execution.runtime-mode' = 'batch'", "rawScript": "INSERT INTO a SELECT * FROM b WHERE dt = '${day}'",
    });
    let call = json!({"type": "MYSQL", "datasource": 7, "method": "{call total(${day}, ${sum})}", "localParams": [parameter("OUT", "sum", "")]});
    let limits = json!({"memoryMax": 512, "cpuQuota": 150, "timeoutFlag": "OPEN", "timeoutNotifyStrategy": "WARN", "timeout": 5});
    tasks.extend([
        task(11, "cli", "HIVECLI", hive),
        task(12, "stream", "FLINK", flink),
        task(13, "call", "PROCEDURE", call),
        shell(14, "capped", "true").with(limits),
    ]);
    let flow =
        workflow(1, "flow", tasks, &[]).with_globals(&[("day", "$[yyyyMMdd-1]"), ("db", "ods")]);
    let home = scratch();
    let report = import(home.path(), "dolphinscheduler", &flow.to_string(), &[]);
    assert!(!report.contains("flow/not-imported"), "{report}");
    let file = written(home.path(), "flow.yaml");
    let translated =
        "insert into t_:{DS_yyyyMM} select :DS_MM, :DS_day from s where at = :DS_yyyy_MM_dd;";
    assert_eq!(file.matches(translated).count(), engines.len(), "{file}");
    assert_has(
        &file,
        &[
            "uses: hive\n    with:\n      connection: datasource-2\n",
            "uses: trino\n    with:\n      connection: datasource-3\n",
            "tez.queue.name: etl",
            "use dw;\n        set job=load_${hiveconf:DS_yyyy};",
            "table orders partition (dt=:DS_day) select * from :{DS_db}.s where d = :DS_day_2;",
            "'batch';\n        INSERT INTO a SELECT * FROM b WHERE dt = :DS_day;",
            "call total(:DS_day, @`sum`);\n        select @`sum` as `sum`;",
            "limits:\n      memory: \"512MiB\"\n      cpu: 1500m\n    alert_after: 5m\n",
        ],
    );
}

#[test]
fn a_reply_is_judged_by_its_body_alone() {
    let cluster = Cluster::new();
    let (_master, _host) = (cluster.master(0), cluster.worker("w1"));
    let (runtime, address) = (tokio::runtime::Runtime::new().unwrap(), free_address());
    let answer = async |uri: Uri| match uri.path() {
        "/gone" => (StatusCode::NOT_FOUND, "no such 订单"),
        "/empty" => (StatusCode::OK, ""),
        _ => (StatusCode::OK, r#"{"state":"done"}"#),
    };
    let listener = runtime.block_on(tokio::net::TcpListener::bind(address)).unwrap();
    runtime.spawn(axum::serve(listener, axum::Router::new().fallback(answer)).into_future());
    let checks = [
        ("has", "job", "BODY_CONTAINS", "\"done\""),
        ("has-not", "job", "BODY_CONTAINS", "DONE"),
        ("lacks", "job", "BODY_NOT_CONTAINS", "null"),
        ("lacks-not", "job", "BODY_NOT_CONTAINS", "done"),
        ("gone", "gone", "BODY_CONTAINS", "订单"),
        ("empty", "empty", "BODY_NOT_CONTAINS", "error"),
    ];
    let tasks = (1..).zip(checks).map(|(code, (name, path, check, text))| {
        task(code, name, "HTTP", json!({"url": format!("http://{address}/{path}"), "httpCheckCondition": check, "condition": text}))
    });
    let tasks = tasks.chain([shell(9, "show", "echo '${has.response}'")]);
    import_into(&cluster, &[workflow(1, "flow", tasks.collect(), &[(1, 9)])]);
    let run = cluster.trigger("flow");
    assert_eq!(tasks_in(&run.ends("failed"), "failed"), "empty has-not lacks-not");
    assert_eq!(run.log("show", 1), r#"{"state":"done"}"#);
}

/// DataX and Sqoop are stand-ins that print what they are given. The remote host is a real sshd.
#[test]
fn programs_get_their_jobs_and_a_remote_script_ends_with_its_task() {
    let cluster = Cluster::new().with_secret_key();
    let (_master, mut host, far) = (cluster.master(0), cluster.host("w1"), cluster.host("far"));
    // The host's own key also serves to sign in.
    fs::copy(far.dir.join("host_key.pub"), far.dir.join("authorized_keys")).unwrap();
    let host_key = fs::read_to_string(far.dir.join("host_key.pub")).unwrap();
    cluster.write("known_hosts", format!("[{}]:{} {host_key}", far.ssh.ip(), far.ssh.port()));
    let known_hosts = cluster.path("known_hosts");
    let ssh = format!(
        "exec {} -F /dev/null -o UserKnownHostsFile={} \"$@\"",
        program("ssh").display(),
        known_hosts.display()
    );
    for (name, script) in [("ssh", &*ssh), ("sqoop", "printf '[%s]' \"$@\"; wc -c < password")] {
        cluster.write(&format!("bin/{name}"), format!("#!/bin/sh\n{script}\n"));
        fs::set_permissions(cluster.path("bin").join(name), fs::Permissions::from_mode(0o755))
            .unwrap();
    }
    let datax = "import json, sys\njob = json.load(open(sys.argv[2]))['job']['content'][0]\n\
                 job['reader']['parameter']['password'] = len(job['reader']['parameter']['password'])\n\
                 print(sys.argv[1], json.dumps(job['reader'], sort_keys=True), job['writer']['parameter']['column'])";
    cluster.write("bin/datax.py", datax);
    let path = format!("{}:{}", cluster.path("bin").display(), std::env::var("PATH").unwrap());
    let mut worker = cluster.worker_command(&host);
    cluster
        .start_worker_with(&mut host, worker.env("PATH", path).env("DATAX_HOME", cluster.path("")));

    for (name, value) in [
        ("1-url", "jdbc:mysql://db/a?x=1&y=2"),
        ("1-user", "etl"),
        ("2-url", &format!("ssh://{}", far.ssh_address())),
    ] {
        cluster.remora(&["var", "set", &format!("datasource-{name}"), value]).ok();
    }
    cluster.set_secret("datasource-1-password", r#"p"a\s&s'word"#).ok();
    cluster
        .set_secret("datasource-2-key", &fs::read_to_string(far.dir.join("host_key")).unwrap())
        .ok();
    let datax = json!({
        "customConfig": 0, "dsType": "MYSQL", "dataSource": 1, "dtType": "MYSQL", "dataTarget": 1, "xmx": 2, "targetTable": "t",
        "sql": "select o.id, sum(`a`) as total from o where d = '$[yyyyMMdd]' and r = '$region'",
    });
    let source = json!({"srcDatasource": 1, "srcQueryType": 1, "srcQuerySql": "select * from o where r = '${region}'"});
    let target =
        json!({"targetPath": "/o/$[yyyy]", "deleteTargetDir": true, "fieldsTerminated": "\\t"});
    let sqoop = json!({
        "jobType": "TEMPLATE", "jobName": "copy", "modelType": "import", "concurrency": 1, "sourceType": "MYSQL",
        "targetType": "HDFS", "sourceParams": source.to_string(), "targetParams": target.to_string(),
    });
    let remote = |code, name, script: &str| {
        task(
            code,
            name,
            "REMOTESHELL",
            json!({"type": "SSH", "datasource": 2, "rawScript": script}),
        )
    };
    let gives = json!({"taskParams": {"localParams": [parameter("OUT", "k", "")]}});
    let tasks = vec![
        task(1, "datax", "DATAX", datax),
        task(2, "sqoop", "SQOOP", sqoop),
        remote(3, "gives", "cat\necho \"#{setValue(k=${region} ${SSH_CONNECTION:+far})}\"")
            .with(gives),
        remote(4, "fails", "exit 3"),
    ];
    let stays = remote(
        1,
        "stays",
        &format!("sleep 600 & echo $! > {}; wait", cluster.path("pid").display()),
    );
    let flows = [
        workflow(1, "flow", tasks, &[]).with_globals(&[("region", "e'u")]),
        workflow(2, "long", vec![stays], &[]),
    ];
    import(&cluster.path(""), "dolphinscheduler", &json!(flows).to_string(), &[]);
    // There is no YARN here on which to look for the job's tag.
    let file = written(&cluster.path(""), "flow.yaml");
    assert_has(&file, &["    with:\n      connection: yarn\n"]);
    cluster.write("out/flow.yaml", file.replace("    with:\n      connection: yarn\n", ""));
    cluster.remora(&["apply", "out"]).ok();

    let run = trigger(&cluster, &["flow", "--date", "2027-03-04"]);
    assert_eq!(tasks_in(&run.ends("failed"), "failed"), "fails");
    assert_eq!(run.attempts("fails", "exit_code"), [3]);
    assert_eq!(run.task("gives")["outputs"], json!({"k": "e'u far"}));
    assert_has(
        &run.log("datax", 1),
        &[
            r#"--jvm=-Xms1G -Xmx2G {"name": "mysqlreader""#,
            r#""jdbcUrl": ["jdbc:mysql://db/a?x=1&y=2"]"#,
            r#"from o where d = '20270304' and r = 'e'u'"]}], "password": 12, "username": "etl"}} ['`id`', '`total`']"#,
        ],
    );
    let key = run.attempts("sqoop", "submission_key")[0].as_str().unwrap().to_owned();
    assert_has(
        &run.log("sqoop", 1),
        &[
            &format!(
                "[import][-D][mapreduce.job.tags={key}][-D][mapred.job.name=copy][-m][1][--connect][jdbc:mysql://db/a?x=1&y=2]"
            ),
            r"[--query][select * from o where r = 'e'u' AND $CONDITIONS][--target-dir][/o/2027][--delete-target-dir][--fields-terminated-by][\t]",
            "[NULL]12",
        ],
    );

    let long = cluster.trigger("long");
    let pid = || fs::read_to_string(cluster.path("pid")).ok()?.trim().parse::<i32>().ok();
    until("the remote script to start", || pid().is_some());
    cluster.remora(&["cancel", &long.id]).ok();
    until("the remote script to end", || !is_alive(pid().unwrap()));
}
