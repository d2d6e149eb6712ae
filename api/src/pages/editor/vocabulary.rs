//! What completion and the forms offer: the keys of a file, and the names in a namespace.

use std::collections::BTreeMap;
use std::slice::from_ref;

use remora_core::workflow::json_schema;
use remora_store::WorkflowFilter;
use serde_json::{Value, json};

use super::Asked;
use crate::prelude::*;

pub async fn gather(asked: &Asked) -> Reply<Value> {
    let Asked { api, namespace, .. } = asked;
    let (store, namespaces) = (&api.store, Some(from_ref(namespace)));
    let catalog = asked.catalog().await?;
    let plugins = catalog.plugins.iter().map(|(name, plugin)| {
        (name, json!({"settings": plugin.settings, "connectionType": plugin.connection_type}))
    });
    let filter = WorkflowFilter { namespaces, limit: PAGE_LIMIT, ..WorkflowFilter::default() };
    let workflows = store.workflows().list(filter).await?.into_iter().map(|it| it.name);
    let pools = store.pools().list(namespaces).await?.into_iter().map(|it| it.name);
    let calendars =
        store.calendars().list(namespaces).await?.into_iter().map(|it| it.calendar.name);
    let secrets = store.secrets().list(namespaces).await?.into_iter().map(|it| it.name);
    let variables = store.variables().list(namespaces).await?.into_iter().map(|it| it.name);
    let connections = store.workflows().connection_types(namespace).await?;
    // The schema has each plugin's settings too, but loosened for templates, which hides their types.
    let mut schema = json_schema(&catalog);
    for kind in ["task", "connection"] {
        schema["definitions"][kind]["allOf"].take();
    }
    Ok(Json(json!({
        "definitions": schema["definitions"],
        "plugins": BTreeMap::from_iter(plugins),
        "connections": connections,
        "workflows": Vec::from_iter(workflows),
        "pools": Vec::from_iter(pools),
        "calendars": Vec::from_iter(calendars),
        "secrets": Vec::from_iter(secrets),
        "variables": Vec::from_iter(variables),
    })))
}
