"""How long the page of a 10,000-call run takes to become usable.

    python -m benchmarks.pages

Each trial opens the page with nothing cached. The figure is the time from asking for the page
until it has every call, and a search has found the last one and opened it.
"""

import asyncio
import statistics
import tempfile
import time
from pathlib import Path

from tests.support.fleet import Fleet
from tests.web.serving import Server, open_browser

CALLS = 10_000
TRIALS = 5
SCRIPT = "await Promise.all(Array.from({length: args}, (_, i) => agent(`item ${i + 1}`)))"


async def trial(browser, address):
    async with await browser.new_page() as page:
        began = time.perf_counter()
        await page.goto(address)
        await page.locator("#phases", has_text=f"{CALLS:,} of {CALLS:,}").wait_for()
        loaded = time.perf_counter()
        await page.locator("#search").fill(f"item {CALLS}")
        await page.locator(f"#call-{CALLS}").press("Enter")
        await page.locator("#call h3", has_text="Answer").wait_for()
        return loaded - began, time.perf_counter() - began


async def main():
    with tempfile.TemporaryDirectory() as folder, Fleet(Path(folder)) as fleet:
        fleet.add_worker()
        flags = ["--provider", "echo", "--max-total-agents", CALLS]
        with Server(fleet.lab, Path(folder) / "server", *flags) as server:
            run_id = server.begin(SCRIPT, args=CALLS)
            assert server.result(run_id)["agentsStarted"] == CALLS
            async with open_browser() as browser:
                trials = [await trial(browser, server.page_of(run_id)) for _ in range(TRIALS)]
    for name, seconds in zip(["every call", "last opened"], zip(*trials, strict=True), strict=True):
        print(f"{name:12}{statistics.median(seconds):.2f} s; the slowest took {max(seconds):.2f} s")


if __name__ == "__main__":
    asyncio.run(main())
