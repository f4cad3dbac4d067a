"""Pull requests on GitHub, GitLab and Gitea."""

import re
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from urllib.parse import unquote, urlsplit

lazy import httpx2

from workflow_engine.core.forges import PUBLIC_FORGES, ForgeTable
from workflow_engine.core.settings import Settings
from workflow_engine.workspace.forges.api import ForgeApi, ForgeError
from workflow_engine.workspace.forges.forge import Forge
from workflow_engine.workspace.forges.kinds import Gitea, GitHub, GitLab

__all__ = ["Forge", "ForgeError", "connect_forge", "find_forge"]

_KINDS: dict[str, type[Forge]] = {"github": GitHub, "gitlab": GitLab, "gitea": Gitea}
_TIMEOUT_SECONDS = 30


@asynccontextmanager
async def connect_forge(url: str, settings: Settings) -> AsyncIterator[Forge]:
    """Yields the repository at a git remote's address. It and its methods raise `ForgeError`."""
    table, path = find_forge(url, settings)
    async with httpx2.AsyncClient(timeout=_TIMEOUT_SECONDS) as client:
        api = ForgeApi(client, table)
        try:
            yield await _KINDS[table.kind].load(api, path)
        except (LookupError, TypeError, AttributeError) as error:
            raise api.unexpected_answer() from error


def find_forge(url: str, settings: Settings) -> tuple[ForgeTable, str]:
    """Returns the table for a remote's host, and the repository's path on that host."""
    remote = urlsplit(
        url if "://" in url else "ssh://" + re.sub(r":(?![^\[]*\])", "/", url, count=1)
    )
    tables = {host: ForgeTable.model_validate(table) for host, table in PUBLIC_FORGES.items()}
    tables |= {host.lower(): table for host, table in settings.forges.items()}
    host = remote.hostname or ""
    if not (table := tables.get(remote.netloc.rpartition("@")[2].lower()) or tables.get(host)):
        raise ForgeError(
            f'no forge is known at {host}; add a table [forges."{host}"] to the settings, '
            "with kind, api_url and token_env"
        )
    path = unquote(remote.path)
    if remote.scheme.startswith("http"):  # A forge can be served under a prefix, such as /git.
        path = path.removeprefix(urlsplit(table.api_url).path.rpartition("/api/")[0] + "/")
    return table, path.strip("/").removesuffix(".git")
