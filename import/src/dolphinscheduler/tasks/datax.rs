//! DATAX, as a script that writes the job and starts DataX.

use serde_json::{Value, json};

use super::{local, login};
use crate::Result;
use crate::dolphinscheduler::scope::Scope;
use crate::dolphinscheduler::scripts::sql::{Dialect, Kind, outline, tokens};
use crate::text::{is_identifier, with_input};
use crate::yaml::Map;

pub fn datax(scope: &mut Scope) -> Result<Map> {
    let (mut job, secrets) = match scope.settings.is("customConfig", "1") {
        true => (scope.settings.required("json")?, Map::default()),
        false => from_form(scope)?,
    };
    scope.settings.ignore(&["json", "dsType", "dtType", "jobSpeedByte", "jobSpeedRecord"]);
    // DataX itself fills in `$name` from the parameters that DolphinScheduler hands it.
    let mut pieces = job.split('$');
    let start = pieces.next().unwrap_or_default().to_owned();
    job = pieces.fold(start, |job, piece| {
        let rest = piece.trim_start_matches(|c: char| c.is_ascii_alphanumeric() || c == '_');
        let name = &piece[..piece.len() - rest.len()];
        match is_identifier(name) && scope.type_of(name).is_some() {
            true => format!("{job}${{{name}}}{rest}"),
            false => format!("{job}${piece}"),
        }
    });
    let gigabytes =
        |key| scope.settings.text(key).and_then(|it| it.parse::<u32>().ok()).unwrap_or(1);
    let memory = format!("-Xms{}G -Xmx{}G", gigabytes("xms"), gigabytes("xmx"));
    scope.supply("DataX on the workers, with `DATAX_HOME` or `DATAX_LAUNCHER` set");
    let helper = scope.helper("datax.sh", include_str!("datax.sh"));
    let script = format!("{}bash {helper} job.json '{memory}'", with_input("cat > job.json", &job));
    Ok(Map::of("secrets", secrets).and(local::bash(&script, scope)?))
}

/// The job that DolphinScheduler makes of a query and a table, and the task's `secrets`.
fn from_form(scope: &mut Scope) -> Result<(String, Map)> {
    let settings = &scope.settings;
    let (source, target) = (settings.required("dsType")?, settings.required("dtType")?);
    let query = settings.required("sql")?;
    let quote = match &*target {
        "MYSQL" | "CLICKHOUSE" | "DATABEND" => "`",
        "POSTGRESQL" | "ORACLE" | "SQLSERVER" => "\"",
        _ => "",
    };
    let columns = columns(&query).ok_or("its query does not name each of its columns")?;
    let mut writer = json!({
        "username": "@TARGET_USER@", "password": "@TARGET_PASSWORD@",
        "column": Vec::from_iter(columns.iter().map(|name| format!("{quote}{name}{quote}"))),
        "connection": [{"table": [settings.required("targetTable")?], "jdbcUrl": "@TARGET_URL@"}],
    });
    for (key, setting) in [("preSql", "preStatements"), ("postSql", "postStatements")] {
        if let statements @ [_, ..] = &settings.parsed::<Vec<String>>(setting)?[..] {
            writer[key] = statements.into();
        }
    }
    let reader = json!({
        "username": "@SOURCE_USER@", "password": "@SOURCE_PASSWORD@",
        "connection": [{"querySql": [query], "jdbcUrl": ["@SOURCE_URL@"]}],
    });
    let mut speed = json!({"channel": 1});
    for (key, setting) in [("byte", "jobSpeedByte"), ("record", "jobSpeedRecord")] {
        if let Some(limit) = settings.text(setting).and_then(|it| it.parse::<u64>().ok()) {
            speed[key] = limit.into();
        }
    }
    let content = json!({
        "reader": {"name": plugin_name(&source, "reader"), "parameter": reader},
        "writer": {"name": plugin_name(&target, "writer"), "parameter": writer},
    });
    let job: Value = json!({
        "core": {"transport": {"channel": {"speed": speed}}},
        "job": {"content": [content], "setting": {"speed": speed, "errorLimit": {"record": 0, "percentage": 0}}},
    });
    let (from, to) = (settings.required("dataSource")?, settings.required("dataTarget")?);
    let secrets = login::jdbc(scope, "SOURCE", &from).and(login::jdbc(scope, "TARGET", &to));
    Ok((format!("{job:#}"), secrets))
}

fn plugin_name(kind: &str, role: &str) -> String {
    match (kind, role) {
        ("MYSQL" | "POSTGRESQL" | "ORACLE" | "SQLSERVER" | "CLICKHOUSE", _)
        | ("DATABEND", "writer") => kind.to_lowercase() + role,
        _ => format!("rdbms{role}"),
    }
}

/// The names of a query's columns. For `*` or a bare expression, DolphinScheduler asks the database.
fn columns(query: &str) -> Option<Vec<String>> {
    // Only the last SELECT of a union counts there.
    let selects = outline(query, Dialect::Trino).iter().filter(|it| *it == "select").count();
    let (mut depth, mut seen, mut items) = (0_usize, 0, vec![Vec::new()]);
    let code =
        tokens(query, Dialect::Trino).filter(|it| it.0 != Kind::Comment && !it.1.trim().is_empty());
    for (kind, token) in code {
        depth = depth.checked_sub(usize::from(token == ")"))?;
        match (depth, &*token.to_lowercase()) {
            (0, "select") => seen += 1,
            (0, "from" | ";") if seen == selects => break,
            (0, ",") if seen == selects => items.push(Vec::new()),
            (0, "distinct") => {}
            (0, _) if seen == selects => items.last_mut()?.push((kind, token)),
            _ => {}
        }
        depth += usize::from(token == "(");
    }
    let name = |item: Vec<(Kind, &str)>| {
        let (&(kind, last), before) = item.split_last()?;
        let is_name = matches!(kind, Kind::QuotedName | Kind::String)
            || (kind == Kind::Word
                && !last.contains('$')
                && !last.starts_with(|c: char| c.is_ascii_digit())
                && !last.eq_ignore_ascii_case("end"));
        let is_named = match before {
            [] => kind != Kind::String,
            [.., (_, ".")] => before.iter().all(|it| it.0 != Kind::Other || it.1 == "."),
            [.., (kind, token)] => *kind != Kind::Other || *token == ")",
        };
        (is_name && is_named).then(|| last.replace(['`', '"', '\''], ""))
    };
    items.into_iter().map(name).collect()
}
