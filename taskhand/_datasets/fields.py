"""One field of an input schema, and how a cell becomes its value."""

from collections.abc import Iterator
from functools import lru_cache
from typing import Any

from taskhand._core import jsonio
from taskhand._core.jsonio import JsonObject
from taskhand._core.validation import violation
from taskhand._datasets.notation import Notation
from taskhand._datasets.source import listed, name_key, quoted

ANNOTATIONS = {"title", "description", "default", "examples", "deprecated", "$comment", "$schema", "$defs"}

_MAX_SCHEMA_DEPTH = 8
_CACHED_CHARACTERS = 40
_BOOLEANS = {
    **dict.fromkeys(("true", "yes", "y", "t", "1", "wahr", "vrai", "verdadero"), True),
    **dict.fromkeys(("false", "no", "n", "f", "0", "falsch", "faux", "falso"), False),
}
_ORDER = ("date-time", "date", "string", "integer", "number", "boolean", "array", "object")
_KINDS = {str: "string", int: "integer", float: "number", bool: "boolean", list: "array", dict: "object"}


def alternatives(root: JsonObject, schema: Any, depth: int = _MAX_SCHEMA_DEPTH) -> Iterator[JsonObject]:
    """The plain schemas that references and unions lead to, each with the keywords met on the way."""
    if not isinstance(schema, dict) or depth == 0:
        yield {"allOf": [schema]}
        return
    keyword = next((key for key in ("$ref", "anyOf", "oneOf", "allOf") if key in schema), None)
    if keyword is None or (keyword == "allOf" and len(schema[keyword]) > 1):
        yield schema
        return
    rest = {key: value for key, value in schema.items() if key != keyword}
    for branch in [_target(root, schema["$ref"])] if keyword == "$ref" else schema[keyword]:
        for plain in alternatives(root, branch, depth - 1):
            # Where merging would lose a rule, the keyword stays, so that the full check runs.
            is_lossy = keyword == "oneOf" or (plain.keys() & rest.keys()) - ANNOTATIONS
            yield plain | (schema if is_lossy else rest)


def sole_branch(schema: JsonObject | None) -> JsonObject:
    """The plain schema that it leads to; empty if there are several."""
    branches = list(alternatives(schema, schema)) if schema else []
    return branches[0] if len(branches) == 1 else {}


def _target(root: JsonObject, reference: str) -> Any:
    target: Any = root if reference == "#" or reference.startswith("#/") else None
    for name in reference.split("/")[1:]:
        target = target.get(name) if isinstance(target, dict) else None
    return target


class Field:
    """Checks types and choices itself, since a full schema check of each row is several times slower."""

    def __init__(self, root: JsonObject, name: str, schema: Any, *, required: bool) -> None:
        self.name = name
        self.required = required
        self.notation = Notation()
        branches = list(alternatives(root, schema))
        kinds = {kind for branch in branches for kind in _kinds(branch)}
        self.nullable = "null" in kinds
        self.kinds = [kind for kind in _ORDER if kind in kinds]
        self._is_any = any(not {"type", "enum", "const"} & branch.keys() for branch in branches)
        self._choices = [choice for branch in branches for choice in _choices(branch)]
        self._is_closed = all(_choices(branch) or branch.get("type") == "null" for branch in branches)
        self._rules: JsonObject | None = None
        if any(branch.keys() - ANNOTATIONS - {"type", "format"} for branch in branches):
            # The root's definitions come along, so that references still lead somewhere.
            self._rules = {key: root[key] for key in ("$schema", "$defs", "definitions") if key in root}
            siblings = root.get("properties", {}) if "#/properties" in str(root) else {}
            self._rules["properties"] = siblings | {name: schema}
        self._is_text = self._rules is None and (self._is_any or self.kinds[:1] == ["string"])
        self._cached = lru_cache(maxsize=4096, typed=True)(self._checked)

    def value(self, cell: Any) -> Any:
        """Raises `ValueError` with what is wrong with the cell."""
        if isinstance(cell, str):
            if self._is_text:
                return jsonio.clean_text(cell) if "\0" in cell else cell
            if len(cell) > _CACHED_CHARACTERS or "[" in cell or "{" in cell:
                return self._checked(cell)
        return self._checked(cell) if isinstance(cell, list | dict) else self._cached(cell)

    def _checked(self, cell: Any) -> Any:
        value = self._chosen(self._typed(cell))
        if self._rules and (fault := violation(self._rules, {self.name: value})):
            raise ValueError(fault.removeprefix(f"{self.name}: "))
        return value

    def _typed(self, cell: Any) -> Any:
        if isinstance(cell, str):
            cell = jsonio.clean_text(cell)
        elif (kind := _KINDS[type(cell)]) in self.kinds or (kind == "integer" and "number" in self.kinds):
            return cell
        if self._is_any:
            return cell
        fault = "is not allowed here"
        for kind in self.kinds:
            try:
                return self._as(kind, cell)
            except ValueError as error:
                fault = str(error)
        raise ValueError(f"{quoted(cell)} {fault}")

    def _as(self, kind: str, cell: Any) -> Any:
        text = jsonio.as_text(cell)
        if kind == "string":
            if isinstance(cell, list | dict):
                raise ValueError("is not text")
            return text
        if kind in ("integer", "number"):
            notation = self.notation if isinstance(cell, str) else Notation(decimal="point")
            return notation.number(text, whole=kind == "integer")
        if kind == "boolean":
            if (truth := _BOOLEANS.get(text.strip().lower())) is None:
                raise ValueError("is not true or false")
            return truth
        if kind == "date-time":
            return self.notation.moment(text).isoformat()
        if kind == "date":
            day, _, clock = self.notation.moment(text).isoformat().partition("T")
            if not clock.startswith("00:00:00"):
                raise ValueError("has a time of day, but the agent takes only a date")
            return day
        try:
            if _KINDS.get(type(parsed := jsonio.parse(text))) == kind:
                return parsed
        except ValueError:
            pass
        example = '["a", "b"]' if kind == "array" else '{"a": 1}'
        raise ValueError(f"is not a JSON {kind}, such as {example}")

    def _chosen(self, value: Any) -> Any:
        """The choice that the value spells, in whatever case."""
        if not self._is_closed or value in self._choices:
            return value
        spelt = [choice for choice in self._choices if name_key(choice) == name_key(value)]
        spelt = [choice for choice in spelt if str(choice).startswith("-") == str(value).startswith("-")]
        if len(spelt) != 1:
            raise ValueError(f"{quoted(value)} is not one of {listed(self._choices)}")
        return spelt[0]


def _choices(schema: JsonObject) -> list[Any]:
    return [schema["const"]] if "const" in schema else list(schema.get("enum", ()))


def _kinds(schema: JsonObject) -> list[str]:
    declared = schema.get("type")
    if declared is None:
        return [_KINDS.get(type(choice), "null") for choice in _choices(schema)] or ["string", "null"]
    text = schema["format"] if schema.get("format") in ("date", "date-time") else "string"
    return [
        text if kind == "string" else kind for kind in ([declared] if isinstance(declared, str) else declared)
    ]
