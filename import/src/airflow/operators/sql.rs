//! `SQLExecuteQueryOperator` and `HiveOperator`.

use super::plugin;
use super::statements::{Dialect, Statements};
use crate::Result;
use crate::airflow::scope::Scope;
use crate::airflow::value::Value;
use crate::airflow::{connections, template};
use crate::text::Text;
use crate::yaml::Map;

/// Remora's sessions start in UTC, and Airflow's were in the server's zone.
const MYSQL_ZONE: &str = "set time_zone = @@global.time_zone;";
/// A session that has started in UTC cannot ask PostgreSQL for that zone. Any statement may depend
/// on it, through a column's type, a default or a trigger.
const POSTGRES_ZONE: &str = "its PostgreSQL session is in UTC: if the server has another time zone, \
    start the script with `set time zone 'ZONE';`, or `timestamptz` values and `current_date` differ";

pub fn query(scope: &mut Scope) -> Result<Map> {
    scope.ignore(&[
        "return_last",
        "show_return_value_in_logs",
        "requires_result_fetch",
        "postgres_conn_id",
        "mysql_conn_id",
    ]);
    let id = scope.constant("conn_id")?.ok_or("it names no connection")?;
    let dialect = match &*connections::find(scope, id)?.kind {
        "postgres" => Dialect::Postgres,
        "mysql" => Dialect::MySql,
        "hiveserver2" => Dialect::Hive,
        kind => return Err(format!("Remora has no plugin for its connection's type: `{kind}`")),
    };
    let mut statements = Statements::new(dialect);
    if dialect != Dialect::Hive {
        statements.bind(scope)?;
    }
    let sql = scope.take("sql").ok_or("it has no SQL")?;
    let scripts = sql.items().iter().map(|it| statements.translate(&template::fill(it, scope)?));
    let scripts = scripts.collect::<Result<Vec<_>>>()?;
    let script = match &scripts[..] {
        [only] => only.clone(),
        // A statement may end in a comment.
        several => String::from_iter(several.iter().map(|it| {
            match it.trim_end().trim_end_matches(';') {
                it if it
                    .lines()
                    .last()
                    .is_some_and(|line| line.contains("--") || line.contains('#')) =>
                {
                    format!("{it}\n;\n")
                }
                it => format!("{it};\n"),
            }
        })),
    };
    let (is_split, commits_each) = (scope.is_on("split_statements"), scope.is_on("autocommit"));
    if dialect == Dialect::Hive {
        let settings =
            Map::of("connection", connections::hive(scope, id)?).with("params", statements.params);
        return Ok(plugin("hive", settings.with("script", tidy(&script))));
    }
    let text = if dialect == Dialect::MySql {
        format!("{MYSQL_ZONE}\n{}\n", tidy(&script).trim_end())
    } else {
        scope.differs(POSTGRES_ZONE);
        tidy(&script)
    };
    // PostgreSQL runs several statements in one transaction if they come in one text.
    let is_one_text = dialect == Dialect::Postgres && !is_split && !matches!(sql, Value::List(_));
    let has_several = script.trim_end().trim_end_matches(';').contains(';');
    let database = scope.constant("database")?;
    let settings = Map::of("connection", connections::sql(scope, id, database)?)
        .with_some("transaction", (commits_each && !(is_one_text && has_several)).then_some(false))
        .with("params", statements.params)
        .with("script", text);
    Ok(plugin("sql", settings))
}

pub fn hive(scope: &mut Scope) -> Result<Map> {
    // Airflow has applied these to the script, and the rest name its job.
    scope.ignore(&["script_begin_tag", "mapred_job_name"]);
    let id = scope.constant("hive_cli_conn_id")?.unwrap_or("hive_cli_default");
    let mut statements = Statements::new(Dialect::Hive);
    let script = statements.translate(&scope.filled("hql")?.ok_or("it has no script")?)?;
    let mut conf = scope
        .map("hiveconfs")?
        .with_some("mapreduce.job.priority", scope.text("mapred_queue_priority")?);
    let queue: Option<Text> = scope.text("mapred_queue")?;
    for property in ["mapreduce.job.queuename", "tez.queue.name"] {
        conf = conf.with_some(property, queue.clone());
    }
    let schema = scope.constant("schema")?.unwrap_or("default");
    if !crate::text::is_identifier(schema) {
        return Err(format!("its `schema` is no plain name: `{schema}`"));
    }
    let is_the_first =
        connections::find(scope, id)?.schema.as_deref().unwrap_or("default") == schema;
    let script = if is_the_first {
        tidy(&script)
    } else {
        format!("use {schema};\n{}\n", tidy(&script).trim_end())
    };
    let settings = Map::of("connection", connections::hive(scope, id)?).with("conf", conf);
    Ok(plugin("hive", settings.with("params", statements.params).with("script", script)))
}

/// Without the blank lines and the indent that Python's triple quotes give, unless a string has them.
fn tidy(script: &str) -> String {
    let is_open = |line: &str| {
        ['\'', '"', '$'].iter().any(|it| line.matches(*it).count() % 2 == 1)
            || line.contains("$$")
            || line.contains('\\')
    };
    let filled = || script.lines().filter(|line| !line.trim().is_empty());
    let indent =
        filled().map(|line| line.len() - line.trim_start_matches(' ').len()).min().unwrap_or(0);
    let indent = if script.lines().any(is_open) || script.contains('\r') { 0 } else { indent };
    let text = match indent {
        0 => script.trim().to_owned(),
        _ => Vec::from_iter(script.lines().map(|line| line.get(indent..).unwrap_or_default()))
            .join("\n")
            .trim()
            .to_owned(),
    };
    if text.contains('\n') { text + "\n" } else { text }
}
