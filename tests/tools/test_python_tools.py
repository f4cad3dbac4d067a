from pathlib import Path

import pytest

from tests.tools.hands import Hands
from workflow_engine.core.errors import WorkflowError
from workflow_engine.core.settings import Settings
from workflow_engine.tools.toolbox import Toolbox

SOURCE = '''
import datetime, sys
from pydantic_ai import RunContext

def lookup(order: int, day: datetime.date | None = None):
    """Finds an order.

    Args:
        order: Its number.
    """
    return {1: {"weekday": day and day.isoweekday()}}[order]

async def greet(name: str):
    return f"Hello, {name}"

def leave():
    sys.exit(3)

def read_file(): ...
def with_context(context: RunContext[None]): ...
number = 1
'''


@pytest.fixture(autouse=True)
def module(tmp_path: Path, monkeypatch: pytest.MonkeyPatch) -> None:
    (tmp_path / "shop_tools.py").write_text(SOURCE)
    monkeypatch.syspath_prepend(tmp_path)


async def hands_with(*names: str, **fields) -> Hands:
    return await Hands.of(Toolbox(Settings(tools=[f"shop_tools:{n}" for n in names])), **fields)


async def test_functions_are_described_and_called():
    hands = await hands_with("lookup", "greet")
    definition = hands.bound_tools["lookup"].definition

    assert definition.description == "Finds an order."
    assert definition.parameters_json_schema["properties"]["order"]["description"] == "Its number."
    assert definition.metadata == {"effect": "external"}
    assert await hands.use("lookup", order=1, day="2024-01-02") == '{"weekday":2}'
    assert await hands.use("greet", name="you") == "Hello, you"


async def test_errors_go_back_to_the_model():
    hands = await hands_with("lookup", "leave")

    assert await hands.refusal("lookup", order=2) == "KeyError: 2"
    assert "invalid arguments: order" in await hands.refusal("lookup", order="x")
    assert await hands.refusal("leave") == "SystemExit: 3"


@pytest.mark.parametrize("tools", [{"greet", "Read"}, {"*", "!lookup"}])
async def test_an_agent_type_names_them(tools):
    assert (await hands_with("lookup", "greet", tools=tools)).bound_tools.keys() == {"greet"}


@pytest.mark.parametrize(
    ("path", "cause"),
    [
        ("shop_tool:lookup", "No module named 'shop_tool'"),
        ("shop_tools:look", "no attribute 'look'"),
        ("shop_tools:number", "not a function"),
        ("shop_tools:read_file", "is taken"),
        ("shop_tools:with_context", "RunContext"),
        ("shop/tools.py", "invalid format"),
    ],
)
async def test_a_bad_path_is_refused_with_the_cause(path, cause):
    with pytest.raises(WorkflowError, match=cause):
        await Hands.of(Toolbox(Settings(tools=[path])))
