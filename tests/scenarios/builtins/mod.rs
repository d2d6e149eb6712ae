//! The python, http, sql and mail plugins.

mod http;
mod mail;
mod protocol;
mod python;
pub mod sql;

use serde_json::Value;

use crate::harness::{Cluster, Host, Process, Run};

/// A cluster with one master and one worker.
struct Stage {
    _host: Host,
    _master: Process,
    cluster: Cluster,
}

impl Stage {
    fn new() -> Self {
        Self::on(Cluster::new())
    }

    fn on(mut cluster: Cluster) -> Self {
        cluster.worker_env.push(("NO_PROXY".into(), "127.0.0.0/8".into()));
        let master = cluster.master(0);
        Self { _host: cluster.worker("w1"), _master: master, cluster }
    }

    /// Runs a workflow to its end, which must be `state`.
    #[track_caller]
    fn run(&self, yaml: &str, state: &str) -> Run<'_> {
        let run = self.cluster.start("job", yaml);
        run.ends(state);
        run
    }
}

#[track_caller]
fn outputs(run: &Run, task: &str) -> Value {
    let mut task = run.task(task);
    assert_eq!(task["state"], "succeeded", "{task:#}");
    task["outputs"].take()
}

/// Asserts that a task failed, and that its status has `words` in it.
#[track_caller]
fn assert_failed(run: &Run, task: &str, words: &str) {
    let task = run.task(task);
    assert!(task["state"] == "failed" && task.to_string().contains(words), "{words:?}: {task:#}");
}

/// Asserts that `validate` refuses a task, with `words`.
#[track_caller]
fn assert_invalid(task: &str, words: &str) {
    let dir = crate::harness::scratch();
    std::fs::write(dir.path().join("job.yaml"), format!("tasks: {{a: {task}}}")).unwrap();
    let mut validate = crate::harness::remora(dir.path());
    let outcome = crate::harness::Outcome::of(validate.args(["validate", "job.yaml"]));
    assert!(outcome.code != Some(0) && outcome.stderr.contains(words), "{words:?}: {outcome:#?}");
}
