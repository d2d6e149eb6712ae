//! `remora workers`.

use remora_api_types::{DeclaredDead, WorkerSummary, operations};
use remora_core::word;

use crate::cli::{ShowOr, WorkerAction};
use crate::failure::Result;
use crate::show::{count, tables};

pub async fn workers(ShowOr { action, common }: ShowOr<WorkerAction>) -> Result<()> {
    match action {
        None => common.list(operations::list_workers(), None, tables::WORKERS).await,
        Some(WorkerAction::Drain { name }) => common.send(operations::drain(&name), drained).await,
        Some(WorkerAction::Undrain { name }) => {
            let undrained = |it: &WorkerSummary| {
                format!("undrained worker {name}, which is {}", word(&it.state))
            };
            common.send(operations::undrain(&name), undrained).await
        }
        Some(WorkerAction::DeclareDead { name }) => {
            common.send(operations::declare_dead(&name), declared).await
        }
        Some(WorkerAction::Remove { name }) => {
            common
                .send(operations::remove_worker(&name), |()| format!("removed worker {name}"))
                .await
        }
    }
}

fn drained(worker: &WorkerSummary) -> String {
    let rest = match worker.is_gone() {
        true => " when it comes back".to_owned(),
        false => format!(", and still runs {}", count(worker.running, "task")),
    };
    format!("drained worker {}: it gets no new tasks{rest}", worker.name)
}

fn declared(DeclaredDead { worker, released }: &DeclaredDead) -> String {
    let which = if worker.is_gone() { "worker" } else { "the earlier worker" };
    format!("declared {which} {} dead, and released {}", worker.name, count(released, "task"))
}
