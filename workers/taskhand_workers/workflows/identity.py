"""Which function a step calls. Its name alone would not tell two objects' methods, or two closures, apart.

Only a hash of this is stored, in the step's key, since what a function holds may be secret.
"""

import dataclasses
import inspect
from collections.abc import Callable, Iterator
from contextlib import suppress
from datetime import date, time, timedelta
from decimal import Decimal
from enum import Enum
from functools import cached_property, partial
from pathlib import PurePath
from types import ModuleType
from typing import Any
from uuid import UUID

from pydantic import BaseModel

from taskhand._context import Context
from taskhand._core import values
from taskhand._core.tenant_secrets import Secrets

FIXED = (str, bytes, int, float, type(None), date, time, timedelta, Decimal, UUID, Enum, PurePath)
_DATA = (*FIXED, list, tuple, dict, set, frozenset, BaseModel)


def of(function: Any, workflow: Callable[..., Any], secrets: Secrets) -> list[Any]:
    """What the workflow's module made at its loading goes by its name, since its content may change."""
    inner, owner = unbound(function)
    module = (getattr(inner, "__module__", None) or "").rpartition(".")[2]
    found: list[Any] = [
        "" if module.startswith("_") else module,  # a private name may differ between workers
        getattr(inner, "__qualname__", "").rpartition("<locals>.")[2],
    ]
    held = dict(variables_of(function if isinstance(function, partial) else inner))
    if owner is None and not held:
        return found
    lasting = lasting_names(inner, workflow)

    def describe(value: Any, *, is_lasting: bool = False) -> Any:
        if isinstance(value, FIXED):
            return secrets.blank(values.to_json(value))
        if isinstance(value, type):
            return value.__name__
        if is_lasting or id(value) in lasting:
            return lasting.get(id(value))
        if _is_data(value) and not values.holds_iterator(value):
            with suppress(ValueError):
                return secrets.blank(values.to_json(value, strict=True))
        # Not `None`, which may be a connection that is yet to be opened.
        public = ((name, item) for name, item in public_attributes(value).items() if item is not None)
        return [
            type(value).__name__,
            {name: describe(item) for name, item in public if isinstance(item, FIXED)},
        ]

    is_lasting = id(function) in lasting
    variables = {
        name: describe(value, is_lasting=is_lasting)
        for name, value in held.items()
        if not isinstance(value, Context)
    }
    return [*found, describe(owner), variables]


def _is_data(value: Any) -> bool:
    if dataclasses.is_dataclass(value):
        return all(field.name[0] != "_" for field in dataclasses.fields(value))
    return isinstance(value, _DATA)


def public_attributes(value: Any) -> dict[str, Any]:
    return {
        name: item
        for name, item in list(getattr(value, "__dict__", {}).items())
        if name[0] != "_" and not isinstance(getattr(type(value), name, None), cached_property)
    }


def unbound(function: Any) -> tuple[Any, Any]:
    """The plain function, and its `self` if it has one."""
    function = function.func if isinstance(function, partial) else function
    owner = getattr(function, "__self__", None) if inspect.isroutine(function) else function
    inner = inspect.unwrap(getattr(function, "__func__", function))
    return inner, None if isinstance(owner, ModuleType) else owner


def lasting_names(function: Any, workflow: Callable[..., Any]) -> dict[int, str]:
    """By id, what outlives a run of the workflow."""
    home = inspect.unwrap(workflow)
    lasting = {id(value): name for name, value in (*home.__globals__.items(), *variables_of(home))}
    return lasting | {
        id(value): name
        for name, value in getattr(function, "__globals__", {}).items()
        if id(value) not in lasting
    }


def variables_of(function: Any) -> Iterator[tuple[str, Any]]:
    """Those that it takes from the functions around it: as a closure, or as the defaults of a nested one."""
    if isinstance(function, partial):
        yield from ((f"argument:{number}", value) for number, value in enumerate(function.args))
        yield from (*function.keywords.items(), *variables_of(unbound(function)[0]))
    if not inspect.isfunction(function) or "<locals>" not in function.__qualname__:
        return
    for name, cell in zip(function.__code__.co_freevars, function.__closure__ or (), strict=True):
        with suppress(ValueError):  # it is not set yet
            yield name, cell.cell_contents
    yield from ((f"default:{number}", value) for number, value in enumerate(function.__defaults__ or ()))
    yield from (function.__kwdefaults__ or {}).items()
