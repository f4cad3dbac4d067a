"""A spreadsheet in and a spreadsheet out, on `echo`: the time and the peak memory of each command.

Usage: python -m benchmarks.rows [ROWS...]
"""

import csv
import json
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import psutil

from tests.support.lab import Lab

SCRIPT = Path(__file__).parents[1] / "examples/classify.js"


def peak_of(lab: Lab, output: Path, *words: object) -> str:
    """Runs `wfe`, and samples the resident memory of its processes, Redis among them."""
    peak, started = 0, time.monotonic()
    with output.open("w") as out, lab.spawn(*words, stdout=out, stderr=subprocess.DEVNULL) as wfe:
        while wfe.poll() is None:
            total, family = 0, psutil.Process(wfe.pid).children(recursive=True)
            for process in psutil.process_iter():
                with suppress(psutil.Error):
                    if process in family or Path(process.cwd()).is_relative_to(lab.folder):
                        total += process.memory_info().rss
            peak = max(peak, total)
            time.sleep(0.25)
    assert wfe.returncode == 0, output.read_text()
    return f"{time.monotonic() - started:.0f} s, {peak / 2**20:.0f} MiB"


def measure(count: int) -> None:
    with tempfile.TemporaryDirectory() as folder:
        lab = Lab(Path(folder), WFE_PROVIDER="echo")
        text = "I was charged twice, and the page for refunds does not load. " * 3
        rows = lab.write("rows.csv", "id,text\n" + "".join(f'{n},"{text}"\n' for n in range(count)))
        result, answers = lab.folder / "result.json", lab.folder / "answers.csv"
        flags = ["--args-file", rows, "--max-total-agents", count, "--json"]
        running = peak_of(lab, result, "run", SCRIPT, *flags)
        run_id = json.loads(result.read_text())["runId"]
        exporting = peak_of(lab, answers, "export", run_id, "--format", "csv")
        with answers.open() as file:
            labels = [row["label"] for row in csv.DictReader(file) if row["value"]]
        assert labels == list(map(str, range(count)))
        print(f"{count:,} rows: run {running}; export {exporting}", flush=True)


if __name__ == "__main__":
    for count in map(int, sys.argv[1:] or [5000, 50_000]):
        measure(count)
