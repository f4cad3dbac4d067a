"""The programs as Restate handlers, served over HTTP/2: `PORT`.

Each call is an invocation of another service, so that it may run on any worker, as an agent does.
"""

import asyncio
import sys

import restate
import uvicorn

from benchmarks.contenders import prompts

runs, calls = restate.Service("runs"), restate.Service("calls")


@calls.handler()
async def echo(context, prompt):
    return prompt


@calls.handler()
async def sleeper(context, prompt):
    await asyncio.sleep(1)
    return prompt


async def call_all(context, child, size):
    """All are sent, and then awaited in turn, which is faster than `restate.gather`."""
    sent = [context.service_call(child, prompt) for prompt in prompts(size)]
    return [await answer for answer in sent]


@runs.handler()
async def empty(context, size):
    return 1


@runs.handler()
async def chain(context, size):
    value = "x"
    for _ in range(size):
        value = await context.service_call(echo, value)
    return value


@runs.handler()
async def fan_out(context, size):
    return await call_all(context, echo, size)


@runs.handler()
async def sleepers(context, size):
    return await call_all(context, sleeper, size)


if __name__ == "__main__":
    uvicorn.run(
        restate.app([runs, calls]),
        port=int(sys.argv[1]),
        loop="uvloop",
        http="zttp",
        http2=True,
        log_level="warning",
    )
