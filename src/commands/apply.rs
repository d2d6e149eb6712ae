//! `remora validate` and `remora apply`.

use std::collections::{BTreeMap, BTreeSet};
use std::io::Read;
use std::path::PathBuf;
use std::time::Duration;

use remora_api_types::{self as types, Applied, operations};
use remora_core::word;
use remora_core::workflow::{Parsed, Problem, Severity};
use remora_plugin_sdk::host::Plugins;

use crate::client::{self, Client};
use crate::failure::{Result, cannot_at};
use crate::sources::Sources;
use crate::{cli, plugins, show};

const UPLOAD_TIMEOUT: Duration = Duration::from_secs(60 * 60);

pub async fn validate(args: cli::Validate) -> Result<()> {
    let plugins = plugins::load(&args.plugins.dirs).await?;
    if args.json {
        let sources = read_offline(&args.paths, &plugins)?;
        show::json(&show::problems::located(&sources.files, problems(&sources)));
        return refuse_errors(&sources);
    }
    let sources = checked(&args.paths, &plugins)?;
    for (file, parsed) in sources.files.iter().zip(&sources.parsed) {
        let documents = show::count(parsed.documents.len(), "document");
        show::line(format!("{}: valid ({documents})", file.path));
    }
    Ok(())
}

pub async fn apply(args: cli::Apply) -> Result<()> {
    let client = Client::to(&args.common.target);
    let mut sources = Sources::read(&args.paths, Vec::new())?;
    // The cause may be a plugin that only workers have, or a zone that only newer rules have.
    // With no master, the errors stand.
    if refuse_errors(&sources).is_err()
        && let Ok(client) = &client
        && let Ok(registered) = client.list(operations::list_plugins(), None).await
    {
        _ = super::zones::adopt(client).await;
        sources = Sources::read(&args.paths, registered)?;
    }
    let mut sources = shown(sources)?;
    crate::git::mark(&mut sources.files);
    let cli::Apply { namespace, prune, dry_run, .. } = args;
    let options = types::Apply { namespace, prune, dry_run, ..Default::default() };
    let applied = send(&client?, sources, options).await?;
    show::data(args.common.json, &applied, |applied| describe(applied));
    for warning in BTreeSet::from_iter(applied.iter().filter_map(|it| it.warning.as_ref())) {
        show::aside(format!("warning: {warning}"));
    }
    if dry_run {
        show::aside("that was a dry run: nothing has changed");
    }
    Ok(())
}

/// Reads workflow files, shows their problems, and refuses them if any is an error.
pub fn checked(paths: &[PathBuf], plugins: &Plugins) -> Result<Sources> {
    shown(read_offline(paths, plugins)?)
}

/// Only a master can tell a mistyped schedule from a stored one that has run out, so this warns.
fn read_offline(paths: &[PathBuf], plugins: &Plugins) -> Result<Sources> {
    let mut sources = Sources::read(paths, plugins::schemas(plugins))?;
    for file in sources.parsed.iter_mut().filter(|file| !file.has_errors()) {
        let expired = file.expired(chrono::Utc::now()).into_iter();
        let warning = |(_, problem)| Problem { severity: Severity::Warning, ..problem };
        file.problems.extend(Vec::from_iter(expired.map(warning)));
    }
    Ok(sources)
}

/// Shows the problems of workflow files, and refuses them if any is an error.
pub fn shown(sources: Sources) -> Result<Sources> {
    show::problems::report(&sources.files, problems(&sources));
    refuse_errors(&sources)?;
    Ok(sources)
}

fn problems(sources: &Sources) -> impl Iterator<Item = &[Problem]> {
    sources.parsed.iter().map(|parsed| &parsed.problems[..])
}

fn refuse_errors(sources: &Sources) -> Result<()> {
    match sources.parsed.iter().filter(|parsed| Parsed::has_errors(parsed)).count() {
        0 => Ok(()),
        broken => refuse!("found errors in {}", show::count(broken, "file")),
    }
}

pub async fn send(
    client: &Client,
    sources: Sources,
    options: types::Apply,
) -> Result<Vec<Applied>> {
    let mut request = types::Apply { sources: sources.files, ..options };
    let apply = operations::apply(&request);
    let post = || client.call(&apply, Ok);
    let mut answer = post().await?;
    let missing = answer.failure().missing_files;
    for (digest, path) in sources.contents.iter().filter(|(digest, _)| missing.contains(digest)) {
        let upload = |builder: reqwest::RequestBuilder| {
            let file = std::fs::File::open(path).map_err(cannot_at("read", path))?;
            Ok(builder.timeout(UPLOAD_TIMEOUT).body(tokio::fs::File::from_std(file)))
        };
        client.call(&operations::store_file(digest), upload).await?.accepted()?;
    }
    if !missing.is_empty() {
        answer = post().await?;
    }
    show::problems::report(&request.sources, answer.failure().problems.iter().map(Vec::as_slice));
    let applied: Vec<Applied> = client::json(answer)?;
    request.texts = changed_texts(&applied, &sources.contents);
    if request.texts.is_empty() {
        Ok(applied)
    } else {
        client.send(operations::apply(&request)).await
    }
}

/// The new texts of the files that a dry run has found changed, for a second one to show their lines.
fn changed_texts(
    applied: &[Applied],
    contents: &BTreeMap<String, PathBuf>,
) -> BTreeMap<String, String> {
    let text = |file: &types::File| {
        let (opened, mut bytes) =
            (std::fs::File::open(contents.get(&file.digest)?).ok()?, Vec::new());
        opened.take(types::DIFFED_LIMIT_BYTES as u64 + 1).read_to_end(&mut bytes).ok()?;
        Some((file.digest.clone(), types::diffable_text(bytes)?))
    };
    let changed = applied.iter().flat_map(|it| &it.changed_files).filter_map(|it| it.new.as_ref());
    changed.filter_map(text).take(types::DIFFED_FILES_LIMIT).collect()
}

pub fn describe(applied: &[Applied]) -> String {
    let lines = applied.iter().map(|applied| {
        let Applied { kind, name, change, version, .. } = applied;
        let version = version.map(|version| format!(", version {version}")).unwrap_or_default();
        let next = match applied.next_tick {
            Some(tick) => format!(", next tick {}", show::time(tick)),
            None if applied.is_disabled => ", disabled".to_owned(),
            None if applied.has_schedule => ", no tick left".to_owned(),
            None => String::new(),
        };
        let dropped = (applied.dropped_ticks > 0).then(|| {
            let ticks = show::count(applied.dropped_ticks, "held tick");
            format!("; {ticks} of the old schedule will not run")
        });
        let forgotten = applied.forgotten_until.map(show::time).map(|until| {
            format!("; the ticks up to {until} are older than the kept runs, so only a backfill runs them")
        });
        let [dropped, forgotten] = [dropped, forgotten].map(Option::unwrap_or_default);
        let until_set = |what, names: &[String]| match names {
            [] => String::new(),
            names => format!("; it cannot run until you set the {what} {}", names.join(", and ")),
        };
        let webhook = applied.missing_webhook_secret.as_ref().map(|name| {
            format!("; its webhook refuses every delivery until you set the secret {name}")
        });
        let missing = until_set("secret", &applied.missing_secrets)
            + &until_set("variable", &applied.missing_variables)
 + webhook.as_deref().unwrap_or_default();
        if *change == types::Change::Skipped {
            return format!("{kind} for the namespace {name}: skipped");
        }
        let renamed = applied.renamed_from.as_ref().map(|old| format!(", renamed from {old}"));
        let renamed = renamed.or(applied.unknown_old_name.as_ref().map(|old| {
            format!(" with no history, since there is no workflow {old} for `renamed_from`")
        }));
        let note = applied.note.as_ref().map(|note| format!("; {note}")).unwrap_or_default();
        let diff = applied.diff.iter().flat_map(|diff| diff.lines());
        let diff: String = diff.map(|line| format!("\n    {}", show::printable(line))).collect();
        let (change, renamed) = (word(change), renamed.unwrap_or_default());
        format!(
            "{kind} {name}: {change}{renamed}{version}{next}{dropped}{forgotten}{missing}{note}{diff}"
        )
    });
    lines.collect::<Vec<_>>().join("\n")
}
