//! Who has done what.

use remora_core::access::Permission;
use remora_store::AuditFilter;

use super::workflows;
use crate::prelude::*;

pub async fn list_audit(api: Reader, Query(query): Query<AuditQuery>) -> Listing<AuditEntry> {
    let paging = Paging::new(query.cursor, query.limit)?;
    let workflow = query.workflow.as_deref().map(|typed| api.workflow_named(typed));
    if let Some(workflow) = &workflow {
        workflows::summary(&api, workflow).await?;
    }
    let filter = AuditFilter {
        namespaces: api.reach(),
        workflow: workflow.as_ref(),
        run: query.run,
        by: query.by.as_deref(),
        kind: query.kind,
        with_runs: true,
        with_cluster: api.caller.may(Permission::Administer),
        before: paging.key,
        limit: paging.wanted(),
    };
    Ok(paging.page(api.store.audit().list(filter).await?, |entry| entry.id))
}

pub async fn list_workflow_history(
    api: Reader,
    Path(workflow): Path<WorkflowName>,
    page: Paged,
) -> Listing<AuditEntry> {
    workflows::summary(&api, &workflow).await?;
    let paging = Paging::of(page)?;
    let filter = AuditFilter {
        workflow: Some(&workflow),
        before: paging.key,
        limit: paging.wanted(),
        ..AuditFilter::default()
    };
    Ok(paging.page(api.store.audit().list(filter).await?, |entry| entry.id))
}
