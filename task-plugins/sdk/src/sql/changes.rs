//! Whether a script may run again, on an engine where each statement commits by itself.
//!
//! The rule goes by a statement's words. A statement that it does not know counts as a change.

use std::collections::HashMap;

use super::Dialect::{self, Hive, Spark};
use super::{Source, Statement};
use crate::{Attempt, EngineError, Plugin, Result};

/// These only read, or change the session or a table's description.
const HARMLESS: &str = "show describe desc exists use switch set reset prepare deallocate declare \
    begin start commit rollback analyze comment";
const HARMLESS_IN_HIVE: &str = "add list reload msck refresh cache uncache";

/// Why a statement has failed, by what it can have done if it is one that changes something.
#[derive(Debug, PartialEq, thiserror::Error)]
pub enum Fault {
    /// It never started, or the engine has undone it.
    #[error("{0}")]
    NoEffect(String),
    /// It may have done some or all of its work. If it still runs, a sweep finds it.
    #[error("{0}")]
    MayHaveEffect(String),
    /// It may be running where no sweep can see it.
    #[error("{0}")]
    MayStillRun(String),
}

/// A script's statements, and which of them could give another result if the script ran again.
pub struct Changes<'a> {
    statements: &'a [Statement],
    is_change: Vec<bool>,
    is_idempotent: bool,
}

impl<'a> Changes<'a> {
    /// With `is_idempotent`, the task's author vouches that the script may run again.
    pub fn of(statements: &'a [Statement], is_idempotent: bool) -> Self {
        let mut mentions = Mentions::default();
        let is_change = statements.iter().map(|it| !is_repeatable(it, &mut mentions)).collect();
        Self { statements, is_change, is_idempotent }
    }

    /// The index of the first statement that must not run twice.
    pub fn first(&self) -> Option<usize> {
        self.is_change.iter().position(|it| *it).filter(|_| !self.is_idempotent)
    }

    /// To call just before the statement at this index can start.
    pub fn mark(&self, index: usize, attempt: &Attempt<impl Plugin>) -> Result<()> {
        if self.first() == Some(index) { attempt.mark_in_doubt() } else { Ok(()) }
    }

    /// The error for a failure of the statement at this index. It is retried only if that is safe.
    pub fn failure(&self, index: usize, fault: Fault) -> EngineError {
        let (place, is_change) = (&self.statements[index].place, self.is_change[index]);
        match fault {
            Fault::MayStillRun(cause) if is_change => {
                EngineError::InDoubt(format!("{place}: {cause}; it may still be running"))
            }
            Fault::MayHaveEffect(cause) if self.first() == Some(index) => {
                in_doubt(&format!("{place}: {cause}"), "it may have done some or all of its work")
            }
            Fault::NoEffect(cause) | Fault::MayHaveEffect(cause) | Fault::MayStillRun(cause) => {
                self.failure_after(index, format!("{place}: {cause}"))
            }
        }
    }

    /// The error for a failure after the last statement, as of its outputs.
    pub fn late_failure(&self, reason: String) -> EngineError {
        self.failure_after(self.statements.len(), reason)
    }

    fn failure_after(&self, done: usize, reason: String) -> EngineError {
        match self.first().filter(|first| *first < done).map(|it| &self.statements[it].place) {
            Some(place) => in_doubt(&reason, &format!("what {place} did stays done")),
            None => EngineError::Rejected(reason),
        }
    }
}

fn in_doubt(reason: &str, done: &str) -> EngineError {
    EngineError::InDoubt(format!("{reason}; {done}, so a retry needs `idempotent: true`"))
}

impl Source<'_> {
    /// For [`Plugin::is_unrepeatable`]. A `file` is not on the worker yet, so it may.
    pub fn may_change(&self, dialect: Dialect) -> bool {
        let has_change = |statements: Vec<_>| Changes::of(&statements, false).first().is_some();
        self.file.is_some() || self.statements(dialect).map_or(true, has_change)
    }
}

/// How often the script's queries have named each table so far.
#[derive(Default)]
struct Mentions(HashMap<String, usize>);

impl Mentions {
    fn add(&mut self, names: &[String]) {
        for part in names.iter().flat_map(|it| it.split('.')) {
            *self.0.entry(part.to_owned()).or_default() += 1;
        }
    }

    fn count(&self, name: &str) -> usize {
        self.0.get(name.rsplit('.').next().unwrap_or(name)).copied().unwrap_or_default()
    }
}

fn is_repeatable(statement: &Statement, mentions: &mut Mentions) -> bool {
    let (names, words) = (statement.names(), statement.words());
    if names.iter().any(|it| it == "from" || it == "insert") || statement.starts_with("table") {
        mentions.add(&names);
    }
    let words: Vec<_> = words.iter().map(String::as_str).collect();
    let has = |phrase: &[&str]| words.windows(phrase.len()).any(|it| it == phrase);
    let is_hive = matches!(statement.dialect, Hive | Spark);
    // A query in parentheses has its first word there.
    match names.first().map_or("", String::as_str) {
        // EXPLAIN ANALYZE runs its statement.
        "explain" => !has(&["analyze"]),
        "create" => {
            let kind = words.iter().skip(1).find(|it| !matches!(**it, "or" | "replace" | "global"));
            match kind.copied() {
                Some("temporary" | "temp") => true,
                // A query that has read the view would read the new one.
                Some("view") if has(&["or", "replace"]) => {
                    name_after(&names, "view").is_some_and(|it| mentions.count(it) <= 1)
                }
                // A table is made before it is filled, so a stop in between can leave it empty.
                _ => has(&["if", "not", "exists"]) && !fills_table(&words),
            }
        }
        "alter" => has(&["add", "if", "not", "exists"]),
        // A table that the script has read gives other rows once it is dropped.
        "drop" => {
            matches!(words[..], [_, "table" | "view", "if", "exists", ..])
                && names[4..].iter().all(|it| mentions.count(it) == 0)
        }
        "select" | "values" | "table" | "with" | "from" | "insert" => {
            let writes = ["into", "update", "delete", "merge"].iter().any(|word| has(&[word]));
            // So does one that is overwritten. The statement's own target is one mention.
            let overwrites_unread =
                || overwritten(&names).is_some_and(|it| mentions.count(it) <= 1);
            match words.iter().filter(|it| **it == "insert").count() {
                0 => !writes,
                1 => !writes && is_hive && overwrites_unread(),
                _ => false,
            }
        }
        verb => {
            let is_in = |list: &str| list.split_whitespace().any(|it| it == verb);
            is_in(HARMLESS) || is_hive && is_in(HARMLESS_IN_HIVE)
        }
    }
}

/// Whether a CREATE stores the rows of a query. Spark does not need the AS before that.
fn fills_table(words: &[&str]) -> bool {
    let stores_rows = words.iter().take(3).any(|it| matches!(*it, "table" | "materialized"));
    let has_as = words.windows(2).any(|it| it[1] == "as" && !matches!(it[0], "stored" | "defined"));
    stores_rows && (has_as || words.contains(&"select"))
}

/// The table of an INSERT OVERWRITE.
fn overwritten(names: &[String]) -> Option<&str> {
    let at = names.windows(2).position(|it| it == ["insert", "overwrite"])?;
    let target = names[at + 2..].iter().find(|it| *it != "table")?;
    let is_table = !matches!(target.as_str(), "local" | "directory") && !target.ends_with('.');
    is_table.then_some(target)
}

fn name_after<'a>(names: &'a [String], keyword: &str) -> Option<&'a str> {
    names.iter().skip_while(|it| *it != keyword).nth(1).map(String::as_str)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::sql::Dialect::{ClickHouse, Doris, Trino};
    use crate::sql::{Params, split};

    fn first_change(script: &str, dialect: Dialect) -> Option<usize> {
        Changes::of(&split(script, None, dialect, &Params::new()).unwrap(), false).first()
    }

    #[test]
    fn a_script_that_only_reads_or_ensures_may_run_again() {
        for dialect in [Hive, Spark, Trino, ClickHouse, Doris] {
            for script in [
                "set a=b; use c; select 'insert into' from t; show tables",
                "-- insert\n(select 1) union (select 2); with t as (select 1) table t",
                "explain insert into t values (1); show create table t",
                "drop table if exists t; create table if not exists t (a int); select * from t",
                "create external table if not exists t (a int) stored as orc",
                "create view if not exists v as select * from s",
                "create or replace view v as select * from s; select * from v",
                "create temporary table t (n int)",
                "alter table t add if not exists partition (d = 1)",
            ] {
                assert_eq!(first_change(script, dialect), None, "{script}");
            }
        }
    }

    #[test]
    fn so_may_one_that_overwrites_a_table_that_it_has_not_read_on_hive() {
        for script in [
            "create table if not exists t (a int); insert overwrite table d.t select * from s",
            "create or replace temporary view v as select * from s; insert overwrite t select * from v",
            "with q as (select * from s) insert overwrite table `t` partition (d = 1) select * from q",
            "insert overwrite table t select * from s; select count(*) from t",
            "msck repair table t",
        ] {
            assert_eq!(first_change(script, Hive), None, "{script}");
            assert!(first_change(script, Doris).is_some(), "{script}");
        }
    }

    #[test]
    fn any_other_change_may_not() {
        for (script, first) in [
            ("select 1; insert into t values (1); insert into t values (2)", 1),
            ("from s insert overwrite table a select x insert into table b select y", 0),
            ("with q as (select 1) insert into t select * from q", 0),
            ("insert overwrite table d.t select n + 1 from (select * from `t`) old", 0),
            ("create temporary table c as select * from t; insert overwrite table t values (1)", 1),
            ("insert overwrite directory '/t' select * from t", 0),
            ("select 1 into outfile 'a'", 0),
            ("load data inpath '/a' overwrite into table t", 0),
            ("create table if not exists t stored as orc as (select * from s)", 0),
            ("create table if not exists t using parquet select * from s", 0),
            ("create or replace table temp as select n + 1 from temp", 0),
            ("select count(*) from v; create or replace view v as select * from s", 1),
            ("select count(*) from d.t; drop table if exists \"t\"", 1),
            ("drop table t", 0),
            ("drop database if exists d", 0),
            ("alter table a rename to b", 0),
            ("explain analyze insert into t values (1)", 0),
            ("/* select */ UPDATE t set a = a + 1", 0),
            ("merge into t using s on true when matched then delete", 0),
            ("delete from t", 0),
            ("call system.compact('t')", 0),
            ("execute q", 0),
            ("vacuum", 0),
        ] {
            for dialect in [Spark, Trino, ClickHouse, Doris] {
                assert_eq!(first_change(script, dialect), Some(first), "{script}");
            }
        }
    }

    #[test]
    fn a_failure_is_retried_only_if_that_can_do_nothing_twice() {
        let script = "select 1; insert into t values (1); select 2";
        let statements = split(script, None, Trino, &Params::new()).unwrap();
        let [none, some, unseen]: [fn(String) -> Fault; 3] =
            [Fault::NoEffect, Fault::MayHaveEffect, Fault::MayStillRun];
        // Without `idempotent`, and with it.
        for (index, fault, expected) in [
            (0, unseen, [true, true]),
            (1, none, [true, true]),
            (1, some, [false, true]),
            (1, unseen, [false, false]),
            (2, none, [false, true]),
        ] {
            let is_retried = [false, true].map(|is_idempotent| {
                let error =
                    Changes::of(&statements, is_idempotent).failure(index, fault("x".into()));
                matches!(error, EngineError::Rejected(_))
            });
            assert_eq!(is_retried, expected, "{index}, {:?}", fault(String::new()));
        }
    }
}
