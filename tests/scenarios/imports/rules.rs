//! DolphinScheduler's rules for parameters, branches, periods and schedules, from its source.

use serde_json::{Value, json};

use super::dolphinscheduler::{import_into, tasks_in, trigger};
use super::export::{Edit, parameter, shell, task, workflow};
use super::{assert_has, import, written};
use crate::harness::{Cluster, Outcome, remora, scratch, until};

fn with_locals(task: Value, locals: &[(&str, &str, &str)]) -> Value {
    let locals = locals.iter().map(|(direction, name, value)| parameter(direction, name, value));
    task.with(json!({"taskParams": {"localParams": Value::from_iter(locals)}}))
}

#[test]
fn a_name_has_the_value_that_each_release_gave_it() {
    let cluster = Cluster::new();
    let (_master, _host) = (cluster.master(0), cluster.worker("w1"));
    let script = r##"rows=42 region=own
echo "#{setValue(rows=${rows})}"
echo "\${setValue(a.b c=${region})}"
echo '#{setValue(REMORA_ERROR=x=y)}'
echo 'late #{setValue(PATH=${region})}'"##;
    let names = ["rows", "a.b c", "REMORA_ERROR", "PATH", "unset"].map(|name| ("OUT", name, ""));
    let flow = |code, name: &str| {
        let show = shell(
            2,
            "show",
            "echo \"${rows}/${a.b c}/${REMORA_ERROR}/${PATH}/${unset}/${region}\"",
        );
        let tasks = vec![
            with_locals(shell(1, "give", script), &names),
            with_locals(show, &[("IN", "region", "")]),
            with_locals(shell(3, "own", "echo \"[${rows}]\""), &[("IN", "rows", "")]),
        ];
        workflow(code, name, tasks, &[(1, 2), (1, 3)])
            .with_globals(&[("region", "eu"), ("unset", "global")])
    };
    let old = flow(2, "v2").with(json!({"processDefinition": {"executionType": null}}));
    import_into(&cluster, &[flow(1, "v3"), old]);
    cluster.write("new.json", flow(3, "v33").to_string().replace("\"process", "\"workflow"));
    cluster.remora(&["import", "dolphinscheduler", "new.json", "--out", "new"]).ok();
    cluster.remora(&["apply", "new"]).ok();

    for (name, shown, own) in [
        ("v3", "42/own/x=y/eu//", "[]"),
        // Version 2 pastes a task's own OUT parameters too, and reads fewer marks.
        ("v2", "/own/x//global/", "[]"),
        ("v33", "42/own/x=y/eu//", "[42]"),
    ] {
        let run = cluster.trigger(name);
        run.ends("succeeded");
        assert_eq!([run.log("show", 1), run.log("own", 1)], [shown, own], "{name}");
    }
}

#[test]
fn the_named_release_decides_what_becomes_of_missed_ticks() {
    let flow = workflow(1, "w", vec![shell(1, "t", "true")], &[]);
    let export = json!([flow.with_schedule(json!({"crontab": "0 0 4 * * ? *"}))]).to_string();
    for (release, catchup) in
        [("3.0.1", "none"), ("3.0.4", "latest"), ("3.1.4", "none"), ("3.1.5", "all")]
    {
        let home = scratch();
        let report = import(home.path(), "dolphinscheduler", &export, &["--release", release]);
        assert_has(&written(home.path(), "w.yaml"), &[&format!("catchup: {catchup}\n")]);
        assert!(!report.contains("--release"), "{report}");
    }
    let home = scratch();
    super::try_import(home.path(), "dolphinscheduler", &export, &["--release", "3.1"])
        .fails(2, &["in full"]);
    let report = import(home.path(), "dolphinscheduler", &export, &[]);
    assert_has(&report, &["rules of release 3.2", "--release"]);
}

#[test]
fn a_branch_fails_or_rejoins_as_it_did() {
    let cluster = Cluster::new();
    let (_master, _host) = (cluster.master(0), cluster.worker("w1"));
    let switch = |default: Value| {
        let cases = json!([{"condition": "${n} > 5", "nextNode": 2}]);
        task(
            1,
            "pick",
            "SWITCH",
            json!({"switchResult": {"dependTaskList": cases, "nextNode": default}}),
        )
    };
    let item = json!({"dependItemList": [{"depTaskCode": 5, "status": "SUCCESS"}]});
    let judge = json!({"dependence": {"dependTaskList": [item]}, "conditionResult": {"successNode": [3], "failedNode": [2]}});
    let rest =
        || [(2, "clean"), (3, "load"), (4, "end")].map(|(code, name)| shell(code, name, "true"));
    let flow = |code, name, first: Vec<Value>, more: &[(i64, i64)]| {
        let edges = [&[(1, 2), (1, 3), (2, 3), (3, 4)], more].concat();
        workflow(code, name, [first, rest().to_vec()].concat(), &edges).with_globals(&[("n", "")])
    };
    import_into(
        &cluster,
        &[
            flow(1, "rejoin", vec![switch(json!(3))], &[]),
            workflow(2, "open", vec![switch(Value::Null), shell(2, "clean", "true")], &[(1, 2)])
                .with_globals(&[("n", "1")]),
            flow(
                3,
                "judged",
                vec![shell(5, "probe", "test ${n} = 1"), task(1, "judge", "CONDITIONS", judge)],
                &[(5, 1)],
            ),
        ],
    );
    let cases = [
        ("rejoin", "n=9", "succeeded", "clean end load pick"),
        ("rejoin", "n=", "succeeded", "end load pick"),
        ("rejoin", "n=many", "succeeded", "end load pick"),
        ("open", "n=9", "succeeded", "clean pick"),
        ("open", "n=1", "failed", ""),
        ("judged", "n=1", "succeeded", "end judge load load-check probe"),
        ("judged", "n=2", "failed", "clean judge"),
    ];
    let runs = cases.map(|(name, param, ..)| trigger(&cluster, &[name, "-p", param]));
    for (run, (name, param, state, succeeded)) in runs.iter().zip(cases) {
        assert_eq!(tasks_in(&run.ends(state), "succeeded"), succeeded, "{name} {param}");
    }
}

#[test]
fn each_period_is_the_one_that_dolphinscheduler_waits_for() {
    // The run is for Wednesday, 12 March 2025, 14:30.
    let periods = [
        ("currentHour", "2025-03-12T14:00:00+08:00 2025-03-12T15:00:00+08:00"),
        ("last1Hour", "2025-03-12T13:00:00+08:00 2025-03-12T14:00:00+08:00"),
        ("last2Hours", "2025-03-12T12:00:00+08:00 2025-03-12T14:00:00+08:00"),
        ("last3Hours", "2025-03-12T11:00:00+08:00 2025-03-12T14:00:00+08:00"),
        ("last24Hours", "2025-03-11T01:00:00+08:00 2025-03-12T01:00:00+08:00"),
        ("today", "2025-03-12 2025-03-12"),
        ("last1Days", "2025-03-11 2025-03-11"),
        ("last2Days", "2025-03-10 2025-03-11"),
        ("last3Days", "2025-03-09 2025-03-11"),
        ("last7Days", "2025-03-05 2025-03-11"),
        ("thisWeek", "2025-03-10 2025-03-12"),
        ("lastWeek", "2025-03-03 2025-03-09"),
        ("lastMonday", "2025-03-03 2025-03-03"),
        ("lastThursday", "2025-03-06 2025-03-06"),
        ("lastSunday", "2025-03-09 2025-03-09"),
        ("thisMonth", "2025-03-01 2025-03-12"),
        ("thisMonthBegin", "2025-03-01 2025-03-01"),
        ("thisMonthEnd", "2025-03-01 2025-03-01"),
        ("lastMonth", "2025-02-01 2025-02-28"),
        ("lastMonthBegin", "2025-02-01 2025-02-01"),
        ("lastMonthEnd", "2025-02-28 2025-02-28"),
    ];
    let items = Value::from_iter(
        periods.map(|(period, _)| json!({"definitionCode": 1, "dateValue": period})),
    );
    let dependence = json!({"dependTaskList": [{"relation": "OR", "dependItemList": items}]});
    let wait = task(1, "wait", "DEPENDENT", json!({"dependence": dependence}));
    let flows = [(1, "feed", shell(1, "t", "true")), (2, "flow", wait)];
    let flows = flows
        .map(|(code, name, task)| workflow(code, name, vec![task], &[]).with_schedule(json!({})));
    let home = scratch();
    import(home.path(), "dolphinscheduler", &json!(flows).to_string(), &[]);
    let flags = ["--task", "wait", "--date", "2025-03-12 14:30", "--var", "remora-url=x"];
    let shown = Outcome::of(remora(home.path()).args(["render", "out/flow.yaml"]).args(flags)).ok();
    let windows = shown.split("feed ").skip(1).map(|it| it.split(['\n', '\\']).next().unwrap());
    assert_eq!(Vec::from_iter(windows), periods.map(|it| it.1));
}

#[test]
fn a_wait_for_today_does_not_last_until_a_frequent_workflows_last_tick() {
    for (cron, period, key) in [
        ("0 0 0,12 * * ?", "today", "poll_every:"),
        ("0 0 * ? * MON", "thisWeek", "poll_every:"),
        ("0 */5 * * * ?", "currentHour", "poll_every:"),
        ("0 0 * * * ?", "currentHour", "wait_for:"),
        ("0 0 * * * ?", "last1Days", "wait_for:"),
        ("0 0 4 * * ?", "today", "wait_for:"),
    ] {
        let items = json!([{"definitionCode": 1, "dateValue": period}]);
        let dependence = json!({"dependTaskList": [{"dependItemList": items}]});
        let wait = task(1, "wait", "DEPENDENT", json!({"dependence": dependence}));
        let feed = workflow(1, "feed", vec![shell(1, "t", "true")], &[]);
        let flows = json!([
            feed.with_schedule(json!({"crontab": cron})),
            workflow(2, "flow", vec![wait], &[])
        ]);
        let home = scratch();
        import(home.path(), "dolphinscheduler", &flows.to_string(), &[]);
        assert_has(&written(home.path(), "flow.yaml"), &[key]);
    }
}

#[test]
fn one_of_several_workflows_ends_a_wait_with_or() {
    let cluster = Cluster::new().with_secret_key();
    let (_master, _host) = (cluster.master(0), cluster.worker("w1"));
    let item = |code: i64, task: i64, period: &str| json!({"definitionCode": code, "depTaskCode": task, "dateValue": period});
    let groups = json!([
        {"relation": "AND", "dependItemList": [item(1, 0, "today")]},
        {"relation": "AND", "dependItemList": [item(2, 1, "last1Days"), item(2, 0, "currentHour")]},
    ]);
    let dependence = json!({"relation": "OR", "checkInterval": 1, "dependTaskList": groups});
    let feed = |code, name| {
        workflow(code, name, vec![shell(1, "load", "${do}")], &[]).with_globals(&[("do", "true")])
    };
    let wait = task(1, "wait", "DEPENDENT", json!({"dependence": dependence}));
    cluster.set_secret("remora-viewer", &cluster.token("sensor", "--role viewer")).ok();
    cluster.remora(&["var", "set", "remora-url", &cluster.url(0)]).ok();
    import_into(
        &cluster,
        &[feed(1, "main"), feed(2, "spare"), workflow(3, "report", vec![wait], &[])],
    );

    trigger(&cluster, &["main", "--date", "2025-03-10", "-p", "do=false"]).ends("failed");
    trigger(&cluster, &["spare", "--date", "2025-03-09"]).ends("succeeded");
    let report = trigger(&cluster, &["report", "--date", "2025-03-10 06:30"]);
    until("the spare's hour to be missed", || {
        report.task("wait").to_string().contains("spare has not succeeded for 2025-03-10T06")
    });
    trigger(&cluster, &["spare", "--date", "2025-03-10 06:10"]).ends("succeeded");
    report.ends("succeeded");

    trigger(&cluster, &["spare", "--date", "2025-03-09", "-p", "do=false"]).ends("failed");
    trigger(&cluster, &["report", "--date", "2025-03-10 06:40"]).ends("failed");
}

#[test]
fn zones_and_expressions_are_read_as_java_and_quartz_read_them() {
    // Each was checked against Quartz 2.3.2 and Java 17.
    let schedules = [
        ("0 0/0 4 * * ? *", "GMT+8", "0 0 4 * * ? *", "Etc/GMT-8"),
        ("0 */0 4 * * ?", "GMT-03:00", "0 * 4 * * ?", "Etc/GMT+3"),
        ("0 5-9/0 4 * * ?", "GMT+0530", "0 5 4 * * ?", "Asia/Kolkata"),
        ("0 0 4 ? * MON-FRI/2", "CTT", "0 0 4 ? * MON-FRI", "Asia/Shanghai"),
        ("0 0 4 1 jan/3 ?", "PST", "0 0 4 1 JAN ?", "America/Los_Angeles"),
        ("0 0 4 ? * MONDAY-FRIDAY", "EST", "0 0 4 ? * MON", "Etc/GMT+5"),
        ("0 0 4 ? * 5-0", "UTC+8", "0 0 4 ? * 5-7", "UTC"),
        ("0 0 4 ? * 2,6#3", "asia/shanghai", "0 0 4 ? * 2#3", "UTC"),
        ("0 0 4,,6x * * ? * extra", "PRC", "0 0 4,6 * * ? *", "PRC"),
        ("0 0-30/90 4 * * ?", "GMT+0", "0 0 4 * * ?", "GMT+0"),
        ("0 0 4 1 1 ? 1960-2199/30", "UTC", "0 0 4 1 1 ? 1990-2100/30", "UTC"),
        ("0 0 22-2/3 L-2W * ?", "UTC", "0 0 22-2/3 L-2W * ?", "UTC"),
        ("0 0 4 10,15W * ?", "UTC", "0 0 4 10W * ?", "UTC"),
    ];
    let flows = (1..).zip(schedules).map(|(code, (cron, zone, ..))| {
        workflow(code, &format!("w{code}"), vec![shell(1, "t", "true")], &[])
            .with_schedule(json!({"crontab": cron, "timezoneId": zone}))
    });
    let home = scratch();
    let report = import(home.path(), "dolphinscheduler", &Value::from_iter(flows).to_string(), &[]);
    assert_has(&report, &["unknown zone `UTC+8`"]);
    for (code, (.., cron, zone)) in (1..).zip(schedules) {
        assert_has(
            &written(home.path(), &format!("w{code}.yaml")),
            &[&format!("cron: \"{cron}\"\n  timezone: {zone}\n")],
        );
    }
}
