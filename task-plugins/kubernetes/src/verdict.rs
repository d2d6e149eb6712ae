//! How a Job has gone.
//!
//! The Job's own conditions are not enough. A pod that is drained or preempted gets SIGTERM, and if
//! its program then exits with 0, the Job reads Complete. So a success needs the pod itself, and a
//! pod that nobody has stopped.

use k8s_openapi::jiff::Timestamp;
use remora_plugin_sdk::{EngineError, Result, State, Status, exception};

use crate::environment::Environment;
use crate::job::{Job, JobApi, Note};
use crate::pod::{self, Pod};
use crate::server::shortened;
use crate::{events, log, outputs};

/// What [`Note::OUTCOME`] holds for a success. Any other text is the reason for a failure.
const SUCCEEDED: &str = "succeeded";

/// A Job and its pods, as they were read.
struct Observation<'a> {
    job: &'a Job,
    pods: &'a [Pod],
    /// The containers that do the task's work. The others are sidecars.
    work: &'a [&'a str],
}

#[derive(Debug, PartialEq)]
enum Verdict {
    Live,
    Ended(State, String),
    /// The work has exited with 0, in a pod that was not deleted or evicted.
    Finished,
    /// The Job is complete, and no pod is left to show whether it was stopped.
    PodGone,
    /// The pod was removed while its node, which is named, had not confirmed its stop.
    Unconfirmed(String),
    /// The Job has failed since its pod was removed, and nothing shows whether that still runs.
    Removed,
}

pub async fn status(
    api: &JobApi,
    job: &Job,
    work: &[&str],
    environment: &Environment<'_>,
) -> Result<Status> {
    if job.is_simply_running() {
        return Ok(State::Live.into());
    }
    let pods = pod::list(api, job.freshness()).await?;
    if pods.iter().any(|pod| pod.lacks_configuration(work[0])) {
        environment.create(job).await?;
    }
    let seen = Observation { job, pods: &pods, work };
    let stop = async || events::stop_of(api, work).await;
    let (state, diagnostics) = match seen.verdict() {
        Verdict::Live => (State::Live, seen.follow(api).await?),
        Verdict::Ended(State::Failed, failure) if job.note(Note::OUTCOME).is_none() => {
            (State::Failed, seen.with_exception(api, failure).await)
        }
        Verdict::Ended(state, diagnostics) => (state, diagnostics),
        Verdict::Finished => seen.finished(api).await?,
        Verdict::PodGone => seen.interrupted(&stop().await?.ok_or_else(|| {
            let reason = "its Job is complete, but its pod is gone, and a program that is stopped \
                          by a drain may also exit with 0";
            EngineError::InDoubt(reason.to_owned())
        })?),
        Verdict::Unconfirmed(node) => seen.interrupted(&stop().await?.ok_or_else(|| {
            EngineError::InDoubt(format!(
                "its pod was removed before node {node} had confirmed its stop, so it may still run"
            ))
        })?),
        Verdict::Removed => match stop().await? {
            Some(stop) => seen.interrupted(&stop),
            None if job.condition("Failed").is_some_and(|it| it.is_recent(Timestamp::now())) => {
                (State::Live, "its pod was removed, and its node has yet to tell of a stop".into())
            }
            None => {
                let reason = "its pod was removed and no node has told of its stop, so it may \
                              still run";
                return Err(EngineError::InDoubt(reason.to_owned()));
            }
        },
    };
    Ok(Status { state, diagnostics, url: None })
}

impl Observation<'_> {
    fn verdict(&self) -> Verdict {
        let Self { job, pods, .. } = self;
        // Before 1.31 a Job fails while its pod still runs, and a retry must not run beside that.
        if !pods.iter().all(Pod::has_ended) {
            return Verdict::Live;
        }
        match job.note(Note::OUTCOME) {
            Some(SUCCEEDED) => return Verdict::Ended(State::Succeeded, String::new()),
            Some(failure) => return Verdict::Ended(State::Failed, failure.to_owned()),
            None => {}
        }
        if !job.has_ended() {
            // The deadline of a suspended Job passes only when it is resumed, and then at once.
            let is_parked = job.is_cancelled() && job.condition("Suspended").is_some();
            if !is_parked {
                return Verdict::Live;
            }
            return Verdict::Ended(State::Cancelled, String::new());
        }
        // Even of a Job that has failed: Kubernetes looks at the deadline before it counts a pod
        // that has just succeeded, and it counts the exit code of a sidecar.
        if pods.iter().any(|pod| pod.work_outcome(self.work) == Some(Ok(()))) {
            return Verdict::Finished;
        }
        if let Some(failure) = pods.iter().find_map(Pod::own_failure) {
            return Verdict::Ended(State::Failed, failure);
        }
        if let Some(node) = job.note(Note::SILENT_NODE)
            && !pods.iter().any(|pod| self.work.iter().all(|it| pod.has_terminated(it)))
        {
            return Verdict::Unconfirmed(node.to_owned());
        }
        let may_run = pods.is_empty() || pods.iter().any(|pod| pod.running().next().is_some());
        if may_run && job.condition("Failed").is_some() && !job.is_cancelled() {
            return Verdict::Removed;
        }
        let disruption = pods.iter().find_map(Pod::disruption);
        let failure = job.condition("Failed").map(|failed| failed.reason.clone());
        match disruption.or(failure) {
            Some(cause) => {
                let (state, diagnostics) = self.interrupted(&cause);
                Verdict::Ended(state, diagnostics)
            }
            None => Verdict::PodGone,
        }
    }

    fn interrupted(&self, cause: &str) -> (State, String) {
        let failed = self.job.condition("Failed");
        if self.job.is_cancelled() && failed.is_none_or(|it| it.reason == "DeadlineExceeded") {
            return (State::Cancelled, String::new());
        }
        (State::Failed, format!("its pod was deleted or evicted ({cause})"))
    }

    /// The node also sends SIGTERM when a probe fails, and then only an event tells of it.
    async fn finished(&self, api: &JobApi) -> Result<(State, String)> {
        if self.pods.iter().any(Pod::has_probe)
            && let Some(stop) = events::stop_of(api, self.work).await?
        {
            return Ok((State::Failed, format!("its node stopped it: {stop}")));
        }
        Ok((State::Succeeded, String::new()))
    }

    /// Adds the exception that the first container has ended with, if its log shows one.
    async fn with_exception(&self, api: &JobApi, failure: String) -> String {
        // A traceback in the log of a container that the kernel killed is one that it had handled.
        if failure.contains("OOMKilled") {
            return failure;
        }
        let container = self.work[0];
        let has_failed = |pod: &&Pod| matches!(pod.work_outcome(&[container]), Some(Err(_)));
        let Some(pod) = self.pods.iter().find(has_failed) else { return failure };
        let log = log::tail(api, pod, container).await.unwrap_or_default();
        let mut status = Status { diagnostics: failure, ..State::Failed.into() };
        if let Some(cause) = exception::uncaught(&log) {
            exception::lead(&mut status, &shortened(cause));
        }
        status.diagnostics
    }

    /// Notes on a live Job what its pod will not be there to show, and says what it waits for.
    async fn follow(&self, api: &JobApi) -> Result<String> {
        const SIDECARS: &str = "its work has ended, and the rest of the pod is being stopped";
        let Self { job, pods, work } = self;
        if let Some(node) = pods.iter().find_map(|pod| pod.silent_node(Timestamp::now())) {
            if job.note(Note::SILENT_NODE).is_none() {
                api.add_note(Note::SILENT_NODE, node).await?;
            }
            return Ok(format!(
                "the pod is to stop, but node {node} has not confirmed that, so it may still run. \
                 If the node is off, delete it or give it the taint node.kubernetes.io/out-of-service"
            ));
        }
        // One call after the note, so that the log is copied before the pod is deleted.
        if job.note(Note::OUTCOME).is_some() {
            api.cancel().await?;
            return Ok(SIDECARS.to_owned());
        }
        let kept_alive = pods.iter().filter(|pod| pod.running().next().is_some());
        let outcome = match kept_alive.filter_map(|pod| pod.work_outcome(work)).next() {
            None => return Ok(self.hindrance(api).await.unwrap_or_default()),
            Some(Err(failure)) => self.with_exception(api, failure).await,
            Some(Ok(())) => match self.finished(api).await? {
                (State::Succeeded, _) => SUCCEEDED.to_owned(),
                (_, failure) => failure,
            },
        };
        if outcome == SUCCEEDED {
            outputs::note(api, pods, work[0]).await?;
        }
        api.add_note(Note::OUTCOME, &outcome).await?;
        Ok(SIDECARS.to_owned())
    }

    /// Why a live Job is not simply running.
    async fn hindrance(&self, api: &JobApi) -> Option<String> {
        let JobApi { server, name } = api;
        let warning = async |object| server.warnings.latest(server, &name.namespace, object).await;
        if let Some(hindrance) = self.job.hindrance() {
            return Some(hindrance.to_owned());
        }
        let Some(pod) = self.pods.last() else {
            let warning = warning(name.name.as_str()).await;
            return Some(format!("no pod yet{}", pod::detail(warning.as_deref())));
        };
        match pod.hindrance() {
            None if pod.is_pending() => {
                let warning = warning(pod.name()).await;
                Some(format!("the pod is starting{}", pod::detail(warning.as_deref())))
            }
            None if pod.has_terminated(self.work[0]) => {
                let other = pod.running().find(|it| self.work.contains(it))?;
                Some(format!(
                    "container {} has ended, and {other} still runs: if that one never ends, list \
                     it in `sidecars`",
                    self.work[0]
                ))
            }
            hindrance => hindrance,
        }
    }
}

#[cfg(test)]
mod tests {
    use serde::Deserialize;
    use serde_json::{Value, json};

    use super::*;

    const COMPLETE: [&str; 2] = ["Complete", "CompletionsReached"];
    const OVERDUE: [&str; 2] = ["Failed", "DeadlineExceeded"];

    fn verdict(condition: [&str; 2], annotations: &Value, pods: &[Value]) -> Verdict {
        let conditions = json!([{"type": condition[0], "reason": condition[1], "status": "True"}]);
        let job = json!({
            "metadata": {"annotations": annotations}, "spec": {},
            "status": {"conditions": conditions},
        });
        let pods = Vec::deserialize(json!(pods)).unwrap();
        Observation { job: &Job::deserialize(job).unwrap(), pods: &pods, work: &["main"] }.verdict()
    }

    fn state(verdict: Verdict) -> State {
        let Verdict::Ended(state, _) = verdict else { panic!("{verdict:?}") };
        state
    }

    fn cancelled() -> Value {
        json!({"remora/cancelled": "true"})
    }

    fn pod(phase: &str) -> Value {
        let state = match phase {
            "Running" => json!({"running": {}}),
            _ => json!({"terminated": {"exitCode": u8::from(phase == "Failed")}}),
        };
        let status =
            json!({"phase": phase, "containerStatuses": [{"name": "main", "state": state}]});
        json!({"metadata": {"name": "p"}, "status": status})
    }

    fn deleted(mut pod: Value, grace_seconds: u32) -> Value {
        pod["metadata"]["deletionTimestamp"] = "2027-01-01T00:00:00Z".into();
        pod["metadata"]["deletionGracePeriodSeconds"] = grace_seconds.into();
        pod
    }

    fn disrupted(mut pod: Value, reason: &str) -> Value {
        pod["status"]["conditions"] =
            json!([{"type": "DisruptionTarget", "status": "True", "reason": reason}]);
        pod
    }

    #[test]
    fn a_job_has_not_ended_while_its_pod_runs() {
        assert_eq!(verdict(OVERDUE, &cancelled(), &[deleted(pod("Running"), 30)]), Verdict::Live);
        let failing = ["FailureTarget", "DeadlineExceeded"];
        assert_eq!(verdict(failing, &cancelled(), &[]), Verdict::Live);
    }

    #[test]
    fn a_complete_job_succeeds_only_with_a_pod_that_nobody_stopped() {
        let of = |pods: &[Value]| verdict(COMPLETE, &json!({}), pods);
        let done = || pod("Succeeded");
        assert_eq!(of(&[done()]), Verdict::Finished);
        // A preemption that was called off leaves its condition behind for a while.
        assert_eq!(of(&[disrupted(done(), "PreemptionByScheduler")]), Verdict::Finished);
        for stopped in [
            deleted(done(), 30),
            disrupted(deleted(done(), 0), "EvictionByEvictionAPI"),
            disrupted(done(), "TerminationByKubelet"),
        ] {
            assert_eq!(state(of(&[stopped])), State::Failed);
        }
        assert_eq!(of(&[deleted(done(), 0)]), Verdict::PodGone);
        assert_eq!(of(&[]), Verdict::PodGone);
    }

    #[test]
    fn an_end_that_came_before_the_cancel_wins_and_one_that_obeyed_it_does_not() {
        let of = |pod| verdict(OVERDUE, &cancelled(), &[pod]);
        assert_eq!(of(pod("Succeeded")), Verdict::Finished);
        assert_eq!(state(of(pod("Failed"))), State::Failed);
        for phase in ["Succeeded", "Failed"] {
            assert_eq!(state(of(deleted(pod(phase), 30))), State::Cancelled);
        }
    }

    #[test]
    fn a_pod_that_is_removed_from_a_silent_node_is_not_known_to_have_stopped() {
        let notes = json!({"remora/cancelled": "true", "remora/silent-node": "n1"});
        let mut given_up = deleted(pod("Running"), 30);
        given_up["status"]["phase"] = "Failed".into();
        for pods in [vec![], vec![given_up]] {
            assert_eq!(verdict(OVERDUE, &notes, &pods), Verdict::Unconfirmed("n1".to_owned()));
        }
        let confirmed = deleted(pod("Failed"), 30);
        assert_eq!(state(verdict(OVERDUE, &notes, &[confirmed])), State::Cancelled);
    }

    #[test]
    fn a_pod_that_is_removed_at_once_is_not_known_to_have_stopped_either() {
        let of = |pods: &[Value]| verdict(["Failed", "BackoffLimitExceeded"], &json!({}), pods);
        assert_eq!(of(&[]), Verdict::Removed);
        assert_eq!(state(of(&[deleted(pod("Failed"), 30)])), State::Failed);
    }

    #[test]
    fn a_suspended_job_ends_only_by_a_cancel() {
        let suspended = ["Suspended", "JobSuspended"];
        assert_eq!(verdict(suspended, &json!({}), &[]), Verdict::Live);
        assert_eq!(state(verdict(suspended, &cancelled(), &[])), State::Cancelled);
    }
}
