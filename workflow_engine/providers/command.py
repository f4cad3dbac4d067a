"""Any program as a provider: the prompt on stdin, the answer on stdout."""

import errno
from collections.abc import Mapping
from typing import Any

import msgspec

from workflow_engine.core.errors import cannot_start
from workflow_engine.core.settings import CommandOptions, Settings
from workflow_engine.machine.processes import Finished, run_process
from workflow_engine.machine.secrets import command_environment, mask_secrets
from workflow_engine.providers.protocol import Answer, Assignment, Failure

_STDERR_IN_CAUSE = 1000


class Command:
    def __init__(self, settings: Settings, options: Mapping[str, Any]) -> None:
        table = CommandOptions.model_validate(options)
        self._settings = settings
        self._argv = table.command
        self._env = command_environment(settings, table.pass_env)

    async def answer(self, assignment: Assignment) -> Answer | Failure:
        try:
            finished = await run_process(
                self._argv,
                cwd=assignment.folder,
                env=self._env | _description(assignment),
                stdin=assignment.call.prompt.encode(),
                max_output_bytes=assignment.max_answer_bytes + 1,
            )
        except (FileNotFoundError, NotADirectoryError, PermissionError) as error:
            raise cannot_start(f"{error}; check `command` in the provider's table") from None
        except OSError as error:
            if error.errno == errno.ENOEXEC:
                raise cannot_start(f"{error}; start the program with a #! line") from None
            return Failure(f"{self._argv[0]} could not be started: {error.strerror}")
        outcome = self._outcome(assignment, finished)
        if isinstance(outcome, Failure) and outcome.raw:
            return Failure(outcome.cause, mask_secrets(outcome.raw, self._settings))
        return outcome

    async def aclose(self) -> None:
        pass

    def _outcome(self, assignment: Assignment, finished: Finished) -> Answer | Failure:
        text = finished.stdout.decode(errors="replace")
        stderr = mask_secrets(finished.stderr.decode(errors="replace").strip(), self._settings)
        if stderr:
            assignment.recorder.note("stderr", stderr)
        if code := finished.exit_code:
            ending = f"exited with code {code}" if code > 0 else f"was ended by signal {-code}"
            detail = f": {stderr[-_STDERR_IN_CAUSE:]}" if stderr else ""
            return Failure(f"{self._argv[0]} {ending}{detail}", text)
        if len(finished.stdout) > assignment.max_answer_bytes:
            return Failure(f"the answer is over {assignment.max_answer_bytes} bytes", text)
        if assignment.call.schema is None:
            return Answer(text.rstrip("\n"))  # As a shell's $(...) does.
        try:
            return Answer(msgspec.json.decode(text))
        except (msgspec.DecodeError, RecursionError) as error:
            return Failure(f"the answer is not JSON: {error}", text)


def _description(assignment: Assignment) -> dict[str, str]:
    """Returns the variables that describe the call. A nested `wfe` would misread WFE_* names."""
    call = assignment.call
    facts = {
        "RUN_ID": assignment.run_id,
        "CHILD_ID": assignment.child_id,
        "PARENT": assignment.parent,
        "SEQ": call.seq,
        "LABEL": call.label,
        "PHASE": call.phase,
        "MODEL": assignment.model,
        "VENDOR": call.provider,
        "EFFORT": call.effort,
        "AGENT_TYPE": call.agent_type,
        "INSTRUCTIONS": assignment.instructions,
        "RIGHTS": ",".join(sorted(assignment.rights)),
        "SCHEMA": None if call.schema is None else msgspec.json.encode(call.schema).decode(),
    }
    return {
        f"WORKFLOW_{name}": "" if fact is None else str(fact).replace("\0", "")
        for name, fact in facts.items()
    }
