//! The flags of `connection`, `var`, `secret`, `pool` and `calendar`.

use std::path::PathBuf;

use chrono::NaiveDate;
use clap::{Args, Subcommand};

use super::Common;

#[derive(Args)]
pub struct Resources<Action: Subcommand> {
    #[command(subcommand)]
    pub action: Action,
    /// The namespace [default: the token's, or else `default`; for list, all]
    #[arg(long, global = true)]
    pub namespace: Option<String>,
    #[command(flatten)]
    pub common: Common,
}

#[derive(Subcommand)]
pub enum ReadAction {
    /// List them, with what uses each
    List,
    /// Show one, with its revision and all that uses it
    Show { name: String },
}

#[derive(Subcommand)]
pub enum ConnectionAction {
    #[command(flatten)]
    Read(ReadAction),
    /// Store a connection's document, such as one that `show` has printed
    Set(SetDocument),
    /// Have workers try a connection, or send a message through one for alerts
    Test(TestFromWorkers),
    /// Delete a connection that nothing uses
    Delete(Named),
}

#[derive(Subcommand)]
pub enum VarAction {
    #[command(flatten)]
    Read(ReadAction),
    /// Give a variable a value, for the runs that are made from now on
    Set {
        #[command(flatten)]
        named: Named,
        #[arg(allow_negative_numbers = true)]
        value: String,
    },
    /// Check a variable, and try the connections that read it
    Test(TestFromWorkers),
    /// Delete a variable that nothing uses
    Delete(ForcedDeletion),
}

#[derive(Subcommand)]
pub enum SecretAction {
    #[command(flatten)]
    Read(ReadAction),
    /// Store the value on stdin. It cannot be shown again
    Set(Named),
    /// Check that a master can read a secret, and try the connections that have it
    Test(TestFromWorkers),
    /// Delete a secret that nothing uses
    Delete(ForcedDeletion),
}

#[derive(Subcommand)]
pub enum PoolAction {
    #[command(flatten)]
    Read(ReadAction),
    /// Make a pool, or give it another number of slots
    Set {
        #[command(flatten)]
        named: Named,
        slots: u32,
    },
    /// Check that no lost host keeps a pool's slots
    Test { name: String },
    /// Delete a pool that nothing uses
    Delete(Named),
}

#[derive(Subcommand)]
pub enum CalendarAction {
    #[command(flatten)]
    Read(ReadAction),
    /// Store a calendar's document, such as one that `show` has printed
    Set(SetDocument),
    /// Check that a calendar reaches far enough
    Test {
        name: String,
        /// Also say whether this date is worked
        #[arg(long)]
        date: Option<NaiveDate>,
    },
    /// Delete a calendar that nothing uses
    Delete(Named),
}

#[derive(Args)]
pub struct Named {
    pub name: String,
    /// Refuse if somebody has changed it since `show` printed this revision
    #[arg(long, value_name = "REVISION")]
    pub if_revision: Option<String>,
}

#[derive(Args)]
pub struct SetDocument {
    pub name: String,
    /// The file, or - for stdin. To replace what is stored, it needs the `# revision:` line from `show`
    pub file: PathBuf,
    /// Replace what is stored, whoever has changed it
    #[arg(long)]
    pub overwrite: bool,
}

#[derive(Args)]
pub struct TestFromWorkers {
    pub name: String,
    /// Try it from this worker alone
    #[arg(long, value_name = "NAME")]
    pub worker: Option<String>,
}

#[derive(Args)]
pub struct ForcedDeletion {
    #[command(flatten)]
    pub named: Named,
    /// Delete it even if it is in use. The tasks that need it then fail
    #[arg(long)]
    pub force: bool,
}
