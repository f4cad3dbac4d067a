"""What everyday jobs cost, here and in Claude Code's own engine, on a mock of the published prices.

    python -m benchmarks.bill [JOB...]

Each job gets an empty vendor's cache and two new workers. Every answer is checked, and so is the
cost that the run reports. Claude Code needs Linux, since it runs in a network namespace.
"""

import asyncio
import json
import math
import sys
import tempfile
import time
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from tests.support.batch_vendors import BatchVendors
from tests.support.claude_engine import outcomes_of, prompt_claude, run_offline
from tests.support.coding_programs import install_programs
from tests.support.fleet import Fleet
from tests.support.priced_model import MODEL, PricedModel, steps
from tests.support.repositories import Repository, write

PRELUDE = """export const meta = {name: 'job', description: 'A job with a bill'}
const lines = (count, line) => Array.from({length: count}, (_, i) => line(i).padEnd(39)).join('\\n')
const fanOut = (count, prompt) =>
  parallel(Array.from({length: count}, (_, i) => () => agent(prompt(i))))
const steps = (uses) => `<steps>${JSON.stringify(uses)}</steps>`
const read = (name) => [args.tool, {[args.parameter]: args.folder + name}]
"""
RUBRIC = """const rubric = lines(600, (i) => `Rule ${i}: keep every sentence plain.`)
return fanOut(200, (i) => `${rubric}\\n\\nItem ${i}: ${'word '.repeat(240)}`)"""
AUDIT = """const brief = lines(200, (i) => `Check ${i}: look for unchecked errors.`)
return fanOut(40, (i) =>
  `${brief}\\n\\nModule ${i}. ${steps([0, 1, 2].map((part) => read(`m${i}_${part}.txt`)))}`)"""
LONG = """return fanOut(8, (i) => steps([
  ['write_file', {path: `new${i}.txt`, content: `Note ${i}`}],
  ...Array.from({length: 17}, (_, k) => read(`m${i * 5 + k % 5}_${k % 3}.txt`)),
  read(`new${i}.txt`)]))"""
LONG_REQUESTS = 8 * 20
FILES = {
    f"m{module}_{part}.txt": f"Start of m{module}_{part}.txt\n"
    + "".join(f"line {number:03} {'x' * 50}\n" for number in range(100))
    for module in range(40)
    for part in range(3)
}


@dataclass(frozen=True)
class Work:
    script: str
    calls: int
    files_read: int

    def check(self, answers, vendor):
        """The mock's answer is a hash of what it was shown, so no two are equal."""
        assert len(set(filter(None, answers))) == self.calls, answers
        sent = "".join(json.dumps(charge.request["messages"]) for charge in vendor.charges)
        assert sum(f"Start of {name}" in sent for name in FILES) == self.files_read


WORK = {"rubric": Work(RUBRIC, 200, 0), "audit": Work(AUDIT, 40, len(FILES))}


@dataclass(frozen=True)
class Bench:
    vendor: PricedModel | BatchVendors
    fleet: Fleet
    repository: Repository

    def start(self, script, *flags):
        lab = self.fleet.lab
        args = json.dumps({"tool": "read_file", "parameter": "path", "folder": ""})
        workspace = "none" if script == RUBRIC else f"{self.repository.url}#main"
        file = lab.write("job.js", PRELUDE + script)
        return lab.json("run", file, "--args", args, "--workspace", workspace, *flags)

    def run(self, script, *flags):
        """Returns the answers. The vendor's bill must be empty before it."""
        result = self.start(script, *flags)
        assert (result["stopReason"], result["agentsFailed"]) == ("completed", 0), result
        assert math.isclose(result["usage"]["costUsd"], self.vendor.dollars, rel_tol=0.01)
        return result["value"]

    def cost_of(self, work, *flags):
        work.check(self.run(work.script, *flags), self.vendor)
        return f"${self.vendor.dollars:.2f}"


@contextmanager
def new_bench(vendor):
    with tempfile.TemporaryDirectory() as name, vendor:
        settings = 'allow = ["write"]\nworkspaces = ["*"]\n' + vendor.settings
        with Fleet(Path(name), settings) as fleet:
            fleet.add_workers("all", "all")
            yield Bench(vendor, fleet, Repository.create(Path(name, "repository"), FILES))


def rubric(bench):
    return bench.cost_of(WORK["rubric"])


def audit(bench):
    return bench.cost_of(WORK["audit"])


def batch(bench):
    """The audit, with --batch."""
    vendor = bench.vendor
    bench.run(AUDIT, "--batch")
    assert all(any(f"Start of {name}" in text for text in vendor.answered) for name in FILES)
    return f"${vendor.dollars:.2f}"


def nightly(bench):
    """The audit again, after 2 of its 120 files have changed."""
    before = bench.run(AUDIT, "--cache")
    bench.repository.push({name: f"{FILES[name]}More\n" for name in ("m7_0.txt", "m31_2.txt")})
    bench.vendor.age_cache(24 * 3600)
    bench.vendor.charges.clear()
    after = bench.run(AUDIT, "--cache")
    assert [index for index, answer in enumerate(after) if answer != before[index]] == [7, 31]
    return f"${bench.vendor.dollars:.2f}"


def crash(bench):
    """Every worker is killed three quarters of the way through, and a new one takes over."""
    fleet, charges = bench.fleet, bench.vendor.charges
    run_id = bench.start(LONG, "--allow", "write", "--detach")["runId"]
    while len(charges) < LONG_REQUESTS * 3 / 4:
        assert all(worker.is_running for worker in fleet.workers)
        time.sleep(0.01)
    for worker in fleet.workers:
        worker.kill()
    fleet.add_worker()
    result = fleet.lab.json("result", run_id, "--wait")
    assert result["agentsFailed"] == 0, result
    landed = bench.repository.files(result["changes"]["branch"])
    assert all(landed[f"new{index}.txt"] == f"Note {index}" for index in range(8))
    return f"{len(charges) - LONG_REQUESTS} of {LONG_REQUESTS} requests paid for again"


def claude_code_cost(job):
    if job not in WORK or sys.platform != "linux":
        return ""
    claude = asyncio.run(install_programs()).claude
    with tempfile.TemporaryDirectory() as name:
        write(Path(name), FILES | {"job.js": PRELUDE + WORK[job].script})
        return run_offline("benchmarks.bill", "bill_claude_code", Path(name), [str(claude), job])


def bill_claude_code(claude, job):
    args = {"tool": "Read", "parameter": "file_path", "folder": f"{Path.cwd()}/"}
    order = steps(("Workflow", {"scriptPath": str(Path("job.js").absolute()), "args": args}))
    with PricedModel() as vendor:
        [(_, answers)] = outcomes_of(prompt_claude(claude, vendor.url, order, "--model", MODEL))
    # Only the subagents count, and not the conversation that starts the script.
    vendor.charges[:] = [charge for charge in vendor.charges if order not in charge.prompt]
    WORK[job].check(answers, vendor)
    print(f"${vendor.dollars:.2f}", end="")


JOBS = {job.__name__: job for job in (rubric, audit, batch, nightly, crash)}


def main(names):
    if unknown := set(names) - set(JOBS):
        sys.exit(f"there is no job {min(unknown)!r}; choose from {', '.join(JOBS)}")
    print("| Job | This engine | Claude Code |\n|---|---|---|")
    for name in names:
        with new_bench(BatchVendors() if name == "batch" else PricedModel()) as bench:
            ours = JOBS[name](bench)
        print(f"| {name} | {ours} | {claude_code_cost(name)} |", flush=True)


if __name__ == "__main__":
    main(sys.argv[1:] or list(JOBS))
