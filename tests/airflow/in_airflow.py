"""Usage: PYTHON in_airflow.py RUNS RESULTS

Runs DAGs in Airflow itself, and writes each task's state and XComs. RUNS is a JSON list with each
run's file, DAG and tick.
"""

import importlib
import json
import os
import sys
import types
from datetime import timedelta
from pathlib import Path

import airflow
import pendulum
from airflow import settings
from airflow.models import DagRun, TaskInstance
from airflow.timetables.base import DataInterval, TimeRestriction

# The XComs that Airflow pushes for itself.
BOOKKEEPING = ("skipmixin_key", "pipeline_inlets", "pipeline_outlets")
IS_3 = airflow.__version__.startswith("3.")
if IS_3:
    from airflow.dag_processing import dagbag
    from airflow.models.xcom import XComModel as XCom
    from airflow.providers.standard.operators import latest_only
    from airflow.sdk.serde import deserialize
    from airflow.serialization.encoders import coerce_to_core_timetable
else:
    from airflow.models import XCom, dagbag
    from airflow.operators import latest_only

    importlib.import_module("airflow.providers.fab.auth_manager.models")


def scheduled_interval(table, tick):
    """That of the run which the scheduler starts at the tick, or within an hour after it."""
    if not table.periodic:
        return DataInterval.exact(tick)
    last, limits = None, TimeRestriction(tick.start_of("day").subtract(days=70), None, catchup=True)
    if getattr(table, "_expression", "").startswith("*"):
        limits = limits._replace(earliest=tick.subtract(hours=1))
    while True:
        run = table.next_dagrun_info(last_automated_data_interval=last, restriction=limits)
        last = run.data_interval
        if run.run_after >= tick:
            assert run.run_after - tick <= timedelta(hours=1), f"Airflow has no run at {tick}"
            return last


def run(file, name, tick):
    bag = dagbag.DagBag(file)
    dag = bag.dags[name]
    table = coerce_to_core_timetable(dag.timetable) if IS_3 else dag.timetable
    interval = scheduled_interval(table, pendulum.parse(tick))
    # `test` makes a manual run, which gets the interval of a scheduled one here.
    infer = type(table).infer_manual_data_interval
    type(table).infer_manual_data_interval = lambda *_, **__: interval
    if IS_3:
        # It would load the whole folder again for each run.
        dagbag.BundleDagBag = lambda **_: bag
        dag.test(run_after=interval.end, logical_date=interval.start)
    else:
        dag.test(execution_date=interval.start)
    type(table).infer_manual_data_interval = infer

    session = settings.Session()
    made = session.query(DagRun).filter_by(dag_id=name).order_by(DagRun.id.desc()).first()
    tasks, own = {}, {"dag_id": name, "run_id": made.run_id}
    for it in session.query(TaskInstance).filter_by(**own).order_by(TaskInstance.map_index):
        xcoms = session.query(XCom.key, XCom.value)
        xcoms = xcoms.filter_by(**own, task_id=it.task_id, map_index=it.map_index)
        values = {x.key: deserialize(x.value) if IS_3 else XCom.deserialize_value(x) for x in xcoms}
        values = {k: str(v) for k, v in values.items() if k not in BOOKKEEPING and v != ""}
        item = it.task_id if it.map_index < 0 else f"{it.task_id}[{it.map_index}]"
        tasks[item] = {"state": str(it.state), **values}
    session.close()
    return tasks


if __name__ == "__main__":
    sys.path.append(os.environ["AIRFLOW__CORE__DAGS_FOLDER"])
    # It lets every manual run through.
    latest_only.DagRunType = types.SimpleNamespace(MANUAL=None)
    path = Path(sys.argv[2])
    results = json.loads(path.read_text()) if path.exists() else {}
    for file, name, tick in json.loads(Path(sys.argv[1]).read_text()):
        if f"{name} {tick}" not in results:
            results[f"{name} {tick}"] = run(file, name, tick)
            path.write_text(json.dumps(results))
