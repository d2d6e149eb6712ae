//! What an export holds, as far as it matters here.

use serde::de::{DeserializeOwned, Error};
use serde::{Deserialize, Deserializer};
use serde_json::Value;

use crate::{Result, with_unix_lines};

pub struct Export(pub(super) Vec<Workflow>);

impl Export {
    pub fn read(text: &str) -> Result<Self> {
        let text = with_unix_lines(text);
        let entries = match text.trim_start().starts_with('[') {
            true => serde_json::from_str(&text),
            false => serde_json::from_str(&text).map(|one| vec![one]),
        };
        let entries: Vec<Entry> = entries.map_err(|error| not_json(&text, &error))?;
        if entries.is_empty() {
            return Err("it holds no workflow".to_owned());
        }
        let is_alone = entries.len() == 1;
        let numbered = |(number, Entry(read))| {
            read.map_err(|why| if is_alone { why } else { format!("workflow {number}: {why}") })
        };
        (1..).zip(entries).map(numbered).collect::<Result<_>>().map(Self)
    }
}

/// Each workflow is read by itself, since the tree of a whole export takes ten times its size.
#[derive(Deserialize)]
#[serde(from = "Value")]
struct Entry(Result<Workflow>);

impl From<Value> for Entry {
    fn from(mut json: Value) -> Self {
        if json.get("processDefinitionJson").is_some() {
            return Self(Err("it is an export of DolphinScheduler 1.x: upgrade to 2.0 or later, and export again".to_owned()));
        }
        tidy(&mut json);
        let has_keys_of_3_3 = json.get("workflowDefinition").is_some();
        let read = serde_path_to_error::deserialize(json);
        let read = read.map_err(|error| format!("it is no export of DolphinScheduler: {error}"));
        Self(read.map(|workflow| Workflow { has_keys_of_3_3, ..workflow }))
    }
}

/// Editors let people write comments into JSON, and the parser only says what it expected.
fn not_json(text: &str, error: &serde_json::Error) -> String {
    let line = text.lines().nth(error.line().saturating_sub(1)).unwrap_or_default();
    let rest = line.get(error.column().saturating_sub(1)..).unwrap_or_default();
    match ["//", "/*", "#"].into_iter().find(|start| rest.starts_with(start)) {
        Some(start) => format!(
            "it is not JSON: line {} has a comment, from `{start}`: remove it",
            error.line()
        ),
        None => format!("it is not JSON: {error}"),
    }
}

/// A null then reads as a missing key, and a script has Unix lines.
pub fn tidy(json: &mut Value) {
    match json {
        Value::Object(map) => {
            map.retain(|_, value| !value.is_null());
            map.values_mut().for_each(tidy);
        }
        Value::Array(items) => items.iter_mut().for_each(tidy),
        Value::String(text) => *text = with_unix_lines(text),
        _ => {}
    }
}

/// For a value that some versions write as a string of JSON.
pub fn nested<T: DeserializeOwned + Default>(json: &Value) -> serde_json::Result<T> {
    match json.as_str().map(str::trim) {
        None => T::deserialize(json),
        Some("" | "null") => Ok(T::default()),
        Some(text) => {
            let mut json = serde_json::from_str(text)?;
            tidy(&mut json);
            T::deserialize(json)
        }
    }
}

fn maybe_nested<'de, D: Deserializer<'de>, T: DeserializeOwned + Default>(
    from: D,
) -> Result<T, D::Error> {
    nested(&Value::deserialize(from)?).map_err(Error::custom)
}

/// A text, or a number that stands for one.
pub fn as_text(json: &Value) -> String {
    json.as_str().map_or_else(|| json.to_string(), str::to_owned)
}

fn any_text<'de, D: Deserializer<'de>>(from: D) -> Result<String, D::Error> {
    Ok(as_text(&Value::deserialize(from)?))
}

/// Identifies a workflow or a task. 0 stands for none.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Deserialize)]
#[serde(try_from = "Value")]
pub struct Code(pub i64);

impl TryFrom<Value> for Code {
    type Error = String;

    fn try_from(json: Value) -> Result<Self> {
        match &*as_text(&json) {
            "" => Ok(Self(0)),
            text => text.parse().map(Self).map_err(|_| format!("{json} is not a code")),
        }
    }
}

#[derive(Deserialize)]
pub struct Workflow {
    #[serde(rename = "processDefinition", alias = "workflowDefinition")]
    pub definition: Definition,
    #[serde(rename = "processTaskRelationList", alias = "workflowTaskRelationList")]
    pub relations: Vec<Relation>,
    #[serde(rename = "taskDefinitionList")]
    pub tasks: Vec<Task>,
    pub schedule: Option<Schedule>,
    /// From that release on, an export says `workflow` where it said `process`.
    #[serde(skip)]
    pub has_keys_of_3_3: bool,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Definition {
    pub code: Code,
    pub name: String,
    #[serde(default)]
    pub description: String,
    #[serde(default)]
    pub project_code: Code,
    pub project_name: Option<String>,
    /// Later versions have it in the schedule.
    #[serde(default)]
    pub tenant_code: String,
    #[serde(default, deserialize_with = "maybe_nested")]
    pub global_params: Vec<Parameter>,
    /// In minutes. It only raises an alert.
    #[serde(default)]
    pub timeout: i64,
    /// Missing in 2.0.
    pub execution_type: Option<String>,
    /// An export always says OFFLINE.
    #[serde(default)]
    pub release_state: String,
    /// Its owner.
    #[serde(default)]
    pub user_id: i64,
}

#[derive(Clone, Default, Deserialize)]
#[serde(default)]
pub struct Parameter {
    #[serde(rename = "prop")]
    pub name: String,
    direct: String,
    pub r#type: String,
    #[serde(deserialize_with = "any_text")]
    pub value: String,
    /// Then the API masks its value.
    pub sensitive: bool,
}

impl Parameter {
    pub fn new(name: &str, value: &str) -> Self {
        Self { name: name.to_owned(), value: value.to_owned(), ..Self::default() }
    }

    pub fn is_output(&self) -> bool {
        self.direct == "OUT"
    }
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Relation {
    pub pre_task_code: Code,
    pub post_task_code: Code,
}

/// Its times are in minutes.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Task {
    pub code: Code,
    pub name: String,
    pub description: String,
    pub task_type: String,
    #[serde(deserialize_with = "maybe_nested")]
    pub task_params: TaskParams,
    flag: String,
    pub is_cache: String,
    pub fail_retry_times: i64,
    pub fail_retry_interval: i64,
    pub delay_time: i64,
    pub timeout: i64,
    pub timeout_flag: String,
    pub timeout_notify_strategy: String,
    pub task_priority: String,
    pub worker_group: String,
    pub environment_code: Code,
    pub task_group_id: i64,
    pub cpu_quota: i64,
    pub memory_max: i64,
}

impl Task {
    pub fn is_disabled(&self) -> bool {
        self.flag == "NO"
    }

    pub fn outputs(&self) -> impl Iterator<Item = &Parameter> {
        self.task_params.local_params.iter().filter(|it| it.is_output() && !self.is_disabled())
    }

    pub fn inputs(&self) -> impl Iterator<Item = &Parameter> {
        self.task_params.local_params.iter().filter(|it| !it.is_output())
    }

    /// The files that it names.
    pub fn resources(&self) -> Vec<Resource> {
        let setting = |key| self.task_params.of_type.get(key);
        let list = setting("resourceList").and_then(|it| nested::<Vec<_>>(it).ok());
        let program = setting("mainJar").and_then(|it| nested(it).ok());
        let all = list.into_iter().flatten().chain(program);
        all.filter(|it| *it != Resource::default()).collect()
    }

    /// The workflow that it runs, if it is of such a type.
    pub fn child(&self) -> Option<Code> {
        let of_type = &self.task_params.of_type;
        let code = of_type.get("processDefinitionCode").or(of_type.get("workflowDefinitionCode"));
        code?.clone().try_into().ok().filter(|_| self.task_type.starts_with("SUB_"))
    }
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct TaskParams {
    #[serde(deserialize_with = "maybe_nested")]
    pub local_params: Vec<Parameter>,
    #[serde(flatten)]
    pub of_type: serde_json::Map<String, Value>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Schedule {
    pub crontab: String,
    pub timezone_id: Option<String>,
    pub start_time: Option<String>,
    pub end_time: Option<String>,
    pub release_state: String,
    pub failure_strategy: String,
    pub warning_type: String,
    #[serde(rename = "processInstancePriority", alias = "workflowInstancePriority")]
    pub priority: String,
    pub worker_group: String,
    pub tenant_code: String,
    pub environment_code: Code,
    pub warning_group_id: i64,
    /// Who made it.
    pub user_id: i64,
}

impl Schedule {
    /// An export always says that it is not.
    pub fn is_online(&self) -> bool {
        self.release_state == "ONLINE"
    }
}

/// A file of the resource centre.
#[derive(Clone, Default, PartialEq, Eq, PartialOrd, Ord, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Resource {
    pub id: i64,
    resource_name: String,
    res: String,
}

impl Resource {
    pub fn name(&self) -> &str {
        if self.resource_name.is_empty() { &self.res } else { &self.resource_name }
    }
}
