"""JSON as taskhand reads and writes it: fast, bounded in depth, and storable in every database."""

import hashlib
import json
import math
import re
from datetime import UTC, datetime
from typing import Any, TypeAlias

import orjson

JsonObject: TypeAlias = dict[str, Any]
Message: TypeAlias = dict[str, Any]
"""An OpenAI chat message."""

MAX_DEPTH = 64

_DIGITS_TO_ZERO = bytes.maketrans(b"123456789", b"0" * 9)
_UNSTORABLE = re.compile("[\x00\ud800-\udfff]")


def dumps(value: Any) -> str:
    return dump_bytes(value).decode()


def dump_bytes(value: Any) -> bytes:
    try:
        return orjson.dumps(value)
    except orjson.JSONEncodeError:  # an integer past 64 bits
        return json.dumps(value, ensure_ascii=False, separators=(",", ":")).encode()


loads = orjson.loads
_sorted_json = json.JSONEncoder(sort_keys=True).encode


def loads_exactly(text: str | bytes) -> Any:
    """`loads` turns an integer past 64 bits into a float."""
    data = text.encode() if isinstance(text, str) else text
    return json.loads(data) if b"0" * 19 in data.translate(_DIGITS_TO_ZERO) else orjson.loads(data)


def fingerprint(value: Any) -> str:
    """A hash that ignores the order of keys."""
    return hashlib.sha256(_sorted_json(value).encode()).hexdigest()[:32]


def as_text(value: Any) -> str:
    """A string as it is, anything else as JSON."""
    return value if isinstance(value, str) else dumps(value)


def timestamp(at: float | None) -> str | None:
    """A stored time as RFC 3339."""
    return (
        None if at is None else datetime.fromtimestamp(at, UTC).isoformat(timespec="microseconds")[:-6] + "Z"
    )


def clean_text(text: str) -> str:
    """Replace NUL and lone surrogates, which PostgreSQL and UTF-8 cannot hold."""
    try:
        text.encode()  # far quicker than the pattern, which takes 7 ms a megabyte
    except UnicodeEncodeError:
        return _UNSTORABLE.sub("\ufffd", text)
    return text.replace("\x00", "\ufffd")


def clean(value: Any, depth: int = MAX_DEPTH) -> Any:
    """A storable copy of a JSON value from outside. Raises `ValueError` if it is nested too deeply."""
    if isinstance(value, str):
        return clean_text(value)
    if isinstance(value, float) and not math.isfinite(value):
        return None
    if not isinstance(value, dict | list):
        return value
    if depth == 0:
        raise ValueError(f"it is nested more than {MAX_DEPTH} levels deep")
    if isinstance(value, list):
        return [clean(item, depth - 1) for item in value]
    return {clean_text(str(key)): clean(item, depth - 1) for key, item in value.items()}


def parse(text: str | bytes) -> Any:
    """Read JSON from outside into a storable value. Raises `ValueError` with the reason."""
    try:
        return clean(json.loads(text, parse_constant=_refuse_constant))
    except RecursionError:
        raise ValueError(f"it is nested more than {MAX_DEPTH} levels deep") from None


def _refuse_constant(name: str) -> Any:
    raise ValueError(f"{name} is not a JSON value")
