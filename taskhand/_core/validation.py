"""JSON Schema checks, with messages that name the field. No schema is ever fetched."""

from collections.abc import Container, Iterable, Iterator
from contextlib import suppress
from functools import cache, lru_cache
from graphlib import CycleError, TopologicalSorter
from itertools import islice
from typing import TYPE_CHECKING, Any, NamedTuple

from pydantic import ValidationError

from taskhand._core import jsonio, patterns
from taskhand._core.jsonio import JsonObject
from taskhand.errors import InvalidInputError

if TYPE_CHECKING:
    from jsonschema.protocols import Validator

MAX_SCHEMA_BYTES = 100_000
MAX_MESSAGE_CHARACTERS = 400
MAX_FAULTS_SHOWN = 5
MAX_FIELD_ERRORS = 100

_SAME_VALUE_KEYWORDS = ("allOf", "anyOf", "oneOf", "not", "if", "then", "else")
# jsonschema's own messages for these do not give the number.
_LIMITS = {
    "minLength": "the least length is {:,}",
    "maxLength": "at most {:,} characters",
    "minItems": "give at least {:,}",
    "maxItems": "give at most {:,}",
    "minProperties": "give at least {:,}",
    "maxProperties": "give at most {:,}",
}


class _Fault(NamedTuple):
    message: str
    path: Iterable[str | int] = ()
    missing: Iterable[str] = ()
    """The property that the object at `path` lacks."""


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
            raise InvalidInputError(f"the schema is not valid: {at(fault.absolute_path, fault.message)}")
        check_patterns(schema)
        _check_references(jsonio.loads(text))
    except RecursionError:
        raise InvalidInputError("the schema is nested too deeply") from None


def check_patterns(root: JsonObject) -> None:
    """Raise `InvalidInputError` unless every pattern in the schema can be matched in bounded time."""
    schemas = [schema for schema, _ in _subschemas(root)]
    try:
        for schema in schemas:
            for pattern in (schema.get("pattern", ""), *schema.get("patternProperties", ())):
                patterns.matcher(pattern)
    except ValueError as error:
        raise InvalidInputError(
            f"a pattern in the schema is not a regular expression that works here: {error}"
        ) from None
    # jsonschema would match these patterns itself, with no time limit.
    if {"patternProperties", "unevaluatedProperties"} <= {
        keyword for schema in schemas for keyword in schema
    }:
        raise InvalidInputError(
            "the schema has patternProperties, so use additionalProperties, not unevaluatedProperties"
        )


def violation(schema: JsonObject, value: Any) -> str | None:
    """Why the value does not fit the schema, naming the field; `None` if it fits."""
    return "; ".join(at(fault.path, fault.message) for fault in _faults(schema, value)) or None


def field_errors(schema: JsonObject, value: Any, name: str) -> list[JsonObject]:
    """As a problem's `errors`, for a form to mark. `name` is that of the value in the request."""
    return [
        {"field": ".".join(map(str, (name, *fault.path, *fault.missing))), "message": at((), fault.message)}
        for fault in _faults(schema, value, MAX_FIELD_ERRORS)
    ]


def _faults(schema: JsonObject, value: Any, most: int = MAX_FAULTS_SHOWN) -> list[_Fault]:
    from referencing.exceptions import Unresolvable

    try:
        with patterns.time_limit():
            errors = _compiled(jsonio.dump_bytes(schema)).iter_errors(value)
            return list(islice((fault for error in errors for fault in _nearest(error)), most))
    except TimeoutError as error:
        return [_Fault(f"matching the pattern {error.args[0]!r} takes too long; shorten the text")]
    except Unresolvable as error:
        return [_Fault(f'the schema\'s $ref "{error.ref}" leads to no schema')]
    except RecursionError:
        return [_Fault("the value or its schema is nested too deeply")]


def _nearest(error: Any) -> Iterator[_Fault]:
    """If only one of a union's members is of the value's type, as with `X | None`, that one's faults."""
    from jsonschema.exceptions import best_match

    def member(inner: Any) -> Any:
        return next(iter(inner.relative_schema_path), None)

    unfit = {member(one) for one in error.context if one.validator == "type" and not one.relative_path}
    others = [one for one in error.context if member(one) not in unfit]
    if len(set(map(member, others))) == 1:
        for inner in others:
            yield from _nearest(inner)
        return
    error = best_match([error])
    message, missing = error.message, []
    if error.validator in _LIMITS:
        message += f" ({_LIMITS[error.validator].format(error.validator_value)})"
    elif error.validator == "required":
        missing = [name for name in error.validator_value if message.startswith(f"{name!r} ")]
    yield _Fault(message, error.absolute_path, missing)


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
    misfits = []
    for reading in _readings(schema, value):
        fault = violation(schema, reading)
        if fault is None:
            return reading
        misfits.append((reading, fault))
    reading, fault = misfits[0]
    errors = field_errors(schema, reading, "input")
    raise InvalidInputError(f"input does not fit the agent's schema: {fault}", errors=errors)


def describe(error: ValidationError) -> str:
    """Pydantic's findings on one line, each with its field and none with the value."""
    faults = error.errors(include_url=False, include_input=False)
    shown = [
        at(fault["loc"], fault["msg"].removeprefix("Value error, ")) for fault in faults[:MAX_FAULTS_SHOWN]
    ]
    more = len(faults) - len(shown)
    return "; ".join(shown) + (f"; and {more} more" if more else "")


def at(path: Iterable[str | int], message: str) -> str:
    """The message after the place that it is about, as in `lines[0].price: ...`."""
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
    target = resolver_of(root).lookup(schema["$ref"]).contents
    return {**target, **schema} if isinstance(target, dict) else schema


def resolver_of(schema: JsonObject) -> Any:
    from referencing import Registry

    return Registry().resolver_with_root(_resource(schema))


def _resource(schema: Any) -> Any:
    from referencing.jsonschema import DRAFT202012, specification_with

    return specification_with(_dialect(schema).META_SCHEMA["$schema"], DRAFT202012).create_resource(schema)


def _subschemas(root: JsonObject) -> Iterator[tuple[JsonObject, Any]]:
    """The root and every schema in it, each with the resolver of its references."""
    pending = [(_resource(root), resolver_of(root))]
    while pending:
        resource, resolver = pending.pop()
        if isinstance(resource.contents, dict):
            pending += [(part, resolver.in_subresource(part)) for part in resource.subresources()]
            yield resource.contents, resolver


def _check_references(root: JsonObject) -> None:
    """Every reference leads to a subschema of this document, and no chain of them is a loop."""
    resolvers = {id(schema): (schema, resolver) for schema, resolver in _subschemas(root)}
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
        if isinstance(value, str) and not patterns.matcher(expression)(value):
            yield exceptions.ValidationError(f"{value!r} does not match {expression!r}")

    def pattern_properties(validator: Any, rules: JsonObject, value: Any, schema: Any) -> Iterator[Any]:
        for expression, rule in rules.items() if isinstance(value, dict) else ():
            for name in filter(patterns.matcher(expression), value):
                yield from validator.descend(value[name], rule, path=name, schema_path=expression)

    def additional_properties(validator: Any, rule: Any, value: Any, schema: Any) -> Any:
        if isinstance(value, dict) and "patternProperties" in schema:
            matchers = [patterns.matcher(expression) for expression in schema["patternProperties"]]
            value = {name: item for name, item in value.items() if not any(match(name) for match in matchers)}
            schema = {"properties": schema.get("properties", {})}
        return dialect.VALIDATORS["additionalProperties"](validator, rule, value, schema)

    keywords = {
        "pattern": pattern,
        "patternProperties": pattern_properties,
        "additionalProperties": additional_properties,
    }
    return validators.extend(dialect, keywords)  # type: ignore[no-untyped-call]


@lru_cache(maxsize=512)
def _compiled(text: bytes) -> "Validator":
    from referencing import Registry

    schema = jsonio.loads(text)
    dialect = _with_our_patterns(_dialect(schema))
    for subschema, _ in list(_subschemas(schema)):
        subschema.pop("$schema", None)  # or it would switch back to the stock validator
    # The default registry would download whatever a reference names.
    validator: Validator = dialect(schema, registry=Registry())
    return validator
