"""What a built-in tool is: a model of its arguments that can run itself."""

from abc import abstractmethod
from dataclasses import dataclass, field
from pathlib import Path
from typing import ClassVar

from pydantic import BaseModel, ConfigDict

from workflow_engine.core.options import Permission
from workflow_engine.core.settings import Settings
from workflow_engine.tools.access import ToolKind
from workflow_engine.tools.path_guard import PathGuard
lazy from workflow_engine.tools.toolset import ToolResult


@dataclass(frozen=True)
class ToolContext:
    """What the workspace tools of one call share."""

    guard: PathGuard
    settings: Settings
    rights: frozenset[Permission] = frozenset()
    seen: dict[Path, int] = field(default_factory=dict)
    """The hash of each file's content, as this call last knew it."""


class Tool[ContextT](BaseModel):
    """A built-in tool. The docstrings of a subclass and its fields are what the model is told."""

    model_config = ConfigDict(extra="forbid", use_attribute_docstrings=True)

    name: ClassVar[str]

    @abstractmethod
    async def run(self, context: ContextT) -> ToolResult: ...

    def seconds_allowed(self) -> float:
        return 60


class WorkspaceTool(Tool[ToolContext]):
    needs: ClassVar[ToolKind]
