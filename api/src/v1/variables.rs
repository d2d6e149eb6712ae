//! Setting, listing and deleting variables, and showing what they make of a task.

use remora_core::workflow::{Surroundings, Task};
use remora_store::{Expected, ResourceId};
use tokio::task::block_in_place;

use super::{resources, workflows};
use crate::prelude::*;

pub async fn list_variables(api: Reader, Query(query): Query<VariableQuery>) -> Listing<Variable> {
    let namespaces = api.listed_namespaces(query.namespace)?;
    let variables = api.store.variables().list(namespaces.as_deref()).await?;
    let paging = Paging::new(query.cursor, query.limit)?;
    Ok(paging.page_of_all(variables, |it| (it.namespace.clone(), it.name.clone())))
}

pub async fn set_variable(
    api: Operator,
    Path(name): Path<String>,
    Query(InNamespace { namespace }): Query<InNamespace>,
    Body(VariableValue { value }): Body<VariableValue>,
) -> Result<NoContent> {
    let namespace = api.chosen_namespace(namespace)?;
    let id = ResourceId { kind: ResourceKind::Variable, namespace: &namespace, name: &name };
    resources::set(&api, id, &value, Expected::Anything).await.map(|_| NoContent)
}

pub async fn delete_variable(
    api: Operator,
    Path(name): Path<String>,
    Query(DeleteVariableQuery { namespace, force }): Query<DeleteVariableQuery>,
) -> Result<NoContent> {
    let query = DeleteResourceQuery { namespace, force, revision: None };
    resources::delete_resource(api, Path((ResourceKind::Variable, name)), Query(query)).await
}

/// It needs an operator, since a viewer cannot see the settings of connections anywhere else.
pub async fn render_task(
    api: Operator,
    Path((namespace, name, task)): Path<(String, String, String)>,
    Body(request): Body<Render>,
) -> Reply<Rendered> {
    let name = WorkflowName { namespace, name };
    let version = workflows::current_version(&api, &name).await?;
    let wanted = version.workflow.task(&task).map(Task::connection_names).unwrap_or_default();
    let around = Surroundings {
        workflow_name: name.to_string(),
        vars: &api.store.variables().values(&name.namespace).await?,
        connections: &api.store.variables().connections(&name.namespace, &wanted).await?,
        now: chrono::Utc::now(),
    };
    let rendered = block_in_place(|| version.workflow.render(&task, &request, &around));
    rendered.map(Json).map_err(Error::invalid)
}
