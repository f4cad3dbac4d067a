"""What an agent is told when its edit cannot land yet."""

from collections.abc import Sequence

from workflow_engine.tools.commands import CommandResult

_MAX_FILES_NAMED = 20


def check_failed(command: str, ending: str) -> str:
    return (
        "Your edits have not been accepted, because their check failed. They are still in your "
        f"files. Fix the cause, and answer again.\n\nThe check: {command}\nIt {ending}"
    )


def ending_of(result: CommandResult) -> str:
    output = "\n".join(text.strip() for text in (result.stdout, result.stderr) if text.strip())
    return f"exited with {result.exit_code}" + (f":\n{output}" if output else "")


def merge_conflict(files: Sequence[str]) -> str:
    return (
        "Other work has been accepted since you began, and your edits conflict with it in: "
        f"{named(files)}\n\nYour files now hold both. Read these files again. In each conflict, "
        "the first part is the other work and the second is yours. Keep what both meant, and "
        "remove the conflict markers. A file with no markers is binary, or was moved or deleted on "
        "one side, so see that it is as it should be. Then answer again."
    )


def upstream_conflict(files: Sequence[str]) -> str:
    return (
        "This branch holds a change that is being made step by step. Newer work from upstream has "
        f"just been merged into your files, and conflicts with it in: {named(files)}\n\n"
        "In each conflict, the first part is this branch's and the second is upstream's. Keep what "
        "both meant, and remove the conflict markers. A file with no markers is binary, or was "
        "moved or deleted on one side, so see that it is as it should be. Change nothing else."
    )


def markers_left(files: Sequence[str]) -> str:
    return (
        f"Conflict markers are left in: {named(files)}\n\n"
        "Resolve each conflict, remove its markers, and answer again."
    )


def prompt_with(prompt: str, answer: str, feedback: str) -> str:
    """Returns the prompt for a provider that cannot continue its conversation."""
    return f"{prompt}\n\nYou have worked on this already, and answered:\n{answer}\n\n{feedback}"


def named(files: Sequence[str]) -> str:
    more = len(files) - _MAX_FILES_NAMED
    return ", ".join(files[:_MAX_FILES_NAMED]) + (f" and {more} more" if more > 0 else "")
