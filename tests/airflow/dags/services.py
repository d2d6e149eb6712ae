"""Airflow DAGs that use connections, or each other. They are imported, and not run."""

from datetime import timedelta

from airflow.providers.apache.hive.operators.hive import HiveOperator
from airflow.providers.apache.spark.operators.spark_sql import SparkSqlOperator
from airflow.providers.apache.spark.operators.spark_submit import SparkSubmitOperator
from airflow.providers.cncf.kubernetes.operators.pod import KubernetesPodOperator
from airflow.providers.http.operators.http import HttpOperator
from airflow.timetables.interval import CronDataIntervalTimetable
from either import (
    IS_3,
    Asset,
    BashOperator,
    ExternalTaskSensor,
    TriggerDagRunOperator,
    Variable,
    bash,
    dag,
    task,
)
from kubernetes.client import models as k8s

with dag(
    "engines", max_active_runs=1, dagrun_timeout=timedelta(hours=2), default_args={"owner": "sales"}
):
    HttpOperator(
        task_id="post",
        http_conn_id="api",
        endpoint="jobs/{{ ds }}",
        data='{"a": 1}',
        headers={"Content-Type": "application/json"},
    )
    HttpOperator(task_id="get", http_conn_id="api", method="GET", data={"day": "{{ ds }}"})
    SparkSubmitOperator(
        task_id="spark",
        conn_id="cluster",
        application="hdfs:///jobs/sum.jar",
        java_class="Sum",
        application_args=["--day", "{{ ds }}"],
        conf={"spark.sql.shuffle.partitions": 8},
        jars="/opt/a.jar,hdfs:///b.jar",
        num_executors=4,
        retries=2,
        retry_delay=timedelta(seconds=90),
        retry_exponential_backoff=2 if IS_3 else True,
        execution_timeout=timedelta(hours=1),
        pool="heavy",
        queue="hadoop",
        priority_weight=5,
    )
    SparkSqlOperator(
        task_id="spark_sql", master="local", sql="select * from t where d = '{{ ds }}'"
    )
    HiveOperator(
        task_id="hive",
        hive_cli_conn_id="lake",
        schema="sales",
        mapred_queue="etl",
        hql="alter table t add partition (dt = '{{ ds }}')",
    )
    KubernetesPodOperator(
        task_id="pod",
        in_cluster=True,
        namespace="etl",
        image="example.com/train:1.4",
        arguments=["--day", "{{ ds }}"],
        env_vars={"BUCKET": "{{ var.value.bucket }}"},
        volumes=[k8s.V1Volume(name="scratch", empty_dir=k8s.V1EmptyDirVolumeSource())],
        volume_mounts=[k8s.V1VolumeMount(name="scratch", mount_path="/scratch")],
    )

orders, events = Asset("file:///orders"), Asset("file:///events")
with dag("producer", schedule=CronDataIntervalTimetable("0 5 * * *", "UTC")):
    bash("load", "true", outlets=[orders])
with dag("frequent", schedule="*/10 * * * *", catchup=True):
    bash("load", "true", outlets=[events])
    bash("in_order", "true", depends_on_past=True)
with dag("after_orders", schedule=[orders]):
    bash("report", "true")
with dag("after_either", schedule=orders | events):
    bash("report", "true")
with dag("after_both", schedule=[orders, events]):
    bash("report", "true")
with dag("child", params={"region": "us"}):
    bash("show", "echo {{ params.region }} {{ ds }}")
with dag("parent", schedule=CronDataIntervalTimetable("0 6 * * *", "UTC")):
    ExternalTaskSensor(
        task_id="wait",
        external_dag_id="producer",
        external_task_id="load",
        execution_delta=timedelta(hours=1),
    ) >> TriggerDagRunOperator(
        task_id="start",
        trigger_dag_id="child",
        conf={"region": "eu"},
        logical_date="{{ ds }}",
        wait_for_completion=True,
    )


class Preset(BashOperator):
    def __init__(self, **more):
        super().__init__(bash_command="echo preset", **more)


class Audited(BashOperator):
    def execute(self, context):
        return super().execute(context)


with dag("doubtful", on_failure_callback=print):
    Preset(task_id="preset")
    Audited(task_id="audited", bash_command="true")
    bash("pasted", f"login {Variable.get('api_token')}")
    bash("written", "true", env={"DB_PASSWORD": "written-in-the-file"})
    bash("filtered", "echo {{ ds | wordcount }}")
    bash("called_back", "true", on_success_callback=print)
    bash("patient", "true", wait_for_downstream=True)
    ExternalTaskSensor(
        task_id="computed", external_dag_id="producer", execution_date_fn=lambda it: it
    )
    task(lambda prev_start_date_success: None, task_id="looks_back")()
