"""What every route is given."""

from dataclasses import dataclass, field
from typing import Annotated

from fastapi import Depends, Request

from workflow_engine.api import Engine
from workflow_engine.client.run_reader import RunReaders
from workflow_engine.core.options import StartOptions


@dataclass(frozen=True)
class Site:
    engine: Engine
    defaults: StartOptions
    """What the server's flags give to runs. No request adds to it."""
    flower_url: str | None
    serves_owner: bool
    """Whether only the owner of these runs can ask, and set no flag that would limit them."""
    readers: RunReaders = field(default_factory=RunReaders)


async def site_of(request: Request) -> Site:
    site: Site = request.app.state.site
    return site


ThisSite = Annotated[Site, Depends(site_of)]
