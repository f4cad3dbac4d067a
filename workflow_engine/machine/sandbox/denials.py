"""Tells from a failed command's output whether the sandbox stopped it, and which right it lacks."""

import os
import re
from pathlib import Path

from workflow_engine.machine.processes import Finished
from workflow_engine.machine.sandbox.policy import Policy

_TAIL_BYTES = 8000
_NO_NETWORK = re.compile(
    r"network is unreachable|name resolution|could(n't| not) (resolve|connect to)|no such host"
    r"|name or service not known|nodename nor servname|ENETUNREACH|EAI_AGAIN|ENOTFOUND",
    re.IGNORECASE,
)
_DENIED = re.compile(
    r"read-only file system|permission denied|operation not permitted|EROFS|EACCES", re.IGNORECASE
)
_MISSING = re.compile(r"no such file|ENOENT", re.IGNORECASE)
_ABSOLUTE_PATH = re.compile(r"(?<![\w.])/[\w.@+/-]+")


def explain_denial(finished: Finished, policy: Policy) -> str | None:
    """Returns a line for the model and the user, if the failure looks like the sandbox's."""
    if finished.exit_code == 0:
        return None
    tails = (finished.stdout[-_TAIL_BYTES:], finished.stderr[-_TAIL_BYTES:])
    output = b"\n".join(tails).decode(errors="replace")
    if not policy.network and _NO_NETWORK.search(output):
        return "the sandbox gives this command no network; that needs --allow network"
    if _DENIED.search(output) or _names_hidden_path(output, policy):
        return (
            "the sandbox may have stopped this command, which can write only to the workspace and "
            "$TMPDIR, and not read the user's files or change git's; more needs --allow host"
        )
    return None


def _names_hidden_path(output: str, policy: Policy) -> bool:
    """Under bubblewrap, what a command may not read seems not to exist."""
    lines = filter(_MISSING.search, output.splitlines())
    paths = (Path(name) for line in lines for name in _ABSOLUTE_PATH.findall(line))
    return any(
        os.access(path.parent, os.F_OK) and policy.access(path.parent.resolve()) == "none"
        for path in paths
    )
