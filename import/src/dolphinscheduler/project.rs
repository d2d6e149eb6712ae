//! All the workflows of an import, with the names and the parameters that they will have.

use std::collections::{BTreeMap, BTreeSet};

use super::estate::Estate;
use super::export::{self, Code, Parameter};
use super::parameters::varies;
use super::placeholder::{Placeholder, parts};
use crate::Result;
use crate::names::Names;
use crate::text::{member, quoted};

/// As deep as Remora lets sub-workflows nest.
pub const NESTING_LIMIT: usize = 16;

pub struct Project<'a> {
    pub estate: &'a Estate,
    pub workflows: Vec<Workflow<'a>>,
    /// Where each code is in `workflows`: first the original, and then its copies.
    places: BTreeMap<Code, std::ops::Range<usize>>,
}

pub struct Workflow<'a> {
    pub export: &'a export::Workflow,
    pub namespace: Option<String>,
    pub name: String,
    /// Whether it is in this namespace only as the sub-workflow of another project's workflow.
    pub is_copy: bool,
    pub task_names: BTreeMap<Code, String>,
    pub params: Vec<Param>,
}

pub struct Param {
    pub name: String,
    pub original: Parameter,
    pub origin: Origin,
    /// For a project's parameter that is no default: the expression of its value.
    fallback: Option<String>,
    is_declared: bool,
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
        exports: impl Iterator<Item = &'a export::Workflow>,
        estate: &'a Estate,
        given: &BTreeMap<String, String>,
    ) -> Result<Self> {
        let mut by_code = BTreeMap::new();
        for export in exports {
            if by_code.insert(export.definition.code, export).is_some() {
                return Err(format!("the workflow {} is there twice", export.definition.name));
            }
        }
        let (used, offered) = used_and_offered(&by_code, estate);
        let (mut names, mut workflows, mut places) =
            (Names::default(), Vec::new(), BTreeMap::new());
        for (code, &export) in &by_code {
            let named = match estate.places.get(code) {
                Some(all) => {
                    all.iter().map(|it| (Some(it.namespace.clone()), it.name.clone())).collect()
                }
                None => vec![(None, names.claim(&export.definition.name))],
            };
            places.insert(*code, workflows.len()..workflows.len() + named.len());
            for (index, (namespace, name)) in named.into_iter().enumerate() {
                let (is_copy, mut task_names) = (index > 0, Names::default());
                let task_names =
                    export.tasks.iter().map(|it| (it.code, task_names.claim(&it.name))).collect();
                let mut workflow =
                    Workflow { export, namespace, name, is_copy, task_names, params: Vec::new() };
                workflow.params = params(&workflow, &used[code], &offered[code], estate, given);
                workflows.push(workflow);
            }
        }
        Ok(Self { estate, workflows, places })
    }

    pub fn workflow(&self, code: Code) -> Result<&Workflow<'a>> {
        Ok(&self.with_copies(code)?[0])
    }

    /// Its copy in that namespace, if it has one there.
    pub fn workflow_in(&self, code: Code, namespace: &Option<String>) -> Result<&Workflow<'a>> {
        let all = self.with_copies(code)?;
        Ok(all.iter().find(|it| it.namespace == *namespace).unwrap_or(&all[0]))
    }

    fn with_copies(&self, code: Code) -> Result<&[Workflow<'a>]> {
        let lack = match self.estate.version {
            Some(_) => "is gone, or the token does not see it",
            None => "is not in these exports: import them together",
        };
        let place = self.places.get(&code);
        let place = place.ok_or_else(|| format!("the workflow with the code {} {lack}", code.0))?;
        Ok(&self.workflows[place.clone()])
    }
}

/// Its own, and those of its project or its parents that it uses.
fn params(
    workflow: &Workflow,
    used: &BTreeSet<String>,
    offered: &BTreeSet<String>,
    estate: &Estate,
    given: &BTreeMap<String, String>,
) -> Vec<Param> {
    let (definition, mut names) = (&workflow.export.definition, Names::default());
    let mut param = |original: Parameter, origin, fallback: Option<String>| Param {
        name: names.claim(&original.name),
        is_declared: fallback.is_none() || offered.contains(&original.name),
        original,
        origin,
        fallback,
    };
    let own = &definition.global_params;
    let mut params = Vec::from_iter(own.iter().map(|it| param(it.clone(), Origin::Own, None)));
    for name in used.iter().filter(|name| !own.iter().any(|it| it.name == **name)) {
        let of_project =
            estate.parameters.get(&definition.project_code).and_then(|it| it.get(name));
        let (value, origin, fallback) = match (of_project, given.get(name)) {
            // The variables of a copy's namespace are those of another project.
            (Some(it), _) if workflow.is_copy => {
                let constant = quoted(if varies(&it.value) { "" } else { &it.value });
                (&*it.value, Origin::Project, Some(constant))
            }
            (Some(it), _) => {
                (&*it.value, Origin::Project, it.variable.as_ref().map(|name| member("vars", name)))
            }
            (None, Some(value)) => (&**value, Origin::Project, None),
            (None, None) if offered.contains(name) => ("", Origin::Parent, None),
            (None, None) => continue,
        };
        params.push(param(Parameter::new(name, value), origin, fallback));
    }
    params
}

impl Param {
    /// Whether the workflow's `params` has it. A variable of the namespace needs no place there,
    /// unless a parent may override it.
    pub fn is_declared(&self) -> bool {
        self.is_declared
    }

    /// Whether its value is its default in `params`, and does not come from elsewhere.
    pub fn has_default(&self) -> bool {
        self.fallback.is_none()
    }

    /// Its value in a template, before any default that varies.
    pub fn expression(&self) -> String {
        match (member("params", &self.name), &self.fallback) {
            (given, None) => given,
            (given, Some(fallback)) if self.is_declared => format!("({given} or {fallback})"),
            (_, Some(fallback)) => fallback.clone(),
        }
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
    estate: &Estate,
) -> (NamesByWorkflow, NamesByWorkflow) {
    let mut used: NamesByWorkflow =
        workflows.iter().map(|(&code, it)| (code, mentioned(it, estate))).collect();
    let mut offered: NamesByWorkflow =
        workflows.keys().map(|&code| (code, BTreeSet::new())).collect();
    let mut calls = BTreeSet::new();
    for (parent, workflow) in workflows {
        let outputs = Vec::from_iter(workflow.tasks.iter().flat_map(export::Task::outputs));
        for task in &workflow.tasks {
            let Some(child) = task.child().filter(|it| workflows.contains_key(it)) else {
                continue;
            };
            let own = workflow.definition.global_params.iter().chain(task.inputs());
            let own = own.chain(outputs.iter().copied()).map(|it| it.name.clone());
            offered.entry(child).or_default().extend(own);
            calls.insert((*parent, child));
        }
    }
    let pass = |names: &mut NamesByWorkflow, from: &Code, to: &Code| {
        let new = Vec::from_iter(names[from].difference(&names[to]).cloned());
        let has_grown = !new.is_empty();
        names.entry(*to).or_default().extend(new);
        has_grown
    };
    for _ in 0..NESTING_LIMIT {
        let mut has_grown = false;
        for (parent, child) in &calls {
            has_grown |= pass(&mut offered, parent, child) | pass(&mut used, child, parent);
        }
        if !has_grown {
            break;
        }
    }
    (used, offered)
}

fn mentioned(workflow: &export::Workflow, estate: &Estate) -> BTreeSet<String> {
    let params = workflow.tasks.iter().map(|task| &task.task_params);
    let values =
        params.clone().flat_map(|it| &it.local_params).chain(&workflow.definition.global_params);
    let settings = params.flat_map(|it| it.of_type.values()).map(ToString::to_string);
    let resources = workflow.tasks.iter().flat_map(export::Task::resources);
    let files = resources
        .filter_map(|it| Some(estate.files.get(&it)?.as_ref().ok()?.text.as_ref()?.to_string()));
    let of_project = estate.parameters.get(&workflow.definition.project_code);
    let mut texts = Vec::from_iter(values.map(|it| it.value.clone()).chain(settings).chain(files));
    let mut names = BTreeSet::new();
    while let Some(text) = texts.pop() {
        for (_, placeholder) in parts(&text.replace("!{", "${")) {
            if let Some(Placeholder::Parameter(name)) = placeholder
                && names.insert(name.to_owned())
            {
                texts.extend(of_project.and_then(|it| it.get(name)).map(|it| it.value.clone()));
            }
        }
    }
    names
}
