"""DolphinScheduler's standalone server, on PostgreSQL.

No setting shortens an edge: the master looks at its tasks' results once a second, and at new runs
as often. Both sleeps are constants in its code (TaskEventService, MasterSchedulerBootstrap).
Its cache of definitions stays off, as it ships: with that, the standalone server starts no run.
"""

from cluster import Cluster
from dolphinscheduler_api import VERSION, Api, Project
from support import wait_for

from .common import DEADLINE_S, Graph, Start, create_database, warm_up

SOURCE_VARIABLE = "REMORA_TEST_DOLPHINSCHEDULER_SOURCE"


class DolphinScheduler:
    version = f"DolphinScheduler {VERSION}"

    def __init__(self, cluster: Cluster, command: str, slots: int) -> None:
        settings = {
            "worker.exec-threads": slots,
            "master.exec-threads": 100,  # As a master of its own has.
            # Only the slots are to bind.
            "master.fetch-command-num": 200,
            "master.dispatch-task-number": slots,
            "spring.datasource.hikari.maximum-pool-size": 3 * slots,
            # With one worker, there is nothing to weigh.
            "master.host-selector": "round_robin",
            "audit.enabled": "false",
            "metrics.enabled": "false",
            # The tasks keep their logs, as Remora's do.
            "logging.level.org.apache.dolphinscheduler": "WARN",
            "logging.level.org.apache.dolphinscheduler.StandaloneServer": "INFO",
        }
        java = ["-server", "-Xms2g", "-Xmx2g", *(f"-D{k}={v}" for k, v in settings.items())]
        ready = cluster.start_engine(
            "dolphinscheduler",
            REMORA_TEST_DOLPHINSCHEDULER_DATABASE=create_database(cluster, "dolphinscheduler"),
            REMORA_TEST_DOLPHINSCHEDULER_JAVA=" ".join(java),
            MARKS=cluster.env["MARKS"],
            PATH=cluster.env["PATH"],
        )
        self.command = command
        self.project = Project(Api.with_token(ready["url"], ready["token"]), "b", ready["tenant"])
        warm_up(self.define, slots)

    def load(self, name: str, graph: Graph) -> Start:
        return self.define(name, graph, self.command)

    def define(self, name: str, graph: Graph, command: str) -> Start:
        codes = self.project.new_task_codes(list(graph))
        script = {"rawScript": command, "localParams": [], "resourceList": []}
        tasks = [
            {"code": code, "name": task, "taskType": "SHELL", "taskParams": script}
            for task, code in codes.items()
        ]
        needs = {codes[task]: [codes[need] for need in graph[task]] for task in graph}
        workflow = self.project.define(name, tasks, needs)
        return lambda runs: self.start(name, workflow, runs)

    def start(self, name: str, workflow: int, runs: int) -> None:
        def count(state: str) -> int:
            return self.project.count_runs(processDefineCode=workflow, stateType=state)

        wanted = count("SUCCESS") + runs
        for _ in range(runs):
            self.project.start(workflow)

        def ended() -> bool:
            if count("FAILURE"):
                raise RuntimeError(f"DolphinScheduler failed a run of {name}")
            return count("SUCCESS") == wanted

        # Seldom, because the same process runs the tasks.
        wait_for(f"DolphinScheduler's runs of {name}", ended, seconds=DEADLINE_S, pause=1)
