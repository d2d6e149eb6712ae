//! Workflow files. docs/reference/workflows.md is their reference.

mod calendars;
mod catalog;
mod connection;
mod digits;
mod file;
mod flow;
mod includes;
mod limits;
mod mentions;
mod model;
mod name;
mod one_task;
mod outputs;
mod param_rule;
mod params;
mod problem;
mod read;
mod selection;
mod shape;
mod small_map;
mod task;
mod task_limits;
mod template;
mod together;
mod trial;
mod webhook;
pub mod written;
mod yaml;

pub use calendars::CalendarDocument;
pub use catalog::{Catalog, ConnectionSchema, PluginInfo, PluginRules, PluginSchemas};
pub use connection::{BoundConnection, ConnectionTemplates, FilledConnections};
pub use file::{Document, Parsed, Source, Spans};
pub use flow::{Condition, Control, Flow, ForEach, Item, Period, When};
pub use includes::Includes;
pub use limits::{
    FILE_LIMIT_BYTES, GATHERED_LIMIT_BYTES, OUTPUTS_LIMIT_BYTES, RUN_ITEMS_LIMIT, RUN_LIMIT_BYTES,
};
pub use mentions::{NamedOutput, OutputsRead};
pub use model::{Connection, Link, LinkKind, OnFailure, Pool, Workflow};
pub use name::check_name;
pub use one_task::{GivenOutputs, OnlyTask, Render, Rendered, Surroundings};
pub use outputs::{Outputs, check_outputs, parse_outputs, write_outputs};
pub use param_rule::{ParamRule, ParamType};
pub use params::{Parameter, Params, param_env};
pub use problem::{Problem, Severity, Span, closest};
pub(crate) use problem::{quote, suggest};
pub use read::{json_schema, parse, parse_with};
pub use small_map::SmallMap;
pub use task::{
    BackgroundWork, Backoff, IfUnreachable, Inputs, OnWorkerLoss, SavepointSignal, Task,
};
pub use task_limits::{TaskLimits, memory_text};
pub use template::Context;
pub use together::{Stored, check_together};
pub use webhook::{Delivery, Proof, Reaction, Webhook};

#[cfg(test)]
pub(crate) mod tests;
