"""Prints a sample of the stored format, as the Redis commands that make it.

    python -m tests.store.make_sample > tests/store/format-N.json

Make one for each new format, and never change that of a released one.
"""

import asyncio
import json
import socket
import tempfile
from itertools import chain
from pathlib import Path

from tests.support.fleet import Fleet
from tests.support.gates import SHELL_PROVIDER
from tests.support.lab import META
from tests.support.waiting import event_of

ENDED = """phase('Only'); log('é'); await new Promise(done => setTimeout(done, 1))
    return await parallel([() => agent('echo é😀'), () => agent('exit 3'), () => null.x])"""
GOING = "return [await agent('echo one'), await agent('sleep ${SAMPLE_WAIT:-0}; echo two')]"


def commands(redis):
    for key in sorted(redis.keys("wfe*")):
        match redis.type(key):
            case b"string":
                yield ["SET", key, redis.get(key)]
            case b"hash":
                yield ["HSET", key, *chain(*redis.hgetall(key).items())]
            case b"zset":
                scored = redis.zrange(key, 0, -1, withscores=True)
                yield ["ZADD", key, *chain(*((score, member) for member, score in scored))]
            case b"stream":
                for entry_id, fields in redis.xrange(key):
                    yield ["XADD", key, entry_id, *chain(*fields.items())]
            case kind:
                raise AssertionError(f"{key} is a {kind}")


async def main():
    with tempfile.TemporaryDirectory() as folder, Fleet(Path(folder), SHELL_PROVIDER) as fleet:
        worker = fleet.add_worker(SAMPLE_WAIT="1000")
        async with fleet.engine(dispose_grace_ms=0) as engine:
            options = {"meta": META, "subagent_provider": "sh", "workspace": "none"}
            await (await engine.start(ENDED, key="sample", **options)).result()
            await event_of(await engine.start(GOING, **options), "agent-start", count=2)
        worker.kill()
        lines = [json.dumps(each, default=bytes.decode) for each in commands(fleet.redis.client)]
    print("[\n" + ",\n".join(lines).replace(f"@{socket.gethostname()}", "@host") + "\n]")


if __name__ == "__main__":
    asyncio.run(main())
