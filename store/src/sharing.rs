//! Dependencies between namespaces.

use std::collections::BTreeSet;

use remora_core::access::Caller;
use remora_core::id::WorkflowName;
use remora_core::workflow::Workflow;
use sqlx::PgConnection;

use crate::subjects::WorkflowStore;
use crate::{Error, Result};

impl WorkflowStore<'_> {
    /// The workflows of other namespaces that the workflows of `namespace` depend on now.
    pub async fn linked_from(self, namespace: &str) -> Result<BTreeSet<WorkflowName>> {
        let select = rows!(
            "select distinct target.namespace, target.name
             from workflows w join links l on l.workflow_id = w.id and l.version = w.version
                join workflows target on target.id = l.target_id
             where w.namespace = $namespace and w.state <> 'archived' and target.namespace <> $namespace"
        );
        let linked: Vec<WorkflowName> = select.all(&self.pool()).await?;
        Ok(linked.into_iter().collect())
    }
}

/// Refuses a new version that takes a namespace out of `shared_with` while that depends on the workflow. A
/// dependency that a token for both namespaces has made is in no list, and stays as it is.
pub(crate) async fn check_still_shared(
    tx: &mut PgConnection,
    namespace: &str,
    workflow: &Workflow,
    caller: &Caller,
) -> Result<()> {
    let select = rows!(
        "select distinct w.namespace, w.name
         from workflows target join links l on l.target_id = target.id
            join workflows w on w.id = l.workflow_id and w.version = l.version
         where target.namespace = $namespace and target.name = $workflow.name and w.namespace <> $namespace
            and w.state <> 'archived' and (
                select definition::json -> 'shared_with' from versions where workflow_id = target.id and version = target.version - 1
            )::jsonb ?| array[w.namespace, '*']
         order by 1, 2"
    );
    let users: Vec<WorkflowName> = select.all(tx).await?;
    let Some(user) = users.iter().find(|user| !workflow.is_shared_with(&user.namespace)) else {
        return Ok(());
    };
    let (own, user) = (&workflow.name, dependent_as_seen_by(caller, user));
    Err(Error::Refused(format!("{own} must stay shared as it was: {user} depends on it")))
}

/// Names a dependent in a refusal only if the caller may see its namespace.
pub(crate) fn dependent_as_seen_by(caller: &Caller, dependent: &WorkflowName) -> String {
    match caller.reaches(&dependent.namespace) {
        true => dependent.to_string(),
        false => "a workflow of another namespace".to_owned(),
    }
}
