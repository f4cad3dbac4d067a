"""`wfe run` and `wfe resume`."""

import asyncio
import json
import signal
from dataclasses import dataclass
from pathlib import Path

from workflow_engine.api import Engine, Run
from workflow_engine.cli import exits
from workflow_engine.cli.following import follow
from workflow_engine.cli.terminal import print_json, say, show
from workflow_engine.client.options import StartOptions
from workflow_engine.core.errors import ErrorCode, WorkflowError, invalid_argument
from workflow_engine.core.limits import Limits
from workflow_engine.core.values import well_formed
from workflow_engine.machine.files import read_text
from workflow_engine.script.header import read_header

_ROOM_FOR_INDENTS = 8


@dataclass(frozen=True, kw_only=True)
class Flags:
    args: str | None
    args_file: Path | None
    meta: str | None
    provider: str | None
    model: str | None
    max_concurrent_agents: int | None
    max_total_agents: int | None
    key: str | None
    detach: bool
    as_json: bool

    def engine(self) -> Engine:
        return Engine(
            max_concurrent_agents=self.max_concurrent_agents,
            max_total_agents=self.max_total_agents,
        )

    def options(self, limits: Limits) -> StartOptions:
        options = StartOptions(
            subagent_provider=self.provider, model=self.model, key=self.key, detach=self.detach
        )
        if self.meta is not None:
            options["meta"] = _parse(self.meta, "invalid meta: --meta", ErrorCode.META_INVALID)
        if self.args is not None and self.args_file:
            raise invalid_argument("give --args or --args-file, not both")
        if self.args is not None:
            options["args"] = _parse(self.args, "--args")
        elif self.args_file:
            options["args"] = _parse(_read_args(self.args_file, limits), str(self.args_file))
        return options


async def run(path: Path, flags: Flags) -> int:
    engine = flags.engine()
    script = _read_script(path, engine.settings.limits)
    options = flags.options(engine.settings.limits)
    if "meta" not in options and read_header(script) is None:
        name = well_formed(path.stem)
        options["meta"] = {"name": name, "description": f"The script {well_formed(path.name)}"}
    async with engine:
        return await _see_through(await engine.start(script, **options), flags)


async def resume(run_id: str, path: Path | None, flags: Flags) -> int:
    engine = flags.engine()
    script = _read_script(path, engine.settings.limits) if path else None
    options = flags.options(engine.settings.limits)
    async with engine:
        return await _see_through(await engine.resume(run_id, script, **options), flags)


async def _see_through(run: Run, flags: Flags) -> int:
    if flags.detach:
        print_json({"runId": run.id}) if flags.as_json else show(run.id)
        return exits.COMPLETED

    def cancel() -> None:
        signal.signal(signal.SIGINT, signal.SIG_DFL)
        say("Cancelling. Press Ctrl-C again to leave without waiting.")
        run.cancel("by Ctrl-C")

    asyncio.get_running_loop().add_signal_handler(signal.SIGINT, cancel)
    exit_code = await follow(run, flags.as_json)
    await run.dispose()
    return exit_code


def _read_script(path: Path, limits: Limits) -> str:
    return read_text(path, "script", most=limits.max_script_bytes + 1)


def _read_args(path: Path, limits: Limits) -> str:
    most = limits.max_value_bytes * _ROOM_FOR_INDENTS
    text = read_text(path, "args file", most=most)
    if len(text) == most:
        raise WorkflowError(
            ErrorCode.RESOURCE_LIMIT,
            f"{path} is far over the limit of {limits.max_value_bytes:,} bytes for args; "
            "make it smaller or raise limits.max_value_bytes",
        )
    return text


def _parse(text: str, source: str, code: ErrorCode = ErrorCode.INVALID_ARGUMENT) -> object:
    try:
        return json.loads(text)
    except (ValueError, RecursionError) as error:
        hint = 'write JSON such as {"files": ["a.py"]}, with strings in double quotes'
        raise WorkflowError(code, f"{source} is not JSON ({error}); {hint}") from None
