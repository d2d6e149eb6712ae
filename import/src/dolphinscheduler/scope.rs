//! What one task's translation can see, and what it gathers on the way.

use std::collections::BTreeMap;

use remora_core::zone::Tz;

use super::export::{Resource, Task};
use super::graph::Graph;
use super::parameters::Value;
use super::placeholder::{Placeholder, parts};
use super::project::{Project, Workflow};
use super::settings::Settings;
use crate::names::Names;
use crate::text::Text;
use crate::yaml::Map;
use crate::{Result, Topic};

pub struct Scope<'a> {
    pub project: &'a Project<'a>,
    pub workflow: &'a Workflow<'a>,
    pub graph: &'a Graph<'a>,
    pub task: &'a Task,
    /// The workflow's.
    pub zone: Tz,
    pub settings: Settings<'a>,
    /// What must hold before the task may run.
    pub guards: Vec<Guard>,
    pub notes: Vec<(Topic, String)>,
    /// What the task reads from its environment, or binds.
    pub variables: Vec<(String, Text)>,
    variable_names: Names,
    /// What each variable was named after.
    variable_origins: BTreeMap<String, String>,
    /// To be written beside the workflow, by their paths.
    pub files: BTreeMap<String, String>,
    /// The resources to be fetched, as in [`crate::draft::Workflow::copies`].
    pub copies: BTreeMap<String, String>,
    pub(super) lookups: usize,
}

pub struct Guard {
    pub that: String,
    pub message: String,
}

/// The work of a task that fails unless the guard holds.
impl From<Guard> for Map {
    fn from(Guard { that, message }: Guard) -> Self {
        Map::of("assert", Map::of("that", that).with("message", Text::literal(message)))
    }
}

/// Where a resource is to be supplied, and where its task expects it.
pub struct Supplied {
    pub path: String,
    /// Version 2 exports only an ID. Then `path` is a folder, to be copied whole.
    pub expected_at: Option<String>,
}

impl<'a> Scope<'a> {
    pub fn new(
        project: &'a Project,
        workflow: &'a Workflow,
        graph: &'a Graph,
        task: &'a Task,
        zone: Tz,
    ) -> Self {
        Self {
            project,
            workflow,
            graph,
            task,
            zone,
            guards: Vec::new(),
            variable_origins: BTreeMap::new(),
            settings: Settings::new(&task.task_params.of_type),
            notes: Vec::new(),
            variables: Vec::new(),
            variable_names: Names::default(),
            files: BTreeMap::new(),
            copies: BTreeMap::new(),
            lookups: 0,
        }
    }

    pub fn differs(&mut self, message: impl Into<String>) {
        self.notes.push((Topic::Differs, message.into()));
    }

    /// For what changes nothing that the task does.
    pub fn remark(&mut self, message: impl Into<String>) {
        self.notes.push((Topic::Remark, message.into()));
    }

    /// Ships a script that all workflows share, and returns its path.
    pub fn helper(&mut self, name: &str, text: &str) -> String {
        let path = format!("resources/{name}");
        self.files.insert(path.clone(), text.to_owned());
        path
    }

    pub fn supply(&mut self, message: impl Into<String>) {
        self.notes.push((Topic::Supply, message.into()));
    }

    /// Returns its name.
    pub fn connection(&mut self, name: &str, r#type: &str, purpose: &str) -> String {
        self.supply(format!("the connection `{name}`, of the type `{type}`, {purpose}"));
        name.to_owned()
    }

    /// The name of a variable with this value.
    pub fn variable(&mut self, wanted: &str, value: Text) -> String {
        let is_namesake = |name| self.variable_origins.get(name).is_some_and(|it| it == wanted);
        if let Some((name, _)) =
            self.variables.iter().find(|(name, old)| *old == value && is_namesake(name))
        {
            return name.clone();
        }
        let name = self.variable_names.claim_variable(&format!("DS_{wanted}"));
        self.variables.push((name.clone(), value));
        self.variable_origins.insert(name.clone(), wanted.to_owned());
        name
    }

    /// The variable that stands for a placeholder, unless that names no parameter.
    pub fn variable_for(&mut self, placeholder: Placeholder) -> Result<Option<String>> {
        Ok(self.value(placeholder)?.map(|value| self.variable(placeholder.name(), value.text)))
    }

    /// A setting, with its placeholders filled.
    pub fn filled(&mut self, key: &'static str) -> Result<Option<Text>> {
        self.settings.text(key).map(|text| self.fill(text.trim())).transpose()
    }

    /// A setting that DolphinScheduler adds to a command line, in words as a shell would part them.
    pub fn words(&mut self, key: &'static str) -> Result<Vec<Text>> {
        // A value that varies is within one word, whatever it turns out to be.
        const STAND_IN: char = '\0';
        let (mut line, mut values) = (String::new(), Vec::new());
        for (part, placeholder) in
            parts(&self.settings.text(key).unwrap_or_default().replace(STAND_IN, ""))
        {
            let Some(placeholder) = placeholder else {
                line += part;
                continue;
            };
            let value = self.required(placeholder)?;
            if let Some(text) = value.text.constant() {
                line += text;
            } else if is_one_word(&value, &line) {
                line.push(STAND_IN);
                values.push(value.text);
            } else {
                // The shell would have parted it, dropped it or read its quotes.
                for (part, placeholder) in parts(&self.pin(placeholder.name(), value)?) {
                    values.extend(placeholder.map(|_| self.fill(part)).transpose()?);
                    line += if placeholder.is_some() { "\0" } else { part };
                }
            }
        }
        let is_operator = |word: &String| {
            word.trim_start_matches(['1', '2']).starts_with(['|', '&', ';', '<', '>'])
        };
        let words = shlex::split(&line)
            .filter(|it| !line.contains(['$', '`']) && !it.iter().any(is_operator));
        let words = words.ok_or_else(|| format!("its {key} would need a shell"))?;
        let mut values = values.into_iter();
        let mut restore = |piece: &str| match piece.strip_suffix(STAND_IN) {
            Some(before) => Text::literal(before) + values.next().unwrap_or_default(),
            None => Text::literal(piece),
        };
        Ok(words
            .iter()
            .map(|word| word.split_inclusive(STAND_IN).map(&mut restore).collect())
            .collect())
    }

    pub fn resources(&mut self) -> Result<Vec<Supplied>> {
        let resources: Vec<Resource> = self.settings.parsed("resourceList")?;
        resources.iter().map(|resource| self.resource(resource, "")).collect()
    }

    /// The path of the task's program.
    pub fn main_jar(&mut self) -> Result<String> {
        self.settings.required("mainJar")?;
        let extension = if self.settings.is("programType", "PYTHON") { ".py" } else { ".jar" };
        Ok(self.resource(&self.settings.parsed("mainJar")?, extension)?.path)
    }

    fn resource(&mut self, resource: &Resource, extension: &str) -> Result<Supplied> {
        if let Some(fetched) = self.fetched(resource) {
            return Ok(fetched);
        }
        let name = resource.name();
        let below_root = name.split_once("/resources/").map_or(name, |(_, rest)| rest);
        let below_root = below_root.trim_start_matches('/');
        if below_root.split('/').any(|step| step == "..") {
            return Err(format!("its resource {name} is outside the resource centre"));
        }
        let (folder, id) = (self.workflow.folder(), resource.id);
        let note = "Put this workflow's resources here. REPORT.md lists them.\n";
        self.files.insert(format!("{folder}/README.txt"), note.to_owned());
        let (path, what) = match below_root {
            "" if extension.is_empty() => (
                format!("{folder}/{id}"),
                format!("a folder with resource {id}, under the name that the task uses"),
            ),
            "" => (format!("{folder}/{id}{extension}"), format!("resource {id}")),
            _ => (format!("{folder}/{below_root}"), format!("a copy of {name}")),
        };
        self.supply(format!("`{path}`: {what}"));
        Ok(Supplied { path, expected_at: Some(below_root.to_owned()).filter(|it| !it.is_empty()) })
    }
}

/// Whether a shell would leave the value as it is, after this much of a command line.
fn is_one_word(value: &Value, before: &str) -> bool {
    let is_quoted = shlex::split(before).is_none();
    let is_apart = before.chars().last().is_none_or(char::is_whitespace);
    value.is_from_task
        || !(value.example.contains(['\'', '"', '\\', '$', '`'])
            || !is_quoted
                && (value.example.contains(char::is_whitespace)
                    || value.example.is_empty() && is_apart))
}
