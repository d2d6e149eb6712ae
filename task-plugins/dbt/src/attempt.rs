//! The steps of one attempt.

use std::collections::BTreeSet;

use remora_plugin_sdk::{Attempt, EngineError, Rejected, Result, Submitted};
use serde_json::json;

use crate::Dbt;
use crate::fingerprint::Fingerprint;
use crate::graph::Graph;
use crate::program::{Ended, Event, Program};
use crate::progress::Progress;
use crate::results::Results;
use crate::settings::{Settings, Verb};

/// What dbt is to run.
#[derive(Default)]
struct Plan {
    /// The arguments that choose the nodes.
    selection: Vec<String>,
    /// The rest is known only to an attempt that goes on from another.
    graph: Option<Graph>,
    remaining: BTreeSet<String>,
    kept: BTreeSet<String>,
}

pub async fn run(attempt: &Attempt<Dbt>) -> Result<Submitted> {
    let mut program = Program::prepare(attempt).map_err(EngineError::not_submitted)?;
    let mut progress = Progress::open(attempt).await.map_err(EngineError::not_submitted)?;
    let result = plan_and_run(attempt, &mut program, &mut progress).await;
    progress.close().await;
    result
}

async fn plan_and_run(
    attempt: &Attempt<Dbt>,
    program: &mut Program,
    progress: &mut Progress<'_>,
) -> Result<Submitted> {
    let plan = plan(attempt, program, progress).await.map_err(EngineError::not_submitted)?;
    let Plan { selection, graph, remaining, kept } = plan;
    if remaining.is_empty() && !kept.is_empty() {
        return Err(EngineError::InDoubt(
            "earlier attempts have built every model, but may not have run the on-run-end hooks. \
             dbt runs those only with a model, and none of these is safe to build twice: run the \
             hooks yourself and use `remora mark`, or use `remora restart`"
                .to_owned(),
        ));
    }
    let (settings, warehouse) = (&attempt.settings, attempt.connection()?);
    if warehouse.hides_statements() {
        attempt.mark_in_doubt()?;
    }
    let ended = execute(attempt, program, progress, selection, graph).await?;

    let results = Results::read(&program.target);
    let (has_nodes, lacking) = (results.has_nodes(), results.lacking(&remaining));
    let results = results.with_kept(kept);
    eprint!("\n{}", results.table());
    let was_cut_short = program.was_interrupted || ended.status.code().is_none();
    if was_cut_short && !ended.status.success() && warehouse.hides_statements() {
        return Err(EngineError::InDoubt(format!(
            "dbt was cut short, and on {} its statements may still be running",
            warehouse.adapter()
        )));
    }
    let failure = results.failure().or(ended.failure());
    let failure = failure.or((!has_nodes).then(|| nothing_selected(settings)));
    match failure.or(lacking.map(|id| format!("dbt has not run {id}: use `remora restart`"))) {
        Some(reason) => Err(EngineError::Rejected(reason)),
        None => Ok(Submitted { outputs: results.outputs(), ..Submitted::default() }),
    }
}

async fn plan(
    attempt: &Attempt<Dbt>,
    program: &mut Program,
    progress: &mut Progress<'_>,
) -> Result<Plan> {
    let settings = &attempt.settings;
    let selection = settings.selection().map_err(Rejected)?;
    if settings.deps {
        succeeded(program.start("deps", &[])?.finish().await?)?;
    }
    let Some(checkpoint) = attempt.checkpoint().filter(|it| !it.is_empty()) else {
        return Ok(Plan { selection, ..Plan::default() });
    };

    let mut args = selection.clone();
    args.extend(["--output=json", "--output-keys", "unique_id"].map(String::from));
    let (mut listing, mut selected) = (program.start("ls", &args)?, BTreeSet::new());
    while let Some(event) = listing.next().await? {
        check_matches(&event, settings)?;
        if let Event::Listed(id) = event {
            selected.insert(id);
        }
    }
    succeeded(listing.finish().await?)?;
    let graph = graph_reader(attempt, program)?()?;
    let is_build = settings.command == Verb::Build;
    if is_build {
        let listed = selected.clone();
        selected.retain(|id| graph.tested_model(id).is_none_or(|model| listed.contains(model)));
    }
    selected.retain(|id| {
        let node = graph.nodes.get(id);
        node.is_some_and(|it| settings.command.executes(&it.kind) && it.materialized != "ephemeral")
    });

    let remaining = progress.resume(&checkpoint, &graph, &selected).await?;
    let kept = &selected - &remaining;
    eprintln!(
        "\nearlier attempts have done {} of the {} selected nodes\n",
        kept.len(),
        selected.len()
    );
    if kept.is_empty() {
        return Ok(Plan { selection, graph: Some(graph), ..Plan::default() });
    }
    // The tests that go with the selection are among the nodes already.
    let mut selection = vec!["--indirect-selection=empty".to_owned(), "--select".to_owned()];
    // A unit test's model is not among them if it is ephemeral.
    let tested = remaining.iter().filter_map(|id| graph.tested_model(id)).filter(|_| is_build);
    let chosen: BTreeSet<&String> = remaining.iter().chain(tested).collect();
    selection.extend(chosen.into_iter().map(|id| graph.nodes[id].selector.clone()));
    Ok(Plan { selection, graph: Some(graph), remaining, kept })
}

/// Runs the task's command, and saves a checkpoint after each node.
async fn execute(
    attempt: &Attempt<Dbt>,
    program: &mut Program,
    progress: &mut Progress<'_>,
    mut args: Vec<String>,
    mut graph: Option<Graph>,
) -> Result<Ended> {
    let (settings, read_graph) = (&attempt.settings, graph_reader(attempt, program)?);
    args.extend(settings.full_refresh.then(|| "--full-refresh".to_owned()));
    let mut unsaved = Vec::new();
    let mut running = program.start(settings.command.word(), &args)?;
    while let Some(event) = running.next().await? {
        check_matches(&event, settings)?;
        if let Event::Succeeded(id) = event {
            unsaved.push(id);
            // The next node tries again. dbt may be writing its manifest anew, as it does at its end.
            _ = save(progress, &mut graph, &read_graph, &mut unsaved).await;
        }
    }
    let ended = running.finish().await?;
    if let Err(cause) = save(progress, &mut graph, &read_graph, &mut unsaved).await {
        eprintln!("a retry would run {} finished nodes again: {cause}", unsaved.len());
    }
    Ok(ended)
}

async fn save(
    progress: &mut Progress<'_>,
    graph: &mut Option<Graph>,
    read_graph: &impl Fn() -> Result<Graph, Rejected>,
    unsaved: &mut Vec<String>,
) -> Result<()> {
    if unsaved.is_empty() {
        return Ok(());
    }
    let graph = match graph {
        Some(graph) => graph,
        None => graph.insert(read_graph()?),
    };
    progress.note(graph, unsaved).await?;
    unsaved.clear();
    Ok(())
}

/// A function that reads the graph, once dbt has parsed the project.
fn graph_reader<'a>(
    attempt: &'a Attempt<Dbt>,
    program: &Program,
) -> Result<impl Fn() -> Result<Graph, Rejected> + use<'a>, Rejected> {
    let Settings { vars, full_refresh, .. } = &attempt.settings;
    let mut shared = Fingerprint::new(&attempt.env);
    shared.add_value(&json!([vars, full_refresh, attempt.connection()?.identity()?]));
    let (manifest, project) = (program.target.join("manifest.json"), program.project.clone());
    Ok(move || {
        let graph = Graph::read(&manifest, &project, shared.clone());
        graph.map_err(|error| Rejected(format!("cannot read dbt's manifest or a seed: {error}")))
    })
}

fn succeeded(ended: Ended) -> Result<(), Rejected> {
    ended.failure().map_or(Ok(()), |reason| Err(Rejected(reason)))
}

/// dbt only warns of a mistyped name, and succeeds without that model.
fn check_matches(event: &Event, settings: &Settings) -> Result<(), Rejected> {
    match event {
        Event::Unmatched(criterion) if settings.selects(criterion) => {
            Err(Rejected(format!("`{criterion}` in `select` matches nothing in the project")))
        }
        _ => Ok(()),
    }
}

fn nothing_selected(settings: &Settings) -> String {
    format!("the selection has nothing for `dbt {}` to do", settings.command.word())
}
