//! Starting a supervisor, and finding it again.

use std::collections::BTreeMap;
use std::fmt;
use std::fs::File;
use std::io;
use std::net::Shutdown;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use crate::channel::{Greeting, send_line};
use crate::process::boot_id;
use crate::record::{StartRecord, Started};
use crate::{Error, Folder, ForkServer, Supervisor, Teardown, User};

pub(crate) const KEY_VARIABLE: &str = "REMORA_SUBMISSION_KEY";

/// What to run.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Launch {
    /// Looked up in the `PATH` of `env`.
    pub program: String,
    pub args: Vec<String>,
    /// The whole environment. It may hold secrets, and reaches neither the disk nor a command line.
    pub env: BTreeMap<String, String>,
    /// The value of `REMORA_SUBMISSION_KEY` in `env`. A fence kills whatever carries it.
    pub key: String,
    /// What to mask in the log and the outputs.
    pub secrets: Vec<String>,
    /// Whom to run as, if not the worker's own user.
    pub user: Option<User>,
    /// Whether an exit with code 0 stands although work in the task's session had to be killed.
    pub may_leave_work: bool,
    /// Whether to keep the task from its user's other processes, even with nothing `hidden`.
    pub is_sandboxed: bool,
    /// Files and folders to keep from the task. With any, it runs in a sandbox.
    pub hidden: Vec<PathBuf>,
    pub limited: Option<crate::Limited>,
    /// The paths that the task publishes, which are synced to disk when it has ended.
    pub artifacts: Vec<String>,
    pub teardown: Option<Teardown>,
}

impl fmt::Debug for Launch {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Launch").field("program", &self.program).finish_non_exhaustive()
    }
}

impl Launch {
    /// Whether its supervisor may take another attempt afterwards. Secrets would stay in its memory,
    /// and a teardown may leave it a helper as a child.
    pub(crate) fn allows_reuse(&self) -> bool {
        self.secrets.is_empty() && self.teardown.is_none()
    }
}

impl Folder {
    /// Starts the task in a folder that was [created](Self::create): at most once, ever. After an
    /// error, this call has launched nothing. `None` if it was started before, or a stop or a fence
    /// came first.
    pub fn start(&self, server: &ForkServer, launch: &Launch) -> Result<Option<Supervisor>, Error> {
        let key = &launch.key;
        if !(1..=255).contains(&key.len()) || launch.env.get(KEY_VARIABLE) != Some(key) {
            return Err(Error::BadKey);
        }
        let failed = Error::io("start a supervisor in", self.path());
        if self.read::<StartRecord>().map_err(&failed)?.is_some() {
            return Ok(None);
        }
        if let Some(teardown) = &launch.teardown {
            // This also starts any helper that the service's client keeps, such as Podman's pause
            // process, outside the tree, where this attempt's end does not take it from others.
            teardown.run(launch.user.as_ref()).map_err(Error::Teardown)?;
            self.store_teardown(teardown, launch.user.as_ref()).map_err(&failed)?;
        }
        self.try_start(server, launch).map_err(failed)
    }

    fn try_start(&self, server: &ForkServer, launch: &Launch) -> io::Result<Option<Supervisor>> {
        File::options().create(true).append(true).open(self.log_path())?;
        let (channel, Greeting { supervisor, fork_server }) =
            server.take_supervisor(self.attempts_dir())?;
        send_line(&channel.socket, &self.path().as_os_str())?;

        let parent = launch.limited.as_ref().map(|it| &it.parent).or(self.delegated.as_ref());
        let started = Started {
            boot_id: boot_id()?.to_owned(),
            supervisor,
            fork_server: Some(fork_server),
            key: launch.key.clone(),
            cgroup: parent.map(|parent| parent.child(self.path(), supervisor)),
            has_teardown: launch.teardown.is_some(),
            is_reusable: launch.allows_reuse(),
        };
        if !self.write_once(&StartRecord::Started(started))? {
            return Ok(None);
        }
        // If this fails, the supervisor is dead or soon will be, and the folder tells the rest.
        if send_line(&channel.socket, launch).is_err() {
            let _ = channel.socket.shutdown(Shutdown::Write);
        }
        // The next start tries again.
        let _ = server.prepare_for(self.attempts_dir());
        Ok(Some(Supervisor::own(channel)))
    }

    /// The supervisor that is at work on this attempt, for a caller that did not start it or has
    /// dropped it.
    pub fn attach(&self) -> io::Result<Option<Supervisor>> {
        match self.hold()? {
            Some(hold) if hold.started.in_this_boot()? => {
                Ok(hold.started.supervisor.pidfd()?.map(Supervisor::adopted))
            }
            _ => Ok(None),
        }
    }
}
