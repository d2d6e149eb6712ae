//! Alert groups as `alerts`, and their instances as connections.

use std::collections::BTreeMap;

use remora_core::workflow::Catalog;
use serde_json::Value;

use super::connections::{Connection, secret};
use super::records::{AlertGroup, AlertInstance};
use crate::dolphinscheduler::export::{Workflow, as_text, nested};
use crate::text::Text;
use crate::yaml::Map;
use crate::{Result, Topic, draft};

#[derive(Default)]
pub struct Alerts {
    /// The IDs of each group's instances.
    groups: BTreeMap<i64, Vec<i64>>,
    channels: BTreeMap<i64, Channel>,
}

struct Channel {
    /// The error says why it has no connection.
    name: Result<String>,
    tells_of_failures: bool,
}

impl Alerts {
    pub fn new(groups: &[AlertGroup]) -> Self {
        let instances = |group: &AlertGroup| {
            group.alert_instance_ids.split(',').filter_map(|id| id.trim().parse().ok()).collect()
        };
        Self { groups: groups.iter().map(|it| (it.id, instances(it))).collect(), ..Self::default() }
    }

    pub fn add(
        &mut self,
        instance: &AlertInstance,
        name: &str,
        catalog: &Catalog,
    ) -> Option<Connection> {
        let form: Vec<Value> = nested(&instance.plugin_instance_params).unwrap_or_default();
        let field = |name: &str| {
            let is_it = |it: &&Value| as_text(&it["field"]).eq_ignore_ascii_case(name);
            form.iter().find(is_it)?.get("value").map(as_text).filter(|it| !it.trim().is_empty())
        };
        let connection =
            settings(&instance.alert_plugin_name, name, field).and_then(|(kind, with)| {
                let connection = Connection::new(name, kind, with, "");
                connection.resource.check(catalog).map(|()| connection)
            });
        let outcomes = field("warningType").unwrap_or(instance.warning_type.clone());
        let cause = |why| format!("its alerts to `{}` are not sent: {why}", instance.instance_name);
        let channel = Channel {
            name: connection.as_ref().map(|_| name.to_owned()).map_err(cause),
            tells_of_failures: !outcomes.eq_ignore_ascii_case("success"),
        };
        self.channels.insert(instance.id, channel);
        connection.ok()
    }

    /// The entries of a workflow's `alerts`.
    pub fn of(&self, workflow: &Workflow, draft: &mut draft::Workflow) -> Vec<Map> {
        let Some(schedule) = &workflow.schedule else { return Vec::new() };
        let mut differs = |message: &str| draft.notes.push((Topic::Differs, message.to_owned()));
        let failed = matches!(&*schedule.warning_type, "FAILURE" | "ALL").then_some("failed");
        let late = (workflow.definition.timeout > 0).then_some("late");
        let long = draft.tasks.iter().find(|it| it.work.has("alert_after")).map(|_| "running_long");
        let events = Vec::from_iter([failed, late, long].into_iter().flatten());
        if schedule.warning_group_id <= 0 {
            return Vec::new();
        } else if matches!(&*schedule.warning_type, "SUCCESS" | "ALL") {
            differs("no alert tells of its successes");
        }
        if events.is_empty() {
            return Vec::new();
        }
        let Some(instances) = self.groups.get(&schedule.warning_group_id) else {
            differs("its alerts are not sent: its group is gone, or the token does not see it");
            return Vec::new();
        };
        let mut entries = Vec::new();
        for channel in instances.iter().map(|id| self.channels.get(id)) {
            match channel.map(|it| (&it.name, it.tells_of_failures)) {
                Some((_, false)) => {}
                Some((Ok(name), _)) => {
                    entries.push(Map::of("connection", &**name).with("events", events.clone()));
                }
                Some((Err(cause), _)) => differs(cause),
                None => {
                    differs("some of its alerts are not sent: an instance of its group is gone")
                }
            }
        }
        entries
    }
}

/// The connection's type and settings. A chat's address lets anyone post, so it is a secret too.
fn settings(
    plugin: &str,
    name: &str,
    field: impl Fn(&str) -> Option<String>,
) -> Result<(&'static str, Map)> {
    let own_secret = |what: &str| secret(&format!("{name}-{what}"));
    let is_on = |name: &str| field(name).is_some_and(|it| matches!(&*it, "true" | "YES"));
    let chat = |preset| Map::of("preset", preset).with("url", own_secret("url"));
    let with = match plugin {
        "Slack" => chat("slack"),
        "Feishu" => chat("feishu"),
        "DingTalk" => chat("dingtalk")
            .with_some("signing_secret", field("secret").map(|_| own_secret("signing-secret"))),
        "PagerDuty" => Map::of("preset", "pagerduty")
            .with("url", "https://events.pagerduty.com/v2/enqueue")
            .with("routing_key", own_secret("routing-key")),
        "Email" => {
            let people = [field("receivers"), field("receiverCcs")].map(Option::unwrap_or_default);
            let people = people.iter().flat_map(|it| it.split([',', ';'])).map(str::trim);
            let to = Vec::from_iter(people.filter(|it| !it.is_empty()).map(Text::literal));
            if to.is_empty() {
                return Err("it names nobody".to_owned());
            }
            let tls = match (is_on("sslEnable"), is_on("starttlsEnable")) {
                (true, _) => "implicit",
                (_, true) => "starttls",
                _ => "none",
            };
            let user = field("user").filter(|_| is_on("enableSmtpAuth"));
            let with = Map::default()
                .with_some("host", field("serverHost").map(Text::literal))
                .with_some("port", field("serverPort").and_then(|it| it.trim().parse::<i64>().ok()))
                .with("tls", tls)
                .with_some("user", user.clone().map(Text::literal))
                .with_some("password", user.map(|_| own_secret("password")))
                .with_some("from", field("sender").map(Text::literal));
            return Ok(("smtp", with.with("to", to)));
        }
        other => return Err(format!("Remora does not send what the plugin {other} does")),
    };
    Ok(("webhook", with))
}
