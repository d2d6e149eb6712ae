//! The store's queries, grouped by subject: `store.runs().summary(id)`.

use crate::Store;

macro_rules! subjects {
    ($(#[$doc:meta] $method:ident: $subject:ident,)*) => {$(
        #[$doc]
        #[derive(Clone, Copy)]
        pub struct $subject<'a> {
            pub(crate) store: &'a Store,
        }

        impl $subject<'_> {
            pub(crate) fn pool(self) -> sqlx::PgPool {
                self.store.pool()
            }
        }

        impl Store {
            #[$doc]
            pub fn $method(&self) -> $subject<'_> {
                $subject { store: self }
            }
        }
    )*};
}

subjects! {
    /// Alerts that are due, sent or given up.
    alerts: AlertStore,
    /// The files that attempts have published.
    artifacts: ArtifactStore,
    /// The audit log.
    audit: AuditStore,
    /// Backfills and their progress.
    backfills: BackfillStore,
    /// Which days are worked.
    calendars: CalendarStore,
    /// The rebuilds of stale runs.
    cascades: CascadeStore,
    /// Runs whose commits keep failing.
    commit_failures: CommitFailureStore,
    /// The spans and the lineage events that wait to be sent.
    exports: ExportStore,
    /// The fence command's turns and results.
    fencing: FencingStore,
    /// The contents of the files that workflows ship.
    files: FileStore,
    /// The roles of people and groups.
    grants: GrantStore,
    /// Attempts' logs.
    logs: LogStore,
    /// What the overview, the metrics and `remora doctor` show.
    monitoring: MonitoringStore,
    /// The people who have signed in through a provider.
    people: PeopleStore,
    /// Slowing down whoever guesses a password.
    password_tries: PasswordTryStore,
    /// The schemas of workers' plugins.
    plugins: PluginStore,
    /// Pools and their slots.
    pools: PoolStore,
    /// What it takes to ask a provider about a person again.
    provider_sessions: ProviderSessionStore,
    /// Recovery from a failover or a restore that has lost commits.
    recovery: RecoveryStore,
    /// Idempotency keys and their replies.
    requests: RequestStore,
    /// Connections, variables, secrets, pools and calendars, one at a time.
    resources: ResourceStore,
    /// Making and reading runs. A [`Batch`](crate::Batch) changes them.
    runs: RunStore,
    /// Sealed secrets.
    secrets: SecretStore,
    /// What browsers and command lines hold in place of a token.
    sign_ins: SignInStore,
    /// Which runs were built on something that has changed since.
    staleness: StalenessStore,
    /// Firing schedules, and the history of their ticks.
    ticks: TickStore,
    /// The tokens of people and workers.
    tokens: TokenStore,
    /// `wait_for` and `after`.
    upstream: UpstreamStore,
    /// The variables of namespaces.
    variables: VariableStore,
    /// Workflows' definitions.
    versions: VersionStore,
    /// Deliveries to webhooks.
    webhooks: WebhookStore,
    /// Registrations, leases and departures.
    workers: WorkerStore,
    /// Applying, listing, enabling and archiving workflows.
    workflows: WorkflowStore,
    /// The time zone rules that all masters share.
    zones: ZoneStore,
}
