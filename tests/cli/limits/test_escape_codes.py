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
    screen = shared_fleet.lab.screen_of(*command.replace("RUN", run_id).split())
    assert not any(code in screen for code in ("\x1b]0;", "\x07", "\x9b"))
    assert [text for text in texts if rf"{text}\u001b" not in screen] == []
