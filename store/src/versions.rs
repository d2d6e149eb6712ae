//! Workflow versions. They never change while a master runs, so each is parsed once and cached.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};

use remora_api_types::{File, VersionSource, VersionSummary};
use remora_core::id::WorkflowName;
use remora_core::run::NewVersion;
use remora_core::workflow::Workflow;
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};
use sqlx::PgConnection;
use sqlx::types::Json;

use crate::Result;
use crate::subjects::VersionStore;

/// The cache starts over when the definitions in it add up to this much text.
const CACHE_LIMIT_BYTES: usize = 32 << 20;

pub struct Version {
    pub(crate) id: VersionId,
    pub(crate) digest: String,
    pub name: WorkflowName,
    pub workflow: Arc<Workflow>,
    pub files: Vec<File>,
}

impl Version {
    pub fn number(&self) -> i32 {
        self.id.version
    }

    pub fn for_amendment(&self) -> NewVersion {
        NewVersion { number: self.number(), workflow: Arc::clone(&self.workflow) }
    }

    /// The namespace and the name of the connection that a task uses.
    pub(crate) fn connection_of(&self, task: &str) -> Option<(&str, &str)> {
        Some((&self.name.namespace, self.workflow.task(task)?.connection.as_ref()?))
    }
}

impl VersionStore<'_> {
    /// The current version of a workflow that is not archived.
    pub async fn current(self, workflow: &WorkflowName) -> Result<Option<Arc<Version>>> {
        let mut db = self.pool().acquire().await?;
        let id = rows!(
            "select id as workflow_id, version from workflows
             where namespace = $workflow.namespace and name = $workflow.name and state <> 'archived'"
        );
        let Some(id) = id.first(&mut *db).await? else { return Ok(None) };
        self.store.version_cache.get(&mut db, id).await.map(Some)
    }

    /// One version of a workflow; by default the current one.
    pub async fn get(
        self,
        workflow: &WorkflowName,
        number: Option<i32>,
    ) -> Result<Option<Arc<Version>>> {
        let mut db = self.pool().acquire().await?;
        let id = rows!(
            "select workflow_id, v.version from workflows w join versions v on v.workflow_id = w.id
             where namespace = $workflow.namespace and name = $workflow.name and v.version = coalesce($number, w.version)"
        );
        let Some(id) = id.first(&mut *db).await? else { return Ok(None) };
        self.store.version_cache.get(&mut db, id).await.map(Some)
    }

    /// Newest first.
    pub async fn list(
        self,
        workflow: &WorkflowName,
        before: Option<i32>,
        limit: u32,
    ) -> Result<Vec<VersionSummary>> {
        let select = rows!(
            "select v.version, applied_by, applied_at from workflows w join versions v on v.workflow_id = w.id
             where namespace = $workflow.namespace and name = $name and v.version < $before order by v.version desc limit $limit",
            name = workflow.name,
            before = before.unwrap_or(i32::MAX)
        );
        select.all(&self.pool()).await
    }

    pub async fn source(
        self,
        workflow: &WorkflowName,
        version: i32,
    ) -> Result<Option<VersionSource>> {
        let select = rows!(
            "select v.version, applied_by, applied_at, source, files
             from workflows w join versions v on v.workflow_id = w.id
             where namespace = $workflow.namespace and name = $workflow.name and v.version = $version"
        );
        select.first(&self.pool()).await
    }
}

/// What tells an apply that nothing has changed.
pub(crate) fn digest(definition: &str, files: &[File]) -> Result<String> {
    let digest = Sha256::new_with_prefix(definition).chain_update(serde_json::to_vec(files)?);
    Ok(hex::encode(digest.finalize()))
}

#[derive(Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(crate) struct VersionId {
    pub workflow_id: i64,
    pub version: i32,
}

#[derive(Default)]
pub(crate) struct Cache(Mutex<Contents>);

#[derive(Default)]
struct Contents {
    versions: HashMap<VersionId, Arc<Version>>,
    bytes: usize,
}

impl Cache {
    pub fn clear(&self) {
        *self.0.lock().unwrap() = Contents::default();
    }

    pub async fn get(&self, db: &mut PgConnection, id: VersionId) -> Result<Arc<Version>> {
        if let Some(version) = self.0.lock().unwrap().versions.get(&id) {
            return Ok(Arc::clone(version));
        }
        // Not through JSON, which would make two more copies of the definition.
        let select = sql!(
            "select w.namespace, w.name, v.digest, v.definition, v.files
             from versions v join workflows w on w.id = v.workflow_id
             where v.workflow_id = $id.workflow_id and v.version = $id.version"
        );
        let (namespace, name, digest, definition, Json(files)): (_, _, _, String, _) =
            select.one(db).await?;
        let name = WorkflowName { namespace, name };
        let workflow = serde_json::from_str(&definition)?;
        let version = Arc::new(Version { id, digest, name, workflow, files });

        let mut contents = self.0.lock().unwrap();
        if contents.bytes > CACHE_LIMIT_BYTES {
            *contents = Contents::default();
        }
        contents.bytes += definition.len();
        contents.versions.insert(id, Arc::clone(&version));
        Ok(version)
    }
}

/// The part of a migration that SQL cannot do.
/// Gives the versions that 0.1.0 stored today's defaults, so that applying their files again
/// changes nothing. Several masters may do so at once, since each writes the same.
pub(crate) async fn upgrade(db: &mut PgConnection) -> Result<()> {
    #[derive(Deserialize)]
    struct Row {
        #[serde(flatten)]
        id: VersionId,
        definition: String,
        files: Vec<File>,
        source: String,
    }

    let outdated = || rows!("select * from versions where format = 1 limit 1");
    while let Some(Row { id, definition, files, source }) = outdated().first(&mut *db).await? {
        let mut workflow: Workflow = serde_json::from_str(&definition)?;
        workflow.upgrade_defaults(&source);
        let definition = serde_json::to_string(&workflow)?;
        let update = sql!(
            "update versions set format = 2, definition = $definition, digest = $digest, alerts = $alerts
             where workflow_id = $id.workflow_id and version = $id.version",
            digest = digest(&definition, &files)?,
            alerts = workflow.alerts.as_ref().map(Json)
        );
        update.execute(&mut *db).await?;
    }
    Ok(())
}
