//! Applying workflows, connections and pools: all, or nothing.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use remora_api_types::{Applied, Change, ChangedFile, File, WorkflowState};
use remora_core::access::Caller;
use remora_core::alert::Routes;
use remora_core::calendar::Calendar;
use remora_core::id::WorkflowName;
use remora_core::schedule::SkipReason;
use remora_core::secret::{names_for, names_in};
use remora_core::variable::Variables;
use remora_core::word;
use remora_core::workflow::{Connection, Control, PluginRules, Pool, Workflow, closest};
use serde_json::{Value, json};
use similar::TextDiff;
use sqlx::PgConnection;
use sqlx::types::Json;

use crate::audit::Subject;
use crate::subjects::WorkflowStore;
use crate::workflows::{self, Current};
use crate::{Error, Origin, Result, secrets, texts, ticks, variables, zones};

const DIFF_TIMEOUT: Duration = Duration::from_millis(500);

pub struct Apply<'a> {
    pub namespace: &'a str,
    pub connections: Vec<&'a Connection>,
    pub pools: Vec<&'a Pool>,
    pub calendars: Vec<&'a Calendar>,
    pub alert_routes: Vec<&'a Routes>,
    pub variables: Variables,
    /// What connections are checked by, once their variables are filled in.
    pub rules: &'a dyn PluginRules,
    pub drafts: Vec<Draft<'a>>,
    /// Archive the namespace's other workflows.
    pub prune: bool,
    /// Do it all, and then roll it back.
    pub dry_run: bool,
    pub by: &'a str,
    /// Refusals name only what they may see.
    pub caller: &'a Caller,
}

/// A workflow to apply. Its files are stored already.
#[derive(Clone)]
pub struct Draft<'a> {
    pub workflow: &'a Workflow,
    pub files: Vec<File>,
    /// Its document, and the files that it includes.
    pub source: String,
    pub origin: Origin<'a>,
}

impl WorkflowStore<'_> {
    /// Each connection's type, by name.
    pub async fn connection_types(self, namespace: &str) -> Result<BTreeMap<String, String>> {
        let types = sql!("select name, type from connections where namespace = $namespace");
        Ok(types.all(&self.pool()).await?.into_iter().collect())
    }

    /// The names of the `smtp` connections that have no `to`.
    pub async fn connections_without_recipients(self, namespace: &str) -> Result<Vec<String>> {
        let names = scalar!(
            "select name from connections
             where namespace = $namespace and type = 'smtp' and settings -> 'to' is null"
        );
        names.all(&self.pool()).await
    }

    pub async fn apply(self, apply: &Apply<'_>) -> Result<Vec<Applied>> {
        let mut tx = self.pool().begin().await?;
        workflows::lock_namespace(&mut tx, apply.namespace).await?;
        let mut applied = apply.set_variables(&mut tx).await?;
        for connection in &apply.connections {
            applied.push(apply.connection(&mut tx, connection).await?);
        }
        if !applied.is_empty() {
            variables::check_namespace(&mut tx, apply.namespace, apply.rules).await?;
        }
        for pool in &apply.pools {
            applied.push(apply.pool(&mut tx, pool).await?);
        }
        for routes in &apply.alert_routes {
            applied.push(apply.alert_routes(&mut tx, routes).await?);
        }
        for calendar in &apply.calendars {
            applied.push(apply.calendar(&mut tx, calendar).await?);
        }
        apply.take_over(&mut tx, &mut applied).await?;
        apply.check_nothing_was_deleted(&mut tx).await?;
        for draft in &apply.drafts {
            let workflow = apply.with_calendar(&mut tx, draft.workflow).await?;
            let draft = Draft { workflow: &workflow, ..draft.clone() };
            let outcome = apply.workflow(&mut tx, &draft).await?;
            if outcome.change == Change::Updated {
                crate::sharing::check_still_shared(
                    &mut tx,
                    apply.namespace,
                    draft.workflow,
                    apply.caller,
                )
                .await?;
            }
            applied.push(outcome);
        }
        for draft in &apply.drafts {
            apply.link(&mut tx, draft).await?;
        }
        if apply.prune {
            applied.extend(apply.archive_others(&mut tx).await?);
        }
        applied.extend(apply.follow_calendars(&mut tx).await?);
        for draft in &apply.drafts {
            apply.check_awaited_tasks(&mut tx, draft.workflow).await?;
        }
        if apply.dry_run {
            tx.rollback().await?
        } else {
            tx.commit().await?
        }
        Ok(applied)
    }
}

impl Apply<'_> {
    pub(crate) fn applied(&self, kind: &str, name: &str, change: Change) -> Applied {
        let name = WorkflowName::within(self.namespace, name).to_string();
        Applied { kind: kind.to_owned(), name, change, ..Applied::default() }
    }

    pub(crate) async fn connection(
        &self,
        tx: &mut PgConnection,
        connection: &Connection,
    ) -> Result<Applied> {
        let Connection { name, r#type, with, templates } = connection;
        let uses = templates.as_ref().map(|templates| &templates.vars);
        let statement = sql!(
            "with upsert as (
                insert into connections as old (namespace, name, type, settings, templates, var_names, set_by)
                values ($self.namespace, $name, $kind, $with, $templates, $var_names, $self.by)
                on conflict (namespace, name) do update set type = $kind, settings = $with, templates = $templates, var_names = $var_names,
                    set_by = $self.by, set_at = now()
                where (old.type, old.settings, old.templates) is distinct from ($kind, $with, $templates)
             )
             select type, settings from connections where namespace = $self.namespace and name = $name",
            kind = r#type,
            templates = templates.as_ref().map(Json),
            var_names = texts(uses.iter().flat_map(|uses| &uses.names))
        );
        let old: Option<(String, Value)> = statement.first(&mut *tx).await?;
        // Names alone, since a value may be a password.
        let diff = old.map(|(old_type, old)| {
            let keys =
                [&old, with].into_iter().filter_map(Value::as_object).flat_map(|it| it.keys());
            let keys: BTreeSet<_> = keys.filter(|key| old[key] != with[key]).collect();
            let r#type = (old_type != *r#type).then(|| "~ type\n".to_owned());
            r#type.into_iter().chain(keys.iter().map(|key| format!("~ with.{key}\n"))).collect()
        });
        let missing_secrets = secrets::missing(tx, self.namespace, names_in(with)).await?;
        let missing_variables = variables::missing(tx, self.namespace, uses).await?;
        let compared = self.compared(tx, "connection", name, diff).await?;
        Ok(Applied { missing_secrets, missing_variables, ..compared })
    }

    pub(crate) async fn pool(
        &self,
        tx: &mut PgConnection,
        Pool { name, slots }: &Pool,
    ) -> Result<Applied> {
        let statement = scalar!(
            "with upsert as (
                insert into pools as old (namespace, name, slots, set_by) values ($self.namespace, $name, $slots, $self.by)
                on conflict (namespace, name) do update set slots = $slots, is_deleted = false, set_by = $self.by, set_at = now()
                where old.slots <> $slots or old.is_deleted
             )
             select slots from pools where namespace = $self.namespace and name = $name and not is_deleted",
            slots = slots.cast_signed()
        );
        let old: Option<i32> = statement.first(&mut *tx).await?;
        let diff = old.map(|old| match old == slots.cast_signed() {
            true => String::new(),
            false => format!("-slots: {old}\n+slots: {slots}\n"),
        });
        self.compared(tx, "pool", name, diff).await
    }

    /// Audits a change to a document other than a workflow. `diff` is `None` for a new one, and empty for an
    /// unchanged one.
    pub(crate) async fn compared(
        &self,
        tx: &mut PgConnection,
        kind: &str,
        name: &str,
        diff: Option<String>,
    ) -> Result<Applied> {
        let change = match diff.as_deref() {
            None => Change::Created,
            Some("") => return Ok(self.applied(kind, name, Change::Unchanged)),
            Some(_) => Change::Updated,
        };
        let message = format!("{} the {kind} {name}", word(&change));
        Subject::Namespace(self.namespace).audit(tx, self.by, &message).await?;
        Ok(Applied { diff: diff.filter(|_| self.dry_run), ..self.applied(kind, name, change) })
    }

    async fn workflow(&self, tx: &mut PgConnection, draft: &Draft<'_>) -> Result<Applied> {
        self.check_edit(tx, draft).await?;
        let workflow = draft.workflow;
        let used = workflow.tasks().flat_map(|(_, task)| names_for(task, None));
        let of_webhook = workflow.webhook.iter().map(|webhook| webhook.secret.as_str()).collect();
        let mut applied = Applied {
            renamed_from: self.rename(tx, workflow).await?,
            has_schedule: workflow.schedule.is_some(),
            missing_secrets: secrets::missing(tx, self.namespace, used.collect()).await?,
            missing_webhook_secret: secrets::missing(tx, self.namespace, of_webhook).await?.pop(),
            missing_variables: variables::missing(tx, self.namespace, Some(&workflow.vars)).await?,
            ..self.applied("workflow", &workflow.name, Change::Unchanged)
        };
        let mut current = workflows::lock(tx, self.namespace, &workflow.name).await?;
        if let (None, Some(old)) = (&current, &workflow.renamed_from) {
            refuse_mistyped(&workflow.name, old, &self.others(tx).await?)?;
            applied.unknown_old_name = Some(old.clone());
        }
        if let Some(current) = current.as_mut().filter(|it| it.state == WorkflowState::Archived) {
            let state =
                if current.was_disabled { WorkflowState::Disabled } else { WorkflowState::Enabled };
            current.next_tick = workflows::set_state(tx, current, state, self.by).await?;
            (current.state, applied.change) = (state, Change::Restored);
        }
        self.store_version(tx, draft, current.as_ref(), &mut applied).await?;
        self.record_origin(tx, draft, &mut applied).await?;
        applied.is_disabled =
            current.as_ref().is_some_and(|it| it.state == WorkflowState::Disabled);
        if current.is_none() && workflow.starts_disabled {
            // Not through `workflows::lock`, which would first run the ticks since a past `start`.
            let disable = scalar!(
                "update workflows set state = 'disabled'
                 where namespace = $self.namespace and name = $workflow.name returning id"
            );
            let id: i64 = disable.one(&mut *tx).await?;
            Subject::Workflow(id).audit(tx, self.by, "disabled it").await?;
            applied.is_disabled = true;
        }
        applied.warning = workflow.calendar.as_ref().and_then(crate::calendars::warning);
        self.promise_next_tick(tx, workflow, &mut applied).await?;
        Ok(applied)
    }

    /// Replaces the cursor in `applied.next_tick` by the first tick that will get a run.
    pub(crate) async fn promise_next_tick(
        &self,
        tx: &mut PgConnection,
        workflow: &Workflow,
        applied: &mut Applied,
    ) -> Result<()> {
        let cursor = applied.next_tick.take().filter(|_| !applied.is_disabled);
        if let Some((schedule, cursor)) = workflow.schedule.as_ref().zip(cursor) {
            let next_ticks =
                ticks::next_ticks(tx, self.namespace, &workflow.name, schedule, cursor).await?;
            (applied.next_tick, applied.forgotten_until) =
                (next_ticks.next_tick, next_ticks.forgotten_until);
        }
        Ok(())
    }

    /// Adds a version, unless the current one is the same.
    pub(crate) async fn store_version(
        &self,
        tx: &mut PgConnection,
        draft: &Draft<'_>,
        current: Option<&Current>,
        applied: &mut Applied,
    ) -> Result<()> {
        let Draft { workflow, files, source, .. } = draft;
        let definition = serde_json::to_string(workflow)?;
        let digest = crate::versions::digest(&definition, files)?;
        if let Some(current) =
            current.filter(|it| it.digest == digest && !draft.has_text_to_keep(&it.source))
        {
            (applied.version, applied.next_tick) = (Some(current.version), current.next_tick);
            return Ok(());
        }
        let now = scalar!("select now()").one(&mut *tx).await?;
        let mut stored = current.and_then(|it| it.schedule.clone());
        if let (Some(current), Some(old), Some(new)) = (current, &mut stored, &workflow.schedule)
            && old.start != new.start
            && zones::changed_since_apply(tx, current.id).await?
        {
            *old = old.with_realigned_start(new);
        }
        let previous = stored.as_ref().zip(current.map(|it| it.next_tick));
        let next_tick =
            workflow.schedule.as_ref().and_then(|schedule| schedule.cursor(previous, now));
        let dropped = previous.and_then(|(old, cursor)| {
            old.dropped(cursor?, workflow.schedule.as_ref().zip(next_tick), now)
        });
        if let Some((current, mut ticks)) = current.zip(dropped) {
            match current.state {
                WorkflowState::Disabled => ticks.reason = SkipReason::Disabled,
                _ => applied.dropped_ticks = ticks.count,
            }
            ticks::record(tx, current.id, ticks).await?;
        }
        let version = current.map_or(1, |current| current.version + 1);
        let row = json!({
            "version": version,
            "digest": digest,
            "files": files,
            "description": workflow.description,
            "schedule": workflow.schedule,
            "calendar": workflow.calendar.as_ref().map(|calendar| &calendar.name),
            "run_days": workflow.run_days(),
            "params": workflow.params,
            "has_webhook": workflow.webhook.is_some(),
            "var_names": workflow.vars.names,
            "connection_names": workflow.connection_names(),
            "deadline_ms": workflow.deadline.map(|deadline| deadline.as_millis() as i64),
            "alerts": workflow.alerts,
            "applied_by": self.by,
        });
        let statement = scalar!(
            "{add_version.sql}",
            name = draft.row_name(self.namespace),
            new_version = row,
            max_active_runs = workflow.max_active_runs.map(u32::cast_signed)
        );
        // The statement has its own copy, which can be tens of MiB.
        drop(definition);
        let id = statement.one(&mut *tx).await?;
        (applied.version, applied.next_tick) = (Some(version), next_tick);
        if let Some(current) = current.filter(|_| self.dry_run) {
            applied.diff = Some(diff(current, draft));
            applied.changed_files = changed_files(&current.files, files);
        }
        if applied.change == Change::Unchanged {
            applied.change = if current.is_some() { Change::Updated } else { Change::Created };
        }
        Subject::Workflow(id).audit(tx, self.by, &format!("applied version {version}")).await
    }

    /// Gives the old workflow's row the new name, so that its history and its cursor go along.
    async fn rename(&self, tx: &mut PgConnection, workflow: &Workflow) -> Result<Option<String>> {
        let (Some(old), new) = (&workflow.renamed_from, &workflow.name) else { return Ok(None) };
        let Some(current) = workflows::lock(tx, self.namespace, old).await? else {
            return Ok(None);
        };
        if workflows::lock(tx, self.namespace, new).await?.is_some() {
            let refusal = format!(
                "`renamed_from` cannot give {old} the name {new}, since that is taken: \
                 choose another name, or remove the key"
            );
            let is_gone = current.state == WorkflowState::Archived;
            return if is_gone { Ok(None) } else { Err(Error::Refused(refusal)) };
        }
        let update = sql!("update workflows set name = $new where id = $current.id");
        update.execute(&mut *tx).await?;
        crate::former_names::record(tx, self.namespace, old, current.id).await?;
        Subject::Workflow(current.id).audit(tx, self.by, &format!("renamed it from {old}")).await?;
        Ok(Some(old.clone()))
    }

    /// Resolves the names of other workflows to IDs, so that a later rename breaks no link.
    pub(crate) async fn link(&self, tx: &mut PgConnection, draft: &Draft<'_>) -> Result<()> {
        let (workflow, mut links) = (draft.workflow, Vec::new());
        for link in workflow.links() {
            let target_task = match workflow.task(link.task).and_then(|it| it.control.as_deref()) {
                Some(Control::WaitFor { task, .. }) => task.as_deref(),
                _ => None,
            };
            let target = WorkflowName::within(self.namespace, link.name);
            links.push(json!({
                "task": link.task, "name": link.name, "kind": word(&link.kind),
                "target_namespace": target.namespace, "target_name": target.name, "target_task": target_task,
            }));
        }
        if links.is_empty() {
            return Ok(());
        }
        let name = draft.row_name(self.namespace);
        let linked = sql!("{add_links.sql}", links = Json(&links)).count(tx).await?;
        if linked < links.len() as u64 {
            let name = &workflow.name;
            return Err(Error::Refused(format!(
                "a workflow that {name} names has just been archived or renamed"
            )));
        }
        Ok(())
    }

    /// Refuses to drop a task that another workflow waits for.
    async fn check_awaited_tasks(&self, tx: &mut PgConnection, workflow: &Workflow) -> Result<()> {
        let select = sql!(
            "select l.target_task, w.namespace, w.name
             from workflows target join links l on l.target_id = target.id
                join workflows w on w.id = l.workflow_id and w.version = l.version
             where target.namespace = $self.namespace and target.name = $workflow.name and l.target_task is not null
                and w.state <> 'archived'"
        );
        let awaited: Vec<(String, String, String)> = select.all(tx).await?;
        let dropped = awaited.into_iter().find(|(task, ..)| workflow.task(task).is_none());
        let Some((task, namespace, name)) = dropped else { return Ok(()) };
        let user =
            crate::sharing::dependent_as_seen_by(self.caller, &WorkflowName { namespace, name });
        let own = &workflow.name;
        Err(Error::Refused(format!(
            "{own} must keep its task {task}: {user} names it in `wait_for`"
        )))
    }

    /// The namespace's workflows that are not in this apply.
    async fn others(&self, tx: &mut PgConnection) -> Result<Vec<String>> {
        let select = scalar!(
            "select name from workflows where namespace = $self.namespace and name <> all($applied) and state <> 'archived'
             order by name",
            applied = texts(self.drafts.iter().map(|draft| &draft.workflow.name))
        );
        select.all(&mut *tx).await
    }

    async fn archive_others(&self, tx: &mut PgConnection) -> Result<Vec<Applied>> {
        let others = self.others(tx).await?;
        let mut ids = Vec::new();
        for name in &others {
            if let Some(current) = workflows::lock(tx, self.namespace, name).await? {
                workflows::set_state(tx, &current, WorkflowState::Archived, self.by).await?;
                ids.push(current.id);
            }
        }
        workflows::check_nothing_needs_archived(tx, &ids, self.caller).await?;
        Ok(others.iter().map(|name| self.applied("workflow", name, Change::Archived)).collect())
    }
}

/// A file may keep its `renamed_from` for ever, and must still apply to a new cluster. So an
/// unknown old name is refused only if one of the `others` has a name like it.
fn refuse_mistyped(name: &str, old: &str, others: &[String]) -> Result<()> {
    let Some(meant) = closest(old, others.iter().map(String::as_str)) else { return Ok(()) };
    Err(Error::Refused(format!(
        "{name} has `renamed_from: {old}`, but there is no such workflow: did you mean {meant}? \
         To start without its history, remove the key"
    )))
}

/// A unified diff of the source.
fn diff(old: &Current, new: &Draft) -> String {
    let lines =
        |text: &str| text.trim_start_matches('\u{feff}').trim_end().replace("\r\n", "\n") + "\n";
    let (old_text, new_text) = (lines(&old.source), lines(&new.source));
    let source = TextDiff::configure().timeout(DIFF_TIMEOUT).diff_lines(&old_text, &new_text);
    source.unified_diff().to_string()
}

fn changed_files(old: &[File], new: &[File]) -> Vec<ChangedFile> {
    let [old, new] = [old, new]
        .map(|files| files.iter().map(|file| (&file.path, file)).collect::<BTreeMap<_, _>>());
    let paths: BTreeSet<_> = old.keys().chain(new.keys()).copied().collect();
    let changed = paths.into_iter().filter(|path| old.get(path) != new.get(path));
    let change = |path: &String| ChangedFile {
        path: path.clone(),
        old: old.get(path).copied().cloned(),
        new: new.get(path).copied().cloned(),
    };
    changed.map(change).collect()
}
