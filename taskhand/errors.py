"""Every error that taskhand raises. A `code` is the same in HTTP, in events and in the client."""

from typing import Any


class TaskhandError(Exception):
    """The root of all errors. `status` is its HTTP status, and `details` the problem's extra members."""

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
    """The request could not be read."""

    code = "bad_request"
    status = 400


class UnauthorizedError(TaskhandError):
    """The key or token is missing, unknown, revoked or expired."""

    code = "unauthorized"
    status = 401


class PaymentRequiredError(TaskhandError):
    """The tenant's monthly budget is spent."""

    code = "tenant_budget_exceeded"
    status = 402


class ForbiddenError(TaskhandError):
    """The key or token may not do this."""

    code = "forbidden"
    status = 403


class NotFoundError(TaskhandError):
    """There is no such agent, job, conversation or other thing."""

    code = "not_found"
    status = 404


class ConflictError(TaskhandError):
    """It cannot be done in the present state, as with steering a job that has ended."""

    code = "conflict"
    status = 409


class TooLargeError(TaskhandError):
    """A request, a file or a value is past its limit."""

    code = "too_large"
    status = 413


class InvalidInputError(TaskhandError):
    """An input or an option is wrong. The message names which."""

    code = "invalid_input"
    status = 422


class OverloadedError(TaskhandError):
    """Too much is waiting already; the same call may work later."""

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
