//! One statement of a script.

use std::collections::BTreeSet;
use std::ops::Range;

use serde_json::Value;

use super::Dialect;
use super::token::{is_word_char, word};

/// A statement with its names filled in, and with no `;` after it or comment before it.
#[derive(Clone)]
pub struct Statement {
    /// Names it in a log or an error, as in "statement 2 (line 5 of load.sql)".
    pub place: String,
    /// The parameters that it uses as values, each once.
    pub params: Vec<(String, Value)>,
    pub(super) dialect: Dialect,
    /// Each `:name` is still in it.
    pub(super) written: String,
    /// Where each `:name` is in `written`, and its index in `params`.
    pub(super) uses: Vec<(Range<usize>, usize)>,
    pub(super) params_in_names: BTreeSet<String>,
    /// The words outside parentheses, each followed by a space.
    pub(super) outline: String,
}

/// One `:name` in a statement.
#[derive(Clone, Copy)]
#[non_exhaustive]
pub struct Use {
    /// In the statement's `params`.
    pub index: usize,
    /// The script gives its type, with `::` or `CAST`.
    pub is_cast: bool,
}

impl Statement {
    /// The text to send, with a literal for each `:name`.
    pub fn text(&self) -> String {
        self.sql(|index| self.dialect.literal(&self.params[index].1))
    }

    /// The text for binding, with a placeholder for each `:name`, made from its index in `params`.
    pub fn sql(&self, mut placeholder: impl FnMut(usize) -> String) -> String {
        self.sql_by_use(|_, index| placeholder(index))
    }

    /// The same, with each placeholder made from the number of the use and the parameter's index.
    pub fn sql_by_use(&self, mut placeholder: impl FnMut(usize, usize) -> String) -> String {
        let (mut sql, mut copied) = (String::new(), 0);
        for (number, (range, index)) in self.uses.iter().enumerate() {
            sql += &self.written[copied..range.start];
            sql += &placeholder(number, *index);
            copied = range.end;
        }
        sql + &self.written[copied..]
    }

    /// Each `:name`, in order.
    pub fn uses(&self) -> impl ExactSizeIterator<Item = Use> {
        self.uses.iter().map(|(range, index)| {
            let before = self.written[..range.start].trim_end();
            let after = self.written[range.end..].trim_start();
            let call = before.strip_suffix('(').unwrap_or_default().trim_end();
            let is_in_cast = call.rsplit(|c| !is_word_char(c)).next().is_some_and(|function| {
                function.eq_ignore_ascii_case("cast") && word(after).eq_ignore_ascii_case("as")
            });
            Use { index: *index, is_cast: is_in_cast || after.starts_with("::") }
        })
    }

    /// The word that it starts with, in lower case. It is empty before a parenthesis.
    pub fn keyword(&self) -> String {
        word(&self.written).to_ascii_lowercase()
    }

    /// Whether this is its first word, in any case.
    pub fn starts_with(&self, keyword: &str) -> bool {
        word(&self.written).eq_ignore_ascii_case(keyword)
    }

    /// All in it that could be a name or a keyword, also within quotes and parentheses, in lower case.
    pub fn names(&self) -> Vec<String> {
        let text = self.text().to_lowercase().replace(['`', '"'], "");
        let parts = text.split(|it: char| !(it.is_alphanumeric() || matches!(it, '_' | '.')));
        parts.filter(|it| !it.is_empty()).map(String::from).collect()
    }

    /// Its words outside quotes, comments and parentheses, in lower case.
    pub fn words(&self) -> Vec<String> {
        self.outline.split_terminator(' ').map(String::from).collect()
    }
}
