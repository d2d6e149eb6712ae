//! Which release's rules a workflow ran under.
//!
//! Where nothing tells, the rules are those of 3.2, and the report names what depends on that.

use super::estate::Version;
use super::scope::Scope;

impl Scope<'_> {
    fn release(&self) -> Option<Version> {
        let export = self.workflow.export;
        self.version().or(match export.definition.execution_type {
            None => Some(Version { major: 2, minor: 0 }),
            Some(_) => export.has_keys_of_3_3.then_some(Version { major: 3, minor: 3 }),
        })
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
