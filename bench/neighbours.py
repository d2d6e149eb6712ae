"""A chain of 10 on the same worker as a large run, whose pool leaves one slot free."""

import statistics
import time
from collections import defaultdict
from typing import Any

from cluster import Cluster, cluster
from harness import SLOTS, Options, Remora, chain, report, take_stamps
from support import wait_for

CHAIN = 10
TAKEN = SLOTS - 1


class Neighbours:
    """Each case is compared with the chains alone just before and after it, since speeds drift."""

    def __init__(self, on: Cluster, samples: int) -> None:
        self.on, self.remora, self.samples = on, Remora(on), samples
        self.remora.apply("small", chain(CHAIN))
        on.apply("most", {"kind": "pool", "slots": TAKEN})
        self.alone = self.chains()
        self.times: dict[str, list[float]] = defaultdict(list)
        self.ratios: dict[str, list[float]] = defaultdict(list)
        self.seconds: dict[str, list[float]] = defaultdict(list)

    def chain_ms(self) -> float:
        """From the trigger to the run's end, by the database's clock."""
        run = self.remora.trigger("small")
        wait_for("the chain", lambda: self.holds(run, "ended_at is not null"), pause=0.03)
        take_stamps(self.on, CHAIN)
        return 1000 * self.remora.wait(run, run)

    def chains(self) -> list[float]:
        return [self.chain_ms() for _ in range(self.samples)]

    def holds(self, run: int, condition: str) -> bool:
        return bool(self.remora.sql(f"select count(*) from runs where id = {run} and {condition}"))

    def wait_until(self, run: int, condition: str) -> None:
        wait_for(condition, lambda: self.holds(run, condition), seconds=900, pause=0.1)

    def sample_until(self, what: str, run: int, condition: str) -> None:
        """Times one chain after another. The last, which may have run partly alone, is left out."""
        began, times = time.monotonic(), [self.chain_ms()]
        while not self.holds(run, condition):
            times.append(self.chain_ms())
            if time.monotonic() > began + 900:
                raise RuntimeError(f"{what}: no end")
        self.seconds[what].append(time.monotonic() - began)
        self.times[what] += times[:-1] or times

    def post(self, run: int, verb: str) -> None:
        self.remora.request("POST", f"/api/v1/runs/{run}/{verb}")

    def compare_with_alone(self, large: int) -> None:
        self.post(large, "cancel")
        self.wait_until(large, "state = 'cancelled'")
        self.alone += self.chains()
        usual = statistics.median(self.alone[-2 * self.samples :])
        for what, times in self.times.items():
            self.ratios[what] += [each / usual for each in times[len(self.ratios[what]) :]]

    def apply(self, name: str, tasks: dict[str, Any]) -> None:
        self.on.apply(name, {"defaults": {"pool": "most"}, "tasks": tasks})

    def report(self) -> None:
        report(f"a chain of {CHAIN}, alone", self.alone, "ms")
        for what, ratios in self.ratios.items():
            remark = f"{statistics.median(ratios):.2f} times alone, at worst {max(ratios):.1f}"
            report(f"  while {what}", self.times[what], "ms", remark)
            if what in self.seconds:
                report("    which takes", self.seconds[what], "s")


def measure(options: Options) -> None:
    count, rounds = options.size(100_000, 3000), range(min(options.rounds, 3))
    admitted = "state = 'running' and not has_steps_left"
    released = "not exists (select from tasks where run_id = id and awaits = 'budget')"
    # No two tasks are defined alike.
    sleepers = [(f"t{n}", {"run": f"sleep 3600 # {n}"}) for n in range(count)]
    peaks, sizes = [], []
    with cluster() as on:
        master = on.master()
        on.worker("w1", "--slots", str(SLOTS))
        bench = Neighbours(on, samples=options.size(20, 2))

        bench.apply("wide", dict(sleepers))
        for _ in rounds:
            large = bench.remora.trigger("wide")
            bench.sample_until(f"a run of {count:,} is admitted", large, admitted)
            peaks.append(master.memory_mib("VmHWM", "status"))
            bench.times[f"{TAKEN} of its tasks run and sleep"] += bench.chains()
            sizes.append(master.memory_mib("Pss"))
            bench.post(large, "cancel")
            bench.sample_until("it is cancelled", large, "state = 'cancelled'")
            bench.compare_with_alone(large)

        dependents = {name: {**task, "needs": "gate"} for name, task in sleepers[count // 2 :]}
        gate = {"approval": "Go on?"}
        bench.apply("gated", {"gate": gate, **dict(sleepers[1 : count // 2]), **dependents})
        for _ in rounds:
            large = bench.remora.trigger("gated")
            bench.wait_until(large, admitted)
            bench.post(large, "tasks/gate/approve")
            bench.sample_until(f"it releases {len(dependents):,} dependents", large, released)
            bench.compare_with_alone(large)

        # These tasks take all the CPU that they can get, which no free slot makes up for.
        bench.apply("busy", {f"t{n}": {"run": f"true {n}"} for n in range(count)})
        large = bench.remora.trigger("busy")
        bench.wait_until(large, admitted)
        bench.times[f"{TAKEN} of its tasks run and end at once"] += bench.chains()
        if not bench.holds(large, "state = 'running'"):
            raise RuntimeError("the large run has ended before the chains")
        bench.compare_with_alone(large)

    bench.report()
    report(f"a master's peak RSS, applying and admitting {count:,}", peaks[0], "MiB")
    report("  its PSS while they are live", sizes, "MiB")
