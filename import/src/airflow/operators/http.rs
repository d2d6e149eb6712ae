//! `HttpOperator` and `HttpSensor`.

use super::{plugin, sensors};
use crate::Result;
use crate::airflow::connections;
use crate::airflow::scope::Scope;
use crate::yaml::Map;

pub fn operator(scope: &mut Scope) -> Result<Map> {
    scope.ignore(&["log_response", "deferrable", "warn_on_non_idempotent"]);
    // Airflow waits for a reply without end.
    Ok(plugin("http", request(scope, "POST", "data")?.with("request_timeout", "1d")))
}

pub fn sensor(scope: &mut Scope) -> Result<Map> {
    let keys = sensors::polling(scope)?;
    let codes = scope.take("response_error_codes_allowlist");
    if codes.is_some_and(|it| !matches!(it.items(), [only] if only.text() == Some("404"))) {
        return Err("it goes on after other statuses than 404".to_owned());
    }
    scope.differs(
        "it goes on waiting after an error of the server or the network, where Airflow failed",
    );
    Ok(keys.and(plugin("http", request(scope, "GET", "request_params")?)))
}

fn request(scope: &mut Scope, usual_method: &str, data: &'static str) -> Result<Map> {
    scope.ignore(&[
        "tcp_keep_alive",
        "tcp_keep_alive_idle",
        "tcp_keep_alive_count",
        "tcp_keep_alive_interval",
    ]);
    let id = scope.constant("http_conn_id")?.unwrap_or("http_default");
    let method = scope.constant("method")?.unwrap_or(usual_method).to_uppercase();
    let headers = scope.map("headers")?;
    let extras = &connections::find(scope, id)?.extras;
    let has_type = headers.has("Content-Type")
        || extras.keys().any(|it| it.eq_ignore_ascii_case("Content-Type"));
    scope.differs(match &*method {
        "GET" | "HEAD" | "OPTIONS" => {
            "it fails at a redirect to another origin, which Airflow followed"
        }
        _ => "it fails at any redirect, which Airflow followed",
    });
    let settings = Map::of("connection", connections::http(scope, id)?)
        .with_some("method", (method != "GET").then_some(&*method))
        .with_some("url", scope.text("endpoint")?)
        .with("headers", headers);
    match &*method {
        "GET" => Ok(settings.with("query", scope.map(data)?)),
        "HEAD" => Ok(settings),
        _ if usual_method == "GET" => Err(format!("it polls with `{method}`")),
        _ => match scope.text(data)? {
            Some(_) if !has_type => {
                Err("its body has no `Content-Type`, and Remora would add one".to_owned())
            }
            body => Ok(settings.with_some("body", body)),
        },
    }
}
