"""JSON Schema checks, with messages that name the field. No schema is ever fetched."""

import re
from collections.abc import Callable, Container, Iterable, Iterator
from contextlib import suppress
from functools import cache, lru_cache
from graphlib import CycleError, TopologicalSorter
from itertools import islice
from typing import TYPE_CHECKING, Any

from pydantic import ValidationError
from pydantic_core import SchemaError, SchemaValidator, core_schema

from taskhand._core import jsonio
from taskhand._core.jsonio import JsonObject
from taskhand.errors import InvalidInputError

if TYPE_CHECKING:
    from jsonschema.protocols import Validator

MAX_SCHEMA_BYTES = 100_000
MAX_MESSAGE_CHARACTERS = 400
MAX_FAULTS_SHOWN = 5

_SAME_VALUE_KEYWORDS = ("allOf", "anyOf", "oneOf", "not", "if", "then", "else")


def check_schema(schema: Any) -> None:
    """Raise `InvalidInputError` unless this is a self-contained JSON Schema of a bounded size."""
    from jsonschema.exceptions import best_match

    if not isinstance(schema, dict):
        raise InvalidInputError('a JSON Schema must be an object, such as {"type": "object"}')
    try:
        text = jsonio.dump_bytes(jsonio.clean(schema))
    except (TypeError, ValueError) as error:
        raise InvalidInputError(f"the schema is not usable JSON: {error}") from None
    if len(text) > MAX_SCHEMA_BYTES:
        raise InvalidInputError(f"the schema is larger than {MAX_SCHEMA_BYTES:,} bytes")
    dialect = _dialect(schema)
    keywords = dialect(dialect.META_SCHEMA)
    try:
        if fault := best_match(keywords.iter_errors(schema)):
            raise InvalidInputError(f"the schema is not valid: {_at(fault.absolute_path, fault.message)}")
        _check_references(jsonio.loads(text))
    except RecursionError:
        raise InvalidInputError("the schema is nested too deeply") from None


def violation(schema: JsonObject, value: Any) -> str | None:
    """Why the value does not fit the schema, naming the field; `None` if it fits."""
    from jsonschema.exceptions import best_match
    from referencing.exceptions import Unresolvable

    try:
        faults = list(_first(_compiled(jsonio.dump_bytes(schema)).iter_errors(value)))
    except Unresolvable as error:
        return f'the schema\'s $ref "{error.ref}" leads to no schema'
    except RecursionError:
        return "the value or its schema is nested too deeply"
    nearest = [best_match([fault]) for fault in faults]
    return "; ".join(_at(fault.absolute_path, fault.message) for fault in nearest) or None


def coerce_input(schema: JsonObject | None, value: Any) -> Any:
    """A job's input as the agent takes it. Raises `InvalidInputError` naming the field.

    Text for a typed agent is read as JSON if that fits, and otherwise fills the only required field.
    """
    if value is None:
        return None
    if schema is None:
        if isinstance(value, str | dict):
            return value
        raise InvalidInputError("input must be a string or an object, since the agent has no input schema")
    faults = []
    for reading in _readings(schema, value):
        fault = violation(schema, reading)
        if fault is None:
            return reading
        faults.append(fault)
    raise InvalidInputError(f"input does not fit the agent's schema: {faults[0]}")


def describe(error: ValidationError) -> str:
    """Pydantic's findings on one line, each with its field and none with the value."""
    faults = error.errors(include_url=False, include_input=False)
    shown = [_at(fault["loc"], fault["msg"].removeprefix("Value error, ")) for fault in _first(faults)]
    more = len(faults) - len(shown)
    return "; ".join(shown) + (f"; and {more} more" if more else "")


def _first(faults: Iterable[Any]) -> Iterator[Any]:
    return islice(faults, MAX_FAULTS_SHOWN)


def _at(path: Iterable[str | int], message: str) -> str:
    field = "".join(f"[{part}]" if isinstance(part, int) else f".{part}" for part in path).removeprefix(".")
    text = f"{field}: {message}" if field else message
    if len(text) <= MAX_MESSAGE_CHARACTERS:
        return text
    # The value comes in the middle, between the field and the rule that it breaks.
    half = MAX_MESSAGE_CHARACTERS // 2
    return f"{text[:half]}...{text[-half:]}"


def _readings(schema: JsonObject, value: Any) -> Iterator[Any]:
    if not isinstance(value, str):
        yield value
        return
    root = _followed(schema, schema)
    is_object = root.get("type") == "object" or "properties" in root
    try:
        parsed = jsonio.parse(value)
    except ValueError:
        parsed = None
    if isinstance(parsed, dict) or not (is_object or parsed is None or isinstance(parsed, str)):
        yield parsed
    if not is_object:
        yield value
        return
    required = root.get("required", [])
    if len(required) == 1:
        yield {required[0]: value}
    elif not isinstance(parsed, dict):
        fields = ", ".join(required or root.get("properties", ()))
        raise InvalidInputError(f"input must be a JSON object with the fields {fields}, not plain text")


def _followed(root: JsonObject, schema: JsonObject) -> JsonObject:
    """A recursive Pydantic class has only a reference at its root."""
    if "$ref" not in schema:
        return schema
    target = _resolver(root).lookup(schema["$ref"]).contents
    return {**target, **schema} if isinstance(target, dict) else schema


def _resolver(schema: JsonObject) -> Any:
    from referencing import Registry

    return Registry().resolver_with_root(_resource(schema))


def _resource(schema: Any) -> Any:
    from referencing.jsonschema import DRAFT202012, specification_with

    return specification_with(_dialect(schema).META_SCHEMA["$schema"], DRAFT202012).create_resource(schema)


def _check_references(root: JsonObject) -> None:
    """Every reference leads to a subschema of this document, and no chain of them is a loop."""
    resolvers: dict[int, tuple[JsonObject, Any]] = {}
    pending = [(_resource(root), _resolver(root))]
    while pending:
        resource, resolver = pending.pop()
        if isinstance(resource.contents, dict):
            _check_patterns(resource.contents)
            resolvers[id(resource.contents)] = resource.contents, resolver
            pending += [(part, resolver.in_subresource(part)) for part in resource.subresources()]

    # For each subschema, those that apply to the same value: a loop among them would never end.
    same_value: dict[int, list[int]] = {}
    for identity, (schema, resolver) in resolvers.items():
        branches = [schema.get(keyword) for keyword in _SAME_VALUE_KEYWORDS]
        parts = [part for branch in branches for part in (branch if isinstance(branch, list) else [branch])]
        parts += [
            _target(schema[key], resolver, resolvers) for key in ("$ref", "$dynamicRef") if key in schema
        ]
        same_value[identity] = [id(part) for part in parts if isinstance(part, dict)]
    try:
        TopologicalSorter(same_value).prepare()
    except CycleError:
        raise InvalidInputError("the schema's $ref leads back to itself") from None


def _target(reference: Any, resolver: Any, subschemas: Container[int]) -> Any:
    from referencing.exceptions import Unresolvable

    if not str(reference).startswith("#"):
        raise InvalidInputError(
            f'the schema\'s $ref "{reference}" points outside it; copy that part into $defs'
        )
    with suppress(Unresolvable, ValueError, TypeError):
        target = resolver.lookup(reference).contents
        if isinstance(target, bool) or id(target) in subschemas:
            return target
    raise InvalidInputError(f'the schema\'s $ref "{reference}" leads to no schema; define it in $defs')


def _check_patterns(schema: JsonObject) -> None:
    try:
        _matcher(schema.get("pattern", ""))
        for pattern in schema.get("patternProperties", ()):
            re.compile(pattern)
    except (re.error, OverflowError) as error:
        raise InvalidInputError(f"a pattern in the schema is not a regular expression: {error}") from None


@lru_cache(maxsize=1024)
def _matcher(pattern: str) -> Callable[[str], object]:
    """Pydantic's engine, which agrees with the user's classes and never backtracks, where it can."""
    try:
        return SchemaValidator(core_schema.str_schema(pattern=pattern)).isinstance_python
    except SchemaError:  # it has no look-around
        return re.compile(pattern).search


def _dialect(schema: JsonObject) -> Any:
    from jsonschema import validators

    known = (validators.Draft4Validator, validators.Draft6Validator, validators.Draft7Validator)
    declared = str(schema.get("$schema", "")).rstrip("#")
    matching = (draft for draft in known if draft.META_SCHEMA["$schema"].rstrip("#") == declared)
    return next(matching, validators.Draft202012Validator)


@cache
def _with_our_patterns(dialect: Any) -> Any:
    from jsonschema import exceptions, validators

    def pattern(validator: Any, expression: str, value: Any, schema: Any) -> Iterator[Any]:
        if isinstance(value, str) and not _matcher(expression)(value):
            yield exceptions.ValidationError(f"{value!r} does not match {expression!r}")

    return validators.extend(dialect, {"pattern": pattern})  # type: ignore[no-untyped-call]


@lru_cache(maxsize=512)
def _compiled(text: bytes) -> "Validator":
    from referencing import Registry

    schema = jsonio.loads(text)
    dialect = _with_our_patterns(_dialect(schema))
    schema.pop("$schema", None)  # or a reference to the root would switch back to the stock validator
    # The default registry would download whatever a reference names.
    validator: Validator = dialect(schema, registry=Registry())
    return validator
