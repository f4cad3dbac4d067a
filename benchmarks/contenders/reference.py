"""The reference engine: one Node process that gives each run a thread, and stores nothing."""

import asyncio
import json
import os
from contextlib import asynccontextmanager
from functools import partial
from pathlib import Path

from benchmarks.contenders import SLOTS
from benchmarks.contenders.processes import install
from benchmarks.contenders.scripts import META, SCRIPTS
from tests.support.nodes import Node, free_port
from workflow_engine.machine.folders import cached
from workflow_engine.machine.processes import run_process

PACKAGE = "@deepseek-ai/dsh-workflow-worker-thread@0.1.0-rc.8"
HOST = Path(__file__).with_name("reference_host.mjs")


class Reference:
    def __init__(self, port):
        self.port = port

    async def run(self, program, size):
        script, provider = SCRIPTS[program]
        request = {"script": script, "meta": META, "args": size, "subagentProvider": provider}
        reader, writer = await asyncio.open_connection("127.0.0.1", self.port)
        writer.write(json.dumps(request).encode() + b"\n")
        result = json.loads(await reader.read())
        writer.close()
        assert result["stopReason"] == "completed", result
        return result["value"]


async def install_package(node, folder):
    options = ["--ignore-scripts", "--no-audit", "--no-fund", "--no-update-notifier"]
    command = [node, node.with_name("npm"), "install", *options, f"--prefix={folder}", PACKAGE]
    finished = await run_process(command, env=os.environ, max_output_bytes=10_000)
    assert finished.exit_code == 0, finished.stderr.decode()


@asynccontextmanager
async def serve(folder):
    node = await install("node", "nodejs>=22.12")  # The first that can `require` an ES module.
    packages = await cached("benchmarks", PACKAGE, partial(install_package, node))
    port = free_port()
    env = {"NODE_PATH": str(packages / "node_modules")}
    Node([node, HOST, str(port), str(SLOTS)], folder, env).start()
    yield Reference(port)
