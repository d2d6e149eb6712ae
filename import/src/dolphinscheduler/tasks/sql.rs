//! SQL.

use super::plugin;
use crate::Result;
use crate::dolphinscheduler::scope::Scope;
use crate::dolphinscheduler::scripts::sql::{Dialect, translate};
use crate::yaml::Map;

pub fn sql(scope: &mut Scope) -> Result<Map> {
    let settings = &scope.settings;
    let (engine, dialect) = match &*settings.required("type")? {
        "POSTGRESQL" => ("postgres", Dialect::Postgres),
        "MYSQL" => ("mysql", Dialect::MySql),
        "CLICKHOUSE" => ("clickhouse", Dialect::ClickHouse),
        "DORIS" => ("doris", Dialect::MySql),
        "STARROCKS" => ("starrocks", Dialect::MySql),
        other => return Err(format!("the `sql` plugin has no driver for {other}")),
    };
    let source = settings.required("datasource")?;
    let before: Vec<String> = settings.parsed("preStatements")?;
    let after: Vec<String> = settings.parsed("postStatements")?;
    let is_query = !settings.is("sqlType", "1");
    if let Some(output) =
        scope.task.outputs().find(|it| it.r#type == "LIST" || !is_query || !after.is_empty())
    {
        return Err(format!(
            "its output `{}` is not a column of the last statement's first row",
            output.name
        ));
    }
    let statements = before.into_iter().chain([settings.required("sql")?]).chain(after);
    let script: String =
        statements.filter(|it| !it.trim().is_empty()).map(|it| terminated(&it)).collect();
    let connection = scope.data_source(&source, "sql", &format!("with `engine: {engine}`"))?;
    let settings = Map::of("connection", connection).with("transaction", false);
    scope.differs(match engine {
        "postgres" | "mysql" => "SQL sessions are in UTC",
        _ => "a script that has changed something is retried only with `idempotent: true`",
    });
    let script = translate(&script, dialect, scope)?;
    Ok(plugin(
        "sql",
        settings.with("params", Map::from_iter(scope.variables.clone())).with("script", script),
    ))
}

fn terminated(statement: &str) -> String {
    let statement = statement.trim();
    let last_line = statement.lines().last().unwrap_or_default();
    match last_line.contains("--") || last_line.contains('#') {
        true => format!("{statement}\n;\n"),
        false => format!("{};\n", statement.trim_end_matches(';')),
    }
}
