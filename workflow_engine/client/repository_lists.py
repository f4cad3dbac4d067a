"""Reads the list of a run's repositories from its options, or refuses it."""

import re
from dataclasses import dataclass
from pathlib import Path

from workflow_engine.core.addresses import local_path, on_network, split_remote, without_credentials
from workflow_engine.core.errors import WorkflowError, invalid_argument
from workflow_engine.core.options import StartOptions
from workflow_engine.machine.files import read_text
from workflow_engine.workspace.resolve import existing_folder

MAX_REPOSITORIES = 1000
_MAX_CHARACTERS = 1_000_000
_MAX_PROBLEMS_SHOWN = 10
_COMMENT = re.compile(r"(^|\s)#.*")


@dataclass(frozen=True)
class Listed:
    address: str
    """As the user wrote it."""
    origin: str
    """Where it was written, for errors."""

    @property
    def stored(self) -> str:
        """Returns the address without credentials, and with a folder's path made absolute."""
        place, mark, ref = without_credentials(self.address).partition("#")
        return f"{existing_folder(place, Path()) or place}{mark}{ref}"

    @property
    def identity(self) -> str:
        """Returns the same text for every spelling of one repository, whatever its ref."""
        place = self.stored.partition("#")[0]
        return str(split_remote(place) or local_path(place) or place)


def listed_in(options: StartOptions) -> list[Listed] | None:
    """Returns the repositories that the options list, or None if they have no list."""
    given, file = options.get("workspaces"), options.get("workspaces_file")
    if given is None and file is None:
        return None
    addresses = [*filter(None, [options.get("workspace")]), *(given or ())]
    listed = [Listed(str(each), f"workspace {n}") for n, each in enumerate(addresses, 1)]
    listed += _read(file) if file else []
    if not 0 < len(listed) <= MAX_REPOSITORIES:
        raise invalid_argument(
            f"{file or 'the list'} has {len(listed):,} repositories; give 1 to "
            f"{MAX_REPOSITORIES:,}, each a git URL or a folder on a line of its own"
        )
    first: dict[str, Listed] = {}
    problems = []
    for each in listed:
        if fault := _fault(each.address):
            problems.append((each, invalid_argument(fault)))
        elif (other := first.setdefault(each.identity, each)) is not each:
            fault = f"{each.stored} is the same repository as {other.origin}; list it once"
            problems.append((each, invalid_argument(fault)))
    refuse(problems)
    return listed


def refuse(problems: list[tuple[Listed, WorkflowError]]) -> None:
    """Raises one error with a line for each problem, if there are any."""
    lines = [f"{each.origin}: {error.message}" for each, error in problems[:_MAX_PROBLEMS_SHOWN]]
    if more := len(problems) - len(lines):
        lines.append(f"and {more:,} more")
    if problems:
        raise WorkflowError(problems[0][1].code, "\n".join(lines))


def _read(file: Path) -> list[Listed]:
    text = read_text(file, "list of repositories", limit=_MAX_CHARACTERS)
    if len(text) == _MAX_CHARACTERS:
        raise invalid_argument(f"{file} is too large for a list of repositories; check the path")
    lines = (_COMMENT.sub("", line).strip() for line in text.split("\n"))
    return [Listed(line, f"{file}, line {n}") for n, line in enumerate(lines, 1) if line]


def _fault(address: str) -> str | None:
    """Does not repeat the address, since a malformed URL may hide a password anywhere."""
    place = address.partition("#")[0]
    is_url = on_network(place) or place.startswith("file://")
    is_one = not re.search(r"[\s,;]", place) if is_url else bool(existing_folder(place, Path()))
    if is_one and address.isprintable() and address != "none":
        return None
    return "this is neither one git URL nor a folder that exists; write URL, URL#REF or a path"
