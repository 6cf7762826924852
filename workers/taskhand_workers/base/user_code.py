"""Calling users' functions so that none can stall, or end, the worker."""

import asyncio
import contextvars
import inspect
import time
import traceback
from collections.abc import Callable
from functools import partial
from typing import Any

from taskhand._core import jsonio, values
from taskhand._core.jsonio import JsonObject
from taskhand._core.logs import scrub
from taskhand._core.tenant_secrets import blank
from taskhand.errors import TaskhandError
from taskhand_workers.base import threads
from taskhand_workers.base.disclosure import public_message
from taskhand_workers.base.interruptions import LeaseLost, Suspend

MAX_ERROR_CHARACTERS = 4000
MAX_TRACEBACK_CHARACTERS = 20_000

_CALLERS = ("taskhand.", "taskhand_workers.", "concurrent.futures.")

_abandoned: "set[asyncio.Future[Any]]" = set()


class TimedOut(Exception):
    pass


async def call(function: Callable[..., Any], arguments: dict[str, Any], *, timeout_seconds: float) -> Any:
    """Call an async function on the loop, or a sync one in a thread. Raises `TimedOut`, or what it raises."""
    # A task of its own, so that the time limit holds even if the function swallows its cancellation.
    variables, delay, began = contextvars.copy_context(), threads.Delay(), time.monotonic()
    variables.run(threads.delay.set, delay)
    running = asyncio.create_task(run(function, arguments), context=variables)
    try:
        while not running.done():
            left = timeout_seconds + delay.seconds - (time.monotonic() - began)
            if left <= 0 and not delay.is_waiting:
                break
            await asyncio.wait((running,), timeout=min(timeout_seconds if delay.is_waiting else left, 3600))
    finally:
        if timed_out := running.cancel():
            _abandoned.add(running)
            running.add_done_callback(_forget)
    if timed_out:
        raise TimedOut(f"It did not return within {timeout_seconds:g} s.")
    if running.cancelled():
        raise RuntimeError("The function raised CancelledError.")
    return running.result()


def _forget(running: "asyncio.Future[Any]") -> None:
    _abandoned.discard(running)
    if not running.cancelled():
        running.exception()  # or asyncio would log it, and its text may quote a secret


async def run(function: Callable[..., Any], arguments: dict[str, Any]) -> Any:
    """`call`, with no time limit."""
    try:
        if inspect.iscoroutinefunction(function):
            return await function(**arguments)
        value = await threads.run(function, partial(_in_thread, function, arguments))
        return await value if inspect.isawaitable(value) else value
    except (Exception, asyncio.CancelledError, GeneratorExit, LeaseLost, Suspend):
        raise
    except BaseException as error:  # such as SystemExit, which would end the worker
        if (interruption := _interruption_in(error)) is not None:
            raise interruption from None
        raise RuntimeError(f"The function raised {public_message(error, function)}") from error


def _interruption_in(error: BaseException) -> BaseException | None:
    """A `TaskGroup` in the function wraps what stops the run."""
    if isinstance(error, BaseExceptionGroup):
        return next(filter(None, map(_interruption_in, error.exceptions)), None)
    return error if isinstance(error, LeaseLost | Suspend) else None


def _in_thread(function: Callable[..., Any], arguments: dict[str, Any]) -> Any:
    try:
        return function(**arguments)
    except (SystemExit, KeyboardInterrupt, StopIteration) as error:  # no future can carry these
        raise RuntimeError(f"The function raised {public_message(error, function)}") from error


def describe(error: BaseException, function: Callable[..., Any] | None = None) -> JsonObject:
    """What `function` raised, as a step's error. Only the operator reads the traceback, which has it all."""
    return {
        "code": error.code if isinstance(error, TaskhandError) else "tool_error",
        "message": storable(public_message(error, function))[:MAX_ERROR_CHARACTERS],
        "traceback": storable(_format(error))[-MAX_TRACEBACK_CHARACTERS:],
    }


def _format(error: BaseException) -> str:
    """The traceback, less the frames through which the worker called the user's function."""
    start = frames = error.__traceback__
    while frames is not None and frames.tb_frame.f_globals.get("__name__", "").startswith(_CALLERS):
        frames = frames.tb_next
    return "".join(traceback.format_exception(type(error), error, frames or start))


def to_json(value: Any) -> Any:
    return blank(values.to_json(value))


def storable(text: str) -> str:
    return jsonio.clean_text(scrub(text))
