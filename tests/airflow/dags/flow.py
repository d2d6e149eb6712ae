"""Airflow DAGs on trigger rules, skips, scripts and sensors, which need no Python to run."""

import itertools
from datetime import timedelta

from either import (
    IS_3,
    BashSensor,
    EmptyOperator,
    FileSensor,
    Param,
    TaskGroup,
    TimeDeltaSensor,
    bash,
    dag,
)

DAY = "2025-06-01"
RULES = ["all_success", "all_failed", "all_done", "one_success", "one_failed", "one_done"]
RULES += ["none_failed", "none_failed_min_one_success", "none_skipped", "all_skipped"]
RULES += ["all_done_min_one_success"] if IS_3 else []

with dag("rules", DAY):
    ends = {"ok": bash("ok", "true"), "bad": bash("bad", "exit 3"), "skip": bash("skip", "exit 99")}
    ends["blocked"] = ends["bad"] >> EmptyOperator(task_id="blocked")
    pairs = [("ok",), ("bad",), ("skip",), ("blocked",), ("ok", "bad"), ("ok", "skip")]
    for rule, names in itertools.product(RULES, pairs):
        needs = [ends[name] for name in names]
        needs >> EmptyOperator(task_id="-".join([rule, *names]), trigger_rule=rule)

with dag("teardowns", DAY):
    for name, command in [("good", "true"), ("broken", "false")]:
        with TaskGroup(name):
            setup = bash("setup", command).as_setup()
            (
                setup
                >> bash("work", "false")
                >> bash("teardown", "echo gone").as_teardown(setups=setup)
            )

params = {"region": "eu west", "shards": Param(4, type="integer", minimum=1), "full": False}
with dag("scripts", DAY, params=params):
    bash("goes_on", "false\nfalse | true\necho went on")
    bash("starts_empty", "ls -A | wc -l")
    bash("elsewhere", "pwd", cwd="/usr")
    bash("quotes", """printf '[%s]' {{ params.region }} "{{ params.region }}" 'a{{ ds }}$b'""")
    bash("nested", """echo "$(echo '{{ params.shards }}' {{ params.full }})" # it's {{ ds }}""")
    bash("document", "cat <<END\nit's {{ var.value.bucket }}/{{ ds_nodash }}\nEND")
    bash("loop", "echo {% for i in range(3) %}{{ task.task_id }}{{ i }} {% endfor %}")
    bash("unset", "echo {{ var.value.get('missing', 'fallback') }}")
    bash("secret", """test "{{ var.value.api_token }}" = "$(echo 0123-nekot | rev)" && echo same""")
    bash(
        "with_env",
        'echo "$DAY $MINE"',
        env={"DAY": "{{ ds }}", "MINE": "{{ params.x }}"},
        params={"x": 7},
    )
    counted = bash("count", "echo first; echo '42 rows  ' >&2")
    counted >> bash("report", "echo \"got {{ ti.xcom_pull(task_ids='count') }}.\"")
    bash("by_code", "exit 7", skip_on_exit_code=[7]) >> bash("after_skip", "echo wrong")

with dag("sensors", DAY, schedule="@daily"):
    TimeDeltaSensor(task_id="later", delta=timedelta(hours=2))
    BashSensor(task_id="ready", bash_command="test {{ ds_nodash }} -gt 0")
    BashSensor(task_id="never", bash_command="exit 4", timeout=0.2, poke_interval=0.2)
    BashSensor(task_id="broken", bash_command="exit 4", retry_exit_code=5)
    FileSensor(task_id="there", filepath="/etc/passw*")
    FileSensor(task_id="not_there", filepath="/etc/no such*", timeout=0.2, poke_interval=0.2)
