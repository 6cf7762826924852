"""The regular expressions in JSON Schemas, matched in bounded time whoever wrote the pattern or the text."""

import re
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import lru_cache, partial
from typing import Any

from pydantic_core import SchemaError, SchemaValidator, core_schema

MAX_BACKTRACKING_SECONDS = 1.0
"""Of CPU, for all the strings of one value together."""
MAX_UNROLLED_LENGTH = 2000

_TOKEN = re.compile(r"\\.|\[\^?\]?(?:\\.|[^\]\\])*\]|\{(\d+)[,\d]*\}|.", re.DOTALL)
# Comments, verbose mode and POSIX classes: JSON Schema has none of them, and they would mislead `_TOKEN`.
_FOREIGN_SYNTAX = re.compile(r"\(\?(?:#|[\w-]*[xV][\w-]*[:)])|\[:[^\]]*\w:\]")

_spent_seconds: ContextVar[float] = ContextVar("spent_seconds", default=0.0)


@contextmanager
def time_limit() -> Iterator[None]:
    """The matches inside share one limit. Past it, they raise `TimeoutError` with the pattern."""
    token = _spent_seconds.set(0.0)
    try:
        yield
    finally:
        _spent_seconds.reset(token)


@lru_cache(maxsize=1024)
def matcher(pattern: str) -> Callable[[str], object]:
    """Says whether a text has a match; call it under `time_limit`. Raises `ValueError` for a bad pattern."""
    try:
        # Pydantic's engine agrees with the user's classes, and never backtracks.
        return SchemaValidator(core_schema.str_schema(pattern=pattern)).isinstance_python
    except SchemaError:  # it has no look-around or back-references
        return partial(_search, _backtracking(pattern))


def _backtracking(pattern: str) -> Any:
    import regex

    if len(pattern) > MAX_UNROLLED_LENGTH or _unrolled_length(pattern) > MAX_UNROLLED_LENGTH:
        raise ValueError(
            f"with its repeats written out, it is longer than {MAX_UNROLLED_LENGTH:,} characters"
        )
    if _FOREIGN_SYNTAX.search(pattern):
        raise ValueError("comments, verbose mode and POSIX classes do not work beside look-around")
    try:
        return regex.compile(pattern)
    except (regex.error, OverflowError) as error:
        raise ValueError(str(error)) from None


def _unrolled_length(pattern: str) -> int:
    """Compiling copies an item for each time that it must repeat, and has no time limit."""
    groups = [[0]]
    for token in _TOKEN.finditer(pattern):
        if token[0] == "(":
            groups.append([0])
        elif token[0] == ")" and len(groups) > 1:
            inner = sum(groups.pop())
            groups[-1].append(inner + 1)
        elif token[0] == "+" or token[1]:
            groups[-1][-1] *= int(token[1] or 1) + 1
        else:
            groups[-1].append(1)
    return sum(map(sum, groups))


def _search(compiled: Any, text: str) -> object:
    started = time.thread_time()
    try:
        # The time-out counts the whole process's CPU, so no other thread may run meanwhile.
        left = max(0, MAX_BACKTRACKING_SECONDS - _spent_seconds.get())
        return compiled.search(text, timeout=left, concurrent=False)
    except TimeoutError:
        raise TimeoutError(compiled.pattern) from None
    finally:
        _spent_seconds.set(_spent_seconds.get() + time.thread_time() - started)
