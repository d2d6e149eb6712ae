"""A client for the DolphinScheduler that scripts/dolphinscheduler runs."""

from __future__ import annotations

import json
import urllib.request
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any
from urllib.parse import urlencode

VERSION = "3.1.1"
ENDED = {"SUCCESS", "FAILURE", "STOP"}
TASK_DEFAULTS = {
    "description": "",
    "flag": "YES",
    "taskPriority": "MEDIUM",
    "workerGroup": "default",
    "environmentCode": -1,
    "failRetryTimes": 0,
    "failRetryInterval": 1,
    "delayTime": 0,
    "timeoutFlag": "CLOSE",
    "timeout": 0,
    "cpuQuota": -1,
    "memoryMax": -1,
}


class Refusal(Exception):
    """The server answered, and its code is not that of a success."""


@dataclass(frozen=True)
class Api:
    url: str
    headers: Mapping[str, str]

    @staticmethod
    def with_token(url: str, token: str) -> Api:
        return Api(url, {"token": token})

    @staticmethod
    def signed_in(url: str, user: str, password: str) -> Api:
        return Api(url, Api(url, {}).post("login", userName=user, userPassword=password))

    def get(self, path: str, /, **query: object) -> Any:
        return self.send(f"{path}?{form(query)}", None, {})

    def post(self, path: str, /, **fields: object) -> Any:
        return self.send(path, form(fields).encode(), {})

    def post_json(self, path: str, body: object) -> Any:
        return self.send(path, json.dumps(body).encode(), {"Content-Type": "application/json"})

    def send(self, path: str, body: bytes | None, headers: Mapping[str, str]) -> Any:
        request = urllib.request.Request(f"{self.url}/{path}", body, {**self.headers, **headers})
        direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        with direct.open(request, timeout=300) as response:
            reply = json.load(response)
        if isinstance(reply, list):  # An export has no envelope.
            return reply
        if reply["code"]:
            raise Refusal(f"{path}: {reply['msg']}")
        return reply["data"]


def form(fields: Mapping[str, object]) -> str:
    return urlencode({k: v if isinstance(v, str) else json.dumps(v) for k, v in fields.items()})


class Project:
    """A new project, whose workflows run as the tenant."""

    def __init__(self, api: Api, name: str, tenant: str) -> None:
        self.api, self.tenant = api, tenant
        self.code = api.post("projects", projectName=name)["code"]
        self.path = f"projects/{self.code}"

    def new_task_codes(self, names: Sequence[str]) -> dict[str, int]:
        codes: list[int] = []
        while missing := min(len(names) - len(codes), 100):  # It gives no more at once.
            codes += self.api.get(f"{self.path}/task-definition/gen-task-codes", genNum=missing)
        return dict(zip(names, codes, strict=True))

    def define(
        self,
        name: str,
        tasks: Sequence[Mapping[str, Any]],
        needs: Mapping[int, Sequence[int]],
        parameters: Sequence[Mapping[str, str]] = (),
    ) -> int:
        """Puts a workflow online, and returns its code.

        A task has at least `code`, `name`, `taskType` and `taskParams`. `needs` is in codes.
        """
        relations = [
            {"name": "", "conditionType": "NONE", "conditionParams": {}}
            | {"preTaskCode": need, "preTaskVersion": 1 if need else 0}
            | {"postTaskCode": task["code"], "postTaskVersion": 1}
            for task in tasks
            for need in needs.get(task["code"]) or [0]
        ]
        code: int = self.api.post(
            f"{self.path}/process-definition",
            name=name,
            tenantCode=self.tenant,
            globalParams=parameters,
            locations=[],
            taskDefinitionJson=[{**TASK_DEFAULTS, **task} for task in tasks],
            taskRelationJson=relations,
        )["code"]
        release = f"{self.path}/process-definition/{code}/release"
        self.api.post(release, name=name, releaseState="ONLINE")
        return code

    def start(self, workflow: int, **options: object) -> None:
        defaults = {"scheduleTime": "", "failureStrategy": "CONTINUE", "warningType": "NONE"}
        defaults |= {"processInstancePriority": "MEDIUM", "execType": "START_PROCESS"}
        path = f"{self.path}/executors/start-process-instance"
        self.api.post(path, processDefinitionCode=workflow, **{**defaults, **options})

    def runs(self, **filters: object) -> list[dict[str, Any]]:
        return self.listed("process-instances", **filters)

    def count_runs(self, **filters: object) -> int:
        page = self.api.get(f"{self.path}/process-instances", pageNo=1, pageSize=1, **filters)
        return int(page["total"])

    def listed(self, what: str, **filters: object) -> list[dict[str, Any]]:
        page = self.api.get(f"{self.path}/{what}", pageNo=1, pageSize=100_000, **filters)
        return list(page["totalList"])
