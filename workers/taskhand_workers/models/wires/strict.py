"""An output schema in the form that servers enforce, and the way back from it.

One with open dictionaries, tuples or untyped values has no such form, and is sent as not strict.
"""

from dataclasses import dataclass
from functools import lru_cache
from typing import Any

from taskhand._core.chat.model_text import find_json
from taskhand._core.jsonio import JsonObject, dump_bytes, dumps, loads

_WRAPPER = "value"
_DEFINITIONS = ("$defs", "definitions")
_KEPT = {"type", "title", "description", "enum", "const", "required", "$ref", "pattern", "multipleOf"}
_KEPT |= {"minLength", "maxLength", "minItems", "maxItems"}
_KEPT |= {"minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum"}
# Hints and narrow checks: the answer is validated against the whole schema afterwards.
_DROPPED = {"$schema", "$id", "$comment", "default", "examples", "deprecated", "readOnly", "writeOnly"}
_DROPPED |= {"discriminator", "uniqueItems", "format"}
_FORMATS = ("date-time", "time", "date", "duration", "email", "hostname", "ipv4", "ipv6", "uuid")


class _NotStrictError(Exception):
    """The schema says something that strict mode cannot."""


@dataclass(frozen=True)
class OutputFormat:
    original: JsonObject
    schema: JsonObject
    strict: bool
    wrapped: bool
    """The root is not an object, so the answer comes as the only member of one, and not as live text."""
    adds_nulls: bool
    """Optional fields became required ones that may be null."""

    def restore(self, text: str) -> str:
        """An answer to `schema` as an answer to `original`. Any other text comes back as it is."""
        if not self.wrapped and not (self.adds_nulls and "null" in text):
            return text
        try:
            value = answer = find_json(text)
        except ValueError:
            return text
        if self.wrapped and isinstance(value, dict) and value.keys() == {_WRAPPER}:
            value = value[_WRAPPER]
        if self.adds_nulls:
            value = _drop_nulls(value, self.original, self.original)
        return text if value == answer else dumps(value)


def output_format(schema: JsonObject) -> OutputFormat:
    return _output_format(dump_bytes(schema))


@lru_cache(maxsize=256)
def _output_format(text: bytes) -> OutputFormat:
    original = loads(text)
    definitions = {key: original[key] for key in _DEFINITIONS if key in original}
    root = {key: value for key, value in _follow(original, original).items() if key not in _DEFINITIONS}
    wrapped = root.get("type") != "object"
    if wrapped:
        root = {"type": "object", "properties": {_WRAPPER: root}, "required": [_WRAPPER]}
    schema = root | definitions
    if wrapped:
        schema = _repoint(schema)
    optional: list[str] = []
    try:
        return OutputFormat(original, _strict(schema, schema, optional), True, wrapped, bool(optional))
    except _NotStrictError:
        return OutputFormat(original, schema, False, wrapped, False)


def _repoint(node: Any) -> Any:
    """References into the old root now lead into the wrapper's member."""
    if isinstance(node, list):
        return [_repoint(item) for item in node]
    if not isinstance(node, dict):
        return node
    node = {key: _repoint(value) for key, value in node.items()}
    if isinstance(ref := node.get("$ref"), str) and ref.startswith("#") and not _is_definition(ref):
        node["$ref"] = f"#/properties/{_WRAPPER}{ref[1:]}"
    return node


def _is_definition(ref: str) -> bool:
    return ref.count("/") == 2 and ref.split("/")[1] in _DEFINITIONS


def _strict(node: Any, root: JsonObject, optional: list[str]) -> JsonObject:
    if not isinstance(node, dict) or not node.keys() & {"type", "$ref", "anyOf", "oneOf"}:
        raise _NotStrictError
    strict: JsonObject = {}
    for key, value in node.items():
        if key in _KEPT or (key == "format" and value in _FORMATS):
            strict[key] = value
        elif key in ("properties", *_DEFINITIONS):
            strict[key] = {name: _strict(child, root, optional) for name, child in value.items()}
        elif key in ("anyOf", "oneOf") and "anyOf" not in strict:
            strict["anyOf"] = [_strict(child, root, optional) for child in value]
        elif key == "items":
            strict[key] = _strict(value, root, optional)
        elif key not in _DROPPED and (key, value) != ("additionalProperties", False):
            raise _NotStrictError
    if "array" in _types(node) and "items" not in node:
        raise _NotStrictError
    if "object" in _types(node):
        _close(strict, node, root, optional)
    if "$ref" in strict and strict["$ref"] != "#" and not _is_definition(strict["$ref"]):
        raise _NotStrictError
    if "$ref" in strict and len(strict) > 1:  # a reference must stand alone
        strict["anyOf"] = [{"$ref": strict.pop("$ref")}]
    return strict


def _close(strict: JsonObject, node: JsonObject, root: JsonObject, optional: list[str]) -> None:
    properties, required = strict.get("properties"), node.get("required", ())
    if not properties or "anyOf" in strict or not properties.keys() >= set(required):
        raise _NotStrictError
    for name, child in properties.items():
        if name not in required and not _takes_null(node["properties"][name], root):
            properties[name] = {"anyOf": [child, {"type": "null"}]}
            optional.append(name)
    strict["required"] = list(properties)
    strict["additionalProperties"] = False


def _types(node: JsonObject) -> list[str]:
    kind = node.get("type", [])
    return kind if isinstance(kind, list) else [kind]


def _follow(node: JsonObject, root: JsonObject) -> JsonObject:
    """The definition that a reference names; any other node as it is."""
    ref = node.get("$ref", "")
    if _is_definition(ref):
        _, section, name = ref.split("/")
        target = root.get(section, {}).get(name)
        return target if isinstance(target, dict) else node
    return root if ref == "#" else node


def _branches(node: JsonObject, root: JsonObject) -> list[JsonObject]:
    """The alternatives that a node allows, with references followed and unions flattened."""
    found: list[JsonObject] = []
    waiting = [node]
    while waiting:
        branch = _follow(waiting.pop(0), root)
        if not any(branch is known for known in found):
            found.append(branch)
            waiting += [
                child for key in ("anyOf", "oneOf") for child in branch.get(key, ()) if child is not True
            ]
    return [branch for branch in found if "type" in branch]


def _takes_null(node: JsonObject, root: JsonObject) -> bool:
    return any("null" in _types(branch) for branch in _branches(node, root))


def _drop_nulls(value: Any, node: JsonObject, root: JsonObject) -> Any:
    if not isinstance(value, dict | list):
        return value
    branches = _branches(node, root)
    if isinstance(value, list):
        items = {"anyOf": [branch["items"] for branch in branches if "items" in branch]}
        return [_drop_nulls(item, items, root) for item in value]
    branch = next((branch for branch in branches if _could_be(value, branch)), None)
    if branch is None:
        return value
    properties, required = branch["properties"], branch.get("required", ())
    return {
        name: _drop_nulls(member, properties[name], root)
        for name, member in value.items()
        if member is not None or name in required or _takes_null(properties[name], root)
    }


def _could_be(value: JsonObject, branch: JsonObject) -> bool:
    properties = branch.get("properties")
    if properties is None or not value.keys() <= properties.keys():
        return False
    return all(
        member is None or properties[name].get("const", member) == member for name, member in value.items()
    )
