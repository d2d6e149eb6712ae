//! Tokens. Only their hashes are stored.

use remora_api_types::Token;
use remora_core::access::{Caller, PersonFacts, TokenFacts, TokenSpec, WorkerScope};
use remora_core::{Timestamp, time_text, word};
use serde::Deserialize;
use sha2::{Digest, Sha256};
use sqlx::types::Json;

use crate::audit::Subject;
use crate::subjects::{TokenStore, WorkflowStore};
use crate::{Error, Result, random, texts};

const TOKENS_PER_PERSON: i64 = 100;

#[derive(Debug, thiserror::Error)]
#[error("a token named {0} exists: revoke it first")]
pub struct TokenExists(String);

#[derive(Debug, thiserror::Error)]
#[error("there is no token {0}")]
pub struct NoSuchToken(String);

/// What `caller.sql` gives.
#[derive(Deserialize)]
pub(crate) struct CallerRow {
    token: Option<TokenFacts>,
    person: Option<PersonFacts>,
    /// The token's ID, if its last use on record is over a minute old.
    token_to_mark: Option<i64>,
}

pub(crate) fn hash(secret: &str) -> Vec<u8> {
    Sha256::digest(secret).to_vec()
}

impl TokenStore<'_> {
    /// Returns the secret. The new token takes the place of an expired one of its name.
    pub async fn create(
        self,
        spec: &TokenSpec,
        by: &str,
    ) -> Result<std::result::Result<String, TokenExists>> {
        let secret = format!("remora_{}", hex::encode(random::<32>()));
        let mut tx = self.pool().begin().await?;
        let replace = sql!(
            "update tokens set revoked_at = now()
             where name = $spec.name and person_id is not distinct from $spec.person and revoked_at is null and expires_at <= now()"
        );
        replace.execute(&mut *tx).await?;
        let held = scalar!(
            "select count(*) from tokens where person_id = $spec.person and revoked_at is null"
        );
        if held.one::<i64>(&mut *tx).await? >= TOKENS_PER_PERSON {
            let limit =
                format!("a person has {TOKENS_PER_PERSON} tokens at most: revoke one first");
            return Err(Error::Refused(limit));
        }
        let insert = scalar!(
            "insert into tokens (name, hash, role, namespaces, serves, person_id, expires_at)
             values ($spec.name, $hash, $role, nullif($namespaces::text[], array[]::text[]), $serves, $spec.person, now() + $spec.lifetime::interval)
             on conflict do nothing returning expires_at",
            hash = hash(&secret),
            role = word(&spec.role),
            namespaces = texts(&spec.namespaces),
            serves = Json(&spec.serves)
        );
        let Some(expires_at): Option<Option<Timestamp>> = insert.first(&mut *tx).await? else {
            return Ok(Err(TokenExists(spec.name.clone())));
        };
        let listed = |lead: &str, items: Vec<String>| match items[..] {
            [] => String::new(),
            _ => format!(" {lead} {}", items.join(", ")),
        };
        let limits = listed("in", texts(spec.named_namespaces()))
            + &listed("with", spec.serves.label_pairs())
            + &listed("until", texts(expires_at.map(time_text)));
        let whose = if spec.person.is_some() { "their own" } else { "the" };
        let message =
            format!("created {whose} token {}, as {}{limits}", spec.name, word(&spec.role));
        Subject::Cluster.audit(&mut tx, by, &message).await?;
        tx.commit().await?;
        Ok(Ok(secret))
    }

    pub async fn caller(self, secret: &str) -> Result<Option<Caller>> {
        let select = rows!(
            "with holder as (select id as token_id, person_id from tokens where hash = $hash) {caller.sql}",
            hash = hash(secret)
        );
        Ok(self.admit(select.first(&self.pool()).await?).await)
    }

    /// Records the use of the row's token, and returns its caller.
    pub(crate) async fn admit(self, row: Option<CallerRow>) -> Option<Caller> {
        let CallerRow { token, person, token_to_mark } = row?;
        if let Some(id) = token_to_mark {
            let mark = sql!(
                "update tokens set last_used_at = now()
                 where id = (select id from tokens where id = $id for no key update skip locked)"
            );
            // A database that cannot be written to, as on a full disk, must lock nobody out.
            _ = mark.execute(&self.pool()).await;
        }
        Caller::new(token, person)
    }

    /// Lists in the audit trail that a token has no [`caller`](Self::caller), and returns the reason for
    /// its holder.
    pub async fn refuse(self, secret: &str) -> Result<String> {
        const UNKNOWN: &str = "the token is unknown or revoked";
        let select = sql!(
            "select t.name, p.name, t.revoked_at is not null, case when t.expires_at <= now() then t.expires_at end
             from tokens t left join people p on p.id = t.person_id where hash = $hash",
            hash = hash(secret)
        );
        let found: Option<(String, Option<String>, bool, Option<Timestamp>)> =
            select.first(&self.pool()).await?;
        let Some((name, person, is_revoked, expired_at)) = found else {
            self.store.audit().refusal(None, "an unknown token was used").await;
            return Ok(UNKNOWN.to_owned());
        };
        let reason = match expired_at {
            _ if is_revoked => format!("the token {name} is revoked"),
            Some(at) => format!("the token {name} expired at {}", time_text(at)),
            None => format!("the token {name} is refused until its person signs in again"),
        };
        self.store.audit().refusal(Some(person.as_ref().unwrap_or(&name)), &reason).await;
        Ok(if is_revoked { UNKNOWN.to_owned() } else { reason })
    }

    /// `None` if the token is not in force.
    pub async fn worker_scope(self, secret: &str) -> Result<Option<WorkerScope>> {
        let scope =
            scalar!("select serves from tokens_in_force where hash = $hash", hash = hash(secret));
        Ok(scope.first(&self.pool()).await?.map(|Json(scope)| scope))
    }

    /// Those that have not been revoked: all, or one person's.
    pub async fn list(self, person: Option<i64>) -> Result<Vec<Token>> {
        // A worker shows its token once for each link, so its heartbeats count as uses.
        let select = rows!(
            "select t.name, p.name as person, role, serves, created_at, expires_at, (expires_at <= now()) is true as is_expired,
                case when cardinality(namespaces) = 1 then namespaces[1] end as namespace,
                case when cardinality(namespaces) > 1 then namespaces else array[]::text[] end as namespaces,
                greatest(last_used_at, heard.at) as last_used_at
             from tokens t left join people p on p.id = t.person_id
                left join (select token_id, max(heard_at) as at from workers group by 1) heard on heard.token_id = t.id
             where revoked_at is null and ($person::bigint is null or t.person_id = $person) order by p.name nulls first, t.name"
        );
        select.all(&self.pool()).await
    }

    /// `person` is the name of its owner, if it has one.
    pub async fn revoke(
        self,
        name: &str,
        person: Option<&str>,
        by: &str,
    ) -> Result<std::result::Result<(), NoSuchToken>> {
        let mut tx = self.pool().begin().await?;
        let revoke = sql!(
            "update tokens t set revoked_at = now()
             where name = $name and revoked_at is null and (select name from people where id = t.person_id) is not distinct from $person",
            person = person.map(str::to_lowercase)
        );
        let name = person.map_or(name.to_owned(), |person| format!("{name} of {person}"));
        if revoke.count(&mut *tx).await? == 0 {
            return Ok(Err(NoSuchToken(name)));
        }
        Subject::Cluster.audit(&mut tx, by, &format!("revoked the token {name}")).await?;
        Ok(Ok(tx.commit().await?))
    }
}

impl WorkflowStore<'_> {
    /// The namespaces that have anything in them.
    pub async fn namespaces(self) -> Result<Vec<String>> {
        let namespaces = scalar!(
            "select namespace from workflows union select namespace from connections
             union select namespace from pools union select namespace from secrets
             union select namespace from variables order by 1"
        );
        namespaces.all(&self.pool()).await
    }
}
