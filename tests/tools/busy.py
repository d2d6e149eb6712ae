"""One cluster with everything that a quiet day of plain shell tasks lacks, for tests of the pages."""

import contextlib
import json
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from urllib.parse import quote

from clusters import Cluster, Harness
from playwright.sync_api import Page

from support import wait_for

LONG_WORKFLOW = "consolidate-regional-revenue-and-refunds-for-the-board"
LONG_TASK = "reconcile_ledger_entries_against_bank_statements"
LONG_WORKER = "ip-10-142-87-213.ap-southeast-1.compute.internal.example"
QUESTION = "Delete 3 rows?"
CITIES = [f"city-{number}" for number in range(38)] + ["São Paulo", "上海"]

NAP = {"nap": {"sleep": "24h"}}
INSTANT = {"check": {"assert": "true"}}
JANUARY = {"cron": "30 0 * * *", "timezone": "Asia/Shanghai", "catchup": "none"}
JANUARY |= {"start": "2024-01-01", "end": "2024-01-10"}

DOCUMENTS: dict[str, dict[str, Any]] = {
    "warehouse": {"kind": "pool", "slots": 0},
    LONG_WORKFLOW: {
        "description": "Übersicht der Umsätze, 各地区的收入",
        "owner": "finance-data-engineering@example.com",
        "tags": ["finance", "nightly"],
        "params": {"region": "eu"},
        "tasks": {
            "per_city": {"for_each": CITIES, "assert": "item != 'São Paulo'"},
            LONG_TASK: {"run": "seq 300; echo 完成"},
            "汇总": {"needs": ["per_city", LONG_TASK], "run": "true"},
        },
    },
    "leaf": {"tasks": {"ask": {"approval": QUESTION}, "purge": {"needs": "ask", "run": "true"}}},
    "middle": {"tasks": {"inner": {"workflow": "leaf"}}},
    "nested": {
        "tasks": {
            "clean_up": {"workflow": "middle"},
            "report": {"needs": "clean_up", "assert": "true"},
        }
    },
    "retries": {
        "tasks": {
            "flaky": {"run": 'test "$REMORA_ATTEMPT" = 3', "retries": 2, "retry_delay": "0s"},
            "optional": {"assert": "false", "allow_failure": True},
        }
    },
    "adopted": {"tasks": {"aggregate": {"uses": "folder"}}},
    "paused": {"tasks": {"ask": {"approval": "Go on?"}, "bad": {"assert": "false"}, **NAP}},
    "queued": {"tasks": {"load": {"for_each": [1, 2, 3], "run": "true", "pool": "warehouse"}}},
    "sales-load": {"schedule": JANUARY, "tasks": {"gate": {"assert": "run.date < '2024-01-03'"}}},
    "follower": {"after": "sales-load", "tasks": INSTANT},
    "history": {"schedule": JANUARY, "tasks": NAP},
}


@dataclass
class Busy:
    cluster: Cluster
    # By what each shows.
    runs: dict[str, str]
    # Ann reaches every namespace, and Bo only `sales`.
    tokens: dict[str, str]

    @property
    def urls(self) -> list[str]:
        return list(self.cluster.urls)

    def sign_in(self, page: Page, person: str, master: int = 0) -> None:
        link = self.cluster.remora("sign-in", "--token", self.tokens[person])
        page.goto(link.replace(self.urls[0], self.urls[master]))

    def pages(self) -> list[str]:
        """The addresses that show the most."""
        lists = ["", "workflows", "runs", "runs?backfill=1", "backfills", "workers", "pools"]
        tabs = [
            f"workflows/default/{name}{tab}"
            for name in (LONG_WORKFLOW, "nested", "sales-load", "follower")
            for tab in ("", "/source", "/ticks", "/lineage")
        ]
        forms = [
            f"workflows/default/{LONG_WORKFLOW}/trigger",
            "workflows/default/history/archive",
            "workflows/default/sales-load/backfill?from=2024-01-01&to=2024-01-10",
            f"runs/{self.runs['lists']}/retry",
            f"runs/{self.runs['queued']}/mark?task=load",
            f"runs/{self.runs['leaf']}/approve?task=ask",
            "backfills/2/cancel",
        ]
        runs = [f"runs/{run}" for run in self.runs.values()]
        runs.append(f"runs/{self.runs['lists']}?task={quote(LONG_TASK)}")
        return [f"/{path}" for path in [*lists, "audit", *tabs, *runs, *forms]]


def listed(cluster: Cluster, workflow: str) -> list[Any]:
    """A workflow's runs, oldest first."""
    return list(reversed(json.loads(cluster.remora("runs", "--workflow", workflow, "--json"))))


def until_task(cluster: Cluster, run: str, name: str, state: str) -> None:
    def is_there() -> bool:
        tasks = cluster.status(run)["tasks"]
        return any((task["name"], task["state"]) == (name, state) for task in tasks)

    wait_for(f"{name} of run {run} to be {state}", is_there, pause=0.2)


def until_run(cluster: Cluster, run: str, state: str) -> None:
    wait_for(f"run {run} to be {state}", lambda: cluster.status(run)["state"] == state, pause=0.2)


@contextlib.contextmanager
def busy_cluster(harness: Harness, *master_flags: str) -> Iterator[Busy]:
    """Nothing in it changes by itself once it is given."""
    with harness.cluster(masters=2) as cluster:
        for index in range(2):
            cluster.master(*master_flags, index=index)
        plugins = ["--plugin-dir", str(Path(__file__).parent)]
        first = cluster.worker("w1", *plugins)
        documents = [json.dumps({"name": name, **it}) for name, it in DOCUMENTS.items()]
        (cluster.folder / "busy.yaml").write_text("\n---\n".join(documents))
        cluster.remora("apply", "busy.yaml")
        (cluster.folder / "daily.yaml").write_text(json.dumps({"name": "daily", "tasks": NAP}))
        cluster.remora("apply", "daily.yaml", "--namespace", "sales")
        tokens = {
            name: cluster.remora("token", "create", name, "--role", "operator", *flags)
            for name, flags in [("ann", []), ("bo", ["--namespace", "sales"])]
        }

        runs = {"adopted": cluster.remora("trigger", "adopted")}
        wait_for("the application", lambda: cluster.history(runs["adopted"], "submitted"))
        cluster.worker(LONG_WORKER, *plugins, host="long")
        first.kill_worker()
        wait_for("the adoption", lambda: cluster.history(runs["adopted"], "adopted"), pause=0.2)
        cluster.worker("w1", *plugins)

        runs["lists"] = cluster.remora("trigger", LONG_WORKFLOW, "--token", tokens["ann"])
        runs["sales"] = cluster.remora("trigger", "sales/daily", "--token", tokens["bo"])
        for name in ("nested", "retries", "paused", "queued"):
            runs[name] = cluster.remora("trigger", name)
        cluster.remora("backfill", "sales-load", "--from=2024-01-01", "--to=2024-01-04")
        cluster.remora("backfill", "history", "--from=2024-01-01", "--to=2024-01-10")

        until_task(cluster, runs["paused"], "bad", "failed")
        cluster.remora("pause", runs["paused"])
        until_run(cluster, runs["lists"], "failed")
        until_run(cluster, runs["retries"], "succeeded")
        for name in ("middle", "leaf"):
            runs[name] = str(wait_for(name, lambda it=name: listed(cluster, it))[0]["id"])
        until_task(cluster, runs["leaf"], "ask", "waiting")
        for workflow, states in [
            ("sales-load", ["succeeded"] * 2 + ["failed"] * 2),
            ("follower", ["succeeded"] * 2),
            ("history", ["running"] + ["queued"] * 9),
        ]:
            wait_for(
                workflow,
                lambda it=workflow, want=states: [r["state"] for r in listed(cluster, it)] == want,
                pause=0.2,
            )
        yield Busy(cluster, runs, tokens)
