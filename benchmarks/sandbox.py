"""What each sandbox adds to a command. The goal is under 50 ms.

python -m benchmarks.sandbox
"""

import asyncio
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from workflow_engine.core.settings import Settings
from workflow_engine.tools.commands import run_shell

ADAPTERS = ["sandbox-exec"] if sys.platform == "darwin" else ["bubblewrap", "landlock"]
REPEATS = 100


async def milliseconds_of(folder, settings, right):
    began = time.perf_counter()
    result = await run_shell("true", folder, settings, 1000, [right])
    assert result.exit_code == 0, result
    return (time.perf_counter() - began) * 1000


async def measure(adapter, folder, home):
    settings = Settings(sandbox=adapter, home=home)
    await milliseconds_of(folder, settings, "shell")  # The first one looks for the sandbox.
    bare, added = [], []
    for _ in range(REPEATS):  # In turns, so that both meet the same load.
        bare.append(await milliseconds_of(folder, settings, "host"))
        added.append(await milliseconds_of(folder, settings, "shell") - bare[-1])
    median, p90 = statistics.median(added), statistics.quantiles(added, n=10)[-1]
    print(
        f"{adapter}: adds {median:.0f} ms (median; 90th percentile {p90:.0f} ms) "
        f"to a command of {statistics.median(bare):.0f} ms"
    )


def main():
    with tempfile.TemporaryDirectory() as temporary:
        folder = Path(temporary, "workspace")
        subprocess.run(["git", "init", "--quiet", folder], check=True)
        (folder / ".env").touch()  # The slower case: the policy asks git whether it is committed.
        for adapter in ADAPTERS:
            asyncio.run(measure(adapter, folder, Path(temporary, "home")))


if __name__ == "__main__":
    main()
