"""What tasks cost a worker when it never gets to rest, and while they print nothing."""

import time

from cluster import cluster
from footprint import cpu_seconds, pss_mib
from harness import Options, Remora, report, wide, with_worker
from overhead import Workload
from support import lines, wait_for


def sustained(options: Options) -> None:
    """Most of these tasks come after the worker's trash is full, and pay for their own removal."""
    tasks = options.size(10_000, 40)
    workload = Workload("wide", f"{tasks:,} independent tasks", wide(tasks))
    with cluster() as on:
        workload.compare("Remora", on, with_worker(on), min(options.rounds, 3))


def silent(options: Options) -> None:
    tasks, seconds = options.size(1000, 10), options.size(20, 1)
    with cluster() as on:
        on.master()
        worker, remora = on.worker("w1", "--slots", str(tasks)), Remora(on)
        task = {"run": 'echo >> "$MARKS/silent"; exec sleep 3600'}
        on.apply("silent", {"tasks": dict.fromkeys(wide(tasks), task)})
        run = remora.trigger("silent")
        wait_for("the tasks", lambda: len(lines(on.folder / "silent")) == tasks)
        # Until the threads that started them have gone, with their counts.
        time.sleep(options.size(12, 0))
        before = cpu_seconds(worker)
        time.sleep(seconds)
        used = 100 * (cpu_seconds(worker) - before) / seconds
        report(f"{tasks:,} silent attempts, with their worker", used, "% of a core")
        report("  PSS, with the tasks' own", pss_mib(worker), "MiB")
        remora.request("POST", f"/api/v1/runs/{run}/cancel")
        remora.until(f"select count(*) from runs where id = {run} and ended_at is null", 0)
