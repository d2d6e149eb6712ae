//! `SparkSubmitOperator` and `SparkSqlOperator`.

use super::plugin;
use super::statements::{Dialect, Statements};
use crate::Result;
use crate::airflow::scope::Scope;
use crate::airflow::{connections, context};
use crate::text::Text;
use crate::yaml::Map;

pub fn submit(scope: &mut Scope) -> Result<Map> {
    // They say how Airflow watches the application, which Remora adopts after a lost worker.
    scope.ignore(&[
        "status_poll_interval",
        "durable",
        "reconnect_on_retry",
        "yarn_track_via_rm_api",
    ]);
    let app = scope.text("application")?.ok_or("it has no application")?;
    check_path(scope, "application", &app)?;
    let mut conf = scope.map("conf")?;
    let properties = [
        ("packages", "spark.jars.packages"),
        ("exclude_packages", "spark.jars.excludes"),
        ("repositories", "spark.jars.repositories"),
        ("driver_class_path", "spark.driver.extraClassPath"),
    ];
    for (name, property) in properties {
        conf = conf.with_some(property, scope.text(name)?);
    }
    let mut settings = cluster(scope, "spark_default", None)?
        .with("app", app)
        .with_some("class", scope.text("java_class")?)
        .with("args", scope.texts("application_args")?)
        .with_some("driver_memory", scope.text("driver_memory")?);
    for name in ["jars", "py_files", "files", "archives"] {
        let paths = scope.text(name)?.map(|it| it.split(',')).unwrap_or_default();
        paths.iter().try_for_each(|path| check_path(scope, name, path))?;
        settings = settings.with(name, paths);
    }
    let env = scope.map("env_vars")?;
    Ok(context::keys(scope, env).and(plugin("spark", settings.with("conf", conf))))
}

/// Fails for a path that is relative.
fn check_path(scope: &mut Scope, name: &str, path: &Text) -> Result<()> {
    let path = path.to_template();
    if path.starts_with('/') || path.contains(":/") {
        Ok(())
    } else if path.starts_with("{{") {
        scope.differs(format!(
            "a path in its `{name}` comes from a template: if it is relative, it now starts from the task's own folder"
        ));
        Ok(())
    } else {
        Err(format!("a path in its `{name}` starts from wherever Airflow's worker ran"))
    }
}

pub fn sql(scope: &mut Scope) -> Result<Map> {
    let mut statements = Statements::new(Dialect::Spark);
    let script = statements.translate(&scope.filled("sql")?.ok_or("it has no SQL")?)?;
    let path = format!("sql/{}/{}.sql", scope.dag.name, scope.dag.name_of(&scope.task.id));
    scope.found.files.insert(path.clone(), format!("{}\n", script.trim_end()));
    let master = scope.constant("master")?;
    let settings = cluster(scope, "spark_sql_default", master)?
        .with("sql", path)
        .with("params", statements.params);
    Ok(plugin("spark", settings.with("conf", scope.map("conf")?)))
}

/// The settings that say where the application runs, and how large it is.
fn cluster(scope: &mut Scope, usual_id: &str, master: Option<&str>) -> Result<Map> {
    scope.ignore(&["verbose"]);
    let id = scope.constant("conn_id")?.unwrap_or(usual_id);
    // Airflow takes YARN if there is no such connection.
    let is_sure = scope.estate.airflow.has_database && !scope.estate.store.has_vault;
    let connection = connections::find(scope, id)
        .map(Some)
        .or_else(|it| if is_sure { Ok(None) } else { Err(it) })?;
    connection.map_or(Ok(()), |it| connections::check_extras(it, &["queue", "deploy-mode"]))?;
    let extra = |name| connection.and_then(|it| it.extra(name));
    let master = master
        .or(connection
            .map(|it| it.host.as_deref().filter(|_| it.port.is_none()).unwrap_or_default()));
    let mode = scope
        .constant("deploy_mode")?
        .or(extra("deploy-mode").filter(|_| usual_id == "spark_default"));
    let queue = scope.text("yarn_queue")?.or(extra("queue").map(Text::literal));
    let threads =
        master.and_then(|it| it.strip_prefix("local[")?.strip_suffix(']')?.parse::<i64>().ok());
    // Only an application could have run in cluster mode, and `spark-sql` could not.
    if mode.is_none() && usual_id == "spark_default" && master.is_none_or(|it| it == "yarn") {
        scope.differs(
            "it names no deploy mode, and now runs in client mode: set `deploy_mode` if its `conf` or spark-defaults.conf chose another",
        );
    }
    let settings = match master.unwrap_or("yarn") {
        "yarn" => Map::of("connection", connections::yarn(scope, id))
            .with("deploy_mode", mode.unwrap_or("client"))
            .with_some("queue", queue),
        "local[*]" => Map::of("deploy_mode", "local"),
        master if master == "local" || threads.is_some() => {
            Map::of("deploy_mode", "local").with("driver_cores", threads.unwrap_or(1))
        }
        master => return Err(format!("its Spark master is neither YARN nor local: `{master}`")),
    };
    Ok(settings
        .with_some("name", scope.text("name")?)
        .with_some("executor_memory", scope.text("executor_memory")?)
        .with_some("executor_cores", scope.number("executor_cores")?.map(|it| it as i64))
        .with_some("num_executors", scope.number("num_executors")?.map(|it| it as i64)))
}
