//! What uses a resource, and which tasks hold slots.

use std::collections::BTreeMap;

use remora_api_types::{Resource, ResourceUser, SlotHolder};
use remora_core::id::{RunId, TaskId, WorkflowName};
use remora_core::workflow::Workflow;
use serde::Deserialize;
use sqlx::PgConnection;

use crate::subjects::ResourceStore;
use crate::{Result, texts};

impl ResourceStore<'_> {
    /// For resources of one kind, in order of namespace.
    pub async fn add_users(self, resources: &mut [Resource]) -> Result<()> {
        add(&mut *self.pool().acquire().await?, resources).await
    }

    /// These tasks, in the same order, each with its workflow.
    pub async fn slot_holders(self, tasks: &[TaskId]) -> Result<Vec<SlotHolder>> {
        if tasks.is_empty() {
            return Ok(Vec::new());
        }
        let select = sql!(
            "select r.id, w.namespace, w.name from runs r join workflows w on w.id = r.workflow_id where r.id = any($runs)",
            runs = Vec::from_iter(tasks.iter().map(|it| it.run))
        );
        let rows: Vec<(RunId, String, String)> = select.all(&self.pool()).await?;
        let named = |(run, namespace, name)| (run, WorkflowName { namespace, name });
        let workflows = BTreeMap::from_iter(rows.into_iter().map(named));
        let holder = |TaskId { run, task }: &TaskId| {
            let workflow = workflows.get(run)?.to_string();
            Some(SlotHolder { workflow, run: *run, task: task.clone() })
        };
        Ok(tasks.iter().filter_map(holder).collect())
    }
}

pub(crate) async fn add(db: &mut PgConnection, resources: &mut [Resource]) -> Result<()> {
    #[derive(Deserialize)]
    struct Row {
        resource: String,
        #[serde(flatten)]
        user: ResourceUser,
    }

    for group in resources.chunk_by_mut(|one, other| one.namespace == other.namespace) {
        let (kind, namespace) = (group[0].kind, group[0].namespace.clone());
        derive_uses(db, &namespace).await?;
        let select = rows!(
            "{versions_in_use.sql} {resource_users.sql}",
            is_read_by_live_runs = kind.is_read_by_live_runs(),
            kind = kind.to_string(),
            names = texts(group.iter().map(|it| &it.name))
        );
        let mut users = BTreeMap::<_, Vec<_>>::new();
        for Row { resource, user } in select.all(&mut *db).await? {
            users.entry(resource).or_default().push(user);
        }
        for resource in group {
            resource.used_by = users.remove(&resource.name).unwrap_or_default();
            resource.user_count = resource.used_by.len();
        }
    }
    Ok(())
}

/// Reads each version once in its life, so that a list of resources parses no definitions.
async fn derive_uses(db: &mut PgConnection, namespace: &str) -> Result<()> {
    let unread = sql!(
        "{versions_in_use.sql}
         select workflow_id, version from in_use except select workflow_id, version from version_uses order by 1, 2"
    );
    for (workflow, version) in unread.all::<(i64, i32)>(&mut *db).await? {
        let select = scalar!(
            "select definition from versions where workflow_id = $workflow and version = $version"
        );
        let Some(definition) = select.first::<String>(&mut *db).await? else { continue };
        let insert = sql!(
            "insert into version_uses (workflow_id, version, uses) values ($workflow, $version, $uses) on conflict do nothing",
            uses = texts(serde_json::from_str::<Workflow>(&definition)?.resources())
        );
        insert.execute(&mut *db).await?;
    }
    Ok(())
}
