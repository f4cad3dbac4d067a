"""What the coding agents have in common.

No program can keep its own file tools to the engine's rules, so a program gets its own tools only
in a call that has the right `host` and may do everything else too. In any other, it runs in an
empty folder with its own tools off, and borrows the engine's, whose commands are sandboxed.
"""

import asyncio
import os
import shutil
from collections.abc import Mapping
from contextlib import AsyncExitStack
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, ClassVar

from workflow_engine.core.errors import cannot_start
from workflow_engine.core.limits import MIB
from workflow_engine.core.settings import Settings
from workflow_engine.machine.processes import Finished, run_process
from workflow_engine.machine.secrets import command_environment, mask_secrets
from workflow_engine.providers.coding.faults import ProgramError
from workflow_engine.providers.coding.folders import empty_folder, scratch_folder
from workflow_engine.providers.coding.routes import CodingOptions, Route, Vendor, find_route
from workflow_engine.providers.coding.session import TOOL_SERVER, GivenUp, Session, SessionConfig
from workflow_engine.providers.coding.submission import Submission
from workflow_engine.providers.coding.tool_server import lend
from workflow_engine.providers.protocol import Answer, Assignment, Failure
from workflow_engine.tools.access import ToolKind
from workflow_engine.tools.bounds import shortened
from workflow_engine.tools.toolbox import Toolbox

_MAX_CAUSE_LENGTH = 1000
_EFFORTS = ("none", "minimal", "low", "medium", "high", "xhigh", "max")
_EVERYTHING = ~ToolKind.NONE
_PROXY_VARIABLES = (
    "HTTP_PROXY",
    "HTTPS_PROXY",
    "ALL_PROXY",
    "http_proxy",
    "https_proxy",
    "all_proxy",
)


class CodingAgent:
    program: ClassVar[str]
    how_to_install: ClassVar[str]
    vendor: ClassVar[Vendor]
    own_efforts: ClassVar[Mapping[str, str]]
    """The program's nearest effort for each one that it lacks."""
    session: ClassVar[type[Session]]

    def __init__(self, settings: Settings, options: Mapping[str, Any]) -> None:
        self._settings = settings
        self._options = CodingOptions.model_validate(options)
        self._toolbox = Toolbox(settings)
        self._mask = partial(mask_secrets, settings=settings)

    async def answer(self, assignment: Assignment) -> Answer | Failure:
        outcome = await self._answer(assignment)
        if isinstance(outcome, Failure):
            return Failure(self._mask(outcome.cause), outcome.raw and self._mask(outcome.raw))
        return outcome

    async def _answer(self, assignment: Assignment) -> Answer | Failure:
        program = await asyncio.to_thread(self._find_program)
        schema, prompt = assignment.call.schema, assignment.call.prompt
        submission = None if schema is None else Submission(schema)
        if submission:
            prompt += f"\n\n{submission.request()}"
        async with AsyncExitStack() as stack:
            job = await self._prepare(assignment, submission, stack)
            session = self.session(job, assignment.recorder)
            finished = await self._run(program, session, prompt, assignment.max_answer_bytes)
        if submission and submission.accepted:
            return submission.accepted  # It is paid for, whatever became of the closing words.
        if not isinstance(text := session.ending, str) or finished.exit_code:
            return self._failure(session, finished)
        if len(text.encode(errors="replace")) > assignment.max_answer_bytes:
            return Failure(f"the answer is over {assignment.max_answer_bytes} bytes", text)
        if submission:
            return submission.outcome(text)
        return Answer(text) if text.strip() else Failure("the answer is empty")

    async def aclose(self) -> None:
        await self._toolbox.aclose()

    def default_program(self) -> str | None:
        return self.program

    def _find_program(self) -> Path:
        name = self._options.program or self.default_program()
        if name and (found := shutil.which(Path(name).expanduser())):
            return Path(found).absolute()
        raise cannot_start(
            f"{name or self.program} was not found on the worker; {self.how_to_install}, "
            "or give its path as `program` in the provider's table"
        )

    async def _prepare(
        self, assignment: Assignment, submission: Submission | None, stack: AsyncExitStack
    ) -> SessionConfig:
        route = find_route(self.vendor, self._options, self._settings, assignment)
        effort = self._effort(assignment.call.effort)
        access = assignment.access
        has_own_tools = "host" in access.rights and access.kinds == _EVERYTHING
        to_lend = replace(access, kinds=ToolKind.NONE) if has_own_tools else access
        bound_tools = await self._toolbox.bound_tools(assignment.folder, to_lend)
        if submission:
            bound_tools.append(submission.bound_tool())
        instructions = [
            await self._toolbox.system_prompt(
                assignment.folder, access, assignment.instructions, assignment.skills
            )
        ]
        if to_lend.kinds:
            instructions.append(
                "Your workspace is not your working directory. Reach it with "
                f"the tools of the MCP server `{TOOL_SERVER}`. What they offer is allowed, "
                "whatever your own sandbox says."
            )
        return SessionConfig(
            route=route,
            effort=effort,
            instructions="\n\n".join(filter(None, instructions)),
            scratch=await stack.enter_async_context(scratch_folder()),
            empty_folder=empty_folder(),
            workspace=assignment.folder if has_own_tools else None,
            lent_tools=await stack.enter_async_context(lend(bound_tools)) if bound_tools else None,
            secrets=self._secret_variables(route),
            mask=self._mask,
        )

    def _secret_variables(self, route: Route) -> tuple[str, ...]:
        """Returns the variables that the program needs, and that a command would not inherit."""
        inherited = command_environment(self._settings)
        needed = [name for name in (*route.passed, *_PROXY_VARIABLES) if name in os.environ]
        return (*self._options.pass_env, *(name for name in needed if name not in inherited))

    def _effort(self, effort: str | None) -> str | None:
        if effort is not None and effort not in _EFFORTS:
            raise cannot_start(f"unknown effort {effort!r}; use one of {', '.join(_EFFORTS)}")
        return effort and self.own_efforts.get(effort, effort)

    async def _run(self, program: Path, session: Session, prompt: str, limit: int) -> Finished:
        launch = await asyncio.to_thread(session.launch)
        try:
            return await run_process(
                [program, *launch.arguments],
                cwd=launch.cwd,
                env=self._environment(session.job) | launch.env,
                stdin=(launch.preamble + prompt).encode(errors="replace"),
                max_output_bytes=2 * limit + MIB,  # An answer grows when it is escaped in an event.
                on_line=session.read_line,
            )
        except GivenUp:
            return Finished(exit_code=1, stdout=b"", stderr=b"", cut=False)
        except (FileNotFoundError, PermissionError) as error:
            raise cannot_start(f"{program} could not be started: {error}") from None
        finally:
            session.read_logs()

    def _environment(self, job: SessionConfig) -> dict[str, str]:
        env = command_environment(self._settings, job.secrets)
        env = {name: value for name, value in env.items() if name not in job.route.withheld}
        # The lent tools must not be asked for through a proxy.
        direct = ",".join(filter(None, [env.get("no_proxy") or env.get("NO_PROXY"), "127.0.0.1"]))
        return env | {"no_proxy": direct, "NO_PROXY": direct}

    def _failure(self, session: Session, finished: Finished) -> Failure:
        fault = session.ending
        if not isinstance(fault, ProgramError):
            stderr = finished.stderr.decode(errors="replace").strip()
            fault = ProgramError(
                f"it ended with code {finished.exit_code}: {stderr or 'no answer'}"
            )
        message = shortened(session.job.redacted(fault.message), _MAX_CAUSE_LENGTH)
        fault = replace(fault, message=f"{self.program}: {message}")
        if session.ending is None and finished.exit_code > 0 and not finished.stdout:
            raise cannot_start(f"{fault.message}; is it a version that the docs name?")
        if fatal := fault.fatal():
            raise fatal
        return Failure(fault.message, session.said)
