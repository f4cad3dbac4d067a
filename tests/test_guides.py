"""The tutorial and the recipes work as written, typed into one shell."""

import asyncio
import os
import re
import signal
import subprocess
from contextlib import suppress
from pathlib import Path

import pytest

from tests.support.lab import Lab
from tests.support.mock_vendors import Exchange, Say, Use, play
from tests.support.nodes import WFE, free_port
from tests.support.waiting import wait_until
from workflow_engine import testing
from workflow_engine.cli.args import parse_args, read_args
from workflow_engine.client.host import Candidates
from workflow_engine.client.spec import resolve_config
from workflow_engine.core.errors import WorkflowError
from workflow_engine.core.settings import Settings
from workflow_engine.machine.config import load_settings
from workflow_engine.policy.eligibility import capabilities_of
from workflow_engine.tools.toolbox import python_tools_of

DOCS = Path(__file__).parents[1] / "docs"
BLOCK = re.compile(r"(?:Save this as `([^`]+)`:\n\n)?```(\w+)\n(.*?)```", re.DOTALL)
RUN_ID = re.compile(r"(?:^|\b[Rr]un )([0-9a-f]{16})\b", re.MULTILINE)


def follow(page, lab, programs=Path(WFE).parent):
    """Saves the page's files, types its `sh` blocks, and finds each `text` block in the output."""
    env = lab.env | {"PATH": f"{programs}:{lab.env['PATH']}"}
    for role in ("AUTHOR", "COMMITTER"):
        env |= {f"GIT_{role}_NAME": "Test", f"GIT_{role}_EMAIL": "test@example.com"}
    (folder := lab.folder / "empty").mkdir()
    log = lab.folder / "shell.log"
    with log.open("ab") as output:
        streams = {"stdin": subprocess.PIPE, "stdout": output, "stderr": output}
        shell = subprocess.Popen(["bash"], cwd=folder, env=env, start_new_session=True, **streams)

    def type_line(line):
        start = log.stat().st_size
        if "RUN" in line:
            line = line.replace("RUN", run_ids[-1])
        shell.stdin.write(f'{line}\necho "[exit $?]"\n'.encode())
        shell.stdin.flush()

        def said():
            return log.read_bytes()[start:].decode(errors="replace")

        wait_until(lambda: "[exit " in said(), line)
        if line.endswith("&"):
            wait_until(lambda: " ready" in said().lower(), line)
        expected = re.search(r"# exits with (\d+)", line)
        assert f"[exit {expected[1] if expected else 0}]" in said(), said()
        if re.search(r"wfe (run|resume) ", line):
            run_ids.append(RUN_ID.findall(said())[-1])
        return said()

    run_ids, printed = [], ""
    with shell:
        try:
            for name, language, text in BLOCK.findall(page.replace(":6379", f":{free_port()}")):
                if name:
                    (folder / name).write_text(text)
                elif language == "sh":
                    printed = "".join(map(type_line, text.splitlines()))
                elif language == "text":
                    assert all(line in printed for line in text.splitlines()), printed
            type_line("wait")
        finally:
            with suppress(ProcessLookupError):
                os.killpg(shell.pid, signal.SIGKILL)


@pytest.mark.slow
@pytest.mark.timeout(300)
def test_the_tutorial(tmp_path):
    follow((DOCS / "tutorial.md").read_text(), Lab(tmp_path))


@pytest.mark.slow
@pytest.mark.timeout(300)
async def test_the_recipes(tmp_path):
    edited = "from datetime import UTC, datetime; print(datetime.now(UTC))\n"
    steps = [
        Say("I have done nothing."),  # so that the check fails once
        Use("read_file", {"path": "clock.py"}),
        Use("write_file", {"path": "clock.py", "content": edited}),
        Say("Migrated."),
        Use("order_status", {"order": 1042}),
        Say("It is on its way."),
    ]
    async with play(steps, Exchange()) as origin:
        lab = Lab(tmp_path, ANTHROPIC_BASE_URL=origin, ANTHROPIC_API_KEY="dummy")
        await asyncio.to_thread(follow, (DOCS / "recipes.md").read_text(), lab)


def test_troubleshooting_quotes_real_messages(tmp_path, monkeypatch, caplog):
    monkeypatch.chdir(tmp_path)
    Path("wfe.toml").write_text("allow = ['shell']")
    Path("ragged.csv").write_text("a,b\n1\n")
    Path("latin.csv").write_bytes(b"a\n\xe9\n")
    bare = Candidates([capabilities_of(Settings())])
    messages = [bare.model_refusal(resolve_config(Settings(), {}, None), None).message]
    for refused in (
        load_settings,
        lambda: parse_args("{a}"),
        lambda: read_args(Path("ragged.csv"), None, 100),
        lambda: read_args(Path("latin.csv"), None, 100),
        lambda: python_tools_of(Settings(tools=["absent:tool"])),
    ):
        with pytest.raises(WorkflowError) as raised:
            refused()
        messages.append(raised.value.message)
    for script, limits in {
        "for (;;) await agent('x')": {"max_total_agents": 1},
        "await pipeline(Array(5000), x => x)": {},
        "await shell('ls')": {},
        "await new Promise(() => {})": {},
        "for (;;);": {"sync_timeout_ms": 50},
    }.items():
        messages.append(testing.run(script, **limits).error)
    testing.run("await pipeline(args, row => agent(`${row.text}`))", args=[{"Text": "a"}])
    messages.append(caplog.messages[-1])

    quoted = re.findall(r"^\| `([^`]+)` \|", (DOCS / "troubleshooting.md").read_text(), re.M)
    assert len(quoted) == len(messages)
    assert [words for words in quoted if words not in "\n".join(messages)] == []
