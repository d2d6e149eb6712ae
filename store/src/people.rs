//! The people who have signed in through a provider.

use remora_api_types::PersonSummary;
use remora_core::access::{Caller, Identity};
use sqlx::PgConnection;

use crate::audit::Subject;
use crate::subjects::PeopleStore;
use crate::{Error, Result};

/// Records what a provider says of a person now, and returns their ID.
pub(crate) async fn confirm(tx: &mut PgConnection, identity: &Identity) -> Result<i64> {
    let Identity { provider, subject, name, groups } =
        identity.checked().map_err(Error::Refused)?;
    // Grants and approvals go by name, so a name has one owner until an admin frees it.
    sql!("select pg_advisory_xact_lock(hashtext('remora person ' || $name::text))")
        .execute(&mut *tx)
        .await?;
    let is_taken = scalar!(
        "select exists (select from people where name = $name and (provider, subject) <> ($provider, $subject))"
    );
    if is_taken.one(&mut *tx).await? {
        return Err(Error::Refused(format!(
            "the name {name} belongs to another account: an admin can free it with `remora people remove`"
        )));
    }
    let upsert = sql!(
        "insert into people (provider, subject, name, groups) values ($provider, $subject, $name, $groups)
         on conflict (provider, subject) do update set name = $name, groups = $groups, confirmed_at = now(), is_lapsed = false
         returning id, (select name from people where provider = $provider and subject = $subject)"
    );
    let (id, old_name): (i64, Option<String>) = upsert.one(&mut *tx).await?;
    if let Some(old_name) = old_name.filter(|old_name| *old_name != name) {
        // The grants go along, so that they do not pass to whoever gets the old name next.
        let move_grants = sql!(
            "with old as (delete from grants where kind = 'person' and name = $old_name returning *)
             insert into grants (kind, name, namespace, role, set_by, set_at)
             select kind, $name, namespace, role, set_by, set_at from old on conflict do nothing"
        );
        move_grants.execute(&mut *tx).await?;
        let message = format!("was named {old_name} until now, and has kept those grants");
        Subject::Cluster.audit(tx, &name, &message).await?;
    }
    Ok(id)
}

/// Has a person's sign-ins and tokens refused, until the provider vouches for them again.
pub(crate) async fn lapse(tx: &mut PgConnection, id: i64, why: &str) -> Result<()> {
    let update = scalar!(
        "update people set is_lapsed = true where id = $id and not is_lapsed returning name"
    );
    let Some(name): Option<String> = update.first(&mut *tx).await? else { return Ok(()) };
    Subject::Cluster.audit(tx, &name, &format!("is shut out until the next sign-in: {why}")).await
}

impl PeopleStore<'_> {
    pub async fn confirm(self, identity: &Identity) -> Result<i64> {
        let mut tx = self.pool().begin().await?;
        let id = confirm(&mut tx, identity).await?;
        tx.commit().await?;
        Ok(id)
    }

    pub async fn lapse(self, id: i64, why: &str) -> Result<()> {
        let mut tx = self.pool().begin().await?;
        lapse(&mut tx, id, why).await?;
        Ok(tx.commit().await?)
    }

    /// `None` if they have lapsed or been removed.
    pub async fn caller(self, id: i64) -> Result<Option<Caller>> {
        let select = rows!(
            "with holder as (select null::bigint as token_id, $id::bigint as person_id) {caller.sql}"
        );
        Ok(self.store.tokens().admit(select.first(&self.pool()).await?).await)
    }

    /// In order of name, from `first` on.
    pub async fn list(self, first: &str, limit: u32) -> Result<Vec<PersonSummary>> {
        let select = rows!(
            "select name, provider, groups, confirmed_at, is_lapsed,
                (select count(*) from tokens_in_force where person_id = people.id) as tokens
             from people where name >= $first order by name limit $limit"
        );
        select.all(&self.pool()).await
    }

    pub async fn named(self, name: &str) -> Result<Option<PersonSummary>> {
        Ok(self.list(name, 1).await?.pop().filter(|person| person.name == name))
    }

    /// Also ends their sign-ins and tokens, and deletes the grants to their name. Returns `false` if
    /// there is no such person.
    pub async fn remove(self, name: &str, by: &str) -> Result<bool> {
        let mut tx = self.pool().begin().await?;
        let end_sign_ins = sql!(
            "delete from sign_ins
             where token_id in (select t.id from tokens t join people p on p.id = t.person_id where p.name = $name)"
        );
        end_sign_ins.execute(&mut *tx).await?;
        if sql!("delete from people where name = $name").count(&mut *tx).await? == 0 {
            return Ok(false);
        }
        sql!("delete from grants where kind = 'person' and name = $name").execute(&mut *tx).await?;
        let message = format!("removed the person {name}, with their grants and tokens");
        Subject::Cluster.audit(&mut tx, by, &message).await?;
        tx.commit().await?;
        Ok(true)
    }
}
