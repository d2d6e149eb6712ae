//! The Alerts page: what was raised and how it fared, the silences, and who is told by default.

use askama::Template;
use remora_core::word;

use super::frame::Frame;
use super::lists::query;
use super::{Page, render, to};
use crate::prelude::{Page as Items, *};
use crate::v1;

const FILTERS: [&str; 6] = ["namespace", "workflow", "event", "delivery", "unsent", "sent_with"];

#[derive(Template)]
#[template(path = "alerts.html")]
struct Alerts {
    frame: Frame,
    page: Items<AlertSummary>,
    silences: Vec<Silence>,
    routes: Vec<AlertRoute>,
    /// The viewer could resend or dismiss something.
    has_given_up: bool,
}

pub async fn alerts(api: Reader, frame: Frame) -> Page {
    let Json(mut page) = v1::alerts::list_alerts(api.clone(), query(&frame, &FILTERS)?).await?;
    let of_runs =
        Vec::from_iter(page.items.iter_mut().filter_map(|it| Some((it.run?, &mut it.message))));
    api.store.runs().type_sub_workflows(of_runs).await?;
    let has_given_up = page.items.iter().any(|alert| {
        alert.delivery == AlertDelivery::GivenUp && frame.may_run_in(&alert.namespace)
    });
    let silences = api.store.alerts().silences(api.reach(), None, PAGE_LIMIT).await?;
    let routes = api.store.alerts().routes(api.reach()).await?;
    render(Alerts { frame, page, silences, routes, has_given_up })
}

impl Alerts {
    fn is_filtered(&self) -> bool {
        FILTERS.iter().any(|name| self.frame.given(name).is_some())
    }

    /// The links that filter by delivery: a label, an address, and whether it is this page.
    fn tabs(&self) -> Vec<(&'static str, String, bool)> {
        let tabs = [
            ("All", None),
            ("Unsent", Some(("unsent", "true"))),
            ("Given up", Some(("delivery", "given_up"))),
            ("Silenced", Some(("delivery", "silenced"))),
            ("Sent", Some(("delivery", "sent"))),
        ];
        let given = |names: &[&'static str]| {
            Vec::from_iter(names.iter().filter_map(|&it| Some((it, self.frame.given(it)?))))
        };
        let (kept, current) = (given(&FILTERS[..3]), given(&FILTERS[3..]));
        let tab = |(label, filter): (_, Option<(&'static str, &str)>)| {
            let own = Vec::from_iter(filter.map(|(name, value)| (name, value.to_owned())));
            let query = serde_urlencoded::to_string([&kept[..], &own].concat()).unwrap_or_default();
            (label, format!("/alerts?{query}"), own == current)
        };
        tabs.map(tab).into()
    }

    fn may_end(&self, silence: &Silence) -> bool {
        match &silence.namespace {
            Some(namespace) => self.frame.may_run_in(namespace),
            None => self.frame.may_administer(),
        }
    }

    fn events(&self, route: &AlertRoute) -> String {
        Vec::from_iter(route.events.iter().map(word)).join(", ")
    }
}
