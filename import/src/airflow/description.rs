//! What `describe.py` prints: a line about Airflow, one for each DAG, and one about its store.

use std::collections::{BTreeMap, BTreeSet};
use std::io::BufRead;

use chrono::DateTime;
use remora_core::Timestamp;
use serde::Deserialize;

use super::value::Value;
use crate::Result;

const FORMAT: u32 = 1;
const LIMIT_BYTES: u64 = 256 << 20;

pub struct Description {
    pub(super) airflow: Installation,
    pub(super) dags: Vec<Dag>,
    pub(super) broken: Vec<Broken>,
    pub(super) store: Store,
}

#[derive(Deserialize)]
#[serde(rename_all = "snake_case")]
enum Line {
    Airflow(Installation),
    Dag(Box<Dag>),
    Broken(Broken),
    Store(Store),
}

impl Description {
    /// Refuses one that is cut short, as when the script has died.
    pub fn read(input: impl BufRead) -> Result<Self> {
        let (mut airflow, mut store, mut dags, mut broken) = (None, None, Vec::new(), Vec::new());
        let mut input = input.take(LIMIT_BYTES + 1);
        for number in 1.. {
            let mut line = String::new();
            let length = input.read_line(&mut line).map_err(|it| format!("line {number}: {it}"))?;
            let text = line.trim_start_matches('\u{feff}').trim();
            if input.limit() == 0 {
                return Err(format!("it has over {} MiB: import fewer DAGs", LIMIT_BYTES >> 20));
            } else if length == 0 {
                break;
            } else if text.is_empty() {
                continue;
            }
            match serde_json::from_str(text) {
                Ok(Line::Airflow(_)) if airflow.is_some() => {
                    return Err(format!("a second description starts on line {number}"));
                }
                Ok(Line::Airflow(it)) if it.format != FORMAT => {
                    return Err("another version of the script wrote it: use this one's".into());
                }
                Ok(Line::Airflow(it)) => airflow = Some(it),
                Ok(Line::Dag(it)) => dags.push(*it),
                Ok(Line::Broken(it)) => broken.push(it),
                Ok(Line::Store(it)) => store = Some(it),
                Err(error) if error.is_eof() && !line.ends_with('\n') => break,
                // The error may quote the line, which can be anything.
                Err(error) => {
                    return Err(format!(
                        "line {number} is not what the script of --print-script prints, from column {}",
                        error.column()
                    ));
                }
            }
        }
        match (airflow, store) {
            (Some(airflow), Some(store)) => Ok(Self { airflow, dags, broken, store }),
            (None, _) => Err("it does not start as a description of Airflow's DAGs does".into()),
            (_, None) => Err("the description breaks off: the script did not finish".into()),
        }
    }
}

#[derive(Deserialize)]
pub struct Installation {
    format: u32,
    pub version: String,
    pub now: Time,
    pub python: String,
    pub home: String,
    pub dags: String,
    pub has_database: bool,
    pub executor: String,
    pub has_pod_hook: bool,
    pub sensor_timeout: f64,
    /// What stands between the date and the hour when a template prints a time.
    pub time_separator: char,
    /// As environment variables.
    pub settings: BTreeMap<String, String>,
}

impl Installation {
    pub fn is_2(&self) -> bool {
        self.version.starts_with("2.")
    }
}

/// Written as seconds since 1970.
#[derive(Clone, Copy, Deserialize)]
#[serde(try_from = "i64")]
pub struct Time(pub Timestamp);

impl TryFrom<i64> for Time {
    type Error = &'static str;

    fn try_from(seconds: i64) -> Result<Self, Self::Error> {
        let is_a_year_of_pythons = (-62_135_596_800..=253_402_300_800).contains(&seconds);
        let time = DateTime::from_timestamp(seconds, 0).filter(|_| is_a_year_of_pythons);
        time.map(Self).ok_or("no time")
    }
}

#[derive(Deserialize)]
pub struct Broken {
    pub file: String,
    pub cause: String,
}

#[derive(Deserialize)]
pub struct Store {
    /// Those that the DAGs use. A secret one has no value.
    pub variables: BTreeMap<String, Option<String>>,
    pub connections: BTreeMap<String, Connection>,
    pub pools: BTreeMap<String, i64>,
    /// Of all variables and connections.
    pub names: Vec<String>,
    /// Whether a secrets backend may have more.
    pub has_vault: bool,
}

#[derive(Deserialize)]
pub struct Connection {
    #[serde(rename = "type")]
    pub kind: String,
    pub host: Option<String>,
    pub port: Option<u16>,
    pub schema: Option<String>,
    pub login: Option<String>,
    pub has_password: bool,
    /// One that may be secret has no value.
    pub extras: BTreeMap<String, Option<String>>,
}

impl Connection {
    pub fn extra(&self, name: &str) -> Option<&str> {
        self.extras.get(name)?.as_deref()
    }
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Dag {
    pub id: String,
    /// Within the folder of DAGs.
    pub file: String,
    /// A digest of its tasks and their needs.
    pub graph: String,
    pub is_paused: Option<bool>,
    pub is_subdag: bool,
    pub timetable: Timetable,
    pub owner: String,
    pub tags: Vec<String>,
    /// The other arguments of `DAG` that have a value.
    pub settings: BTreeMap<String, Value>,
    /// The names of its own macros and filters.
    pub macros: Vec<String>,
    pub params: BTreeMap<String, Param>,
    /// The tasks of each group.
    pub groups: BTreeMap<String, Vec<String>>,
    /// The variables and connections that its file looks up while it loads.
    pub uses: Vec<String>,
    /// Whether its file asks Airflow's database for anything else while it loads.
    pub queries_database: bool,
    /// Whether its file gives other tasks, or none, at another time.
    pub is_unsteady: bool,
    pub tasks: Vec<Task>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Timetable {
    /// Empty unless it is one of Airflow's.
    pub class: String,
    pub summary: String,
    pub cron: Option<String>,
    pub zone: Option<String>,
    /// The seconds between runs. Negative for a `relativedelta`.
    pub delta: Option<f64>,
    /// Likewise, how far a trigger's data interval reaches back.
    pub interval: Option<f64>,
    pub catchup: bool,
    /// The bounds of logical dates.
    pub start: Option<Time>,
    pub end: Option<Time>,
    pub assets: Option<Assets>,
    pub stretches: Vec<Stretch>,
}

impl Timetable {
    /// In Airflow 2, a run that datasets start has the data intervals of the runs that updated them.
    pub fn spans_other_runs(&self) -> bool {
        self.class == "DatasetTriggeredTimetable"
    }
}

/// Consecutive runs, as the timetable has listed them.
#[derive(Deserialize)]
pub struct Stretch {
    pub after: Time,
    /// When each starts, and its logical date.
    pub ticks: Vec<(Time, Time)>,
}

#[derive(Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Assets {
    /// Its name and its URI.
    Asset(Vec<String>),
    All(Vec<Assets>),
    Any(Vec<Assets>),
    /// The name of its class.
    Other(String),
}

/// `default`, `description` and the keys of its JSON schema.
pub type Param = BTreeMap<String, Value>;

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Task {
    pub id: String,
    pub operator: String,
    /// Those of Airflow that the operator is or inherits from, the nearest first.
    pub classes: Vec<String>,
    /// The methods that the user's own classes define.
    pub overrides: Vec<String>,
    pub needs: Vec<String>,
    /// The arguments that every operator takes, and the operator's own. Defaults are left out.
    pub common: BTreeMap<String, Value>,
    pub arguments: BTreeMap<String, Value>,
    /// Those that differ from the DAG's.
    pub params: BTreeMap<String, Param>,
    /// For each mapped group that it is in, and for itself if it is mapped.
    pub expands: Vec<Length>,
    pub mapped_group: Option<String>,
    pub is_setup: bool,
    pub is_teardown: bool,
    /// For a teardown.
    pub fails_run: bool,
    /// Those in whose scope it is, if its trigger rule is not the default.
    pub setups: Vec<String>,
    pub outlets: Vec<Assets>,
    /// Which of some telling names are in its code.
    pub mentions: BTreeSet<String>,
    /// The variables and connections that its code and its arguments name.
    pub uses: Vec<String>,
    /// The tasks whose XComs it may read.
    pub reads: Vec<String>,
}

impl Task {
    pub fn is_a(&self, class: &str) -> bool {
        self.classes.iter().any(|it| it == class)
    }

    pub fn is_mapped(&self) -> bool {
        !self.expands.is_empty()
    }

    pub fn get(&self, name: &str) -> Option<&Value> {
        self.common.get(name).or_else(|| self.arguments.get(name))
    }

    /// For an argument whose default is false.
    pub fn is_on(&self, name: &str) -> bool {
        self.get(name).is_some_and(Value::is_truthy)
    }

    /// For an argument whose default is true.
    pub fn is_off(&self, name: &str) -> bool {
        self.get(name).is_some_and(|it| !it.is_truthy())
    }

    pub fn trigger_rule(&self) -> &str {
        self.get("trigger_rule").and_then(Value::text).unwrap_or("all_success")
    }
}

/// How many items a task is expanded to.
#[derive(Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Length {
    Count(u32),
    /// That of this task's value.
    Of(String),
    Product(Vec<Length>),
    Sum(Vec<Length>),
    Min(Vec<Length>),
    Max(Vec<Length>),
    Unknown,
}
