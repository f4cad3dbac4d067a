"""Prints a sample of the stored format, as the Redis commands that make it.

    python -m tests.store.make_sample > tests/store/format-N.json

Make one for each new format, and never change that of a released one. format-1-fleet.json is
this program's output under the last release of format 1, and format-1.json is a smaller sample.
"""

import asyncio
import json
import socket
import tempfile
from itertools import chain
from pathlib import Path

from tests.support.fleet import Fleet
from tests.support.lab import META, mock_settings
from tests.support.model_server import MockModel
from tests.support.waiting import event_of

# While the sample is made, the models `silent` and `limited` never answer.
SCRIPTS = {
    "ended": """phase('Only'); log('é'); await new Promise(done => setTimeout(done, 1))
        const schema = {type: 'object', properties: {n: {type: 'number'}}, required: ['n']}
        return [await agent('[[draft {"n": "é😀"}]] [[json {"n": 1}]]', {schema}),
            await agent('[[fail]]')]""",
    "failed": "return [await agent('paid'), await agent('failed')]",
    "timer": """const first = await agent('paid')
        await new Promise(done => setTimeout(done, 3600_000))
        return [first, await agent('timer')]""",
    "limited": """const first = await agent('paid')
        const ask = n => agent(`limited ${n}`, {model: 'limited'})
        return [first, ...await Promise.all([1, 2, 3, 4].map(ask))]""",
    "budgeted": """const first = await agent('paid')
        const ask = n => agent(`budgeted ${n}`, {model: 'silent'})
        return [first, ...await Promise.all([1, 2, 3].map(ask))]""",
    "queued": "return [await agent('paid'), await agent('queued', {pool: 'late'})]",
    "unclaimed": "return [await agent('unclaimed')]",
    "scheduled": "return [await agent('scheduled')]",
}


def settings(model, silent_url=None):
    endpoint = f'base_url = "{silent_url or model.base_url}"\napi_key_env = "MOCK_KEY"'
    return (
        f'{mock_settings(model)}[models.silent]\nid = "openai-chat:silent"\n{endpoint}\n'
        f'[models.limited]\nid = "openai-chat:limited"\n{endpoint}\nmax_concurrent = 1\n'
    )


def as_text(data):
    return data.decode(errors="surrogateescape")


def commands(redis):
    for key in sorted(redis.keys("wfe*")):
        match redis.type(key):
            case b"string":
                yield ["SET", key, redis.get(key)]
            case b"hash":
                yield ["HSET", key, *chain(*redis.hgetall(key).items())]
            case b"list":
                yield ["RPUSH", key, *redis.lrange(key, 0, -1)]
            case b"set":
                yield ["SADD", key, *redis.smembers(key)]
            case b"zset":
                scored = redis.zrange(key, 0, -1, withscores=True)
                yield ["ZADD", key, *chain(*((score, member) for member, score in scored))]
            case b"stream":
                for entry_id, fields in redis.xrange(key):
                    yield ["XADD", key, entry_id, *chain(*fields.items())]
            case kind:
                raise AssertionError(f"{key} is a {kind}")


async def fill(fleet, engine, model):
    def options(name):
        return {"meta": META | {"name": name}, "workspace": "none"}

    def start(name, **more):
        return engine.start(SCRIPTS[name], **options(name), **more)

    worker = fleet.add_worker()
    await (await start("ended", key="sample")).result()
    model.set_quota(1)
    failed = await start("failed")
    assert (await failed.result()).stop_reason == "error"
    assert (await (await engine.resume(failed.id)).result()).stop_reason == "error"
    model.set_quota(1000)
    for name in ("hourly", "paused"):
        await engine.schedules.add(name, SCRIPTS["scheduled"], every="1h", **options("scheduled"))
    await engine.schedules.pause("paused")
    await (await engine.attach((await engine.schedules.trigger("hourly")).run_id)).result()

    for name in ("timer", "queued"):
        await event_of(await start(name), "agent-end")
    await event_of(await start("limited", max_concurrent_agents=3), "agent-start", count=2)
    await event_of(await start("budgeted", budget=20_000), "agent-start", count=4)
    await asyncio.sleep(1)  # for the requests to be sent, and the others to be held back
    worker.kill()
    await start("unclaimed")


async def main():
    with (
        tempfile.TemporaryDirectory() as folder,
        MockModel() as model,
        socket.create_server(("127.0.0.1", 0)) as silent,
        Fleet(Path(folder)) as fleet,
    ):
        silent_url = f"http://127.0.0.1:{silent.getsockname()[1]}/v1"
        fleet.settings = settings(model, silent_url)
        async with fleet.engine(dispose_grace_ms=0) as engine:
            await fill(fleet, engine, model)
        lines = [json.dumps(each, default=as_text) for each in commands(fleet.redis.client)]
        fleet.redis.client.flushall()
    print("[\n" + ",\n".join(lines).replace(f"@{socket.gethostname()}", "@host") + "\n]")


if __name__ == "__main__":
    asyncio.run(main())
