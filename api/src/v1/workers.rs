//! Listing workers, and what an operator can do about one.

use remora_store::StrandedAttempt;

use crate::prelude::*;

pub async fn list_workers(api: Reader, page: Paged) -> Listing<WorkerSummary> {
    Ok(Paging::of(page)?
        .page_of_all(api.store.workers().list().await?, |worker| worker.name.clone()))
}

pub async fn drain(api: Administrator, Path(name): Path<String>) -> Reply<WorkerSummary> {
    api.store.workers().set_drained(&name, true, &api.caller.name).await?;
    changed(&api, &name).await
}

pub async fn undrain(api: Administrator, Path(name): Path<String>) -> Reply<WorkerSummary> {
    api.store.workers().set_drained(&name, false, &api.caller.name).await?;
    changed(&api, &name).await
}

pub async fn declare_dead(api: Administrator, Path(name): Path<String>) -> Reply<DeclaredDead> {
    declare_dead_if(&api, &name, |_| true).await
}

/// `is_covered` says whether the caller has vouched for exactly these attempts.
pub async fn declare_dead_if(
    api: &Authorized,
    name: &str,
    is_covered: impl Fn(&[StrandedAttempt]) -> bool,
) -> Reply<DeclaredDead> {
    let released = api.store.workers().declare_dead(name, &api.caller.name, is_covered).await?;
    let Json(worker) = changed(api, name).await?;
    if released == 0 && !worker.is_gone() {
        return Err(Error::conflict(format!("worker {name} is alive, and connected")));
    }
    tracing::warn!("{} declared worker {name} dead", api.caller.name);
    Ok(Json(DeclaredDead { worker, released }))
}

pub async fn remove_worker(api: Administrator, Path(name): Path<String>) -> Result<NoContent> {
    let was_listed = api.store.workers().remove(&name, &api.caller.name).await?;
    if was_listed { Ok(NoContent) } else { Err(unknown(&name)) }
}

async fn changed(api: &Api, name: &str) -> Reply<WorkerSummary> {
    api.master.look_again();
    summary(api, name).await.map(Json)
}

pub async fn summary(api: &Api, name: &str) -> Result<WorkerSummary> {
    let worker = api.store.workers().list().await?.into_iter().find(|worker| worker.name == name);
    worker.ok_or_else(|| unknown(name))
}

fn unknown(name: &str) -> Error {
    Error::not_found(format!("there is no worker {name}; `remora workers` lists them"))
}
