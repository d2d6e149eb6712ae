//! The variables of namespaces, and the connections that read them.

use std::collections::BTreeSet;

use remora_api_types::{Applied, Change, Variable};
use remora_core::id::{RunId, WorkflowName};
use remora_core::run::CurrentVariables;
use remora_core::variable::{NAMESPACE_LIMIT_BYTES, VariableUses, Variables};
use remora_core::workflow::{BoundConnection, PluginRules};
use sqlx::types::Json;
use sqlx::{PgConnection, PgExecutor};

use crate::audit::Subject;
use crate::subjects::VariableStore;
use crate::{Apply, Error, Result, texts};

/// The audit trail shows this much of a value.
const AUDITED_BYTES: usize = 200;

impl VariableStore<'_> {
    pub async fn list(self, namespaces: Option<&[String]>) -> Result<Vec<Variable>> {
        let select = rows!(
            "select namespace, name, value, set_by, set_at from variables
             where $namespaces::text[] is null or namespace = any($namespaces) order by namespace, name"
        );
        select.all(&self.pool()).await
    }

    pub async fn values(self, namespace: &str) -> Result<Variables> {
        values(&self.pool(), namespace).await
    }

    /// Those of these connections that exist, with the current values of their variables.
    pub async fn connections(
        self,
        namespace: &str,
        names: &BTreeSet<&str>,
    ) -> Result<Vec<BoundConnection>> {
        let select = scalar!(
            "select bound_connection(c, null) from connections c where namespace = $namespace and name = any($names)",
            names = texts(names)
        );
        Ok(select.all(&self.pool()).await?.into_iter().map(|Json(bound)| bound).collect())
    }
}

impl Apply<'_> {
    pub(crate) async fn set_variables(&self, tx: &mut PgConnection) -> Result<Vec<Applied>> {
        let mut applied = Vec::new();
        for (name, value) in &self.variables {
            let old = upsert(tx, self.namespace, name, value, self.by).await?;
            let change = match &old {
                None => Change::Created,
                Some(old) if old == value => Change::Unchanged,
                Some(_) => Change::Updated,
            };
            let marked = |sign, text: &str| -> String {
                text.split('\n').map(|line| format!("{sign}{line}\n")).collect()
            };
            let diff = old.map(|old| marked('-', &old)).unwrap_or_default() + &marked('+', value);
            applied.push(Applied {
                kind: "variable".to_owned(),
                name: WorkflowName::within(self.namespace, name).to_string(),
                change,
                diff: Some(diff).filter(|_| self.dry_run && change != Change::Unchanged),
                ..Applied::default()
            });
        }
        Ok(applied)
    }
}

/// Returns the value that it had. The caller has locked the namespace.
async fn upsert(
    tx: &mut PgConnection,
    namespace: &str,
    name: &str,
    value: &str,
    by: &str,
) -> Result<Option<String>> {
    let statement = scalar!(
        "with upsert as (
            insert into variables as old (namespace, name, value, set_by) values ($namespace, $name, $value, $by)
            on conflict (namespace, name) do update set value = $value, set_by = $by, set_at = now() where old.value <> $value
         )
         select value from variables where namespace = $namespace and name = $name"
    );
    let old: Option<String> = statement.first(&mut *tx).await?;
    if old.as_deref() != Some(value) {
        let cut = if value.len() > AUDITED_BYTES { "..." } else { "" };
        let shown = &value[..value.floor_char_boundary(AUDITED_BYTES)];
        let message = format!("set the variable {name} to `{shown}{cut}`");
        Subject::Namespace(namespace).audit(tx, by, &message).await?;
    }
    Ok(old)
}

/// Refuses variables that are too large together, or with which a connection is invalid.
pub(crate) async fn check_namespace(
    tx: &mut PgConnection,
    namespace: &str,
    rules: &dyn PluginRules,
) -> Result<()> {
    let values = values(&mut *tx, namespace).await?;
    let bytes: usize = values.iter().map(|(name, value)| name.len() + value.len()).sum();
    if bytes > NAMESPACE_LIMIT_BYTES {
        let kib = NAMESPACE_LIMIT_BYTES >> 10;
        let refusal = format!("the variables of the namespace {namespace} would exceed {kib} KiB");
        return Err(Error::Refused(refusal));
    }
    let select = scalar!(
        "select bound_connection(c, null) from connections c
         where namespace = $namespace and templates is not null order by name"
    );
    let connections: Vec<Json<BoundConnection>> = select.all(tx).await?;
    let checked = connections.iter().try_for_each(|bound| bound.check(rules));
    checked.map_err(|cause| Error::Refused(format!("with these variables, {cause}")))
}

async fn values(db: impl PgExecutor<'_>, namespace: &str) -> Result<Variables> {
    let select = sql!("select name, value from variables where namespace = $namespace");
    Ok(select.all::<(String, String)>(db).await?.into_iter().collect())
}

/// The required variables that are not set.
pub(crate) async fn missing(
    db: &mut PgConnection,
    namespace: &str,
    uses: Option<&VariableUses>,
) -> Result<Vec<String>> {
    match uses.filter(|uses| !uses.required.is_empty()) {
        Some(uses) => Ok(uses.missing_from(&values(db, namespace).await?)),
        None => Ok(Vec::new()),
    }
}

/// What the namespace of a run has now.
pub(crate) async fn current(db: &mut PgConnection, run: RunId) -> Result<CurrentVariables> {
    rows!("{current_variables.sql}", run).one(db).await
}
