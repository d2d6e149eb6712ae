"""Runs one task of an Airflow DAG from the DAG's own file, with no scheduler and no database.

`remora import airflow` wrote this file. It needs Airflow 2 or 3's libraries, and these variables:

    AIRFLOW_DAGS, AIRFLOW_FILE, AIRFLOW_DAG   the folder of DAGs, the file in it, and the DAG's ID
    AIRFLOW_GRAPH                             a digest of the DAG's tasks when it was imported
    AIRFLOW_START, AIRFLOW_END                the data interval, unless the timetable must give it
    AIRFLOW_PARAMS                            the run's parameters, as JSON
    AIRFLOW_VAR_*, AIRFLOW_CONN_*             the variables and connections that the task may use
    XCOM_*                                    each earlier task that it reads, as JSON
    MAP_INDEX                                 for an item of a mapped task

Each XCom becomes an output with its text. Those that are not plain text are also in the output
`xcom`, as JSON.
"""

from __future__ import annotations

import argparse
import asyncio
import contextlib
import hashlib
import importlib
import inspect
import json
import logging
import math
import os
import re
import signal
import sys
import traceback
import uuid
from collections.abc import Iterable, Mapping, Sequence
from datetime import timedelta
from pathlib import Path
from typing import Any, NoReturn

RETURNED = "return_value"
XCOM_LIMIT_BYTES = 48 << 10
OWN_OUTPUTS = {"xcom", "length", "skip", "skipped"}
NOT_YET, FAILED = 1, 2
# The names in a task's context that only Airflow's database could answer.
GONE = [
    *("inlet_events", "triggering_asset_events", "triggering_dataset_events"),
    *("task_state_store", "asset_state_store", "partition_key", "partition_date"),
    *("prev_start_date_success", "prev_end_date_success", "prev_execution_date_success"),
    *("prev_data_interval_start_success", "prev_data_interval_end_success"),
]
IMPORTED = json.loads(Path(__file__).with_name("imported.txt").read_text())
MISSING: Any = object()


class Unreachable(BaseException):
    """Not an `Exception`, so that no `except Exception` goes on with a wrong value."""


class NotYet(BaseException):
    """Ends a sensor's try."""


def unreachable(what: str) -> NoReturn:
    raise Unreachable(f"{what} cannot be reached from Remora")


class Gone:
    """Stands for a value that only Airflow had. Any use of it fails."""

    def __init__(self, name: str) -> None:
        self._name = name

    def __repr__(self) -> str:
        return f"<{self._name}, which Remora does not have>"

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        unreachable(f"`{self._name}.{name}`")

    def _fail(self, *_: Any, **__: Any) -> NoReturn:
        unreachable(f"`{self._name}`")

    __str__ = __bool__ = __iter__ = __len__ = __getitem__ = __call__ = __format__ = _fail


class Known(Gone):
    """Has the given attributes, and fails for any other."""

    def __init__(self, name: str, **attributes: Any) -> None:
        super().__init__(name)
        vars(self).update(attributes)

    def __bool__(self) -> bool:  # type: ignore[override]
        return True

    __str__ = Gone.__repr__  # type: ignore[assignment]
    __format__ = object.__format__  # type: ignore[assignment]


def load(*places: str) -> Any:
    """The first of these `module:name` that this version of Airflow has."""
    for place in places:
        module, name = place.split(":")
        with contextlib.suppress(ImportError, AttributeError):
            return getattr(importlib.import_module(module), name)
    raise ImportError(f"{sys.executable} has no {places[0]}")


def variable_name(prefix: str, name: str) -> str:
    plain = re.sub(r"[^\x00-\x7f]", lambda it: f"u{ord(it[0]):x}", name)
    return prefix + re.sub(r"\W", "_", plain).upper()


class Airflow:
    """Airflow's libraries, cut off from its database."""

    def __init__(self) -> None:
        os.environ.update(IMPORTED["settings"])
        os.environ["AIRFLOW__DATABASE__SQL_ALCHEMY_CONN"] = "sqlite:////dev/null/none"
        os.environ["_AIRFLOW__SKIP_DATABASE_EXECUTOR_COMPATIBILITY_CHECK"] = "1"
        os.environ["AIRFLOW__CORE__LOAD_EXAMPLES"] = "False"
        version = load("airflow:__version__")
        if version.split(".")[0] != IMPORTED["version"].split(".")[0]:
            raise ImportError(f"it was imported from Airflow {IMPORTED['version']}, not {version}")
        self.is_3 = version.startswith("3.")
        load("sqlalchemy.event:listen")(
            load("airflow.settings:engine"),
            "do_connect",
            lambda *_: unreachable("Airflow's database"),
        )
        environment = load("airflow.secrets.environment_variables:EnvironmentVariablesBackend")
        environment.get_variable = lambda _, key, *a, **k: given("AIRFLOW_VAR_", key)
        environment.get_conn_value = lambda _, conn_id, *a, **k: given("AIRFLOW_CONN_", conn_id)
        database = load("airflow.secrets.metastore:MetastoreBackend")
        database.get_variable = database.get_connection = lambda *_, **__: None
        self.variable = self.load("sdk:Variable", "models:Variable")
        for variable in {self.variable, load("airflow.models:Variable")}:
            variable.set = variable.update = variable.delete = Gone("Variable.set")

    def load(self, in_3: str, in_2: str) -> Any:
        return load(f"airflow.{in_3 if self.is_3 else in_2}")

    def error(self, name: str) -> Any:
        return load(f"airflow.sdk.exceptions:{name}", f"airflow.exceptions:{name}")

    def dag(self) -> Any:
        folder, name = os.environ["AIRFLOW_DAGS"], os.environ["AIRFLOW_DAG"]
        path = os.path.join(folder, os.environ["AIRFLOW_FILE"])
        sys.path.append(folder)
        if self.is_3:
            load("airflow.settings:prepare_syspath_for_config_and_plugins")()
        new_bag = load("airflow.dag_processing.dagbag:DagBag", "airflow.models.dagbag:DagBag")
        bag = new_bag(folder, collect_dags=False)
        dag = next((it for it in bag.process_file(path) if it.dag_id == name), None)
        if dag is None:
            causes = re.findall(r"(?m)^[\w.]+: .*", "\n".join(bag.import_errors.values()))[-1:]
            raise ImportError(f"{path} gives no DAG `{name}` on this worker. {' '.join(causes)}")
        edges = sorted([it.task_id, *sorted(it.upstream_task_ids)] for it in dag.tasks)
        graph = hashlib.sha256(json.dumps(edges).encode()).hexdigest()[:12]
        if graph != os.environ.get("AIRFLOW_GRAPH", graph):
            raise ImportError(f"the tasks of `{name}` have changed: import it again")
        return dag

    def to_json(self, value: Any) -> Any:
        if self.is_3:
            return load("airflow.sdk.serde:serialize", "airflow.serialization.serde:serialize")(
                value
            )
        return json.loads(json.dumps(value, cls=load("airflow.utils.json:XComEncoder")))

    def from_json(self, value: Any) -> Any:
        if self.is_3:
            places = ["airflow.sdk.serde:deserialize", "airflow.serialization.serde:deserialize"]
            return load(*places)(value)
        return json.loads(json.dumps(value), cls=load("airflow.utils.json:XComDecoder"))


def given(prefix: str, name: str) -> str | None:
    """A variable or a connection. One that Airflow may have had is never taken to be unset."""
    variable = variable_name(prefix, name)
    was_set = IMPORTED["may_have_more"] or {name, name.upper()} & set(IMPORTED["names"])
    if variable not in os.environ and was_set:
        raise Unreachable(f"`{name}` was not given: add {variable} to the task's env or secrets")
    return os.environ.get(variable)


class XComs:
    """Those of the earlier tasks, and those that this task pushes."""

    def __init__(self, airflow: Airflow, task: Any, map_index: int) -> None:
        self.airflow, self.task, self.map_index = airflow, task, map_index
        self.pushed: dict[str, Any] = {}

    def push(self, key: str, value: Any, **_: Any) -> None:
        self.pushed[key] = self.airflow.to_json(value)

    def of(self, task_id: str, key: str) -> list[Any]:
        """The value that each instance of a task has pushed, or MISSING."""
        variable, task = variable_name("XCOM_", task_id), self.task.dag.task_dict.get(task_id)
        if task is None:
            return [MISSING]
        if task_id == self.task.task_id:
            instances = [self.pushed]
        elif variable not in os.environ:
            raise Unreachable(
                f"the XComs of `{task_id}` were not given: add "
                f'`{variable}: "{{{{ tasks.NAME }}}}"` to the env of a task that needs it'
            )
        else:
            earlier = json.loads(os.environ[variable])
            items = [earlier["outputs"]]
            if is_expanded(task):
                if earlier["failed"]:
                    unreachable(f"the XComs of `{task_id}`, a mapped task that has failed,")
                lists = {name: json.loads(it) for name, it in earlier["outputs"].items()}
                items = [dict(zip(lists, values)) for values in zip(*lists.values())]
            instances = [
                {k: v for k, v in it.items() if k not in OWN_OUTPUTS and v is not None}
                | json.loads(it.get("xcom") or "{}")
                for it in items
            ]
        return [self.airflow.from_json(it[key]) if key in it else MISSING for it in instances]

    def pull(
        self,
        task_ids: str | Iterable[str] | None = None,
        dag_id: str | None = None,
        key: str = RETURNED,
        include_prior_dates: bool = False,
        *,
        map_indexes: int | Iterable[int] | None = None,
        default: Any = None,
        run_id: str | None = None,
    ) -> Any:
        if include_prior_dates or run_id or not key or dag_id not in (None, self.task.dag_id):
            unreachable("an XCom of another run, or with no key,")
        if task_ids is None:
            task_ids = self.task.task_id if self.airflow.is_3 else self.only_pusher(key)
        names = [task_ids] if isinstance(task_ids, str) else list(task_ids)
        found = []
        for name in names:
            values = self.of(name, key)
            if map_indexes is not None and map_indexes != -1:
                indexes = [map_indexes] if isinstance(map_indexes, int) else map_indexes
                values = [values[it] if 0 <= it < len(values) else MISSING for it in indexes]
            values = [it for it in values if it is not MISSING]
            # Airflow 3 gives the default only where it is asked for a map index.
            nothing = None if map_indexes is None else default
            found += values or ([nothing] if self.airflow.is_3 else [])
        if not isinstance(task_ids, str):
            return found
        task = self.task.dag.task_dict.get(task_ids)
        is_list = task and is_expanded(task) and not isinstance(map_indexes, int)
        if self.airflow.is_3:
            return found[0] if len(found) == 1 else found
        return default if not found else found if is_list else found[0]

    def only_pusher(self, key: str) -> str:
        """Airflow 2 takes the latest XCom of any task, and only its database knew the order."""
        names = [it for it in self.task.dag.task_ids if variable_name("XCOM_", it) in os.environ]
        names = [it for it in names if any(value is not MISSING for value in self.of(it, key))]
        if len(names) != 1:
            unreachable(f"the latest XCom `{key}` of any task")
        return str(names[0])

    def resolve(self, argument: Any) -> Any:
        task, key = argument.operator, argument.key
        values, group = self.of(task.task_id, key), task.get_closest_mapped_task_group()
        if group and group is self.task.get_closest_mapped_task_group():
            values = values[self.map_index :]
        elif is_expanded(task):
            return [it for it in values if it is not MISSING]
        if values and values[0] is not MISSING:
            return values[0]
        if key == RETURNED or getattr(task, "multiple_outputs", False):
            return None
        raise LookupError(f"`{task.task_id}` has pushed no XCom `{key}`")

    def outputs(self, is_read: bool) -> dict[str, str]:
        outputs, typed = {}, {}
        for key, value in self.pushed.items():
            text = str(self.airflow.from_json(value))
            is_name = re.fullmatch(r"(?!REMORA_)[\w-]{1,128}", key, re.ASCII)
            if is_name and key not in OWN_OUTPUTS and "\0" not in text:
                outputs[key] = text
            if key not in outputs or not isinstance(value, str):
                typed[key] = value
        if len(json.dumps(self.pushed, ensure_ascii=False).encode()) > XCOM_LIMIT_BYTES:
            if is_read:
                raise ValueError("its XComs have over 48 KiB: pass on a file's path instead")
            print("Its XComs have over 48 KiB. No task reads them, so they are dropped.")
            return {}
        return outputs | ({"xcom": json.dumps(typed, ensure_ascii=False)} if typed else {})


def is_expanded(task: Any) -> bool:
    return hasattr(task, "partial_kwargs") or task.get_closest_mapped_task_group() is not None


def expand(source: Any, context: Any, map_index: int) -> tuple[Mapping[str, Any], set[int]]:
    """One item's arguments, and the IDs of the values among them that are not templates."""

    def resolved(value: Any) -> Any:
        return value.resolve(context) if hasattr(value, "resolve") else value

    if not isinstance(source.value, Mapping):
        arguments = resolved(resolved(source.value)[map_index])
        return arguments, set()
    arguments, finished = {}, set()
    for name, value in reversed(list(source.value.items())):
        items = resolved(value)
        items = list(items.items()) if isinstance(items, Mapping) else items
        map_index, index = divmod(map_index, len(items))
        arguments[name] = items[index]
        finished |= {id(arguments[name])} if hasattr(value, "resolve") else set()
    return arguments, finished


def data_interval(table: Any) -> tuple[Any, Any]:
    """That of Airflow's run that starts at this run's tick."""

    def time(variable: str) -> Any:
        text = os.environ.get(variable) or os.environ["REMORA_SCHEDULED_AT"]
        return load("pendulum:parse")(text).in_timezone("UTC").replace(microsecond=0)

    # The workflow's other tasks have these too, also in a run that is not for a tick.
    if "AIRFLOW_START" in os.environ:
        return time("AIRFLOW_START"), time("AIRFLOW_END")
    tick, hour = time("REMORA_SCHEDULED_AT"), timedelta(hours=1)
    interval = table.infer_manual_data_interval(run_after=tick)
    zone = getattr(table, "_timezone", tick.tzinfo)
    before, after = (it.astimezone(zone).utcoffset() for it in (tick - hour, tick + hour))
    if before != after:
        # Airflow starts a run up to an hour later than Remora when its time is skipped or repeated.
        limits = load("airflow.timetables.base:TimeRestriction")(None, None, catchup=True)
        last = table.infer_manual_data_interval(run_after=tick - 3 * hour)
        while last.end < tick:
            run = table.next_dagrun_info(last_automated_data_interval=last, restriction=limits)
            last = run.data_interval
        interval = last if last.end <= tick + hour else interval
    return interval.start.in_timezone("UTC"), interval.end.in_timezone("UTC")


def dates(airflow: Airflow, dag: Any) -> dict[str, Any]:
    table = (getattr(dag, "parent_dag", None) or dag).timetable
    with contextlib.suppress(ImportError):
        table = load("airflow.serialization.encoders:coerce_to_core_timetable")(table)
    start, end = data_interval(table)
    kind = "manual" if type(table).__name__ == "NullTimetable" else "scheduled"
    values = {
        "logical_date": start,
        "data_interval_start": start,
        "data_interval_end": end,
        "run_id": f"{kind}__{(end if airflow.is_3 else start).isoformat()}",
        "ts": start.isoformat(),
        "ts_nodash": start.strftime("%Y%m%dT%H%M%S"),
        "ts_nodash_with_tz": start.strftime("%Y%m%dT%H%M%S+0000"),
    }
    days = {"ds": start}
    if not airflow.is_3:
        # Only a timetable with data intervals has a run before this one.
        earlier = start if kind == "manual" else None
        if isinstance(table, load("airflow.timetables.interval:_DataIntervalTimetable")):
            earlier = table._get_prev(start)
        later = table._get_next(start) if hasattr(table, "_get_next") else start
        values |= {"execution_date": start, "prev_execution_date": earlier}
        values |= {"next_execution_date": later}
        days |= {"prev_ds": earlier, "next_ds": later}
        days |= {"yesterday_ds": start - timedelta(1), "tomorrow_ds": start + timedelta(1)}
    for name, day in days.items():
        values[name] = day and day.strftime("%Y-%m-%d")
        values[f"{name}_nodash"] = day and day.strftime("%Y%m%d")
    return values


def context_of(airflow: Airflow, task: Any, xcoms: XComs) -> Any:
    dag, values = task.dag, dates(airflow, task.dag)
    params = json.loads(os.environ.get("AIRFLOW_PARAMS") or "{}")
    # In Airflow, parameters are overridden through the run's `conf`.
    defaults = {name: dag.params.get_param(name).value for name in dag.params}
    conf = {k: v for k, v in params.items() if k in defaults and v not in (defaults[k], None)}
    conf |= {} if "conf" in defaults else params.get("conf") or {}
    merged = load("copy:deepcopy")(dag.params)
    merged.update(task.params or {})
    merged.update(conf)

    times = ["logical_date", "execution_date", "run_id"]
    shared = {name: values[name] for name in times if name in values} | {"dag_id": dag.dag_id}
    run = Known("dag_run", **shared, conf=conf, run_type=values["run_id"].split("__")[0])
    vars(run).update({it: values[it] for it in ("data_interval_start", "data_interval_end")})
    vars(run).update(run_after=values["data_interval_end"], team_name=None, external_trigger=False)
    instance = Known("ti", **shared, task=task, task_id=task.task_id, dag_run=run)
    vars(instance).update(xcom_push=xcoms.push, xcom_pull=xcoms.pull, map_index=xcoms.map_index)
    vars(instance).update(try_number=int(os.environ["REMORA_ATTEMPT"]), max_tries=task.retries)
    vars(instance).update(hostname=os.uname().nodename, log=logging.getLogger("airflow.task"))

    def accessor(name: str) -> Any:
        return airflow.load(f"sdk.execution_time.context:{name}", f"utils.context:{name}")

    load(
        "airflow.sdk.plugins_manager:integrate_macros_plugins",
        "airflow.plugins_manager:integrate_macros_plugins",
    )()
    values |= {name: Gone(name) for name in GONE}
    values |= {
        "dag": dag,
        "task": task,
        "dag_run": run,
        "ti": instance,
        "task_instance": instance,
        "task_instance_key_str": f"{dag.dag_id}__{task.task_id}__{values['ds_nodash']}",
        "params": merged.validate(),
        "inlets": task.inlets,
        "outlets": task.outlets,
        "map_index_template": None,
        "var": {
            it: accessor("VariableAccessor")(deserialize_json=it == "json")
            for it in ("json", "value")
        },
        "conn": accessor("ConnectionAccessor")(),
    }
    with contextlib.suppress(ImportError):
        values["outlet_events"] = accessor("OutletEventAccessors")()
    if airflow.is_3:
        return values | {"macros": accessor("MacrosAccessor")()}
    values |= {"macros": importlib.import_module("airflow.macros"), "test_mode": False}
    return accessor("Context")(values | {"conf": load("airflow.configuration:conf")})


def record_skips(task: Any, outputs: dict[str, str]) -> None:
    """Makes a branch or a short circuit name the tasks to skip, in the output `skip`."""

    def skip(*args: Any, **kwargs: Any) -> None:
        tasks = kwargs["tasks"] if "tasks" in kwargs else args[-1]
        outputs["skip"] = json.dumps(sorted(it.task_id for it in tasks), ensure_ascii=False)

    def skip_all_except(ti: Any, branch_task_ids: Any) -> None:
        chosen = [branch_task_ids] if isinstance(branch_task_ids, str) else branch_task_ids or []
        followed = set()
        for name in chosen:
            followed |= {name, *task.dag.get_task(name).get_flat_relative_ids(upstream=False)}
        skip([it for it in task.downstream_list if it.task_id not in followed])

    task.skip, task.skip_all_except = skip, skip_all_except


def keep_from_database(task: Any, context: Any) -> None:
    """Turns off what Airflow's own operators would record in its database, or look up there."""

    if getattr(task, "mode", None) == "reschedule":
        task.mode = "poke"
    if getattr(task, "durable", False):
        task.durable = False
    # Airflow 2's `@task.bash` renders the command that its function has made, and then records it.
    if hasattr(task, "refresh_bash_command"):
        task.refresh_bash_command = lambda _: task.render_template_fields(context)
    # The importer has seen to it that this function takes no assets.
    if type(task).__name__ == "_AssetMainOperator":
        names = inspect.signature(task.python_callable).parameters
        given = {"context": context, "outlet_events": context["outlet_events"]}
        task.determine_kwargs = lambda _: {k: v for k, v in given.items() if k in names}


def poll_once(task: Any) -> None:
    """Makes a sensor poke once. Its timeout counts the pauses of the tries so far."""

    def not_yet(*_: Any) -> NoReturn:
        raise NotYet

    waited = (int(os.environ["REMORA_TRY"]) - 1) * max(task.poke_interval, 0.1)
    task.timeout = -1 if waited >= task.timeout else math.inf
    task._get_next_poke_interval, task.deferrable = not_yet, False


def execute(airflow: Airflow, task: Any, context: Any) -> Any:
    """Runs the operator, and waits here for any trigger that it defers to."""

    async def first_event(trigger: Any) -> Any:
        async for event in trigger.run():
            return event.payload

    method = task.execute
    arguments: dict[str, Any] = {}
    while True:
        try:
            return method(context, **arguments)
        except SystemExit as stop:
            # Airflow 2 takes `sys.exit(0)` for a return, and Airflow 3 for a failure.
            if airflow.is_3 or stop.code not in (None, 0):
                raise
            return None
        except airflow.error("TaskDeferred") as deferred:
            limit = deferred.timeout
            limit = limit.total_seconds() if isinstance(limit, timedelta) else limit
            event = asyncio.run(asyncio.wait_for(first_event(deferred.trigger), limit))
            method = getattr(task, deferred.method_name)
            arguments = {**(deferred.kwargs or {}), "event": event}


def run(airflow: Airflow, flags: argparse.Namespace, outputs: dict[str, str]) -> None:
    task, map_index = airflow.dag().get_task(flags.task), int(os.environ.get("MAP_INDEX", "-1"))
    feeds_a_mapping = not is_expanded(task) and any(task.iter_mapped_dependants())
    task = task.prepare_for_execution()
    xcoms = XComs(airflow, task, map_index)
    plain = airflow.load("sdk.definitions.xcom_arg:PlainXComArg", "models.xcom_arg:PlainXComArg")
    plain.resolve = lambda this, *_, **__: xcoms.resolve(this)
    for name in ("DictOfListsExpandInput", "ListOfDictsExpandInput"):
        places = f"sdk.definitions._internal.expandinput:{name}", f"models.expandinput:{name}"
        airflow.load(*places).resolve = lambda this, it, *_, **__: expand(this, it, map_index)
    with contextlib.suppress(ImportError):
        places = "sdk.bases.operator:ExecutorSafeguard", "models.baseoperator:ExecutorSafeguard"
        airflow.load(*places).test_mode = True

    context = context_of(airflow, task, xcoms)
    places = "sdk.execution_time.context", "models.taskinstance"
    with airflow.load(*(f"{it}:set_current_context" for it in places))(context):
        task.render_template_fields(context)
        task = context["task"]
        places = "sdk.execution_time.context", "utils.operator_helpers"
        to_variables = airflow.load(*(f"{it}:context_to_airflow_vars" for it in places))
        os.environ.update(to_variables(context, in_env_var_format=True))
        signal.signal(signal.SIGTERM, lambda *_: (task.on_kill(), sys.exit(FAILED)))
        record_skips(task, outputs)
        keep_from_database(task, context)
        if flags.poll:
            poll_once(task)
        if airflow.is_3 and task._pre_execute_hook:
            task._pre_execute_hook(context)
        task.pre_execute(context)
        try:
            result = execute(airflow, task, context)
        except airflow.error("AirflowSkipException"):
            # What it has pushed so far stays, for the tasks that run after a skip.
            outputs.update(xcoms.outputs(flags.is_read))
            raise
        if airflow.is_3 and task._post_execute_hook:
            task._post_execute_hook(context, result)
        task.post_execute(context, result)

    if result is not None and task.do_xcom_push:
        for key, value in result.items() if getattr(task, "multiple_outputs", False) else ():
            xcoms.push(key, value)
        xcoms.push(RETURNED, result)
    if feeds_a_mapping:
        if not isinstance(result, (Sequence, dict)) or isinstance(result, (str, bytes)):
            raise TypeError(f"a task is mapped over its value, which is a {type(result).__name__}")
        outputs["length"] = str(len(result))
    outputs.update(xcoms.outputs(flags.is_read))


def outcome(flags: argparse.Namespace, outputs: dict[str, str]) -> int:
    airflow = Airflow()
    try:
        run(airflow, flags, outputs)
    except NotYet:
        print("The sensor's condition is not met yet.")
        return NOT_YET
    except airflow.error("AirflowSkipException") as skip:
        if not flags.may_skip:
            raise Unreachable(
                "it skips itself, which the tasks after it do not allow for"
            ) from skip
        print(f"The task skips itself. {skip}")
        outputs["skipped"] = "true"
    except (airflow.error("AirflowFailException"), airflow.error("AirflowSensorTimeout")):
        # This is the one way for a task to refuse its retries.
        outputs.update({"REMORA_IN_DOUBT": "true"} if flags.has_retries else {})
        raise
    return 0


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("task", help="the task's ID in the DAG")
    parser.add_argument("--poll", action="store_true", help="it is a sensor with `poll_every`")
    parser.add_argument("--may-skip", action="store_true", help="later tasks check `skipped`")
    parser.add_argument("--is-read", action="store_true", help="later tasks read its XComs")
    parser.add_argument("--has-retries", action="store_true", help="it has `retries`")
    flags = parser.parse_args()
    outputs: dict[str, str] = {}
    try:
        code = outcome(flags, outputs)
    except BaseException as error:
        traceback.print_exc()
        outputs["REMORA_ERROR"], code = f"{type(error).__name__}: {error}"[:1000], FAILED
    end = uuid.uuid4().hex
    with open(os.environ["REMORA_OUTPUT"], "a", encoding="utf-8", newline="") as file:
        file.writelines(f"{name}<<{end}\n{text}\n{end}\n" for name, text in outputs.items())
    return code


if __name__ == "__main__":
    sys.exit(main())
