"""What the benchmark's parts share: the command, the graphs, Remora's controls and the report."""

from __future__ import annotations

import http.client
import json
import statistics
import subprocess
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

from cluster import Cluster
from peers import Graph, Start
from support import lines, wait_for

SLOTS = 16
STAMP = 'echo "${EPOCHREALTIME/,/.}" >> "$MARKS/stamps"'
SIMULATED = {"simulated": "yes"}


@dataclass(frozen=True)
class Options:
    rounds: int
    peers: list[str]
    yarn: bool
    quick: bool

    def size(self, full: int, quick: int) -> int:
        return quick if self.quick else full


def chain(tasks: int) -> Graph:
    return {f"t{n}": [f"t{n - 1}"] if n else [] for n in range(tasks)}


def wide(tasks: int) -> Graph:
    return {f"t{n}": [] for n in range(tasks)}


def diamonds(tasks: int) -> Graph:
    """One task, three that need it, one that needs those, and so on."""

    def needs(n: int) -> range:
        return range(n - n % 4, n - n % 4 + 1) if n % 4 else range(max(n - 3, 0), n)

    return {f"t{n}": [f"t{need}" for need in needs(n)] for n in range(tasks)}


def report(what: str, values: float | list[float], unit: str, remark: str = "") -> float:
    """Prints the median, and returns it."""
    values = values if isinstance(values, list) else [values]
    median = statistics.median(values)
    spread = f"({min(values):,.1f} to {max(values):,.1f}, n={len(values)})" * (len(values) > 1)
    print(f"{what:<52}{median:>10,.2f} {unit:<8} {remark} {spread}".rstrip(), flush=True)
    return median


def p99(values: list[float]) -> float:
    return statistics.quantiles(values, n=100, method="inclusive")[-1]


def take_stamps(cluster: Cluster, count: int) -> list[float]:
    """Fails if a task has run twice."""
    path = cluster.folder / "stamps"
    wait_for("the tasks", lambda: len(lines(path)) >= count)
    stamps = [float(line) for line in lines(path)]
    path.unlink()
    if len(stamps) > count:
        raise RuntimeError(f"{len(stamps)} commands ran, where {count} should have")
    return stamps


def until_workers_rest(cluster: Cluster) -> None:
    """An idle worker empties its trash, which would slow down whatever is measured next."""
    wait_for("the trash to be empty", lambda: not any(cluster.folder.glob("*/trash/*")), 300, 0.2)


def edges_ms(stamps: list[float]) -> list[float]:
    return [1000 * (later - earlier) for earlier, later in pairwise(stamps)]


class Remora:
    """Drives the cluster's first master. Its connections stay open, so that asking costs little."""

    version = "Remora"

    def __init__(self, cluster: Cluster) -> None:
        self.cluster = cluster
        self.http = http.client.HTTPConnection(cluster.addresses[0], timeout=120)
        self.headers = {"Authorization": f"Bearer {cluster.tokens['admin']}"}
        psql = ["psql", "-XAtq", "-v", "ON_ERROR_STOP=1", cluster.database_url]
        pipe = subprocess.PIPE
        self.psql = subprocess.Popen(psql, stdin=pipe, stdout=pipe, text=True, env=cluster.env)
        cluster.stack.callback(self.psql.wait)
        cluster.stack.callback(self.psql.kill)

    def sql(self, statements: str) -> float:
        """The last statement gives a number, and no other gives anything."""
        assert self.psql.stdin and self.psql.stdout
        print(statements + ";", file=self.psql.stdin, flush=True)
        return float(self.psql.stdout.readline())

    def until(self, query: str, value: int) -> None:
        wait_for(query, lambda: self.sql(query) == value, seconds=900, pause=0.1)

    def request(self, method: str, path: str) -> bytes:
        body = "{}" if method == "POST" else None
        try:
            self.http.request(method, path, body, self.headers)
            reply = self.http.getresponse()
        except (http.client.RemoteDisconnected, ConnectionError):
            self.http.close()  # The master has closed a connection that was idle.
            self.http.request(method, path, body, self.headers)
            reply = self.http.getresponse()
        text = reply.read()
        if reply.status >= 300:
            raise RuntimeError(f"{method} {path}: {reply.status} {text[:300]!r}")
        return text

    def sign_in(self) -> None:
        """The pages take a cookie, and no token."""
        self.http.close()
        self.http.request("POST", "/sign-in", f"token={self.cluster.tokens['admin']}")
        with self.http.getresponse() as reply:
            reply.read()
            self.headers["Cookie"] = reply.headers["Set-Cookie"].split(";")[0]

    def trigger(self, name: str) -> int:
        reply = self.request("POST", f"/api/v1/workflows/default/{name}/runs")
        return int(json.loads(reply)["id"])

    def wait(self, first: int, last: int) -> float:
        """Until these runs have succeeded. Returns the seconds from the first's trigger."""
        runs = f"from runs where id between {first} and {last}"
        self.until(f"select count(*) {runs} and ended_at is null", 0)
        if self.sql(f"select count(*) {runs} and state <> 'succeeded'"):
            raise RuntimeError("a run has not succeeded")
        return self.sql(f"select extract(epoch from max(ended_at) - min(queued_at)) {runs}")

    def run(self, name: str, runs: int = 1) -> float:
        made = [self.trigger(name) for _ in range(runs)]
        return self.wait(made[0], made[-1])

    def apply(self, name: str, graph: Graph, **defaults: Any) -> None:
        command = "true" if defaults.get("worker") == SIMULATED else STAMP
        tasks = {task: {"run": command, "needs": needs} for task, needs in graph.items()}
        self.cluster.apply(name, {"defaults": defaults, "tasks": tasks})

    def load(self, name: str, graph: Graph) -> Start:
        self.apply(name, graph)

        def start(runs: int) -> None:
            self.run(name, runs)

        return start

    def edges_ms(self, name: str, tasks: int) -> list[float]:
        self.run(name)
        return edges_ms(take_stamps(self.cluster, tasks))

    def simulate(self, workers: int) -> None:
        program = self.cluster.binary.with_name("remora-bench-workers")
        env = self.cluster.env | {"REMORA_TOKEN": self.cluster.tokens["worker"]}
        arguments = [str(workers), str(SLOTS), *self.cluster.addresses]
        self.cluster.start("simulated", program, *arguments, env=env)
        self.until("select count(*) from workers where name like 'simulated-%'", workers)


def with_worker(cluster: Cluster) -> Remora:
    cluster.master()
    cluster.worker("w1", "--slots", str(SLOTS))
    return Remora(cluster)
