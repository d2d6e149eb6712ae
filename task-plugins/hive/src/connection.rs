//! The `hive` connection.

use remora_plugin_sdk::kerberos::Kerberos;
use remora_plugin_sdk::{Connection, Result, Text};
use remora_plugin_yarn::Yarn;
use schemars::JsonSchema;
use serde::Deserialize;

use crate::record::Records;
use crate::server::Transport;
use crate::session::Session;
use crate::zookeeper::ZooKeeper;

/// HiveServer2, or Spark's Thrift server.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, remote = "Self")]
pub struct Warehouse {
    /// The server's name. It must lead to the same server from every worker.
    #[schemars(extend("x-address" = true))]
    pub(crate) host: Option<Text>,
    /// The default is 10000, and 10001 for `http`.
    #[schemars(extend("x-address" = true))]
    pub(crate) port: Option<u16>,
    /// In place of `host`: where the servers list themselves.
    #[schemars(extend("x-address" = true))]
    pub(crate) zookeeper: Option<ZooKeeper>,
    /// The default is `binary`, or what ZooKeeper says.
    pub(crate) transport: Option<Transport>,
    /// For `http`. The default is `cliservice`, or what ZooKeeper says.
    #[schemars(extend("x-address" = true))]
    pub(crate) http_path: Option<Text>,
    /// Whether to use TLS, which checks the server's certificate and name.
    pub(crate) tls: Option<bool>,
    /// A PEM file on the workers, with the CAs to trust in place of the host's. It turns `tls` on.
    pub(crate) ca_file: Option<Text>,
    /// `false` for a binary server whose authentication is NOSASL.
    pub(crate) sasl: Option<bool>,
    /// Who signs in, without Kerberos.
    pub(crate) user: Option<Text>,
    /// The password of `user`, as for LDAP.
    pub(crate) password: Option<Text>,
    /// Signs in with Kerberos.
    pub(crate) kerberos: Option<Kerberos>,
    /// The server's principal. The default is `hive/_HOST`, or what ZooKeeper says.
    pub(crate) service_principal: Option<Text>,
    /// The user to act as.
    pub(crate) proxy_user: Option<Text>,
    /// The database in which a script starts.
    #[schemars(extend("x-address" = true))]
    pub(crate) database: Option<Text>,
    /// On HiveServer2: the database for the views that record sessions. The default is `database`.
    #[schemars(extend("x-address" = true))]
    pub(crate) session_database: Option<Text>,
    /// Random text that encrypts those records. HiveServer2 needs it with a password or Kerberos.
    pub(crate) session_secret: Option<Text>,
    /// The cluster on which HiveServer2 runs its jobs, with the keys of a `yarn` connection.
    pub(crate) yarn: Option<Yarn>,
}

impl<'de> Deserialize<'de> for Warehouse {
    fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let warehouse = Self::deserialize(deserializer)?;
        warehouse.problem().map_or(Ok(warehouse), |it| Err(serde::de::Error::custom(it)))
    }
}

impl Connection for Warehouse {
    const TYPE: Option<&'static str> = Some("hive");

    fn note_original(&mut self, original: &Self) {
        if let Some((yarn, original)) = self.yarn.as_mut().zip(original.yarn.as_ref()) {
            yarn.note_original(original);
        }
    }

    async fn ping(&self) -> Result<()> {
        if let Some(kerberos) = &self.kerberos {
            kerberos.check().await?;
        }
        let mut session = Session::open_any(self, &[]).await?;
        let looking = async {
            session.check_is_found().await?;
            Records::of(&mut session).await?.find("ping").await
        };
        let looked = looking.await;
        session.close().await;
        looked?;
        match &self.yarn {
            Some(yarn) => yarn.ping().await,
            None => Ok(()),
        }
    }
}

impl Warehouse {
    /// Whether a session is worth stealing: otherwise anybody can open one under any name.
    pub(crate) fn has_credentials(&self) -> bool {
        self.password.is_some() || self.kerberos.is_some()
    }

    fn problem(&self) -> Option<&'static str> {
        let has_kerberos = self.kerberos.is_some();
        let has_nul = |text: &Option<Text>| text.as_ref().is_some_and(|it| it.contains('\0'));
        let is_url = |host: &str| host.contains('/') || host.matches(':').count() == 1;
        let rules = [
            (self.host.is_some() == self.zookeeper.is_some(), "give one of `host` and `zookeeper`"),
            (
                self.host.as_deref().is_some_and(|host| host.is_empty() || is_url(host)),
                "`host` is a name alone, such as hs2.example.com, with the port in `port`",
            ),
            (self.zookeeper.is_some() && self.port.is_some(), "ZooKeeper gives the `port`"),
            (
                has_kerberos && (self.user.is_some() || self.password.is_some()),
                "`kerberos` takes the place of `user` and `password`: to act as another user, set `proxy_user`",
            ),
            (self.password.is_some() && self.user.is_none(), "`password` needs a `user`"),
            (
                has_nul(&self.user) || has_nul(&self.password),
                "`user` and `password` cannot hold NUL",
            ),
            (
                self.service_principal.is_some() && !has_kerberos,
                "`service_principal` needs `kerberos`, which is `{}` for the worker's ticket cache",
            ),
            (
                self.sasl == Some(false) && self.has_credentials(),
                "with `sasl: false`, the server takes no `password` and no `kerberos`",
            ),
            (self.ca_file.is_some() && self.tls == Some(false), "`ca_file` needs `tls`"),
            (
                self.http_path.is_some()
                    && self.host.is_some()
                    && self.transport != Some(Transport::Http),
                "`http_path` needs `transport: http`",
            ),
            (self.session_secret.as_deref() == Some(""), "`session_secret` is empty"),
        ];
        rules.into_iter().find_map(|(is_broken, problem)| is_broken.then_some(problem))
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn settings_that_cannot_work_are_refused_with_the_cause() {
        let zookeeper = json!({"servers": ["zk1"]});
        for (with, words) in [
            (json!({}), "one of `host` and `zookeeper`"),
            (json!({"host": "a", "zookeeper": zookeeper}), "one of `host` and `zookeeper`"),
            (json!({"host": "jdbc:hive2://a:10000/b"}), "a name alone"),
            (json!({"host": "a:10000"}), "a name alone"),
            (json!({"zookeeper": zookeeper, "port": 1}), "ZooKeeper gives"),
            (json!({"zookeeper": {"servers": []}}), "1 to 16"),
            (json!({"host": "a", "kerberos": {}, "user": "b"}), "`proxy_user`"),
            (json!({"host": "a", "password": "b"}), "needs a `user`"),
            (json!({"host": "a", "user": "a\0b"}), "NUL"),
            (json!({"host": "a", "service_principal": "hive/a"}), "needs `kerberos`"),
            (json!({"host": "a", "sasl": false, "kerberos": {}}), "`sasl: false`"),
            (json!({"host": "a", "tls": false, "ca_file": "/a"}), "needs `tls`"),
            (json!({"host": "a", "http_path": "b"}), "`transport: http`"),
            (json!({"host": "a", "url": "b"}), "unknown field"),
        ] {
            let error = serde_json::from_value::<Warehouse>(with).err().unwrap().to_string();
            assert!(error.contains(words), "{error}");
        }
        assert!(serde_json::from_value::<Warehouse>(json!({"host": "::1"})).is_ok());
    }
}
