//! A connection that takes alerts, with its secrets filled in.

use std::collections::BTreeSet;
use std::time::Duration;

use remora_core::alert::pace::Policy;
use remora_core::secret::{self, Mask};
use remora_smtp::Smtp;
use remora_store::AlertChannel;
use schemars::JsonSchema;
use schemars::generate::SchemaSettings;
use serde::Deserialize;
use serde_json::Value;

use super::message::Message;
use super::pagerduty::Incidents;
use super::smtp;
use super::webhook::Webhook;
use crate::Master;

pub const SEND_TIMEOUT: Duration = Duration::from_secs(15);
const DEFAULT_LOG_LINES: u32 = 10;
const LOG_LINES_LIMIT: u32 = 50;

pub struct Channel {
    server: Server,
    /// For errors, which may quote a setting.
    mask: Mask,
}

enum Server {
    Webhook(Webhook),
    Smtp(Smtp),
}

/// Why a message has not reached all its recipients.
#[derive(Debug, Default)]
pub struct DeliveryFailure {
    pub error: String,
    /// Those whom it has reached, and whom the next try leaves out.
    pub reached: BTreeSet<String>,
    /// Some have it, and the others were refused for good.
    pub is_final: bool,
    /// For how long the server wants to be sent nothing.
    pub throttle: Duration,
}

impl From<String> for DeliveryFailure {
    fn from(error: String) -> Self {
        Self { error, ..Self::default() }
    }
}

impl Server {
    fn checked(r#type: &str, settings: &Value) -> Result<Self, String> {
        let server = match r#type {
            "webhook" => Webhook::deserialize(settings).map(Self::Webhook),
            "smtp" => Smtp::deserialize(settings).map(Self::Smtp),
            other => return Err(format!("a connection of the type {other} takes no alerts")),
        };
        let server = server.map_err(|error| error.to_string())?;
        if server.log_lines() > LOG_LINES_LIMIT {
            return Err(format!("`log_lines` may be {LOG_LINES_LIMIT} at most"));
        }
        match &server {
            Self::Webhook(webhook) => webhook.check(),
            Self::Smtp(smtp) => smtp.check(),
        }
        .map(|()| server)
    }

    fn log_lines(&self) -> u32 {
        match self {
            Self::Webhook(webhook) => webhook.log_lines,
            Self::Smtp(smtp) => smtp.log_lines,
        }
        .unwrap_or(DEFAULT_LOG_LINES)
    }
}

impl Channel {
    /// `None` if there is no such connection. The inner error says why it cannot be used.
    pub async fn load(
        master: &Master,
        namespace: &str,
        name: &str,
    ) -> remora_store::Result<Option<Result<Self, String>>> {
        let open = |AlertChannel { bound, secrets }| {
            let settings = &bound.fill()?;
            let look_up = |name: &str| master.secret_keys().look_up(&secrets, namespace, name);
            let values: Vec<_> =
                secret::names_in(settings).into_iter().map(look_up).collect::<Result<_, _>>()?;
            let (mask, filled) = (Mask::new(&values), secret::fill(settings, &look_up)?);
            let server = Server::checked(&bound.connection.r#type, &filled);
            Ok(Self { server: server.map_err(|fault| mask.message(&fault))?, mask })
        };
        Ok(master.store.alerts().channel(namespace, name).await?.map(open))
    }

    pub fn policy(&self) -> Policy {
        match &self.server {
            Server::Webhook(webhook) => webhook.policy(),
            Server::Smtp(_) => Policy { folds: true, rate_limits: &[] },
        }
    }

    pub fn log_lines(&self) -> usize {
        self.server.log_lines() as usize
    }

    pub async fn send(
        &self,
        message: &Message,
        incidents: Option<Incidents<'_>>,
    ) -> Result<(), DeliveryFailure> {
        let sending = async {
            match &self.server {
                Server::Webhook(webhook) => webhook.send(message, incidents).await,
                Server::Smtp(server) => smtp::send(server, message).await,
            }
        };
        let late = |_| Err(format!("no answer in {}s", SEND_TIMEOUT.as_secs()).into());
        let sent = tokio::time::timeout(SEND_TIMEOUT, sending).await.unwrap_or_else(late);
        sent.map_err(|failure| DeliveryFailure {
            error: self.mask.message(&failure.error).replace('\0', ""),
            ..failure
        })
    }
}

/// The JSON Schema of each type of connection that takes alerts.
pub fn connection_types() -> [(String, Value); 2] {
    fn schema<T: JsonSchema>() -> Value {
        let settings = SchemaSettings::default().with(|settings| settings.inline_subschemas = true);
        settings.into_generator().into_root_schema_for::<T>().to_value()
    }

    [("webhook".to_owned(), schema::<Webhook>()), ("smtp".to_owned(), schema::<Smtp>())]
}

pub fn check_connection(r#type: &str, settings: &Value) -> Result<(), String> {
    Server::checked(r#type, settings).map(drop)
}
