//! The theme and the time zone. They belong to a browser, so they are kept in cookies.

use askama::Template;
use axum::Extension;
use axum::response::{AppendHeaders, IntoResponse, Redirect};
use remora_core::schedule::parse_timezone;

use super::frame::Frame;
use super::sign_in::{Fields, set_cookie};
use super::{Page, render, to};
use crate::error::{Error, Result};

pub const THEME_COOKIE: &str = "remora_theme";
pub const ZONE_COOKIE: &str = "remora_zone";
pub const THEMES: [&str; 3] = ["system", "light", "dark"];
/// The most that browsers allow.
pub const KEEP_SECONDS: u64 = 400 * 24 * 60 * 60;

#[derive(Template)]
#[template(path = "settings.html")]
struct Settings {
    frame: Frame,
}

pub async fn form(frame: Frame) -> Page {
    render(Settings { frame })
}

pub async fn save(Extension(fields): Extension<Fields>) -> Result<impl IntoResponse> {
    let zone = fields.get("zone").map(|zone| parse_timezone(zone)).transpose();
    let zone = zone.map_err(|error| Error::invalid(error.to_string()))?;
    let zone = zone.map(|zone| (ZONE_COOKIE, zone.name()));
    let theme =
        THEMES.into_iter().find(|theme| fields.get("theme").is_some_and(|chosen| chosen == theme));
    let chosen = zone.into_iter().chain(theme.map(|theme| (THEME_COOKIE, theme)));
    let cookies = chosen.map(|(name, value)| set_cookie(name, value, KEEP_SECONDS, false));
    Ok((AppendHeaders(cookies), Redirect::to(to::local(fields.get("next").map(String::as_str)))))
}
