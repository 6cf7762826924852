"""Objects and lists that a model sent as JSON text."""

from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from taskhand._core import jsonio
from taskhand._core.jsonio import JsonObject
from taskhand._core.validation import resolver_of

_TEXT_FOR = {dict: "object", list: "array", type(None): "null"}


def unquoted(schema: JsonObject, value: Any) -> Any:
    """The value, with each object or list that came as JSON text read, where the schema takes no text."""

    def read(value: Any, schemas: list[Any]) -> Any:
        branches = list(_branches(schema, schemas))
        if isinstance(value, str):
            allowed = {kind for branch in branches for kind in _types(branch)}
            with suppress(ValueError):
                if "string" not in allowed and _TEXT_FOR.get(type(parsed := jsonio.parse(value))) in allowed:
                    value = parsed
        if isinstance(value, list):
            return [read(item, _item_schemas(branches, index)) for index, item in enumerate(value)]
        if isinstance(value, dict):
            return {key: read(item, _member_schemas(branches, key)) for key, item in value.items()}
        return value

    try:
        return jsonio.clean(read(value, [schema]))
    except (ValueError, RecursionError):
        return value


def _branches(root: JsonObject, schemas: list[Any]) -> Iterator[JsonObject]:
    """The alternatives among the schemas, behind references and unions."""
    from referencing.exceptions import Unresolvable

    seen = set()
    for schema in (waiting := list(schemas)):
        if schema is False or id(schema) in seen:
            continue
        seen.add(id(schema))
        schema = schema if isinstance(schema, dict) else {}
        inner = [part for keyword in ("anyOf", "oneOf", "allOf") for part in schema.get(keyword, ())]
        with suppress(Unresolvable):
            inner += [resolver_of(root).lookup(schema["$ref"]).contents] if "$ref" in schema else []
        if "type" in schema or not inner:
            yield schema
        else:
            waiting += inner


def _types(schema: JsonObject) -> list[str]:
    named = schema.get("type", "object" if "properties" in schema else ["string", "object", "array"])
    return named if isinstance(named, list) else [named]


def _item_schemas(branches: list[JsonObject], index: int) -> list[Any]:
    return [
        next(iter(branch.get("prefixItems", ())[index:]), branch.get("items", True))
        for branch in branches
        if "array" in _types(branch)
    ]


def _member_schemas(branches: list[JsonObject], key: str) -> list[Any]:
    """In a union, the alternatives that name the key speak for it."""
    objects = [branch for branch in branches if "object" in _types(branch)]
    named = [branch["properties"][key] for branch in objects if key in branch.get("properties", ())]
    return named or [branch.get("additionalProperties", True) for branch in objects]
