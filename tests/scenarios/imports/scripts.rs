//! Placeholders in scripts. The judge is the same script with the values pasted in.

use std::path::Path;
use std::process::Command;

use serde_json::{Value, json};

use super::dolphinscheduler::{import_into, trigger};
use super::export::{Edit, parameter, shell, task, workflow};
use super::{assert_has, import, written};
use crate::harness::{Cluster, Outcome, scratch};

const BASH: [&str; 16] = [
    r#"echo ${v} "${v}" '${v}' $'\t${v}' a${v}b"#,
    r#"echo "it's ${v}" 'say "${v}"' \' ${v}"#,
    r#"echo "$(echo '${v}' "'${v}'")" `echo '${v}'`"#,
    "# it's ${v}\necho '${v}' # don't\necho a#'${v}'",
    "cat <<EOF\nit's ${v} $(echo '${v}')\nEOF\necho '${v}'",
    "cat <<-'EOF'\n\tit's $HOME\n\tEOF\necho '${v}'",
    "cat <<A; cat <<B\n'${v}\nA\n\"${v}\nB\necho '${v}'",
    "cat <<< '${v}'; echo $((1 << 2)) '${v}'",
    "v=own; echo $v ${v} ${#v}",
    "for i in 1 2; do echo ${i} '${i}' ${HOME:+set}; done",
    "case ${v} in x) echo no ;; *) echo '${v}' ;; esac",
    "false\nfalse | true\necho on ${v}",
    "echo '${v}' | awk '{print $1 \"${v}\"}'",
    "echo '{{ params.v }} {% x' \"${v}\"",
    "  echo indented ${v}\r\necho \"two\r\nlines\"\r\n\r\n",
    "echo 值='${v}'",
];

const PYTHON: [&str; 7] = [
    r#"print('${v}', "a{b}${v}", '''it's ${v}''', r'\n${v}', u"${v}")"#,
    "n = ${n} + 1  # it's ${v}\nprint(n, [${n}])",
    "x = 3\nprint(f'{x} ${v} {{}}')",
    "print('a ${v} %s' % 1, '{} ${v}'.format(2), 'a' '${v}' 'c')",
    "from __future__ import annotations\nprint('${v}')",
    "for r in ['${v}']:\n    print(r if'${v}'else 0, '\\'${v}')",
    "print('{nothing}')",
];

/// Imports these tasks, runs them for this time in Shanghai, and returns their logs.
fn logs(tasks: Vec<Value>, globals: &[(&str, &str)], flags: &[&str]) -> Vec<String> {
    let cluster = Cluster::new();
    let (_master, _host) = (cluster.master(0), cluster.worker("w1"));
    let names: Vec<_> =
        tasks.iter().map(|task| task["name"].as_str().unwrap().to_owned()).collect();
    let export = workflow(1, "flow", tasks, &[]).with_globals(globals).with_schedule(json!({}));
    import(&cluster.path(""), "dolphinscheduler", &json!([export]).to_string(), &[]);
    cluster.remora(&["apply", "out"]).ok();
    let id = cluster
        .remora(&[&["trigger", "flow", "--date", "2024-03-31 01:02:03"], flags].concat())
        .ok();
    let run = crate::harness::Run { cluster: &cluster, id };
    run.ends("succeeded");
    names.iter().map(|name| run.log(name, 1)).collect()
}

#[test]
fn a_value_never_becomes_code() {
    let value = r#"'"; echo $(id) `id` {{ 7 * 7 }} \"#;
    let python = task(2, "python", "PYTHON", json!({"rawScript": "print('${v}')"}));
    let tasks = vec![shell(1, "bash", "echo '${v}'"), python];
    assert_eq!(logs(tasks, &[("v", "")], &["-p", &format!("v={value}")]), [value; 2]);
}

#[test]
fn dates_are_those_that_dolphinscheduler_gives() {
    // The run is for Sunday, 31 March 2024, 01:02:03.
    let dates = [
        (
            "${system.biz.date} ${system.biz.curdate} ${system.datetime}",
            "20240330 20240331 20240331010203",
        ),
        ("$[yyyy-MM-dd] $[yyyy-MM-dd-1] $[yyyyMMdd+7*2]", "2024-03-31 2024-03-30 20240414"),
        ("$[HHmmss-2/24] $[HH:mm+1/24/60] $[yy/M/d]", "230203 01:03 24/3/31"),
        ("$[yyyy-MM-dd'T'HH%] $[yyyy年MM月]", "2024-03-31T01% 2024年03月"),
        ("$[add_months(yyyyMMdd,-1)] $[add_months(yyyyMM,12*1)]", "20240229 202503"),
        ("$[this_day(yyyy-MM-dd)] $[last_day(yyyyMMdd)]", "2024-03-31 20240330"),
        (
            "$[month_first_day(yyyy-MM-dd,-1)] $[month_last_day(yyyy-MM-dd,-1)]",
            "2024-02-01 2024-02-29",
        ),
        (
            "$[week_first_day(yyyy-MM-dd,-1)] $[week_last_day(yyyy-MM-dd,1)]",
            "2024-03-18 2024-04-07",
        ),
        ("$[month_begin(yyyyMMdd,1)] $[month_end(yyyyMMdd,-1)]", "20240302 20240330"),
        ("$[week_begin(yyyyMMddHH,0)] $[week_end(yyyyMMdd,1)]", "2024032501 20240401"),
        ("$[year_week(yyyy-MM-dd)] $[year_week(yyyyMMdd)]", "2024-13 202413"),
        ("$[timestamp(yyyyMMddHHmmss-1)]", "1711731723"),
        // These are from Java's own formatter.
        ("$[YYYY-ww YY-w W] $[YYYY-ww W+273]", "2024-14 24-14 6 2025-01 5"),
        ("$[u y yyy yyyyy G GGGG]", "2024 2024 2024 02024 AD Anno Domini"),
        ("$[Q QQ QQQ QQQQ q] $[MMM MMMM MMMMM LL]", "1 01 Q1 1st quarter 1 Mar March M 03"),
        ("$[D DD DDD F g] $[E EEEE EEEEE e ee c]", "91 91 091 3 60400 Sun Sunday S 1 01 1"),
        ("$[a h hh K KK k kk] $[a h K k-1/24]", "AM 1 01 1 01 1 01 AM 12 0 24"),
        ("$[S SSS n A N] $[HH 'o''clock' '']", "0 000 0 3723000 3723000000000 01 o'clock '"),
        ("$[MMM ppM pppH]", "Mar  3   1"),
        ("$[year_week(yyyy-MM,2)] $[year_week(yyyyMM,7)]", "2024-13 202414"),
        ("$[add_months(yyyyMM-1,(3+1)/2)] $[week_begin(dd,-7+1)]", "202405-1 17"),
        (
            "$[timestamp(yyyyMMdd000000)] $[timestamp(add_months(yyyyMMddHHmmss,-1))]",
            "1711814400 1709139723",
        ),
        ("${day} ${path}", "2024-03-30 /data/2024-03-30/01"),
    ];
    let tasks = (1..)
        .zip(dates)
        .map(|(code, (text, _))| shell(code, &format!("t{code}"), &format!("echo \"{text}\"")));
    let globals = [("day", "$[yyyy-MM-dd-1]"), ("path", "/data/${day}/$[HH]")];
    assert_eq!(logs(tasks.collect(), &globals, &[]), dates.map(|it| it.1));
}

#[test]
fn any_text_gives_files_that_validate_and_keep_every_task() {
    const SOUP: [&str; 58] = [
        "${a}",
        "${b}",
        "${c}",
        "!{a}",
        "${",
        "$[",
        "]",
        "}",
        "{",
        "{{",
        "{%",
        "{#",
        "'",
        "\"",
        "`",
        "\\",
        "'''",
        "$(",
        "(",
        ")",
        "<<",
        "<<'E'",
        "E",
        "\n",
        "\r",
        "\t",
        " ",
        "#",
        "--",
        "/*",
        ";",
        ":",
        ": ",
        "-",
        "+",
        "1",
        "0",
        "*",
        "/",
        ",",
        "yyyy",
        "add_months(",
        "==",
        "&&",
        "||",
        "!(",
        "f'",
        "é",
        "值",
        "\u{0}",
        "\u{85}",
        "\u{2028}",
        "\u{feff}",
        "=",
        "-D",
        "--conf ",
        "---",
        "$[yyyyMMdd-1]",
    ];
    let mut random = fastrand::Rng::with_seed(8);
    let mut text =
        || String::from_iter((0..random.usize(..9)).map(|_| random.choice(SOUP).unwrap()));
    let mut workflows = Vec::new();
    for code in 1..=60 {
        let types = [
            "SHELL",
            "PYTHON",
            "SQL",
            "HTTP",
            "SPARK",
            "MR",
            "FLINK",
            "SEATUNNEL",
            "K8S",
            "SWITCH",
        ];
        let tasks = (1..).zip(types).map(|(code, r#type)| {
            let case = json!({"condition": text(), "nextNode": 11});
            let params = json!({
                "localParams": [parameter("IN", "a", &text())], "rawScript": text(), "sql": text(), "type": "MYSQL",
                "datasource": 1, "url": format!("http://host/{}", text()), "mainJar": {"resourceName": text(), "id": 1},
                "mainArgs": text(), "startupScript": "seatunnel.sh", "useCustom": true, "image": text(),
                "others": if code % 2 == 0 { String::new() } else { text() }, "switchResult": {"dependTaskList": [case]},
            });
            task(code, &text(), r#type, params).with(json!({"description": text()}))
        });
        let tasks = Vec::from_iter(
            tasks.collect::<Vec<_>>().into_iter().chain([shell(11, "last", "true")]),
        );
        let export = workflow(code, &format!("w{code}"), tasks, &[(10, 11)]);
        let description = json!({"processDefinition": {"description": text().replace('\0', "")}});
        workflows.push(export.with_globals(&[("b", &text().replace('\0', ""))]).with(description));
    }
    let home = scratch();
    let report = import(home.path(), "dolphinscheduler", &Value::from(workflows).to_string(), &[]);
    assert_eq!(report.lines().find(|line| line.contains("/not-imported")), None);
    assert_eq!(count_in_files(home.path(), "\n  last:\n"), 60);
    assert!(count_in_files(home.path(), "not imported: ") < 450, "few tasks were translated");
}

fn count_in_files(home: &Path, text: &str) -> usize {
    (1..=60).map(|code| written(home, &format!("w{code}.yaml")).matches(text).count()).sum()
}

#[test]
fn a_name_that_the_export_lacks_is_never_silently_empty() {
    let cluster = Cluster::new();
    let (_master, _host) = (cluster.master(0), cluster.worker("w1"));
    let tasks = vec![
        shell(4, "upper", "echo ${DAY}"),
        shell(5, "copied", "dt=${dt}"),
        shell(1, "lacking", "echo \"rm -r /data/${day}\"\necho done"),
        shell(2, "given", "echo ${region}"),
        task(3, "call", "HTTP", json!({"url": "http://host/${day}"})),
    ];
    let export = json!([workflow(1, "flow", tasks, &[])]).to_string();
    let report = import(&cluster.path(""), "dolphinscheduler", &export, &["-p", "region=eu"]);
    assert_has(
        &report,
        &[
            "flow/lacking: the export does not define `${day}`",
            "flow/call: the export",
            "`${DAY}`",
            "`${dt}`",
        ],
    );
    cluster.remora(&["apply", "out"]).ok();
    let run = cluster.trigger("flow");
    run.ends("failed");
    assert_eq!(
        ["lacking", "upper", "copied"].map(|it| run.task(it)["state"].take()),
        ["failed"; 3]
    );
    assert!(!run.log("lacking", 1).contains("rm -r"));
    assert_eq!(run.log("given", 1), "eu");
}

#[test]
fn text_that_a_language_reads_as_code_does_what_it_did() {
    let globals = [
        ("n", "3"),
        ("cmd", "$(echo made)"),
        ("list", "a,b"),
        ("quoted", "'a  b' c"),
        ("pattern", "x|y"),
        ("home", "${HOME}/data"),
        ("tab", "\\t"),
        ("name", "len"),
        ("two", "a b"),
    ];
    let scripts = [
        "for i in {1..${n}}; do echo \"part $i\"; done; echo {${list}}.csv",
        "echo ${cmd} \"${cmd}\" '${cmd}'",
        "printf '[%s]' ${quoted} '${n}'; echo",
        "case y in ${pattern}) echo match;; esac",
        "v_${n}=set; t3=table; echo $v_${n} $t${n} ${n}>/dev/null",
        "IFS=,\nprintf '[%s]' ${list}; echo",
        "cat <<'E'\n$HOME `id` \\ ${two} ${#n}\nE\necho \\${n}",
        "test ${home} = $HOME/data && echo same",
        "v=${two} 2> /dev/null; echo \"[$v]\"",
    ];
    let programs = [
        "print('a${tab}b', ${name}('xy'), b'${n}')",
        "x_${n} = 1${n}\nprint(x_3, f'{x_3 + ${n}}')",
    ];
    let all = scripts
        .map(|it| ("SHELL", "bash", it))
        .into_iter()
        .chain(programs.map(|it| ("PYTHON", "python3", it)));
    let tasks = (1..).zip(all.clone()).map(|(code, (r#type, _, script))| {
        task(code, &format!("t{code}"), r#type, json!({"rawScript": script}))
    });
    for ((_, program, script), log) in all.zip(logs(tasks.collect(), &globals, &[])) {
        let paste = |script: String, (name, value): &(&str, &str)| {
            script.replace(&format!("${{{name}}}"), value)
        };
        let pasted = globals.iter().fold(script.to_owned(), paste);
        assert_eq!(log, Outcome::of(Command::new(program).args(["-c", &pasted])).ok(), "{script}");
    }
}

#[test]
fn only_a_plain_word_or_the_default_is_pasted() {
    let cluster = Cluster::new();
    let (_master, _host) = (cluster.master(0), cluster.worker("w1"));
    let spark = task(
        2,
        "spark",
        "SPARK",
        json!({"deployMode": "local", "mainJar": {"id": 1}, "mainArgs": "${flags}"}),
    );
    let globals = [("day", "$(echo today)"), ("flags", "-a -b")];
    let report = import_into(
        &cluster,
        &[
            workflow(1, "flow", vec![shell(1, "bash", "echo ${day}")], &[]).with_globals(&globals),
            workflow(2, "job", vec![shell(1, "later", "load.sh & # later"), spark], &[])
                .with_globals(&globals),
        ],
    );
    assert_has(
        &report,
        &[
            "unless `day` is a plain word",
            "unless `flags` has its default",
            "what it leaves in the background",
        ],
    );
    assert_has(
        &written(&cluster.path(""), "job.yaml"),
        &[r#"args: ["-a", "-b"]"#, "params.flags == '-a -b'"],
    );

    let run = trigger(&cluster, &["flow", "-p", "day=2027-01-04"]);
    run.ends("succeeded");
    assert_eq!(run.log("bash", 1), "2027-01-04");
    let run = trigger(&cluster, &["flow", "-p", "day=$(echo other)"]);
    run.ends("failed");
    assert_has(
        run.task("bash")["reason"].as_str().unwrap(),
        &["DS_day is pasted into the program"],
    );
}

mod slow {
    use super::*;

    #[test]
    #[ignore = "slow"]
    fn a_script_prints_what_it_would_with_the_values_pasted_in() {
        let scripts = BASH
            .map(|it| ("SHELL", "bash", it))
            .into_iter()
            .chain(PYTHON.map(|it| ("PYTHON", "python3", it)));
        let tasks = (1..).zip(scripts.clone()).map(|(code, (r#type, _, script))| {
            task(code, &format!("t{code}"), r#type, json!({"rawScript": script}))
        });
        let logs = logs(tasks.collect(), &[("v", "some-值"), ("n", "41")], &[]);
        for ((_, program, script), log) in scripts.zip(logs) {
            let pasted =
                script.replace("${v}", "some-值").replace("${n}", "41").replace("\r\n", "\n");
            assert_eq!(
                log,
                Outcome::of(Command::new(program).args(["-c", &pasted])).ok(),
                "{script}"
            );
        }
    }
}
