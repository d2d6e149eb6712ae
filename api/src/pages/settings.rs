//! The theme and the time zone. They belong to a browser, so they are kept in cookies.

use askama::Template;
use axum::Extension;
use axum::http::StatusCode;
use axum::response::{AppendHeaders, IntoResponse, Redirect, Response};
use remora_core::schedule::parse_timezone;

use super::frame::Frame;
use super::sign_in::{Fields, set_cookie};
use super::{Page, render, to};
use crate::error::Result;

pub const THEME_COOKIE: &str = "remora_theme";
pub const ZONE_COOKIE: &str = "remora_zone";
pub const THEMES: [&str; 3] = ["system", "light", "dark"];
/// The most that browsers allow.
pub const KEEP_SECONDS: u64 = 400 * 24 * 60 * 60;

#[derive(Template)]
#[template(path = "settings.html")]
struct Settings {
    frame: Frame,
    next: String,
    /// As it was typed, if it has been refused.
    zone: String,
    theme: &'static str,
    refusal: Option<String>,
}

pub async fn form(frame: Frame) -> Page {
    let (next, zone, theme) = (frame.parameter("next"), frame.zone.to_string(), frame.theme);
    render(Settings { frame, next, zone, theme, refusal: None })
}

pub async fn save(frame: Frame, Extension(fields): Extension<Fields>) -> Result<Response> {
    let theme =
        THEMES.into_iter().find(|theme| fields.get("theme").is_some_and(|chosen| chosen == theme));
    let zone = match fields.get("zone").map(|zone| parse_timezone(zone.trim())).transpose() {
        Ok(zone) => zone.map(|zone| (ZONE_COOKIE, zone.name())),
        Err(error) => {
            let [next, zone] =
                ["next", "zone"].map(|name| fields.get(name).cloned().unwrap_or_default());
            let help = error.help.as_ref().map(|help| format!("; {help}")).unwrap_or_default();
            let (theme, refusal) = (theme.unwrap_or(frame.theme), Some(format!("{error}{help}")));
            let page = render(Settings { frame, next, zone, theme, refusal })?;
            return Ok((StatusCode::BAD_REQUEST, page).into_response());
        }
    };
    let chosen = zone.into_iter().chain(theme.map(|theme| (THEME_COOKIE, theme)));
    let cookies = chosen.map(|(name, value)| set_cookie(name, value, KEEP_SECONDS, false));
    Ok((AppendHeaders(cookies), Redirect::to(to::local(fields.get("next").map(String::as_str))))
        .into_response())
}
