//! Applying workflow files, and uploading the files that they name.

use std::collections::{BTreeMap, BTreeSet};
use std::io::SeekFrom;
use std::path::{Component, Path as FilePath};
use std::time::{Duration, Instant};

use axum::Extension;
use remora_core::access::Permission;
use remora_core::alert::RoutesKind;
use remora_core::variable::values_for;
use remora_core::workflow::{
    Catalog, Document, Includes, Parsed, Source, Stored, Workflow, check_together, parse_with,
};
use remora_store::{Draft, Origin};
use sha2::{Digest, Sha256};
use tokio::io::{AsyncReadExt, AsyncSeekExt, AsyncWriteExt};
use tokio::task::block_in_place;

use crate::extract::Upload;
use crate::prelude::*;

const CHUNK_BYTES: u64 = 1 << 20;
const CHECK_TOKEN_EVERY: Duration = Duration::from_secs(1);

/// Asks for missing files only when all else is in order, so a bad workflow stores nothing.
pub async fn apply(api: Operator, Body(request): Body<Apply>) -> Reply<Vec<Applied>> {
    let Apply { namespace, sources, prune, dry_run, texts: changed_texts, only_task } = request;
    let namespace = api.chosen_namespace(namespace)?;
    let source = |file: &SourceFile| Source { path: file.path.clone(), text: file.text.clone() };
    let texts = Vec::from_iter(sources.iter().map(source));
    let includes = Vec::from_iter(sources.iter().map(|it| Includes::from(it.includes.clone())));

    let catalog = Catalog::clone(&api.catalog).with_plugins(api.store.plugins().list().await?);
    let read = |(text, includes)| parse_with(text, includes, &catalog);
    let mut parsed: Vec<_> = block_in_place(|| texts.iter().zip(&includes).map(read).collect());
    for (file, SourceFile { icalendars, .. }) in parsed.iter_mut().zip(&sources) {
        let sent = |path: &str| icalendars.get(path).map(|text| text.clone().into_bytes());
        let lack = || "the request's `icalendars` lack it".to_owned();
        block_in_place(|| file.read_calendar_files(|path| sent(path).ok_or_else(lack)));
    }
    if let Some(only_task) = only_task {
        if !api.master.serves_one_run() {
            return Err(Error::invalid("`only_task` is for `remora run` alone"));
        }
        only_task.narrow(&mut parsed).map_err(Error::invalid)?;
    }
    let stored = stored(&api, &namespace, &parsed, prune).await?;
    block_in_place(|| check_together(&mut parsed, Some(&stored), &catalog));
    for file in &mut parsed {
        refuse_expired(&api, &namespace, file).await?;
    }
    if parsed.iter().any(Parsed::has_errors) {
        for ((file, text), includes) in parsed.iter_mut().zip(&texts).zip(&includes) {
            file.problems.iter_mut().for_each(|problem| includes.locate(text, problem));
        }
        let problems = parsed.into_iter().map(|file| file.problems).collect();
        let failure =
            Failure { message: "nothing was applied".into(), problems, ..Failure::default() };
        return Err(Error { status: StatusCode::BAD_REQUEST, failure });
    }

    let (connections, pools, drafts) = Default::default();
    let mut apply = remora_store::Apply {
        namespace: &namespace,
        connections,
        pools,
        calendars: parsed.iter().flat_map(Parsed::calendars).collect(),
        alert_routes: Vec::new(),
        drafts,
        // `remora run` sets the values of the namespace that it stands in for, and those of
        // `default` must not fill their gaps.
        variables: match api.master.serves_one_run() {
            true => Default::default(),
            false => values_for(parsed.iter().flat_map(Parsed::variable_sets), &namespace),
        },
        rules: &*catalog.rules,
        prune,
        dry_run,
        by: &api.caller.name,
        caller: &api.caller,
    };
    for (((file, source), text), includes) in parsed.iter().zip(&sources).zip(&texts).zip(&includes)
    {
        for document in &file.documents {
            match document {
                Document::Connection { connection, .. } => apply.connections.push(connection),
                Document::Alerts { routes, .. } => {
                    if routes.kind == RoutesKind::Cluster && !api.caller.may(Permission::Administer)
                    {
                        let refusal =
                            "only an admin of the whole cluster may apply a `kind: cluster`";
                        return Err(Error::new(StatusCode::FORBIDDEN, refusal));
                    }
                    apply.alert_routes.push(routes);
                }
                Document::Pool { pool, .. } => apply.pools.push(pool),
                Document::Calendar { .. } | Document::Variables { .. } | Document::Library => {}
                Document::Workflow { workflow, spans } => {
                    let origin = source.git.as_ref().map_or(Origin::File, Origin::Git);
                    let (files, source) =
                        (files_of(workflow, source)?, includes.whole_text(text, spans));
                    apply.drafts.push(Draft { workflow, files, source, origin });
                }
            }
        }
    }
    if prune && apply.drafts.is_empty() {
        return Err(Error::invalid(format!(
            "the input has no workflow, so pruning would archive all in the namespace {namespace}"
        )));
    }
    if !dry_run {
        refuse_missing_files(&api, &apply).await?;
    }
    let mut applied = api.store.workflows().apply(&apply).await?;
    api.master.look_again();
    super::file_diffs::add(&api, &mut applied, &changed_texts).await?;
    applied.extend(skipped_variables(&parsed, &namespace));
    Ok(Json(applied))
}

/// An entry for each other namespace that the files have variables for.
fn skipped_variables(files: &[Parsed], namespace: &str) -> Vec<Applied> {
    let sets = files.iter().flat_map(Parsed::variable_sets);
    let others = sets.filter_map(|set| set.namespace.clone()).filter(|it| it != namespace);
    let skipped = |name| Applied {
        kind: "variables".to_owned(),
        name,
        change: Change::Skipped,
        ..Applied::default()
    };
    BTreeSet::from_iter(others).into_iter().map(skipped).collect()
}

/// What the files may refer to.
pub async fn stored(
    api: &Authorized,
    namespace: &str,
    files: &[Parsed],
    prune: bool,
) -> Result<Stored> {
    let connections = api.store.workflows().connection_types(namespace).await?;
    let without_recipients = api.store.workflows().connections_without_recipients(namespace);
    let without_recipients = without_recipients.await?.into_iter().collect();
    let own = [namespace.to_owned()];
    let pools = api.store.pools().list(Some(&own)).await?;
    let pools = pools.into_iter().map(|pool| pool.name).collect();
    let calendars = api.store.calendars().list(Some(&own)).await?;
    let calendars = calendars.into_iter().map(|it| it.calendar).collect();
    let mut workflows = BTreeMap::new();
    let links = files.iter().flat_map(Parsed::workflows).flat_map(|(workflow, _)| workflow.links());
    let mut wanted: BTreeSet<_> =
        links.map(|link| WorkflowName::within(namespace, link.name)).collect();
    while let Some(name) = wanted.pop_first() {
        let is_kept = !(prune && name.namespace == namespace);
        if is_kept
            && !workflows.contains_key(&name)
            && let Some(version) = api.store.versions().current(&name).await?
        {
            let links = version.workflow.links();
            wanted.extend(links.map(|link| WorkflowName::within(&name.namespace, link.name)));
            workflows.insert(name, version.workflow.clone());
        }
    }
    // A dependency that has been allowed stays so, whoever applies the file next.
    let linked = api.store.workflows().linked_from(namespace).await?;
    let private = workflows.iter().filter(|(name, workflow)| {
        // With no list to go by, a caller that may apply to both namespaces speaks for the owner.
        let is_callers = workflow.shared_with.is_empty()
            && api.caller.may_in(Permission::Operate, &name.namespace);
        !is_callers
            && name.namespace != namespace
            && !workflow.is_shared_with(namespace)
            && !linked.contains(name)
    });
    let private = private.map(|(name, _)| name.clone()).collect();
    Ok(Stored {
        namespace: namespace.to_owned(),
        connections,
        without_recipients,
        pools,
        calendars,
        workflows,
        private,
    })
}

async fn refuse_missing_files(api: &Authorized, apply: &remora_store::Apply<'_>) -> Result<()> {
    let files = apply.drafts.iter().flat_map(|draft| &draft.files).filter(|it| it.has_contents());
    let digests = Vec::from_iter(files.map(|file| file.digest.as_str()));
    let missing_files = api.store.files().missing(&digests, apply.namespace, &api.caller).await?;
    if missing_files.is_empty() {
        return Ok(());
    }
    let message = "upload the missing files first".into();
    let failure = Failure { message, missing_files, ..Failure::default() };
    Err(Error { status: StatusCode::CONFLICT, failure })
}

/// Refuses a new schedule that has already ended. A stored one may have ended, and its file must still
/// apply.
pub async fn refuse_expired(api: &Api, namespace: &str, file: &mut Parsed) -> Result<()> {
    if file.has_errors() {
        return Ok(());
    }
    let mut problems = Vec::new();
    for (workflow, problem) in file.expired(chrono::Utc::now()) {
        let mut stored = None;
        for name in workflow.renamed_from.iter().chain([&workflow.name]) {
            let name = WorkflowName::within(namespace, name);
            stored = api.store.versions().get(&name, None).await?.or(stored);
        }
        let old = stored.as_ref().and_then(|stored| stored.workflow.schedule.as_ref());
        if !old.zip(workflow.schedule.as_ref()).is_some_and(|(old, new)| old.is_written_like(new)) {
            problems.push(problem);
        }
    }
    file.problems.extend(problems);
    Ok(())
}

pub async fn list_plugins(api: Reader, page: Paged) -> Listing<PluginSchemas> {
    let paging = Paging::of(page)?;
    Ok(paging.page_of_all(api.store.plugins().list().await?, |plugin| plugin.name.clone()))
}

fn files_of(workflow: &Workflow, source: &SourceFile) -> Result<Vec<File>> {
    let name = &workflow.name;
    let listed = source.files.get(name).cloned().or(workflow.files.is_empty().then(Vec::new));
    let unlisted = || format!("{name} has `files`, but the request lists none for it");
    let mut files = listed.ok_or_else(|| Error::invalid(unlisted()))?;
    if files.len() > FILES_PER_WORKFLOW {
        return Err(Error::invalid(format!("{name} has more than {FILES_PER_WORKFLOW} files")));
    }
    let stays_inside = |path: &str| {
        !path.is_empty()
            && FilePath::new(path).components().all(|part| matches!(part, Component::Normal(_)))
    };
    if let Some(path) = files.iter().map(|file| &file.path).find(|path| !stays_inside(path)) {
        return Err(Error::invalid(format!("the path {path} leads out of the working directory")));
    }
    files.sort();
    files.dedup_by(|a, b| a.path == b.path);
    Ok(files)
}

/// The upload waits on disk until its digest is checked, so no chunk is stored under a false name.
pub async fn store_file(
    api: Operator,
    Extension(credential): Extension<Credential>,
    Path(digest): Path<String>,
    Upload(mut pieces): Upload,
) -> Result<NoContent> {
    let mut checked = Instant::now();
    let mut spool = tokio::fs::File::from_std(tempfile::tempfile()?);
    let (mut hash, mut size) = (Sha256::new(), 0);
    while let Some(piece) = pieces.next().await? {
        if checked.elapsed() > CHECK_TOKEN_EVERY {
            api.refreshed(&credential).await?;
            checked = Instant::now();
        }
        size += piece.len() as u64;
        hash.update(&piece);
        spool.write_all(&piece).await?;
    }
    if hex::encode(hash.finalize()) != digest {
        let message = "the contents do not match the digest: did the file change meanwhile?";
        return Err(Error::invalid(message));
    }

    spool.flush().await?;
    spool.seek(SeekFrom::Start(0)).await?;
    for start in (0..size).step_by(CHUNK_BYTES as usize) {
        let mut chunk = vec![0; CHUNK_BYTES.min(size - start) as usize];
        spool.read_exact(&mut chunk).await?;
        api.store.files().store_chunk(&digest, start, chunk).await?;
    }
    api.store.files().complete(&digest, size, &api.caller).await?;
    Ok(NoContent)
}
