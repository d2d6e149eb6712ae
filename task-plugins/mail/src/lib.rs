//! The `mail` plugin.
//!
//! This crate is internal to Remora. Only `remora-plugin-sdk` is a public Rust API.

mod attachments;
mod delivery;
mod message;

use remora_plugin_sdk::{
    Attempt, Connection, EngineError, Plugin, Rejected, Result, Submitted, Text,
};
use remora_smtp::Smtp;
use schemars::JsonSchema;
use serde::Deserialize;

/// Sends one mail, at most once.
pub struct Mail;

/// A mail.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Settings {
    /// Addresses, such as `Ada <ada@example.com>`. With no `to`, `cc` or `bcc`, the connection's.
    to: Option<Vec<Text>>,
    /// Who gets a copy.
    cc: Option<Vec<Text>>,
    /// Who gets a copy, without being named in the mail.
    bcc: Option<Vec<Text>>,
    /// Where replies are to go.
    reply_to: Option<Vec<Text>>,
    /// One line.
    subject: Text,
    /// Plain text.
    #[serde(default)]
    body: Text,
    /// Files and folders in the working directory, such as the artifacts of a task in `needs`.
    #[serde(default)]
    attach: Vec<Text>,
}

/// The `smtp` connection, which alerts use too.
#[derive(Deserialize, JsonSchema)]
#[serde(transparent)]
pub struct Server(Smtp);

impl Connection for Server {
    const TYPE: Option<&'static str> = Some("smtp");

    async fn ping(&self) -> Result<()> {
        self.0.check().map_err(EngineError::Rejected)?;
        delivery::quit(delivery::connect(&self.0).await?).await;
        Ok(())
    }
}

impl Plugin for Mail {
    const NAME: &'static str = "mail";
    type Settings = Settings;
    type Connection = Server;

    const UNREPEATABLE: bool = true;

    fn check(&self, settings: &Settings, has_connection: bool) -> Result<(), Rejected> {
        if !has_connection {
            return Err(Rejected("give a `connection`, of type smtp".into()));
        }
        message::check(settings).map_err(Rejected)
    }

    async fn submit(&self, attempt: &Attempt<Self>) -> Result<Submitted> {
        let Server(smtp) = attempt.connection()?;
        // Secrets have been filled in since the connection was checked.
        smtp.check().map_err(Rejected)?;
        let id = format!("<{}@remora.invalid>", attempt.key);
        let message = message::compose(&attempt.settings, smtp, &id).map_err(Rejected)?;
        let mut session = delivery::connect(smtp).await?;
        let sent = delivery::send(&mut session, &message, || attempt.mark_in_doubt()).await;
        delivery::quit(session).await;
        sent?;
        Ok(Submitted { outputs: [("message_id".to_owned(), id)].into(), ..Submitted::default() })
    }
}
