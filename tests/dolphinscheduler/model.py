"""A seeded workflow, and what one run of it came to on either side."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

CONTROL_TYPES = {"SWITCH", "CONDITIONS"}


@dataclass(frozen=True)
class CodeOf:
    """Stands for the number that DolphinScheduler will give to a task, a child or the data source."""

    name: str


@dataclass(frozen=True)
class Parameter:
    prop: str
    value: str = ""
    direct: str = "IN"
    type: str = "VARCHAR"


@dataclass
class Task:
    name: str
    type: str
    settings: dict[str, Any]
    needs: list[str]
    parameters: list[Parameter]
    is_disabled: bool = False
    # What is awkward about it. Each is a key of `verdict.EXPLANATIONS`.
    traits: set[str] = field(default_factory=set)

    @property
    def does_work(self) -> bool:
        """The others show only in which tasks run after them."""
        return self.type not in CONTROL_TYPES and not self.is_disabled


@dataclass
class Workflow:
    """Its tasks write under their own names: to a file in $WROTE, or to the table `wrote`."""

    name: str
    # The schedule time of its run, in UTC.
    time: str = "2024-03-31 01:02:03"
    # With a zone, a real schedule starts the run, and so gives its time.
    zone: str | None = None
    parameters: list[Parameter] = field(default_factory=list)
    start_parameters: dict[str, str] = field(default_factory=dict)
    tasks: list[Task] = field(default_factory=list)
    children: list[Workflow] = field(default_factory=list)

    def family(self) -> Iterator[Workflow]:
        """Each child comes before its parent."""
        for child in self.children:
            yield from child.family()
        yield self

    def all_tasks(self) -> list[tuple[str, Task]]:
        return [(f"{it.name}.{task.name}", task) for it in self.family() for task in it.tasks]

    def share_of(self, by_task: dict[str, str]) -> dict[str, str]:
        names = {member.name for member in self.family()}
        return {key: it for key, it in by_task.items() if key.partition(".")[0] in names}

    def add(self, name: str, kind: str, settings: dict[str, Any], *given: Task | Parameter) -> Task:
        """`given` has the tasks that it needs, and its local parameters."""
        needs = [it.name for it in given if isinstance(it, Task)]
        parameters = [it for it in given if isinstance(it, Parameter)]
        self.tasks.append(Task(name, kind, settings, needs, parameters))
        return self.tasks[-1]

    def shell(self, name: str, script: str, *given: Task | Parameter) -> Task:
        """What it prints is written down. File 3 is DolphinScheduler's standard output."""
        redirect = f'exec 3>&1 >> "$WROTE/{self.name}.{name}"'
        return self.add(name, "SHELL", {"rawScript": f"{redirect}\n{script}"}, *given)

    def python(self, name: str, script: str, *given: Task | Parameter) -> Task:
        file = f"open(os.environ['WROTE'] + '/{self.name}.{name}', 'a', encoding='utf-8')"
        script = f"import os, sys\nsys.stdout = {file}\n{script}\nsys.stdout.flush()"
        return self.add(name, "PYTHON", {"rawScript": script}, *given)

    def sql(self, name: str, sql: str, *given: Task | Parameter, **more: Any) -> Task:
        """WRITE(x) stands for a statement that writes x down."""

        def written(text: str) -> str:
            return text.replace("WRITE(", f"INSERT INTO wrote VALUES ('{self.name}.{name}', ")

        settings = {
            "type": "POSTGRESQL",
            "datasource": CodeOf("warehouse"),
            "sql": written(sql),
            "sqlType": "0" if sql.startswith("SELECT") else "1",
            "sendEmail": False,
            "preStatements": [written(it) for it in more.pop("before", [])],
            "postStatements": [written(it) for it in more.pop("after", [])],
        }
        return self.add(name, "SQL", settings | more, *given)


@dataclass(frozen=True)
class Outcome:
    """The keys are `WORKFLOW.TASK`, and cover the sub-workflows too."""

    ending: str
    # The ending of each task that ran.
    tasks: dict[str, str]
    wrote: dict[str, str]


@dataclass(frozen=True)
class Note:
    """A line of the import's report."""

    topic: str
    workflow: str
    task: str | None
    message: str
