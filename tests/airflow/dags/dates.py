"""Airflow DAGs that print their dates, under many schedules."""

from datetime import timedelta

import pendulum
from airflow.timetables.interval import CronDataIntervalTimetable
from airflow.timetables.trigger import CronTriggerTimetable
from either import IS_3, bash, dag, task

MACROS = [
    "ds",
    "ds_nodash",
    "ts",
    "ts_nodash",
    "logical_date",
    "data_interval_start | ts",
    "data_interval_end | ds",
    "data_interval_end.strftime('%d.%m.%Y %H:%M')",
    "macros.ds_add(ds, -7)",
    "macros.ds_format(ds, '%Y-%m-%d', '%Y/%m')",
    "(logical_date - macros.timedelta(hours=5)).isoformat()",
    "logical_date.subtract(days=1).day",
]
if not IS_3:
    MACROS += ["yesterday_ds", "tomorrow_ds_nodash", "execution_date.year"]
SPRING, AFTER_SPRING, AUTUMN, SUNDAY = "2025-03-30", "2025-03-31", "2025-10-26", "2025-06-01"


def intervals(cron, zone="UTC"):
    return CronDataIntervalTimetable(cron, zone)


SCHEDULES = {
    # What these mean depends on the version.
    "daily": ("@daily", SUNDAY),
    "delta": (timedelta(hours=12), SUNDAY),
    "weekdays": (intervals("30 6 * * MON-FRI"), AFTER_SPRING, "2025-04-01"),
    "monthly": (intervals("0 3 1 * *"), "2025-03-01"),
    "twice_a_day": (intervals("0 9,17 * * *"), SUNDAY),
    "twice_a_month": (intervals("0 0 1,15 * *"), "2025-03-01"),
    "shanghai": (intervals("0 2 * * *", "Asia/Shanghai"), SUNDAY),
    "berlin_midnight": (intervals("0 0 * * *", "Europe/Berlin"), AFTER_SPRING),
    "berlin_half_past_one": (intervals("30 1 * * *", "Europe/Berlin"), AFTER_SPRING, SUNDAY),
    "berlin_twice": (intervals("0 0,12 * * *", "Europe/Berlin"), SPRING),
    "new_york": (CronTriggerTimetable("0 22 * * *", timezone="America/New_York"), SUNDAY),
    "reaching_back": (
        CronTriggerTimetable("0 1 * * *", timezone="UTC", interval=timedelta(hours=3)),
        SUNDAY,
    ),
}


@task
def python(ds, ts, data_interval_end, **context):
    return f"{ds} {ts} {data_interval_end} {context.get('next_ds')} {context.get('prev_ds')}"


for name, (schedule, *days) in SCHEDULES.items():
    with dag(name, *days, schedule=schedule):
        bash("bash", "echo " + " ".join(f"'{{{{ {macro} }}}}'" for macro in MACROS))
        if name in ("daily", "delta", "weekdays", "berlin_midnight", "reaching_back"):
            python()

# Its time is skipped in spring and repeated in autumn, when Remora's tick is not Airflow's.
night = intervals("30 2 * * *", "Europe/Berlin")
with dag("berlin_night", SPRING, AFTER_SPRING, AUTUMN, schedule=night):
    bash("bash", "echo {{ ds }} {{ logical_date.in_timezone('Europe/Berlin') | ds }}")
    task(lambda ds: ds, task_id="python")()

future = pendulum.datetime(2090, 1, 1, tz="UTC")
with dag("bounded", schedule="@daily", start_date=future, end_date=future.add(days=9)):
    bash("bash", "true")

for name, schedule in [("every_third_day", timedelta(days=3)), ("either_day", "0 0 */2 * MON")]:
    with dag(name, schedule=schedule):
        bash("bash", "true")
