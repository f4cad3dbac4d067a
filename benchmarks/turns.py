"""What saving a call's turns costs, in time and in bytes.

    python -m benchmarks.turns [OTHER_WFE]

Each call is embedded, on an instant mock model, in a git workspace of 10,000 files. A turn's time
is that of a long call less that of a short one, over the difference in their turns. OTHER_WFE is
the `wfe` program of another release, which is timed in the same rounds.
"""

import asyncio
import json
import subprocess
import sys
import tempfile
from pathlib import Path
from statistics import median

import msgspec

from benchmarks.workspace import create_remote, file_name
from tests.support.lab import Lab, mock_settings
from tests.support.model_server import MockModel
from tests.support.nodes import WFE
from workflow_engine.core.settings import Settings
from workflow_engine.store.archive import Archive
from workflow_engine.store.journal import JournalEntry

FILES, ROUNDS = 10_000, 5
SHORT, LONG = 2, 42
SCRIPT = """const times = []
    for (const steps of args) {
        const began = Date.now()
        if (await agent(`[[say "ok"]] [[steps ${JSON.stringify(steps)}]]`) !== 'ok') throw Error()
        times.push(Date.now() - began)
    }
    return times"""


def run(lab, program, remote, calls):
    """Makes one call for each list of tool calls, and returns the run's result."""
    script, args = lab.write("script.js", SCRIPT), lab.write("args.json", json.dumps(calls))
    options = ["--args-file", args, "--workspace", remote, "--allow=write", "--json"]
    done = subprocess.run(
        [program, "run", script, *options], cwd=lab.folder, env=lab.env, capture_output=True
    )
    assert done.returncode == 0, done.stderr.decode()
    result = json.loads(done.stdout)
    assert result["changes"]["branch"], result
    return result


def edit(number, new_text="EDITED"):
    change = {"old_text": "VALUE", "new_text": new_text, "replace_all": True}
    return ["edit_file", {"path": file_name(number), **change}]


def turn_ms(lab, program, remote):
    spans = [range(1), range(100, 100 + SHORT), range(200, 200 + LONG)]  # the first warms up
    _, short, long = run(lab, program, remote, [list(map(edit, span)) for span in spans])["value"]
    return (long - short) / (LONG - SHORT)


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
        rounds = [[turn_ms(labs[p], p, remote) for p in programs] for _ in range(ROUNDS)]
        for program, times in zip(programs, zip(*rounds, strict=True), strict=True):
            spread = f"{min(times):.0f} to {max(times):.0f}"
            print(f"{program}: {median(times):.0f} ms a turn that edits ({spread})", flush=True)

        print("\n| Each of 200 turns | Its text | Archived | In Redis until then |")
        print("|---|---|---|---|")
        lab = labs[WFE]
        for kind, steps in conversations():
            run_id = run(lab, WFE, remote, [steps])["runId"]
            transcript = lab.json("show", run_id, 1)["transcript"]
            assert sum(step["role"] == "tool-result" for step in transcript) == len(steps)
            text = sum(len(step["text"].encode()) for step in transcript)
            sizes = [f"{size:,} ({size / text:.2f})" for size in stored_bytes(lab, run_id)]
            print(f"| {kind} | {text:,} | {' | '.join(sizes)} |", flush=True)


if __name__ == "__main__":
    main([WFE, *sys.argv[1:]])
