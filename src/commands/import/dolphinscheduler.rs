//! `remora import dolphinscheduler`.

use remora_core::workflow::Catalog;
use remora_import::dolphinscheduler::{self, Export};

use super::{output, read};
use crate::cli::import::dolphinscheduler::Flags;
use crate::failure::{Result, cannot, cannot_at};

pub fn import(flags: Flags, catalog: &Catalog) -> Result<()> {
    let Flags { files, params, timezone, target } = flags;
    let exports =
        files.iter().map(|file| Export::read(&read(file)?).map_err(cannot_at("import", file)));
    let exports = exports.collect::<Result<Vec<_>>>()?;
    let (params, now) = (params.into_iter().collect(), chrono::Utc::now());
    let options = dolphinscheduler::Options { params, timezone, now };
    let import = dolphinscheduler::import(&exports, &options, catalog);
    output::write(&import.map_err(cannot("import"))?, &target)
}
