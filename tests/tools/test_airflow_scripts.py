"""The rules of the Airflow importer's two scripts that need no Airflow."""

import contextlib
import runpy
import shutil
from datetime import datetime
from pathlib import Path
from types import SimpleNamespace

import pytest

SCRIPTS = Path(__file__).parents[2] / "import/src/airflow"
describe = SimpleNamespace(**runpy.run_path(str(SCRIPTS / "describe.py")))


class Skip(Exception):
    pass


@pytest.fixture
def runner(tmp_path):
    (tmp_path / "imported.txt").write_text("{}")
    return SimpleNamespace(**runpy.run_path(shutil.copy(SCRIPTS / "run_task.py", tmp_path)))


def airflow(version):
    return SimpleNamespace(is_3=version == 3, error=lambda _: Skip, from_json=lambda it: it)


def dag(file, helpers=()):
    store = describe.Store.__new__(describe.Store)
    store.is_hidden, store.revealed, store.passwords = lambda _: False, set(), set()
    facts = SimpleNamespace(fileloc=str(file), get_template_env=lambda: None)
    return describe.Dag(facts, store, "", [str(it) for it in helpers])


@pytest.mark.parametrize(("version", "code"), [(2, 0), (2, 1), (3, 0), (3, 1)])
def test_only_airflow_2_takes_exit_0_for_a_return(runner, version, code):
    def leave(_):
        raise SystemExit(code)

    returns = (version, code) == (2, 0)
    with contextlib.nullcontext() if returns else pytest.raises(SystemExit):
        assert runner.execute(airflow(version), SimpleNamespace(execute=leave), {}) is None


def test_airflow_3_gives_the_default_only_for_a_map_index(runner):
    task = SimpleNamespace(dag=SimpleNamespace(task_dict={}), dag_id="d", task_id="t")
    xcoms = runner.XComs(airflow(3), task, -1)
    assert xcoms.pull("other", map_indexes=0, default=7) == 7
    assert xcoms.pull("other", default=7) is None


def test_a_date_from_a_helper_is_not_fixed(tmp_path):
    file, helper = tmp_path / "dag.py", tmp_path / "helper.py"
    file.write_text("")
    helper.write_text("DAY = datetime.now()")
    text = f"load {datetime.now():%d.%m.%Y}"
    assert dag(file).value(text) == text
    assert "other" in dag(file, [helper]).value(text)


def test_values_under_a_secrets_name_are_left_out(tmp_path):
    values = {"fs.azure.account.key.sales": "abc", "tokens": ["abc"], "region": "eu"}
    assert dag(tmp_path).value(values)["map"] == {
        "fs.azure.account.key.sales": describe.SECRET,
        "tokens": [describe.SECRET],
        "region": "eu",
    }


@pytest.mark.parametrize(
    "code",
    [
        "datetime.now().strftime('%H%M')",
        "datetime.utcnow().hour",
        "date.today().weekday()",
        "time.time() // 86400",
        "time.strftime('%H')",
        "time.gmtime().tm_year",
    ],
)
def test_a_value_of_the_clock_is_not_fixed(code):
    def loaded():
        names = {}
        fixed = "datetime(2024, 1, 1).strftime('%H%M')"
        source = f"from datetime import *\nimport time\na, b = {code}, {fixed}"
        exec(source, names)  # noqa: S102 (as Airflow loads a file)
        task = {"id": "t", "arguments": {"a": names["a"], "b": names["b"]}}
        return {"graph": "g", "tasks": [task]}

    facts = loaded()
    with describe.later_clock():
        later = loaded()
    describe.mark_varying(facts, later)
    task = {"id": "t", "arguments": {"a": describe.VARYING, "b": "0000"}}
    assert facts == {"graph": "g", "tasks": [task]}
    describe.mark_varying(facts, {"graph": "other", "tasks": []})
    assert facts["is_unsteady"]
