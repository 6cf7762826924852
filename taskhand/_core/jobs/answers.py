"""Reading what a person typed as the answer to a question."""

import re
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from taskhand._core import jsonio, validation
from taskhand._core.jsonio import JsonObject
from taskhand.errors import InvalidInputError

_TRUTHS = {"yes": True, "y": True, "true": True, "no": False, "n": False, "false": False}
_ONE_OR_A_THOUSAND = re.compile(r"-?[1-9]\d{0,2}\.000")


def misfit(fault: str, **details: Any) -> InvalidInputError:
    message = f"The answer does not fit the question's schema: {fault}"
    return InvalidInputError(message, code="invalid_answer", **details)


def read(schema: JsonObject, said: Any) -> Any:
    """The value that a message means. Raises `InvalidInputError` if it has no plain meaning that fits."""
    if (fault := validation.violation(schema, said)) is None:
        return said
    if isinstance(said, dict) and said.keys() == {"chat_message"}:
        return read(schema, said["chat_message"])
    meanings = list(_meanings(schema, said)) if isinstance(said, str) else [said]
    if isinstance(meanings[-1], dict):
        fault = validation.violation(schema, meanings[-1]) or fault
    elif (field := _only_field(schema)) is not None:
        meanings += [{field: meaning} for meaning in meanings]
        fault = validation.violation(schema, meanings[-1]) or fault
    for meaning in meanings:
        if validation.violation(schema, meaning) is None:
            return meaning
    raise misfit(fault)


def hint(schema: JsonObject) -> str:
    """What to type, in a few words; nothing for free text."""
    if "enum" in schema:
        return ", ".join(map(jsonio.as_text, schema["enum"]))
    if "properties" in schema:
        return _only_field(schema) or f"JSON with {', '.join(schema['properties'])}"
    hints = {"boolean": "yes or no", "integer": "a whole number", "number": "a number", "array": "JSON"}
    return hints.get(str(schema.get("type"))) or schema.get("format", "")


def _meanings(schema: JsonObject, text: str) -> Iterator[Any]:
    yield (text := text.strip())
    word = text.rstrip(".!").casefold()
    if len(choices := {choice for choice in _choices(schema) if choice.casefold() == word}) == 1:
        yield from choices
    if word in _TRUTHS:
        yield _TRUTHS[word]
    elif not _ONE_OR_A_THOUSAND.fullmatch(text):
        with suppress(ValueError):
            yield jsonio.parse(text)


def _choices(part: Any) -> Iterator[str]:
    if isinstance(part, dict):
        listed = part["enum"] if isinstance(part.get("enum"), list) else [part.get("const")]
        yield from (choice for choice in listed if isinstance(choice, str))
        part = list(part.values())
    for inner in part if isinstance(part, list) else ():
        yield from _choices(inner)


def _only_field(schema: JsonObject) -> str | None:
    fields: list[str] = list(schema.get("required") or schema.get("properties", ()))
    return fields[0] if len(fields) == 1 else None
