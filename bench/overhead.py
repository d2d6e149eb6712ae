"""The same graphs of the same command, with no scheduler, on Remora and on its peers."""

import subprocess
import time
from dataclasses import dataclass

from cluster import Cluster, cluster
from harness import (
    SLOTS,
    STAMP,
    Options,
    chain,
    diamonds,
    edges_ms,
    report,
    take_stamps,
    until_workers_rest,
    wide,
    with_worker,
)
from peers import PEERS, Graph, Start, System, why_left_out


@dataclass
class Floor:
    """The command in a loop for a chain, and under xargs for anything else."""

    cluster: Cluster
    version = "no scheduler"

    def load(self, name: str, graph: Graph) -> Start:
        loop = 'for _ in $(seq "$1"); do bash -c "$0"; done'
        xargs = f'seq "$1" | xargs -n1 -P{SLOTS} bash -c "$0"'

        def start(runs: int) -> None:
            command = ["bash", "-c", loop if name == "chain" else xargs, STAMP]
            subprocess.check_call([*command, str(runs * len(graph))], env=self.cluster.env)

        return start


@dataclass(frozen=True)
class Workload:
    name: str
    title: str
    graph: Graph
    runs: int = 1

    def measure(self, on: Cluster, start: Start) -> list[float]:
        until_workers_rest(on)
        began = time.time()
        start(self.runs)
        stamps = take_stamps(on, self.runs * len(self.graph))
        return edges_ms(stamps) if self.name == "chain" else [len(stamps) / (max(stamps) - began)]

    def compare(self, who: str, on: Cluster, system: System, rounds: int) -> float:
        """The machine's speed drifts, so each round has the floor beside it."""
        starts = system.load(self.name, self.graph), Floor(on).load(self.name, self.graph)
        own: list[float] = []
        floor: list[float] = []
        for _ in range(rounds):
            own += self.measure(on, starts[0])
            floor += self.measure(on, starts[1])
        unit = "ms" if self.name == "chain" else "tasks/s"
        figure = report(f"{who}: {self.title}", own, unit)
        report("  times the floor", figure / report("  the floor", floor, unit), "")
        return figure


def measure(options: Options) -> None:
    edges, tasks = options.size(100, 10), options.size(1000, 40)
    workloads = [
        Workload("chain", f"chain of {edges}, per edge", chain(edges)),
        Workload("wide", f"{tasks:,} independent tasks", wide(tasks)),
        Workload("diamond", f"{tasks // 5} runs of a diamond", diamonds(5), tasks // 5),
    ]
    with cluster() as on:
        remora = with_worker(on)
        own = {it.name: it.compare("Remora", on, remora, options.rounds) for it in workloads}
    for name in options.peers:
        if reason := why_left_out(name):
            print(f"{name} is left out: {reason}")
            continue
        with cluster() as on:
            peer = PEERS[name](on, STAMP, SLOTS)
            print(peer.version)
            for workload in workloads:
                # A round takes Airflow minutes.
                rounds = 1 if name == "Airflow" else min(options.rounds, 3)
                ratio = own[workload.name] / workload.compare(name, on, peer, rounds)
                faster = 1 / ratio if workload.name == "chain" else ratio
                report("  Remora is faster by", faster, "times")
