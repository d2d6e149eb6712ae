//! Which release's rules a workflow ran under.
//!
//! Where nothing tells, the rules are those of 3.2, and the report names what depends on that.

use std::str::FromStr;

use super::estate::{Estate, Version};
use super::export::Workflow;
use super::scope::Scope;

/// A release as the user names it. Neither the API nor an export tells the patch.
#[derive(Clone, Copy, Debug)]
pub struct Release {
    pub(super) version: Version,
    patch: u32,
}

impl FromStr for Release {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let numbers: Result<Vec<u32>, _> = text.split('.').map(str::parse).collect();
        match numbers.as_deref() {
            Ok(&[major @ (2 | 3), minor, patch]) => {
                Ok(Self { version: Version { major, minor }, patch })
            }
            _ => Err("give a release of version 2 or 3 in full, such as 3.1.9".to_owned()),
        }
    }
}

fn version_of(workflow: &Workflow, estate: &Estate) -> Option<Version> {
    let shown = match workflow.definition.execution_type {
        None => Some(Version { major: 2, minor: 0 }),
        Some(_) => workflow.has_keys_of_3_3.then_some(Version { major: 3, minor: 3 }),
    };
    estate.release.map(|it| it.version).or(estate.version).or(shown)
}

/// What the release does with missed ticks. With no patch to go by, the last one's rule holds.
pub fn catchup(release: Option<Release>, workflow: &Workflow) -> &'static str {
    match release.map(|Release { version, patch }| (version.major, version.minor, patch)) {
        Some((2, ..) | (3, 0, 0..=1) | (3, 1, 0..=4)) => "none",
        Some((3, 0, 2..=4)) => "latest",
        // Only version 2 has no execution type.
        None if workflow.definition.execution_type.is_none() => "none",
        _ => "all",
    }
}

/// What the import has had to assume of the release, where that matters.
pub fn note<'a>(
    estate: &Estate,
    mut workflows: impl Iterator<Item = &'a Workflow>,
) -> Option<&'static str> {
    workflows.find_map(|workflow| match version_of(workflow, estate) {
        None => Some(
            "the exports are read by the rules of release 3.2: those of 3.0 and 3.1 differ for \
             parameters, outputs and missed ticks, so give `--release`",
        ),
        Some(Version { major: 3, minor: 0 | 1 })
            if estate.release.is_none() && workflow.schedule.is_some() =>
        {
            Some("schedules run every missed tick: early patches of this release did not, so give `--release`")
        }
        Some(_) => None,
    })
}

impl Scope<'_> {
    fn release(&self) -> Option<Version> {
        version_of(self.workflow.export, self.estate())
    }

    pub fn is_release_known(&self) -> bool {
        self.release().is_some()
    }

    /// Whether it is known to be earlier.
    pub fn is_before(&self, major: u32, minor: u32) -> bool {
        self.release().is_some_and(|it| it < Version { major, minor })
    }

    /// Whether it is known to be this one or later.
    pub fn is_since(&self, major: u32, minor: u32) -> bool {
        self.release().is_some_and(|it| it >= Version { major, minor })
    }
}
