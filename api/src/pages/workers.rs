//! The list of workers, and the tasks on one of them.

use std::collections::BTreeMap;

use askama::Template;

use super::frame::Frame;
use super::holders::{HOLDERS_PER_PAGE, Holders, skipped};
use super::lists::query;
use super::{Page, render, show, to};
use crate::prelude::{Page as Items, *};
use crate::v1::workers;

#[derive(Template)]
#[template(path = "workers.html")]
struct Workers {
    frame: Frame,
    page: Items<WorkerSummary>,
    holders: BTreeMap<String, Holders>,
    /// The worker whose Declare dead has led here, if nothing waits for its host any more.
    declared: Option<String>,
}

pub async fn list(api: Reader, frame: Frame) -> Page {
    let Json(page) = workers::list_workers(api.clone(), query(&frame, &[])?).await?;
    let mut tasks = api.store.workers().slot_holders(api.reach()).await?;
    tasks.retain(|name, _| page.items.iter().any(|worker| worker.name == *name));
    let holders = Holders::of_each(&api, tasks).await?;
    let declared = match frame.given("declared") {
        Some(name) => workers::summary(&api, &name).await.ok(),
        None => None,
    };
    let declared = declared.filter(|it| it.stranded == 0).map(|it| it.name);
    render(Workers { frame, page, holders, declared })
}

#[derive(Template)]
#[template(path = "worker_tasks.html")]
struct Tasks {
    frame: Frame,
    name: String,
    holders: Vec<SlotHolder>,
    skip: usize,
}

pub async fn tasks(api: Reader, frame: Frame, Path(name): Path<String>) -> Page {
    workers::summary(&api, &name).await?;
    let tasks = api.store.workers().slot_holders(api.reach()).await?.remove(&name);
    let holders = api.store.resources().slot_holders(&tasks.unwrap_or_default()).await?;
    render(Tasks { skip: skipped(&frame, holders.len()), frame, name, holders })
}
