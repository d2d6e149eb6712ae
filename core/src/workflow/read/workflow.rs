//! A workflow's own keys.

use std::collections::BTreeMap;

use indexmap::{IndexMap, IndexSet};

use super::Reader;
use crate::workflow::model::Tasks;
use crate::workflow::name::name_from_path;
use crate::workflow::problem::quote;
use crate::workflow::yaml::{Entry, Kind, Map, get, items};
use crate::workflow::{Document, OnFailure, Params, Span, Spans, Workflow, check_name, template};

pub(super) const SMALLEST: &str = "the smallest workflow is `tasks: {hello: {run: echo hello}}`";

pub(super) const KEYS: &[&str] = &[
    "name",
    "description",
    "tags",
    "owner",
    "schedule",
    "timezone",
    "calendar",
    "days_off",
    "after",
    "webhook",
    "shared_with",
    "params",
    "typed_params",
    "files",
    "defaults",
    "include",
    "templates",
    "tasks",
    "outputs",
    "timeout",
    "deadline",
    "max_active_runs",
    "on_failure",
    "alerts",
    "renamed_from",
    "starts_disabled",
    "version",
    "kind",
];
pub(super) const ON_FAILURE: &[(&str, OnFailure)] =
    &[("continue", OnFailure::Continue), ("cancel", OnFailure::Cancel)];

impl Reader<'_> {
    pub fn workflow(&mut self, map: &Map, span: Span, path: &str) -> Option<Document> {
        self.check_keys(map, KEYS);
        let span_of = |key| get(map, key).map_or(span, |node| node.span);
        self.spans = Spans {
            name: span_of("name"),
            schedule: span_of("schedule"),
            renamed_from: span_of("renamed_from"),
            ..Spans::default()
        };
        let map = &self.with_shared(map);
        let name = match get(map, "name") {
            Some(node) => self.name(node),
            None => self.default_name(path, span),
        };
        let calendar = self.named_calendar(map);
        let declared = self.params(map);
        let params = declared.samples();
        let files;
        (files, self.spans.files) = self.files(map).into_iter().unzip();
        let alerts = self.alerts(map);
        let workflow = Workflow {
            name: name.clone().unwrap_or_default(),
            description: get(map, "description").and_then(|it| self.text(it)).map(str::to_owned),
            tags: self.tags(map),
            owner: self.owner(map),
            schedule: get(map, "schedule").and_then(|node| self.schedule(node, calendar.as_ref())),
            calendar,
            runs_on_days_off: self.runs_on_days_off(map),
            timezone: self.timezone(map),
            after: self.after(map),
            webhook: self.webhook(map, &declared),
            shared_with: self.shared_with(map),
            timeout: get(map, "timeout")
                .and_then(|node| self.time_limit(node, "a timeout of zero would end every run")),
            deadline: get(map, "deadline")
                .and_then(|it| self.time_limit(it, "with a deadline of zero every run is late")),
            max_active_runs: get(map, "max_active_runs").and_then(|node| self.limit(node)),
            on_failure: self.choice_at(map, "on_failure", ON_FAILURE),
            renamed_from: get(map, "renamed_from").and_then(|node| self.name(node)),
            starts_disabled: get(map, "starts_disabled").and_then(|it| self.boolean(it))
                == Some(true),
            outputs: self.outputs(map, &params),
            tasks: Tasks::new(self.tasks(map, span, &params)),
            params: declared.defaults,
            param_rules: declared.rules,
            vars: std::mem::take(&mut self.vars),
            given_outputs: BTreeMap::new(),
            files,
            alerts,
        };
        name.map(|_| Document::Workflow { workflow, spans: std::mem::take(&mut self.spans) })
    }

    fn after(&mut self, workflow: &Map) -> Vec<String> {
        let mut names = IndexSet::new();
        for node in items(get(workflow, "after")) {
            if get(workflow, "schedule").is_some() {
                let help = "keep the schedule, and give the first task `wait_for` instead";
                self.problems.error(node.span, "`after` and `schedule` would both start it", help);
            }
            let Some(name) = self.workflow_name(node) else { continue };
            self.spans.links.insert((String::new(), name.clone()), node.span);
            names.insert(name);
        }
        names.into_iter().collect()
    }

    fn shared_with(&mut self, workflow: &Map) -> Vec<String> {
        let namespaces = items(get(workflow, "shared_with")).iter().filter_map(|node| {
            if node.scalar() == Some("*") { Some("*".to_owned()) } else { self.name(node) }
        });
        IndexSet::<String>::from_iter(namespaces).into_iter().collect()
    }

    fn outputs(&mut self, workflow: &Map, params: &Params) -> BTreeMap<String, String> {
        let Some(Kind::Map(tasks)) = get(workflow, "tasks").map(|node| &node.kind) else {
            return BTreeMap::new();
        };
        let mut outputs = BTreeMap::new();
        for (name, Entry { key_span, value }) in self.map_at(workflow, "outputs").iter() {
            self.check_name(name, *key_span);
            let Some(text) = self.text(value) else { continue };
            let reads = template::check(text, value.span, params, None, &mut self.problems);
            self.check_optional_params(&reads, value.span);
            if reads.calendar {
                self.require_calendar("counting business days", value.span);
            }
            for task in reads.named.iter().filter(|task| !tasks.contains_key(task.as_str())) {
                self.problems.unknown(value.span, "task", task, tasks.keys().map(|name| &**name));
            }
            self.vars.add(reads.vars);
            outputs.insert(name.to_string(), text.to_owned());
        }
        outputs
    }

    fn default_name(&mut self, path: &str, span: Span) -> Option<String> {
        let name = name_from_path(path);
        if let Err(cause) = check_name(&name) {
            let message = format!("the workflow cannot be named after its file: {cause}");
            self.problems.error(span, message, "add `name: ...`");
            return None;
        }
        Some(name)
    }

    fn files(&mut self, workflow: &Map) -> IndexMap<String, Span> {
        let mut files = IndexMap::new();
        for node in items(get(workflow, "files")) {
            match self.text(node).map(|path| (path, normalise(path))) {
                Some((_, Ok(path))) => drop(files.entry(path).or_insert(node.span)),
                Some((path, Err(cause))) => self.problems.error(
                    node.span,
                    format!("the path {} {cause}", quote(path)),
                    "name a file or a folder below the workflow file's own folder, as in `jobs/`",
                ),
                None => {}
            }
        }
        files
    }
}

pub(super) fn normalise(path: &str) -> Result<String, &'static str> {
    let parts: Vec<_> = path.split('/').filter(|part| !matches!(*part, "" | ".")).collect();
    match path {
        "" => Err("is empty"),
        _ if path.starts_with('/') => Err("is absolute"),
        _ if path.contains('\\') => Err("has `\\` for `/`"),
        _ if parts.contains(&"..") => Err("has `..` in it"),
        _ if parts.is_empty() => Ok(".".to_owned()),
        _ => Ok(parts.join("/")),
    }
}
