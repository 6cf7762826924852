"""What a server says that a call used, and whether it can have read all that it was sent."""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from taskhand._core.chat.transcript import plain_text
from taskhand._core.jsonio import JsonObject, Message
from taskhand_workers.models.exchange import Tokens

_MAX_COUNT = 2**31
_SMALLEST_CONTEXT = 250
"""No server cuts an input to fewer tokens, so a lower count is no measure of it."""
_LEAST_SHARE_READ = 0.75
_LETTERS_PER_TOKEN = 16
_USUAL_CONTEXTS = {2**power + slack for power in range(11, 21) for slack in range(-4, 5)}
"""A count that happens to be one of these is so rare that a closer estimate may be trusted with it."""
_SHARE_OF_PIECES = 0.85
_PIECE = re.compile(r"[a-zA-Z]{1,16}|[^\W\d_]{1,12}|\d{1,4}|[.,:;!?](?=\s)")

# UTF-8 by its kinds of character: `a` for part of a word, `c` for Chinese, Japanese or Korean, else a space.
_KINDS = bytes(
    ord("c" if 0xE4 <= byte <= 0xED else "a" if 0xC3 <= byte <= 0xE1 or bytes([byte]).isalnum() else " ")
    for byte in range(256)
)
_CONTINUATIONS = bytes(range(0x80, 0xC0))


@dataclass(frozen=True, slots=True)
class Reported(Tokens):
    """With all else that is billed. 0 stands for a count that is missing."""

    cache_write_tokens: int = 0
    hour_write_tokens: int = 0
    """Those of the cache writes that are kept for an hour."""
    web_searches: int = 0
    speed: Any = None


def read_usage(usage: JsonObject, input_name: str, output_name: str) -> Reported:
    """A `usage` in OpenAI's shape, whose two APIs name the sides differently."""
    of_input = usage.get(f"{input_name}_tokens_details") or {}
    sent, received = _count(usage.get(f"{input_name}_tokens")), _count(usage.get(f"{output_name}_tokens"))
    cached = _count(of_input.get("cached_tokens") or usage.get("cache_read_input_tokens"))
    written = _count(of_input.get("cache_write_tokens") or usage.get("cache_creation_input_tokens"))
    reasoning = _count((usage.get(f"{output_name}_tokens_details") or {}).get("reasoning_tokens"))
    if max(cached, written) > sent:  # a gateway that counts the cache apart, as Anthropic does
        sent += cached + written
    # Gemini and xAI bill thinking as output, but leave it out of that count.
    uncounted = _count(usage.get("total_tokens")) - sent - received
    if uncounted == cached + written != reasoning:
        sent += uncounted
    elif sent and uncounted > 0:
        received, reasoning = received + uncounted, reasoning or uncounted
    elif reasoning > received and not usage.get("total_tokens"):
        received += reasoning
    return Reported(sent, received, cached, reasoning, _cost(usage), cache_write_tokens=written)


def read_messages_usage(usage: JsonObject) -> Reported:
    """A `usage` in Anthropic's shape, whose `input_tokens` leaves out the cache."""
    cached, written = (_count(usage.get(f"cache_{kind}_input_tokens")) for kind in ("read", "creation"))
    return Reported(
        input_tokens=_count(usage.get("input_tokens")) + cached + written,
        output_tokens=_count(usage.get("output_tokens")),
        cached_tokens=cached,
        reasoning_tokens=_count((usage.get("output_tokens_details") or {}).get("thinking_tokens")),
        cache_write_tokens=written,
        cost_usd=_cost(usage),
        hour_write_tokens=_count((usage.get("cache_creation") or {}).get("ephemeral_1h_input_tokens")),
        web_searches=_count((usage.get("server_tool_use") or {}).get("web_search_requests")),
        speed=usage.get("speed"),
    )


def _cost(usage: JsonObject) -> float | None:
    """With the user's own key for the provider, OpenRouter's `cost` is only its fee."""
    parts: list[Any] = [usage.get("cost")]
    if usage.get("is_byok"):
        parts.append((usage.get("cost_details") or {}).get("upstream_inference_cost"))
    known = all(type(part) in (int, float) and 0 <= part < math.inf for part in parts)
    return float(sum(parts)) if known else None


def _count(value: Any) -> int:
    return int(value) if isinstance(value, int | float) and 0 < value < _MAX_COUNT else 0


def unread_input(messages: Sequence[Message], read_tokens: int) -> int | None:
    """The fewest tokens that the messages can be, if the server has read far fewer.

    It goes by words, since one token may be a hundred bytes of padding.
    """
    if read_tokens < _SMALLEST_CONTEXT:
        return None
    text = " ".join(map(plain_text, messages))
    kinds = text.encode(errors="replace").translate(_KINDS, _CONTINUATIONS)
    least = max(kinds.count(b" a"), kinds.count(b"a") // _LETTERS_PER_TOKEN) + kinds.count(b"c") // 3
    if read_tokens < least * _LEAST_SHARE_READ:
        return least
    if read_tokens in _USUAL_CONTEXTS:
        least = int(len(_PIECE.findall(text)) * _SHARE_OF_PIECES)
        return least if read_tokens < least else None
    return None
