//! The fields for each kind of resource, and the document or the value that they come to.

use remora_core::secret::as_typed;
use remora_core::workflow::written::{self, CalendarFields};
use serde_json::{Map, Value};

use super::{Field, Input, Values};
use crate::prelude::*;
use crate::v1::resources;

/// What a form starts from.
pub enum Fields {
    Connection { r#type: String, schema: Value, stored: Map<String, Value> },
    Variable(String),
    Secret,
    Pool(u32),
    Calendar(CalendarFields),
}

impl Fields {
    /// `None` for a connection whose type has yet to be chosen.
    pub async fn of_new(
        api: &Api,
        kind: ResourceKind,
        r#type: Option<&str>,
    ) -> Result<Option<Self>> {
        Ok(match kind {
            ResourceKind::Connection => {
                let mut types = resources::catalog(api).await?.connection_types;
                let known = r#type.and_then(|it| types.remove_entry(it));
                known.map(|(r#type, schema)| Self::Connection {
                    r#type,
                    schema,
                    stored: Map::new(),
                })
            }
            ResourceKind::Variable => Some(Self::Variable(String::new())),
            ResourceKind::Secret => Some(Self::Secret),
            ResourceKind::Pool => Some(Self::Pool(1)),
            ResourceKind::Calendar => {
                let (years, holidays, workdays) = Default::default();
                let weekend = ["sat", "sun"].join(", ");
                Some(Self::Calendar(CalendarFields { years, weekend, holidays, workdays }))
            }
        })
    }

    pub async fn of(api: &Api, resource: &Resource) -> Result<Self> {
        let Resource { kind, namespace, name, .. } = resource;
        let gone = || resources::unknown(remora_store::ResourceId { kind: *kind, namespace, name });
        Ok(match kind {
            ResourceKind::Connection => {
                let found = api.store.resources().connection(namespace, name).await?;
                let found = found.ok_or_else(gone)?.hidden();
                let schema = resources::catalog(api).await?.connection_types.remove(&found.r#type);
                let stored = found.with.as_object().cloned().unwrap_or_default();
                Self::Connection {
                    r#type: found.r#type,
                    schema: schema.unwrap_or_default(),
                    stored,
                }
            }
            ResourceKind::Variable => Self::Variable(resource.value.clone().unwrap_or_default()),
            ResourceKind::Secret => Self::Secret,
            ResourceKind::Pool => Self::Pool(resource.slots.unwrap_or_default()),
            ResourceKind::Calendar => {
                let found = api.store.resources().calendar(namespace, name).await?;
                Self::Calendar(CalendarFields::of(&found.ok_or_else(gone)?))
            }
        })
    }

    pub fn show(&self, values: &Values) -> Vec<Field> {
        let line = || Input::Line("text");
        match self {
            Self::Connection { r#type, schema, stored } => {
                let heading =
                    values.field("", &format!("Settings of the type {type}"), Input::Heading);
                let setting = |key| setting_field(key, schema, stored, values);
                let more = takes_other_keys(schema)
                    .then(|| values.field("more", "Other settings", Input::Lines).hint("As YAML."));
                let settings = keys(schema, stored).into_iter().map(setting);
                [heading].into_iter().chain(settings).chain(more).collect()
            }
            Self::Variable(value) => vec![values.field_or("value", "Value", Input::Lines, value)],
            // Not even a refused form sends the value back.
            Self::Secret => {
                let field = values.field("value", "Value", Input::Lines).required();
                vec![Field { value: String::new(), ..field }]
            }
            Self::Pool(slots) => {
                let input = Input::Line("number");
                vec![values.field_or("slots", "Slots", input, &slots.to_string()).required()]
            }
            Self::Calendar(CalendarFields { years, weekend, holidays, workdays }) => vec![
                (values.field_or("years", "Years", line(), years))
                    .hint("Such as `2027` or `2027..2028`. By default, those that have dates."),
                values.field_or("weekend", "Weekend", line(), weekend),
                (values.field_or("holidays", "Holidays", Input::Lines, holidays)).hint(
                    "Dates such as `2027-01-01`, or ranges such as `2027-10-01..2027-10-07`.",
                ),
                values.field_or("workdays", "Weekend days that are worked", Input::Lines, workdays),
            ],
        }
    }

    pub fn text(&self, name: &str, values: &Values) -> String {
        let sent = |field: &str| values.0.get(field).map_or("", String::as_str);
        let typed = |field: &str| values.text(field).unwrap_or_default();
        match self {
            Self::Connection { r#type, schema, stored } => {
                let setting = |key: &str| {
                    let field = format!("with.{key}");
                    // A field cannot tell the text `007` from a number, or show a space at the end.
                    match stored.get(key).filter(|it| written::field_text(it) == sent(&field)) {
                        Some(untouched) => Some(written::setting(key, untouched)),
                        None => (values.get(&field))
                            .map(|it| written::typed_setting(key, it, &schema["properties"][key])),
                    }
                };
                let settings = keys(schema, stored).into_iter().filter_map(setting);
                written::connection(name, r#type, settings.chain(values.text("more")))
            }
            // A browser changes every line end, also in a value that nobody has touched.
            Self::Variable(old) if old.replace("\r\n", "\n") == sent("value") => old.clone(),
            Self::Variable(_) | Self::Secret => as_typed(sent("value")).to_owned(),
            Self::Pool(_) => written::pool(name, &typed("slots")),
            Self::Calendar(_) => {
                let [years, weekend, holidays, workdays] =
                    ["years", "weekend", "holidays", "workdays"].map(typed);
                written::calendar(name, &CalendarFields { years, weekend, holidays, workdays })
            }
        }
    }
}

fn is_required(schema: &Value, key: &str) -> bool {
    schema["required"].as_array().is_some_and(|keys| keys.iter().any(|it| it == key))
}

/// As the reader of settings decides it.
fn takes_other_keys(schema: &Value) -> bool {
    let is_open = ["oneOf", "anyOf"].iter().any(|key| schema.get(key).is_some());
    let by_default = is_open || schema.get("properties").is_none();
    schema.get("additionalProperties").map_or(by_default, |others| *others != false)
}

/// Those that the schema names and those that are stored, with the required ones first.
fn keys<'a>(schema: &'a Value, stored: &'a Map<String, Value>) -> Vec<&'a str> {
    let named = schema["properties"].as_object().into_iter().flat_map(Map::keys);
    let others = stored.keys().filter(|key| schema["properties"].get(key).is_none());
    let mut keys = Vec::from_iter(named.chain(others).map(String::as_str));
    keys.sort_by_key(|key| !is_required(schema, key));
    keys
}

/// The words that a setting can be, if its schema lists them all.
fn choices(schema: &Value) -> Vec<String> {
    let listed = |key: &str| schema[key].as_array().map_or(&[][..], Vec::as_slice);
    let alternatives = listed("oneOf").iter().chain(listed("anyOf"));
    let nested = Vec::from_iter(alternatives.filter(|it| it["type"] != "null").map(choices));
    if nested.iter().any(Vec::is_empty) {
        return Vec::new();
    }
    let own = listed("enum").iter().chain(schema.get("const")).filter_map(Value::as_str);
    own.map(str::to_owned).chain(nested.into_iter().flatten()).collect()
}

fn setting_field(key: &str, schema: &Value, stored: &Map<String, Value>, values: &Values) -> Field {
    let (value, about) = (stored.get(key).map(written::field_text), &schema["properties"][key]);
    let value = value.unwrap_or_default();
    let is = |r#type: &str| about["type"] == r#type || about["type"][0] == r#type;
    let example = if is("array") {
        " `[a, b]`"
    } else if is("object") {
        " `{key: value}`"
    } else if is("boolean") {
        " `true`, `false`"
    } else {
        ""
    };
    let choices = choices(about);
    let input = if choices.contains(&value) || (value.is_empty() && !choices.is_empty()) {
        Input::Choice([String::new()].into_iter().chain(choices).collect())
    } else if value.contains('\n') || is("object") {
        Input::Lines
    } else {
        Input::Line("text")
    };
    let hint = format!("{}{example}", about["description"].as_str().unwrap_or_default());
    let field = values.field_or(&format!("with.{key}"), key, input, &value).hint(hint.trim());
    Field { is_required: is_required(schema, key), ..field }
}
