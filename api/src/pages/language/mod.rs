//! The language of the pages: English or Chinese.
//!
//! Everything is written, stored and sent over the API in English, and translated only here, as a
//! page is rendered. The English text is the key into the catalogue in `locales/zh/`. A template's own
//! text is a [`Phrase`], and is looked up whole. A message that was put together elsewhere, perhaps by
//! an earlier release, is matched against the catalogue's patterns.

mod catalogue;
mod pattern;
mod phrase;

use axum::http::{HeaderMap, header};
use axum::response::{IntoResponse, Redirect};
use catalogue::CHINESE;
pub use catalogue::is_name;
pub use phrase::{Phrase, escaped};
use remora_core::text::Text;

use super::frame::{Frame, cookie};
use super::settings::KEEP_SECONDS;
use super::sign_in::set_cookie;
use super::to;

const COOKIE: &str = "remora_language";

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Language {
    English,
    Chinese,
}

impl Language {
    /// The one that was chosen with the switch, or else the one that the browser prefers.
    pub fn of(headers: &HeaderMap) -> Self {
        let accepted = || Self::preferred(headers.get(header::ACCEPT_LANGUAGE)?.to_str().ok()?);
        let chosen = cookie(headers, COOKIE).and_then(|tag| Self::tagged(&tag));
        chosen.or_else(accepted).unwrap_or(Self::English)
    }

    fn tagged(tag: &str) -> Option<Self> {
        match &*tag.trim().split('-').next()?.to_ascii_lowercase() {
            "en" => Some(Self::English),
            "zh" => Some(Self::Chinese),
            _ => None,
        }
    }

    /// Reads a list such as `de, zh-CN;q=0.9, en;q=0.8`. Of equal weights, the first wins.
    fn preferred(accepted: &str) -> Option<Self> {
        let weighed = accepted.rsplit(',').filter_map(|item| {
            let (tag, weight) = item.split_once(';').unwrap_or((item, "q=1"));
            let weight: f32 = weight.trim().strip_prefix("q=")?.parse().ok()?;
            (weight > 0.0).then_some((Self::tagged(tag)?, weight))
        });
        weighed.max_by(|a, b| a.1.total_cmp(&b.1)).map(|(language, _)| language)
    }

    pub fn tag(self) -> &'static str {
        match self {
            Self::English => "en",
            Self::Chinese => "zh-CN",
        }
    }

    /// As its own readers write it.
    pub fn name(self) -> &'static str {
        match self {
            Self::English => "English",
            Self::Chinese => "中文",
        }
    }

    /// The one that the switch offers.
    pub fn other(self) -> Self {
        match self {
            Self::English => Self::Chinese,
            Self::Chinese => Self::English,
        }
    }

    /// `key` is the English text. A word with two meanings has a context before it: `recipient|To`.
    pub fn look_up(self, key: &str) -> &str {
        let english = match key.split_once('|') {
            Some((context, text)) if context.bytes().all(|it| it.is_ascii_lowercase()) => text,
            _ => key,
        };
        match self {
            Self::English => english,
            Self::Chinese => CHINESE.phrase(key).unwrap_or(english),
        }
    }

    /// `None` if the message stays as it is.
    pub fn translate(self, message: &Text) -> Option<Text> {
        match self {
            Self::English => None,
            Self::Chinese => CHINESE.translate(message),
        }
    }
}

/// The switch in every page's header. It is a link, since it must work before signing in too.
pub async fn switch(frame: Frame) -> impl IntoResponse {
    let language = Language::tagged(&frame.parameter("to")).unwrap_or(frame.language);
    let back = Redirect::to(to::local(frame.given("next").as_deref()));
    ([set_cookie(COOKIE, language.tag(), KEEP_SECONDS, false)], back)
}

#[cfg(test)]
mod tests {
    use super::Language::{self, Chinese, English};

    #[test]
    fn the_browsers_best_known_language_is_taken() {
        for (accepted, language) in [
            ("zh-CN,zh;q=0.9,en;q=0.8", Some(Chinese)),
            ("en-US, zh", Some(English)),
            ("de, en;q=0.5, ZH-Hant-TW; q=0.7", Some(Chinese)),
            ("zh;q=0, fr", None),
            ("zhx, ;;, en;q=x", None),
        ] {
            assert_eq!(Language::preferred(accepted), language, "{accepted}");
        }
    }

    #[test]
    fn a_context_is_not_shown() {
        assert_eq!(English.look_up("recipient|To"), "To");
        assert_eq!(Chinese.look_up("recipient|To"), "发送到");
        assert_eq!(Chinese.look_up("<code>a | b</code>"), "<code>a | b</code>");
    }
}
