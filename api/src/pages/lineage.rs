//! What a workflow needs, and what needs it.

use askama::Template;

use super::frame::Frame;
use super::workflow::next_ticks;
use super::{Page, render, show, to};
use crate::prelude::*;
use crate::v1::workflows;

#[derive(Template)]
#[template(path = "workflow/lineage.html")]
struct LineagePage {
    frame: Frame,
    workflow: WorkflowSummary,
    lists: [(&'static str, Vec<Dependency>); 2],
    out_of_reach: usize,
    is_cut_short: bool,
}

pub async fn lineage(api: Reader, frame: Frame, Path(name): Path<WorkflowName>) -> Page {
    let workflow = workflows::summary(&api, &name).await?;
    let Lineage { needs, needed_by, out_of_reach, is_cut_short, .. } =
        api.store.workflows().lineage(&name, api.reach()).await?;
    let lists = [("What it needs", needs), ("What needs it", needed_by)];
    render(LineagePage { frame, workflow, lists, out_of_reach, is_cut_short })
}
