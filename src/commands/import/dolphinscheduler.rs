//! `remora import dolphinscheduler`.

use remora_core::workflow::Catalog;
use remora_import::Report;
use remora_import::dolphinscheduler::live::{self, Fault};
use remora_import::dolphinscheduler::{self, Export, Options};
use serde::Serialize;

use super::refresh::{Changes, read_ledger, refresh};
use super::rest::{self, Rest};
use super::staging::Staging;
use super::{output, read};
use crate::cli::import::Target;
use crate::cli::import::dolphinscheduler::{Flags, Live};
use crate::failure::{Failure, Result, cannot, cannot_at};
use crate::show;

pub fn import(flags: Flags, catalog: &Catalog) -> Result<()> {
    let Flags { files, live, params, timezone, release, target } = flags;
    let (params, now) = (params.into_iter().collect(), chrono::Utc::now());
    let options = Options { params, timezone, release, now };
    if let Some(url) = &live.url {
        return import_live(url, &live, &options, &target, catalog);
    }
    let exports =
        files.iter().map(|file| Export::read(&read(file)?).map_err(cannot_at("import", file)));
    let import = dolphinscheduler::import(exports.collect::<Result<Vec<_>>>()?, &options, catalog);
    output::write(&import.map_err(cannot("import"))?, &target)
}

#[derive(Serialize)]
struct Outcome<'a> {
    #[serde(flatten)]
    report: &'a Report,
    changes: Changes,
}

fn import_live(
    url: &str,
    flags: &Live,
    options: &Options,
    target: &Target,
    catalog: &Catalog,
) -> Result<()> {
    let (url, token) = (rest::address(url)?, rest::token(flags.token_file.as_deref())?);
    let (staging, out) = (Staging::new(&target.out)?, &target.out);
    let mut ledger = read_ledger(out)?;
    let is_first = ledger.digests.is_empty();
    let server = Rest::new(url.clone(), token, flags.tls_ca.as_deref(), &staging)?;
    let imported = live::import(&server, &flags.projects, &mut ledger, options, catalog);
    drop(server);
    let message = |why| format!("cannot import from {url}: {why}\nNothing was written.");
    let (import, warnings) = imported.map_err(|fault| match fault {
        Fault::Away(why) => Failure::Unreachable(message(why)),
        Fault::Lasting(why) => Failure::Refused(message(why)),
    })?;
    let changes = refresh(&import, ledger, out, staging, flags.dry_run)?;

    show::data(target.json, &Outcome { report: &import.report, changes }, |outcome| {
        let changes = if is_first { String::new() } else { outcome.changes.describe() };
        let (report, steps) = (out.join(Report::FILES[0]), out.join(live::STEPS_FILE));
        let next = match flags.dry_run {
            true => "That was a dry run: nothing was written.".to_owned(),
            false => format!("Read {}, and then follow {}.", report.display(), steps.display()),
        };
        output::printable(&format!("{}\n{changes}{next}", outcome.report.summary()))
    });
    warnings.iter().for_each(|it| show::aside(format!("warning: {}", show::printable(it))));
    Ok(())
}
