"""Finds the columns that a script takes for granted in each row of `args`."""

from collections import defaultdict
from collections.abc import Iterator

from tree_sitter import Node

from workflow_engine.script import syntax_tree as tree
from workflow_engine.script.names import Names


def columns_needed(names: Names) -> dict[str, int]:
    """Returns each column's name, and a line that needs it.

    It looks at the functions in `pipeline(args, f)` and `args.map(f)`. A column that they test,
    set or give a default, as in `row.notes ?? ''`, is optional.
    """
    uses = defaultdict[str, list[Node]](list)
    for mention in names.mentions_of_global("args"):
        if (function := _function_over(mention)) and (row := _parameter(names.resolve(function))):
            for column, node in _reads(row, names):
                uses[column].append(node)
    return {
        column: min(map(tree.line_of, nodes))
        for column, nodes in uses.items()
        if all(map(_is_passed_on, nodes))
    }


def _function_over(args: Node) -> Node | None:
    parent = args.parent
    if not (parent and (call := parent.parent) and call.type == "call_expression"):
        return None
    callee, given = tree.text_of(call.children[0]), tree.parts(tree.field(call, "arguments"))
    if callee == "pipeline" and len(given) > 1 and given[0] == args:
        return given[1]
    return given[0] if callee == "args.map" and given else None


def _parameter(function: Node) -> Node | None:
    if listed := function.child_by_field_name("parameters"):
        return next(iter(tree.parts(listed)), None)
    return function.child_by_field_name("parameter")


def _reads(row: Node, names: Names) -> Iterator[tuple[str, Node]]:
    if row.type == "identifier":
        for use in names.uses_of(row):
            if use.parent and use.parent.type == "member_expression":
                yield tree.text_of(tree.field(use.parent, "property")), use.parent
    elif row.type == "object_pattern":
        for part in tree.parts(row):
            if part.type == "shorthand_property_identifier_pattern":
                yield from ((tree.text_of(part), use) for use in names.uses_of(part))


def _is_passed_on(value: Node) -> bool:
    """Returns whether a missing value would go on as `undefined`, with no error to show it."""
    parent = value.parent
    if parent and parent.type == "binary_expression":
        return tree.field(parent, "operator").type == "+"
    return parent is not None and parent.type in ("template_substitution", "pair", "arguments")
