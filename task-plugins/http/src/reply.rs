//! What a reply means for the task.

use std::collections::HashMap;

use remora_plugin_sdk::Text;
use reqwest::StatusCode;
use serde_json::value::RawValue;

use crate::Outputs;
use crate::body::Body;
use crate::settings::{Service, Settings};

const EXCERPT_CHARS: usize = 500;

pub struct Reply {
    pub status: StatusCode,
    /// Or why it cannot be read, which matters only if something is looked up in it.
    pub body: Result<Body, String>,
    /// Why the body could not be saved, which matters only if the reply is accepted.
    pub saved: Result<(), String>,
}

/// Why a request did not bring success.
#[derive(Debug, thiserror::Error)]
pub enum Miss {
    /// A later request might.
    #[error("{0}")]
    NotYet(String),
    /// The request was sent, and the server may have acted on it.
    #[error("{0}")]
    NoReply(String),
    #[error("{0}")]
    Final(String),
}

impl Reply {
    pub fn judge(&self, settings: &Settings) -> Result<Outputs, Miss> {
        let json = serde_json::from_str::<&RawValue>(self.text());
        let at = |pointer: &str| follow(json.as_ref().ok()?, pointer);
        let matching = |pointer: &str, values: &[Text]| {
            at(pointer).map(text).filter(|found| values.iter().any(|it| it.0 == *found))
        };

        for (pointer, values) in settings.poll.iter().flat_map(|poll| &poll.fail_on) {
            if let Some(value) = matching(pointer, values) {
                return Err(Miss::Final(format!("{pointer} is {value}")));
            }
        }
        if !settings.any_status {
            self.check_status(&settings.expect)?;
        }
        if let (true, Err(reason)) = (settings.reads_body(), &self.body) {
            return Err(Miss::Final(reason.clone()));
        }
        self.check_text(settings).map_err(|reason| Miss::NotYet(reason.to_owned()))?;
        if let (Some(_), Err(error)) = (settings.pointers().next(), &json) {
            return Err(Miss::NotYet(format!("the reply is not JSON: {error}")));
        }
        for (pointer, values) in settings.poll.iter().flat_map(|poll| &poll.until) {
            if matching(pointer, values).is_none() {
                let values: Vec<&str> = values.iter().map(|value| &**value).collect();
                return Err(Miss::NotYet(format!("{pointer} is not {}", values.join(" or "))));
            }
        }

        self.saved.clone().map_err(Miss::Final)?;
        let mut outputs = Outputs::new();
        if !settings.outputs.contains_key("status") {
            outputs.insert("status".to_owned(), self.status.as_str().to_owned());
        }
        for (name, pointer) in &settings.outputs {
            let value = at(pointer).ok_or_else(|| {
                Miss::Final(format!("the reply has nothing at {pointer}, for the output {name}"))
            })?;
            if let Ok(Body { malformed_in: Some(encoding), .. }) = self.body
                && value.get().contains(char::REPLACEMENT_CHARACTER)
            {
                return Err(Miss::Final(format!(
                    "the value at {pointer} is not valid {encoding}, and the reply's Content-Type \
                     names no `charset` that fits it"
                )));
            }
            if value.get().starts_with('"') && serde_json::from_str::<String>(value.get()).is_err()
            {
                let reason = format!("the text at {pointer} has half of a UTF-16 surrogate pair");
                return Err(Miss::Final(reason));
            }
            if value.get() != "null" {
                outputs.insert(name.clone(), text(value));
            }
        }
        Ok(outputs)
    }

    fn text(&self) -> &str {
        self.body.as_ref().map_or("", |body| &body.text)
    }

    fn check_text(&self, settings: &Settings) -> Result<(), &'static str> {
        let has = |text: &Option<Text>| text.as_ref().map(|it| self.text().contains(&**it));
        match (has(&settings.body_has), has(&settings.body_lacks)) {
            (Some(false), _) => Err("the reply lacks the text of `body_has`"),
            (_, Some(true)) => Err("the reply has the text of `body_lacks`"),
            (_, Some(false)) if self.text().is_empty() => Err("the reply has no body to check"),
            _ => Ok(()),
        }
    }

    fn check_status(&self, expected: &[u16]) -> Result<(), Miss> {
        let status = self.status;
        if expected.contains(&status.as_u16()) || (expected.is_empty() && status.is_success()) {
            return Ok(());
        }
        let reason = format!("the status is {status}");
        Err(match status.as_u16() {
            300..400 => Miss::NotYet(format!(
                "{reason}; only a GET, HEAD or OPTIONS is redirected, and only within its origin"
            )),
            // The request itself is at fault, so waiting will not help.
            400 | 401 | 403 | 405 => Miss::Final(reason),
            _ => Miss::NotYet(reason),
        })
    }

    /// Shows how the body starts. A server may quote the credentials that it refuses, with or
    /// without their scheme, so each word of the connection's headers is masked.
    pub fn log_excerpt(&self, service: Option<&Service>) {
        let values = service.iter().flat_map(|service| service.headers.0.values());
        let mut words: Vec<_> = values
            .flat_map(|value| value.as_bytes().split(u8::is_ascii_whitespace))
            .filter(|word| !word.is_empty())
            .map(String::from_utf8_lossy)
            .collect();
        // Longest first, so that masking one word cannot break up another.
        words.sort_by_key(|word| std::cmp::Reverse(word.len()));
        let masked =
            words.iter().fold(self.text().to_owned(), |body, word| body.replace(&**word, "***"));
        if !masked.trim().is_empty() {
            eprintln!("{:.EXCERPT_CHARS$}", masked.trim());
        }
    }
}

/// Follows a JSON pointer through unparsed values, so that a number keeps all its digits.
fn follow<'a>(json: &'a RawValue, pointer: &str) -> Option<&'a RawValue> {
    let mut steps = pointer.split('/');
    steps.next().filter(|before| before.is_empty())?;
    steps.try_fold(json, |value, step| {
        if let Ok(items) = serde_json::from_str::<Vec<&RawValue>>(value.get()) {
            return items.get(step.parse::<usize>().ok()?).copied();
        }
        let members: HashMap<String, &RawValue> = serde_json::from_str(value.get()).ok()?;
        members.get(&step.replace("~1", "/").replace("~0", "~")).copied()
    })
}

/// A string's contents, or else the JSON as it was sent.
fn text(value: &RawValue) -> String {
    serde_json::from_str(value.get()).unwrap_or_else(|_| value.get().to_owned())
}
