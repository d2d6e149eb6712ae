//! `remora connection`, `pool` and `calendar`, and what `var` and `secret` have in common with them.

use std::io::{self, Read};
use std::path::Path;

use remora_api_types::*;
use remora_core::doctor::Verdict;
use remora_core::workflow::{Pool, check_name};

use crate::cli::{self, CalendarAction, ConnectionAction, Named, PoolAction, ReadAction};
use crate::client::Client;
use crate::failure::{Failure, Result, cannot_at};
use crate::show::resources::{REVISION_LINE, describe, table};
use crate::show::{self, printable};

pub async fn connection(args: cli::Resources<ConnectionAction>) -> Result<()> {
    let (action, of_kind) = OfKind::new(ResourceKind::Connection, args)?;
    match action {
        ConnectionAction::Read(action) => of_kind.read(action).await,
        ConnectionAction::Set(document) => of_kind.set_document(document).await,
        ConnectionAction::Test(test) => of_kind.test_from_workers(test).await,
        ConnectionAction::Delete(named) => of_kind.delete(named, false).await,
    }
}

pub async fn pool(args: cli::Resources<PoolAction>) -> Result<()> {
    let (action, of_kind) = OfKind::new(ResourceKind::Pool, args)?;
    match action {
        PoolAction::Read(action) => of_kind.read(action).await,
        PoolAction::Set { named, slots } => {
            let name = of_kind.locate(&named.name)?.1.to_owned();
            of_kind.set(named, Pool { name, slots }.document()).await
        }
        PoolAction::Test { name } => of_kind.test(&name, ResourceTest::default()).await,
        PoolAction::Delete(named) => of_kind.delete(named, false).await,
    }
}

pub async fn calendar(args: cli::Resources<CalendarAction>) -> Result<()> {
    let (action, of_kind) = OfKind::new(ResourceKind::Calendar, args)?;
    match action {
        CalendarAction::Read(action) => of_kind.read(action).await,
        CalendarAction::Set(document) => of_kind.set_document(document).await,
        CalendarAction::Test { name, date } => {
            of_kind.test(&name, ResourceTest { date, worker: None }).await
        }
        CalendarAction::Delete(named) => of_kind.delete(named, false).await,
    }
}

/// The commands for one kind of resource.
pub struct OfKind {
    kind: ResourceKind,
    client: Client,
    namespace: Option<String>,
    as_json: bool,
}

impl OfKind {
    pub fn new<Action: clap::Subcommand>(
        kind: ResourceKind,
        cli::Resources { action, namespace, common }: cli::Resources<Action>,
    ) -> Result<(Action, Self)> {
        let client = Client::to(&common.target)?;
        Ok((action, Self { kind, client, namespace, as_json: common.json }))
    }

    /// Reads `NAME`, or `NAMESPACE/NAME` as messages write it.
    pub fn locate<'a>(&self, text: &'a str) -> Result<(InNamespace, &'a str)> {
        let (namespace, name) = match (text.split_once('/'), &self.namespace) {
            (Some((namespace, name)), None) => (Some(namespace.to_owned()), name),
            _ => (self.namespace.clone(), text),
        };
        check_name(name).map_err(Failure::Refused)?;
        Ok((InNamespace { namespace }, name))
    }

    pub async fn read(&self, action: ReadAction) -> Result<()> {
        match action {
            ReadAction::List => {
                let query =
                    ResourceQuery { namespace: self.namespace.clone(), ..Default::default() };
                let all =
                    self.client.list(operations::list_resources(self.kind, &query), None).await?;
                show::data(self.as_json, &all, |all| table(self.kind, all));
            }
            ReadAction::Show { name } => {
                let (within, name) = self.locate(&name)?;
                let found =
                    self.client.send(operations::get_resource(self.kind, name, &within)).await?;
                show::data(self.as_json, &found, describe);
            }
        }
        Ok(())
    }

    /// For what is one value. Whoever types it means it, unless they name a revision.
    pub async fn set(&self, Named { name, if_revision }: Named, text: String) -> Result<()> {
        self.change(&name, ResourceChange { text, revision: if_revision, overwrite: true }).await
    }

    async fn set_document(&self, document: cli::SetDocument) -> Result<()> {
        let cli::SetDocument { name, file, overwrite } = document;
        let text = read_file(&file).map_err(cannot_at("read", &file))?;
        let mut lines = text.trim_start_matches('\u{feff}').lines();
        let revision = lines.find_map(|line| line.strip_prefix(REVISION_LINE));
        let revision = revision.filter(|_| !overwrite).map(|it| it.trim().to_owned());
        match self.change(&name, ResourceChange { text, revision, overwrite }).await {
            Err(Failure::Refused(reason)) if reason.ends_with("look again") => {
                let kind = self.kind;
                refuse!("{reason} with `remora {kind} show {name}`, or use --overwrite")
            }
            other => other,
        }
    }

    async fn change(&self, name: &str, change: ResourceChange) -> Result<()> {
        let (within, name) = self.locate(name)?;
        let request = operations::set_resource(self.kind, name, &within, &change);
        let applied = self.client.send(request).await?;
        match self.kind {
            _ if self.as_json => show::json(&applied),
            ResourceKind::Variable | ResourceKind::Secret => self.say(name, &within, "set"),
            _ => show::line(super::apply::describe(&applied)),
        }
        for warning in applied.iter().filter_map(|it| it.warning.as_ref()) {
            show::aside(format!("warning: {warning}"));
        }
        Ok(())
    }

    pub async fn delete(&self, Named { name, if_revision }: Named, force: bool) -> Result<()> {
        let (within, name) = self.locate(&name)?;
        let namespace = within.namespace.clone();
        let query = DeleteResourceQuery { namespace, revision: if_revision, force };
        self.client.send(operations::delete_resource(self.kind, name, &query)).await?;
        self.say(name, &within, "deleted");
        Ok(())
    }

    fn say(&self, name: &str, InNamespace { namespace }: &InNamespace, done: &str) {
        let within = namespace.as_ref().map(|it| format!(" in the namespace {it}"));
        show::aside(format!("{} {name} is {done}{}", self.kind, within.unwrap_or_default()));
    }

    pub async fn test_from_workers(&self, test: cli::TestFromWorkers) -> Result<()> {
        self.test(&test.name, ResourceTest { worker: test.worker, date: None }).await
    }

    async fn test(&self, name: &str, test: ResourceTest) -> Result<()> {
        let (within, name) = self.locate(name)?;
        let request = operations::test_resource(self.kind, name, &within, &test);
        let Tested { findings } = self.client.send(request).await?;
        show::data(self.as_json, &findings, |findings| {
            let lines = remora_core::doctor::fold(findings).into_iter().map(|(found, workers)| {
                let subject = if workers.is_empty() { workers } else { workers + ": " };
                let remedy =
                    found.remedy.map(|it| format!("\n{:9}To fix it, {}.", "", printable(&it)));
                let text = printable(&format!("{subject}{}", found.message));
                format!(
                    "{:<9}{text}{}",
                    remora_core::word(&found.verdict),
                    remedy.unwrap_or_default()
                )
            });
            show::join(lines, "\n")
        });
        let has_failed = findings.iter().any(|it| it.verdict == Verdict::Failed);
        if has_failed { Err(Failure::DidNotSucceed) } else { Ok(()) }
    }
}

/// Reads well past what a master takes, so that a document that is cut off here is refused.
fn read_file(path: &Path) -> io::Result<String> {
    let limit = BODY_LIMIT_BYTES as u64 / 2;
    match path == Path::new("-") {
        true => io::read_to_string(io::stdin().take(limit)),
        false => io::read_to_string(std::fs::File::open(path)?.take(limit)),
    }
}
