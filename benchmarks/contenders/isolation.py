"""Takes the comparison off the network, since Restate's server always looks for updates."""

import os
import sys

import psutil


def has_only_loopback():
    return {name for name, link in psutil.net_if_stats().items() if link.isup} <= {"lo"}


def leave_the_network():
    """Starts this program again in a network namespace of its own, and returns only there."""
    if not has_only_loopback():
        os.execvp(
            "unshare", ["unshare", "--map-root-user", "--net", sys.executable, *sys.orig_argv[1:]]
        )
    if not psutil.net_if_stats()["lo"].isup:
        from pyroute2 import IPRoute  # It exists only on Linux.

        with IPRoute() as routes:
            routes.link("set", index=routes.link_lookup(ifname="lo")[0], state="up")
