//! People and groups, as providers name them and as grants refer to them.

use std::fmt;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::word;

const NAME_LIMIT_CHARS: usize = 256;
/// Active Directory allows about half as many.
const GROUPS_LIMIT: usize = 2048;

/// What a provider says of a person.
#[derive(Clone, Debug)]
pub struct Identity {
    pub provider: String,
    /// The provider's own ID for the person.
    pub subject: String,
    pub name: String,
    pub groups: Vec<String>,
}

impl Identity {
    /// The identity as it is stored. A group that no grant could name is left out.
    pub fn checked(&self) -> Result<Self, String> {
        let name = person_name(&self.name)?;
        let mut groups = self.groups.clone();
        groups.retain(|group| check_group(group).is_ok());
        groups.sort();
        groups.dedup();
        if groups.len() > GROUPS_LIMIT {
            return Err(format!("{name} is in more than {GROUPS_LIMIT} groups"));
        }
        Ok(Self { name, groups, ..self.clone() })
    }
}

/// A person's name as it is stored: in lower case, since directories take `Ann` for `ann`.
pub fn person_name(name: &str) -> Result<String, String> {
    check_text("a person's name", name)?;
    if name.starts_with('(') {
        // The audit trail keeps such names for what nobody has signed in for, as in `(database)`.
        return Err("a person's name cannot start with `(`".to_owned());
    }
    Ok(name.to_lowercase())
}

pub fn check_group(name: &str) -> Result<(), String> {
    check_text("a group's name", name)
}

fn check_text(what: &str, text: &str) -> Result<(), String> {
    if text.is_empty() || text.chars().count() > NAME_LIMIT_CHARS {
        Err(format!("{what} has 1 to {NAME_LIMIT_CHARS} characters"))
    } else if text.contains(char::is_control) || text.trim() != text {
        Err(format!("{what} has no control character, and no space at either end"))
    } else {
        Ok(())
    }
}

#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema,
)]
#[serde(rename_all = "snake_case")]
pub enum GranteeKind {
    Group,
    Person,
}

/// Whom a grant is to.
#[derive(Clone, Debug, PartialEq)]
pub struct Grantee {
    pub kind: GranteeKind,
    pub name: String,
}

impl Grantee {
    pub fn new(kind: GranteeKind, name: &str) -> Result<Self, String> {
        let name = match kind {
            GranteeKind::Person => person_name(name)?,
            GranteeKind::Group => check_group(name).map(|()| name.to_owned())?,
        };
        Ok(Self { kind, name })
    }

    /// From a request that has a field for each kind.
    pub fn one_of(person: Option<&str>, group: Option<&str>) -> Result<Self, String> {
        match (person, group) {
            (Some(name), None) => Self::new(GranteeKind::Person, name),
            (None, Some(name)) => Self::new(GranteeKind::Group, name),
            _ => Err("give either `person` or `group`".to_owned()),
        }
    }
}

impl fmt::Display for Grantee {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "the {} {}", word(&self.kind), self.name)
    }
}
