//! The last lines of a task's log. Its secrets were masked as it was written.

use std::time::Duration;

use remora_core::id::AttemptId;
use remora_core::log;
use remora_store::{Result, Store, WaitingAlert};
use tokio::time::{Instant, sleep, timeout};

const TAIL_BYTES: u64 = 16 << 10;
/// The end of a long log can arrive after the end of its task.
const ARRIVAL_LIMIT: Duration = Duration::from_secs(3);
/// An object store that hangs must not keep the alert back.
const READ_LIMIT: Duration = Duration::from_secs(6);

pub async fn read(store: &Store, alert: &WaitingAlert, lines: usize) -> Vec<String> {
    let Some(attempt) = alert.log.filter(|_| lines > 0) else { return Vec::new() };
    match timeout(READ_LIMIT, tail(store, attempt)).await {
        Ok(Ok(text)) => last_lines(&text, lines),
        Ok(Err(_)) | Err(_) => vec!["[remora: the log cannot be read now]".to_owned()],
    }
}

async fn tail(store: &Store, attempt: AttemptId) -> Result<Vec<u8>> {
    let size = store.alerts().final_log_size(attempt).await?.unwrap_or(0);
    let give_up_at = Instant::now() + ARRIVAL_LIMIT;
    let mut end = store.logs().stored_until(attempt).await?;
    while end < size && Instant::now() < give_up_at {
        sleep(Duration::from_millis(200)).await;
        end = store.logs().stored_until(attempt).await?;
    }
    let (mut text, mut next) = (Vec::new(), end.saturating_sub(TAIL_BYTES));
    while next < end {
        let chunks = store.logs().chunks(attempt, next).await?;
        if chunks.is_empty() {
            break;
        }
        let piece;
        (piece, next) = log::join(next, &chunks);
        text.extend(piece);
    }
    if end < size {
        text.extend(b"\n[remora: the end of this log has not arrived]");
    }
    Ok(text)
}

/// As a terminal would show them: without colours, and with only the last state of a progress bar.
fn last_lines(text: &[u8], count: usize) -> Vec<String> {
    let text = String::from_utf8_lossy(text);
    let shown = text.lines().rev().map(|line| {
        let last = line.rsplit('\r').find(|part| !part.is_empty()).unwrap_or_default();
        anstream::adapter::strip_str(last).to_string().trim_end().to_owned()
    });
    let mut lines = Vec::from_iter(shown.filter(|line| !line.is_empty()).take(count));
    lines.reverse();
    lines
}

#[test]
fn the_last_lines_are_those_that_a_terminal_shows() {
    let log = b"first\n10%\r100%\r\n\n\x1b[31merror\x1b(B\x1b[m: \xff\0\n  \n";
    assert_eq!(last_lines(log, 2), ["100%", "error: \u{fffd}"]);
}
