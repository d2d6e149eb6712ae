//! Texts and times as a page shows them: in its reader's language and time zone.

use std::fmt::{Display, Write};

use askama::filters::HtmlSafeOutput;
use chrono::{Datelike, SecondsFormat};
use remora_core::Timestamp;
use remora_core::text::{Piece, Text};
use serde::Serialize;

use super::frame::{At, Frame};
use super::language::{Language, Phrase, escaped, is_name};
use super::show;

type Markup = HtmlSafeOutput<String>;

impl Frame {
    /// Translates a template's own text.
    pub fn t(&self, english: &'static str) -> Phrase {
        Phrase::new(self.language.look_up(english))
    }

    /// Translates a string that Remora has made. Users' own text must not be passed here.
    pub fn say(&self, english: impl Display) -> String {
        let english = english.to_string();
        if self.language == Language::English {
            return english;
        }
        self.language.translate(&english.as_str().into()).map_or(english, |it| it.to_string())
    }

    /// A state or a kind.
    pub fn label(&self, variant: impl Serialize) -> String {
        self.say(show::label(variant))
    }

    pub fn count(&self, count: impl ToString, noun: &str) -> String {
        self.say(show::count(count, noun))
    }

    /// Translates a message, and marks up its runs, its times and what is between backticks.
    pub fn text(&self, message: &Text) -> Markup {
        let is_words = !matches!(&message.0[..], [Piece::Words(word)] if is_name(word));
        let translated = if is_words { self.language.translate(message) } else { None };
        let mut html = String::new();
        for piece in &translated.as_ref().unwrap_or(message).0 {
            _ = match piece {
                Piece::Words(words) => show::code_spans(words).try_for_each(|span| match span {
                    (true, code) => write!(html, "<code>{}</code>", escaped(code)),
                    (false, words) => html.write_str(&escaped(words)),
                }),
                Piece::Time(at) => {
                    write!(html, "<time datetime=\"{}\">{}</time>", self.exact(at), self.time(at))
                }
                Piece::Run(id) => write!(html, "<a href=\"/runs/{id}\">{id}</a>"),
            };
        }
        HtmlSafeOutput(html)
    }

    /// As [`text`](Self::text), for a plain string.
    pub fn prose(&self, message: impl Display) -> Markup {
        self.text(&message.to_string().into())
    }

    pub fn time_tag(&self, at: impl At) -> Markup {
        let (exact, time) = (self.exact(&at), self.time(&at));
        HtmlSafeOutput(format!("<time datetime=\"{exact}\" title=\"{exact}\">{time}</time>"))
    }

    pub fn time(&self, at: impl At) -> String {
        let is_this_year =
            at.get().with_timezone(&self.zone).year() == self.now.with_timezone(&self.zone).year();
        self.format(at, if is_this_year { "%b %-d, %H:%M:%S" } else { "%b %-d %Y, %H:%M:%S" })
    }

    /// The catalogue has the formats that name a month or a weekday.
    pub fn format(&self, at: impl At, format: &str) -> String {
        at.get().with_timezone(&self.zone).format(self.language.look_up(format)).to_string()
    }

    pub fn exact(&self, at: impl At) -> String {
        at.get().with_timezone(&self.zone).to_rfc3339_opts(SecondsFormat::Millis, true)
    }

    /// Such as `5m ago` or `in 2h`.
    pub fn relative(&self, at: impl At) -> String {
        let rough = |seconds| self.say(show::rough(seconds));
        match (self.now - at.get()).num_seconds() {
            0 => self.t("just now"),
            past @ 1.. => self.t("{} ago").with(rough(past)),
            future => self.t("time|in {}").with(rough(-future)),
        }
        .to_string()
    }

    /// What a run or a task has taken, or nothing if it has not started.
    pub fn took(&self, time: Option<chrono::TimeDelta>) -> String {
        time.map(|time| self.say(show::duration(time.as_seconds_f64().max(0.0))))
            .unwrap_or_default()
    }

    /// The time from `start` to `end`, or to now.
    pub fn elapsed(&self, start: impl At, end: &Option<Timestamp>) -> String {
        self.say(show::duration(self.seconds(start.get(), *end)))
    }

    pub fn seconds(&self, start: Timestamp, end: Option<Timestamp>) -> f64 {
        (end.unwrap_or(self.now) - start).as_seconds_f64().max(0.0)
    }
}
