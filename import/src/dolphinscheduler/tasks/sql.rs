//! SQL and PROCEDURE, which DolphinScheduler runs through JDBC.

use remora_core::zone::Tz;

use super::plugin;
use crate::Result;
use crate::dolphinscheduler::export::{Parameter, Task, as_text};
use crate::dolphinscheduler::outputs;
use crate::dolphinscheduler::scope::Scope;
use crate::dolphinscheduler::scripts::sql::{
    Dialect, Kind, Parameters, outline, statements, tokens, translate,
};
use crate::yaml::Map;

#[derive(Clone, Copy)]
struct Engine {
    plugin: &'static str,
    /// The connection's `engine`, for the `sql` plugin.
    name: &'static str,
    dialect: Dialect,
}

impl Engine {
    fn of(kind: &str) -> Result<Self> {
        let (plugin, name, dialect) = match kind {
            "POSTGRESQL" => ("sql", "postgres", Dialect::Postgres),
            "MYSQL" => ("sql", "mysql", Dialect::MySql),
            "CLICKHOUSE" => ("sql", "clickhouse", Dialect::ClickHouse),
            "DORIS" => ("sql", "doris", Dialect::MySql),
            "STARROCKS" => ("sql", "starrocks", Dialect::MySql),
            "HIVE" => ("hive", "", Dialect::Hive),
            "SPARK" => ("hive", "", Dialect::Spark),
            "TRINO" | "PRESTO" => ("trino", "", Dialect::Trino),
            other => return Err(format!("no plugin runs SQL on {other}")),
        };
        Ok(Self { plugin, name, dialect })
    }

    fn has_transactions(self) -> bool {
        matches!(self.name, "postgres" | "mysql")
    }
}

pub fn sql(scope: &mut Scope) -> Result<Map> {
    let engine = Engine::of(&scope.settings.required("type")?)?;
    let listed = |key| -> Result<Vec<String>> {
        let statements: Vec<String> = scope.settings.parsed(key)?;
        Ok(statements.into_iter().filter(|it| !it.trim().is_empty()).collect())
    };
    let (before, after) = (listed("preStatements")?, listed("postStatements")?);
    let (mut main, is_query) =
        (scope.settings.required("sql")?, !scope.settings.is("sqlType", "1"));
    if let [first, _, ..] = statements(&main, engine.dialect)[..]
        && is_query
        && !scope.is_before(3, 2)
    {
        scope.differs("only its first statement runs, as in a query from 3.2 on");
        main = first.to_owned();
    }
    if let Some(output) = scope.task.outputs().next() {
        if !after.is_empty() {
            return Err(format!(
                "statements follow the one that gives its output `{}`",
                output.name
            ));
        }
        main = if is_query { query(main, engine, scope)? } else { counted(&main, engine, output)? };
    }
    run(before.into_iter().chain([main]).chain(after).collect(), engine, scope)
}

/// Whether the task is a query that always finds exactly one row.
pub fn gives_one_row(task: &Task) -> bool {
    let setting = |key: &str| task.task_params.of_type.get(key).map(as_text).unwrap_or_default();
    let engine = Engine::of(&setting("type")).ok().filter(|_| task.task_type == "SQL");
    engine.filter(|_| setting("sqlType") != "1").is_some_and(|engine| {
        let outline = outline(&setting("sql"), engine.dialect);
        let has = |words: &[&str]| outline.iter().any(|it| words.contains(&&**it));
        let columns = outline.split(|it| it == "from").next().unwrap_or_default();
        let aggregates =
            columns.iter().any(|it| ["avg", "count", "max", "min", "sum"].contains(&&**it));
        outline.first().is_some_and(|it| it == "select")
            && (aggregates || !has(&["from", "where", "unnest", "generate_series", "explode"]))
            && !has(&["except", "group", "having", "intersect", "offset", "over", "union"])
    })
}

/// The query, changed so that its first row has what DolphinScheduler passes on.
fn query(query: String, engine: Engine, scope: &mut Scope) -> Result<String> {
    let task = scope.task;
    if let Some(output) = task.outputs().find(|it| outputs::name(&it.name) != it.name) {
        return Err(format!("no column can give its output `{}`", output.name));
    } else if gives_one_row(task) {
        return Ok(query);
    }
    let list = task.outputs().find(|it| it.r#type == "LIST");
    let is_select = outline(&query, engine.dialect).first().is_some_and(|it| it == "select");
    let [only] = statements(&query, engine.dialect)[..] else {
        return Err("its outputs come from several statements".to_owned());
    };
    if engine.dialect != Dialect::Postgres || !is_select {
        if let Some(list) = list {
            return Err(format!("the `LIST` output `{}` needs a SELECT on PostgreSQL", list.name));
        }
        scope.differs(
            "its outputs are the first row's even if there are more, and a NULL leaves one unset, as does an empty result",
        );
        return Ok(query);
    }
    let words = Vec::from_iter(only.split(|c: char| !c.is_alphanumeric() && c != '_'));
    for Parameter { name, .. } in task.outputs() {
        // PostgreSQL gives a column's name in lower case, unless it is in quotes.
        let is_named = only.contains(&format!("\"{name}\""))
            || words.iter().any(|word| word.to_ascii_lowercase() == *name);
        if !is_named {
            scope
                .differs(format!("it fails unless its query has a column for the output `{name}`"));
        }
    }
    // From 3.2 on, an empty result counts as one row of empty texts.
    let none = if scope.is_before(3, 2) { "" } else { " when 0 then ''" };
    if scope.is_since(3, 0) && scope.is_before(3, 1) {
        scope.differs("an empty result leaves its outputs unset, where 3.0.6 made them empty");
    }
    // Of several rows, only a list is passed on.
    let column = |output: &Parameter| {
        let (name, value) = (&output.name, format!("coalesce(\"{}\"::text, 'null')", output.name));
        let several = if output.r#type == "LIST" {
            format!(" else to_json(array_agg({value}))::text")
        } else {
            String::new()
        };
        format!("case count(*){none} when 1 then min({value}){several} end as \"{name}\"")
    };
    let columns = Vec::from_iter(task.outputs().map(column)).join(",\n  ");
    Ok(format!("select {columns}\nfrom (\n{only}\n) as result"))
}

/// The statements, changed so that they give the number of rows that the last one has changed.
fn counted(script: &str, engine: Engine, output: &Parameter) -> Result<String> {
    let (name, mut all) = (outputs::name(&output.name), statements(script, engine.dialect));
    let last = all.pop().unwrap_or_default();
    let outline = outline(last, engine.dialect);
    let changes_rows =
        outline.first().is_some_and(|it| ["delete", "insert", "update"].contains(&&**it))
            && !outline.iter().any(|it| it == "returning");
    let last = match engine.name {
        "mysql" => format!("{}select row_count() as `{name}`", terminated(last)),
        "postgres" if changes_rows => {
            format!(
                "with changed as (\n{last}\nreturning 1\n) select count(*) as \"{name}\" from changed"
            )
        }
        _ => {
            return Err(format!(
                "its output `{}` is a count of changed rows, which no column has",
                output.name
            ));
        }
    };
    Ok(String::from_iter(all.into_iter().map(terminated)) + &last)
}

pub fn procedure(scope: &mut Scope) -> Result<Map> {
    let engine = Engine::of(&scope.settings.required("type")?)?;
    scope.settings.ignore(&["outProperty"]);
    let method = scope.settings.required("method")?;
    let method = method.trim().trim_end_matches(';').trim_end();
    // JDBC's own syntax is `{call name(...)}`, or `{${result} = call name(...)}`.
    let escaped = method.strip_prefix('{').and_then(|it| it.strip_suffix('}'));
    let call = escaped.unwrap_or(method).trim();
    if tokens(call, engine.dialect).any(|it| it == (Kind::Other, "?")) {
        return Err("its call has a `?` in place of a parameter's name".to_owned());
    }
    let mark = |output: &Parameter| format!("${{{}}}", output.name);
    let mut given = Vec::from_iter(scope.task.outputs().filter(|it| call.contains(&mark(it))));
    given.sort_by_key(|output| call.find(&mark(output)));
    let start = call.to_ascii_lowercase().find("call ");
    let Some((result, routine)) = start.map(|at| (call[..at].trim(), call[at + 5..].trim())) else {
        return match given.first() {
            Some(output) => Err(format!("no call gives its output `{}`", output.name)),
            None => run(vec![call.to_owned()], engine, scope),
        };
    };
    let routine = if routine.contains('(') { routine.to_owned() } else { format!("{routine}()") };
    let names = Vec::from_iter(given.iter().map(|it| outputs::name(&it.name)));
    let statements = match engine.name {
        // The driver runs `{call ...}` as a query of a function, whose columns are its OUT arguments.
        "postgres" if escaped.is_some() => {
            let without =
                |routine: String, output: &&Parameter| without_argument(&routine, &mark(output));
            let columns = Vec::from_iter(names.iter().map(|name| format!("\"{name}\""))).join(", ");
            let columns = if columns.is_empty() { columns } else { format!(" ({columns})") };
            vec![format!(
                "select * from {} as result{columns}",
                given.iter().fold(routine, without)
            )]
        }
        "mysql" if !result.is_empty() => {
            let name = names.first().map(|name| format!(" as `{name}`")).unwrap_or_default();
            vec![format!("select {routine}{name}")]
        }
        "mysql" if !given.is_empty() => {
            let variable = |routine: String, (output, name): (&&Parameter, _)| {
                routine.replace(&mark(output), &format!("@`{name}`"))
            };
            let columns = Vec::from_iter(names.iter().map(|name| format!("@`{name}` as `{name}`")));
            let routine = given.iter().zip(&names).fold(routine, variable);
            vec![format!("call {routine}"), format!("select {}", columns.join(", "))]
        }
        _ if given.is_empty() && result.is_empty() => vec![format!("call {routine}")],
        _ => return Err("the OUT arguments of its call cannot become outputs".to_owned()),
    };
    run(statements, engine, scope)
}

fn without_argument(call: &str, argument: &str) -> String {
    let Some((before, after)) = call.split_once(argument) else { return call.to_owned() };
    match before.trim_end().strip_suffix(',') {
        Some(before) => format!("{before}{after}"),
        None => format!("{before}{}", after.trim_start().trim_start_matches(',').trim_start()),
    }
}

fn run(statements: Vec<String>, engine: Engine, scope: &mut Scope) -> Result<Map> {
    let source = scope.settings.required("datasource")?;
    let purpose = match engine.name {
        "" => String::new(),
        name => format!("with `engine: {name}`"),
    };
    let connection = scope.data_source(&source, engine.plugin, &purpose)?;
    if scope.settings.is("type", "PRESTO") {
        scope.differs("its server must be Trino: Presto is refused");
    }
    if !engine.has_transactions() && scope.task.fail_retry_times > 0 {
        scope.differs(RETRIES);
    }
    // Remora's sessions are in UTC. JDBC's have the zone of Java, or on MySQL that of the server.
    let zone = match engine.dialect {
        Dialect::Postgres | Dialect::Trino if scope.zone != Tz::UTC => {
            Some(format!("set time zone '{}'", scope.zone))
        }
        Dialect::MySql if engine.has_transactions() => {
            Some("set time_zone = @@global.time_zone".to_owned())
        }
        _ => None,
    };
    let script = String::from_iter(zone.iter().chain(&statements).map(|it| terminated(it)));
    let translated = translate(&script, engine.dialect, Parameters::Bound, scope)?;
    let settings = Map::of("connection", connection)
        .with_some("transaction", engine.has_transactions().then_some(false))
        .with("conf", translated.conf)
        .with("params", Map::from_iter(scope.variables.clone()));
    Ok(plugin(engine.plugin, settings.with("script", translated.script)))
}

pub const RETRIES: &str =
    "a script that has changed something is retried only with `idempotent: true`";

pub fn terminated(statement: &str) -> String {
    let statement = statement.trim();
    let last_line = statement.lines().last().unwrap_or_default();
    match last_line.contains("--") || last_line.contains('#') {
        true => format!("{statement}\n;\n"),
        false => format!("{};\n", statement.trim_end_matches(';')),
    }
}
