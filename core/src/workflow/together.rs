//! Checks across the files that are validated or applied together.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use super::problem::{Problems, quote, suggest};
use super::{
    Catalog, Control, Document, Link, LinkKind, Parsed, Period, Problem, Span, Spans, Workflow,
};
use crate::alert;
use crate::calendar::Calendar;
use crate::id::{DEFAULT_NAMESPACE, WorkflowName};

/// What the server has, and would keep, for the namespace that the files go to.
#[derive(Clone, Default)]
pub struct Stored {
    pub namespace: String,
    /// The type of each connection, by its name.
    pub connections: BTreeMap<String, String>,
    /// The `smtp` connections with no `to`, which only `mail` tasks can use.
    pub without_recipients: BTreeSet<String>,
    pub pools: BTreeSet<String>,
    pub calendars: Vec<Calendar>,
    /// At least the workflows that the files refer to, directly or through others.
    pub workflows: BTreeMap<WorkflowName, Arc<Workflow>>,
    /// Those of `workflows` that another namespace has not shared with this one. They count only in the
    /// search for circles, and no message names them or tells that they exist.
    pub private: BTreeSet<WorkflowName>,
}

/// Adds to each file's problems: names defined twice, and references that lead nowhere, to the
/// wrong kind of thing, or in a circle. Each workflow also gets the contents of its calendar.
///
/// Without `stored`, whatever these files do not define is taken to exist.
pub fn check_together(files: &mut [Parsed], stored: Option<&Stored>, catalog: &Catalog) {
    super::calendars::link(files, stored);
    let mut checker = Checker::new(files, stored);
    let found: Vec<_> = files.iter().map(|file| checker.file(file, catalog)).collect();
    files.iter_mut().zip(found).for_each(|(file, problems)| file.problems.extend(problems));
}

/// Checks files against what there will be once they are applied.
#[derive(Default)]
struct Checker<'a> {
    namespace: &'a str,
    connections: BTreeMap<&'a str, &'a str>,
    without_recipients: BTreeSet<&'a str>,
    pools: BTreeSet<&'a str>,
    workflows: BTreeMap<WorkflowName, &'a Workflow>,
    private: BTreeSet<WorkflowName>,
    /// The names of the workflows in the files.
    in_files: BTreeSet<&'a str>,
    /// Whether everything that exists is known here, so that an unknown name is an error.
    is_complete: bool,
    /// The kind and the name of each document that has been checked.
    defined: BTreeSet<(&'static str, &'a str)>,
    /// The namespace, if it is named, and the name of each variable that has been checked.
    variables: BTreeSet<(Option<&'a str>, &'a str)>,
    problems: Problems,
}

impl<'a> Checker<'a> {
    fn new(files: &'a [Parsed], stored: Option<&'a Stored>) -> Self {
        let namespace = stored.map_or(DEFAULT_NAMESPACE, |stored| &stored.namespace);
        let mut known = Self { namespace, is_complete: stored.is_some(), ..Self::default() };
        if let Some(Stored { connections, pools, workflows, .. }) = stored {
            known.connections.extend(connections.iter().map(|(name, it)| (&**name, &**it)));
            known.pools.extend(pools.iter().map(String::as_str));
            known.workflows.extend(workflows.iter().map(|(name, it)| (name.clone(), &**it)));
        }
        let without_recipients = stored.into_iter().flat_map(|it| &it.without_recipients);
        known.without_recipients.extend(without_recipients.map(String::as_str));
        known.private = stored.map(|stored| stored.private.clone()).unwrap_or_default();
        let renamed = files.iter().flat_map(Parsed::workflows).flat_map(|(it, _)| &it.renamed_from);
        renamed.for_each(|old| _ = known.workflows.remove(&known.name(old)));
        for document in files.iter().flat_map(|file| &file.documents) {
            match document {
                Document::Connection { connection, .. } => {
                    known.connections.insert(&connection.name, &connection.r#type);
                    if connection.r#type == "smtp" && connection.with.get("to").is_none() {
                        known.without_recipients.insert(&connection.name);
                    } else {
                        known.without_recipients.remove(&*connection.name);
                    }
                }
                Document::Pool { pool, .. } => _ = known.pools.insert(&pool.name),
                Document::Alerts { .. }
                | Document::Calendar { .. }
                | Document::Variables { .. }
                | Document::Library => {}
                Document::Workflow { workflow, .. } => {
                    known.in_files.insert(&workflow.name);
                    known.workflows.insert(known.name(&workflow.name), workflow);
                }
            }
        }
        known
    }

    fn name(&self, written: &str) -> WorkflowName {
        WorkflowName::within(self.namespace, written)
    }

    fn file(&mut self, file: &'a Parsed, catalog: &Catalog) -> Vec<Problem> {
        for document in &file.documents {
            let (kind, name, spans) = match document {
                Document::Connection { connection, spans } => {
                    ("connection", &connection.name, spans)
                }
                Document::Pool { pool, spans } => ("pool", &pool.name, spans),
                Document::Calendar { document, spans } => ("calendar", document.name(), spans),
                Document::Variables { set, spans } => {
                    self.check_variables(set.namespace.as_deref(), spans);
                    continue;
                }
                Document::Alerts { routes, spans } => {
                    self.check_alerts(&routes.subscriptions, spans);
                    if !self.defined.insert((routes.kind.word(), "")) {
                        let message = format!("there are two of `kind: {}`", routes.kind.word());
                        self.problems.error(spans.name, message, "put all its `alerts` in one");
                    }
                    continue;
                }
                Document::Library => continue,
                Document::Workflow { workflow, spans } => {
                    self.check(workflow, spans, catalog);
                    ("workflow", &workflow.name, spans)
                }
            };
            if !self.defined.insert((kind, name)) {
                let message = format!("the {kind} `{name}` is defined twice");
                self.problems.error(spans.name, message, "give one of them another `name`");
            }
        }
        std::mem::take(&mut self.problems).finish()
    }

    fn check_variables(&mut self, namespace: Option<&'a str>, spans: &'a Spans) {
        for (name, &span) in &spans.variables {
            if !self.variables.insert((namespace, name)) {
                let message = format!("the variable `{name}` is defined twice");
                let help = "keep one of them, or say with `namespace` which namespace gets each";
                self.problems.error(span, message, help);
            }
        }
    }

    fn check(&mut self, workflow: &Workflow, spans: &Spans, catalog: &Catalog) {
        for (task_name, task) in workflow.tasks() {
            let plugin = catalog.plugins.get(&task.uses);
            let wanted = plugin.and_then(|plugin| plugin.connection_type.as_deref());
            let (Some(name), Some(wanted)) = (&task.connection, wanted) else { continue };
            let span = spans.connections.get(task_name).copied().unwrap_or(spans.name);
            self.check_connection(name, &task.uses, &[wanted], span);
        }
        self.check_alerts(workflow.alerts.as_deref().unwrap_or_default(), spans);
        for (name, &span) in &spans.script_connections {
            if self.is_complete && !self.connections.contains_key(&**name) {
                self.problems.unknown(span, "connection", name, self.connections.keys().copied());
            }
        }
        for (name, &span) in &spans.pools {
            if self.is_complete && !self.pools.contains(&**name) {
                self.problems.unknown(span, "pool", name, self.pools.iter().copied());
            }
        }
        if let Some(old) =
            workflow.renamed_from.as_ref().filter(|it| self.in_files.contains(&***it))
        {
            let message = format!("`renamed_from` names `{old}`, which these files still define");
            self.problems.error(spans.renamed_from, message, "remove one of them");
        }
        for link in workflow.links() {
            let span = spans.links[&(link.task.to_owned(), link.name.to_owned())];
            if let Err((message, help)) = self.check_link(workflow, link) {
                self.problems.push(Problem::error(span, message).with_help(help));
            }
        }
    }

    fn check_alerts(&mut self, subscriptions: &[alert::Subscription], spans: &Spans) {
        for (subscription, &span) in subscriptions.iter().zip(&spans.alerts) {
            let name = &subscription.connection;
            self.check_connection(name, "alerts", &alert::CONNECTION_TYPES, span);
            if self.without_recipients.contains(&**name) {
                let message = format!("the connection `{name}` names nobody to alert");
                self.problems.error(span, message, "give it a `to`");
            }
        }
    }

    fn check_connection(&mut self, name: &str, user: &str, types: &[&str], span: Span) {
        match self.connections.get(name) {
            Some(found) if !types.contains(found) => self.problems.error(
                span,
                format!("the connection `{name}` has the type `{found}`"),
                format!("`{user}` takes a connection of the type `{}`", types.join("` or `")),
            ),
            None if self.is_complete => {
                let fitting = self.connections.iter().filter(|(_, found)| types.contains(found));
                self.problems.unknown(span, "connection", name, fitting.map(|(name, _)| *name));
            }
            _ => {}
        }
    }

    /// The error is a message, and help.
    fn check_link(&self, workflow: &Workflow, link: Link) -> Result<(), (String, String)> {
        let (own, name) = (self.name(&workflow.name), self.name(link.name));
        if link.kind == LinkKind::Workflow && self.is_complete && name.namespace != self.namespace {
            let message = format!("the sub-workflow `{}` is in another namespace", link.name);
            return Err((message, "apply it to this one too".to_owned()));
        }
        let Some(target) = self.workflows.get(&name).filter(|_| !self.private.contains(&name))
        else {
            let help = match name.namespace == self.namespace {
                true => "apply it first, or together with this one; `remora workflows` lists them"
                    .to_owned(),
                false => format!(
                    "another namespace's workflow must have `{}` in its `shared_with`",
                    self.namespace
                ),
            };
            let unknown = (format!("unknown workflow {}", quote(link.name)), help);
            return if self.is_complete { Err(unknown) } else { Ok(()) };
        };
        match workflow.task(link.task).and_then(|task| task.control.as_deref()) {
            Some(Control::WaitFor { task: Some(task), .. }) if target.task(task).is_none() => {
                let help = match name.namespace == self.namespace {
                    true => suggest(task, target.tasks().map(|(name, _)| name)),
                    false => "ask its owners which task to wait for".to_owned(),
                };
                return Err((format!("`{}` has no task {}", link.name, quote(task)), help));
            }
            Some(Control::WaitFor { period: Period::SameDate, .. }) if name == own => {
                let help = "for the day before, give `date: \"{{ run.date | shift('-1d') }}\"`";
                return Err(("the run would wait for itself".to_owned(), help.to_owned()));
            }
            _ if !waits_for_the_same_date(workflow, &link) => return Ok(()),
            Some(Control::Workflow { params, .. }) => {
                let help = || format!("see the `params` of `{}`", link.name);
                target.check_call(params).map_err(|cause| (cause, help()))?;
            }
            _ => {}
        }
        match self.path_between(name, &own) {
            Some(way) => {
                let key = crate::word(&link.kind);
                let message = format!("`{key}` goes in a circle: {own} -> {}", way.join(" -> "));
                Err((message, "remove one of the links".to_owned()))
            }
            None => Ok(()),
        }
    }

    /// A path of workflows from `from` to `to`, on which each waits for the next.
    fn path_between(&self, from: WorkflowName, to: &WorkflowName) -> Option<Vec<String>> {
        let (mut paths, mut seen) = (vec![(vec![from.to_string()], from)], BTreeSet::new());
        while let Some((path, last)) = paths.pop() {
            if last == *to {
                return Some(path);
            }
            let Some(workflow) = self.workflows.get(&last) else { continue };
            for link in workflow.links().filter(|link| waits_for_the_same_date(workflow, link)) {
                let next = WorkflowName::within(&last.namespace, link.name);
                if seen.insert(next.clone()) {
                    let shown = if self.private.contains(&next) {
                        "...".to_owned()
                    } else {
                        next.to_string()
                    };
                    paths.push(([&path[..], &[shown]].concat(), next));
                }
            }
        }
        None
    }
}

/// Whether a run cannot end before the other workflow's whole run for its date has.
fn waits_for_the_same_date(workflow: &Workflow, link: &Link) -> bool {
    match workflow.task(link.task).and_then(|task| task.control.as_deref()) {
        Some(Control::WaitFor { task, period, .. }) => {
            task.is_none() && *period == Period::SameDate
        }
        _ => true,
    }
}
