"""Times each tool through the official client: `python -m tests.mcp.timings`."""

import asyncio
import tempfile
import time
from pathlib import Path

from tests.mcp.test_server import connect, data_of
from tests.support.lab import META, Lab

SCRIPTS = {
    "1 call": "return await agent('hi')",
    "1,000 calls": "return await pipeline([...Array(1000).keys()], i => agent(`item ${i}`))",
    "10 MB result": "return Array.from({length: 1e5}, (_, i) => ({i, text: 'x'.repeat(79)}))",
}


async def time_tools(client, script):
    async def timed(name, **arguments):
        began = time.perf_counter()
        data = await data_of(client, name, **arguments)
        print(f"  {name}: {(time.perf_counter() - began) * 1000:,.0f} ms")
        return data

    first = await timed("workflow", meta=META, script=script)
    await timed("workflow_resume", runId=first["runId"])
    await timed("workflow_status", runId=first["runId"])
    page = await timed("workflow_result", runId=first["runId"])
    began, pages = time.perf_counter(), 1
    while offset := page.get("page", {}).get("nextOffset"):
        page = await data_of(client, "workflow_result", runId=first["runId"], offset=offset)
        pages += 1
    print(f"  its other {pages - 1} pages: {(time.perf_counter() - began) * 1000:,.0f} ms")
    await timed("workflow_cancel", **await timed("workflow_start", meta=META, script=script))


async def main(folder):
    async with connect(Lab(folder), "--provider", "echo") as client:
        await data_of(client, "workflow", meta=META, script=SCRIPTS["1 call"])  # starts the worker
        for name, script in SCRIPTS.items():
            print(name)
            await time_tools(client, script)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        asyncio.run(main(Path(folder)))
