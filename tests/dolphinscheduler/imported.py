"""Imports the project as a user would, and runs its workflows on Remora. No file is edited."""

import json
import secrets
import subprocess
from typing import Any

from model import Note, Outcome, Workflow
from records import Records

from cluster import Cluster
from support import lines, output, wait_for

NAMESPACE = "estate"


def start_servers(on: Cluster) -> None:
    key = on.folder / "secret-key"
    key.touch(mode=0o600)
    key.write_text(secrets.token_hex(32))
    on.master(0, "--secret-key-file", str(key))
    on.worker("w1", "--slots", "12")


def move_in(on: Cluster, url: str, token: str, records: Records) -> list[Note]:
    command = [str(on.binary), "import", "dolphinscheduler", "--url", url, "--out", "out"]
    env = on.env | {"REMORA_DOLPHINSCHEDULER_TOKEN": token}
    output(*command, "--project", NAMESPACE, "--timezone", "UTC", env=env, cwd=on.folder)
    on.env["REMORA_NAMESPACE"] = NAMESPACE
    # The one thing that the report asks for.
    secret = [str(on.binary), "secret", "set", "warehouse-password"]
    subprocess.run(secret, input=records.database.password, text=True, env=on.env, check=True)
    on.remora("apply", f"out/{NAMESPACE}")
    return read_notes(on)


def read_notes(on: Cluster) -> list[Note]:
    return [
        Note(it["topic"], it["workflow"].removeprefix(f"{NAMESPACE}/"), it["task"], it["message"])
        for it in map(json.loads, lines(on.folder / "out/NOTES.jsonl"))
    ]


def run(on: Cluster, flows: list[Workflow], records: Records) -> dict[str, Outcome]:
    runs = {}
    for flow in flows:
        given = [f"--param={name}={value}" for name, value in flow.start_parameters.items()]
        time = flow.time.replace(" ", "T") + "Z"
        runs[flow.name] = on.remora("trigger", flow.name, "--date", time, *given)

    def ended(run: str) -> Any:
        def look() -> Any:
            status = on.status(run)
            return status if status["ended_at"] else None

        return wait_for(f"run {run}", look, seconds=900, pause=2)

    def ran(status: Any) -> dict[str, str]:
        endings = {}
        for task in status["tasks"]:
            if task["state"] not in ("skipped", "upstream_failed"):
                name = status["workflow"].removeprefix(f"{NAMESPACE}/")
                endings[f"{name}.{task['name']}"] = task["state"]
            if task["run"]:
                endings |= ran(on.status(str(task["run"])))
        return endings

    statuses = {name: ended(run) for name, run in runs.items()}
    wrote = records.take()
    return {
        it.name: Outcome(statuses[it.name]["state"], ran(statuses[it.name]), it.share_of(wrote))
        for it in flows
    }
