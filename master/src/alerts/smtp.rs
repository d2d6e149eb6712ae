//! Alerts as mail.

use std::collections::BTreeSet;
use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};
use lettre::Message;
use lettre::message::MessageBuilder;
use lettre::message::header::ContentType;
use lettre::transport::smtp::Error;
use lettre::transport::smtp::client::AsyncSmtpConnection;
use lettre::transport::smtp::commands::{Data, Rcpt};
use remora_smtp::Smtp;
use ring::digest::{SHA256, digest};
use tokio::time::timeout;

use super::channel::DeliveryFailure;
use super::message;
use super::words::Words;

const QUIT_TIMEOUT: Duration = Duration::from_secs(5);

/// Writes to each recipient whom no earlier try has reached.
pub async fn send(smtp: &Smtp, alerts: &message::Message) -> Result<(), DeliveryFailure> {
    let (alert, reached) = (&alerts.lead().alert, &alerts.lead().reached);
    let words = Words::of(alerts, str::to_owned);
    let recipients = smtp.recipients()?;
    if recipients.is_empty() {
        return Err("the connection has no `to`".to_owned().into());
    }
    let addressed =
        recipients.into_iter().fold(Message::builder().from(smtp.sender()?), MessageBuilder::to);
    // The same for each try, so that a mailbox can drop a repeat.
    let id = format!("<alert-{}-{}@remora.invalid>", alert.id, alert.at.timestamp_micros());
    let message = (addressed.message_id(Some(id)))
        .subject(format!("[Remora] {}", words.headline))
        .header(ContentType::TEXT_PLAIN)
        .body(words.plain_body())
        .map_err(|error| error.to_string())?;
    let mut session = smtp.connect().await.map_err(|error| error.to_string())?;
    let sent = transact(&mut session, &message, reached.clone()).await;
    // The outcome is known, so the server's farewell is not waited for.
    tokio::spawn(timeout(QUIT_TIMEOUT, async move { session.abort().await }));
    sent.map_err(|error| error.to_string())?.map_or(Ok(()), Err)
}

/// Sends the message to those whom the server takes. `lettre`'s own `send` gives up on all of them
/// at the first that is refused.
async fn transact(
    session: &mut AsyncSmtpConnection,
    message: &Message,
    mut reached: BTreeSet<String>,
) -> Result<Option<DeliveryFailure>, Error> {
    let (envelope, text) = (message.envelope(), message.formatted());
    let mail = remora_smtp::mail_from(session, message, &text);
    session.command(mail).await?;

    let (before, mut refusals, mut may_pass) = (reached.len(), Vec::new(), false);
    for to in envelope.to() {
        // By its digest, since an address may be a secret.
        let id = BASE64_STANDARD.encode(digest(&SHA256, to.to_string().as_bytes()));
        if reached.contains(&id) {
            continue;
        }
        match session.command(Rcpt::new(to.clone(), Vec::new())).await {
            Ok(_) => drop(reached.insert(id)),
            Err(error) if error.is_permanent() || error.is_transient() => {
                may_pass |= error.is_transient();
                refusals.push(format!("{to} was refused: {error}"));
            }
            Err(error) => return Err(error),
        }
    }
    if reached.len() > before {
        session.command(Data).await?;
        session.message(&text).await?;
    }
    let is_final = !may_pass && !reached.is_empty();
    let error = refusals.join("; ");
    Ok((!refusals.is_empty()).then_some(DeliveryFailure { reached, is_final, ..error.into() }))
}
