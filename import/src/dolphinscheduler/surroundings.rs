//! What a task's translation may ask about the things around its workflow.

use super::estate::{DataSource, Environment, Version};
use super::export::Code;
use super::project::Workflow;
use super::scope::{Scope, Supplied};
use crate::Result;
use crate::yaml::Map;

#[allow(dead_code, reason = "the task types are about to ask")]
impl<'a> Scope<'a> {
    /// An export does not name it.
    pub fn version(&self) -> Option<Version> {
        self.project.estate.version
    }

    /// The name of the connection for the data source with this ID. `engine` completes the note
    /// that asks for it, as in "with `engine: mysql`".
    pub fn data_source(&mut self, id: &str, r#type: &str, engine: &str) -> Result<String> {
        if let Some(source) = self.data_source_details(id) {
            return Ok(source.name.clone());
        }
        let purpose = format!("{engine}, for the data source with the ID {id}");
        Ok(self.connection(&format!("datasource-{id}"), r#type, purpose.trim_start_matches(", ")))
    }

    /// An export has none.
    pub fn data_source_details(&self, id: &str) -> Option<&'a DataSource> {
        self.project.estate.data_sources.get(&id.parse().ok()?)
    }

    /// An export has only its code.
    pub fn environment(&self) -> Option<&'a Environment> {
        self.project.estate.environments.get(&self.environment_code()?)
    }

    fn environment_code(&self) -> Option<Code> {
        let of_schedule = self.workflow.export.schedule.as_ref().map(|it| it.environment_code);
        [self.task.environment_code].into_iter().chain(of_schedule).find(|code| code.0 > 0)
    }

    /// The contents of a resource, if they were fetched and are text of up to 1 MiB.
    pub fn resource_text(&self, _: &Supplied) -> Option<&'a str> {
        None
    }

    /// How this workflow's file names another, which may be in another namespace.
    pub fn name_of(&self, other: &Workflow) -> String {
        match other.namespace.as_ref().filter(|_| other.namespace != self.workflow.namespace) {
            Some(namespace) => format!("{namespace}/{}", other.name),
            None => other.name.clone(),
        }
    }

    /// The workflow with this code, as a sub-workflow of this one.
    pub fn child(&self, code: Code) -> Result<&'a Workflow<'a>> {
        self.project.workflow(code)
    }

    /// Gives the work of a task on a worker its pool, its user and its environment.
    pub fn surround(&mut self, work: Map) -> Result<Map> {
        if let Some(Code(code)) = self.environment_code() {
            self.supply(format!("the variables of environment {code}, in `env` or on the workers"));
        }
        let group = self.task.task_group_id;
        let pool = (group > 0).then(|| format!("task-group-{group}"));
        if let Some(pool) = &pool {
            self.supply(format!("the pool `{pool}`, with as many slots as that task group has"));
        }
        Ok(Map::default().with_some("pool", pool).and(work))
    }
}
