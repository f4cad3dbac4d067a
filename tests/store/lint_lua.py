"""Lints each transition as Redis gets it, with the library before it. `make lint` runs this."""

import asyncio
import json
import subprocess
import sys
import tempfile
from pathlib import Path

from workflow_engine import store
from workflow_engine.machine.programs import find_or_install
from workflow_engine.store.lua_scripts import library

SETTINGS = {
    "runtime.version": "Lua 5.1",
    "type.inferParamType": True,
    "diagnostics.disable": ["need-check-nil"],  # it cannot see that a job implies its run
    "diagnostics.globals": ["redis", "cjson", "cmsgpack", "ARGV"],
}


def main():
    linter = asyncio.run(find_or_install(["lua-language-server"], "lua-language-server", print))
    transitions = sorted(Path(store.__file__).with_name("lua").glob("*.lua"))
    # In one file, the records are declared once and a function that nothing uses shows.
    bodies = (
        f"transitions.{path.stem} = function()\n{path.read_text()}end\n" for path in transitions
    )
    text = f"{library().decode()}local transitions = {{}}\n{''.join(bodies)}return transitions\n"
    with tempfile.TemporaryDirectory() as folder:
        checked = Path(folder, "checked")
        checked.mkdir()
        Path(checked, "transitions.lua").write_text(text)
        Path(checked, ".luarc.json").write_text(json.dumps(SETTINGS))
        places = [f"--{name}={folder}/{name}" for name in ("logpath", "metapath")]
        return subprocess.call([linter, f"--check={checked}", "--checklevel=Hint", *places])


if __name__ == "__main__":
    sys.exit(main())
