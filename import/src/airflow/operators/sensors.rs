//! The sensors for times and files, and what all sensors share.

use crate::Result;
use crate::airflow::connections;
use crate::airflow::moment::Shift;
use crate::airflow::scope::Scope;
use crate::airflow::template;
use crate::airflow::value::{Value, duration};
use crate::text::Text;
use crate::yaml::Map;

const USUAL_PAUSE: f64 = 60.0;
const SHORTEST_PAUSE: f64 = 0.1;
/// Finds what Python's `glob` does, and goes into a folder as `FileSensor` does.
const FIND_FILE: &str = r#"IFS=
for path in $FILE; do
  [ -z "$(find -L "$path" -type f -print -quit 2> /dev/null)" ] || exit 0
done
echo "$FILE is not there"
exit 1
"#;

/// The value of `poll_every`.
pub fn pause(scope: &mut Scope) -> Result<String> {
    scope.ignore(&["max_wait"]);
    if scope.is_on("exponential_backoff") {
        scope.differs("it pokes at even intervals, with no `exponential_backoff`");
    }
    Ok(duration(scope.number("poke_interval")?.unwrap_or(USUAL_PAUSE).max(SHORTEST_PAUSE)))
}

/// The seconds after which it fails. How it waited in Airflow makes no difference here.
pub fn limit(scope: &mut Scope) -> Result<f64> {
    scope.ignore(&[
        "mode",
        "deferrable",
        "start_from_trigger",
        "end_from_trigger",
        "poke_interval",
    ]);
    let timeout = scope.number("timeout")?.unwrap_or(scope.estate.airflow.sensor_timeout);
    Ok(scope.number("execution_timeout")?.map_or(timeout, |it| it.min(timeout)))
}

/// The keys `poll_every` and `timeout`.
pub fn polling(scope: &mut Scope) -> Result<Map> {
    let (pause, limit) = (pause(scope)?, limit(scope)?);
    // Airflow looks at the clock only after a poke, so a short timeout still allows one more.
    let last_pause = scope.number("poke_interval")?.unwrap_or(USUAL_PAUSE);
    let limit = if limit < 10.0 * last_pause { limit + last_pause } else { limit };
    Ok(Map::of("poll_every", pause).with("timeout", duration(limit)))
}

/// A `sleep` has no timeout, so it stands only for a sensor that could not have reached its own.
fn sleep_until(scope: &mut Scope, until: Text, longest: Option<f64>) -> Result<Map> {
    scope.ignore(&["exponential_backoff", "max_wait"]);
    if limit(scope)? < longest.unwrap_or(scope.estate.airflow.sensor_timeout) {
        return Err("it may time out before its time has come".to_owned());
    }
    Ok(Map::of("sleep", Map::of("until", until)))
}

pub fn time_delta(scope: &mut Scope) -> Result<Map> {
    let Some(&Value::Seconds(delta)) = scope.take("delta") else {
        return Err("its `delta` is no `timedelta`".to_owned());
    };
    let until = scope
        .dag
        .timing
        .end
        .clone()?
        .shifted(Shift::Seconds(delta.ceil().clamp(-1e10, 1e10) as i64));
    sleep_until(scope, Text::expression(until.expression()), Some(delta))
}

pub fn date_time(scope: &mut Scope) -> Result<Map> {
    let until = template::time(scope.take("target_time").ok_or("it has no `target_time`")?, scope)?;
    sleep_until(scope, until, None)
}

pub fn wait(scope: &mut Scope) -> Result<Map> {
    let seconds = match scope.take("time_to_wait") {
        Some(Value::Seconds(seconds)) => *seconds,
        minutes => {
            minutes.and_then(Value::integer).ok_or("its `time_to_wait` varies")? as f64 * 60.0
        }
    };
    if limit(scope)? < seconds {
        return Err("it may time out before its time has come".to_owned());
    }
    Ok(Map::of("sleep", duration(seconds)))
}

pub fn file(scope: &mut Scope) -> Result<Map> {
    let (keys, path) = (polling(scope)?, scope.text("filepath")?.ok_or("it has no `filepath`")?);
    let id = scope.constant("fs_conn_id")?.unwrap_or("fs_default");
    let path = if path.strip_prefix("/").is_some() {
        path
    } else {
        // A value that starts with `/` would take the place of the connection's folder.
        let folder = connections::find(scope, id)?.extra("path").filter(|it| it.starts_with('/'));
        let starts_plainly = !path.to_template().starts_with("{{");
        let folder = folder
            .filter(|_| starts_plainly)
            .ok_or("its `filepath` may or may not start from a folder")?;
        Text::literal(format!("{}/", folder.trim_end_matches('/'))) + path
    };
    let options = if scope.is_on("recursive") { "shopt -s globstar\n" } else { "" };
    Ok(keys.with("env", Map::of("FILE", path)).with("run", format!("{options}{FIND_FILE}")))
}
