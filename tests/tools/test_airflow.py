"""`remora import airflow`, against the real Airflow 2 and 3."""

import subprocess
import sys
from pathlib import Path

import pytest

COMPARE = Path(__file__).parents[1] / "airflow/compare.py"


@pytest.mark.slow
@pytest.mark.parametrize("dags", ["own", "examples"])
@pytest.mark.parametrize("version", ["2", "3"])
def test_imported_tasks_do_what_they_did_in_airflow(version, dags, tmp_path):
    subprocess.run([sys.executable, COMPARE, version, dags, tmp_path], check=True)
