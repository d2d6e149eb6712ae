"""Describes Airflow's DAGs for `remora import airflow`, as one JSON object on each line.

Run it with the Python, the settings and the database of Airflow 2 or 3. It only reads:

    python describe.py [--dags FOLDER] [--no-database] > airflow.jsonl

It states facts and decides nothing. Passwords and secret variables are left out.
"""

from __future__ import annotations

import argparse
import contextlib
import dis
import enum
import functools
import hashlib
import importlib
import inspect
import json
import math
import os
import re
import sys
import time
import traceback
import types
from collections.abc import Iterator, Mapping
from datetime import datetime, timedelta, timezone
from typing import Any
from unittest import mock

FORMAT = 1
TICKS = 20
Json = Any
SECRET = {"secret": True}
SECRET_NAME = re.compile(
    r"(?i)pass(word|wd|phrase)|pwd|secret|token|authoriz|credential|webhook"
    r"|(api|access|account|private|ssh|signing|encryption|license)[._-]?key"
)
SECRET_IN_URL = re.compile(r"(?i)://[^/\s:@]*:[^@\s/${]+@|(password|token|secret|key)=[\w%+/-]{4}")
# The names in a task's code that the importer asks about. No other part of the code is written.
MENTIONS = {
    *("AirflowSkipException", "99", "self", "conf", "create_session", "provide_session"),
    *("DagRun", "DagBag", "DagModel", "get_dagrun", "get_task_instance", "get_task_instances"),
    *("include_prior_dates", "external_trigger", "run_type", "Variable.set"),
    *("inlet_events", "triggering_asset_events", "triggering_dataset_events"),
    *("task_state_store", "asset_state_store", "partition_key", "request_input"),
    *("prev_start_date_success", "prev_end_date_success", "prev_execution_date_success"),
    *("prev_data_interval_start_success", "prev_data_interval_end_success"),
    *("data_interval_start", "data_interval_end", "xcom_push"),
}
# The extras of a connection that hold no secret. Of the others, only the names are written.
PLAIN_EXTRAS = {
    *("sslmode", "path", "queue", "deploy-mode", "use_beeline", "namespace", "in_cluster"),
    *("kube_config_path", "cluster_context", "Accept", "Content-Type"),
}
# The settings that decide what a DAG file means, and so must be the same where its tasks run.
SETTINGS = [
    ("core", "default_timezone"),
    ("core", "dag_run_conf_overrides_params"),
    ("scheduler", "create_cron_data_intervals"),
    ("scheduler", "create_delta_data_intervals"),
]
# Each field of a date and of a time has another value this much later.
LATER = timedelta(days=400, hours=13, minutes=31, seconds=17)
VARYING = {"other": "value that its file makes anew whenever it loads"}
# What Airflow passes to every constructor by itself.
PLUMBING = {"self", "task_id", "dag", "task_group", "default_args", "params", "dag_id"}


def load(*places: str) -> Any:
    """The first of these `module:name` that this version of Airflow has."""
    for place in places:
        module, name = place.split(":")
        with contextlib.suppress(ImportError, AttributeError):
            return getattr(importlib.import_module(module), name)
    raise ImportError(f"{sys.executable} has no {places[0]}: is it Airflow 2 or 3's Python?")


def is_airflows(thing: Any) -> bool:
    module = getattr(thing, "__module__", None) or ""
    return module.startswith("airflow.") and "example_dags" not in module


@functools.cache
def class_names(cls: type) -> list[str]:
    return [base.__name__ for base in cls.__mro__ if is_airflows(base)]


def is_a(thing: Any, name: str) -> bool:
    cls: type = type(thing)
    return name in class_names(cls)


class Store:
    """Airflow's variables, connections and pools, and which of them the DAGs use."""

    def __init__(self, has_database: bool) -> None:
        self.conf = load("airflow.configuration:conf")
        self.variables: dict[str, str | None] = {}
        self.connections: dict[str, Any] = {}
        self.pools: dict[str, int] = {}
        self.dags: dict[str, Any] = {}
        self.used: set[str] = set()
        # What the file that is being loaded has looked up, and the secrets that it was given.
        self.looked_up: set[str] = set()
        self.revealed: set[str] = set()
        self.is_hidden = load(
            "airflow._shared.secrets_masker:should_hide_value_for_key",
            "airflow.sdk.execution_time.secrets_masker:should_hide_value_for_key",
            "airflow.utils.log.secrets_masker:should_hide_value_for_key",
        )
        self.queries = 0
        if has_database:
            self.read_database()
        engine = load("airflow.settings:engine")
        load("sqlalchemy.event:listen")(engine, "before_cursor_execute", self.count_query)
        for backend in load("airflow.configuration:ensure_secrets_loaded")():
            self.watch(type(backend), has_database)
        # A short password, such as `airflow`, is also a word that scripts have for other reasons.
        passwords = {it.password for it in self.connections.values() if it.password != it.login}
        passwords |= {value for key, value in self.variables.items() if self.is_secret(key, value)}
        self.passwords = {password for password in passwords if len(password or "") >= 8}

    def count_query(self, *_: Any) -> None:
        """Counts what a DAG's file asks the database, other than variables and connections."""
        frames = (frame for frame, _ in traceback.walk_stack(None))
        self.queries += not any(
            "secrets" in it.f_globals["__name__"] for it in frames if "__name__" in it.f_globals
        )

    def read_database(self) -> None:
        def rows(model: str) -> list[Any]:
            return list(session.query(load(f"airflow.models:{model}")))

        session = load("airflow.settings:Session")()
        try:
            self.variables = {row.key: row.val for row in rows("Variable")}
            self.connections = {row.conn_id: row for row in rows("Connection")}
            self.pools = {row.pool: row.slots for row in rows("Pool")}
            self.dags = {row.dag_id: row for row in rows("DagModel")}
        except Exception as error:
            cause = str(error).splitlines()[0]
            sys.exit(f"cannot read Airflow's database ({cause}): see --no-database")
        session.close()

    def watch(self, backend: Any, has_database: bool) -> None:
        """Notes the look-ups. What comes from a vault counts as a secret."""
        is_vault = not backend.__module__.startswith("airflow.secrets.")
        is_off = backend.__name__ == "MetastoreBackend" and not has_database
        get_variable, get_connection = backend.get_variable, backend.get_connection

        def variable(this: Any, key: str, *args: Any, **kwargs: Any) -> Any:
            value = None if is_off else get_variable(this, key, *args, **kwargs)
            if value is not None:
                self.variables[key] = None if is_vault else value
                self.looked_up.add(key)
                if is_vault or self.is_secret(key, value):
                    self.revealed.update(texts_in(value))
            return value

        def connection(this: Any, conn_id: str, *args: Any, **kwargs: Any) -> Any:
            found = None if is_off else get_connection(this, conn_id, *args, **kwargs)
            if found is not None:
                self.connections[conn_id] = found
                self.looked_up.add(conn_id)
                hidden = [it for key, it in found.extra_dejson.items() if self.is_secret(key, it)]
                self.revealed.update(texts_in(json.dumps([found.password, hidden])))
            return found

        backend.get_variable, backend.get_connection = variable, connection

    def find(self, words: set[str], connection_ids: set[str]) -> set[str]:
        """The variables and connections among the words. The environment's override the rest."""
        for word in words | connection_ids:
            if word not in self.used and word.isprintable():
                with contextlib.suppress(Exception):
                    if f"AIRFLOW_VAR_{word.upper()}" in os.environ:
                        load("airflow.models:Variable").get_variable_from_secrets(word)
                    if f"AIRFLOW_CONN_{word.upper()}" in os.environ or word in connection_ids:
                        load("airflow.models:Connection").get_connection_from_secrets(word)
        found = {it for it in words if it in self.variables or it in self.connections}
        self.used |= found | connection_ids
        return found | connection_ids

    def is_secret_name(self, name: str) -> bool:
        return bool(SECRET_NAME.search(name) or self.is_hidden(name))

    def is_secret(self, name: str, value: Any) -> bool:
        inner_names = re.findall(r'"([^"]+)"\s*:', str(value))
        names = [name, *inner_names]
        return any(map(self.is_secret_name, names)) or bool(SECRET_IN_URL.search(str(value)))

    def has_secret(self, text: str) -> bool:
        secrets = (*self.revealed, *self.passwords)
        return bool(SECRET_IN_URL.search(text)) or any(it in text for it in secrets)

    def describe(self) -> Json:
        def variable(key: str, value: str | None) -> str | None:
            is_plain = value is not None and not self.is_secret(key, value)
            return value if is_plain and not self.has_secret(value or "") else None

        def connection(it: Any) -> Json:
            extras = it.extra_dejson.items()
            return {
                "type": it.conn_type or "",
                "host": None if self.has_secret(it.host or "") else it.host or None,
                "port": it.port,
                "schema": it.schema or None,
                # An HTTP login is often a token.
                "login": "" if it.login and it.conn_type in ("http", "https") else it.login or None,
                "has_password": bool(it.password),
                "extras": {k: str(v) if k in PLAIN_EXTRAS else None for k, v in extras if v},
            }

        self.revealed = set()
        variables = {k: variable(k, v) for k, v in self.variables.items() if k in self.used}
        connections = {k: connection(v) for k, v in self.connections.items() if k in self.used}
        in_env = [re.fullmatch("AIRFLOW_(?:VAR|CONN)_(.+)", name) for name in os.environ]
        return {
            "variables": variables,
            "connections": connections,
            "pools": self.pools,
            "names": sorted({*self.variables, *self.connections, *(it[1] for it in in_env if it)}),
            "has_vault": bool(self.conf.get("secrets", "backend", fallback="")),
        }


def texts_in(value: str) -> set[str]:
    """A value, and the texts in it if it is JSON."""
    return {text for text in (value, *re.findall(r'"([^"]+)"(?!\s*:)', value)) if len(text) >= 4}


class Words:
    """The names and texts in a task's arguments and code, and the XComs that it is handed."""

    def __init__(self, folder: str) -> None:
        self.folder = folder
        self.words: set[str] = set()
        self.texts: set[str] = set()
        self.xcoms: set[str] = set()
        self.seen: dict[int, Any] = {}

    def add(self, value: Any) -> None:
        if isinstance(value, str):
            self.texts.add(value)
            for template in re.findall(r"(?s)\{[{%].*?[%}]\}", value):
                self.texts.update(re.findall(r"[\w-]+", template))
                self.texts.update(it[1] for it in re.findall(r"""(['"])(.*?)\1""", template))
            self.words.update(re.findall(r"(?<=exit )99\b", value))
        elif id(value) in self.seen or len(self.seen) > 10_000:
            return
        self.seen[id(value)] = value
        if is_a(value, "XComArg"):
            self.xcoms.update(task.task_id for task, _ in value.iter_references())
        elif isinstance(value, dict):
            self.add([*value, *value.values()])
        elif isinstance(value, (list, tuple, set, frozenset)):
            for item in value:
                self.add(item)
        elif isinstance(value, functools.partial):
            self.add([value.func, value.args, value.keywords])
        elif isinstance(value, types.MethodType):
            self.add(value.__func__)
        elif isinstance(value, types.FunctionType):
            self.add_code(value.__code__, value.__globals__)
            self.add([value.__defaults__, value.__kwdefaults__])
            for cell in value.__closure__ or ():
                with contextlib.suppress(ValueError):
                    self.add(cell.cell_contents)
        elif isinstance(value, type) and not is_airflows(value):
            self.add([it for it in vars(value).values() if isinstance(it, types.FunctionType)])

    def add_code(self, code: types.CodeType, names: Mapping[str, Any]) -> None:
        self.words.update(code.co_names, code.co_varnames[: code.co_argcount])
        self.words.update(code.co_varnames[code.co_argcount :][: code.co_kwonlyargcount])
        if "Variable" in code.co_names:
            steps = " ".join(str(it.argval) for it in dis.get_instructions(code))
            if re.search(r"\bVariable (set|update|delete)\b", steps):
                self.words.add("Variable.set")
        for constant in code.co_consts:
            if isinstance(constant, types.CodeType):
                self.add_code(constant, names)
            else:
                self.add(constant)
        for value in (names[name] for name in code.co_names if name in names):
            if isinstance(value, types.ModuleType) and self.is_users(value):
                self.add([vars(value).get(name) for name in code.co_names])
            elif isinstance(value, (str, list, tuple, dict)) or self.is_users(value):
                self.add(value)

    def is_users(self, value: Any) -> bool:
        with contextlib.suppress(TypeError, OSError):
            return inspect.getfile(value).startswith(self.folder)
        return False

    def has(self, word: str) -> bool:
        return word in self.words or word in self.texts


@functools.cache
def parameters(cls: type) -> dict[str, Any]:
    """The default of each argument of the constructors of a class and its bases in Airflow."""
    found: dict[str, Any] = {}
    for base in filter(is_airflows, cls.__mro__):
        if "__init__" in vars(base):
            for name, it in inspect.signature(vars(base)["__init__"]).parameters.items():
                if it.kind not in (it.VAR_KEYWORD, it.VAR_POSITIONAL) and name not in PLUMBING:
                    found.setdefault(name, it.default)
    return found


def is_default(value: Any, default: Any) -> bool:
    with contextlib.suppress(Exception):
        is_nothing = value is None or (isinstance(value, (list, dict, tuple, set)) and not value)
        if is_nothing and (not default or default is inspect.Parameter.empty):
            return True
        return value is default or any(value == it for it in (default, [default]))
    return False


def jinja_tree(node: Any) -> Json:
    if isinstance(node, list):
        return [jinja_tree(it) for it in node]
    if not hasattr(node, "iter_fields"):
        return node
    fields = {name: jinja_tree(it) for name, it in node.iter_fields() if name != "ctx"}
    return {"kind": type(node).__name__, **{k: v for k, v in fields.items() if v is not None}}


def condition(asset: Any) -> Json:
    """An asset by its name and its URI, or a combination of assets."""
    kind = type(asset).__name__
    if kind.endswith(("All", "Any")):
        return {kind[-3:].lower(): [condition(it) for it in asset.objects]}
    if kind in ("Asset", "Dataset", "AssetNameRef", "AssetUriRef", "AssetDefinition"):
        names = {getattr(asset, "name", None), getattr(asset, "uri", None)} - {None}
        if not getattr(asset, "watchers", None):
            return {"asset": sorted(re.sub("//[^/]*@", "//", str(it)) for it in names)}
        kind = "AssetWatcher"
    return {"other": kind}


@functools.cache
def reads_clock(path: str) -> bool:
    with contextlib.suppress(OSError), open(path, errors="replace") as file:
        return bool(re.search(r"\b(now|utcnow|today|yesterday|tomorrow|strftime)\(", file.read()))
    return True


@contextlib.contextmanager
def later_clock() -> Iterator[None]:
    """Puts Python's clocks forward. Dates and times keep their real classes."""
    clocks: Any = sys.modules["datetime"]
    real_time, real_local, real_utc = time.time, time.localtime, time.gmtime
    real_format = time.strftime

    def later() -> float:
        return real_time() + LATER.total_seconds()

    def stand_in(real: Any, **readers: Any) -> Any:
        class Meta(type):
            def __call__(cls, *args: Any, **kwargs: Any) -> Any:
                return real(*args, **kwargs)

            def __instancecheck__(cls, thing: Any) -> bool:
                return isinstance(thing, real)

            def __subclasscheck__(cls, other: type) -> bool:
                return issubclass(other, real)

        return Meta(real.__name__, (real,), {k: staticmethod(v) for k, v in readers.items()})

    def now(tz: Any = None) -> datetime:
        return datetime.fromtimestamp(later(), tz)

    def utcnow() -> datetime:
        return now(timezone.utc).replace(tzinfo=None)

    classes = {
        "datetime": stand_in(datetime, now=now, today=now, utcnow=utcnow),
        "date": stand_in(clocks.date, today=lambda: now().date()),
    }
    functions: dict[str, Any] = {
        "time": later,
        "time_ns": lambda: int(later() * 1e9),
        "localtime": lambda at=None: real_local(later() if at is None else at),
        "gmtime": lambda at=None: real_utc(later() if at is None else at),
        "strftime": lambda form, at=None: real_format(form, at or real_local(later())),
    }
    with mock.patch.multiple(clocks, **classes), mock.patch.multiple(time, **functions):
        yield


def mark_varying(facts: Json, later: Json | None) -> None:
    """Takes out the values in which a DAG differs from itself as loaded under another clock."""

    def mark(values: Json, others: Json) -> None:
        # A task's own bounds are reported whatever they are.
        for name in {*values, *others} - {"start_date", "end_date"}:
            if values.get(name) != others.get(name):
                values[name] = VARYING

    def mark_params(owner: Json, other: Json) -> None:
        for name, param in owner.get("params", {}).items():
            mark(param, other.get("params", {}).get(name, {}))

    if not later or later["graph"] != facts["graph"]:
        facts["is_unsteady"] = True
    tasks = {it["id"]: it for it in later["tasks"]} if later else {}
    for task in (it for it in facts["tasks"] if it["id"] in tasks):
        other = tasks[task["id"]]
        mark_params(task, other)
        for part in {"arguments", "common"} & {*task, *other}:
            mark(task.setdefault(part, {}), other.get(part, {}))
        if any(task.get(part) != other.get(part) for part in ("classes", "expands")):
            facts["is_unsteady"] = True
    if later:
        mark_params(facts, later)


class Dag:
    def __init__(self, dag: Any, store: Store, folder: str, helpers: list[str]) -> None:
        self.dag, self.store, self.folder = dag, store, folder
        self.jinja = dag.get_template_env()
        # A file that reads the clock as it loads has other values tomorrow.
        self.months: set[str] = set()
        if any(map(reads_clock, [dag.fileloc, *helpers])):
            days = [datetime.now() + timedelta(days=days) for days in (-62, -31, -15, 0, 15, 31)]
            days += [datetime.now() + timedelta(days=days) for days in (-7, -2, -1, 1)]
            forms = ["%Y-%m", "%d-%m-%Y", "%m-%d-%Y", "%y-%m-%d"]
            forms = [form.replace("-", sign) for form in forms for sign in ("", *"-/_.")]
            self.months = {day.strftime(form) for day in days for form in forms}

    def value(self, value: Any, is_template: bool = False, name: str = "") -> Json:
        """JSON in which each object has one key, which says what it is."""
        if isinstance(value, enum.Enum):
            value = value.value
        if isinstance(value, str):
            is_named = value and "{{" not in value and self.store.is_secret_name(name)
            if is_named or self.store.has_secret(value):
                return SECRET
            if any(month in value for month in self.months):
                return {"other": "text that its file may make from today's date"}
            return self.template(value) if is_template else value.encode(errors="replace").decode()
        if isinstance(value, int) and abs(value) < 2**63 or value is None:
            return value
        if isinstance(value, float) and math.isfinite(value):
            return value
        if isinstance(value, (list, tuple)):
            return [self.value(it, is_template, name) for it in value]
        if isinstance(value, dict) and all(isinstance(key, str) for key in value):
            return {"map": {k: self.value(it, is_template, k) for k, it in value.items()}}
        if isinstance(value, timedelta):
            return {"seconds": value.total_seconds()}
        if isinstance(value, datetime) and value.tzinfo and f"{value:%Y%m}" not in self.months:
            return {"time": math.ceil(value.timestamp())}
        if is_a(value, "PlainXComArg"):
            return {"xcom": {"task": value.operator.task_id, "key": value.key}}
        if is_a(value, "Secret") and value.deploy_type == "env":
            return self.kubernetes(
                value.to_env_secret() if value.key else value.to_env_from_secret()
            )
        if type(value).__name__.startswith("V1"):
            return self.kubernetes(value, is_template)
        return {"other": type(value).__name__}

    def kubernetes(self, model: Any, is_template: bool = False) -> Json:
        """Keys such as `secretName` hold no secret here, but the value of a variable may."""
        if type(model).__name__.startswith("V1"):
            model = load("kubernetes.client:ApiClient")().sanitize_for_serialization(model)
        if isinstance(model, list):
            return [self.kubernetes(it, is_template) for it in model]
        if not isinstance(model, dict):
            return self.value(model, is_template)
        fields = {key: self.kubernetes(it, is_template) for key, it in model.items()}
        if "value" in model:
            fields["value"] = self.value(model["value"], is_template, model.get("name", ""))
        return {"map": fields}

    def template(self, source: str) -> Json:
        try:
            body = self.jinja.parse(source).body
        except Exception:
            return {"other": "template with an error"}
        nodes = [it for part in body for it in getattr(part, "nodes", [part])]
        if all(type(it).__name__ == "TemplateData" for it in nodes):
            return "".join(it.data for it in nodes).encode(errors="replace").decode()
        return {"template": {"source": source, "tree": jinja_tree(nodes)}}

    def params(self, params: Any) -> Json:
        def param(name: str, it: Any) -> Json:
            default = {} if is_a(it.value, "ArgNotSet") else {"default": it.value}
            facts = {**it.schema, **default, "description": it.description}
            keys = ["default", "type", "enum", "minimum", "maximum", "description"]
            return {
                key: self.value(facts[key], name=name if key == "default" else "")
                for key in keys
                if key in facts
            }

        return {name: param(name, params.get_param(name)) for name in params}

    def length(self, source: Any) -> Json:
        """How many items a task or a group is expanded to."""
        if is_a(source, "DictOfListsExpandInput"):
            return {"product": [self.length(it) for it in source.value.values()]}
        if is_a(source, "ListOfDictsExpandInput"):
            return self.length(source.value)
        if is_a(source, "MapXComArg"):
            return self.length(source.arg)
        if is_a(source, "ConcatXComArg"):
            return {"sum": [self.length(it) for it in source.args]}
        if is_a(source, "ZipXComArg"):
            pick = "min" if is_a(source.fillvalue, "ArgNotSet") else "max"
            return {pick: [self.length(it) for it in source.args]}
        if is_a(source, "PlainXComArg"):
            return {"of": source.operator.task_id}
        return {"count": len(source)} if isinstance(source, (list, tuple, dict)) else "unknown"

    def task(self, task: Any, words: Words) -> Json:
        is_mapped = is_a(task, "MappedOperator")
        cls: type = task.operator_class if is_mapped else type(task)
        given = task.partial_kwargs if is_mapped else task._BaseOperator__init_kwargs
        common = parameters(next(it for it in cls.__mro__ if it.__name__ == "BaseOperator"))
        found: dict[str, Any] = {}
        for name, default in parameters(cls).items():
            held = [it for it in (name, f"_{name}") if it in getattr(task, "__dict__", ())]
            value = getattr(task, held[0]) if held else given.get(name, default)
            if name in ("pre_execute", "post_execute"):
                value = getattr(task, f"_{name}_hook", given.get(name))
            elif name == "weight_rule":
                value = given.get(name, default)
            elif is_mapped and name in common:
                value = getattr(task, name, value)
            is_configured = name in ("retries", "retry_delay", "execution_timeout") and value
            is_needed = name.endswith("conn_id") and isinstance(value, str)
            if name not in given and callable(value) and is_airflows(value):
                continue
            if is_configured or is_needed or not is_default(value, default):
                found[name] = value
        found = {k: v for k, v in found.items() if not k.startswith("doc")}
        for name in ("start_date", "end_date"):
            if found.get(name) == getattr(self.dag, name):
                found.pop(name, None)

        own = [it for it in cls.__mro__ if not is_airflows(it) and it.__module__ not in STANDARD]
        overrides = {name for it in own for name, member in vars(it).items() if is_code(member)}
        overrides |= {name for name in ("execute", "poke") if name in getattr(task, "__dict__", ())}
        sources = [group._expand_input for group in task.iter_mapped_task_groups()]
        sources += [task._get_specified_expand_input()] if is_mapped else []
        words.add([value for name, value in found.items() if not name.endswith("_callback")])
        words.add([own, getattr(task, "python_callable", None), [it.value for it in sources]])
        words.add([getattr(task, name, given.get(name)) for name in task.template_fields])
        connection_ids = {v for k, v in found.items() if k.endswith("conn_id") and is_name(v)}

        def values(is_common: bool) -> Json:
            names = [it for it in found if (it in common) == is_common and it not in PYTHONS_OWN]
            return {it: self.value(found[it], it in task.template_fields, it) for it in names}

        params = self.params(task.params) if task.params else {}
        group = task.get_closest_mapped_task_group()
        is_lenient = "trigger_rule" in found and hasattr(task, "get_upstreams_only_setups")
        return {
            "id": task.task_id,
            "operator": cls.__name__,
            "classes": [it for it in class_names(cls) if it not in BASES],
            "overrides": sorted(it for it in overrides if not it.startswith("__")),
            "needs": sorted(task.upstream_task_ids),
            "common": values(is_common=True),
            "arguments": values(is_common=False),
            "params": {k: v for k, v in params.items() if self.dag_params.get(k) != v},
            "expands": [self.length(it) for it in sources],
            "mapped_group": group and group.group_id,
            "is_setup": getattr(task, "is_setup", False),
            "is_teardown": getattr(task, "is_teardown", False),
            "fails_run": getattr(task, "on_failure_fail_dagrun", False),
            "setups": is_lenient
            and sorted({it.task_id for it in task.get_upstreams_only_setups()}),
            "outlets": [condition(it) for it in task.outlets or ()],
            "mentions": sorted(filter(words.has, MENTIONS)),
            "uses": sorted(self.store.find(words.texts, connection_ids)),
        }

    def reads(self, task: Any, words: Mapping[str, Words]) -> list[str]:
        """The earlier tasks whose XComs the task is handed, or may ask for."""
        own = words[task.task_id]
        if not own.has("xcom_pull"):
            return sorted(own.xcoms)

        def is_named(name: str) -> bool:
            parts = (text for text in own.texts if len(text) > 2 and text[-1] in "._-")
            return (
                name in own.texts
                or name.split(".")[-1] in own.texts
                or any(name.startswith(part) for part in parts)
            )

        earlier = task.get_flat_relative_ids(upstream=True)
        named = set(filter(is_named, earlier)) or task.upstream_task_ids
        return sorted(own.xcoms | named | {it for it in earlier if words[it].has("xcom_push")})

    def describe(self, now: datetime, loaded_with: set[str]) -> Json:
        dag, row = self.dag, self.store.dags.get(self.dag.dag_id)
        self.dag_params = self.params(dag.params)
        words = {it.task_id: Words(self.folder) for it in dag.tasks}
        tasks = [self.task(it, words[it.task_id]) for it in dag.tasks]
        for facts, task in zip(tasks, dag.tasks):
            facts["reads"] = self.reads(task, words)
        edges = sorted([it.task_id, *sorted(it.upstream_task_ids)] for it in dag.tasks)
        groups = dag.task_group.get_task_group_dict().items()
        cls: type = type(dag)
        settings = {name: getattr(dag, name, None) for name in dag_parameters(cls)}
        parent = getattr(dag, "parent_dag", None)
        return {
            "id": dag.dag_id,
            "file": os.path.relpath(re.sub(r"(?<=\.zip)/.*", "", dag.fileloc), self.folder),
            "graph": hashlib.sha256(json.dumps(edges).encode()).hexdigest()[:12],
            "is_paused": row and row.is_paused,
            "is_subdag": bool(parent),
            "timetable": timetable(parent or dag, now, row and row.next_dagrun),
            "owner": ", ".join(sorted({it.owner for it in dag.tasks})),
            "tags": sorted(dag.tags or ()),
            "settings": {name: self.value(value) for name, value in settings.items() if value},
            "macros": sorted({*(dag.user_defined_macros or ()), *(dag.user_defined_filters or ())}),
            "params": self.dag_params,
            "groups": {k: sorted(it.task_id for it in v.iter_tasks()) for k, v in groups if k},
            "uses": sorted(loaded_with),
            "queries_database": self.store.queries > 0,
            "tasks": [{key: value for key, value in it.items() if value} for it in tasks],
        }


STANDARD = ("builtins", "abc", "typing")
BASES = {"BaseOperator", "AbstractOperator", "Templater", "DAGNode", "DependencyMixin"}
BASES |= {"LoggingMixin", "GenericDAGNode", "BaseAsyncOperator"}
# These stay in the DAG's file, from which a Python task runs.
PYTHONS_OWN = {"op_args", "op_kwargs", "templates_dict", "kwargs_to_upstream", "outlets"}


def is_code(member: Any) -> bool:
    return callable(member) or hasattr(member, "__get__")


def seconds(delta: Any) -> float | None:
    """Negative for a `relativedelta`, which has no fixed length."""
    return delta.total_seconds() if isinstance(delta, timedelta) else -1 if delta else None


def is_name(value: Any) -> bool:
    return isinstance(value, str) and bool(value) and "{" not in value


@functools.cache
def dag_parameters(cls: type) -> list[str]:
    described = {"schedule", "schedule_interval", "timetable", "start_date", "end_date", "catchup"}
    described |= {"tags", "doc_md", "user_defined_macros", "user_defined_filters", "concurrency"}
    described |= {"full_filepath", "template_searchpath", "template_undefined", "auto_register"}
    return [it for it in inspect.signature(cls).parameters if it not in described | PLUMBING]


def timetable(dag: Any, now: datetime, next_run: datetime | None) -> Json:
    table = dag.timetable
    with contextlib.suppress(ImportError):
        table = load("airflow.serialization.encoders:coerce_to_core_timetable")(table)
    assets = getattr(dag.timetable, "asset_condition", getattr(table, "dataset_condition", None))
    if type(table).__name__.endswith("OrTimeSchedule"):
        table = table.timetable
    starts = [it.start_date for it in (dag, *dag.tasks) if it.start_date]
    ends = [it.end_date for it in (dag, *dag.tasks) if it.end_date]
    start, end = min(starts, default=None), max(ends, default=None)
    zone = getattr(table, "_timezone", None)
    delta, interval = getattr(table, "_delta", None), getattr(table, "_interval", None)
    anchor = None
    if isinstance(delta, timedelta):
        # Without catch-up, Airflow counts intervals from 1970, and plain triggers from any moment.
        is_rounded = not dag.catchup and is_a(table, "DeltaDataIntervalTimetable")
        epoch = datetime.fromtimestamp(0, timezone.utc)
        anchor = next_run or (epoch if is_rounded and not (start and start > now) else start or now)
        if not dag.catchup and not is_rounded:
            # That moment's seconds are chance, and a cron expression of five fields has none.
            anchor = anchor.replace(second=0, microsecond=0)
        first, period = anchor.timestamp(), delta.total_seconds()
        periods = max(0, (now.timestamp() - first) // period - 1)
        anchor = datetime.fromtimestamp(first + periods * period, timezone.utc)
    recent_start = start if start and start > now - timedelta(days=400) else None
    key = (type(table), table.summary, str(zone), str(interval), anchor, recent_start, end)
    if key not in STRETCHES or not is_airflows(type(table)):
        times = [now, *clock_changes(zone, now)]
        STRETCHES[key] = [stretch(table, it, anchor or start, end, anchor) for it in times]
    return {
        "class": type(table).__name__ if is_airflows(type(table)) else "",
        "summary": table.summary if is_airflows(type(table)) else type(table).__name__,
        "cron": getattr(table, "_expression", None),
        "zone": getattr(zone, "name", None),
        "delta": seconds(delta),
        "interval": seconds(interval),
        "catchup": bool(dag.catchup),
        "start": start and math.ceil(start.timestamp()),
        "end": end and int(end.timestamp()),
        "assets": condition(assets) if assets is not None and "Null" not in repr(assets) else None,
        "stretches": STRETCHES[key],
    }


STRETCHES: dict[Any, Json] = {}


@functools.cache
def clock_changes(zone: Any, now: datetime) -> list[datetime]:
    """An hour or two before each change of the zone's clocks within a year."""
    hours = [now + timedelta(hours=hour) for hour in range(366 * 24 if zone else 0)]
    offsets = [hour.astimezone(zone).utcoffset() for hour in hours]
    return [hour for hour, old, new in zip(hours, offsets[1:], offsets[2:]) if old != new]


def stretch(table: Any, after: datetime, start: Any, end: Any, anchor: Any) -> Json:
    """The start and the logical date of the next runs, as the timetable itself gives them."""

    def runs() -> Iterator[Any]:
        moment = load("pendulum:instance")
        earliest = anchor or table.infer_manual_data_interval(run_after=moment(after)).start
        limits = load("airflow.timetables.base:TimeRestriction")(
            moment(max(earliest, start or earliest)), end and moment(end), catchup=True
        )
        last = None
        for _ in range(TICKS + 100):
            run = table.next_dagrun_info(last_automated_data_interval=last, restriction=limits)
            if not run or run.data_interval in (None, last):
                return
            last = run.data_interval
            yield run

    ticks: list[list[int]] = []
    # A timetable that fails here has no ticks, so its schedule is not carried over.
    with contextlib.suppress(Exception):
        for run in runs() if not is_a(table, "_TrivialTimetable") else ():
            if run.run_after > after:
                ticks.append([int(run.run_after.timestamp()), int(run.logical_date.timestamp())])
            if len(ticks) == TICKS:
                break
    return {"after": int(after.timestamp()), "ticks": ticks}


def describe(folder: str | None, has_database: bool) -> Iterator[Json]:
    version = load("airflow:__version__")
    store, now = Store(has_database), datetime.now(timezone.utc).replace(microsecond=0)
    conf = store.conf
    folder = os.path.abspath(folder or os.path.expanduser(conf.get("core", "dags_folder")))
    if not os.path.isdir(folder):
        sys.exit(f"the folder of DAGs, {folder}, is not there: give it with --dags")
    sys.path.append(folder)
    settings = [it for it in SETTINGS if conf.has_option(*it)]
    yield {
        "airflow": {
            "format": FORMAT,
            "version": version,
            "now": int(now.timestamp()),
            "python": sys.executable,
            "home": load("airflow.configuration:AIRFLOW_HOME"),
            "dags": folder,
            "has_database": has_database,
            "executor": conf.get("core", "executor"),
            "has_pod_hook": hasattr(sys.modules.get("airflow_local_settings"), "pod_mutation_hook"),
            "sensor_timeout": conf.getfloat("sensors", "default_timeout"),
            "time_separator": str(load("pendulum:instance")(now))[10],
            "settings": {"__".join(["airflow", *it]).upper(): conf.get(*it) for it in settings},
        }
    }
    new_bag = load("airflow.dag_processing.dagbag:DagBag", "airflow.models.dagbag:DagBag")

    def read(path: str, clock: Any) -> tuple[dict[str, Json], list[str]]:
        """The DAGs of a file by their IDs, and its errors."""
        store.looked_up, store.queries = set(), 0
        modules, bag = set(sys.modules), new_bag(folder, collect_dags=False)
        with clock:
            dags = sorted(bag.process_file(path), key=lambda it: str(it.dag_id))
        loaded_with, errors = set(store.looked_up), list(bag.import_errors.values())
        store.used |= loaded_with
        files = {it: getattr(sys.modules[it], "__file__", "") for it in set(sys.modules) - modules}
        helpers = {name: file for name, file in files.items() if str(file).startswith(folder)}
        found = {}
        for dag in dags:
            try:
                facts = Dag(dag, store, folder, [*helpers.values()]).describe(now, loaded_with)
                found[dag.dag_id] = facts
            except Exception as error:
                errors.append(f"`{dag.dag_id}` cannot be described: {error!r}")
        # Airflow loads each file in a new process, so its helpers look their variables up again.
        for name in helpers:
            del sys.modules[name]
        return found, errors

    seen: dict[str, tuple[int, str]] = {}
    for path in sorted(load("airflow.utils.file:list_py_file_paths")(folder)):
        store.revealed = set()
        found, errors = read(path, contextlib.nullcontext())
        later = read(path, later_clock())[0] if found else {}
        for name, facts in found.items():
            mark_varying(facts, later.get(name))
            # A file that imports another's DAG gives it a second time.
            digest = hash(json.dumps({**facts, "file": None}, sort_keys=True))
            if name not in seen:
                seen[name] = digest, facts["file"]
                yield {"dag": facts}
            elif seen[name][0] != digest:
                errors.append(f"another DAG `{name}` is in {seen[name][1]}")
        for text in errors:
            cause = (re.findall(r"(?m)^[\w.]+: .*", str(text)) or [str(text)])[-1]
            cause = cause.split(":")[0] if store.has_secret(cause) else cause
            yield {"broken": {"file": os.path.relpath(path, folder), "cause": cause}}
    yield {"store": store.describe()}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--dags", help="the folder of DAGs, if it is not Airflow's own")
    parser.add_argument("--no-database", action="store_true", help="read only the environment")
    flags = parser.parse_args()
    os.environ["_AIRFLOW_PROCESS_CONTEXT"] = "server"
    os.environ["AIRFLOW__CORE__LOAD_EXAMPLES"] = "False"
    # What Airflow and the DAG files print must not get into the description.
    with os.fdopen(os.dup(1), "w") as out:
        os.dup2(2, 1)
        for line in describe(flags.dags, not flags.no_database):
            print(json.dumps(line, separators=(",", ":")), file=out)


if __name__ == "__main__":
    main()
