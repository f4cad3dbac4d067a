"""Gets llama-server and a model's weights onto this machine."""

import os
import re
import sys
from collections.abc import Callable
from importlib.util import find_spec
from pathlib import Path

from workflow_engine.core.errors import ErrorCode, WorkflowError
from workflow_engine.machine.folders import cached
from workflow_engine.machine.processes import run_process
from workflow_engine.machine.programs import find_or_install

Say = Callable[[str], None]

DEFAULT_REPO = "HuggingFaceTB/SmolLM2-1.7B-Instruct"

_REPO = re.compile(r"\w[\w.-]*/\w[\w.-]*")
_EXTRA = ("gguf", "huggingface_hub", "numpy")
# On a Mac the usual build runs on Metal. Elsewhere it would bring gigabytes of CUDA.
_LLAMA_CPP = "llama.cpp" if sys.platform == "darwin" else "llama.cpp * cpu*"


async def prepare_local_model(name: str, say: Say) -> None:
    """Makes `local`, `local:PATH` or `local:REPO` ready to start. Instant the second time."""
    await find_weights(name, say)
    await find_server(say)


async def find_server(say: Say) -> Path:
    return await find_or_install(["llama-server"], _LLAMA_CPP, say)


async def find_weights(name: str, say: Say) -> Path:
    source = name.partition(":")[2] or DEFAULT_REPO
    if file := _file(source):
        return file
    if source.endswith(".gguf") or not _REPO.fullmatch(source):
        raise _unusable(f"{source} is neither a GGUF file nor a Hugging Face model's OWNER/NAME")
    folder = await cached("models", source, lambda folder: _convert(source, folder, say))
    return folder / "model.gguf"


def _file(source: str) -> Path | None:
    path = Path(source).expanduser()
    return path.absolute() if path.is_file() else None


async def _convert(repo: str, folder: Path, say: Say) -> None:
    if not all(map(find_spec, _EXTRA)):
        raise _unusable("it needs an extra: pip install 'workflow-engine[local]'")
    finished = await run_process(
        [sys.executable, "-P", Path(__file__).with_name("convert.py"), repo, folder / "model.gguf"],
        # The converter spools the weights, and the usual temporary folder may be memory.
        env={**os.environ, "HF_HUB_DISABLE_PROGRESS_BARS": "1", "TMPDIR": str(folder)},
        max_output_bytes=10_000,
        on_line=lambda line: say(line.decode(errors="replace")),
    )
    if finished.exit_code:
        cause = finished.stderr.decode(errors="replace").strip().rpartition("\n")[2].rstrip(".")
        raise _unusable(
            f"fetching {repo} failed: {cause or f'exit code {finished.exit_code}'}. "
            "Check its name and the network, or give a GGUF file as local:PATH"
        )


def _unusable(cause: str) -> WorkflowError:
    return WorkflowError(ErrorCode.SETTINGS_INVALID, f"the local model cannot be used: {cause}")
