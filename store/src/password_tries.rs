//! Slowing down whoever guesses a password, on all masters together.

use std::time::Duration;

use remora_core::sign_in::pause_after_tries;

use crate::Result;
use crate::subjects::PasswordTryStore;

impl PasswordTryStore<'_> {
    /// Counts a try before it is made, so that tries at the same moment gain nothing. If it is too
    /// early for another, this counts nothing and returns how long there is to wait.
    pub async fn begin(self, account: &str) -> Result<Option<Duration>> {
        let mut tx = self.pool().begin().await?;
        let lock = sql!(
            "insert into password_tries as old (account, count, next_at) values ($account, 0, now())
             on conflict (account) do update set count = case when old.next_at > now() - interval '24h' then old.count else 0 end
             returning count, ceil(extract(epoch from next_at - clock_timestamp()))::integer"
        );
        let (count, wait_seconds): (i32, i32) = lock.one(&mut *tx).await?;
        if let Ok(seconds @ 1..) = u64::try_from(wait_seconds) {
            return Ok(Some(Duration::from_secs(seconds)));
        }
        let update = sql!(
            "update password_tries set count = count + 1, next_at = now() + $pause where account = $account",
            pause = pause_after_tries(count.unsigned_abs() + 1)
        );
        update.execute(&mut *tx).await?;
        tx.commit().await?;
        Ok(None)
    }

    pub async fn forget(self, account: &str) -> Result<()> {
        sql!("delete from password_tries where account = $account").execute(&self.pool()).await
    }
}
