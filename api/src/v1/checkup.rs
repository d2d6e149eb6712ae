//! One master's part of `remora doctor`.

use crate::prelude::*;

pub async fn checkup(api: Administrator) -> Reply<Checkup> {
    let (checkup, of_providers) =
        tokio::join!(api.master.checkup(), crate::providers::findings(&api));
    let mut checkup = checkup?;
    checkup.findings.extend(of_providers?);
    Ok(Json(checkup))
}
