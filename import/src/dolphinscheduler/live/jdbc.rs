//! The parts of a data source's address, without whatever may be a password.
//!
//! The server masks the field `password`, but people also type one into the host, the database and
//! the options. So nothing is copied as it is: a part is kept only if it has the form of its kind,
//! and an option's value only if the option is known to hold no secret.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::Value;

use crate::Result;
use crate::dolphinscheduler::export::as_text;

/// In lower case. These only tune the driver, so a connection does the same without them.
const TUNING: [&str; 20] = [
    "allowloadlocalinfile",
    "allowmultiqueries",
    "allowpublickeyretrieval",
    "applicationname",
    "autodeserialize",
    "autoreconnect",
    "characterencoding",
    "charset",
    "connecttimeout",
    "failoverreadonly",
    "logintimeout",
    "maxreconnects",
    "rewritebatchedstatements",
    "socket_timeout",
    "sockettimeout",
    "tcpkeepalive",
    "usecursorfetch",
    "useserverprepstmts",
    "useunicode",
    "allowurlinlocalinfile",
];
/// In lower case. These are known to hold no secret either.
const PLAIN: [&str; 26] = [
    "auth",
    "currentschema",
    "databasename",
    "encrypt",
    "hive.server2.proxy.user",
    "httppath",
    "instancename",
    "mapreduce.job.queuename",
    "principal",
    "requiressl",
    "schema",
    "servertimezone",
    "servicediscoverymode",
    "ssl",
    "sslmode",
    "stringtype",
    "tez.queue.name",
    "tinyint1isbit",
    "transportmode",
    "trustservercertificate",
    "user",
    "usessl",
    "verifyservercertificate",
    "yearisdatetype",
    "zerodatetimebehavior",
    "zookeepernamespace",
];
const SECRET_WORDS: [&str; 7] = ["pass", "pwd", "secret", "token", "key", "credential", "auth"];

#[derive(Default)]
pub struct Address {
    /// All that comes before the first host, such as `jdbc:mysql://`.
    scheme: String,
    /// There is at least one.
    pub servers: Vec<(String, Option<u16>)>,
    /// What stands between the servers and the database, such as `/`.
    joint: &'static str,
    pub database: String,
    /// Each option's name as it was written, and its value, by its name in lower case.
    options: BTreeMap<String, (String, String)>,
    /// The names of the options whose values are not kept.
    withheld: BTreeSet<String>,
}

impl Address {
    /// `params` are a data source's `connectionParams`.
    pub fn read(params: &Value) -> Result<Self> {
        let text = |key: &str| params.get(key).map(as_text).unwrap_or_default();
        let (url, database) = (text("jdbcUrl"), text("database"));
        let address = match text("address") {
            address if !address.is_empty() => address,
            _ if !url.is_empty() => url.clone(),
            _ => Vec::from_iter([text("host"), text("port")]).join(":"),
        };
        let unreadable = || "its address cannot be read".to_owned();
        let (scheme, rest) = split_scheme(&address).ok_or_else(unreadable)?;
        // A password before `@` may hold any character, and so may one among the options.
        let first_option = rest.find(['?', ';']).filter(|&at| servers(head(&rest[..at])).is_some());
        let is_option =
            |at: usize| first_option.is_some_and(|it| it < at && rest[it..at].contains('='));
        let rest = rest
            .rmatch_indices('@')
            .find(|(at, _)| !is_option(*at))
            .map_or(rest, |(at, _)| &rest[at + 1..]);
        let (hosts, in_address) = rest.split_at(head(rest).len());
        let mut found = Self { scheme, ..Self::default() };
        found.servers = servers(hosts).ok_or_else(unreadable)?;

        let in_url = url.strip_prefix(&address).unwrap_or_default();
        let path = [in_address, in_url].concat();
        let joints = [";databaseName=", "/", ":"];
        found.joint = joints.into_iter().find(|it| path.starts_with(it)).unwrap_or("/");
        let path = match path.is_empty() {
            true => &database,
            false => path.strip_prefix(found.joint).unwrap_or(&path),
        };
        let is_of_name = |c: char| c.is_alphanumeric() || "_-.$/ ".contains(c);
        let (name, options) = path.split_at(path.find(|c| !is_of_name(c)).unwrap_or(path.len()));
        if options.starts_with(|c| !"?;:#&".contains(c)) {
            return Err("the name of its database cannot be read".to_owned());
        }
        found.database = name.trim().to_owned();
        found.add_all(options);
        match (&params["props"], &params["other"]) {
            (Value::Object(options), _) | (_, Value::Object(options)) => {
                options.iter().for_each(|(name, value)| found.add(name, &as_text(value)));
            }
            (_, other) => found.add_all(other.as_str().unwrap_or_default()),
        }
        Ok(found)
    }

    fn add_all(&mut self, options: &str) {
        let mut follows_secret = false;
        for option in options.trim_start_matches(':').split(['?', ';', '&', '#']) {
            let Some((name, value)) = option.split_once('=') else { continue };
            // What follows a password may be the rest of it, so only known names count there.
            if !follows_secret || is_known(name) {
                self.add(name, value);
            }
            follows_secret |= !is_known(name) && may_name_a_secret(name);
        }
    }

    fn add(&mut self, name: &str, value: &str) {
        let is_word =
            |text: &str| text.chars().all(|c| c.is_alphanumeric() || "_-./@+%:,".contains(c));
        let name = name.trim();
        if is_known(name) && is_word(value) {
            self.options.insert(name.to_lowercase(), (name.to_owned(), value.to_owned()));
        } else if is_word(name) {
            self.withheld.insert(name.to_owned());
        }
    }

    /// Removes an option, which is named in lower case, and returns its value.
    pub fn take(&mut self, name: &str) -> Option<String> {
        self.options.remove(name).map(|(_, value)| value)
    }

    pub fn take_flag(&mut self, name: &str) -> Option<bool> {
        self.take(name).map(|value| value.eq_ignore_ascii_case("true"))
    }

    /// The names of the options that have not been taken, and that may change what a task does.
    pub fn left_out(&self) -> Vec<&str> {
        let kept = self.options.iter().filter(|(name, _)| !TUNING.contains(&name.as_str()));
        let withheld = self.withheld.iter().filter(|it| !it.eq_ignore_ascii_case("password"));
        kept.map(|(_, (name, _))| name).chain(withheld).map(String::as_str).collect()
    }

    pub fn withheld(&self) -> Vec<String> {
        self.withheld.iter().filter(|it| !it.eq_ignore_ascii_case("password")).cloned().collect()
    }

    pub fn server_names(&self) -> Vec<String> {
        let name = |(host, port): &(String, Option<u16>)| match port {
            Some(port) => format!("{host}:{port}"),
            None => host.clone(),
        };
        self.servers.iter().map(name).collect()
    }

    pub fn to_url(&self) -> String {
        let has_semicolons =
            ["hive2", "kyuubi", "sqlserver"].iter().any(|it| self.scheme.contains(it));
        let (first, further) = if has_semicolons { (';', ';') } else { ('?', '&') };
        let Self { scheme, joint, database, .. } = self;
        let mut url = format!("{scheme}{}{joint}{database}", self.server_names().join(","));
        for (index, (name, value)) in self.options.values().enumerate() {
            url += &format!("{}{name}={value}", if index == 0 { first } else { further });
        }
        url
    }
}

pub fn may_name_a_secret(name: &str) -> bool {
    SECRET_WORDS.iter().any(|word| name.to_lowercase().contains(word))
}

fn is_known(name: &str) -> bool {
    let name = name.trim().to_lowercase();
    TUNING.contains(&&*name) || PLAIN.contains(&&*name)
}

fn split_scheme(address: &str) -> Option<(String, &str)> {
    if let Some(rest) = address.strip_prefix("jdbc:oracle:thin:") {
        let (_, rest) = rest.rsplit_once('@')?;
        let hosts = rest.trim_start_matches('/');
        return Some((format!("jdbc:oracle:thin:@{}", &rest[..rest.len() - hosts.len()]), hosts));
    }
    match address.split_once("://") {
        Some((scheme, rest)) => {
            let is_scheme = scheme.chars().all(|c| c.is_ascii_alphanumeric() || ":-".contains(c));
            is_scheme.then(|| (format!("{scheme}://"), rest))
        }
        None => Some((String::new(), address)),
    }
}

/// Up to the path or the options.
fn head(text: &str) -> &str {
    text.split(['/', '?', ';']).next().unwrap_or_default()
}

fn servers(text: &str) -> Option<Vec<(String, Option<u16>)>> {
    let server = |text: &str| {
        let text = text.rsplit('@').next()?.trim();
        let (host, port) = match text.rsplit_once(':').filter(|_| !text.ends_with(']')) {
            Some((host, port)) => (host, Some(port.parse().ok()?)),
            None => (text, None),
        };
        let is_host = match host.strip_prefix('[').and_then(|it| it.strip_suffix(']')) {
            Some(inner) => inner.parse::<std::net::Ipv6Addr>().is_ok(),
            None => {
                !host.is_empty() && host.chars().all(|c| c.is_alphanumeric() || "._-".contains(c))
            }
        };
        is_host.then(|| (host.to_owned(), port))
    };
    text.split(',').map(server).collect()
}
