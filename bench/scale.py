"""Many workers, large runs, many schedules and a long history."""

import json
import statistics
import time
from pathlib import Path

from cluster import Cluster, cluster
from harness import (
    SIMULATED,
    STAMP,
    Options,
    Remora,
    chain,
    diamonds,
    p99,
    report,
    take_stamps,
    wide,
    with_worker,
)
from support import lines, wait_for


def fleet(options: Options) -> None:
    workers, runs, tasks = options.size(200, 6), options.size(100, 4), options.size(1000, 50)
    rates: dict[int, list[float]] = {1: [], 2: [], 3: []}
    peaks = []
    # In turns, since the machine's speed drifts.
    for masters in [*rates] * min(options.rounds, 3):
        with cluster(masters) as on:
            servers = [on.master(index) for index in range(masters)]
            remora = Remora(on)
            remora.simulate(workers)
            remora.apply("wide", wide(tasks), worker=SIMULATED)
            rates[masters].append(runs * tasks / remora.run("wide", runs))
            peaks += [server.memory_mib("VmHWM", "status") for server in servers if masters == 1]
    for masters, own in rates.items():
        what = f"{runs * tasks:,} tasks, {workers} simulated workers, masters: {masters}"
        ratio = statistics.median(own) / statistics.median(rates[1])
        report(what, own, "tasks/s", f"{ratio:.2f} times one master")
    report("  a lone master's peak RSS", peaks, "MiB")


def large_runs(options: Options) -> None:
    # The smallest is the measure of the others, so it is repeated.
    sizes = {10: 1, 100: 1} if options.quick else {1000: 3, 10_000: 1, 100_000: 1}
    with cluster() as on:
        on.master()
        remora = Remora(on)
        remora.simulate(1)
        for shape in (wide, chain, diamonds):
            costs: list[float] = []
            for size, rounds in sizes.items():
                remora.apply("large", shape(size), worker=SIMULATED)
                times = [1000 * remora.run("large") / size for _ in range(rounds)]
                costs.append(statistics.median(times))
                remark = f"{costs[-1] / costs[0]:.2f} times that at {min(sizes):,}"
                report(f"one run of {size:,}, {shape.__name__}, per task", times, "ms", remark)


def schedules(options: Options) -> None:
    count = options.size(10_000, 20)
    with cluster() as on:
        on.master()
        remora = Remora(on)
        due = int(time.time()) + options.size(60, 10)
        cron = time.strftime("%S %M %H %d %m ?", time.gmtime(due))
        workflow = {"schedule": {"cron": cron, "timezone": "UTC"}, "tasks": {"t": {"run": "true"}}}
        documents = (json.dumps({"name": f"w{n}", **workflow}) for n in range(count))
        (on.folder / "many.yaml").write_text("\n---\n".join(documents))
        on.remora("apply", "many.yaml")
        if time.time() > due:
            raise RuntimeError("applying the workflows took until after their tick")
        time.sleep(due - time.time())
        for what, condition in ("made", "true"), ("started", "started_at is not null"):
            remora.until(f"select count(*) from runs where {condition}", count)
            report(f"{count:,} schedules due at once: all runs {what} in", time.time() - due, "s")
        if remora.sql("select count(distinct workflow_id) - count(*) from runs"):
            raise RuntimeError("a tick has made two runs")


def lone_ticks(options: Options) -> None:
    count = options.size(200, 3)
    with cluster() as on:
        with_worker(on)
        on.apply("tick", {"schedule": {"cron": "* * * * * ?"}, "tasks": {"t": {"run": STAMP}}})
        wait_for("ticks", lambda: len(lines(on.folder / "stamps")) >= count, count + 30, 0.3)
        on.remora("workflows", "disable", "tick")
        delays = [1000 * (float(stamp) % 1) for stamp in lines(on.folder / "stamps")]
        report("a lone tick to its process", delays, "ms", f"p99 {p99(delays):.1f}")


def history(options: Options) -> None:
    tasks, copies = options.size(100, 10), options.size(100_000, 10)

    def prepare(on: Cluster) -> Remora:
        remora = with_worker(on)
        remora.sign_in()
        remora.apply("old", chain(tasks))
        remora.apply("chain", chain(tasks))
        # A list of one run would be quick for another reason.
        remora.run("old", options.size(50, 2))
        take_stamps(on, options.size(50, 2) * tasks)
        return remora

    def figures(remora: Remora) -> dict[str, float]:
        pages = ["/api/v1/runs", "/api/v1/workflows", "/", "/workflows", "/runs"]
        times = {f"GET {page}": fetch_ms(remora, page) for page in pages}
        return {"an edge": statistics.median(remora.edges_ms("chain", tasks)), **times}

    with cluster() as one, cluster() as other:
        empty, full = prepare(one), prepare(other)
        clone = (Path(__file__).parent / "history.sql").read_text()
        total = full.sql(clone.replace(":copies", str(copies)))
        # In turns, since the machine's speed drifts.
        rounds = [(figures(empty), figures(full)) for _ in range(options.rounds)]
    for what in rounds[0][0]:
        ratio = statistics.median(long[what] / short[what] for short, long in rounds)
        times = [long[what] for _, long in rounds]
        remark = f"{ratio:.2f} times an empty database"
        report(f"{total:,.0f} finished tasks: {what}", times, "ms", remark)


def fetch_ms(remora: Remora, path: str) -> float:
    times = []
    for _ in range(100):
        began = time.perf_counter()
        remora.request("GET", path)
        times.append(1000 * (time.perf_counter() - began))
    return statistics.median(times)
