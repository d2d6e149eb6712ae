//! One session on a server, in which statements run one after another.

use std::time::Duration;

use remora_plugin_sdk::sql::Row;
use tokio::time::{Instant, sleep, timeout};

use crate::client::{Client, Fetch, Info, Operation, Progress, SessionHandle};
use crate::connection::Warehouse;
use crate::error::{Error, Result};
use crate::product::{Kind, Product};
use crate::rows::Cells;
use crate::server::Server;

const POLL_PAUSE: Duration = Duration::from_millis(100);
const RETRY_PAUSE: Duration = Duration::from_secs(1);
/// Over HTTP a statement outlives a failed request, so the server is asked again for this long.
const OUTAGE_LIMIT: Duration = Duration::from_secs(120);
const CLOSE_TIMEOUT: Duration = Duration::from_secs(10);
/// How many new connections must find a session before it runs anything.
const PROBES: usize = 3;
const LOG_PAGES_PER_POLL: usize = 200;

pub struct Session<'a> {
    pub warehouse: &'a Warehouse,
    pub server: Server,
    pub product: Product,
    pub handle: SessionHandle,
    client: Client<'a>,
}

/// A statement that has run to its end.
#[derive(Default)]
pub struct Done {
    pub rows: u64,
    pub first_row: Row,
}

impl<'a> Session<'a> {
    /// Opens one on the first server that will.
    pub async fn open_any(warehouse: &'a Warehouse, conf: &[(&str, &str)]) -> Result<Self> {
        let mut trouble = None;
        for server in Server::all(warehouse).await? {
            match Self::open(warehouse, &server, conf).await {
                Ok(session) => return Ok(session),
                // A refusal says more than silence does.
                Err(error) if matches!(trouble, Some(Error::Refused(_))) => drop(error),
                Err(error) => trouble = Some(error),
            }
        }
        Err(trouble.expect("there is at least one server"))
    }

    pub async fn open(
        warehouse: &'a Warehouse,
        server: &Server,
        conf: &[(&str, &str)],
    ) -> Result<Self> {
        let conf = conf.iter().map(|(name, it)| (format!("set:hiveconf:{name}"), (*it).to_owned()));
        let mut configuration: Vec<_> = conf.collect();
        let proxy_user = warehouse.proxy_user.as_ref();
        configuration.extend(proxy_user.map(|it| ("hive.server2.proxy.user".into(), it.into())));
        let opening = async {
            let mut client = Client::connect(warehouse, server).await?;
            let handle = client.open_session(warehouse.user.as_deref(), &configuration).await?;
            match identify(&mut client, handle).await {
                Ok(product) => {
                    Ok(Self { warehouse, server: server.clone(), product, handle, client })
                }
                Err(error) => {
                    _ = timeout(CLOSE_TIMEOUT, client.close_session(handle)).await;
                    Err(error)
                }
            }
        };
        opening.await.map_err(|error| error.at(&server.address))
    }

    /// For a session in which nothing runs any more. Should this fail, the server drops it in time.
    pub async fn close(mut self) {
        _ = timeout(CLOSE_TIMEOUT, self.client.close_session(self.handle)).await;
    }

    /// Makes sure that new connections reach this session, as the one that would stop it must.
    pub async fn check_is_found(&self) -> Result<()> {
        // ZooKeeper gives each server's own address.
        let probes = if self.warehouse.zookeeper.is_some() { 0 } else { PROBES };
        for _ in 0..probes {
            let mut client = Client::connect(self.warehouse, &self.server).await?;
            if !client.has_session(self.handle).await? {
                return Err(Error::Refused(format!(
                    "{} leads to several servers, so a statement could not be stopped: give the \
                     address of one, or `zookeeper`",
                    self.server.address
                )));
            }
        }
        Ok(())
    }

    /// Goes to the connection's database.
    pub async fn use_database(&mut self) -> Result<()> {
        let Some(database) = &self.warehouse.database else { return Ok(()) };
        let used = self.ask(&format!("USE {}", quoted(database))).await;
        used.map(drop).map_err(|error| error.at(format!("cannot use the database {database}")))
    }

    /// Runs a statement of the plugin's own, and returns the first page of its rows.
    pub async fn ask(&mut self, sql: &str) -> Result<Vec<Cells>> {
        let operation = self.client.start(self.handle, sql).await?;
        let asking = async {
            match self.wait(&operation, false).await? {
                true => Ok(self.client.fetch(&operation, Fetch::Rows).await?.rows().collect()),
                false => Ok(Vec::new()),
            }
        };
        let rows = asking.await;
        self.release(operation, rows).await
    }

    /// Runs a statement of the script, and copies its log into the task's.
    pub async fn run(&mut self, sql: &str) -> Result<Done> {
        let operation = self.client.start(self.handle, sql).await?;
        let done = match self.wait(&operation, true).await {
            // The statement has taken effect, so a refusal now must not pass for its own failure.
            Ok(true) => {
                self.read_result(&operation).await.map_err(|it| Error::Lost(it.to_string()))
            }
            ended => ended.map(|_| Done::default()),
        };
        self.release(operation, done).await
    }

    /// Frees a statement that has ended. Its outcome stands, whatever comes of that.
    async fn release<T>(&mut self, operation: Operation, outcome: Result<T>) -> Result<T> {
        if matches!(outcome, Ok(_) | Err(Error::Refused(_))) {
            _ = self.client.close_operation(operation).await;
        }
        outcome
    }

    /// Waits for the statement's end, and says whether it has a result.
    async fn wait(&mut self, operation: &Operation, mut copies_log: bool) -> Result<bool> {
        let mut awaits_reason = true;
        loop {
            let progress = self.progress(operation).await?;
            if copies_log && let Err(error) = self.copy_log(operation).await {
                eprintln!("the server's log cannot be read: {error}");
                copies_log = !matches!(error, Error::Refused(_));
            }
            match progress {
                Progress::Running => sleep(POLL_PAUSE).await,
                Progress::Finished { has_rows } => return Ok(has_rows),
                Progress::Failed { reason: None } if awaits_reason => {
                    awaits_reason = false;
                    sleep(RETRY_PAUSE).await;
                }
                Progress::Failed { reason } => {
                    let reason = reason.unwrap_or_else(|| "the server gave no reason".into());
                    return Err(Error::Refused(reason));
                }
                Progress::Interrupted { how } => return Err(Error::Lost(how.into())),
            }
        }
    }

    /// An error here is never `Refused`: it says nothing of how the statement has fared.
    async fn progress(&mut self, operation: &Operation) -> Result<Progress> {
        let mut deadline = None;
        loop {
            let reason = match self.client.progress(operation).await {
                Ok(progress) => return Ok(progress),
                Err(error) => error.to_string(),
            };
            if reason.contains("Invalid OperationHandle") {
                return Err(Error::Lost("the server has restarted, or closed the session".into()));
            }
            if !self.client.is_usable() || deadline.is_some_and(|it| it <= Instant::now()) {
                return Err(Error::Lost(format!("the connection was lost: {reason}")));
            }
            if deadline.is_none() {
                eprintln!(
                    "cannot ask about the statement, and trying for {OUTAGE_LIMIT:?}: {reason}"
                );
                deadline = Some(Instant::now() + OUTAGE_LIMIT);
            }
            sleep(RETRY_PAUSE).await;
        }
    }

    async fn copy_log(&mut self, operation: &Operation) -> Result<()> {
        for _ in 0..LOG_PAGES_PER_POLL {
            let page = self.client.fetch(operation, Fetch::Log).await?;
            if page.len() == 0 {
                break;
            }
            page.rows().flatten().flatten().for_each(|line| eprintln!("{line}"));
        }
        Ok(())
    }

    /// Reads every row, since Hive computes a simple query only as it is read, and any row can fail.
    async fn read_result(&mut self, operation: &Operation) -> Result<Done> {
        let mut done = Done::default();
        loop {
            let page = self.client.fetch(operation, Fetch::Rows).await?;
            let Some(cells) = page.rows().next() else { return Ok(done) };
            if done.rows == 0 {
                let names = self.client.column_names(operation).await?.into_iter();
                // For `SELECT *`, Hive puts the table before each column's name.
                let short = |name: String| match name.split_once('.') {
                    Some((_, column)) if self.product.kind == Kind::Hive => column.to_owned(),
                    _ => name,
                };
                done.first_row = names.map(short).zip(cells).collect();
            }
            done.rows += page.len() as u64;
        }
    }
}

async fn identify(client: &mut Client<'_>, session: SessionHandle) -> Result<Product> {
    let name = client.info(session, Info::DbmsName).await?;
    Product::new(&name, &client.info(session, Info::DbmsVersion).await?)
}

/// A name in a statement of the plugin's own.
pub fn quoted(name: &str) -> String {
    format!("`{}`", name.replace('`', "``"))
}
