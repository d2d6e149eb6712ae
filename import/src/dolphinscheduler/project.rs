//! All the workflows of an import, with the names and the parameters that they will have.

use std::collections::{BTreeMap, BTreeSet};

use super::Export;
use super::estate::Estate;
use super::export::{self, Code, Parameter};
use super::placeholder::{Placeholder, parts};
use crate::Result;
use crate::names::Names;
use crate::text::member;

/// As deep as Remora lets sub-workflows nest.
const NESTING_LIMIT: usize = 16;

pub struct Project<'a> {
    pub estate: &'a Estate,
    pub workflows: Vec<Workflow<'a>>,
}

pub struct Workflow<'a> {
    pub export: &'a export::Workflow,
    pub namespace: Option<String>,
    pub name: String,
    pub task_names: BTreeMap<Code, String>,
    pub params: Vec<Param>,
}

pub struct Param {
    pub name: String,
    pub original: Parameter,
    pub origin: Origin,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Origin {
    Own,
    Project,
    /// It is declared only so that a parent can pass it.
    Parent,
}

impl<'a> Project<'a> {
    pub fn new(
        exports: &'a [Export],
        estate: &'a Estate,
        given: &BTreeMap<String, String>,
    ) -> Result<Self> {
        let mut by_code = BTreeMap::new();
        for export in exports.iter().flat_map(|export| &export.0) {
            if by_code.insert(export.definition.code, export).is_some() {
                return Err(format!("the workflow {} is there twice", export.definition.name));
            }
        }
        let (used, offered) = used_and_offered(&by_code);
        let mut names = Names::default();
        let workflows = by_code.iter().map(|(code, &export)| {
            let own = &export.definition.global_params;
            let lacking = used[code].iter().filter(|name| !own.iter().any(|it| it.name == **name));
            let added = lacking.filter_map(|name| match given.get(name) {
                Some(value) => Some((Parameter::new(name, value), Origin::Project)),
                None => {
                    offered[code].contains(name).then(|| (Parameter::new(name, ""), Origin::Parent))
                }
            });
            let (mut param_names, mut task_names) = (Names::default(), Names::default());
            let params = own.iter().map(|it| (it.clone(), Origin::Own)).chain(added);
            let param = |(original, origin): (Parameter, _)| Param {
                name: param_names.claim(&original.name),
                original,
                origin,
            };
            let params = params.map(param).collect();
            let task_names =
                export.tasks.iter().map(|it| (it.code, task_names.claim(&it.name))).collect();
            let namespace = estate.namespaces.get(&export.definition.project_code).cloned();
            Workflow {
                export,
                namespace,
                name: names.claim(&export.definition.name),
                task_names,
                params,
            }
        });
        Ok(Self { estate, workflows: workflows.collect() })
    }

    pub fn workflow(&self, code: Code) -> Result<&Workflow<'a>> {
        let found = self.workflows.iter().find(|it| it.export.definition.code == code);
        found.ok_or_else(|| {
            format!(
                "the workflow with the code {} is not in these exports: import them together",
                code.0
            )
        })
    }
}

impl Param {
    /// Whether the workflow's `params` has it. A variable of the namespace needs no place there.
    pub fn is_declared(&self) -> bool {
        true
    }

    /// Its value in a template, before any default that varies.
    pub fn expression(&self) -> String {
        member("params", &self.name)
    }
}

impl Workflow<'_> {
    pub fn task_name(&self, code: Code) -> Result<&str> {
        let name = self.task_names.get(&code).map(String::as_str);
        name.ok_or_else(|| format!("{} has no task with the code {}", self.name, code.0))
    }

    /// Where the user is to put its resources.
    pub fn folder(&self) -> String {
        format!("resources/{}", self.name)
    }
}

type NamesByWorkflow = BTreeMap<Code, BTreeSet<String>>;

/// A sub-workflow sees its parents' parameters without declaring them. So these are the names that
/// each workflow or its children use, and those that its parents offer.
fn used_and_offered(
    workflows: &BTreeMap<Code, &export::Workflow>,
) -> (NamesByWorkflow, NamesByWorkflow) {
    let mut used: NamesByWorkflow =
        workflows.iter().map(|(&code, it)| (code, mentioned(it))).collect();
    let mut offered: NamesByWorkflow =
        workflows.keys().map(|&code| (code, BTreeSet::new())).collect();
    for _ in 0..NESTING_LIMIT {
        for (parent, workflow) in workflows {
            for task in &workflow.tasks {
                let Some(child) = task.child().filter(|it| workflows.contains_key(it)) else {
                    continue;
                };
                let outputs = workflow.tasks.iter().flat_map(export::Task::outputs);
                let own =
                    workflow.definition.global_params.iter().chain(task.inputs()).chain(outputs);
                let passed: Vec<_> =
                    own.map(|it| it.name.clone()).chain(offered[parent].clone()).collect();
                offered.entry(child).or_default().extend(passed);
                let wanted = used[&child].clone();
                used.entry(*parent).or_default().extend(wanted);
            }
        }
    }
    (used, offered)
}

fn mentioned(workflow: &export::Workflow) -> BTreeSet<String> {
    let params = workflow.tasks.iter().map(|task| &task.task_params);
    let values =
        params.clone().flat_map(|it| &it.local_params).chain(&workflow.definition.global_params);
    let settings = params.flat_map(|it| it.of_type.values()).map(ToString::to_string);
    let mut names = BTreeSet::new();
    for text in values.map(|it| it.value.clone()).chain(settings) {
        for (_, placeholder) in parts(&text.replace("!{", "${")) {
            if let Some(Placeholder::Parameter(name)) = placeholder {
                names.insert(name.to_owned());
            }
        }
    }
    names
}
