//! Workflows, with their versions and ticks.

use std::sync::Arc;

use remora_core::Timestamp;
use remora_store::{Version, WorkflowFilter};

use crate::prelude::*;

pub async fn list_workflows(api: Reader, query: Query<WorkflowQuery>) -> Listing<WorkflowSummary> {
    let Query(WorkflowQuery { namespace, search, tag, owner, archived, cursor, limit }) = query;
    let tags = tags(tag)?;
    let paging = Paging::new(cursor, limit)?;
    let namespaces = api.listed_namespaces(namespace)?;
    let filter = WorkflowFilter {
        namespaces: namespaces.as_deref(),
        search: search.as_deref(),
        tags: &tags,
        owner: owner.as_deref(),
        with_archived: archived,
        after: paging.key.as_ref(),
        limit: paging.wanted(),
    };
    Ok(paging.page(api.store.workflows().list(filter).await?, WorkflowSummary::full_name))
}

/// Reads the `tag` of a filter.
pub(super) fn tags(text: Option<String>) -> Result<Vec<String>> {
    let tags = text.iter().flat_map(|text| text.split(',')).map(|tag| tag.trim().to_owned());
    let tags = Vec::from_iter(tags);
    if tags.iter().any(String::is_empty) {
        Err(Error::invalid("a tag cannot be empty"))
    } else {
        Ok(tags)
    }
}

pub async fn get_workflow(api: Reader, name: Path<WorkflowName>) -> Reply<WorkflowSummary> {
    summary(&api, &name.0).await.map(Json)
}

pub async fn enable_workflow(api: Runner, name: Path<WorkflowName>) -> Reply<WorkflowSummary> {
    set_state(&api, &name.0, WorkflowState::Enabled).await
}

pub async fn disable_workflow(api: Runner, name: Path<WorkflowName>) -> Reply<WorkflowSummary> {
    set_state(&api, &name.0, WorkflowState::Disabled).await
}

pub async fn archive_workflow(api: Operator, name: Path<WorkflowName>) -> Reply<WorkflowSummary> {
    set_state(&api, &name.0, WorkflowState::Archived).await
}

async fn set_state(
    api: &Authorized,
    name: &WorkflowName,
    to: WorkflowState,
) -> Reply<WorkflowSummary> {
    api.check_workflow(name)?;
    api.store.workflows().set_state(name, to, &api.caller).await?;
    api.master.look_again();
    summary(api, name).await.map(Json)
}

pub async fn list_versions(
    api: Reader,
    Path(workflow): Path<WorkflowName>,
    page: Paged,
) -> Listing<VersionSummary> {
    summary(&api, &workflow).await?;
    let paging = Paging::of(page)?;
    let versions = api.store.versions().list(&workflow, paging.key, paging.wanted()).await?;
    Ok(paging.page(versions, |it| it.version))
}

pub async fn get_version(
    api: Reader,
    Path((namespace, name, version)): Path<(String, String, i32)>,
) -> Reply<VersionSource> {
    let workflow = WorkflowName { namespace, name };
    summary(&api, &workflow).await?;
    let source = api.store.versions().source(&workflow, version).await?;
    source.map(Json).ok_or_else(|| Error::not_found(format!("{workflow} has no version {version}")))
}

pub async fn list_params(
    api: Reader,
    Path(workflow): Path<WorkflowName>,
    page: Paged,
) -> Listing<Parameter> {
    let parameters = current_version(&api, &workflow).await?.workflow.parameters().collect();
    Ok(Paging::of(page)?.page_of_all(parameters, |it| it.name.clone()))
}

pub async fn list_ticks(
    api: Reader,
    Path(workflow): Path<WorkflowName>,
    page: Paged,
) -> Listing<Ticks> {
    api.check_workflow(&workflow)?;
    let paging = Paging::of(page)?;
    // The cursor is seconds in a `u32`, so that it can never be a time which PostgreSQL refuses.
    let before = paging.key.and_then(|seconds: u32| Timestamp::from_timestamp(seconds.into(), 0));
    let ticks = api.store.ticks().history(&workflow, before, paging.wanted()).await?;
    let ticks = ticks.ok_or_else(|| unknown(&workflow))?;
    Ok(paging.page(ticks, |ticks| ticks.first.timestamp().try_into().unwrap_or_default()))
}

/// Finds archived workflows too.
pub async fn summary(api: &Authorized, workflow: &WorkflowName) -> Result<WorkflowSummary> {
    api.check_workflow(workflow)?;
    api.store.workflows().summary(workflow).await?.ok_or_else(|| unknown(workflow))
}

/// An archived workflow has none.
pub async fn current_version(api: &Authorized, workflow: &WorkflowName) -> Result<Arc<Version>> {
    api.check_workflow(workflow)?;
    api.store.versions().current(workflow).await?.ok_or_else(|| unknown(workflow))
}

pub fn unknown(workflow: &WorkflowName) -> Error {
    Error::not_found(format!(
        "there is no workflow {workflow}, or it is archived; `remora workflows` lists them"
    ))
}
