//! Runs and attempts as OpenLineage run events. A workflow is a job, and so is each of its tasks.

use std::time::Duration;

use remora_core::attempt::AttemptState;
use remora_core::id::WorkflowName;
use remora_core::run::Milestone;
use remora_core::word;
use remora_core::workflow::Item;
use remora_store::{AttemptSnapshot, Export};
use serde_json::{Map, Value, json};

use super::Failure;
use super::http::Server;
use super::ids::{Ids, Subject};

pub const TIMEOUT: Duration = Duration::from_secs(10);
const VERSION: &str = env!("CARGO_PKG_VERSION");
const PRODUCER: &str = concat!("pkg:generic/remora@", env!("CARGO_PKG_VERSION"));
const SPEC: &str = "https://openlineage.io/spec";

pub struct Lineage {
    pub server: Server,
    /// Of all jobs. It stands for the installation.
    pub namespace: String,
}

#[derive(Default)]
struct Facets(Map<String, Value>);

impl Facets {
    fn add(&mut self, key: &str, schema: &str, version: &str, mut facet: Value) {
        facet["_producer"] = PRODUCER.into();
        facet["_schemaURL"] =
            format!("{SPEC}/facets/{version}/{schema}.json#/$defs/{schema}").into();
        self.0.insert(key.to_owned(), facet);
    }
}

/// Names have no dots, so this is never ambiguous. All items of a list are one job.
fn job_name(WorkflowName { namespace, name }: &WorkflowName, task: Option<&str>) -> String {
    let task = task.map(|task| format!(".{}", Item::task_of(task))).unwrap_or_default();
    format!("{namespace}.{name}{task}")
}

impl Lineage {
    /// In the form that OpenLineage's integration for dbt reads.
    pub fn task_variable(&self, ids: &Ids, snapshot: &AttemptSnapshot) -> (&'static str, String) {
        let job = job_name(&snapshot.version.name, Some(&snapshot.attempt.task));
        let run = ids.uuid(Subject::launched(snapshot));
        ("OPENLINEAGE_PARENT_ID", format!("{}/{job}/{run}", self.namespace))
    }

    pub(super) async fn send(
        &self,
        ids: &Ids,
        export: &Export,
        link: Option<String>,
    ) -> Result<(), Failure> {
        let event = self.event(ids, export, link).to_string();
        self.server.post("application/json", event.into(), 1).await.map(drop)
    }

    pub(super) async fn probe(&self) -> Result<(), Failure> {
        self.server.reach().await
    }

    fn event(&self, ids: &Ids, export: &Export, link: Option<String>) -> Value {
        let Milestone { attempt, started_at, end, .. } = &export.milestone;
        let kind = match end.as_ref().map(|end| end.state) {
            None | Some(AttemptState::Running) => "START",
            Some(AttemptState::Succeeded) => "COMPLETE",
            Some(AttemptState::Failed | AttemptState::Lost) => "FAIL",
            Some(AttemptState::Cancelled | AttemptState::Suspended) => "ABORT",
        };
        let mut job = self.job(&export.workflow, attempt.as_ref().map(|it| &*it.task));
        job["facets"] = job_facets(export).0.into();
        json!({
            "eventType": kind,
            "eventTime": end.as_ref().map_or(started_at, |end| &end.at),
            "producer": PRODUCER,
            "schemaURL": format!("{SPEC}/2-0-2/OpenLineage.json#/$defs/RunEvent"),
            "run": {"runId": ids.uuid(Subject::of(export)), "facets": self.run_facets(ids, export, link).0},
            "job": job,
            "inputs": [],
            "outputs": [],
        })
    }

    fn job(&self, workflow: &WorkflowName, task: Option<&str>) -> Value {
        json!({"namespace": self.namespace, "name": job_name(workflow, task)})
    }

    fn run_facets(&self, ids: &Ids, export: &Export, link: Option<String>) -> Facets {
        let (Milestone { rerun, attempt, end, .. }, mut facets) =
            (&export.milestone, Facets::default());
        let time = json!({"nominalStartTime": export.scheduled_at});
        facets.add("nominalTime", "NominalTimeRunFacet", "1-0-1", time);
        let engine = json!({"name": "Remora", "version": VERSION});
        facets.add("processing_engine", "ProcessingEngineRunFacet", "1-1-1", engine);
        facets.add("tags", "TagsRunFacet", "1-0-0", run_tags(export, link));

        let parent = match (attempt, &export.parent, &export.parent_workflow) {
            (Some(_), ..) => {
                Some((Subject::rerun(export, *rerun), self.job(&export.workflow, None)))
            }
            (None, Some(call), Some(workflow)) => {
                Subject::caller(export).map(|it| (it, self.job(workflow, Some(&call.task))))
            }
            _ => None,
        };
        if let Some((run, job)) = parent {
            let parent = json!({"run": {"runId": ids.uuid(run)}, "job": job});
            facets.add("parent", "ParentRunFacet", "1-2-0", parent);
        }
        let tasks = export.needed_tasks.iter().map(|task| self.job(&export.workflow, Some(task)));
        let needs = tasks.chain(export.needed_workflows.iter().map(|it| self.job(it, None)));
        let upstream = Vec::from_iter(needs.map(|job| json!({"job": job})));
        if !upstream.is_empty() {
            let needs = json!({"upstream": upstream});
            facets.add("jobDependencies", "JobDependenciesRunFacet", "1-0-1", needs);
        }
        if let Some(end) = end
            && matches!(end.state, AttemptState::Failed | AttemptState::Lost)
        {
            let message = end.reason.clone().unwrap_or_else(|| word(&end.state));
            // The facet demands a language, and a master does not know the task's.
            let error = json!({"message": message, "programmingLanguage": "unknown"});
            facets.add("errorMessage", "ErrorMessageRunFacet", "1-0-1", error);
        }
        facets
    }
}

fn run_tags(export: &Export, link: Option<String>) -> Value {
    let attempt = export.milestone.attempt.as_ref();
    tags([
        ("run", Some(export.run.to_string())),
        ("rerun", Some(export.milestone.rerun.to_string())),
        ("version", Some(export.version.to_string())),
        ("date", Some(export.date.to_string())),
        ("trigger", Some(word(&export.trigger))),
        ("url", link),
        ("task", attempt.map(|it| it.task.clone())),
        ("attempt", attempt.map(|it| it.number.to_string())),
        ("uses", attempt.map(|it| it.uses.clone())),
        ("application", attempt.and_then(|it| it.application.clone())),
    ])
}

fn job_facets(export: &Export) -> Facets {
    let mut facets = Facets::default();
    let kind = if export.milestone.attempt.is_some() { "TASK" } else { "DAG" };
    let kind = json!({"processingType": "BATCH", "integration": "REMORA", "jobType": kind});
    facets.add("jobType", "JobTypeJobFacet", "2-0-4", kind);
    if let Some(owner) = &export.owner {
        facets.add("ownership", "OwnershipJobFacet", "1-0-1", json!({"owners": [{"name": owner}]}));
    }
    if let Some(description) = &export.description {
        let text = json!({"description": description});
        facets.add("documentation", "DocumentationJobFacet", "1-1-0", text);
    }
    if !export.tags.is_empty() {
        let set = export.tags.iter().map(|tag| (tag.as_str(), Some("true".to_owned())));
        facets.add("tags", "TagsJobFacet", "1-0-0", tags(set));
    }
    facets
}

fn tags<'a>(pairs: impl IntoIterator<Item = (&'a str, Option<String>)>) -> Value {
    let tag = |(key, value): (&str, Option<String>)| {
        Some(json!({"key": key, "value": value?, "source": "REMORA"}))
    };
    json!({"tags": Vec::from_iter(pairs.into_iter().filter_map(tag))})
}
