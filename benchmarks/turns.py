"""What saving a call's turns costs, in time and in bytes.

    python -m benchmarks.turns [OTHER_WFE]

Each call is embedded, on an instant mock model, in a git workspace of 10,000 files. Turns are
timed in the middle of a call, on the clock and in the processor time of the whole engine, which a
busy machine changes far less. OTHER_WFE is the `wfe` program of another release, which is timed in
the same rounds.
"""

import asyncio
import json
import sys
import tempfile
import time
from pathlib import Path
from statistics import median
from subprocess import PIPE

import msgspec
import psutil

from benchmarks.contenders.processes import cpu_seconds
from benchmarks.workspace import create_remote, file_name
from tests.support.lab import Lab, mock_settings
from tests.support.model_server import MockModel
from tests.support.nodes import WFE
from workflow_engine.core.settings import Settings
from workflow_engine.store.archive import Archive
from workflow_engine.store.journal import JournalEntry

FILES, ROUNDS = 10_000, 3
WARMING, TIMED, SPARE = 3, 40, 10  # turns
SCRIPT = """const answer = await agent(`[[say "ok"]] [[steps ${JSON.stringify(args)}]]`)
    if (answer !== 'ok') throw Error(answer)"""


def start(lab, program, remote, steps):
    """Starts a run of one call, which makes these tool calls."""
    script, args = lab.write("script.js", SCRIPT), lab.write("args.json", json.dumps(steps))
    options = ["--args-file", args, "--workspace", remote, "--allow=write", "--json"]
    return psutil.Popen(
        [program, "run", script, *options], cwd=lab.folder, env=lab.env, stdout=PIPE, stderr=PIPE
    )


def result_of(process):
    stdout, stderr = process.communicate()
    assert process.returncode == 0, stderr.decode()
    result = json.loads(stdout)
    assert result["changes"]["branch"], result
    return result


def edit(number, new_text="EDITED"):
    change = {"old_text": "VALUE", "new_text": new_text, "replace_all": True}
    return ["edit_file", {"path": file_name(number), **change}]


def turn_ms(lab, program, remote, model):
    """Returns a turn's milliseconds on the clock, and of processor time."""

    def requests():
        return sum(model.stats()["prompts"].values())

    def readings_at(count):
        while requests() < count:
            assert process.poll() is None, result_of(process)
            time.sleep(0.02)
        family = [process, *process.children(recursive=True)]
        return requests(), time.perf_counter(), cpu_seconds(family)

    earlier = requests()
    process = start(lab, program, remote, list(map(edit, range(WARMING + TIMED + SPARE))))
    first = readings_at(earlier + WARMING)
    last = readings_at(first[0] + TIMED)
    result_of(process)
    turns, clock, processor = (b - a for a, b in zip(first, last, strict=True))
    return clock / turns * 1000, processor / turns * 1000


def summary(times):
    return f"{median(times):.0f} ms ({min(times):.0f} to {max(times):.0f})"


def conversations():
    """Yields 199 tool calls of each kind. With its answer, a call then has 200 turns."""
    library = sorted(Path(tempfile.__file__).parent.glob("[a-z]*.py"))
    source = "".join(path.read_text(encoding="utf-8") for path in library)
    pieces = [source[n * 4000 : (n + 1) * 4000] for n in range(199)]

    def write(number, text):
        return ["write_file", {"path": f"new/{number}.py", "content": text}]

    yield (
        "reads a file",
        [write(0, "")] + [["read_file", {"path": file_name(n)}] for n in range(198)],
    )
    yield "writes 4 KB of code", [write(n, text) for n, text in enumerate(pieces)]
    yield "writes one line", [write(n, f"VALUE = {n}\n") for n in range(199)]


def stored_bytes(lab, run_id):
    """Returns the size of a call's object in the archive, and of its entries as Redis held them."""
    folder = lab.folder / "home/archive"
    entries = asyncio.run(Archive(str(folder), Settings()).read(run_id, 1))
    packed = (msgspec.msgpack.decode(entry, type=JournalEntry).packed() for entry in entries)
    return (folder / run_id / "1.journal").stat().st_size, sum(map(len, packed))


def main(programs):
    with tempfile.TemporaryDirectory() as name, MockModel() as model:
        folder = Path(name)
        create_remote(folder / "remote.git", FILES)
        remote = f"file://{folder}/remote.git#main"
        labs = {p: Lab(folder / str(i), mock_settings(model)) for i, p in enumerate(programs)}
        rounds = [[turn_ms(labs[p], p, remote, model) for p in programs] for _ in range(ROUNDS)]
        for program, times in zip(programs, zip(*rounds, strict=True), strict=True):
            clock, processor = map(summary, zip(*times, strict=True))
            print(f"{program}: a turn that edits takes {clock}, and {processor} of CPU", flush=True)

        print("\n| Each of 200 turns | Its text | Archived | In Redis until then |")
        print("|---|---|---|---|")
        lab = labs[WFE]
        for kind, steps in conversations():
            run_id = result_of(start(lab, WFE, remote, steps))["runId"]
            transcript = lab.json("show", run_id, 1)["transcript"]
            assert sum(step["role"] == "tool-result" for step in transcript) == len(steps)
            text = sum(len(step["text"].encode()) for step in transcript)
            sizes = [f"{size:,} ({size / text:.2f})" for size in stored_bytes(lab, run_id)]
            print(f"| {kind} | {text:,} | {' | '.join(sizes)} |", flush=True)


if __name__ == "__main__":
    main([WFE, *sys.argv[1:]])
