//! Writing a connection, a pool or a calendar as the document that defines it, from what is stored
//! or from the fields of a form. Every change then goes through the reader, as a file does.

use serde_json::Value;

use super::connection::SECRET_KEYS;
use super::{Connection, Pool};
use crate::calendar::Calendar;
use crate::secret;

/// Stands for a password that a connection has in the clear. Sent back, it keeps that password.
pub const HIDDEN: &str = "(hidden)";

impl Connection {
    /// With [`HIDDEN`] for each password that is neither a secret nor a template.
    #[must_use]
    pub fn hidden(mut self) -> Self {
        fn hide(settings: &mut Value) {
            for (key, value) in settings.as_object_mut().into_iter().flatten() {
                match value {
                    Value::String(text) if is_password(key) && !text.contains("{{") => {
                        HIDDEN.clone_into(text);
                    }
                    other => hide(other),
                }
            }
        }
        hide(&mut self.with);
        self
    }

    /// Puts back the passwords of `stored` where these settings have [`HIDDEN`].
    pub fn keep_hidden(&mut self, stored: Option<&Self>) -> Result<(), String> {
        fn restore(settings: &mut Value, stored: &Value) -> Result<(), String> {
            for (key, value) in settings.as_object_mut().into_iter().flatten() {
                match &stored[key] {
                    old if !(is_password(key) && *value == HIDDEN) => restore(value, old)?,
                    Value::String(old) if !old.contains("{{") => *value = old.as_str().into(),
                    _ => return Err(format!("`{key}` is `{HIDDEN}`, but none is stored to keep")),
                }
            }
            Ok(())
        }
        restore(&mut self.with, stored.map_or(&Value::Null, |stored| &stored.with))
    }

    pub fn document(&self) -> String {
        let settings = self.with.as_object().into_iter().flatten();
        connection(&self.name, &self.r#type, settings.map(|(key, value)| setting(key, value)))
    }
}

impl Pool {
    pub fn document(&self) -> String {
        pool(&self.name, &self.slots.to_string())
    }
}

impl Calendar {
    pub fn document(&self) -> String {
        calendar(&self.name, &CalendarFields::of(self))
    }
}

/// `settings` are entries of YAML, as from [`setting`].
pub fn connection(name: &str, r#type: &str, settings: impl IntoIterator<Item = String>) -> String {
    let mut document = format!("kind: connection\nname: {}\ntype: {}\n", text(name), text(r#type));
    let settings = Vec::from_iter(settings).join("\n");
    if !settings.is_empty() {
        document += "with:\n";
        document.extend(settings.split('\n').map(|line| format!("  {line}\n")));
    }
    document
}

pub fn setting(key: &str, value: &Value) -> String {
    format!("{}: {}", text(key), flow(value))
}

/// What a form's field shows for a setting.
pub fn field_text(value: &Value) -> String {
    value.as_str().map_or_else(|| flow(value), str::to_owned)
}

/// The entry for what was typed into a setting's field. `schema` is the setting's.
pub fn typed_setting(key: &str, typed: &str, schema: &Value) -> String {
    let types = schema["type"].as_array().map_or(std::slice::from_ref(&schema["type"]), |it| it);
    let is_text = types.iter().all(|it| it == "string" || it == "null");
    let is_secret = typed.strip_prefix('{').is_some_and(|it| it.trim().starts_with("secret:"));
    let is_structure = !is_text && typed.starts_with(['[', '{']) && !typed.starts_with("{{");
    let value = match is_secret || is_structure {
        true => typed.replace('\n', "\n  "),
        false => scalar(typed),
    };
    format!("{}: {value}", text(key))
}

pub fn pool(name: &str, slots: &str) -> String {
    format!("kind: pool\nname: {}\nslots: {}\n", text(name), scalar(slots))
}

/// Each is a list that is separated by spaces or commas, in which `FIRST..LAST` is a range.
pub struct CalendarFields {
    pub years: String,
    pub weekend: String,
    pub holidays: String,
    pub workdays: String,
}

impl CalendarFields {
    pub fn of(calendar: &Calendar) -> Self {
        fn listed(items: &[impl ToString], separator: &str) -> String {
            Vec::from_iter(items.iter().map(ToString::to_string)).join(separator)
        }
        Self {
            years: calendar.years().replace(" to ", ".."),
            weekend: listed(&calendar.weekend, ", ").to_lowercase(),
            holidays: listed(&calendar.holidays, "\n"),
            workdays: listed(&calendar.workdays, "\n"),
        }
    }
}

pub fn calendar(name: &str, fields: &CalendarFields) -> String {
    let item = |word: &str| match word.split_once("..") {
        Some((first, last)) => format!("{{from: {}, to: {}}}", scalar(first), scalar(last)),
        None => scalar(word),
    };
    let items = |list: &str| {
        let words = list.split(|c: char| c.is_whitespace() || [',', '，'].contains(&c));
        Vec::from_iter(words.filter(|word| !word.is_empty()).map(item))
    };
    let mut document = format!("kind: calendar\nname: {}\n", text(name));
    if !fields.years.is_empty() {
        document += &format!("years: {}\n", item(&fields.years));
    }
    document += &format!("weekend: [{}]\n", items(&fields.weekend).join(", "));
    for (key, dates) in [("holidays", &fields.holidays), ("workdays", &fields.workdays)] {
        let dates = items(dates);
        if !dates.is_empty() {
            document += &format!("{key}:\n  - {}\n", dates.join("\n  - "));
        }
    }
    document
}

fn is_password(key: &str) -> bool {
    SECRET_KEYS.iter().any(|known| key.eq_ignore_ascii_case(known))
}

/// A value as one line of YAML.
fn flow(value: &Value) -> String {
    let secret = secret::names_in(value).pop_first();
    match (value, secret.filter(|name| *value == secret::reference(name))) {
        (_, Some(name)) => format!("{{secret: {}}}", text(name)),
        (Value::String(string), _) => text(string),
        (Value::Array(items), _) => {
            format!("[{}]", Vec::from_iter(items.iter().map(flow)).join(", "))
        }
        (Value::Object(map), _) => {
            let entries = map.iter().map(|(key, value)| setting(key, value));
            format!("{{{}}}", Vec::from_iter(entries).join(", "))
        }
        (other, _) => other.to_string(),
    }
}

/// A scalar that is read as text, even where no schema asks for that.
fn text(string: &str) -> String {
    let is_word = string.starts_with(|c: char| c.is_alphabetic() || c == '/')
        && !["true", "false"].contains(&&*string.to_lowercase());
    if is_word { scalar(string) } else { Value::from(string).to_string() }
}

/// A scalar that is read as a number or a boolean if it looks like one.
fn scalar(typed: &str) -> String {
    let is_plain = typed.starts_with(|c: char| c.is_alphanumeric() || c == '/')
        && typed.chars().all(|c| c.is_alphanumeric() || "._-/:@".contains(c))
        && !typed.ends_with(':')
        && !typed.eq_ignore_ascii_case("null");
    if is_plain { typed.to_owned() } else { Value::from(typed).to_string() }
}
