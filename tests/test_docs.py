"""What the README and the manual say can be followed."""

import re
import shlex
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.lab import Lab
from tests.support.nodes import free_port

ROOT = Path(__file__).parents[1]
PAGES = [*ROOT.glob("*.md"), *ROOT.glob("docs/*.md"), *ROOT.glob("examples/*/*.md")]


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (ROOT / page).read_text(), re.DOTALL)


def anchors(page):
    titles = re.findall(r"^#+ (.*)", page.read_text(), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_every_link_leads_somewhere(page):
    prose = re.sub(r"```.*?```", "", page.read_text(), flags=re.DOTALL)
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose):
        target = page.parent / path if path else page
        assert target.exists(), path
        assert not anchor or anchor in anchors(target), f"{path}#{anchor}"


def test_the_readmes_script_runs(lab):
    done = lab.run(blocks("README.md", "js")[0], "--args", '{"files": ["a.py"]}')
    assert done.stdout == "re: Sum up these reviews:\nre: Review a.py\n"


def test_the_readmes_fleet_commands_work(fleet):
    [commands] = [block for block in blocks("README.md", "sh") if "wfe worker" in block]
    for line in commands.splitlines():
        program, *words = shlex.split(line, comments=True)
        if program != "wfe":
            continue  # the fixture is the Redis
        if words[0] == "worker":
            fleet.add_worker(settings="")
        elif words[0] == "flower":
            fleet.add_flower(f"--port={free_port()}")
        else:
            done = fleet.lab.wfe(*words, cwd=ROOT)
            assert done.returncode == 0, done.stderr
    run_id = fleet.lab.wfe("schedule", "trigger", "nightly").stdout.strip()
    assert fleet.lab.json("result", run_id, "--wait")["stopReason"] == "completed"
    fleet.lab.wfe("schedule", "remove", "nightly")


def test_the_python_example_runs(tmp_path):
    command = [sys.executable, "-c", blocks("docs/python.md", "python")[0]]
    printed = subprocess.check_output(command, env=Lab(tmp_path).env, text=True)
    assert printed.endswith("completed ['Define ledger', 'Define claim']\n")


def test_the_settings_example_is_valid(tmp_path):
    lab = Lab(tmp_path, blocks("docs/settings.md", "toml")[0])
    assert lab.wfe("check", "ralph").returncode == 0
