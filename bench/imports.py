"""The time and the memory that an import of 5,000 workflows takes, live and from an export."""

import json
import os
import random
import subprocess
import tempfile
import time
from pathlib import Path

from dolphinscheduler_mock import TOKEN, Mock, dependent, serving, shell, sql
from harness import Options, report
from support import binary

SCRIPT = "cd /opt/jobs\n" + "".join(
    f'./step{n}.sh --day ${{day}} --region "${{region}}" --since $[yyyy-MM-dd-{n}]\n'
    for n in range(1, 6)
)
QUERY = "insert into totals select shop, sum(amount) from orders where day = ${day} group by shop"
DAY = json.dumps([{"prop": "day", "direct": "IN", "type": "VARCHAR", "value": "$[yyyyMMdd-1]"}])


def estate(workflows: int) -> Mock:
    """50 projects. A workflow has 10 tasks, of which one waits for another or runs it."""
    mock, chance = Mock("3.2.2"), random.Random(1)
    mock.projects = {code: f"project {code}" for code in range(1, 51)}
    mock.parameters = {code: {"region": "north"} for code in mock.projects}
    for number in range(200):
        mock.data_source(f"db {number}", "MYSQL", f"jdbc:mysql://db{number}:3306", "sales")
    files = [mock.file(f"lib/{n}.jar", chance.randbytes(50_000)) for n in range(20)]
    for number in range(workflows):
        code, other = 1000 + number, 1000 + chance.randrange(number or 1)
        if number % 10 == 9:
            first = mock.sub_workflow(1, "prepare", other)
        elif number:
            first = dependent(1, "upstream", other % 50 + 1, other)
        else:
            first = shell(1, "begin", "true")
        tasks = [first, shell(2, "fetch", SCRIPT, [chance.choice(files)])]
        tasks += [shell(n, f"step {n}", SCRIPT) for n in range(3, 8)]
        tasks += [sql(n, f"load {n}", "MYSQL", chance.randint(1, 200), QUERY) for n in (8, 9, 10)]
        mock.define(code % 50 + 1, code, f"daily {number}", tasks, globalParams=DAY)
        mock.schedule(code, "etl")
    return mock


def time_import(what: str, folder: Path, *arguments: str) -> None:
    command = [str(binary()), "import", "dolphinscheduler", *arguments]
    env = os.environ | {"REMORA_DOLPHINSCHEDULER_TOKEN": TOKEN}
    began = time.monotonic()
    with subprocess.Popen(command, cwd=folder, env=env, stdout=subprocess.DEVNULL) as process:
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise subprocess.CalledProcessError(os.waitstatus_to_exitcode(status), command)
    report(what, time.monotonic() - began, "s")
    report("  its own CPU time", usage.ru_utime + usage.ru_stime, "s")
    report("  its peak memory", usage.ru_maxrss / 1024, "MiB")


def measure(options: Options) -> None:
    size = options.size(5_000, 100)
    with tempfile.TemporaryDirectory(prefix="remora-") as name, serving(estate(size)) as mock:
        folder = Path(name)
        for what in (f"a live import of {size:,} workflows", "the same again"):
            time_import(what, folder, "--url", mock.url, "--out", "live")
        export = [it | {"schedule": mock.schedules[code]} for code, it in mock.workflows.items()]
        (folder / "export.json").write_text(json.dumps(export))
        time_import("from one export", folder, "export.json", "-p", "region=north", "--out", "file")
