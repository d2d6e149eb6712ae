//! A DAG's parameters.

use remora_core::workflow::check_name;
use serde_json::Value as Json;

use super::description::Param;
use super::estate::Dag;
use super::value::Value;
use crate::Topic;
use crate::yaml::{Map, Node};

fn data(value: &Value) -> Option<Node> {
    value.to_node(&mut |leaf| leaf.text().map(Node::from).ok_or(())).ok()
}

/// One that cannot be declared keeps the default that the DAG's file gives it.
pub fn can_declare(name: &str, param: &Param) -> bool {
    check_name(name).is_ok() && param.get("default").is_none_or(|it| data(it).is_some())
}

/// The keys `params` and `typed_params`.
pub fn keys(dag: &Dag, notes: &mut Vec<(Topic, String)>) -> Map {
    let (mut plain, mut typed) = (Map::default(), Map::default());
    for (name, param) in &dag.facts.params {
        if !can_declare(name, param) {
            notes.push((Topic::Differs, format!("a parameter cannot be overridden, and keeps the value that the DAG's file gives it: `{name}`")));
            continue;
        }
        let default = param.get("default").filter(|it| !matches!(it, Value::Plain(Json::Null)));
        let rule = |key: &str| {
            param.get(key).filter(|it| it.is_truthy() || it.number().is_some()).and_then(data)
        };
        // Here a parameter with no value is null whatever its choices.
        let choices = param.get("enum").map(Value::items).unwrap_or_default().iter();
        let choices = choices.filter(|it| !matches!(it, Value::Plain(Json::Null)));
        let rules = Map::default()
            .with("choices", Vec::from_iter(choices.filter_map(data)))
            .with_some("min", rule("minimum"))
            .with_some("max", rule("maximum"))
            .with_some("description", rule("description"));
        let kind = type_of(param);
        match default.and_then(data) {
            Some(default) if rules.is_empty() && kind != Some("number") => plain.set(name, default),
            default => {
                let keys = Map::default()
                    .with_some("type", kind.or(default.is_none().then_some("string")))
                    .with_some("default", default)
                    .with_some("required", (!param.contains_key("default")).then_some(true));
                typed.set(name, keys.and(rules));
            }
        }
    }
    if dag.takes_date {
        typed.set(
            "logical_date",
            Map::of("default", "").with("description", "In place of the run's own time"),
        );
    }
    if dag.takes_conf {
        typed.set(
            "conf",
            Map::of("type", "map").with("description", "What tasks read as dag_run.conf"),
        );
    }
    Map::of("params", plain).with("typed_params", typed)
}

fn type_of(param: &Param) -> Option<&'static str> {
    let mut names =
        param.get("type").map(Value::items).unwrap_or_default().iter().filter_map(Value::text);
    match (names.find(|name| *name != "null"), param.get("default")) {
        (_, Some(Value::Plain(json))) if json.is_f64() => Some("number"),
        (Some("number"), _) => Some("number"),
        // Any other default shows its type by itself.
        (_, Some(default)) if !matches!(default, Value::Plain(Json::Null)) => None,
        (Some("integer"), _) => Some("integer"),
        (Some("boolean"), _) => Some("boolean"),
        (Some("array"), _) => Some("list"),
        (Some("object"), _) => Some("map"),
        _ => None,
    }
}
