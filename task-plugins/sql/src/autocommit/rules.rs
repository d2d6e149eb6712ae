//! Which scripts can run without a transaction.

use remora_plugin_sdk::Rejected;
use remora_plugin_sdk::sql::Statement;

use crate::database::Engine;
use crate::settings::Settings;

/// The task's statements, unless it asks for something that the engine cannot promise.
pub fn plan(settings: &Settings, engine: Engine) -> Result<Vec<Statement>, Rejected> {
    let refusal = |why| Rejected(format!("{engine} commits each statement by itself, so {why}"));
    if settings.transaction == Some(true) {
        return Err(refusal("`transaction: true` cannot hold"));
    }
    let Some(source) = settings.source().filter(|_| settings.load.is_none()) else {
        return Err(refusal(
            "a `load` could not be all or nothing: have a statement read the file",
        ));
    };
    let statements = source.statements(engine.dialect())?;
    let mut open = None;
    for statement in &statements {
        match (statement.keyword().as_str(), engine) {
            ("begin" | "start", _) => open = Some(&statement.place),
            ("commit" | "rollback", _) => open = None,
            (_, Engine::Doris | Engine::StarRocks) => {
                if let Some(remedy) = remedy_for_background_job(statement) {
                    return Err(Rejected(format!(
                        "{}: this can start a job in the background, which the task could neither \
                         wait for nor stop: {remedy}",
                        statement.place
                    )));
                }
            }
            _ => {}
        }
    }
    if let Some(place) = open {
        return Err(Rejected(format!("{place} begins a transaction that is never committed")));
    }
    if settings.export.is_some()
        && let Some(last) = statements.last()
    {
        if !is_query(last) {
            let cause = "`export` needs a query as the last statement, and this is none";
            return Err(Rejected(format!("{}: {cause}", last.place)));
        }
        if last.words().windows(2).any(|pair| pair == ["with", "totals"]) {
            return Err(Rejected(format!("{}: `export` has no place for totals", last.place)));
        }
    }
    Ok(statements)
}

/// What to do instead, if Doris or StarRocks may answer the statement before its work is done.
fn remedy_for_background_job(statement: &Statement) -> Option<&'static str> {
    const FOLLOW: &str = "run it from a script that follows the job with SHOW";
    let words = statement.words();
    let words: Vec<_> = words.iter().map(String::as_str).collect();
    let changes_schema = |pair: &[&str]| {
        matches!(pair, ["add" | "drop" | "modify", "column" | "rollup" | "index"] | ["order", "by"])
    };
    match words[..] {
        ["load" | "export" | "submit", ..] => {
            Some("use INSERT ... SELECT, or SELECT ... INTO OUTFILE")
        }
        ["refresh", "materialized", .., "with", "sync", "mode"] => None,
        ["refresh", "materialized", ..] => Some("add WITH SYNC MODE, which only StarRocks has"),
        ["backup" | "restore" | "build", ..] | ["create", "index" | "materialized", ..] => {
            Some(FOLLOW)
        }
        ["alter", "table", ..] if words.windows(2).any(changes_schema) => Some(FOLLOW),
        _ => None,
    }
}

/// Whether it only gives rows.
pub fn is_query(statement: &Statement) -> bool {
    match statement.keyword().as_str() {
        "show" | "describe" | "desc" | "exists" => true,
        "" | "select" | "from" | "with" | "explain" => !statement
            .words()
            .iter()
            .any(|word| matches!(word.as_str(), "insert" | "update" | "delete" | "outfile")),
        _ => false,
    }
}

/// Whether it may change something that outlasts the session.
pub fn changes(statement: &Statement) -> bool {
    let words = statement.words();
    let is_for_session = match words.first().map(String::as_str) {
        Some("set" | "use" | "switch" | "begin") => true,
        Some("create") => words.get(1).is_some_and(|word| word == "temporary"),
        _ => false,
    };
    !is_for_session && !is_query(statement)
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn read(engine: Engine, with: Value) -> Result<Vec<Statement>, String> {
        plan(&serde_json::from_value(with).unwrap(), engine).map_err(|it| it.0)
    }

    #[test]
    fn what_the_engine_cannot_promise_is_refused_before_anything_runs() {
        let export = json!({"file": "a.csv"});
        for (with, cause) in [
            (json!({"script": "select 1", "transaction": true}), "Doris commits each"),
            (json!({"load": {"file": "a.csv", "table": "t"}}), "all or nothing"),
            (json!({"script": "begin; insert into t values (1)"}), "never committed"),
            (json!({"script": "select 1; LOAD LABEL a (data infile ('b'))"}), "background"),
            (json!({"script": "backup snapshot d.s to r"}), "background"),
            (json!({"script": "alter table t modify column a bigint"}), "background"),
            (json!({"script": "refresh materialized view v"}), "SYNC MODE"),
            (json!({"script": "delete from t", "export": export}), "needs a query"),
            (
                json!({"script": "select a from t group by a with totals", "export": export}),
                "totals",
            ),
        ] {
            let refusal = read(Engine::Doris, with).err().unwrap();
            assert!(refusal.contains(cause), "{refusal}");
        }
        let script = "begin; delete from t; commit; alter table t drop partition p1;
            refresh materialized view v with sync mode";
        assert!(read(Engine::StarRocks, json!({"script": script})).is_ok());
    }
}
