//! What it takes to ask a provider about a person again, and when that was last done.

use std::time::Duration;

use remora_core::access::Identity;
use remora_core::sign_in::Standing;
use serde::Deserialize;

use crate::subjects::ProviderSessionStore;
use crate::tokens::hash;
use crate::{Result, SIGN_IN_LIFETIME, people, random};

pub struct NewSession<'a> {
    pub identity: &'a Identity,
    pub renewal: &'a str,
    pub is_renewable: bool,
}

/// Whose session a request depends on.
#[derive(Clone, Copy)]
pub enum SessionOf<'a> {
    /// A sign-in, by its secret.
    SignIn(&'a str),
    /// A person, for their tokens: the session that was confirmed last.
    Person(i64),
}

#[derive(Deserialize)]
pub struct Session {
    pub id: i64,
    pub provider: String,
    #[serde(flatten)]
    pub standing: Standing,
}

/// A session that this master alone is asking about.
#[derive(Deserialize)]
pub struct ClaimedSession {
    pub id: i64,
    pub person_id: i64,
    pub name: String,
    pub provider: String,
    pub subject: String,
    pub renewal: String,
}

impl ProviderSessionStore<'_> {
    /// Records a person whom a provider has vouched for. Returns the value for their cookie.
    pub async fn sign_in(self, new: NewSession<'_>) -> Result<String> {
        let secret = hex::encode(random::<32>());
        let mut tx = self.pool().begin().await?;
        let person = people::confirm(&mut tx, new.identity).await?;
        let insert = sql!(
            "with session as (
                 insert into provider_sessions (person_id, renewal, is_renewable)
                 values ($person, $new.renewal, $new.is_renewable) returning id
             )
             insert into sign_ins (hash, session_id, expires_at) select $hash, id, now() + $SIGN_IN_LIFETIME from session",
            hash = hash(&secret)
        );
        insert.execute(&mut *tx).await?;
        tx.commit().await?;
        Ok(secret)
    }

    pub async fn find(self, of: SessionOf<'_>) -> Result<Option<Session>> {
        let (hash, person) = match of {
            SessionOf::SignIn(secret) => (Some(hash(secret)), None),
            SessionOf::Person(person) => (None, Some(person)),
        };
        let select = rows!(
            "select s.id, provider, is_renewable, coalesce(checking_until > now(), false) as is_being_checked,
                 extract(epoch from now() - s.confirmed_at)::float8 as confirmed_seconds_ago,
                 extract(epoch from now() - failed_at)::float8 as failed_seconds_ago
             from provider_sessions s join people p on p.id = person_id
             where s.id = (select session_id from sign_ins where hash = $hash) or person_id = $person
             order by s.confirmed_at desc, s.id desc limit 1"
        );
        select.first(&self.pool()).await
    }

    /// `None` if another has the session, or has confirmed it within `interval`.
    pub async fn claim(
        self,
        id: i64,
        interval: Duration,
        lease: Duration,
    ) -> Result<Option<ClaimedSession>> {
        let update = rows!(
            "update provider_sessions s set checking_until = now() + $lease from people p
             where s.id = $id and p.id = person_id and s.confirmed_at <= now() - $interval::interval
                 and (checking_until is null or checking_until <= now())
             returning s.id, person_id, name, provider, subject, renewal"
        );
        update.first(&self.pool()).await
    }

    /// The provider still vouches for the person. Fails with `Refused` if their new name is unusable.
    pub async fn confirm(self, id: i64, identity: &Identity, renewal: &str) -> Result<()> {
        let mut tx = self.pool().begin().await?;
        // The person is locked first, as when an admin removes them, and is not brought back if so.
        let lock = sql!(
            "select from people where id = (select person_id from provider_sessions where id = $id) for update"
        );
        if lock.count(&mut *tx).await? == 0 {
            return Ok(());
        }
        people::confirm(&mut tx, identity).await?;
        let update = sql!(
            "update provider_sessions set renewal = $renewal, confirmed_at = now(), checking_until = null, failed_at = null
             where id = $id"
        );
        update.execute(&mut *tx).await?;
        Ok(tx.commit().await?)
    }

    /// The provider gave no answer.
    pub async fn postpone(self, id: i64, renewal: &str) -> Result<()> {
        sql!("update provider_sessions set renewal = $renewal, checking_until = null, failed_at = now() where id = $id")
            .execute(&self.pool())
            .await
    }

    /// Ends a session with its sign-ins. With a person's last one, their tokens are refused too, until
    /// they sign in again. Returns whether it was the last.
    pub async fn end(self, session: &ClaimedSession, why: &str) -> Result<bool> {
        let mut tx = self.pool().begin().await?;
        sql!("select from people where id = $session.person_id for update")
            .execute(&mut *tx)
            .await?;
        sql!("delete from provider_sessions where id = $session.id").execute(&mut *tx).await?;
        let others =
            sql!("select from provider_sessions where person_id = $session.person_id limit 1");
        let was_last = others.count(&mut *tx).await? == 0;
        if was_last {
            people::lapse(&mut tx, session.person_id, why).await?;
        }
        tx.commit().await?;
        Ok(was_last)
    }

    /// Whether this provider's latest sign-in came with a way to ask again. `None` if there is none.
    pub async fn is_latest_renewable(self, provider: &str) -> Result<Option<bool>> {
        let select = scalar!(
            "select is_renewable from provider_sessions s join people p on p.id = person_id
             where provider = $provider order by s.id desc limit 1"
        );
        select.first(&self.pool()).await
    }
}
