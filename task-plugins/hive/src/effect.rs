//! What a script's statements do, as far as their words tell.

use remora_plugin_sdk::sql::Statement;

/// How servers name a failure while they move a statement's files into its table, or after that:
/// Hive's steps and its hooks, and the calls of Hive's library that Spark makes.
const LATE_FAILURES: [&str; 6] = [
    "MoveTask",
    "StatsTask",
    "StatsNoJobTask",
    "Hive Internal Error",
    "Exception when loading",
    "Unable to move source",
];

/// Whether a statement that the server has failed for this reason may have left rows behind.
pub fn may_have_written(statement: &Statement, reason: &str) -> bool {
    let inserts = statement.words().iter().filter(|it| *it == "insert").count();
    let is_analysis = ["while compiling statement: FAILED: Semantic", "AnalysisException"]
        .iter()
        .any(|words| reason.contains(words));
    // Spark commits each INSERT of a statement before it begins the next.
    LATE_FAILURES.iter().any(|words| reason.contains(words)) || inserts > 1 && !is_analysis
}

pub fn drops_database(statement: &Statement, database: &str) -> bool {
    match &statement.names()[..] {
        [verb, kind, rest @ ..] if verb == "drop" && (kind == "database" || kind == "schema") => {
            rest.contains(&database.to_lowercase())
        }
        _ => false,
    }
}

#[cfg(test)]
mod tests {
    use remora_plugin_sdk::sql::{Dialect, Params, Source};

    use super::*;

    fn statements(script: &str) -> Vec<Statement> {
        let source = Source { script: Some(script), file: None, params: &Params::new() };
        source.statements(Dialect::Hive).unwrap()
    }

    #[test]
    fn an_insert_can_fail_after_it_has_written() {
        let one = "insert into t select * from s";
        let two = "from s insert into a select x insert into b select y";
        let step = |name| format!("return code 1 from org.apache.hadoop.hive.ql.exec.{name}");
        for (script, reason, expected) in [
            (one, step("tez.TezTask"), false),
            (one, step("MoveTask"), true),
            (one, step("StatsTask"), true),
            (two, "SparkException: Job aborted".to_owned(), true),
            (two, "AnalysisException: no table b".to_owned(), false),
        ] {
            assert_eq!(may_have_written(&statements(script)[0], &reason), expected, "{reason}");
        }
    }

    #[test]
    fn only_a_drop_of_that_very_database_counts() {
        let all =
            statements("DROP SCHEMA IF EXISTS `Sales` CASCADE; drop database b; drop table sales");
        let drops: Vec<_> = all.iter().map(|it| drops_database(it, "sales")).collect();
        assert_eq!(drops, [true, false, false]);
    }
}
