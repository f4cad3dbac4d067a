import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.lab import clean_environment


@pytest.mark.linux
@pytest.mark.long
@pytest.mark.timeout(400)
def test_runs_come_through_every_kind_of_fault(tmp_path):
    command = ["make", "--old-file=setup", "chaos", "RUNS=5", "BRIEF=1", f"PYTHON={sys.executable}"]
    done = subprocess.run(
        command,
        cwd=Path(__file__).parents[2],
        env=clean_environment() | {"XDG_CONFIG_HOME": str(tmp_path)},
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stdout + done.stderr
    assert "ok: " in done.stdout
