//! The part of a checkup that concerns tokens and grants.

use chrono::Utc;
use remora_core::doctor::{self, Finding};
use remora_store::{Result, Store};

/// A person sees their own tokens run out, so only the others are looked at.
pub(crate) async fn findings(store: &Store) -> Result<Vec<Finding>> {
    let tokens = store.tokens().list(None).await?;
    let used = tokens.iter().filter(|it| it.person.is_none() && it.last_used_at.is_some());
    let mut findings = Vec::from_iter(used.filter_map(|token| {
        doctor::expiring_token(&token.name, token.created_at, token.expires_at?, Utc::now())
    }));
    if !store.people().list("", 1).await?.is_empty() && store.grants().list(None).await?.is_empty()
    {
        findings.push(doctor::no_grants());
    }
    Ok(findings)
}
