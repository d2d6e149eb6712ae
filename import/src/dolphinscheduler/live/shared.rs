//! What all projects share there, and each namespace needs a document for here.

use std::collections::BTreeMap;

use remora_core::workflow::Catalog;

use super::alerts::Alerts;
use super::api::WITHHELD;
use super::connections::{self, Connection};
use super::environment::environment;
use super::survey::Survey;
use crate::dolphinscheduler::estate::{Estate, ProjectParameter};
use crate::dolphinscheduler::export::as_text;
use crate::dolphinscheduler::parameters::varies;
use crate::draft::Resource;
use crate::ledger::Ledger;
use crate::names::Names;
use crate::yaml::Map;

/// What Remora lets a variable hold, and a little less than it lets a namespace's hold together.
const VARIABLE_LIMIT_BYTES: usize = 8 << 10;
const VARIABLES_LIMIT_BYTES: usize = 200 << 10;

pub struct Shared {
    pub connections: BTreeMap<String, Connection>,
    pub pools: BTreeMap<String, Resource>,
    pub alerts: Alerts,
}

impl Shared {
    /// Also tells the estate of them.
    pub fn new(
        survey: &Survey,
        estate: &mut Estate,
        ledger: &mut Ledger,
        catalog: &Catalog,
    ) -> Self {
        let alerts = Alerts::new(&survey.alert_groups);
        let mut shared = Self { connections: BTreeMap::new(), pools: BTreeMap::new(), alerts };
        shared.add_connections(survey, estate, ledger, catalog);
        shared.add_pools(survey, estate, ledger);

        let wanted = survey.environments.iter().map(|it| (it.code.0, &*it.name)).collect();
        let names = ledger.name("environment", &wanted);
        let environments = survey.environments.iter();
        estate.environments =
            environments.map(|it| (it.code, environment(it, &names[&it.code.0]))).collect();

        for (project, parameters) in &survey.parameters {
            let (mut names, mut size) = (Names::default(), 0);
            for parameter in parameters {
                let (name, value) = (names.claim(&parameter.param_name), &parameter.param_value);
                let fits = value.len() <= VARIABLE_LIMIT_BYTES
                    && !varies(value)
                    && !value.contains(WITHHELD);
                size += if fits { name.len() + value.len() } else { 0 };
                let variable = (fits && size <= VARIABLES_LIMIT_BYTES).then_some(name);
                let carried = ProjectParameter { value: value.clone(), variable };
                estate
                    .parameters
                    .entry(*project)
                    .or_default()
                    .insert(parameter.param_name.clone(), carried);
            }
        }
        shared
    }

    fn add_connections(
        &mut self,
        survey: &Survey,
        estate: &mut Estate,
        ledger: &mut Ledger,
        catalog: &Catalog,
    ) {
        // These are the names of the connections that DolphinScheduler has no record of.
        const RESERVED: [&str; 8] = [
            "yarn",
            "flink",
            "flink-on-yarn",
            "seatunnel",
            "kubernetes",
            "hive",
            "hive-cli",
            "spark",
        ];
        let free = |name: &str, kind| match RESERVED.contains(&&*Names::default().claim(name)) {
            true => format!("{name}-{kind}"),
            false => name.to_owned(),
        };
        // The two kinds share their names, so instances count downwards.
        let sources = survey.data_sources.iter().map(|it| (it.id, free(&it.name, "source")));
        let instances = survey
            .alert_instances
            .iter()
            .map(|it| (-it.id, format!("alerts-{}", it.instance_name)));
        let wanted = Vec::from_iter(sources.chain(instances));
        let names =
            ledger.name("connection", &wanted.iter().map(|(id, name)| (*id, &**name)).collect());

        for record in &survey.data_sources {
            let name = &names[&record.id];
            let source =
                connections::data_source(record, name, catalog).map(|(source, connection)| {
                    self.connections.extend(connection.map(|it| (name.clone(), it)));
                    source
                });
            let cause = |why| format!("its data source `{}` cannot be used: {why}", record.name);
            estate.data_sources.insert(record.id, source.map_err(cause));
        }
        for instance in &survey.alert_instances {
            let name = &names[&-instance.id];
            self.connections
                .extend(self.alerts.add(instance, name, catalog).map(|it| (name.clone(), it)));
        }
    }

    fn add_pools(&mut self, survey: &Survey, estate: &mut Estate, ledger: &mut Ledger) {
        let wanted = survey.task_groups.iter().map(|it| (it.id, &*it.name)).collect();
        let names = ledger.name("pool", &wanted);
        for group in &survey.task_groups {
            let is_closed = matches!(&*as_text(&group.status), "0" | "NO");
            let name = (!is_closed).then(|| names[&group.id].clone());
            self.pools.extend(name.clone().map(|name| {
                let keys = Map::of("name", &*name).with("slots", group.group_size.max(1));
                (name, Resource { namespace: None, kind: "pool", comment: String::new(), keys })
            }));
            estate.pools.insert(group.id, name);
        }
    }

    /// A warning for each task group that has become a pool in several namespaces.
    pub fn split_pools(&self, resources: &[Resource]) -> Vec<String> {
        let mut counts = BTreeMap::<_, usize>::new();
        for name in
            resources.iter().filter(|it| it.kind == "pool").filter_map(|it| it.keys.text("name"))
        {
            *counts.entry(name).or_default() += 1;
        }
        let warning = |(name, count)| {
            format!(
                "the pool `{name}` is in {count} namespaces: each has all of its task group's slots"
            )
        };
        counts.into_iter().filter(|(_, count)| *count > 1).map(warning).collect()
    }
}
