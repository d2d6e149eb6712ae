//! Asking a task's main process for a savepoint.
//!
//! The worker leaves an order. The supervisor takes it by renaming it, and only then signals. So
//! an order is either withdrawn or on record as signalled, whoever dies in between.

use std::fs::{self, File};
use std::io::{self, Read};
use std::os::unix::fs::OpenOptionsExt;
use std::path::PathBuf;
use std::time::Duration;

use rustix::process::{Pid, Signal, kill_process};
use serde::{Deserialize, Serialize};

use crate::Folder;
use crate::files::{found, open_regular};
use crate::record::StopRecord;

const ORDER: &str = "savepoint.order";
const SIGNALLED: &str = "savepoint.signalled";
const REPLY_LIMIT_BYTES: usize = 2000;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct SavepointOrder {
    pub id: String,
    pub signal: SavepointSignal,
    /// To stop the task once it has its savepoint: the grace that it gets.
    pub stop: Option<Duration>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum SavepointSignal {
    Usr1,
    Usr2,
}

/// The last order that reached the task.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Signalled {
    pub order: SavepointOrder,
    /// The savepoint's location, or why there is none.
    pub reply: Option<Result<String, String>>,
}

/// A savepoint that the task has replied with.
#[derive(Clone, Debug, PartialEq, Eq, Deserialize)]
pub struct TakenSavepoint {
    pub id: String,
    pub location: String,
}

// Masters and hosts of other releases exchange it in this form.
crate::record::serialize_as_array!(TakenSavepoint { id, location });

impl Folder {
    /// The value of `$REMORA_SAVEPOINT_REQUEST`: a file that says `stop` or `continue`.
    pub fn savepoint_request_path(&self) -> PathBuf {
        self.path().join("savepoint.request")
    }

    /// The value of `$REMORA_SAVEPOINT_REPLY`: a file for one line from the task.
    pub fn savepoint_reply_path(&self) -> PathBuf {
        self.path().join("savepoint.reply")
    }

    /// Has the supervisor signal the task, as soon as that has a handler. May be repeated.
    pub fn order_savepoint(&self, order: &SavepointOrder) -> io::Result<()> {
        let draft = self.path().join("savepoint.draft");
        fs::write(&draft, serde_json::to_vec(order)?)?;
        self.tell_supervisor(|| fs::rename(draft, self.path().join(ORDER)))
    }

    /// After this, [`signalled`](Self::signalled) tells for good whether the order reached the task.
    pub fn withdraw_savepoint(&self) -> io::Result<()> {
        found(fs::remove_file(self.path().join(ORDER))).map(drop)
    }

    pub fn signalled(&self) -> io::Result<Option<Signalled>> {
        let Some(order) = self.read_order(SIGNALLED)? else { return Ok(None) };
        let reply = match self.read_reply() {
            Some(Ok(reply)) => Some(reply),
            // The task may believe that it has saved, and stop. So the outcome is unknown, rather
            // than a failure after which it goes on.
            Some(Err(_)) if order.stop.is_some() => None,
            unreadable => unreadable.map(Result::flatten),
        };
        Ok(Some(Signalled { order, reply }))
    }

    pub fn last_savepoint(&self) -> Option<TakenSavepoint> {
        let Signalled { order, reply } = self.signalled().ok()??;
        Some(TakenSavepoint { id: order.id, location: reply?.ok()? })
    }

    fn read_order(&self, name: &str) -> io::Result<Option<SavepointOrder>> {
        let json = found(fs::read(self.path().join(name)))?;
        // A power cut can leave it empty, and has then ended the task too.
        Ok(json.and_then(|json| serde_json::from_slice(&json).ok()))
    }

    /// A reply counts once its line is complete. The outer error is for one that cannot be read.
    fn read_reply(&self) -> Option<Result<Result<String, String>, String>> {
        let mut bytes = Vec::new();
        let file = open_regular(&self.savepoint_reply_path()).ok()??;
        file.take(REPLY_LIMIT_BYTES as u64).read_to_end(&mut bytes).ok()?;
        let text = String::from_utf8_lossy(&bytes);
        let Some((line, _)) = text.split_once('\n') else {
            let too_long = format!("its reply is longer than {REPLY_LIMIT_BYTES} bytes");
            return (bytes.len() == REPLY_LIMIT_BYTES).then_some(Err(too_long));
        };
        Some(match (line.trim(), line.strip_prefix("failed:")) {
            ("", _) => Err("its reply is an empty line".to_owned()),
            (_, Some(reason)) => Ok(Err(reason.trim().to_owned())),
            (location, None) => Ok(Ok(location.to_owned())),
        })
    }

    /// Whether the supervisor has to watch for the task's handler or its reply, which wake nobody.
    pub(crate) fn awaits_savepoint(&self) -> bool {
        let is_to_stop = |order: Option<SavepointOrder>| order.is_some_and(|it| it.stop.is_some());
        self.path().join(ORDER).exists() || self.read_order(SIGNALLED).map_or(true, is_to_stop)
    }

    /// Run by the supervisor: signals the task for a new order, or stops it once it has saved.
    /// `task` must not have been reaped.
    pub(crate) fn deliver_savepoint_order(&self, task: Pid) -> io::Result<()> {
        let last = self.signalled()?;
        if let Some(Signalled {
            order: SavepointOrder { stop: Some(grace), .. },
            reply: Some(Ok(_)),
        }) = last
        {
            return self.write_once(&StopRecord { grace }).map(drop);
        }
        let Some(order) = self.read_order(ORDER)? else { return Ok(()) };
        let signal = match order.signal {
            SavepointSignal::Usr1 => Signal::USR1,
            SavepointSignal::Usr2 => Signal::USR2,
        };
        if last.as_ref().is_some_and(|last| last.order.id == order.id) || !handles(task, signal)? {
            return Ok(());
        }
        if last.is_none_or(|last| last.reply.is_some()) {
            // Emptied in place, since a task of another user could not make it anew.
            let (mut options, reply) = (File::options(), self.savepoint_reply_path());
            options.write(true).truncate(true).custom_flags(libc::O_NONBLOCK);
            found(options.open(reply))?;
        }
        let request = if order.stop.is_some() { "stop\n" } else { "continue\n" };
        fs::write(self.savepoint_request_path(), request)?;
        if found(fs::rename(self.path().join(ORDER), self.path().join(SIGNALLED)))?.is_some() {
            kill_process(task, signal)?;
        }
        Ok(())
    }
}

/// Without a handler, the signal would kill a script that has not reached its `trap` yet.
fn handles(task: Pid, signal: Signal) -> io::Result<bool> {
    let status = fs::read(format!("/proc/{task}/status"))?;
    let status = String::from_utf8_lossy(&status);
    let caught = status.lines().find_map(|line| line.strip_prefix("SigCgt:"));
    let caught = caught.and_then(|mask| u64::from_str_radix(mask.trim(), 16).ok());
    Ok(caught.is_some_and(|mask| mask >> (signal.as_raw() - 1) & 1 == 1))
}
