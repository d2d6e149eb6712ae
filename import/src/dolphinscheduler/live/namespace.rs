//! One project's namespace: what a live import adds to its workflows, and the documents they need.

use std::collections::{BTreeMap, BTreeSet};

use remora_core::workflow::Catalog;

use super::api::WITHHELD;
use super::connections::Connection;
use super::shared::Shared;
use super::survey::Survey;
use crate::Topic;
use crate::dolphinscheduler::estate::Estate;
use crate::dolphinscheduler::export::Code;
use crate::dolphinscheduler::project::Workflow;
use crate::draft::{self, Resource};
use crate::yaml::{Map, Node};

pub struct Namespace<'a> {
    name: &'a str,
    project: Code,
    survey: &'a Survey,
    estate: &'a Estate,
    shared: &'a Shared,
    /// Those that its workflows name.
    connections: BTreeMap<String, Connection>,
    pools: BTreeSet<String>,
    unset: Unset,
}

/// What the user must give a namespace.
#[derive(Default)]
pub struct Unset {
    pub secrets: BTreeSet<String>,
    pub variables: BTreeSet<String>,
}

impl<'a> Namespace<'a> {
    pub fn new(
        name: &'a str,
        project: Code,
        survey: &'a Survey,
        estate: &'a Estate,
        shared: &'a Shared,
    ) -> Self {
        let (connections, pools, unset) = Default::default();
        Self { name, project, survey, estate, shared, connections, pools, unset }
    }

    pub fn complete(
        &mut self,
        draft: &mut draft::Workflow,
        workflow: &Workflow,
        catalog: &Catalog,
    ) {
        give_up_withheld(draft);
        if workflow.is_copy {
            self.make_a_copy(draft, workflow);
        } else {
            self.note_schedule(draft, workflow);
            let alerts = self.shared.alerts.of(workflow.export, draft);
            for name in alerts.iter().filter_map(|it| it.text("connection")) {
                self.connect(name, None, &mut draft.notes);
            }
            draft.keys.set("alerts", alerts);
        }
        for draft::Task { work, notes, .. } in &mut draft.tasks {
            if work.contains("vars['remora-url']") {
                self.unset.variables.insert("remora-url".to_owned());
            }
            self.pools.extend(work.text("pool").map(str::to_owned));
            let secrets = work
                .map("secrets")
                .into_iter()
                .flat_map(|it| it.keys().filter_map(|key| it.text(key)));
            secrets.for_each(|secret| self.ask_for(secret, notes));
            if let Some(name) = work.map("with").and_then(|with| with.text("connection")) {
                let plugin = work.text("uses").and_then(|uses| catalog.plugins.get(uses));
                // The import writes the connection that an export leaves to the user.
                notes.retain(|(topic, it)| {
                    *topic != Topic::Supply || !it.starts_with(&format!("the connection `{name}`"))
                });
                self.connect(name, plugin.and_then(|it| it.connection_type.as_deref()), notes);
            }
        }
        self.keep_files_to_rewrite_with(draft, workflow);
        share_user(draft);
    }

    fn note_schedule(&self, draft: &mut draft::Workflow, workflow: &Workflow) {
        let (export, Some(original)) = (workflow.export, &mut draft.original) else { return };
        let is_on = export.schedule.as_ref().is_some_and(|it| it.is_online())
            && export.definition.release_state != "OFFLINE";
        original.is_on = Some(is_on);
        if !is_on {
            draft
                .notes
                .push((Topic::Remark, "its schedule is off there: leave it disabled".to_owned()));
        }
        let further = self.survey.further_schedules.get(&export.definition.code);
        for crontab in further.into_iter().flatten() {
            draft
                .notes
                .push((Topic::Differs, format!("it lacks its further schedule `{crontab}`")));
        }
    }

    /// Only its parent starts a copy, or the original's work would be done twice.
    fn make_a_copy(&self, draft: &mut draft::Workflow, workflow: &Workflow) {
        let zone = draft.keys.map("schedule").and_then(|it| it.get("timezone")).cloned();
        let keys = std::mem::take(&mut draft.keys).with_some("timezone", zone);
        draft.keys = keys.without("schedule").without("starts_disabled").without("deadline");
        draft.original = None;
        let home = &self.estate.places[&workflow.export.definition.code][0];
        draft.notes.retain(|(_, note)| !note.starts_with("it was named"));
        draft.notes.push((
            Topic::Differs,
            format!(
                "it is a copy of `{}/{}`: a sub-workflow must be in its parent's namespace. What \
                 waits for the original, or limits its runs, does not see this one's",
                home.namespace, home.name
            ),
        ));
    }

    fn connect(&mut self, name: &str, r#type: Option<&str>, notes: &mut Vec<(Topic, String)>) {
        let connection = match (self.shared.connections.get(name), r#type) {
            (Some(connection), _) => connection.clone(),
            (None, Some(r#type)) => {
                let (connection, variable) = Connection::without_address(name, r#type);
                self.unset.variables.insert(variable);
                connection
            }
            (None, None) => return,
        };
        let with = connection.resource.keys.map("with");
        for setting in with.into_iter().flat_map(|with| with.keys().filter_map(|key| with.map(key)))
        {
            setting.text("secret").into_iter().for_each(|secret| self.ask_for(secret, notes));
        }
        notes.extend(connection.notes.clone());
        self.connections.insert(name.to_owned(), connection);
    }

    fn ask_for(&mut self, secret: &str, notes: &mut Vec<(Topic, String)>) {
        self.unset.secrets.insert(secret.to_owned());
        let note = format!("the secret `{secret}`");
        if !notes.iter().any(|(_, other)| other.starts_with(&note)) {
            notes.push((Topic::Supply, note));
        }
    }

    /// Whoever rewrites a task needs its resources too.
    fn keep_files_to_rewrite_with(&self, draft: &mut draft::Workflow, workflow: &Workflow) {
        let resources = workflow.export.tasks.iter().flat_map(|task| task.resources());
        let mut listed = match draft.keys.get("files") {
            Some(Node::List(entries)) => entries.clone(),
            _ => Vec::new(),
        };
        for file in resources.filter_map(|it| self.estate.files.get(&it)?.as_ref().ok()) {
            if draft.copies.insert(file.path.clone(), file.source.clone()).is_none() {
                listed.push(file.path.as_str().into());
            }
        }
        draft.keys.set("files", listed);
    }

    /// Its documents, and what they leave to the user.
    pub fn finish(self) -> (Vec<Resource>, Unset) {
        let parameters =
            self.estate.parameters.get(&self.project).into_iter().flat_map(BTreeMap::values);
        let values: Map =
            parameters.filter_map(|it| Some((it.variable.as_ref()?, &*it.value))).collect();
        let variables = (!values.is_empty()).then(|| Resource {
            namespace: None,
            kind: "variables",
            comment: String::new(),
            keys: Map::of("values", values),
        });
        let pools = self.pools.iter().filter_map(|name| self.shared.pools.get(name).cloned());
        let all =
            self.connections.into_values().map(|it| it.resource).chain(pools).chain(variables);
        let namespace = Some(self.name.to_owned());
        (all.map(|it| Resource { namespace: namespace.clone(), ..it }).collect(), self.unset)
    }
}

/// What lacks a value that was withheld would do something else, so it fails.
fn give_up_withheld(draft: &mut draft::Workflow) {
    const CAUSE: &str = "it holds the import's token or a masked value: give it a secret instead";
    let in_files = draft.files.values().any(|text| text.contains(WITHHELD));
    let in_params = draft.keys.map("params").is_some_and(|it| it.contains(WITHHELD));
    for task in draft.tasks.iter_mut().filter(|task| !task.is_given_up()) {
        let may_read_it = (in_params && !task.work.has("assert")
            || in_files && (task.work.has("run") || task.work.has("uses")))
            && !task.work.has("wait_for");
        if may_read_it || task.work.contains(WITHHELD) || task.conditions.contains(WITHHELD) {
            task.give_up(CAUSE);
        }
    }
}

/// Writes `run_as` once, if all tasks that need a worker have the same.
fn share_user(draft: &mut draft::Workflow) {
    let on_workers = draft.tasks.iter().filter(|it| it.work.has("run") || it.work.has("uses"));
    let users = Vec::from_iter(on_workers.map(|task| task.work.text("run_as")));
    let [Some(user), _, ..] = users[..] else { return };
    if users.iter().all(|other| *other == Some(user)) {
        let defaults = draft.keys.map("defaults").cloned().unwrap_or_default();
        draft.keys.set("defaults", defaults.with("run_as", user));
        for task in &mut draft.tasks {
            task.work = std::mem::take(&mut task.work).without("run_as");
        }
    }
}
