//! Splits a script into statements, and finds their parameters.

use std::collections::BTreeSet;

use serde_json::Value;

use super::Dialect::{self, Flink, Hive, MySql, Postgres, Spark, Trino};
use super::literal::is_coded_in_hive;
use super::token::{self, Kind, is_word_char, word};
use super::{Params, Statement, name};
use crate::Rejected;

/// The statements of one of a task's several scripts. `origin` names that script in messages.
///
/// A task with one script needs only [`Source::statements`](super::Source::statements).
pub fn split(
    script: &str,
    origin: Option<&str>,
    dialect: Dialect,
    params: &Params,
) -> Result<Vec<Statement>, Rejected> {
    let rest = script.trim_start_matches('\u{feff}');
    let mut reader = Reader { rest, dialect, params, delimiter: ";", line: 1 };
    let of = origin.map(|origin| format!(" of {origin}")).unwrap_or_default();
    let refusal = |cause: &str| {
        Rejected(origin.map_or(cause.to_owned(), |origin| format!("{origin}: {cause}")))
    };
    let mut statements = Vec::new();
    while reader.skip_to_statement().map_err(|cause| refusal(&cause))? {
        let place = format!("statement {} (line {}{of})", statements.len() + 1, reader.line);
        let statement = reader.statement(place.clone());
        statements.push(statement.map_err(|cause| Rejected(format!("{place}: {cause}")))?);
    }
    if statements.is_empty() {
        return Err(refusal("the script has no statement"));
    }
    Ok(statements)
}

/// Refuses a parameter that no statement uses. Most likely it is in a string, where the statement
/// would run with the wrong value.
pub fn check_all_used<'a>(
    params: &Params,
    statements: impl IntoIterator<Item = &'a Statement>,
) -> Result<(), Rejected> {
    let mut used = BTreeSet::new();
    for statement in statements {
        used.extend(statement.params.iter().map(|(name, _)| name));
        used.extend(&statement.params_in_names);
    }
    match params.keys().find(|name| !used.contains(name)) {
        Some(name) => Err(Rejected(format!(
            "`params.{name}` is not used: write :{name} in the script, outside any quotes"
        ))),
        None => Ok(()),
    }
}

struct Reader<'a> {
    rest: &'a str,
    dialect: Dialect,
    params: &'a Params,
    delimiter: &'a str,
    line: usize,
}

impl<'a> Reader<'a> {
    /// Returns whether there is one.
    fn skip_to_statement(&mut self) -> Result<bool, String> {
        loop {
            self.advance(self.rest.len() - self.rest.trim_start().len());
            if self.rest.is_empty() {
                return Ok(false);
            } else if self.rest.starts_with(self.delimiter) {
                self.advance(self.delimiter.len());
            } else if let (Kind::Comment, comment) = token::first(self.rest, self.dialect) {
                self.advance(comment.len());
            } else if self.dialect == MySql && word(self.rest).eq_ignore_ascii_case("delimiter") {
                let line = self.rest.lines().next().unwrap_or_default();
                self.delimiter = (line.split_whitespace().nth(1))
                    .ok_or_else(|| format!("line {}: DELIMITER names no delimiter", self.line))?;
                self.advance(line.len());
            } else {
                return Ok(true);
            }
        }
    }

    fn statement(&mut self, place: String) -> Result<Statement, String> {
        let mut statement = Statement {
            place,
            params: Vec::new(),
            dialect: self.dialect,
            written: String::new(),
            uses: Vec::new(),
            params_in_names: BTreeSet::new(),
            outline: String::new(),
        };
        let (mut at, mut nesting) = (0, Nesting::default());
        while at < self.rest.len() {
            let (before, here) = self.rest.split_at(at);
            if here.starts_with(self.delimiter) && !nesting.hides_delimiter(self.dialect) {
                break;
            }
            if let Some((param, value)) = self.value(before, here) {
                self.check_value(param, value, nesting.is_in_partition)?;
                statement.push_value(param, value);
                at += 1 + param.len();
            } else if let Some((name, filled)) = self.name(before, here)? {
                let params = name::placeholders(name).map(|(_, param)| param.to_owned());
                statement.params_in_names.extend(params);
                statement.written += &filled;
                at += name.len();
            } else {
                self.check_no_unknown_value(here, &nesting.previous, &statement)?;
                let (kind, token) = token::first(here, self.dialect);
                if kind == Kind::Word && nesting.parentheses == 0 {
                    statement.outline += &token.to_ascii_lowercase();
                    statement.outline.push(' ');
                }
                if kind != Kind::Comment && !token.trim().is_empty() {
                    nesting.pass(token, self.dialect);
                }
                statement.written += token;
                at += token.len();
            }
        }
        self.advance(at);
        check_command(&statement)?;
        Ok(statement)
    }

    /// The `:name` that `here` starts with. The colons of `x::date`, `list[1:n]`, `label:loop` and
    /// ``struct<`day`:date>`` start none.
    fn value(&self, before: &str, here: &str) -> Option<(&'a String, &'a Value)> {
        let param = self.params.get_key_value(word(here.strip_prefix(':')?))?;
        let is_attached = before.ends_with(|c| is_word_char(c) || matches!(c, ':' | '`'));
        (!is_attached).then_some(param)
    }

    /// Refuses a `:name` that `params` lacks, where only a value can stand. The server would refuse
    /// it too, but only after earlier statements have committed.
    fn check_no_unknown_value(
        &self,
        here: &str,
        previous: &str,
        statement: &Statement,
    ) -> Result<(), String> {
        const BEFORE_A_VALUE: &str = "= < > ( , + - * and between like limit partition select";
        let Some(name) = here.strip_prefix(':').map(word) else { return Ok(()) };
        let is_value = name.starts_with(|c: char| c.is_alphabetic() || c == '_')
            && BEFORE_A_VALUE.split(' ').any(|it| it == previous)
            && !["set", "add", "dfs"].iter().any(|command| statement.starts_with(command));
        if is_value && !matches!(self.dialect, Postgres | MySql) {
            return Err(format!(":{name} is not among `params`"));
        }
        Ok(())
    }

    fn check_value(&self, param: &str, value: &Value, is_in_partition: bool) -> Result<(), String> {
        let problem = match (self.dialect, value.as_str().unwrap_or_default()) {
            (Postgres, text) if text.contains('\0') => {
                "has a NUL character, which PostgreSQL refuses"
            }
            // Hive only strips the quotes from a partition's value, and would keep the escapes.
            (Hive, text) if is_in_partition && text.contains(is_coded_in_hive) => {
                "names a partition, so it cannot have ', \\, $ or a control character"
            }
            _ => return Ok(()),
        };
        Err(format!("`params.{param}` {problem}"))
    }

    /// The name that `here` starts with, if it has a `:{name}` in it: as written, and filled.
    fn name(&self, before: &str, here: &'a str) -> Result<Option<(&'a str, String)>, String> {
        let Self { dialect, params, .. } = *self;
        if let Some(name) = name::unquoted(here, dialect) {
            let is_beside_dot = before.ends_with('.') || here[name.len()..].starts_with('.');
            return Ok(Some((name, name::fill_unquoted(name, is_beside_dot, dialect, params)?)));
        }
        let (kind, token) = token::first(here, dialect);
        let mut inside = name::placeholders(token).map(|(_, param)| param);
        match kind {
            Kind::QuotedName if inside.next().is_some() => {
                Ok(Some((token, name::fill_quoted(token, dialect, params)?)))
            }
            Kind::String => match inside.find(|param| params.contains_key(*param)) {
                Some(param) => Err(format!(
                    ":{{{param}}} is in a string, where nothing is filled in: make the whole \
                     string in `params`, and write its :name with no quotes"
                )),
                None => Ok(None),
            },
            _ => Ok(None),
        }
    }

    fn advance(&mut self, length: usize) {
        let (passed, rest) = self.rest.split_at(length);
        self.line += passed.matches('\n').count();
        self.rest = rest;
    }
}

impl Statement {
    fn push_value(&mut self, param: &str, value: &Value) {
        let index = self.params.iter().position(|(known, _)| known == param).unwrap_or_else(|| {
            self.params.push((param.to_owned(), value.clone()));
            self.params.len() - 1
        });
        let start = self.written.len();
        self.written += &format!(":{param}");
        self.uses.push((start..self.written.len(), index));
    }
}

/// Hive's and Spark's commands are not SQL, and would take quotes as part of a value.
fn check_command(statement: &Statement) -> Result<(), String> {
    let mut words = statement.outline.split(' ');
    let is_command = match (statement.dialect, words.next(), words.next()) {
        (Spark, Some("set"), Some("var" | "variable" | "catalog" | "time"))
        | (Hive, Some("set"), Some("time" | "role")) => false,
        (Hive | Spark, Some("set" | "reset" | "add" | "dfs"), _) => true,
        _ => false,
    };
    let texts = statement.params.iter().filter(|(_, value)| value.is_string() || value.is_null());
    match texts.map(|(param, _)| param).chain(&statement.params_in_names).next() {
        Some(param) if is_command => Err(format!(
            "{} knows no quoting, so it takes only a number or a boolean as a :name, and not \
             `params.{param}`",
            statement.keyword().to_uppercase()
        )),
        _ => Ok(()),
    }
}

/// Where the reader is within a statement.
#[derive(Default)]
struct Nesting {
    parentheses: usize,
    /// Bodies that have statements of their own, and each `CASE` in them, which also has an `END`.
    blocks: usize,
    has_function: bool,
    /// In the parentheses after `PARTITION`.
    is_in_partition: bool,
    previous: String,
}

impl Nesting {
    /// PostgreSQL's rules have statements in parentheses.
    fn hides_delimiter(&self, dialect: Dialect) -> bool {
        let is_ending = self.previous == "end" && self.blocks == 1;
        (self.blocks > 0 && !is_ending) || (dialect == Postgres && self.parentheses > 0)
    }

    fn pass(&mut self, token: &str, dialect: Dialect) {
        let token = token.to_ascii_lowercase();
        // Only the token after an `END` tells what has ended.
        let follows_end = self.previous == "end";
        let ends_control =
            dialect == Trino && matches!(&*token, "if" | "loop" | "repeat" | "while");
        if follows_end && !ends_control {
            self.blocks = self.blocks.saturating_sub(1);
        }
        match (dialect, &*self.previous, &*token) {
            (_, previous, "(") => {
                self.parentheses += 1;
                self.is_in_partition = previous == "partition";
            }
            (_, _, ")") => {
                self.parentheses = self.parentheses.saturating_sub(1);
                self.is_in_partition = false;
            }
            (Trino, "create" | "replace" | "with", "function") => self.has_function = true,
            (Trino, _, "begin") if self.has_function => self.blocks += 1,
            (Postgres, "begin", "atomic") | (Flink, "set", "begin") => self.blocks += 1,
            (_, _, "case") if self.blocks > 0 && !follows_end => self.blocks += 1,
            _ => {}
        }
        self.previous = token;
    }
}
