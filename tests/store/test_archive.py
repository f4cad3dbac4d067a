"""Journals move to the archive, and nothing that goes wrong there loses one."""

import json
import os
import sys
from contextlib import suppress
from pathlib import Path
from textwrap import wrap

import psutil
import pytest

from tests.store.talker import steps
from tests.support.lab import META
from tests.support.nodes import free_port
from tests.support.s3 import KEY_ID, SECRET, S3Node
from tests.support.waiting import until
from workflow_engine import WorkflowError
from workflow_engine.core.settings import Settings
from workflow_engine.machine.config import load_settings
from workflow_engine.store.archive import Archive

CHORES = "wfe:archive-chores"
TALKER = [sys.executable, "-P", Path(__file__).with_name("talker.py")]


def add_worker(fleet, url="", **variables):
    return fleet.add_worker(command=TALKER, WFE_ARCHIVE_URL=str(url), **variables)


def start(engine, *prompts):
    script = "return await Promise.all(args.map(prompt => agent(prompt)))"
    return engine.start(script, args=list(prompts), meta=META, subagent_provider="talker")


async def ended(engine, *prompts):
    run = await start(engine, *prompts)
    assert (await run.result()).value == list(prompts)
    return run


async def drained(fleet):
    await until(lambda: not fleet.redis.client.exists(CHORES), "the archive's chores")


def transcript(lab, run_id, seq, **variables):
    report = lab.json("show", run_id, seq, env=lab.env | variables)
    return [step["text"] for step in report["transcript"]]


def journals(fleet):
    return fleet.redis.client.keys("wfe:*:journal:*")


async def test_redis_keeps_little_of_a_500_kb_transcript(fleet, engine, tmp_path):
    add_worker(fleet, folder := tmp_path / "archive")
    run = await ended(engine, *["50"] * 20)
    await drained(fleet)

    redis = fleet.redis.client
    kept = sum(redis.memory_usage(key, samples=0) for key in redis.keys(f"*{run.id}*"))
    assert kept / 20 < 1500
    assert transcript(fleet.lab, run.id, 20) == steps(50)
    assert sum(map(len, steps(50))) == 500_000
    assert folder.stat().st_mode & 0o077 == 0

    await engine.delete(run.id)
    await until(lambda: not list(folder.iterdir()), "its objects to be deleted")


async def test_a_failing_archive_loses_nothing_and_says_so_once(fleet, engine, tmp_path):
    (folder := tmp_path / "archive").write_text("a file is in the way")
    worker = add_worker(fleet, folder)
    run = await ended(engine, "2")
    await until(engine.store.fleet.archive_problem)
    tried_at = fleet.redis.client.zscore(CHORES, f"{run.id}-1")
    await until(lambda: fleet.redis.client.zscore(CHORES, f"{run.id}-1") != tried_at, "a retry")

    assert f"cannot write {folder}/{run.id}/1.journal" in fleet.lab.wfe("workers").stdout
    assert transcript(fleet.lab, run.id, 1) == steps(2)
    folder.unlink()
    await drained(fleet)
    assert worker.logs().count("the archive is failing") == 1
    assert await engine.store.fleet.archive_problem() is None
    assert transcript(fleet.lab, run.id, 1) == steps(2) and not journals(fleet)


async def test_a_bad_object_spoils_only_its_transcript(fleet, engine, tmp_path):
    add_worker(fleet, folder := tmp_path / "archive")
    run = await ended(engine, "1", "2", "3")
    await drained(fleet)
    (missing := folder / run.id / "1.journal").unlink()
    os.truncate(damaged := folder / run.id / "2.journal", 100)

    assert f"{missing}: there is no such object" in transcript(fleet.lab, run.id, 1)[0]
    assert f"{damaged}: it is damaged" in transcript(fleet.lab, run.id, 2)[0]
    assert (await (await engine.resume(run.id)).result()).value == ["1", "2", "3"]

    moved = folder.rename(tmp_path / "moved")
    assert "set archive_url" in transcript(fleet.lab, run.id, 3)[0]
    assert transcript(fleet.lab, run.id, 3, WFE_ARCHIVE_URL=moved.as_uri()) == steps(3)


async def test_a_call_that_can_be_continued_stays_in_redis(fleet, engine, tmp_path):
    add_worker(fleet, folder := tmp_path / "archive")
    run = await start(engine, "2 then wait")
    await until(lambda: journals(fleet))
    await run.dispose()
    assert not fleet.redis.client.exists(CHORES)

    resumed = await engine.resume(run.id)
    assert (await resumed.result()).value == ["continued"]
    await drained(fleet)
    assert [path.name for path in folder.iterdir()] == [resumed.id]
    assert transcript(fleet.lab, resumed.id, 1) == steps(2)


async def test_a_new_worker_with_an_archive_frees_a_full_redis(fleet, engine, tmp_path):
    first = add_worker(fleet)
    run = await ended(engine, *["50"] * 20)
    first.stop()
    redis = fleet.redis.client
    redis.config_set("maxmemory", redis.info("memory")["used_memory"] - 4_000_000)
    with pytest.raises(WorkflowError, match="OOM"):
        await start(engine, "1")

    add_worker(fleet, tmp_path / "archive")
    await drained(fleet)
    await ended(engine, "1")
    assert transcript(fleet.lab, run.id, 1) == steps(50)


@pytest.mark.parametrize("mishap", ["death", "deletion"])
async def test_a_mishap_between_the_write_and_the_pointer(fleet, engine, tmp_path, mishap):
    class Interrupted(Archive):
        async def write(self, *arguments):
            if mishap == "deletion":
                await engine.delete(run.id)
                await engine.store.archiver(archive).drain()
            await super().write(*arguments)
            if mishap == "death":
                raise InterruptedError

    add_worker(fleet)
    run = await ended(engine, "2")
    archive = Archive(str(folder := tmp_path / "archive"), Settings())
    with suppress(InterruptedError):
        await engine.store.archiver(Interrupted(archive.url, Settings())).drain()

    if mishap == "death":
        assert journals(fleet)
        fleet.redis.client.zadd(CHORES, {f"{run.id}-1": 0}, xx=True)  # its lease runs out
        await engine.store.archiver(archive).drain()
        assert transcript(fleet.lab, run.id, 1) == steps(2) and not journals(fleet)
        await engine.delete(run.id)
        await engine.store.archiver(archive).drain()
    assert not list(folder.iterdir())


def test_embedded_runs_are_archived_under_home(lab):
    [text] = steps(1)
    lab.write("work/notes.txt", "\n".join(wrap(text)))
    script = lab.write("script.js", "await agent(args.prompt); await agent('no tools')")
    args = json.dumps({"prompt": '[[use ["read_file", {"path": "notes.txt"}]]]'})
    run_id = lab.json("run", script, "--args", args, "--workspace=work")["runId"]
    folder = lab.folder / "home/archive"

    assert list(folder.glob("*/*")) == [folder / run_id / "1.journal"]
    assert text[:50] in "".join(transcript(lab, run_id, 1))
    lab.json("prune", run_id)
    assert not list(folder.iterdir())


@pytest.fixture
def s3(tmp_path):
    node = S3Node(tmp_path / "s3").spawn()
    try:
        yield node.ready()
    finally:
        node.kill()


async def test_s3(fleet, engine, s3):
    s3.create_bucket()
    wrong = s3.variables | {"AWS_SECRET_ACCESS_KEY": "wrong0secret0of0the0archive"}
    locked_out = add_worker(fleet, s3.url, **wrong)
    run = await ended(engine, "50", "2")
    problem = await until(engine.store.fleet.archive_problem)
    assert "the server answered SignatureDoesNotMatch" in problem
    locked_out.stop()
    fleet.redis.client.zadd(CHORES, {f"{run.id}-1": 0, f"{run.id}-2": 0}, xx=True)  # any leases

    worker = add_worker(fleet, s3.url, **s3.variables)
    await drained(fleet)
    assert s3.names() == [f"{run.id}/1.journal", f"{run.id}/2.journal"] and not journals(fleet)

    def read(**variables):
        return transcript(fleet.lab, run.id, 1, WFE_ARCHIVE_URL=s3.url, **variables)

    assert read(**s3.variables) == steps(50)
    [refused], [unset] = read(**wrong), transcript(fleet.lab, run.id, 1)
    assert f"{s3.url}/{run.id}/1.journal: the server answered SignatureDoesNotMatch" in refused
    assert s3.url in unset and "set archive_url" in unset
    [unreachable] = read(**s3.variables | {"AWS_ENDPOINT_URL": f"http://127.0.0.1:{free_port()}"})
    assert "Connection refused" in unreachable
    [malformed] = read(**s3.variables | {"AWS_ENDPOINT_URL": "no url"})
    assert "AWS_ENDPOINT_URL is no URL" in malformed

    stored = b"".join(file.read_bytes() for file in fleet.redis.folder.rglob("*.aof"))
    said = stored.decode(errors="replace") + locked_out.logs() + worker.logs() + refused
    assert problem in said and KEY_ID not in said and "secret0of0the0archive" not in said
    sockets = psutil.Process(s3.process.pid).net_connections()
    assert {end.ip for each in sockets for end in (each.laddr, each.raddr) if end} == {"127.0.0.1"}

    await engine.delete(run.id)
    await drained(fleet)
    assert s3.names() == []


@pytest.mark.parametrize(
    ("url", "advice"),
    [
        ("archive", "absolute path"),
        ("ftp://host/path", "s3://BUCKET/PREFIX"),
        ("s3://", "s3://BUCKET/PREFIX"),
        ("s3://bucket/../other", "s3://BUCKET/PREFIX"),
        (f"s3://key:{SECRET}@bucket/wfe", "AWS_SECRET_ACCESS_KEY"),
        (f"az://container/wfe?sig={SECRET}", "no login or options"),
    ],
)
def test_a_bad_url_is_a_settings_error(url, advice):
    with pytest.raises(WorkflowError, match=f"archive_url: .*{advice}") as refusal:
        load_settings(archive_url=url)
    assert refusal.value.code == "SETTINGS_INVALID" and SECRET not in str(refusal.value)
