//! Which buttons a page offers. Each form checks again.

use remora_core::access::Permission;
use remora_core::id::WorkflowName;

use super::frame::Frame;

impl Frame {
    /// In any namespace.
    pub fn may_run(&self) -> bool {
        self.caller.as_ref().is_some_and(|caller| caller.may(Permission::Run))
    }

    pub fn may_run_in(&self, namespace: impl AsRef<str>) -> bool {
        self.may_in(Permission::Run, namespace.as_ref())
    }

    pub fn may_operate_in(&self, namespace: impl AsRef<str>) -> bool {
        self.may_in(Permission::Operate, namespace.as_ref())
    }

    /// In the namespace of this workflow.
    pub fn may_run_on(&self, workflow: impl ToString) -> bool {
        self.may_run_in(WorkflowName::from(&*workflow.to_string()).namespace)
    }

    pub fn may_operate_on(&self, workflow: impl ToString) -> bool {
        self.may_operate_in(WorkflowName::from(&*workflow.to_string()).namespace)
    }

    pub fn may_grant(&self) -> bool {
        self.caller.as_ref().is_some_and(|caller| caller.may(Permission::Grant))
    }

    pub fn may_make_own_token(&self) -> bool {
        self.caller.as_ref().is_some_and(|caller| caller.as_token_maker().is_ok())
    }

    fn may_in(&self, permission: Permission, namespace: &str) -> bool {
        self.caller.as_ref().is_some_and(|caller| caller.may_in(permission, namespace))
    }
}
