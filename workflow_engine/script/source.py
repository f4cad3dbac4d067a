"""A script's text: its header, its syntax check, and how it becomes a function."""

import re
from bisect import bisect_left

from workflow_engine.core.errors import ErrorCode, WorkflowError
from workflow_engine.script.binding import Context, JSException
lazy from workflow_engine.script import syntax_tree as tree

_GAP = r"(?:[\s\ufeff]|//[^\n\r\u2028\u2029]*+|/\*(?s:.*?)\*/)"
_HEADER = re.compile(rf"{_GAP}*+(export){_GAP}++const{_GAP}++meta(?![\w$])")
_POSITION = re.compile(r":(\d+):\d+\)?$", re.MULTILINE)
_MODULE_SYNTAX = re.compile(r"\s*(import|export)\b")


def is_saved(text: str) -> bool:
    """Returns whether the script's first statement is `export const meta`."""
    return _HEADER.match(_without_file_marks(text)) is not None


def body_of(text: str) -> str:
    """Returns the script as a function body, in which a header is a plain `const meta`."""
    # The engine takes a C string. Wherever a NUL is legal, its escape means the same.
    body = _without_file_marks(text).replace("\0", r"\x00")
    if header := _HEADER.match(body):
        return body[: header.start(1)] + " " * len("export") + body[header.end(1) :]
    return body


def as_function(body: str) -> str:
    return f"(async () => {{{body}\n}})"


def parse_error(body: str, error: JSException) -> WorkflowError:
    """Returns the error for a `body` that did not compile, with its line."""
    lines = body.removesuffix("\n").split("\n")
    position = _POSITION.search(str(error))
    line = min(int(position[1]), len(lines)) if position else _first_line_with(str(error), lines)
    cause = str(error).partition("\n")[0]
    if _MODULE_SYNTAX.match(lines[line - 1]):
        cause += "; a script is not a module, and only its first statement may be "
        cause += "`export const meta = {...}`"
    return does_not_parse(cause, line)


def does_not_parse(cause: str, line: int) -> WorkflowError:
    message = f"workflow script does not parse: {cause} (line {line})"
    return WorkflowError(ErrorCode.SCRIPT_PARSE, message)


def _without_file_marks(text: str) -> str:
    text = text.removeprefix("\ufeff")
    return "//" + text[2:] if text.startswith("#!") else text


def _first_line_with(fault: str, lines: list[str]) -> int:
    """Finds a fault that the engine reports with no position, such as a bad regular expression."""

    def shows_fault(count: int) -> bool:
        try:
            Context().compile(as_function("\n".join(lines[:count])))
        except JSException as error:
            return str(error) == fault
        return False

    return bisect_left(range(len(lines)), True, lo=1, key=shows_fault)


def check_syntax(text: str) -> None:
    """Raises SCRIPT_PARSE unless `text` is a bare body or a saved script. Runs none of it."""
    body = body_of(text)
    context = Context()
    try:
        context.compile(as_function(body))
        # A body can close one wrapper and open another, but not in a way that fits both.
        context.compile(f"async function script() {{{body}\n}}")
    except JSException as error:
        raise parse_error(body, error) from None
    except UnicodeEncodeError as error:
        line = error.object.count("\n", 0, error.start) + 1
        raise does_not_parse("the text is not valid Unicode; save it as UTF-8", line) from None


def read_header(text: str) -> object | None:
    """Returns the header's literal as data, or None for a bare body."""
    if not is_saved(text):
        return None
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
