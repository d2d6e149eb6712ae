"""The same names from Airflow 2 and from Airflow 3."""

from datetime import UTC, datetime

import airflow

IS_3 = airflow.__version__.startswith("3.")
if IS_3:
    from airflow.providers.standard.operators.bash import BashOperator
    from airflow.providers.standard.operators.empty import EmptyOperator
    from airflow.providers.standard.operators.trigger_dagrun import TriggerDagRunOperator
    from airflow.providers.standard.sensors.bash import BashSensor
    from airflow.providers.standard.sensors.external_task import ExternalTaskSensor
    from airflow.providers.standard.sensors.filesystem import FileSensor
    from airflow.providers.standard.sensors.time_delta import TimeDeltaSensor
    from airflow.sdk import DAG, Asset, Param, TaskGroup, Variable, task, task_group
    from airflow.sdk.exceptions import AirflowFailException, AirflowSkipException
else:
    from airflow import DAG
    from airflow.datasets import Dataset as Asset
    from airflow.decorators import task, task_group
    from airflow.exceptions import AirflowFailException, AirflowSkipException
    from airflow.models import Param, Variable
    from airflow.operators.bash import BashOperator
    from airflow.operators.empty import EmptyOperator
    from airflow.operators.trigger_dagrun import TriggerDagRunOperator
    from airflow.sensors.bash import BashSensor
    from airflow.sensors.external_task import ExternalTaskSensor
    from airflow.sensors.filesystem import FileSensor
    from airflow.sensors.time_delta import TimeDeltaSensor
    from airflow.utils.task_group import TaskGroup


def dag(name, *days, schedule=None, start_date=datetime(2024, 1, 1, tzinfo=UTC), **more):
    """The comparison runs it for the ticks of each of the days."""
    tags = [f"on-{day}" for day in days]
    return DAG(name, schedule=schedule, start_date=start_date, tags=tags, **more)


def bash(name, command, **more):
    return BashOperator(task_id=name, bash_command=command, **more)
