"""What a note may excuse. These need no server."""

from dataclasses import replace

from model import Note, Outcome, Workflow
from verdict import unexplained

ALL = ["w.first", "w.second", "w.apart"]
THERE = Outcome("succeeded", dict.fromkeys(ALL, "succeeded"), dict.fromkeys(ALL, "ran"))
FAILED = Outcome("failed", {"w.first": "failed", "w.apart": "succeeded"}, {"w.apart": "ran"})


def faults(here: Outcome, note: Note, *traits: str) -> set[str | None]:
    flow = Workflow("w")
    first = flow.shell("first", "")
    first.traits.update(traits)
    flow.shell("second", "", first)
    flow.shell("apart", "")
    return {it.task for it in unexplained(flow, THERE, here, [note])}


def test_a_task_that_is_not_carried_over_excuses_its_failure_and_what_follows() -> None:
    note = Note("not_carried", "w", "first", "why")
    assert faults(FAILED, note) == set()
    assert faults(replace(FAILED, wrote={}), note) == {"w.apart"}
    for elsewhere in (replace(note, workflow="v"), replace(note, task="apart")):
        assert faults(FAILED, elsewhere) == {None, "w.first", "w.second"}


def test_such_a_task_must_fail_before_it_does_anything() -> None:
    note = Note("not_carried", "w", "first", "why")
    assert "w.first" in faults(replace(FAILED, wrote={"w.first": "half"}), note)
    assert faults(replace(THERE, wrote=THERE.wrote | {"w.first": ""}), note) == {"w.first"}


def test_a_note_of_a_difference_must_name_the_cause_and_covers_only_its_effect() -> None:
    note = Note("differs", "w", "first", "it gives its outputs, which a Python task did not")
    here = replace(THERE, wrote=THERE.wrote | {"w.second": "other"})
    assert faults(here, note, "output of Python") == set()
    assert faults(here, note) == {"w.second"}
    assert faults(here, replace(note, message="another"), "output of Python") == {"w.second"}
    assert faults(FAILED, note, "output of Python") == {None, "w.first", "w.second"}
