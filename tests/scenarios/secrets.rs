//! Secrets reach tasks, and nothing else. Those of engines' connections are in `authors`.

use std::fs;

use crate::harness::{Cluster, Outcome, remora, scratch, until};

const VALUE: &str = "s3cr3t w0rd/\"&";

/// Prints its secret whole, a byte at a time and to its outputs, and marks what it got.
const LEAKY: &str = r#"
tasks:
  leak:
    secrets: {PASSWORD: db-password}
    run: |
      echo "$PASSWORD" >> "$MARKS/got"
      echo "whole: $PASSWORD." >&2
      for ((i = 0; i < ${#PASSWORD}; i++)); do printf %s "${PASSWORD:i:1}"; sleep 0.02; done
      echo "url=db://me:$PASSWORD@host" >> "$REMORA_OUTPUT"
      echo
      bash "$MARKS/gated"
      printf 'again: %s, s3c' "$PASSWORD"
"#;

#[test]
fn a_secret_reaches_its_task_and_is_nowhere_else_even_after_a_change_and_a_fence() {
    let cluster = Cluster::new().with_secret_key();
    let master = cluster.master(0);
    let mut doomed = cluster.worker("w1");
    cluster.set_secret("db-password", &format!("{VALUE}\r\n")).ok();
    let run = cluster.start("job", LEAKY);
    cluster.marks.started("leak", 1);
    let printed = "whole: ***.\n***\nattempt 1 is waiting";
    until("the log", || run.log("leak", 1) == printed);

    let commands = fs::read_dir("/proc").unwrap().flatten();
    let commands = commands.filter_map(|it| fs::read(it.path().join("cmdline")).ok());
    assert!(!String::from_utf8_lossy(&commands.flatten().collect::<Vec<_>>()).contains("s3cr3t"));
    let folder = fs::read_dir(doomed.data_dir().join("attempts")).unwrap().next().unwrap().unwrap();
    assert_eq!(fs::read_to_string(folder.path().join("log")).unwrap().trim_end(), printed);

    cluster.set_secret("db-password", "s3cr3t-2").ok();
    let mut spare = cluster.worker("w2");
    doomed.kill_worker();
    cluster.marks.started("leak", 2);
    cluster.marks.open("leak");
    let status = run.ends("succeeded");

    assert_eq!(cluster.marks.lines("got"), [VALUE, "s3cr3t-2"]);
    assert_eq!(run.log("leak", 1), printed);
    assert!(run.log("leak", 2).ends_with("attempt 2 is done\nagain: ***, s3c"));
    assert_eq!(run.task("leak")["outputs"]["url"], "db://me:***@host");
    let listed = cluster.remora(&["secret", "list", "--json"]).json();
    assert_eq!(listed[0]["name"], "db-password");
    let seen = [status.to_string(), listed.to_string(), master.log(), spare.worker().log()];
    assert!(!seen.concat().contains("s3cr3t"), "{seen:#?}");
    cluster.postgres.assert_lacks("s3cr3t");
}

#[test]
fn a_secret_in_an_output_reaches_later_tasks_and_no_person() {
    let cluster = Cluster::new().with_secret_key();
    let (master, _host) = (cluster.master(0), cluster.worker("w1"));
    cluster.set_secret("db-password", VALUE).ok();
    let yaml = r#"
name: child
params: {path: ""}
outputs: {back: "{{ params.path }}"}
tasks: {use: {run: 'echo "child $PARAM_PATH" | tee -a "$MARKS/got"'}}
---
name: job
tasks:
  write:
    for_each: [a]
    secrets: {PASSWORD: db-password}
    run: echo "path=/data/$PASSWORD/today" >> "$REMORA_OUTPUT"
  each:
    needs: write
    for_each: "{{ tasks.write.outputs.path }}"
    if: item | length == 26
    uses: python
    with:
      args: ["{{ item }}"]
      script: import os, sys; print("item", sys.argv[1], file=open(os.environ["MARKS"] + "/got", "a"))
  call:
    needs: [write, each]
    workflow: {name: child, params: {path: "{{ tasks.write.outputs.path | from_json | first }}"}}
  read:
    needs: call
    env: {FOLDER: "{{ tasks.call.outputs.back }}"}
    run: echo "env $FOLDER" | tee -a "$MARKS/got"
  tell: {needs: [call, read], assert: {that: false, message: "{{ tasks.call.outputs.back }}"}}
"#;
    let run = cluster.start("job", yaml);
    let status = run.ends("failed");

    let got = ["item", "child", "env"].map(|how| format!("{how} /data/{VALUE}/today"));
    assert_eq!(cluster.marks.lines("got"), got);
    let (child, shown) = (cluster.run(&run.task("call")["run"].to_string()), "/data/***/today");
    assert_eq!(run.task("write[0]")["outputs"]["path"], shown);
    assert_eq!(run.task("each[0]")["item"], shown);
    assert_eq!(child.status()["params"]["path"], shown);
    assert_eq!(child.status()["outputs"]["back"], shown);
    assert_eq!(child.log("use", 1), format!("child {shown}"));
    assert_eq!(run.log("read", 1), format!("env {shown}"));
    assert!(run.task("tell")["reason"].as_str().unwrap().starts_with(shown));
    let seen = [status.to_string(), child.status().to_string(), master.log()].concat();
    assert!(!seen.contains("s3cr3t") && !seen.contains('\u{fdd2}'), "{seen}");
    cluster.postgres.assert_lacks("s3cr3t");
}

#[test]
fn what_a_task_prints_after_its_supervisor_was_killed_is_not_stored_unmasked() {
    let cluster = Cluster::new().with_secret_key();
    let _master = cluster.master(0);
    let mut doomed = cluster.worker("w1");
    cluster.set_secret("db-password", VALUE).ok();
    let script = r#"
      [ "$REMORA_ATTEMPT" = 1 ] || exit 0
      bash "$MARKS/gated"
      kill -9 $PPID
      echo "$PASSWORD"
      echo yes > "$MARKS/printed"
      sleep 600"#;
    let yaml =
        format!("tasks:\n  leak:\n    secrets: {{PASSWORD: db-password}}\n    run: |{script}");
    let run = cluster.start("job", &yaml);
    cluster.marks.started("leak", 1);
    doomed.worker().signal(rustix::process::Signal::STOP);
    cluster.marks.open("leak");
    until("the print", || !cluster.marks.lines("printed").is_empty());
    doomed.kill_worker();
    let _spare = cluster.worker("w2");

    run.ends("succeeded");
    assert!(run.log("leak", 1).starts_with("attempt 1 is waiting"));
    cluster.postgres.assert_lacks("s3cr3t");
}

#[test]
fn a_secret_that_cannot_be_had_fails_the_task_before_it_starts_and_says_why() {
    let cluster = Cluster::new().with_secret_key();
    let mut master = cluster.master(0);
    let _host = cluster.worker("w1");
    cluster.marks.open("leak");
    let fails_with = |words: &str| {
        let run = cluster.trigger("job");
        run.ends("failed");
        let reason = run.task("leak")["reason"].to_string();
        assert!(reason.contains(words), "{reason}");
    };
    let mut restart_with = |keys: &[&str]| {
        master.kill();
        cluster.write("secret_key", keys.iter().map(|it| it.repeat(32) + "\n").collect::<String>());
        master = cluster.master(0);
    };

    // Another namespace's secret is none of this workflow's.
    let mut elsewhere = cluster.command(&["secret", "set", "db-password", "--namespace", "sales"]);
    Outcome::with_input(&mut elsewhere, VALUE).ok();
    assert!(cluster.apply("job", LEAKY).contains("until you set the secret db-password"));
    fails_with("remora secret set db-password");

    restart_with(&["a"]);
    cluster.set_secret("db-password", VALUE).ok();
    restart_with(&["b"]);
    fails_with("not in the master's --secret-key-file");
    assert_eq!(cluster.marks.lines("got"), [""; 0]);

    restart_with(&["b", "a"]);
    restart_with(&["b"]);
    cluster.trigger("job").ends("succeeded");
    assert_eq!(cluster.marks.lines("got"), [VALUE]);

    cluster.remora(&["secret", "delete", "db-password", "--force"]).ok();
    cluster.remora(&["secret", "delete", "db-password"]).fails(2, &["no secret db-password"]);
    fails_with("is not set");
}

#[test]
fn a_secret_is_not_deleted_while_something_uses_it() {
    let cluster = Cluster::new().with_secret_key();
    let _master = cluster.master(0);
    let delete = |name| cluster.remora(&["secret", "delete", name]);
    for name in ["db-password", "db", "hook"] {
        cluster.set_secret(name, VALUE).ok();
    }
    cluster
        .apply("ops", "{kind: connection, name: ops, type: webhook, with: {url: {secret: hook}}}");
    let run = cluster.start("job", LEAKY);

    delete("hook").fails(2, &["used by the connection ops", "--force"]);
    delete("db-password").fails(2, &["used by the workflow job"]);
    delete("db").ok();
    cluster.apply("job", "tasks: {a: {run: echo db-password}}");
    delete("db-password").fails(2, &["used by run 1 of job"]);
    cluster.remora(&["cancel", &run.id]).ok();
    run.ends("cancelled");
    delete("db-password").ok();
}

#[test]
fn a_value_that_cannot_be_kept_safe_is_refused() {
    let cluster = Cluster::new();
    let _master = cluster.master(0);
    cluster.set_secret("db", VALUE).fails(2, &["--secret-key-file"]);
    cluster.set_secret("db", "abc\n").fails(2, &["at least 4"]);
    cluster.set_secret("db", &"x".repeat(1 << 20)).fails(2, &["at most 64 KiB"]);
    cluster.set_secret("db", "with\0nul").fails(2, &["NUL"]);
    cluster.set_secret("sales/a/b", VALUE).fails(2, &["name"]);
    assert_eq!(cluster.remora(&["secret", "list"]).ok(), "no secrets");

    cluster.write("weak", "password\n");
    let mut weak = cluster.master_command(0);
    Outcome::of(weak.args(["--secret-key-file", "weak"])).fails(2, &["openssl rand"]);
}

#[test]
fn run_takes_secrets_from_its_environment_and_gives_each_only_to_its_task() {
    let home = scratch();
    let yaml = "tasks:\n  with: {secrets: {A: api-key}, run: 'echo \"got ${#A}: $A\"'}\n  \
                without: {run: '! env | grep s3cr3t'}\n";
    fs::write(home.path().join("job.yaml"), yaml).unwrap();
    let mut run = remora(home.path());
    run.args(["run", "job.yaml"]);

    Outcome::of(&mut run).fails(2, &["REMORA_SECRET_API_KEY"]);
    let shown = Outcome::of(run.env("REMORA_SECRET_API_KEY", VALUE)).ok();
    assert!(shown.contains(&format!("got {}: ***", VALUE.len())), "{shown}");
}
