//! Sign-ins. A browser holds a sign-in in place of a token. Revoking the token ends it.

use std::time::Duration;

use remora_core::access::Caller;

use crate::subjects::SignInStore;
use crate::tokens::hash;
use crate::{Result, random};

pub const SIGN_IN_LIFETIME: Duration = Duration::from_secs(7 * 24 * 60 * 60);
const LINK_LIFETIME: Duration = Duration::from_secs(60 * 60);

impl SignInStore<'_> {
    /// Returns the value for a cookie, if the token is in force.
    pub async fn create(self, token: &str) -> Result<Option<String>> {
        self.add_sign_in(token, false).await
    }

    /// Returns a code that [`redeem_link`](Self::redeem_link) takes once.
    pub async fn create_link(self, token: &str) -> Result<Option<String>> {
        self.add_sign_in(token, true).await
    }

    async fn add_sign_in(self, token: &str, is_link: bool) -> Result<Option<String>> {
        let lifetime = if is_link { LINK_LIFETIME } else { SIGN_IN_LIFETIME };
        let secret = hex::encode(random::<32>());
        let insert = sql!(
            "insert into sign_ins (hash, token_id, is_link, expires_at)
             select $hash, id, $is_link, now() + $lifetime from tokens_in_force where hash = $token_hash",
            token_hash = hash(token),
            hash = hash(&secret)
        );
        Ok((insert.count(&self.pool()).await? == 1).then_some(secret))
    }

    /// Trades a link's code for the value of a cookie.
    pub async fn redeem_link(self, code: &str) -> Result<Option<String>> {
        let secret = hex::encode(random::<32>());
        let update = sql!(
            "update sign_ins set hash = $hash, is_link = false, expires_at = now() + $SIGN_IN_LIFETIME
             where hash = $link_hash and is_link and expires_at > now()",
            link_hash = hash(code),
            hash = hash(&secret)
        );
        Ok((update.count(&self.pool()).await? == 1).then_some(secret))
    }

    pub async fn caller(self, secret: &str) -> Result<Option<Caller>> {
        let select = rows!(
            "with holder as (
                select token_id, null::bigint as person_id from sign_ins where hash = $hash and not is_link and expires_at > now()
             ) {caller.sql}",
            hash = hash(secret)
        );
        Ok(self.store.tokens().admit(select.first(&self.pool()).await?).await)
    }

    pub async fn delete(self, secret: &str) -> Result<()> {
        sql!("delete from sign_ins where hash = $hash", hash = hash(secret))
            .execute(&self.pool())
            .await
    }
}
