//! What a live DolphinScheduler holds beside its workflows. For exports, all of it is empty.

use std::collections::BTreeMap;

use super::export::Code;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Version {
    pub major: u32,
    pub minor: u32,
}

#[derive(Default)]
pub struct Estate {
    pub version: Option<Version>,
    /// By the codes of their projects.
    pub namespaces: BTreeMap<Code, String>,
    /// By their IDs.
    pub data_sources: BTreeMap<i64, DataSource>,
    pub environments: BTreeMap<Code, Environment>,
}

/// Nothing in it is a password.
#[derive(Clone, Default)]
pub struct DataSource {
    /// The name of its connection.
    pub name: String,
    /// As DolphinScheduler names it, such as `MYSQL`.
    pub kind: String,
    pub host: String,
    pub port: Option<u16>,
    pub database: String,
    pub user: String,
    /// With those of its options that hold no secret.
    pub jdbc_url: String,
    /// The name of the secret that is to hold its password, if it has one.
    pub secret: Option<String>,
}

pub struct Environment {
    /// The shell script that DolphinScheduler runs before the task.
    pub script: String,
    /// All that the script does, if it only exports constants.
    pub constants: Option<Vec<(String, String)>>,
}
