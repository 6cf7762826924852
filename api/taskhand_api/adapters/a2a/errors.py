"""Our errors as the protocol's. Those that it leaves to HTTP, such as a key's or a quota's, stay there."""

import logging
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from a2a.utils import errors as a2a
from pydantic import ValidationError
from starlette.exceptions import HTTPException

from taskhand._core import validation
from taskhand.errors import TaskhandError
from taskhand_api.http import problems

_BY_STATUS: dict[int, type[a2a.A2AError]] = {
    **dict.fromkeys((400, 413, 422), a2a.InvalidParamsError),
    409: a2a.UnsupportedOperationError,
}
_BY_CODE: dict[str, type[a2a.A2AError]] = {
    "unknown_job": a2a.TaskNotFoundError,
    "unknown_task": a2a.TaskNotFoundError,
    "unknown_file": a2a.InvalidParamsError,
}

log = logging.getLogger(__name__)


class Refusal(HTTPException):
    """The one kind of exception that the library's transport lets through."""

    def __init__(self, error: TaskhandError) -> None:
        super().__init__(error.status, problems.detail(error))
        self.error = error


@asynccontextmanager
async def translated() -> AsyncIterator[None]:
    try:
        yield
    except a2a.A2AError:
        raise
    except ValidationError as error:
        raise a2a.InvalidParamsError(validation.describe(error)) from None
    except TaskhandError as error:
        if kind := _BY_CODE.get(error.code) or _BY_STATUS.get(error.status):
            raise kind(problems.detail(error), {"code": error.code}) from None
        raise Refusal(error) from None
    except Exception:  # the library would send its text to the client
        log.exception("A request failed unexpectedly.")
        raise a2a.InternalError(problems.unexpected().message) from None
