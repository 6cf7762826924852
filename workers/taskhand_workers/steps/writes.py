"""A tool's events and changes of state. Each takes effect once, though the tool may run again.

A write is the recorded one that says the same. Failing that, it is taken for one of the same form, since it
may hold the time; but if that one's twin comes after all, it was a new write, and is made then.
"""

import dataclasses
from collections.abc import Awaitable, Callable
from itertools import count
from types import CellType, FunctionType
from typing import Any

from pydantic import BaseModel

from taskhand._core import jsonio
from taskhand_workers.run.journal import Journal

_VALUES = (str, bytes, int, float, list, tuple, dict, BaseModel)


@dataclasses.dataclass(frozen=True, slots=True)
class Write:
    mark: list[str]
    """Its form, and what it says. The journal's note holds this."""
    make: Callable[[str, list[str]], Awaitable[object]]


class Writes:
    def __init__(self, journal: Journal, prefix: str) -> None:
        self._journal, self._keys = journal, (f"{prefix}:{number}" for number in count())
        is_rerun = journal.tries(prefix.rpartition("/")[0]) > 1
        self._marks = (
            {key: step.output for key, step in journal.steps.items() if key.startswith(f"{prefix}:")}
            if is_rerun
            else {}
        )
        self._taken_for: dict[str, Write] = {}

    async def make(self, write: Write) -> None:
        while twin := next((key for key, mark in self._marks.items() if mark == write.mark), None):
            del self._marks[twin]
            if twin not in self._taken_for:
                return
            write = self._taken_for.pop(twin)
        for key, mark in self._marks.items():
            is_alike = mark is None or mark[0] == write.mark[0]  # format 1 has no marks
            if is_alike and key not in self._taken_for:
                self._taken_for[key] = write
                return
        await write.make(next(key for key in self._keys if key not in self._journal.steps), write.mark)


def mark(form: Any, content: Any) -> list[str]:
    return [jsonio.fingerprint(part)[:12] for part in (form, content)]


def of_change(change: Any, fields: dict[str, Any]) -> tuple[Any, list[str]]:
    """A copy of a change of state that can be made later, and its mark."""
    later, name, held = _frozen(change)
    return later, mark([name, list(fields)], [held, repr(fields)])


def _frozen(change: Any) -> tuple[Any, str, list[str]]:
    """A copy that no longer follows its caller's variables, with its name and the values that it holds."""
    if not isinstance(change, FunctionType):
        return change, type(change).__name__, []
    try:
        held = [cell.cell_contents for cell in change.__closure__ or ()]
    except ValueError:  # a variable that is not set yet
        return change, change.__qualname__, []
    kept = FunctionType(
        change.__code__, change.__globals__, None, change.__defaults__, tuple(map(CellType, held))
    )
    kept.__kwdefaults__ = change.__kwdefaults__
    values = [repr(value) for value in (*held, *(change.__defaults__ or ())) if isinstance(value, _VALUES)]
    return kept, change.__qualname__, values
