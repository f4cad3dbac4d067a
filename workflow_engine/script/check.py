"""The syntax check that a script passes before a run exists."""

from workflow_engine.script.binding import Context, JSException
from workflow_engine.script.source import as_function, body_of, does_not_parse, parse_error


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
