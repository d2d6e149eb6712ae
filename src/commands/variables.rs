//! `remora var`, and the variables of commands that have no master to keep them.

use remora_api_types::{
    InNamespace, ResourceKind, RunSummary, VariableQuery, VariableValue, operations,
};
use remora_core::id::{DEFAULT_NAMESPACE, WorkflowName};
use remora_core::variable::{self, Variables};
use remora_core::workflow::Parsed;

use super::resources::OfKind;
use crate::cli::{self, VarAction};
use crate::client::Client;
use crate::failure::{Failure, Result};
use crate::show;
use crate::sources::Sources;

pub async fn var(args: cli::Resources<VarAction>) -> Result<()> {
    let (action, of_kind) = OfKind::new(ResourceKind::Variable, args)?;
    match action {
        VarAction::Read(action) => of_kind.read(action).await,
        VarAction::Set { named, value } => of_kind.set(named, value).await,
        VarAction::Test(test) => of_kind.test_from_workers(test).await,
        VarAction::Delete(it) => of_kind.delete(it.named, it.force).await,
    }
}

pub async fn set(
    client: &Client,
    namespace: Option<String>,
    name: &str,
    value: String,
) -> Result<()> {
    let (query, value) = (InNamespace { namespace }, VariableValue { value });
    client.send(operations::set_variable(name, &query, &value)).await
}

/// What the files and the flags give.
pub fn local(sources: &Sources, flags: &cli::LocalVariables) -> Result<Variables> {
    let sets = || sources.parsed.iter().flat_map(Parsed::variable_sets);
    if let Some(namespace) = &flags.namespace
        && !sets().any(|set| set.namespace.as_ref() == Some(namespace))
    {
        refuse!("no `kind: variables` in these files has `namespace: {namespace}`");
    }
    let namespace = flags.namespace.as_deref().unwrap_or(DEFAULT_NAMESPACE);
    let mut values = variable::values_for(sets(), namespace);
    for (name, value) in &flags.vars {
        variable::check(name, value).map_err(Failure::Refused)?;
        values.insert(name.clone(), value.clone());
    }
    Ok(values)
}

/// Says which of a run's values are no longer its namespace's. A retry keeps them, and a rebuild does not.
pub async fn note_changed(client: &Client, run: &RunSummary, is_rebuilt: bool) {
    if run.vars.is_empty() {
        return;
    }
    let namespace = Some(WorkflowName::from(&*run.workflow).namespace);
    let query = VariableQuery { namespace, ..VariableQuery::default() };
    // The retry has been committed, so it must not be reported as failed.
    let Ok(mut changed) = client.list(operations::list_variables(&query), None).await else {
        return;
    };
    changed.retain(|now| run.vars.get(&now.name).is_some_and(|kept| *kept != now.value));
    for now in changed {
        let (name, old, new) = (&now.name, &run.vars[&now.name], &now.value);
        let note = if is_rebuilt {
            format!("note: the rebuild takes {name}={new}, where the run had {old}")
        } else {
            format!(
                "note: the run keeps {name}={old}, which is now {new}; \
                 `retry --current-vars` takes the new value"
            )
        };
        show::aside(show::printable(&note));
    }
}
