//! The versions of Hadoop and Spark that Remora supports, and what it says of others.
//!
//! Another version is not refused, since most tasks work there too.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::{env, fs};

use remora_plugin_sdk::{Command, EngineError, Result};

use crate::{Yarn, launch};

pub struct Supported {
    name: &'static str,
    /// A major and a minor version.
    oldest: (u32, u32),
    newest_major: u32,
    /// How the name of a jar with the version in it begins.
    jar: &'static str,
    /// Where that jar is in an installation, by the layouts of Apache and of the distributions.
    jar_folders: &'static [&'static str],
}

pub const HADOOP: Supported = Supported {
    name: "Hadoop",
    oldest: (2, 9),
    newest_major: 3,
    jar: "hadoop-common-",
    jar_folders: &["share/hadoop/common", ".", "lib"],
};

pub const SPARK: Supported = Supported {
    name: "Spark",
    oldest: (2, 4),
    newest_major: 4,
    jar: "spark-core_",
    jar_folders: &["jars"],
};

impl Supported {
    /// What to say of a version, such as `3.1.1.7.1.9.0-387`, unless it is supported.
    fn objection(&self, version: &str) -> Option<String> {
        let Self { name, oldest, newest_major, .. } = self;
        let (major, minor) = major_and_minor(version)?;
        ((major, minor) < *oldest || major > *newest_major).then(|| {
            let (major, minor) = oldest;
            format!("{name} {version}, and Remora supports {major}.{minor} to {newest_major}.x")
        })
    }

    /// Has a command begin the task's log with a remark, if its program is of another version. The
    /// program itself is not asked, which would start a JVM.
    pub fn remark_on_others(&self, command: Command, env: &BTreeMap<String, String>) -> Command {
        match self.version_of(&command, env).and_then(|version| self.objection(&version)) {
            Some(objection) => with_remark(command, &format!("this worker has {objection}")),
            None => command,
        }
    }

    pub fn version_of(&self, command: &Command, env: &BTreeMap<String, String>) -> Option<String> {
        self.installed_in(&home_of(&command.program, env)?)
    }

    fn installed_in(&self, home: &Path) -> Option<String> {
        let folders = self.jar_folders.iter().filter_map(|it| fs::read_dir(home.join(it)).ok());
        folders.flatten().flatten().find_map(|entry| {
            let name = entry.file_name().into_string().ok()?;
            let version = name.strip_prefix(self.jar)?.strip_suffix(".jar")?;
            // Spark's jars have Scala's version first.
            let version =
                if self.jar.ends_with('_') { version.split_once('-')?.1 } else { version };
            (!version.ends_with("-tests")).then(|| version.to_owned())
        })
    }
}

pub fn major_and_minor(version: &str) -> Option<(u32, u32)> {
    let mut numbers = version.split(['.', '-']).map(|number| number.parse().ok());
    Some((numbers.next()??, numbers.next()??))
}

/// Has a command begin the task's log with a remark.
pub fn with_remark(command: Command, remark: &str) -> Command {
    let mut wrapped = Command::new("/bin/sh")
        .args(["-c", r#"echo "remora: $0" >&2; exec "$@""#, remark, &command.program])
        .args(command.args);
    wrapped.env = command.env;
    wrapped
}

/// The folder above the `bin` that a program is in.
pub fn home_of(program: &str, env: &BTreeMap<String, String>) -> Option<PathBuf> {
    // Joining leaves an absolute path as it is.
    let mut folders = env::split_paths(launch::variable(env, "PATH").unwrap_or("/"));
    let program = folders.find_map(|folder| fs::canonicalize(folder.join(program)).ok())?;
    Some(program.parent()?.parent()?.to_owned())
}

impl Yarn {
    /// Fails if the ResourceManager is of a version that is not supported.
    pub(crate) async fn check_version(&self) -> Result<()> {
        match self.version().await?.and_then(|version| HADOOP.objection(&version)) {
            Some(objection) => Err(EngineError::Rejected(format!("the cluster runs {objection}"))),
            None => Ok(()),
        }
    }

    /// Older versions serve logs in another form.
    pub(crate) async fn with_version_note(&self, error: EngineError) -> EngineError {
        match self.version().await.ok().flatten().and_then(|version| HADOOP.objection(&version)) {
            Some(objection) => {
                EngineError::Rejected(format!("{error}; the cluster runs {objection}"))
            }
            None => error,
        }
    }
}
