"""What a tool's function gave or raised, as its step stores it."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from taskhand._core import jsonio, values
from taskhand._core.files import media
from taskhand._core.jsonio import JsonObject
from taskhand._core.tenant_secrets import blank
from taskhand.errors import TaskhandError, ToolError
from taskhand_workers.base import exceptions, user_code
from taskhand_workers.base.disclosure import public_message

MAX_STORED_BYTES = 4 * 1024 * 1024

OUTCOME_UNKNOWN = "outcome_unknown"
"""A `ToolError` with this code says that the call may have taken effect."""


@dataclass(frozen=True, slots=True)
class Result:
    status: str
    output: Any = None
    error: JsonObject | None = None
    is_blanked: bool = False


async def of_call(
    function: Callable[..., Any], bound: JsonObject, timeout_seconds: float, *, to_raise: bool
) -> Result:
    """Raises `TimedOut`. With `to_raise`, an error is kept in a form that a workflow can have raised."""
    try:
        value = await user_code.call(function, bound, timeout_seconds=timeout_seconds)
        if not to_raise and isinstance(value, bytes) and media.recognised(value[:16]) in media.PICTURES:
            return Result("succeeded", value)  # its step saves it as a file
        output = blank(as_given := _storable(value))
        return Result("succeeded", _bounded(output), is_blanked=output != as_given)
    except user_code.TimedOut:
        raise
    except Exception as error:
        raised = {"raised": exceptions.record(error)} if to_raise else {}
        failure = user_code.describe(error, getattr(function, "__wrapped__", function))
        return Result("unknown" if _says_unknown(error) else "failed", None, failure | raised)


def whole(result: Result) -> Result:
    """For a program, which would take a result that was cut for the real one."""
    output = result.output
    if not isinstance(output, str) or len(output.encode()) <= MAX_STORED_BYTES:
        return result
    message = (
        f"The tool ran to its end, but its result is over {MAX_STORED_BYTES:,} bytes. Have it return less."
    )
    return Result("failed", None, {"code": "invalid_result", "message": message})


def _says_unknown(error: Exception) -> bool:
    from_child = isinstance(error.__cause__, TaskhandError)
    return isinstance(error, ToolError) and error.code == OUTCOME_UNKNOWN and not from_child


def _storable(value: Any) -> Any:
    try:
        return values.to_json(value)
    except Exception as error:
        # The model must not take this for a call that had no effect.
        message = f"The tool ran to its end, but its result cannot be stored as JSON: {public_message(error)}"
        raise ToolError(message, code="invalid_result") from error


def _bounded(output: Any) -> Any:
    encoded = jsonio.as_text(output).encode()
    if len(encoded) <= MAX_STORED_BYTES:
        return output
    half = MAX_STORED_BYTES // 2
    kept = b"\n[...]\n".join((encoded[:half], encoded[-half:])).decode(errors="ignore")
    return f"{kept}\n[... cut at the limit of {MAX_STORED_BYTES:,} bytes, from {len(encoded):,}]"
