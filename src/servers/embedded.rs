//! A database, a master and a worker in this process, as `run` and `standalone` have.

use std::path::Path;
use std::time::Duration;

use remora_api::Providers;
use remora_core::access::{Role, TokenRequest};
use remora_embedded_postgres::Postgres;
use remora_master::{Duty, PublicUrl, SecretKeys};
use remora_plugin_sdk::host::Plugins;
use remora_store::{Retention, Store};
use reqwest::Url;
use tokio::sync::mpsc;

use super::master::{Server, secret_keys};
use super::port::Port;
use super::{local, worker};
use crate::cli;
use crate::client::Client;
use crate::failure::{Failure, Result};

pub const ADMIN_TOKEN: &str = "token";
const WORKER_TOKEN: &str = "worker-token";
const SECRET_KEY: &str = "secret-key";
const DATABASE: &str = "postgres";
/// The entries of the data directory that tasks must not reach.
pub const CREDENTIALS: [&str; 4] = [ADMIN_TOKEN, WORKER_TOKEN, SECRET_KEY, DATABASE];

pub enum Purpose {
    /// Starts empty, and follows no schedule.
    OneRun,
    /// Goes on from the database of a `OneRun` that was killed.
    Leftovers,
    Standalone {
        retention: Retention,
        objects: Option<remora_store::ObjectStorage>,
        public_url: Option<PublicUrl>,
        providers: Box<Providers>,
    },
}

pub struct Embedded {
    /// For clients on this host.
    pub url: Url,
    /// For a browser.
    pub pages: Url,
    /// An admin's.
    token: String,
    server: Server,
    postgres: Postgres,
}

impl Embedded {
    /// The caller has locked `dir`. Returns with the worker's configuration, for the caller to run.
    pub async fn start(
        dir: &Path,
        purpose: Purpose,
        port: Port,
        offer: cli::Offer,
        plugins: Plugins,
    ) -> Result<(Self, remora_worker::Config)> {
        let is_standalone = matches!(purpose, Purpose::Standalone { .. });
        let exports = is_standalone.then(super::master::export_settings).transpose()?;
        let postgres = Postgres::start(&dir.join(DATABASE)).await?;
        let store = match purpose {
            Purpose::OneRun => Store::open_emptied(&postgres.url()).await?,
            Purpose::Leftovers | Purpose::Standalone { .. } => Store::open(&postgres.url()).await?,
        };
        store.workers().end_all_streams().await?;
        store.plugins().register(&crate::plugins::schemas(&plugins)).await?;
        let token = own_token(&store, &dir.join(ADMIN_TOKEN), "local", Role::Admin).await?;
        let worker_token =
            own_token(&store, &dir.join(WORKER_TOKEN), "local-worker", Role::Worker).await?;

        let key = hex::encode(remora_store::random::<32>());
        let secret_keys = match purpose {
            // Nothing that is left on disk can then be read.
            Purpose::OneRun | Purpose::Leftovers => {
                SecretKeys::parse(&key).map_err(Failure::Refused)?
            }
            Purpose::Standalone { .. } => {
                let file = dir.join(SECRET_KEY);
                if !file.try_exists()? {
                    local::write_private(&file, &key)?.sync_all()?;
                }
                secret_keys(&file)?
            }
        };

        let (retention, objects, public_url, duty, providers) = match purpose {
            Purpose::OneRun | Purpose::Leftovers => {
                (Retention::default(), None, None, Duty::OneRun, Providers::default())
            }
            Purpose::Standalone { retention, objects, public_url, providers } => {
                (retention, objects, public_url, Duty::Full, *providers)
            }
        };
        let config = remora_master::Config {
            ssh_key: None,
            ssh_program: String::new(),
            secret_keys,
            worker_lease: Duration::from_secs(15),
            fence_timeout: Duration::from_secs(60),
            fence_command: None,
            retention,
            exports: exports.unwrap_or_default().open(&store).await?,
            duty,
            public_url,
        };
        // This host's own clients cannot know which name a certificate is for.
        let own = port.has_tls().then(Port::any_on_loopback);
        let mut ports = Vec::new();
        for port in [port].into_iter().chain(own) {
            ports.push(port.open().await?);
        }
        let (pages, url) = (reachable(&ports[0].url), reachable(&ports[ports.len() - 1].url));
        let server =
            Server::start(store.with_object_storage(objects), config, providers, ports).await;
        let masters = std::slice::from_ref(&url);
        let worker = worker::config(masters, worker_token, offer, plugins, &dir.join("worker"))?;
        Ok((Self { url, pages, token, server, postgres }, worker))
    }

    pub fn client(&self) -> Result<Client> {
        Client::new(vec![self.url.clone()], self.token.clone(), None, Duration::from_secs(10))
    }

    /// Runs the worker until it has shut down, or until the master or the database fails.
    pub async fn work(
        &mut self,
        worker: remora_worker::Config,
        signals: mpsc::Receiver<()>,
    ) -> Result<()> {
        tokio::select! {
            result = remora_worker::run(worker, signals) => Ok(result?),
            failure = self.server.failure() => Err(failure),
            failure = self.postgres.failure() => Err(failure.into()),
        }
    }

    pub async fn stop(self) {
        self.server.stop().await;
        self.postgres.stop().await;
    }
}

/// The token in `file` while it is in force, and otherwise a new one.
async fn own_token(store: &Store, file: &Path, name: &str, role: Role) -> Result<String> {
    let kept = std::fs::read_to_string(file).unwrap_or_default();
    if store.tokens().caller(&kept).await?.is_some() {
        return Ok(kept);
    }
    _ = store.tokens().revoke(name, None, "standalone").await?;
    let request =
        TokenRequest::unconfined(name.to_owned(), role).checked().expect("the name is valid");
    let token = store.tokens().create(&request, "standalone").await??;
    local::write_private(file, &token)?;
    Ok(token)
}

/// With a host in place of "every address".
fn reachable(url: &Url) -> Url {
    let host = match (url.host_str(), url.scheme()) {
        (Some("0.0.0.0" | "[::]"), "https") => &*worker::host_name(),
        (Some("0.0.0.0"), _) => "127.0.0.1",
        (Some("[::]"), _) => "[::1]",
        _ => return url.clone(),
    };
    let mut url = url.clone();
    _ = url.set_host(Some(host));
    url
}
