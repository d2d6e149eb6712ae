//! Listing pools.

use crate::prelude::*;

pub async fn list_pools(api: Reader, page: Paged) -> Listing<PoolLoad> {
    let pools = api.store.pools().list(api.reach()).await?;
    Ok(Paging::of(page)?.page_of_all(pools, |it| (it.namespace.clone(), it.name.clone())))
}
