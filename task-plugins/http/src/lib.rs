//! The `http` plugin.
//!
//! This crate is internal to Remora. Only `remora-plugin-sdk` is a public Rust API.

mod body;
mod reply;
mod request;
mod save;
mod settings;

use std::collections::BTreeMap;
use std::time::Duration;

use remora_plugin_sdk::{Attempt, EngineError, Plugin, Rejected, Result, Submitted};
use tokio::time::timeout;

use crate::reply::Miss;
use crate::request::Request;
use crate::settings::Poll;
pub use crate::settings::{Service, Settings};

/// Makes an HTTP request, or repeats one until its reply says that something is ready.
pub struct Http;

type Outputs = BTreeMap<String, String>;

const DEFAULT_POLL_LIMIT: Duration = Duration::from_secs(3600);

impl Plugin for Http {
    const NAME: &'static str = "http";
    type Settings = Settings;
    type Connection = Service;

    const UNREPEATABLE: bool = true;

    fn is_unrepeatable(&self, attempt: &Attempt<Self>) -> bool {
        let request = Request::new(&attempt.settings, attempt.connection.as_ref());
        request.is_ok_and(|it| !it.is_safe_to_repeat())
    }

    fn check(&self, settings: &Settings, has_connection: bool) -> Result<(), Rejected> {
        settings.check(has_connection).map_err(Rejected)
    }

    async fn submit(&self, attempt: &Attempt<Self>) -> Result<Submitted> {
        Ok(Submitted { outputs: run(attempt).await?, ..Submitted::default() })
    }
}

async fn run(attempt: &Attempt<Http>) -> Result<Outputs> {
    let (settings, service) = (&attempt.settings, attempt.connection.as_ref());
    let request = Request::new(settings, service).map_err(Rejected)?;
    let ask = async || {
        let reply = request.send(&attempt.scratch).await?;
        eprintln!("{request}: {}", reply.status);
        reply.judge(settings).inspect_err(|_| reply.log_excerpt(service))
    };
    // A task with `poll_every` is told which try it is.
    let (has_poll_every, plain) = (attempt.env.contains_key("REMORA_TRY"), Poll::default());
    let Some(poll) = settings.poll.as_ref().or(has_poll_every.then_some(&plain)) else {
        if !request.is_safe_to_repeat() {
            attempt.mark_in_doubt()?;
        }
        return ask().await.map_err(|miss| match miss {
            Miss::NoReply(_) if !request.is_safe_to_repeat() => {
                EngineError::InDoubt(format!("{request}: {miss}"))
            }
            _ => EngineError::Rejected(format!("{request}: {miss}")),
        });
    };

    settings.check_repeating(poll).map_err(Rejected)?;
    let limit = poll.limit().or((!has_poll_every).then_some(DEFAULT_POLL_LIMIT));
    let asked = timeout(limit.unwrap_or(Duration::MAX), ask()).await;
    match asked.unwrap_or_else(|_| Err(Miss::NoReply("there was no reply".to_owned()))) {
        Ok(outputs) => Ok(outputs),
        Err(miss @ Miss::Final(_)) => Err(EngineError::Rejected(format!("{request}: {miss}"))),
        Err(miss) => Err(attempt.not_yet(format!("{request}: {miss}"), poll.every(), limit)),
    }
}
