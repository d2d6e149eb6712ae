//! Tests through the public functions, with files as people write them.

mod approvers;
mod artifacts;
mod calendars;
mod files;
mod includes;
mod mistakes;
mod plugin_settings;
mod runs;
mod size;
mod task_limits;
mod typed_params;
mod values;
mod variables;
mod webhooks;
mod written;

use std::collections::BTreeMap;
use std::sync::LazyLock;

use serde_json::{Value, json};

use super::*;

/// Schemas in the forms that schemars writes.
static CATALOG: LazyLock<Catalog> = LazyLock::new(|| {
    let texts = json!({"type": "array", "items": {"type": "string"}});
    let object = |properties: Value, required: &[&str]| json!({"type": "object", "additionalProperties": false, "properties": properties, "required": required});
    let plugin = |settings, connection: Option<&str>| PluginInfo {
        settings,
        connection_type: connection.map(Into::into),
    };
    let shell = object(json!({"script": {"type": "string", "x-script": true}}), &["script"]);
    let modes = json!({"oneOf": [{"type": "string", "const": "cluster"}, {"type": "string", "const": "client"}]});
    let spark = json!({
        "app": {"type": "string"},
        "args": texts,
        "conf": {"type": "object", "additionalProperties": {"type": "string"}},
        "deploy_mode": {"anyOf": [modes, {"type": "null"}]},
        "executors": {"type": ["integer", "null"], "minimum": 1},
        "jars": {"anyOf": [{"type": "string"}, texts]},
        "verbose": {"type": "boolean"},
    });
    let yarn = json!({"resource_managers": texts, "user": {"type": ["string", "null"]}});
    Catalog {
        rules: std::sync::Arc::new(Rules),
        plugins: BTreeMap::from([
            ("shell".into(), plugin(shell, Some("yarn"))),
            ("spark".into(), plugin(object(spark, &["app"]), Some("yarn"))),
            ("http".into(), plugin(object(json!({"body": true}), &[]), None)),
        ]),
        connection_types: BTreeMap::from([
            ("yarn".into(), object(yarn, &["resource_managers"])),
            ("sql".into(), json!({"type": "object"})),
        ]),
    }
});

struct Rules;

impl PluginRules for Rules {
    fn check_settings(&self, _: &str, with: &Value, has_connection: bool) -> Result<(), String> {
        if with["deploy_mode"] == "cluster" && !has_connection {
            return Err("cluster mode needs a connection".into());
        }
        Ok(())
    }

    fn check_connection(&self, _: &str, with: &Value) -> Result<(), String> {
        if with["resource_managers"] == json!([]) {
            return Err("no ResourceManager is listed".into());
        }
        Ok(())
    }
}

fn parsed(text: &str) -> Parsed {
    parse(&Source { path: "flows/daily.yaml".into(), text: text.into() }, &CATALOG)
}

/// The first workflow of a file that has no problems, after a trip through its stored form.
#[track_caller]
pub(crate) fn workflow(text: &str) -> Workflow {
    let parsed = parsed(text);
    assert_eq!(parsed.problems, [], "{text}");
    let Document::Workflow { workflow, .. } = &parsed.documents[0] else {
        panic!("not a workflow")
    };
    let stored: Workflow = serde_json::from_str(&serde_json::to_string(workflow).unwrap()).unwrap();
    assert!(stored == *workflow, "storing changed the workflow");
    stored
}

/// Each problem as `text at its span: message; help`.
fn describe(text: &str, problems: &[Problem]) -> Vec<String> {
    (problems.iter())
        .map(|Problem { span, message, help, .. }| {
            format!("{}: {message}; {}", &text[span.start..span.end], help.as_deref().unwrap_or(""))
        })
        .collect()
}

/// Asserts that a file has one problem, an error, whose description has `expected` in it.
#[track_caller]
fn assert_refused(text: &str, expected: &str) {
    let parsed = parsed(text);
    let problems = describe(text, &parsed.problems);
    assert!(
        parsed.has_errors() && problems.len() == 1 && problems[0].contains(expected),
        "expected {expected:?} of {text:.300}\nfound {problems:#?}"
    );
}

/// The YAML examples of docs/reference/workflows.md.
fn documented_examples() -> impl Iterator<Item = &'static str> {
    let page = include_str!("../../../../docs/reference/workflows.md");
    page.split("```yaml\n").skip(1).filter_map(|rest| rest.split("```").next())
}
