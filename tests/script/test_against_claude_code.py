"""Runs the same saved scripts in Claude Code's workflow engine and in ours."""

import asyncio
import json

import pytest

from tests.script.driver import HEADER
from tests.support.claude_engine import run_in_claude_code
from tests.support.coding_programs import install_programs
from tests.support.fleet import Fleet
from tests.support.lab import mock_settings
from tests.support.model_server import MockModel
from workflow_engine import WorkflowError
from workflow_engine.core.workers import NEWEST_CLAUDE

# The first test may install Claude Code.
pytestmark = [pytest.mark.linux, pytest.mark.slow, pytest.mark.timeout(600)]

OK = """'[[say "ok"]]'"""
"""A prompt that both mock models answer with "ok"."""
FILES = {
    ".claude/workflows/echo.js": HEADER.replace("saved'", "echo'") + "return [args, NaN]",
    ".claude/workflows/bad.js": HEADER.replace("saved'", "bad'") + "throw new TypeError('no')",
    ".claude/workflows/deep.js": HEADER.replace("saved'", "deep'") + "return workflow('echo')",
    ".claude/agents/role.md": "---\nname: role\ndescription: d\nmodel: opus\neffort: x\n---\nHi.",
}
SCHEMA = "{type: 'object', properties: {ok: {type: 'boolean'}}, required: ['ok']}"

SAME = {
    "an answer": f"return agent({OK})",
    "a schema": f"""return agent('[[json {{"ok": true}}]]', {{schema: {SCHEMA}}})""",
    "a failed stage": "return pipeline([1], () => agent('[[fail]]'), () => 'ran')",
    "any prompt": "return (await Promise.all(['', null, 3, {}].map(p => agent(p)))).map(Boolean)",
    "no options": f"return Promise.all([null, 'label', []].map(given => agent({OK}, given)))",
    "empty options": f"return agent({OK}, {{model: '', schema: false, isolation: null}})",
    "odd options": f"return agent({OK}, {{label: {{}}, phase: 3, isolation: 'none', colour: 1}})",
    "odd bounds": f"return agent({OK}, {{effort: 'lots', timeoutMs: 0, maxTurns: 'x'}})",
    "models": f"return Promise.all(['inherit', 'opus[1m]'].map(model => agent({OK}, {{model}})))",
    "agent types": f"return Promise.all(['role', 'claude'].map(t => agent({OK},{{agentType: t}})))",
    "denied tools": f"return agent({OK}, {{disallowedTools: ['Write']}})",
    "a remote call": f"return agent({OK}, {{isolation: 'remo' + String('te')}})",
    "a wrong schema": f"return parallel([() => agent({OK}, {{schema: String(1)}})])",
    "misuse in an item": "return parallel([() => parallel(3), () => pipeline(3, x => x), () => 2])",
    "misuse": "return parallel([Promise.resolve(1)])",
    "a stage that is none": "return pipeline([1], x => x, {concurrency: 2})",
    "null items": "return pipeline([null, undefined, 0, Promise.resolve(null)], () => 'ran')",
    "a stage's arguments": "return pipeline(['a'], x => x + 1, (...given) => given)",
    "a promise as an item": "return pipeline([Promise.resolve(1)], x => typeof x)",
    "undefined results": "return (await parallel([() => {}, () => { throw 1 }])).map(String)",
    "narration": "phase(); phase(''); phase({}); log(); log(null, 1); console.warn({}); return 1",
    "no budget": "return [budget.total, String(budget.remaining()), typeof args]",
    "odd values": "return {f() {}, list: [() => 1, Symbol(), -0, 1 / 0], r: /a/, [Symbol()]: 1}",
    "a bigint": "return 1n",
    "a cycle": "const a = {}; a.a = a; return a",
    "a function": "return () => 1",
    "a nested workflow": "return workflow('echo', {a: NaN, b: undefined})",
    "a missing workflow": "return parallel([() => workflow(String('nothing'))])",
    "shadowed hooks": "const agent = 1, args = 2, ask = 3; return agent + args + ask",
    "a second meta": "const meta = 3; return meta",
    "an unhandled rejection": f"Promise.reject(new Error()); return agent({OK})",
    "sorting": "return [...'中あ한אяa1$🚀😀🔴✅+→—'].sort((a, b) => a.localeCompare(b))",
    "Intl": "return ['a10', 'a9'].sort(new Intl.Collator('en', {numeric: true}).compare)",
    "other locales": "return (1.5).toLocaleString('de')",
    "an import": "import fs from 'fs'",
    "a second export": "export const other = 1",
}
SAME = {name: HEADER + body for name, body in SAME.items()} | {
    "odd phases": "export const meta = {name: 'a', description: 'b', phases: ['A', {n: 1}]}\n",
    "odd meta": "export const meta = {name: 'a', description: 'b', phases: 1, whenToUse: []}\n",
    "no description": "export const meta = {name: 'a'}\nreturn 1",
}

DIFFERENT = {
    "a Set": ("return [new Set([1]), new Map([['k', 1]])]", [{}, {}], [[1], {"k": 1}]),
    "a Date": ("return [new Date(0)]", [{}], ["1970-01-01T00:00:00.000Z"]),
    "the clock": ("return Date.now() > 0", "refused", True),
    "sloppy mode": ("x = 1; return x", "error", 1),
    "the header": ("return typeof meta", "undefined", "object"),
    "deep nesting": ("return workflow('deep')", "error", [None, None]),
    "a nested throw": ("return workflow('bad').catch(e => e.name)", "TypeError", "Error"),
    "an unknown type": ("return parallel([() => agent('a', {agentType: 'x'})])", [None], "refused"),
    "an unknown computed type": (
        "return parallel([() => agent('a', {agentType: String('x')})])",
        [None],
        "error",
    ),
    "Temporal": ("return typeof Temporal", "object", "undefined"),
}
"""A body, its outcome in Claude Code, and its outcome here. docs/saved-workflows.md says why."""


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    folder = tmp_path_factory.mktemp("project")
    for name, text in FILES.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)
    return folder


@pytest.fixture(scope="module")
def theirs(project):
    scripts = SAME | {name: HEADER + body for name, (body, _, _) in DIFFERENT.items()}
    scripts |= {
        family: f"{HEADER}return agent('[[model]]', {{model: '{family}'}})"
        for family in NEWEST_CLAUDE
    }
    return run_in_claude_code(asyncio.run(install_programs()).claude, project, scripts)


@pytest.fixture(scope="module")
def fleet(tmp_path_factory):
    folder = tmp_path_factory.mktemp("fleet")
    with MockModel() as model, Fleet(folder, mock_settings(model)) as fleet:
        fleet.add_worker()
        yield fleet


@pytest.fixture
def ours(fleet, project, monkeypatch):
    monkeypatch.chdir(project)
    monkeypatch.setenv("HOME", str(project / "home"))

    async def outcome(script):
        async with fleet.engine() as engine:
            try:
                result = await (await engine.start(script, workspace="none")).result()
            except WorkflowError:
                return "refused"
        return result.value if result.stop_reason == "completed" else "error"

    return outcome


# One test, so that only one process of a parallel run has to run Claude Code.
async def test_both_engines_agree_or_differ_as_the_docs_say(theirs, ours, subtests):
    for name, script in SAME.items():
        with subtests.test(name):  # As text, because Python takes 0 for False.
            assert json.dumps(await ours(script)) == json.dumps(theirs[name])
    for name, (body, *expected) in DIFFERENT.items():
        with subtests.test(name):
            assert [theirs[name], await ours(HEADER + body)] == expected
    assert {family: theirs[family] for family in NEWEST_CLAUDE} == NEWEST_CLAUDE
