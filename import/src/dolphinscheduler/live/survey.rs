//! Reading all that a DolphinScheduler holds, but for the contents of its files.

use std::collections::{BTreeMap, BTreeSet};

use serde::de::DeserializeOwned;
use serde_json::Value;

use super::api::{Api, Fault, LIST_LIMIT, Miss, Request, WITHHELD, for_each};
use super::records::{self, Listed, Project, User};
use crate::dolphinscheduler::estate::Version;
use crate::dolphinscheduler::export::{Code, Schedule, Workflow};

/// How often the workflows are listed, until a list has none that is new.
const ROUNDS_LIMIT: usize = 6;
const NEWEST: Version = Version { major: 3, minor: 4 };

pub struct Survey {
    pub version: Version,
    pub projects: Vec<Project>,
    pub workflows: BTreeMap<Code, Workflow>,
    /// The crontabs that are on beside the one schedule that a workflow keeps.
    pub further_schedules: BTreeMap<Code, Vec<String>>,
    /// By the codes of their projects.
    pub parameters: BTreeMap<Code, Vec<records::ProjectParameter>>,
    pub data_sources: Vec<records::DataSource>,
    pub environments: Vec<records::Environment>,
    pub task_groups: Vec<records::TaskGroup>,
    pub alert_groups: Vec<records::AlertGroup>,
    pub alert_instances: Vec<records::AlertInstance>,
    pub users: Vec<User>,
    /// Whether something may be there that the token does not see.
    pub is_partial: bool,
    /// What the user must be told about the whole.
    pub warnings: Vec<String>,
}

impl Survey {
    /// A workflow that the server cannot give is an error, unless `picked` leaves out its project.
    pub fn take(api: &Api, picked: &[String]) -> Result<Self, Fault> {
        let projects = list_projects(api)?;
        let version = version(api, projects[0].code)?;
        let mut survey = Self {
            version,
            projects,
            workflows: BTreeMap::new(),
            further_schedules: BTreeMap::new(),
            parameters: BTreeMap::new(),
            data_sources: Vec::new(),
            environments: Vec::new(),
            task_groups: Vec::new(),
            alert_groups: Vec::new(),
            alert_instances: Vec::new(),
            users: Vec::new(),
            is_partial: false,
            warnings: Vec::new(),
        };
        if let Some(name) = picked.iter().find(|it| !survey.projects.iter().any(|p| p.name == **it))
        {
            let names = Vec::from_iter(survey.projects.iter().take(50).map(|it| &*it.name));
            let message = format!("the token sees no project `{name}`, only: {}", names.join(", "));
            return Err(Fault::Lasting(message));
        }
        if version > NEWEST {
            survey.warnings.push(format!("version `{version}` is read as if it were {NEWEST}"));
        }
        let user: Option<User> = survey.if_seen("its own user", api.get(&Request::to(USER)))?;
        if let Some(user) = user.filter(|user| user.user_type != "ADMIN_USER") {
            survey.is_partial = true;
            survey.warnings.push(format!(
                "the token may see only part of the estate: its user `{}` is no administrator, \
                 so projects, data sources and files that are not granted to it are left out",
                user.user_name
            ));
        }
        survey.read_workflows(api, picked)?;
        // These come last, so that they have whatever a workflow names.
        survey.read_surroundings(api)?;
        Ok(survey)
    }

    fn read_workflows(&mut self, api: &Api, picked: &[String]) -> Result<(), Fault> {
        let mut asked = BTreeSet::new();
        for round in 0..ROUNDS_LIMIT {
            if round > 0 {
                self.projects = list_projects(api)?;
            }
            let listed = self.list_workflows(api)?;
            self.workflows.retain(|code, it| listed.contains(&(it.definition.project_code, *code)));
            let new = Vec::from_iter(listed.iter().copied().filter(|it| asked.insert(*it)));
            if new.is_empty() {
                let unread = listed.iter().filter(|(_, code)| !self.workflows.contains_key(code));
                self.warnings.extend(unread.map(|(_, Code(code))| {
                    format!("the workflow `{code}` is left out: the server lists it, but does not give it")
                }));
                return Ok(());
            }
            let read = |&(project, code): &(Code, Code)| {
                let name = self.projects.iter().find(|it| it.code == project).map(|it| &it.name);
                let is_picked = picked.is_empty() || name.is_some_and(|it| picked.contains(it));
                match read_workflow(api, self.version, project, code) {
                    Ok((mut workflow, further)) => {
                        workflow.definition.project_code = project;
                        workflow.definition.project_name = name.cloned();
                        Ok(Some(Ok((workflow, further))))
                    }
                    Err(Miss::Gone(_)) => Ok(None),
                    Err(Miss::Failed(why)) if !is_picked => Ok(Some(Err(why))),
                    Err(miss) => Err(miss.into()),
                }
            };
            for found in for_each(&new, read)?.into_iter().flatten() {
                match found {
                    Ok((workflow, further)) => {
                        self.further_schedules.insert(workflow.definition.code, further);
                        self.workflows.insert(workflow.definition.code, workflow);
                    }
                    Err(why) => self
                        .warnings
                        .push(format!("a workflow of another project is unread: {why}")),
                }
            }
        }
        let message = format!("workflows were still being added after {ROUNDS_LIMIT} passes");
        Err(Fault::Lasting(format!("{message}: try again when it is quieter")))
    }

    /// Each with its project. The short list is one statement there, so nothing can shift in it.
    /// The paged one also fails for good once a workflow's last editor has been deleted.
    fn list_workflows(&self, api: &Api) -> Result<BTreeSet<(Code, Code)>, Fault> {
        let of_project = |project: &Project| {
            let path = format!("{}/simple-list", definitions(self.version, project.code));
            match api.get::<Vec<Listed>>(&Request::to(path)) {
                Ok(all) => Ok(Vec::from_iter(all.iter().map(|it| (project.code, it.code)))),
                Err(Miss::Gone(_)) => Ok(Vec::new()),
                Err(miss) => Err(miss.into()),
            }
        };
        let listed = BTreeSet::from_iter(for_each(&self.projects, of_project)?.concat());
        match listed.len() > LIST_LIMIT {
            true => Err(Fault::Lasting(format!("it has more than {LIST_LIMIT} workflows"))),
            false => Ok(listed),
        }
    }

    fn read_surroundings(&mut self, api: &Api) -> Result<(), Fault> {
        self.data_sources = self.list(api, "data sources", "datasources")?;
        self.environments = self.list(api, "environments", "environment/list-paging")?;
        if self.version.is_at_least(3, 0) {
            self.task_groups = self.list(api, "task groups", TASK_GROUPS)?;
        }
        if self.version.is_at_least(3, 2) {
            let of_project = |it: &Project| Ok((it.code, api.list(&parameters(it.code))?));
            self.parameters = BTreeMap::from_iter(for_each(&self.projects, of_project)?);
        }
        if !self.version.is_at_least(3, 3) {
            self.users = self.list(api, "users", "users/list-paging")?;
        }
        // The pages of groups do not name their instances in all versions.
        let groups = api.get(&Request::to("alert-groups/list"));
        self.alert_groups = self.if_seen("alert groups", groups)?.unwrap_or_default();
        let instances = api.get(&Request::to("alert-plugin-instances/list"));
        self.alert_instances = self.if_seen("alert instances", instances)?.unwrap_or_default();
        Ok(())
    }

    fn list<T: DeserializeOwned>(
        &mut self,
        api: &Api,
        what: &str,
        path: &str,
    ) -> Result<Vec<T>, Fault> {
        Ok(self.if_seen(what, api.list(&Request::to(path)).map(Some))?.unwrap_or_default())
    }

    fn if_seen<T>(
        &mut self,
        what: &str,
        answer: Result<Option<T>, Miss>,
    ) -> Result<Option<T>, Fault> {
        match answer {
            Err(Miss::Forbidden(why) | Miss::NoPath(why)) => {
                self.is_partial = true;
                self.warnings.push(format!("the token does not see the {what}: {why}"));
                Ok(None)
            }
            other => Ok(other?),
        }
    }
}

const USER: &str = "users/get-user-info";
const TASK_GROUPS: &str = "task-group/list-paging";

fn list_projects(api: &Api) -> Result<Vec<Project>, Fault> {
    match api.list(&Request::to("projects")) {
        Ok(projects) if projects.is_empty() => Err(Fault::Lasting(
            "the token sees no project: use an administrator's token".to_owned(),
        )),
        Err(Miss::NoPath(why)) => Err(Fault::Lasting(format!(
            "{why}. The address of versions 2.0 to 3.4 usually ends in /dolphinscheduler"
        ))),
        other => Ok(other?),
    }
}

/// Only 3.3 and later name their version. Each earlier one has a path that is new in it.
fn version(api: &Api, project: Code) -> Result<Version, Fault> {
    let renamed = Version { major: 3, minor: 3 };
    if api.has(&Request::to(format!("{}/simple-list", definitions(renamed, project))))? {
        let named = match api.get::<Value>(&Request::to("ui-plugins/query-product-info")) {
            Ok(info) => info["version"].as_str().and_then(Version::read),
            Err(Miss::Fault(fault)) => return Err(fault),
            Err(_) => None,
        };
        return Ok(named.unwrap_or(renamed).max(renamed));
    }
    let (cluster, groups) = (Request::to("cluster/list-paging"), Request::to(TASK_GROUPS));
    for (minor, request) in [(2, parameters(project)), (1, cluster), (0, groups)] {
        if api.has(&request.page(1, 1))? {
            return Ok(Version { major: 3, minor });
        }
    }
    Ok(Version { major: 2, minor: 0 })
}

fn definitions(version: Version, project: Code) -> String {
    let word = if version.is_at_least(3, 3) { "workflow" } else { "process" };
    format!("projects/{}/{word}-definition", project.0)
}

fn parameters(project: Code) -> Request {
    Request::to(format!("projects/{}/project-parameter", project.0))
}

/// With the crontabs of its further schedules that are on.
fn read_workflow(
    api: &Api,
    version: Version,
    project: Code,
    code: Code,
) -> Result<(Workflow, Vec<String>), Miss> {
    let path = format!("{}/{}", definitions(version, project), code.0);
    let mut workflow: Workflow = api.get(&Request::to(path))?;
    // The server gives tasks in any order, and their order would show as a change.
    workflow.tasks.sort_by_key(|task| task.code);
    let locals = workflow.tasks.iter_mut().flat_map(|task| &mut task.task_params.local_params);
    for parameter in locals.chain(&mut workflow.definition.global_params) {
        if parameter.sensitive {
            parameter.value = WITHHELD.to_owned();
        }
    }

    let key =
        if version.is_at_least(3, 3) { "workflowDefinitionCode" } else { "processDefinitionCode" };
    let request = Request::to(format!("projects/{}/schedules", project.0)).with(key, code.0);
    let mut schedules: Vec<Schedule> = api.list(&request)?;
    schedules.sort_by_key(|it| !it.is_online());
    let mut schedules = schedules.into_iter();
    workflow.schedule = schedules.next();
    Ok((workflow, schedules.filter(Schedule::is_online).map(|it| it.crontab).collect()))
}
