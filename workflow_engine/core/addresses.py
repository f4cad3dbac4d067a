"""Network addresses, and git's names for remotes: `scheme://host/path`, `host:path` and `/path`."""

import re
from ipaddress import ip_address
from pathlib import Path
from typing import NamedTuple
from urllib.parse import unquote

_USER_AND_PASSWORD = re.compile(r"([\w+]+)://([^/:]*)(:[^/]*)?@")
_HOST = r"([\w.~%+-]+@)?(\w[\w.-]*|\[[0-9a-fA-F:.]+\])"
_NETWORK = re.compile(rf"(\w[\w+]*://{_HOST}(:\d+)?/|{_HOST}:(?!:|//))[^?#\\]*")
_HOST_AND_PATH = re.compile(r"(?:[\w+]+://)?(?:[^@/]*@)?(\[.*?\]|[^:/]*)(:\d+(?=/))?[:/]+(.*)")


class RemoteName(NamedTuple):
    """What every spelling of a remote's URL has in common."""

    host: str
    port: str
    path: str

    def __str__(self) -> str:
        return f"{self.host}{self.port}/{self.path}"


def split_remote(url: str) -> RemoteName | None:
    """Returns None unless the remote is on a network."""
    if not (on_network(url) and (parts := _HOST_AND_PATH.fullmatch(without_credentials(url)))):
        return None
    path = parts[3].rstrip("/").removesuffix(".git")
    return RemoteName(parts[1].strip("[]").lower(), parts[2] or "", path)


def without_credentials(text: str) -> str:
    """Removes passwords and tokens from the URLs in `text`. An ssh user's name stays."""
    return _USER_AND_PASSWORD.sub(
        lambda url: f"{url[1]}://{url[2]}@" if "ssh" in url[1] else f"{url[1]}://", text
    )


def on_network(url: str) -> bool:
    """Returns whether `url` plainly names a host. `ext::`, which runs a command, does not."""
    return local_path(url) is None and bool(_NETWORK.fullmatch(without_credentials(url)))


def local_path(url: str) -> Path | None:
    """Returns the folder that `url` names, if it names one."""
    if url.startswith("file://"):
        return Path("/", unquote(url.removeprefix("file://")).partition("/")[2])
    return Path(url) if url.startswith("/") else None


def is_loopback(host: str) -> bool:
    try:
        return ip_address(host).is_loopback
    except ValueError:
        return host.lower() == "localhost"
