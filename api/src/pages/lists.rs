//! The pages that are one table.

use askama::Template;
use axum::response::Html;
use remora_core::run::RunState;
use remora_core::text::Text;
use serde::de::DeserializeOwned;

use super::frame::Frame;
use super::{Page, link_reasons, render, show, to};
use crate::prelude::{Page as Items, *};
use crate::v1;

/// Reads the named parameters as the API's query. Others are ignored: a form sends its empty fields too,
/// and a shared link may have gained tracking parameters.
pub fn query<T: DeserializeOwned>(frame: &Frame, names: &[&str]) -> Result<Query<T>> {
    let given = names.iter().chain(&["cursor"]).filter_map(|name| Some((name, frame.given(name)?)));
    let given = Vec::from_iter(given);
    let read = |pairs: &[_]| {
        serde_urlencoded::from_str::<T>(&serde_urlencoded::to_string(pairs).unwrap_or_default())
    };
    read(&given).map(Query).map_err(|error| {
        Error::invalid(match given.chunks(1).find(|pair| read(pair).is_err()) {
            Some([(name, value)]) => format!("`{name}` cannot be `{value}`"),
            _ => format!("the address: {error}"),
        })
    })
}

macro_rules! lists {
    ($($name:ident: $page:ident<$item:ty>, $template:literal, $list:path, $filters:expr;)*) => {$(
        #[derive(Template)]
        #[template(path = $template)]
        struct $page {
            frame: Frame,
            page: Items<$item>,
        }

        pub async fn $name(api: Reader, frame: Frame) -> Page {
            let Json(page) = $list(api, query(&frame, &$filters)?).await?;
            render($page { frame, page })
        }
    )*};
}

lists! {
    workflows: Workflows<WorkflowSummary>, "workflows.html", v1::workflows::list_workflows, ["namespace", "search", "tag", "owner", "archived"];
    backfills: Backfills<BackfillSummary>, "backfills.html", v1::backfills::list_backfills, [];
}

#[derive(Template)]
#[template(path = "runs.html")]
struct Runs {
    frame: Frame,
    page: Items<RunSummary>,
    backfill: Option<BackfillSummary>,
    /// The workflow that the filter names, if it has been found.
    workflow: Option<WorkflowName>,
    /// What is wrong with the filter.
    problem: Option<Text>,
}

pub const RUN_FILTERS: [&str; 9] =
    ["namespace", "workflow", "state", "backfill", "tag", "owner", "since", "until", "date"];

/// The filters that have a field of their own: each with its label and an example.
const RUN_FILTER_FIELDS: [(&str, &str, &str); 7] = [
    ("workflow", "Workflow", "Workflow"),
    ("since", "Live since", "Since: 12h"),
    ("until", "Begun before", "Until: 2027-01-05"),
    ("date", "For the date", "Date: FIRST..LAST"),
    ("namespace", "Namespace", "Namespace"),
    ("tag", "Tags", "Tag"),
    ("owner", "Owner", "Owner"),
];

impl Runs {
    fn is_narrowed(&self) -> bool {
        RUN_FILTER_FIELDS[1..].iter().any(|(name, ..)| self.frame.given(name).is_some())
    }

    /// A run's date is in its workflow's zone, so its time may read as another day here.
    fn is_on_other_day(&self, run: &RunSummary) -> bool {
        run.scheduled_at.with_timezone(&self.frame.zone).date_naive() != run.date
    }

    /// The address of the form that gives all the matching runs a command. With no filter there is none.
    fn for_all(&self, action: &str) -> Option<String> {
        let given = RUN_FILTERS.iter().filter_map(|name| Some((name, self.frame.given(name)?)));
        let query = serde_urlencoded::to_string(Vec::from_iter(given)).ok()?;
        let is_meant = |run: &RunSummary| match action {
            "retry" => run.state == RunState::Failed,
            _ => !run.state.has_ended() && self.backfill.is_none(),
        };
        let is_offered = self.frame.may_run() && self.page.items.iter().any(is_meant);
        (is_offered && !query.is_empty()).then(|| format!("/matching-runs/{action}?{query}"))
    }
}

/// A mistake in the filter is shown with the filter, so that it can be mended there.
pub async fn runs(api: Reader, frame: Frame) -> Result<(StatusCode, Html<String>)> {
    let (status, (page, backfill), problem) = match find_runs(&api, &frame).await {
        Ok(found) => (StatusCode::OK, found, None),
        Err(Error { status, failure }) if status.is_client_error() => {
            (status, (Items { items: Vec::new(), next_cursor: None }, None), Some(failure.message))
        }
        Err(error) => return Err(error),
    };
    let workflow = frame.given("workflow").filter(|_| problem.is_none());
    let workflow = workflow.map(|name| match frame.given("namespace") {
        Some(namespace) => WorkflowName::within(&namespace, &name),
        None => api.workflow_named(&name),
    });
    Ok((status, render(Runs { frame, page, backfill, workflow, problem })?))
}

async fn find_runs(
    api: &Reader,
    frame: &Frame,
) -> Result<(Items<RunSummary>, Option<BackfillSummary>)> {
    let query: Query<RunQuery> = query(frame, &RUN_FILTERS)?;
    let backfill = match query.0.backfill {
        Some(id) => Some(v1::backfills::summary(api, id).await?),
        None => None,
    };
    let Json(mut page) = v1::runs::list_runs(api.clone(), query).await?;
    link_reasons(api, page.items.iter_mut().collect()).await?;
    Ok((page, backfill))
}

const RUN_STATES: [RunState; 10] = {
    use RunState::*;
    [
        Queued, Running, Succeeded, Failed, Cancelled, Paused, Suspending, Suspended, Restarting,
        Cancelling,
    ]
};
