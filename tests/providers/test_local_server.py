import os
import sys

from tests.support.waiting import until
from workflow_engine.providers.local.server import LocalServer

# Its first start is healthy until told to stop, and the later ones fail at once.
LLAMA_SERVER = f"""#!/bin/sh
cd "$(dirname "$0")"
test -e starts && exec echo again >> starts
touch starts health
{sys.executable} -I -m http.server --bind "$4" "$6" &
until test -e stop; do sleep 0.05; done
"""


async def test_a_restart_that_fails_is_tried_again(tmp_path, monkeypatch):
    (program := tmp_path / "llama-server").write_text(LLAMA_SERVER)
    program.chmod(0o755)
    (weights := tmp_path / "model.gguf").touch()
    monkeypatch.setenv("PATH", str(tmp_path), prepend=os.pathsep)

    server = LocalServer(f"local:{weights}", {"PATH": os.defpath})
    await server.ready()
    (tmp_path / "stop").touch()

    await until(lambda: (tmp_path / "starts").read_text().count("again") >= 2)
    assert not server.has_failed
    await server.stop()
