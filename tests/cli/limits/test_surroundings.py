"""Homes, disks, pipes and a Redis that are not as they should be."""

import json
import os
import subprocess
from contextlib import contextmanager
from pathlib import Path

import pytest

from tests.support.lab import META, Command
from tests.support.nodes import WFE
from tests.support.waiting import wait_until
from workflow_engine import WorkflowError


@contextmanager
def closed_pipe():
    reader, writer = os.pipe()
    os.close(reader)
    with os.fdopen(writer, "wb") as pipe:
        yield pipe


def on_a_small_disk(lab, mount_options, *words):
    """Starts `wfe` with its home on a disk that only it has."""
    namespace = ["unshare", "--map-root-user", "--mount"]
    (lab.folder / "home").mkdir()
    script = f'mount -t tmpfs -o {mount_options} disk home && exec "$@"'
    with (lab.folder / "stderr").open("w") as stderr:
        return Command(
            [*namespace, "sh", "-c", script, "sh", WFE, *words],
            cwd=lab.folder,
            env=lab.env,
            stdout=subprocess.PIPE,
            stderr=stderr,
            text=True,
        )


@pytest.mark.linux
def test_a_read_only_home_is_refused_in_one_line_that_names_the_setting(lab):
    with on_a_small_disk(lab, "ro", "list") as process:
        assert process.wait() == 2
    (line,) = (lab.folder / "stderr").read_text().splitlines()
    assert "Read-only file system" in line and "WFE_HOME" in line


@pytest.mark.linux
def test_a_run_waits_out_a_full_disk_and_repeats_no_call(lab, gates):
    # The answer is too long for what is left of the last block of Redis's file.
    script = "return (await agent(gate('a') + '; printf %099999d 0')).length"
    words = ["run", lab.write("s.js", gates.prelude + script), "--provider", "sh"]
    with on_a_small_disk(lab, "size=2m", *words) as process:
        filler = Path(f"/proc/{process.pid}/cwd/home/filler")
        wait_until(gates.counts)
        with pytest.raises(OSError, match="No space"):
            filler.write_bytes(bytes(4 * 1024 * 1024))
        gates.open()
        wait_until(lambda: "waiting for" in (lab.folder / "stderr").read_text())
        filler.unlink()
        assert (process.communicate()[0], process.returncode) == ("100001\n", 0)
    assert gates.counts() == {"a": 1}


def test_a_home_with_a_name_too_long_for_the_disk_is_refused_in_one_line(lab):
    done = lab.wfe("list", env=lab.env | {"WFE_HOME": str(lab.folder / ("x" * 300))})
    (line,) = done.stderr.splitlines()
    assert done.returncode == 2 and "too long" in line and "WFE_HOME" in line


def test_a_result_that_nobody_reads_can_be_had_later(shared_fleet):
    lab = shared_fleet.lab
    with closed_pipe() as pipe:
        done = lab.run("return await agent('kept')", stdout=pipe)
    assert "Broken" not in done.stderr
    assert lab.wfe("result", done.stderr.split()[1].rstrip(":")).stdout == "kept\n"


def test_a_run_goes_on_when_nobody_reads_its_progress(shared_fleet):
    script = shared_fleet.lab.write("s.js", "log('unread'); return await agent('kept')")
    with closed_pipe() as pipe, shared_fleet.lab.spawn("run", script, "--json", stderr=pipe) as wfe:
        assert json.load(wfe.stdout)["value"] == "kept"


async def test_a_redis_out_of_memory_refuses_a_start_until_there_is_room(shared_fleet, engine):
    redis = shared_fleet.redis.client
    runs_before = redis.zcard("wfe:runs")
    redis.config_set("maxmemory", 1)
    try:
        with pytest.raises(WorkflowError, match="memory") as refusal:
            await engine.start("return 1", meta=META)
    finally:
        redis.config_set("maxmemory", 0)
    assert (refusal.value.code, redis.zcard("wfe:runs")) == ("STORE_UNAVAILABLE", runs_before)
    assert (await (await engine.start("return 1", meta=META)).result()).value == 1
