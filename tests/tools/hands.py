"""Uses tools as a model would."""

from pathlib import Path
from typing import Any, Self

from pydantic_ai.exceptions import ToolFailed

from tests.providers.assignments import assign
from workflow_engine.core.settings import Settings
from workflow_engine.tools.access import access_for
from workflow_engine.tools.toolbox import Toolbox
from workflow_engine.tools.toolset import BoundTool

EVERY_RIGHT = frozenset({"write", "shell"})


class Hands:
    def __init__(self, bound_tools: list[BoundTool]) -> None:
        self.bound_tools = {bound_tool.definition.name: bound_tool for bound_tool in bound_tools}

    @classmethod
    async def of(cls, toolbox: Toolbox | None = None, **fields: Any) -> Self:
        """The tools of an assignment with these fields. It has every right unless told."""
        fields.setdefault("rights", EVERY_RIGHT)
        assignment = assign(**fields)
        toolbox = toolbox or Toolbox(Settings())
        return cls(await toolbox.bound_tools(assignment.folder, assignment.access))

    @classmethod
    async def in_run(cls, folder: Path, settings: Settings | None = None, **run: Any) -> Self:
        """The tools of a call that knows these facts about its run."""
        access = access_for(EVERY_RIGHT, None, has_workspace=True, **run)
        return cls(await Toolbox(settings or Settings()).bound_tools(folder, access))

    async def use(self, tool: str, **arguments: Any) -> str:
        return await self.bound_tools[tool].use(arguments)

    async def refusal(self, tool: str, **arguments: Any) -> str:
        try:
            result = await self.use(tool, **arguments)
        except ToolFailed as error:
            return error.message
        raise AssertionError(f"{tool} was not refused: {result}")
