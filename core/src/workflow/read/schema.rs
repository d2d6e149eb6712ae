//! What the readers accept, as a JSON Schema for editors.
//!
//! An editor must not mark a valid file, so the schema allows every short form, and requires no
//! setting that `defaults` could supply. `schema.json` has the keys, with [types of its own](expand).

use serde_json::{Map, Value, json};

use crate::workflow::Catalog;
use crate::workflow::limits::COUNT_LIMIT;

const TEXT: [&str; 4] = ["string", "number", "boolean", "null"];
const TEMPLATE: &str = r"\{[{%]";
const KEPT_KEYWORDS: &[&str] =
    &["additionalProperties", "default", "description", "enum", "maximum", "minimum", "required"];

pub fn json_schema(catalog: &Catalog) -> Value {
    let mut schema = serde_json::from_str(include_str!("schema.json")).expect("it is JSON");
    expand(&mut schema);

    let (plugins, types) = (&catalog.plugins, &catalog.connection_types);
    let task = &mut schema["definitions"]["task"];
    task["properties"]["uses"]["enum"] =
        plugins.keys().map(|it| json!(it)).chain([json!(null)]).collect();
    task["allOf"] = Value::from_iter(plugins.iter().map(|(name, plugin)| {
        let mut with = Within::Task.loosen(&plugin.settings);
        if let Some(r#type) = &plugin.connection_type {
            let description = format!("The name of a connection of type {type}.");
            with["properties"]["connection"] = json!({"type": TEXT, "description": description});
        }
        settings_for("uses", name, with)
    }));

    let connection = &mut schema["definitions"]["connection"];
    connection["properties"]["type"]["enum"] = types.keys().map(|name| json!(name)).collect();
    connection["allOf"] = (types.iter())
        .map(|(name, settings)| settings_for("type", name, Within::Connection.loosen(settings)))
        .collect();
    schema
}

fn settings_for(key: &str, name: &str, with: Value) -> Value {
    json!({
        "if": {"type": "object", "required": [key], "properties": {key: {"const": name}}},
        "then": {"properties": {"with": with}},
    })
}

/// Writes out the types that stand for the readers in `values.rs`. Null is a key with no value.
fn expand(schema: &mut Value) {
    let Value::Object(keywords) = schema else { return };
    keywords.values_mut().for_each(expand);
    let or_text = |more: &[&str]| json!([more, &TEXT].concat());
    let meaning = match keywords.get("type").and_then(Value::as_str).unwrap_or_default() {
        "text" => json!({"type": TEXT}),
        "texts" => json!({"type": or_text(&["array"]), "items": {"type": TEXT}}),
        "map" => json!({"type": ["object", "null"]}),
        "text map" => json!({"type": ["object", "null"], "additionalProperties": {"type": TEXT}}),
        "long form" => json!({"type": or_text(&["object"]), "additionalProperties": false}),
        "long list" => {
            json!({"type": or_text(&["object", "array"]), "additionalProperties": false})
        }
        "switch" => json!({"type": ["boolean", "string", "null"]}),
        "count" => json!({
            "type": ["integer", "string", "null"],
            "minimum": 0, "maximum": COUNT_LIMIT, "pattern": "^[0-9]+$",
        }),
        // Only zero needs no unit.
        "duration" => json!({
            "type": ["string", "integer", "null"],
            "minimum": 0, "maximum": 0, "pattern": r"^(0|\s*([0-9.]+\s*[a-zµ]+\s*)+)$",
        }),
        _ => return,
    };
    keywords.extend(into_map(meaning));
}

#[derive(Clone, Copy, PartialEq)]
enum Within {
    /// A template fits anywhere.
    Task,
    /// A template fits anywhere too, and a secret wherever text does.
    Connection,
}

impl Within {
    /// A plugin's schema, widened to all that `settings.rs` reads as fitting it.
    fn loosen(self, strict: &Value) -> Value {
        let mut schema = Map::new();
        for (keyword, value) in strict.as_object().into_iter().flatten() {
            let (keyword, loose) = match (&**keyword, value) {
                ("properties", Value::Object(all)) => {
                    ("properties", all.iter().map(|(key, it)| (key, self.loosen(it))).collect())
                }
                ("oneOf" | "anyOf", Value::Array(all)) => {
                    ("anyOf", all.iter().map(|it| self.loosen(it)).collect())
                }
                (keyword @ ("items" | "additionalProperties"), Value::Object(_)) => {
                    (keyword, self.loosen(value))
                }
                ("required", _) if self == Self::Task => continue,
                ("const", _) => ("enum", json!([value])),
                (keyword, _) if KEPT_KEYWORDS.contains(&keyword) => (keyword, value.clone()),
                _ => continue,
            };
            schema.insert(keyword.to_owned(), loose);
        }
        if schema.contains_key("properties") && !schema.contains_key("anyOf") {
            schema.entry("additionalProperties").or_insert(false.into());
        }
        match schema.remove("enum") {
            Some(choices) => {
                let (null, template) = (json!({"type": "null"}), Self::Task.stand_in());
                let choices = [json!({"enum": choices}), null, template, self.stand_in()];
                schema.insert("anyOf".to_owned(), json!(choices));
            }
            None => self.widen_type(&strict["type"], &mut schema),
        }
        Value::Object(schema)
    }

    fn widen_type(self, strict: &Value, schema: &mut Map<String, Value>) {
        let mut types = strict.as_array().cloned().unwrap_or_else(|| vec![strict.clone()]);
        types.retain(|name| name != "null");
        let [Value::String(name)] = &types[..] else { return };
        let widened = match (&**name, self) {
            ("string", Self::Task) => json!({"type": TEXT}),
            ("string", Self::Connection) => json!({"anyOf": [{"type": TEXT}, self.stand_in()]}),
            ("array", _) => json!({"type": ([&["array"][..], &TEXT].concat())}),
            ("object", _) => json!({"type": ["object", "string", "null"], "pattern": TEMPLATE}),
            ("boolean", _) => json!({"type": ["boolean", "string", "null"]}),
            _ => {
                json!({"type": [name, "string", "null"], "pattern": format!("^[-+.0-9eE ]+$|{TEMPLATE}")})
            }
        };
        for (keyword, value) in into_map(widened) {
            schema.entry(keyword).or_insert(value);
        }
    }

    fn stand_in(self) -> Value {
        match self {
            Self::Task => json!({"type": "string", "pattern": TEMPLATE}),
            Self::Connection => json!({
                "type": "object",
                "required": ["secret"],
                "properties": {"secret": {"type": TEXT, "description": "The name of a secret."}},
                "additionalProperties": false,
            }),
        }
    }
}

fn into_map(keywords: Value) -> Map<String, Value> {
    serde_json::from_value(keywords).expect("it is written as a map")
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use super::super::{
        CONNECTION_KEYS, POOL_KEYS, alerts, flow, schedule, task, webhook, workflow,
    };
    use super::*;

    #[test]
    fn it_has_the_readers_keys_and_choices() {
        fn words<T>(choices: &[(&'static str, T)]) -> Vec<&'static str> {
            choices.iter().map(|(word, _)| *word).collect()
        }

        let schema: Value = serde_json::from_str(include_str!("schema.json")).unwrap();
        for (place, known) in [
            ("connection/properties", CONNECTION_KEYS),
            ("pool/properties", POOL_KEYS),
            ("calendar/properties", super::super::calendar::KEYS),
            ("schedule/properties/days_off/enum", &words(super::super::calendar::DAYS_OFF)),
            ("typed_param/properties", super::super::params::KEYS),
            ("typed_param/properties/type/enum", &words(super::super::params::TYPES)),
            ("variables/properties", super::super::variables::KEYS),
            ("library/properties", super::super::shared::LIBRARY_KEYS),
            ("workflow/properties", workflow::KEYS),
            ("schedule/properties", schedule::KEYS),
            ("webhook/properties", webhook::KEYS),
            ("webhook/properties/sender/enum", &words(webhook::SENDERS)),
            ("task/properties", &task::KEYS),
            ("namespace/properties", alerts::ROUTES_KEYS),
            ("cluster/properties", alerts::ROUTES_KEYS),
            ("cluster_event/enum", &words(alerts::CLUSTER_EVENTS)),
            ("event/enum", &words(alerts::EVENTS)),
            ("workflow/properties/on_failure/enum", &words(workflow::ON_FAILURE)),
            ("task/properties/when/enum", &words(flow::WHEN)),
            ("task/properties/on_worker_loss/enum", &words(task::ON_WORKER_LOSS)),
            ("task/properties/if_unreachable/enum", &words(task::IF_UNREACHABLE)),
            ("task/properties/background_work/enum", &words(task::BACKGROUND_WORK)),
            ("task/properties/savepoint_signal/enum", &words(task::SAVEPOINT_SIGNAL)),
        ] {
            let listed: BTreeSet<_> = match schema["definitions"].pointer(&format!("/{place}")) {
                Some(Value::Object(keys)) => keys.keys().map(String::as_str).collect(),
                Some(Value::Array(choices)) => choices.iter().filter_map(Value::as_str).collect(),
                _ => panic!("{place}"),
            };
            assert_eq!(listed, known.iter().copied().collect(), "{place}");
        }
    }
}
