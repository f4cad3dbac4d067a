"""Uses tools as a model would."""

from typing import Any, Self

from pydantic_ai.exceptions import ToolFailed

from tests.providers.assignments import assign
from workflow_engine.core.settings import Settings
from workflow_engine.providers.tools.grants import grant_for
from workflow_engine.providers.tools.toolbox import Toolbox
from workflow_engine.providers.tools.toolset import Offer

EVERY_RIGHT = frozenset({"write", "shell"})


class Hands:
    def __init__(self, offers: list[Offer]) -> None:
        self.offers = {offer.definition.name: offer for offer in offers}

    @classmethod
    async def of(cls, toolbox: Toolbox | None = None, **fields: Any) -> Self:
        """The tools of an assignment with these fields. It has every right unless told."""
        fields.setdefault("rights", EVERY_RIGHT)
        assignment = assign(**fields)
        toolbox = toolbox or Toolbox(Settings())
        return cls(await toolbox.offers(assignment.folder, grant_for(assignment)))

    async def use(self, tool: str, **arguments: Any) -> str:
        return await self.offers[tool].use(arguments)

    async def refusal(self, tool: str, **arguments: Any) -> str:
        try:
            result = await self.use(tool, **arguments)
        except ToolFailed as error:
            return error.message
        raise AssertionError(f"{tool} was not refused: {result}")
