//! Sign-ins. A browser or a command line holds one in place of a token, or of a person's session with
//! their provider. It ends when that does.

use std::time::Duration;

use remora_core::access::Caller;
use serde::Deserialize;

use crate::subjects::SignInStore;
use crate::tokens::hash;
use crate::{Result, random};

pub const SIGN_IN_LIFETIME: Duration = Duration::from_secs(7 * 24 * 60 * 60);
const LINK_LIFETIME: Duration = Duration::from_secs(60 * 60);
const COMMAND_LINE_LIFETIME: Duration = Duration::from_secs(30 * 24 * 60 * 60);

#[derive(Deserialize)]
pub struct EndedSignIn {
    /// The person's, or else the token's.
    pub name: String,
    pub provider: Option<String>,
    pub renewal: Option<String>,
    /// Its session with the provider is deleted too, since nothing else needed it.
    #[serde(skip)]
    pub is_session_over: bool,
    session_id: Option<i64>,
}

impl SignInStore<'_> {
    /// Returns the value for a cookie, if `bearer` is a token in force or a command line's sign-in.
    pub async fn create(self, bearer: &str) -> Result<Option<String>> {
        self.add(bearer, "browser", SIGN_IN_LIFETIME).await
    }

    /// Returns a code that [`redeem_link`](Self::redeem_link) takes once.
    pub async fn create_link(self, bearer: &str) -> Result<Option<String>> {
        self.add(bearer, "link", LINK_LIFETIME).await
    }

    async fn add(self, bearer: &str, kind: &str, lifetime: Duration) -> Result<Option<String>> {
        let secret = hex::encode(random::<32>());
        let insert = sql!(
            "insert into sign_ins (hash, token_id, session_id, kind, expires_at)
             select $hash, token_id, session_id, $kind, now() + $lifetime from (
                 select id as token_id, null::bigint as session_id from tokens_in_force where hash = $bearer_hash
                 union all
                 select token_id, session_id from sign_ins where hash = $bearer_hash and kind = 'command_line' and expires_at > now()
             ) holder",
            bearer_hash = hash(bearer),
            hash = hash(&secret)
        );
        Ok((insert.count(&self.pool()).await? == 1).then_some(secret))
    }

    /// Trades a link's code for the value of a cookie.
    pub async fn redeem_link(self, code: &str) -> Result<Option<String>> {
        let secret = hex::encode(random::<32>());
        let update = sql!(
            "update sign_ins set hash = $hash, kind = 'browser', expires_at = now() + $SIGN_IN_LIFETIME
             where hash = $link_hash and kind = 'link' and expires_at > now()",
            link_hash = hash(code),
            hash = hash(&secret)
        );
        Ok((update.count(&self.pool()).await? == 1).then_some(secret))
    }

    /// Has the secret with this hash stand for whoever a browser's does. `false` if it stands for another.
    pub async fn extend_to_command_line(self, cookie: &str, secret_hash: &[u8]) -> Result<bool> {
        let insert = sql!(
            "insert into sign_ins as old (hash, token_id, session_id, kind, expires_at)
             select $secret_hash, token_id, session_id, 'command_line', now() + $COMMAND_LINE_LIFETIME
             from sign_ins where hash = $hash
             on conflict (hash) do update set kind = old.kind
             where (old.token_id, old.session_id) is not distinct from (excluded.token_id, excluded.session_id)",
            hash = hash(cookie)
        );
        Ok(insert.count(&self.pool()).await? == 1)
    }

    pub async fn caller(self, cookie: &str) -> Result<Option<Caller>> {
        self.caller_of(cookie, "browser").await
    }

    pub async fn command_line_caller(self, secret: &str) -> Result<Option<Caller>> {
        self.caller_of(secret, "command_line").await
    }

    async fn caller_of(self, secret: &str, kind: &str) -> Result<Option<Caller>> {
        let select = rows!(
            "with holder as (
                select token_id, person_id from sign_ins left join provider_sessions s on s.id = session_id
                where hash = $hash and kind = $kind and expires_at > now()
             ) {caller.sql}",
            hash = hash(secret)
        );
        Ok(self.store.tokens().admit(select.first(&self.pool()).await?).await)
    }

    pub async fn delete(self, secret: &str) -> Result<Option<EndedSignIn>> {
        let mut tx = self.pool().begin().await?;
        let delete = rows!(
            "delete from sign_ins i where hash = $hash returning session_id,
                 (select renewal from provider_sessions where id = i.session_id),
                 (select provider from provider_sessions s join people p on p.id = person_id where s.id = i.session_id),
                 coalesce(
                     (select name from provider_sessions s join people p on p.id = person_id where s.id = i.session_id),
                     (select coalesce(p.name, t.name) from tokens t left join people p on p.id = person_id where t.id = i.token_id)
                 ) as name",
            hash = hash(secret)
        );
        let Some(mut ended): Option<EndedSignIn> = delete.first(&mut *tx).await? else {
            return Ok(None);
        };
        let unused = sql!(
            "delete from provider_sessions where id = (select id from unused_provider_sessions where id = $ended.session_id)"
        );
        ended.is_session_over = unused.count(&mut *tx).await? == 1;
        tx.commit().await?;
        Ok(Some(ended))
    }

    /// What tells this installation's cookie from that of another on the same host.
    pub async fn installation_id(self) -> Result<String> {
        // Reading comes first, since the database may be read-only.
        if let Some(id) = scalar!("select id from installation").first(&self.pool()).await? {
            return Ok(id);
        }
        let insert = scalar!(
            "insert into installation as old (id) values ($id) on conflict (is_only) do update set id = old.id returning id",
            id = hex::encode(random::<4>())
        );
        insert.one(&self.pool()).await
    }
}
