//! A task's settings, with a record of those that were read, so that none is dropped unseen.

use std::cell::RefCell;
use std::collections::BTreeSet;

use serde::de::DeserializeOwned;
use serde_json::{Map, Value};

use super::export::{as_text, nested};
use crate::Result;

/// These only serve DolphinScheduler's own pages, or its polling.
const INERT: [&str; 6] =
    ["displayRows", "limit", "segmentSeparator", "showType", "sparkVersion", "flinkVersion"];

pub struct Settings<'a> {
    values: &'a Map<String, Value>,
    read: RefCell<BTreeSet<&'static str>>,
}

impl<'a> Settings<'a> {
    pub fn new(values: &'a Map<String, Value>) -> Self {
        Self { values, read: RefCell::new(INERT.into()) }
    }

    fn get(&self, key: &'static str) -> Option<&'a Value> {
        self.read.borrow_mut().insert(key);
        self.values.get(key).filter(|value| !is_blank(value))
    }

    /// `None` also for an empty text, for 0 and for false.
    pub fn text(&self, key: &'static str) -> Option<String> {
        self.get(key).map(as_text)
    }

    /// Also a text of spaces, or one such as `null`.
    pub fn verbatim(&self, key: &'static str) -> Option<&'a str> {
        self.read.borrow_mut().insert(key);
        self.values.get(key)?.as_str().filter(|text| !text.is_empty())
    }

    pub fn required(&self, key: &'static str) -> Result<String> {
        self.text(key).ok_or_else(|| format!("it has no {key}"))
    }

    pub fn is(&self, key: &'static str, value: &str) -> bool {
        self.text(key).is_some_and(|text| text.eq_ignore_ascii_case(value))
    }

    pub fn parsed<T: DeserializeOwned + Default>(&self, key: &'static str) -> Result<T> {
        let parsed = self.get(key).map_or_else(|| Ok(T::default()), nested);
        parsed.map_err(|error| format!("its {key} cannot be read: {error}"))
    }

    /// For those that have no bearing on this task.
    pub fn ignore(&self, keys: &[&'static str]) {
        self.read.borrow_mut().extend(keys);
    }

    pub fn unread(&self) -> Vec<&'a str> {
        let read = self.read.borrow();
        let unread =
            self.values.iter().filter(|(key, it)| !read.contains(key.as_str()) && !is_blank(it));
        unread.map(|(key, _)| key.as_str()).collect()
    }
}

fn is_blank(value: &Value) -> bool {
    match value {
        Value::Null | Value::Bool(false) => true,
        Value::Bool(true) => false,
        Value::Number(number) => number.as_f64() == Some(0.0),
        Value::String(text) => matches!(text.trim(), "" | "[]" | "{}" | "null"),
        Value::Array(items) => items.iter().all(is_blank),
        Value::Object(map) => map.values().all(is_blank),
    }
}
