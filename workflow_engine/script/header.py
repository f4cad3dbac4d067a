"""A saved script's `export const meta = {...}`."""

from workflow_engine.core.errors import ErrorCode, WorkflowError
from workflow_engine.script.source import is_saved


def read_header(text: str) -> object | None:
    """The header's literal as data, or None for a bare body."""
    if not is_saved(text):
        return None
    # Bare bodies are spared the import of tree-sitter.
    from workflow_engine.script import syntax_tree as tree

    program = tree.parse(text)
    declaration = next(iter(tree.parts(program)), program)
    try:
        if declaration.type != "lexical_declaration":
            raise tree.NotLiteral(declaration)
        value = tree.field(tree.parts(declaration)[0], "value")
        if value.type != "object":
            raise tree.NotLiteral(value)
        return tree.literal(value)
    except tree.NotLiteral as fault:
        excerpt = tree.text_of(fault.node).partition("\n")[0][:60]
        raise WorkflowError(
            ErrorCode.META_INVALID,
            f"invalid meta: cannot read `{excerpt}` (line {tree.line_of(fault.node)}); the header "
            "is never evaluated, so write it as an object of plain literals",
        ) from None
