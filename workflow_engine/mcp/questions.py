"""A run's question as a form for the host's user. The model has no way to answer it."""

import json
from typing import Any

from mcp import types

from workflow_engine.api import Engine
from workflow_engine.client.answers import typed_answer
from workflow_engine.core.errors import WorkflowError
from workflow_engine.core.results import Question

_FIELD_TYPES = ("string", "boolean", "number", "integer")


async def next_form(
    engine: Engine, run_id: str, refusal: str | None
) -> tuple[int, types.ElicitRequestFormParams] | None:
    """Returns the seq and the form of the run's first open question, if it has one."""
    questions = (await (await engine.attach(run_id)).status()).questions
    if not questions:
        return None
    message = "\n\n".join(filter(None, [questions[0].question, refusal]))
    form = {
        "type": "object",
        "properties": {"answer": _field(questions[0])},
        "required": ["answer"],
    }
    return questions[0].seq, types.ElicitRequestFormParams(message=message, requested_schema=form)


async def submit(engine: Engine, run_id: str, seq: int, entry: object) -> str | None:
    """Answers with what the user entered, and returns why that was refused, if it was."""
    try:
        run = await engine.attach(run_id)
        call = await engine.store.runs.call(run.id, seq)
        if call and isinstance(entry, str):
            entry = typed_answer(entry, call.schema)
        await run.answer(seq, entry)
    except WorkflowError as error:
        return error.message
    return None


def _field(question: Question) -> dict[str, Any]:
    """Returns a field that a host's form can show, which holds JSON text if need be."""
    schema = question.answer_schema
    if not isinstance(schema, dict):
        return {"type": "string"}
    if (choices := schema.get("enum")) and all(isinstance(choice, str) for choice in choices):
        return {"type": "string", "enum": choices}
    if schema.get("type") in _FIELD_TYPES:
        return {"type": schema["type"]}
    return {"type": "string", "description": f"JSON that fits {json.dumps(schema)}"}
