//! What each chat service takes, and how it says that it has not taken it.

use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};
use remora_core::Timestamp;
use reqwest::Url;
use ring::hmac;
use serde_json::{Value, json};

use super::channel::DeliveryFailure;
use super::message::Message;
use super::words::{Words, clipped, unlinked, untagged};

/// Slack splits a longer text into several messages.
const SLACK_TEXT_CHARS: usize = 4000;
const DINGTALK_BODY_BYTES: usize = 20_000;
/// 20 KB, less room for the signature.
const FEISHU_BODY_BYTES: usize = 19_800;
const WECOM_TEXT_BYTES: usize = 2048;
/// Teams takes 28 KB, which it counts in UTF-16 and with what it adds.
const TEAMS_BODY_UTF16_BYTES: usize = 26_000;

const MINUTE: Duration = Duration::from_secs(60);
const ERROR_CHARS: usize = 500;

/// The prefix serves as the keyword of a robot that demands one.
fn plain(words: Words) -> String {
    format!("[Remora] {}\n{}", words.headline, words.plain_body())
}

fn signature(key: &str, text: &str) -> String {
    let key = hmac::Key::new(hmac::HMAC_SHA256, key.as_bytes());
    BASE64_STANDARD.encode(hmac::sign(&key, text.as_bytes()))
}

pub fn slack(message: &Message) -> Value {
    let escape = |text: &str| {
        let text = unlinked(text).replace("```", "'''");
        text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;")
    };
    let render = |words: Words| {
        format!("*{}*\n{}", words.headline, words.body(|log| format!("```{}```", log.join("\n"))))
    };
    let fits = |text: &String| text.chars().count() <= SLACK_TEXT_CHARS;
    json!({"text": Words::fitted(message, escape, render, fits)})
}

pub fn dingtalk(message: &Message) -> Value {
    let render = |words| json!({"msgtype": "text", "text": {"content": plain(words)}});
    Words::fitted(message, untagged, render, |body| body.to_string().len() <= DINGTALK_BODY_BYTES)
}

/// DingTalk signs the time and the secret with the secret, and wants both in the address.
pub fn sign_for_dingtalk(url: &mut Url, secret: &str, now: Timestamp) {
    let millis = now.timestamp_millis().to_string();
    let sign = signature(secret, &format!("{millis}\n{secret}"));
    url.query_pairs_mut().append_pair("timestamp", &millis).append_pair("sign", &sign);
}

pub fn feishu(message: &Message) -> Value {
    let render = |words| json!({"msg_type": "text", "content": {"text": plain(words)}});
    Words::fitted(message, untagged, render, |body| body.to_string().len() <= FEISHU_BODY_BYTES)
}

/// Feishu signs nothing with the time and the secret as the key, and wants both in the body.
pub fn sign_for_feishu(body: &mut Value, secret: &str, now: Timestamp) {
    let seconds = now.timestamp().to_string();
    body["sign"] = signature(&format!("{seconds}\n{secret}"), "").into();
    body["timestamp"] = seconds.into();
}

pub fn wecom(message: &Message) -> Value {
    let text = Words::fitted(message, untagged, plain, |text| text.len() <= WECOM_TEXT_BYTES);
    json!({"msgtype": "text", "text": {"content": text}})
}

/// An Adaptive Card. Its text is in `TextRun`s, which unlike `TextBlock`s read no Markdown.
pub fn teams(message: &Message) -> Value {
    let render = |words: Words| {
        let block = |text: &String, key: &str, value: &str| {
            let run = json!({"type": "TextRun", "text": text, key: value});
            json!({"type": "RichTextBlock", "spacing": "none", "inlines": [run]})
        };
        let mut body = vec![block(&format!("[Remora] {}", words.headline), "weight", "bolder")];
        body.extend(words.details.iter().map(|line| block(line, "weight", "default")));
        body.extend(words.log.iter().map(|line| block(line, "fontType", "monospace")));
        let rest = words.causes.iter().chain(&words.command);
        body.extend(rest.map(|line| block(line, "weight", "default")));
        let open = |(title, url): &_| json!({"type": "Action.OpenUrl", "title": title, "url": url});
        let card = json!({
            "$schema": "http://adaptivecards.io/schemas/adaptive-card.json",
            "type": "AdaptiveCard",
            "version": "1.2",
            "msteams": {"width": "Full"},
            "body": body,
            "actions": Vec::from_iter(words.links.iter().map(open)),
        });
        let kind = "application/vnd.microsoft.card.adaptive";
        let attachment = json!({"contentType": kind, "contentUrl": null, "content": card});
        json!({"type": "message", "attachments": [attachment]})
    };
    let fits = |body: &Value| 2 * body.to_string().encode_utf16().count() <= TEAMS_BODY_UTF16_BYTES;
    Words::fitted(message, untagged, render, fits)
}

/// A service that answers 200 whatever has happened, with its verdict in JSON.
pub struct Verdicts {
    service: &'static str,
    code_key: &'static str,
    message_key: &'static str,
    /// The codes for too many messages, and how long the service then refuses all.
    too_fast: (&'static [i64], Duration),
}

pub const DINGTALK: Verdicts = Verdicts {
    service: "DingTalk",
    code_key: "errcode",
    message_key: "errmsg",
    too_fast: (&[130_101, 410_100, 660_026], MINUTE.saturating_mul(10)),
};
pub const FEISHU: Verdicts = Verdicts {
    service: "Feishu",
    code_key: "code",
    message_key: "msg",
    too_fast: (&[11_232], MINUTE),
};
pub const WECOM: Verdicts = Verdicts {
    service: "WeCom",
    code_key: "errcode",
    message_key: "errmsg",
    too_fast: (&[45_009], MINUTE),
};

impl Verdicts {
    /// `None` if the reply is not this service's.
    pub fn read(&self, reply: &str) -> Option<Result<(), DeliveryFailure>> {
        let reply: Value = serde_json::from_str(reply).ok()?;
        let code = &reply[self.code_key];
        let code = code.as_i64().or_else(|| code.as_str()?.parse().ok())?;
        let words = clipped(reply[self.message_key].as_str().unwrap_or_default(), ERROR_CHARS);
        let (codes, pause) = self.too_fast;
        let throttle = if codes.contains(&code) { pause } else { Duration::ZERO };
        let error = format!("{} answered with the error {code}: {words}", self.service);
        Some(if code == 0 { Ok(()) } else { Err(DeliveryFailure { throttle, ..error.into() }) })
    }

    pub fn unreadable(&self) -> DeliveryFailure {
        format!("the answer is not {}'s: check the `url`", self.service).into()
    }
}

/// The older connectors of Teams answer 200 with a sentence when they have failed.
pub fn teams_failure(reply: &str) -> Option<DeliveryFailure> {
    let has_failed = reply.contains("returned HTTP error") || reply.contains("delivery failed");
    let throttle = if reply.contains("HTTP error 429") { MINUTE } else { Duration::ZERO };
    let error = format!("Teams answered: {}", clipped(reply, ERROR_CHARS));
    has_failed.then(|| DeliveryFailure { throttle, ..error.into() })
}

#[cfg(test)]
mod tests {
    use remora_core::alert::Event;

    use super::super::message::unrecorded;
    use super::*;

    const HOSTILE: &str = "@all <at user_id=\"all\">x</at> <!channel> <@U1> [a](b) \
                           https://evil.example/x www.evil.example 10.0.0.1 ```";

    fn message(text: &str, count: usize, name: &str) -> Message {
        let alerts = (0..count).map(|index| {
            let words = format!("{} {text}", "x".repeat(index));
            let mut it = unrecorded("default", "chat", "1", Event::Failed, &words);
            (it.alert.workflow, it.alert.owner) = (Some(name.to_owned().into()), Some(text.into()));
            it
        });
        let url = format!("https://remora.example.com/{}", "p".repeat(170)).parse().unwrap();
        Message { log: vec![text.to_owned(); 50], ..Message::new(alerts.collect(), Some(&url)) }
    }

    #[test]
    fn users_text_mentions_nobody_and_makes_no_link() {
        for render in [slack, dingtalk, feishu, wecom, teams] {
            let body = render(&message(HOSTILE, 2, "job")).to_string();
            for mark in ["@", "<", "](", "://evil", "evil.example", "10.0"] {
                assert!(!body.contains(mark), "{mark} in {body}");
            }
            assert!(body.contains("evil") && body.contains("/workflows/default/job"), "{body}");
        }
        // Only Slack's log is in a code block, which the log must not end.
        assert_eq!(slack(&message(HOSTILE, 1, "job")).to_string().matches("```").count(), 2);
    }

    #[test]
    fn the_largest_message_fits_each_service_and_keeps_its_links() {
        for name in ["订".repeat(60), "😀".repeat(128), "a".repeat(128)] {
            let message = message(&"😀<\"".repeat(3000), 40, &name);
            let bodies = [slack, dingtalk, feishu, wecom, teams].map(|render| render(&message));
            for body in &bodies {
                assert!(body.to_string().contains("/alerts?sent_with=0"), "{body}");
            }
            let [slack, dingtalk, mut feishu, wecom, teams] = bodies;
            sign_for_feishu(&mut feishu, "secret", chrono::Utc::now());
            assert!(slack["text"].as_str().unwrap().chars().count() <= 4000);
            assert!(dingtalk.to_string().len() <= 20_000 && feishu.to_string().len() <= 20_000);
            assert!(wecom["text"]["content"].as_str().unwrap().len() <= 2048, "{wecom}");
            assert!(teams.to_string().len() <= 28_000);
        }
    }

    /// The expected values are from Python's `hmac`, by each service's recipe.
    #[test]
    fn signatures_follow_each_services_recipe() {
        let now = Timestamp::from_timestamp(1_599_360_473, 0).unwrap();
        let (mut url, mut body) = (Url::parse("http://robot/?access_token=t").unwrap(), json!({}));
        sign_for_dingtalk(&mut url, "demo", now);
        sign_for_feishu(&mut body, "demo", now);
        let sign = "eblRZvilBzXa6Ce18IeBM4pMy1rYNWKicaCg6VMwQe0%3D";
        assert_eq!(
            url.query().unwrap(),
            format!("access_token=t&timestamp=1599360473000&sign={sign}")
        );
        assert_eq!(
            body,
            json!({"timestamp": "1599360473", "sign": "l1N0gAcBjdwBvGm1xMjOF0XSyaLRpR7tuO5dHfhAYc8="})
        );
    }

    #[test]
    fn an_error_that_comes_with_status_200_is_a_failure() {
        let failure = |verdicts: Verdicts, reply| verdicts.read(reply).unwrap().unwrap_err();
        let too_fast = failure(DINGTALK, r#"{"errcode": 410100, "errmsg": "send too fast"}"#);
        assert_eq!(too_fast.throttle.as_secs(), 600);
        assert_eq!(failure(DINGTALK, r#"{"errcode": 660026}"#).throttle, too_fast.throttle);
        let unsigned = failure(FEISHU, r#"{"code": 19021, "msg": "sign match fail"}"#);
        assert_eq!(unsigned.error, "Feishu answered with the error 19021: sign match fail");
        assert_eq!(failure(WECOM, r#"{"errcode": 45009}"#).throttle, MINUTE);
        assert!(WECOM.read(r#"{"errcode": 0}"#).unwrap().is_ok() && WECOM.read("<p>").is_none());
        let throttled = teams_failure("Microsoft Teams endpoint returned HTTP error 429 with ...");
        assert_eq!(throttled.unwrap().throttle, MINUTE);
        assert!(teams_failure("1").is_none() && teams_failure("").is_none());
    }
}
