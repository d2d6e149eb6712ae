//! The commands that are not servers.

pub mod alerts;
pub mod apply;
pub mod artifacts;
pub mod backfills;
mod bulk;
pub mod calendars;
pub mod cascades;
pub mod check_old_node;
pub mod describe;
pub mod doctor;
pub mod fence_pod;
pub mod grants;
pub mod host;
pub mod import;
mod keeper;
pub mod lineage;
pub mod lists;
pub mod login;
pub mod logs;
pub mod map;
pub mod next;
pub mod plugin;
pub mod recovery;
pub mod render;
pub mod repair;
pub mod resources;
pub mod runs;
pub mod secrets;
pub mod submit;
pub mod tokens;
pub mod variables;
pub mod workers;
pub mod workflows;
pub mod zones;

use remora_api_types::Page;
use remora_api_types::operations::Request;
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::cli::Common;
use crate::client::Client;
use crate::failure::Result;
use crate::show::{self, tables::Table};

impl Common {
    /// Sends a request, and prints its reply.
    pub async fn send<T>(
        &self,
        request: Request<T>,
        describe: impl FnOnce(&T) -> String,
    ) -> Result<()>
    where
        T: Serialize + DeserializeOwned,
    {
        show::data(self.json, &Client::to(&self.target)?.send(request).await?, describe);
        Ok(())
    }

    /// Prints a list, up to `limit` items or to its end.
    pub async fn list<T>(
        &self,
        request: Request<Page<T>>,
        limit: Option<u32>,
        table: Table<T>,
    ) -> Result<()>
    where
        T: Serialize + DeserializeOwned,
    {
        let items = Client::to(&self.target)?.list(request, limit).await?;
        show::data(self.json, &items, |items| table.describe(items));
        Ok(())
    }
}
