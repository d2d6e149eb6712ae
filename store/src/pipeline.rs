//! Several statements in one round trip.
//!
//! sqlx waits for each statement's reply before it sends the next. PostgreSQL also takes a list of
//! statements as one text, so a pipeline prepares its statements with `PREPARE`, and sends a list of
//! `EXECUTE`s. As ever, each statement gets a snapshot of its own, and an error skips the rest.
//!
//! In such a list the arguments are quoted literals. Those cost more to read than bound ones, and the
//! server logs them with an error. So a statement with long arguments goes alone, and binds them.

use std::borrow::Cow;
use std::collections::HashMap;
use std::fmt::Write;
use std::mem;

use chrono::SecondsFormat;
use futures_util::TryStreamExt;
use remora_core::Timestamp;
use serde::Serialize;
use serde::de::DeserializeOwned;
use sqlx::postgres::PgRow;
use sqlx::types::Json;
use sqlx::{AssertSqlSafe, Either, Encode, Executor, PgConnection, Postgres, Type, TypeInfo};

use crate::Result;
use crate::sql::{JsonRows, RowFormat, Statement, Tuples};

/// For the literals of one statement. This is enough for about 50 attempts.
const LITERALS_LIMIT_BYTES: usize = 64 << 10;

/// A statement for a pipeline, as `step!` and `rows_step!` make it.
#[must_use]
pub struct Step {
    text: &'static str,
    types: Vec<String>,
    /// `None` if the arguments must be bound.
    literals: Option<String>,
    bound: Statement<Tuples>,
}

impl Step {
    pub fn statement(text: &'static str) -> Self {
        Self { text, types: Vec::new(), literals: Some(String::new()), bound: Statement::new(text) }
    }

    pub fn bind<'a, T: Literal + Encode<'a, Postgres> + Type<Postgres>>(
        mut self,
        value: T,
    ) -> Self {
        self.types.push(T::type_info().name().to_owned());
        self.literals = self.literals.and_then(|list| with_literal(list, &value).ok());
        self.bound = self.bound.bind(value);
        self
    }

    /// Executes it outside any pipeline.
    pub async fn execute(self, db: &mut PgConnection) -> Result<()> {
        self.bound.execute(db).await
    }
}

/// The statements that a session has prepared for pipelines, each with the number in its name.
#[derive(Default)]
pub(crate) struct Prepared(HashMap<&'static str, usize>);

enum Entry {
    Control(&'static str),
    Step(Box<Step>),
}

#[derive(Default)]
pub(crate) struct Pipeline(Vec<Entry>);

/// A statement's place in its pipeline, by which to find its reply.
#[derive(Clone, Copy)]
pub(crate) struct Place(usize);

impl Pipeline {
    pub fn begin(&mut self) {
        self.0.push(Entry::Control("BEGIN"));
    }

    pub fn commit(&mut self) {
        self.0.push(Entry::Control("COMMIT"));
    }

    pub fn push(&mut self, step: Step) -> Place {
        self.0.push(Entry::Step(step.into()));
        Place(self.0.len() - 1)
    }

    /// Whether the last statement needs a round trip of its own, so that keeping it would save none.
    pub fn ends_with_long_statement(&self) -> bool {
        matches!(self.0.last(), Some(Entry::Step(step)) if step.literals.is_none())
    }

    /// Executes the statements in their order, and leaves the pipeline empty. After an error, nobody
    /// knows what the session has prepared, so it must be closed.
    pub async fn send(
        &mut self,
        db: &mut PgConnection,
        prepared: &mut Prepared,
    ) -> Result<Replies> {
        let (mut replies, mut message) = (Vec::new(), Message::default());
        for entry in mem::take(&mut self.0) {
            let Step { text, types, literals, bound } = match entry {
                Entry::Step(step) => *step,
                Entry::Control(text) => {
                    message.add(text, true);
                    continue;
                }
            };
            let Some(literals) = literals else {
                mem::take(&mut message).send(db, &mut replies).await?;
                replies.push(bound.unread(db).await?);
                continue;
            };
            let next = prepared.0.len();
            let number = *prepared.0.entry(text).or_insert(next);
            if number == next {
                // The text may end with a comment.
                let types = in_parentheses(&types.join(", "));
                message.add(&format!("PREPARE step_{number}{types} AS {text}\n"), false);
            }
            message.add(&format!("EXECUTE step_{number}{}", in_parentheses(&literals)), true);
        }
        message.send(db, &mut replies).await?;
        Ok(Replies(replies))
    }
}

/// PostgreSQL refuses empty parentheses, so a statement without arguments gets none.
fn in_parentheses(list: &str) -> String {
    if list.is_empty() { String::new() } else { format!("({list})") }
}

/// A list of statements, as one text.
#[derive(Default)]
struct Message {
    text: String,
    /// For each statement, whether the pipeline's caller has asked for it.
    has_reply: Vec<bool>,
}

impl Message {
    fn add(&mut self, statement: &str, has_reply: bool) {
        _ = writeln!(self.text, "{statement};");
        self.has_reply.push(has_reply);
    }

    async fn send(self, db: &mut PgConnection, replies: &mut Vec<Vec<PgRow>>) -> Result<()> {
        if self.has_reply.is_empty() {
            return Ok(());
        }
        let (mut has_reply, mut rows) = (self.has_reply.into_iter(), Vec::new());
        let mut results = db.fetch_many(AssertSqlSafe(self.text));
        while let Some(result) = results.try_next().await? {
            match result {
                Either::Right(row) => rows.push(row),
                Either::Left(_) if has_reply.next() == Some(true) => {
                    replies.push(mem::take(&mut rows));
                }
                Either::Left(_) => {}
            }
        }
        Ok(())
    }
}

pub(crate) struct Replies(Vec<Vec<PgRow>>);

impl Replies {
    /// The rows of a `rows_step!`.
    pub fn all<T: DeserializeOwned>(&self, Place(index): Place) -> Result<Vec<T>> {
        self.0[index].iter().map(|row| Ok(JsonRows::read(row)?)).collect()
    }

    pub fn one<T: DeserializeOwned>(&self, Place(index): Place) -> Result<T> {
        Ok(JsonRows::read(self.0[index].first().ok_or(sqlx::Error::RowNotFound)?)?)
    }
}

/// The value is too long for a literal, or has a character that none can hold.
#[derive(Debug, PartialEq)]
pub struct MustBeBound;

type Text<'a> = std::result::Result<Option<Cow<'a, str>>, MustBeBound>;

pub trait Literal {
    /// The value as PostgreSQL reads its type from text, unquoted. `None` is null.
    fn text(&self) -> Text<'_>;
}

/// Adds a value to a list of literals. The `E` makes a backslash mean the same under every setting.
fn with_literal(
    mut list: String,
    value: &impl Literal,
) -> std::result::Result<String, MustBeBound> {
    if !list.is_empty() {
        list += ", ";
    }
    match value.text()? {
        None => list += "null",
        Some(text) if text.len() > LITERALS_LIMIT_BYTES || text.contains('\0') => {
            return Err(MustBeBound);
        }
        Some(text) => _ = write!(list, "E'{}'", text.replace('\\', r"\\").replace('\'', "''")),
    }
    if list.len() > LITERALS_LIMIT_BYTES { Err(MustBeBound) } else { Ok(list) }
}

macro_rules! literals {
    ($($type:ty),* => |$value:ident| $text:expr) => {$(
        impl Literal for $type {
            fn text(&self) -> Text<'_> {
                let $value = self;
                Ok(Some($text.into()))
            }
        }
    )*};
}
literals!(bool, i32, i64 => |value| value.to_string());
literals!(str => |text| text);
literals!(String => |text| text.as_str());
literals!(Timestamp => |time| time.to_rfc3339_opts(SecondsFormat::Micros, true));
literals!([u8] => |bytes| format!(r"\x{}", hex::encode(bytes)));

impl<T: Serialize> Literal for Json<T> {
    fn text(&self) -> Text<'_> {
        // Binding it reports the error.
        serde_json::to_string(&self.0).map(|json| Some(json.into())).map_err(|_| MustBeBound)
    }
}

impl<T: Literal + ?Sized> Literal for &T {
    fn text(&self) -> Text<'_> {
        T::text(self)
    }
}

impl<T: Literal> Literal for Option<T> {
    fn text(&self) -> Text<'_> {
        self.as_ref().map_or(Ok(None), T::text)
    }
}

impl<T: Literal> Literal for Vec<T> {
    fn text(&self) -> Text<'_> {
        self[..].text()
    }
}

impl<T: Literal> Literal for [T] {
    fn text(&self) -> Text<'_> {
        let mut array = String::from("{");
        for (index, element) in self.iter().enumerate() {
            if index > 0 {
                array += ",";
            }
            match element.text()? {
                None => array += "NULL",
                Some(text) if array.len() + text.len() > LITERALS_LIMIT_BYTES => {
                    return Err(MustBeBound);
                }
                Some(text) => {
                    _ = write!(array, "\"{}\"", text.replace('\\', r"\\").replace('"', "\\\""));
                }
            }
        }
        Ok(Some((array + "}").into()))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn literal(value: impl Literal) -> std::result::Result<String, MustBeBound> {
        with_literal(String::new(), &value)
    }

    #[test]
    fn quotes_and_backslashes_stay_text() {
        assert_eq!(literal(r"it's \'").unwrap(), r"E'it''s \\'''");
        let array = vec![Some(r#"a","b\"#), None, Some("NULL")];
        assert_eq!(literal(array).unwrap(), r#"E'{"a\\",\\"b\\\\",NULL,"NULL"}'"#);
        assert_eq!(literal(vec![&b"\0'"[..]]).unwrap(), r#"E'{"\\\\x0027"}'"#);
        assert_eq!(literal(None::<i64>).unwrap(), "null");
    }

    #[test]
    fn long_text_and_a_nul_are_bound() {
        assert_eq!(literal("a\0b"), Err(MustBeBound));
        assert_eq!(literal("'".repeat(LITERALS_LIMIT_BYTES / 2)), Err(MustBeBound));
        assert_eq!(literal(vec![1_i64; LITERALS_LIMIT_BYTES]), Err(MustBeBound));
    }
}
