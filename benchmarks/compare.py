"""Measures this engine and its peers on the same workloads, and prints a Markdown report.

    python -m benchmarks.compare [--only CONTENDER,...] [--rounds N] [WORKLOAD...]

Only one contender is up at a time, so none shares the cores. They take turns for several rounds,
since a machine's speed drifts. Machines differ: compare the ratios of one report, not the figures
of two. With Restate among them, all run in a network namespace that has only loopback.
"""

import argparse
import asyncio
import signal
import sys
import tempfile
from collections import defaultdict
from importlib import import_module
from itertools import groupby, product
from pathlib import Path
from statistics import median

from benchmarks.contenders.isolation import leave_the_network
from benchmarks.contenders.processes import no_survivors
from benchmarks.contenders.report import TITLES, report
from benchmarks.contenders.workloads import WORKLOADS


def module_of(name):
    return import_module(f"benchmarks.contenders.{name}")  # Only those chosen need their SDK.


async def measure(name, workloads):
    """One contender's samples of each workload that it can run."""
    samples = {}
    for setup, group in groupby(workloads, lambda workload: workload.setup):
        if not (start := getattr(module_of(name), setup, None)):
            continue
        with tempfile.TemporaryDirectory() as folder, no_survivors():
            async with start(Path(folder)) as contender:
                for workload in group:
                    samples[workload] = await workload.sample(contender)
                    figure = workload.describe(median(samples[workload]))
                    print(f"{TITLES[name]}, {workload.title}: {figure}", file=sys.stderr)
    return samples


def parse_arguments():
    workloads = list(dict.fromkeys(workload.name for workload in WORKLOADS))
    parser = argparse.ArgumentParser("python -m benchmarks.compare")
    parser.add_argument("--only", default=",".join(TITLES), help="default: %(default)s")
    parser.add_argument("--rounds", type=int, default=3, help="default: %(default)s")
    parser.add_argument("workload", nargs="*", default=workloads, help=" ".join(workloads))
    arguments = parser.parse_args()
    names = arguments.only.split(",")
    for chosen, known in [(names, TITLES), (arguments.workload, workloads)]:
        if unknown := set(chosen) - set(known):
            parser.error(f"there is no {min(unknown)!r}; choose from {', '.join(known)}")
    chosen = [workload for workload in WORKLOADS if workload.name in arguments.workload]
    if "restate" in names and sys.platform != "linux":
        parser.error("Restate needs a network namespace, and so Linux; leave it out with --only")
    return names, chosen, arguments.rounds


def main():
    names, workloads, rounds = parse_arguments()
    for name in names:
        asyncio.run(module_of(name).install())
    if "restate" in names:
        leave_the_network()
    # An exception ends even a blocking call, and on its way out it ends every process.
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, lambda number, _: sys.exit(128 + number))
    samples = {name: defaultdict(list) for name in names}
    repeated = [workload for workload in workloads if not workload.is_first_round_only]
    for chosen, name in product([workloads] + [repeated] * (rounds - 1), names):
        for workload, figures in asyncio.run(measure(name, chosen)).items():
            samples[name][workload] += figures
    print(report(workloads, samples))


if __name__ == "__main__":
    main()
