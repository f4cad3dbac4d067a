"""`wfe worker --role ROLE --concurrency 2000`, with one more provider: an echo that takes 1 s."""

import asyncio
import sys

from workflow_engine.cli.serving import worker
from workflow_engine.providers.protocol import Answer
from workflow_engine.providers.registry import register_provider


class Sleeper:
    def __init__(self, settings, options):
        pass

    async def answer(self, assignment):
        await asyncio.sleep(1)
        return Answer(assignment.call.prompt)

    async def aclose(self):
        pass


if __name__ == "__main__":
    register_provider("sleeper", Sleeper)
    sys.exit(worker(sys.argv[1], 2000, "default"))
