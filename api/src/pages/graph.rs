//! A workflow's tasks as a graph: all of them, or of a large one those near a chosen task.

use std::collections::{HashMap, HashSet};

use remora_core::run::TaskState;
use remora_core::workflow::Workflow;

use super::frame::Frame;
use super::layout::{Layout, lay_out};

/// A browser draws `WHOLE_LIMIT` nodes at once. The larger limit takes it a few seconds.
const WHOLE_LIMIT: usize = 400;
const WHOLE_LIMIT_ON_REQUEST: usize = 2000;
const NEARBY: usize = 200;
const LABEL_COLUMNS: usize = 28;
/// Labels are set in a monospace font of 12.5 px, so their width does not depend on their letters.
const COLUMN_PIXELS: f64 = 7.6;

pub struct Graph {
    pub nodes: Vec<Node>,
    pub edges: Vec<Edge>,
    pub node_width: f64,
    pub width: f64,
    pub height: f64,
    pub tasks: usize,
}

pub struct Node {
    pub name: String,
    pub label: String,
    pub caption: String,
    /// `None` outside a run.
    pub state: Option<TaskState>,
    pub is_chosen: bool,
    pub x: f64,
    pub y: f64,
}

pub struct Edge {
    pub path: String,
    pub is_chosen: bool,
}

impl Graph {
    pub fn of(workflow: &Workflow, chosen: Option<&str>, frame: &Frame) -> Self {
        let limit =
            if frame.given("graph").is_some() { WHOLE_LIMIT_ON_REQUEST } else { WHOLE_LIMIT };
        let (tasks, all) = (workflow.tasks().len(), workflow.tasks().map(|(name, _)| name));
        let whole = (tasks <= limit).then(|| Vec::from_iter(all));
        let centre = chosen.or(workflow.tasks().next().map(|(name, _)| name));
        let parts =
            [NEARBY, NEARBY / 4, 1].into_iter().map(|count| nearby(workflow, centre, count));
        let drawn =
            whole.into_iter().chain(parts).find_map(|names| Self::draw(workflow, &names, chosen));
        drawn.expect("one task is never too many")
    }

    pub fn can_be_whole(&self, frame: &Frame) -> bool {
        self.tasks <= WHOLE_LIMIT_ON_REQUEST && frame.given("graph").is_none()
    }

    fn draw(workflow: &Workflow, names: &[&str], chosen: Option<&str>) -> Option<Self> {
        let indexes: HashMap<_, _> =
            names.iter().zip(0..).map(|(name, index)| (*name, index)).collect();
        let edges = Vec::from_iter(names.iter().flat_map(|name| {
            let after =
                workflow.dependents(name).iter().filter_map(|next| indexes.get(next.as_str()));
            after.map(|&to| (indexes[name], to))
        }));
        let labels = Vec::from_iter(names.iter().map(|name| shortened(name)));
        let node_width = node_width(&labels);
        let Layout { nodes, edges: paths, width, height } =
            lay_out(names.len(), &edges, node_width)?;

        let is_chosen = |index: usize| Some(names[index]) == chosen;
        let node = |(index, (label, (x, y))): (usize, _)| {
            let (name, is_chosen) = (names[index].to_owned(), is_chosen(index));
            let caption = workflow.task(&name).map(|task| task.uses.clone()).unwrap_or_default();
            Node { name, label, caption, state: None, is_chosen, x, y }
        };
        let nodes = labels.into_iter().zip(nodes).enumerate().map(node).collect();
        let edge = |(path, (from, to))| Edge { path, is_chosen: is_chosen(from) || is_chosen(to) };
        let edges = paths.into_iter().zip(edges).map(edge).collect();
        Some(Self { nodes, edges, node_width, width, height, tasks: workflow.tasks().len() })
    }
}

/// The tasks that are the fewest edges from the centre, in the order of the file.
fn nearby<'a>(workflow: &'a Workflow, centre: Option<&'a str>, count: usize) -> Vec<&'a str> {
    let (mut found, mut seen) = (Vec::from_iter(centre), HashSet::<_>::from_iter(centre));
    let mut index = 0;
    while let Some(&name) = found.get(index) {
        let needs = workflow.task(name).map_or(&[][..], |task| &task.needs);
        let neighbours =
            needs.iter().take(count / 2).chain(workflow.dependents(name)).map(String::as_str);
        found.extend(neighbours.filter(|name| seen.insert(name)).take(count - found.len()));
        index += 1;
    }
    let all = || workflow.tasks().map(|(name, _)| name);
    let unconnected =
        Vec::from_iter(all().filter(|name| !seen.contains(name)).take(count - found.len()));
    seen.extend(unconnected);
    all().filter(|name| seen.contains(name)).collect()
}

/// In pixels, so that the longest label fits.
pub fn node_width(labels: &[String]) -> f64 {
    let widest =
        labels.iter().map(|label| label.chars().map(columns).sum()).max().unwrap_or(0_usize);
    (widest.max(18) as f64 * COLUMN_PIXELS + 42.0).round()
}

/// Keeps both ends, since generated names often differ in only one.
pub fn shortened(name: &str) -> String {
    fn fitting(characters: impl Iterator<Item = char>) -> Vec<char> {
        let mut used = 0;
        let fits = |c: &char| {
            used += columns(*c);
            used < LABEL_COLUMNS / 2
        };
        characters.take_while(fits).collect()
    }

    if name.chars().map(columns).sum::<usize>() <= LABEL_COLUMNS {
        return name.to_owned();
    }
    let (start, end) = (fitting(name.chars()), fitting(name.chars().rev()));
    start.into_iter().chain(['…']).chain(end.into_iter().rev()).collect()
}

fn columns(character: char) -> usize {
    unicode_width::UnicodeWidthChar::width(character).unwrap_or(1)
}
