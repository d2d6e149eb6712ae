//! Data sources as connections, and the connections of which DolphinScheduler keeps no record.

use remora_core::workflow::Catalog;
use serde_json::Value;

use super::jdbc::Address;
use super::records;
use crate::dolphinscheduler::estate::DataSource;
use crate::dolphinscheduler::export::{as_text, nested};
use crate::draft::Resource;
use crate::text::{Text, member};
use crate::yaml::Map;
use crate::{Result, Topic};

/// A connection that any namespace gets whose workflows name it.
#[derive(Clone)]
pub struct Connection {
    pub resource: Resource,
    /// For each workflow that names it.
    pub notes: Vec<(Topic, String)>,
}

impl Connection {
    pub fn new(name: &str, r#type: &str, with: Map, comment: &str) -> Self {
        let keys = Map::of("name", name).with("type", r#type).with("with", with);
        let (kind, comment) = ("connection", comment.to_owned());
        Self { resource: Resource { namespace: None, kind, comment, keys }, notes: Vec::new() }
    }

    /// One whose address is a variable that is not set, so that its tasks fail and say why.
    /// Also returns the name of that variable.
    pub fn without_address(name: &str, r#type: &str) -> (Self, String) {
        let variable = |what: &str| format!("{}_{what}", name.replace('-', "_"));
        let read = |what: &str| Text::expression(member("vars", &variable(what)));
        let yarn = || Map::of("resource_managers", vec![read("url")]);
        let (what, with) = match r#type {
            "yarn" => ("url", yarn()),
            "flink" if name.contains("yarn") => ("url", Map::of("yarn", yarn())),
            "kubernetes" => ("kubeconfig", Map::of("kubeconfig", read("kubeconfig"))),
            "hive" => ("host", Map::of("host", read("host"))),
            _ => ("url", Map::of("url", read("url"))),
        };
        let comment =
            "DolphinScheduler takes this from its workers. Set the variable, or write it here.";
        let mut connection = Self::new(name, r#type, with, comment);
        let note = format!("the variable `{}`, for the connection `{name}`", variable(what));
        connection.notes.push((Topic::Supply, note));
        (connection, variable(what))
    }
}

pub fn secret(name: &str) -> Map {
    Map::of("secret", name)
}

/// What tasks may know of a data source, and its connection if a plugin can use it.
pub fn data_source(
    record: &records::DataSource,
    name: &str,
    catalog: &Catalog,
) -> Result<(DataSource, Option<Connection>)> {
    let params: Value = nested(&record.connection_params).unwrap_or_default();
    let text = |key: &str| params.get(key).map(as_text).filter(|it| !it.is_empty());
    let mut address = Address::read(&params)?;
    let has_key = text("publicKey").or(text("privateKey")).is_some();
    let (host, port) = address.servers[0].clone();
    let mut source = DataSource {
        name: name.to_owned(),
        kind: record.r#type.clone(),
        host,
        port,
        database: address.database.clone(),
        jdbc_url: address.to_url(),
        withheld_options: address.withheld(),
        user: address.take("user").or(text("user")).unwrap_or_default(),
        // The server masks an empty password too.
        secret: Some(format!("{name}-{}", if has_key { "key" } else { "password" })),
        ..DataSource::default()
    };
    let mut notes = Vec::new();
    let (r#type, with) = match &*record.r#type {
        "POSTGRESQL" => ("sql", sql("postgres", &mut source, &mut address)),
        "MYSQL" => ("sql", sql("mysql", &mut source, &mut address)),
        "CLICKHOUSE" => ("sql", sql("clickhouse", &mut source, &mut address)),
        "DORIS" => ("sql", sql("doris", &mut source, &mut address)),
        "STARROCKS" => ("sql", sql("starrocks", &mut source, &mut address)),
        "HIVE" | "SPARK" | "KYUUBI" => ("hive", hive(&source, &mut address, text)),
        "TRINO" | "PRESTO" => ("trino", trino(&source, &mut address)),
        _ => return Ok((source, None)),
    };
    if address.servers.len() > 1 && !with.has("zookeeper") {
        notes.push(format!("the connection `{name}` has only the first of its servers"));
    }
    match address.left_out().join(", ") {
        options if options.is_empty() => {}
        options => notes.push(format!("the connection `{name}` lacks JDBC options: {options}")),
    }
    let mut connection = Connection::new(name, r#type, with, &record.note);
    connection.resource.check(catalog)?;
    connection.notes.extend(notes.into_iter().map(|note| (Topic::Differs, note)));
    source.connection_type = Some(r#type);
    Ok((source, Some(connection)))
}

fn literal(text: &str) -> Option<Text> {
    (!text.is_empty()).then(|| Text::literal(text))
}

fn server(source: &DataSource) -> Map {
    Map::of("host", source.host.trim_matches(['[', ']']))
        .with_some("port", source.port.map(i64::from))
}

fn sql(engine: &str, source: &mut DataSource, address: &mut Address) -> Map {
    let mode = address.take("sslmode").map(|it| it.to_lowercase().replace('_', "-"));
    let (ssl, verifies) = (address.take_flag("ssl"), address.take_flag("verifyservercertificate"));
    let (uses, requires) = (address.take_flag("usessl"), address.take_flag("requiressl"));
    let tls = match mode.as_deref() {
        Some("disable" | "disabled") => Some("disable"),
        Some("require" | "required") => Some("require"),
        Some("none") if ssl == Some(true) => Some("require"),
        Some("verify-ca" | "verify-full" | "verify-identity" | "strict") => Some("verify"),
        Some(_) => None,
        None if ssl == Some(true) || verifies == Some(true) => Some("verify"),
        None if requires == Some(true) || uses == Some(true) => Some("require"),
        // MySQL's usual way to sign in needs TLS here, so `useSSL=false` only leaves it open.
        None => None,
    };
    if engine == "postgres" {
        source.search_path = address.take("currentschema");
    }
    let usual_user = (engine == "clickhouse").then(|| Text::literal("default"));
    Map::of("engine", engine)
        .and(server(source))
        .with_some("database", literal(&source.database))
        .with_some("user", literal(&source.user).or(usual_user))
        .with_some("password", source.secret.as_deref().map(secret))
        .with_some("tls", tls)
}

fn hive(source: &DataSource, address: &mut Address, text: impl Fn(&str) -> Option<String>) -> Map {
    let discovers = address.take("servicediscoverymode").is_some();
    let mut with = match discovers {
        true => {
            let servers = Map::of("servers", address.server_names());
            Map::of("zookeeper", servers.with_some("namespace", address.take("zookeepernamespace")))
        }
        false => server(source),
    };
    let is_http = address.take("transportmode").is_some_and(|it| it.eq_ignore_ascii_case("http"));
    with = with
        .with_some("database", literal(&source.database))
        .with_some("transport", is_http.then_some("http"))
        .with_some("http_path", address.take("httppath").filter(|_| is_http))
        .with_some("tls", address.take_flag("ssl").filter(|tls| *tls))
        .with_some("proxy_user", address.take("hive.server2.proxy.user"));
    let sessions = Map::of("session_secret", secret(&format!("{}-sessions", source.name)));
    let user = Map::default().with_some("user", literal(&source.user));
    if let Some(principal) = address.take("principal").or(text("principal")) {
        let keytab = text("loginUserKeytabUsername").zip(text("loginUserKeytabPath"));
        let kerberos = keytab.map(|(user, path)| Map::of("principal", user).with("keytab", path));
        with.set_even_if_empty("kerberos", kerberos.unwrap_or_default());
        with.with("service_principal", principal).and(sessions)
    } else if address.take("auth").is_some_and(|it| it.eq_ignore_ascii_case("nosasl")) {
        with.with("sasl", false).and(user)
    } else if user.is_empty() {
        with
    } else {
        with.and(user).with_some("password", source.secret.as_deref().map(secret)).and(sessions)
    }
}

fn trino(source: &DataSource, address: &mut Address) -> Map {
    let has_tls = address.take_flag("ssl").unwrap_or(source.port == Some(443));
    let scheme = if has_tls { "https" } else { "http" };
    let (catalog, schema) = source.database.split_once('/').unwrap_or((&source.database, ""));
    Map::of("url", format!("{scheme}://{}", address.server_names()[0]))
        .with_some("user", literal(&source.user))
        // Its driver sends a password only over TLS.
        .with_some("password", source.secret.as_deref().filter(|_| has_tls).map(secret))
        .with_some("catalog", literal(catalog))
        .with_some("schema", literal(schema))
}
