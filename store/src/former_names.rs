//! The names that workflows had before they were renamed.

use remora_core::id::WorkflowName;
use sqlx::PgConnection;

use crate::Result;
use crate::subjects::WorkflowStore;

impl WorkflowStore<'_> {
    /// The present name of the workflow that last had this one, unless another has taken it since.
    pub async fn renamed_to(self, old: &WorkflowName) -> Result<Option<WorkflowName>> {
        let select = rows!(
            "select w.namespace, w.name from former_names f join workflows w on w.id = f.workflow_id
             where f.namespace = $old.namespace and f.name = $old.name
                and not exists (select from workflows where namespace = f.namespace and name = f.name)"
        );
        select.first(&self.pool()).await
    }
}

pub(crate) async fn record(
    tx: &mut PgConnection,
    namespace: &str,
    name: &str,
    workflow: i64,
) -> Result<()> {
    let upsert = sql!(
        "insert into former_names (namespace, name, workflow_id) values ($namespace, $name, $workflow)
         on conflict (namespace, name) do update set workflow_id = $workflow"
    );
    upsert.execute(tx).await
}
