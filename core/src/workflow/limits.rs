//! The limits that docs/reference/workflows.md states. Each is far above real use.

use std::time::Duration;

const KIB: usize = 1024;
const MIB: usize = 1024 * KIB;

/// The size of one workflow file.
pub const FILE_LIMIT_BYTES: usize = 16 * MIB;
/// The size of one attempt's `$REMORA_OUTPUT`.
pub const OUTPUTS_LIMIT_BYTES: usize = 256 * KIB;
/// The outputs of a `for_each`, gathered from all its items.
pub const GATHERED_LIMIT_BYTES: usize = MIB;
/// The items of all of a run's `for_each` tasks. A repair has them all in memory.
pub const RUN_ITEMS_LIMIT: u32 = 100_000;
/// The outputs, items, sub-workflow parameters and reasons that a run keeps, for the same reason.
pub const RUN_LIMIT_BYTES: usize = 128 * MIB;

pub(super) const ITEMS_LIMIT: usize = 10_000;
/// The size of a file with its aliases and `defaults` written out.
pub(super) const EXPANDED_LIMIT_BYTES: usize = 256 * MIB;
pub(super) const NESTING_LIMIT: usize = 32;
/// The files that one file includes, at any depth.
pub(super) const INCLUDES_LIMIT: usize = 100;
pub(super) const TASKS_LIMIT: usize = 200_000;
pub(super) const NAME_LIMIT_CHARS: usize = 128;
pub(super) const PROBLEMS_LIMIT: usize = 100;
/// For `retries` and `max_worker_losses`.
pub(super) const COUNT_LIMIT: u32 = 10_000;
/// Adding this much to a time cannot overflow.
pub(super) const DURATION_LIMIT: Duration = Duration::from_secs(3653 * 24 * 3600);

/// Linux refuses to start a program with a variable or an argument of 128 KiB.
pub(super) const VARIABLE_LIMIT_BYTES: usize = 120 * KIB;
/// All of a run's parameters, as JSON. Any one of them then fits in a variable.
pub(super) const PARAMS_LIMIT_BYTES: usize = VARIABLE_LIMIT_BYTES;

/// One task's `env` and `with`, as JSON. They must fit in one message to a worker.
pub(super) const INPUTS_LIMIT_BYTES: usize = 4 * MIB;

/// Bounds the depth of a template's syntax tree, which is walked recursively.
pub(super) const TEMPLATE_LIMIT_TOKENS: usize = 1_000;
/// One unit buys an instruction or about 64 bytes.
pub(super) const TEMPLATE_FUEL: u64 = 200_000;
/// For all the templates of one task, since a master fills them in one piece.
pub(super) const TASK_FUEL: u64 = 20 * TEMPLATE_FUEL;
/// What all the templates of one task may produce.
pub(super) const FILLED_LIMIT_BYTES: usize = MIB;
