"""A second host, in a network namespace, whose link to Redis can be cut.

It has two links, so that its calls go on reaching the model while it cannot reach Redis.
"""

import subprocess
import sys
from pathlib import Path

from pyroute2 import IPRoute

from tests.support.waiting import wait_until

REDIS_HOST, MODEL_HOST = "192.0.2.1", "192.0.2.5"
_LINKS = {"redis": (REDIS_HOST, "192.0.2.2"), "model": (MODEL_HOST, "192.0.2.6")}


def _bring_up(routes, name, address=None):
    [index] = routes.link_lookup(ifname=name)
    if address:
        routes.addr("add", index=index, address=address, prefixlen=30)
    routes.link("set", index=index, state="up")


class FarHost:
    """Only for a process that has a network namespace of its own."""

    def __enter__(self):
        self._holder = subprocess.Popen(["unshare", "--net", "cat"], stdin=subprocess.PIPE)
        own = Path("/proc/self/ns/net").readlink()
        wait_until(lambda: Path(f"/proc/{self._holder.pid}/ns/net").readlink() != own)
        self.prefix = ["nsenter", f"--net=/proc/{self._holder.pid}/ns/net"]
        with IPRoute() as routes:
            _bring_up(routes, "lo")
            for name, (near, _) in _LINKS.items():
                peer = {"ifname": f"{name}-far", "net_ns_pid": self._holder.pid}
                routes.link("add", ifname=name, kind="veth", peer=peer)
                _bring_up(routes, name, near)
        subprocess.run([*self.prefix, sys.executable, "-m", __name__], check=True)
        return self

    def __exit__(self, *_):
        self._holder.communicate()

    def set_redis_link(self, state):
        with IPRoute() as routes:
            routes.link("set", index=routes.link_lookup(ifname="redis")[0], state=state)


if __name__ == "__main__":
    with IPRoute() as routes:
        for name, (_, far) in _LINKS.items():
            _bring_up(routes, f"{name}-far", far)
