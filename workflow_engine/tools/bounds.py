"""The limits on what a tool takes in and puts out, and the error by which it refuses."""

MAX_OUTPUT = 50_000
MAX_LINE = 2_000
MAX_FILE_BYTES = 16 * 1024 * 1024
MAX_ENTRIES = 200_000
"""Files and folders that one listing or search may visit."""


class ToolError(Exception):
    """A tool's refusal. It goes back to the model, which can then try something else."""


def shortened(text: str, limit: int) -> str:
    """Cuts the middle out of long text, since a command's verdict comes last."""
    gap = " [... cut ...] "
    if len(text) <= limit:
        return text
    half = (limit - len(gap)) // 2
    return text[:half] + gap + text[-half:]
