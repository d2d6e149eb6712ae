//! Which tokens can be made.

use std::collections::BTreeSet;
use std::time::Duration;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Caller, Role, WorkerScope};
use crate::id::DEFAULT_NAMESPACE;
use crate::word;
use crate::workflow::{check_name, suggest};

const DAY: Duration = Duration::from_secs(24 * 60 * 60);
const LIFETIME_LIMIT_DAYS: u32 = 3653;
/// How long a person's token lasts unless they say otherwise.
pub const PERSONAL_TOKEN_DAYS: u32 = 30;
pub const PERSONAL_TOKEN_DAYS_LIMIT: u32 = 90;

/// A token to make.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct TokenRequest {
    pub name: String,
    pub role: Role,
    /// The only namespace that the token reaches, if it is confined to one.
    pub namespace: Option<String>,
    /// The namespaces that it reaches, if it is confined to several.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub namespaces: BTreeSet<String>,
    /// For the role `worker`.
    #[serde(default, skip_serializing_if = "WorkerScope::is_unlimited")]
    pub serves: WorkerScope,
    /// Such as `12h` or `90d`. By default never, and for a person's token `30d`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub expires_in: Option<String>,
}

/// A request that has been checked.
#[derive(Debug)]
pub struct TokenSpec {
    pub name: String,
    pub role: Role,
    /// Empty for all. A worker's are in `serves`.
    pub namespaces: BTreeSet<String>,
    pub serves: WorkerScope,
    pub lifetime: Option<Duration>,
    /// The ID of the person whose token it is.
    pub person: Option<i64>,
}

impl TokenRequest {
    pub fn unconfined(name: String, role: Role) -> Self {
        let (namespaces, serves) = Default::default();
        Self { name, role, namespace: None, namespaces, serves, expires_in: None }
    }

    /// For a token that belongs to nobody, as those of workers and of scripts.
    pub fn checked(self) -> Result<TokenSpec, String> {
        let Self { name, role, namespace, mut namespaces, mut serves, expires_in } = self;
        check_name(&name)?;
        namespaces.extend(namespace);
        namespaces.iter().chain(&serves.namespaces).try_for_each(|it| check_name(it))?;
        if role == Role::Worker {
            serves.namespaces.append(&mut namespaces);
        } else if !serves.is_unlimited() {
            return Err("only a worker's token takes labels, or `serves`".to_owned());
        }
        if serves.label_pairs().iter().any(|pair| pair.contains(char::is_control)) {
            return Err("a label has a control character".to_owned());
        }
        if let Some((name, _)) = serves.labels.iter().find(|(_, values)| values.is_empty()) {
            return Err(format!("the label {} has no value", name.escape_debug()));
        }
        let lifetime = expires_in.as_deref().map(lifetime).transpose()?;
        Ok(TokenSpec { name, role, namespaces, serves, lifetime, person: None })
    }

    /// For a token of the caller's own. Each use limits it to their rights of that moment, so the
    /// check of the role here only keeps them from making one that cannot work.
    pub fn checked_for(self, caller: &Caller) -> Result<TokenSpec, String> {
        let person = caller.as_token_maker()?;
        let spec = self.checked()?;
        let (rights, role) = (&caller.rights, Some(spec.role.for_people()?));
        if rights.highest() < role || spec.namespaces.iter().any(|it| rights.role_in(it) < role) {
            return Err(format!(
                "your token cannot have the role {} where you do not: you have {rights}",
                word(&spec.role)
            ));
        }
        let lifetime = spec.lifetime.unwrap_or(PERSONAL_TOKEN_DAYS * DAY);
        if lifetime > PERSONAL_TOKEN_DAYS_LIMIT * DAY {
            return Err(format!("a person's token lasts {PERSONAL_TOKEN_DAYS_LIMIT} days at most"));
        }
        Ok(TokenSpec { lifetime: Some(lifetime), person: Some(person), ..spec })
    }
}

impl Caller {
    /// The ID of the person, if they may manage their own tokens. A token may not, or it could
    /// renew itself for ever.
    pub fn as_token_maker(&self) -> Result<i64, String> {
        match (&self.person, &self.token) {
            (Some(person), None) => Ok(person.id),
            _ => {
                Err("a token cannot make, list or revoke a person's tokens: sign in as the person"
                    .to_owned())
            }
        }
    }
}

impl TokenSpec {
    /// The namespaces that it is confined to, whatever its role.
    pub fn named_namespaces(&self) -> impl Iterator<Item = &String> {
        self.namespaces.iter().chain(&self.serves.namespaces)
    }
}

fn lifetime(text: &str) -> Result<Duration, String> {
    // humantime takes `3M` for months and `3m` for minutes, and people mean either by both.
    let lifetime = humantime::parse_duration(text).ok();
    let lifetime = lifetime.filter(|_| !text.trim_end().ends_with(['m', 'M']));
    let usable = Duration::from_secs(1)..=LIFETIME_LIMIT_DAYS * DAY;
    let seconds = lifetime.filter(|it| usable.contains(it)).map(|it| it.as_secs());
    let help = "a token expires in 1s to 10y: write it as `30min`, `12h` or `90d`";
    seconds.map(Duration::from_secs).ok_or(help.to_owned())
}

/// Warns of namespaces that are not `in_use`. Such a name may be a typo, but is no error: a namespace
/// is created by its first use, often with the very token or grant that names it.
pub fn namespace_warnings<'a>(
    named: impl IntoIterator<Item = &'a String>,
    in_use: &[String],
) -> Vec<String> {
    let known = || in_use.iter().map(String::as_str);
    let unknown = named.into_iter().filter(|it| *it != DEFAULT_NAMESPACE && !in_use.contains(it));
    let warning = |namespace: &String| {
        let hint = match in_use {
            [] => String::new(),
            _ => format!(" If it is not a new one: {}", suggest(namespace, known())),
        };
        format!("the namespace {namespace} has no workflow, connection, pool or secret.{hint}")
    };
    unknown.map(warning).collect()
}
