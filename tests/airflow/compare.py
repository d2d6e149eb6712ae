#!/usr/bin/env python3
"""Imports DAGs, runs them in Airflow and in Remora, and compares their tasks' states and values.

`examples` are the DAGs that ship with Airflow and its providers. `own` are those in dags/, which
--record also writes to recorded/, with what Airflow did, for the tests that need no Airflow.
FOLDER keeps Airflow's database and results, so that a second comparison is quicker.
"""

import argparse
import json
import re
import shlex
import shutil
import subprocess
import sys
from collections import Counter
from pathlib import Path

HERE = Path(__file__).resolve().parent
sys.path.insert(0, str(HERE.parents[1] / "scripts"))
from cluster import cluster
from support import wait_for

# A Wednesday, on which `example_bash_decorator` does not sleep in.
DAY = "2025-06-04"
# The files of examples that are not run, by a part of their path.
NOT_RUN = {
    "providers/": "need a database, a cluster or a web site",
    "example_dag_decorator": "needs a web site",
    "tutorial_objectstorage": "needs a web site and an object store",
    "kubernetes_executor": "needs Kubernetes",
    "virtualenv": "installs packages",
    "standard/example_python_": "installs packages",
    "example_branch_operator": "chooses at random",
    "example_retry_policy": "fails at random",
    "example_sensors": "needs tasks side by side, which `dag.test()` does not run",
    "external_task": "needs a scheduler",
    "example_trigger_controller": "needs a scheduler",
    "example_params_ui_tutorial": "needs a person's input",
    "example_custom_weight": "needs its plugin under Airflow's own name",
    "example_workday_timetable": "needs its plugin under Airflow's own name",
    "example_subdag": "needs a scheduler",
    "example_asset_partition": "needs a scheduler",
}
# The tasks whose values have the present time, a random number or a path of the run's own.
VARYING = re.compile(r"print_date|get_file_stats|run_after_loop_date")
SECRETS = {"api_token-variable": "token-3210"}
STATES = {"succeeded": "success"}
# The providers' examples import these from Airflow's own test suite, which is not published.
STAND_INS = {
    "system_tests.py": "def get_test_run(dag, **_): pass\n",
    "watcher.py": "class watcher:\n    def __rrshift__(self, tasks): pass\n",
}
SERVICES = {
    "AIRFLOW_VAR_BUCKET": "s3://sales",
    "AIRFLOW_VAR_API_TOKEN": "token-3210",
    "AIRFLOW_CONN_API": "http://robot:api-password@127.0.0.1:9/?X-Team=sales-team",
    "AIRFLOW_CONN_CLUSTER": "spark://yarn?deploy-mode=cluster&queue=etl",
    "AIRFLOW_CONN_LAKE": "hive-cli://etl@127.0.0.1:9/default?use_beeline=true",
}


def prepare(site, flags):
    """Returns Airflow's Python, and its environment."""
    ready, home = site.start_engine("airflow"), flags.folder
    python, dags = Path(ready[f"python{flags.version}"]), home / "dags"
    shutil.rmtree(dags, ignore_errors=True)
    if flags.set == "own":
        shutil.copytree(HERE / "dags", dags)
    else:
        package = next(python.parents[1].glob("lib/*/site-packages/airflow"))
        shutil.copytree(package / "example_dags", dags / "core")
        shutil.copytree(ready["examples"], dags / "providers")
        if flags.version == "3":
            shutil.copytree(package / "providers/standard/example_dags", dags / "standard")
    (home / "config/tests_common/test_utils").mkdir(parents=True, exist_ok=True)
    for name, text in STAND_INS.items():
        (home / "config/tests_common/test_utils" / name).write_text(text)
    settings = {
        "AIRFLOW_HOME": str(home),
        "AIRFLOW__CORE__DAGS_FOLDER": str(dags),
        "AIRFLOW__CORE__PLUGINS_FOLDER": str(dags / "core/plugins"),
        "AIRFLOW__CORE__DAGBAG_IMPORT_TIMEOUT": "600",
        "AIRFLOW__CORE__LOAD_EXAMPLES": "False",
        "AIRFLOW__LOGGING__LOGGING_LEVEL": "WARNING",
        "AIRFLOW__USAGE_DATA_COLLECTION__ENABLED": "False",
        "SCARF_ANALYTICS": "false",
    }
    site.env |= settings
    env = site.env | {"AIRFLOW__DATABASE__SQL_ALCHEMY_CONN": f"sqlite:///{home}/airflow.db"}
    if not (home / "airflow.db").exists():
        subprocess.run([python, "-m", "airflow", "db", "migrate"], env=env, check=True)
    if flags.set == "own":
        env |= SERVICES | {"AIRFLOW_CONN_WAREHOUSE": site.database_url}
        env |= {"AIRFLOW_CONN_FS_DEFAULT": "fs://?path=/"}
    return python, env


def warm_python(site, python, flags):
    address, program = site.folder / "python.socket", site.folder / "python"
    modules = "airflow.models airflow.utils.cli airflow.providers.common.compat.sdk "
    modules += {
        "2": "airflow.decorators airflow.operators.bash airflow.operators.python airflow.models.dagbag",
        "3": "airflow.sdk.execution_time.task_runner airflow.dag_processing.dagbag "
        "airflow.providers.standard.decorators.python airflow.serialization.serialized_objects",
    }[flags.version]
    script = HERE / "warm_python.py"
    env = site.env | {"MODULES": modules, "PYTHONUNBUFFERED": "1"}
    server = site.start("python", python, script, "--serve", address, env=env)
    wait_for("Airflow's Python", lambda: "ready" in server.log.read_text(), seconds=600)
    command = shlex.join(map(str, [python, "-S", script, address]))
    program.write_text(f'#!/bin/sh\nexec {command} "$@"\n')
    program.chmod(0o755)
    return program


def count(out, dags):
    """How many tasks went each way, and the DAGs with a task that was not carried over."""
    notes = [json.loads(line) for line in (out / "NOTES.jsonl").read_text().splitlines()]
    notes = [it for it in notes if it["task"] and it["workflow"] in dags]
    given_up = [it for it in notes if it["topic"] == "not_carried"]
    texts = [(out / f"{name}.yaml").read_text() for name in dags]
    counts = Counter(dags=len(dags), tasks=sum(len(it["tasks"]) for it in dags.values()))
    counts["given up"] = len(given_up)
    counts["from the DAG's file"] = sum(it.count("    extends: airflow\n") for it in texts)
    counts["of those, not known"] = sum("that is not known runs" in it["message"] for it in notes)
    return counts, {it["workflow"] for it in given_up}


def start_runs(site, dags, flags):
    for name, dag in dags.items():
        if flags.set == "own":
            for day in (tag.removeprefix("on-") for tag in dag["tags"]):
                site.remora("backfill", name, "--from", day, "--to", day, "--max-active", "4")
        elif not any(part in dag["file"] for part in NOT_RUN):
            ticks = dag["timetable"]["stretches"][0]["ticks"]
            # The time of day of its ticks. Those of the one weekly example are on Wednesdays.
            is_daily = ticks and ticks[1][0] - ticks[0][0] >= 86400
            hour = ticks[0][0] % 86400 // 3600 if is_daily else 0
            site.remora("trigger", name, "--date", f"{DAY}T{hour:02}:00:00Z")
    runs = json.loads(site.remora("runs", "--json", "--limit", "500"))
    return sorted((it for it in runs if not it["parent"]), key=lambda it: it["id"])


def wait(site, run):
    """Until the run has ended, in whatever state."""
    subprocess.run([site.binary, "wait", str(run)], env=site.env, capture_output=True, check=False)


def result(site, run, task):
    """A task of Remora's, in Airflow's terms."""
    outputs = dict(task["outputs"])
    state = "skipped" if outputs.pop("skipped", None) else STATES.get(task["state"], task["state"])
    outputs |= {
        k: str(v) for k, v in json.loads(outputs.get("xcom", "{}")).items() if k not in outputs
    }
    if state == "success" and task["attempts"] and "return_value" not in outputs:
        lines = site.remora("logs", str(run["id"]), task["name"]).splitlines()
        outputs["return_value"] = lines[-1].rstrip() if lines else ""
    return {"state": state, **outputs}


def differences(site, run, expected, unread):
    wait(site, run["id"])
    tasks = {it["name"]: it for it in site.status(str(run["id"]))["tasks"]}
    for name, theirs in expected.items():
        task = tasks.get(name.replace(".", "-")) or tasks[name.split("[")[0].replace(".", "-")]
        ours = result(site, run, task)
        # Airflow kept a value that no task reads, such as the rows of a statement.
        keys = ["state"] if VARYING.search(name) or name in unread else theirs
        # A teardown whose setup has failed does not run, and each side has its word for that.
        if name == "broken.teardown" and ours["state"] == "skipped":
            ours["state"] = "upstream_failed"
        if any(ours.get(key) != theirs[key] for key in keys):
            where = f"{run['workflow']} {run['scheduled_at']} {name}"
            yield f"{where}:\n  Airflow {theirs}\n  Remora  {ours} {task['reason'] or ''}"


def check_failures(site, python):
    """What code cannot reach fails with its name. This runs on the plain Python."""
    site.remora("var", "set", "airflow_python", str(python))
    run = site.remora("trigger", "unreachable")
    wait(site, run)
    reasons = {it["name"]: it["reason"] or "" for it in site.status(run)["tasks"]}
    words = {"variable": "AIRFLOW_VAR_BUCKET", "run": "dag_run.queued_at", "large": "48 KiB"}
    return [f"{name}: {reasons[name]!r}" for name, it in words.items() if it not in reasons[name]]


def record(site, python, flags, description, results):
    port = site.database_url.rpartition(":")[2].partition("/")[0]
    text = description.read_text().replace(str(flags.folder), "/opt/airflow")
    text = text.replace(str(python), "/opt/airflow/bin/python").replace(
        f'"port":{port}', '"port":5432'
    )
    (HERE / f"recorded/airflow{flags.version}.jsonl").write_text(text)
    lines = [
        f"{json.dumps(key)}: {json.dumps(it, sort_keys=True)}"
        for key, it in sorted(results.items())
    ]
    (HERE / f"recorded/results{flags.version}.json").write_text("{\n" + ",\n".join(lines) + "\n}\n")


def compare(site, flags):
    python, env = prepare(site, flags)
    description, out = flags.folder / "airflow.jsonl", site.folder / "out"
    if flags.set == "own" or not description.exists():
        script = site.remora("import", "airflow", "--print-script")
        printed = subprocess.check_output([python, "-"], input=script, env=env, text=True)
        description.write_text(printed)
    site.remora("import", "airflow", str(description), "--out", "out", "--keep-going")
    shutil.copytree(out, flags.folder / "out", dirs_exist_ok=True)
    lines = [json.loads(line) for line in description.read_text().splitlines()]
    dags = {it["dag"]["id"].replace(".", "-"): it["dag"] for it in lines if "dag" in it}
    counts, incomplete = count(out, dags)
    counts["files that do not load"] = sum("broken" in it for it in lines)

    (site.folder / "key").write_text("k" * 64)
    site.master(0, "--secret-key-file", str(site.folder / "key"))
    site.worker("w1", "--slots", "6", "--label", "queue=kubernetes")
    site.remora("apply", "out")
    password = site.database_url.split(":")[2].partition("@")[0]
    secrets = SECRETS | {"warehouse-password": password, "warehouse-uri": site.database_url}
    for name, value in secrets.items():
        command = [site.binary, "secret", "set", name]
        subprocess.run(
            command, input=value, text=True, env=site.env, check=True, capture_output=True
        )
    site.remora("var", "set", "airflow_python", str(warm_python(site, python, flags)))
    runs = start_runs(site, {k: v for k, v in dags.items() if k not in incomplete}, flags)
    # Both sides of `warehouse` write to one table.
    for run in runs if flags.set == "own" else ():
        wait(site, run["id"])

    def key(run):
        return dags[run["workflow"]]["id"], run["scheduled_at"]

    plan = [[f"{flags.folder}/dags/{dags[it['workflow']]['file']}", *key(it)] for it in runs]
    files = flags.folder / "runs.json", flags.folder / "results.json"
    files[0].write_text(json.dumps(plan))
    with (flags.folder / "airflow.log").open("w") as log:
        command = [python, HERE / "in_airflow.py", *files]
        subprocess.run(command, env=env, stdout=log, stderr=log, check=True, timeout=1800)
    results, faults = json.loads(files[1].read_text()), []
    for run in runs:
        expected, tasks = results[" ".join(key(run))], dags[run["workflow"]]["tasks"]
        unread = {it["id"] for it in tasks if it["operator"].startswith(("SQL", "TimeDelta"))}
        faults += differences(site, run, expected, unread)
        counts.update({"runs compared": 1, "tasks compared": len(expected)})
    if flags.set == "own":
        faults += check_failures(site, python)
        written = "".join(it.read_text() for it in [description, *out.rglob("*.*")])
        hidden = [*secrets.values(), "api-password", "written-in-the-file", "sales-team"]
        faults += [f"a secret was written: {it}" for it in hidden if it in written]
    elif counts["given up"] > counts["tasks"] / 5:
        faults.append("fewer than 80% of the tasks are carried over")
    if flags.record:
        record(site, python, flags, description, results)
    print(*faults, json.dumps(counts), sep="\n")
    return bool(faults)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("version", choices=["2", "3"])
    parser.add_argument("set", choices=["examples", "own"])
    parser.add_argument("folder", metavar="FOLDER", type=lambda it: Path(it).resolve())
    parser.add_argument("--record", action="store_true")
    with cluster() as started:
        sys.exit(compare(started, parser.parse_args()))
