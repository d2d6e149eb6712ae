//! Who calls, and what they may do.

mod approvers;
mod grant;
mod rights;
mod token;
mod worker_scope;

use std::collections::BTreeSet;

pub use approvers::{Approvers, ClosedGates};
pub use grant::{Grantee, GranteeKind, Identity, check_group, person_name};
pub use rights::{Permission, Rights, Role};
use serde::Deserialize;
pub use token::{
    PERSONAL_TOKEN_DAYS, PERSONAL_TOKEN_DAYS_LIMIT, TokenRequest, TokenSpec, namespace_warnings,
};
pub use worker_scope::WorkerScope;

/// Someone who has signed in, or the holder of a token that is in force.
#[derive(Clone, Debug, PartialEq)]
pub struct Caller {
    /// The person's name, or else the token's. The audit trail shows it.
    pub name: String,
    pub person: Option<Person>,
    /// The name of the token, if the caller came with one.
    pub token: Option<String>,
    pub rights: Rights,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Person {
    pub id: i64,
    /// As the provider last gave them.
    pub groups: Vec<String>,
}

/// What is on record of a token.
#[derive(Deserialize)]
pub struct TokenFacts {
    pub name: String,
    pub role: Role,
    /// `None` for all.
    pub namespaces: Option<BTreeSet<String>>,
}

/// What is on record of a person.
#[derive(Deserialize)]
pub struct PersonFacts {
    pub id: i64,
    pub name: String,
    pub groups: Vec<String>,
    /// The namespace and the role of each grant to them or to one of their groups.
    pub grants: Vec<(Option<String>, Role)>,
}

impl Caller {
    /// With both, the token is the person's, and has only the rights that both have.
    pub fn new(token: Option<TokenFacts>, person: Option<PersonFacts>) -> Option<Self> {
        let of_token = token.as_ref().map(|it| Rights::with_role(it.role, it.namespaces.as_ref()));
        let token = token.map(|token| token.name);
        let Some(PersonFacts { id, name, groups, grants }) = person else {
            return Some(Self { name: token.clone()?, person: None, token, rights: of_token? });
        };
        let granted = Rights::from_iter(grants);
        let rights = of_token.map_or(granted.clone(), |limit| granted.limited_to(&limit));
        Some(Self { name, person: Some(Person { id, groups }), token, rights })
    }

    /// Whether the caller has the permission anywhere.
    pub fn may(&self, permission: Permission) -> bool {
        self.reach(permission).is_none_or(|namespaces| !namespaces.is_empty())
    }

    pub fn may_in(&self, permission: Permission, namespace: &str) -> bool {
        self.rights.allows_everywhere(permission)
            || self.may_hold_locally(permission)
                && self.rights.role_in(namespace).is_some_and(|role| role.allows(permission))
    }

    pub fn reaches(&self, namespace: &str) -> bool {
        self.may_in(Permission::Read, namespace)
    }

    /// The namespaces in which the caller has the permission, in order, or `None` for all.
    pub fn reach(&self, permission: Permission) -> Option<Vec<String>> {
        let own = self.rights.namespaces.keys().filter(|it| self.may_in(permission, it));
        (!self.rights.allows_everywhere(permission)).then(|| own.cloned().collect())
    }

    /// Whether a role in one namespace can give this caller the permission.
    pub fn may_hold_locally(&self, permission: Permission) -> bool {
        match permission {
            Permission::Read | Permission::Run | Permission::Operate => true,
            // A confined admin's token was handed out as one that cannot let anyone else in.
            Permission::Grant => self.person.is_some(),
            Permission::Monitor | Permission::Administer | Permission::Work => false,
        }
    }

    /// Such as `the token ci`, `ann` or `ann's token laptop`, for a refusal.
    pub fn title(&self) -> String {
        match (&self.person, &self.token) {
            (Some(_), Some(token)) => format!("{}'s token {token}", self.name),
            (Some(_), None) => self.name.clone(),
            (None, _) => format!("the token {}", self.name),
        }
    }
}

#[cfg(test)]
mod tests;
