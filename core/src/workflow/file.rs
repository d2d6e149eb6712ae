//! A file as it is given, and what it turns out to hold.

use std::collections::{BTreeMap, BTreeSet};

use super::{Connection, Pool, Problem, Severity, Span, Workflow};
use crate::Timestamp;
use crate::variable::VariableSet;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Source {
    /// Used only to give a workflow its default name.
    pub path: String,
    pub text: String,
}

impl Source {
    /// The text of the document that holds this span.
    pub fn document_at(&self, span: Span) -> &str {
        let (mut start, mut offset) = (0, 0);
        for line in self.text.split_inclusive('\n') {
            match (line.trim_end() == "---", offset <= span.start) {
                (true, true) => start = offset + line.len(),
                (true, false) => break,
                (false, _) => {}
            }
            offset += line.len();
        }
        &self.text[start..offset]
    }
}

#[derive(Clone, Debug, Default)]
pub struct Parsed {
    /// May be missing or incomplete if there are errors.
    pub documents: Vec<Document>,
    pub problems: Vec<Problem>,
}

impl Parsed {
    pub fn has_errors(&self) -> bool {
        self.problems.iter().any(|problem| problem.severity == Severity::Error)
    }

    pub fn workflows(&self) -> impl Iterator<Item = (&Workflow, &Spans)> {
        self.documents.iter().filter_map(|document| match document {
            Document::Workflow { workflow, spans } => Some((workflow, spans)),
            _ => None,
        })
    }

    pub fn variable_sets(&self) -> impl Iterator<Item = &VariableSet> {
        self.documents.iter().filter_map(|document| match document {
            Document::Variables { set, .. } => Some(set),
            _ => None,
        })
    }

    /// The workflows whose schedule has run out, each with the error that says so.
    pub fn expired(&self, now: Timestamp) -> Vec<(&Workflow, Problem)> {
        let expired = self.workflows().filter_map(|(workflow, spans)| {
            let schedule = workflow.schedule.as_ref().filter(|schedule| !schedule.can_fire(now))?;
            let message = format!("`{}` never fires: it has no tick left", schedule.cron);
            let help = "check the year, `end` and `exclude`; to run past ticks, give a `start`";
            Some((workflow, Problem::error(spans.schedule, message).with_help(help)))
        });
        expired.collect()
    }
}

#[derive(Clone, Debug)]
#[expect(clippy::large_enum_variant, reason = "documents are few, and most are workflows")]
pub enum Document {
    /// A `kind: namespace` or a `kind: cluster`.
    Alerts {
        routes: crate::alert::Routes,
        spans: Spans,
    },
    Calendar {
        document: super::CalendarDocument,
        spans: Spans,
    },
    Workflow {
        workflow: Workflow,
        spans: Spans,
    },
    Connection {
        connection: Connection,
        spans: Spans,
    },
    Pool {
        pool: Pool,
        spans: Spans,
    },
    Variables {
        set: VariableSet,
        spans: Spans,
    },
    /// Templates and defaults for other files to include. By itself it defines nothing.
    Library,
}

/// Where a document refers to things outside it, for checks that one file cannot make.
#[derive(Clone, Debug, Default)]
pub struct Spans {
    pub name: Span,
    pub schedule: Span,
    /// `None` unless the workflow names a calendar.
    pub calendar: Option<Span>,
    /// Parallel to [`Workflow::files`].
    pub files: Vec<Span>,
    /// Each task's `with.connection`, by the name of the task.
    pub connections: BTreeMap<String, Span>,
    /// Each task's `pool`, by the name of the pool.
    pub pools: BTreeMap<String, Span>,
    /// Each [link](Workflow::links), by its task and its name.
    pub links: BTreeMap<(String, String), Span>,
    /// Parallel to [`Workflow::alerts`].
    pub alerts: Vec<Span>,
    pub renamed_from: Span,
    /// Each of the tasks' `connections`, by the name of the connection.
    pub script_connections: BTreeMap<String, Span>,
    /// Each variable of a `kind: variables`, by its name.
    pub variables: BTreeMap<String, Span>,
    /// The paths of the files that a workflow includes, at any depth.
    pub includes: BTreeSet<String>,
}
