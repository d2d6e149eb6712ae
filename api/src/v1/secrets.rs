//! Setting, listing and deleting secrets. No route gives a value back.

use remora_store::{Expected, ResourceId};

use super::resources;
use crate::prelude::*;

pub async fn list_secrets(api: Reader, Query(query): Query<SecretQuery>) -> Listing<SecretSummary> {
    let secrets =
        api.store.secrets().list(api.listed_namespaces(query.namespace)?.as_deref()).await?;
    let paging = Paging::new(query.cursor, query.limit)?;
    Ok(paging.page_of_all(secrets, |it| (it.namespace.clone(), it.name.clone())))
}

pub async fn set_secret(
    api: Operator,
    Path(name): Path<String>,
    Query(InNamespace { namespace }): Query<InNamespace>,
    Body(SecretValue { value }): Body<SecretValue>,
) -> Result<NoContent> {
    let namespace = api.chosen_namespace(namespace)?;
    let id = ResourceId { kind: ResourceKind::Secret, namespace: &namespace, name: &name };
    resources::set(&api, id, &value, Expected::Anything).await.map(|_| NoContent)
}

pub async fn delete_secret(
    api: Operator,
    Path(name): Path<String>,
    Query(DeleteSecretQuery { namespace, force }): Query<DeleteSecretQuery>,
) -> Result<NoContent> {
    let query = DeleteResourceQuery { namespace, force, revision: None };
    resources::delete_resource(api, Path((ResourceKind::Secret, name)), Query(query)).await
}
