"""Which function a step calls. Its name alone would not tell two objects' methods, or two closures, apart.

Only a hash of this is stored, in the step's key, since what a function holds may be secret.
"""

import dataclasses
import inspect
from abc import ABC
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from datetime import date, time, timedelta
from decimal import Decimal
from enum import Enum
from pathlib import PurePath
from types import ModuleType
from typing import Any, Generic, Protocol
from uuid import UUID

from pydantic import BaseModel

from taskhand._context import Context
from taskhand._core import jsonio, values
from taskhand_workers.base.disclosure import is_users_class

_FIXED = (str, bytes, int, float, type(None), date, time, timedelta, Decimal, UUID, Enum, PurePath)
_DATA = (*_FIXED, list, tuple, dict, set, frozenset, BaseModel)
_BARE_BASES = (object, ABC, Generic, Protocol, BaseModel)
_MAX_DEPTH = 8


class FirstSights:
    """What each object held when a step of this run was first given it. A step may change it afterwards,
    say by opening a connection, and a replay would not."""

    def __init__(self, blank: Callable[[Any], Any]) -> None:
        self.blank = blank
        """So that a secret which has changed since is no divergence."""
        self._seen: dict[int, tuple[Any, str]] = {}

    def of(self, value: Any, home: Callable[..., Any], lasting: Mapping[int, str], depth: int = 0) -> Any:
        if isinstance(value, _FIXED):
            return self.blank(values.to_json(value))
        if id(value) in lasting or isinstance(value, type):
            return lasting.get(id(value)) or value.__name__
        if id(value) not in self._seen:
            self._seen[id(value)] = value, ""  # which keeps its id from being reused, and ends a cycle
            parts = _parts(value, home) if depth < _MAX_DEPTH else ()
            held = [jsonio.dumps([self.of(one, home, lasting, depth + 1) for one in part]) for part in parts]
            self._seen[id(value)] = value, jsonio.fingerprint([type(value).__name__, sorted(held)])
        return self._seen[id(value)][1]


def _parts(value: Any, home: Callable[..., Any]) -> list[tuple[Any, Any]]:
    """None of a library's object, whose insides may hold a process id or the time."""
    if isinstance(value, dict):
        return list(value.items())
    if isinstance(value, list | tuple):
        return list(enumerate(value))
    if isinstance(value, set | frozenset):
        return [(None, item) for item in value]
    if inspect.ismethod(value):
        return [(value.__name__, value.__self__)]
    if inspect.isfunction(value):
        return [(None, value.__name__), *_variables(value)]
    kinds = [kind for kind in type(value).__mro__ if kind not in _BARE_BASES]
    if not all(is_users_class(kind, home) for kind in kinds):
        return []
    slots = [name for kind in kinds for name, one in vars(kind).items() if inspect.ismemberdescriptor(one)]
    return [*getattr(value, "__dict__", {}).items(), *((name, getattr(value, name, None)) for name in slots)]


def of(function: Any, workflow: Callable[..., Any], sights: FirstSights) -> list[Any]:
    """What the workflow's module made at its loading goes by its name, since its content may change."""
    inner = inspect.unwrap(getattr(function, "__func__", function))
    owner = getattr(function, "__self__", None) if inspect.isroutine(function) else function
    if isinstance(owner, ModuleType):
        owner = None
    module = (getattr(inner, "__module__", None) or "").rpartition(".")[2]
    found: list[Any] = [
        "" if module.startswith("_") else module,  # a private name may differ between workers
        getattr(inner, "__qualname__", "").rpartition("<locals>.")[2],
    ]
    held = dict(_variables(inner))
    if owner is None and not held:
        return found
    home = inspect.unwrap(workflow)
    lasting = {id(value): name for name, value in (*home.__globals__.items(), *_variables(home))}
    lasting |= {
        id(value): name
        for name, value in getattr(inner, "__globals__", {}).items()
        if id(value) not in lasting
    }

    def describe(value: Any, *, is_lasting: bool = False) -> Any:
        if isinstance(value, _FIXED):
            return sights.blank(values.to_json(value))
        if isinstance(value, type):
            return value.__name__
        if is_lasting or id(value) in lasting:
            return lasting.get(id(value))
        if isinstance(value, _DATA) or dataclasses.is_dataclass(value):
            with suppress(ValueError):
                return sights.blank(values.to_json(value, strict=True))
        public = ((name, item) for name, item in getattr(value, "__dict__", {}).items() if name[0] != "_")
        return [
            type(value).__name__,
            {name: describe(item) for name, item in public if isinstance(item, _FIXED)},
            sights.of(value, home, lasting),
        ]

    is_lasting = id(function) in lasting
    variables = {
        name: describe(value, is_lasting=is_lasting)
        for name, value in held.items()
        if not isinstance(value, Context)
    }
    return [*found, describe(owner), variables]


def _variables(function: Any) -> Iterator[tuple[str, Any]]:
    """Those that it takes from the functions around it: as a closure, or as the defaults of a nested one."""
    if not inspect.isfunction(function) or "<locals>" not in function.__qualname__:
        return
    for name, cell in zip(function.__code__.co_freevars, function.__closure__ or (), strict=True):
        with suppress(ValueError):  # it is not set yet
            yield name, cell.cell_contents
    yield from ((f"default:{number}", value) for number, value in enumerate(function.__defaults__ or ()))
    yield from (function.__kwdefaults__ or {}).items()
