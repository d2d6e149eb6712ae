//! Listing calendars.

use crate::prelude::*;

pub async fn list_calendars(api: Reader, page: Paged) -> Listing<CalendarSummary> {
    let calendars = api.store.calendars().list(api.reach()).await?;
    let key = |it: &CalendarSummary| (it.namespace.clone(), it.calendar.name.clone());
    Ok(Paging::of(page)?.page_of_all(calendars, key))
}
