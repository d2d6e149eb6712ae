//! One task apart from its workflow: running it alone, and showing how it would be launched.

use std::collections::BTreeMap;
use std::convert::Infallible;

use chrono::{NaiveDate, SecondsFormat};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::connection::hide_plain_passwords;
use super::model::Tasks;
use super::problem::{quote, suggest};
use super::{
    BoundConnection, Context, Control, Document, FilledConnections, Item, Outputs, Params, Parsed,
    Task, When, Workflow, check_outputs, param_env,
};
use crate::Timestamp;
use crate::run::TaskState;
use crate::schedule::parse_time;
use crate::secret::sealed::NoCipher;
use crate::secret::{self, Resolved};
use crate::variable::Variables;

const HIDDEN: &str = "***";

/// The outputs that stand in for those of tasks that do not run, by the name of the task.
pub type GivenOutputs = BTreeMap<String, Outputs>;

/// What `remora run --task` makes of the files that it applies.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct OnlyTask {
    pub workflow: String,
    pub task: String,
    pub outputs: GivenOutputs,
}

impl OnlyTask {
    /// Takes the workflow's other tasks out of the files, so that nothing they need has to exist.
    pub fn narrow(&self, files: &mut [Parsed]) -> Result<(), String> {
        let mut calls_another = false;
        for document in files.iter_mut().flat_map(|file| &mut file.documents) {
            let Document::Workflow { workflow, spans } = document else { continue };
            if workflow.name == self.workflow {
                *workflow = workflow.with_only(&self.task, &self.outputs)?;
                let task = workflow.task(&self.task).expect("it is the one that is left");
                spans.pools.retain(|pool, _| task.pool.as_ref() == Some(pool));
                spans
                    .script_connections
                    .retain(|name, _| task.connection_names().contains(&**name));
                calls_another = workflow.links().next().is_some();
            }
        }
        for file in files.iter_mut().filter(|_| !calls_another) {
            file.documents.retain(|document| {
                !matches!(document, Document::Workflow { workflow, .. } if workflow.name != self.workflow)
            });
        }
        Ok(())
    }
}

/// The run that a task is to be shown for.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Render {
    /// A date or a time, in the workflow's time zone. By default now.
    pub date: Option<String>,
    pub params: Params,
    /// The outputs of the tasks that it reads, by task.
    pub outputs: GivenOutputs,
}

/// A task as it would be launched, with `***` for each secret.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
pub struct Rendered {
    pub workflow: String,
    /// For a `for_each`, the item that is shown, as in `load[0]`.
    pub task: String,
    pub date: NaiveDate,
    pub scheduled_at: Timestamp,
    /// The plugin, or the key of a task that needs no worker.
    pub uses: String,
    /// Why it would not run. Nothing more is filled then.
    pub skipped: Option<String>,
    /// The items of its `for_each`.
    pub items: Option<Vec<Value>>,
    /// Without the variables that only an attempt has, such as `REMORA_RUN_ID`.
    pub env: BTreeMap<String, String>,
    pub with: Params,
    /// The name of its plugin's connection.
    pub connection: Option<String>,
    pub connection_settings: Option<Value>,
    /// What a task that needs no worker would wait for.
    pub awaits: Option<Value>,
    /// The variables that its workflow and its connections name.
    pub vars: Variables,
}

/// What a task gets from the namespace that it is shown for.
pub struct Surroundings<'a> {
    /// As `REMORA_WORKFLOW` has it.
    pub workflow_name: String,
    pub vars: &'a Variables,
    pub connections: &'a [BoundConnection],
    pub now: Timestamp,
}

impl Workflow {
    /// This workflow with one task, which starts at once and reads `outputs`.
    pub fn with_only(&self, name: &str, outputs: &GivenOutputs) -> Result<Self, String> {
        if let Some(item) = Item::named(name) {
            return Err(format!("an item cannot run by itself: name its task, {}", item.task));
        }
        let mut task = self.named_task(name)?.clone();
        let given_outputs = self.outputs_for(&task, outputs)?;
        (task.needs, task.reads, task.artifact_sources) = Default::default();
        (task.flow.when, task.flow.allow_failure) = (When::default(), false);
        Ok(Self {
            tasks: Tasks::new([(name.to_owned(), task)].into()),
            given_outputs,
            after: Vec::new(),
            alerts: Some(Vec::new()),
            outputs: BTreeMap::new(),
            ..self.clone()
        })
    }

    /// The task of a workflow that [`Self::with_only`] has made, as it reads the given outputs,
    /// which this adds to `context`.
    pub(crate) fn reading_given_outputs<'a>(
        &'a self,
        task: &Task,
        context: &mut Context<'a>,
    ) -> Task {
        for (name, outputs) in &self.given_outputs {
            context.outputs.insert(name, outputs);
            context.states.insert(name, TaskState::Succeeded);
        }
        Task { reads: self.given_outputs.keys().cloned().collect(), ..task.clone() }
    }

    /// Fills the task `name`, or an item such as `load[2]`, as a launch would.
    pub fn render(
        &self,
        name: &str,
        request: &Render,
        around: &Surroundings,
    ) -> Result<Rendered, String> {
        let task = self.named_task(name)?;
        let params = self.params_with(request.params.clone())?;
        let outputs = self.outputs_for(task, &request.outputs)?;
        let time = request.date.as_ref().map(|date| parse_time(date, self.timezone()));
        let time = time.transpose().map_err(|error| error.to_string())?.unwrap_or(around.now);
        let scheduled_at = time.with_timezone(&self.timezone());
        let context = Context {
            workflow: &self.name,
            task: Item::task_of(name),
            run_id: 0,
            date: scheduled_at.date_naive(),
            scheduled_at,
            calendar: self.calendar.as_ref(),
            params: &params,
            vars: around.vars,
            item: None,
            outputs: outputs.iter().map(|(task, it)| (task.as_str(), it)).collect(),
            states: outputs.keys().map(|task| (task.as_str(), TaskState::Succeeded)).collect(),
            cipher: &NoCipher,
        };
        let mut vars = around.vars.clone();
        vars.retain(|name, _| self.vars.names.contains(name));
        vars.extend(around.connections.iter().flat_map(|it| it.vars.clone()));
        let mut rendered = Rendered {
            workflow: around.workflow_name.clone(),
            task: name.to_owned(),
            date: context.date,
            scheduled_at: time,
            uses: task.uses.clone(),
            vars,
            ..Rendered::default()
        };
        rendered.fill(task, context, around).map_err(|cause| {
            let lacks_output = cause.contains(" wrote ") && cause.contains("undefined");
            let help = if lacks_output { ". Give it with --output TASK.NAME=VALUE" } else { "" };
            format!("{name} would fail: {cause}{help}")
        })?;
        Ok(rendered)
    }

    fn named_task(&self, name: &str) -> Result<&Task, String> {
        self.task(name).ok_or_else(|| {
            let help = suggest(name, self.tasks().map(|(name, _)| name));
            format!("`{}` has no task {}; {help}", self.name, quote(name))
        })
    }

    /// `given`, and no outputs for each other task that `task` reads.
    fn outputs_for(&self, task: &Task, given: &GivenOutputs) -> Result<GivenOutputs, String> {
        for (name, outputs) in given {
            self.named_task(name)?;
            check_outputs(outputs)?;
        }
        let outputs = |name: &String| (name.clone(), given.get(name).cloned().unwrap_or_default());
        Ok(task.reads.iter().map(outputs).collect())
    }
}

impl Rendered {
    fn fill(&mut self, task: &Task, context: Context, around: &Surroundings) -> Result<(), String> {
        self.skipped = task.skip_reason(&context)?;
        if self.skipped.is_some() {
            return Ok(());
        }
        let Some(items) = task.items(&context)? else {
            return self.fill_launch(task, &context, around);
        };
        self.items = Some(items.clone());
        let named = Item::named(&self.task).map(|item| item.index);
        let Some(item) = items.get(named.unwrap_or(0) as usize) else {
            let count = format!("its `for_each` has {}", crate::count(items.len(), "item"));
            self.skipped = Some(count.clone());
            return named.map_or(Ok(()), |_| Err(format!("{count}, counted from 0")));
        };
        let name = Item { task: context.task, index: named.unwrap_or(0) }.to_string();
        let context = Context { task: &name, item: Some(item), ..context };
        (self.task, self.skipped) = (name.clone(), task.skip_reason(&context)?);
        if self.skipped.is_some() { Ok(()) } else { self.fill_launch(task, &context, around) }
    }

    fn fill_launch(
        &mut self,
        task: &Task,
        context: &Context,
        around: &Surroundings,
    ) -> Result<(), String> {
        if let Some(control) = task.control.as_deref() {
            self.awaits = task.awaited(context, around.now)?.map(|awaited| match control {
                Control::Workflow { name, .. } | Control::WaitFor { workflow: name, .. } => {
                    json!({name: awaited})
                }
                _ => json!(awaited),
            });
            return Ok(());
        }
        let inputs = task.fill(context)?.unwrap_or_else(|| task.inputs.clone());
        let filled: FilledConnections = (around.connections.iter())
            .map(|bound| (bound.connection.name.clone(), bound.fill().map(without_secrets)))
            .collect();
        if let Some(name) = &task.connection {
            let settings = filled.get(name).ok_or(format!("there is no connection {name}"))?;
            (self.connection, self.connection_settings) =
                (Some(name.clone()), Some(settings.clone()?));
        }
        let hidden = |_: &str| Ok(HIDDEN.to_owned());
        let mut resolved = Resolved::new(task, None, None, hidden);
        resolved.add_connections(task, &filled, hidden);
        let own = [
            ("REMORA_WORKFLOW", self.workflow.clone()),
            ("REMORA_TASK", self.task.clone()),
            ("REMORA_SCHEDULED_AT", self.scheduled_at.to_rfc3339_opts(SecondsFormat::Secs, true)),
        ];
        self.env = param_env(context.params);
        self.env.extend(inputs.env.into_iter().chain(resolved.env?));
        self.env.extend(own.map(|(name, value)| (name.to_owned(), value)));
        self.with = inputs.with.into_iter().collect();
        Ok(())
    }
}

fn without_secrets(settings: Value) -> Value {
    let Ok(mut settings) = secret::fill(&settings, &|_| Ok::<_, Infallible>(HIDDEN.to_owned()));
    hide_plain_passwords(&mut settings, HIDDEN);
    settings
}
