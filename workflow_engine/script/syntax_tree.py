"""Reads a script's syntax tree, and the literals in it as data. Nothing is evaluated."""

import math
import re
from contextlib import suppress
from itertools import pairwise

import tree_sitter_javascript
from tree_sitter import Language, Node, Parser

from workflow_engine.script.source import body_of

JAVASCRIPT = Language(tree_sitter_javascript.language())

_MAX_DEPTH = 100
_CONSTANTS = {"true": True, "false": False, "null": None}
_ESCAPE = re.compile(r"\\(u\{\w+\}|u\w{4}|x\w{2}|[0-3][0-7]{0,2}|[4-7][0-7]?|.)", re.DOTALL)
_ESCAPED = {"b": "\b", "f": "\f", "n": "\n", "r": "\r", "t": "\t", "v": "\v"}
_ESCAPED |= dict.fromkeys("\n\u2028\u2029", "")


class NotLiteral(Exception):
    def __init__(self, node: Node) -> None:
        self.node = node


def parse(text: str) -> Node:
    return Parser(JAVASCRIPT).parse(body_of(text).encode(errors="replace")).root_node


def parts(node: Node) -> list[Node]:
    """Returns a node's children, without punctuation and comments."""
    return [child for child in node.named_children if not child.is_extra]


def field(node: Node, name: str) -> Node:
    """Returns a child that every well-formed node of this type has."""
    child = node.child_by_field_name(name)
    if child is None:
        raise NotLiteral(node)
    return child


def text_of(node: Node) -> str:
    return (node.text or b"").decode()


def line_of(node: Node) -> int:
    return node.start_point[0] + 1


def literal(node: Node, depth: int = 0) -> object:
    """Returns the JSON value that `node` spells out. Strings may be joined with `+`."""
    if depth > _MAX_DEPTH:
        raise NotLiteral(node)
    match node.type:
        case "true" | "false" | "null":
            return _CONSTANTS[node.type]
        case "number" | "unary_expression":
            return _number(node)
        case "string" | "template_string" | "binary_expression":
            return _joined_strings(node)
        case "parenthesized_expression":
            return literal(parts(node)[0], depth + 1)
        case "array" if not _has_hole(node):
            return [literal(item, depth + 1) for item in parts(node)]
        case "object":
            return {key_of(pair): literal(field(pair, "value"), depth + 1) for pair in parts(node)}
    raise NotLiteral(node)


def key_of(member: Node) -> str:
    """Returns the name of one member of an object literal."""
    if member.type == "shorthand_property_identifier":
        return text_of(member)
    key = field(member, "key")
    return text_of(key) if key.type == "property_identifier" else str(literal(key))


def _has_hole(array: Node) -> bool:
    tokens = [child.type for child in array.children if not child.is_extra]
    return any(left in ("[", ",") and right == "," for left, right in pairwise(tokens))


def _number(node: Node) -> int | float:
    text = text_of(node)
    with suppress(ValueError):
        if abs(whole := int(text, 0)) <= 2**53:
            return whole
    with suppress(ValueError):
        if math.isfinite(number := float(text)):
            return number
    raise NotLiteral(node)


def _joined_strings(node: Node) -> str:
    pieces = []
    while node.type == "binary_expression" and field(node, "operator").type == "+":
        pieces.append(_string(field(node, "right")))
        node = field(node, "left")
    joined = _string(node) + "".join(reversed(pieces))
    # Escapes spell an emoji as two surrogates, which Python would keep apart.
    return joined.encode("utf-16", "surrogatepass").decode("utf-16", "replace")


def _string(node: Node) -> str:
    has_holes = any(part.type == "template_substitution" for part in parts(node))
    if node.type not in ("string", "template_string") or has_holes:
        raise NotLiteral(node)
    try:
        return _ESCAPE.sub(_unescape, text_of(node)[1:-1].replace("\r\n", "\n"))
    except ValueError, OverflowError:
        raise NotLiteral(node) from None


def _unescape(match: re.Match[str]) -> str:
    escape = match[1]
    if escape[0] in "ux":
        return chr(int(escape[1:].strip("{}"), 16))
    if escape[0] in "01234567":
        return chr(int(escape, 8))
    return _ESCAPED.get(escape, escape)
