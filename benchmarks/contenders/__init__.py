"""The engines that `benchmarks.compare` measures, and what it asks of them.

A contender's module has `install()`, which fetches its programs while there is still a network,
and `serve(folder)`, an async context manager that starts its processes and yields an object with
one method, `await run(program, size)`. That returns the program's answer:

    empty      1, with no call
    chain      "x", handed through `size` calls in sequence
    fan_out    ["p0", "p1", ...] from `size` calls at once, each of which returns its prompt
    sleepers   the same, from calls that take 1 s
    stamps     the times at which `size` calls in sequence ended, each of which takes STAMP_SECONDS

One whose runs outlive a worker also has `serve_pair(folder)`, which starts two workers that can
take over from each other. Only it runs `stamps`, and `await owner()` gives the worker that drives
its latest run, or None until one does.

One that runs agents also has `serve_agents(folder)`. Its `model` is a mock, and
`await run("agents", tasks)` returns the answer of one agent to each task.
"""

STAMP_SECONDS = 0.02
SLOTS = 2000
PATIENCE = 300
"""The seconds that one trial may take."""


def prompts(count):
    return [f"p{i}" for i in range(count)]
