//! One local process tree: start it at most once, record how it ended, stop it, fence it.
//!
//! This crate is internal to Remora. Only `remora-plugin-sdk` is a public Rust API.
//! It is synchronous, and needs Linux 5.4 or later.
//!
//! # Folder format, version 1
//!
//! ```text
//! identity.json     the format version and the data directory's random ID
//! worker.lock       locked (flock) by the live worker, and holds its PID
//! reserve           filler, deleted to make room for a record on a full disk
//! teardowns/NAME    the attempt's teardown, if it has one
//! trash/NAME/       a released attempt's records and empty directories, until the worker is idle
//! attempts/NAME/
//!     work/         the task's working directory
//!     scratch/      the worker's files for the task, and its `checkpoint`. `credentials/` in it
//!                   is removed as soon as the tree has ended
//!     incoming/     other tasks' artifacts, until they have all arrived
//!     log           the task's stdout and stderr, and the supervisor's remarks
//!     log.pipe      the FIFO that is the task's stdout and stderr; the supervisor drains it
//!     outputs       $REMORA_OUTPUT
//!     outputs.masked  stands in for it, if the task has secrets
//!     tree.lock     locked through a descriptor that the whole tree inherits. It names the
//!                   task's main process. The supervisor deletes it once it has no descendants,
//!                   and has synced the task's artifacts
//!     start         record: the supervisor (boot ID, PID, start time), its fork server, the
//!                   key and any cgroup; or a tombstone
//!     stop          record: a request to stop, with its grace
//!     end           record: the task's exit, or the verdict of a fence
//!     abort         record: the log could not be written, background work was killed, or a
//!                   process was killed for lack of memory; it overrules an exit
//!     torn_down     record: the teardown has succeeded, after the tree was gone
//!     savepoint.*   the worker's `order`, renamed `signalled` by the supervisor; and the task's
//!                   `request` and `reply`
//! ```
//!
//! A *record* is a symbolic link whose target is JSON, so `ls -l` shows an attempt's state. One
//! system call creates it whole or finds that another process came first, and it never changes.
//! Records settle every race without a lock, so a frozen process holds nobody up.
//!
//! # Why it is safe
//!
//! - **At most one start.** An idle supervisor does nothing until the worker sends it the launch,
//!   which the worker does only after it has won `start` in that supervisor's name. A fence or a
//!   stop competes for the same record. Either its tombstone wins and nothing ever runs, or it
//!   learns who the supervisor is.
//! - **One ending.** The supervisor writes `end` when the task's main process exits. A fence writes
//!   it once the tree is frozen, and before it kills anything. So a task that exited by itself is
//!   never taken for killed, an exit that a fence caused is never recorded, and every later fence
//!   gives the same answer. If the supervisor was killed, the fork server records an exit with code 0.
//!   A fence that finds such an exit still unrecorded thaws whoever has to record it, and waits. If
//!   that takes too long it fails, and gives no verdict.
//! - **No false success.** An exit that follows `stop` is marked [`Exit::stopped`]. A supervisor
//!   that is told to terminate from outside records no exit at all. Whoever kills what is left in
//!   the task's session after an exit with code 0, supervisor or fence, first writes `abort`.
//! - **No ending while the tree lives.** The supervisor is a subreaper and stays until it has no
//!   descendants. Should it be killed, the tree is whatever is in the attempt's cgroup, has the key
//!   in its environment or holds `tree.lock`, and their descendants. It is gone when none of these
//!   is left, the cgroup is empty and the lock is free, or when the boot ID has changed.
//! - **No further step.** The whole tree is frozen before any of it is killed, so a shell never
//!   sees its child die and goes on to the next line.
//! - **No bystander.** Signals go through a pidfd, opened before the start time is compared.
//!
//! # One supervisor, many attempts
//!
//! A supervisor has *finished* with an attempt once `end` is an exit and `tree.lock` is gone. It has
//! no descendants then, and may take another attempt. Each attempt has a folder of its own, with new
//! inodes, and that folder alone says how it ended.
//!
//! - **A late fence touches no later attempt.** Whoever would signal a supervisor first takes a
//!   *hold*, which is a read lock on the attempt's directory, and then looks whether the supervisor
//!   has finished. The supervisor first finishes, and then looks for a hold. So at least one sees the
//!   other. Either the fence leaves the supervisor and its descendants alone, and searches only for
//!   the old attempt's key and cgroup. Or the supervisor ends instead of going on. The hold lasts
//!   until the fence's last signal, however long that fence is frozen, and it keeps nobody waiting.
//! - **Nor does one that races a removal.** A folder is renamed whole or loses `start` first, and a
//!   fence reads `start` last. So it never takes a removed `end` for one that is yet to come.
//! - **No older fence.** It would take no hold, so this `start` has a form that it refuses to read.
//!   A `start` in an older form names a supervisor that ends with its attempt, and is fenced as ever.
//! - **Nothing is passed on.** A task's user, environment, directory, sandbox and cgroup are set in
//!   its own process, after the fork. The supervisor closes the attempt's files and restores its
//!   umask. It takes no other attempt after one with secrets or a teardown, or if anybody has changed
//!   its limits, priorities, CPUs or cgroup, or if its fork server has died.
//! - **The socket only saves reading.** The [`Summary`] is read from the folder after the attempt
//!   has finished, so it is what a probe would say. A supervisor whose socket is closed sees its
//!   attempt through, syncs the folder, and ends. That end is how a later worker waits for it.
//! - **No lost request, and no polling.** Whoever writes `stop` takes a hold and wakes the supervisor
//!   both before and after. A supervisor that wakes under a hold polls until the hold has gone, so it
//!   finds the record even if the writer dies right after writing it. A fence that cannot see the
//!   tree, as from another PID namespace, wakes the supervisor with a line in the log's pipe.
//!
//! # Work outside the tree
//!
//! A task that hands its work to a service on the host, such as a container engine, has a
//! [`Teardown`]: a command that ends that work.
//!
//! - **No start unless it works.** It is run once before the start, and stored. So a service that
//!   is missing or down refuses the attempt, and does not leave one that can never be fenced.
//! - **No ending before it has succeeded.** The supervisor runs it once the tree is gone, and so
//!   does any fence, until `torn_down` is on record. If it fails, the kill is unconfirmed.
//! - **As the task's user.** Also when root fences for a worker of another user.
//! - **No older fence.** Such a `start` has a form that an older Remora refuses to read, so its
//!   fence fails rather than lie.
//!
//! # Cgroups
//!
//! They are used only if [`DataDir::open`] finds the worker's own cgroup (v2) delegated: writable,
//! and marked `user.delegate` or `trusted.delegate`, as by systemd's `Delegate=yes`, or handed to
//! the worker's user below a cgroup that is not, as by systemd before version 251. Each task then
//! starts in a child cgroup, `attempt-NAME-…`, which [`Folder::remove`] removes. If that cannot be
//! made or entered, the task runs without it. A fence only reads the cgroup, so it can run from any
//! other.
//!
//! A task with limits starts in a child of the [`LimitsCgroup`], or not at all. Its supervisor stays
//! outside, and so survives when the task runs out of memory. Whoever records the task's ending
//! first looks at the kernel's count of such kills, and writes `abort` if there was one.
//!
//! # The log
//!
//! - **Complete at the ending.** The supervisor empties the pipe before it records the exit, and
//!   again before it ends. A fence holds the pipe open while it kills, and empties it before it
//!   kills the supervisor.
//! - **Bounded.** The first 16 MiB and the last 16 to 20 MiB are kept. A hole is punched in
//!   between, so offsets never change, and [`Folder::read_log`] skips it. A filesystem that cannot
//!   punch holes keeps everything.
//! - **Written, or the attempt fails.** If a write fails, as on a full disk, the tree gets SIGTERM,
//!   and SIGKILL 3 seconds later. The status is [`Status::Aborted`], whatever the task's own.
//! - **Masked before it is written.** Only the supervisor knows the task's secrets, in memory. So
//!   for a task that has any, nobody else empties the pipe: what is left in it at a fence is lost.
//! - **No SIGPIPE.** The task's stdout and stderr are open for reading too, so the pipe never
//!   breaks. If the supervisor is killed, no command fails for it: the orphans run on until the
//!   pipe is full (64 KiB), and then wait in their write for the fence, which saves that output.
//!
//! # Limits
//!
//! - Once its supervisor has been killed, an orphan that both cleared its environment and closed
//!   the inherited descriptor can be found only by its cgroup: not if it has none, or has left it.
//! - Work that a task hands to a service, such as a container engine, cannot be found without
//!   a teardown. With one, it goes on for a moment after its tree was killed, and may finish then.
//! - A process that keeps changing its PID is caught by repeated tries; if they all miss, its lock
//!   or its cgroup makes the fence fail rather than lie.
//! - Starting syncs nothing. After a power cut, an attempt that began in the last few seconds may
//!   have left no trace, and then reads as never started.
//! - If both the supervisor and the fork server are killed, and the task ends before a fence comes,
//!   its exit code is lost, and so is what it left in the pipe.
//! - A task that may trace its supervisor can find pieces of earlier launches in its memory, though no
//!   secret. Such a task can also trace the tasks that run beside it.
//! - A supervisor that an earlier worker started cannot announce output, so its log is polled.
//! - A task that reads from its own stdout or stderr waits there, or takes output from the log.
//! - A fence that finds the disk full drops what is in the pipe, and the ending stands.
//! - The reserve frees one inode. On a disk with no more, an attempt that cannot record its abort
//!   has vanished, unless its exit was on record before a leftover process's output failed.
//! - [`DataDir::has_room`] sees a per-user quota only if it keeps the reserve from being restored.
//! - A fence believes the folder. Run it as the worker's user unless that user is trusted. A folder
//!   that is deleted from an intact data directory reads as never started.

mod artifacts;
mod background;
mod cgroup;
mod channel;
mod checkpoint;
mod data_dir;
mod ending;
mod error;
mod files;
mod folder;
mod fork_server;
mod hold;
mod inheritance;
mod lifetime;
mod limits;
mod log;
mod orphans;
mod process;
mod process_table;
mod record;
pub mod remote;
mod sandbox;
mod savepoint;
mod signals;
mod spawn;
mod start;
mod supervise;
mod teardown;
mod trash;
mod tree;
mod user;

pub use artifacts::Artifacts;
pub use channel::{News, SUMMARY_LOG_BYTES, Summary, Supervisor};
pub use data_dir::{DataDir, random_id};
pub use ending::{Ending, Exit, MAX_OUTPUTS_BYTES, Status};
pub use error::Error;
pub use folder::Folder;
pub use fork_server::ForkServer;
pub use limits::{Controller, Limited, LimitsCgroup};
pub use log::LogPiece;
pub use savepoint::{SavepointOrder, SavepointSignal, Signalled, TakenSavepoint};
pub use start::Launch;
pub use teardown::Teardown;
pub use trash::Trash;
pub use user::User;
