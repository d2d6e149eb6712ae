//! HTTP.

use serde::Deserialize;

use super::{mentions, plugin};
use crate::Result;
use crate::dolphinscheduler::outputs::REPLY;
use crate::dolphinscheduler::scope::Scope;
use crate::text::Text;
use crate::yaml::Map;

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Parameter {
    prop: String,
    value: String,
    http_parameters_type: String,
}

pub fn http(scope: &mut Scope) -> Result<Map> {
    let settings = &scope.settings;
    let condition =
        || settings.verbatim("condition").map(Text::literal).ok_or("its check has no condition");
    settings.ignore(&["condition"]);
    // A check of the body takes the place of the check of the status.
    let check = match settings.text("httpCheckCondition").as_deref() {
        None | Some("STATUS_CODE_DEFAULT") => Map::of("expect", vec![200_i64]),
        Some("STATUS_CODE_CUSTOM") => {
            let status = settings.text("condition").and_then(|it| it.trim().parse::<i64>().ok());
            Map::of("expect", vec![status.ok_or("its status is not a number")?])
        }
        Some("BODY_CONTAINS") => Map::of("any_status", true).with("body_has", condition()?),
        Some("BODY_NOT_CONTAINS") => Map::of("any_status", true).with("body_lacks", condition()?),
        Some(other) => return Err(format!("the `http` plugin cannot check {other}")),
    };
    let timeouts =
        ["connectTimeout", "socketTimeout"].map(|key| settings.text(key)?.parse::<u32>().ok());
    let timeout_ms: u64 = timeouts.into_iter().flatten().map(u64::from).sum();
    let method = settings.text("httpMethod").filter(|method| method != "GET");

    let (mut query, mut headers, mut json) = (Map::default(), Map::default(), Map::default());
    for parameter in settings.parsed::<Vec<Parameter>>("httpParams")? {
        let part = match &*parameter.http_parameters_type {
            "PARAMETER" => &mut query,
            "HEADERS" => &mut headers,
            "BODY" => &mut json,
            other => return Err(format!("it has a parameter of the unknown kind {other}")),
        };
        if part.keys().any(|key| key == parameter.prop) {
            return Err(format!("it has the parameter `{}` twice", parameter.prop));
        }
        part.set(&parameter.prop, scope.fill(&parameter.value)?);
    }
    let mut body = scope.filled("httpBody")?;
    let has_parameters = !(query.is_empty() && headers.is_empty());
    if body.is_some() {
        json = Map::default();
    } else if json.is_empty() && has_parameters && matches!(method.as_deref(), Some("POST" | "PUT"))
    {
        body = Some(Text::literal("{}"));
    }
    if body.is_some() && !headers.has("Content-Type") {
        headers.set("Content-Type", "application/json");
    }
    let settings = Map::default()
        .with_some("method", method)
        .with("url", scope.filled("url")?.ok_or("it has no url")?)
        .with("query", query)
        .with("headers", headers)
        .with("json", json)
        .with_some("body", body)
        .and(check)
        .with("outputs", reply_as_output(scope))
        .with_some(
            "request_timeout",
            (timeout_ms > 0).then(|| format!("{}s", timeout_ms.div_ceil(1000))),
        );
    Ok(plugin("http", settings))
}

/// Later tasks can read the reply as `${TASK.response}`.
fn reply_as_output(scope: &mut Scope) -> Map {
    let mark = format!("${{{}.{REPLY}}}", scope.task.name);
    let is_read = scope.graph.tasks.iter().any(|task| mentions(task, &mark));
    if is_read {
        scope.differs("it fails unless its reply, which a later task reads, is JSON");
    }
    Map::default().with_some(REPLY, is_read.then_some(""))
}
