"""Airflow DAGs that use a database, and one whose code reaches for what it cannot have."""

from airflow.providers.common.sql.operators.sql import SQLCheckOperator, SQLExecuteQueryOperator
from either import Variable, dag, task


def sql(name, statements, **more):
    return SQLExecuteQueryOperator(task_id=name, conn_id="warehouse", sql=statements, **more)


with dag("warehouse", "2025-06-01", schedule="@daily", params={"rows": 2}):
    table = "sales_{{ ds_nodash }}"
    create = sql(
        "create", [f"drop table if exists {table}", f"create table {table} (d date, t text)"]
    )
    fill = sql(
        "fill",
        f"""
        insert into {table}
        select date '{{{{ ds }}}}' + n, 'it''s {{{{ var.value.bucket }}}} 100%%' || %(mark)s
        from generate_series(1, {{{{ params.rows }}}}) n
        """,
        parameters={"mark": ":x"},
    )
    read = sql("read", f"select string_agg(d || t, '|' order by d) from {table}")
    check = SQLCheckOperator(
        task_id="check", conn_id="warehouse", sql=f"select count(*) = 2 from {table}"
    )
    create >> fill >> [read, check]
    task(lambda rows: rows[0][0], task_id="text")(read.output)

# What these reach for, only a run finds out.
with dag("unreachable"):

    @task
    def variable():
        return Variable.get("tekcub"[::-1], "a wrong default")

    @task
    def run(dag_run):
        try:
            return dag_run.queued_at
        except Exception:
            return "swallowed"

    @task
    def large():
        return "x" * 50_000

    variable()
    run()
    task(lambda it: None, task_id="reader")(large())
