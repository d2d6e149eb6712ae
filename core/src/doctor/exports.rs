//! Whether traces and lineage events arrive.

use std::collections::BTreeSet;

use super::Check::Exports;
use super::{Checkup, Finding};

pub struct ExportHealth {
    /// Such as `spans`.
    pub items: &'static str,
    /// The variable that has the address.
    pub variable: &'static str,
    /// Why they are not arriving.
    pub fault: Option<String>,
    pub waiting: u64,
    /// Why some were dropped within the last day.
    pub loss: Option<String>,
}

impl ExportHealth {
    /// No run depends on an export, so a fault is only a warning.
    pub fn finding(self) -> Finding {
        let Self { items, variable, fault, waiting, loss } = self;
        match (fault, loss) {
            (Some(fault), _) => Exports.warning(
                format!("{items} cannot be sent, and {waiting} wait: {fault}"),
                format!("check {variable}, its credentials and its server"),
            ),
            (None, Some(loss)) => Exports.warning(
                format!("some {items} were dropped within the last day: {loss}"),
                "read the log of the server that takes them",
            ),
            (None, None) => Exports.ok(format!("the server for {items} answers")),
        }
    }
}

/// A master exports only what it has committed itself.
pub(super) fn differences(checkups: &[&Checkup]) -> Option<Finding> {
    let sinks = |it: &&Checkup| it.findings.iter().filter(|it| it.check == Exports).count();
    (BTreeSet::from_iter(checkups.iter().map(sinks)).len() > 1).then(|| {
        Exports.warning(
            "only some masters send traces or lineage events, so those have gaps",
            "give all masters the same OTEL_ and OPENLINEAGE_ variables",
        )
    })
}
