//! Reading a log, a page at a time.

use aide::OperationOutput;
use aide::generate::GenContext;
use aide::openapi::{self, Operation};
use axum::response::{IntoResponse, Response};
use remora_core::id::AttemptId;
use remora_core::log;
use serde_json::json;

use super::runs;
use crate::prelude::*;

pub struct LogPage {
    pub position: LogPosition,
    pub text: Vec<u8>,
}

pub async fn get_log(
    api: Reader,
    Path((run, task)): Path<(RunId, String)>,
    Query(query): Query<LogQuery>,
) -> Result<LogPage> {
    let (detail, _) = runs::detail(&api, run, Some(&task)).await?;
    let latest_attempt = detail.attempts.last().map_or(0, |attempt| attempt.number);
    let number = query.attempt.unwrap_or(latest_attempt);
    let attempt = detail.attempts.iter().find(|attempt| attempt.number == number);
    if attempt.is_none() && query.attempt.is_some() {
        let message = format!("{task} has no attempt {number}: it has had {latest_attempt}");
        return Err(Error::not_found(message));
    }

    let ended_at = attempt.and_then(|attempt| attempt.ended_at);
    if ended_at.zip(detail.logs_expired_at).is_some_and(|(ended, expired)| ended <= expired) {
        let message =
            format!("the log of {task} is older than the master's --keep-logs, and is gone");
        return Err(Error::new(StatusCode::GONE, message));
    }

    // Only a sensor's latest try has a log, and its offsets go on from those of the earlier tries.
    let start = attempt.and_then(|it| it.polling.as_ref()).map_or(0, |it| it.log_offset);
    let from = query.from.saturating_sub(start);
    let id = attempt.map(|attempt| AttemptId { run, key: attempt.key });
    let chunks = match id {
        Some(id) => api.store.logs().chunks(id, from).await?,
        None => Vec::new(),
    };
    let (text, next) = log::join(from, &chunks);
    let stored_until = match id.filter(|_| !text.is_empty()) {
        Some(id) => api.store.logs().stored_until(id).await?.max(next),
        None => next,
    };
    let task_ended = detail.tasks.iter().any(|task| task.state.has_ended());
    let position = LogPosition {
        attempt: number,
        latest_attempt,
        next: start.saturating_add(next),
        stored_until: start.saturating_add(stored_until),
        attempt_ended: attempt.is_some_and(|it| it.outcome.is_some() && !it.awaits_next_try()),
        task_ended,
        complete: attempt.map_or(task_ended, |attempt| match attempt.log_size {
            _ if attempt.awaits_next_try() => false,
            // The application's own output comes after its submitter's, until the attempt ends.
            Some(size) if attempt.app_log_at.is_some() => {
                attempt.outcome.is_some() && next >= size && text.is_empty()
            }
            Some(size) => next >= size,
            None => attempt.process.has_ended() && text.is_empty(),
        }),
    };
    Ok(LogPage { position, text })
}

impl IntoResponse for LogPage {
    fn into_response(self) -> Response {
        let position = json!(self.position).to_string();
        let kind = ("content-type", "text/plain; charset=utf-8");
        ([kind, (LOG_POSITION_HEADER, &position)], self.text).into_response()
    }
}

impl OperationOutput for LogPage {
    type Inner = String;

    fn inferred_responses(
        context: &mut GenContext,
        _: &mut Operation,
    ) -> Vec<(Option<openapi::StatusCode>, openapi::Response)> {
        context.schema.subschema_for::<LogPosition>();
        let response = json!({
            "description": "The bytes that the task wrote.",
            "headers": {LOG_POSITION_HEADER: {"description": "A LogPosition, as JSON.", "schema": {"type": "string"}}},
            "content": {"text/plain": {"schema": {"type": "string"}}},
        });
        let response = serde_json::from_value(response).expect("it is a response");
        vec![(Some(openapi::StatusCode::Code(200)), response)]
    }
}
