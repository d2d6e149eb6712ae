"""Seeded workflows run on a real DolphinScheduler and, imported, on Remora."""

import os
from collections import Counter
from dataclasses import dataclass, replace

import estate
import imported
import original
import pytest
from model import Note, Outcome, Workflow
from records import Records
from verdict import Difference, differences, unexplained

from cluster import cluster
from dolphinscheduler_api import Api, Project
from support import output

# Every task has this note, which excuses nothing: here it runs as root on both sides.
TENANT_NOTE = "it runs as the worker's user, and not as root"
COUNTED = ("differs", "not_carried")


@dataclass(frozen=True)
class Case:
    flow: Workflow
    there: Outcome
    here: Outcome
    notes: list[Note]

    def unexplained(self) -> list[Difference]:
        return unexplained(self.flow, self.there, self.here, self.notes)

    def is_noted(self) -> bool:
        notes = [it for it in self.notes if it.message != TENANT_NOTE]
        return any(it.topic in COUNTED for it in notes)

    def verdict(self) -> str:
        if not differences(self.flow, self.there, self.here):
            return "the same, with a note" if self.is_noted() else "the same, with no note"
        return "different, unexplained" if self.unexplained() else "different, as a note says"


@pytest.fixture(scope="module")
def cases() -> list[Case]:
    assert os.geteuid() == 0, "this needs root: any other tenant becomes `run_as`, which does too"
    flows = estate.seeded(os.environ.get("REMORA_TEST_SEED", "1"))
    with cluster() as on:
        output("psql", "-Xqc", "CREATE DATABASE warehouse", on.database_url, env=on.env)
        warehouse = on.database_url.rpartition("/")[0] + "/warehouse"
        records = Records(on.folder / "wrote", warehouse, on.env)
        on.env["WROTE"] = str(records.folder)

        ready = on.start_engine("dolphinscheduler", WROTE=on.env["WROTE"])
        api = Api.with_token(ready["url"], ready["token"])
        project = Project(api, imported.NAMESPACE, ready["tenant"])
        there = original.run(project, original.add_data_source(project, records), flows, records)

        imported.start_servers(on)
        notes = imported.move_in(on, ready["url"], ready["token"], records)
        here = imported.run(on, flows, records)

    def case(flow: Workflow) -> Case:
        names = {it.name for it in flow.family()}
        own = [it for it in notes if it.workflow in names]
        return Case(flow, there[flow.name], here[flow.name], own)

    return [case(flow) for flow in flows]


def test_the_report_names_every_difference(cases: list[Case]) -> None:
    print(f"\n{len(cases)} workflows, {sum(len(it.flow.all_tasks()) for it in cases)} tasks")
    for verdict, count in Counter(it.verdict() for it in cases).most_common():
        print(f"{count:5} {verdict}")
    faults = [f"{it.flow.name}: {fault}" for it in cases for fault in it.unexplained()]
    assert not faults, "\n".join(faults)


def test_most_are_the_same_with_no_note(cases: list[Case]) -> None:
    plain = [it for it in cases if it.verdict() == "the same, with no note"]
    assert len(cases) >= 200
    assert len(plain) > len(cases) / 2
    # Two runs that did nothing would be the same too.
    assert all(any(it.there.wrote.values()) or it.there.ending == "failed" for it in plain)
    assert sum(it.there.ending == "succeeded" for it in plain) > len(plain) * 0.8


def test_a_planted_fault_is_found_whatever_is_noted_of_other_workflows(cases: list[Case]) -> None:
    all_notes = [note for it in cases for note in it.notes if note.topic in COUNTED]
    all_notes = [it for it in all_notes if it.message != TENANT_NOTE]
    for case in (it for it in cases if it.verdict() == "the same, with no note"):
        here = case.here
        other_ending = "failed" if here.ending == "succeeded" else "succeeded"
        faulty = [replace(here, ending=other_ending)]
        for key, task in case.flow.all_tasks():
            if task.does_work:
                # It ran or did not, against what it did there. And it wrote one character more.
                others = {name: it for name, it in here.tasks.items() if name != key}
                tasks = others if key in here.tasks else others | {key: "succeeded"}
                wrote = here.wrote | {key: here.wrote.get(key, "") + " "}
                faulty += [replace(here, tasks=tasks), replace(here, wrote=wrote)]
        for outcome in faulty:
            assert replace(case, here=outcome, notes=case.notes + all_notes).unexplained()
