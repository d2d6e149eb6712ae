//! What `remora doctor` looks at.

use std::collections::{BTreeMap, BTreeSet};

use futures_util::TryStreamExt;
use remora_core::Timestamp;
use remora_core::dispatch::Requirements;
use remora_core::doctor::DatabaseSettings;
use remora_core::id::WorkflowName;
use remora_core::workflow::{BoundConnection, Workflow};
use serde::Deserialize;

use crate::Result;
use crate::subjects::MonitoringStore;

#[derive(Clone, Deserialize)]
pub struct StoredConnection {
    pub namespace: String,
    pub name: String,
    pub r#type: String,
    pub bound: BoundConnection,
    /// The routes of the tasks that use this connection, in workflows that are not archived.
    #[serde(skip)]
    pub routes: BTreeSet<Requirements>,
}

impl MonitoringStore<'_> {
    pub async fn database_settings(self) -> Result<DatabaseSettings> {
        rows!("{database_settings.sql}").one(&self.pool()).await
    }

    pub async fn database_clock(self) -> Result<Timestamp> {
        scalar!("select clock_timestamp()").one(&self.pool()).await
    }

    /// The requirements that include a feature, in workflows that are not archived. Each comes with
    /// the name of one task that has them.
    pub async fn requirements_with_features(self) -> Result<BTreeMap<Requirements, String>> {
        let mut required = BTreeMap::new();
        self.for_each_workflow(|namespace, workflow| {
            for (name, task) in workflow.tasks() {
                let requirements = Requirements::new(namespace, task);
                if !requirements.features.is_empty() {
                    required.entry(requirements).or_insert_with(|| {
                        let workflow = WorkflowName::within(namespace, &workflow.name);
                        format!("task {name} of {workflow}")
                    });
                }
            }
        })
        .await?;
        Ok(required)
    }

    /// Goes through the latest versions of the workflows that are not archived, one at a time.
    async fn for_each_workflow(self, mut visit: impl FnMut(&str, &Workflow)) -> Result<()> {
        let pool = self.pool();
        let versions = sql!(
            "select namespace, definition from workflows w
             join versions v on (v.workflow_id, v.version) = (w.id, w.version)
             where state <> 'archived'"
        );
        let mut versions = versions.stream::<(String, String)>(&pool);
        while let Some((namespace, definition)) = versions.try_next().await? {
            visit(&namespace, &serde_json::from_str(&definition)?);
        }
        Ok(())
    }

    pub async fn connections_with_routes(self) -> Result<Vec<StoredConnection>> {
        let pool = self.pool();
        let select = rows!(
            "select namespace, name, type, bound_connection(c, null) as bound from connections c order by namespace, name"
        );
        let mut connections: Vec<StoredConnection> = select.all(&pool).await?;
        let mut routes = BTreeMap::<_, BTreeSet<_>>::new();
        self.for_each_workflow(|namespace, workflow| {
            for (_, task) in workflow.tasks() {
                for name in task.connection_names() {
                    let of_connection =
                        routes.entry((namespace.to_owned(), name.to_owned())).or_default();
                    of_connection.insert(Requirements::new(namespace, task));
                }
            }
        })
        .await?;
        for it in &mut connections {
            it.routes = routes.remove(&(it.namespace.clone(), it.name.clone())).unwrap_or_default();
        }
        Ok(connections)
    }
}
