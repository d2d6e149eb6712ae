//! A deterministic simulation of a whole cluster around the real `core`.
//!
//! The database, masters, workers, hosts and engine are models of their real selves, and a seed
//! decides the workflow, the faults and the order of every step. `promises` judges by what really
//! ran, never by what `core` believes. Masters run the real `core::batch` on the model's database,
//! and a scenario replays each seed's [`history`] on PostgreSQL to show that the two agree.
//!
//! ```text
//! REMORA_SIM_SEED=42 cargo test -p remora-simulation hold -- --nocapture
//! REMORA_SIM_SEEDS=1000000 cargo test -p remora-simulation hold --release
//! ```

/// Adds a line to the trace, and formats it only if one is kept.
macro_rules! note {
    ($world:expr, $($line:tt)*) => {
        if $world.trace.is_some() {
            let line = format!("{:>5}s  {}", $world.now, format_args!($($line)*));
            $world.trace.get_or_insert_default().push(line);
        }
    };
}

mod artifacts;
mod calendar;
mod database;
mod dates;
mod engine;
mod faults;
mod fence_command;
pub mod history;
mod host;
mod ledger;
mod limits;
mod master;
mod operator;
mod promises;
mod scenario;
mod sharing;
mod staleness;
#[cfg(test)]
mod tests;
mod transaction;
mod values;
mod versions;
mod worker;
mod world;
