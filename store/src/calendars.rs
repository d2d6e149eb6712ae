//! Calendars, and the versions of the workflows that hold a copy of one.

use std::borrow::Cow;

use chrono::NaiveDate;
use remora_api_types::{Applied, CalendarSummary, Change};
use remora_core::Timestamp;
use remora_core::alert::{self, Subscription};
use remora_core::calendar::Calendar;
use remora_core::schedule::{SkipReason, start_of_day};
use remora_core::text::Text;
use remora_core::workflow::Workflow;
use remora_core::{count, text, word};
use sqlx::PgConnection;
use sqlx::types::Json;

use crate::subjects::CalendarStore;
use crate::{Apply, Draft, Error, Result, alerts, texts, workflows};

impl CalendarStore<'_> {
    /// In order of name.
    pub async fn list(self, namespaces: Option<&[String]>) -> Result<Vec<CalendarSummary>> {
        let select = rows!(
            "select c.namespace, c.days as calendar, c.applied_by, c.applied_at, array(
                select w.name from workflows w join versions v on v.workflow_id = w.id and v.version = w.version
                where w.namespace = c.namespace and v.calendar = c.name and w.state = 'enabled' order by w.name
             ) as used_by
             from calendars c where $namespaces::text[] is null or c.namespace = any($namespaces) order by c.namespace, c.name"
        );
        let mut calendars: Vec<CalendarSummary> = select.all(&self.pool()).await?;
        calendars.iter_mut().for_each(|it| it.warning = warning(&it.calendar));
        Ok(calendars)
    }
}

fn today() -> NaiveDate {
    chrono::Utc::now().date_naive()
}

pub(crate) fn warning(calendar: &Calendar) -> Option<String> {
    calendar.notice(today()).map(|notice| format!("{}; {}", notice.message, notice.remedy))
}

pub(crate) async fn get(
    tx: &mut PgConnection,
    namespace: &str,
    name: &str,
) -> Result<Option<Calendar>> {
    let select =
        scalar!("select days from calendars where namespace = $namespace and name = $name");
    Ok(select.first(tx).await?.map(|Json(calendar)| calendar))
}

/// These run under the namespace's lock, so no calendar changes meanwhile.
impl Apply<'_> {
    pub(crate) async fn calendar(&self, tx: &mut PgConnection, new: &Calendar) -> Result<Applied> {
        let (name, old) = (&new.name, get(tx, self.namespace, &new.name).await?);
        if let Some(Err(refusal)) = old.as_ref().map(|old| new.check_replaces(old, today()))
            && !self.users_of(tx, name).await?.is_empty()
        {
            return Err(Error::Refused(refusal));
        }
        let upsert = sql!(
            "insert into calendars as old (namespace, name, days, applied_by) values ($self.namespace, $name, $days, $self.by)
             on conflict (namespace, name) do update set days = $days, applied_by = $self.by, applied_at = now()
             where old.days <> $days",
            days = Json(new)
        );
        upsert.execute(&mut *tx).await?;
        let mut applied =
            self.compared(tx, "calendar", name, old.map(|old| new.diff(&old))).await?;
        if self.dry_run && applied.change == Change::Created {
            applied.diff = Some(new.lines().iter().map(|line| format!("+{line}\n")).collect());
        }
        let (holidays, workdays) =
            (count(new.holidays.len(), "holiday"), count(new.workdays.len(), "workday"));
        applied.note = Some(format!("it covers {}, with {holidays} and {workdays}", new.years()));
        applied.warning = warning(new);
        Ok(applied)
    }

    /// The workflow with its calendar as that is stored now.
    pub(crate) async fn with_calendar<'w>(
        &self,
        tx: &mut PgConnection,
        workflow: &'w Workflow,
    ) -> Result<Cow<'w, Workflow>> {
        let Some(Calendar { name, .. }) = &workflow.calendar else {
            return Ok(Cow::Borrowed(workflow));
        };
        let unknown = || Error::Refused(format!("there is no calendar {name}"));
        let calendar = get(tx, self.namespace, name).await?.ok_or_else(unknown)?;
        let mut workflow = workflow.clone();
        workflow.use_calendar(&calendar);
        Ok(Cow::Owned(workflow))
    }

    /// Gives a new version to each workflow that is not in this apply, and whose calendar it changes.
    pub(crate) async fn follow_calendars(&self, tx: &mut PgConnection) -> Result<Vec<Applied>> {
        let in_files = texts(self.drafts.iter().map(|draft| &draft.workflow.name));
        let mut applied = Vec::new();
        for calendar in &self.calendars {
            for name in self.users_of(tx, &calendar.name).await? {
                if !in_files.contains(&name) {
                    applied.extend(self.follow(tx, &name, calendar).await?);
                }
            }
        }
        Ok(applied)
    }

    async fn follow(
        &self,
        tx: &mut PgConnection,
        name: &str,
        calendar: &Calendar,
    ) -> Result<Option<Applied>> {
        let Some(current) = workflows::lock(tx, self.namespace, name).await? else {
            return Ok(None);
        };
        let select = scalar!(
            "select definition from versions where workflow_id = $current.id and version = $current.version"
        );
        let mut workflow: Workflow = serde_json::from_str(&select.one::<String>(&mut *tx).await?)?;
        if workflow.calendar.as_ref() == Some(calendar) {
            return Ok(None);
        }
        workflow.use_calendar(calendar);
        let draft = Draft {
            workflow: &workflow,
            files: current.files.clone(),
            source: current.source.clone(),
            origin: crate::Origin::default(),
        };
        let mut applied = Applied {
            has_schedule: workflow.schedule.is_some(),
            is_disabled: current.state == remora_api_types::WorkflowState::Disabled,
            note: Some(format!("its calendar {} has changed", calendar.name)),
            ..self.applied("workflow", name, Change::Unchanged)
        };
        self.store_version(tx, &draft, Some(&current), &mut applied).await?;
        // Resolving the names again would fail for a workflow that has been renamed since.
        let copy_links = sql!(
            "insert into links (workflow_id, version, task, name, kind, target_id, target_task)
             select workflow_id, version + 1, task, name, kind, target_id, target_task from links
             where workflow_id = $current.id and version = $current.version"
        );
        copy_links.execute(&mut *tx).await?;
        self.promise_next_tick(tx, &workflow, &mut applied).await?;
        Ok(Some(Applied { diff: None, ..applied }))
    }

    /// The workflows that name a calendar, and are not archived.
    async fn users_of(&self, tx: &mut PgConnection, calendar: &str) -> Result<Vec<String>> {
        let select = scalar!(
            "select w.name from workflows w join versions v on v.workflow_id = w.id and v.version = w.version
             where w.namespace = $self.namespace and v.calendar = $calendar and w.state <> 'archived' order by w.name"
        );
        select.all(tx).await
    }
}

/// Raises the one alert for a cursor that has stopped at `tick`, of a workflow that is locked.
pub(crate) async fn report_undecided(
    tx: &mut PgConnection,
    workflow: i64,
    subscriptions: Option<&[Subscription]>,
    tick: Timestamp,
    doubt: String,
) -> Result<()> {
    sql!("update workflows set undecided_tick = $tick where id = $workflow")
        .execute(&mut *tx)
        .await?;
    let message = text!("its schedule has stopped at ", tick, format!(": {doubt}"));
    raise(tx, workflow, subscriptions, message).await
}

/// Records that `after` makes no run for a date, once however many successes it has.
pub(crate) async fn record_skipped_date(
    tx: &mut PgConnection,
    id: i64,
    workflow: &Workflow,
    date: NaiveDate,
    reason: SkipReason,
) -> Result<()> {
    let insert = sql!(
        "insert into skipped_ticks (workflow_id, first, last, count, reason) values ($id, $at, $at, 1, $reason)
         on conflict do nothing",
        at = start_of_day(date, workflow.timezone()),
        reason = word(&reason)
    );
    if insert.count(&mut *tx).await? == 0 || reason == SkipReason::DayOff {
        return Ok(());
    }
    raise(tx, id, workflow.alerts.as_deref(), format!("{date} was not run: {reason}").into()).await
}

async fn raise(
    tx: &mut PgConnection,
    workflow: i64,
    subscriptions: Option<&[Subscription]>,
    message: Text,
) -> Result<()> {
    let raised = alert::raise(subscriptions, alert::Event::TickSkipped, message);
    alerts::raise(tx, raised.iter().map(|alert| alerts::row(workflow, None, alert)).collect()).await
}
