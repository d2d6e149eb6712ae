//! Secrets, which this crate sees only sealed.

use std::collections::{BTreeMap, BTreeSet};

use remora_api_types::SecretSummary;
use remora_core::Timestamp;
use remora_core::secret::{names_for, names_in};
use serde::Deserialize;
use serde_json::Value;
use sqlx::{PgConnection, PgExecutor};

use crate::audit::Subject;
use crate::subjects::SecretStore;
use crate::versions::VersionId;
use crate::{Error, Result, workflows};

#[derive(Clone)]
pub struct SealedSecret {
    pub namespace: String,
    pub name: String,
    pub sealed: Vec<u8>,
}

impl SecretStore<'_> {
    pub async fn set(self, secret: &SealedSecret, by: &str) -> Result<()> {
        let mut tx = self.pool().begin().await?;
        let keep = sql!("{keep_replaced_secret.sql}");
        keep.execute(&mut *tx).await?;
        let upsert = sql!(
            "insert into secrets (namespace, name, sealed, set_by) values ($secret.namespace, $secret.name, $secret.sealed, $by)
             on conflict (namespace, name) do update set sealed = $secret.sealed, set_by = $by, set_at = now()"
        );
        upsert.execute(&mut *tx).await?;
        let message = format!("set the secret {}", secret.name);
        Subject::Namespace(&secret.namespace).audit(&mut tx, by, &message).await?;
        Ok(tx.commit().await?)
    }

    /// Stores the same value under another key, unless it has been set anew meanwhile.
    pub async fn reseal(self, old: &SealedSecret, sealed: &[u8]) -> Result<()> {
        let update = sql!(
            "update secrets set sealed = $sealed where namespace = $old.namespace and name = $old.name and sealed = $old.sealed"
        );
        update.execute(&self.pool()).await
    }

    /// Returns whether there was one. Without `force`, one that is in use is refused.
    pub async fn delete(self, namespace: &str, name: &str, force: bool, by: &str) -> Result<bool> {
        let mut tx = self.pool().begin().await?;
        workflows::lock_namespace(&mut tx, namespace).await?;
        let delete = sql!("delete from secrets where namespace = $namespace and name = $name");
        if delete.count(&mut *tx).await? == 0 {
            return Ok(false);
        }
        if !force && let users @ [_, ..] = &self.users_of(&mut tx, namespace, name).await?[..] {
            return Err(Error::Refused(format!(
                "the secret {name} is used by {}, which would fail without it; use --force to \
                 delete it all the same",
                remora_core::some_of(users)
            )));
        }
        let message = format!("deleted the secret {name}");
        Subject::Namespace(namespace).audit(&mut tx, by, &message).await?;
        tx.commit().await?;
        Ok(true)
    }

    /// The connections, the workflows and the live runs of older versions that name a secret.
    async fn users_of(
        self,
        tx: &mut PgConnection,
        namespace: &str,
        secret: &str,
    ) -> Result<Vec<String>> {
        #[derive(Deserialize)]
        struct Candidate {
            label: String,
            #[serde(flatten)]
            version: VersionId,
        }

        let connections: Vec<(String, Value)> =
            sql!("select name, settings from connections where namespace = $namespace order by 1")
                .all(&mut *tx)
                .await?;
        let connections = connections.iter().filter(|(_, it)| names_in(it).contains(secret));
        let mut users: Vec<_> =
            connections.map(|(name, _)| format!("the connection {name}")).collect();

        let candidates: Vec<Candidate> =
            rows!("{versions_naming_secret.sql}").all(&mut *tx).await?;
        for Candidate { label, version } in candidates {
            let version = self.store.version_cache.get(tx, version).await?;
            let is_of_webhook = version.workflow.webhook.iter().any(|it| it.secret == secret);
            if is_of_webhook
                || version.workflow.tasks().any(|(_, task)| names_for(task, None).contains(secret))
            {
                users.push(label);
            }
        }
        Ok(users)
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
