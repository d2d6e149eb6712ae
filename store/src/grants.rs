//! The roles of people and groups.

use remora_api_types::{Grant, GrantTest, Granted, TestedGrants};
use remora_core::access::{Grantee, GranteeKind, Rights, Role, namespace_warnings, person_name};
use remora_core::word;
use sqlx::types::Json;

use crate::audit::Subject;
use crate::subjects::GrantStore;
use crate::{Error, Result};

/// Lists read them all at once.
const GRANTS_LIMIT: i64 = 10_000;

fn subject(namespace: Option<&str>) -> Subject<'_> {
    namespace.map_or(Subject::Cluster, Subject::Namespace)
}

fn place(namespace: Option<&str>) -> String {
    namespace.map_or("everywhere".to_owned(), |namespace| format!("in {namespace}"))
}

impl GrantStore<'_> {
    /// Those in `namespaces`, and those for the whole cluster, which count there too.
    pub async fn list(self, namespaces: Option<&[String]>) -> Result<Vec<Grant>> {
        rows!("{grants.sql} order by namespace nulls first, kind, name").all(&self.pool()).await
    }

    pub async fn get(self, to: &Grantee, namespace: Option<&str>) -> Result<Option<Grant>> {
        let select = rows!(
            "{grants.sql} and kind = $kind and name = $to.name and namespace is not distinct from $namespace",
            namespaces = None::<Vec<String>>,
            kind = word(&to.kind)
        );
        select.first(&self.pool()).await
    }

    /// With no namespace, the role is for the whole cluster.
    pub async fn set(
        self,
        to: &Grantee,
        namespace: Option<&str>,
        role: Role,
        by: &str,
    ) -> Result<Granted> {
        let mut tx = self.pool().begin().await?;
        let upsert = sql!(
            "insert into grants (kind, name, namespace, role, set_by) values ($kind, $to.name, $namespace, $role, $by)
             on conflict (kind, name, coalesce(namespace, '')) do update set role = $role, set_by = $by, set_at = now()
                where grants.role <> $role
             returning (select count(*) from grants), (
                select to_json(role) from grants where kind = $kind and name = $to.name and namespace is not distinct from $namespace
             )",
            kind = word(&to.kind),
            role = word(&role)
        );
        let changed: Option<(i64, Option<Json<Role>>)> = upsert.first(&mut *tx).await?;
        let previous = changed.map_or(Some(role), |(_, previous)| previous.map(|it| it.0));
        if let Some((count, _)) = changed {
            if previous.is_none() && count >= GRANTS_LIMIT {
                let limit =
                    format!("there are {GRANTS_LIMIT} grants already: give roles to groups");
                return Err(Error::Refused(limit));
            }
            let message = format!("gave {to} the role {} {}", word(&role), place(namespace));
            subject(namespace).audit(&mut tx, by, &message).await?;
        }
        tx.commit().await?;
        let in_use = self.store.workflows().namespaces().await?;
        let mut warnings = namespace_warnings(&namespace.map(str::to_owned), &in_use);
        if self.get(to, namespace).await?.is_some_and(|grant| grant.people_count == 0) {
            warnings.push(format!(
                "{to} matches nobody who has signed in so far: check the name against the provider"
            ));
        }
        Ok(Granted { previous, warnings })
    }

    /// Returns the reason if there is no such grant.
    pub async fn delete(
        self,
        to: &Grantee,
        namespace: Option<&str>,
        by: &str,
    ) -> Result<std::result::Result<(), String>> {
        let mut tx = self.pool().begin().await?;
        let delete = scalar!(
            "delete from grants where kind = $kind and name = $to.name and namespace is not distinct from $namespace returning role",
            kind = word(&to.kind)
        );
        let Some(role): Option<String> = delete.first(&mut *tx).await? else {
            return Ok(Err(format!("{to} has no grant {}", place(namespace))));
        };
        let message = format!("took the role {role} {} from {to}", place(namespace));
        subject(namespace).audit(&mut tx, by, &message).await?;
        Ok(Ok(tx.commit().await?))
    }

    /// What a person, or a member of a group, gets in `namespaces`.
    pub async fn test(
        self,
        test: &GrantTest,
        namespaces: Option<&[String]>,
    ) -> Result<TestedGrants> {
        let name = test.person.as_deref().map(person_name).transpose().map_err(Error::Refused)?;
        let (mut groups, mut warnings) = (Vec::from_iter(test.group.clone()), Vec::new());
        if let Some(name) = &name {
            match self.store.people().named(name).await? {
                None => {
                    warnings.push(format!("{name} has not signed in, so their groups are unknown"))
                }
                Some(person) if person.is_lapsed => {
                    warnings.push(format!("{name} is shut out until they sign in again"));
                    groups.extend(person.groups);
                }
                Some(person) => groups.extend(person.groups),
            }
        }
        let mut grants = self.list(namespaces).await?;
        grants.retain(|grant| match grant.kind {
            GranteeKind::Person => Some(&grant.name) == name.as_ref(),
            GranteeKind::Group => groups.contains(&grant.name),
        });
        let roles = Rights::from_iter(grants.iter().map(|it| (it.namespace.clone(), it.role)));
        Ok(TestedGrants { roles, grants, warnings })
    }
}
