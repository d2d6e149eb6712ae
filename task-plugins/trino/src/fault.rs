//! Whether a script that did not reach its end may be run again.
//!
//! Each statement commits by itself, and a second run would repeat those that have. Nor does a
//! query's state prove that it has not: Trino commits first, and calls a query finished only once
//! its client has read the result. One that is ended in between reads as failed.

use remora_plugin_sdk::EngineError;
use remora_plugin_sdk::sql::Statement;

use crate::page::QueryError;

/// Errors that end a query from outside, at any moment.
const INTERRUPTIONS: [&str; 6] = [
    "ABANDONED_QUERY",
    "ADMINISTRATIVELY_KILLED",
    "ADMINISTRATIVELY_PREEMPTED",
    "EXCEEDED_TIME_LIMIT",
    "SERVER_SHUTTING_DOWN",
    "USER_CANCELED",
];

/// Why a statement gave no result.
pub enum Failure {
    NotStarted(String),
    Failed(QueryError),
    /// It was started, and Trino has not told how it ended.
    Lost(String),
}

/// Whether running it again could change the result. An unknown statement could.
pub fn changes_data(statement: &Statement) -> bool {
    let words = statement.words();
    let words: Vec<_> = words.iter().map(String::as_str).collect();
    let is_harmless = match words[..] {
        _ if statement.text().starts_with('(') => true,
        ["explain", "analyze", ..] => false,
        ["select" | "with" | "values" | "table" | "show" | "describe" | "desc" | "explain", ..]
        | ["use" | "set" | "reset" | "prepare" | "deallocate", ..]
        | ["start" | "commit" | "rollback" | "analyze" | "comment", ..]
        | ["drop", _, "if", "exists", ..]
        | ["create", "or", "replace", "view", ..] => true,
        ["create", _, "if", "not", "exists", ..] => !words.contains(&"as"),
        _ => false,
    };
    !is_harmless
}

/// The error for a statement at `place`. `changed_by` is an earlier one that has changed data.
pub fn error(
    failure: Failure,
    place: &str,
    changes_data: bool,
    changed_by: Option<&str>,
) -> EngineError {
    let (cause, may_have_committed) = match failure {
        Failure::NotStarted(cause) => (cause, false),
        Failure::Lost(cause) => (cause, true),
        Failure::Failed(QueryError { message, error_name: name }) => {
            // As ICEBERG_COMMIT_ERROR, which is also for a metastore that gave no answer.
            let is_unsure = INTERRUPTIONS.contains(&name.as_str()) || name.contains("COMMIT");
            (format!("{message} ({name})"), is_unsure)
        }
    };
    let reason = format!("{place}: {cause}");
    if changed_by.is_none() && changes_data && may_have_committed {
        return EngineError::InDoubt(format!("{reason}; it may have committed before that"));
    }
    after(reason, changed_by)
}

/// The error for a failure that has itself changed nothing.
pub fn after(reason: String, changed_by: Option<&str>) -> EngineError {
    match changed_by {
        Some(place) => EngineError::InDoubt(format!(
            "{reason}; a retry would repeat {place}, which has run. If that is harmless, set \
             `idempotent: true`"
        )),
        None => EngineError::Rejected(reason),
    }
}

#[cfg(test)]
mod tests {
    use remora_plugin_sdk::sql::{Dialect, Params, Source};

    use super::*;

    fn statements(script: &str) -> Vec<Statement> {
        let source = Source { script: Some(script), file: None, params: &Params::new() };
        source.statements(Dialect::Trino).unwrap()
    }

    #[test]
    fn only_statements_known_to_be_harmless_may_be_repeated() {
        let harmless = "-- insert\nSELECT 'insert'; (select 1) union (select 2); use a.b;
            with t as (select 1) table t; set session a = 1; explain insert into t values 1;
            drop table if exists t; create table if not exists t (a int) with (format = 'ORC');
            create or replace view v as select 1";
        for statement in statements(harmless) {
            assert!(!changes_data(&statement), "{}", statement.text());
        }
        let changing = "/* select */ INSERT into t select 1; update t set a = a + 1; delete from t;
            merge into t using s on true when matched then delete; call system.flush(); execute q;
            explain analyze insert into t values 1; create table if not exists t as select 1;
            create or replace table t as table t; alter table t rename to u; drop table t; vacuum";
        for statement in statements(changing) {
            assert!(changes_data(&statement), "{}", statement.text());
        }
    }

    #[test]
    fn a_failure_is_retried_only_if_nothing_can_have_committed() {
        let failed = |name: &str| {
            Failure::Failed(QueryError { message: String::new(), error_name: name.into() })
        };
        for (failure, changes_data, changed_by, is_retried) in [
            (failed("DIVISION_BY_ZERO"), true, None, true),
            (failed("DIVISION_BY_ZERO"), false, Some("statement 1"), false),
            (failed("ABANDONED_QUERY"), true, None, false),
            (failed("ABANDONED_QUERY"), false, None, true),
            (failed("ICEBERG_COMMIT_ERROR"), true, None, false),
            (Failure::Lost(String::new()), true, None, false),
            (Failure::Lost(String::new()), false, None, true),
            (Failure::NotStarted(String::new()), true, None, true),
            (Failure::NotStarted(String::new()), true, Some("statement 1"), false),
        ] {
            let error = error(failure, "statement 2", changes_data, changed_by);
            assert_eq!(!matches!(error, EngineError::InDoubt(_)), is_retried, "{error}");
        }
    }
}
