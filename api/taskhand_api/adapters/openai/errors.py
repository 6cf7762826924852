"""Errors in OpenAI's shape, so that its SDK raises its typed ones."""

from taskhand._core.jsonio import JsonObject
from taskhand._store.db import scope
from taskhand._store.db.tables.jobs import JobRow
from taskhand.errors import InvalidInputError, TaskhandError
from taskhand_api.http import problems
from taskhand_api.http.responses import Json

_TYPES = {401: "authentication_error", 403: "permission_error", 429: "rate_limit_error"}
_CODES = {"unknown_agent": "model_not_found"}
_CALLERS_FAULTS = ("invalid_input", "context_overflow", "content_filter")


def error_document(error: TaskhandError) -> JsonObject:
    kind = _TYPES.get(error.status, "invalid_request_error" if error.status < 500 else "server_error")
    message, code = problems.detail(error), _CODES.get(error.code, error.code)
    return {"error": {"message": message, "type": kind, "param": error.details.get("param"), "code": code}}


def error_response(error: TaskhandError) -> Json:
    # The SDK repeats a POST by itself, and a job that has been answered is not joined again.
    if error.status in (429, 503) and "job_id" not in error.details:
        headers = {"Retry-After": str(problems.RETRY_AFTER_SECONDS)}
    else:
        headers = {"x-should-retry": "false"}
    return Json(error_document(error), 400 if error.status == 422 else error.status, headers)


def job_failure(job: JobRow) -> TaskhandError:
    kind = InvalidInputError if job.error_code in _CALLERS_FAULTS else TaskhandError
    why = scope.told(job.error_message, job.error_code)
    return kind(f"{why} (job {job.id})", code=job.error_code, job_id=job.id)


def server_stopping(job: JobRow) -> TaskhandError:
    message = f"The API is stopping, but the job goes on. Read it at /v1/jobs/{job.id}."
    return TaskhandError(message, code="server_stopping", job_id=job.id)
