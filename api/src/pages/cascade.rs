//! A cascade: its runs in order, and what each waits for.

use askama::Template;

use super::frame::Frame;
use super::{Page, render, show, to};
use crate::prelude::*;
use crate::v1::cascades;

const ROWS: usize = 200;

#[derive(Template)]
#[template(path = "cascade.html")]
struct CascadePage {
    frame: Frame,
    cascade: CascadeSummary,
    skip: usize,
}

pub async fn cascade(api: Reader, frame: Frame, id: Path<CascadeId>) -> Page {
    let Json(cascade) = cascades::get_cascade(api, id).await?;
    let skip = frame.parameter("skip").parse().ok().filter(|skip| *skip < cascade.runs.len());
    render(CascadePage { frame, cascade, skip: skip.unwrap_or(0) })
}

impl CascadePage {
    fn is_open(&self) -> bool {
        matches!(self.cascade.state, CascadeState::Running | CascadeState::Blocked)
    }

    fn done(&self) -> usize {
        self.cascade.runs.iter().filter(|step| step.is_done()).count()
    }
}
