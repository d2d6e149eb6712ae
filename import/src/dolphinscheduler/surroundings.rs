//! What a task's translation may ask about the things around its workflow.

use super::estate::{DataSource, Environment, Estate, Version};
use super::export::{self, Code, Resource};
use super::project::Workflow;
use super::scope::{Scope, Supplied};
use crate::text::{Text, shell_word};
use crate::yaml::{Map, Node};
use crate::{Result, Topic};

/// DolphinScheduler does their work within its own process, so no tenant or environment applies.
const WITHOUT_PROCESS: [&str; 5] = ["SQL", "PROCEDURE", "HTTP", "K8S", "REMOTESHELL"];
const UNSEEN: &str = "is gone, or the token does not see it";

impl<'a> Scope<'a> {
    pub(super) fn estate(&self) -> &'a Estate {
        self.project.estate
    }

    /// An export does not name it.
    pub fn version(&self) -> Option<Version> {
        self.estate().version
    }

    /// The name of the connection for the data source with this ID. `engine` completes the note
    /// that asks for it, as in "with `engine: mysql`".
    pub fn data_source(&mut self, id: &str, r#type: &str, engine: &str) -> Result<String> {
        if self.version().is_none() {
            let purpose = format!("{engine}, for the data source with the ID {id}");
            let purpose = purpose.trim_start_matches(", ");
            return Ok(self.connection(&format!("datasource-{id}"), r#type, purpose));
        }
        match id.parse().ok().and_then(|id| self.estate().data_sources.get(&id)) {
            Some(Ok(source)) if source.connection_type == Some(r#type) => Ok(source.name.clone()),
            Some(Ok(DataSource { name, kind, .. })) => {
                Err(format!("its data source `{name}` is of the type {kind}"))
            }
            Some(Err(why)) => Err(why.clone()),
            None => Err(format!("its data source {id} {UNSEEN}")),
        }
    }

    /// An export has none.
    pub fn data_source_details(&self, id: &str) -> Option<&'a DataSource> {
        self.estate().data_sources.get(&id.parse().ok()?)?.as_ref().ok()
    }

    /// An export has only its code.
    pub fn environment(&self) -> Option<&'a Environment> {
        self.estate().environments.get(&self.environment_code()?)
    }

    fn environment_code(&self) -> Option<Code> {
        let export = self.workflow.export;
        let usual = match self.estate().usual_environments.get(&export.definition.code) {
            Some(usual) => usual.value,
            None => export.schedule.as_ref().map(|it| it.environment_code),
        };
        [self.task.environment_code].into_iter().chain(usual).find(|code| code.0 > 0)
    }

    /// Ships a resource with the workflow, if it has been fetched.
    pub fn fetched(&mut self, resource: &Resource) -> Option<Supplied> {
        match self.estate().files.get(resource)? {
            Ok(file) => {
                self.copies.insert(file.path.clone(), file.source.clone());
                Some(Supplied {
                    path: file.path.clone(),
                    expected_at: Some(file.expected_at.clone()),
                })
            }
            Err(why) => {
                self.supply(format!("a resource that could not be fetched: {why}"));
                None
            }
        }
    }

    /// The contents of a resource, if they were fetched and are text of up to 1 MiB.
    pub fn resource_text(&self, supplied: &Supplied) -> Option<&'a str> {
        let resources = self.task.resources();
        let mut files =
            resources.iter().filter_map(|it| self.estate().files.get(it)?.as_ref().ok());
        files.find(|file| file.path == supplied.path)?.text.as_deref()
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
        self.project.workflow_in(code, &self.workflow.namespace)
    }

    /// Gives the work of a task on a worker its pool, its user and its environment.
    pub fn surround(&mut self, work: Map) -> Result<Map> {
        let keys = Map::default().with_some("pool", self.pool());
        let work = self.with_data_sources(work);
        let is_remote = self.task.task_type == "REMOTESHELL";
        if let Some(it) = self.environment().filter(|it| is_remote && !it.secrets.is_empty()) {
            return Err(format!("its environment `{}` has passwords for the remote host", it.name));
        } else if WITHOUT_PROCESS.contains(&&*self.task.task_type) {
            return Ok(keys.and(work));
        }
        Ok(keys.with_some("run_as", self.user()).and(self.with_environment(work)?))
    }

    fn pool(&mut self) -> Option<String> {
        let group = Some(self.task.task_group_id).filter(|id| *id > 0)?;
        if self.version().is_none() {
            let pool = format!("task-group-{group}");
            self.supply(format!("the pool `{pool}`, with as many slots as that task group has"));
            return Some(pool);
        }
        let pool = self.estate().pools.get(&group);
        if pool.is_none() && self.estate().is_partial {
            self.differs(format!("it has no pool: its task group {group} {UNSEEN}"));
        }
        pool?.clone()
    }

    fn user(&mut self) -> Option<&'a str> {
        let tenant = self.estate().tenants.get(&self.workflow.export.definition.code)?;
        if tenant.varies {
            self.differs("it runs as one user, whichever parent starts its workflow");
        }
        match tenant.value.as_deref() {
            Some("") => return None,
            Some("root") => self.differs("it runs as the worker's user, and not as root"),
            Some(user) => {
                self.supply(format!("a worker that may run tasks as `{user}`: see `--run-as`"));
                return Some(user);
            }
            None => self.differs("it runs as the worker's user: the token does not see its tenant"),
        }
        None
    }

    fn with_environment(&mut self, work: Map) -> Result<Map> {
        let usual = self.estate().usual_environments.get(&self.workflow.export.definition.code);
        if self.task.environment_code.0 <= 0 && usual.is_some_and(|it| it.varies) {
            self.differs("it has one environment, whichever parent starts its workflow");
        }
        let Some(Code(code)) = self.environment_code() else { return Ok(work) };
        let Some(environment) = self.environment() else {
            if self.version().is_none() {
                self.supply(format!(
                    "the variables of environment {code}, in `env` or on the workers"
                ));
            } else if self.estate().is_partial {
                return Err(format!("its environment {code} {UNSEEN}"));
            }
            return Ok(work);
        };
        let Environment { name, script, constants, exports, secrets } = environment;
        let own = |key| match work.get(key) {
            Some(Node::Map(map)) => map.clone(),
            _ => Map::default(),
        };
        let (mut env, mut rest) = (Map::default(), work.clone().without("env").without("secrets"));
        match (constants, work.get("run")) {
            (None, Some(Node::Text(run))) => {
                let path = format!("environments/{name}.sh");
                // There, a line of it that fails stops nothing.
                rest.set(
                    "run",
                    format!(". ./{} || true\n{}\n", shell_word(&path), run.trim_end_matches('\n')),
                );
                self.files.insert(path, script.clone());
            }
            _ => env = exports.iter().map(|(key, value)| (key, Text::literal(value))).collect(),
        }
        if constants.is_none() && !work.has("run") {
            self.differs(format!("of the environment `{name}`, it gets only the constants"));
        }
        let secrets = Map::from_iter(secrets.clone()).and(own("secrets"));
        Ok(Map::of("env", env.and(own("env"))).with("secrets", secrets).and(rest))
    }

    /// Adds what a connection or a JDBC URL cannot say of the task's data sources.
    fn with_data_sources(&mut self, mut work: Map) -> Map {
        let keys = ["datasource", "dataSource", "dataTarget"];
        let ids = keys.iter().filter_map(|key| self.task.task_params.of_type.get(*key));
        for source in
            Vec::from_iter(ids.filter_map(|id| self.data_source_details(&export::as_text(id))))
        {
            let DataSource { name, withheld_options, .. } = source;
            let with = match work.get("with") {
                Some(Node::Map(with)) if with.text("connection") == Some(name) => with.clone(),
                _ if withheld_options.is_empty() => continue,
                _ => {
                    let options = withheld_options.join(", ");
                    self.differs(format!("the URL of `{name}` lacks JDBC options: {options}"));
                    continue;
                }
            };
            match (&source.search_path, with.text("script")) {
                (Some(path), Some(script)) => {
                    let schemas = path.split(',').map(|it| format!("\"{}\"", it.to_lowercase()));
                    let schemas = Vec::from_iter(schemas).join(", ");
                    let script = format!("set search_path to {schemas};\n{script}");
                    work.set("with", with.with("script", script));
                }
                (Some(path), None) => self.differs(format!("its `search_path` is not `{path}`")),
                (None, _) => {}
            }
        }
        work
    }
}

/// What an export only names, and a live import carries over.
pub fn lacking_in(export: &export::Workflow) -> Vec<(Topic, String)> {
    let tenants = export.schedule.iter().map(|it| &it.tenant_code);
    let tenants = tenants.chain([&export.definition.tenant_code]);
    let tenants = tenants.filter(|it| !matches!(it.as_str(), "" | "default")).map(|tenant| {
        format!("its tasks run as the worker's user, and not as `{tenant}`: see `run_as`")
    });
    let alerts = export.schedule.iter().map(|it| &it.warning_type);
    let alerts = alerts.filter(|it| !matches!(it.as_str(), "" | "NONE"));
    let alerts =
        alerts.map(|outcome| format!("its alerts on {outcome} are not sent: see `alerts`"));
    tenants.chain(alerts).map(|message| (Topic::Differs, message)).collect()
}
