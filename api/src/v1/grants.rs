//! Who the caller is, who else there is, and which roles they have.

use remora_core::access::{Grantee, Permission, Role, person_name};

use crate::access::{Anyone, Granter};
use crate::prelude::*;

pub async fn get_me(Anyone(caller): Anyone) -> Json<Me> {
    let groups = caller.person.as_ref().map(|person| person.groups.clone()).unwrap_or_default();
    let person = caller.person.map(|_| caller.name);
    Json(Me { person, groups, token: caller.token, roles: caller.rights })
}

pub async fn list_grants(api: Granter, Query(query): Query<GrantQuery>) -> Listing<Grant> {
    let paging = Paging::new(query.cursor, query.limit)?;
    let grants =
        api.store.grants().list(api.listed_namespaces(query.namespace)?.as_deref()).await?;
    Ok(paging.page_of_all(grants, |it| (it.namespace.clone(), it.kind, it.name.clone())))
}

pub async fn set_grant(
    api: Granter,
    Query(key): Query<GrantKey>,
    Body(body): Body<GrantRole>,
) -> Reply<Granted> {
    let (to, namespace) = checked_key(&api, &key)?;
    let role = Role::for_people(body.role).map_err(Error::invalid)?;
    let mut granted = api.store.grants().set(&to, namespace, role, &api.caller.name).await?;
    if api.reach().is_some() {
        // The warning about an empty namespace suggests the names of others.
        granted.warnings.retain(|warning| warning.starts_with(&to.to_string()));
    }
    Ok(Json(granted))
}

pub async fn delete_grant(api: Granter, Query(key): Query<GrantKey>) -> Result<NoContent> {
    let (to, namespace) = checked_key(&api, &key)?;
    let deleted = api.store.grants().delete(&to, namespace, &api.caller.name).await?;
    deleted.map(|()| NoContent).map_err(Error::not_found)
}

pub async fn test_grants(api: Granter, Query(test): Query<GrantTest>) -> Reply<TestedGrants> {
    test.check().map_err(Error::invalid)?;
    Ok(Json(api.store.grants().test(&test, api.reach()).await?))
}

/// The grant's holder and namespace, if the caller may change the grants there.
pub fn checked_key<'a>(api: &Granter, key: &'a GrantKey) -> Result<(Grantee, Option<&'a str>)> {
    let (to, namespace) = key.checked().map_err(Error::invalid)?;
    match namespace {
        Some(namespace) => api.check_namespace(namespace)?,
        None => drop(api.requiring(Permission::Administer)?),
    }
    Ok((to, namespace))
}

pub async fn list_people(api: Administrator, page: Paged) -> Listing<PersonSummary> {
    let paging = Paging::<String>::of(page)?;
    let first = paging.key.as_deref().unwrap_or_default();
    let mut people = api.store.people().list(first, paging.wanted() + 1).await?;
    people.retain(|person| person.name != first);
    Ok(paging.page(people, |person| person.name.clone()))
}

pub async fn remove_person(api: Administrator, Path(name): Path<String>) -> Result<NoContent> {
    let name = person_name(&name).map_err(Error::invalid)?;
    let is_removed = api.store.people().remove(&name, &api.caller.name).await?;
    if is_removed { Ok(NoContent) } else { Err(unknown_person(&name)) }
}

pub fn unknown_person(name: &str) -> Error {
    Error::not_found(format!("nobody named {name} has signed in; `remora people` lists who has"))
}
