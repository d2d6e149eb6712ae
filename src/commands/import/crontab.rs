//! `remora import crontab`.

use std::path::Path;

use chrono::Utc;
use remora_core::workflow::Catalog;
use remora_import::crontab;

use super::{output, read};
use crate::cli::import::crontab::{Daemon, Flags, Format};
use crate::failure::{Result, cannot_at};

pub fn import(flags: Flags, catalog: &Catalog) -> Result<()> {
    let Flags { file, format, cron, timezone, target } = flags;
    let is_installed = std::path::absolute(&file).is_ok_and(|path| {
        path == Path::new("/etc/crontab") || path.parent() == Some(Path::new("/etc/cron.d"))
    });
    let format = format.map(|format| match format {
        Format::User => crontab::Format::User,
        Format::System => crontab::Format::System,
    });
    let daemon = cron.map(|daemon| match daemon {
        Daemon::Vixie | Daemon::Cronie => crontab::Daemon::Vixie,
        Daemon::Debian => crontab::Daemon::Debian,
        Daemon::Busybox => crontab::Daemon::Busybox,
        Daemon::Supercronic => crontab::Daemon::Supercronic,
    });
    let options = crontab::Options { format, is_installed, daemon, timezone, now: Utc::now() };
    let import = crontab::import(&read(&file)?, &options, catalog);
    output::write(&import.map_err(cannot_at("import", &file))?, &target)
}
