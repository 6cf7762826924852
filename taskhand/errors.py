"""Every error that taskhand raises. A `code` is the same in HTTP, in events and in the client."""

from typing import Any


class TaskhandError(Exception):
    """The root of all errors. `details` become extra members of the HTTP problem document."""

    code = "internal_error"
    status = 500

    def __init__(self, message: str, *, code: str | None = None, **details: Any) -> None:
        super().__init__(message)
        self.message = message
        self.details = details
        if code is not None:
            self.code = code


class ConfigError(TaskhandError):
    """A setting or a definition is wrong."""

    code = "invalid_config"


class BadRequestError(TaskhandError):
    code = "bad_request"
    status = 400


class UnauthorizedError(TaskhandError):
    code = "unauthorized"
    status = 401


class ForbiddenError(TaskhandError):
    code = "forbidden"
    status = 403


class NotFoundError(TaskhandError):
    code = "not_found"
    status = 404


class ConflictError(TaskhandError):
    code = "conflict"
    status = 409


class TooLargeError(TaskhandError):
    code = "too_large"
    status = 413


class InvalidInputError(TaskhandError):
    code = "invalid_input"
    status = 422


class OverloadedError(TaskhandError):
    code = "backlog_full"
    status = 429


class UnavailableError(TaskhandError):
    """A server cannot be reached just now; the same call may work later."""

    code = "unavailable"
    status = 503


class ToolError(TaskhandError):
    """Raise this in a tool to give the model a message with no exception name before it."""

    code = "tool_error"


class JobFailedError(TaskhandError):
    """A job ended without a result. `code` is the job's error code; `details["job"]` is the job, if known."""

    code = "job_failed"
