"""Which prefix the driver chooses for each call."""

from collections import Counter
from itertools import count

from hypothesis import given
from hypothesis import strategies as st

from tests.runtime.runs.test_outbox import called, steps_for
from tests.support.specs import new_spec
from workflow_engine.core.agent_types import AgentType
from workflow_engine.core.calls import Call
from workflow_engine.runtime.runs import prefixes
from workflow_engine.runtime.runs.prefixes import MIN_LENGTH, SharedPrefixes
from workflow_engine.store import codec

MINUTE = 60_000


def text(name, length=4000):
    return f"{name:<39}\n" * (length // 40)


A, B = text("a"), text("b")


class Script:
    def __init__(self, **config):
        self.prefixes = SharedPrefixes(new_spec(**config).config)
        self.seqs, self.time = count(1), 0

    def ask(self, *prompts, ends=True, **options):
        """Makes the calls together, and returns the length of each one's prefix."""
        calls = [Call(seq=next(self.seqs), prompt=p, label="", **options) for p in prompts]
        for call in calls:
            self.prefixes.add(call, self.time)
        lengths = self.prefixes.choose(call.seq for call in calls)
        for call in calls * ends:
            self.prefixes.end(call.seq, self.time, was_sent=True)
        return [lengths.get(call.seq) for call in calls]


def test_siblings_share_their_whole_lines_and_each_group_its_own():
    prompts = [A + "Item 1", B + B + "Item 2", A + "Item 3", B + B + "Item 4", text("c")]
    assert Script().ask(*prompts) == [4000, 8000, 4000, 8000, None]


def test_equal_prompts_share_everything():
    assert Script().ask(A + "end", A + "end") == [4003, 4003]


def test_nothing_is_shared_by_short_prefixes_commands_or_unlike_requests():
    assert Script().ask("Same\n" + A, "Same\n" + B) == [None, None]
    assert Script().ask(A, A, kind="shell") == [None, None]
    script = Script(rights=["write"])
    unlike = [{}, {"model": "m"}, {"effort": "low"}, {"schema": {"type": "string"}}, {"allow": []}]
    assert [script.ask(A, **options) for options in unlike] == [[None]] * 5


def test_an_agent_types_instructions_are_a_prefix():
    script = Script(agent_types={"judge": AgentType(instructions=A)})
    assert script.ask("one", "two", agent_type="judge") == [0, 0]


def test_the_prefix_that_saves_most_is_chosen():
    pairs = [A + text(i // 2, 80) + f"Item {i}" for i in range(20)]
    assert Script().ask(*pairs) == [4000] * 20
    documents = [A + text(i // 5, 40_000) + f"Question {i}" for i in range(20)]
    assert Script().ask(*documents, A + "alone") == [44_000] * 20 + [None]


def test_calls_that_come_one_by_one_share_from_the_second_on():
    script = Script()
    assert [script.ask(f"{A}Item {i}") for i in range(4)] == [[None], [4000], [4000], [4000]]


def test_guessing_stops_when_no_third_call_comes():
    script = Script()
    assert script.ask(*(text(i) + "Find" for i in range(50))) == [None] * 50
    second_stage = Counter(script.ask(text(i) + "Check")[0] for i in range(50))
    assert second_stage == {4000: 3, None: 47}


def test_a_growing_prompt_is_seldom_written_again():
    script = Script()
    lengths = [script.ask(A + "step\n" * 40 * i + "Go on")[0] for i in range(200)]
    assert 2 <= len(set(lengths[1:])) <= 4


def test_a_prefix_is_forgotten_five_minutes_after_its_last_call_ends():
    script = Script()
    script.ask(A + "1", A + "2")
    script.ask(B + "1", B + "2", ends=False)
    script.time = 6 * MINUTE
    assert script.ask(A + "3", B + "3") == [None, 4000]


def test_only_the_newest_prompts_are_remembered(monkeypatch):
    monkeypatch.setattr(prefixes, "_MAX_REMEMBERED", 5000)
    script = Script()
    script.ask(A + "1", B + "1")
    assert script.ask(A + "2", B + "2") == [None, 4000]


def test_a_prefix_changes_no_digest():
    _, [alone] = steps_for(called(1, A + "1"))
    _, [shared, _] = steps_for(called(1, A + "1"), called(2, A + "2"))
    assert codec.decode(shared.call.encode(), Call).shared_prefix == 4000
    assert shared.digest == alone.digest


PIECES = st.sampled_from([text("a", 1200), text("b", 1200), "x", "x\n", "\n", "\0\n", "é😀\n"])


@given(st.lists(st.lists(st.lists(PIECES, max_size=7).map("".join), max_size=6), max_size=4))
def test_every_prefix_is_whole_lines_that_another_call_has(batches):
    script, prompts = Script(), []
    for batch in batches:
        prompts += batch
        for prompt, length in zip(batch, script.ask(*batch), strict=True):
            if length is not None:
                head = prompt[:length]
                assert head == prompt or (head.endswith("\n") and length >= MIN_LENGTH)
                assert sum(other.startswith(head) for other in prompts) > 1
    script.time = 6 * MINUTE
    assert script.ask(A + A) == [None]
