//! What every command shares: repeats, generations, actors and the buttons.

use super::*;

fn asking() -> Story {
    Story::admitted([("ask", json!({"control": {"approval": {}}})), ("work", json!({}))])
}

impl Story {
    fn snapshot(&self) -> Snapshot<'_> {
        let Self { head, workflow, tasks, relatives, .. } = self;
        Snapshot { head, workflow, tasks, attempts: Vec::new(), relatives }
    }

    /// Opens a form, lets something happen, and returns the words of the form's refusal.
    fn confirm_after(&mut self, verb: Verb, meanwhile: impl FnOnce(&mut Self)) -> Option<String> {
        let seen = Some(self.snapshot().seen(&verb));
        meanwhile(self);
        let refusal = self.send(Command { seen, ..self.command(verb) }).err()?;
        Some(refusal.explain(1).to_string())
    }
}

fn mark_with(task: &str, output: &str) -> Verb {
    let (task, outputs) = (task.to_owned(), [("n".to_owned(), output.to_owned())].into());
    Verb::Mark {
        task,
        state: Marked::Succeeded,
        reason: "checked".into(),
        outputs,
        is_forced: false,
    }
}

fn every_verb() -> [Verb; 9] {
    [
        Verb::Cancel,
        Verb::restart(),
        Verb::Pause,
        Verb::Suspend,
        Verb::Savepoint { task: None },
        Verb::Resume(Resume::default()),
        retry(RetryScope::Failed),
        repair::mark("work", Marked::Skipped, false),
        review("ask", true),
    ]
}

#[test]
fn no_command_reaches_a_generation_that_its_actor_did_not_see() {
    for verb in every_verb() {
        let mut story = asking();
        let command = story.command(verb);
        _ = story
            .send(Command { request: Some(RequestId([9; 16])), ..story.command(Verb::restart()) });
        let before = (story.head.clone(), story.tasks.clone());
        assert_eq!(story.send(command), Err(Refusal::Restarted));
        assert_eq!((story.head, story.tasks), before);
    }
}

#[test]
fn a_repeat_does_not_undo_what_was_done_since() {
    let resume = Verb::Resume(Resume::default());
    for (verb, undo) in [
        (Verb::Pause, resume.clone()),
        (Verb::Suspend, resume),
        (Verb::Cancel, retry(RetryScope::Failed)),
        (review("ask", false), retry(RetryScope::Failed)),
    ] {
        let mut story = asking();
        let command = story.command(verb);
        assert!(matches!(story.send(command.clone()), Ok(Accepted::Change(_))));
        assert_eq!(story.repair(undo), None);
        assert_eq!(story.send(command), Ok(Accepted::Repeat));
        assert_eq!((story.head.state, story.state("ask")), (RunState::Running, TaskState::Waiting));
    }
}

#[test]
fn an_approval_is_answered_once_and_reads_only_its_task() {
    let mut story = asking();
    assert!(matches!(story.ask(review("nobody", true)), Some(Refusal::NoSuchTask { .. })));
    assert_eq!(story.apply(story.command(review("ask", true)).into()).loaded, 1);
    assert_eq!(story.send(story.command(review("ask", true))), Ok(Accepted::NoChange));
    assert!(matches!(story.ask(review("ask", false)), Some(Refusal::NoApproval { .. })));
}

#[test]
fn the_buttons_follow_the_run() {
    use Action::{Approve, Cancel, Mark, Pause, Reject, Restart, Resume, Retry};

    let allowed = |story: &Story, task| story.snapshot().allowed_actions(task);
    let mut story = asking();
    assert_eq!(allowed(&story, None), [Pause, Restart, Cancel]);
    assert_eq!(allowed(&story, Some("ask")), [Approve, Reject, Mark]);
    story.ask(Verb::Pause);
    assert_eq!(allowed(&story, None), [Resume, Restart, Cancel]);
    story.cancel();
    assert_eq!(allowed(&story, None), [Retry, Restart]);
    assert_eq!(allowed(&story, Some("ask")), [Retry, Mark]);
    story.relatives.same_tick = Some(2);
    assert_eq!((allowed(&story, None), allowed(&story, Some("ask"))), (vec![], vec![]));
}

#[test]
fn a_form_is_refused_once_what_it_showed_has_changed() {
    let failed = || {
        let mut story = Story::admitted([("pay", json!({}))]);
        story.run("pay", exit(1));
        story
    };
    let only = retry(RetryScope::Only("pay".into()));
    for verb in [retry(RetryScope::Failed), only.clone(), Verb::restart(), mark_with("pay", "1")] {
        assert_eq!(failed().confirm_after(verb.clone(), |_| {}), None);
        for code in [0, 1] {
            let refusal = failed().confirm_after(verb.clone(), |story| {
                story.repair(only.clone());
                story.run("pay", exit(code));
            });
            assert!(refusal.is_some(), "{verb:?}");
        }
        let refusal = failed().confirm_after(verb, |story| story.relatives.newer_success = Some(9));
        assert!(refusal.unwrap().contains("run 9 is newer"));
    }
    let mut story = failed();
    story.repair(mark_with("pay", "1"));
    let refusal =
        story.confirm_after(mark_with("pay", "9"), |it| _ = it.repair(mark_with("pay", "2")));
    assert!(refusal.unwrap().ends_with("pay has been marked succeeded by ann: checked"));
}

#[test]
fn a_form_says_that_somebody_else_has_done_the_same() {
    for (verb, state) in [(Verb::Pause, "paused"), (Verb::Cancel, "cancelled")] {
        let refusal = asking().confirm_after(verb.clone(), |story| _ = story.ask(verb));
        assert!(refusal.unwrap().ends_with(&format!("it is already {state}")));
    }
}

#[test]
fn a_restart_form_outlasts_the_end_of_a_task_but_not_that_of_the_run() {
    assert_eq!(diamond().confirm_after(Verb::restart(), |story| story.run("top", exit(0))), None);
    let mut story = Story::admitted([("pay", json!({}))]);
    assert!(story.confirm_after(Verb::restart(), |story| story.run("pay", exit(0))).is_some());
}

#[test]
fn an_approval_does_not_cover_outputs_that_change_after_it() {
    for change in [mark_with("count", "5000"), retry(RetryScope::Only("count".into()))] {
        let asking = || {
            let mut story = Story::admitted([
                ("count", json!({})),
                ("other", json!({})),
                ("ask", json!({"needs": ["count"], "control": {"approval": {}}})),
                ("pay", json!({"needs": ["ask", "other"], "reads": ["count"]})),
            ]);
            story.run("count", wrote("n", "1"));
            story
        };
        let mut story = asking();
        assert_eq!(
            story.repair(change.clone()),
            Some(Refusal::DownstreamNotEnded { task: "ask".into() })
        );
        assert_eq!(story.repair(mark_with("count", "1")), None, "the outputs stay as they are");

        // The payment has yet to run, has failed, or has succeeded and is run again.
        for earlier in [None, Some(1), Some(0)] {
            let mut story = asking();
            story.ask(review("ask", true));
            if let Some(code) = earlier {
                story.run("other", exit(0));
                story.run("pay", exit(code));
            }
            assert_eq!(story.repair(change.clone()), None);
            story.run("count", wrote("n", "5000"));
            match earlier {
                None => story.run("other", exit(0)),
                Some(_) => assert_eq!(story.repair(retry(RetryScope::Only("pay".into()))), None),
            }
            assert_eq!(story.states(["ask", "pay"]), [TaskState::Waiting, TaskState::Pending]);
        }
    }
}
