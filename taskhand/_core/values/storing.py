"""From a Python value to JSON, with or without a type to read it back by."""

import dataclasses
import math
from collections import deque
from collections.abc import Iterator, Mapping, MappingView, Sequence, Set
from contextlib import suppress
from enum import Enum
from functools import partial
from itertools import islice
from typing import Any, TypeAlias

from pydantic import BaseModel, Secret, SecretBytes, SecretStr, ValidationError
from pydantic_core import to_jsonable_python

from taskhand._core import jsonio, validation
from taskhand._core.values import arrays
from taskhand._core.values.layouts import Layout, Node, describing, layout_of

MAX_LAZY_ITEMS = 1_000_000
"""Of a generator or a range, which may have no end."""

Path: TypeAlias = tuple[str | int, ...]

_SECRETS = (Secret, SecretStr, SecretBytes)
_TEXTS = (str, bytes, bytearray)

SCALARS = (str, int, bool, type(None))
"""Types whose values are their own JSON."""


def to_json(value: Any, *, strict: bool = False) -> Any:
    """The value as JSON that can be stored, with its sets sorted. Raises `ValueError`.

    A part that has no JSON form becomes its `str()`; if `strict`, the error names where it is.
    """
    return _Writer(strict=strict, to_load=False).plain(value, ())


def store(annotation: Any, value: Any, *, strict: bool = True) -> Any:
    """The value as JSON in the shape of its type's JSON Schema, whatever its aliases. Raises `ValueError`.

    If `strict`, it is an error that `load` would refuse the result, or that a secret or an excluded field
    would be lost. Otherwise they stay hidden, as their class asks.
    """
    writer = _Writer(strict=strict, to_load=True)
    is_plain = annotation is Any or (annotation is type(value) and annotation in SCALARS)
    return writer.plain(value, ()) if is_plain else writer.typed(annotation, value, ())


def load(annotation: Any, stored: Any) -> Any:
    """JSON as a value of this type. Raises Pydantic's `ValidationError`, which is a `ValueError`."""
    if type(stored) in SCALARS and (annotation is Any or annotation is type(stored)):
        return stored
    # As JSON, so that a strict class takes a date or an enum in the form that JSON gives it.
    return layout_of(annotation).adapter.validate_json(jsonio.dump_bytes(stored), by_name=True)


def holds_iterator(value: Any) -> bool:
    """Whether writing it would use up a part of it, such as a generator or an open file."""
    seen, waiting = {}, [value]
    for part in waiting:
        if type(part) in SCALARS or id(part) in seen:
            continue
        seen[id(part)] = part
        if isinstance(part, Iterator):
            return True
        if isinstance(part, Mapping):
            waiting += part.values()
        elif isinstance(part, list | tuple | deque | Set | MappingView):
            waiting += part  # type: ignore[arg-type]
        elif isinstance(part, BaseModel):
            waiting += dict(part).values()
        elif dataclasses.is_dataclass(type(part)):
            waiting += _members(part).values()
    return False


class _Writer:
    def __init__(self, *, strict: bool, to_load: bool) -> None:
        self._strict, self._to_load = strict, to_load

    def plain(self, value: Any, path: Path) -> Any:
        kind = type(value)
        if kind is str:
            return jsonio.clean_text(value)
        if value is None or kind is int or kind is bool:
            return value
        if kind is float:
            if self._strict and math.isinf(value):
                raise _fault(path, "infinity has no JSON form")
            if math.isfinite(value):
                return value
            return None if math.isnan(value) or self._to_load else str(value)
        if kind is dict:
            return self._object(value, path)
        if kind is list or kind is tuple:
            return self._array(value, path)
        return self._other(value, path)

    def _other(self, value: Any, path: Path) -> Any:
        if isinstance(value, Enum):
            return self.plain(value.value, path)
        if isinstance(value, _SECRETS):
            return self._as_text(value, path)
        if hasattr(type(value), "__pydantic_serializer__"):
            return self.typed(type(value), value, path)
        if dataclasses.is_dataclass(type(value)):
            return self._object(_members(value), path)
        if type(unwrapped := arrays.unwrap(value)) is not type(value):
            return self.plain(unwrapped, path)
        if isinstance(value, Mapping):
            return self._object(value, path)
        if isinstance(value, Sequence | Set | MappingView | Iterator) and not isinstance(value, _TEXTS):
            items = list(islice(value, MAX_LAZY_ITEMS + 1))  # type: ignore[arg-type]
            if len(items) > MAX_LAZY_ITEMS:
                raise _fault(path, f"it has more than {MAX_LAZY_ITEMS:,} items")
            return _in_order(value, self._array(items, path))
        with suppress(ValueError, TypeError):
            return jsonio.clean(to_jsonable_python(value))
        return self._as_text(value, path)

    def _as_text(self, value: Any, path: Path) -> str:
        if self._strict:
            raise _fault(path, f"a value of the type {type(value).__name__} has no JSON form")
        return jsonio.clean_text(str(value))

    def _array(self, items: Sequence[Any], path: Path) -> list[Any]:
        _check_depth(path)
        return [self.plain(item, (*path, index)) for index, item in enumerate(items)]

    def _object(self, members: Mapping[Any, Any], path: Path) -> jsonio.JsonObject:
        _check_depth(path)
        keys = [jsonio.clean_text(key) if type(key) is str else self._key(key, path) for key in members]
        if len(set(keys)) < len(keys):
            if self._strict:
                raise _fault(path, "two of its keys are the same in JSON")
            keys = arrays.distinct(keys)
        return {key: self.plain(item, (*path, key)) for key, item in zip(keys, members.values(), strict=True)}

    def _key(self, key: Any, path: Path) -> str:
        if isinstance(key, tuple):
            return ",".join(self._key(part, path) for part in key)
        written = self.plain(key, path)
        return str(key) if written is None else jsonio.as_text(written)

    def typed(self, annotation: Any, value: Any, path: Path) -> Any:
        written, hidden = self._written(annotation, value, path)
        if self._strict and self._to_load:
            try:
                loaded = load(annotation, written)
            except ValidationError as error:
                raise _fault(path, validation.describe(error)) from error
            kept = self._written(annotation, loaded, path)[1] if hidden else {}
            for place in hidden:
                if place not in kept or kept[place] != hidden[place]:
                    raise _fault(
                        place, "a secret or excluded field is not stored, so its value would be lost"
                    )
        return written

    def _written(self, annotation: Any, value: Any, path: Path) -> tuple[Any, dict[Path, Any]]:
        layout = layout_of(annotation)
        dump = partial(layout.adapter.dump_python, value, by_alias=True, warnings=False)
        try:
            dumped = dump(mode="json", fallback=partial(self.plain, path=()))
        except (ValueError, TypeError):  # over one awkward part, which `plain` will convert or name
            dumped = dump()
        shaping = _Shaping(self, layout, to_load=self._to_load, strict=self._strict)
        shaped = shaping.shape(layout.choices([layout.root]), value, dumped, path)
        return self.plain(shaped, path), shaping.hidden


class _Shaping:
    """Goes through a value beside Pydantic's dump of it, to sort its sets and give each field its key."""

    def __init__(self, writer: _Writer, layout: Layout, *, to_load: bool, strict: bool) -> None:
        self._writer, self._layout, self._to_load, self._strict = writer, layout, to_load, strict
        self.hidden: dict[Path, Any] = {}
        """The values that the dump masks or leaves out."""

    def shape(self, choices: list[Node], value: Any, dumped: Any, path: Path) -> Any:
        if isinstance(value, _SECRETS):
            self.hidden[path] = value
            return str(value) if dumped is value else dumped
        if self._to_load and value is not None and any(node["type"] == "json" for node in choices):
            return jsonio.dumps(self._writer.plain(value, path))
        if dumped is None and isinstance(value, float):
            return value  # it may be infinity
        if not isinstance(dumped, dict | list | tuple):
            return dumped
        if (node := describing(choices, value)) is not None:
            return self._record(node, value, dumped, path)
        if isinstance(dumped, dict) and hasattr(type(value), "__pydantic_serializer__"):  # held as `Any`
            return self._writer.typed(type(value), value, path)
        if dataclasses.is_dataclass(type(value)):
            value = _members(value)
        # A serializer of the user's may have given it another shape.
        if not isinstance(value, dict | list | tuple | set | frozenset | deque) or len(value) != len(dumped):
            return dumped
        inner = self._layout.items(choices)
        if isinstance(value, dict) and isinstance(dumped, dict):
            members = zip(dumped.items(), value.values(), strict=True)
            return {key: self.shape(inner, item, part, (*path, key)) for (key, part), item in members}
        if isinstance(value, dict) or isinstance(dumped, dict):
            return dumped
        # A set's items have no place that would be the same once it is loaded.
        places = [0] * len(value) if isinstance(value, Set) else range(len(value))
        items = zip(places, value, dumped, strict=True)
        return _in_order(value, [self.shape(inner, item, part, (*path, at)) for at, item, part in items])

    def _record(self, node: Node, value: Any, dumped: Any, path: Path) -> Any:
        if node.get("root_model"):
            return self.shape(self._layout.choices([node["schema"]]), value.root, dumped, path)
        if not isinstance(dumped, dict):
            return dumped
        record, rest, shaped = self._layout.record(node), dict(dumped), {}
        for member in record.members:
            item = value.get(member.name) if isinstance(value, dict) else getattr(value, member.name, None)
            key = member.read_as if self._to_load else member.written_as
            if member.written_as in rest:
                choices = self._layout.choices([member.node])
                shaped[key] = self.shape(choices, item, rest.pop(member.written_as), (*path, key))
            elif not isinstance(value, dict) or member.name in value:
                self.hidden[*path, key] = item
        # It would refuse its own computed fields, or keep them as extras that go stale.
        if self._to_load and (record.extra == "forbid" or (record.extra == "allow" and self._strict)):
            rest = {key: part for key, part in rest.items() if key not in record.computed}
        extras = getattr(value, "__pydantic_extra__", None) or {}
        for key, part in rest.items():
            shaped.setdefault(key, self.shape([], extras.get(key), part, (*path, key)))
        return shaped


def _members(instance: Any) -> dict[str, Any]:
    """Of a dataclass. `asdict` would copy their values."""
    return {one.name: getattr(instance, one.name) for one in dataclasses.fields(instance)}


def _in_order(original: Any, items: list[Any]) -> list[Any]:
    """A set's own order differs from one process to the next."""
    if isinstance(original, Set) and not isinstance(original, MappingView):
        items.sort(key=lambda item: (0, item) if isinstance(item, int | float) else (1, repr(item)))
    return items


def _check_depth(path: Path) -> None:
    if len(path) >= jsonio.MAX_DEPTH:
        raise ValueError(f"it is nested more than {jsonio.MAX_DEPTH} levels deep")


def _fault(path: Path, message: str) -> ValueError:
    return ValueError(validation.at(path, message))
