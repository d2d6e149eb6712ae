//! A whole log, as a file.

use axum::Extension;
use axum::body::Body;
use axum::http::header;
use axum::response::IntoResponse;
use futures_util::stream::{self, StreamExt};

use crate::prelude::*;
use crate::v1::logs::get_log;

/// For a running task, the file ends with what has been written so far.
pub async fn download(
    api: Reader,
    Extension(credential): Extension<Credential>,
    Path((run, task)): Path<(RunId, String)>,
    Query(query): Query<LogQuery>,
) -> Result<impl IntoResponse> {
    let first = get_log(api.clone(), Path((run, task.clone())), Query(query)).await?;
    let attempt = first.position.attempt;
    let file = urlencoding::encode(&format!("run-{run}-{task}-{attempt}.log")).into_owned();
    let rest = stream::try_unfold(first.position, move |position| {
        let (api, credential, task) = (api.clone(), credential.clone(), task.clone());
        async move {
            if position.complete || attempt == 0 {
                return Ok(None);
            }
            let api = api.refreshed(&credential).await?;
            let query = LogQuery { attempt: Some(attempt), from: position.next };
            let page = get_log(Reader(api), Path((run, task)), Query(query)).await?;
            Ok((!page.text.is_empty()).then_some((page.text, page.position)))
        }
    });
    let pages = stream::iter([Ok(first.text)])
        .chain(rest)
        .map(|page| page.map_err(|Error { failure, .. }| failure.message.to_string()));
    let headers = [
        (header::CONTENT_TYPE, "text/plain; charset=utf-8".to_owned()),
        (header::CONTENT_DISPOSITION, format!("attachment; filename*=UTF-8''{file}")),
    ];
    Ok((headers, Body::from_stream(pages)))
}
