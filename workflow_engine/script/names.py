"""What the names in a script refer to. When in doubt, a name is neither a hook nor a constant."""

from collections import defaultdict
from collections.abc import Iterator

from tree_sitter import Node, Query, QueryCursor

from workflow_engine.script import syntax_tree as tree

HOOKS = ("agent", "shell", "ask", "workflow")
"""The hooks that take options."""

_NAMES = Query(
    tree.JAVASCRIPT,
    """
    [(identifier) (shorthand_property_identifier) (shorthand_property_identifier_pattern)] @name
    (member_expression object: (identifier) @object (#eq? @object "globalThis")) @global
    """,
)
_FUNCTIONS = {
    "arrow_function",
    "function_declaration",
    "function_expression",
    "generator_function",
    "generator_function_declaration",
    "method_definition",
    "program",
}
_BLOCKS = _FUNCTIONS | {"for_in_statement", "for_statement", "statement_block", "switch_body"}
_PATTERNS = {"array_pattern", "object_pattern", "rest_pattern", "formal_parameters"}
_BINDING_FIELDS = {
    "arrow_function": "parameter",
    "assignment_expression": "left",
    "assignment_pattern": "left",
    "catch_clause": "parameter",
    "class_declaration": "name",
    "for_in_statement": "left",
    "function_declaration": "name",
    "function_expression": "name",
    "generator_function": "name",
    "generator_function_declaration": "name",
    "object_assignment_pattern": "left",
    "pair_pattern": "value",
    "variable_declarator": "name",
}
"""For each type of node that gives a name a value, the field that holds the name."""


class Names:
    def __init__(self, program: Node) -> None:
        self._program = program
        self._mentions: defaultdict[str, list[Node]] = defaultdict(list)
        captured = QueryCursor(_NAMES).captures(program)
        for node in captured.get("name", []):
            self._mentions[tree.text_of(node)].append(node)
        for node in captured.get("global", []):
            self._mentions[tree.text_of(tree.field(node, "property"))].append(node)

    def mentions_of_global(self, name: str) -> list[Node]:
        """Returns the places where the script uses the global `name`, and not its own variable."""
        mentions = self._mentions[name]
        scopes = {self._scope_of(node) for node in mentions if _is_binding(node)}
        found = [node for node in mentions if scopes.isdisjoint(_ancestors(node))]
        return sorted(found, key=lambda node: node.start_byte)

    def uses_of(self, binding: Node) -> list[Node]:
        """Returns the places that use a variable, or none if its scope binds the name again."""
        scope = self._scope_of(binding)
        others = (node for node in self._mentions[tree.text_of(binding)] if node != binding)
        uses = [node for node in others if scope in _ancestors(node)]
        return [] if any(map(_is_binding, uses)) else uses

    def resolve(self, node: Node) -> Node:
        """Returns the expression behind a `const` that nothing can have changed, or else `node`."""
        if node.type not in ("identifier", "shorthand_property_identifier"):
            return node
        mentions = self._mentions[tree.text_of(node)]
        bindings = [mention for mention in mentions if _is_binding(mention)]
        if len(bindings) != 1 or (declarator := bindings[0].parent) is None:
            return node
        value = declarator.child_by_field_name("value")
        if declarator.type != "variable_declarator" or value is None or not _is_const(declarator):
            return node
        if self._scope_of(bindings[0]) not in _ancestors(node):
            return node
        uses = (mention for mention in mentions if mention != bindings[0])
        return value if value.type != "object" or all(map(_only_feeds_a_hook, uses)) else node

    def _scope_of(self, binding: Node) -> Node:
        owner = _owner_of(binding)
        if owner.type == "assignment_expression":
            return self._program
        if owner.type in ("function_declaration", "generator_function_declaration"):
            is_its_name = owner.child_by_field_name("name") == binding
            return _nearest(owner, _FUNCTIONS) if is_its_name else owner
        if owner.type == "variable_declarator" and owner.parent:
            hoists = owner.parent.type == "variable_declaration"
            return _nearest(owner, _FUNCTIONS if hoists else _BLOCKS)
        return _nearest(owner, _BLOCKS) if owner.type == "class_declaration" else owner


def _ancestors(node: Node) -> Iterator[Node]:
    while node.parent is not None:
        node = node.parent
        yield node


def _nearest(node: Node, types: set[str]) -> Node:
    return next((ancestor for ancestor in _ancestors(node) if ancestor.type in types), node)


def _is_binding(node: Node) -> bool:
    parent = node.parent
    if parent is None:
        return False
    field = _BINDING_FIELDS.get(parent.type)
    return parent.child_by_field_name(field) == node if field else parent.type in _PATTERNS


def _owner_of(binding: Node) -> Node:
    """Returns the declaration, function or assignment that binds a name, even in a pattern."""
    for ancestor in _ancestors(binding):
        if ancestor.type not in _PATTERNS and not ancestor.type.endswith("_pattern"):
            return ancestor
    return binding


def _is_const(declarator: Node) -> bool:
    return declarator.parent is not None and declarator.parent.children[0].type == "const"


def _only_feeds_a_hook(mention: Node) -> bool:
    """Returns whether an object is only passed to a hook here, and so is not changed."""
    for ancestor in _ancestors(mention):
        if ancestor.type == "arguments" and (call := ancestor.parent) is not None:
            return tree.text_of(call.children[0]).removeprefix("globalThis.") in HOOKS
        if ancestor.type not in ("pair", "object"):
            break
    return False
