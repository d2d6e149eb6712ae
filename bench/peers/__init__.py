"""The systems that the benchmark measures beside Remora, each tuned to be as fast as it can be.

Making one installs it if need be, and starts it on loopback. It ends with the cluster.
"""

import os
from collections.abc import Callable

from cluster import Cluster

from .common import Graph, Start, System
from .dolphinscheduler import SOURCE_VARIABLE, DolphinScheduler
from .systems import Airflow, Dbos, Temporal

__all__ = ["PEERS", "Graph", "Start", "System", "why_left_out"]

# The arguments are a fresh cluster, the command of every task, and how many may run at once.
PEERS: dict[str, Callable[[Cluster, str, int], System]] = {
    "Temporal": Temporal,
    "Airflow": Airflow,
    "DBOS": Dbos,
    "DolphinScheduler": DolphinScheduler,
}


def why_left_out(name: str) -> str | None:
    if name == "DolphinScheduler" and not os.environ.get(SOURCE_VARIABLE):
        return f"set {SOURCE_VARIABLE} to a checkout of its tag 3.1.1"
    return None
