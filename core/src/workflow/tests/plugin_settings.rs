//! Settings of built-in plugins that older workers do not know.

use serde_json::json;

use super::{CATALOG, workflow};
use crate::dispatch::Requirements;
use crate::worker::{Feature, Offer};
use crate::workflow::{PluginSchemas, Source, parse};

#[test]
fn an_older_worker_gets_only_the_tasks_whose_settings_it_knows() {
    let older = Offer { plugins: ["python", "sql"].map(String::from).into(), ..Offer::default() };
    let current = Offer { supports: Feature::ALL.iter().copied().collect(), ..older.clone() };
    for (plugin, key, lacking) in [
        ("python", "file", None),
        ("python", "requirements", Some(Feature::PythonRequirements)),
        ("sql", "params", None),
        ("sql", "file", Some(Feature::SqlFiles)),
        ("sql", "load", Some(Feature::SqlFiles)),
        ("sql", "export", Some(Feature::SqlFiles)),
    ] {
        let mut task = workflow("tasks: {a: {run: x}}").task("a").unwrap().clone();
        task.uses = plugin.to_owned();
        task.inputs.with = [(key.to_owned(), json!("x"))].into_iter().collect();
        let wanted = Requirements::new("default", &task);
        assert!(current.serves(&wanted));
        assert_eq!(older.serves(&wanted), lacking.is_none(), "{plugin} {key}");
        assert_eq!(older.missing_feature(&wanted).map(|(feature, _)| feature), lacking);
    }
}

#[test]
fn a_default_file_does_not_reach_a_sql_task_that_has_a_script() {
    let plugin = |name: &str| PluginSchemas {
        name: name.to_owned(),
        settings: json!({"properties": {"script": {"type": "string"}, "file": {"type": "string"}}}),
        connection: None,
    };
    let catalog = CATALOG.clone().with_plugins(vec![plugin("python"), plugin("sql")]);
    let text = "
defaults: {with: {file: job}}
tasks:
  program: {uses: python}
  inline: {uses: sql, with: {script: select 1}}
  stored: {uses: sql}
  both: {uses: sql, with: {script: select 1, file: own}}";
    let parsed = parse(&Source { path: "daily.yaml".into(), text: text.into() }, &catalog);
    assert_eq!(parsed.problems, []);
    let (flow, _) = parsed.workflows().next().unwrap();
    let file = |name: &str| flow.task(name).unwrap().inputs.with.get("file").cloned();
    assert_eq!(
        json!(["program", "inline", "stored", "both"].map(file)),
        json!(["job", null, "job", "own"])
    );
}

#[test]
fn a_template_in_a_script_is_pointed_to_where_its_plugin_takes_values() {
    let mut catalog = CATALOG.clone();
    let mut sql = catalog.plugins["shell"].clone();
    sql.settings["properties"]["params"] = json!({"type": "object"});
    catalog.plugins.insert("sql".into(), sql);
    for (plugin, place) in [("shell", "`env`"), ("sql", "`with.params`")] {
        let task = json!({"uses": plugin, "with": {"script": "select '{{ run.date }}'"}});
        let text = format!("tasks: {}", json!({"a": task}));
        let parsed = parse(&Source { path: "daily.yaml".into(), text }, &catalog);
        assert_eq!(parsed.problems.len(), 1, "{plugin}");
        assert!(parsed.problems[0].help.as_deref().unwrap().contains(place), "{plugin}");
    }
}
