//! Setting, listing and deleting secrets. No route gives a value back.

use remora_core::secret::check_value;
use remora_core::workflow::check_name;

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
    check_name(&name).and_then(|()| check_value(&value)).map_err(Error::invalid)?;
    let secret =
        api.master.secret_keys().seal(&namespace, &name, &value).map_err(Error::conflict)?;
    api.store.secrets().set(&secret, &api.caller.name).await?;
    api.master.look_again();
    Ok(NoContent)
}

pub async fn delete_secret(
    api: Operator,
    Path(name): Path<String>,
    Query(DeleteSecretQuery { namespace, force }): Query<DeleteSecretQuery>,
) -> Result<NoContent> {
    let namespace = api.chosen_namespace(namespace)?;
    if !api.store.secrets().delete(&namespace, &name, force, &api.caller.name).await? {
        return Err(Error::not_found(format!("the namespace {namespace} has no secret {name}")));
    }
    api.master.look_again();
    Ok(NoContent)
}
