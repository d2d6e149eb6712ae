//! DAGs that run when assets, which Airflow 2 calls datasets, are updated.

use std::collections::{BTreeMap, BTreeSet};

use super::description::Assets;
use super::estate::Dag;
use crate::Result;

/// How far a chain of `after` is followed to a schedule.
const DEPTH_LIMIT: usize = 64;

#[derive(Clone)]
pub enum Start<'a> {
    /// It waits for no assets.
    Otherwise,
    /// Once for each date on which these workflows have succeeded.
    After(BTreeSet<String>),
    /// As a sub-workflow, after each of these.
    Called(BTreeSet<Producer<'a>>),
    /// The cause.
    Never(String),
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Producer<'a> {
    dag: &'a str,
    task: &'a str,
}

struct Links<'a, 'b> {
    dags: &'b BTreeMap<&'a str, Dag<'a>>,
    /// By each name and URI of an asset.
    producers: BTreeMap<&'a str, BTreeSet<Producer<'a>>>,
    starts: BTreeMap<&'a str, Start<'a>>,
}

/// Sets `start` and `starts` of each DAG.
pub fn link<'a>(dags: &mut BTreeMap<&'a str, Dag<'a>>) {
    let mut links = Links { dags, producers: BTreeMap::new(), starts: BTreeMap::new() };
    for (&dag, task) in
        dags.iter().flat_map(|(id, it)| it.order.iter().map(move |task| (id, *task)))
    {
        for outlet in &task.outlets {
            let Assets::Asset(names) = outlet else { continue };
            for name in names {
                links.producers.entry(name).or_default().insert(Producer { dag, task: &task.id });
            }
        }
    }
    dags.keys().for_each(|id| _ = links.start_of(id, 0));
    for (id, start) in links.starts {
        let Some(consumer) = dags.get_mut(id) else { continue };
        let name = consumer.name.clone();
        consumer.start = start.clone();
        let Start::Called(producers) = start else { continue };
        for Producer { dag, task } in producers {
            dags.entry(dag)
                .and_modify(|it| _ = it.starts.entry(task).or_default().insert(name.clone()));
        }
    }
}

impl<'a> Links<'a, '_> {
    fn start_of(&mut self, id: &'a str, depth: usize) -> Start<'a> {
        if let Some(known) = self.starts.get(id) {
            return known.clone();
        }
        // A chain that comes back here finds no schedule.
        self.starts.insert(id, Start::Otherwise);
        let table = &self.dags[id].facts.timetable;
        let is_paused = self.dags[id].facts.is_paused == Some(true);
        let start = match &table.assets {
            None => Start::Otherwise,
            Some(_) if !table.class.ends_with("TriggeredTimetable") => {
                Start::Never(format!("it also has the timetable `{}`", table.summary))
            }
            Some(assets) => self.decide(assets, is_paused, depth).unwrap_or_else(Start::Never),
        };
        self.starts.insert(id, start.clone());
        start
    }

    fn decide(&mut self, assets: &Assets, is_paused: bool, depth: usize) -> Result<Start<'a>> {
        let groups = self.groups(assets)?;
        let mut is_dated = |group: &BTreeSet<Producer<'a>>| {
            group.len() == 1 && group.iter().all(|it| self.updates_once_a_date(*it, depth))
        };
        if groups.iter().all(&mut is_dated) {
            return Ok(Start::After(
                groups.iter().flatten().map(|it| self.dags[it.dag].name.clone()).collect(),
            ));
        }
        match &groups[..] {
            [_] if is_paused => {
                Err("it was paused, and a sub-workflow would run all the same".to_owned())
            }
            [producers] => Ok(Start::Called(producers.clone())),
            _ => Err("it waits for several, and not each is updated just once a day".to_owned()),
        }
    }

    /// The DAG runs once a task of each group has succeeded.
    fn groups(&self, assets: &Assets) -> Result<Vec<BTreeSet<Producer<'a>>>> {
        let each =
            |parts: &[Assets]| parts.iter().map(|it| self.groups(it)).collect::<Result<Vec<_>>>();
        match assets {
            Assets::Asset(names) => {
                let found = names.iter().filter_map(|name| self.producers.get(&**name)).flatten();
                let found = BTreeSet::from_iter(found.copied());
                let cause = || format!("no task of the import updates `{}`", names.join("`, `"));
                (!found.is_empty()).then(|| vec![found]).ok_or_else(cause)
            }
            Assets::All(parts) => Ok(Vec::from_iter(BTreeSet::from_iter(each(parts)?.concat()))),
            Assets::Any(parts) => match each(parts)? {
                groups if groups.iter().any(|it| it.len() != 1) => {
                    Err("its condition has `&` within `|`".to_owned())
                }
                groups => Ok(vec![groups.concat().into_iter().flatten().collect()]),
            },
            Assets::Other(class) => Err(format!("it waits for an `{class}`")),
        }
    }

    /// Whether each successful run updates the asset, and there is at most one for a date.
    fn updates_once_a_date(&mut self, producer: Producer<'a>, depth: usize) -> bool {
        let dag = &self.dags[producer.dag];
        !dag.skippable.contains(producer.task)
            && match &dag.timing.ticks {
                Some(ticks) => ticks.is_daily_at_most,
                None => {
                    depth < DEPTH_LIMIT
                        && matches!(self.start_of(producer.dag, depth + 1), Start::After(_))
                }
            }
    }
}
