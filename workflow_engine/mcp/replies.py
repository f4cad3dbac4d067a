"""What a model is told: short enough to read, and fit for any JSON parser."""

import json
import re
from dataclasses import dataclass
from typing import Any

from pydantic_core import from_json

from workflow_engine.client.reports import RunReport
from workflow_engine.core.errors import ErrorCode, WorkflowError, invalid_argument
from workflow_engine.core.values import well_formed

MAX_TEXT_LENGTH = 50_000

_ROOM_FOR_ADVICE = 400
_ENVELOPE_LEVELS = 16
_MAX_LISTED = 5
_MAX_LINE_LENGTH = 250

_FIX_FOR_THE_USER = re.compile(r"(?<!\S)--[a-z]|`wfe |wfe\.toml|WFE_|limits\.|settings")
_WHO_CAN_FIX = (
    "Flags, settings and `wfe` commands are the user's, and no tool call can set them: stay within "
    "them, or pass that fix on to the user. You can change the script and its args, and list, "
    "resume or cancel runs with workflow_status, workflow_resume and workflow_cancel."
)

Json = dict[str, Any]
_MAX_QUESTIONS = 3


@dataclass(frozen=True)
class Reply:
    text: str
    """The reply for the model, of at most 50,000 characters."""
    data: Json
    """The same facts, for a program."""
    is_error: bool = False
    waiting_run: str | None = None
    """The id of the run, if it needs a person."""


def plain(data: Json) -> Reply:
    return Reply(as_json(data), data)


def refusal(error: WorkflowError) -> Reply:
    message = well_formed(_cut(error.message, MAX_TEXT_LENGTH - _ROOM_FOR_ADVICE))
    note = _note_on(message)
    text = "\n".join([f"{error.code}: {message}", *note.values()])
    return Reply(text, {"errorCode": error.code.value, "error": message} | note, is_error=True)


def still_going(facts: Json) -> Reply:
    advice = (
        "This call has waited as long as it may, and the run goes on. Do not start it again. "
        f'To wait more, call workflow_result with runId "{facts["runId"]}" and "wait": true.'
    )
    return Reply(f"{as_json(facts)}\n{advice}", facts | {"advice": advice})


def needs_a_person(facts: Json) -> Reply:
    advice = (
        "The run waits for a person, and you cannot answer for them. Tell the user its holdup and "
        "any questions. Once they have acted, call workflow_result with "
        f'runId "{facts["runId"]}" and "wait": true.'
    )
    text = f"{as_json(facts)}\n{advice}"
    return Reply(text, facts | {"advice": advice}, waiting_run=facts["runId"])


def still_starting() -> Reply:
    advice = (
        "The run is still starting, as its workspace or Redis is slow to answer. Do not start it "
        "again. Call workflow_status with no runId: it will list the run, or why it was refused."
    )
    return Reply(advice, {"status": "starting", "advice": advice})


def no_answer(run_id: str | None = None) -> Reply:
    message = "Redis has not answered in time; repeat this call once it is up"
    if run_id:
        message = (
            "Redis has not answered in time. Do not start the run again: call workflow_result "
            f'with runId "{run_id}" and "wait": true'
        )
    reply = refusal(WorkflowError(ErrorCode.STORE_UNAVAILABLE, message))
    return Reply(reply.text, reply.data | ({"runId": run_id} if run_id else {}), is_error=True)


def unfinished(facts: Json) -> Reply:
    advice = (
        "The run did not complete. To go on without paying again for its finished calls, call "
        f'workflow_resume with runId "{facts["runId"]}", and a fixed script if it was at fault.'
    )
    if facts["stopReason"] == "cancelled" or facts.get("errorCode") == ErrorCode.BUDGET_EXCEEDED:
        advice += " A cancel or a budget is meant to stop the spending, so ask the user first."
    return Reply(f"{as_json(facts)}\n{advice}", facts | {"advice": advice}, is_error=True)


def page(facts: Json, result: str, offset: int) -> Reply:
    """Returns the value of the JSON text `result` if it can all be sent, or else a page of it."""
    if offset >= len(result):
        raise invalid_argument(f"the result has {len(result):,} characters; lower the offset")
    head = f"{as_json(facts)}\nResult:\n"
    end = offset + MAX_TEXT_LENGTH - len(head) - _ROOM_FOR_ADVICE
    part = result[offset:end]
    if part == result and _is_portable(result):
        return Reply(head + result, facts | {"result": json.loads(result)})
    place = {"offset": offset, "totalChars": len(result)}
    if end >= len(result):
        return Reply(head + part, facts | {"result": part, "page": place})
    advice = (
        f"The result was cut at character {end:,} of {len(result):,}. For the rest, call "
        f'workflow_result with runId "{facts["runId"]}" and offset {end}.'
    )
    data = facts | {"result": part, "page": place | {"nextOffset": end}, "advice": advice}
    return Reply(f"{head}{part}\n[{advice}]", data)


def brief(facts: Json, report: RunReport | None = None) -> Json:
    """Shortens a run's facts, and adds the first few details from its report."""
    # JSON may take six characters for each of these.
    widths = {"name": 100, "error": 4_000}
    facts = facts | {key: _cut(facts[key], width) for key, width in widths.items() if key in facts}
    questions = facts.get("questions", [])[:_MAX_QUESTIONS]
    facts.pop("questions", None)
    if questions:
        facts["questions"] = [
            {"seq": each["seq"], "question": _cut(each["question"], 500)} for each in questions
        ]
    facts |= _details(report) if report else {}
    return facts | _note_on(facts.get("error", ""), *facts.get("failures", ()))


def as_json(value: object) -> str:
    # Half of a surrogate pair has no UTF-8, but this spells it as its JSON escape.
    text = json.dumps(value, ensure_ascii=False, separators=(",", ":"))
    return text.encode(errors="backslashreplace").decode()


def _details(report: RunReport) -> Json:
    lists = {
        "running": [
            f"#{call.seq} {call.label}" for call in report.calls if call.state == "running"
        ],
        "failures": [
            f"#{call.seq} {call.label[:80]}: {call.error}"
            for call in report.calls
            if call.outcome == "failed"
        ],
        "commands": [
            f"#{call.seq} {call.label[:80]}: {call.problem}"
            for call in report.calls
            if call.exit_code
        ],
        "dropped": report.dropped,
    }
    return {
        name: [_cut(line, _MAX_LINE_LENGTH) for line in lines[:_MAX_LISTED]]
        for name, lines in lists.items()
        if lines
    }


def _note_on(*errors: str) -> dict[str, str]:
    """Returns a note for the model if an error suggests a fix that only the user can make."""
    return {"note": _WHO_CAN_FIX} if any(map(_FIX_FOR_THE_USER.search, errors)) else {}


def _is_portable(text: str) -> bool:
    """Returns whether strict parsers accept the JSON.

    They refuse deep nesting and half surrogates.
    """
    try:
        from_json("[" * _ENVELOPE_LEVELS + text + "]" * _ENVELOPE_LEVELS)
    except ValueError:
        return False
    return True


def _cut(text: str, width: int) -> str:
    return text if len(text) <= width else f"{text[:width]}… (cut)"
