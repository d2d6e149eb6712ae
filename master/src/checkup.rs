//! Gathering the facts for `remora doctor`. `core::doctor` judges them.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use chrono::{DateTime, Utc};
use futures_util::future::{BoxFuture, join_all};
use futures_util::{FutureExt, StreamExt, stream};
use remora_core::alert;
use remora_core::doctor::{
    self, Checkup, DatabaseFault, Fencing, Finding, Ping, Skew, SshStage, Verdict,
};
use remora_core::id::{AttemptId, Key, WorkflowName};
use remora_core::secret::{self, Mask};
use remora_core::zone::Rules;
use remora_proto::{self as proto, checked};
use remora_store::{Result, SealedSecret, StoredConnection, StoredWorker, random};
use remora_supervisor::remote::{Action, Reply};
use tokio::time::{Instant, timeout, timeout_at};

use crate::links::Link;
use crate::{Master, ssh, wire};

/// Well within the time that a client waits.
const TIME_LIMIT: Duration = Duration::from_secs(60);
const CLOCK_TIMEOUT: Duration = Duration::from_secs(10);
const OBJECT_STORE_TIMEOUT: Duration = Duration::from_secs(15);
const ROUND_TRIPS: usize = 5;
const PINGS_PER_WORKER: usize = 16;
/// Half of the SSH calls, so that a real fence never waits for a checkup.
const HOSTS_AT_ONCE: usize = 16;

/// The last checkup, and when it ended.
pub type Latest = tokio::sync::Mutex<Option<(Instant, Checkup)>>;

/// A connection, ready to be sent to workers.
pub(crate) struct ConnectionCheck {
    name: String,
    connection: StoredConnection,
    /// With its secrets filled in.
    settings: String,
    mask: Mask,
}

impl ConnectionCheck {
    /// A worker gets a connection's secrets only if it may be given a task that has them.
    pub fn may_go_to(&self, link: &Link) -> bool {
        let StoredConnection { namespace, routes, .. } = &self.connection;
        link.offer.serves_namespace(namespace)
            && (routes.is_empty() || routes.iter().any(|route| link.offer.serves(route)))
    }
}

impl Master {
    /// A request that arrives during a checkup shares its result, which bounds the load on hosts.
    pub async fn checkup(&self) -> Result<Checkup> {
        let asked = Instant::now();
        let mut latest = self.latest_checkup.lock().await;
        if let Some((_, checkup)) = latest.as_ref().filter(|(ended, _)| *ended > asked) {
            return Ok(checkup.clone());
        }
        let checkup = self.examine().await?;
        *latest = Some((Instant::now(), checkup.clone()));
        Ok(checkup)
    }

    async fn examine(&self) -> Result<Checkup> {
        let deadline = Instant::now() + TIME_LIMIT;
        let (own_skew, round_trip) = self.read_database_clock().await?;
        let mut findings = self.store.monitoring().database_settings().await?.findings(round_trip);
        self.store.probe_disk().await;
        let mut faults = Vec::from_iter(self.store.fault().map(DatabaseFault::finding));
        faults.extend(doctor::other_primaries(&self.store.other_primaries().await));
        faults.extend(self.store.recovery().status().await?.finding());
        if !faults.is_empty() {
            findings.retain(|finding| finding.verdict != Verdict::Ok);
            findings.splice(..0, faults);
        }

        // Rules that were set a moment ago are no fault. A failure to load them shows below.
        _ = crate::follow_zone_rules(&self.store).await;
        let stored = self.store.zones().version().await?;
        findings.push(doctor::zone_rules(Rules::in_force().version(), stored.as_ref(), Utc::now()));

        let calendars = self.store.calendars().list(None).await?;
        findings.extend(calendars.iter().filter(|it| !it.used_by.is_empty()).map(|it| {
            doctor::calendar(&it.calendar, &it.namespace, &it.used_by, Utc::now().date_naive())
        }));

        findings.extend(crate::access_checkup::findings(&self.store).await?);

        let secrets = self.store.secrets().sealed().await?;
        let faults = secrets.iter().filter_map(|secret| self.secret_keys().open(secret).err());
        findings.extend(doctor::secrets(secrets.len(), &faults.collect::<Vec<_>>()));

        findings.extend(self.alert_findings().await?);

        let (workers, mut links) = (self.store.workers().live().await?, self.links.all());
        links.sort_by(|one, other| one.holder.name.cmp(&other.holder.name));
        let lost = self.store.workers().unfenced().await?;
        let mut connections = self.store.monitoring().connections_with_routes().await?;
        // Should time run out, those that no workflow uses are the ones left untried.
        connections.sort_by_key(|connection| connection.routes.is_empty());
        let (connection_checks, untried) = self.connection_checks(connections, secrets, &workers);

        let required = self.store.monitoring().requirements_with_features().await?;
        let offers: Vec<_> = workers.iter().map(|it| (it.name.as_str(), &it.offer)).collect();
        findings.extend(doctor::missing_features(&required, &offers));

        findings.extend(self.export_findings().await?);
        findings.push(own_skew.finding());
        findings.extend(join_all(links.iter().map(|link| clock(link, own_skew))).await);
        let hosts = lost.iter().map(|it| (it, false)).chain(workers.iter().map(|it| (it, true)));
        let fencings = hosts.map(|(it, is_live)| self.fencing(it, is_live, deadline).boxed());
        let (storage, fencings, pings) = tokio::join!(
            self.object_store_finding(),
            gather(fencings.collect(), HOSTS_AT_ONCE),
            join_all(links.iter().map(|link| pings(link, &connection_checks, deadline))),
        );
        findings.extend(storage);
        findings.extend([fencings, pings.concat(), untried].concat());
        Ok(Checkup {
            findings,
            workers: workers.into_iter().map(|worker| worker.name).collect(),
            linked: links.iter().map(|link| link.holder.name.clone()).collect(),
            key_fingerprint: self.secret_keys().fingerprint(),
        })
    }

    async fn object_store_finding(&self) -> Option<Finding> {
        self.store.has_object_storage().then_some(())?;
        let fault = match timeout(OBJECT_STORE_TIMEOUT, self.store.try_object_storage()).await {
            Ok(tried) => tried.err().map(|error| error.to_string()),
            Err(_) => Some("the object store does not answer".to_owned()),
        };
        Some(doctor::object_store(fault))
    }

    /// This host's skew, from the quickest of some round trips, and that trip.
    async fn read_database_clock(&self) -> Result<(Skew, Duration)> {
        let mut readings = Vec::new();
        for _ in 0..ROUND_TRIPS {
            let (began, asked) = (Instant::now(), Utc::now());
            let theirs = self.store.monitoring().database_clock().await?;
            readings.push((Skew::of(theirs, asked, Utc::now()).reversed(), began.elapsed()));
        }
        Ok(readings.into_iter().min_by_key(|(_, trip)| *trip).expect("there are some"))
    }

    /// The connections to try, and findings on those that cannot be.
    fn connection_checks(
        &self,
        connections: Vec<StoredConnection>,
        secrets: Vec<SealedSecret>,
        workers: &[StoredWorker],
    ) -> (Vec<ConnectionCheck>, Vec<Finding>) {
        let mut by_namespace = BTreeMap::<_, BTreeMap<_, _>>::new();
        for secret in secrets {
            let in_namespace = by_namespace.entry(secret.namespace.clone()).or_default();
            in_namespace.insert(secret.name.clone(), secret);
        }
        let (mut connection_checks, mut untried) = (Vec::new(), Vec::new());
        for connection in connections {
            let StoredConnection { namespace, name, r#type, bound, routes } = &connection;
            // Only masters use a connection that has just alerts, and workers may not reach it.
            if alert::CONNECTION_TYPES.contains(&&**r#type) && routes.is_empty() {
                continue;
            }
            // A connection's name is written like a workflow's.
            let name = WorkflowName::within(namespace, name).to_string();
            let mut note = |ping: Ping| untried.push(ping.finding(&name, !routes.is_empty()));
            let is_served = |route| workers.iter().any(|it| it.offer.serves(route));
            for route in routes.iter().filter(|&route| !is_served(route)) {
                note(Ping::Unserved(route.to_string()));
            }
            let has_secrets = !secret::names_in(&bound.connection.with).is_empty();
            let secrets = by_namespace.entry(namespace.clone()).or_default();
            match self.connection_check(&connection, secrets) {
                Err(fault) => note(fault),
                Ok(_) if routes.is_empty() && has_secrets => note(Ping::Withheld),
                Ok(check) => connection_checks.push(check),
            }
        }
        (connection_checks, untried)
    }

    /// Fills in a connection's variables and secrets.
    pub(crate) fn connection_check(
        &self,
        connection: &StoredConnection,
        secrets: &BTreeMap<String, SealedSecret>,
    ) -> std::result::Result<ConnectionCheck, Ping> {
        let StoredConnection { namespace, name, bound, .. } = connection;
        let settings = &bound.fill().map_err(Ping::Unfilled)?;
        let look_up = |name: &str| self.secret_keys().look_up(secrets, namespace, name);
        let values: Vec<_> = secret::names_in(settings).into_iter().flat_map(look_up).collect();
        Ok(ConnectionCheck {
            name: WorkflowName::within(namespace, name).to_string(),
            connection: connection.clone(),
            settings: secret::fill(settings, &look_up).map_err(Ping::Locked)?.to_string(),
            mask: Mask::new(&values),
        })
    }

    async fn fencing(
        &self,
        worker: &StoredWorker,
        is_live: bool,
        deadline: Instant,
    ) -> Option<Finding> {
        let trying = async {
            match is_live {
                true => self.try_fencing(worker).await,
                false => self.fence_nothing(worker).await.map_or_else(
                    |error| Fencing::Stranded(wire::storable(&error.to_string())),
                    |()| Fencing::Works,
                ),
            }
        };
        let fencing = before(deadline, trying).await.unwrap_or(Fencing::Untried);
        let (user, data_dir) =
            worker.ssh.as_ref().map(|ssh| (&*ssh.user, &*ssh.data_dir)).unwrap_or_default();
        let has_command = self.config.fence_command.is_some();
        Some(fencing.finding(user, &self.hosts.program, data_dir, has_command).about(&worker.name))
    }

    async fn try_fencing(&self, worker: &StoredWorker) -> Fencing {
        if let Err(error) = self.fence_nothing(worker).await {
            return error.into();
        }
        let probe = |program| {
            self.hosts.ask_program(program, worker.id, worker.ssh.clone(), Action::ProbeWorker)
        };
        // Only a forced command answers when it is asked for another program.
        let (reply, sound) = match probe("true".to_owned()).await {
            Err(ssh::Error::Failed { stage: SshStage::Command, .. }) => {
                (probe(self.hosts.program.clone()).await, Fencing::Unrestricted)
            }
            reply => (reply, Fencing::Works),
        };
        match reply {
            Ok(Reply::Worker { alive: true }) => sound,
            Ok(_) => Fencing::Unseen,
            Err(error) => error.into(),
        }
    }

    /// A real fence, since a key may be let in to probe and no more. It is of an attempt that no
    /// run has, and the worker clears its tombstone away.
    async fn fence_nothing(&self, worker: &StoredWorker) -> std::result::Result<(), ssh::Error> {
        let folder = AttemptId { run: 0, key: Key(random()) }.to_string();
        let fence = Action::Fence { folder, log_from: 0 };
        match self.hosts.ask(worker.id, worker.ssh.clone(), fence).await? {
            Reply::Refused { reason } => Err(ssh::Error::Failed {
                address: worker.name.clone(),
                stage: SshStage::Command,
                reason,
            }),
            _ => Ok(()),
        }
    }
}

impl From<ssh::Error> for Fencing {
    fn from(error: ssh::Error) -> Self {
        match error {
            ssh::Error::NoAddress => Self::NoAddress,
            ssh::Error::NoKey => Self::NoKey,
            ssh::Error::Failed { stage, .. } => {
                Self::Failed { stage, reason: wire::storable(&error.to_string()) }
            }
        }
    }
}

/// Once the deadline has passed, the work is not even begun.
async fn before<T>(deadline: Instant, work: impl Future<Output = T>) -> Option<T> {
    (Instant::now() < deadline).then_some(timeout_at(deadline, work))?.await.ok()
}

/// Runs `at_once` checks at a time. One that hangs holds up no other.
async fn gather(checks: Vec<BoxFuture<'_, Option<Finding>>>, at_once: usize) -> Vec<Finding> {
    let findings: Vec<_> = stream::iter(checks).buffer_unordered(at_once).collect().await;
    let mut findings: Vec<_> = findings.into_iter().flatten().collect();
    findings.sort_by_cached_key(|it| (it.worker.clone(), it.message.clone()));
    findings
}

async fn clock(link: &Arc<Link>, own_skew: Skew) -> Finding {
    let asked = Utc::now();
    let answer = timeout(CLOCK_TIMEOUT, link.check(None)).await.ok().flatten();
    let theirs = answer.and_then(|answer| DateTime::from_timestamp_millis(answer.clock_ms));
    let skew = theirs.map(|theirs| Skew::of(theirs, asked, Utc::now()) + own_skew);
    skew.map_or_else(Skew::unknown, Skew::finding).about(&link.holder.name)
}

async fn pings(
    link: &Arc<Link>,
    connection_checks: &[ConnectionCheck],
    deadline: Instant,
) -> Vec<Finding> {
    let concerns = |check: &&ConnectionCheck| check.may_go_to(link);
    let pings =
        connection_checks.iter().filter(concerns).map(|check| ping(link, check, deadline).boxed());
    gather(pings.collect(), PINGS_PER_WORKER).await
}

pub(crate) async fn ping(
    link: &Link,
    check: &ConnectionCheck,
    deadline: Instant,
) -> Option<Finding> {
    let ConnectionCheck { name, connection, settings, mask } = check;
    let sent = proto::Connection { r#type: connection.r#type.clone(), settings: settings.clone() };
    let answer = before(deadline, link.check(Some(sent))).await.flatten();
    let shown = |reason: String| wire::storable(&mask.message(&reason));
    let ping = match answer.and_then(|answer| answer.ping) {
        Some(checked::Ping::Answered(_)) => Ping::Answered,
        Some(checked::Ping::Unreachable(reason)) => Ping::Unreachable(shown(reason)),
        Some(checked::Ping::Rejected(reason)) => Ping::Rejected(shown(reason)),
        Some(checked::Ping::Unsupported(_)) => Ping::Unsupported,
        Some(checked::Ping::NoPlugin(_)) => return None,
        None => Ping::Untried,
    };
    Some(ping.finding(name, !connection.routes.is_empty()).about(&link.holder.name))
}
