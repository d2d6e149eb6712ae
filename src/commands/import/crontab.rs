//! `remora import crontab`.

use remora_core::workflow::Catalog;
use remora_import::crontab;

use super::{output, read};
use crate::cli::import::crontab::{Flags, Format};
use crate::failure::{Result, cannot_at};

pub fn import(flags: Flags, catalog: &Catalog) -> Result<()> {
    let Flags { file, format, timezone, target } = flags;
    let is_systems =
        file.ends_with("etc/crontab") || file.parent().is_some_and(|it| it.ends_with("cron.d"));
    let format = match format {
        Some(Format::User) => Some(crontab::Format::User),
        Some(Format::System) => Some(crontab::Format::System),
        None => is_systems.then_some(crontab::Format::System),
    };
    let import = crontab::import(&read(&file)?, &crontab::Options { format, timezone }, catalog);
    output::write(&import.map_err(cannot_at("import", &file))?, &target)
}
