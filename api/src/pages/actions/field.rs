//! The fields of a form.

use serde::Serialize;
use serde_json::json;

use super::Values;
use crate::pages::frame::Frame;

#[derive(Default)]
pub struct Field {
    pub name: String,
    pub label: String,
    pub hint: String,
    pub value: String,
    pub input: Input,
    pub is_required: bool,
}

#[derive(Default)]
pub enum Input {
    /// A one-line `<input>`, with its `type`.
    Line(&'static str),
    Lines,
    /// Values, with their labels.
    Select(&'static [(&'static str, &'static str)]),
    /// Values that are their own labels. An empty one leaves the field unset.
    Choice(Vec<String>),
    Checkbox,
    #[default]
    Hidden,
    /// A heading for the fields after it.
    Heading,
}

impl Input {
    /// One that shows `value` as it is. A browser drops the line breaks of a line, and blanks a date or a
    /// number that it cannot read.
    fn able_to_show(self, value: &str) -> Self {
        let is_date = || value.len() == 10 && value.parse::<chrono::NaiveDate>().is_ok();
        match self {
            Self::Line(kind) if kind != "password" && value.contains(['\n', '\r']) => Self::Lines,
            Self::Line("date") if !value.is_empty() && !is_date() => Self::Line("text"),
            Self::Line("number") if !value.bytes().all(|it| it.is_ascii_digit()) => {
                Self::Line("text")
            }
            input => input,
        }
    }
}

impl Field {
    /// A hidden field that records how things stood when the form was shown. It never takes a sent value.
    pub fn seen(name: &str, value: &impl Serialize) -> Self {
        Self { name: name.to_owned(), value: json!(value).to_string(), ..Self::default() }
    }

    /// A parameter's field is labelled with its name, which is not ours to translate.
    pub fn label_in(&self, frame: &Frame) -> String {
        if ["param.", "with."].iter().any(|it| self.name.starts_with(it)) {
            self.label.clone()
        } else {
            frame.say(&self.label)
        }
    }

    pub fn hint(self, hint: &str) -> Self {
        Self { hint: hint.to_owned(), ..self }
    }

    /// Whether a link has given the field a value that it does not offer. The first option must not be
    /// sent in its place.
    pub fn has_other_value(&self) -> bool {
        let is_offered = match &self.input {
            Input::Select(options) => options.iter().any(|(value, _)| *value == self.value),
            Input::Choice(values) => values.contains(&self.value),
            _ => true,
        };
        !self.value.is_empty() && !is_offered
    }

    pub fn required(self) -> Self {
        Self { is_required: true, ..self }
    }
}

impl Values {
    pub(super) fn field(&self, name: &str, label: &str, input: Input) -> Field {
        self.field_or(name, label, input, "")
    }

    pub(super) fn field_or(&self, name: &str, label: &str, input: Input, default: &str) -> Field {
        let value = self.0.get(name).map_or(default, String::as_str).to_owned();
        let input = input.able_to_show(&value);
        Field { name: name.to_owned(), label: label.to_owned(), value, input, ..Field::default() }
    }
}
