//! What a live DolphinScheduler holds beside its workflows. For exports, all of it is empty.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;

use super::export::{Code, Resource};
use super::release::Release;
use crate::Result;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Version {
    pub major: u32,
    pub minor: u32,
}

impl Version {
    pub fn is_at_least(self, major: u32, minor: u32) -> bool {
        self >= Self { major, minor }
    }

    pub(super) fn read(text: &str) -> Option<Self> {
        let mut numbers = text.split(['.', '-']).map(|number| number.parse().ok());
        Some(Self { major: numbers.next()??, minor: numbers.next()?? })
    }
}

impl fmt::Display for Version {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}.{}", self.major, self.minor)
    }
}

#[derive(Default)]
pub struct Estate {
    /// The running server's. `None` for exports.
    pub version: Option<Version>,
    /// The one that the user has named.
    pub release: Option<Release>,
    /// Whether something may be there that the token does not see.
    pub is_partial: bool,
    /// Where each workflow is written: first in its own project's namespace, and then as a copy in
    /// each other one that runs it as a sub-workflow.
    pub places: BTreeMap<Code, Vec<Place>>,
    /// By the codes of their projects, and then by their names.
    pub parameters: BTreeMap<Code, BTreeMap<String, ProjectParameter>>,
    /// By their IDs. An error says why it cannot be used.
    pub data_sources: BTreeMap<i64, Result<DataSource>>,
    pub environments: BTreeMap<Code, Environment>,
    /// By the IDs of their task groups. `None` for a group that limits nothing.
    pub pools: BTreeMap<i64, Option<String>>,
    /// An error says why it is missing.
    pub files: BTreeMap<Resource, Result<File>>,
    /// By the codes of workflows. `None` if it is not known, and empty for the server's own user.
    pub tenants: BTreeMap<Code, Inherited<Option<String>>>,
    /// By the codes of workflows, for their tasks that name none.
    pub usual_environments: BTreeMap<Code, Inherited<Option<Code>>>,
}

pub struct Place {
    pub namespace: String,
    pub name: String,
}

pub struct ProjectParameter {
    pub value: String,
    /// Its name as a variable, unless no variable can hold its value.
    pub variable: Option<String>,
}

/// What a run may take from its parent.
pub struct Inherited<T> {
    pub value: T,
    /// Whether some parent gives it another.
    pub varies: bool,
}

/// Nothing in it is a password.
#[derive(Clone, Default)]
pub struct DataSource {
    /// The name of its connection.
    pub name: String,
    /// If a plugin can use it.
    pub connection_type: Option<&'static str>,
    /// As DolphinScheduler names it, such as `MYSQL`.
    pub kind: String,
    pub host: String,
    pub port: Option<u16>,
    pub database: String,
    pub user: String,
    /// With those of its options that are known to hold no secret.
    pub jdbc_url: String,
    /// The names of its other options.
    pub withheld_options: Vec<String>,
    /// PostgreSQL's `currentSchema`, for which a connection has no key.
    pub search_path: Option<String>,
    /// The name of the secret that is to hold its password, if it has one.
    pub secret: Option<String>,
}

pub struct Environment {
    pub name: String,
    /// The shell script that DolphinScheduler runs before the task, without its `secrets`.
    pub script: String,
    /// All that the script does, if it only exports constants.
    pub constants: Option<Vec<(String, String)>>,
    /// The constants that the script is sure to leave exported.
    pub exports: Vec<(String, String)>,
    /// Each variable that looks like a password, and the name of its secret.
    pub secrets: Vec<(String, String)>,
}

/// A file of the resource centre that has been fetched.
#[derive(Clone)]
pub struct File {
    /// Below the namespace's folder.
    pub path: String,
    /// Where a task finds it, below its working directory.
    pub expected_at: String,
    /// As in [`crate::Import::copies`].
    pub source: String,
    /// If it is a small text.
    pub text: Option<Arc<str>>,
}
