"""Makes the workflows in DolphinScheduler, and runs them there."""

from dataclasses import asdict
from datetime import UTC, datetime, timedelta
from typing import Any
from zoneinfo import ZoneInfo

from model import CodeOf, Outcome, Workflow
from records import Records

from dolphinscheduler_api import ENDED, Project
from support import wait_for

ENDINGS = {"SUCCESS": "succeeded", "FAILURE": "failed"}
# More at once would only starve the thread that reads a task's output.
AT_ONCE = 20


def add_data_source(project: Project, records: Records) -> int:
    url = records.database
    source = {"type": "POSTGRESQL", "name": "warehouse", "host": url.hostname, "port": url.port}
    source |= {"userName": url.username, "password": url.password, "database": url.path[1:]}
    project.api.post_json("datasources", source)
    listed = project.api.get("datasources/list", type="POSTGRESQL")
    return next(int(it["id"]) for it in listed if it["name"] == source["name"])


def run(
    project: Project, data_source: int, flows: list[Workflow], records: Records
) -> dict[str, Outcome]:
    """Also sets the time of each workflow that a schedule starts."""
    codes = {"warehouse": data_source}
    for flow in flows:
        for member in flow.family():
            define(project, member, codes)

    waiting = sorted(flows, key=lambda it: it.zone is None)
    started: list[Workflow] = []
    ended: dict[int, dict[str, Any]] = {}

    def all_have_ended() -> bool:
        runs = project.runs()
        ended.update({it["processDefinitionCode"]: it for it in runs if it["state"] in ENDED})
        while waiting and sum(codes[it.name] not in ended for it in started) < AT_ONCE:
            started.append(waiting.pop(0))
            start(project, started[-1], codes[started[-1].name])
        return all(codes[it.name] in ended for it in flows)

    wait_for("DolphinScheduler's runs", all_have_ended, seconds=1800, pause=3)
    names = {code: name for name, code in codes.items()}
    ran = {
        names[task["taskCode"]]: ENDINGS.get(task["state"], task["state"])
        for task in project.listed("task-instances", taskExecuteType="BATCH")
    }
    wrote = records.take()
    return {
        flow.name: Outcome(
            ENDINGS[ended[codes[flow.name]]["state"]], flow.share_of(ran), flow.share_of(wrote)
        )
        for flow in flows
    }


def define(project: Project, flow: Workflow, known: dict[str, int]) -> None:
    """Adds its code to `known`, and those of its tasks as `WORKFLOW.TASK`."""
    codes = known | project.new_task_codes([task.name for task in flow.tasks])

    def with_codes(value: object) -> Any:
        if isinstance(value, dict):
            return {key: with_codes(it) for key, it in value.items()}
        if isinstance(value, list):
            return [with_codes(it) for it in value]
        return codes[value.name] if isinstance(value, CodeOf) else value

    tasks = [
        {
            "code": codes[task.name],
            "name": task.name,
            "taskType": task.type,
            "flag": "NO" if task.is_disabled else "YES",
            "taskParams": with_codes(task.settings)
            | {"localParams": [asdict(it) for it in task.parameters], "resourceList": []},
        }
        for task in flow.tasks
    ]
    needs = {codes[task.name]: [codes[it] for it in task.needs] for task in flow.tasks}
    known[flow.name] = project.define(flow.name, tasks, needs, list(map(asdict, flow.parameters)))
    known |= {f"{flow.name}.{task.name}": codes[task.name] for task in flow.tasks}


def start(project: Project, flow: Workflow, code: int) -> None:
    if flow.zone is None:
        # A backfill of one date is the only way to choose a run's schedule time.
        times = {"complementScheduleDateList": flow.time}
        options = {"execType": "COMPLEMENT_DATA", "scheduleTime": times}
        project.start(code, **options, startParams=flow.start_parameters)
        return
    # Its Quartz can take a minute to notice a new schedule, and 3.1.1 then skips the tick.
    tick = datetime.now(UTC) + timedelta(seconds=90)
    flow.time = f"{tick:%Y-%m-%d %H:%M:%S}"
    schedule = {
        "crontab": f"{tick.astimezone(ZoneInfo(flow.zone)):%S %M %H} * * ? *",
        "timezoneId": flow.zone,
        "startTime": "2020-01-01 00:00:00",
        "endTime": "2120-01-01 00:00:00",
    }
    options = {"failureStrategy": "CONTINUE", "warningType": "NONE"}
    path = f"{project.path}/schedules"
    made = project.api.post(path, processDefinitionCode=code, schedule=schedule, **options)
    project.api.post(f"{path}/{made['id']}/online")
