"""What a task asks of PostgreSQL, and what a slower way to it costs."""

import contextlib
import resource
import socket
import threading
import time
from urllib.parse import urlsplit

from cluster import Cluster, cluster
from footprint import cpu_seconds
from harness import SLOTS, Options, Remora, chain, report, until_workers_rest, wide, with_worker
from overhead import Floor


class Proxy:
    """Stands between a cluster's masters and its database, and counts their requests."""

    def __init__(self, on: Cluster) -> None:
        self.delay, self.round_trips = 0.0, 0
        self.port = urlsplit(on.database_url).port
        listener = on.stack.enter_context(socket.create_server(("127.0.0.1", 0)))
        own_port = listener.getsockname()[1]
        on.database_url = on.database_url.replace(f":{self.port}/", f":{own_port}/")
        threading.Thread(target=self.accept, args=[listener], daemon=True).start()

    def accept(self, listener: socket.socket) -> None:
        with contextlib.suppress(OSError):
            while True:
                client = listener.accept()[0]
                server = socket.create_connection(("127.0.0.1", self.port))
                for ends in (client, server, True), (server, client, False):
                    threading.Thread(target=self.carry, args=ends, daemon=True).start()

    def carry(self, source: socket.socket, sink: socket.socket, is_request: bool) -> None:
        with contextlib.suppress(OSError), source:
            sink.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, True)
            while data := source.recv(1 << 22):
                if is_request:
                    self.round_trips += 1
                    time.sleep(self.delay)
                sink.sendall(data)


def cpu_against_the_command(tasks: int, rounds: int) -> None:
    def of_children() -> float:
        usage = resource.getrusage(resource.RUSAGE_CHILDREN)
        return usage.ru_utime + usage.ru_stime

    with cluster() as on:
        servers, remora = [on.postgres, on.master()], Remora(on)
        on.worker("w1", "--slots", str(SLOTS))
        run, floor = remora.load("wide", wide(tasks)), Floor(on).load("wide", wide(tasks))
        shares: list[list[float]] = []
        for _ in range(rounds):
            until_workers_rest(on)
            before = of_children()
            floor(1)
            command, earlier = of_children() - before, [cpu_seconds(it) for it in servers]
            run(1)
            used = [cpu_seconds(it) - then for it, then in zip(servers, earlier, strict=True)]
            shares.append([100 * seconds / command for seconds in used])
        for index, who in enumerate(["PostgreSQL", "the master"]):
            report(f"wide: CPU of {who}, against the floor's", [it[index] for it in shares], "%")


def measure(options: Options) -> None:
    edges, tasks = options.size(100, 10), options.size(1000, 40)
    cpu_against_the_command(tasks, min(options.rounds, 3))
    with cluster() as on:
        proxy = Proxy(on)
        remora = with_worker(on)
        remora.apply("chain", chain(edges))
        remora.apply("wide", wide(tasks))
        wal = "select pg_current_wal_insert_lsn() - '0/0'"
        for name, count in ("chain", edges), ("wide", tasks):
            remora.run(name)
            written, round_trips = remora.sql(wal), proxy.round_trips
            remora.run(name)
            report(f"{name}: round trips per task", (proxy.round_trips - round_trips) / count, "")
            report(f"{name}: WAL per task", (remora.sql(wal) - written) / count, "bytes")
        (on.folder / "stamps").unlink()
        for delay in 0, 0.002:
            proxy.delay = delay
            what = f"an edge, with {1000 * delay:.0f} ms added to each round trip"
            report(what, remora.edges_ms("chain", edges), "ms")
