//! The `version` and `params` of a retry, a restart or a resume, and what the reply says of them.

use std::collections::BTreeSet;
use std::sync::Arc;

use remora_core::run::{self, Amendment};
use remora_core::workflow::Params;
use remora_store::Version;

use crate::prelude::*;

/// Looks up the version that a command names.
pub async fn read(
    api: &Authorized,
    run: &RunSummary,
    version: Option<VersionChoice>,
    params: Params,
) -> Result<Amendment> {
    let (chosen, follows_latest) = match version {
        None => (None, false),
        Some(VersionChoice::Latest) => (Some(find(api, run, None).await?), true),
        Some(VersionChoice::Number(number)) => (Some(find(api, run, Some(number)).await?), false),
    };
    if let Some(chosen) = chosen.as_ref().filter(|_| !follows_latest) {
        super::gates::check_move(api, run, chosen).await?;
    }
    let version = chosen.map(|it| it.for_amendment());
    Ok(Amendment { version, params, follows_latest, takes_current_vars: false })
}

/// Adds the changes in `files`, of which `core` knows nothing.
pub async fn describe(
    api: &Authorized,
    run: &RunSummary,
    amended: Option<Box<run::Amended>>,
) -> Result<Option<Amended>> {
    let Some(amended) = amended else { return Ok(None) };
    let run::Amended { from_version, version, kept, added, removed, changed, params, vars } =
        *amended;
    let (old, new) =
        (find(api, run, Some(from_version)).await?, find(api, run, Some(version)).await?);
    let [before, after] = [&old, &new].map(|it| BTreeSet::from_iter(&it.files));
    let files: BTreeSet<_> = before.symmetric_difference(&after).map(|it| &it.path).collect();
    let defined_otherwise = BTreeSet::from_iter(changed);
    let is_changed = |name: &&String| {
        let task = new.workflow.task(name);
        defined_otherwise.contains(*name)
            || task.is_some_and(|task| files.iter().any(|path| task.mentions_file(path)))
    };
    // A restart keeps nothing, and names the changed tasks all the same.
    let changed = match kept.is_empty() {
        true => defined_otherwise.iter().cloned().collect(),
        false => kept.iter().filter(is_changed).cloned().collect(),
    };
    let files = files.into_iter().cloned().collect();
    Ok(Some(Amended { from_version, version, kept, added, removed, changed, params, vars, files }))
}

async fn find(api: &Authorized, run: &RunSummary, number: Option<i32>) -> Result<Arc<Version>> {
    let name = run.workflow.as_str().into();
    api.store.versions().get(&name, number).await?.ok_or_else(|| {
        Error::not_found(format!("{name} has no version {}", number.unwrap_or_default()))
    })
}
