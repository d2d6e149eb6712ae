//! Whether hosts keep time, can be fenced, and reach their engines.

use std::ops::Add;

use super::Check::{Clock, Connection};
use super::{Check, Finding};
use crate::Timestamp;

const NOTICEABLE_SKEW_MS: i64 = 1000;
const HARMFUL_SKEW_MS: i64 = 30_000;

/// How far one clock is ahead of another, with the margin of error.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Skew {
    ahead_ms: i64,
    margin_ms: i64,
}

impl Skew {
    /// The skew of a clock that showed `theirs` at some moment between our `asked` and `answered`.
    pub fn of(theirs: Timestamp, asked: Timestamp, answered: Timestamp) -> Self {
        let margin = (answered - asked) / 2;
        let ahead_ms = (theirs - (asked + margin)).num_milliseconds();
        Self { ahead_ms, margin_ms: margin.num_milliseconds().abs() }
    }

    #[must_use]
    pub fn reversed(self) -> Self {
        Self { ahead_ms: -self.ahead_ms, ..self }
    }

    /// Judges a skew from the database's clock. The margin counts in the clock's favour.
    pub fn finding(self) -> Finding {
        let way = if self.ahead_ms > 0 { "ahead of" } else { "behind" };
        let seconds = self.ahead_ms.abs() as f64 / 1000.0;
        let message = format!("is {seconds:.1}s {way} the database's clock");
        let remedy = "run an NTP client, such as chrony, there and on the database's host. Ticks \
                      follow the database's clock; logs, TLS and a task's `date` follow the host's";
        match self.ahead_ms.abs() - self.margin_ms {
            ..=NOTICEABLE_SKEW_MS => Clock.ok("agrees with the database's clock"),
            HARMFUL_SKEW_MS.. => Clock.failed(message, remedy),
            _ => Clock.warning(message, remedy),
        }
    }

    pub fn unknown() -> Finding {
        Clock.failed("does not answer", "see whether the worker is frozen, or its host overloaded")
    }
}

impl Add for Skew {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        let ahead_ms = self.ahead_ms + other.ahead_ms;
        Self { ahead_ms, margin_ms: self.margin_ms + other.margin_ms }
    }
}

/// How far an SSH call got.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SshStage {
    Connect,
    HostKey,
    /// Reading the master's own key.
    Key,
    Login,
    Command,
}

impl SshStage {
    /// `line` says how to authorize the master's key.
    fn remedy(self, line: &str) -> String {
        match self {
            Self::Connect => {
                "start sshd there and let masters through to it, or correct the worker's --ssh"
                    .into()
            }
            Self::HostKey => "restart the worker with --ssh-host-key naming the .pub file of \
                              sshd's key, and check that --ssh is its own host"
                .into(),
            Self::Key => "let the master read its --ssh-key, which has no passphrase".into(),
            Self::Login => format!("{line}. sshd's log says why it refuses a key"),
            Self::Command => format!(
                "{line}. --ssh must name the worker's own host and user, who needs a shell. If \
                 Remora has another path there, write that one"
            ),
        }
    }
}

/// The result of probing a live worker, and of fencing an attempt that it never had.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Fencing {
    Works,
    NoAddress,
    NoKey,
    Failed {
        stage: SshStage,
        reason: String,
    },
    /// The probe found no worker on the data directory.
    Unseen,
    /// Fencing works, but the master's key can run other programs too.
    Unrestricted,
    /// The worker is lost, and its processes cannot be fenced, for this reason.
    Stranded(String),
    Untried,
}

impl Fencing {
    pub fn finding(&self, user: &str, binary: &str, data_dir: &str, has_command: bool) -> Finding {
        // These values come from the worker, and a person will paste the line into a shell.
        let is_plain =
            |text: &str| text.chars().all(|c| c.is_alphanumeric() || "/._-+@".contains(c));
        let user = if is_plain(user) { user } else { "USER" };
        let data_dir = if is_plain(data_dir) { data_dir } else { "DATA_DIR" };
        let line = format!(
            "in ~{user}/.ssh/authorized_keys there, write `command=\"{binary} fence --data-dir \
             {data_dir}\",restrict` before the public half of the master's --ssh-key"
        );
        let check = Check::Fencing;
        match self {
            Self::Works if has_command => {
                check.ok("can be probed and fenced over SSH, and by the fence command")
            }
            Self::Works => check.ok(
                "can be probed and fenced over SSH. With no --fence-command, nothing can prove \
                 the death of its whole host: its tasks would wait for `declare-dead`",
            ),
            Self::NoAddress if has_command => {
                check.ok("has no --ssh, so the fence command must know it by its name or labels")
            }
            Self::NoAddress => check.warning(
                "has no --ssh, and the master no --fence-command, so nothing can prove its \
                 death: its tasks would wait until it is back, or for `declare-dead`",
                "start it with --ssh USER@HOST, or start the masters with --fence-command",
            ),
            Self::Untried => untried(check, "SSH"),
            Self::Unrestricted => {
                check.warning("can be fenced, but the masters' key can run any program there", line)
            }
            Self::Stranded(reason) => check.failed(
                format!("is lost, and its tasks may still run: {reason}"),
                "start the worker or its sshd again. If you know that nothing runs there, \
                 say so with `remora workers declare-dead`",
            ),
            Self::NoKey => check.failed(
                "cannot be fenced: the master has no --ssh-key",
                "make a key with `ssh-keygen -t ed25519 -N '' -f FILE`, and start every master \
                 with --ssh-key FILE",
            ),
            Self::Unseen => check.failed(
                "is online, but over SSH its data directory reads as abandoned",
                "see whether it has just died. If not, let --ssh name its own host, and keep \
                 --data-dir on a local disk",
            ),
            Self::Failed { stage, reason } => check.failed(reason, stage.remedy(&line)),
        }
    }
}

fn untried(check: Check, what: &str) -> Finding {
    let message = format!("{what} was not tried to the end in the time that a checkup has");
    check.warning(message, "deal first with what does not answer, and check again")
}

/// The result of trying a connection.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Ping {
    Answered,
    Unreachable(String),
    Rejected(String),
    /// The connection's plugin has no way to try it.
    Unsupported,
    /// One of the connection's secrets cannot be read.
    Locked(String),
    /// One of the connection's variables is not set, or does not fit.
    Unfilled(String),
    /// No workflow uses the connection, so its secrets are sent to no worker.
    Withheld,
    /// No live worker meets these requirements of a task that uses the connection.
    Unserved(String),
    Untried,
}

impl Ping {
    /// A fault in a connection that no workflow uses is only a warning.
    pub fn finding(&self, name: &str, is_used: bool) -> Finding {
        let severity = if is_used { Check::failed } else { Check::warning };
        let fault = |reason, remedy| severity(Connection, format!("{name}: {reason}"), remedy);
        match self {
            Self::Answered => Connection.ok(format!("{name} answers")),
            Self::Unsupported => Connection.skipped(format!("{name}: its plugin cannot try it")),
            Self::Untried => untried(Connection, name),
            Self::Withheld => Connection
                .skipped(format!("{name} has secrets, and is tried once a workflow uses it, or by `remora connection test`")),
            Self::Unserved(route) => Connection.warning(
                format!("{name} has tasks that no live worker can run"),
                format!("start a worker with {route}"),
            ),
            Self::Unreachable(reason) => fault(
                reason,
                "start the engine and let the worker through to it, or correct the connection's \
                 address and apply it",
            ),
            Self::Rejected(reason) => fault(
                reason,
                "correct the connection and apply it, or correct its secret or its rights on the engine",
            ),
            Self::Unfilled(reason) => fault(reason, "set the variable with `remora var set`"),
            Self::Locked(reason) => fault(reason, "set the secret, or give the master its key"),
        }
    }
}
