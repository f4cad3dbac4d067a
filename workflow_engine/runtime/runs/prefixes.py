"""Finds the text that a call shares with others of its run, and chooses how much of it to cache.

The prompts of recent calls are kept in a radix tree whose edges are whole lines. Each call gets at
most one prefix, since a conversation uses a vendor's other three breakpoints. It is the one that
saves that call the most, which need not be the longest: a text that two calls share is written for
one read, and a slightly shorter one may be read by hundreds.
"""

from collections import Counter, OrderedDict, deque
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

import msgspec

from workflow_engine.core.calls import Call
from workflow_engine.core.runs import RunConfig

MIN_LENGTH = 2000
"""About 512 tokens, which is the least that any vendor caches."""
_LIFETIME_MS = 300_000
_MAX_REMEMBERED = 32_000_000  # characters
_MAX_UNREAD_GUESSES = 3
_READ_PRICE, _WRITE_PRICE = 0.1, 1.25
_END = "\0\n"  # Makes a line of a prompt's end, so that equal prompts share all of their text.


@dataclass(eq=False, slots=True)
class _Node:
    parent: _Node | None
    text: str
    """The lines between its parent's end and its own."""
    end: int
    """Its offset in the prompt."""
    calls: int = 0
    """How many remembered calls begin with it."""
    children: dict[str, _Node] = field(default_factory=dict)
    """By their first lines."""
    is_cached: bool = False

    def path(self) -> Iterator[_Node]:
        node: _Node | None = self
        while node:
            yield node
            node = node.parent


@dataclass(frozen=True, slots=True)
class _Prompt:
    leaf: _Node
    length: int
    preamble: int
    """The length of what is sent before it: its agent type's instructions, and its schema."""


class SharedPrefixes:
    def __init__(self, config: RunConfig) -> None:
        self._config = config
        self._top = _Node(None, "", 0)
        self._prompts = OrderedDict[int, _Prompt]()
        self._ended = deque[tuple[int, int]]()
        self._size = 0
        self._unread_guesses = set[_Node]()

    def add(self, call: Call, time: int) -> None:
        agent_type = self._config.agent_type_of(call)
        if call.kind != "agent" or agent_type is None:
            return
        preamble = len(agent_type.instructions or "")
        preamble += len(msgspec.json.encode(call.schema)) if call.schema else 0
        if preamble + len(call.prompt) < MIN_LENGTH:
            return
        while self._ended and self._ended[0][0] + _LIFETIME_MS < time:
            self._forget(self._ended.popleft()[1])
        context = self._context_of(call)
        root = self._top.children.setdefault(context, _Node(self._top, context, 0))
        leaf = _insert(root, call.prompt + _END)
        for node in leaf.path():
            node.calls += 1
        self._prompts[call.seq] = _Prompt(leaf, len(call.prompt), preamble)
        self._size += len(call.prompt)

    def end(self, seq: int, time: int, *, was_sent: bool) -> None:
        """Notes a call's end, after which a vendor keeps its prefix for five minutes."""
        if not was_sent:
            self._forget(seq)
        elif seq in self._prompts:
            self._ended.append((time, seq))

    def choose(self, seqs: Iterable[int]) -> dict[int, int]:
        """Returns the length of the prefix to cache, for those of these new calls that have one.

        A length of 0 stands for what is sent before the prompt.
        """
        prompts = {seq: self._prompts[seq] for seq in seqs if seq in self._prompts}
        chosen = self._choose(prompts) if prompts else {}
        while self._size > _MAX_REMEMBERED:
            self._forget(next(iter(self._prompts)))
        return {seq: min(node.end, prompts[seq].length) for seq, node in chosen.items()}

    def _choose(self, prompts: dict[int, _Prompt]) -> dict[int, _Node]:
        new = Counter(node for prompt in prompts.values() for node in prompt.leaf.path())
        best = {seq: self._best(prompt, new) for seq, prompt in prompts.items()}
        takers = Counter(best.values())
        chosen = {}
        for seq, node in best.items():
            if node and (node.is_cached or takers[node] > 1):
                self._unread_guesses.discard(node)
            elif node and self._may_guess(node, new):
                self._unread_guesses.add(node)
            elif not (node := _longest_cached(prompts[seq])):
                continue
            node.is_cached, chosen[seq] = True, node
        return chosen

    def _best(self, prompt: _Prompt, new: Counter[_Node]) -> _Node | None:
        def saving(node: _Node) -> float:
            # A prefix that earlier calls had too is likely to come at least once more.
            sharers = new[node] + (node.calls > new[node])
            write = 0 if node.is_cached else (_WRITE_PRICE - _READ_PRICE) / sharers
            return (prompt.preamble + node.end) * (1 - _READ_PRICE - write)

        shared = (
            node
            for node in prompt.leaf.path()
            if node.parent and node.calls > 1 and prompt.preamble + node.end >= MIN_LENGTH
        )
        return max(shared, key=saving, default=None)

    def _may_guess(self, node: _Node, new: Counter[_Node]) -> bool:
        """Returns whether to cache a prefix for calls that the script has not made yet.

        Two stages of a pipeline often share each item's text, which no third call reads. So a text
        that has come only twice is cached only while such guesses turn out right.
        """
        earlier = node.calls - new[node]
        return earlier > 1 or (earlier == 1 and len(self._unread_guesses) < _MAX_UNREAD_GUESSES)

    def _context_of(self, call: Call) -> str:
        """Returns a line that is equal for calls whose requests are equal up to their prompts."""
        config = self._config
        model = (config.model_asked_by(call) or config.model, call.provider, call.effort)
        tools = (sorted(config.rights_of(call)), call.disallowed_tools, call.bash_command_clamp)
        return msgspec.json.encode([model, tools, call.agent_type, call.schema]).decode() + "\n"

    def _forget(self, seq: int) -> None:
        if prompt := self._prompts.pop(seq, None):
            self._size -= prompt.length
            for node in prompt.leaf.path():
                node.calls -= 1
                if node.parent and not node.calls:
                    del node.parent.children[_line_at(node.text, 0)]


def _longest_cached(prompt: _Prompt) -> _Node | None:
    return next((node for node in prompt.leaf.path() if node.is_cached), None)


def _insert(node: _Node, text: str) -> _Node:
    """Returns the node at which `text` ends, making it if need be."""
    while node.end < len(text):
        line = _line_at(text, node.end)
        if (child := node.children.get(line)) is None:
            child = node.children[line] = _Node(node, text[node.end :], len(text))
        elif not text.startswith(child.text, node.end):
            child = node.children[line] = _split(child, _shared_lines(child.text, text, node.end))
        node = child
    return node


def _split(node: _Node, length: int) -> _Node:
    """Returns a new parent for the node, which takes this much of its text."""
    head, tail = node.text[:length], node.text[length:]
    parent = _Node(node.parent, head, node.end - len(tail), node.calls, {_line_at(tail, 0): node})
    node.parent, node.text = parent, tail
    return parent


def _shared_lines(known: str, text: str, start: int) -> int:
    """Returns the length of the whole lines with which both `known` and `text[start:]` begin."""
    low, high = 0, min(len(known), len(text) - start)
    while low < high:
        middle = (low + high + 1) // 2
        if text.startswith(known[low:middle], start + low):
            low = middle
        else:
            high = middle - 1
    return known.rfind("\n", 0, low) + 1


def _line_at(text: str, start: int) -> str:
    return text[start : text.index("\n", start) + 1]
