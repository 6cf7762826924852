"""Errors as RFC 9457 problem details, each with a stable `code`."""

from collections.abc import Mapping
from http import HTTPStatus
from typing import Any

from fastapi import FastAPI, Request
from fastapi.exceptions import RequestValidationError, WebSocketRequestValidationError
from starlette.exceptions import HTTPException

from taskhand._core import jsonio
from taskhand._core.jsonio import JsonObject
from taskhand._core.logs import scrub
from taskhand.errors import InvalidInputError, TaskhandError
from taskhand_api.http.responses import Json

MEDIA_TYPE = "application/problem+json"
RETRY_AFTER_SECONDS = 1

_SCHEMA = {"$ref": "#/components/schemas/ProblemDetails"}
DOCUMENTED: dict[int | str, dict[str, Any]] = {
    status: {"description": text, "content": {MEDIA_TYPE: {"schema": _SCHEMA}}}
    for status, text in (("4XX", "The request is refused."), ("503", "Try again after `Retry-After`."))
}


def problem(error: TaskhandError, headers: Mapping[str, str] | None = None) -> Json:
    headers = dict(headers or {})
    if error.status in (429, 503):
        headers.setdefault("Retry-After", str(RETRY_AFTER_SECONDS))
    if error.status == 401:
        headers["WWW-Authenticate"] = "Bearer"
    return Json(document(error), error.status, headers, MEDIA_TYPE)


def document(error: TaskhandError) -> JsonObject:
    return error.details | {
        "type": "about:blank",
        "title": HTTPStatus(error.status).phrase,
        "status": error.status,
        "detail": detail(error),
        "code": error.code,
    }


def detail(error: TaskhandError) -> str:
    """Its message, fit to send by any protocol."""
    return jsonio.clean_text(scrub(error.message))


def invalid_request(error: RequestValidationError) -> InvalidInputError:
    faults = [
        {
            "field": ".".join(str(part)[:100] for part in fault["loc"][1:]) or fault["loc"][0],
            "message": fault["msg"],
        }
        for fault in error.errors()[:10]
    ]
    message = "; ".join(f"{fault['field']}: {fault['message']}" for fault in faults)
    return InvalidInputError(message, code="invalid_request", errors=faults)


def unexpected() -> TaskhandError:
    return TaskhandError("The request failed unexpectedly. The API's log has the cause.")


def install(app: FastAPI) -> None:
    @app.exception_handler(TaskhandError)
    async def known(_: Request, error: TaskhandError) -> Json:
        return problem(error)

    @app.exception_handler(RequestValidationError)
    @app.exception_handler(WebSocketRequestValidationError)
    async def invalid(_: Request, error: RequestValidationError) -> Json:
        return problem(invalid_request(error))

    @app.exception_handler(HTTPException)
    async def refused(_: Request, error: HTTPException) -> Json:
        translated = TaskhandError(error.detail, code=HTTPStatus(error.status_code).name.lower())
        translated.status = error.status_code
        return problem(translated, error.headers)

    @app.exception_handler(Exception)
    async def failed(_: Request, error: Exception) -> Json:  # the server logs the traceback
        return problem(unexpected())
