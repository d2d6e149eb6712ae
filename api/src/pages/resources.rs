//! The lists of connections, variables, secrets, pools and calendars, and the page of each.

use std::collections::BTreeMap;

use askama::Template;
use axum::Extension;
use axum::routing::{MethodRouter, get};
use remora_core::alert;
use remora_core::doctor::Verdict;
use remora_core::workflow::written::HIDDEN;
use remora_store::ResourceId;
use serde::Deserialize;
use urlencoding::encode;

use super::frame::Frame;
use super::holders::{HOLDERS_PER_PAGE, Holders, skipped};
use super::lists::query;
use super::sign_in::Fields;
use super::{Page, render, to};
use crate::prelude::{Page as Items, *};
use crate::v1::{resource_tests, resources};

/// The path of a resource's page.
#[derive(Deserialize)]
pub struct Address {
    pub kind: ResourceKind,
    pub namespace: String,
    pub name: String,
}

impl Address {
    pub fn id(&self) -> ResourceId<'_> {
        ResourceId { kind: self.kind, namespace: &self.namespace, name: &self.name }
    }
}

pub fn address(ResourceId { kind, namespace, name }: ResourceId) -> String {
    format!("/resources/{kind}/{}/{}", encode(namespace), encode(name))
}

fn address_of(Resource { kind, namespace, name, .. }: &Resource) -> String {
    address(ResourceId { kind: *kind, namespace, name })
}

fn title(kind: &ResourceKind) -> &'static str {
    match kind {
        ResourceKind::Connection => "Connections",
        ResourceKind::Variable => "Variables",
        ResourceKind::Secret => "Secrets",
        ResourceKind::Pool => "Pools",
        ResourceKind::Calendar => "Calendars",
    }
}

fn user_address(Resource { namespace, .. }: &Resource, user: &ResourceUser) -> String {
    match user {
        ResourceUser::Connection { name } => {
            address(ResourceId { kind: ResourceKind::Connection, namespace, name })
        }
        ResourceUser::Workflow { name } => to::workflow(&WorkflowName::within(namespace, name)),
        ResourceUser::Runs { first, .. } => format!("/runs/{first}"),
        ResourceUser::Alerts { .. } => "/alerts".to_owned(),
    }
}

#[derive(Template)]
#[template(path = "resources.html")]
struct List {
    frame: Frame,
    kind: ResourceKind,
    page: Items<Resource>,
    pools: BTreeMap<WorkflowName, Holders>,
    calendars: BTreeMap<WorkflowName, CalendarSummary>,
}

pub fn list(kind: ResourceKind) -> MethodRouter<Api> {
    get(async move |api: Reader, frame: Frame| listed(api, frame, kind).await)
}

async fn listed(api: Reader, frame: Frame, kind: ResourceKind) -> Page {
    let filter = query(&frame, &["namespace"])?;
    let Json(page) = resources::list_resources(api.clone(), Path(kind), filter).await?;
    let (mut pools, mut calendars) = (BTreeMap::new(), BTreeMap::new());
    if kind == ResourceKind::Pool {
        let loads = api.store.pools().list(api.reach()).await?.into_iter();
        let mut tasks = BTreeMap::from_iter(
            loads.map(|it| (WorkflowName { namespace: it.namespace, name: it.name }, it.holders)),
        );
        tasks.retain(|name, _| page.items.iter().any(|it| it.full_name() == *name));
        pools = Holders::of_each(&api, tasks).await?;
    } else if kind == ResourceKind::Calendar {
        let all = api.store.calendars().list(api.reach()).await?;
        calendars.extend(all.into_iter().map(|it| (it.full_name(), it)));
    }
    render(List { frame, kind, page, pools, calendars })
}

impl List {
    fn is(&self, kind: &ResourceKind) -> bool {
        self.kind == *kind
    }

    fn pool(&self, resource: &Resource) -> Option<(&Holders, usize)> {
        Some((self.pools.get(&resource.full_name())?, resource.slots? as usize))
    }

    fn calendar(&self, resource: &Resource) -> Option<&CalendarSummary> {
        self.calendars.get(&resource.full_name())
    }

    /// The next of a calendar's dates.
    fn upcoming(&self, dates: &[chrono::NaiveDate]) -> String {
        let next = dates.iter().filter(|date| **date >= self.frame.now.date_naive()).take(5);
        Vec::from_iter(next.map(ToString::to_string)).join(", ")
    }
}

#[derive(Template)]
#[template(path = "resource.html")]
struct One {
    frame: Frame,
    resource: Resource,
    text: Option<String>,
    holders: Vec<SlotHolder>,
    skip: usize,
    test: ResourceTest,
    findings: Vec<Finding>,
    refusal: Option<String>,
}

impl One {
    async fn read(api: &Authorized, frame: Frame, id: ResourceId<'_>) -> Result<Self> {
        let ResourceDetail { resource, text, holders } = resources::detail(api, id).await?;
        let (skip, (test, findings, refusal)) =
            (skipped(&frame, holders.len()), Default::default());
        Ok(Self { frame, resource, text, holders, skip, test, findings, refusal })
    }

    fn is_for_alerts(&self) -> bool {
        self.resource.r#type.as_deref().is_some_and(|it| alert::CONNECTION_TYPES.contains(&it))
    }

    fn has_plain_password(&self) -> bool {
        self.resource.r#type.is_some() && self.text.as_ref().is_some_and(|it| it.contains(HIDDEN))
    }

    fn look(&self, finding: &Finding) -> &'static str {
        match finding.verdict {
            Verdict::Ok => "good",
            Verdict::Skipped => "skipped",
            Verdict::Warning => "late",
            Verdict::Failed => "bad",
        }
    }
}

pub async fn one(api: Reader, frame: Frame, Path(address): Path<Address>) -> Page {
    render(One::read(&api, frame, address.id()).await?)
}

/// The same page, with what a test has found.
pub async fn test(
    api: Operator,
    frame: Frame,
    Path(address): Path<Address>,
    Extension(fields): Extension<Fields>,
) -> Page {
    let mut page = One::read(&api, frame, address.id()).await?;
    let given = |name: &str| fields.get(name).map(|it| it.trim()).filter(|it| !it.is_empty());
    let date = given("date").map(str::parse).transpose();
    let date = date.map_err(|_| Error::invalid("write the date as YYYY-MM-DD"))?;
    let test = || ResourceTest { worker: given("worker").map(str::to_owned), date };
    let Address { kind, namespace, name } = address;
    let within = Query(InNamespace { namespace: Some(namespace) });
    match resource_tests::test_resource(api, Path((kind, name)), within, Body(test())).await {
        Ok(Json(tested)) => page.findings = tested.findings,
        Err(error) => page.refusal = Some(error.failure.message.to_string()),
    }
    render(One { test: test(), ..page })
}
