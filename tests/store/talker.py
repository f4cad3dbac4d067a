"""A worker with a provider of long transcripts. A prompt is a number of steps, as "2 then wait"."""

import asyncio
import random
import sys

from workflow_engine.cli.fleet import worker
from workflow_engine.core.workers import ProviderFeatures
from workflow_engine.providers.protocol import Answer
from workflow_engine.providers.registry import register_provider


def steps(count):
    """Returns texts of 10,000 characters, which compress to no less than half."""
    return [random.Random(number).randbytes(5000).hex() for number in range(count)]


class Talker:
    features = ProviderFeatures(saves_turns=True)

    def __init__(self, settings, options):
        pass

    async def answer(self, assignment):
        prompt, recorder = assignment.call.prompt, assignment.recorder
        if recorder.saved:
            return Answer("continued")
        for text in steps(int(prompt.split()[0])):
            recorder.note("assistant", text)
        if prompt.endswith("then wait"):
            await recorder.save([])
            await asyncio.Event().wait()
        return Answer(prompt)

    async def aclose(self):
        pass


if __name__ == "__main__":
    register_provider("talker", Talker)
    sys.exit(worker.callback("all", None, "default"))
