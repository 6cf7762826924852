"""What a step shares with the workflow's body. A replay does not run the step, and so loses its changes."""

import inspect
from collections import deque
from collections.abc import Callable, Iterator
from functools import lru_cache
from types import CodeType, SimpleNamespace
from typing import Any

from pydantic import BaseModel

from taskhand_workers.base.disclosure import is_users_class
from taskhand_workers.workflows import identity

_MAX_DEPTH = 5
_COLLECTIONS = (list, tuple, set, frozenset, deque)


class Shared:
    """Its closure and its object, as they are when the step is asked for."""

    def __init__(self, function: Any, workflow: Callable[..., Any]) -> None:
        self._inner, self._owner = identity.unbound(function)
        self._workflow, self._lasting = inspect.unwrap(workflow), set[int]()
        if any(self._variables()):
            self._lasting = set(identity.lasting_names(self._inner, workflow))
        self._at_first = self._now() if self._lasting and id(function) not in self._lasting else {}

    def changed(self) -> list[str]:
        now = self._now() if self._at_first else {}
        return [name for name, content in self._at_first.items() if now.get(name) != content]

    def unchanged(self) -> set[str]:
        return self._at_first.keys() - self.changed()

    def _variables(self) -> Iterator[tuple[str, Any]]:
        if self._owner is not None:
            yield "self", self._owner
        yield from identity.variables_of(self._inner)

    def _now(self) -> dict[str, list[Any]]:
        outer = dict(identity.variables_of(self._workflow))  # by name, as a number has no lasting id
        found: dict[str, Any] = {}
        for name, value in self._variables():
            if name in outer or (id(value) in self._lasting and not isinstance(value, identity.FIXED)):
                continue
            attributes = self._attributes(value)
            found |= {f"{name}.{one}": item for one, item in attributes.items()} or {name: value}
        return {name: list(self._content(value)) for name, value in found.items()}

    def _content(self, value: Any) -> Iterator[Any]:
        """Flat, to be compared. A library's object, such as a connection, counts as `None`."""
        seen, waiting = set[int](), deque([(value, 0)])
        while waiting:
            value, depth = waiting.popleft()
            if isinstance(value, identity.FIXED):
                yield value
            elif depth > _MAX_DEPTH or id(value) in seen or id(value) in self._lasting:
                yield None
            else:
                seen.add(id(value))
                parts = self._parts(value)
                yield len(parts) or None
                waiting += [(part, depth + 1) for part in parts]

    def _parts(self, value: Any) -> list[Any]:
        if isinstance(value, _COLLECTIONS):
            return list(value)
        if inspect.isfunction(value) and value.__module__ == self._inner.__module__:
            value = dict(identity.variables_of(value))
        pairs = list((value if isinstance(value, dict) else self._attributes(value)).items())
        return [part for pair in pairs for part in pair]

    def _attributes(self, value: Any) -> dict[str, Any]:
        """The public ones. An object from elsewhere may serve many jobs, and keep a cache in a collection."""
        kind, named = type(value), _names_in(getattr(self._workflow, "__code__", None))
        if isinstance(value, (*identity.FIXED, *_COLLECTIONS, dict)):
            return {}
        if kind is not SimpleNamespace and not is_users_class(kind, self._workflow):
            return {}
        is_own = kind.__name__ in named or isinstance(value, BaseModel)
        held = {name: item for name, item in vars(kind).items() if isinstance(item, identity.FIXED)}
        held |= identity.public_attributes(value)
        return {
            name: item if is_own or name in named or isinstance(item, identity.FIXED) else None
            for name, item in held.items()
            if name[0] != "_"
        }


@lru_cache(maxsize=256)
def _names_in(code: CodeType | None) -> frozenset[str]:
    if code is None:
        return frozenset()
    nested = (_names_in(one) for one in code.co_consts if isinstance(one, CodeType))
    return frozenset((*code.co_names, *code.co_freevars)).union(*nested)
