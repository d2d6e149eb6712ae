//! Giving a version that 0.1.0 stored the defaults of today.
//!
//! A stored definition has its defaults written out, so only its source tells what was asked for.

use std::rc::Rc;

use super::alerts::EVENTS;
use crate::workflow::problem::Problems;
use crate::workflow::yaml::{self, Budget, Kind, Map, Node, get, items};
use crate::workflow::{IfUnreachable, Workflow};

impl Workflow {
    /// Applies today's defaults where `source` sets nothing: `if_unreachable` is `wait`, and `alerts`
    /// with no `events` get every event.
    pub fn upgrade_defaults(&mut self, source: &str) {
        let documents = yaml::load(source, &mut Budget::new(), &mut Problems::default());
        let document = keys_of(documents.first());
        let [tasks, defaults] = ["tasks", "defaults"].map(|key| keys_of(get(&document, key)));
        for (name, task) in self.tasks.iter_mut() {
            let own = keys_of(get(&tasks, name));
            let deciding = if own.contains_key("if_unreachable") { &own } else { &defaults };
            if task.control.is_some() || get(deciding, "if_unreachable").is_none() {
                task.if_unreachable = IfUnreachable::Wait;
            }
        }
        if get(&document, "alerts").is_none() {
            self.alerts.take_if(|alerts| alerts.is_empty());
        } else {
            self.alerts.get_or_insert_default();
        }
        for (subscription, node) in
            self.alerts.iter_mut().flatten().zip(items(get(&document, "alerts")))
        {
            if get(&keys_of(Some(node)), "events").is_none() {
                subscription.events.extend(EVENTS.iter().map(|(_, event)| *event));
            }
        }
    }
}

fn keys_of(node: Option<&Node>) -> Rc<Map> {
    match node {
        Some(Node { kind: Kind::Map(map), .. }) => map.clone(),
        _ => Rc::default(),
    }
}
