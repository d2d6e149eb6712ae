//! The OpenAPI document: what the handlers' signatures say, and what all operations share.

use aide::openapi::OpenApi;
use serde_json::{Map, Value, json};

use super::idempotency::{KEY_HEADER, KEY_PATTERN, NEVER_STORED};
use crate::V1;
use crate::prelude::*;

pub async fn get_openapi(reader: Reader) -> Json<Map<String, Value>> {
    let base = reader.master.public_url().map_or("", |url| url.path());
    let mut api = OpenApi::default();
    let failure = aide::generate::in_context(|context| context.schema.subschema_for::<Failure>());
    _ = super::documented().finish_api(&mut api);

    let mut api = json!(api);
    api["info"] = json!({"title": "Remora", "version": env!("CARGO_PKG_VERSION")});
    api["servers"] = json!([{"url": format!("{base}{V1}")}]);
    api["security"] = json!([{"token": []}]);
    api["components"]["securitySchemes"] = json!({"token": {"type": "http", "scheme": "bearer"}});
    let failure = |meaning| json!({"description": meaning, "content": {"application/json": {"schema": failure}}});
    for (path, item) in members(&mut api["paths"]) {
        for (method, operation) in members(item) {
            operation["responses"]["4XX"] = failure("Refused, and nothing has changed.");
            operation["responses"]["5XX"] =
                failure("It may have been done or not. Send it again, to any master.");
            let mut parameters: Vec<_> = path.split('/').filter_map(path_parameter).collect();
            parameters.extend(operation["parameters"].as_array().into_iter().flatten().cloned());
            let takes_key = method == "post" && !NEVER_STORED.contains(&&**path);
            parameters.extend(takes_key.then(idempotency_key));
            parameters.extend((method == "post" && path.starts_with("/runs/")).then(generation));
            operation["tags"] = json!([path.split(['/', '.']).nth(1)]);
            operation["parameters"] = parameters.into();
        }
    }
    if let Some(schemas) = api["components"]["schemas"].as_object_mut() {
        // The fields of query types are listed as parameters, so their schemas are unused.
        schemas.retain(|name, _| !name.ends_with("Query") && name != "InNamespace");
    }
    simplify(&mut api);
    Json(serde_json::from_value(api).expect("it is an object"))
}

/// Rewrites what is valid JSON Schema, but more than generators of clients can read.
fn simplify(value: &mut Value) {
    match value {
        Value::Object(object) => {
            object.retain(|key, value| !(key == "default" && value.is_null()));
            let properties = object.get_mut("properties").into_iter().flat_map(members);
            let untyped = properties.filter(|(_, schema)| **schema == true);
            untyped.for_each(|(_, schema)| *schema = json!({}));
            object.values_mut().for_each(simplify);
        }
        Value::Array(items) => items.iter_mut().for_each(simplify),
        _ => {}
    }
}

fn members(object: &mut Value) -> impl Iterator<Item = (&String, &mut Value)> {
    object.as_object_mut().into_iter().flatten()
}

fn path_parameter(segment: &str) -> Option<Value> {
    let name = segment.strip_prefix('{')?.strip_suffix('}')?;
    let schema = match name {
        "run" | "backfill" => json!({"type": "integer", "format": "int64"}),
        "version" => json!({"type": "integer", "format": "int32"}),
        _ => json!({"type": "string", "minLength": 1}),
    };
    Some(json!({"name": name, "in": "path", "required": true, "schema": schema}))
}

fn generation() -> Value {
    json!({
        "name": GENERATION_HEADER,
        "in": "header",
        "description": "The run's generation as the caller saw it. A run that has been restarted since is left alone.",
        "schema": {"type": "integer", "minimum": 0, "maximum": u32::MAX},
    })
}

fn idempotency_key() -> Value {
    json!({
        "name": KEY_HEADER,
        "in": "header",
        "description": "For 24 hours, a repeat with this key and token does nothing, and gets the first reply.",
        "schema": {"type": "string", "pattern": KEY_PATTERN},
    })
}
