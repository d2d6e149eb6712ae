//! The commands that apply a live import, a namespace at a time.

use std::collections::{BTreeMap, BTreeSet};

use super::STEPS_FILE;
use super::namespace::Unset;
use crate::draft::{Task, Workflow};
use crate::yaml::Map;

/// After a namespace's name, that of the folder with its stand-ins. No name has a dot.
const STAND_INS: &str = ".stand-ins";

#[derive(Default)]
pub struct Steps {
    namespaces: Vec<(String, Unset)>,
    with_stand_ins: BTreeSet<String>,
    stand_ins: BTreeMap<String, String>,
}

impl Steps {
    pub fn add(&mut self, namespace: &str, unset: Unset) {
        self.namespaces.push((namespace.to_owned(), unset));
    }

    /// Remora refuses a wait for a workflow that it lacks. So where projects wait for each other,
    /// one workflow must be there before its project is, with its tasks' names and nothing to run.
    pub fn add_stand_in(&mut self, real: &Workflow) {
        let failing = Map::of("that", false).with("message", "only a stand-in has been applied");
        let task = |task: &Task| Task {
            work: Map::of("assert", failing.clone()),
            ..Task::passing(task.name.clone())
        };
        let kept = ["shared_with", "starts_disabled"].into_iter();
        let stand_in = Workflow {
            name: real.name.clone(),
            keys: kept.filter_map(|key| Some((key, real.keys.get(key)?.clone()))).collect(),
            tasks: real.tasks.iter().map(task).collect(),
            ..Workflow::default()
        };
        let (namespace, file) = (real.namespace.clone().unwrap_or_default(), stand_in.write().0);
        self.stand_ins.insert(format!("{namespace}{STAND_INS}/{}", file.path), file.text);
        self.with_stand_ins.insert(namespace);
    }

    pub fn files(mut self) -> BTreeMap<String, String> {
        let mut text =
            "# Applying this import\n\nRun these in this folder, a project at a time and \
                        in this order. Every schedule starts disabled.\n"
                .to_owned();
        if !self.with_stand_ins.is_empty() {
            text += "\n## Stand-ins\n\nSome projects wait for each other. These workflows only hold \
                     a place, until their project replaces them.\nApply them once, and never after \
                     that project.\n\n```sh\n";
            for name in &self.with_stand_ins {
                text += &format!("remora apply {name}{STAND_INS} --namespace {name}\n");
            }
            text += "```\n";
        }
        for (name, Unset { secrets, variables }) in &self.namespaces {
            text += &format!("\n## {name}\n\n```sh\nremora apply {name} --namespace {name}\n");
            for secret in secrets {
                text += &format!("remora secret set {secret} --namespace {name}\n");
            }
            for variable in variables {
                text += &format!("remora var set {variable} VALUE --namespace {name}\n");
            }
            text += "```\n";
        }
        self.stand_ins.insert(STEPS_FILE.to_owned(), text);
        self.stand_ins
    }
}
