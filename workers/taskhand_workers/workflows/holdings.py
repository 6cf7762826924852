"""What a step's object or closure holds beyond its identity: private and nested values.

They cannot be part of its key, since a counter or a connection may differ in each run. But if one call
holds just what another was recorded with, the two have changed places. Nor may a retry take the result of
a call that the failure led to for one that holds something else.
"""

import inspect
from abc import ABC
from collections.abc import Callable, Iterable
from functools import partial
from itertools import islice
from operator import methodcaller
from typing import Any, Generic, Protocol

from pydantic import BaseModel

from taskhand._core import jsonio, values
from taskhand._core.tenant_secrets import Secrets
from taskhand_workers.base.disclosure import is_users_class
from taskhand_workers.workflows.identity import FIXED, lasting_names, unbound, variables_of

_BARE_BASES = (object, ABC, Generic, Protocol, BaseModel)
_MAX_DEPTH = 5
_MAX_PARTS = 32
_MAX_OBJECTS = 200


class Holdings:
    """An object counts as this run first saw it, since a step may change it and a replay would not."""

    def __init__(self, secrets: Secrets) -> None:
        self._secrets = secrets
        self._seen: dict[int, tuple[Any, str]] = {}

    def of(self, function: Any, workflow: Callable[..., Any]) -> str | None:
        """A fingerprint, unless it is a plain function."""
        limit = len(self._seen) + _MAX_OBJECTS

        def describe(value: Any, depth: int) -> Any:
            if isinstance(value, FIXED):
                return self._secrets.blank(values.to_json(value))  # a short one could be guessed from a hash
            if id(value) in lasting:  # other jobs may change it
                return lasting[id(value)]
            if id(value) not in self._seen:
                if depth > _MAX_DEPTH or len(self._seen) >= limit:
                    return None
                self._seen[id(value)] = value, ""  # which keeps its id from being reused, and ends a cycle
                self._seen[id(value)] = value, summary(_parts(value, workflow), depth + 1)
            return self._seen[id(value)][1]

        def summary(parts: Iterable[tuple[Any, Any]], depth: int) -> str:
            described = ([describe(one, depth) for one in part] for part in islice(parts, _MAX_PARTS))
            return jsonio.fingerprint(sorted(map(jsonio.dumps, described)))

        parts = [(name, value) for name, value in _parts(function, workflow) if not isinstance(value, FIXED)]
        if not (inspect.isroutine(function) or inspect.isclass(function)):
            parts = [(None, function)]
        if not parts:
            return None
        lasting = lasting_names(unbound(function)[0], workflow)
        return summary(parts, 0)


def _parts(value: Any, workflow: Callable[..., Any]) -> Iterable[tuple[Any, Any]]:
    """None of a library's object, whose insides would hide a likeness."""
    if isinstance(value, dict):
        return list(islice(value.items(), _MAX_PARTS))
    if isinstance(value, list | tuple):
        return enumerate(value)
    if isinstance(value, set | frozenset):
        return [(None, item) for item in islice(value, _MAX_PARTS)]
    if inspect.ismethod(value):
        return [(None, value.__self__)]
    if isinstance(value, partial):
        return [(None, value.func), *enumerate(value.args), *value.keywords.items()]
    if isinstance(value, methodcaller):  # which shows its arguments in no other way
        return [(None, repr(value))]
    if inspect.isfunction(value):
        return variables_of(inspect.unwrap(value))
    kinds = [kind for kind in type(value).__mro__ if kind not in _BARE_BASES]
    if not all(is_users_class(kind, workflow) for kind in kinds):
        return ()
    slots = [name for kind in kinds for name, one in vars(kind).items() if inspect.ismemberdescriptor(one)]
    return [*getattr(value, "__dict__", {}).items(), *((name, getattr(value, name, None)) for name in slots)]
