//! The audit trail's page.

use askama::Template;
use remora_core::text::Text;

use super::frame::Frame;
use super::lists::query;
use super::{Page, render, to};
use crate::prelude::{Page as Items, *};
use crate::v1::audit::list_audit;

#[derive(Template)]
#[template(path = "audit.html")]
struct Audit {
    frame: Frame,
    page: Items<AuditEntry>,
    /// What is wrong with the filters. It is shown beside them, so that they can be mended.
    mistake: Option<Text>,
}

pub async fn audit(api: Reader, frame: Frame) -> (StatusCode, Page) {
    let filters = query(&frame, &["workflow", "run", "by", "kind"]);
    match async { list_audit(api, filters?).await }.await {
        Ok(Json(page)) => (StatusCode::OK, render(Audit { frame, page, mistake: None })),
        Err(Error { status, failure }) if status.is_client_error() => {
            let page = Items { items: Vec::new(), next_cursor: None };
            (status, render(Audit { frame, page, mistake: Some(failure.message) }))
        }
        Err(error) => (error.status, Err(error)),
    }
}
