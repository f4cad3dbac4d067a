"""What the README and the manual say can be followed."""

import asyncio
import json
import re
import shlex
import subprocess
import sys
import tomllib
from contextlib import ExitStack
from pathlib import Path

import pytest
from redis import Redis

from tests.mcp.test_server import connect, data_of
from tests.support.lab import META, Lab
from tests.support.mock_vendors import Exchange, Use, play
from tests.support.nodes import WFE, Node, free_port
from tests.support.waiting import wait_until
from workflow_engine import Engine
from workflow_engine.core.settings import Settings
from workflow_engine.policy.eligibility import capabilities_of

pytestmark = pytest.mark.slow

ROOT = Path(__file__).parents[1]
PAGES = [*ROOT.glob("*.md"), *ROOT.glob("docs/*.md"), *ROOT.glob("examples/*/*.md")]
GUIDES = ("tutorial", "recipes")  # test_guides.py follows these


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (ROOT / page).read_text(), re.DOTALL)


def name_of(page):
    return page.name


def anchors(page):
    titles = re.findall(r"^#+ (.*)", page.read_text(), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles}


@pytest.mark.parametrize("page", PAGES, ids=name_of)
def test_every_link_leads_somewhere(page):
    prose = re.sub(r"```.*?```", "", page.read_text(), flags=re.DOTALL)
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose):
        target = page.parent / path if path else page
        assert target.exists(), path
        assert not anchor or anchor in anchors(target), f"{path}#{anchor}"


def test_the_readmes_script_runs(lab):
    done = lab.run(blocks("README.md", "js")[0], "--args", '{"files": ["a.py"]}')
    assert done.stdout == "re: Sum up these reviews:\nre: Review a.py\n"


def wfe_commands(marker):
    """Those of the README's block that has `marker`."""
    [block] = [block for block in blocks("README.md", "sh") if marker in block]
    lines = (shlex.split(line, comments=True) for line in block.splitlines())
    return [words[1:] for words in lines if words[0] == "wfe"]


def as_anthropic(origin):
    return {"ANTHROPIC_BASE_URL": origin, "ANTHROPIC_API_KEY": "dummy"}


async def test_the_readmes_first_runs_work(tmp_path):
    async with play([Use("final_result", {"category": "speed"})], Exchange()) as origin:
        lab = Lab(tmp_path, **as_anthropic(origin))
        for words, category in zip(wfe_commands("activate"), ["security", "speed"], strict=True):
            result = await asyncio.to_thread(lab.json, *words, cwd=ROOT)
            assert [bug["category"] for bug in result["value"]["bugs"]] == [category] * 12


def test_the_readmes_fleet_commands_work(tmp_path):
    url = re.search(r"WFE_REDIS_URL=(\S+)", (ROOT / "README.md").read_text())[1]
    url = url.replace(":6379", f":{free_port()}").replace("-a-", "%22%20%C3%A9")
    lab = Lab(tmp_path, WFE_REDIS_URL=url, FLOWER_PORT=str(free_port()))
    with ExitStack() as stack:
        for index, words in enumerate(wfe_commands("wfe worker")):
            if words[-1] == "&":
                command = [WFE, *words[:-1]]
                node = Node(command, tmp_path / str(index), lab.env).spawn()
                stack.callback(node.kill)
                wait_until(lambda: " ready" in node.logs().lower(), words)  # noqa: B023
            else:
                done = lab.wfe(*words, cwd=ROOT)
                assert done.returncode == 0, done.stderr
        results = [lab.json("result", run["runId"], "--wait") for run in lab.json("list")]
        assert [result["stopReason"] for result in results] == ["completed", "completed"]
        assert "already" in lab.wfe("redis").stderr
        with Redis.from_url(url) as redis:
            settings = redis.config_get("appendfsync", "appendonly", "bind")
        assert settings == {"appendfsync": "always", "appendonly": "yes", "bind": "127.0.0.1"}


async def test_the_readmes_mcp_settings_work(tmp_path, model):
    server = json.loads(blocks("README.md", "json")[0])["mcpServers"]["wfe"]
    lab = Lab(tmp_path, **server["env"] | as_anthropic(model.base_url.removesuffix("/v1")))
    async with connect(lab, *server["args"][1:]) as client:
        done = await data_of(client, "workflow", meta=META, script="return await agent('hi')")
    assert done["result"] == "re: hi"


def test_the_python_example_runs(tmp_path):
    command = [sys.executable, "-c", blocks("docs/python.md", "python")[0]]
    printed = subprocess.check_output(command, env=Lab(tmp_path).env, text=True)
    assert printed.endswith("completed ['Define ledger', 'Define claim']\n")


@pytest.mark.parametrize(
    "page", [page for page in PAGES if blocks(page, "js") and page.stem not in GUIDES], ids=name_of
)
async def test_every_script_runs(page, tmp_path):
    async with Engine(home=tmp_path, provider="echo") as engine:
        for script in blocks(page, "js"):
            args = {"files": ["a.py"], "reports": ["It crashes"]}
            run = await engine.start(script, file="example.js", args=args, dry_run=True)
            result = await run.result()
            assert (result.stop_reason, result.items_dropped) == ("completed", 0), result


@pytest.mark.parametrize("page", [page for page in PAGES if blocks(page, "toml")], ids=name_of)
def test_every_settings_file_is_valid(page):
    for table in map(tomllib.loads, blocks(page, "toml")):
        if "project" not in table:  # a plug-in's pyproject.toml
            assert capabilities_of(Settings.model_validate(table))


async def test_the_plug_in_example_answers(fleet, engine):
    serve = "register_provider('shout', Shout); worker.callback('all', 1, 'default')"
    imports = (
        "from workflow_engine.cli.fleet import worker\n"
        "from workflow_engine.providers.registry import register_provider\n"
    )
    program = imports + blocks("docs/providers.md", "python")[0] + serve
    fleet.add_worker(command=[sys.executable, "-c", program])
    run = await engine.start("return agent('hi')", meta=META, subagent_provider="shout")
    assert (await run.result()).value == "HI!"
