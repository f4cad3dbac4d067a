"""The tool that runs commands."""

from pydantic import Field

from workflow_engine.providers.tools.bounds import MAX_OUTPUT
from workflow_engine.providers.tools.commands import run_shell
from workflow_engine.providers.tools.grants import Ability
from workflow_engine.providers.tools.tool import Desk, Tool


class RunCommand(Tool):
    """Run a shell command in the workspace. It has no input, and nothing it starts outlives it."""

    name = "run_command"
    needs = Ability.SHELL

    command: str = Field(min_length=1)
    timeout_seconds: float = Field(1800, gt=0, le=86_400)

    async def run(self, desk: Desk) -> str:
        result = await run_shell(
            self.command, desk.fence.root, desk.settings, MAX_OUTPUT // 2, desk.rights
        )
        streams = {"stdout": result.stdout, "stderr": result.stderr}
        shown = (f"{name}:\n{text}" for name, text in streams.items() if text)
        return "\n".join([f"exit code {result.exit_code}", *shown])

    def seconds_allowed(self) -> float:
        return self.timeout_seconds
