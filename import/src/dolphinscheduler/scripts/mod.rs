//! Scripts with placeholders in them.
//!
//! DolphinScheduler pastes values into a script. Here each placeholder becomes a reference to a
//! variable, spelt for the language and the quotes around it. Where the language would read pasted
//! text in another way than a variable, the value is pasted after all: see [`paste`].

pub mod paste;
pub mod python;
pub mod shell;
mod shell_scan;
pub mod sql;
mod sql_tokens;
