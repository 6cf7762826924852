"""An exception as JSON and back, so that a replay raises what the first run did."""

import sys
from contextlib import suppress
from functools import reduce
from typing import Any

from taskhand._core import jsonio
from taskhand._core.jsonio import JsonObject
from taskhand_workers.base.user_code import MAX_ERROR_CHARACTERS, storable

_PLAIN = (bool, int, float, type(None))


def record(error: Exception) -> JsonObject:
    """Its classes from the most to the least particular, its text, and those of its values that are JSON."""
    found: JsonObject = {
        "classes": [f"{kind.__module__}:{kind.__qualname__}" for kind in type(error).__mro__],
        "text": storable(str(error))[:MAX_ERROR_CHARACTERS],
        "attributes": {},
    }
    with suppress(TypeError, ValueError):
        found["args"] = _as_json(error.args)
    slots = ("errno", "strerror", "filename") if isinstance(error, OSError) and error.errno else ()
    for name, value in (
        vars(error) | {name: getattr(error, name) for name in slots if getattr(error, name)}
    ).items():
        with suppress(TypeError, ValueError):
            found["attributes"][name] = _as_json(value)
    return found


def _as_json(value: Any, depth: int = 0) -> Any:
    if isinstance(value, str):
        return storable(value)[:MAX_ERROR_CHARACTERS]
    if type(value) in _PLAIN:
        return jsonio.clean(value)
    if depth < 8 and type(value) in (list, tuple) and len(value) <= 100:
        return [_as_json(item, depth + 1) for item in value]
    if depth < 8 and type(value) is dict and len(value) <= 100:
        return {storable(str(key)): _as_json(item, depth + 1) for key, item in value.items()}
    raise TypeError


def rebuild(recorded: JsonObject) -> Exception:
    """As the first of its classes that can be made again with the same text. No module is imported."""
    for name in recorded["classes"]:
        for args in (recorded.get("args", ()), [recorded["text"]]):
            with suppress(Exception):
                module, _, path = name.partition(":")
                kind: Any = reduce(getattr, path.split("."), sys.modules[module])
                if not issubclass(kind, Exception):
                    continue
                error: Exception = kind.__new__(kind, *args)  # `__init__` may take anything at all
                error.args = tuple(args)
                for attribute, value in recorded["attributes"].items():
                    object.__setattr__(error, attribute, value)
                if str(error) == recorded["text"]:
                    return error
    return Exception(recorded["text"])
