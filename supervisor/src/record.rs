//! The write-once records of a folder.

use std::fs;
use std::io::{self, ErrorKind};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::symlink;
use std::time::{Duration, SystemTime};

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::cgroup::Cgroup;
use crate::files::{found, is_full, with_reserve};
use crate::process::{self, ProcessIdentity};
use crate::{Folder, Status};

/// Writes a struct as a JSON array. A derived `Deserialize` reads one, in the order of the fields.
macro_rules! serialize_as_array {
    ($name:ident { $($field:ident),+ }) => {
        impl serde::Serialize for $name {
            fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
                serde::Serialize::serialize(&($(&self.$field),+), serializer)
            }
        }
    };
}
pub(crate) use serialize_as_array;

pub trait Record: Serialize + DeserializeOwned {
    const NAME: &str;
}

#[derive(Clone, Serialize, Deserialize)]
#[serde(from = "StoredStart", into = "StoredStart")]
pub enum StartRecord {
    Started(Started),
    Tombstone,
}

/// What an older fence must not ignore is a variant, which it refuses, and not a field.
#[derive(Serialize, Deserialize)]
enum StoredStart {
    Started(Started),
    StartedWithTeardown(Started),
    StartedByReusable(Started),
    Tombstone,
}

impl From<StartRecord> for StoredStart {
    fn from(record: StartRecord) -> Self {
        match record {
            StartRecord::Started(it) if it.has_teardown => Self::StartedWithTeardown(it),
            StartRecord::Started(it) if it.is_reusable => Self::StartedByReusable(it),
            StartRecord::Started(it) => Self::Started(it),
            StartRecord::Tombstone => Self::Tombstone,
        }
    }
}

impl From<StoredStart> for StartRecord {
    fn from(stored: StoredStart) -> Self {
        match stored {
            StoredStart::Started(it) => Self::Started(it),
            StoredStart::StartedWithTeardown(it) => {
                Self::Started(Started { has_teardown: true, ..it })
            }
            StoredStart::StartedByReusable(it) => {
                Self::Started(Started { is_reusable: true, ..it })
            }
            StoredStart::Tombstone => Self::Tombstone,
        }
    }
}

/// What a fence needs to find the tree.
#[derive(Clone, Serialize, Deserialize)]
pub struct Started {
    pub boot_id: String,
    pub supervisor: ProcessIdentity,
    /// Release 0.1.0 did not record it.
    pub fork_server: Option<ProcessIdentity>,
    pub key: String,
    /// Recorded before the cgroup is made, so that every cgroup has a folder whose removal cleans
    /// it up.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cgroup: Option<Cgroup>,
    #[serde(skip)]
    pub has_teardown: bool,
    /// The supervisor may go on to another attempt, so it is signalled only under a
    /// [hold](crate::hold). Never with a teardown.
    #[serde(skip)]
    pub is_reusable: bool,
}

impl Started {
    pub fn in_this_boot(&self) -> io::Result<bool> {
        Ok(self.boot_id == process::boot_id()?)
    }
}

#[derive(Serialize, Deserialize)]
pub struct StopRecord {
    pub grace: Duration,
}

#[derive(Serialize, Deserialize)]
pub enum EndRecord {
    Exited(ExitRecord),
    NeverStarted,
    Killed,
    Vanished,
}

#[derive(Deserialize)]
pub struct ExitRecord {
    pub status: Status,
    /// A stop came before the exit.
    pub stopped: bool,
    pub unix_micros: u64,
    pub outputs_bytes: u64,
}

/// The supervisor has given up on the attempt. This record is separate from `end` because the log
/// can fail after the exit, while a `tee` is still writing.
#[derive(Deserialize)]
pub struct AbortRecord {
    pub reason: String,
    /// A stop came before the abort.
    pub stopped: bool,
}

// Without field names a record stays under 60 bytes, which ext4 stores without a free block.
serialize_as_array!(ExitRecord { status, stopped, unix_micros, outputs_bytes });
serialize_as_array!(AbortRecord { reason, stopped });

impl AbortRecord {
    pub fn for_log(error: &io::Error, stopped: bool) -> Self {
        let reason = if is_full(error) {
            "the disk of the data directory is full".to_owned()
        } else {
            format!("cannot write the log: {error}")
        };
        Self { reason, stopped }
    }
}

impl Record for AbortRecord {
    const NAME: &str = "abort";
}

#[derive(Serialize, Deserialize)]
pub struct TornDownRecord {}

impl Record for TornDownRecord {
    const NAME: &str = "torn_down";
}

impl Record for StartRecord {
    const NAME: &str = "start";
}

impl Record for StopRecord {
    const NAME: &str = "stop";
}

impl Record for EndRecord {
    const NAME: &str = "end";
}

impl Folder {
    pub(crate) fn read<R: Record>(&self) -> io::Result<Option<R>> {
        let Some(json) = found(fs::read_link(self.path().join(R::NAME)))? else { return Ok(None) };
        serde_json::from_slice(json.as_os_str().as_bytes()).map_err(|error| {
            let message = format!("its `{}` record is damaged: {error}", R::NAME);
            io::Error::new(ErrorKind::InvalidData, message)
        })
    }

    /// The attempt's cgroup, if it was given one in this boot.
    pub(crate) fn cgroup(&self) -> io::Result<Option<Cgroup>> {
        let Some(StartRecord::Started(started)) = self.read()? else { return Ok(None) };
        Ok(if started.cgroup.is_some() && started.in_this_boot()? { started.cgroup } else { None })
    }

    pub(crate) fn written_at<R: Record>(&self) -> io::Result<SystemTime> {
        fs::symlink_metadata(self.path().join(R::NAME))?.modified()
    }

    /// Writes the record unless there is one, and tells whether it did.
    pub(crate) fn write_once<R: Record>(&self, record: &R) -> io::Result<bool> {
        let json = serde_json::to_string(record)?;
        match with_reserve(&self.reserve_path(), || symlink(&json, self.path().join(R::NAME))) {
            Err(error) if error.kind() == ErrorKind::AlreadyExists => Ok(false),
            other => other.map(|()| true),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_abort_for_a_full_disk_fits_in_an_inode() {
        let abort = AbortRecord::for_log(&ErrorKind::QuotaExceeded.into(), false);
        assert!(serde_json::to_string(&abort).unwrap().len() < 60);
    }

    #[test]
    fn the_longest_exit_fits_in_an_inode() {
        let outputs = crate::MAX_OUTPUTS_BYTES as u64 + 1;
        let end = EndRecord::Exited(ExitRecord {
            status: Status::Signal(64),
            stopped: false,
            unix_micros: 9_999_999_999_999_999,
            outputs_bytes: outputs,
        });
        let json = serde_json::to_string(&end).unwrap();
        assert_eq!(json, r#"{"Exited":[{"Signal":64},false,9999999999999999,262145]}"#);
        assert!(json.len() < 60);
    }

    #[test]
    fn exits_and_aborts_are_stored_as_arrays() {
        let json = r#"{"Exited":[{"Code":3},true,17,42]}"#;
        let end: EndRecord = serde_json::from_str(json).unwrap();
        assert!(matches!(
            end,
            EndRecord::Exited(ExitRecord { unix_micros: 17, outputs_bytes: 42, .. })
        ));
        assert_eq!(serde_json::to_string(&end).unwrap(), json);

        let json = r#"["why",false]"#;
        let abort: AbortRecord = serde_json::from_str(json).unwrap();
        assert_eq!(serde_json::to_string(&abort).unwrap(), json);
    }
}
