//! Scripts of SQL statements, for plugins that run them.
//!
//! A script is never templated. Values reach it from `params` in two ways: `:day` is a value, and
//! `:{day}` is a name or a part of one. Neither can change what a statement does.
//!
//! ```
//! use remora_plugin_sdk::sql::{Dialect, Params, Source};
//!
//! let params = Params::from([("day".into(), "20240101".into())]);
//! let script = "alter table orders_:{day} drop partition (dt = :day);";
//! let source = Source { script: Some(script), file: None, params: &params };
//! let statements = source.statements(Dialect::Hive).unwrap();
//! assert_eq!(statements[0].text(), "alter table `orders_20240101` drop partition (dt = '20240101')");
//! ```

mod changes;
mod literal;
mod name;
mod row;
mod script;
mod source;
mod statement;
#[cfg(test)]
mod tests;
mod token;

pub use changes::{Changes, Fault};
pub use row::{Row, outputs};
pub use script::{check_all_used, split};
pub use source::{Source, cannot_read, check_params};
pub use statement::{Statement, Use};

/// A task's `params`: a single value for each name.
pub type Params = std::collections::BTreeMap<String, serde_json::Value>;

/// How an engine writes comments, strings and names, under its default settings.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Dialect {
    /// PostgreSQL.
    Postgres,
    /// MySQL and MariaDB.
    MySql,
    /// ClickHouse.
    ClickHouse,
    /// Apache Doris and StarRocks.
    Doris,
    /// HiveQL.
    Hive,
    /// Spark SQL.
    Spark,
    /// Trino.
    Trino,
    /// Flink SQL.
    Flink,
}
