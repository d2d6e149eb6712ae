"""Imported tasks print what they printed on a real DolphinScheduler 3.1.1.

The values are from a run of tests/dolphinscheduler, which is too long for CI.
"""

import json
import os
import subprocess
from pathlib import Path

import pytest

from support import binary

VALUES = json.loads(Path(__file__).with_name("dolphinscheduler_values.json").read_text())
TO_FILE = {
    "SHELL": 'exec > "$PRINTED/NAME"\n',
    "PYTHON": "import os, sys\nsys.stdout = open(os.environ['PRINTED'] + '/NAME', 'w')\n",
}


def printed(folder, scripts, parameters, *flags):
    """Runs each (type, script) as a task of one imported workflow."""
    tasks = [
        {
            "code": code,
            "name": f"t{code}",
            "taskType": kind,
            "taskParams": {"rawScript": TO_FILE[kind].replace("NAME", f"t{code}") + script},
        }
        for code, (kind, script) in enumerate(scripts, 1)
    ]
    declared = [
        {"prop": name, "direct": "IN", "type": "VARCHAR", "value": value}
        for name, value in parameters.items()
    ]
    definition = {"code": 1, "name": "flow", "executionType": "PARALLEL"}
    export = {
        "processDefinition": definition | {"globalParams": json.dumps(declared)},
        "processTaskRelationList": [{"preTaskCode": 0, "postTaskCode": it["code"]} for it in tasks],
        "taskDefinitionList": tasks,
    }
    (folder / "export.json").write_text(json.dumps([export]))
    env = os.environ | {"PRINTED": str(folder), "PYTHONUTF8": "1"}
    for command in (
        ["import", "dolphinscheduler", "export.json", "--out", "out"],
        ["run", "out/flow.yaml", *flags],
    ):
        subprocess.run([binary(), *command], cwd=folder, env=env, check=True)
    return [(folder / it["name"]).read_bytes().decode() for it in tasks]


@pytest.mark.parametrize("time", VALUES["dates"])
def test_dates(tmp_path, time):
    dates = VALUES["dates"][time]
    script = "\n".join(f'echo "{it}"' for it in dates)
    [lines] = printed(tmp_path, [("SHELL", script)], {}, "--date", time)
    assert dict(zip(dates, lines.splitlines(), strict=True)) == dates


def test_awkward_values_in_scripts(tmp_path):
    cases = VALUES["scripts"]
    scripts = [
        (it["type"], it["script"].replace("${v}", f"${{v{n}}}")) for n, it in enumerate(cases)
    ]
    found = printed(tmp_path, scripts, {f"v{n}": it["value"] for n, it in enumerate(cases)})
    assert [it | {"printed": text} for it, text in zip(cases, found, strict=True)] == cases
