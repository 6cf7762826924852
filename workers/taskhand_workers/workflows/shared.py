"""What a step shares with the workflow's body. A replay does not run the step, and so loses its changes."""

import inspect
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import Any

from taskhand._core import jsonio, values
from taskhand_workers.base.disclosure import is_users_class
from taskhand_workers.workflows import identity

_MAX_DEPTH = 5


class Shared:
    """Its closure and its object, as they are when the step is asked for."""

    def __init__(self, function: Any, workflow: Callable[..., Any]) -> None:
        self._inner, self._owner = identity.unbound(function)
        self._workflow, self._lasting = workflow, set[int]()
        if any(self._variables()):
            self._lasting = set(identity.lasting_names(self._inner, workflow))
        self._at_first = {} if id(function) in self._lasting else self._now()

    def changed(self) -> list[str]:
        now = self._now() if self._at_first else {}
        return [name for name, content in self._at_first.items() if now.get(name) != content]

    def _variables(self) -> Iterator[tuple[str, Any]]:
        if self._owner is not None:
            yield "self", self._owner
        yield from identity.variables_of(self._inner)

    def _now(self) -> dict[str, list[Any]]:
        own = identity.variables_of(inspect.unwrap(self._workflow))
        outer = {name for name, _ in own}  # a number or a text from around the workflow has no lasting id
        return {name: list(self._content(value)) for name, value in self._variables() if name not in outer}

    def _content(self, value: Any) -> Iterator[Any]:
        """Flat, to be compared. A library's object counts as `None`."""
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
                yield None if parts is None else len(parts)
                waiting += [(part, depth + 1) for part in parts or ()]

    def _parts(self, value: Any) -> list[Any] | None:
        if isinstance(value, list | tuple | set | frozenset | deque):
            return list(value)
        if isinstance(value, dict):
            pairs = list(value.items())
        elif inspect.isfunction(value):
            pairs = list(identity.variables_of(value)) if value.__module__ == self._inner.__module__ else []
        elif is_users_class(type(value), self._workflow):
            if identity.is_data(value):
                with suppress(ValueError):
                    return [jsonio.dumps(values.to_json(value, strict=True))]
            pairs = [pair for pair in identity.plain_attributes(value) if pair[1] is not None]
        else:
            return None
        return [part for pair in pairs for part in pair]
