"""A script that plays the model for the example agents. It matches keywords; its tools are real."""

import json
import re
import textwrap
from collections.abc import Iterator
from functools import reduce
from operator import add
from typing import Any
from zoneinfo import available_timezones

from taskhand._core.jsonio import JsonObject
from taskhand.testing import Reply, Request, call, say

MAX_READ_CHARACTERS = 2000

_NOT_A_MODEL = "I am a scripted stand-in, not a model. Set TASKHAND_MODEL for real answers."
_NUMBER = r"-?\d+(?:\.\d+)?"
_UNITS = {
    "miles": "mi",
    "mile": "mi",
    "feet": "ft",
    "inches": "in",
    "pounds": "lb",
    "ounces": "oz",
    "celsius": "c",
    "fahrenheit": "f",
    "hours": "h",
    "minutes": "min",
    "seconds": "s",
    "days": "day",
    "meters": "m",
    "metres": "m",
    "kilometers": "km",
    "kilometres": "km",
    "kilograms": "kg",
    "grams": "g",
    "liters": "l",
    "litres": "l",
    "gallons": "gal",
    "cups": "cup",
}
_OPERATORS = {"plus": "+", "minus": "-", "times": "*", "x": "*", "×": "*", "divided by": "/"}
_KEYWORDS = {
    "billing": "charge|refund|invoice|payment|bill|price|card|fee",
    "account": "password|log ?in|sign ?in|account|email|locked",
    "delivery": "deliver|parcel|package|ship|arriv|track",
    "technical": "crash|error|bug|broken|slow|down|not work",
    "high": "urgent|asap|twice|today|now|cannot|can't|fraud|stolen|crash|down",
    "low": "no rush|no hurry|wonder|curious|suggest",
}


def answer(request: Request) -> Reply:
    text = request.user_text[:MAX_READ_CHARACTERS]
    if request.output_schema is not None:
        reply = say(_fill(request.output_schema, _ticket(request.user_text), request.output_schema))
    elif "lookup_order" in request.tool_names:
        reply = _support(text, request.tool_results)
    elif request.tool_results:
        reply = say(f"The answer{' is' if len(request.tool_results) == 1 else 's are'} {_join(request)}.")
    elif calls := [found for found in _everyday_calls(text) if found.calls[0][0] in request.tool_names]:
        reply = reduce(add, calls)
    else:
        reply = say(f"{_NOT_A_MODEL} Until then, try `12 * 34`, `5 km in miles` or `the time in Paris`.")
    # At a model's pace, so that there is something to watch.
    return reply.delayed(0.3).chunked(8, delay_seconds=0.02)


def _join(request: Request) -> str:
    return " and ".join(result.rstrip(".") for result in request.tool_results)


def _everyday_calls(text: str) -> Iterator[Reply]:
    text = text.lower()
    sums = re.sub(rf"(?<=[\d)] )({'|'.join(_OPERATORS)})(?= [\d(])", lambda word: _OPERATORS[word[0]], text)
    for candidate in re.findall(r"[-\d(][-+*/%^().\d ]*[\d)]", sums):
        if re.search(r"[\d)] *[-+*/%^]+[ (]*-?\d", candidate):
            yield call("calculate", expression=candidate)
    for value, source, target in re.findall(rf"({_NUMBER}) ?°?([a-z/]+) (?:in|to|into) °?([a-z/]+)", text):
        units = {"from_unit": _UNITS.get(source, source), "to_unit": _UNITS.get(target, target)}
        yield call("convert_units", value=float(value), **units)
    if re.search(r"\b(time|date|today)\b", text):
        cities = {zone.rpartition("/")[2].replace("_", " ").lower(): zone for zone in available_timezones()}
        yield call("current_time", zone=next((cities[c] for c in sorted(cities) if f"in {c}" in text), "UTC"))


def _support(text: str, results: list[str]) -> Reply:
    order_id = re.search(r"\b[A-Z]-\d+", text.upper())
    if not order_id:
        return say(f"{_NOT_A_MODEL} Until then, ask about order A-1001, or for a refund of it.")
    if not results:
        return call("lookup_order", order_id=order_id[0])
    try:
        order = json.loads(results[-1])
        status = f"Order {order_id[0]} ({order['item']}) is {order['status']}."
    except (ValueError, KeyError, TypeError):  # the result of the refund, or an error
        return say(results[-1])
    if re.search("refund|money back", text, re.I) and order.get("refundable_cents"):
        return call("refund", order_id=order_id[0], cents=order["refundable_cents"])
    return say(status)


def _ticket(message: str) -> str:
    try:
        return str(json.loads(message)["text"])[:MAX_READ_CHARACTERS]
    except (ValueError, KeyError, TypeError):
        return message[:MAX_READ_CHARACTERS]


def _fill(schema: JsonObject, text: str, root: JsonObject) -> Any:
    """A value that fits a plain schema, with its choices made by keyword."""
    if "$ref" in schema:
        return _fill(root["$defs"][schema["$ref"].rpartition("/")[2]], text, root)
    if options := schema.get("anyOf"):
        return None if {"type": "null"} in options else _fill(options[0], text, root)
    if choices := schema.get("enum"):
        hits = (c for c in choices if re.search(rf"\b({_KEYWORDS.get(c, re.escape(str(c)))})", text, re.I))
        return next(hits, next((c for c in choices if c in ("other", "normal")), choices[0]))
    if "properties" in schema:
        return {name: _fill(member, text, root) for name, member in schema["properties"].items()}
    first_sentence = re.split(r"(?<=[.?!])\s", text)[0]
    plain = {"string": textwrap.shorten(first_sentence, 60, placeholder="..."), "array": [], "object": {}}
    return (plain | {"integer": 0, "number": 0, "boolean": False}).get(str(schema.get("type")))
