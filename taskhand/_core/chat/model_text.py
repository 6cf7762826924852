"""Finding the JSON in what a model wrote."""

import json
import re
from contextlib import suppress
from typing import Any

import jiter

from taskhand._core.jsonio import MAX_DEPTH, clean, parse

MAX_FALSE_STARTS = 100
"""How many brackets that open no JSON are passed over."""

_FENCED = re.compile(r"^[ \t]*```[ \t]*(?:json5?)?[ \t]*\r?\n(.*?)(?:^[ \t]*```|\Z)", re.I | re.M | re.S)
_OPENING = re.compile(r"\{|\[(?=\s*(?:[-\d\"'{\[\]]|true|false|null|\Z))")
_STRING_OR_BRACKET = re.compile(r'"(?:[^"\\]|\\.)*+"?|[{}\[\]]', re.S)
_MEANT_AS_JSON = re.compile(r"""[\s{\[]*+["']|.*":""", re.S)
BARE_THINK_END = re.compile(r"(?<![`'\"])</think>")


def split_thinking(text: str) -> tuple[str, str]:
    """The reasoning before the answer, with its tags, and the answer. The opening tag may be missing."""
    if text.lstrip().startswith("<think>"):
        thinking, end, answer = text.partition("</think>")
        return thinking + end, answer.lstrip()
    end_tag = BARE_THINK_END.search(text) if "</think>" in text else None
    if end_tag is None or "<think>" in text[: end_tag.start()] or is_json(text):
        return "", text  # an answer may speak of the tags
    return text[: end_tag.end()], text[end_tag.end() :].lstrip()


def is_json(text: str) -> bool:
    try:
        parse(text)
    except ValueError:
        return False
    return True


def find_json(text: str) -> Any:
    """The whole answer as JSON, else its last fenced block that is, else the longest value in its prose.

    Nothing is repaired, and no part of a broken value is taken for the whole. Raises `ValueError` with a
    reason that can go back to the model.
    """
    answer = split_thinking(text)[1]
    with suppress(ValueError):
        return parse(answer)
    for block in reversed(_FENCED.findall(answer)):
        with suppress(ValueError):
            return parse(block)
    for span in sorted(_bracketed(answer), key=len, reverse=True)[:MAX_FALSE_STARTS]:
        try:
            return parse(span)
        except ValueError as error:
            # Prose has brackets too, but this one was meant as JSON: a shorter value is not the answer.
            if not isinstance(error, json.JSONDecodeError) or _MEANT_AS_JSON.match(span):
                raise ValueError(f"the JSON is invalid: {error}") from None
    raise ValueError("the answer holds no JSON" if answer.strip() else "the answer is empty")


def _bracketed(text: str) -> list[str]:
    """The outermost bracketed spans. One that is never closed runs to the end."""
    spans, position = [], 0
    while opening := _OPENING.search(text, position):
        depth, position = 0, len(text)
        for token in _STRING_OR_BRACKET.finditer(text, opening.start()):
            depth += (token[0] in ("{", "[")) - (token[0] in ("}", "]"))
            if depth == 0:
                position = token.end()
                break
        spans.append(text[opening.start() : position])
    return spans


def partial_json(text: str) -> Any | None:
    """The object or array that an unfinished answer has begun, with its last string so far; else `None`."""
    answer = split_thinking(text)[1]
    opening = _OPENING.search(answer)
    if opening is None:
        return None
    try:
        data = answer[opening.start() :].encode()
        return clean(jiter.from_json(data, partial_mode="trailing-strings"), MAX_DEPTH)
    except ValueError:
        return None
