"""How much a tool may take in and give out, and how it says no."""

MAX_OUTPUT = 50_000
MAX_LINE = 2_000
MAX_FILE_BYTES = 16 * 1024 * 1024
MAX_ENTRIES = 200_000
"""Files and folders that one listing or search may visit."""


class ToolError(Exception):
    """Goes back to the model, which can then try something else."""


def shortened(text: str, most: int) -> str:
    """Keeps both ends: a command's verdict comes last."""
    gap = " [... cut ...] "
    if len(text) <= most:
        return text
    half = (most - len(gap)) // 2
    return text[:half] + gap + text[-half:]
