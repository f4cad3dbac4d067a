import pytest

from tests.script.driver import HEADER
from workflow_engine.script.analysis import Analysis, Use, analyse


def test_faults_in_literal_options_are_found_with_their_lines():
    found = analyse("""const SHAPE = {type: 'objekt'}
        await agent('a', {modle: pick(),
                          label: 3})
        await globalThis.agent('b', {schema: SHAPE})
        await shell('ls', {model: 'm'})""")
    assert [(fault.line, fault.code) for fault in found.faults] == [
        (2, "UNSUPPORTED_OPTION"),
        (3, "INVALID_ARGUMENT"),
        (4, "UNSUPPORTED_SCHEMA"),
        (5, "UNSUPPORTED_OPTION"),
    ]
    assert "modle" in found.faults[0].message
    assert found.shell_line


def test_the_names_that_a_script_uses_are_listed():
    assert analyse(f"""{HEADER}const model = 'opus', PATH = './b.js'
        await agent('a', {{model, agentType: `Plan`, 'pool': 'gpu', other: undefined}})
        await workflow('a'); await workflow({{scriptPath: PATH}})""") == Analysis(
        models=[Use(3, "opus")],
        agent_types=[Use(3, "Plan")],
        pools=[Use(3, "gpu")],
        workflows=[Use(4, "a")],
        script_paths=[Use(4, "./b.js")],
    )


@pytest.mark.parametrize(
    "text",
    [
        "agent('a', {agentType: args.type})",
        "agent('a', {...args})",
        "agent('a', args)",
        "agent(...args)",
        "const ask = agent",
        "const options = {label: 1}; options.label = 'a'; agent('a', options)",
        "let agentType = 1; agentType = 'a'; agent('a', {agentType})",
    ],
)
def test_options_out_of_sight_may_name_any_agent_type_and_raise_no_alarm(text):
    assert analyse(text) == Analysis(computes_agent_type=True)


@pytest.mark.parametrize("text", ["workflow(args)", "workflow({scriptPath: `${args}.js`})"])
def test_a_computed_workflow_is_noted(text):
    assert analyse(text) == Analysis(computes_workflow=True)


@pytest.mark.parametrize(
    "text",
    [
        "const agent = f; CALL",
        "CALL; function agent() {}",
        "{ var agent = f } CALL",
        "agent = wrap; CALL",
        "globalThis.agent = wrap; CALL",
        "const {x: [agent]} = f; CALL",
        "items.map(agent => CALL)",
        "function f({agent = g}) { CALL }",
        "for (const agent of items) CALL",
        "try {} catch (agent) { CALL }",
        "other.CALL; 'CALL' // CALL",
    ],
)
def test_a_scripts_own_agent_is_not_the_hook(text):
    assert analyse(text.replace("CALL", "agent(1, {nope: 1})")) == Analysis()


def test_shadowing_in_one_scope_leaves_the_hook_in_others():
    found = analyse("items.map(agent => agent.name); { const agent = 1 }\nagent('a', {nope: 1})")
    assert [fault.line for fault in found.faults] == [2]
