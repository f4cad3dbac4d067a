import os
import pty
from contextlib import suppress

import pytest

SCRIPT = r"""export const meta = {name: 'name\x1b]0;\x07\x9b', description: 'about\x1b]0;\x07\x9b'}
    const codes = '\x1b]0;\x07\x9b'
    phase('phase' + codes)
    log('log' + codes)
    const answer = await agent(`printf 'answer%s' '${codes}'`, {label: 'label' + codes})
    await agent(`printf 'failure%s' '${codes}' >&2; exit 1`)
    await parallel([() => { throw 'drop' + codes }])
    return answer"""


@pytest.fixture(scope="module")
def run_id(shared_fleet):
    script = shared_fleet.lab.write(".wfe/workflows/codes.js", SCRIPT)
    return shared_fleet.lab.json("run", script, "--provider", "sh")["runId"]


def screen_of(lab, *words):
    reader, terminal = pty.openpty()
    with lab.spawn(*words, stdout=terminal, stderr=terminal, env=lab.env | {"TERM": "xterm"}):
        os.close(terminal)
        screen = b""
        with suppress(OSError):  # how Linux says that the terminal has closed
            while chunk := os.read(reader, 65536):
                screen += chunk
    os.close(reader)
    return screen.decode()


@pytest.mark.parametrize(
    ("command", "texts"),
    [
        ("list --limit 0", ["name"]),
        ("workflows", ["name", "about"]),
        ("show RUN", ["name", "phase", "label", "failure", "drop"]),
        ("show RUN 1", ["answer"]),
        ("events RUN", ["phase", "log", "label", "failure"]),
        ("watch RUN", ["phase", "answer"]),
    ],
)
def test_a_command_spells_out_a_scripts_escape_codes(shared_fleet, run_id, command, texts):
    screen = screen_of(shared_fleet.lab, *command.replace("RUN", run_id).split())
    assert not any(code in screen for code in ("\x1b]0;", "\x07", "\x9b"))
    assert [text for text in texts if rf"{text}\u001b" not in screen] == []
