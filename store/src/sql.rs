//! Statements with named parameters.
//!
//! ```text
//! sql!("update workers set verified_host = $ssh.host where id = $worker")
//! rows!("{waits.sql} limit $limit", run = head.id)
//! ```
//!
//! As in `format!`, a `$name` is an argument of the call or else a variable, and is borrowed. It may
//! also be a variable's field. `{name.sql}` stands for that file in `sql/`. The compiler numbers the
//! names, and refuses an unknown one or an unused argument.
//!
//! In a debug build each statement also registers itself, and one test prepares them all against
//! the schema. `clippy.toml` forbids sqlx's own constructors, so no statement can be left out.

use std::marker::PhantomData;

use futures_util::future::{BoxFuture, FutureExt, Map};
use futures_util::{Stream, StreamExt};
use remora_core::id::{Incarnation, Key, RequestId, StreamId, WorkerId};
use serde::de::DeserializeOwned;
use sqlx::postgres::{PgArguments, PgQueryResult, PgRow};
use sqlx::query::Query;
use sqlx::types::Json;
use sqlx::{
    Decode, Encode, Executor, FromRow, PgConnection, PgExecutor, Postgres, Row, SqlSafeStr, Type,
};

use crate::Result;
pub use crate::pipeline::Step;

/// A statement that returns nothing, or rows that are read as tuples.
macro_rules! sql {
    ($($call:tt)*) => { named!(Tuples, $($call)*) };
}

/// A query that returns one column.
macro_rules! scalar {
    ($($call:tt)*) => { named!(Scalars, $($call)*) };
}

/// A query whose rows are deserialized by the names of their columns.
macro_rules! rows {
    ($($text:literal)+ $(, $($arguments:tt)*)?) => {
        named!(JsonRows, "with result as (" $($text)+ ") select to_json(result) from result" $(, $($arguments)*)?)
    };
}

/// A statement for a [`Pipeline`](crate::pipeline::Pipeline). It must have a parameter.
macro_rules! step {
    ($($call:tt)*) => { named!(Step, $($call)*) };
}

/// As `rows!`, for a pipeline.
macro_rules! rows_step {
    ($($text:literal)+ $(, $($arguments:tt)*)?) => {
        step!("with result as (" $($text)+ ") select to_json(result) from result" $(, $($arguments)*)?)
    };
}

macro_rules! named {
    (@value $name:ident) => { $name };
    (@value $name:ident $value:expr) => { $value };
    ($format:ident, $($text:literal)+ $(, $name:ident $(= $value:expr)?)* $(,)?) => {
        remora_store_macros::number_parameters!($format $($text)+ $($name (named!(@value $name $($value)?)))*)
    };
}

macro_rules! statement {
    ($format:ident $text:literal [$($file:literal)*] $(($value:expr))*) => {{
        use $crate::sql::*;
        // So that a change to the file builds the crate again.
        $(const _: &str = include_str!($file);)*
        #[cfg(debug_assertions)]
        inventory::submit!(StatementSource { text: $text, file: file!(), line: line!() });
        $format::statement($text)$(.bind(Argument(&$value).encodable()))*
    }};
}

/// A statement as PostgreSQL gets it, and where it was written.
#[cfg(debug_assertions)]
pub struct StatementSource {
    pub text: &'static str,
    pub file: &'static str,
    pub line: u32,
}

#[cfg(debug_assertions)]
inventory::collect!(StatementSource);

#[cfg(debug_assertions)]
impl StatementSource {
    pub fn all() -> impl Iterator<Item = &'static Self> {
        inventory::iter::<Self>.into_iter()
    }
}

/// Converts the types that sqlx cannot encode. Their own `encodable` methods take precedence over
/// that of [`Unconverted`], which serves every other type.
pub struct Argument<'a, T>(pub &'a T);

pub trait Unconverted<'a, T> {
    fn encodable(self) -> &'a T;
}

impl<'a, T> Unconverted<'a, T> for Argument<'a, T> {
    fn encodable(self) -> &'a T {
        self.0
    }
}

macro_rules! convert {
    ($($from:ty),* => $to:ty, $convert:expr) => {$(
        impl Argument<'_, $from> {
            pub fn encodable(self) -> $to {
                $convert(*self.0)
            }
        }
    )*};
}
convert!(Incarnation, Key, RequestId, StreamId, WorkerId => String, |id| format!("{id}"));
convert!(u16, u32, u64, usize => i64, |number| number as i64);

/// How a row becomes a `T`.
pub trait RowFormat<T> {
    fn read(row: &PgRow) -> sqlx::Result<T>;
}

pub struct Tuples;
pub struct Scalars;
pub struct JsonRows;

/// What lets `statement!` begin a [`Statement`] as it begins a [`Step`].
pub trait Format: Sized {
    fn statement(text: &'static str) -> Statement<Self> {
        Statement::new(text)
    }
}

impl Format for Tuples {}
impl Format for Scalars {}
impl Format for JsonRows {}

impl<T: for<'r> FromRow<'r, PgRow>> RowFormat<T> for Tuples {
    fn read(row: &PgRow) -> sqlx::Result<T> {
        T::from_row(row)
    }
}

impl<T: for<'r> Decode<'r, Postgres> + Type<Postgres>> RowFormat<T> for Scalars {
    fn read(row: &PgRow) -> sqlx::Result<T> {
        row.try_get(0)
    }
}

impl<T: DeserializeOwned> RowFormat<T> for JsonRows {
    fn read(row: &PgRow) -> sqlx::Result<T> {
        Ok(row.try_get::<Json<T>, _>(0)?.0)
    }
}

#[must_use]
pub struct Statement<F>(Query<'static, Postgres, PgArguments>, PhantomData<F>);

/// Spelt out, because the compiler cannot prove that an `async fn` over any executor is `Send`.
type Reply<'a, Raw, T> = Map<BoxFuture<'a, sqlx::Result<Raw>>, fn(sqlx::Result<Raw>) -> Result<T>>;

#[expect(clippy::disallowed_methods, reason = "every other statement goes through these")]
impl<F> Statement<F> {
    pub fn new(text: &'static str) -> Self {
        Self(sqlx::query(text), PhantomData)
    }

    pub fn bind<'a>(self, value: impl Encode<'a, Postgres> + Type<Postgres>) -> Self {
        Self(self.0.bind(value), PhantomData)
    }

    pub fn execute<'a>(self, db: impl PgExecutor<'a>) -> Reply<'a, PgQueryResult, ()> {
        db.execute(self.0).map(|result| Ok(result.map(drop)?))
    }

    /// Executes it, and returns how many rows it has changed or selected.
    pub fn count<'a>(self, db: impl PgExecutor<'a>) -> Reply<'a, PgQueryResult, u64> {
        db.execute(self.0).map(|result| Ok(result?.rows_affected()))
    }

    pub(crate) fn unread<'a>(
        self,
        db: &'a mut PgConnection,
    ) -> BoxFuture<'a, sqlx::Result<Vec<PgRow>>> {
        db.fetch_all(self.0)
    }

    pub fn all<'a, T>(self, db: impl PgExecutor<'a>) -> Reply<'a, Vec<PgRow>, Vec<T>>
    where
        F: RowFormat<T>,
    {
        db.fetch_all(self.0).map(|rows| rows?.iter().map(|row| Ok(F::read(row)?)).collect())
    }

    pub fn first<'a, T>(self, db: impl PgExecutor<'a>) -> Reply<'a, Option<PgRow>, Option<T>>
    where
        F: RowFormat<T>,
    {
        db.fetch_optional(self.0).map(|row| Ok(row?.as_ref().map(F::read).transpose()?))
    }

    pub fn one<'a, T>(self, db: impl PgExecutor<'a>) -> Reply<'a, PgRow, T>
    where
        F: RowFormat<T>,
    {
        db.fetch_one(self.0).map(|row| Ok(F::read(&row?)?))
    }

    /// For more rows than should be in memory at once.
    pub fn stream<T>(self, pool: &sqlx::PgPool) -> impl Stream<Item = Result<T>>
    where
        F: RowFormat<T>,
    {
        self.0.fetch(pool).map(|row| Ok(F::read(&row?)?))
    }
}

/// Sends text as it is, in one round trip. This is for session settings and transaction control,
/// which cannot be prepared, and for sessions that a pooler may share, where that could clash.
#[expect(clippy::disallowed_methods, reason = "there is nothing to prepare")]
pub fn unprepared<'a>(
    db: impl PgExecutor<'a>,
    text: impl SqlSafeStr,
) -> BoxFuture<'a, sqlx::Result<Vec<PgRow>>> {
    db.fetch_all(text.into_sql_str())
}

#[cfg(test)]
#[path = "../macros/src/parameters.rs"]
mod parameters;

#[cfg(test)]
mod tests {
    use super::parameters::*;

    #[test]
    fn names_become_numbers_except_in_comments() {
        let mut names = vec!["run".to_owned()];
        let text = number("-- $other\nselect $run_id - $run, $run::text, $new.id", &mut names);
        assert_eq!(text, "-- $other\nselect $2 - $1, $1::text, $3");
        assert_eq!(names, ["run", "run_id", "new.id"]);
        assert_eq!(number("$last)", &mut vec![String::new(); 11]), "$12)");
    }

    #[test]
    #[should_panic = "does not bind"]
    fn a_positional_parameter_is_refused() {
        number("select $1", &mut vec!["run".to_owned()]);
    }

    #[test]
    #[should_panic = "the SQL lacks"]
    fn an_argument_that_the_statement_ignores_is_refused() {
        assert_used("key", &["run".to_owned()]);
    }
}
