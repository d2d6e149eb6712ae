//! Listing alerts.

use crate::prelude::*;

pub async fn list_alerts(api: Reader, page: Paged) -> Listing<AlertSummary> {
    let paging = Paging::of(page)?;
    let alerts = api.store.alerts().list(api.reach(), paging.key, paging.wanted()).await?;
    Ok(paging.page(alerts, |alert| alert.id))
}
