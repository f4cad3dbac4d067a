"""JSON replies, and the one shape of a refusal."""

import json
from http import HTTPStatus

from fastapi import FastAPI, Request
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse
from starlette.exceptions import HTTPException

from workflow_engine.client.run_defaults import NotGrantedError
from workflow_engine.core.errors import ErrorCode, WorkflowError
from workflow_engine.core.models import JsonModel

_STATUS_OF_CODE = {
    ErrorCode.RUN_NOT_FOUND: HTTPStatus.NOT_FOUND,
    ErrorCode.RESOURCE_LIMIT: HTTPStatus.REQUEST_ENTITY_TOO_LARGE,
    ErrorCode.STORE_UNAVAILABLE: HTTPStatus.SERVICE_UNAVAILABLE,
}


class RefusalBody(JsonModel):
    error_code: ErrorCode
    error: str


class JsonReply(JSONResponse):
    def render(self, content: object) -> bytes:
        # Escaped to ASCII, since a value may hold half a surrogate pair, which has no UTF-8.
        return json.dumps(content, separators=(",", ":")).encode()


def http_refusal(error: HTTPException) -> JsonReply:
    is_too_large = error.status_code == HTTPStatus.REQUEST_ENTITY_TOO_LARGE
    code = ErrorCode.RESOURCE_LIMIT if is_too_large else ErrorCode.INVALID_ARGUMENT
    return JsonReply({"errorCode": code, "error": error.detail}, error.status_code, error.headers)


def word_refusals(app: FastAPI) -> None:
    @app.exception_handler(WorkflowError)
    async def by_the_engine(_: Request, error: WorkflowError) -> JsonReply:
        status = _STATUS_OF_CODE.get(error.code, HTTPStatus.BAD_REQUEST)
        status = HTTPStatus.FORBIDDEN if isinstance(error, NotGrantedError) else status
        return JsonReply({"errorCode": error.code, "error": error.message}, status)

    @app.exception_handler(HTTPException)
    async def by_a_route(_: Request, error: HTTPException) -> JsonReply:
        return http_refusal(error)

    @app.exception_handler(RequestValidationError)
    async def by_a_schema(_: Request, error: RequestValidationError) -> JsonReply:
        found = (f"{'.'.join(map(str, item['loc']))}: {item['msg']}" for item in error.errors())
        message = f"invalid request: {'; '.join(found)}"
        return http_refusal(HTTPException(HTTPStatus.BAD_REQUEST, message))
