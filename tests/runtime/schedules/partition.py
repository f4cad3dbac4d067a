"""The scheduled example on three hosts, one of which is cut off from Redis during the second fire.

Only for a process that has a network namespace of its own, where Redis listens.
"""

import asyncio
import subprocess
import sys
from pathlib import Path

from pyroute2 import IPRoute

from tests.runtime.schedules import migration
from tests.runtime.schedules.history import fires_of, result_of
from tests.support.fleet import Fleet
from tests.support.nodes import WFE
from tests.support.repositories import git
from tests.support.waiting import events_of, until, wait_until

FAR_END = """
import sys, pyroute2
with pyroute2.IPRoute() as routes:
    [index] = routes.link_lookup(ifname="far")
    routes.addr("add", index=index, address=sys.argv[1], prefixlen=30)
    routes.link("set", index=index, state="up")
"""


class Host:
    """A worker in a network namespace, with one link to Redis."""

    def __init__(self, fleet, number):
        self._link = f"host{number}"
        near, far = (f"192.0.2.{number * 4 + end}" for end in (1, 2))
        self._holder = subprocess.Popen(["unshare", "--net", "cat"], stdin=subprocess.PIPE)
        namespace = Path(f"/proc/{self._holder.pid}/ns/net")
        wait_until(lambda: namespace.readlink() != Path("/proc/self/ns/net").readlink())
        with IPRoute() as routes:
            peer = {"ifname": "far", "net_ns_pid": self._holder.pid}
            routes.link("add", ifname=self._link, kind="veth", peer=peer)
            [index] = routes.link_lookup(ifname=self._link)
            routes.addr("add", index=index, address=near, prefixlen=30)
        set_link(self._link, "up")
        inside = ["nsenter", f"--net={namespace}"]
        subprocess.run([*inside, sys.executable, "-c", FAR_END, far], check=True)
        url = fleet.redis.url.replace("127.0.0.1", near)
        self.worker = fleet.new_worker(
            command=[*inside, WFE, "worker"], WFE_REDIS_URL=url, HOST_LINK=self._link
        ).spawn()


def set_link(name, state):
    with IPRoute() as routes:
        routes.link("set", index=routes.link_lookup(ifname=name)[0], state=state)


async def migrate(fleet, repository, held):
    async with fleet.engine() as engine:
        migration.add_schedule(fleet.lab, repository, "--every", "2s")
        link = await until(lambda: held.exists() and held.read_text().strip())
        await asyncio.to_thread(set_link, link, "down")
        held.with_suffix(".go").touch()  # it edits its file, and cannot tell anyone
        await fires_of(engine.schedules, "utc", "completed", 2)
        await asyncio.to_thread(set_link, link, "up")
        fires = await fires_of(engine.schedules, "utc", "completed", 4)
        await engine.schedules.remove("utc")

        results = [await result_of(engine, fire) for fire in fires[:4]]
        assert [result.value["left"] for result in results] == [3, 1, 0, 0], results
        assert results[3].changes is None and results[3].agents_started == 1
        assert await events_of(await engine.attach(fires[1].run_id), "agent-retry")


def main(folder):
    set_link("lo", "up")
    repository, held = migration.sample_repository(folder / "git"), folder / "held"
    # The first call of the second fire, whose checkout has two migrated files.
    hold = f"""if [ $(grep -l 'now(UTC)' *.py | grep -vc ^test) = 2 ] && mkdir {held}.once; then
        echo $HOST_LINK > {held}
        until [ -e {held}.go ]; do sleep 0.05; done; fi"""
    everywhere = ["--bind", "0.0.0.0", "--protected-mode", "no"]  # in this namespace alone
    with Fleet(folder, migration.worker_settings(repository, hold), everywhere) as fleet:
        for host in (hosts := [Host(fleet, number) for number in range(3)]):
            host.worker.ready()
        asyncio.run(migrate(fleet, repository, held))
        assert all(host.worker.is_running for host in hosts)

    log = git(repository.remote, "log", "--format=", "--name-only", f"main..{migration.BRANCH}")
    assert sorted(log.split()) == migration.TO_MIGRATE, log
    files = repository.files(migration.BRANCH)
    assert all(files[name].count("UTC") == 2 for name in migration.TO_MIGRATE), files
    print("ok: every file was changed once")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
