"""The reading half of DolphinScheduler's REST API, as each of its versions has it, on loopback.

It stands in for the versions that cannot run here, for faults, and for an estate of any size.
"""

from __future__ import annotations

import contextlib
import itertools
import json
import re
import threading
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any
from urllib.parse import parse_qsl, urlsplit

from dolphinscheduler_api import TASK_DEFAULTS

TOKEN = "5f0c2a9be41d47c8a3b6d1e07f94c2aa"
Json = dict[str, Any]


@dataclass
class Reply:
    body: bytes = b""
    status: int = 200
    # With a Content-Length of its own, the connection ends after the body.
    headers: dict[str, str] = field(default_factory=dict)


def data(value: object) -> Reply:
    return Reply(json.dumps({"code": 0, "msg": "success", "data": value}).encode())


def error(code: int, message: str) -> Reply:
    return Reply(json.dumps({"code": code, "msg": message, "data": None}).encode())


def page(items: Sequence[Json], query: Json) -> Reply:
    number, size = int(query["pageNo"]), int(query["pageSize"])
    return data({"totalList": items[(number - 1) * size : number * size], "total": len(items)})


def task(code: int, name: str, kind: str, params: Json, **more: object) -> Json:
    named = {"code": code, "name": name, "taskType": kind, "taskParams": params}
    return {**TASK_DEFAULTS, **named, **more}


def shell(code: int, name: str, script: str, files: Sequence[Json] = (), **more: object) -> Json:
    params = {"rawScript": script, "localParams": [], "resourceList": files}
    return task(code, name, "SHELL", params, **more)


def sql(code: int, name: str, kind: str, source: int, script: str = "select 1") -> Json:
    params = {"type": kind, "datasource": source, "sql": script, "sqlType": "1"}
    return task(code, name, "SQL", params)


def dependent(code: int, name: str, project: int, workflow: int, period: str = "today") -> Json:
    item = {"projectCode": project, "definitionCode": workflow, "depTaskCode": 0, "cycle": "day"}
    group = {"relation": "AND", "dependItemList": [{**item, "dateValue": period}]}
    dependence = {"relation": "AND", "dependTaskList": [group]}
    return task(code, name, "DEPENDENT", {"dependence": dependence})


class Mock:
    """An estate to fill and to change, also while it is read."""

    def __init__(self, version: str) -> None:
        self.name, self.url = version, ""
        self.version = tuple(map(int, version.split(".")[:2]))
        self.word = "workflow" if self.version >= (3, 3) else "process"
        self.is_admin = True
        self.projects: dict[int, str] = {}
        self.workflows: dict[int, Json] = {}
        self.schedules: dict[int, Json] = {}
        self.parameters: dict[int, dict[str, str]] = {}
        self.files: dict[int, tuple[str, bytes]] = {}
        self.users: list[Json] = [{"id": 1, "userName": "admin", "tenantCode": None}]
        self.data_sources: list[Json] = []
        self.environments: list[Json] = []
        self.task_groups: list[Json] = []
        self.alert_groups: list[Json] = []
        self.alert_instances: list[Json] = []
        # The method and the path of each request.
        self.requests: list[tuple[str, str]] = []
        # Sees each request's path and query first, and may answer in the mock's place.
        self.intercept: Callable[[str, Json], Reply | None] = lambda _path, _query: None

    def define(self, project: int, code: int, name: str, tasks: list[Json], **more: object) -> None:
        """Each task needs the one before it."""
        definition = {"code": code, "name": name, "projectCode": project, "userId": 1}
        definition |= {"releaseState": "ONLINE", "globalParams": "[]", "timeout": 0, **more}
        if self.version >= (3, 0):
            definition["executionType"] = "PARALLEL"
        codes = [0, *(it["code"] for it in tasks)]
        relations = [{"preTaskCode": a, "postTaskCode": b} for a, b in itertools.pairwise(codes)]
        self.workflows[code] = {
            f"{self.word}Definition": definition,
            f"{self.word}TaskRelationList": relations,
            "taskDefinitionList": tasks,
        }

    def definition(self, code: int) -> Json:
        return dict(self.workflows[code][f"{self.word}Definition"])

    def schedule(self, code: int, tenant: str = "default", **more: object) -> None:
        times = {"startTime": "2020-01-01 00:00:00", "endTime": "2120-01-01 00:00:00"}
        schedule = {"id": code, "crontab": "0 0 4 * * ? *", "timezoneId": "Asia/Shanghai", **times}
        schedule |= {"releaseState": "ONLINE", "warningType": "NONE", "userId": 1, **more}
        self.schedules[code] = schedule
        has_tenant = self.workflows[code][f"{self.word}Definition"]
        (schedule if self.version >= (3, 2) else has_tenant)["tenantCode"] = tenant

    def sub_workflow(self, code: int, name: str, child: int) -> Json:
        kind = f"SUB_{self.word.upper()}"
        return task(code, name, kind, {f"{self.word}DefinitionCode": child})

    def file(self, name: str, contents: bytes) -> Json:
        """Returns how a task names it."""
        number = len(self.files) + 1
        if self.version >= (3, 2):
            self.files[number] = (f"file:/dolphinscheduler/etl/resources/{name}", contents)
            return {"resourceName": self.files[number][0]}
        self.files[number] = (f"/{name}", contents)
        return {"id": number}

    def data_source(self, name: str, kind: str, address: str, database: str, **more: Any) -> int:
        params = {"user": "etl", "password": "******", "address": address, "database": database}
        params |= {"jdbcUrl": f"{address}/{database}", **more}
        if "other" in more and self.version < (3, 2):
            params["other"] = "".join(f"{key}={value}&" for key, value in more["other"].items())
        record = {"id": len(self.data_sources) + 1, "name": name, "type": kind}
        self.data_sources.append({**record, "connectionParams": json.dumps(params)})
        return len(self.data_sources)

    def alert_instance(self, name: str, plugin: str, **settings: str) -> int:
        form = json.dumps([{"field": key, "value": value} for key, value in settings.items()])
        record = {"id": len(self.alert_instances) + 1, "instanceName": name}
        record |= {"alertPluginName": plugin, "pluginInstanceParams": form}
        self.alert_instances.append(record)
        return len(self.alert_instances)

    def answer(self, path: str, query: Json) -> Reply:
        lists: dict[str, tuple[tuple[int, int], list[Json]]] = {
            "datasources": ((2, 0), self.data_sources),
            "environment/list-paging": ((2, 0), self.environments),
            "task-group/list-paging": ((3, 0), self.task_groups),
            "cluster/list-paging": ((3, 1), []),
        }
        if path in lists and self.version >= lists[path][0]:
            return page(lists[path][1], query)
        if found := re.fullmatch(r"projects/(\d+)/(.+)", path):
            return self.answer_in_project(int(found[1]), found[2], query)
        if path.startswith("resources/"):
            return self.answer_of_files(path.removeprefix("resources/"), query)
        match path:
            case "projects":
                projects = self.projects.items()
                return page([{"id": it, "code": it, "name": name} for it, name in projects], query)
            case "users/get-user-info":
                kind = "ADMIN_USER" if self.is_admin else "GENERAL_USER"
                return data({"id": 1, "userName": "ann", "userType": kind})
            case "users/list-paging":
                return page(self.users, query) if self.is_admin else error(30001, "no privilege")
            case "alert-groups/list":
                return data(self.alert_groups)
            case "alert-plugin-instances/list":
                return data(self.alert_instances or None)
            case "ui-plugins/query-product-info" if self.version >= (3, 3):
                return data({"version": self.name})
        return Reply(status=404)

    def answer_in_project(self, project: int, path: str, query: Json) -> Reply:
        if path == f"{self.word}-definition/simple-list":
            key = f"{self.word}Definition"
            all_of_them = (it[key] for it in list(self.workflows.values()))
            return data(
                [{"code": it["code"]} for it in all_of_them if it["projectCode"] == project]
            )
        if found := re.fullmatch(rf"{self.word}-definition/(\d+)", path):
            workflow = self.workflows.get(int(found[1]))
            return data(workflow) if workflow else error(50003, "it does not exist")
        if path == "schedules":
            schedule = self.schedules.get(int(query[f"{self.word}DefinitionCode"]))
            return page([schedule] if schedule else [], query)
        if path == "project-parameter" and self.version >= (3, 2):
            pairs = enumerate(self.parameters.get(project, {}).items())
            return page([{"id": n, "paramName": k, "paramValue": v} for n, (k, v) in pairs], query)
        return Reply(status=404)

    def answer_of_files(self, path: str, query: Json) -> Reply:
        if self.version < (3, 2) and path == "list":
            files = [{"id": it, "fullName": name} for it, (name, _) in self.files.items()]
            return data([{"id": 1000, "fullName": "/folder", "children": files}])
        for number, (name, contents) in self.files.items():
            by_name = path == "download" and query["fullName"] == name
            if by_name if self.version >= (3, 2) else path == f"{number}/download":
                return Reply(contents, headers={"Content-Disposition": "attachment"})
        return error(20011, "download resource file error")


@contextlib.contextmanager
def serving(mock: Mock) -> Iterator[Mock]:
    class Handler(BaseHTTPRequestHandler):
        protocol_version, disable_nagle_algorithm, wbufsize = "HTTP/1.1", True, -1

        def parse_request(self) -> bool:
            if is_valid := super().parse_request():
                mock.requests.append((self.command, self.path))
            return is_valid

        def do_GET(self) -> None:
            url = urlsplit(self.path)
            path, query = url.path.removeprefix("/dolphinscheduler/"), dict(parse_qsl(url.query))
            refusal = Reply(status=401) if self.headers["token"] != TOKEN else None
            reply = refusal or mock.intercept(path, query) or mock.answer(path, query)
            self.send_response(reply.status)
            for name, value in {"Content-Length": str(len(reply.body)), **reply.headers}.items():
                self.send_header(name, value)
            self.end_headers()
            self.wfile.write(reply.body)
            self.close_connection = "Content-Length" in reply.headers

        def handle(self) -> None:
            with contextlib.suppress(ConnectionError):  # An import that fails hangs up.
                super().handle()

        def log_message(self, *_: object, **__: object) -> None:
            pass

    class Server(ThreadingHTTPServer):
        request_queue_size = 64

    with Server(("127.0.0.1", 0), Handler) as server:
        mock.url = f"http://127.0.0.1:{server.server_port}/dolphinscheduler"
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        try:
            yield mock
        finally:
            server.shutdown()
