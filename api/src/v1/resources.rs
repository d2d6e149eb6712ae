//! Listing, showing, changing and deleting connections, variables, secrets, pools and calendars.
//!
//! A change takes the role that may apply. A connection or a variable can decide which command a task
//! runs and where a secret is sent, so changing one is as much as writing a workflow.

use remora_core::access::Permission;
use remora_core::workflow::{
    Catalog, Document, Pool, Problem, Severity, Source, check_name, parse,
};
use remora_core::{secret, variable};
use remora_store::{Definition, Expected, ResourceId};
use tokio::task::block_in_place;

use crate::prelude::*;

/// Reading a document takes many times its size in memory, and these are not queued as applies are.
const DOCUMENT_LIMIT_BYTES: usize = 256 << 10;

pub const PLAIN_PASSWORD: &str =
    "its password is stored as plain text: make it a secret, and write `{secret: NAME}`";

pub async fn list_resources(
    api: Reader,
    Path(kind): Path<ResourceKind>,
    Query(query): Query<ResourceQuery>,
) -> Listing<Resource> {
    let namespaces = api.listed_namespaces(query.namespace)?;
    let all = api.store.resources().list(kind, namespaces.as_deref()).await?;
    let mut page = Paging::new(query.cursor, query.limit)?.page_of_all(all, Resource::full_name);
    api.store.resources().add_users(&mut page.items).await?;
    page.items.iter_mut().for_each(|it| it.used_by.truncate(USERS_LISTED));
    Ok(page)
}

pub async fn get_resource(
    api: Reader,
    Path((kind, name)): Path<(ResourceKind, String)>,
    Query(InNamespace { namespace }): Query<InNamespace>,
) -> Reply<ResourceDetail> {
    let namespace = &api.chosen_namespace(namespace)?;
    detail(&api, ResourceId { kind, namespace, name: &name }).await.map(Json)
}

pub async fn set_resource(
    api: Operator,
    Path((kind, name)): Path<(ResourceKind, String)>,
    Query(InNamespace { namespace }): Query<InNamespace>,
    Body(ResourceChange { text, revision, overwrite }): Body<ResourceChange>,
) -> Reply<Vec<Applied>> {
    let namespace = &api.chosen_namespace(namespace)?;
    let expected = match &revision {
        Some(revision) => Expected::Revision(revision),
        None if overwrite => Expected::Anything,
        None => Expected::Nothing,
    };
    set(&api, ResourceId { kind, namespace, name: &name }, &text, expected).await.map(Json)
}

pub async fn delete_resource(
    api: Operator,
    Path((kind, name)): Path<(ResourceKind, String)>,
    Query(DeleteResourceQuery { namespace, revision, force }): Query<DeleteResourceQuery>,
) -> Result<NoContent> {
    let namespace = &api.chosen_namespace(namespace)?;
    check_name(&name).map_err(Error::invalid)?;
    let id = ResourceId { kind, namespace, name: &name };
    let expected = revision.as_deref().map_or(Expected::Anything, Expected::Revision);
    if !api.store.resources().delete(id, expected, force, &api.caller.name).await? {
        return Err(unknown(id));
    }
    api.master.look_again();
    Ok(NoContent)
}

pub async fn set(
    api: &Operator,
    id: ResourceId<'_>,
    text: &str,
    expected: Expected<'_>,
) -> Result<Vec<Applied>> {
    let ResourceId { kind, namespace, name } = id;
    api.check_namespace(namespace)?;
    check_name(name).map_err(Error::invalid)?;
    let definition = match kind {
        ResourceKind::Variable => {
            variable::check(name, text).map_err(Error::invalid)?;
            Definition::Variable(text.to_owned())
        }
        ResourceKind::Secret => {
            secret::check_value(text).map_err(Error::invalid)?;
            let sealed = api.master.secret_keys().seal(namespace, name, text);
            Definition::Secret(sealed.map_err(Error::conflict)?)
        }
        _ => read(api, id, text).await?,
    };
    let (rules, caller) = (&*api.catalog.rules, &api.caller);
    let mut applied = api.store.resources().set(id, &definition, expected, rules, caller).await?;
    if matches!(&definition, Definition::Connection(it) if it.clone().hidden() != *it) {
        let others = applied[0].warning.take().map(|it| format!("; {it}")).unwrap_or_default();
        applied[0].warning = Some(format!("{PLAIN_PASSWORD}{others}"));
    }
    api.master.look_again();
    Ok(applied)
}

/// With the plugins that workers have registered.
pub async fn catalog(api: &Api) -> Result<Catalog> {
    Ok(Catalog::clone(&api.catalog).with_plugins(api.store.plugins().list().await?))
}

async fn read(api: &Api, id: ResourceId<'_>, text: &str) -> Result<Definition> {
    let ResourceId { kind, namespace, name } = id;
    if text.len() > DOCUMENT_LIMIT_BYTES {
        let kib = DOCUMENT_LIMIT_BYTES >> 10;
        return Err(Error::invalid(format!("the document is larger than {kib} KiB")));
    }
    let (source, catalog) = (Source { path: name.into(), text: text.into() }, catalog(api).await?);
    let mut parsed = block_in_place(|| parse(&source, &catalog));
    parsed.read_calendar_files(|_| Err("only `remora apply` sends iCalendar files".to_owned()));
    if let Some(problem) = parsed.problems.iter().find(|it| it.severity == Severity::Error) {
        let message = describe(problem, text).into();
        let failure = Failure { message, problems: vec![parsed.problems], ..Failure::default() };
        return Err(Error { status: StatusCode::BAD_REQUEST, failure });
    }
    let calendar = parsed.calendars().next().filter(|it| it.name == name).cloned();
    match (kind, &mut parsed.documents[..], calendar) {
        (ResourceKind::Connection, [Document::Connection { connection, .. }], _)
            if connection.name == name =>
        {
            let stored = api.store.resources().connection(namespace, name).await?;
            connection.keep_hidden(stored.as_ref()).map_err(Error::invalid)?;
            Ok(Definition::Connection(connection.clone()))
        }
        (ResourceKind::Pool, [Document::Pool { pool, .. }], _) if pool.name == name => {
            Ok(Definition::Pool(pool.clone()))
        }
        (ResourceKind::Calendar, [_], Some(calendar)) => Ok(Definition::Calendar(calendar)),
        _ => Err(Error::invalid(format!(
            "give one document, with `kind: {kind}` and `name: {name}`"
        ))),
    }
}

/// Names the key on the problem's line, which is also the label of a form's field.
fn describe(Problem { message, help, span, .. }: &Problem, text: &str) -> String {
    let start = text.get(..span.start).and_then(|before| before.rfind('\n')).map_or(0, |at| at + 1);
    let key = text[start..].split_once(':').map(|(key, _)| key.trim_start_matches(' '));
    let key = key.filter(|key| check_name(key).is_ok());
    let place = key.map(|key| format!("at `{key}`: ")).unwrap_or_default();
    let help = help.as_ref().map(|help| format!("; {help}")).unwrap_or_default();
    format!("{place}{message}{help}")
}

pub async fn find(api: &Authorized, id: ResourceId<'_>) -> Result<Resource> {
    api.check_namespace(id.namespace)?;
    api.store.resources().get(id).await?.ok_or_else(|| unknown(id))
}

/// The revision is read before the text, so it is never the newer of the two.
pub async fn detail(api: &Authorized, id: ResourceId<'_>) -> Result<ResourceDetail> {
    let (ResourceId { kind, namespace, name }, store) = (id, api.store.resources());
    let (resource, mut holders) = (find(api, id).await?, Vec::new());
    let text = match kind {
        // An address can be a credential, as that of a chat's webhook is.
        ResourceKind::Connection if api.caller.may_in(Permission::Operate, namespace) => {
            store.connection(namespace, name).await?.map(|it| it.hidden().document())
        }
        ResourceKind::Connection | ResourceKind::Secret => None,
        ResourceKind::Variable => resource.value.clone(),
        ResourceKind::Pool => {
            let load = pool_load(api, id).await?;
            holders = store.slot_holders(&load.holders).await?;
            Some(Pool { name: load.name, slots: load.slots }.document())
        }
        ResourceKind::Calendar => store.calendar(namespace, name).await?.map(|it| it.document()),
    };
    Ok(ResourceDetail { resource, text, holders })
}

pub(super) async fn pool_load(api: &Api, id: ResourceId<'_>) -> Result<PoolLoad> {
    let pools = api.store.pools().list(Some(&[id.namespace.to_owned()])).await?;
    pools.into_iter().find(|pool| pool.name == id.name).ok_or_else(|| unknown(id))
}

pub fn unknown(ResourceId { kind, namespace, name }: ResourceId) -> Error {
    Error::not_found(format!("the namespace {namespace} has no {kind} {name}"))
}
