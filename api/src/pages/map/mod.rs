//! The map of workflows: what depends on what, and how each has fared on one date.

mod network;

use std::collections::{BTreeMap, BTreeSet};

use askama::Template;
use chrono::NaiveDate;
use remora_core::run::RunState;
use tokio::task::block_in_place;

use self::network::{Arrow, Network};
use super::frame::Frame;
use super::graph::{node_width, shortened};
use super::layout::{Layout, lay_out};
use super::{Page, render, show, to};
use crate::prelude::*;
use crate::v1;

/// How many workflows to draw. The smaller numbers are for those with too many dependencies to lay out.
const DRAWN: [usize; 4] = [150, 60, 20, 1];
/// The layout's time grows quickly with the dependencies.
const ARROWS_LIMIT: usize = 400;
const ROWS: usize = 50;
const NEIGHBOURS_SHOWN: usize = 20;
const NOTICED: u32 = 8;

/// In the order in which people want to see them.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, serde::Serialize)]
#[serde(rename_all = "snake_case")]
enum Group {
    Failed,
    Stale,
    UnderWay,
    Cancelled,
    Succeeded,
    NoRun,
}

impl Group {
    const ALL: [Self; 6] =
        [Self::Failed, Self::Stale, Self::UnderWay, Self::Cancelled, Self::Succeeded, Self::NoRun];

    /// A workflow with many ticks can be in several.
    fn has(self, workflow: &MappedWorkflow) -> bool {
        let Some(runs) = &workflow.runs else { return self == Self::NoRun };
        match self {
            Self::Failed => runs.state == RunState::Failed,
            Self::Stale => runs.stale > 0,
            Self::UnderWay => runs.counts.keys().any(|state| !state.has_ended()),
            Self::Cancelled => runs.counts.contains_key(&RunState::Cancelled),
            Self::Succeeded => runs.state == RunState::Succeeded && runs.stale == 0,
            Self::NoRun => false,
        }
    }

    fn of(workflow: &MappedWorkflow) -> Option<Self> {
        Self::ALL.into_iter().find(|group| group.has(workflow))
    }
}

#[derive(Template)]
#[template(path = "map.html")]
struct MapPage<'a> {
    frame: &'a Frame,
    map: &'a WorkflowMap,
    is_date_unread: bool,
    namespaces: BTreeSet<&'a str>,
    groups: Vec<(Group, usize)>,
    searched: usize,
    listed: Vec<&'a MappedWorkflow>,
    skip: usize,
    drawing: Drawing<'a>,
    chosen: Option<Chosen<'a>>,
    stale_dates: Vec<(NaiveDate, i64)>,
    cascades: Vec<CascadeId>,
}

struct Chosen<'a> {
    workflow: &'a MappedWorkflow,
    needed_by: Vec<&'a MappedWorkflow>,
    /// The stale one of its runs, or else the one that most needs a look.
    run: Option<RunSummary>,
}

#[derive(Default)]
struct Drawing<'a> {
    nodes: Vec<Node<'a>>,
    /// Each path, with its classes.
    edges: Vec<(String, String)>,
    node_width: f64,
    width: f64,
    height: f64,
}

struct Node<'a> {
    workflow: &'a MappedWorkflow,
    label: String,
    is_chosen: bool,
    /// It is the first of the list, on which a large drawing opens.
    is_first: bool,
    /// It is drawn only as a neighbour of one that matches.
    is_context: bool,
    x: f64,
    y: f64,
}

pub async fn map(api: Reader, frame: Frame) -> Page {
    let asked = frame.given("date").map(|date| parse_date(&date));
    let date = asked.flatten().unwrap_or_else(|| frame.now.with_timezone(&frame.zone).date_naive());
    let Json(map) =
        v1::cascades::get_map(api.clone(), Query(MapQuery { date: Some(date) })).await?;
    let all = &map.workflows;
    let places: BTreeMap<_, _> =
        all.iter().zip(0..).map(|(it, place)| (&it.workflow.0, place)).collect();
    let links = all.iter().zip(0..).flat_map(|(it, user)| {
        let places = &places;
        it.needs.iter().filter_map(move |need| Some((user, *places.get(&need.workflow.0)?)))
    });
    let network = Network::new(all.len(), links);

    let centre =
        frame.given("workflow").and_then(|it| places.get(&WorkflowName::from(&*it)).copied());
    let runs = centre.and_then(|place| all[place].runs.as_ref());
    let run = match runs.map(|runs| runs.stale_run.unwrap_or(runs.run)) {
        Some(id) => api.store.runs().summary(id).await?,
        None => None,
    };
    let chosen = centre.map(|place| Chosen {
        workflow: &all[place],
        needed_by: network.needed_by[place].iter().map(|&user| &all[user]).collect(),
        run,
    });
    let stale_dates = api.store.staleness().dates(api.reach(), NOTICED).await?;
    let cascades = api.store.cascades().unfinished(api.reach(), NOTICED).await?;

    block_in_place(|| {
        let mut matches = searched(all, &frame);
        let count =
            |group: Group| (group, matches.iter().filter(|&&it| group.has(&all[it])).count());
        let (groups, searched) = (Group::ALL.map(count).into(), matches.len());
        let wanted = frame.parameter("show");
        if let Some(group) = Group::ALL.into_iter().find(|group| show::word(group) == wanted) {
            matches.retain(|&place| group.has(&all[place]));
        }
        matches.sort_by_key(|&place| Group::of(&all[place]));
        let skip = frame.parameter("skip").parse().ok().filter(|skip| *skip < matches.len());
        render(MapPage {
            frame: &frame,
            map: &map,
            is_date_unread: asked == Some(None),
            namespaces: reached(all).map(|(_, it)| &*it.workflow.namespace).collect(),
            groups,
            searched,
            listed: matches.iter().map(|&place| &all[place]).collect(),
            skip: skip.unwrap_or(0),
            drawing: Drawing::of(all, &network, &matches, centre, frame.given("lineage").is_some()),
            chosen,
            stale_dates,
            cascades,
        })
    })
}

fn parse_date(text: &str) -> Option<NaiveDate> {
    text.parse().ok().filter(|date| (1..=9999).contains(&chrono::Datelike::year(date)))
}

fn reached(all: &[MappedWorkflow]) -> impl Iterator<Item = (usize, &MappedWorkflow)> {
    all.iter().enumerate().filter(|(_, it)| !it.is_out_of_reach)
}

/// Those in the chosen namespace that have each of the search's words in their name or in a tag.
fn searched(all: &[MappedWorkflow], frame: &Frame) -> Vec<usize> {
    let (namespace, search) = (frame.given("namespace"), frame.parameter("search").to_lowercase());
    let is_match = |it: &MappedWorkflow| {
        let text = || format!("{} {}", it.workflow, it.tags.join(" ")).to_lowercase();
        namespace.as_ref().is_none_or(|namespace| *namespace == it.workflow.namespace)
            && search.split_whitespace().all(|word| text().contains(word))
    };
    reached(all).filter(|(_, it)| is_match(it)).map(|(place, _)| place).collect()
}

impl<'a> Drawing<'a> {
    /// All workflows if they fit, so that choosing one moves nothing. Otherwise the lineage of the
    /// chosen one, or the first that match.
    fn of(
        all: &'a [MappedWorkflow],
        network: &Network,
        matches: &[usize],
        centre: Option<usize>,
        wants_lineage: bool,
    ) -> Self {
        let is_filtered = matches.len() < reached(all).count();
        let is_whole =
            all.len() <= DRAWN[0] && !is_filtered && !(wants_lineage && centre.is_some());
        let parts = DRAWN.into_iter().map(|limit| match centre {
            Some(centre) => network.lineage(centre, limit),
            None => network.with_neighbours(matches, limit),
        });
        let (first, matches) = (matches.first(), BTreeSet::from_iter(matches));
        let draw = |mut drawn: Vec<usize>| {
            drawn.sort_unstable();
            let arrows = Some(network.arrows(&drawn)).filter(|it| it.len() <= ARROWS_LIMIT)?;
            let labels =
                Vec::from_iter(drawn.iter().map(|&it| shortened(&all[it].workflow.to_string())));
            let node_width = node_width(&labels).max(190.0);
            let rightward =
                |it: &Arrow| if it.is_backward { (it.to, it.from) } else { (it.from, it.to) };
            let pairs = Vec::from_iter(arrows.iter().map(rightward));
            let Layout { nodes, edges, width, height } = lay_out(drawn.len(), &pairs, node_width)?;
            let is_chosen = |place: usize| Some(drawn[place]) == centre;
            let classes = |it: &Arrow| {
                let classes = [
                    (it.is_backward, "backward"),
                    (is_chosen(it.from) || is_chosen(it.to), "chosen"),
                ];
                Vec::from_iter(classes.iter().filter(|it| it.0).map(|it| it.1)).join(" ")
            };
            let node = |(place, (label, (x, y))): (usize, _)| Node {
                workflow: &all[drawn[place]],
                label,
                is_chosen: is_chosen(place),
                is_first: first == Some(&drawn[place]),
                is_context: centre.is_none() && !matches.contains(&drawn[place]),
                x,
                y,
            };
            Some(Self {
                nodes: labels.into_iter().zip(nodes).enumerate().map(node).collect(),
                edges: edges.into_iter().zip(arrows.iter().map(classes)).collect(),
                node_width,
                width,
                height,
            })
        };
        let whole = is_whole.then(|| Vec::from_iter(0..all.len()));
        whole
            .into_iter()
            .chain(parts)
            .filter(|it| !it.is_empty())
            .find_map(draw)
            .unwrap_or_default()
    }
}

impl MapPage<'_> {
    fn look(&self, workflow: &MappedWorkflow) -> &'static str {
        match (Group::of(workflow), &workflow.runs) {
            (Some(Group::Stale), _) => "again",
            (_, Some(runs)) => show::look(runs.state),
            (_, None) => "idle",
        }
    }

    /// Such as `failed · 2/24 · stale`.
    fn caption(&self, workflow: &MappedWorkflow) -> String {
        let Some(runs) = &workflow.runs else {
            let why = match workflow {
                MappedWorkflow { is_out_of_reach: true, .. } => {
                    self.frame.t("in another namespace")
                }
                MappedWorkflow { is_disabled: true, .. } => self.frame.t("no run · disabled"),
                _ => self.frame.t("no run"),
            };
            return why.to_string();
        };
        let share =
            (runs.count() > 1).then(|| format!("{}/{}", runs.counts[&runs.state], runs.count()));
        let stale = (runs.stale > 0).then(|| self.frame.label(Group::Stale));
        Vec::from_iter([Some(self.frame.label(runs.state)), share, stale].into_iter().flatten())
            .join(" · ")
    }

    /// This page with another group, and with no workflow chosen.
    fn showing(&self, group: &str) -> String {
        let cleared = ["workflow", "lineage", "skip"].map(|name| (name, ""));
        self.frame.with_all(&[&cleared[..], &[("show", group)]].concat())
    }

    fn rebuildable(&self, workflow: &MappedWorkflow) -> Option<RunId> {
        let run = workflow.runs.as_ref()?.stale_run?;
        self.frame.may_run_in(&workflow.workflow.namespace).then_some(run)
    }

    fn day(&self, days: i64) -> String {
        self.frame.filtered("date", self.map.date + chrono::TimeDelta::days(days))
    }

    /// The backfill form, filled in to run the date again and to rebuild what was built on it.
    fn run_again(&self, workflow: &MappedWorkflow) -> String {
        let (address, date) = (to::workflow(&workflow.workflow), self.map.date);
        format!("{address}/backfill?from={date}&to={date}&rerun=all&cascade=on")
    }

    fn runs_of_date(&self, workflow: &MappedWorkflow) -> String {
        format!("{}&date={}", to::filtered("/runs", "workflow", &workflow.workflow), self.map.date)
    }
}
