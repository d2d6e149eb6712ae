"""Airflow DAGs whose tasks run from this file."""

from datetime import UTC, datetime

from either import (
    AirflowFailException,
    AirflowSkipException,
    EmptyOperator,
    Variable,
    bash,
    dag,
    task,
    task_group,
)

DAY = "2025-06-01"

with dag("values", DAY, params={"limit": 3}, user_defined_macros={"shout": str.upper}):

    @task(multiple_outputs=True)
    def make(ti):
        ti.xcom_push("two words", "a\nb")
        return {"pair": (1, 2.5), "when": datetime(2020, 1, 2, tzinfo=UTC), "yes": True, "n": "7"}

    @task
    def use(pair, when, ti, params):
        pulled = ti.xcom_pull("make", key="two words"), ti.xcom_pull(task_ids="shell")
        return repr((pair, when.year, *pulled, params["limit"], ti.xcom_pull("make", key="no")))

    @task
    def variables():
        return [
            Variable.get("bucket"),
            Variable.get("missing", "no"),
            len(Variable.get("api_token")),
        ]

    made = make()
    bash("shell", "echo 12") >> use(made["pair"], made["when"])
    made >> bash("prints", "echo {{ ti.xcom_pull('make', key='yes') }}")
    bash("own_macro", "echo {{ shout(ds ~ 'x') }}")
    bash("empty_folder", "ls -A | wc -l")
    variables()

with dag("choices", DAY):

    @task.branch
    def choose():
        return "left"

    @task
    def gives_up():
        raise AirflowSkipException

    @task(retries=2, retry_delay=0)
    def final():
        raise AirflowFailException("for good")

    @task.sensor(soft_fail=True, timeout=0.1, poke_interval=0.2)
    def never():
        return False

    def empty(name, rule="all_success"):
        return EmptyOperator(task_id=name, trigger_rule=rule)

    branch, join = choose(), empty("join", "none_failed_min_one_success")
    branch >> [empty("left"), empty("right", "all_done")] >> join
    branch >> join
    stop = task.short_circuit(lambda: False, task_id="stop")()
    stop >> empty("next") >> empty("far") >> empty("stubborn", "all_done")
    gives_up() >> [empty("skipped_too"), empty("anyway", "none_failed")]
    never() >> empty("after_never")
    final() >> empty("handler", "one_failed")


def text(value):
    return str(value)


with dag("mapping", DAY):

    @task
    def listed(items):
        return items

    @task
    def join(a, b):
        return None if a == 2 else f"{a}{b}"

    @task
    def collect(values):
        return list(values or [])

    @task_group
    def each(number):
        collect.override(task_id="second")(listed.override(task_id="first")(number))

    numbers = listed.override(task_id="numbers")([1, 2])
    collect(join.expand(a=numbers, b=["x", "{{ ds }}"]))
    nothing = listed.override(task_id="nothing")([])
    join.override(task_id="none").partial(b=0).expand(a=nothing) >> EmptyOperator(task_id="after")
    join.override(task_id="zipped").partial(b="!").expand(a=numbers.map(text).zip(numbers))
    each.expand(number=[[5], [6]])
