"""Finds what differs between the two runs of a workflow, and whether the report has named it."""

from collections.abc import Iterator
from dataclasses import dataclass
from enum import Enum, auto

from model import Note, Outcome, Task, Workflow


class Covers(Enum):
    # What the task itself did. If it ended otherwise, also the tasks after it.
    TASK = auto()
    # What later tasks wrote, and nothing about which of them ran.
    OUTPUTS = auto()
    # That the run succeeded here, and failed there.
    SUCCESS = auto()


# A note that something "differs" counts only for a task with one of these traits, only if it has
# these words, and only for this much.
EXPLANATIONS: dict[str, tuple[str, Covers]] = {
    "undefined name": ("`${nowhere}`", Covers.TASK),
    "no parameters": ("did not give to a task with no parameters", Covers.TASK),
    "built-in date": ("is filled in, which 3.1 did only in a parameter", Covers.TASK),
    "bound within quotes": ("is filled in within a string", Covers.TASK),
    "lines in a comment": ("`${v}` stays in its comment", Covers.TASK),
    "zone unlike the server's": ("its dates are in its schedule's zone", Covers.TASK),
    "output of Python": ("it gives its outputs, which a Python task did not", Covers.OUTPUTS),
    "output of a child": ("it passes on its child's outputs", Covers.OUTPUTS),
    "join from outside": ("it runs past a branch not taken", Covers.TASK),
    "conditions": ("the run can succeed after a failure or a false condition", Covers.SUCCESS),
}


@dataclass(frozen=True)
class Difference:
    # `WORKFLOW.TASK`, or None for the run as a whole.
    task: str | None
    aspect: str
    there: str | None
    here: str | None


def differences(flow: Workflow, there: Outcome, here: Outcome) -> list[Difference]:
    pairs = [Difference(None, "ending", there.ending, here.ending)]
    for key, task in flow.all_tasks():
        if task.does_work:
            pairs.append(Difference(key, "ending", there.tasks.get(key), here.tasks.get(key)))
    for key in sorted(there.wrote.keys() | here.wrote.keys()):
        pairs.append(Difference(key, "wrote", there.wrote.get(key, ""), here.wrote.get(key, "")))
    return [it for it in pairs if it.there != it.here]


def unexplained(
    flow: Workflow, there: Outcome, here: Outcome, notes: list[Note]
) -> list[Difference]:
    found = differences(flow, there, here)
    ended_otherwise = {it.task for it in found if it.aspect == "ending"}
    wholly: set[str | None] = set()
    in_writing: set[str] = set()
    for key, task in flow.all_tasks():
        covers = {it for note in notes for it in covered_by(note, key, task, here)}
        if Covers.TASK in covers:
            wholly.add(key)
            reach = after(flow, key) if key in ended_otherwise or not task.does_work else set()
            wholly |= reach
            # Only a failure, on either side, can change how the run ends.
            if any("failed" in (there.tasks.get(it), here.tasks.get(it)) for it in reach):
                wholly.add(None)
        if Covers.OUTPUTS in covers:
            in_writing |= after(flow, key) - {key}
        if Covers.SUCCESS in covers and (there.ending, here.ending) == ("failed", "succeeded"):
            judged = {key, *(f"{flow.name}.{it}" for it in task.needs)}
            failed = {name for name, ending in there.tasks.items() if ending == "failed"}
            if failed and failed <= judged:
                wholly.add(None)
    return [
        it
        for it in found
        if it.task not in wholly and not (it.aspect == "wrote" and it.task in in_writing)
    ]


def covered_by(note: Note, key: str, task: Task, here: Outcome) -> list[Covers]:
    if note.workflow != key.partition(".")[0] or note.task not in (task.name, None):
        return []
    if note.topic == "not_carried":
        # The report promises that such a task fails, and does nothing.
        holds = note.task and here.tasks.get(key) == "failed" and not here.wrote.get(key)
        return [Covers.TASK] if holds else []
    known = [EXPLANATIONS[it] for it in task.traits]
    return [covers for words, covers in known if note.topic != "remark" and words in note.message]


def after(flow: Workflow, key: str) -> set[str]:
    """This task and those after it: in its own workflow, in those that they call, and in its callers."""
    edges = list(influences(flow))
    reached, count = {key}, 0
    while len(reached) > count:
        count = len(reached)
        reached |= {later for earlier, later in edges if earlier in reached}
    return {it.removesuffix(" ends") for it in reached}


def influences(flow: Workflow) -> Iterator[tuple[str, str]]:
    """A call's end is a step of its own, so that a child's task does not reach its siblings."""
    for member in flow.family():
        for task in member.tasks:
            key = f"{member.name}.{task.name}"
            yield key, f"{key} ends"
            yield from ((f"{member.name}.{need} ends", key) for need in task.needs)
            for child in member.children if task.type == "SUB_PROCESS" else []:
                for inner in (f"{child.name}.{it.name}" for it in child.tasks):
                    yield from ((key, inner), (f"{inner} ends", f"{key} ends"))
