//! Trials: runs of a draft that has not been saved.
//!
//! A trial is stored as a version of another workflow, whose name no file can give. So whatever counts
//! a workflow's runs or versions leaves its trials out, with no rule of its own.

use super::Workflow;
use crate::id::WorkflowName;

const SUFFIX: &str = " (trial)";

impl WorkflowName {
    /// The name under which this workflow's trials are kept.
    #[must_use]
    pub fn of_trials(&self) -> Self {
        Self { namespace: self.namespace.clone(), name: format!("{}{SUFFIX}", self.name) }
    }

    pub fn is_trial(&self) -> bool {
        self.name.ends_with(SUFFIX)
    }

    /// The workflow that these trials are of. Any other name stays as it is.
    #[must_use]
    pub fn without_trial(&self) -> Self {
        let name = self.name.strip_suffix(SUFFIX).unwrap_or(&self.name);
        Self { namespace: self.namespace.clone(), name: name.to_owned() }
    }
}

impl Workflow {
    /// The same tasks, without what would start them or tell anyone of them.
    #[must_use]
    pub fn for_trial(&self) -> Self {
        Self {
            timezone: Some(self.timezone()),
            schedule: None,
            after: Vec::new(),
            webhook: None,
            shared_with: Vec::new(),
            alerts: Some(Vec::new()),
            deadline: None,
            renamed_from: None,
            ..self.clone()
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::workflow::check_name;

    #[test]
    fn no_file_can_take_the_name_of_trials() {
        let name = WorkflowName::from("sales/daily");
        let trials = name.of_trials();
        assert!(check_name(&trials.name).is_err());
        assert_eq!((name.is_trial(), trials.is_trial()), (false, true));
        assert_eq!(WorkflowName::from(&*trials.to_string()).without_trial(), name);
    }
}
