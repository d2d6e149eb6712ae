//! The `alerts` of a workflow, of a namespace and of the cluster.

use std::collections::BTreeSet;

use super::Reader;
use crate::alert::{Event, Routes, RoutesKind, Subscription};
use crate::workflow::yaml::{Map, Node, get, items};
use crate::workflow::{Document, Span, Spans};

pub(super) const EVENTS: &[(&str, Event)] = &[
    ("failed", Event::Failed),
    ("late", Event::Late),
    ("recovered", Event::Recovered),
    ("tick_skipped", Event::TickSkipped),
    ("worker_lost", Event::WorkerLost),
    ("unconfirmed_kill", Event::UnconfirmedKill),
    ("host_unreachable", Event::HostUnreachable),
    ("stale", Event::Stale),
    ("running_long", Event::RunningLong),
];
pub(super) const CLUSTER_EVENTS: &[(&str, Event)] = &[
    ("worker_lost", Event::WorkerLost),
    ("disk_full", Event::DiskFull),
    ("recovered", Event::Recovered),
];
pub(super) const ROUTES_KEYS: &[&str] = &["version", "kind", "alerts"];

impl Reader<'_> {
    /// A workflow's subscriptions, or `None` if it leaves them to its namespace.
    pub fn alerts(&mut self, workflow: &Map) -> Option<Vec<Subscription>> {
        let may_be_late = get(workflow, "deadline").is_some();
        let subscriptions;
        (subscriptions, self.spans.alerts) =
            self.subscriptions(get(workflow, "alerts")?, EVENTS, may_be_late);
        Some(subscriptions)
    }

    /// A document of `kind: namespace` or `kind: cluster`.
    pub fn alert_routes(&mut self, kind: RoutesKind, map: &Map, span: Span) -> Option<Document> {
        let mut map = map.clone();
        if let Some(name) = map.shift_remove("name") {
            let message = format!("a document of `kind: {}` has no `name`", kind.word());
            let help = "remove it: `remora apply --namespace` says where the document goes";
            self.problems.error(name.key_span, message, help);
        }
        self.check_keys(&map, ROUTES_KEYS);
        let known = if kind == RoutesKind::Cluster { CLUSTER_EVENTS } else { EVENTS };
        let node = self.required(&map, "alerts", span)?;
        let (subscriptions, alerts) = self.subscriptions(node, known, true);
        let spans = Spans { name: span, alerts, ..Spans::default() };
        Some(Document::Alerts { routes: Routes { kind, subscriptions }, spans })
    }

    /// The subscriptions, and the span of each one's connection.
    fn subscriptions(
        &mut self,
        node: &Node,
        known: &[(&'static str, Event)],
        may_be_late: bool,
    ) -> (Vec<Subscription>, Vec<Span>) {
        items(Some(node)).iter().filter_map(|it| self.subscription(it, known, may_be_late)).unzip()
    }

    fn subscription(
        &mut self,
        node: &Node,
        known: &[(&'static str, Event)],
        may_be_late: bool,
    ) -> Option<(Subscription, Span)> {
        let map = self.long_form(node, &["connection", "events"]);
        let events: BTreeSet<_> = match get(&map, "events") {
            None => known.iter().map(|(_, event)| *event).collect(),
            chosen => items(chosen).iter().filter_map(|node| self.choice(node, known)).collect(),
        };
        match get(&map, "events") {
            Some(chosen) if items(Some(chosen)).is_empty() => {
                let help = "leave it out to get all of them";
                self.problems.error(chosen.span, "`events` is empty", help);
            }
            Some(chosen) if events.contains(&Event::Late) && !may_be_late => {
                let help = "give the workflow a `deadline`";
                self.problems.warning(chosen.span, "no run is ever `late`", help);
            }
            _ => {}
        }
        let connection = self.required(&map, "connection", node.span)?;
        Some((Subscription { connection: self.name(connection)?, events }, connection.span))
    }
}
