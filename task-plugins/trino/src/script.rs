//! Running a task's statements, one after the other.

use std::collections::BTreeMap;
use std::time::Duration;

use remora_plugin_sdk::sql::{self, Changes, Dialect, Fault, Row, Statement};
use remora_plugin_sdk::{Attempt, EngineError, Rejected, Result};
use reqwest::header::CONTENT_TYPE;
use reqwest::{Method, RequestBuilder, StatusCode};
use tokio::time::{Instant, sleep};

use crate::client::Client;
use crate::page::{self, Page};
use crate::progress::Progress;
use crate::session::Session;
use crate::{Trino, fault, source};

/// Trino's default `query.client.timeout`, after which it gives up on a silent client.
const PATIENCE: Duration = Duration::from_secs(300);
const PAUSE: Duration = Duration::from_secs(1);

struct Script<'a> {
    client: Client<'a>,
    session: Session,
}

/// Returns the task's outputs.
pub async fn run(attempt: &Attempt<Trino>) -> Result<BTreeMap<String, String>> {
    let statements = attempt.settings.source().statements(Dialect::Trino);
    let statements = statements.map_err(EngineError::not_submitted)?;
    statements.iter().try_for_each(check).map_err(EngineError::not_submitted)?;
    let mut script = Script::begin(attempt).await.map_err(EngineError::not_submitted)?;

    let (changes, mut first_row) =
        (Changes::of(&statements, attempt.settings.idempotent), Row::new());
    for (index, statement) in statements.iter().enumerate() {
        let mark = || changes.mark(index, attempt);
        let row = script.execute(&statement.text(), &statement.place, mark).await;
        first_row = row.map_err(|fault| changes.failure(index, fault))?;
    }
    let outputs =
        sql::outputs(first_row).map_err(|Rejected(reason)| changes.late_failure(reason))?;
    // Trino would roll back a transaction that the script left open, behind a success.
    if script.session.is_in_transaction() {
        let place = "the closing COMMIT";
        let committed = script.execute("COMMIT", place, || Ok(())).await;
        committed.map_err(|fault| changes.late_failure(format!("{place}: {fault}")))?;
    }
    Ok(outputs)
}

fn check(statement: &Statement) -> Result<(), Rejected> {
    if statement.words().iter().take(3).eq(&["set", "session", "authorization"]) {
        return Err(Rejected(format!(
            "{}: Remora could not find another user's queries again: name that user in the \
             connection's `user`",
            statement.place
        )));
    }
    Ok(())
}

impl<'a> Script<'a> {
    async fn begin(attempt: &'a Attempt<Trino>) -> Result<Self> {
        let coordinator = attempt.connection()?;
        let session =
            Session::new(coordinator, &attempt.settings, &source(attempt), &attempt.title)?;
        let client = Client::new(coordinator).await?;
        client.check().await?;
        Ok(Self { client, session })
    }

    /// Returns the statement's first row. `mark` is called just before it can start.
    async fn execute(
        &mut self,
        text: &str,
        place: &str,
        mark: impl FnOnce() -> Result<()>,
    ) -> Result<Row, Fault> {
        let first = self.register(text).await.and_then(|first| mark().map(|()| first));
        let first = first.map_err(|error| Fault::NoEffect(error.to_string()))?;
        eprintln!("{place} starts: {}", self.client.page_of(&first.id));
        self.follow(first, place).await
    }

    /// This may be repeated: Trino starts a query only when its next page is asked for.
    async fn register(&mut self, text: &str) -> Result<Page> {
        let (url, headers) = (self.client.url(&["v1", "statement"]), self.session.headers());
        let mut patience = Patience::new();
        loop {
            let page = async {
                let request = self.client.request(Method::POST, url.clone()).await?;
                let request = request.header(CONTENT_TYPE, "text/plain; charset=utf-8");
                self.read(request.headers(headers.clone()).body(text.to_owned())).await
            };
            match page.await {
                Ok(page) => return Ok(page),
                Err(error) => patience.wait_after(error).await?,
            }
        }
    }

    async fn follow(&mut self, mut page: Page, place: &str) -> Result<Row, Fault> {
        let (began, mut progress) = (Instant::now(), Progress::default());
        let (mut first_row, mut rows, mut update_count) = (None, 0, None);
        loop {
            for line in progress.lines(&page, began.elapsed()) {
                eprintln!("{place}: {line}");
            }
            first_row = first_row.or_else(|| page.first_row());
            rows += page.row_count();
            update_count = page.update_count.or(update_count);
            page = match (page.error, page.next_uri) {
                (Some(error), _) => return Err(fault::of(error)),
                (None, None) => break,
                (None, Some(uri)) => self.next(&uri).await.map_err(|error| {
                    Fault::MayHaveEffect(format!("query {} was lost: {error}", page.id))
                })?,
            };
        }
        eprintln!("{place} is done, rows: {}", update_count.unwrap_or(rows));
        Ok(first_row.unwrap_or_default())
    }

    /// This may be repeated too: Trino keeps a page until the one after it is asked for.
    async fn next(&mut self, uri: &str) -> Result<Page> {
        let url = page::next_url(&self.client.coordinator.url, uri)
            .ok_or_else(|| EngineError::Rejected("Trino named no page of a statement".into()))?;
        let mut patience = Patience::new();
        loop {
            // Only a proxy asks for credentials here, so a KDC that is away need not end the query.
            let request = self.client.request(Method::GET, url.clone()).await;
            let request = request
                .unwrap_or_else(|_| self.client.request_without_sign_in(Method::GET, url.clone()));
            match self.read(request).await {
                Ok(page) => return Ok(page),
                Err(error) => patience.wait_after(error).await?,
            }
        }
    }

    async fn read(&mut self, request: RequestBuilder) -> Result<Page> {
        let reply = self.client.send(request).await?;
        if reply.status == StatusCode::NOT_FOUND {
            return Err(EngineError::Rejected("Trino does not know it, as after a restart".into()));
        }
        let page = reply.json()?;
        self.session.update(&reply.headers);
        Ok(page)
    }
}

/// Bounds the repeats of one request.
struct Patience {
    deadline: Instant,
    has_told: bool,
}

impl Patience {
    fn new() -> Self {
        Self { deadline: Instant::now() + PATIENCE, has_told: false }
    }

    /// Pauses if another try may help, and otherwise returns the error.
    async fn wait_after(&mut self, error: EngineError) -> Result<()> {
        if !matches!(error, EngineError::Unreachable(_)) || Instant::now() >= self.deadline {
            return Err(error);
        }
        if !std::mem::replace(&mut self.has_told, true) {
            eprintln!("{error}; trying again for up to {}s", PATIENCE.as_secs());
        }
        sleep(PAUSE).await;
        Ok(())
    }
}
