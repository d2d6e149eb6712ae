//! Secrets, which this crate sees only sealed.

use std::collections::{BTreeMap, BTreeSet};

use remora_api_types::SecretSummary;
use remora_core::Timestamp;
use sqlx::{PgConnection, PgExecutor};

use crate::Result;
use crate::audit::Subject;
use crate::subjects::SecretStore;

#[derive(Clone)]
pub struct SealedSecret {
    pub namespace: String,
    pub name: String,
    pub sealed: Vec<u8>,
}

impl SecretStore<'_> {
    /// Stores the same value under another key, unless it has been set anew meanwhile.
    pub async fn reseal(self, old: &SealedSecret, sealed: &[u8]) -> Result<()> {
        let update = sql!(
            "update secrets set sealed = $sealed where namespace = $old.namespace and name = $old.name and sealed = $old.sealed"
        );
        update.execute(&self.pool()).await
    }

    pub async fn list(self, namespaces: Option<&[String]>) -> Result<Vec<SecretSummary>> {
        let select = rows!(
            "select namespace, name, set_by, set_at from secrets
             where $namespaces::text[] is null or namespace = any($namespaces) order by namespace, name"
        );
        select.all(&self.pool()).await
    }

    pub async fn sealed(self) -> Result<Vec<SealedSecret>> {
        let rows = sql!("select namespace, name, sealed from secrets");
        let secret = |(namespace, name, sealed)| SealedSecret { namespace, name, sealed };
        Ok(rows.all(&self.pool()).await?.into_iter().map(secret).collect())
    }
}

pub(crate) async fn set(tx: &mut PgConnection, secret: &SealedSecret, by: &str) -> Result<()> {
    let keep = sql!("{keep_replaced_secret.sql}");
    keep.execute(&mut *tx).await?;
    let upsert = sql!(
        "insert into secrets (namespace, name, sealed, set_by) values ($secret.namespace, $secret.name, $secret.sealed, $by)
         on conflict (namespace, name) do update set sealed = $secret.sealed, set_by = $by, set_at = now()"
    );
    upsert.execute(&mut *tx).await?;
    let message = format!("set the secret {}", secret.name);
    Subject::Namespace(&secret.namespace).audit(tx, by, &message).await
}

/// Those of these secrets that are set, by name.
pub(crate) async fn named(
    db: impl PgExecutor<'_>,
    namespace: &str,
    names: &BTreeSet<&str>,
) -> Result<BTreeMap<String, SealedSecret>> {
    let found = find(db, &BTreeSet::from([namespace]), names).await?;
    let current = found.into_iter().filter(|value| value.replaced_at.is_none());
    Ok(current.map(|value| (value.secret.name.clone(), value.secret)).collect())
}

/// Those of these secrets that are not set.
pub(crate) async fn missing(
    db: &mut PgConnection,
    namespace: &str,
    names: BTreeSet<&str>,
) -> Result<Vec<String>> {
    let set = named(db, namespace, &names).await?;
    Ok(crate::texts(names.into_iter().filter(|name| !set.contains_key(*name))))
}

/// A secret's present value, or one that is kept for the open attempts that began with it.
pub(crate) struct SecretValue {
    pub secret: SealedSecret,
    pub replaced_at: Option<Timestamp>,
}

/// The values of the secrets that have any of these names, in any of these namespaces, oldest first.
pub(crate) async fn find(
    db: impl PgExecutor<'_>,
    namespaces: &BTreeSet<&str>,
    names: &BTreeSet<&str>,
) -> Result<Vec<SecretValue>> {
    if names.is_empty() {
        return Ok(Vec::new());
    }
    let rows = sql!(
        "select * from (
            select namespace, name, sealed, replaced_at from replaced_secrets
            union all select namespace, name, sealed, null from secrets
         ) stored where namespace = any($namespaces) and name = any($names) order by replaced_at",
        namespaces = crate::texts(namespaces),
        names = crate::texts(names)
    );
    let value = |(namespace, name, sealed, replaced_at)| SecretValue {
        secret: SealedSecret { namespace, name, sealed },
        replaced_at,
    };
    Ok(rows.all(db).await?.into_iter().map(value).collect())
}
