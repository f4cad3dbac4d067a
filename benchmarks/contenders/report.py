"""Turns the samples into Markdown: the medians with their ratios, and then the targets."""

from statistics import median

from benchmarks.contenders.workloads import (
    AGENTS,
    CHAIN,
    EMPTY,
    FAN_OUT,
    MEMORY,
    RECOVERY,
    RUNS,
    SLEEPERS,
)

TITLES = {
    "wfe": "This engine",
    "restate": "Restate, tuned",
    "temporal": "Temporal, tuned",
    "celery": "Stock Celery",
    "reference": "Reference engine",
}
TARGETS = {
    "restate": {EMPTY: 1, CHAIN: 2, FAN_OUT: 2, RUNS: 1},
    "temporal": {EMPTY: 2, CHAIN: 4, FAN_OUT: 5, SLEEPERS: 2, RUNS: 3, RECOVERY: 2, AGENTS: 2},
    "reference": {EMPTY: 2, RUNS: 2},
}
MEMORY_TARGET = 500e6


def report(workloads, samples):
    """`samples[contender][workload]` is a list of figures."""
    rows = [[each.title, *(_cell(samples, name, each) for name in samples)] for each in workloads]
    parts = [markdown_table(["Median", *map(TITLES.get, samples)], rows)]
    if "wfe" in samples and len(samples) > 1:
        parts.append("In brackets: how many times better this engine did. Below 1, it did worse.")
    if "temporal" in samples:
        parts.append("Temporal is its dev server, which has one shard and stores to SQLite.")
    if verdicts := list(_verdicts(samples)):
        parts.append(markdown_table(["Workload", "Against", "Target", "Measured", "Met"], verdicts))
    return "\n\n".join(parts)


def _cell(samples, name, workload):
    if not (figures := samples[name].get(workload)):
        return "not run"
    text = workload.describe(median(figures))
    if name == "wfe" and workload is RECOVERY:
        return f"{text}; slowest {workload.describe(max(figures))}"
    if name != "wfe" and (ratio := _ratio(samples, name, workload)):
        return f"{text} ({ratio:.2f})"
    return text


def _ratio(samples, peer, workload):
    ours, theirs = (samples.get(name, {}).get(workload) for name in ("wfe", peer))
    return median(theirs) / median(ours) if ours and theirs else None


def _verdicts(samples):
    """A row for each target that these samples can judge."""
    for peer, targets in TARGETS.items():
        for workload, target in targets.items():
            if ratio := _ratio(samples, peer, workload):
                met = "yes" if ratio >= target else "**no**"
                yield [workload.title, TITLES[peer], f"{target} times", f"{ratio:.2f} times", met]
    if peaks := samples.get("wfe", {}).get(MEMORY):
        target, peak = MEMORY.describe(MEMORY_TARGET), median(peaks)
        met = "yes" if peak < MEMORY_TARGET else "**no**"
        yield [MEMORY.title, "", f"under {target}", MEMORY.describe(peak), met]


def markdown_table(head, rows):
    return "\n".join(f"| {' | '.join(row)} |" for row in [head, ["---"] * len(head), *rows])
