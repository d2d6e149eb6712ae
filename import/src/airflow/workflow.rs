//! One DAG as a workflow.

use std::collections::BTreeMap;

use super::assets::Start;
use super::description;
use super::estate::{Dag, Estate};
use super::moment::DATE;
use super::scope::{Findings, Scope, Supplies};
use super::value::{Value, duration};
use super::{context, flow, hosted, operators, params, policy, timing};
use crate::draft::{Task, Workflow};
use crate::names::Names;
use crate::yaml::{Map, Node};
use crate::{Result, Topic};

/// The arguments of `DAG` that change nothing that runs, or that a task's conversion sees to.
const HANDLED: [&str; 16] = [
    "dag_display_name",
    "dagrun_timeout",
    "default_view",
    "description",
    "disable_bundle_versioning",
    "fail_fast",
    "fail_stop",
    "is_paused_upon_creation",
    "jinja_environment_kwargs",
    "max_active_runs",
    "max_active_tasks",
    "orientation",
    "owner_links",
    "render_template_as_native_obj",
    "rerun_with_latest_version",
    "task_group",
];
/// The trigger rules with which a task can succeed after a failure.
const FORGIVING: [&str; 8] = [
    "all_done",
    "all_done_min_one_success",
    "all_failed",
    "always",
    "none_skipped",
    "one_done",
    "one_failed",
    "one_success",
];
const SUMMARY_LIMIT_BYTES: usize = 300;

pub fn draft(estate: &Estate, dag: &Dag, supplies: &mut Supplies) -> Workflow {
    let original = timing::original(dag.facts, matches!(dag.start, Start::After(_)));
    let mut workflow = Workflow { name: dag.name.clone(), original, ..Workflow::default() };
    let (skippers, mut names) = (flow::skippers(dag), Names::default());
    dag.order.iter().for_each(|task| _ = names.claim(dag.name_of(&task.id)));
    let (mut own, mut in_empty_folders) = (Supplies::default(), Vec::new());
    for &facts in &dag.order {
        let (mut task, found) = convert(estate, dag, facts, &skippers);
        for (ending, work) in found.before {
            let name = names.claim(&format!("{}-{ending}", task.name));
            let (needs, conditions) = (
                std::mem::replace(&mut task.needs, vec![name.clone()]),
                std::mem::take(&mut task.conditions),
            );
            workflow.tasks.push(Task { name, needs, conditions, work, ..Task::default() });
        }
        own.add(found.supplies);
        workflow.files.extend(found.files);
        in_empty_folders.extend(found.needs_empty_folder.then_some(workflow.tasks.len()));
        workflow.tasks.push(task);
        for consumer in dag.starts.get(&*facts.id).into_iter().flatten() {
            workflow.tasks.push(Task {
                name: names.claim(&format!("start-{consumer}")),
                comment: "In Airflow, an asset started this workflow.".to_owned(),
                needs: vec![dag.name_of(&facts.id).to_owned()],
                conditions: Map::default().with_some("if", flow::has_updated(dag, facts)),
                work: Map::of("allow_failure", true).with("workflow", &**consumer),
                ..Task::default()
            });
        }
    }
    if workflow.tasks.is_empty() {
        workflow.tasks.push(Task::passing("nothing".to_owned()));
    }
    let files =
        workflow.files.keys().cloned().chain(own.needs_runner.then(|| hosted::FOLDER.to_owned()));
    let files = Vec::from_iter(files);
    for index in in_empty_folders.into_iter().filter(|_| !files.is_empty()) {
        let work = &mut workflow.tasks[index].work;
        if let Some(Node::Text(script)) = work.get("run") {
            work.set(
                "run",
                format!("mkdir empty && cd empty\n{}\n", script.trim_end_matches('\n')),
            );
        }
    }
    let notes = &mut workflow.notes;
    workflow.keys = about(dag.facts)
        .and(start(estate, dag, notes))
        .and(params::keys(dag, notes))
        .with("files", files);
    let mut templates =
        if own.needs_context { context::template(estate, dag) } else { Map::default() };
    if own.needs_runner {
        templates = templates.and(hosted::template(estate, dag, &mut own));
        notes.push((Topic::Supply, hosted::SUPPLY.to_owned()));
    }
    workflow.keys.set("templates", templates);
    note_differences(dag, notes);
    supplies.add(own);
    workflow
}

fn convert(
    estate: &Estate,
    dag: &Dag,
    facts: &description::Task,
    skippers: &BTreeMap<&str, Vec<&str>>,
) -> (Task, Findings) {
    let needs = facts.needs.iter().filter(|_| !["always", "dummy"].contains(&facts.trigger_rule()));
    let mut task = Task {
        name: dag.name_of(&facts.id).to_owned(),
        needs: needs.map(|id| dag.name_of(id).to_owned()).collect(),
        original: summary(facts),
        ..Task::default()
    };
    if task.name != facts.id.replace('.', "-") {
        task.notes.push((Topic::Remark, format!("it was named `{}`", facts.id)));
    }
    let mut flow = Scope::new(estate, dag, facts);
    let conditions = flow::conditions(&mut flow, skippers.get(&*facts.id).map_or(&[], |it| it));
    let converted = conditions.and_then(|conditions| {
        task.conditions = conditions;
        work(estate, dag, facts, &mut task.comment)
    });
    match converted {
        Ok((work, mut found)) => {
            task.work = work;
            task.notes.extend(flow.found.notes.into_iter().chain(found.notes.drain(..)));
            (task, found)
        }
        Err(cause) => {
            task.give_up(&cause);
            (task, Findings::default())
        }
    }
}

/// As a task of Remora's own if that is known to do the same, and or else from the DAG's file.
fn work(
    estate: &Estate,
    dag: &Dag,
    facts: &description::Task,
    comment: &mut String,
) -> Result<(Map, Findings)> {
    let mut scope = Scope::new(estate, dag, facts);
    let work = match operators::work(&mut scope) {
        Some(Ok(work)) => work,
        failure => {
            let cause = failure.and_then(Result::err);
            scope = Scope::new(estate, dag, facts);
            let work = hosted::work(&mut scope).map_err(|last| match &cause {
                Some(cause) if last.starts_with("the operator") => format!("{last}: {cause}"),
                _ => last,
            })?;
            if let Some(cause) = cause {
                *comment =
                    format!("This {} runs from the DAG's file, because {cause}", facts.operator);
                scope
                    .found
                    .notes
                    .push((Topic::Remark, format!("it runs from its DAG's file, because {cause}")));
            }
            work
        }
    };
    Ok((policy::keys(&mut scope, &work)?.and(work), scope.found))
}

fn summary(task: &description::Task) -> String {
    let line = |(name, value): (&String, &Value)| {
        let text = value.summary();
        format!("\n  {name}={}", &text[..text.floor_char_boundary(SUMMARY_LIMIT_BYTES)])
    };
    format!("{} {}{}", task.operator, task.id, String::from_iter(task.arguments.iter().map(line)))
}

fn about(dag: &description::Dag) -> Map {
    let tags =
        dag.tags.iter().map(|tag| String::from_iter(tag.replace([' ', ','], "-").chars().take(64)));
    Map::default()
        .with_some("description", dag.settings.get("description").and_then(Value::text))
        .with("tags", Vec::from_iter(tags.filter(|it| !it.is_empty()).take(32)))
        .with_some("owner", Some(&*dag.owner).filter(|it| !["", "airflow"].contains(it)))
}

/// The keys that say when it runs, and for how long.
fn start(estate: &Estate, dag: &Dag, notes: &mut Vec<(Topic, String)>) -> Map {
    let (facts, now) = (dag.facts, estate.airflow.now.0);
    let limit = facts.settings.get("max_active_runs").and_then(Value::integer);
    let mut note = |topic, text: &str| notes.push((topic, text.to_owned()));
    let mut keys = Map::default();
    match (&dag.timing.ticks, &dag.start) {
        (Some(ticks), _) if !facts.is_subdag && ticks.after(now).next().is_some() => {
            keys.set(
                "schedule",
                ticks.keys(
                    facts.timetable.catchup,
                    if limit == Some(1) { "queue" } else { "allow" },
                ),
            );
            if facts.timetable.catchup && ticks.first.is_none() {
                note(
                    Topic::Remark,
                    "it catches up only from when it is enabled: backfill the dates that Airflow has not run",
                );
            }
            if let Ok(ds) =
                dag.timing.start.as_ref().map_err(Clone::clone).and_then(|it| it.format(DATE))
            {
                // `remora import compare` reads it.
                keys.set("x-ds", format!("{{{{ {ds} }}}}"));
            }
            if dag.timing.has_intervals {
                note(
                    Topic::Remark,
                    "a run's date is the day on which it starts, at the end of Airflow's data interval: `ds` is that of the tick before, also in a run that you trigger",
                );
            }
        }
        (Some(_), _) => {
            keys =
                keys.with_some("timezone", Some(dag.timing.tz().name()).filter(|it| *it != "UTC"));
            if !facts.is_subdag {
                note(Topic::Remark, "its schedule has ended");
            }
        }
        (None, Start::After(producers)) => {
            keys.set("after", Vec::from_iter(producers.iter().cloned()));
            note(
                Topic::Differs,
                "it starts once for each date on which the whole runs that update its assets have succeeded",
            );
        }
        (None, Start::Called(_)) => {
            note(
                Topic::Differs,
                "it runs as a sub-workflow of each run that updates one of its assets, once for each update",
            );
        }
        (None, _) => {}
    }
    if let Start::Never(cause) = &dag.start {
        note(Topic::NotCarried, &format!("its start by assets is not carried over: {cause}"));
    }
    if facts.is_paused == Some(true) {
        note(Topic::Remark, "it was paused");
    }
    notes.extend(dag.timing.notes.iter().filter(|_| !facts.is_subdag).cloned());
    let stops_at_once =
        facts.settings.contains_key("fail_stop") || facts.settings.contains_key("fail_fast");
    let is_started = keys.has("schedule") || keys.has("after");
    keys.with_some("starts_disabled", is_started.then_some(true))
        .with_some("max_active_runs", limit)
        .with_some(
            "timeout",
            facts.settings.get("dagrun_timeout").and_then(Value::number).map(duration),
        )
        .with_some("on_failure", stops_at_once.then_some("cancel"))
}

fn note_differences(dag: &Dag, notes: &mut Vec<(Topic, String)>) {
    let facts = dag.facts;
    let mut differs = |note: String| notes.push((Topic::Differs, note));
    for name in facts.settings.keys().filter(|name| !HANDLED.contains(&&***name)) {
        differs(format!("a setting of the DAG is left out: `{name}`"));
    }
    if facts.tasks.iter().any(|task| FORGIVING.contains(&task.trigger_rule())) {
        differs(
            "its run fails if any task fails, where Airflow went by the last tasks alone"
                .to_owned(),
        );
    }
    let limit = facts.settings.get("max_active_tasks").and_then(Value::integer);
    if limit == Some(policy::USUAL_ACTIVE_TASKS) && widest_level(dag) > policy::USUAL_ACTIVE_TASKS {
        differs("more than Airflow's 16 of its tasks may run at once: give them a pool".to_owned());
    }
    if matches!(dag.start, Start::After(_) | Start::Called(_)) {
        differs("in a run that assets start, `ds`, `ts` and `run_id` go by the date of the run that updated them: Airflow 2 took the time of the update, and Airflow 3 had no logical date".to_owned());
    }
    if facts.is_unsteady {
        differs("its file gave other tasks, or failed, when it was loaded again under another clock: today's tasks are now fixed".to_owned());
    }
    if !facts.uses.is_empty() {
        differs(format!(
            "its file reads variables or connections as it loads, and what it made of them is now fixed: `{}`",
            facts.uses.join("`, `")
        ));
    }
    if dag.name != facts.id {
        notes.push((Topic::Remark, format!("it was named `{}`", facts.id)));
    }
}

/// The most tasks that are equally far from the start.
fn widest_level(dag: &Dag) -> i64 {
    let (mut levels, mut widths) = (BTreeMap::<&str, usize>::new(), BTreeMap::<usize, i64>::new());
    for task in &dag.order {
        let level =
            task.needs.iter().filter_map(|need| levels.get(&**need)).max().map_or(0, |it| it + 1);
        levels.insert(&task.id, level);
        *widths.entry(level).or_default() += 1;
    }
    widths.into_values().max().unwrap_or(0)
}
