//! The flags of `remora alerts`.

use clap::{Args, Subcommand};
use remora_core::Timestamp;
use remora_core::alert::Event;
use remora_core::schedule::parse_time;
use remora_core::zone::Tz;

use super::{Common, values};

#[derive(Args)]
pub struct Alerts {
    #[command(subcommand)]
    pub action: Option<AlertsAction>,
    /// Only this workflow's
    #[arg(long)]
    pub workflow: Option<String>,
    /// Only those of this event, such as failed
    #[arg(long, value_parser = values::word::<Event>)]
    pub event: Option<Event>,
    /// Only those that are waiting, failing or given up
    #[arg(long)]
    pub unsent: bool,
    /// Only those that went in one message with this alert as its first
    #[arg(long, value_name = "ID")]
    pub sent_with: Option<i64>,
    #[arg(long, default_value_t = 50)]
    pub limit: u32,
    /// The namespace [default: the token's, or else `default`; for lists, all]
    #[arg(long, global = true)]
    pub namespace: Option<String>,
    #[command(flatten)]
    pub common: Common,
}

#[derive(Subcommand)]
pub enum AlertsAction {
    /// Send a test to a connection now, and say whether it was accepted
    Test { connection: String },
    /// Send no alerts for a while: those of a namespace, unless a flag says otherwise
    Silence(NewSilence),
    /// List the silences that are in force or still to come
    Silences,
    /// End a silence now
    Unsilence { silence: i64 },
    /// Try the alerts that were given up again
    Resend(GivenUp),
    /// Take the alerts that were given up off the overview
    Dismiss(GivenUp),
    /// List who is told by `kind: namespace` and `kind: cluster`
    Routes,
}

#[derive(Args)]
pub struct NewSilence {
    /// How long, such as 2h. At most 30d
    #[arg(long = "for", value_name = "DURATION")]
    pub duration: String,
    /// When it starts, in UTC unless the time has an offset [default: now]
    #[arg(long, value_name = "TIME", value_parser = time)]
    pub from: Option<Timestamp>,
    /// Why, for those who wonder at the quiet
    #[arg(long)]
    pub reason: String,
    /// Only this workflow's
    #[arg(long, group = "scope")]
    pub workflow: Option<String>,
    /// The cluster's own alerts about this worker
    #[arg(long, group = "scope")]
    pub worker: Option<String>,
    /// Those of every namespace, and the cluster's own
    #[arg(long, group = "scope")]
    pub cluster: bool,
}

#[derive(Args)]
pub struct GivenUp {
    /// Only those to this connection
    #[arg(long)]
    pub connection: Option<String>,
}

fn time(text: &str) -> Result<Timestamp, String> {
    parse_time(text, Tz::UTC).map_err(|error| error.to_string())
}
