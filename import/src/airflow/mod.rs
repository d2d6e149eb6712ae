//! Airflow 2 and 3. docs/reference/moving-in-airflow.md says what becomes of what.
//!
//! [`SCRIPT`] runs in the user's Airflow and describes the DAGs, so nothing here reads Python. Each
//! task then goes one of three ways. It becomes a task of Remora's own if its operator, its arguments
//! and its templates are all known (`operators`). Or else Airflow's own code runs it from the DAG's
//! file (`hosted`). If that would need Airflow's scheduler or database, it is given up.

mod assets;
mod connections;
mod context;
mod description;
mod estate;
mod flow;
mod hosted;
mod moment;
mod operators;
mod params;
mod policy;
mod previous_tick;
mod scope;
mod template;
mod timing;
mod value;
mod workflow;

use remora_core::workflow::Catalog;

pub use self::description::Description;
use self::estate::Estate;
use self::scope::Supplies;
use crate::draft::{Workflow, finish_with};
use crate::names::Names;
use crate::{Import, Result};

/// Prints a [`Description`], when Airflow's Python runs it.
pub const SCRIPT: &str = include_str!("describe.py");

/// With `keep_going`, a file that did not load becomes a workflow that fails.
pub fn import(description: Description, keep_going: bool, catalog: &Catalog) -> Result<Import> {
    let broken = &description.broken;
    if !broken.is_empty() && !keep_going {
        let lines = broken.iter().take(10).map(|it| format!("\n  {}: {}", it.file, it.cause));
        return Err(format!(
            "{} of its DAG files or DAGs did not load. Mend them, or give --keep-going:{}",
            broken.len(),
            String::from_iter(lines)
        ));
    } else if description.dags.is_empty() && broken.is_empty() {
        return Err(format!("there is no DAG in {}", description.airflow.dags));
    }
    let mut names = Names::default();
    let (estate, mut supplies) = (Estate::of(&description, &mut names)?, Supplies::default());
    let drafts = estate.dags.values().map(|dag| workflow::draft(&estate, dag, &mut supplies));
    let mut workflows = Vec::from_iter(drafts);
    for file in broken {
        let name = names.claim(file.file.trim_end_matches(".py"));
        let mut workflow = Workflow { name, ..Workflow::default() };
        workflow.give_up(&format!("its file did not load: `{}`: {}", file.file, file.cause));
        workflows.push(workflow);
    }
    let runner = supplies.needs_runner.then(|| hosted::files(&estate));
    let resources = supplies.into_resources();
    // The checks take as much memory again.
    drop(estate);
    drop(description);
    let mut import = finish_with(workflows, resources, catalog);
    import.files.extend(runner.into_iter().flatten());
    Ok(import)
}
