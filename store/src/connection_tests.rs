//! Tests of one connection. A worker may be linked to any master, so the question and the answers
//! pass through the database.

use std::collections::BTreeMap;

use futures_util::TryStreamExt;
use remora_core::dispatch::Requirements;
use remora_core::doctor::Finding;
use remora_core::secret::names_in;
use remora_core::workflow::Workflow;
use serde::Deserialize;
use sqlx::types::Json;

use crate::subjects::ResourceStore;
use crate::{Hint, Result, SealedSecret, StoredConnection, hints, random, secrets, texts};

/// One worker's part in a test.
#[derive(Deserialize)]
pub struct WorkerTest {
    pub worker: String,
    pub namespace: String,
    pub name: String,
    pub finding: Option<Finding>,
}

impl ResourceStore<'_> {
    pub async fn connection_with_routes(
        self,
        namespace: &str,
        name: &str,
    ) -> Result<Option<StoredConnection>> {
        let pool = self.pool();
        let select = rows!(
            "select namespace, name, type, bound_connection(c, null) as bound from connections c
             where namespace = $namespace and name = $name"
        );
        let Some(mut connection) = select.first::<StoredConnection>(&pool).await? else {
            return Ok(None);
        };
        let users = scalar!(
            "select definition from workflows w join versions v on (v.workflow_id, v.version) = (w.id, w.version)
             where namespace = $namespace and state <> 'archived' and $name::text = any(connection_names)"
        );
        let mut users = users.stream::<String>(&pool);
        while let Some(definition) = users.try_next().await? {
            let workflow: Workflow = serde_json::from_str(&definition)?;
            let tasks = workflow.tasks().filter(|(_, it)| it.connection_names().contains(name));
            connection.routes.extend(tasks.map(|(_, task)| Requirements::new(namespace, task)));
        }
        Ok(Some(connection))
    }

    /// Those of the connection's secrets that are set.
    pub async fn secrets_of(
        self,
        connection: &StoredConnection,
    ) -> Result<BTreeMap<String, SealedSecret>> {
        let names = names_in(&connection.bound.connection.with);
        secrets::named(&self.pool(), &connection.namespace, &names).await
    }

    /// Tells every master of the test, and returns its ID. It also clears earlier tests away.
    pub async fn begin_test(self, connection: &StoredConnection, workers: &[&str]) -> Result<i64> {
        let id = i64::from_le_bytes(random());
        let statement = sql!(
            "with old as (delete from connection_tests where asked_at < now() - interval '10m'), new as (
                insert into connection_tests (id, worker, namespace, name)
                select $id, unnest($workers::text[]), $connection.namespace, $connection.name
             )
             select pg_notify($channel, $hint)",
            workers = texts(workers),
            channel = hints::CHANNEL,
            hint = Hint::ConnectionTest(id).payload(0)
        );
        statement.execute(&self.pool()).await?;
        Ok(id)
    }

    pub async fn test(self, id: i64) -> Result<Vec<WorkerTest>> {
        rows!("select * from connection_tests where id = $id order by worker")
            .all(&self.pool())
            .await
    }

    pub async fn answer_test(self, id: i64, worker: &str, finding: &Finding) -> Result<()> {
        let update = sql!(
            "update connection_tests set finding = $finding where id = $id and worker = $worker",
            finding = Json(finding)
        );
        update.execute(&self.pool()).await
    }
}
