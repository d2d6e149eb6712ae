//! Airflow's connections as Remora's. Each function returns the connection's name.

use super::description::Connection;
use super::scope::Scope;
use crate::Result;
use crate::yaml::Map;

/// The extras of an HTTP connection that are not headers.
const HTTP_OPTIONS: [&str; 12] = [
    "allow_redirects",
    "cert",
    "check_response",
    "max_redirects",
    "proxies",
    "proxy",
    "srv_lookup",
    "stream",
    "timeout",
    "trust_env",
    "verify",
    "verify_ssl",
];

pub fn find<'a>(scope: &Scope<'a>, id: &str) -> Result<&'a Connection> {
    scope
        .estate
        .store
        .connections
        .get(id)
        .ok_or_else(|| format!("Airflow did not list its connection: `{id}`"))
}

/// Fails if the connection has an extra other than these.
pub fn check_extras(connection: &Connection, known: &[&str]) -> Result<()> {
    let other = connection.extras.keys().find(|name| !known.contains(&&***name));
    other.map_or(Ok(()), |name| {
        Err(format!("its connection has an extra that is not known: `{name}`"))
    })
}

fn define(scope: &mut Scope, name: String, kind: &str, settings: Map) -> String {
    scope.found.supplies.resource(
        "connection",
        &name,
        Map::of("type", kind).with("with", settings),
    );
    name
}

/// A setting that Airflow's connection does not have.
fn to_supply(scope: &mut Scope, variable: &str, what: &str) -> String {
    scope.supply(format!("the variable `{variable}`: {what}"));
    format!("{{{{ {} }}}}", crate::text::member("vars", variable))
}

fn password(scope: &mut Scope, id: &str, connection: &Connection) -> Option<Map> {
    let what = format!("the password of Airflow's connection `{id}`");
    connection.has_password.then(|| Map::of("secret", scope.secret(id, "password", &what)))
}

/// The name for a connection of which a task overrides a setting.
fn name_with(scope: &Scope, id: &str, variant: Option<&str>) -> String {
    let name = scope.estate.name(id);
    variant
        .map_or(name.clone(), |it| crate::names::Names::default().claim(&format!("{name}--{it}")))
}

pub fn sql(scope: &mut Scope, id: &str, database: Option<&str>) -> Result<String> {
    let connection = find(scope, id)?;
    check_extras(connection, if connection.kind == "postgres" { &["sslmode"] } else { &[] })?;
    let tls = match connection.extra("sslmode") {
        None | Some("prefer") => None,
        Some(mode @ ("disable" | "require")) => Some(mode),
        Some("verify-full") => Some("verify"),
        Some(mode) => {
            return Err(format!("its connection has an `sslmode` that Remora lacks: `{mode}`"));
        }
    };
    let host = connection.host.as_deref().filter(|it| !it.contains(['/', ',', ' ']));
    let (Some(host), Some(name), Some(user)) =
        (host, database.or(connection.schema.as_deref()), &connection.login)
    else {
        return Err(format!("its connection lacks a host, a database or a user: `{id}`"));
    };
    let settings = Map::of("engine", &*connection.kind)
        .with("host", host)
        .with_some("port", connection.port.map(i64::from))
        .with("database", name)
        .with("user", &**user)
        .with_some("password", password(scope, id, connection))
        .with_some("tls", tls);
    Ok(define(scope, name_with(scope, id, database), "sql", settings))
}

pub fn http(scope: &mut Scope, id: &str) -> Result<String> {
    let connection = find(scope, id)?;
    let host = connection.host.as_deref().filter(|_| connection.kind.starts_with("http"));
    let host = host.ok_or_else(|| format!("its connection is no plain one for HTTP: `{id}`"))?;
    let scheme = connection.schema.as_deref().unwrap_or("http");
    let mut url = if host.contains("://") { host.to_owned() } else { format!("{scheme}://{host}") };
    url += &connection.port.map(|port| format!(":{port}")).unwrap_or_default();
    if !url.starts_with("http://") && !url.starts_with("https://")
        || url.contains(['?', '#', '@', ' '])
    {
        return Err(format!("its connection is no plain one for HTTP: `{id}`"));
    }
    let mut headers = Map::default();
    for (name, value) in &connection.extras {
        let is_header = name.chars().all(|c| c.is_ascii_alphanumeric() || "-_".contains(c));
        match value {
            _ if !is_header || HTTP_OPTIONS.contains(&&**name) => {
                return check_extras(connection, &[]).map(|()| url);
            }
            Some(value) => headers.set(name, &**value),
            None => {
                let what = format!("the extra `{name}` of Airflow's connection `{id}`");
                headers.set(name, Map::of("secret", scope.secret(id, &name.to_lowercase(), &what)));
            }
        }
    }
    if connection.login.is_some() {
        let what = format!(
            "`Basic`, a space and the base64 of `LOGIN:PASSWORD` of Airflow's connection `{id}`"
        );
        headers.set("Authorization", Map::of("secret", scope.secret(id, "basic", &what)));
    }
    Ok(define(
        scope,
        name_with(scope, id, None),
        "http",
        Map::of("base_url", url).with("headers", headers),
    ))
}

pub fn hive(scope: &mut Scope, id: &str) -> Result<String> {
    let connection = find(scope, id)?;
    check_extras(connection, &["use_beeline"])?;
    let name = name_with(scope, id, None);
    let has_a_server =
        connection.kind == "hiveserver2" || connection.extras.contains_key("use_beeline");
    let address = match connection.host.as_deref().filter(|_| has_a_server) {
        Some(host) if host.contains([',', '/', ';', ':']) => {
            return Err(format!("its connection has no plain host: `{id}`"));
        }
        Some(host) => Map::of("host", host).with_some("port", connection.port.map(i64::from)),
        None => Map::of(
            "host",
            to_supply(
                scope,
                &format!("{name}-host"),
                "the host of HiveServer2, where Airflow ran `hive`",
            ),
        ),
    };
    let password = password(scope, id, connection);
    let session_secret = password
        .as_ref()
        .map(|_| Map::of("secret", scope.secret(id, "sessions", "any long random text")));
    let settings = address
        .with_some("database", connection.schema.as_deref())
        .with("user", connection.login.as_deref().unwrap_or("airflow"))
        .with_some("password", password)
        .with_some("session_secret", session_secret);
    Ok(define(scope, name, "hive", settings))
}

/// Airflow's connection says only `yarn`, and leaves the rest to Hadoop's configuration.
pub fn yarn(scope: &mut Scope, id: &str) -> String {
    let address = to_supply(
        scope,
        "yarn_resource_manager",
        "the web address of YARN's ResourceManager, such as http://rm1:8088",
    );
    define(scope, name_with(scope, id, None), "yarn", Map::of("resource_managers", vec![address]))
}

pub fn kubernetes(scope: &mut Scope) -> Result<String> {
    let id = scope.constant("kubernetes_conn_id")?.unwrap_or("kubernetes_default");
    let connection = find(scope, id)
        .map(Some)
        .or_else(|it| if id == "kubernetes_default" { Ok(None) } else { Err(it) })?;
    connection.map_or(Ok(()), |it| {
        check_extras(it, &["in_cluster", "kube_config_path", "cluster_context", "namespace"])
    })?;
    let extra = |name| connection.and_then(|it| it.extra(name));
    let (file, context) = (scope.constant("config_file")?, scope.constant("cluster_context")?);
    let in_cluster = scope.take("in_cluster").map(|it| it.is_truthy());
    let variant = [in_cluster.map(|it| if it { "in-cluster" } else { "outside" }), file, context];
    let variant = Vec::from_iter(variant.into_iter().flatten()).join("-");
    let settings = match file.or(extra("kube_config_path")) {
        _ if in_cluster
            .unwrap_or(extra("in_cluster").is_some_and(|it| it.eq_ignore_ascii_case("true"))) =>
        {
            Map::of("in_cluster", true)
        }
        file => {
            let file = file.map_or_else(
                || to_supply(scope, "kubeconfig", "the path of a kubeconfig on the workers"),
                str::to_owned,
            );
            Map::of("kubeconfig", file).with_some("context", context.or(extra("cluster_context")))
        }
    };
    let name = name_with(scope, id, Some(&*variant).filter(|it| !it.is_empty()));
    Ok(define(scope, name, "kubernetes", settings.with_some("namespace", extra("namespace"))))
}
