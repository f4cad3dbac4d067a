"""The reference engine: one Node process that gives each run a thread, and stores nothing."""

import asyncio
import json
from contextlib import asynccontextmanager
from pathlib import Path

from benchmarks.contenders import SLOTS
from benchmarks.contenders.processes import install_from_npm, install_node
from benchmarks.contenders.scripts import META, SCRIPTS
from tests.support.nodes import Node, free_port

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


async def install():
    return await install_node(), await install_from_npm(PACKAGE)


@asynccontextmanager
async def serve(folder):
    node, packages = await install()
    port = free_port()
    Node([node, HOST, str(port), str(SLOTS)], folder, {"NODE_PATH": str(packages)}).start()
    yield Reference(port)
