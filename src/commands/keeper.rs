//! Where the commands about tokens and grants go: to a master, or straight to the database.

use remora_store::Store;

use crate::cli::Common;
use crate::client::Client;
use crate::failure::Result;
use crate::servers::master::{ONE_SHOT_PATIENCE, open_store};

/// Who the audit trail names for what is done with no token.
pub const BY: &str = "(database)";

pub enum Keeper {
    Database(Store),
    Master(Client),
}

impl Keeper {
    pub async fn open(database_url: Option<String>, common: &Common) -> Result<Self> {
        Ok(match database_url {
            // The database may be another cluster's, and opening it would even migrate it.
            Some(_) if common.target.context.is_some() => refuse!(
                "both a context and a database are set: unset REMORA_DATABASE_URL or REMORA_CONTEXT, or leave out a flag"
            ),
            Some(url) => Self::Database(open_store(&url, ONE_SHOT_PATIENCE).await?),
            None => Self::Master(Client::to(&common.target)?),
        })
    }
}

pub fn warn_of(warnings: &[String]) {
    warnings.iter().for_each(|warning| eprintln!("warning: {}", crate::show::printable(warning)));
}
