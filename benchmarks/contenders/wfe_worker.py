"""`wfe_worker ROLE SLOTS`: `wfe worker`, with three more providers."""

import asyncio
import sys
import time

from benchmarks.contenders import STAMP_SECONDS
from workflow_engine.cli.fleet import worker
from workflow_engine.providers.protocol import Answer
from workflow_engine.providers.registry import register_provider


class Stateless:
    def __init__(self, settings, options):
        pass

    async def aclose(self):
        pass


class Sleeper(Stateless):
    async def answer(self, assignment):
        await asyncio.sleep(1)
        return Answer(assignment.call.prompt)


class Waiter(Stateless):
    async def answer(self, assignment):
        await asyncio.Event().wait()


class Stamper(Stateless):
    async def answer(self, assignment):
        await asyncio.sleep(STAMP_SECONDS)
        return Answer(str(time.time()))


if __name__ == "__main__":
    register_provider("sleeper", Sleeper)
    register_provider("waiter", Waiter)
    register_provider("stamper", Stamper)
    sys.exit(worker.callback(sys.argv[1], int(sys.argv[2]), "default"))
