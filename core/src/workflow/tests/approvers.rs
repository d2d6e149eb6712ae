//! Approvals that name who may give them.

use super::*;
use crate::access::{Caller, ClosedGates, Person, Rights, Role};
use crate::run::TaskState;

const GATED: &str = "
tasks:
  build: {run: x}
  gate: {needs: build, approval: {approvers: {people: Ann, groups: [finance], tokens: bot}}}
  pay: {needs: gate, run: x}
  tell: {needs: pay, run: x}
";

/// With no groups, it is a token that belongs to nobody.
fn caller(name: &str, groups: Option<&str>) -> Caller {
    let person = groups.map(|group| Person { id: 1, groups: vec![group.to_owned()] });
    let rights = Rights::with_role(Role::Runner, None);
    Caller { name: name.to_owned(), person, token: None, rights }
}

#[test]
fn only_those_who_are_named_may_decide() {
    let gated = workflow(GATED);
    let may = |name, groups| ClosedGates::of(&gated, &caller(name, groups)).check_review("gate");
    assert!(may("ann", Some("")).and(may("bo", Some("finance"))).and(may("bot", None)).is_ok());
    for (name, groups) in [("ann", None), ("bot", Some("")), ("finance", Some("Finance"))] {
        let refusal = "only ann or the group finance or the token bot may decide on gate";
        assert_eq!(may(name, groups).unwrap_err(), refusal);
    }
}

#[test]
fn nobody_else_gets_past_the_approval() {
    use TaskState::*;

    let (gated, bo) = (workflow(GATED), caller("bo", Some("")));
    let gates = ClosedGates::of(&gated, &bo);
    let may_mark = |task, gate, own| {
        gates.check_mark(task, |name| Some(if name == "gate" { gate } else { own })).is_ok()
    };
    assert!(!may_mark("gate", Waiting, Waiting) && !may_mark("gate[0]", Failed, Failed));
    assert!(!may_mark("pay", Waiting, Pending) && !may_mark("tell", Failed, UpstreamFailed));
    assert!(may_mark("build", Pending, Failed) && may_mark("tell", Succeeded, Pending));
    assert!(may_mark("pay", Skipped, Failed), "the workflow itself has let it begin");

    let may_select =
        |names: &str| gates.check_selection(&names.split(' ').map(Into::into).collect());
    assert!(may_select("build").and(may_select("gate pay tell")).is_ok());
    assert!(may_select("pay").is_err() && may_select("gate tell").is_err());

    assert!(gates.check_move_back(&bo, "a").is_err());
    let operator = Caller { rights: Rights::with_role(Role::Operator, None), ..bo.clone() };
    assert!(gates.check_move_back(&operator, "a").is_ok());
}

#[test]
fn nobody_else_skips_an_approval_that_lets_a_task_go_on_when_skipped() {
    let may_skip = |yaml: &str, task: &str, groups: &str, gate: TaskState| {
        let (gated, bo) = (workflow(yaml), caller("bo", Some(groups)));
        ClosedGates::of(&gated, &bo).check_skip(task, |_| Some(gate)).is_ok()
    };
    let lenient = GATED.replace("needs: pay,", "needs: pay, when: none_failed,");
    assert!(!may_skip(&lenient, "build", "", TaskState::Pending));
    assert!(may_skip(&lenient, "build", "finance", TaskState::Pending));
    assert!(may_skip(&lenient, "build", "", TaskState::Succeeded));
    assert!(may_skip(GATED, "build", "", TaskState::Pending), "all behind it are skipped too");
    let still_asks = lenient.replace("needs: build,", "needs: build, when: none_failed,");
    assert!(may_skip(&still_asks, "build", "", TaskState::Pending));
}

#[test]
fn approvers_that_would_admit_anyone_or_nobody_are_refused() {
    let task = |approvers| format!("tasks: {{gate: {{approval: {{approvers: {approvers}}}}}}}");
    workflow(&task("[ann, bo@example.com]"));
    for empty in ["[]", "{}", "{groups: []}"] {
        assert_refused(&task(empty), "names nobody");
    }
    assert!(parsed(&task("null")).has_errors());
    assert_refused(&task("['{{ run.id }}']"), "cannot be a template");
    assert_refused(&task("{people: ann, grops: x}"), "`groups`");
}
