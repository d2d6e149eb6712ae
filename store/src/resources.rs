//! Reading, changing and deleting one resource. A change holds the namespace's lock, as an apply does.

use remora_api_types::{Applied, Change, Resource};
use remora_core::access::Caller;
use remora_core::calendar::Calendar;
use remora_core::id::WorkflowName;
use remora_core::resource::{ResourceKind, in_use};
use remora_core::time_text;
use remora_core::workflow::{Connection, PluginRules, Pool};
use sqlx::PgConnection;
use sqlx::types::Json;

use crate::audit::Subject;
use crate::subjects::ResourceStore;
use crate::{
    Apply, Error, Result, SealedSecret, resource_users, secrets, texts, variables, workflows,
};

#[derive(Clone, Copy)]
pub struct ResourceId<'a> {
    pub kind: ResourceKind,
    pub namespace: &'a str,
    pub name: &'a str,
}

/// What a resource is to be.
pub enum Definition {
    Connection(Connection),
    Variable(String),
    Secret(SealedSecret),
    Pool(Pool),
    Calendar(Calendar),
}

/// What the author of a change takes to be stored.
#[derive(Clone, Copy)]
pub enum Expected<'a> {
    Anything,
    Nothing,
    Revision(&'a str),
}

impl Expected<'_> {
    /// Says what has happened that the author does not know of.
    pub fn check(self, id: ResourceId, stored: Option<&Resource>) -> Result<()> {
        let ResourceId { kind, name, .. } = id;
        let change = match (self, stored) {
            (Self::Anything, _) | (Self::Nothing, None) => return Ok(()),
            (Self::Revision(seen), Some(stored)) if seen == stored.revision => return Ok(()),
            (Self::Nothing, Some(_)) => format!("the {kind} {name} exists already"),
            (Self::Revision(_), None) => format!("the {kind} {name} has been deleted"),
            (Self::Revision(_), Some(Resource { set_by: Some(by), set_at: Some(at), .. })) => {
                format!("{by} has changed the {kind} {name} at {}", time_text(*at))
            }
            (Self::Revision(_), Some(_)) => format!("the {kind} {name} has another revision"),
        };
        Err(Error::Refused(format!("{change}, so nothing was done: look again")))
    }
}

impl ResourceStore<'_> {
    /// In order of name, and without their users.
    pub async fn list(
        self,
        kind: ResourceKind,
        namespaces: Option<&[String]>,
    ) -> Result<Vec<Resource>> {
        rows!("{resources.sql}", kind = kind.to_string(), name = None::<String>)
            .all(&self.pool())
            .await
    }

    /// With all of its users.
    pub async fn get(self, id: ResourceId<'_>) -> Result<Option<Resource>> {
        let mut db = self.pool().acquire().await?;
        let mut found = find(&mut db, id).await?;
        resource_users::add(&mut db, found.as_mut_slice()).await?;
        Ok(found)
    }

    pub async fn connection(self, namespace: &str, name: &str) -> Result<Option<Connection>> {
        let select = rows!(
            "select name, type, settings as with, templates from connections where namespace = $namespace and name = $name"
        );
        select.first(&self.pool()).await
    }

    pub async fn calendar(self, namespace: &str, name: &str) -> Result<Option<Calendar>> {
        crate::calendars::get(&mut *self.pool().acquire().await?, namespace, name).await
    }

    /// The first entry is the resource's own, and any others are the workflows that follow a calendar.
    pub async fn set(
        self,
        id: ResourceId<'_>,
        definition: &Definition,
        expected: Expected<'_>,
        rules: &dyn PluginRules,
        caller: &Caller,
    ) -> Result<Vec<Applied>> {
        let by = caller.name.as_str();
        let ResourceId { namespace, name, .. } = id;
        let mut tx = self.pool().begin().await?;
        workflows::lock_namespace(&mut tx, namespace).await?;
        let mut stored = find(&mut tx, id).await?;
        let mut apply = Apply::nothing(namespace, rules, caller);
        let mut applied = match definition {
            Definition::Connection(connection) => {
                if let Some(old) = &mut stored
                    && old.r#type.as_ref() != Some(&connection.r#type)
                {
                    expected.check(id, Some(old))?;
                    check_type_can_change(&mut tx, old).await?;
                }
                vec![apply.connection(&mut tx, connection).await?]
            }
            Definition::Variable(value) => {
                apply.variables.insert(name.to_owned(), value.clone());
                apply.set_variables(&mut tx).await?
            }
            Definition::Secret(secret) => {
                secrets::set(&mut tx, secret, by).await?;
                let change = if stored.is_some() { Change::Updated } else { Change::Created };
                vec![apply.applied("secret", name, change)]
            }
            Definition::Pool(pool) => vec![apply.pool(&mut tx, pool).await?],
            Definition::Calendar(calendar) => {
                apply.calendars.push(calendar);
                vec![apply.calendar(&mut tx, calendar).await?]
            }
        };
        // It overwrites nobody, and may be the repeat of a request whose reply was lost.
        if applied[0].change == Change::Unchanged {
            return Ok(applied);
        }
        expected.check(id, stored.as_ref())?;
        if matches!(definition, Definition::Connection(_) | Definition::Variable(_)) {
            variables::check_namespace(&mut tx, namespace, rules).await?;
        }
        applied.extend(apply.follow_calendars(&mut tx).await?);
        let update = sql!(
            "update applied_resources set changed_by = $by where (namespace, kind, name) = ($namespace, $kind, $name)",
            kind = id.kind.to_string()
        );
        if update.count(&mut *tx).await? > 0 {
            let warning =
                "it comes from a file, and the next apply of that file undoes this change";
            applied[0].warning.get_or_insert(warning.to_owned());
        }
        tx.commit().await?;
        Ok(applied)
    }

    /// Returns whether there was one. Without `force`, one that is in use is refused.
    pub async fn delete(
        self,
        id: ResourceId<'_>,
        expected: Expected<'_>,
        force: bool,
        by: &str,
    ) -> Result<bool> {
        let ResourceId { kind, namespace, name } = id;
        let mut tx = self.pool().begin().await?;
        workflows::lock_namespace(&mut tx, namespace).await?;
        let Some(mut stored) = find(&mut tx, id).await? else { return Ok(false) };
        expected.check(id, Some(&stored))?;
        resource_users::add(&mut tx, std::slice::from_mut(&mut stored)).await?;
        let is_forced = force && kind.can_force_deletion();
        if !is_forced && !stored.used_by.is_empty() {
            return Err(Error::Refused(in_use(kind, name, &stored.used_by)));
        }
        let delete = match kind {
            ResourceKind::Connection => {
                sql!("delete from connections where namespace = $namespace and name = $name")
            }
            ResourceKind::Variable => {
                sql!("delete from variables where namespace = $namespace and name = $name")
            }
            ResourceKind::Secret => {
                sql!("delete from secrets where namespace = $namespace and name = $name")
            }
            ResourceKind::Pool => {
                sql!(
                    "update pools set is_deleted = true where namespace = $namespace and name = $name"
                )
            }
            ResourceKind::Calendar => {
                sql!("delete from calendars where namespace = $namespace and name = $name")
            }
        };
        delete.execute(&mut *tx).await?;
        let forget = sql!(
            "delete from applied_resources where (namespace, kind, name) = ($namespace, $kind, $name)",
            kind = kind.to_string()
        );
        forget.execute(&mut *tx).await?;
        let message = format!("deleted the {kind} {name}");
        Subject::Namespace(namespace).audit(&mut tx, by, &message).await?;
        tx.commit().await?;
        Ok(true)
    }
}

async fn find(db: &mut PgConnection, id: ResourceId<'_>) -> Result<Option<Resource>> {
    let (kind, name, namespaces) = (id.kind.to_string(), id.name, texts([id.namespace]));
    rows!("{resources.sql}").first(db).await
}

/// The users of a connection were checked against its type when they were applied.
async fn check_type_can_change(tx: &mut PgConnection, connection: &mut Resource) -> Result<()> {
    resource_users::add(tx, std::slice::from_mut(connection)).await?;
    if connection.used_by.is_empty() {
        return Ok(());
    }
    let refusal = in_use(connection.kind, &connection.name, &connection.used_by);
    Err(Error::Refused(format!("its type cannot change: {refusal}")))
}

impl<'a> Apply<'a> {
    fn nothing(namespace: &'a str, rules: &'a dyn PluginRules, caller: &'a Caller) -> Self {
        let (connections, pools, calendars, alert_routes, variables, drafts) = Default::default();
        let (prune, dry_run) = (false, false);
        Self {
            namespace,
            connections,
            pools,
            calendars,
            alert_routes,
            variables,
            rules,
            drafts,
            prune,
            dry_run,
            by: &caller.name,
            caller,
        }
    }

    /// Records that these resources come from files, and warns of each change by hand that is undone.
    pub(crate) async fn take_over(
        &self,
        tx: &mut PgConnection,
        applied: &mut [Applied],
    ) -> Result<()> {
        let is_resource =
            |it: &&mut Applied| ResourceKind::ALL.iter().any(|kind| kind.to_string() == it.kind);
        let resources = Vec::from_iter(applied.iter_mut().filter(is_resource));
        for Applied { kind, name: full_name, change, warning, .. } in resources {
            let statement = scalar!(
                "with upsert as (
                    insert into applied_resources as old (namespace, kind, name) values ($self.namespace, $kind, $name)
                    on conflict (namespace, kind, name) do update set changed_by = null where old.changed_by is not null
                 )
                 select changed_by from applied_resources
                 where (namespace, kind, name) = ($self.namespace, $kind, $name) and changed_by is not null",
                kind = kind.as_str(),
                name = WorkflowName::from(full_name.as_str()).name
            );
            let changed_by: Option<String> = statement.first(&mut *tx).await?;
            if let Some(by) = changed_by.filter(|_| *change == Change::Updated) {
                let undone = format!("this undoes what {by} has changed in the {kind} {full_name}");
                *warning = Some(warning.iter().fold(undone, |all, more| format!("{all}; {more}")));
            }
        }
        Ok(())
    }

    /// The files were checked before the namespace was locked, and a deletion may have come between.
    pub(crate) async fn check_nothing_was_deleted(&self, tx: &mut PgConnection) -> Result<()> {
        let select = scalar!(
            "select replace(used, '/', ' ') from (
                select jsonb_array_elements_text($uses)
                union all select 'connection/' || connection from alert_routes where namespace = $self.namespace
             ) named (used)
             where (used like 'pool/%' or used like 'connection/%') and used not in (
                select 'pool/' || name from pools where namespace = $self.namespace and not is_deleted
                union all select 'connection/' || name from connections where namespace = $self.namespace
             )",
            uses = Json(Vec::from_iter(self.drafts.iter().flat_map(|it| it.workflow.resources())))
        );
        match select.first::<String>(tx).await? {
            Some(gone) => Err(Error::Refused(format!("the {gone} has just been deleted"))),
            None => Ok(()),
        }
    }
}
