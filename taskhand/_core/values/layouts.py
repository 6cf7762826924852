"""Where a type's fields stand in JSON, from its Pydantic core schema.

A class may write a field under one key and read it under another. Its JSON Schema has the one that it reads.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, TypeAlias

from pydantic import PydanticUserError, TypeAdapter

Node: TypeAlias = dict[str, Any]

_CLASSES = ("model", "dataclass")
_SAME_VALUE = ("schema", "json_schema", "lax_schema", "steps", "choices")
_MEMBERS = ("items_schema", "values_schema", "arguments_schema", "fields")


@dataclass(frozen=True, slots=True)
class Member:
    name: str
    written_as: str
    read_as: str
    node: Node


@dataclass(frozen=True, slots=True)
class Record:
    """The fields of a model, a dataclass or a `TypedDict`."""

    members: list[Member]
    computed: list[str]
    extra: str


class Layout:
    def __init__(self, annotation: Any) -> None:
        try:
            self.adapter: TypeAdapter[Any] = TypeAdapter(annotation)
            self.adapter.rebuild()  # its class may defer this
        except (PydanticUserError, NameError) as error:
            raise ValueError(f"{annotation!r} has no JSON form that can be read back") from error
        self.root: Node = dict(self.adapter.core_schema)
        self._definitions = {node["ref"]: node for node in self.root.get("definitions", ())}

    def choices(self, nodes: Iterable[Node]) -> list[Node]:
        """What a value may be, behind references, validators, defaults and unions."""
        found, seen, waiting = [], set(), list(nodes)
        for node in waiting:
            if id(node) in seen:
                continue
            seen.add(id(node))
            if node.get("type") == "definition-ref":
                waiting.append(self._definitions[node["schema_ref"]])
            elif node.get("type") in (*_CLASSES, "json") or not (inner := list(_under(node, _SAME_VALUE))):
                found.append(node)
            else:
                waiting += inner
        return found

    def items(self, choices: list[Node]) -> list[Node]:
        """What a member of a list, a tuple, a set or a dict may be."""
        containers = [node for node in choices if node["type"] not in (*_CLASSES, "typed-dict")]
        found = self.choices(inner for node in containers for inner in _under(node, _MEMBERS))
        arguments = [node for node in found if node["type"] == "arguments"]  # of a NamedTuple
        return found + self.items(arguments) if arguments else found

    def record(self, node: Node) -> Record:
        config = node.get("config", {})
        body = self.choices([node["schema"]])[0] if node["type"] in _CLASSES else node
        fields = body.get("fields", {})
        named = fields.items() if isinstance(fields, dict) else [(field["name"], field) for field in fields]
        by_alias = config.get("validate_by_alias", True)
        members = [
            Member(
                name,
                field.get("serialization_alias", name),
                key_of(name, field.get("validation_alias")) if by_alias else name,
                field["schema"],
            )
            for name, field in named
        ]
        computed = [field.get("alias", field["property_name"]) for field in body.get("computed_fields", ())]
        return Record(members, computed, config.get("extra_fields_behavior", "ignore"))


def describing(choices: list[Node], value: Any) -> Node | None:
    """The class or `TypedDict` among the choices that the value is of."""
    if not isinstance(value, dict):
        classes = {node["cls"]: node for node in choices if node["type"] in _CLASSES}
        return next((classes[base] for base in type(value).__mro__ if base in classes), None)
    for node in choices:
        if node["type"] == "typed-dict":
            required = {name for name, field in node["fields"].items() if field.get("required", True)}
            if required <= value.keys() and (len(choices) == 1 or value.keys() <= node["fields"].keys()):
                return node
    return None


def key_of(name: str, alias: Any) -> str:
    """A path cannot stand in a JSON Schema, so a field that has only paths goes by its name."""
    if isinstance(alias, str):
        return alias
    keys = (path[0] for path in alias or () if isinstance(path, list) and len(path) == 1)
    return next(keys, name)


def layout_of(annotation: Any) -> Layout:
    try:
        hash(annotation)
    except TypeError:
        return Layout(annotation)
    return _cached(annotation, repr(annotation))  # `int | str` equals `str | int`, but reads differently


@lru_cache(maxsize=1024)
def _cached(annotation: Any, _spelling: str) -> Layout:
    return Layout(annotation)


def field_keys(annotation: Any) -> dict[str, str]:
    """The stored key for each name and alias of a class's fields."""
    layout = layout_of(annotation)
    [node, *others] = layout.choices([layout.root])
    if others or node.get("root_model") or node["type"] not in (*_CLASSES, "typed-dict"):
        return {}
    members = layout.record(node).members
    keys = {member.written_as: member.read_as for member in members}
    keys |= {member.read_as: member.read_as for member in members}
    return keys | {member.name: member.read_as for member in members}


def _under(node: Node, keys: Iterable[str]) -> Iterator[Node]:
    for key in keys:
        inner = node.get(key, [])
        if key == "choices" and isinstance(inner, dict):
            inner = list(inner.values())
        for part in inner if isinstance(inner, list) else [inner]:
            yield part[0] if isinstance(part, tuple) else part  # a union's choice may have a label
