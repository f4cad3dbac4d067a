"""`wfe run` and `wfe resume`."""

import asyncio
import json
import signal
from dataclasses import dataclass
from pathlib import Path
from typing import cast

from workflow_engine.api import Engine, Run
from workflow_engine.cli import exits, wording
from workflow_engine.cli.following import follow
from workflow_engine.cli.terminal import one_line, print_json, say, show
from workflow_engine.cli.terms import TermsFlags
from workflow_engine.client.catalog import Catalog
from workflow_engine.client.options import StartOptions
from workflow_engine.client.reports import report_run
from workflow_engine.core.errors import ErrorCode, WorkflowError, invalid_argument
from workflow_engine.core.limits import Limits
from workflow_engine.machine.files import read_text

_ROOM_FOR_INDENTS = 8
_MAX_DIGITS = 100  # Python reads no huge integer. One this long is refused later, by its path.


@dataclass(frozen=True, kw_only=True)
class Flags(TermsFlags):
    args: str | None
    args_file: Path | None
    meta: str | None
    dry_run: bool
    key: str | None
    detach: bool
    as_json: bool

    def options(self, limits: Limits, file: Path | None) -> StartOptions:
        options = cast(StartOptions, self.grant()) | StartOptions(
            dry_run=self.dry_run,
            key=self.key,
            detach=self.detach,
            file=file,
            inputs=[self.args_file] if self.args_file else [],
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


async def run(name: str, flags: Flags) -> int:
    engine = flags.engine()
    script, path = Catalog(engine.settings.limits).find(name)
    options = flags.options(engine.settings.limits, path)
    async with engine:
        return await _see_through(engine, await engine.start(script, **options), flags)


async def resume(run_id: str, path: Path | None, force: bool, flags: Flags) -> int:
    engine = flags.engine()
    script = Catalog(engine.settings.limits).read(path).text if path else None
    options = flags.options(engine.settings.limits, path)
    async with engine:
        run = await engine.resume(run_id, script, force=force, **options)
        return await _see_through(engine, run, flags)


async def _see_through(engine: Engine, run: Run, flags: Flags) -> int:
    if flags.detach:
        print_json({"runId": run.id}) if flags.as_json else show(run.id)
        return exits.COMPLETED

    def cancel() -> None:
        signal.signal(signal.SIGINT, signal.SIG_DFL)
        say("Cancelling. Press Ctrl-C again to leave without waiting.")
        run.cancel("by Ctrl-C")

    async with run:
        asyncio.get_running_loop().add_signal_handler(signal.SIGINT, cancel)
        exit_code = await follow(engine, run, flags.as_json)
    if flags.dry_run:
        for phase in (await report_run(engine, run.id)).by_phase:
            say(f"  {one_line(phase.name)}: {wording.count(phase.calls, 'call')}")
    return exit_code


def _read_args(path: Path, limits: Limits) -> str:
    limit = limits.max_value_bytes * _ROOM_FOR_INDENTS
    text = read_text(path, "args file", limit=limit)
    if len(text) == limit:
        raise WorkflowError(
            ErrorCode.RESOURCE_LIMIT,
            f"{path} is far over the limit of {limits.max_value_bytes:,} bytes for args; "
            "make it smaller or raise limits.max_value_bytes",
        )
    return text


def _parse(text: str, source: str, code: ErrorCode = ErrorCode.INVALID_ARGUMENT) -> object:
    try:
        return json.loads(text, parse_int=lambda digits: int(digits[:_MAX_DIGITS]))
    except RecursionError:
        raise WorkflowError(code, f"{source} is nested far past limits.max_value_depth") from None
    except ValueError as error:
        hint = 'write JSON such as {"files": ["a.py"]}, with strings in double quotes'
        raise WorkflowError(code, f"{source} is not JSON ({error}); {hint}") from None
