//! `remora alerts`.

use remora_api_types::operations::{self, Request};
use remora_api_types::{
    AlertDelivery, AlertIds, AlertQuery, AlertRoute, AlertSummary, NewSilence, PAGE_LIMIT, Silence,
    TestAlert,
};
use remora_core::word;

use crate::cli::{self, AlertsAction};
use crate::client::Client;
use crate::failure::{Failure, Result};
use crate::show::tables::Table;
use crate::show::{self, or_dash, time};

const ALERTS: Table<AlertSummary> = Table {
    columns: &[
        ("AT", |alert| time(alert.at)),
        ("WORKFLOW", |alert| match (&alert.workflow, &alert.worker) {
            (Some(workflow), _) => workflow.to_string(),
            (None, Some(worker)) => format!("(worker {worker})"),
            (None, None) => "(the database)".to_owned(),
        }),
        ("RUN", |alert| or_dash(alert.run)),
        ("EVENT", |alert| word(&alert.event)),
        ("TO", |alert| alert.connection.clone()),
        ("DELIVERY", delivery),
    ],
    if_empty: "no alerts",
};

const SILENCES: Table<Silence> = Table {
    columns: &[
        ("ID", |it| it.id.to_string()),
        ("OF", Silence::scope),
        ("FROM", |it| time(it.starts_at)),
        ("UNTIL", |it| time(it.ends_at)),
        ("WITHHELD", |it| it.withheld.to_string()),
        ("BY", |it| it.created_by.clone()),
        ("REASON", |it| it.reason.clone()),
    ],
    if_empty: "no silences",
};

const ROUTES: Table<AlertRoute> = Table {
    columns: &[
        ("KIND", |it| it.kind.clone()),
        ("NAMESPACE", |it| it.namespace.clone()),
        ("TO", |it| it.connection.clone()),
        ("EVENTS", |it| show::join(it.events.iter().map(word), ", ")),
    ],
    if_empty: "no `kind: namespace` or `kind: cluster` has alerts",
};

fn delivery(alert: &AlertSummary) -> String {
    let error = alert.error.as_deref().unwrap_or_default();
    match alert.delivery {
        AlertDelivery::Sent if error.is_empty() => "sent".to_owned(),
        AlertDelivery::Sent => format!("sent, but {error}"),
        AlertDelivery::Waiting => match alert.held_until(chrono::Utc::now()) {
            Some(at) => format!("goes with others at {}", time(at)),
            None => "being sent".to_owned(),
        },
        AlertDelivery::Failing => {
            format!("next try at {}: {error}", or_dash(alert.due_at.map(time)))
        }
        AlertDelivery::GivenUp => format!("given up: {error}"),
        AlertDelivery::Dismissed => format!("given up, and dismissed: {error}"),
        AlertDelivery::Silenced => format!("withheld by silence {}", or_dash(alert.silence)),
        AlertDelivery::Overtaken => "overtaken by a new failure".to_owned(),
    }
}

pub async fn alerts(args: cli::Alerts) -> Result<()> {
    let cli::Alerts { action, workflow, event, unsent, sent_with, limit, namespace, common } = args;
    let is_filtered = workflow.is_some() || event.is_some() || unsent || sent_with.is_some();
    let Some(action) = action else {
        let query =
            AlertQuery { namespace, workflow, event, unsent, sent_with, ..Default::default() };
        return common.list(operations::list_alerts(&query), Some(limit), ALERTS).await;
    };
    if is_filtered {
        refuse!(
            "the flags before the subcommand only filter the list of alerts: put them after it"
        );
    }
    let client = Client::to(&common.target)?;
    match action {
        AlertsAction::Test { connection } => {
            let test = TestAlert { namespace, connection };
            let tested = client.send(operations::test_alert(&test)).await?;
            show::data(common.json, &tested, |tested| match &tested.error {
                None => format!("{} has accepted the test", test.connection),
                Some(error) => show::printable(&format!("the test has not arrived: {error}")),
            });
            return tested.error.map_or(Ok(()), |_| Err(Failure::DidNotSucceed));
        }
        AlertsAction::Silence(cli::NewSilence {
            duration,
            from,
            reason,
            workflow,
            worker,
            cluster,
        }) => {
            let new = NewSilence {
                namespace,
                workflow,
                worker,
                cluster,
                starts_at: from,
                duration,
                reason,
            };
            let silence = client.send(operations::create_silence(&new)).await?;
            show::data(common.json, &silence, |it| {
                let (from, until) = (time(it.starts_at), time(it.ends_at));
                format!("silence {} covers {} from {from} until {until}", it.id, it.scope())
            });
        }
        AlertsAction::Silences => {
            let mut silences = client.list(operations::list_silences(), None).await?;
            silences.retain(|it| {
                it.namespace.is_none() || namespace.is_none() || it.namespace == namespace
            });
            show::data(common.json, &silences, |all| SILENCES.describe(all));
        }
        AlertsAction::Unsilence { silence } => {
            client.send(operations::end_silence(silence)).await?;
            show::aside(format!("silence {silence} has ended"));
        }
        AlertsAction::Resend(which) => {
            let done = for_given_up(&client, namespace, which, operations::resend_alerts).await?;
            show::data(common.json, &done, |it| {
                format!("sending {} again", show::count(it.ids.len(), "alert"))
            });
        }
        AlertsAction::Dismiss(which) => {
            let done = for_given_up(&client, namespace, which, operations::dismiss_alerts).await?;
            show::data(common.json, &done, |it| {
                format!("dismissed {}", show::count(it.ids.len(), "alert"))
            });
        }
        AlertsAction::Routes => {
            let mut routes = client.list(operations::list_alert_routes(), None).await?;
            routes.retain(|it| namespace.as_ref().is_none_or(|named| *named == it.namespace));
            show::data(common.json, &routes, |all| ROUTES.describe(all));
        }
    }
    Ok(())
}

/// Sends a request for the alerts that were given up. Returns those that it has changed.
async fn for_given_up(
    client: &Client,
    namespace: Option<String>,
    cli::GivenUp { connection }: cli::GivenUp,
    request: fn(&AlertIds) -> Request<AlertIds>,
) -> Result<AlertIds> {
    let query =
        AlertQuery { namespace, delivery: Some(AlertDelivery::GivenUp), ..Default::default() };
    let mut alerts = client.list(operations::list_alerts(&query), None).await?;
    alerts.retain(|it| connection.as_ref().is_none_or(|named| *named == it.connection));
    let mut changed = Vec::new();
    for some in alerts.chunks(PAGE_LIMIT as usize) {
        let ids = AlertIds { ids: some.iter().map(|alert| alert.id).collect() };
        changed.extend(client.send(request(&ids)).await?.ids);
    }
    Ok(AlertIds { ids: changed })
}
