from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pydantic_ai import Agent, ModelMessage, ModelResponse, TextPart, ToolCallPart
from pydantic_ai.models.function import AgentInfo, FunctionModel

from tests.providers.assignments import assign
from tests.tools.hands import EVERY_RIGHT, Hands
from workflow_engine.core.settings import Settings
from workflow_engine.tools.toolbox import Toolbox

HISTORY = {"git_diff", "git_log", "git_show"}
READING = {"read_file", "list_files", "search_files", *HISTORY}


@pytest.mark.parametrize(
    ("rights", "tools", "expected"),
    [
        (set(), None, READING),
        ({"write"}, None, READING | {"edit_file", "write_file"}),
        ({"shell"}, {"*"}, READING | {"run_command"}),
        (set(), {"Read", "Write", "Bash", "WebFetch"}, HISTORY | {"read_file"}),
        (EVERY_RIGHT, {"Glob", "Grep", "Edit"}, {"list_files", "search_files", "edit_file"}),
        (EVERY_RIGHT, {"Bash(git diff:*)", "Bash(npm test)", "Write(docs/**)"}, HISTORY),
        (EVERY_RIGHT, set(), set()),
    ],
)
async def test_rights_give_tools_and_an_agent_types_list_narrows_them(
    folder: Path, rights: set[str], tools: set[str] | None, expected: set[str]
) -> None:
    assert (
        await Hands.of(folder=folder, rights=rights, tools=tools)
    ).bound_tools.keys() == expected


@settings(derandomize=True, max_examples=50, deadline=None)
@given(
    st.frozensets(st.sampled_from(["write", "shell"])),
    st.frozensets(st.sampled_from(["*", "Bash", "Bash(*)", "Edit", "MultiEdit", "Write", "Read"])),
)
def test_no_list_of_tools_widens_the_rights(rights: frozenset[str], tools: frozenset[str]) -> None:
    narrowed = assign(folder=Path(), rights=rights, tools=tools).access

    assert narrowed.kinds in assign(folder=Path(), rights=rights).access.kinds


def reach(assignment):
    return assignment.folder, assignment.access


async def test_without_a_workspace_there_are_no_tools() -> None:
    assert await Toolbox(Settings()).toolsets(*reach(assign(rights=EVERY_RIGHT))) == []


async def test_any_number_of_errors_go_back_to_the_model_and_the_call_goes_on(folder: Path) -> None:
    mistakes = ['{"path": "missing"}', '{"file": "a"}', '{"path": "a\\u0000"}', "{", "[]"] * 3

    def model(messages: list[ModelMessage], info: AgentInfo) -> ModelResponse:
        if mistakes:
            return ModelResponse([ToolCallPart("read_file", mistakes.pop())])
        return ModelResponse([TextPart("Done.")])

    toolsets = await Toolbox(Settings()).toolsets(*reach(assign(folder=folder)))
    result = await Agent(FunctionModel(model), deps_type=type(None)).run("Go.", toolsets=toolsets)

    assert result.output == "Done."
    assert b"No such file" in result.all_messages_json()
    assert bytes(folder) not in result.all_messages_json()
    assert b"path: required; file: unknown key" in result.all_messages_json()


async def test_the_changes_and_commands_of_one_turn_happen_in_order(folder: Path) -> None:
    turn = [
        ToolCallPart("run_command", {"command": "sleep 0.2; echo one > note"}),
        ToolCallPart("edit_file", {"path": "note", "old_text": "one", "new_text": "two"}),
        ToolCallPart("run_command", {"command": "cp note copy"}),
    ]

    def model(messages: list[ModelMessage], info: AgentInfo) -> ModelResponse:
        return ModelResponse(turn if len(messages) == 1 else [TextPart("Done.")])

    toolsets = await Toolbox(Settings()).toolsets(*reach(assign(folder=folder, rights=EVERY_RIGHT)))
    await Agent(FunctionModel(model)).run("Go.", toolsets=toolsets)

    assert (folder / "copy").read_text() == "two\n"


async def test_every_tool_says_what_effect_it_has(folder: Path) -> None:
    hands = await Hands.of(folder=folder, rights=EVERY_RIGHT | {"network"})
    effects = {name: tool.definition.metadata["effect"] for name, tool in hands.bound_tools.items()}

    assert effects == (
        dict.fromkeys(READING, "read")
        | dict.fromkeys(["edit_file", "write_file"], "edit")
        | dict.fromkeys(["run_command", "web_fetch", "web_search"], "external")
    )
