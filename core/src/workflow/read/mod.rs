//! From the YAML tree to documents.
//!
//! A reader that meets a problem reports it and goes on with a stand-in, so that one pass finds
//! every problem of a file.

mod action;
mod alerts;
mod artifacts;
mod calendar;
mod control;
mod flow;
mod graph;
mod params;
mod schedule;
mod schema;
mod sensor;
mod settings;
mod shared;
mod tags;
mod task;
mod task_limits;
mod task_outputs;
mod upgrade;
mod values;
mod variables;
mod webhook;
mod workflow;

use serde_json::Value;

pub use self::schema::json_schema;
use self::settings::Settings;
use super::connection::fault_of;
use super::problem::Problems;
use super::yaml::{self, Budget, Map, Node, get};
use super::{Catalog, Connection, Document, Includes, Parsed, Pool, Problem, Source, Span, Spans};
use crate::alert::RoutesKind;
use crate::variable::VariableUses;

const CONNECTION_KEYS: &[&str] = &["version", "kind", "name", "type", "with"];
const POOL_KEYS: &[&str] = &["version", "kind", "name", "slots"];

/// Reads and checks one file that includes no other.
pub fn parse(source: &Source, catalog: &Catalog) -> Parsed {
    parse_with(source, &Includes::default(), catalog)
}

/// Reads and checks one file. See also [`check_together`](super::check_together). The problems that
/// are added later have yet to go through [`Includes::locate`].
pub fn parse_with(source: &Source, includes: &Includes, catalog: &Catalog) -> Parsed {
    let (problems, spans, vars, optional_params) = Default::default();
    let budget = Budget::new();
    let mut reader =
        Reader { catalog, source, includes, problems, budget, spans, vars, optional_params };
    let nodes = yaml::load(&source.text, &mut reader.budget, &mut reader.problems);
    if nodes.is_empty() && reader.problems.is_empty() {
        reader.problems.error(Span::default(), "the file is empty", workflow::SMALLEST);
    }
    let documents = nodes.iter().filter_map(|node| reader.document(node, &source.path)).collect();
    let mut problems = reader.problems.finish();
    for problem in &mut problems {
        includes.locate(source, problem);
        let text = problem.file.as_ref().map_or(&source.text, |path| &includes.texts[path]);
        yaml::name_lookalikes(text, problem);
    }
    Parsed { documents, problems }
}

struct Reader<'a> {
    catalog: &'a Catalog,
    source: &'a Source,
    includes: &'a Includes,
    problems: Problems,
    budget: Budget,
    /// Of the workflow that is being read.
    spans: Spans,
    /// The variables that the workflow's templates have named so far.
    vars: VariableUses,
    /// The workflow's typed parameters that may have no value.
    optional_params: Vec<String>,
}

impl Reader<'_> {
    fn document(&mut self, node: &Node, path: &str) -> Option<Document> {
        let mut map = Map::clone(&*self.map(node)?);
        let span = map.first().map_or(node.span, |(_, entry)| entry.key_span);
        // Keys that start with `x-` are a place for anchors, as in Compose files.
        map.retain(|key, _| !key.starts_with("x-"));

        if let Some(version) = get(&map, "version").filter(|node| node.scalar() != Some("1")) {
            let help = "this release of Remora reads `version: 1`, which may be left out";
            self.problems.error(version.span, "unsupported version of the file format", help);
            return None;
        }
        if get(&map, "kind").or(get(&map, "tasks")).is_none() && map.contains_key("templates") {
            return self.library(&map);
        }
        let Some(kind) = get(&map, "kind") else { return self.workflow(&map, span, path) };
        match self.text(kind)? {
            "workflow" => self.workflow(&map, span, path),
            "connection" => self.connection(&map, span),
            "pool" => self.pool(&map, span),
            "calendar" => self.calendar(&map, span),
            "variables" => self.variables(&map, span),
            "library" => self.library(&map),
            "namespace" => self.alert_routes(RoutesKind::Namespace, &map, span),
            "cluster" => self.alert_routes(RoutesKind::Cluster, &map, span),
            other => {
                self.problems.unknown(
                    kind.span,
                    "kind",
                    other,
                    [
                        "workflow",
                        "connection",
                        "pool",
                        "calendar",
                        "variables",
                        "library",
                        "namespace",
                        "cluster",
                    ],
                );
                None
            }
        }
    }

    fn pool(&mut self, map: &Map, span: Span) -> Option<Document> {
        self.check_keys(map, POOL_KEYS);
        let [name, slots] = ["name", "slots"].map(|key| self.required(map, key, span));
        let spans = Spans { name: name?.span, ..Spans::default() };
        let (name, slots) = (self.name(name?), self.count(slots?));
        Some(Document::Pool { pool: Pool { name: name?, slots: slots? }, spans })
    }

    fn connection(&mut self, map: &Map, span: Span) -> Option<Document> {
        self.check_keys(map, CONNECTION_KEYS);
        let name_node = self.required(map, "name", span);
        let name = name_node.and_then(|node| self.name(node));
        let type_node = self.required(map, "type", span)?;
        let r#type = self.text(type_node)?;
        let types = &self.catalog.connection_types;
        let Some(schema) = types.get(r#type) else {
            let known = types.keys().map(String::as_str);
            self.problems.unknown(type_node.span, "connection type", r#type, known);
            return None;
        };

        let with = get(map, "with");
        let with_span = with.map_or(span, |node| node.span);
        let with = with.map_or_else(|| Some(Default::default()), |node| self.map(node))?;
        let mut found = Vec::new();
        let with = Settings::of_connection(self, &mut found).read(&with, with_span, schema);
        let (with, templates) = (with.map(Value::Object), self.connection_templates(found));
        // One with templates is checked once its variables are known.
        let fixed = with.as_ref().filter(|_| templates.is_none());
        if let Some(cause) = fixed.and_then(|with| fault_of(&*self.catalog.rules, r#type, with)) {
            self.problems.push(Problem::error(with_span, cause));
        }
        let (r#type, with) = (r#type.to_owned(), with.unwrap_or_default());
        let spans = Spans { name: name_node?.span, ..Spans::default() };
        let connection = Connection { name: name?, r#type, with, templates };
        Some(Document::Connection { connection, spans })
    }
}
