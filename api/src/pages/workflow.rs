//! One workflow: its ticks.

use std::iter::successors;

use askama::Template;
use remora_core::Timestamp;

use super::frame::Frame;
use super::lists::query;
use super::{Page, render, show, to};
use crate::prelude::*;
use crate::v1::workflows;

const NEXT_TICKS: usize = 4;

#[derive(Template)]
#[template(path = "workflow/ticks.html")]
struct Ticks {
    frame: Frame,
    workflow: WorkflowSummary,
    page: remora_api_types::Page<remora_api_types::Ticks>,
}

pub async fn ticks(api: Reader, frame: Frame, name: Path<WorkflowName>) -> Page {
    let workflow = workflows::summary(&api, &name.0).await?;
    let Json(page) = workflows::list_ticks(api, name, query(&frame, &[])?).await?;
    render(Ticks { frame, workflow, page })
}

/// The next ticks that will make a run.
pub(super) fn next_ticks(workflow: &WorkflowSummary) -> Vec<Timestamp> {
    let Some(schedule) = &workflow.schedule else { return Vec::new() };
    let ticks = successors(workflow.next_tick, |&tick| schedule.next_after(tick)).take(1000);
    let ticks = ticks.take_while(|&tick| !schedule.is_undecided(tick));
    ticks.filter(|&tick| !schedule.excludes(tick)).take(NEXT_TICKS).collect()
}
